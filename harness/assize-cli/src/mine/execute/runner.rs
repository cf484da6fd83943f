//! Runs probes on the engine, and keeps the server alive.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use assize::internal::{CaseRecord, Status, class, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::server::{Process, Server};
use crate::mine::host::{self, Host};
use crate::mine::probe::case::{self, Dialect};
use crate::mine::probe::{Expect, Probe, Step, diagnostics};
use crate::mine::{documents, input};

/// How long a server of the user's gets to come back by itself.
const COMEBACK: Duration = Duration::from_secs(5);

/// A server that answers again within this time hasn't died.
const HICCUP: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("the server at {0} doesn't answer")]
pub struct ServerDown(String);

/// What one step sent and got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub step: usize,
    /// The request line, or the statement.
    pub request: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
    pub status: Option<u16>,
    pub answer: String,
    pub accepted: bool,
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
    /// Where no answer came: why, by the log of a server that we started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logged: Option<String>,
    /// The checks that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// A 5xx, or a database's internal error.
    Internal,
    Dropped,
    Hung,
    Unreachable,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub steps: Vec<Observed>,
    /// Why it stopped outside its own steps, or couldn't go on.
    pub problem: Option<String>,
    /// Nothing answered, at some point.
    pub lost_server: bool,
}

/// What some set-up steps have made, kept so that several probes can use it.
#[derive(Debug, Serialize, Deserialize)]
pub struct World {
    pub steps: Vec<Step>,
    names: BTreeMap<String, Value>,
    pub run: Run,
    /// Which start of the server it is on.
    life: usize,
}

impl Observed {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.answer).unwrap_or_default()
    }

    pub fn is_failure(&self) -> bool {
        self.trouble.is_some_and(|trouble| trouble != Trouble::Unreachable)
    }

    pub fn is_unimplemented(&self) -> bool {
        self.status == Some(501)
            || self.trouble == Some(Trouble::Internal) && diagnostics::says_unimplemented(&self.answer)
    }

    pub fn summary(&self) -> String {
        let status = self.status.map(|status| format!("HTTP {status} ")).unwrap_or_default();
        format!("{status}{}", input::shorten(self.answer.trim(), 200)).trim().to_owned()
    }
}

impl Run {
    pub fn failed(&self) -> Option<&Observed> {
        self.steps.iter().find(|seen| !seen.passed)
    }

    pub fn last_words(&self) -> String {
        self.failed().map(Observed::summary).or_else(|| self.problem.clone()).unwrap_or_default()
    }
}

impl World {
    fn variables(&self) -> BTreeMap<String, Value> {
        let mut variables = self.names.clone();
        for seen in self.run.steps.iter().filter(|seen| seen.accepted) {
            let saves = self.steps.get(seen.step).into_iter().flat_map(|step| &step.saves);
            variables.extend(saves.map(|(name, reading)| (name.clone(), reading.of(&seen.json()))));
        }
        variables
    }
}

pub struct Runner<'a> {
    pub host: &'a Host,
    pub dialect: Dialect<'a>,
    pub server: &'a mut Server,
    /// Where an open world on the user's server is noted, so that a resumed run can remove it.
    pub note: PathBuf,
}

impl Runner<'_> {
    pub async fn run(&mut self, probe: &Probe) -> Result<Run> {
        self.execute(self.dialect.probe_case(probe), &BTreeMap::new()).await
    }

    pub async fn open(&mut self, steps: &[Step]) -> Result<World> {
        let fresh = |name: &String| match name.starts_with("uuid") {
            true => format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u32(..)),
            false => text::random_name(input::TYPICAL_NAME.len()),
        };
        let names = case::fresh_names(steps).iter().map(|name| (name.clone(), fresh(name).into())).collect();
        let run = self.execute(self.dialect.case(steps, 0, false), &names).await?;
        let world = World { steps: steps.to_vec(), names, run, life: self.server.life };
        if self.server.process.is_none() {
            documents::write(&self.note, &world)?;
        }
        Ok(world)
    }

    /// Runs the steps that follow the world's own.
    pub async fn within(&mut self, world: &World, steps: &[Step]) -> Result<Run> {
        let mut run = self.execute(self.dialect.case(steps, world.steps.len(), true), &world.variables()).await?;
        run.steps.splice(0..0, world.run.steps.iter().cloned());
        Ok(run)
    }

    pub fn still_has(&self, world: &World) -> bool {
        world.life == self.server.life
    }

    pub async fn close(&mut self, world: World) -> Result<()> {
        let made = world.run.steps.iter().rev().filter(|seen| seen.accepted && self.still_has(&world));
        let undos = made.filter_map(|seen| world.steps.get(seen.step)?.undo.clone());
        for call in undos.collect::<Vec<_>>() {
            let case = self.dialect.case(&[Step { call, expect: Expect::Survives, ..Step::default() }], 0, false);
            self.execute_anyway(case, &world.variables()).await?;
        }
        let _ = std::fs::remove_file(&self.note);
        Ok(())
    }

    /// Makes sure that the server is up and set up, and removes what a killed run left on it.
    pub async fn connect(&mut self) -> Result<()> {
        if self.server.process.is_some() {
            return if self.server.life == 0 { self.restart().await } else { Ok(()) };
        }
        if let Some(why) = self.sickness().await? {
            return Err(anyhow::anyhow!(why).context(self.down()));
        }
        self.set_up().await?;
        match documents::read(&self.note) {
            Ok(world) => self.close(world).await,
            Err(_) => Ok(()),
        }
    }

    /// Whether the server had died. If it stays dead, that is [`ServerDown`].
    pub async fn revive(&mut self) -> Result<bool> {
        if self.await_health(HICCUP).await?.is_none() {
            return Ok(false);
        }
        if self.server.process.is_some() {
            self.restart().await?;
        } else if self.await_health(COMEBACK).await?.is_some() {
            return Err(self.down().into());
        }
        Ok(true)
    }

    /// A server with no data, if we can have one.
    pub async fn refresh(&mut self) -> Result<()> {
        if self.server.process.is_some() && self.server.is_used { self.restart().await } else { Ok(()) }
    }

    fn down(&self) -> ServerDown {
        ServerDown(host::without_password(&self.server.base))
    }

    async fn restart(&mut self) -> Result<()> {
        let Some(process) = &mut self.server.process else { return Ok(()) };
        self.server.base = process.start(self.host).await?;
        self.server.life += 1;
        let patience = process.patience();
        if let Some(why) = self.await_health(patience).await? {
            let said = self.server.process.as_ref().map(Process::last_words).unwrap_or_default();
            bail!("the server didn't come up: {why}\nIt said:\n{said}");
        }
        self.set_up().await?;
        self.server.is_used = false;
        Ok(())
    }

    async fn set_up(&mut self) -> Result<()> {
        for step in &self.dialect.profile.setup {
            if let Some(why) = self.try_step(case::profile_step(step)).await? {
                bail!("the profile's set-up failed: {why}");
            }
        }
        Ok(())
    }

    async fn await_health(&mut self, patience: Duration) -> Result<Option<String>> {
        let began = Instant::now();
        loop {
            if self.server.process.as_ref().is_some_and(Process::has_ended) {
                return Ok(Some("its command ended".into()));
            }
            match self.sickness().await? {
                Some(_) if began.elapsed() < patience => tokio::time::sleep(Duration::from_millis(40)).await,
                sickness => return Ok(sickness),
            }
        }
    }

    async fn sickness(&mut self) -> Result<Option<String>> {
        self.try_step(self.dialect.health()).await
    }

    /// Why a step of the case language failed, if it did.
    async fn try_step(&mut self, step: Value) -> Result<Option<String>> {
        self.host.ensure_not_interrupted()?;
        let mut case = self.dialect.case(&[], 0, false);
        case["steps"] = json!([step]);
        case["vars"]["base"] = case::template(&self.server.base).into();
        let record = self.host.execute(&case).await?;
        Ok((record.status != Status::Passed).then(|| record.reason.unwrap_or_default()))
    }

    async fn execute(&mut self, case: Value, given: &BTreeMap<String, Value>) -> Result<Run> {
        self.host.ensure_not_interrupted()?;
        self.execute_anyway(case, given).await
    }

    async fn execute_anyway(&mut self, mut case: Value, given: &BTreeMap<String, Value>) -> Result<Run> {
        for (name, value) in given {
            case["vars"][name] = case::templates(&input::disarm_all(value));
        }
        case["vars"]["base"] = case::template(&self.server.base).into();
        self.server.is_used = true;
        let log_length = self.server.process.as_ref().map_or(0, Process::log_length);
        let mut run = self.observe(&self.host.execute(&case).await?);
        for seen in run.steps.iter_mut().filter(|seen| seen.trouble == Some(Trouble::Dropped)) {
            let complaint = self.server.process.as_ref().and_then(|process| process.complaint_since(log_length));
            seen.logged = complaint.map(|complaint| self.host.project.masker().mask(&complaint));
        }
        Ok(run)
    }

    fn observe(&self, record: &CaseRecord) -> Run {
        let trouble = record.problem.as_ref().and_then(|problem| match problem.class.as_str() {
            class::CONNECTION => Some(Trouble::Dropped),
            class::TIMEOUT => Some(Trouble::Hung),
            class::ENVIRONMENT if problem.message.starts_with("can't connect") => Some(Trouble::Unreachable),
            _ => None,
        });
        let mut run = Run { lost_server: trouble.is_some(), ..Run::default() };
        for step in record.own_steps() {
            let Some(index) = case::step_index(&step.id) else { continue };
            let output = |name: &str| step.outputs.get(name).cloned();
            let failed: Vec<_> = record.checks.iter().filter(|check| check.step == step.id && !check.passed).collect();
            let is_answered =
                step.status.is_some() || step.outputs.contains_key("rows") || step.outputs.contains_key("error");
            let is_internal = step.status >= Some(500)
                || failed.iter().any(|check| {
                    check.actual.as_ref().is_some_and(|actual| actual.contains(case::INTERNAL_ERROR))
                        && check.subject == "error_code"
                });
            let mut seen = Observed {
                step: index,
                request: step.action.clone(),
                sent: step.input.clone(),
                status: step.status,
                answer: output("body").or_else(|| output("rows")).or_else(|| output("error")).unwrap_or_default(),
                accepted: step.status.map_or(step.outputs.contains_key("rows"), |status| status < 300),
                passed: !step.failed,
                trouble: trouble
                    .filter(|_| step.failed && failed.is_empty())
                    .or(is_internal.then_some(Trouble::Internal)),
                logged: None,
                failures: failed.iter().map(|check| check.summary()).collect(),
            };
            seen.accepted &= !self.dialect.profile.refusal.as_ref().is_some_and(|refusal| refusal.is_in(&seen.json()));
            // An acceptance has no message to find fault with.
            seen.failures.retain(|failure| !seen.accepted || !failure.starts_with("`body`"));
            if !is_answered {
                seen.answer = record.problem.as_ref().map(|problem| problem.message.clone()).unwrap_or_default();
            }
            run.steps.push(seen);
        }
        run.steps.sort_by_key(|seen| seen.step);
        run.problem = record.problem.as_ref().filter(|_| run.failed().is_none()).and(record.reason.clone());
        run
    }
}
