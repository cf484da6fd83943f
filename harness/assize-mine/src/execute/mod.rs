//! Runs a round's probes, one at a time, so that a crash has few suspects.

mod blame;
mod classify;
mod evidence;
mod followed;
mod ledger;
mod observed;
mod replies;
mod runner;
pub mod server;
mod sharing;
mod signature;
mod verdict;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use self::classify::classify;
pub use self::evidence::{Evidence, Outcome};
pub use self::ledger::Ledger;
pub use self::observed::{Mismatch, Observed, Run, SetupState, Trouble};
use self::replies::Replies;
pub use self::runner::{LOOK_BACK, Runner, ServerDown};
pub use self::server::Server;
pub use self::verdict::{DefectType, Finding, Reason, Symptom, Verdict};
use crate::budget::{OutOfTime, Stage};
use crate::host::Unloadable;
use crate::probe::{Draft, Expect, Part, Plan, Probe, Step};
use crate::triage::Announcer;

/// A race doesn't show every time, so a concurrent probe is repeated this often.
const TRIES_FOR_A_RACE: usize = 4;

/// A probe's run, its verdict, and the [`ServerDown`] error if the server died of it and stays down.
type Assessed = (Run, Verdict, Option<anyhow::Error>);

pub struct Executor<'a, 'r> {
    runner: &'a mut Runner<'r>,
    plan: Plan<'a>,
    evidence: &'a mut Evidence,
    round: usize,
    shared_setup: Option<SetupState>,
    /// For each control request that has run: if it failed, the verdict for the probes that depend on it.
    controls: HashMap<String, Option<Verdict>>,
    /// The signatures of findings that have been repeated.
    repeated: HashSet<String>,
    /// The last probe that used the shared set-up, and its run.
    last_user: Option<(Probe, Run)>,
    /// Probes of a failure that showed outside any probe's own steps: in a control request, or in a clean-up.
    derived: Vec<Probe>,
    /// How often a failed clean-up was looked into, by the probe's endpoint and the gist of the answer.
    cleanup_tries: HashMap<(String, String), usize>,
    replies: Replies,
    announcer: Announcer<'a>,
    progress: ProgressBar,
}

/// Runs a probe with its own set-up, not the shared one.
pub async fn run_alone(runner: &mut Runner<'_>, plan: Plan<'_>, probe: &Probe) -> Result<Assessed> {
    runner.begin(&probe.id);
    let run = runner.run(probe).await?;
    assess(runner, plan, probe, run).await
}

async fn assess(runner: &mut Runner<'_>, plan: Plan<'_>, probe: &Probe, run: Run) -> Result<Assessed> {
    // A run that the end of the budget cut short shows nothing.
    runner.host.budget.ensure_time_for(Stage::Requests)?;
    let may_have_died = run.lost_server || probe.then_health || run.steps.iter().any(|seen| seen.trouble.is_some());
    let (died, down) = match if may_have_died { runner.recover().await } else { Ok(false) } {
        Ok(died) => (died, None),
        Err(error) if error.is::<ServerDown>() => (true, Some(error)),
        Err(error) => return Err(error),
    };
    let verdict = classify(plan, probe, &run, died);
    Ok((run, verdict, down))
}

pub fn tries(probe: &Probe) -> usize {
    if probe.steps.iter().any(|step| step.together) { TRIES_FOR_A_RACE } else { 1 }
}

impl<'a, 'r> Executor<'a, 'r> {
    pub fn new(
        runner: &'a mut Runner<'r>,
        plan: Plan<'a>,
        evidence: &'a mut Evidence,
        round: usize,
        announcer: Announcer<'a>,
    ) -> Self {
        let findings = evidence.probes().filter_map(|outcome| outcome.verdict.finding());
        let repeated = findings.filter(|it| it.repeated == Some(true)).map(|it| it.signature.clone()).collect();
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}").expect("a valid template");
        Self {
            runner,
            plan,
            evidence,
            round,
            shared_setup: None,
            controls: HashMap::new(),
            repeated,
            last_user: None,
            derived: Vec::new(),
            cleanup_tries: HashMap::new(),
            replies: Replies::default(),
            announcer,
            progress: ProgressBar::new(0).with_style(style),
        }
    }

    /// Runs the probes that have no outcome yet. `held_back` runs only as the end of the whole run: after the last
    /// round's probes, or in place of those that the budget has no more time for.
    pub async fn run_all(
        mut self,
        mut probes: Vec<Probe>,
        mut held_back: Vec<Probe>,
        is_last_round: bool,
    ) -> Result<()> {
        let progress = self.progress.clone();
        self.runner.failed_cleanups.clear();
        let mut run = async || {
            let mut is_out_of_time = false;
            for index in 0.. {
                let is_late = !held_back.is_empty() && self.runner.host.budget.is_past(Stage::SmallProbes);
                if is_late || is_last_round && index == probes.len() {
                    is_out_of_time |= is_late;
                    probes.truncate(index);
                    probes.append(&mut held_back);
                }
                let Some(probe) = probes.get(index) else { break };
                progress.set_length(probes.len() as u64);
                progress.set_position(index as u64);
                if !self.evidence.outcomes.contains_key(&probe.id) {
                    progress.set_message(probe.endpoint.clone());
                    self.run_in_time(probe, &probes[index.saturating_sub(LOOK_BACK)..index]).await?;
                    self.run_derived().await?;
                }
            }
            self.shorten_shared_setup(0).await?;
            self.run_derived().await?;
            if self.runner.recover().await? {
                self.find_crashing_probe(&probes[probes.len().saturating_sub(LOOK_BACK)..]).await?;
            }
            self.runner.delete_pending(|_| false).await?;
            if is_out_of_time { Err(OutOfTime.into()) } else { Ok(()) }
        };
        let result: Result<()> = run().await;
        progress.finish_and_clear();
        if result.as_ref().is_err_and(|error| error.is::<ServerDown>()) {
            return result;
        }
        result.and(self.shorten_shared_setup(0).await)
    }

    async fn run_in_time(&mut self, probe: &Probe, before: &[Probe]) -> Result<()> {
        self.runner.host.budget.ensure_time_for(Stage::Probes)?;
        if let Err(error) = self.run_one(probe, before).await {
            let Unloadable(why) = error.downcast()?;
            self.record(probe, Run::default(), Verdict::inconclusive(Reason::Unloadable, why))?;
        }
        Ok(())
    }

    async fn run_derived(&mut self) -> Result<()> {
        while let Some(probe) = self.derived.pop() {
            if !self.evidence.outcomes.contains_key(&probe.id) {
                self.run_in_time(&probe, &[]).await?;
            }
        }
        Ok(())
    }

    async fn run_one(&mut self, probe: &Probe, before: &[Probe]) -> Result<()> {
        self.runner.host.ensure_not_interrupted()?;
        self.runner.begin(&probe.id);
        if let Some(verdict) = self.failed_control(probe).await? {
            return self.record(probe, Run::default(), verdict);
        }
        let run = self.run_steps(probe).await?;
        // No step of this probe can have killed the server, so an earlier probe did.
        let is_harmless =
            |seen: &Observed| if seen.passed { probe.steps[seen.step].part == Part::Setup } else { !seen.is_failure() };
        let found_dead = run.lost_server && run.steps.iter().all(is_harmless);
        let (mut run, mut verdict, down) = assess(self.runner, self.plan, probe, run).await?;
        if let Some(down) = down {
            return if found_dead { self.blame_last(before) } else { self.record(probe, run, verdict) }.and(Err(down));
        }
        if found_dead {
            self.find_crashing_probe(before).await?;
            let down;
            (run, verdict, down) = run_alone(self.runner, self.plan, probe).await?;
            if let Some(down) = down {
                return self.record(probe, run, verdict).and(Err(down));
            }
        }
        if matches!(verdict, Verdict::Inconclusive(_)) {
            verdict = self.check_access(probe, &run).await?.unwrap_or(verdict);
        }
        let mut probe = probe;
        let ordinary;
        if let Some(finding) = verdict.finding()
            && let Some(same) = self.fails_anyway(probe, finding).await?
        {
            (ordinary, run, verdict) = same;
            probe = &ordinary;
        }
        if let Verdict::Suspect(finding) = &mut verdict
            && !self.repeated.contains(&finding.signature)
        {
            finding.repeated = Some(false);
            for _ in 0..tries(probe) {
                let (again, mut second, down) = run_alone(self.runner, self.plan, probe).await?;
                let is_same = second.finding().is_some_and(|second| second.signature == finding.signature);
                if let Some(down) = down {
                    if let Verdict::Suspect(second) = &mut second {
                        second.repeated = is_same.then_some(true);
                    }
                    return self.record(probe, again, second).and(Err(down));
                }
                if is_same {
                    (run, finding.repeated) = (again, Some(true));
                    self.repeated.insert(finding.signature.clone());
                    break;
                }
            }
            if finding.repeated == Some(false) && finding.symptom == Symptom::Crashed {
                self.find_crashing_probe(before).await?;
            }
        }
        // A legal probe that was accepted serves as the control of later probes.
        if let Some(subject) = probe.subject()
            && !probe.illegal
            && matches!(verdict, Verdict::Held)
            && run.steps.iter().all(|seen| seen.accepted)
        {
            self.controls.insert(control_key(subject), None);
        }
        self.record(probe, run, verdict)
    }

    fn record(&mut self, probe: &Probe, run: Run, verdict: Verdict) -> Result<()> {
        self.runner.host.budget.ensure_time_for(Stage::Requests)?;
        // What a repeat leaves undeleted is what the first run left.
        self.runner.failed_cleanups.clear();
        let deviations = self.replies.check(self.plan.contract, probe, &run);
        let outcome = Outcome { deviations, ..Outcome::new(probe, self.round, run, verdict) };
        if let Some(line) = self.announcer.line(&outcome) {
            self.progress.suspend(|| self.runner.host.say(&line));
        }
        self.evidence.record(outcome)
    }

    /// Sends the ordinary request of the step that was turned away. If that is turned away too, the run is locked out.
    /// If it is accepted, a 401 or 403 was the server's refusal of what the probe sent.
    async fn check_access(&mut self, probe: &Probe, run: &Run) -> Result<Option<Verdict>> {
        let Some(seen) = run.turned_away() else { return Ok(None) };
        let mut draft = Draft::new(self.plan);
        if draft.usual(Part::Subject, &probe.steps[seen.step].call.endpoint, Expect::Accepted).is_none() {
            return Ok(None);
        }
        let ordinary = self.runner.run(&Probe { steps: draft.steps, ..Probe::default() }).await?;
        let is_refusal = run.steps.iter().all(|it| !it.is_turned_away() || matches!(it.status, Some(401 | 403)));
        Ok(match ordinary.turned_away() {
            Some(seen) => Some(Verdict::inconclusive(Reason::LockedOut, seen.summary())),
            None => (is_refusal && ordinary.succeeded() && run.succeeded()).then_some(Verdict::Held),
        })
    }

    /// The user's server stays down, so nothing can be repeated: the crash is put down to the last probe that reached it.
    fn blame_last(&mut self, before: &[Probe]) -> Result<()> {
        let sent = |probe: &Probe| self.evidence.outcomes.get(&probe.id).filter(|outcome| !outcome.steps.is_empty());
        let Some((earlier, outcome)) = before.iter().rev().find_map(|it| Some((it, sent(it)?))) else { return Ok(()) };
        let run = Run { steps: outcome.steps.clone(), ..Run::default() };
        let earlier = Probe { then_health: true, ..earlier.clone() };
        let verdict = classify(self.plan, &earlier, &run, true);
        self.record(&earlier, run, verdict)
    }

    /// The server died after it had answered. Each suspect runs again, with a pause and a health check after it.
    async fn find_crashing_probe(&mut self, suspects: &[Probe]) -> Result<()> {
        for suspect in suspects.iter().rev() {
            let is_known = self.evidence.outcomes.get(&suspect.id).and_then(|it| it.verdict.finding());
            if is_known.is_some_and(|finding| finding.symptom == Symptom::Crashed) {
                continue;
            }
            let suspect = Probe { then_health: true, ..suspect.clone() };
            let (run, mut verdict, down) = run_alone(self.runner, self.plan, &suspect).await?;
            if let Verdict::Suspect(finding) = &mut verdict
                && finding.symptom == Symptom::Crashed
            {
                finding.repeated = Some(true);
                self.record(&suspect, run, verdict)?;
                return down.map_or(Ok(()), Err);
            }
            down.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn failed_control(&mut self, probe: &Probe) -> Result<Option<Verdict>> {
        let Some(steps) = &probe.control else { return Ok(None) };
        let key = steps.last().map(control_key).unwrap_or_default();
        if !self.controls.contains_key(&key) {
            let control = Probe { steps: steps.clone(), strategy: probe.strategy.clone(), ..Probe::default() };
            let mut run = self.run_steps(&control).await?;
            // An earlier probe may just have killed the server. The probe itself then runs, and detects that.
            if run.lost_server && run.steps.iter().all(|seen| !seen.is_failure()) {
                return Ok(None);
            }
            if run.lost_server {
                self.runner.recover().await?;
                run = self.run_steps(&control).await?;
                self.runner.recover().await?;
            }
            if run.steps.iter().any(|seen| seen.is_failure() && !seen.is_unimplemented()) {
                self.derived.extend(blame::of_control(self.plan, probe));
            }
            let failed =
                (!run.succeeded()).then(|| Verdict::inconclusive(Reason::ControlFailed, run.failure_summary()));
            if run.turned_away().is_some() {
                // Being turned away may be temporary, so this result isn't cached.
                return Ok(self.check_access(&control, &run).await?.or(failed));
            }
            self.controls.insert(key.clone(), failed);
        }
        Ok(self.controls[&key].clone())
    }
}

fn control_key(subject: &Step) -> String {
    format!("{} {}", subject.call.endpoint, subject.call.input)
}
