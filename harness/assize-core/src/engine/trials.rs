//! Runs a case several times, and makes one record of its trials.

use std::sync::Arc;

use super::fixtures::Built;
use super::log::Log;
use super::spending::add_spending;
use super::{Cancel, Engine, outcome};
use crate::calls::CallLog;
use crate::fault::class;
use crate::model::{Case, TrialPlan, add_new};
use crate::record::{CaseRecord, Status, Trial, Trials};

/// One run of a case, with the calls to models that it made.
pub struct Ran {
    pub record: CaseRecord,
    pub calls: Arc<CallLog>,
}

/// What a trial means for its test. Of several that could stand for the test, the one that comes first here does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Vote {
    Cancelled,
    /// The trial wasn't a fair test, or it left something behind. Passing trials don't make up for that.
    Veto,
    Fail,
    KnownBug,
    Skip,
    Pass,
}

impl Vote {
    fn of(record: &CaseRecord) -> Self {
        match record.status {
            Status::Cancelled => Self::Cancelled,
            Status::Error | Status::Blocked => Self::Veto,
            _ if !record.undo_failures.is_empty() => Self::Veto,
            Status::Failed if record.stopped_for_lack_of_an_answer() => Self::Veto,
            // The steps passed. Whether the bug is gone depends on how many trials did.
            Status::Failed if record.failure_class.as_deref() == Some(class::BUG_IS_GONE) => Self::Pass,
            Status::Failed => Self::Fail,
            Status::KnownBug => Self::KnownBug,
            Status::Skipped => Self::Skip,
            Status::Passed => Self::Pass,
        }
    }
}

impl Engine {
    /// Every trial runs even when the outcome is certain, since the figures need them all.
    pub(super) async fn trials(
        self: &Arc<Self>,
        case: &Case,
        run_fixtures: &[Arc<Built>],
        cancel: &Cancel,
    ) -> CaseRecord {
        let plan = match (case.body.trials, self.options.trials) {
            // A benchmark repeats cases by itself.
            _ if self.options.is_benchmark => None,
            (own, Some(n)) => Some(own.unwrap_or(TrialPlan { n, require: n }).scaled_to(n)),
            (own, None) => own,
        };
        let (mut records, mut recordings, mut replay_warnings) = (Vec::new(), Vec::new(), Vec::new());
        for trial in 1..=plan.map_or(1, |plan| plan.n) {
            // Trials that only compute never wait, and would keep signals from being served.
            tokio::task::coop::consume_budget().await;
            let Ran { record, calls } = self.attempts(case, trial, run_fixtures, cancel).await;
            let must_stop = record.status == Status::Cancelled
                || !record.undo_failures.is_empty()
                || record.failure_class.as_deref() == Some(class::BUDGET);
            // A trial's calls hold whole requests and responses, so only a run that records keeps them.
            if calls.is_recording() {
                recordings.push((calls, record.problem.is_some()));
            } else {
                replay_warnings.extend(calls.replay_warning());
            }
            records.push(record);
            if must_stop {
                break;
            }
        }
        let mut record = match plan {
            Some(plan) => combine(records, plan),
            None => records.swap_remove(0),
        };
        if record.status == Status::Passed {
            add_new(&mut record.warnings, &replay_warnings, String::eq);
        }
        save_recordings(&recordings, &mut record);
        record
    }
}

/// The record of the trial that stands for the test, with the figures of all.
fn combine(mut records: Vec<CaseRecord>, plan: TrialPlan) -> CaseRecord {
    let votes: Vec<_> = records.iter().map(Vote::of).collect();
    let passed = votes.iter().filter(|vote| **vote == Vote::Pass).count() as u32;
    let may_stand = |vote: Vote| passed < plan.require || matches!(vote, Vote::Cancelled | Vote::Veto | Vote::Pass);
    let shown = (0..votes.len()).filter(|at| may_stand(votes[*at])).min_by_key(|at| votes[*at]).unwrap_or(0);
    let failing = (1..).zip(&records).zip(&votes).filter(|(_, vote)| **vote < Vote::Skip);
    let failures = failing.map(|((number, record), _)| as_trial(number, record)).collect();
    let trials = Trials { n: votes.len() as u32, require: plan.require, passed, shown: shown as u32 + 1, failures };
    let replayed = records.iter().filter(|record| record.replayed).count();

    let mut record = records.remove(shown);
    for other in &records {
        add_spending(&mut record, other);
        record.ms += other.ms;
        record.ended = record.ended.max(other.ended);
        record.flaky |= other.flaky && record.status == Status::Passed;
        record.replayed |= other.replayed;
        add_new(&mut record.warnings, &other.warnings, String::eq);
        add_new(&mut record.warnings, &other.undo_failures, String::eq);
        record.undo_failures.extend_from_slice(&other.undo_failures);
    }
    if (1..votes.len()).contains(&replayed) {
        record
            .warnings
            .push(format!("only {replayed} of its {} trials were replayed; `--record` renews all", trials.n));
    }
    if plan.n > 1 && record.status.is_failure() && votes[shown] != Vote::Pass {
        record.reason = record.reason.map(|reason| format!("{}; trial {}: {reason}", trials.summary(), trials.shown));
    }
    CaseRecord { trials: Some(trials), ..record }
}

fn as_trial(number: u32, record: &CaseRecord) -> Trial {
    let CaseRecord { status, reason, checks, steps, judge, .. } = record;
    Trial {
        number,
        status: *status,
        reason: reason.clone(),
        checks: checks.clone(),
        steps: steps.clone(),
        judge: judge.clone(),
    }
}

/// Writes the cassette of each trial, which comes with whether its steps failed. Failures that a green run may hold are
/// recorded too, or its replay would have to ask the models.
fn save_recordings(recordings: &[(Arc<CallLog>, bool)], record: &mut CaseRecord) {
    if record.status != Status::Passed && !record.is_excusable() {
        return;
    }
    for (calls, has_failed) in recordings {
        match calls.save(*has_failed) {
            Ok(warning) => add_new(&mut record.warnings, warning.as_slice(), String::eq),
            Err(fault) => {
                Log::default().finish(Some(&fault), &calls.host().secrets.masker(), record);
                return outcome::stop(record, &fault);
            }
        }
    }
}

/// Counts the trials again, after the one whose evidence is stored was judged anew. The others keep their outcome.
pub fn recount(record: &mut CaseRecord) {
    let vote = Vote::of(record);
    let as_failure = record.trials.as_ref().map(|trials| as_trial(trials.shown, record));
    let (Some(trials), Some(as_failure)) = (&mut record.trials, as_failure) else { return };
    let others_skipped = trials.n.saturating_sub(trials.passed + trials.failures.len() as u32);
    trials.failures.retain(|trial| trial.number != as_failure.number);
    if vote < Vote::Skip {
        trials.failures.insert(trials.failures.partition_point(|it| it.number < as_failure.number), as_failure);
    }
    trials.passed =
        trials.n.saturating_sub(trials.failures.len() as u32 + others_skipped.max((vote == Vote::Skip).into()));
    if trials.n == 1 {
        return;
    }
    let note = format!("only trial {} of {} was judged again", trials.shown, trials.n);
    add_new(&mut record.warnings, &[note], String::eq);
    let errored = trials.failures.iter().find(|trial| matches!(trial.status, Status::Error | Status::Blocked));
    let deciding = errored.or(trials.failures.first().filter(|_| trials.passed < trials.require));
    if let Some(trial) = deciding.filter(|_| vote == Vote::Pass) {
        let reason = trial.reason.as_deref().unwrap_or_default();
        record.reason = Some(format!("{}; trial {}: {reason}", trials.summary(), trial.number));
        (record.status, record.failure_class) = (trial.status, Some(class::TRIALS.into()));
    }
}
