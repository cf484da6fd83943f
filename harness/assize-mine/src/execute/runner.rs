//! Runs probes on the engine, and keeps the server alive.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use assize_core::{CaseRecord, Cause, Phase, Status, StepRecord};
use serde_json::{Value, json};

use super::followed;
use super::ledger::{Ledger, is_below};
use super::observed::{Mismatch, Observed, Run, SetupState, Trouble};
use super::server::Server;
use crate::host::{self, Host};
use crate::input;
use crate::probe::case::Dialect;
use crate::probe::{Call, Expect, Probe, Step, can_be_addressed, case};

/// How many earlier probes are suspected when the server is found dead.
pub const LOOK_BACK: usize = 5;

/// How long a server of the user's gets to come back by itself.
const RESTART_WAIT: Duration = Duration::from_secs(5);

/// A server that answers again within this time hasn't died.
const BRIEF_OUTAGE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("the server at {0} doesn't answer")]
pub struct ServerDown(String);

pub struct Runner<'a> {
    pub host: &'a Host,
    pub dialect: Dialect<'a>,
    pub server: &'a mut Server,
    pub ledger: Ledger,
    /// The requests to delete something that made the server fail, until the executor looks into them.
    pub failed_cleanups: Vec<Observed>,
    /// The ids of the latest probes, for the record of a crash.
    recent: Vec<String>,
    /// The ledger's entries for the probes whose undos got no answer. They are deleted as soon as the server is back.
    unanswered: Vec<u64>,
}

impl<'a> Runner<'a> {
    pub fn new(host: &'a Host, dialect: Dialect<'a>, server: &'a mut Server, ledger: Ledger) -> Self {
        Self { host, dialect, server, ledger, failed_cleanups: Vec::new(), recent: Vec::new(), unanswered: Vec::new() }
    }

    /// Names the probe that sends the next requests, for the record of a crash.
    pub fn begin(&mut self, probe: &str) {
        self.recent.retain(|earlier| earlier != probe);
        self.recent.drain(..self.recent.len().saturating_sub(LOOK_BACK));
        self.recent.push(probe.to_owned());
    }

    pub async fn run(&mut self, probe: &Probe) -> Result<Run> {
        self.host.ensure_not_interrupted()?;
        let names = fresh_names(&probe.steps);
        let run = self.execute(self.dialect.probe_case(probe), &probe.steps, &names).await?;
        self.note_missing_ids(&probe.steps, &run, &names)?;
        Ok(run)
    }

    /// Runs steps, and leaves what they create until [`close`](Self::close). An interruption doesn't stop it.
    pub async fn open(&mut self, steps: &[Step], trial: Option<(Call, BTreeMap<String, Value>)>) -> Result<SetupState> {
        let (trial, given) = trial.unzip();
        let mut state = SetupState { trial, given: given.unwrap_or_default(), ..self.new_setup() };
        self.extend(&mut state, steps).await?;
        Ok(state)
    }

    pub fn new_setup(&self) -> SetupState {
        SetupState { id: fastrand::u64(..), generation: self.server.generation, ..SetupState::default() }
    }

    /// Runs those of `steps` that come after the set-up's own, and adds them to it.
    pub async fn extend(&mut self, state: &mut SetupState, steps: &[Step]) -> Result<()> {
        let done = state.steps.len();
        // The new steps may need more of the earlier answers than were saved so far.
        state.steps.clone_from_slice(&steps[..done]);
        if done == steps.len() {
            return Ok(());
        }
        for (name, value) in fresh_names(&steps[done..]) {
            state.names.entry(name).or_insert(value);
        }
        let mut run = self.execute(self.dialect.case(steps, done, false), steps, &state.variables()).await?;
        run.steps.splice(0..0, state.run.steps.drain(..));
        (state.steps, state.run) = (steps.to_vec(), run);
        self.hold(state)
    }

    /// Deletes what all but the first `length` steps of a set-up created.
    pub async fn shorten(&mut self, state: &mut SetupState, length: usize) -> Result<()> {
        let (names, used) = (state.variables(), std::mem::take(&mut state.used));
        let run = Run { steps: state.run.steps.extract_if(.., |seen| seen.step >= length).collect(), ..Run::default() };
        let rest = SetupState { steps: state.steps.clone(), names, run, used, ..self.new_setup() };
        state.steps.truncate(length);
        let kept = case::fresh_names(&state.steps);
        state.names.retain(|name, _| kept.contains(name));
        self.close(SetupState { generation: state.generation, ..rest }).await?;
        self.hold(state)
    }

    /// Records a set-up that created something on the user's server, so that it is deleted even after a kill.
    fn hold(&mut self, state: &SetupState) -> Result<()> {
        let has_created = |seen: &Observed| seen.accepted && self.creates(&state.steps[seen.step]);
        if !self.server.is_ours && state.run.steps.iter().any(has_created) { self.ledger.hold(state) } else { Ok(()) }
    }

    /// Runs the steps that come after the shared set-up.
    pub async fn within(&mut self, state: &mut SetupState, steps: &[Step]) -> Result<Run> {
        self.host.ensure_not_interrupted()?;
        let mut names = fresh_names(&steps[state.steps.len()..]);
        names.extend(state.variables());
        let mut run = self.execute(self.dialect.case(steps, state.steps.len(), true), steps, &names).await?;
        self.note_missing_ids(steps, &run, &names)?;
        let accepted = run.steps.iter().filter(|seen| seen.accepted);
        state.used.extend(accepted.map(|seen| Observed { answer: String::new(), ..seen.clone() }));
        run.steps.splice(0..0, state.run.steps.iter().cloned());
        Ok(run)
    }

    pub fn is_current(&self, state: &SetupState) -> bool {
        state.generation == self.server.generation
    }

    /// Deletes what a set-up created. If the server is down, it stays in the ledger for `delete_pending`.
    pub async fn close(&mut self, state: SetupState) -> Result<()> {
        let (leftovers, lost_server) = self.delete(&state).await?;
        if lost_server && !self.server.is_ours {
            return self.ledger.hold(&state);
        }
        self.note_leftovers(leftovers)?;
        self.ledger.release(&state)
    }

    /// Deletes what the ledger still holds, except the set-ups for which `waits` is true.
    pub async fn delete_pending(&mut self, waits: impl Fn(&SetupState) -> bool) -> Result<()> {
        for state in self.ledger.open.clone().into_iter().rev().filter(|state| !waits(state)) {
            let (leftovers, lost_server) = self.delete(&state).await?;
            if lost_server {
                self.recover().await?;
            }
            self.note_leftovers(leftovers)?;
            self.ledger.release(&state)?;
        }
        Ok(())
    }

    /// Gives what couldn't be deleted, and whether a request got no answer.
    async fn delete(&mut self, state: &SetupState) -> Result<(Vec<String>, bool)> {
        let (mut leftovers, mut lost_server) = (Vec::<String>::new(), false);
        let is_there = self.is_current(state);
        for made in state.run.steps.iter().rev().filter(|seen| is_there && seen.accepted) {
            let Some(step) = state.steps.get(made.step) else { continue };
            let Some(call) = step.undo.clone() else { continue };
            if lacks_id(step, made, &state.names) || self.dialect.contract.endpoint(&call.endpoint).is_none() {
                leftovers.push(undeletable(made));
                continue;
            }
            let undo = step.undo_task.as_deref().cloned().unwrap_or(Step { call, ..Step::default() });
            let undo = [Step { expect: Expect::Survives, ..undo }];
            let (case, variables) = (self.dialect.case(&undo, 0, false), state.variables());
            let mut run = self.execute(case.clone(), &undo, &variables).await?;
            if run.steps.iter().any(Observed::is_busy) {
                tokio::time::sleep(Duration::from_secs(1)).await;
                run = self.execute(case, &undo, &variables).await?;
            }
            lost_server |= run.lost_server;
            self.failed_cleanups.extend(run.steps.iter().filter(|seen| seen.is_failure()).cloned());
            match run.steps.first() {
                Some(seen) if seen.has_deleted(state.run.steps.iter().chain(&state.used)) => {
                    leftovers.retain(|leftover| !is_below(leftover, &seen.request));
                    self.ledger.note_deleted(&seen.request)?;
                }
                Some(seen) => leftovers.push(seen.exchange()),
                None => leftovers.push(format!("{}: {}", made.request, run.failure_summary())),
            }
        }
        Ok((leftovers, lost_server))
    }

    fn creates(&self, step: &Step) -> bool {
        step.undo.is_some()
            || self.dialect.contract.resources.iter().any(|resource| resource.creator == step.call.endpoint)
    }

    /// Leftovers on a server of ours don't matter, since its data is removed.
    fn note_leftovers(&mut self, leftovers: Vec<String>) -> Result<()> {
        if self.server.is_ours { Ok(()) } else { self.ledger.note_leftovers(leftovers) }
    }

    fn note_missing_ids(&mut self, steps: &[Step], run: &Run, names: &BTreeMap<String, Value>) -> Result<()> {
        let without_id = run.steps.iter().filter(|seen| seen.accepted && lacks_id(&steps[seen.step], seen, names));
        self.note_leftovers(without_id.map(undeletable).collect())
    }

    /// Makes sure that the server is up and set up.
    pub async fn connect(&mut self) -> Result<()> {
        if self.server.is_ours {
            return if self.server.generation == 0 { self.restart().await } else { Ok(()) };
        }
        if let Some(why) = self.try_step(self.dialect.health()).await? {
            return Err(anyhow::anyhow!(why).context(self.down()));
        }
        self.set_up().await
    }

    /// Returns whether the server had died, once it is up again. If it stays down, the error is [`ServerDown`].
    pub async fn recover(&mut self) -> Result<bool> {
        let has_died = self.wait_until_up().await?;
        for id in std::mem::take(&mut self.unanswered) {
            if let Some(state) = self.ledger.open.iter().find(|state| state.id == id) {
                self.close(state.clone()).await?;
            }
        }
        Ok(has_died)
    }

    async fn wait_until_up(&mut self) -> Result<bool> {
        if self.is_healthy_within(BRIEF_OUTAGE).await? {
            return Ok(false);
        }
        self.ledger.note_death(std::mem::take(&mut self.recent))?;
        if self.server.is_ours {
            self.restart().await?;
        } else if !self.is_healthy_within(RESTART_WAIT).await? {
            return Err(self.down().into());
        }
        Ok(true)
    }

    /// Restarts a used server of ours, so that it has no data.
    pub async fn refresh(&mut self) -> Result<()> {
        if self.server.is_ours && self.server.is_used { self.restart().await } else { Ok(()) }
    }

    fn down(&self) -> ServerDown {
        ServerDown(host::without_secrets(&self.server.base))
    }

    async fn restart(&mut self) -> Result<()> {
        self.server.start(self.host, &self.dialect).await?;
        self.set_up().await?;
        self.server.is_used = false;
        Ok(())
    }

    async fn set_up(&mut self) -> Result<()> {
        for step in &self.dialect.profile.setup {
            if let Some(why) = self.try_step(self.dialect.profile_step(step)).await? {
                bail!("the profile's set-up failed: {why}");
            }
        }
        Ok(())
    }

    async fn is_healthy_within(&mut self, patience: Duration) -> Result<bool> {
        let began = Instant::now();
        while self.try_step(self.dialect.health()).await?.is_some() {
            if began.elapsed() >= patience {
                return Ok(false);
            }
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        Ok(true)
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

    async fn execute(&mut self, mut case: Value, steps: &[Step], given: &BTreeMap<String, Value>) -> Result<Run> {
        for (name, value) in given {
            case["vars"][name] = case::templates(&input::strip_variables(value));
        }
        case["vars"]["base"] = case::template(&self.server.base).into();
        self.server.is_used = true;
        let log_length = self.server.log_length();
        let record = self.host.execute(&case).await?;
        let mut run = self.observe(&record);
        followed::observe(&record, steps, &mut run);
        let undos = record.steps.iter().filter(|step| step.phase == Phase::Undo).map(|step| self.exchange(step));
        let undos: Vec<Observed> = undos.collect();
        self.note_leftovers(failed_undos(&record, &undos, &run))?;
        if undos.iter().any(|seen| seen.status.is_none() && !seen.accepted && seen.answer.is_empty()) {
            let (steps, names, used) = (steps.to_vec(), given.clone(), undos.clone());
            let state = SetupState { steps, names, run: run.clone(), used, ..self.new_setup() };
            self.hold(&state)?;
            self.unanswered.push(state.id);
        }
        for seen in undos {
            if seen.accepted {
                self.ledger.note_deleted(&seen.request)?;
            } else if seen.status >= Some(500) || seen.is_failure() {
                self.failed_cleanups.push(seen);
            }
        }
        for seen in run.steps.iter_mut().filter(|seen| seen.trouble == Some(Trouble::Dropped)) {
            seen.logged = self.server.panic_since(log_length).map(|line| self.host.project.masker().mask(&line));
        }
        Ok(run)
    }

    fn observe(&self, record: &CaseRecord) -> Run {
        let trouble = record.problem.as_ref().and_then(|problem| problem.cause).map(|cause| match cause {
            Cause::Dropped => Trouble::Dropped,
            Cause::TimedOut => Trouble::Hung,
            Cause::Unreachable => Trouble::Unreachable,
        });
        let mut run = Run { lost_server: trouble.is_some(), ..Run::default() };
        for step in record.own_steps() {
            let Some(index) = case::step_index(&step.id) else { continue };
            let mut seen = Observed { step: index, ..self.exchange(step) };
            let mut failed: Vec<_> = record.checks.iter().filter(|it| it.step == step.id && !it.passed).collect();
            if step.failed && failed.is_empty() {
                seen.trouble = trouble.or(seen.trouble);
            }
            if step.status >= Some(500) || step.error_code.as_deref() == Some(case::INTERNAL_ERROR) {
                seen.trouble.get_or_insert(Trouble::Internal);
            }
            // A check of `body` is about an error message, and an accepted request has none.
            failed.retain(|check| !seen.accepted || check.subject != "body");
            seen.failures = failed.iter().map(|check| check.summary()).collect();
            if let Some(check) = failed.last().filter(|check| seen.accepted && check.subject != "status") {
                let (subject, expected) = (check.subject.clone(), check.expected.clone());
                seen.mismatch = check.actual.clone().map(|actual| Mismatch { subject, expected, actual });
            }
            if step.status.is_none() && !step.outputs.contains_key("rows") && !step.outputs.contains_key("error") {
                seen.answer = record.problem.as_ref().map(|problem| problem.message.clone()).unwrap_or_default();
            }
            run.steps.push(seen);
        }
        run.steps.sort_by_key(|seen| seen.step);
        run.problem = if record.problem.is_some() && run.failed().is_none() { record.reason.clone() } else { None };
        run
    }

    fn exchange(&self, step: &StepRecord) -> Observed {
        let output = |name: &str| step.outputs.get(name).cloned();
        let mut seen = Observed {
            request: step.action.clone(),
            sent: step.input.clone(),
            status: step.status,
            answer: output("body").or_else(|| output("rows")).or_else(|| output("error")).unwrap_or_default(),
            location: output("location"),
            accepted: step.status.map_or(step.outputs.contains_key("rows"), |status| status < 300),
            passed: !step.failed,
            ..Observed::default()
        };
        seen.accepted &= !self.dialect.profile.refusal.as_ref().is_some_and(|refusal| refusal.is_in(&seen.json()));
        seen.note_hidden_failure(self.dialect.profile);
        seen
    }
}

/// `record.undo_failures` misses a refusal inside a 200, and doesn't show the request that failed.
fn failed_undos(record: &CaseRecord, undos: &[Observed], run: &Run) -> Vec<String> {
    let failed: Vec<_> =
        undos.iter().filter(|seen| !seen.has_deleted(run.steps.iter())).map(Observed::exchange).collect();
    if failed.is_empty() { record.undo_failures.clone() } else { failed }
}

fn fresh_names(steps: &[Step]) -> BTreeMap<String, Value> {
    let fresh = |name: &String| match name.starts_with("uuid") {
        true => format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u32(..)),
        false => format!("n{:07x}", fastrand::u32(..1 << 28)),
    };
    case::fresh_names(steps).iter().map(|name| (name.clone(), fresh(name).into())).collect()
}

fn undeletable(made: &Observed) -> String {
    format!("no way to delete it is known: {}", made.exchange())
}

/// Whether the answer lacks an id that the step's undo needs. With an empty id, a DELETE could remove everything.
fn lacks_id(step: &Step, seen: &Observed, names: &BTreeMap<String, Value>) -> bool {
    let needed = step.undo.iter().flat_map(|undo| input::variables(&undo.input));
    needed.filter_map(|name| step.saves.get(&name)).any(|reading| !can_be_addressed(&seen.read(reading, names)))
}
