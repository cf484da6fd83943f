//! Which case a call belongs to, when a run-scoped fixture's gateway serves many.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use assize_base::sync::lock;
use hyper::HeaderMap;
use tokio::sync::OwnedMutexGuard;

use crate::calls::prompt::Prompt;
use crate::calls::{CallLog, ModelCall, ModelRequest, StepCalls};
use crate::engine::Frame;
use crate::fault;

/// How many of the cases that have ended are remembered, so that their late calls are known.
const REMEMBERED: usize = 32;

pub struct Sharing {
    pub port: OnceLock<u16>,
    /// The log of the case or fixture that started the gateway. It gets the calls that are made while no case uses it.
    pub home: Weak<CallLog>,
    /// Held by the case whose turn it is. `None` if calls are told apart by `unique`.
    turn: Option<Arc<tokio::sync::Mutex<()>>>,
    users: Mutex<Vec<Arc<CallLog>>>,
    ended: Mutex<VecDeque<Ended>>,
}

/// What tells the calls of an agent that is still working for a case that has ended, as after a timeout.
struct Ended {
    uniques: Vec<String>,
    /// The calls that the agent may go on from: those still running at the end, and the last one.
    open: Vec<Arc<ModelCall>>,
}

impl Sharing {
    pub fn new(home: &Arc<CallLog>, is_concurrent: bool) -> Self {
        Self {
            port: OnceLock::new(),
            home: Arc::downgrade(home),
            turn: (!is_concurrent).then(Arc::default),
            users: Mutex::default(),
            ended: Mutex::default(),
        }
    }

    /// `Err` says why the request belongs to no running case.
    pub fn owner_of(&self, request: &ModelRequest, headers: &HeaderMap) -> Result<Arc<CallLog>, String> {
        const ENDED: &str = "the case that this call belongs to has ended";
        let users = lock(&self.users).clone();
        let home = || self.home.upgrade().ok_or_else(|| ENDED.to_owned());
        if users.is_empty() && lock(&self.ended).is_empty() {
            return home();
        }
        let mut texts = vec![request.path.as_str().into(), String::from_utf8_lossy(&request.body)];
        texts.extend(headers.values().map(|value| String::from_utf8_lossy(value.as_bytes())));
        let is_named = |log: &&Arc<CallLog>| log.uniques().iter().any(|it| texts.iter().any(|text| text.contains(it)));
        let named: Vec<_> = users.iter().filter(is_named).collect();
        match (&named[..], &users[..]) {
            ([only], _) => Ok(Arc::clone(only)),
            ([], _) if self.is_late(request, &users) => {
                for user in &users {
                    *lock(&user.unanswered) =
                        Some("the gateway refused a call that goes on with an earlier case".into());
                }
                Err(ENDED.into())
            }
            (_, []) => home(),
            (_, [only]) if self.turn.is_some() => Ok(only.clone()),
            _ => {
                let holds = if named.is_empty() { "no running case" } else { "several cases" };
                let mut fault = fault::environment(format!(
                    "the gateway can't tell whose call this is: {} {} holds the `unique` of {holds}",
                    request.method, request.path
                ));
                fault
                    .notes
                    .push("put `${unique}` in each case's message, or remove `concurrent` from the gateway".into());
                for user in &users {
                    user.fail(&fault);
                }
                Err(fault.message)
            }
        }
    }

    /// Whether the request goes on with the work of a case that has ended. Only its end is looked at, because an agent
    /// with one memory for all rightly repeats what earlier cases said.
    fn is_late(&self, request: &ModelRequest, users: &[Arc<CallLog>]) -> bool {
        let (Some(api), Ok(json)) = (request.api(), serde_json::from_slice(&request.body)) else { return false };
        let (messages, ended) = (Prompt::read(api, &json).messages, lock(&self.ended));
        let said = messages.iter().rfind(|message| message.role == "user").map_or("", |message| &message.content);
        if ended.iter().flat_map(|case| &case.uniques).any(|unique| said.contains(unique)) {
            return true;
        }
        let Some(answered) = messages.last().and_then(|message| message.tool_call_id) else { return false };
        let made_it = |calls: &[Arc<ModelCall>]| StepCalls::new(calls).tool_call_ids().any(|id| id == answered);
        ended.iter().any(|case| made_it(&case.open)) && !users.iter().any(|user| made_it(&user.all()))
    }

    /// Cases go on using what a fixture has named after its `unique`, so that is no sign of a late call.
    fn leave(&self, log: &Arc<CallLog>, is_case: bool) {
        let mut open = log.all();
        let last = open.pop();
        open.retain(|call| !call.received().has_ended);
        open.extend(last);
        let mut ended = lock(&self.ended);
        if ended.len() == REMEMBERED {
            ended.pop_front();
        }
        ended.push_back(Ended { uniques: if is_case { log.uniques() } else { Vec::new() }, open });
        drop(ended);
        lock(&self.users).retain(|user| !Arc::ptr_eq(user, log));
    }
}

fn gateways_of<'a>(fixtures: impl IntoIterator<Item = &'a Frame>) -> Vec<Arc<Sharing>> {
    fixtures.into_iter().flat_map(|frame| lock(&frame.calls.gateways).clone()).collect()
}

/// Waits until no other case uses the gateways of these run-scoped fixtures.
pub fn take_turns<'a, I>(fixtures: I) -> impl Future<Output = Vec<OwnedMutexGuard<()>>> + use<I>
where
    I: IntoIterator<Item = &'a Frame>,
{
    let mut turns: Vec<_> = gateways_of(fixtures).iter().filter_map(|gateway| gateway.turn.clone()).collect();
    // All take them in one order, so that no two cases wait for each other.
    turns.sort_by_key(|turn| Arc::as_ptr(turn).addr());
    async move {
        let mut held = Vec::new();
        for turn in turns {
            held.push(turn.lock_owned().await);
        }
        held
    }
}

/// Credits the calls through the gateways of the frame's run-scoped fixtures to the frame, until this is dropped.
pub struct Joined {
    log: Arc<CallLog>,
    gateways: Vec<Arc<Sharing>>,
    is_case: bool,
}

pub fn join_gateways(frame: &Frame) -> Joined {
    let shared = || frame.fixtures.iter().filter(|built| built.fixture.per_run);
    for built in shared() {
        frame.calls.add_fixture(&built.fixture.name, &built.frame.host, true);
        // The budget must know of the calls that have outlived earlier cases.
        built.frame.calls.charge_gateway_calls(&frame.engine.budget);
    }
    let gateways = gateways_of(shared().map(|built| &built.frame));
    for gateway in &gateways {
        lock(&gateway.users).push(frame.calls.clone());
        frame.calls.note_gateway();
    }
    Joined { log: frame.calls.clone(), gateways, is_case: frame.fixture.is_none() }
}

impl Drop for Joined {
    fn drop(&mut self) {
        for gateway in &self.gateways {
            gateway.leave(&self.log, self.is_case);
        }
        if !self.gateways.is_empty() {
            self.log.hand_over_running_calls();
        }
    }
}
