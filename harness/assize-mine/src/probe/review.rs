//! Reviews probes before any runs, and drops those that couldn't show a defect.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::{Probe, Step};
use crate::contract::{Constraint, Kind, Profile, Rule, typical};
use crate::input;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Review {
    pub kept: Vec<String>,
    pub dropped: Vec<Dropped>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Dropped {
    pub probe: String,
    pub about: String,
    pub reason: String,
}

/// `load` builds a probe's case. A run skips that here, because it builds each case again to execute it.
pub fn review(plan: Plan, probes: &[Probe], load: impl Fn(&Probe) -> anyhow::Result<()>) -> Review {
    let constraints: HashMap<&str, &Constraint> = plan.contract.constraints.iter().map(|it| (&*it.id, it)).collect();
    let mut seen = HashSet::new();
    let mut review = Review::default();
    for probe in probes {
        let reason = if let Some(fault) = fault(plan, &constraints, probe) {
            fault.to_owned()
        } else if !seen.insert(serde_json::to_string(&probe.steps).unwrap_or_default()) {
            "it repeats another probe".to_owned()
        } else if let Err(error) = load(probe) {
            format!("it doesn't load: {error:#}")
        } else {
            review.kept.push(probe.id.clone());
            continue;
        };
        review.dropped.push(Dropped { probe: probe.id.clone(), about: probe.about.clone(), reason });
    }
    review
}

fn fault(plan: Plan, constraints: &HashMap<&str, &Constraint>, probe: &Probe) -> Option<&'static str> {
    let contract = plan.contract;
    let callable = |step: &Step| contract.endpoint(&step.call.endpoint).filter(|endpoint| endpoint.left_out.is_none());
    if probe.constraints.is_empty() || probe.constraints.iter().any(|id| !constraints.contains_key(id.as_str())) {
        return Some("it cites no constraint of the contract");
    }
    if probe.steps.iter().any(|step| callable(step).is_none()) {
        return Some("it calls an endpoint that the contract lacks, or leaves out");
    }
    let is_proposed = probe.strategy.ends_with("proposed");
    if is_proposed && names_another_target(&contract.target, probe) {
        return Some("it names another target");
    }
    let Some(subject) = probe.subject() else { return Some("it tests nothing") };
    let (endpoint, base) = (callable(subject)?, plan.base(&subject.call.endpoint));
    if is_proposed && probe.steps.iter().any(|step| plan.base(&step.call.endpoint).is_none()) {
        return Some("it has no valid control");
    }
    let is_admitted = contract.admits(endpoint, &subject.call.input);
    if !probe.illegal {
        // If the spec rejects even the profile's working request, it can't say whether a whole request is legal.
        let can_tell = base.is_none_or(|base| contract.admits(endpoint, base));
        let has_failed =
            plan.survey.failures.iter().any(|call| call.endpoint == probe.endpoint) && probe.field.is_empty();
        return (!is_admitted && can_tell && !has_failed).then_some("it is meant to be legal, and isn't");
    }
    let cited = constraints[probe.constraints[0].as_str()];
    let breaks_it = match subject.call.input.pointer(&cited.field) {
        Some(value) => typical(value).is_some_and(|value| !cited.rule.holds(&value)),
        None => cited.rule == Rule::Required,
    };
    if is_admitted {
        Some("it is valid once serialised")
    } else {
        (cited.kind == Kind::State || !breaks_it).then_some("it doesn't break the constraint that it cites")
    }
}

fn names_another_target(target: &str, probe: &Probe) -> bool {
    let others: Vec<&str> =
        Profile::built_in_names().into_iter().filter(|name| !target.to_lowercase().contains(name)).collect();
    let texts = probe.steps.iter().map(|step| step.call.input.to_string()).chain([probe.about.clone()]);
    texts.into_iter().any(|text| input::has_word(&text, &others))
}
