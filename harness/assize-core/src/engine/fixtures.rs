//! Building fixtures, and ending them after whatever needs them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use assize_base::sync::lock;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::flow::Flow;
use super::frame::Frame;
use super::locks::FileHold;
use super::log::Log;
use super::undo::Cleanup;
use super::{Cancel, Engine, outcome};
use crate::calls::CallLog;
use crate::cassette::Cassette;
use crate::cost::add_spent;
use crate::expr::{self, Value, Vars};
use crate::fault::{self, Fault, class};
use crate::model::{Case, Fixture};
use crate::record::{CaseRecord, Phase, Spent, Status};
use crate::secrets::Secrets;
use crate::steps::Limit;
use crate::steps::gateway::{join_gateways, take_turns};
use crate::steps::serve::Services;

/// A fixture whose steps have run, to their end or not.
pub struct Built {
    pub fixture: Arc<Fixture>,
    pub frame: Frame,
    /// What its steps saved, as cases see it under the fixture's name.
    pub saved: Value,
    pub fault: Option<Fault>,
    pub log: Log,
    /// The undos and services to end; `None` once the fixture has ended.
    cleanup: Mutex<Option<Vec<Cleanup>>>,
    locks: Mutex<Vec<FileHold>>,
}

impl Built {
    pub async fn end(&self, log: &mut Log) {
        let cleanup = lock(&self.cleanup).take();
        if let Some(cleanup) = cleanup {
            self.frame.end(cleanup, log).await;
        }
        lock(&self.locks).clear();
    }
}

pub fn saved_by(fixture: &Fixture, vars: &Vars) -> Value {
    expr::object(fixture.saves.iter().filter_map(|name| Some((name.clone(), vars.get(name)?.clone()))))
}

#[derive(Default)]
pub struct RunFixtures(Mutex<State>);

#[derive(Default)]
struct State {
    cells: HashMap<usize, Arc<OnceCell<Arc<Built>>>>,
    /// The fixtures, in the order in which they were built.
    built: Vec<Arc<Built>>,
    /// By fixture, how many of the expected cases still need it. An unlisted fixture lasts until the engine shuts down.
    users: HashMap<usize, usize>,
    /// Every lock that this process may want while a run-scoped fixture holds one. They are taken together, since
    /// holding one and waiting for the next could deadlock with another process.
    locks: BTreeSet<String>,
}

impl RunFixtures {
    pub fn expect(&self, cases: &[Case]) {
        let mut state = lock(&self.0);
        for case in cases {
            per_run(case).for_each(|fixture| *state.users.entry(fixture.id()).or_default() += 1);
            if per_run(case).any(|fixture| !fixture.locks.is_empty()) {
                state.locks.extend(per_run(case).flat_map(|fixture| &fixture.locks).chain(&case.body.locks).cloned());
            }
        }
    }
}

fn per_run(case: &Case) -> impl DoubleEndedIterator<Item = &Arc<Fixture>> {
    case.body.script.needs.iter().filter(|fixture| fixture.per_run)
}

/// What happened when run-scoped fixtures ended.
#[derive(Default)]
pub struct Endings(Vec<Ending>);

struct Ending {
    log: Log,
    secrets: Arc<Secrets>,
    spent: Option<Spent>,
    /// A fault that no case has reported, such as the crash of a service or a call that wasn't recorded.
    crash: Option<Fault>,
}

impl Endings {
    /// Adds failed undos, crashed services and spending to the record of the last case that needed the fixtures.
    pub fn report_in(self, record: &mut CaseRecord) {
        for Ending { log, secrets, spent, crash } in self.0 {
            record.spent = add_spent(record.spent, spent);
            let crash = crash.filter(|_| !record.status.is_failure() || record.is_excusable());
            let failures = log.finish(crash.as_deref(), &secrets.masker(), record);
            crash.iter().for_each(|crash| outcome::stop(record, crash));
            outcome::add_undo_failures(record, failures);
        }
    }
}

impl Engine {
    /// Runs the fixture's steps. `available` holds the fixtures that it needs, and `of_case` the model calls of the one
    /// case that it serves.
    pub(super) async fn build(
        self: &Arc<Self>,
        fixture: &Arc<Fixture>,
        available: &[Arc<Built>],
        secrets: Arc<Secrets>,
        of_case: Option<&Arc<CallLog>>,
        cancel: &Cancel,
    ) -> Built {
        let script = &fixture.script;
        let is_needed = |built: &&Arc<Built>| script.needs.iter().any(|needed| Arc::ptr_eq(needed, &built.fixture));
        let mut frame = Frame {
            fixture: Some(fixture.clone()),
            fixtures: available.iter().filter(is_needed).cloned().collect(),
            ..Frame::new(self, format!("fixture {}", fixture.name).into(), &fixture.place, secrets)
        };
        if let Some(calls) = of_case {
            calls.add_fixture(&fixture.name, &frame.host, false);
            frame.calls = calls.clone();
        } else if fixture.per_run && !self.options.is_benchmark {
            frame.calls.use_cassette(Cassette::of_fixture(&self.project, fixture));
        }
        let _joined = of_case.is_none().then(|| join_gateways(&frame));
        let mut flow = Flow { vars: frame.fixture_vars(script), ..Flow::new(&frame, Phase::Fixture, cancel) };
        let mut done = script.vars.iter().try_for_each(|(name, tree)| frame.define(&mut flow.vars, name, tree));
        if done.is_ok() {
            done = flow.steps(&script.steps, &fixture.name, &script.defaults).await;
        }
        let saved = saved_by(fixture, &flow.vars);
        let (log, cleanup) = flow.into_parts();
        let fault = frame.calls.overrule(done).err().map(|fault| as_seen_by_cases(fixture, fault));
        let cleanup = Mutex::new(Some(cleanup));
        Built { fixture: fixture.clone(), frame, saved, fault, log, cleanup, locks: Mutex::default() }
    }

    /// Builds the run-scoped fixtures of `cases` ahead, for callers that run them again and again. They last until the
    /// engine shuts down. What goes wrong shows in the cases.
    pub fn prepare<'a>(self: &'a Arc<Self>, cases: &'a [Case], cancel: &'a Cancel) -> BoxFuture<'a, ()> {
        self.run_fixtures.expect(cases);
        lock(&self.run_fixtures.0).users.clear();
        Box::pin(async move {
            for case in cases {
                let _ = self.run_fixtures_of(case, cancel).await;
            }
        })
    }

    /// The case's run-scoped fixtures, up to and including the first that has a fault.
    pub(super) async fn run_fixtures_of(
        self: &Arc<Self>,
        case: &Case,
        cancel: &Cancel,
    ) -> Result<Vec<Arc<Built>>, Fault> {
        let mut all: Vec<Arc<Built>> = Vec::new();
        for fixture in per_run(case) {
            let cell = lock(&self.run_fixtures.0).cells.entry(fixture.id()).or_default().clone();
            let built = cell.get_or_try_init(|| Box::pin(self.build_for_the_run(fixture, &all, cancel))).await?.clone();
            let is_broken = built.fault.is_some();
            all.push(built);
            if is_broken {
                break;
            }
        }
        Ok(all)
    }

    async fn build_for_the_run(
        self: &Arc<Self>,
        fixture: &Arc<Fixture>,
        available: &[Arc<Built>],
        cancel: &Cancel,
    ) -> Result<Arc<Built>, Fault> {
        let limit = Limit::new(cancel);
        limit.check()?;
        let mut names = BTreeSet::from_iter(fixture.locks.iter().cloned());
        if !names.is_empty() {
            names.extend(lock(&self.run_fixtures.0).locks.iter().cloned());
        }
        let locks = limit.guard(self.locks.take_files(&Vec::from_iter(names))).await??;
        let turns = limit.guard(take_turns(available.iter().map(|built| &built.frame))).await?;
        let running = limit.guard(self.locks.enter(false)).await??;
        let secrets = Secrets::new(&self.project.vault);
        available.iter().for_each(|built| secrets.inherit(&built.frame.host.secrets));
        let built =
            Arc::new(Built { locks: Mutex::new(locks), ..self.build(fixture, available, secrets, None, cancel).await });
        drop((running, turns));
        lock(&self.run_fixtures.0).built.push(built.clone());
        Ok(built)
    }

    /// Notes that `case` is done with its run-scoped fixtures, and ends those that no other case needs.
    pub(super) async fn release_run_fixtures(&self, case: &Case) -> Endings {
        let mut endings = Endings::default();
        // One at a time, so that a fixture still counts as a user of those that it needs while it ends.
        for fixture in per_run(case).rev() {
            let unneeded = {
                let mut state = lock(&self.run_fixtures.0);
                let left = state.users.get_mut(&fixture.id()).map(|users| {
                    *users -= 1;
                    *users
                });
                state.cells.get(&fixture.id()).and_then(|cell| cell.get().cloned()).filter(|_| left == Some(0))
            };
            if let Some(built) = unneeded {
                endings.0.push(Box::pin(ending(&built)).await);
            }
        }
        endings
    }

    pub(super) async fn end_run_fixtures(&self) -> Vec<String> {
        // This also breaks the cycle between the engine and its fixtures' frames.
        let state = std::mem::take(&mut *lock(&self.run_fixtures.0));
        let mut problems = Vec::new();
        for built in state.built.iter().rev() {
            let Ending { log, secrets, crash, .. } = ending(built).await;
            problems.extend(crash.map(|crash| secrets.masker().mask(&crash.message)));
            problems.extend(log.finish(None, &secrets.masker(), &mut CaseRecord::default()));
        }
        problems
    }
}

async fn ending(built: &Built) -> Ending {
    let (mut log, calls) = (Log::default(), &built.frame.calls);
    if lock(&built.cleanup).is_some() {
        // Its undos may ask an agent whose gateway other cases still use.
        let _turns = take_turns(built.frame.fixtures.iter().map(|needed| &needed.frame)).await;
        let joined = join_gateways(&built.frame);
        built.end(&mut log).await;
        drop(joined);
        calls.charge_gateway_calls(&built.frame.engine.budget);
        // A fixture that was built without a fault had none in its log then, so no case has reported this one.
        if built.fault.is_none() {
            match calls.fault_after(0).map_or_else(|| calls.save(false), Err) {
                Ok(warning) => log.warnings.extend(warning.or_else(|| calls.replay_warning())),
                Err(fault) => log.late_fault = log.late_fault.or(Some(fault)),
            }
        }
    }
    let (spent, warnings) = calls.spent();
    log.warnings.extend(warnings);
    let crash = Services::unreported(&built.frame).check(&mut log).await.err().or(log.late_fault.take());
    Ending { log, secrets: built.frame.host.secrets.clone(), spent, crash }
}

/// A fixture that fails says nothing about the product's behaviour in the case: the case couldn't be tested.
fn as_seen_by_cases(fixture: &Fixture, mut fault: Fault) -> Fault {
    if fault.is_setback() {
        fault.notes.push(format!("in the fixture `{}`", fixture.name));
        *fault = fault::Details { status: Status::Error, class: class::FIXTURE.into(), within: Vec::new(), ..*fault };
    }
    fault
}
