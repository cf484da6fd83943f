//! The calls to a model that one case makes: through a gateway, or by a `chat` step itself.

mod call;
mod meter;
pub mod prompt;
mod seen;
mod step;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use assize_base::sync::lock;
use assize_base::text;

pub use self::call::{Caller, ModelCall, ModelRequest, Receiver};
pub use self::seen::StepCalls;
pub use self::step::add_to_step;
use crate::cassette::{Cassette, Ignored, Placeholders, Played};
use crate::expr::Host;
use crate::fault::{self, Fault};
use crate::model::Name;
use crate::record::Status;
use crate::secrets::MASK;
use crate::steps::gateway::Sharing;

/// A case shares one log with its own fixtures. A run-scoped fixture has a log to itself.
pub struct CallLog {
    host: Arc<Host>,
    fixtures: Mutex<Vec<FixtureHost>>,
    /// Unset where nothing is recorded or replayed, as in a benchmark.
    cassette: OnceLock<Cassette>,
    /// In the order in which they began.
    calls: Mutex<Vec<Arc<ModelCall>>>,
    /// The gateways that it has started.
    pub gateways: Mutex<Vec<Arc<Sharing>>>,
    /// Whether it has started a gateway, or uses a fixture's.
    has_gateway: AtomicBool,
    /// What makes the case an error, however its agent copes: a call that wasn't recorded, for one.
    faults: Mutex<Vec<Fault>>,
    /// Why a gateway got no answer for the latest call, if it got none.
    pub unanswered: Mutex<Option<String>>,
    meter: Mutex<meter::Meter>,
    /// Whether its undos have begun. They may call a model whatever the budget says.
    pub is_ending: AtomicBool,
}

struct FixtureHost {
    name: Name,
    host: Arc<Host>,
    is_shared: bool,
}

impl CallLog {
    pub fn new(host: Arc<Host>) -> Self {
        Self {
            host,
            fixtures: Mutex::default(),
            cassette: OnceLock::new(),
            calls: Mutex::default(),
            gateways: Mutex::default(),
            has_gateway: AtomicBool::new(false),
            faults: Mutex::default(),
            unanswered: Mutex::default(),
            meter: Mutex::default(),
            is_ending: AtomicBool::new(false),
        }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn use_cassette(&self, cassette: Cassette) {
        let _ = self.cassette.set(cassette);
    }

    pub fn cassette(&self) -> Option<&Cassette> {
        self.cassette.get()
    }

    pub fn is_recording(&self) -> bool {
        self.cassette().is_some_and(Cassette::is_recording)
    }

    /// Makes the fixture's `unique`, `tmp` and ports known. `is_shared` if other cases use the fixture too.
    pub fn add_fixture(&self, name: &Name, host: &Arc<Host>, is_shared: bool) {
        let mut fixtures = lock(&self.fixtures);
        if !fixtures.iter().any(|known| Arc::ptr_eq(&known.host, host)) {
            fixtures.push(FixtureHost { name: name.clone(), host: host.clone(), is_shared });
        }
    }

    pub fn note_gateway(&self) {
        self.has_gateway.store(true, Ordering::Relaxed);
    }

    pub fn has_gateway(&self) -> bool {
        self.has_gateway.load(Ordering::Relaxed)
    }

    /// The values of `unique` that no other case has.
    pub fn uniques(&self) -> Vec<String> {
        let fixtures = lock(&self.fixtures);
        let own = fixtures.iter().filter(|fixture| !fixture.is_shared).map(|fixture| &fixture.host);
        own.chain([&self.host]).map(|host| host.unique.clone()).collect()
    }

    fn placeholders(&self) -> Placeholders {
        let fixtures = lock(&self.fixtures);
        Placeholders::new(&self.host, fixtures.iter().map(|fixture| (&*fixture.name, &*fixture.host)))
    }

    /// Notes a call. Its response is to be passed to the receiver.
    pub fn begin(&self, request: ModelRequest, caller: Caller, limit: usize) -> Receiver {
        // The call takes its time under the lock, which keeps the list in order.
        let mut calls = lock(&self.calls);
        let call = Arc::new(ModelCall::new(request, caller, limit));
        calls.push(call.clone());
        Receiver(call)
    }

    pub fn all(&self) -> Vec<Arc<ModelCall>> {
        lock(&self.calls).clone()
    }

    /// The calls that have begun since `start`.
    pub fn since(&self, start: Instant) -> StepCalls {
        let calls = lock(&self.calls);
        StepCalls::new(&calls[calls.partition_point(|call| call.began < start)..])
    }

    /// The recorded response. `None` if the call is to be sent.
    pub fn replay(&self, call: &ModelCall, ignored: &Ignored) -> Result<Option<Played>, Fault> {
        let Some(cassette) = self.cassette.get().filter(|_| call.caller != Caller::ChatWithService) else {
            return Ok(None);
        };
        let played = cassette.play(&call.request, ignored, &|| self.placeholders()).inspect_err(|it| self.fail(it))?;
        call.received().is_replayed = played.is_some();
        Ok(played)
    }

    /// Whether a cassette answers for the models that `chat` steps ask, so that those need no key.
    pub fn replays_chats(&self) -> bool {
        self.cassette.get().is_some_and(Cassette::answers_chats)
    }

    pub fn fail(&self, fault: &Fault) {
        lock(&self.faults).push(fault.clone());
    }

    pub fn fault_count(&self) -> usize {
        lock(&self.faults).len()
    }

    /// The first fault since there were `count`.
    pub fn fault_after(&self, count: usize) -> Option<Fault> {
        lock(&self.faults).get(count).cloned()
    }

    /// An agent that got no answer from its model wasn't tested, whether the case's checks held or not.
    pub fn overrule(&self, outcome: Result<(), Fault>) -> Result<(), Fault> {
        match (outcome, self.fault_after(0), lock(&self.unanswered).take()) {
            (Err(fault), ..) if fault.status == Status::Cancelled => Err(fault),
            (Err(fault), Some(first), _) if fault.message == first.message => Err(fault),
            (_, Some(first), _) => Err(first),
            (Err(failure), None, Some(cause)) if failure.status == Status::Failed => {
                let mut fault = fault::unreachable(cause);
                (fault.step, fault.place) = (failure.step, failure.place);
                Err(fault)
            }
            (outcome, ..) => outcome,
        }
    }

    /// Whether a cassette stood in for a model.
    pub fn was_replayed(&self) -> bool {
        lock(&self.calls).iter().any(|call| call.received().is_replayed)
    }

    fn unplayed(&self) -> Option<usize> {
        let may_replay =
            self.has_gateway() || lock(&self.calls).iter().any(|call| call.caller != Caller::ChatWithService);
        if may_replay { self.cassette.get()?.unplayed() } else { None }
    }

    /// How a replay differed from its recording.
    pub fn replay_warning(&self) -> Option<String> {
        let cassette = self.cassette.get()?;
        if cassette.has_played_a_masked_secret() {
            let name = cassette.name();
            return Some(format!("an answer in {name} had a secret, so the checks saw `{MASK}` in its place"));
        }
        let left_out = text::count(self.unplayed().filter(|count| *count > 0)?, "call");
        Some(format!("the replay left out {left_out} of {}; `--record` renews it", cassette.name()))
    }

    /// Writes its cassette if the run records. Returns a warning. `has_failed` tells whether its steps failed, since a
    /// recording that masks the cause of that could pass when it is replayed.
    pub fn save(&self, has_failed: bool) -> Result<Option<String>, Fault> {
        let Some(cassette) = self.cassette.get().filter(|cassette| cassette.is_recording()) else { return Ok(None) };
        let calls = self.all();
        cassette.write(&calls, &self.placeholders(), has_failed)?;
        let is_left_out = !self.has_gateway() && calls.iter().any(|call| call.caller == Caller::ChatWithService);
        Ok(is_left_out.then(|| {
            "its turns with a service that it starts weren't recorded, because a replay would then leave the service \
             untested; to record that service's own calls to a model, give it a `gateway`"
                .into()
        }))
    }
}
