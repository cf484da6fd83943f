//! Runs one benchmark, for the command line or the admin API.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use assize_base::text;
use assize_core::{AgentOverrides, Cancel, Case, Engine, EngineOptions, Project, Publisher, RunFolder, millis};
use tokio::task::JoinSet;

use super::execution::Execution;
use super::plan::{Mode, Plan, Start};
use super::stats::Summary;
use super::store::{Store, Stored};
use super::threads::Threads;
use crate::mock_llm::Mock;

/// Where cases, fixtures and their programs find the mock model in stress mode.
const MOCK_VARIABLE: &str = "ASSIZE_MOCK_URL";
const STRESS_EXECUTIONS: u64 = 100;
/// A kill loses the executions since the last flush.
const FLUSH_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Benchmark {
    pub plan: Plan,
    pub cancel: Cancel,
    /// Each case that a marker skips, and why.
    pub skipped_cases: Vec<(String, String)>,
    engine: Arc<Engine>,
    /// The cases that run.
    cases: Vec<Case>,
    store: Store,
    began: OnceLock<Instant>,
    /// The index of the next execution.
    next: AtomicU64,
    _mock: Option<Mock>,
}

/// How a benchmark ended.
#[derive(Debug)]
pub struct Outcome {
    pub stored: Stored,
    /// What went wrong outside any one execution.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Benchmark {
    /// Refuses what can't or mustn't run, and otherwise starts the stored run. No case runs yet.
    pub async fn prepare(
        project: &Project,
        selected: Vec<Case>,
        mut plan: Plan,
        id: Option<&str>,
        cancel: Cancel,
    ) -> anyhow::Result<Arc<Self>> {
        ensure!(!selected.is_empty(), "no case is selected, so there is nothing to measure");
        let stress = plan.mode == Mode::Stress;
        let mock = stress.then(|| Mock::start(project, Mock::ANY_PORT)).transpose()?;
        let variables = mock.iter().map(|mock| (MOCK_VARIABLE.to_owned(), mock.url.clone())).collect();
        let project = project.for_bench(AgentOverrides { stress, model: plan.model.clone() }, variables);
        let options = EngineOptions { without_judge: stress, is_benchmark: true, ..EngineOptions::default() };
        let engine = Engine::new(project.clone(), options)?;
        let opened = async {
            if stress && !plan.real {
                refuse_real_agents(selected.iter().filter(|case| engine.skip_reason_from_settings(case).is_none()))?;
            }
            let (cases, skipped) = split_off_skipped(&engine, selected, &cancel).await?;
            let default = if stress { STRESS_EXECUTIONS } else { 0 }.max(cases.len() as u64);
            plan.executions = plan.executions.or(plan.duration_s.is_none().then_some(default));
            let masker = project.masker();
            plan.metadata.values_mut().for_each(|value| masker.mask_json(value));
            plan.model.iter_mut().for_each(|model| masker.mask_in_place(model));
            anyhow::Ok((Store::open(&project, id, &plan, cases.len() + skipped.len())?, cases, skipped))
        };
        let (store, cases, skipped) = match opened.await {
            Ok(opened) => opened,
            Err(error) => {
                engine.shut_down().await;
                return Err(error);
            }
        };
        let mut skipped_cases = Vec::new();
        for (index, (case, reason)) in (cases.len()..).zip(skipped) {
            store.add_case(index, engine.execute(&case, &cancel).await);
            skipped_cases.push((case.name.to_string(), reason));
        }
        let (began, next) = Default::default();
        Ok(Arc::new(Self { plan, cancel, skipped_cases, engine, cases, store, began, next, _mock: mock }))
    }

    pub fn id(&self) -> &str {
        &self.store.recorder.id
    }

    pub fn folder(&self) -> &RunFolder {
        &self.store.recorder.folder
    }

    /// The figures so far.
    pub fn summary(&self) -> Summary {
        self.store.summary(self.began.get().map_or(0.0, |began| millis(began.elapsed())))
    }

    /// Runs to the end, undo included: to stop it early, use `cancel` and never drop the future.
    pub async fn run(self: &Arc<Self>) -> Outcome {
        // Starting a server for the run is no part of any execution.
        self.engine.prepare(&self.cases, &self.cancel).await;
        let count = self.plan.concurrency.min(self.plan.executions.unwrap_or(u64::MAX));
        let mut problems = Vec::new();
        let threads = Threads::start(count).unwrap_or_else(|error| {
            problems.push(format!("can't start a thread: {error}"));
            Threads::default()
        });
        let (began, mut workers) = (*self.began.get_or_init(Instant::now), JoinSet::new());
        for (_, thread) in (0..count).zip(threads.in_turn()) {
            workers.spawn_on(self.clone().work(began), thread);
        }
        while !workers.is_empty() {
            match tokio::time::timeout(FLUSH_EVERY, workers.join_next()).await {
                Ok(Some(Err(error))) => problems.push(format!("Assize itself failed: {error}")),
                _ => self.store.flush(),
            }
        }
        self.store.flush();
        let (summary, stopped) = (self.summary(), self.cancel.is_cancelled());
        let unreached = self.skip_unreached().filter(|_| !stopped);
        problems.extend(self.engine.shut_down().await);
        // Not sooner, since an execution may have started a task that its fixture's undo needs.
        drop(threads);
        problems.extend(self.store.problems());
        if summary.successful == 0 && summary.failed <= self.plan.max_failures && !stopped {
            problems.push("no execution passed, so nothing was measured".into());
        }
        problems.extend(self.store.totals().too_many_skipped(self.engine.project().settings.max_skipped));
        let passed = !stopped && problems.is_empty() && summary.failed <= self.plan.max_failures;
        let mut stored = Stored { plan: self.plan.clone(), stopped, passed, summary: Some(summary) };
        let mut warnings = self.publish(&stored, &problems).await.unwrap_or_else(|error| {
            problems.push(error.to_string());
            stored.passed = false;
            Vec::from_iter(self.store.amend(&stored, error.to_string()).err().map(|error| error.to_string()))
        });
        self.store.release();
        warnings.extend(unreached);
        Outcome { stored, problems, warnings }
    }

    /// Records the cases that got no execution as skipped, and returns a warning if there are any.
    fn skip_unreached(&self) -> Option<String> {
        let unreached: Vec<_> =
            self.cases.iter().enumerate().filter(|(index, _)| !self.store.has_case(*index)).collect();
        unreached.iter().for_each(|(index, case)| self.store.add_case(*index, self.engine.never_reached(case)));
        let (count, first) = (text::count(unreached.len(), "selected case"), &unreached.first()?.1.name);
        Some(format!("the benchmark ended before the turn of {count}, such as {first}"))
    }

    /// Returns warnings.
    async fn publish(self: &Arc<Self>, stored: &Stored, problems: &[String]) -> anyhow::Result<Vec<String>> {
        self.store.close(stored, problems)?;
        // Publishing waits for files and locks, which must not hold up another benchmark's timing.
        let (bench, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let extras = super::report_extras(self.folder())?;
        let publish = move || runtime.block_on(Publisher::new(&bench.engine).publish(bench.folder(), &extras));
        Ok(tokio::task::spawn_blocking(publish).await??.warnings)
    }

    /// With a rate, a worker that is late finds its execution overdue. That wait counts in the execution's times, so
    /// a product that stalls can't hide it by holding the load back.
    async fn work(self: Arc<Self>, began: Instant) {
        // A token of its own spares the workers from contending for one.
        let cancel = self.cancel.child_token();
        while !cancel.is_cancelled() {
            let index = self.next.fetch_add(1, Ordering::Relaxed);
            let due = match self.plan.start_of(index, began) {
                Start::Never => break,
                Start::Now => None,
                Start::At(due) => match cancel.run_until_cancelled(tokio::time::sleep_until(due.into())).await {
                    Some(()) => Some(due),
                    None => break,
                },
            };
            let (case, started) = ((index % self.cases.len() as u64) as usize, OnceLock::new());
            let note_start = || _ = started.set(Instant::now());
            let record = self.engine.execute_noting(&self.cases[case], &cancel, &note_start).await;
            let started = *started.get_or_init(Instant::now);
            let delay = due.map_or(0.0, |due| millis(started.saturating_duration_since(due)));
            self.store.add(case, &Execution::new(index + 1, &record, millis(started - began), delay), record);
            // A case that only computes never waits, and would keep signals and progress from being served.
            tokio::task::coop::consume_budget().await;
        }
    }
}

fn refuse_real_agents<'a>(cases: impl Iterator<Item = &'a Case>) -> anyhow::Result<()> {
    let real = cases.flat_map(Case::agents).filter(|agent| !agent.has_stress_block());
    let names = Vec::from_iter(real.map(|agent| &*agent.name).collect::<BTreeSet<_>>());
    ensure!(
        names.is_empty(),
        "stress mode would load a real model, as there is no `stress` block in the agent `{}`: \
         add one, or run `assize bench` with --real",
        names.join("`, `")
    );
    Ok(())
}

/// The cases that run, and those that a marker skips, each with its reason.
async fn split_off_skipped(
    engine: &Arc<Engine>,
    selected: Vec<Case>,
    cancel: &Cancel,
) -> anyhow::Result<(Vec<Case>, Vec<(Case, String)>)> {
    let (mut cases, mut skipped) = (Vec::new(), Vec::new());
    for case in selected {
        match engine.skip_reason(&case, cancel).await {
            Some((_, reason)) => skipped.push((case, reason)),
            None => cases.push(case),
        }
    }
    if let ([], [(first, reason), ..]) = (&cases[..], &skipped[..]) {
        bail!("every selected case is skipped, so there is nothing to measure ({}: {reason})", first.name);
    }
    Ok((cases, skipped))
}
