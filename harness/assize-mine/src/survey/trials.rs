//! Sends the survey's requests, and keeps the things that they refer to on the server only while they are needed.
//!
//! A request must also work on new things, as a probe has them. So a thing is deleted once a write has changed it, and
//! its children are deleted before a request that doesn't need them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::tasks;
use crate::execute::{Observed, Runner, SetupState};
use crate::input;
use crate::probe::follow_up::{Ending, ending};
use crate::probe::{Call, Draft, Expect, Handle, Part, Plan, Step, Task, handle_name};

/// The pauses before a request is repeated that the server was too busy for.
const PAUSES: [Duration; 3] = [Duration::from_millis(300), Duration::from_secs(1), Duration::from_secs(2)];
/// The most that one survey pauses in all.
const MAX_PAUSED: Duration = Duration::from_secs(20);

/// A thing on the server.
struct Live {
    resource: usize,
    state: SetupState,
}

pub struct Trials<'a, 'r> {
    pub runner: &'a mut Runner<'r>,
    /// Parents come before their children.
    live: Vec<Live>,
    paused: Duration,
}

/// What the step under test got, unless a step before it failed.
pub fn subject(state: &SetupState) -> Option<&Observed> {
    let last = state.run.steps.last().filter(|seen| seen.step + 1 == state.steps.len());
    last.filter(|_| state.trial.is_some())
}

pub fn is_busy(state: &SetupState) -> bool {
    state.run.failed().is_some_and(Observed::is_busy)
}

/// Whether the set-up created something that the API can delete, but its steps have no undo for.
pub fn lacks_undo(plan: Plan, state: &SetupState) -> bool {
    let resource = |step: &Step| plan.created_by(&step.call.endpoint).map(|index| &plan.contract.resources[index]);
    let can_go = |step: &Step| resource(step).is_some_and(|it| it.deleter.is_some() || it.home.is_some());
    let made = state.run.steps.iter().filter(|seen| seen.accepted);
    made.filter_map(|seen| state.steps.get(seen.step)).any(|step| step.undo.is_none() && can_go(step))
}

fn steps(plan: Plan, call: &Call, given: &BTreeMap<String, Value>) -> Vec<Step> {
    let mut draft = Draft::given(plan, given.clone());
    let is_queued = |name: &String| {
        let creator = plan.resource_of(name).map(|index| &plan.contract.resources[index].creator);
        creator.is_some_and(|creator| {
            matches!(plan.survey.queued.get(creator), Some(None)) && plan.base(&call.endpoint).is_none()
        })
    };
    draft.is_pending = input::variables(&call.input).iter().any(is_queued);
    draft.call(Part::Subject, &call.endpoint, &call.input, Expect::Accepted);
    draft.steps
}

/// A trial with its steps rebuilt, since the way to delete may only now be known.
fn rewritten(plan: Plan, state: SetupState) -> SetupState {
    match state.trial.as_ref().map(|call| steps(plan, call, &state.given)).filter(|it| it.len() == state.steps.len()) {
        Some(steps) => SetupState { steps, ..state },
        None => state,
    }
}

impl Live {
    fn handles(&self, plan: Plan) -> Option<BTreeMap<String, Value>> {
        let (state, creator) = (&self.state, &plan.contract.resources[self.resource].creator);
        let seen = state.run.steps.iter().find(|seen| state.steps[seen.step].call.endpoint == *creator)?;
        let (sent, variables) = (&state.steps[seen.step].call.input, state.variables());
        let mut handles = BTreeMap::new();
        for (index, handle) in plan.survey.handles.get(&self.resource)?.iter().enumerate() {
            let value = match (handle, plan.reading(self.resource, handle, sent)) {
                (Handle::Sent(pointer), _) => {
                    let value = input::substitute(sent.pointer(pointer)?, &|name| variables.get(name).cloned());
                    if plan.collection() == Some(self.resource) {
                        handles.entry("collection".into()).or_insert(value.clone());
                    }
                    value
                }
                (_, reading) => input::strip_variables(&seen.read(&reading?, &state.names)),
            };
            handles.insert(handle_name(self.resource, index), value);
        }
        Some(handles)
    }
}

impl<'a, 'r> Trials<'a, 'r> {
    pub fn new(runner: &'a mut Runner<'r>) -> Self {
        Self { runner, live: Vec::new(), paused: Duration::ZERO }
    }

    fn given(&self, plan: Plan, needed: &[usize]) -> BTreeMap<String, Value> {
        self.live
            .iter()
            .filter(|it| needed.contains(&it.resource))
            .filter_map(|it| it.handles(plan))
            .flatten()
            .collect()
    }

    /// Sends a request, after creating what it needs. The caller must `close` or `keep` the result.
    pub async fn send(&mut self, plan: Plan<'_>, call: &Call) -> Result<SetupState> {
        self.runner.begin(&call.endpoint);
        let needed = plan.all_needs(&call.input);
        self.delete_where(plan, |resource| !needed.contains(&resource) && plan.ancestry(resource).len() > 1).await?;
        for &resource in &needed {
            if !self.live.iter().any(|it| it.resource == resource) {
                let mut draft = Draft::given(plan, self.given(plan, &plan.ancestry(resource)));
                draft.create(resource);
                let state = self.open(plan, &draft.steps, None).await?;
                if !state.run.succeeded() {
                    return Ok(state);
                }
                self.keep(resource, state);
            }
        }
        let given = self.given(plan, &needed);
        let state = self.open(plan, &steps(plan, call, &given), Some((call.clone(), given))).await?;
        for live in &mut self.live {
            live.state.used.extend(subject(&state).filter(|seen| seen.accepted).cloned());
        }
        Ok(state)
    }

    async fn open(
        &mut self,
        plan: Plan<'_>,
        steps: &[Step],
        trial: Option<(Call, BTreeMap<String, Value>)>,
    ) -> Result<SetupState> {
        let mut state = self.runner.open(steps, trial.clone()).await?;
        for pause in PAUSES {
            if !is_busy(&state) || self.paused >= MAX_PAUSED {
                break;
            }
            self.close(plan, state).await?;
            self.paused += pause;
            tokio::time::sleep(pause).await;
            state = self.runner.open(steps, trial.clone()).await?;
        }
        Ok(state)
    }

    /// After a request got no answer. What a server of ours held is gone once it has been restarted.
    pub async fn recover(&mut self, endpoint: &str) -> Result<()> {
        self.runner.recover().await.with_context(|| format!("after an ordinary request to {endpoint}"))?;
        self.live.retain(|it| self.runner.is_current(&it.state));
        Ok(())
    }

    /// Follows the task that the answer to a first write names, if it does, and notes in `state` how it ended.
    pub async fn follow(&mut self, plan: Plan<'_>, state: &mut SetupState) -> Result<Option<Task>> {
        let Some((seen, step)) = state.run.steps.last_mut().zip(state.steps.last()) else { return Ok(None) };
        let task = plan.endpoint(&step.call.endpoint).and_then(|write| tasks::named_in(plan.contract, write, seen));
        let Some(mut task) = task else { return Ok(None) };
        let sent = input::substitute(&step.call.input, &|name| state.names.get(name).cloned());
        let call = task.call(&sent, input::strip_variables(&seen.read(&task.id, &state.names)));
        let (poll, began) = ([Step { call, ..Step::default() }], Instant::now());
        loop {
            let Some(answer) = self.runner.open(&poll, None).await?.run.steps.pop().filter(|it| it.accepted) else {
                return Ok(None);
            };
            let Some(select) = tasks::state_in(&answer.json()) else { return Ok(None) };
            let ending = ending(&select, &answer.json());
            if ending != Ending::Lost || began.elapsed().as_secs() >= self.runner.dialect.timeout {
                if ending == Ending::Failed {
                    (seen.accepted, seen.passed, seen.answer) = (false, false, answer.answer.clone());
                }
                (seen.followed, task.state) = (Some(answer.answer), select);
                // A task that nothing works on can't be waited for.
                return Ok((ending != Ending::Lost).then_some(task));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn keep(&mut self, resource: usize, state: SetupState) {
        self.live.push(Live { resource, state });
    }

    /// The trial that created the live thing of a resource.
    pub fn kept(&mut self, resource: usize) -> Option<&mut SetupState> {
        self.live.iter_mut().find(|it| it.resource == resource).map(|it| &mut it.state)
    }

    pub async fn close(&mut self, plan: Plan<'_>, state: SetupState) -> Result<()> {
        self.runner.close(rewritten(plan, state)).await
    }

    /// Deletes the things of some resources, and first whatever was made in them.
    pub async fn delete_where(&mut self, plan: Plan<'_>, goes: impl Fn(usize) -> bool) -> Result<()> {
        while let Some(last) = self.live.iter().rposition(|it| plan.ancestry(it.resource).into_iter().any(&goes)) {
            let Live { state, .. } = self.live.remove(last);
            self.close(plan, state).await?;
        }
        Ok(())
    }

    /// Forgets the things that can't be deleted yet. They stay in the ledger, for a resumed run that gets further.
    pub fn abandon_undeletable(&mut self, plan: Plan) {
        self.live.retain(|it| !lacks_undo(plan, &rewritten(plan, it.state.clone())));
    }
}
