//! Runs steps in order: `if`, `retry`, `skip`, and a step that acts by itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::Cancel;
use super::frame::Frame;
use super::log::{Log, Mark, StepDraft};
use super::release::{Command, Release};
use super::undo::{Cleanup, Owed, PendingUndo};
use super::verify::must_stop;
use crate::calls;
use crate::expr::{Fields, Scope, Value, Vars};
use crate::fault::{self, Fault, class};
use crate::model::{Defaults, Kind, Name, Retry, Step};
use crate::record::{Phase, Status, StepRecord, millis};
use crate::secrets::Clip;
use crate::steps::{Context, Execution, Limit, Operation, Report};

const DEFAULT_PAUSE: Duration = Duration::from_millis(250);
/// How long a step with an undo may go on after Ctrl-C. Stopped halfway, it might never tell what it created.
const GRACE_WITH_AN_UNDO: Duration = Duration::from_secs(2);

/// Runs steps one after another. Each branch of `parallel` has a flow of its own.
pub struct Flow<'f> {
    pub frame: &'f Frame,
    pub phase: Phase,
    pub limit: Limit<'f>,
    pub vars: Vars,
    /// The names saved so far, in order, with repeats.
    pub saved: Vec<Name>,
    pub cleanup: Vec<Cleanup>,
    /// The latest undos that `undoes` has released.
    pub released: Vec<Owed>,
    /// In a branch of `parallel`, the `undoes` steps that have passed.
    pub deferred_releases: Option<Vec<Release>>,
    /// While a step with `undoes` runs, the commands that have passed inside it.
    pub sent: Option<Vec<Command>>,
    pub log: Log,
    /// The round of each loop around the present step.
    pub rounds: Vec<usize>,
    /// The name and serial number of the present step, and of the steps around it.
    pub names: Vec<(String, u64)>,
    /// How many steps weren't left out.
    pub ran: usize,
    /// How many steps may have changed the outside world.
    pub started: usize,
    /// The undos that wait for what the present step does.
    pub pending_undos: Vec<Arc<PendingUndo>>,
}

/// A step in its surroundings.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub step: &'a Step,
    pub id: &'a str,
    pub defaults: &'a Defaults,
    /// The `do` steps whose last step this is, innermost first, and then an example's own `expect`. Their checks and saves count as its own.
    pub callers: &'a [&'a Step],
}

impl<'a> At<'a> {
    pub fn with_callers(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        [self.step].into_iter().chain(self.callers.iter().copied())
    }

    /// Whether the step or one of its callers uses this field of the result.
    pub fn reads(&self, field: &str) -> bool {
        self.with_callers().flat_map(Step::expressions).any(|expr| expr.reads(field))
    }
}

/// How a step, or one try of it, ended.
#[derive(Default)]
pub struct Ended {
    pub result: Option<Arc<dyn Fields>>,
    pub fault: Option<Fault>,
    /// Whether it got as far as its checks, and so to its `skip`.
    pub checked: bool,
    /// Whether a soft check failed, which is worth another try too.
    pub warned: bool,
    /// The value of its `retrieval`, for the judge.
    pub retrieved: Option<Clip>,
}

impl From<Result<(), Fault>> for Ended {
    fn from(outcome: Result<(), Fault>) -> Self {
        Self { fault: outcome.err(), ..Self::default() }
    }
}

/// The result of an action's last step that never ran. Nothing can be said of its fields, not even that they are absent.
struct LeftOut(&'static [&'static str]);

impl Fields for LeftOut {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        self.0.contains(&name).then(|| Err(format!("there is no `{name}`, as the last step was left out")))
    }
}

impl<'f> Flow<'f> {
    pub fn new(frame: &'f Frame, phase: Phase, cancel: &'f Cancel) -> Self {
        Self {
            frame,
            phase,
            limit: Limit::new(cancel),
            vars: Vars::default(),
            saved: Vec::new(),
            cleanup: Vec::new(),
            released: Vec::new(),
            deferred_releases: None,
            sent: None,
            log: Log::default(),
            rounds: Vec::new(),
            names: Vec::new(),
            ran: 0,
            started: 0,
            pending_undos: Vec::new(),
        }
    }

    pub fn into_parts(self) -> (Log, Vec<Cleanup>) {
        (self.log, self.cleanup)
    }

    pub fn save(&mut self, name: &Name, value: Value) {
        self.frame.host.learn_variable(name, &value);
        self.vars.set(name, Some(value));
        self.saved.push(name.clone());
    }

    pub fn scope(&self, defaults: &Defaults) -> Scope {
        let mut scope = Scope::new(self.frame.host.clone(), self.vars.clone());
        scope.must_stop = Some(must_stop(self.limit));
        let cwd = defaults.cwd.as_ref().map(|cwd| cwd.text(&scope).map(|cwd| scope.host.project.root.join(cwd)));
        scope.cwd = cwd.map(Arc::new);
        scope
    }

    /// Runs `steps` until one stops. `parent` is the id of the step around them.
    pub async fn steps(&mut self, steps: &[Step], parent: &str, defaults: &Defaults) -> Result<(), Fault> {
        self.steps_with(steps, parent, defaults, &[]).await
    }

    /// Like [`steps`](Self::steps), and the checks of `callers` count as those of the last step.
    pub async fn steps_with(
        &mut self,
        steps: &[Step],
        parent: &str,
        defaults: &Defaults,
        callers: &[&Step],
    ) -> Result<(), Fault> {
        for (index, step) in steps.iter().enumerate() {
            let callers = if index + 1 == steps.len() { callers } else { &[] };
            if let Some(fault) = self.step(step, &id(parent, index, step), defaults, callers).await.fault {
                return Err(fault);
            }
        }
        Ok(())
    }

    pub fn step<'a>(
        &'a mut self,
        step: &'a Step,
        id: &'a str,
        outer: &'a Defaults,
        callers: &'a [&'a Step],
    ) -> BoxFuture<'a, Ended> {
        Box::pin(async move {
            let own = step.option(|options| Some(&options.settings)).filter(|own| !own.layers.is_empty());
            let merged = own.map(|own| Defaults {
                timeout: outer.timeout.clone(),
                retry: outer.retry.clone(),
                ..outer.under(own)
            });
            let at = At { step, id, defaults: merged.as_ref().unwrap_or(outer), callers };
            self.names.extend(step.name.clone().map(|name| (name, self.frame.next_serial())));
            let mut ended = match self.is_wanted(at) {
                Ok(true) => self.tries(at).await,
                Ok(false) if callers.is_empty() => {
                    self.log.left_out.insert(id.to_owned());
                    self.log.has_declined = true;
                    Ended::default()
                }
                // The action's last step was left out, so the caller's checks on its result must fail.
                Ok(false) => {
                    self.log.has_declined = true;
                    let caller = At { step: callers[0], callers: &callers[1..], ..at };
                    self.verify(caller, Some(Arc::new(LeftOut(step.fields()))), None, None).await
                }
                Err(fault) => Err(fault).into(),
            };
            if let Some(fault) = &mut ended.fault {
                if fault.step.is_empty() {
                    fault.step = id.to_owned();
                }
                fault.place.get_or_insert_with(|| step.place.clone());
                fault.within.extend(step.name.clone());
                let may_be_named = fault.status == Status::Failed && !fault.is_named;
                if let Some(class) = step.option(|options| options.failure_class.as_ref()).filter(|_| may_be_named) {
                    (fault.class, fault.is_named) = (class.clone(), true);
                }
            }
            self.names.truncate(self.names.len() - usize::from(step.name.is_some()));
            ended
        })
    }

    fn is_wanted(&self, at: At<'_>) -> Result<bool, Fault> {
        self.limit.check()?;
        let condition = at.step.option(|options| options.condition.as_ref());
        Ok(condition.map_or(Ok(true), |condition| condition.holds(&self.scope(at.defaults)))?)
    }

    async fn tries(&mut self, at: At<'_>) -> Ended {
        let retry = match at.step.option(|options| options.settings.retry.as_ref()) {
            None if at.defaults.retry.is_some() && at.step.operation().is_some_and(Operation::inherits_retry) => {
                at.defaults.retry.as_ref()
            }
            own => own,
        };
        let (began, mark, started_before) = (Instant::now(), self.log.mark(), self.started);
        let first_serial = self.frame.next_serial();
        let undoes = at.step.option(|options| options.undoes.as_ref());
        let sent_outside = undoes.map(|_| self.sent.replace(Vec::new()));
        let mut tries = 1;
        let (mut ended, before) = loop {
            let before = self.scope(at.defaults);
            let ended = self.try_once(at, &before).await;
            let Some(retry) = retry else { break (ended, before) };
            match self.pause(retry, at, &ended, tries, began) {
                Ok(None) => break (ended, before),
                Ok(Some(pause)) => {
                    if let Err(fault) = self.limit.guard(tokio::time::sleep(pause)).await {
                        break (Err(fault).into(), before);
                    }
                }
                Err(fault) => break (Err(fault).into(), before),
            }
            // One crash stays in the record, so that a later try that passes doesn't hide it from the judge.
            let crash = self.log.steps[mark.steps..].iter().position(StepDraft::has_crashed);
            let crash = crash.map(|index| self.log.steps.remove(mark.steps + index));
            self.log.rewind(mark);
            self.log
                .steps
                .extend(crash.map(|crash| StepDraft { record: StepRecord { failed: false, ..crash.record }, ..crash }));
            self.owed_since(first_serial).for_each(|owed| owed.superseded = true);
            tries += 1;
        };
        if tries > 1 {
            self.log.steps[mark.steps..].iter_mut().for_each(|step| _ = step.record.tries.get_or_insert(tries));
            ended.fault.iter_mut().for_each(|fault| fault.notes.push(format!("it was tried {tries} times")));
        }
        if ended.checked {
            self.skip_if_asked(at, &before, mark, &mut ended);
            if ended.fault.as_ref().is_some_and(|fault| fault.status == Status::Skipped) {
                // A step that skips has usually created nothing.
                self.owed_since(first_serial).for_each(|owed| owed.created = false);
            }
        }
        let has_passed =
            ended.fault.is_none() && !ended.warned && (self.started > started_before || at.step.children().is_empty());
        if let (Some((name, _)), Some(outside)) = (undoes, sent_outside) {
            let commands = std::mem::replace(&mut self.sent, outside).unwrap_or_default();
            self.sent.iter_mut().for_each(|outside| outside.extend_from_slice(&commands));
            if has_passed {
                self.release(Release { name: name.clone(), serial: self.frame.next_serial(), commands });
            }
        }
        ended
    }

    /// How long to wait before another try; `None` if there is none.
    fn pause(
        &self,
        retry: &Retry,
        at: At<'_>,
        ended: &Ended,
        tries: u32,
        began: Instant,
    ) -> Result<Option<Duration>, Fault> {
        let is_setback = ended.fault.as_ref().map_or(ended.warned, |fault| fault.is_setback());
        let scope = self.scope(at.defaults);
        let is_worth_it = || {
            retry.when.as_ref().is_none_or(|when| when.holds(&scope.with_result(ended.result.clone())).unwrap_or(false))
        };
        if !is_setback
            || retry.times.is_some_and(|times| tries > times.0)
            || self.limit.check().is_err()
            || !is_worth_it()
        {
            return Ok(None);
        }
        let pause = retry.every.as_ref().map_or(Ok(DEFAULT_PAUSE), |every| every.duration(&scope))?;
        Ok(match retry.within.as_ref().map(|within| within.duration(&scope)).transpose()? {
            Some(within) => within.checked_sub(began.elapsed()).map(|left| left.min(pause)),
            None => Some(pause),
        })
    }

    fn skip_if_asked(&mut self, at: At<'_>, before: &Scope, mark: Mark, ended: &mut Ended) {
        for skip in at.with_callers().filter_map(|step| step.option(|options| options.skip.as_ref())) {
            let scope = before.with_result(ended.result.clone());
            let holds = skip.condition.as_ref().map_or(Ok(true), |condition| condition.holds(&scope));
            match holds.and_then(|holds| holds.then(|| skip.because.text(&scope)).transpose()) {
                Ok(None) => {}
                Ok(Some(because)) => {
                    self.log.checks.truncate(mark.checks);
                    self.log.steps[mark.steps..].iter_mut().for_each(|step| step.record.failed = false);
                    ended.fault = Some(fault::new(Status::Skipped, class::SKIPPED, because));
                    return;
                }
                Err(error) => _ = ended.fault.get_or_insert_with(|| error.into()),
            }
        }
    }

    async fn try_once(&mut self, at: At<'_>, scope: &Scope) -> Ended {
        let pending = match self.begin_undo(at, scope) {
            Ok(pending) => pending,
            Err(fault) => return Err(fault).into(),
        };
        let (outer_limit, secrets) = (self.limit, self.frame.host.secrets.count());
        self.pending_undos.extend(pending.clone());
        let ended = match self.timeout(at, scope) {
            Err(fault) => Err(fault).into(),
            Ok(timeout) => {
                self.limit = self.limit.within(timeout);
                let scope = &Scope { must_stop: Some(must_stop(self.limit)), ..scope.clone() };
                match &at.step.kind {
                    Kind::Operation(operation) => self.perform(&**operation, at, scope).await,
                    Kind::Control(control) => self.control(control, at, scope).await,
                }
            }
        };
        self.limit = outer_limit;
        if let Some(pending) = pending {
            self.pending_undos.pop();
            self.owe_undo(&pending, at, &ended);
        }
        if self.frame.host.secrets.count() > secrets
            && let Err(error) = self.frame.engine.journal.reseal(&self.frame.host.secrets, secrets)
        {
            self.log.warnings.push(format!("can't take a secret out of the undo journal: {error}"));
        }
        ended
    }

    fn timeout(&self, at: At<'_>, scope: &Scope) -> Result<Option<Duration>, Fault> {
        let own = at.step.option(|options| options.settings.timeout.as_ref());
        let (written, default) = match at.step.operation() {
            Some(operation) => (own.or(at.defaults.timeout.as_ref()), operation.default_timeout()),
            None => (own, None),
        };
        Ok(written.map(|timeout| timeout.duration(scope)).transpose()?.or(default))
    }

    /// Runs a step that acts by itself, checks its result, and records it.
    async fn perform(&mut self, operation: &dyn Operation, at: At<'_>, scope: &Scope) -> Ended {
        let has_grace = !self.pending_undos.is_empty() && operation.default_timeout().is_some();
        let context = &Context {
            scope,
            defaults: at.defaults,
            frame: self.frame,
            session: &self.frame.session,
            client: &self.frame.engine.client,
            limit: Limit { grace: if has_grace { GRACE_WITH_AN_UNDO } else { Duration::ZERO }, ..self.limit },
            is_undo: self.phase == Phase::Undo,
            is_parallel: self.deferred_releases.is_some(),
        };
        self.frame.show_start(at);
        let (mut report, began) = (Report::default(), Instant::now());
        let faults = self.frame.calls.fault_count();
        let outcome = operation.perform(Execution { context, report: &mut report, flow: self, at }).await;
        let ms = millis(began.elapsed());
        let outcome = calls::add_to_step(outcome, (began, faults), at, context, &mut report);
        self.ran += 1;
        self.started += usize::from(report.started);
        let implied = report.implied.take();
        let mut ended = match outcome {
            Ok(result) => self.verify(at, result, implied, Some(self.log.steps.len())).await,
            Err(fault) => {
                let ended = Ended { result: report.partial.take(), ..Err(fault).into() };
                for step in at.with_callers().filter(|_| ended.result.is_some()) {
                    self.save_all(step, at, &ended);
                }
                ended
            }
        };
        if ended.fault.is_none() {
            report.on_pass.take().into_iter().for_each(|on_pass| on_pass());
            self.log.warnings.extend(report.warning.take().map(|warning| format!("step {}: {warning}", at.id)));
        }
        let saves = || at.with_callers().flat_map(|step| &step.save).map(|(name, _)| &**name);
        if ended.fault.is_some() && saves().next().is_some() {
            report.outputs.iter().for_each(|(_, output)| scope.host.secrets.learn_unsaved(saves(), output));
        }
        if let (Some(sent), None) = (&mut self.sent, &ended.fault) {
            let input = report.input.as_ref().map_or("", |input| input.head());
            sent.push(Command::of(std::slice::from_ref(at.step), at.defaults, scope, input));
        }
        // A step that couldn't even be rendered has nothing to show.
        if !report.action.is_empty() {
            let failed = ended.fault.is_some();
            let repeat = report.repeat.take().filter(|_| failed || ended.warned).map(|repeat| context.clip(&repeat()));
            let record = StepRecord {
                id: at.id.to_owned(),
                kind: at.step.key.to_owned(),
                phase: self.phase,
                ms,
                failed,
                ..report.record
            };
            let Report { action, input, outputs, mut details, .. } = report;
            details.extend(ended.retrieved.take().map(|items| ("retrieved", items)));
            let step = StepDraft { record, action, input, outputs, details, repeat };
            self.frame.show_end(&step);
            self.log.steps.push(step);
        }
        ended
    }
}

/// A step's name, else its position, after the id of the step around it.
pub fn id(parent: &str, index: usize, step: &Step) -> String {
    let own = step.name.clone().unwrap_or_else(|| (index + 1).to_string());
    if parent.is_empty() { own } else { format!("{parent}.{own}") }
}
