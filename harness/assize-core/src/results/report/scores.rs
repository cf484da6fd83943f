//! A case's results in a few words: what a row of the list and a cell of the side-by-side table show.

use std::collections::HashSet;

use assize_judge::Verdict;
use assize_judge::internal::{JudgedBy, Judgement};
use serde::Serialize;

use crate::record::{CaseRecord, CheckRecord, Phase, StepRecord};

#[derive(PartialEq, Serialize)]
pub struct Scores {
    /// How many checks passed, and how many ran.
    pub checks: [usize; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<&'static str>,
    /// How many trials passed, and how many ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trials: Option<[u32; 2]>,
}

impl Scores {
    /// [`drop_uncounted_checks`] must have been applied to `record`.
    pub fn of(record: &CaseRecord) -> Self {
        let was_asked = record.judge_warnings.is_some();
        Self {
            checks: [record.checks.iter().filter(|check| check.passed).count(), record.checks.len()],
            verdict: record.judge.as_ref().map(verdict).or(was_asked.then_some("no_verdict")),
            trials: record.trials.as_ref().map(|trials| [trials.passed, trials.n]),
        }
    }
}

/// Leaves the case's own checks, those written in the steps of its agents and their tools, and any that failed. The passing
/// checks of fixtures and undos say nothing about the case.
pub fn drop_uncounted_checks(record: &mut CaseRecord) {
    let drop_from = |checks: &mut Vec<CheckRecord>, steps: &[StepRecord]| {
        let turns = steps.iter().filter(|step| step.phase == Phase::Case && step.chat.is_some());
        let turns: HashSet<_> = turns.map(|step| step.id.as_str()).collect();
        let is_in_a_turn = |id: &str| id.match_indices('.').any(|(end, _)| turns.contains(&id[..end]));
        checks.retain(|check| match check.phase {
            Phase::Case => true,
            Phase::Fixture if !check.implied && is_in_a_turn(&check.step) => true,
            _ => !check.passed,
        });
    };
    drop_from(&mut record.checks, &record.steps);
    for trial in record.trials.iter_mut().flat_map(|trials| &mut trials.failures) {
        drop_from(&mut trial.checks, &trial.steps);
    }
}

/// A judgement without findings only reads `pass` if a judge that understands the case has answered every criterion.
pub fn verdict(judgement: &Judgement) -> &'static str {
    match judgement.verdict {
        Verdict::Pass if judgement.unjudged() > 0 => "unjudged",
        Verdict::Pass if judgement.by == JudgedBy::Rules => "no_findings",
        verdict => verdict.as_str(),
    }
}

/// The product's last answer: an agent's if the case has one, or else what a step printed or returned.
pub fn reply(record: &CaseRecord) -> Option<&str> {
    let last = |names: &[&str]| {
        record.own_steps().filter_map(|step| names.iter().find_map(|name| step.outputs.get(*name))).last()
    };
    last(&["reply", "transcript"]).or_else(|| last(&["stdout", "body", "rows", "stderr"])).map(String::as_str)
}

/// The start of `text`, with a mark if there is more.
pub fn excerpt(text: &str, most: usize) -> String {
    let text = text.trim_end();
    if text.len() <= most { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}
