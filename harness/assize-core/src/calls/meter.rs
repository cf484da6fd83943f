//! Counts what a case's models use: each call through a gateway, and each turn that made no such call.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use assize_base::sync::lock;

use super::{CallLog, ModelCall, StepCalls};
use crate::cost::{Budget, Charge, Unknown, add_spent};
use crate::fault::Fault;
use crate::record::Spent;

#[derive(Default)]
pub struct Meter {
    spent: Option<Spent>,
    /// The calls through a gateway that aren't in `spent` yet, each with the log of whoever started its gateway.
    uncounted: Vec<(Arc<ModelCall>, Weak<CallLog>)>,
    /// What a budget has missed.
    warnings: BTreeSet<String>,
}

impl CallLog {
    /// A replayed answer counts in the case's figures as it did when it was recorded, but takes nothing from the budget.
    pub fn charge(&self, charge: &Charge, is_replayed: bool, budget: &Budget) {
        let meter = &mut *lock(&self.meter);
        meter.spent = add_spent(meter.spent, Some(charge.into()));
        if is_replayed || !budget.is_set() {
            return;
        }
        if let Err(cause @ Unknown::Usage(_)) = &charge.cost {
            meter.warnings.insert(format!("{cause}, so the budget leaves them out"));
        }
        if let Err(fault) = budget.spend(charge) {
            self.fail(&fault);
        }
    }

    /// Notes a call through a gateway, to be counted once it has ended. `home` is the log of whoever started the gateway.
    pub fn charge_later(&self, call: Arc<ModelCall>, home: Weak<Self>) {
        lock(&self.meter).uncounted.push((call, home));
    }

    /// Leaves each call that is still running to be counted by the fixture that started its gateway, which outlives it.
    pub fn hand_over_running_calls(&self) {
        let running: Vec<_> =
            lock(&self.meter).uncounted.extract_if(.., |(call, _)| !call.received().has_ended).collect();
        for (call, home) in running {
            if let Some(log) = home.upgrade() {
                log.charge_later(call, home);
            }
        }
    }

    /// Counts the calls through a gateway that have ended since the last time.
    pub fn charge_gateway_calls(&self, budget: &Budget) {
        let ended: Vec<_> = lock(&self.meter).uncounted.extract_if(.., |(call, _)| call.received().has_ended).collect();
        for (call, _) in ended {
            self.charge_call(call, budget);
        }
    }

    /// Counts those of a `chat` step's own calls that no call through a gateway stands for.
    pub fn charge_direct_calls(&self, calls: &[Arc<ModelCall>], budget: &Budget) {
        let all = lock(&self.calls);
        let direct: Vec<_> = calls.iter().filter(|call| !call.is_relayed(&all)).cloned().collect();
        drop(all);
        for call in direct {
            self.charge_call(call, budget);
        }
    }

    fn charge_call(&self, call: Arc<ModelCall>, budget: &Budget) {
        let one = StepCalls::new(&[call]);
        if let Some(charge) = one.charge(&self.host.project.settings.prices) {
            self.charge(&charge, one.was_replayed(), budget);
        }
    }

    /// Fails if the budget leaves no room for one more call through a gateway.
    pub fn admit(&self, budget: &Budget) -> Result<(), Fault> {
        if !budget.is_set() || self.is_ending.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.charge_gateway_calls(budget);
        budget.check().inspect_err(|fault| self.fail(fault))
    }

    /// All that was spent, and the warnings about it.
    pub fn spent(&self) -> (Option<Spent>, Vec<String>) {
        let meter = lock(&self.meter);
        (meter.spent, meter.warnings.iter().cloned().collect())
    }
}
