//! Groups findings that have one cause.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::habits::Habit;
use crate::contract::{Constraint, Contract, Resource, Rule};
use crate::execute::{DefectType, Finding, Outcome, Symptom};
use crate::input;
use crate::probe::{Probe, messages};

/// The findings of one cause, starting with the one that shows it best.
#[derive(Debug)]
pub struct Group<'a> {
    pub members: Vec<&'a Outcome>,
    pub habit: Option<Habit>,
}

pub fn merge<'a>(contract: &Contract, outcomes: impl Iterator<Item = &'a Outcome>) -> Vec<Group<'a>> {
    let mut alike: BTreeMap<&str, Vec<&Outcome>> = BTreeMap::new();
    for outcome in outcomes {
        if let Some((_, finding)) = outcome.suspect() {
            alike.entry(&finding.signature).or_default().push(outcome);
        }
    }
    let mut causes: Vec<(BTreeSet<String>, Vec<&Outcome>)> = Vec::new();
    let plain: Vec<_> = alike.values().flatten().filter_map(|it| PlainFailure::of(it)).collect();
    let short_of_ids: Vec<_> = alike.values().flatten().filter_map(|it| reuses_id(contract, it)).collect();
    for mut members in alike.into_values() {
        let mut links = links(contract, &members);
        // Where two things can get one id, making two at once is likely to fail for that reason.
        let colliding = short_of_ids.iter().filter(|it| members.iter().any(|member| fails_at_once(member, it)));
        links.extend(colliding.map(|resource| one_id_for_two(resource)));
        links
            .extend(plain.iter().filter(|it| members.iter().any(|member| it.explains(member))).map(PlainFailure::link));
        for (theirs, others) in causes.extract_if(.., |(theirs, _)| !theirs.is_disjoint(&links)).collect::<Vec<_>>() {
            links.extend(theirs);
            members.extend(others);
        }
        causes.push((links, members));
    }
    let mut groups = join_habits(contract, causes.into_iter().map(|(_, members)| members));
    for Group { members, .. } in &mut groups {
        members.sort_by_cached_key(|outcome| outcome.suspect().map(|(probe, finding)| rank(contract, probe, finding)));
    }
    groups
}

fn join_habits<'a>(contract: &Contract, causes: impl Iterator<Item = Vec<&'a Outcome>>) -> Vec<Group<'a>> {
    let mut by_habit = BTreeMap::<Option<Habit>, Vec<Vec<&Outcome>>>::new();
    for members in causes {
        by_habit.entry(habit_of(contract, &members)).or_default().push(members);
    }
    let mut groups = Vec::new();
    for (habit, causes) in by_habit {
        let findings = causes.iter().flatten().filter_map(|outcome| outcome.verdict.finding());
        let fields: BTreeSet<_> = findings.map(|finding| (&finding.endpoint, &finding.field)).collect();
        if habit.is_some_and(|habit| fields.len() >= habit.least()) {
            groups.push(Group { members: causes.concat(), habit });
        } else {
            groups.extend(causes.into_iter().map(|members| Group { members, habit: None }));
        }
    }
    groups
}

/// The habit that explains all these findings. One that also has a failure or a wrong result keeps its own report.
fn habit_of(contract: &Contract, members: &[&Outcome]) -> Option<Habit> {
    let real = members.iter().filter(|outcome| {
        outcome
            .suspect()
            .is_some_and(|(probe, it)| it.repeated != Some(false) && !is_null_for_optional(contract, probe, it))
    });
    let habits: Vec<_> = real.map(|outcome| (Habit::of(contract, outcome), outcome.verdict.finding())).collect();
    let first = habits.iter().filter_map(|(habit, _)| *habit).min()?;
    // A parameter that isn't parsed has no limits either, and a message without a position may be the same parser's.
    let is_explained =
        |(habit, finding): &(Option<Habit>, Option<&Finding>)| match (first, finding.map(|it| it.symptom)) {
            (Habit::LenientQuery, Some(Symptom::Accepted)) | (Habit::ParserErrors, Some(Symptom::Vague)) => true,
            _ => habit.is_some(),
        };
    habits.iter().all(is_explained).then_some(first)
}

/// A failure that the plainest valid value of a field causes.
struct PlainFailure<'a> {
    finding: &'a Finding,
    value: &'a Value,
}

impl<'a> PlainFailure<'a> {
    fn of(outcome: &'a Outcome) -> Option<Self> {
        let (probe, finding) = outcome.suspect()?;
        let is_plain = probe.strategy == "boundary.usual" && finding.repeated != Some(false);
        let is_failure = finding.symptom <= Symptom::Failed && !finding.field.is_empty();
        (is_plain && is_failure).then_some(Self { finding, value: probe.value()? })
    }

    /// Whether another probe failed in the same way, and varied something inside this field or sent this very value.
    fn explains(&self, other: &Outcome) -> bool {
        let (own, Some((probe, theirs))) = (self.finding, other.suspect()) else { return false };
        let is_inside = input::is_within(&theirs.field, &own.field);
        let sent = probe.subject().and_then(|subject| subject.call.input.pointer(&own.field));
        (&own.endpoint, own.symptom, &own.gist) == (&theirs.endpoint, theirs.symptom, &theirs.gist)
            && (is_inside || sent == Some(self.value))
    }

    fn link(&self) -> String {
        let Finding { endpoint, field, symptom, gist, .. } = self.finding;
        format!("plain {endpoint} {field} {symptom:?} {gist}")
    }
}

fn rule_of<'a>(contract: &'a Contract, finding: &Finding) -> Option<&'a Rule> {
    contract.constraint(&finding.constraint).map(|constraint| &constraint.rule)
}

/// Whether null was sent for a field that may be left out, which most servers take to mean just that.
pub fn is_null_for_optional(contract: &Contract, probe: &Probe, finding: &Finding) -> bool {
    finding.kind == DefectType::IllegalSuccess
        && probe.value().is_some_and(|value| value.is_null())
        && !finding.field.ends_with("/0")
        && !contract.requires(&finding.endpoint, &finding.field)
}

fn rank(contract: &Contract, probe: &Probe, finding: &Finding) -> impl Ord + use<> {
    // The plainest evidence ranks first: a write that wasn't stored or a delete that didn't delete. A lost race, a
    // repeated write or a wrong type ranks last.
    let directness = match rule_of(contract, finding) {
        Some(Rule::Gone | Rule::Stored) => 0,
        Some(Rule::Concurrent | Rule::Idempotent | Rule::Type(_) | Rule::Format(_)) => 2,
        _ => 1,
    };
    let worth =
        (is_null_for_optional(contract, probe, finding), finding.repeated == Some(false), finding.symptom, directness);
    (worth, finding.repeated.is_none(), probe.steps.len(), probe.field.len(), probe.id.clone())
}

/// Keys that stand for likely causes. Two groups that share a key are merged.
pub fn links(contract: &Contract, members: &[&Outcome]) -> BTreeSet<String> {
    let mut links = BTreeSet::new();
    let mut broken = BTreeSet::new();
    let is_lost = members.iter().any(|outcome| outcome.failing_step().is_some_and(|seen| seen.status == Some(404)));
    links.extend(members.iter().filter_map(|it| reuses_id(contract, it)).map(one_id_for_two));
    links.extend(members.iter().filter_map(|it| lost_field(contract, it)));
    let real =
        members.iter().filter_map(|outcome| outcome.suspect()).filter(|(_, finding)| finding.repeated != Some(false));
    for (probe, finding) in real {
        let (leaf, endpoint, gist) = (input::leaf(&finding.field), &finding.endpoint, &finding.gist);
        let rule = rule_of(contract, finding);
        match finding.symptom {
            _ if is_null_for_optional(contract, probe, finding) => {}
            _ if finding.kind == DefectType::IllegalSuccess => {
                broken.insert(format!("{} {leaf} {rule:?}", input::place(&finding.field)));
            }
            Symptom::Failed | Symptom::Dropped | Symptom::Hung => {
                if finding.symptom == Symptom::Failed && messages::is_specific(gist) {
                    links.insert(gist.clone());
                    links.extend(messages::root_cause(gist).map(str::to_owned));
                }
                if !leaf.is_empty() {
                    links.insert(format!("fails {endpoint} {} {gist}", finding.field.trim_end_matches("/0")));
                    // The same value in a field of the same name, where one piece of code is likely to read both.
                    for reader in readers(contract, finding) {
                        links.extend(probe.value().map(|value| format!("fails {reader} {leaf} {value} {gist}")));
                    }
                }
            }
            Symptom::Vague => drop(links.insert(format!("vague {gist}"))),
            Symptom::Inconsistent if matches!(rule, Some(Rule::Counted | Rule::Listed | Rule::Gone)) => {
                links.extend(last_write(contract, probe, finding).map(|write| format!("after {write}")));
            }
            Symptom::Inconsistent if is_lost || matches!(rule, Some(Rule::Concurrent | Rule::Idempotent)) => {
                links.insert(format!("after {endpoint}"));
            }
            _ => {}
        }
        let takes_any_type = finding.kind == DefectType::IllegalSuccess && matches!(rule, Some(Rule::Type(_)));
        let is_wrong_state = finding.kind == DefectType::StateViolation;
        let has_no_effect = is_wrong_state && matches!(rule, Some(Rule::Limits | Rule::Skips | Rule::Filters));
        // A parameter that takes any type and has no effect isn't read at all.
        if (takes_any_type || has_no_effect) && !leaf.is_empty() {
            links.insert(format!("unread {endpoint} {}", finding.field));
        }
        if takes_any_type
            && input::place(&finding.field) == "body"
            && probe.value().is_some_and(|value| !value.is_null() && !value.is_number())
        {
            links.insert(format!("untyped {endpoint}"));
        }
        if has_no_effect && matches!(rule, Some(Rule::Limits | Rule::Skips)) && input::place(&finding.field) == "query"
        {
            links.extend([format!("pages by {leaf}"), format!("doesn't page {endpoint}")]);
        }
        let is_range = matches!(rule, Some(Rule::Minimum(_) | Rule::Maximum(_) | Rule::Above(_) | Rule::Below(_)));
        if finding.symptom == Symptom::Accepted && is_range && input::place(&finding.field) == "query" {
            links.insert(format!("unbounded query {endpoint}"));
        }
        // A count that is always wrong is wrong after every kind of write.
        if is_wrong_state && matches!(rule, Some(Rule::Counted | Rule::Listed | Rule::Concurrent | Rule::Idempotent)) {
            links.insert(format!("read by {}", probe.steps[finding.step].call.endpoint));
        }
    }
    // The same rules unenforced on a field of the same name, in another endpoint.
    links.extend((!broken.is_empty()).then(|| format!("accepts {broken:?}")));
    links
}

/// For a wrong state: the kind of thing of which the server gave two the same id, so that one replaced the other.
fn reuses_id<'a>(contract: &'a Contract, outcome: &Outcome) -> Option<&'a Resource> {
    let (probe, _) = outcome.suspect().filter(|(_, finding)| finding.kind == DefectType::StateViolation)?;
    let mut given = BTreeSet::new();
    outcome.steps.iter().find_map(|seen| {
        let step = probe.steps.get(seen.step)?;
        let resource = contract.resources.iter().find(|it| it.creator == step.call.endpoint)?;
        let ids: Vec<Value> = seen.given_ids(step).map(|(_, id)| id).filter(|id| !id.is_null()).collect();
        let place = step.call.input["path"].to_string();
        let is_reused = !ids.is_empty() && !given.insert((&resource.creator, place, Value::from(ids).to_string()));
        is_reused.then_some(resource)
    })
}

fn one_id_for_two(resource: &Resource) -> String {
    format!("one id for two {}", resource.noun)
}

/// Whether the server failed while it made several things of this resource at once.
fn fails_at_once(outcome: &Outcome, resource: &Resource) -> bool {
    outcome.suspect().is_some_and(|(probe, finding)| {
        let step = &probe.steps[finding.step];
        finding.symptom == Symptom::Failed && step.together && step.call.endpoint == resource.creator
    })
}

/// For a write that doesn't read back: the field, and the kind of write and of thing, whatever the thing's parent.
fn lost_field(contract: &Contract, outcome: &Outcome) -> Option<String> {
    let (probe, finding) = outcome.suspect().filter(|(_, it)| rule_of(contract, it) == Some(&Rule::Stored))?;
    let (write, mismatch) = (contract.endpoint(&finding.endpoint)?, outcome.failing_step()?.mismatch.as_ref()?);
    Some(format!("loses {} {} {} {}", write.method, write.last_word(), probe.about, mismatch.subject))
}

/// What a field shares with others of its name: its place in the spec, its named type, its resource, or being a parameter.
fn readers(contract: &Contract, finding: &Finding) -> Vec<String> {
    let is_own = |it: &&Constraint| it.endpoint == finding.endpoint && it.field == finding.field;
    let stated = contract.constraints.iter().find(is_own).map(|constraint| constraint.source.location.clone());
    let writes = |it: &&Resource| it.creator == finding.endpoint || it.updaters.contains(&finding.endpoint);
    let resource = contract.resources.iter().find(writes).map(|resource| resource.creator.clone());
    let parameter = Some(input::place(&finding.field)).filter(|place| *place != "body").map(str::to_owned);
    let types = contract.endpoint(&finding.endpoint).map(|endpoint| contract.named_types(endpoint, &finding.field));
    stated.into_iter().chain(resource).chain(parameter).chain(types.into_iter().flatten()).collect()
}

fn last_write<'a>(contract: &Contract, probe: &'a Probe, finding: &Finding) -> Option<&'a str> {
    let mut endpoints = probe.steps[..finding.step].iter().rev().map(|step| step.call.endpoint.as_str());
    endpoints.find(|key| contract.endpoint(key).is_some_and(|endpoint| !endpoint.only_reads()))
}
