//! What one record says about findings: which it shows, and which it could have shown.

use assize_base::text;
use assize_judge::Severity;
use assize_judge::internal::JudgedBy;

use super::{Identity, Item, Latest};
use crate::fault::class;
use crate::readiness::FailureClass;
use crate::record::{CaseRecord, Phase, Status};

pub struct Sighting {
    pub identity: Identity,
    pub latest: Latest,
}

/// Worst first among those of one identity. An error shows nothing of the product, so it is no sighting.
pub fn sightings(record: &CaseRecord) -> Vec<Sighting> {
    let blocked_by = record.knowledge.as_ref().filter(|_| record.status == Status::Blocked);
    let knowledge_action = blocked_by.map(|knowledge| knowledge.action);
    let known_bug = record.status == Status::KnownBug;
    let sighting = |identity, severity, message: &str, class: &str, found_by| Sighting {
        identity,
        latest: Latest {
            severity,
            message: text::shorten(message, 500),
            failure_class: class.to_owned(),
            responsible_surface: FailureClass::named(class).map(FailureClass::surface),
            recommended_action: knowledge_action.or_else(|| FailureClass::named(class).map(FailureClass::remedy)),
            found_by,
            known_bug,
        },
    };
    let misbehaved = matches!(record.status, Status::Failed | Status::KnownBug);
    let own_class = record.failure_class.as_deref().unwrap_or(class::CHECK);
    let mut all = Vec::new();
    if let Some(knowledge) = blocked_by {
        let identity = |requirement| Identity::Knowledge { requirement };
        let blocking = knowledge.gaps.iter().filter(|gap| gap.blocking);
        all.extend(blocking.map(|gap| {
            sighting(identity(Some(gap.id.clone())), Severity::Critical, &gap.message, gap.class.as_str(), None)
        }));
        if all.is_empty() {
            all.push(sighting(
                identity(None),
                Severity::High,
                record.reason.as_deref().unwrap_or_default(),
                own_class,
                None,
            ));
        }
    }
    for check in
        record.checks.iter().filter(|check| !check.passed && check.phase == Phase::Case && (check.soft || misbehaved))
    {
        let identity = Identity::Check { step: check.step.clone(), subject: check.subject.clone() };
        let (severity, class) = if check.soft { (Severity::Medium, class::CHECK) } else { (Severity::High, own_class) };
        all.push(sighting(identity, severity, &format!("step {}: {}", check.step, check.summary()), class, None));
    }
    if let Some(problem) = record.problem.as_ref().filter(|problem| misbehaved && !problem.message.is_empty()) {
        let identity = Identity::Step { step: problem.step.clone(), class: problem.class.clone() };
        all.push(sighting(
            identity,
            Severity::High,
            &format!("step {}: {}", problem.step, problem.message),
            own_class,
            None,
        ));
    }
    for (judgement, finding) in
        record.judge.iter().flat_map(|judgement| judgement.findings.iter().map(move |finding| (judgement, finding)))
    {
        let step =
            finding.step.and_then(|number| record.own_steps().nth(number.checked_sub(1)?)).map(|step| step.id.clone());
        let identity = match &finding.criterion {
            Some(criterion) => Identity::Criterion { criterion: criterion.clone() },
            None => Identity::Finding { kind: finding.kind.as_str().to_owned(), step },
        };
        let class = if finding.severity.is_blocking() && record.problem.is_none() { own_class } else { class::JUDGE };
        all.push(sighting(identity, finding.severity, &finding.message, class, Some(judgement.by)));
    }
    all
}

/// Whether the record, which doesn't show the item, is a true absence.
pub fn could_have_shown(record: &CaseRecord, item: &Item) -> bool {
    // A flaky case's failed attempts may well have shown it.
    if record.flaky || matches!(record.status, Status::Skipped | Status::Cancelled) {
        return false;
    }
    let ran_to_its_end = record.problem.is_none();
    let is_within =
        |step: &str, outer: &str| step.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    // Also true of a step that has been removed or renamed, whose item could otherwise never resolve.
    let went_past = |step: &str| ran_to_its_end && !record.left_out.iter().any(|outer| is_within(step, outer));
    let ran = |id: &str| record.own_steps().any(|step| step.id == id);
    let judgement = record.judge.as_ref();
    let judge_could_find_it = judgement.is_some_and(|now| {
        Some(now.by) == item.latest.found_by
            || (now.by, item.latest.found_by) == (JudgedBy::Model, Some(JudgedBy::Rules))
    });
    match &item.identity {
        Identity::Check { step, subject } => {
            let mut checks =
                record.checks.iter().filter(|check| check.step == *step && check.subject == *subject).peekable();
            // A loop that stopped at another step hasn't got to every item.
            let stopped_in_its_loop = record
                .problem
                .as_ref()
                .is_some_and(|problem| problem.in_loop && problem.step.split('.').next() == step.split('.').next());
            if checks.peek().is_some() {
                !stopped_in_its_loop && checks.all(|check| check.passed)
            } else {
                went_past(step)
            }
        }
        Identity::Knowledge { requirement } => match &record.knowledge {
            Some(_) => requirement.is_some() || record.status != Status::Blocked,
            None => ran_to_its_end,
        },
        Identity::Step { step, .. } => went_past(step) || record.checks.iter().any(|check| check.step == *step),
        Identity::Criterion { criterion } => {
            match judgement.and_then(|now| now.criteria.iter().find(|asked| asked.id == *criterion)) {
                Some(asked) => asked.met == Some(true) && ran_to_its_end,
                None => judge_could_find_it,
            }
        }
        Identity::Finding { step: Some(step), .. } => judge_could_find_it && (ran(step) || went_past(step)),
        Identity::Finding { step: None, .. } => judge_could_find_it && ran_to_its_end,
    }
}
