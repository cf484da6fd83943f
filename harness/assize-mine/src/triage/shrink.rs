//! Replays a finding on fresh state, and shrinks its probe to the steps and fields that it needs.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::habits::Habit;
use super::judges::DefectJudges;
use super::merge;
use crate::budget::Stage;
use crate::execute::{DefectType, Evidence, Finding, Outcome, Runner, Symptom, Verdict, run_alone, tries};
use crate::input;
use crate::probe::{Part, Plan, Probe};

const MAX_TRIES: usize = 12;
/// Each try that succeeds costs a restart.
const MAX_TRIES_OF_A_CRASH: usize = 2;

/// One cause, ready to be judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    /// The id of the outcome that shows it.
    pub evidence: String,
    pub replay: Replay,
    /// The other probes that found it.
    pub also: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub habit: Option<Habit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    Reproduced,
    NotReproduced,
    /// The server was gone, or the probe's set-up no longer works.
    Impossible,
}

/// Merges the findings, and replays one of each group. Without a runner, only earlier replays count.
pub async fn candidates(
    mut runner: Option<&mut Runner<'_>>,
    plan: Plan<'_>,
    judges: DefectJudges<'_>,
    evidence: &mut Evidence,
    round: usize,
) -> Result<Vec<Candidate>> {
    let mut groups = merge::merge(plan.contract, evidence.probes());
    // Only a group's first finding is judged, so those that would be confirmed go first.
    let is_strong = |outcome: &Outcome| {
        outcome.verdict.finding().is_some_and(|it| it.repeated != Some(false)) && judges.would_confirm(outcome)
    };
    for group in &mut groups {
        let first = group.members.iter().position(|outcome| is_strong(outcome)).unwrap_or(0);
        group.members[..=first].rotate_right(1);
    }
    // Where time is short, the worst symptoms are replayed first.
    groups.sort_by_key(|group| group.members[0].verdict.finding().map(|finding| finding.symptom));
    let owned = |group: merge::Group| {
        (group.members[0].clone(), group.members[1..].iter().map(|it| it.id.clone()).collect(), group.habit)
    };
    let groups: Vec<(Outcome, Vec<String>, Option<Habit>)> = groups.into_iter().map(owned).collect();
    let mut candidates = Vec::new();
    let mut is_refreshed = false;
    for (first, also, habit) in groups {
        let Some((probe, finding)) = first.suspect() else { continue };
        let id = format!("replay-{}", probe.id);
        let is_worth_it = finding.repeated != Some(false) && judges.may_confirm(&first);
        // Only a server that we can restart is crashed on purpose.
        if let Some(runner) = runner.as_deref_mut()
            && (finding.symptom != Symptom::Crashed || runner.server.is_ours)
            && is_worth_it
            && !runner.host.budget.is_past(Stage::Replays)
            && !evidence.outcomes.contains_key(&id)
        {
            if !std::mem::replace(&mut is_refreshed, true) {
                runner.refresh().await?;
            }
            evidence.record(Outcome { id: id.clone(), ..replay(runner, plan, (probe, finding), round).await? })?;
        }
        let replay = match evidence.outcomes.get(&id).map(|outcome| &outcome.verdict) {
            Some(Verdict::Suspect(again)) if again.signature == finding.signature => Replay::Reproduced,
            None | Some(Verdict::Inconclusive(_)) => Replay::Impossible,
            Some(_) => Replay::NotReproduced,
        };
        candidates.push(Candidate {
            evidence: if replay == Replay::Reproduced { id } else { first.id },
            replay,
            also,
            habit,
        });
    }
    Ok(candidates)
}

async fn replay(runner: &mut Runner<'_>, plan: Plan<'_>, suspect: (&Probe, &Finding), round: usize) -> Result<Outcome> {
    let ((probe, finding), budget) = (suspect, runner.host.budget);
    let mut attempt = async |probe: &Probe| {
        let mut tries_left = tries(probe);
        loop {
            let (run, mut verdict, down) = run_alone(runner, plan, probe).await?;
            down.map_or(Ok(()), Err)?;
            let mut is_same = false;
            if let Verdict::Suspect(again) = &mut verdict {
                is_same = again.signature == finding.signature && again.symptom == finding.symptom;
                again.repeated = Some(is_same);
            }
            tries_left -= 1;
            if is_same || tries_left == 0 {
                return anyhow::Ok((is_same, Outcome::new(probe, round, run, verdict)));
            }
        }
    };
    let (is_same, mut best) = attempt(&up_to(probe, finding.step)).await?;
    let mut left = if finding.symptom == Symptom::Crashed { MAX_TRIES_OF_A_CRASH } else { MAX_TRIES };
    'smaller: while is_same && let Some((probe, finding)) = best.suspect() {
        for smaller in smaller(plan, probe, finding).into_iter().take(left) {
            // Once probing is over, the time is better spent on replaying the other findings.
            if budget.is_past(Stage::Probes) && finding.symptom == Symptom::Crashed || budget.is_past(Stage::Replays) {
                break 'smaller;
            }
            left -= 1;
            if let (true, outcome) = attempt(&smaller).await? {
                best = outcome;
                continue 'smaller;
            }
        }
        break;
    }
    if let Some(step) = best.verdict.finding().map(|finding| finding.step) {
        best.probe = best.probe.map(|probe| up_to(&probe, step));
    }
    Ok(best)
}

/// Without the steps after the one that fails.
fn up_to(probe: &Probe, step: usize) -> Probe {
    let at_once = probe.steps[step..].iter().take_while(|step| step.together).count();
    let end = if probe.then_health { probe.steps.len() } else { step + at_once.max(1) };
    Probe { steps: probe.steps[..end].to_vec(), control: None, ..probe.clone() }
}

fn smaller(plan: Plan, probe: &Probe, finding: &Finding) -> Vec<Probe> {
    if let Some(history) = &probe.history {
        let written = history.smaller().into_iter().filter_map(|history| history.probe(plan));
        let shrunk = |it: Probe| Probe { about: it.about, steps: it.steps, history: it.history, ..probe.clone() };
        return written.map(shrunk).collect();
    }
    // The expected state depends on every step, so none can be removed.
    if finding.kind == DefectType::StateViolation {
        return Vec::new();
    }
    let mut all = Vec::new();
    for (index, step) in probe.steps.iter().enumerate().take(finding.step) {
        // A step that creates or saves something stays, because later steps refer to it.
        if step.part != Part::Subject && step.saves.is_empty() && plan.created_by(&step.call.endpoint).is_none() {
            all.push(Probe { steps: [&probe.steps[..index], &probe.steps[index + 1..]].concat(), ..probe.clone() });
        }
    }
    let Some(index) = probe.steps.iter().rposition(|step| step.part == Part::Subject) else { return all };
    let call = &probe.steps[index].call;
    let Some(endpoint) = plan.endpoint(&call.endpoint).filter(|endpoint| endpoint.sql.is_none()) else { return all };
    for (pointer, _) in input::descendants(&call.input, 3) {
        let is_tested = input::is_within(&probe.field, &pointer)
            || !probe.field.is_empty() && input::is_within(&pointer, &probe.field);
        let mut smaller = probe.clone();
        let input = &mut smaller.steps[index].call.input;
        if pointer.matches('/').count() > 1
            && input::place(&pointer) != "path"
            && !is_tested
            && !plan.contract.requires(&call.endpoint, &pointer)
            && input::remove(input, &pointer).is_some()
            && plan.base(&call.endpoint).is_none_or(|base| !plan.is_unbounded(endpoint, input, base))
            && (probe.illegal || plan.contract.admits(endpoint, input))
        {
            all.push(smaller);
        }
    }
    all
}
