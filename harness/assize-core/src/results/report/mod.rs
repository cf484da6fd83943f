//! The files that are derived from a run's records.

mod html;
mod junit;
mod markdown;
mod scores;
mod side_by_side;
mod since;

use std::collections::{BTreeMap, HashMap};
use std::fs;

use assize_base::text;
use serde_json::Value as Json;

pub use self::html::BASE_STYLE as PAGE_STYLE;
pub use self::markdown::syntax::plain as plain_markdown;
use self::side_by_side::Cell;
pub use self::since::Since;
use super::changes::Outcomes;
use super::feedback::{self, Item, Sighting};
use super::{Figures, RunFolder, RunInfo, RunKind, Tally, Totals, explain, money};
use crate::files::{self, StoreError};
use crate::readiness::FailureClass;
use crate::record::{CaseRecord, Status, Usage};

/// What the reports need of a run. It is small beside the records, which are seen one at a time.
#[derive(Default)]
pub struct Digest {
    pub modules: BTreeMap<String, Totals>,
    /// By name.
    pub rows: Vec<Row>,
    page: html::Cases,
    outcomes: Outcomes,
    /// The findings of each case that has any.
    sightings: HashMap<String, Vec<Sighting>>,
}

pub struct Row {
    pub name: String,
    pub status: Status,
    ms: f64,
    about: Option<String>,
    command: Option<String>,
    /// Only for a case that didn't pass cleanly.
    pub more: Option<Box<More>>,
    /// Only for a combination of a matrix.
    cell: Option<Box<Cell>>,
}

pub struct More {
    pub reason: String,
    pub class: Option<String>,
    file: String,
    line: usize,
    is_excusable: bool,
    warnings: Vec<String>,
    /// Empty unless it failed.
    explanation: String,
}

/// What the reports are made of.
pub struct Report<'a> {
    pub info: &'a RunInfo,
    pub digest: &'a Digest,
    pub findings: &'a [Item],
    /// The runs before it, oldest first.
    pub earlier: &'a [RunInfo],
    /// `None` for a first run, and for a benchmark.
    pub since: Option<&'a Since>,
    /// About the run's storage.
    pub notes: &'a [String],
    pub extras: &'a ReportExtras,
}

/// What a kind of run adds to the reports.
#[derive(Debug, Default)]
pub struct ReportExtras {
    /// Stands before the tables of `report.md`.
    pub markdown: String,
    /// Runs in `report.html`, before the page's own script.
    pub script: &'static str,
    /// For that script, as `run.extras`.
    pub data: Json,
    /// Takes the place of the count of cases, for a run that runs each of them many times.
    pub executions: Option<String>,
    /// For a run that was stopped on purpose: how far it got.
    pub cancelled: Option<String>,
    /// Why the run passed although some of its cases failed.
    pub allowance: Option<String>,
}

impl Digest {
    pub fn tally(&self) -> &Tally {
        self.outcomes.tally()
    }

    pub fn add(&mut self, mut record: CaseRecord) {
        self.outcomes.add(&record);
        let sightings = feedback::sightings(&record);
        if !sightings.is_empty() {
            self.sightings.insert(record.name.clone(), sightings);
        }
        match self.modules.get_mut(record.module()) {
            Some(totals) => totals.add(&record),
            None => self.modules.entry(record.module().to_owned()).or_default().add(&record),
        }
        // The judge's evidence only repeats the steps.
        record.evidence = None;
        scores::drop_uncounted_checks(&mut record);
        self.page.add(&record);
        let cell = Cell::of(&record).map(Box::new);
        let command = (self.rows.len() < markdown::MOST_ROWS)
            .then(|| record.first_command().map(|command| text::shorten(command, 80)))
            .flatten();
        let explanation = if record.status.is_failure() { explain(&record, false, false) } else { String::new() };
        let is_excusable = record.is_excusable();
        let more = (record.status != Status::Passed || !record.warnings.is_empty()).then(|| More {
            explanation,
            is_excusable,
            reason: record.reason.unwrap_or_default(),
            class: record.failure_class,
            file: record.file,
            line: record.line,
            warnings: record.warnings,
        });
        self.rows.push(Row {
            name: record.name,
            status: record.status,
            ms: record.ms,
            about: record.about,
            command,
            more: more.map(Box::new),
            cell,
        });
    }

    /// The cases that libtest shows as FAILED.
    pub fn failures(&self) -> impl Iterator<Item = (&Row, &More)> {
        let failed = self.rows.iter().filter(|row| row.status.is_failure() && self.excuse(row).is_none());
        failed.filter_map(|row| Some((row, row.more.as_deref()?)))
    }

    /// For a failed example that its case's pass rate excuses: the figures.
    fn excuse(&self, row: &Row) -> Option<String> {
        row.more.as_ref().filter(|more| more.is_excusable)?;
        self.tally().rate_of(row.name.rsplit_once("::")?.0).and_then(|(is_met, figures)| is_met.then_some(figures))
    }
}

impl Report<'_> {
    pub fn write(&self, folder: &RunFolder) -> Result<(), StoreError> {
        files::replace(&folder.path.join("junit.xml"), |out| junit::write(self, out))?;
        files::replace(&folder.path.join("report.md"), |out| markdown::write(self, out))?;
        files::replace(&folder.path.join("report.html"), |out| html::write(self, out))
    }

    fn title(&self) -> &'static str {
        match self.info.kind {
            RunKind::Bench => "Benchmark",
            RunKind::Audit => "Audit",
            RunKind::Test | RunKind::Judge => "Acceptance run",
        }
    }

    fn verdict(&self) -> &'static str {
        if self.extras.cancelled.is_some() { "cancelled" } else { self.info.verdict() }
    }

    /// Such as "3 passed, 1 failed".
    fn line(&self) -> String {
        self.extras.executions.clone().unwrap_or_else(|| self.info.totals.line())
    }

    /// The models, and what they and the judge cost. A benchmark's records have only one execution of each case.
    fn spending(&self) -> Vec<String> {
        let (spending, models) = (&self.info.totals.spending, &self.info.models);
        let tokens = |usage: Usage| format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens);
        let facts = [
            (!models.is_empty())
                .then(|| format!("{}: {}", if models.len() > 1 { "Models" } else { "Model" }, models.join(", "))),
            spending.reported_usage().map(tokens),
            spending.cost_in_words().map(|cost| format!("cost {cost}")),
            spending.judge_cost.map(|cost| format!("judge's cost {}", money(cost))),
        ];
        if self.info.kind == RunKind::Bench { Vec::new() } else { facts.into_iter().flatten().collect() }
    }

    /// By case, and within a case in the written order of its matrix.
    fn figures(&self) -> Vec<Figures> {
        if self.info.kind == RunKind::Bench {
            return Vec::new();
        }
        let mut figures: Vec<_> = self.digest.tally().figures().collect();
        figures.sort_by_cached_key(|Figures { name, matrix, .. }| {
            let case = name.rsplitn(matrix.len() + 1, "::").last().map(str::to_owned);
            (case, Vec::from_iter(matrix.iter().map(|choice| choice.position)))
        });
        figures
    }

    /// Why the run isn't complete.
    fn gap(&self) -> Option<String> {
        self.extras.cancelled.clone().or_else(|| self.info.gap())
    }

    /// All that a reader must know before trusting the numbers.
    fn caveats(&self) -> Vec<String> {
        let gap = self.gap().map(|gap| format!("This run is incomplete: {gap}."));
        gap.into_iter().chain(self.info.all_problems()).chain(self.notes.iter().cloned()).collect()
    }

    /// Why a case that failed doesn't fail the run.
    fn excuse(&self, row: &Row) -> Option<String> {
        self.extras.allowance.clone().filter(|_| row.status.is_failure()).or_else(|| self.digest.excuse(row))
    }

    /// The cases that fail the run.
    fn failures(&self) -> impl Iterator<Item = (&Row, &More)> {
        self.digest.failures().filter(|_| self.extras.allowance.is_none())
    }

    /// How many failures each class has, with the classes of one responsible surface together.
    fn classes(&self) -> Vec<(Option<&'static str>, &str, usize)> {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for (_, more) in self.failures() {
            *counts.entry(more.class.as_deref().unwrap_or_default()).or_default() += 1;
        }
        let surface = |class| FailureClass::named(class).map(|class| class.surface().as_str());
        let mut classes: Vec<_> = counts.into_iter().map(|(class, count)| (surface(class), class, count)).collect();
        classes.sort_unstable();
        classes
    }

    /// This run's findings that keep coming back, the most frequent first. Later runs don't count.
    fn recurring(&self) -> Vec<Item> {
        let in_this_run = |item: &Item| {
            let sighting = self.digest.sightings.get(&item.case)?.iter().find(|seen| seen.identity == item.identity)?;
            item.as_of(self.info, &sighting.latest)
        };
        let mut items: Vec<_> = self.findings.iter().filter_map(in_this_run).filter(Item::is_pressing).collect();
        items.sort_by_key(|item| std::cmp::Reverse(item.times_seen));
        items
    }
}

/// Empties `logs/`: a case that has run again may have passed since.
pub fn start_logs(folder: &RunFolder) -> Result<(), StoreError> {
    let logs = folder.path.join("logs");
    assize_base::sys::remove_folder(&logs).and_then(|()| fs::create_dir(&logs)).map_err(StoreError::io("create", &logs))
}

pub fn write_log(folder: &RunFolder, record: &CaseRecord) -> Result<(), StoreError> {
    if record.status == Status::Passed {
        return Ok(());
    }
    let path = folder.log_file(&record.name);
    let about = record.about.as_ref().map(|about| format!("{}\n", text::printable(about))).unwrap_or_default();
    let text = format!(
        "{} ({}:{}): {}\n{about}\n{}\n",
        record.name,
        record.file,
        record.line,
        record.status,
        explain(record, true, false)
    );
    fs::create_dir_all(folder.path.join("logs"))
        .and_then(|()| fs::write(&path, text))
        .map_err(StoreError::io("write", &path))
}
