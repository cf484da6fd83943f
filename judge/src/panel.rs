//! Turns several judges' judgements into one, by majority of the whole panel.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::error::tokens_spent;
use crate::judgement::{CriterionResult, JudgedBy, Judgement, Panel, Vote};
use crate::tokens::Tokens;
use crate::{Criterion, Error, Finding, Verdict};

struct Count {
    seats: usize,
    disagreements: Vec<String>,
}

impl Count {
    /// An unusable member counts towards neither side, but still towards the size of the panel.
    fn decide(&mut self, question: &str, answers: impl Iterator<Item = bool>) -> Result<bool, String> {
        let (yes, no) = answers.fold((0, 0), |(yes, no), answer| if answer { (yes + 1, no) } else { (yes, no + 1) });
        let split = format!("{question}: {yes} of {} say yes, {no} no", self.seats);
        if yes.max(no) * 2 <= self.seats {
            return Err(format!("the panel has no majority on {split}"));
        }
        if yes.min(no) > 0 {
            self.disagreements.push(split);
        }
        Ok(yes > no)
    }
}

pub(crate) fn combine(
    criteria: &[Criterion],
    seats: &[(String, Result<Judgement, Error>)],
) -> Result<Judgement, Error> {
    let tokens: Tokens =
        seats.iter().map(|(_, seat)| seat.as_ref().map_or_else(tokens_spent, |seat| seat.tokens)).sum();
    let usable: Vec<_> = seats.iter().filter_map(|(_, seat)| seat.as_ref().ok()).collect();
    let mut count = Count { seats: seats.len(), disagreements: Vec::new() };
    let judgement = by_majority(criteria, &usable, &mut count).map_err(|cause| {
        let absent = seats.iter().filter_map(|(judge, seat)| Some(format!("; {judge}: {}", seat.as_ref().err()?)));
        Error::new(cause + &absent.collect::<String>()).after_spending(tokens)
    })?;
    let vote = |(judge, seat): &(String, Result<Judgement, Error>)| Vote {
        judge: judge.clone(),
        verdict: seat.as_ref().ok().map(|seat| seat.verdict),
        findings: seat.as_ref().map(|seat| seat.findings.clone()).unwrap_or_default(),
        error: seat.as_ref().err().map(Error::to_string),
    };
    let models: BTreeSet<_> = usable.iter().filter_map(|seat| seat.model.as_deref()).collect();
    let spokesman = usable.iter().find(|seat| seat.verdict == judgement.verdict);
    Ok(Judgement {
        model: (!models.is_empty()).then(|| Vec::from_iter(models).join(", ")),
        reasoning: spokesman.map(|seat| seat.reasoning.clone()).unwrap_or_default(),
        cached: seats.iter().all(|(_, seat)| seat.as_ref().is_ok_and(|seat| seat.cached)),
        tokens,
        evidence_cut: usable.iter().any(|seat| seat.evidence_cut),
        panel: Some(Panel { votes: seats.iter().map(vote).collect(), disagreements: count.disagreements }),
        ..judgement
    })
}

fn by_majority(criteria: &[Criterion], usable: &[&Judgement], count: &mut Count) -> Result<Judgement, String> {
    if usable.len() * 2 <= count.seats {
        return Err(format!(
            "the panel has no majority: {} of {} members gave a usable reply",
            usable.len(),
            count.seats
        ));
    }
    let mut results = Vec::new();
    for (index, criterion) in criteria.iter().enumerate() {
        let mut answers = usable.iter().map(|seat| &seat.criteria[index]);
        let question = format!("whether `{}` is met", criterion.id);
        let met = count.decide(&question, answers.clone().filter_map(|answer| answer.met))?;
        let reason = answers.find(|answer| answer.met == Some(met)).map_or("", |answer| &answer.reason);
        results.push(CriterionResult::new(criterion, Some(met), reason));
    }

    // Judges word and classify one fault differently, so the vote is on whether there is a blocking one at all.
    let own_findings = |seat: &Judgement| -> Vec<Finding> {
        seat.findings.iter().filter(|finding| finding.criterion.is_none()).cloned().collect()
    };
    let blocks = usable.iter().map(|seat| Verdict::of(&own_findings(seat)) == Verdict::Fail);
    let blocked = count.decide("whether there is a blocking finding", blocks)?;
    let mut findings: Vec<_> = (usable.iter().enumerate())
        .flat_map(|(number, seat)| own_findings(seat).into_iter().map(move |finding| (number, finding)))
        .filter(|(_, finding)| blocked || !finding.severity.is_blocking())
        .collect();
    findings.sort_by_key(|(_, finding)| Reverse(finding.severity));
    // Of one kind and step, other seats probably repeat a fault, but one seat's findings are different faults.
    let mut speakers = HashMap::new();
    findings.retain(|(seat, finding)| speakers.entry((finding.kind, finding.step)).or_insert(*seat) == seat);
    let findings = findings.into_iter().map(|(_, finding)| finding).collect();
    let judgement = Judgement::new("panel", JudgedBy::Model, results, findings);

    // Each objection can be outvoted while most members would still fail the case. That is no pass.
    if judgement.verdict != Verdict::Fail {
        let accepting = usable.iter().filter(|seat| seat.verdict != Verdict::Fail).count();
        if accepting * 2 <= count.seats {
            return Err(format!(
                "the panel has no majority: only {accepting} of {} accept the case, and the others agree on no fault",
                count.seats
            ));
        }
    }
    Ok(judgement)
}
