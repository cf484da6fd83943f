//! The markers that hold a case back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use assize_base::sync::lock;
use assize_base::{sys, text};
use assize_judge::internal::holds_trace;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::flow::Flow;
use super::frame::Frame;
use super::{Cancel, Engine, outcome};
use crate::fault::{self, Fault};
use crate::model::{Case, Defaults, Probe};
use crate::record::{CaseRecord, Phase, SkipCause, Status, StepRecord};
use crate::secrets::Secrets;

#[derive(Default)]
pub struct Probes {
    /// For each distinct probe, why it fails, or `None` if it passes.
    outcomes: Mutex<HashMap<String, Arc<OnceCell<Option<ProbeFailure>>>>>,
    pub undo_failures: Mutex<Vec<String>>,
}

#[derive(Clone)]
enum ProbeFailure {
    /// What the cases wait for isn't there yet, so they are skipped.
    Waiting(String),
    /// The program is there and broken, so its cases are errors.
    Crashed(String),
}

impl Engine {
    /// Why the case would be skipped, as far as that can be told without running anything.
    pub fn skip_reason_from_settings(&self, case: &Case) -> Option<(SkipCause, String)> {
        let markers = &case.body.markers;
        let unset: Vec<_> =
            markers.wait_for_env.iter().filter(|name| self.project.env.get(name).is_none()).cloned().collect();
        if !unset.is_empty() {
            return Some((SkipCause::WaitForEnv, format!("waiting for {} to be set", unset.join(", "))));
        }
        let is_forbidden = markers.has("destructive") && !self.project.settings.run_destructive;
        is_forbidden.then(|| (SkipCause::Destructive, "destructive: set EVAL_RUN_DESTRUCTIVE=1 to run it".into()))
    }

    /// Why the case would be skipped. It may run a probe.
    pub async fn skip_reason(self: &Arc<Self>, case: &Case, cancel: &Cancel) -> Option<(SkipCause, String)> {
        if let Some(reason) = self.skip_reason_from_settings(case) {
            return Some(reason);
        }
        match self.failed_probe(case, cancel).await? {
            ProbeFailure::Waiting(reason) => Some((SkipCause::WaitForCli, reason)),
            ProbeFailure::Crashed(_) => None,
        }
    }

    /// Runs the case's probes until one fails. Each distinct probe runs once for the whole run.
    async fn failed_probe(self: &Arc<Self>, case: &Case, cancel: &Cancel) -> Option<ProbeFailure> {
        for probe in &case.body.markers.wait_for_cli {
            let cell = lock(&self.probes.outcomes).entry(probe.written.clone()).or_default().clone();
            if let Some(failure) = cell.get_or_init(|| self.probe(probe, cancel)).await {
                return Some(failure.clone());
            }
        }
        None
    }

    /// Fails if a probe of a case that no marker holds back has crashed.
    pub(super) async fn check_probes(self: &Arc<Self>, case: &Case, cancel: &Cancel) -> Result<(), Fault> {
        match self.failed_probe(case, cancel).await {
            Some(ProbeFailure::Crashed(reason)) => Err(fault::environment(reason)),
            Some(ProbeFailure::Waiting(_)) | None => Ok(()),
        }
    }

    /// The record of a case that isn't going to run.
    pub(super) async fn held_back(self: &Arc<Self>, case: &Case, cancel: &Cancel) -> Option<CaseRecord> {
        let (cause, reason) = self.skip_reason(case, cancel).await?;
        let mut record = outcome::blank(case, &self.project.masker());
        match cause {
            SkipCause::WaitForCli if cancel.is_cancelled() => outcome::never_started(&mut record),
            _ => outcome::skip(&mut record, cause, reason),
        }
        // The case may have been the last that needed a run-scoped fixture, which then ends.
        self.release_run_fixtures(case).await.report_in(&mut record);
        Some(record)
    }

    /// The record of a selected case that a benchmark ended without running.
    pub fn never_reached(&self, case: &Case) -> CaseRecord {
        let mut record = outcome::blank(case, &self.project.masker());
        outcome::skip(&mut record, SkipCause::NotReached, "the benchmark ended before its turn".into());
        record
    }

    fn probe<'a>(self: &'a Arc<Self>, probe: &'a Probe, cancel: &'a Cancel) -> BoxFuture<'a, Option<ProbeFailure>> {
        Box::pin(self.run_probe(probe, cancel))
    }

    async fn run_probe(self: &Arc<Self>, probe: &Probe, cancel: &Cancel) -> Option<ProbeFailure> {
        let frame = Frame::new(self, "probe".into(), &probe.step.place, Secrets::new(&self.project.vault));
        let mut flow = Flow::new(&frame, Phase::Case, cancel);
        let fault = flow.steps(std::slice::from_ref(&probe.step), "", &Defaults::default()).await.err();
        let (mut log, cleanup) = flow.into_parts();
        frame.end(cleanup, &mut log).await;

        let (masker, mut record) = (frame.host.secrets.masker(), CaseRecord::default());
        let left = log.finish(fault.as_deref(), &masker, &mut record);
        let at = &probe.step.place;
        lock(&self.probes.undo_failures).extend(left.iter().map(|failure| format!("in the probe at {at}, {failure}")));
        let fault = fault?;
        let command = record.steps.last().map(|step| format!("`{}`", text::shorten(&step.action, 200)));
        let why = match record.checks.iter().find(|check| !check.passed) {
            Some(check) if check.implied && fault.status == Status::Failed => {
                format!("{} {}", check.subject, text::shorten(check.actual.as_deref().unwrap_or_default(), 200))
            }
            Some(check) if check.actual.is_some() => {
                format!("`{}`: expected {}", check.subject, text::shorten(&check.expected, 120))
            }
            _ => record.reason.unwrap_or_default(),
        };
        let command = command.as_deref().unwrap_or("its probe");
        Some(match record.steps.iter().find_map(crash) {
            Some(crash) => {
                ProbeFailure::Crashed(format!("the probe of `wait_for_cli` at {at}, {command}, crashed: {crash}"))
            }
            None => ProbeFailure::Waiting(format!("waiting for {command} to pass: {why}")),
        })
    }
}

/// How the step's program crashed, if it did. A failed import is a usual way to probe for a library, so it is no crash.
fn crash(step: &StepRecord) -> Option<String> {
    // A shell reports its child's death as 128 and the signal.
    if let Some(signal) =
        step.signal.or(step.exit.map(|code| code - 128)).filter(|signal| sys::is_fault_signal(*signal))
    {
        return Some(sys::signal_name(signal));
    }
    let stderr = step.outputs.get("stderr").filter(|_| step.exit != Some(0))?;
    let is_missing = [
        "ModuleNotFoundError",
        "ImportError",
        "Cannot find module",
        "LoadError",
        "ClassNotFoundException",
        "AssertionError",
    ];
    (holds_trace(stderr) && !is_missing.iter().any(|sign| stderr.contains(sign))).then(|| text::shorten(stderr, 400))
}
