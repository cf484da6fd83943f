//! `assize bench`: runs cases again and again, and measures them.

mod console;
mod execution;
mod plan;
mod report;
mod runner;
mod slowdown;
mod stats;
mod store;
mod threads;

use std::time::Duration;

use assize_base::duration::parse_duration;
use assize_core::{Cancel, Exit, FilterArgs, Project, cancel_on_interrupt, error, note, runtime, warn};
use clap::value_parser;
use serde_json::json;

pub use self::execution::Execution;
pub use self::plan::{Mode, Plan};
pub use self::report::{report_extras, totals_line};
pub use self::runner::Benchmark;
use self::runner::Outcome;
pub use self::stats::Summary;
pub use self::store::{Store, Stored};
use crate::context::Context;
use crate::say;

/// One address has no more ports to connect from.
const HIGHEST_CONCURRENCY: u64 = 50_000;
const CONCURRENCY_WITH_A_RATE: u64 = 1000;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: FilterArgs,
    /// What is measured
    #[arg(long, value_enum, default_value = "core")]
    mode: Mode,
    /// The most executions at once [default: 1, or 1000 with --rate]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..=HIGHEST_CONCURRENCY))]
    concurrency: Option<u64>,
    /// How many executions in all; the cases take turns [default: each case once, or 100 under stress]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    executions: Option<u64>,
    /// Starts executions for this long instead, such as 30s
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "executions")]
    duration: Option<Duration>,
    /// Starts this many executions a second, however slow the answers, and times each from its scheduled start
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,
    /// Overrides every agent's model, except one that a `stress` block names
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Lets stress mode load agents that have no `stress` block
    #[arg(long)]
    real: bool,
    /// How many executions may fail before the exit status is 1
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_failures: u64,
    /// Prints the summary as JSON
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text)
        .and_then(|time| if time.is_zero() { Err("expected a time longer than 0s".into()) } else { Ok(time) })
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches("/s").parse().ok().filter(|rate| (0.001..=1e6).contains(rate));
    number.ok_or("expected arrivals a second, from 0.001 to 1000000")
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Exit> {
    let project = context.project_with(&args.filter.flags())?;
    let cases = args.filter.load(&project)?;
    let plan = Plan {
        mode: args.mode,
        concurrency: args.concurrency.unwrap_or(if args.rate.is_some() { CONCURRENCY_WITH_A_RATE } else { 1 }),
        executions: args.executions,
        duration_s: args.duration.map(|duration| duration.as_secs_f64()),
        rate: args.rate,
        model: args.model.clone(),
        real: args.real,
        max_failures: args.max_failures,
        ..Plan::default()
    };
    let runtime = runtime()?;
    let (bench, outcome, interruption) = runtime.block_on(async {
        let cancel = Cancel::new();
        let interruption = cancel_on_interrupt(cancel.clone())?;
        // On a worker, whose stack is made for nested steps.
        let project = project.clone();
        let bench =
            tokio::spawn(async move { Benchmark::prepare(&project, cases, plan, None, cancel).await }).await??;
        bench.skipped_cases.iter().for_each(|(name, reason)| note(&format!("{name} is left out: {reason}")));
        let running = bench.clone();
        let outcome = tokio::select! {
            outcome = tokio::spawn(async move { running.run().await }) => outcome?,
            () = console::show_progress(&bench) => unreachable!("progress never ends"),
        };
        anyhow::Ok((bench, outcome, interruption()))
    })?;
    runtime.shutdown_background();
    report(&bench, &outcome, &project, args.json);
    Ok(interruption.unwrap_or(Exit::unless(!outcome.stored.passed)))
}

fn report(bench: &Benchmark, Outcome { stored, problems, warnings }: &Outcome, project: &Project, as_json: bool) {
    let (summary, results) = (stored.summary.clone().unwrap_or_default(), project.relative(&bench.folder().path));
    if as_json {
        let mut document = json!(summary);
        (document["format"], document["run_id"]) = (json!(assize_core::FORMAT), json!(bench.id()));
        (document["results"], document["plan"]) = (json!(results), json!(stored.plan));
        (document["passed"], document["problems"]) = (json!(stored.passed), json!(problems));
        crate::context::print_json(&document);
    } else {
        say!("{}\n\nresults: {results}/report.html", console::lines(&stored.plan, &summary).join("\n"));
    }
    warnings.iter().for_each(|warning| warn(warning));
    problems.iter().for_each(|problem| error(problem));
}
