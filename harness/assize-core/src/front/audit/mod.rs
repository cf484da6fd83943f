//! An audit from start to end: the run, the analysis, and what is stored and printed.

mod args;
mod console;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use assize_base::sync::lock;
use assize_base::{stdout, text};
use assize_judge::Evidence;
use serde_json::json;
use tokio::runtime::Runtime;

pub use self::args::AuditArgs;
use super::console::uses_color;
use super::runner::{shown_path, warn_of_owed_undos};
use super::{Caller, Exit, Progress, RunArgs, cancel_on_interrupt, error, warn};
use crate::audit::judge::{self, JudgeAudit};
use crate::audit::{Analysis, Audit, Outcome, Shown, report_extras};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::{Cancel, Engine, Event};
use crate::files::{self, StoreError};
use crate::model::Case;
use crate::record::{CaseRecord, Status};
use crate::results::{Publisher, Recorder, RunKind, Tally, explain};
use crate::steps::Limit;

/// What is kept of the records while the cases run.
#[derive(Default)]
struct Ran {
    outcomes: Vec<Outcome>,
    tally: Tally,
    /// By the case's index.
    failures: BTreeMap<usize, CaseRecord>,
    /// Under `--judge`: of the cases that passed.
    evidence: Vec<Evidence>,
}

/// The engine must have been made to keep results.
pub fn run(
    engine: &Arc<Engine>,
    runtime: &Runtime,
    cases: Arc<[Case]>,
    RunArgs { auditing: args, color, .. }: &RunArgs,
    caller: Caller,
) -> Result<Exit, Diagnostics> {
    let (project, cancel) = (engine.project(), Cancel::new());
    let interruption = {
        let _inside = runtime.enter();
        cancel_on_interrupt(cancel.clone())
            .map_err(|error| Diagnostic::new(format!("can't listen for signals: {error}")))?
    };
    let recorder = Arc::new(Recorder::start(project, RunKind::Audit, None, None).map_err(Diagnostics::of)?);
    warn_of_owed_undos(project, caller);
    // The analysis comes before the fixtures end, since a check may name a schema in a fixture's folder. Their undos
    // must run even if it panics.
    let analysed = panic::catch_unwind(AssertUnwindSafe(|| {
        let ran = runtime.block_on(run_cases(engine, cases.clone(), &recorder, args.judge, &cancel));
        (analyse(engine, &cases, &ran.outcomes, args, &cancel), ran)
    }));
    let mut problems = runtime.block_on(engine.shut_down());
    let ((mut audit, weak), ran) = analysed.unwrap_or_else(|panic| panic::resume_unwind(panic));
    if args.judge {
        audit.judge = runtime.block_on(measure_judge(engine, ran.evidence, args.seed, &cancel));
    }

    let totals = ran.tally.totals();
    problems.extend(recorder.loss());
    if !cancel.is_cancelled() {
        problems.extend(audit.problems(args.min_score));
    }
    if let Err(error) = runtime.block_on(store(engine, &recorder, &audit, &problems, &cancel)) {
        problems.push(error.to_string());
    }
    // Not among the stored problems, since the reports derive it from the totals.
    problems.extend(totals.too_many_skipped(project.settings.max_skipped));
    if let Some(exit) = interruption() {
        problems.iter().for_each(|problem| error(problem));
        return Ok(exit);
    }

    let color = if args.json { uses_color(*color, &io::stderr()) } else { uses_color(*color, &io::stdout()) };
    let failures = ran.failures.values().filter(|record| ran.tally.fails(record));
    let mut blocks: Vec<_> =
        failures.map(|record| format!("---- {} ----\n{}", record.name, explain(record, false, color))).collect();
    if args.json {
        blocks.iter().for_each(|block| drop(writeln!(io::stderr(), "{block}\n")));
        stdout::print_json(&audit);
    } else {
        blocks.extend(console::weak_checks(&weak, color));
        blocks.extend(console::unnoticed(&audit));
        blocks.extend(audit.judge.iter().flat_map(console::judge));
        let report = shown_path(&recorder.folder.path).join("report.html");
        blocks.push(format!(
            "  cases: {}\n  score: {}\nresults: {}\n",
            totals.line(),
            audit.summary(),
            report.display()
        ));
        stdout::print(text::without_ci_commands(&blocks.join("\n\n")).as_bytes());
    }
    problems.extend(stdout::ensure_printed().err().map(|error| error.to_string()));
    problems.iter().for_each(|problem| error(problem));
    Ok(Exit::unless(totals.failures() > 0 || !problems.is_empty()))
}

async fn run_cases(
    engine: &Arc<Engine>,
    cases: Arc<[Case]>,
    recorder: &Arc<Recorder>,
    keeps_evidence: bool,
    cancel: &Cancel,
) -> Ran {
    let count = cases.len();
    let state = Arc::new(Mutex::new((
        Ran { outcomes: vec![Outcome { status: Status::Error, is_judged: false }; count], ..Ran::default() },
        Progress::default(),
    )));
    let (shared, recorder) = (state.clone(), recorder.clone());
    let report = move |event: Event<'_>| {
        let Event::Finished { index, record } = event else { return };
        recorder.record(record);
        let (ran, progress) = &mut *lock(&shared);
        ran.outcomes[index] = Outcome::of(record);
        ran.tally.add(record);
        if keeps_evidence {
            ran.evidence.extend(judge::sound_evidence(record));
        }
        ran.failures.extend(record.status.is_failure().then(|| (index, record.clone())));
        progress.show(|| format!("ran {} of {count} cases", ran.tally.totals().total));
    };
    engine.run_all(cases, engine.project().settings.jobs(), cancel.clone(), report).await;
    std::mem::take(&mut lock(&state).0)
}

fn analyse(
    engine: &Engine,
    cases: &[Case],
    outcomes: &[Outcome],
    args: &AuditArgs,
    cancel: &Cancel,
) -> (Audit, Vec<Shown>) {
    let observations = &engine.observer().map(|observer| observer.take()).unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = engine.project().settings.jobs().min(cores);
    let progress = Mutex::new(Progress::default());
    let done = AtomicUsize::new(0);
    let (with_fields, seed) = (args.fields, args.seed);
    let (audits, weak) = Analysis { cases, outcomes, observations, with_fields, seed, cancel, threads }.run(&|| {
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        lock(&progress).show(|| format!("audited {done} of {} cases", cases.len()));
    });
    (Audit::new(audits, weak.len(), args.seed), weak)
}

/// `None` if it is interrupted.
async fn measure_judge(engine: &Engine, evidence: Vec<Evidence>, seed: u64, cancel: &Cancel) -> Option<JudgeAudit> {
    let (mut progress, mut done) = (Progress::default(), 0);
    let measuring = judge::measure(engine.judges()?, &engine.project().settings.judge, evidence, seed, || {
        done += 1;
        progress.show(|| format!("judged {done} changes"));
    });
    Limit::new(cancel).guard(measuring).await.ok()
}

async fn store(
    engine: &Engine,
    recorder: &Recorder,
    audit: &Audit,
    problems: &[String],
    cancel: &Cancel,
) -> Result<(), StoreError> {
    let is_whole = !cancel.is_cancelled();
    if is_whole {
        files::write_json(&recorder.folder.path.join(Audit::FILE), audit)?;
    }
    let Audit { score, noticed, tried, weak, .. } = audit;
    let summary = json!({"score": score, "noticed": noticed, "tried": tried, "weak": weak});
    recorder.finish(is_whole, problems, |info| info.extra.extend(is_whole.then(|| ("audit".to_owned(), summary))))?;
    let published = Publisher::new(engine).publish(&recorder.folder, &report_extras(&recorder.folder)?).await?;
    published.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}
