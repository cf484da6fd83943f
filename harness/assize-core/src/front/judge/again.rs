//! `assize judge`: judges a stored run again.

use std::collections::HashMap;

use assize_base::{say, text};
use assize_judge::internal::JudgedBy;

use super::args::{ChosenJudge, JudgeArgs};
use crate::diagnostic::Diagnostics;
use crate::engine::{conclude_again, runtime, withhold_pass_of_trials};
use crate::front::{Exit, warn};
use crate::load::load_all;
use crate::project::Project;
use crate::record::{CaseRecord, Status};
use crate::results::{History, Publisher, Recorder, ReportExtras, RunFolder, RunKind, Tally};

#[derive(Debug, clap::Args)]
pub struct JudgeAgainArgs {
    /// A run's id or folder
    #[arg(default_value = "latest")]
    run: String,
    /// Whose criteria are asked
    #[arg(long, value_enum, default_value_t = Criteria::Stored)]
    criteria: Criteria,
    #[command(flatten)]
    pub judge: JudgeArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Criteria {
    /// Those of the stored run
    Stored,
    /// Those that the case files have now
    Current,
}

pub fn judge_again(args: &JudgeAgainArgs, judge: &ChosenJudge) -> Result<Exit, Diagnostics> {
    let project = judge.engine.project();
    let source = find_run(project, &args.run)?;
    let (source_info, records) = source.read().map_err(Diagnostics::of)?;
    let (mut to_judge, others): (Vec<_>, Vec<_>) = records.into_iter().partition(is_judgeable);
    // Evidence without a judgement means that the judge was unusable, which the rules never are.
    let needs_a_model =
        to_judge.iter().any(|record| record.judge.as_ref().is_none_or(|first| first.by != JudgedBy::Rules));
    let is_only_rules = judge.engine.judges().is_some_and(|judges| judges.judged_by() == JudgedBy::Rules);
    if needs_a_model && is_only_rules && project.settings.judge.backend.as_deref() != Some("rules") {
        return Err(Diagnostics::of(
            "the rules alone can't stand in for that run's judge: set EVAL_AGENT_JUDGE=1, or ask for `--backend rules`",
        ));
    }
    if to_judge.is_empty() {
        return Err(Diagnostics::of(no_evidence(&source)));
    }
    let mut unrendered = match args.criteria {
        Criteria::Stored => HashMap::new(),
        Criteria::Current => use_current_criteria(judge, &mut to_judge)?,
    };
    // The source run's problems and missing results fail the new run too.
    let mut problems = source_info.problems.clone();
    problems.extend(source_info.gap().map(|gap| format!("the run {} is incomplete: {gap}", source.name())));

    let recorder = Recorder::start(project, RunKind::Judge, None, None).map_err(Diagnostics::of)?;
    let mut tally = Tally::default();
    let mut keep = |record: &CaseRecord| {
        recorder.record(record);
        tally.add(record);
    };
    others.iter().for_each(&mut keep);
    let before: Vec<_> = to_judge.iter().map(status_and_verdict).collect();
    let mut is_done = vec![false; to_judge.len()];
    let evidence = to_judge.iter_mut().filter_map(|record| record.evidence.take()).collect();
    let interruption = judge.judge_all(evidence, |index, evidence, judged| {
        let record = &mut to_judge[index];
        record.evidence = Some(evidence);
        // The stored cost is that of the verdict which is being replaced.
        record.judge_cost = None;
        let judged = judged.and_then(|judgement| judgement.require_answers(&project.settings.judge));
        conclude_again(record, unrendered.remove(&index).map_or(judged.map_err(|error| error.to_string()), Err));
        withhold_pass_of_trials(record, project.settings.judge.required);
        keep(record);
        is_done[index] = true;
    })?;

    let totals = tally.totals();
    problems.extend(recorder.loss());
    recorder
        .finish(interruption.is_none(), &problems, |info| {
            (info.totals, info.git, info.profile) = (totals, source_info.git, source_info.profile);
            info.extra.insert("source_run".to_owned(), source.name().into());
        })
        .map_err(Diagnostics::of)?;
    let published = runtime()
        .map_err(Diagnostics::of)?
        .block_on(Publisher::new(&judge.engine).publish(&recorder.folder, &ReportExtras::default()));
    published.map_err(Diagnostics::of)?.warnings.iter().for_each(|warning| warn(warning));
    problems.extend(totals.too_many_skipped(project.settings.max_skipped));

    let done = to_judge.iter().zip(&before).zip(is_done).filter_map(|(pair, is_done)| is_done.then_some(pair));
    let changed = done.filter(|(record, before)| report(record, before)).count();
    say!("  cases: {}", totals.line());
    let mut line = format!("{} judged by {}, {changed} changed", text::count(totals.judged, "case"), judge.describe()?);
    if totals.tokens != Default::default() {
        line += &format!(", for {} input and {} output tokens", totals.tokens.input, totals.tokens.output);
    }
    if totals.unjudged_criteria > 0 {
        let criteria = text::count(totals.unjudged_criteria, "criterion");
        line += &format!("; {criteria} went unjudged: set EVAL_AGENT_JUDGE=1 to ask a model");
    }
    say!("  judge: {line}\nresults: {}", project.relative(&recorder.folder.path));
    problems.iter().for_each(|problem| warn(problem));
    Ok(interruption.unwrap_or(Exit::unless(totals.failures() > 0 || !problems.is_empty())))
}

/// Returns why, for each record by position whose criteria can't be rendered.
fn use_current_criteria(
    judge: &ChosenJudge,
    records: &mut [CaseRecord],
) -> Result<HashMap<usize, String>, Diagnostics> {
    let cases = load_all(judge.engine.project())?;
    let cases: HashMap<_, _> = cases.iter().map(|case| (&*case.name, case)).collect();
    let mut unrendered = HashMap::new();
    for (index, record) in records.iter_mut().enumerate() {
        let current = cases.get(record.name.as_str()).and_then(|case| judge.engine.current_criteria(case, record));
        match (current, &mut record.evidence) {
            (Some(Ok(criteria)), Some(evidence)) => evidence.criteria = criteria,
            (Some(Err(cause)), _) => drop(unrendered.insert(index, cause)),
            _ => warn(&format!("no case file has a judged case {} now, so it keeps its stored criteria", record.name)),
        }
    }
    Ok(unrendered)
}

pub fn no_evidence(run: &RunFolder) -> String {
    format!("the run {} holds no evidence: only a case that has `judge:` and runs to its end leaves any", run.name())
}

fn is_judgeable(record: &CaseRecord) -> bool {
    record.evidence.is_some() && record.status != Status::Cancelled
}

fn status_and_verdict(record: &CaseRecord) -> String {
    let verdict = record.judge.as_ref().map_or("no verdict", |judgement| judgement.verdict.as_str());
    format!("{} ({verdict})", record.status)
}

/// Prints a case that changed or needs attention, and says whether it changed.
fn report(record: &CaseRecord, before: &str) -> bool {
    let now = status_and_verdict(record);
    let changed = now != before;
    if changed || record.status.is_failure() {
        say!("{}: {}", record.name, if changed { format!("{before} -> {now}") } else { now });
        record.reason.iter().chain(&record.warnings).for_each(|detail| say!("  {}", text::indented(detail)));
    }
    changed
}

/// Finds a run by any of the names that `assize report` takes.
pub fn find_run(project: &Project, wanted: &str) -> Result<RunFolder, Diagnostics> {
    let mut warnings = Vec::new();
    let found = runtime()
        .map_err(Diagnostics::of)?
        .block_on(async { History::open(project, &mut warnings).await.find(wanted).await });
    warnings.iter().for_each(|warning| warn(warning));
    found.map_err(Diagnostics::of)
}
