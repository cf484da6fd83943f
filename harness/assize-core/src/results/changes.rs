//! What differs between two runs. Pure.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Tally, figures};
use crate::record::{CaseRecord, Status};
use crate::stats::{self, Comparison, Count, Direction};

/// Stands for a case's name where all the cases of a benchmark are taken together.
pub const ALL_CASES: &str = "(all cases)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NewlyFailing,
    LowerRate,
    Slower,
    JudgedWorse,
    /// The regression judge was asked, and gave no usable answer.
    Unjudged,
    JudgedDifferent,
    TooFewRows,
    WithinNoise,
    Flaky,
    HigherRate,
    Fixed,
    StillFailing,
    NotRun,
}

impl Kind {
    pub fn is_regression(self) -> bool {
        self <= Self::Unjudged
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::NewlyFailing => "newly failing",
            Self::LowerRate => "passes less often",
            Self::Slower => "slower",
            Self::JudgedWorse => "worse, says the judge",
            Self::Unjudged => "couldn't be judged",
            Self::JudgedDifferent => "a little worse, says the judge",
            Self::TooFewRows => "too few rows to tell",
            Self::WithinNoise => "within the noise",
            Self::Flaky => "flaky",
            Self::HigherRate => "passes more often",
            Self::Fixed => "fixed",
            Self::StillFailing => "still failing",
            Self::NotRun => "skipped or left out this time",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: Kind,
    pub case: String,
    pub detail: String,
    /// Set if `case` is a case or combination whose rate was compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Comparison>,
}

impl Change {
    pub fn new(kind: Kind, case: &str, detail: String) -> Self {
        Self { kind, case: case.to_owned(), detail, rate: None }
    }
}

/// What comparing needs of a run. It is small beside the records.
#[derive(Debug, Default)]
pub struct Outcomes {
    tally: Tally,
    cases: Vec<Outcome>,
    is_benchmark: bool,
}

#[derive(Debug)]
struct Outcome {
    name: String,
    status: Status,
    reason: String,
    /// Of one trial. `None` if it was replayed, and so took no time for its models.
    ms: Option<f64>,
    flaky: bool,
    is_excusable: bool,
    /// The rate that it counts in, if it is expected to fail now and then.
    rate: Option<String>,
    /// `None` if it says nothing of the rate, as an error doesn't.
    count: Option<Count>,
}

impl Outcomes {
    pub fn of(records: &[CaseRecord]) -> Self {
        let mut outcomes = Self::default();
        for record in records {
            outcomes.add(record);
        }
        outcomes
    }

    pub(super) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn add(&mut self, record: &CaseRecord) {
        self.tally.add(record);
        let (count, is_noisy) = (figures::count(record), record.pass_rate.is_some() || record.has_trials());
        let was_answered =
            matches!(record.status, Status::Passed | Status::Failed) && !record.stopped_for_lack_of_an_answer();
        self.cases.push(Outcome {
            name: record.name.clone(),
            status: record.status,
            reason: record.reason.clone().unwrap_or_default(),
            ms: (!record.replayed).then(|| record.ms / count.tried as f64),
            flaky: record.flaky,
            is_excusable: record.is_excusable(),
            rate: record.eval_name().filter(|_| is_noisy).map(str::to_owned),
            count: was_answered.then_some(count),
        });
    }

    /// A benchmark's record of a case is one execution among many, so `executions` gives its successes and failures.
    pub fn count_executions(&mut self, allows_failures: bool, executions: impl Fn(&str) -> Option<(u64, u64)>) {
        self.is_benchmark = true;
        for case in &mut self.cases {
            let count = executions(&case.name).map(|(passed, failed)| Count { tried: passed + failed, passed });
            case.count = count.filter(|count| count.tried > 0);
            case.rate = case.count.filter(|count| count.tried > 1 || allows_failures).map(|_| case.name.clone());
            case.ms = None;
        }
    }

    fn fails(&self, case: &Outcome) -> bool {
        let is_excused = case.is_excusable && case.rate.as_ref().is_some_and(|rate| self.tally.meets_rate(rate));
        case.status.is_failure() && !is_excused
    }
}

/// `past` has the runs before `before`, oldest first. The changes come sorted, regressions first.
pub fn between(before: &Outcomes, after: &Outcomes, past: &[Outcomes]) -> Vec<Change> {
    let ran = before.cases.iter().filter(|then| then.status != Status::Skipped);
    let mut earlier: HashMap<_, _> = ran.map(|then| (&then.name, then)).collect();
    let mut history: HashMap<_, Vec<_>> = HashMap::new();
    for case in past.iter().chain([before]).flat_map(|run| &run.cases) {
        history.entry(&case.name).or_default().push(case);
    }
    let (mut changes, mut rates) = (Vec::new(), BTreeMap::<&str, Vec<_>>::new());
    for now in &after.cases {
        let then = earlier.remove(&now.name);
        if let (Some(rate), Some(then)) = (&now.rate, then)
            && then.count.is_some()
            && now.count.is_some()
        {
            rates.entry(rate).or_default().push((then, now));
            continue;
        }
        let mut note = |kind, detail| changes.push(Change::new(kind, &now.name, detail));
        match (then.is_some_and(|then| before.fails(then)), after.fails(now)) {
            (false, true) => note(Kind::NewlyFailing, now.reason.clone()),
            (true, true) => note(Kind::StillFailing, now.reason.clone()),
            (true, false) if now.status == Status::Passed => note(Kind::Fixed, String::new()),
            _ if then.is_some() && now.status == Status::Skipped => note(Kind::NotRun, now.reason.clone()),
            _ => {}
        }
        let runs = history.get(&now.name).map_or(&[][..], Vec::as_slice);
        if let Some(detail) = flakiness(now, runs) {
            note(Kind::Flaky, detail);
        }
        let usual: Vec<_> = runs.iter().filter_map(|run| run.passing_ms()).collect();
        if let Some((now, then)) = now.passing_ms().zip(then.and_then(Outcome::passing_ms))
            && is_slower(now, then, &usual)
        {
            note(Kind::Slower, format!("{now:.0} ms, from {then:.0} ms"));
        }
    }
    changes.extend(earlier.into_keys().map(|name| Change::new(Kind::NotRun, name, String::new())));
    if after.is_benchmark && rates.len() > 1 {
        rates.insert(ALL_CASES, rates.values().flatten().copied().collect());
    }
    changes.extend(changed_rates(&rates, after));
    changes.sort_by(|a, b| (a.kind, &a.case).cmp(&(b.kind, &b.case)));
    changes
}

impl Outcome {
    fn passing_ms(&self) -> Option<f64> {
        self.ms.filter(|_| self.status == Status::Passed)
    }
}

/// `rates` has each rate's rows, as they were and as they are.
fn changed_rates(rates: &BTreeMap<&str, Vec<(&Outcome, &Outcome)>>, after: &Outcomes) -> Vec<Change> {
    let counts =
        |rows: &Vec<(&Outcome, &Outcome)>| rows.iter().filter_map(|row| row.0.count.zip(row.1.count)).collect();
    let compared = stats::compare_all(&rates.values().map(counts).collect::<Vec<_>>());
    let mut changes = Vec::new();
    for ((name, rows), rate) in rates.iter().zip(compared) {
        let fails = !after.is_benchmark && rows.iter().any(|(_, now)| after.fails(now));
        let kind = match rate.direction {
            Direction::Fell => Some(Kind::LowerRate),
            Direction::Rose => Some(Kind::HigherRate),
            Direction::TooFewRows => Some(Kind::TooFewRows),
            Direction::WithinNoise => Some(Kind::WithinNoise),
            Direction::Same => fails.then_some(Kind::StillFailing),
        };
        if let Some(kind) = kind {
            let detail = rate.describe() + if fails { "; it fails the later run" } else { "" };
            changes.push(Change { rate: Some(rate), ..Change::new(kind, name, detail) });
        }
        // One row's time is as noisy as its answer, so only the mean is compared.
        let times: Vec<_> = rows.iter().filter_map(|(then, now)| then.passing_ms().zip(now.passing_ms())).collect();
        let mean = |of: fn(&(f64, f64)) -> f64| times.iter().map(of).sum::<f64>() / times.len() as f64;
        let (then, now) = (mean(|pair| pair.0), mean(|pair| pair.1));
        if !times.is_empty() && is_slower(now, then, &[]) {
            changes.push(Change::new(Kind::Slower, name, format!("{now:.0} ms on average, from {then:.0} ms")));
        }
    }
    changes
}

/// `runs` has the case's earlier results, oldest first.
fn flakiness(now: &Outcome, runs: &[&Outcome]) -> Option<String> {
    if now.flaky {
        return Some("it passed on a later attempt".into());
    }
    let statuses = runs.iter().map(|run| run.status).chain([now.status]);
    let ran = statuses.filter(|status| matches!(status, Status::Passed | Status::Failed | Status::Error));
    let passes: Vec<_> = ran.map(|status| status == Status::Passed).collect();
    // Breaking and being fixed is two turns. Breaking again is a pattern.
    let turns = passes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    (turns >= 3).then(|| format!("it changed between passing and failing {turns} times in {} runs", passes.len()))
}

/// `usual` has the durations of its passing runs, `then` among them.
fn is_slower(now: f64, then: f64, usual: &[f64]) -> bool {
    // Below this, the machine's own hiccups drown any change.
    const NOTICEABLE_MS: f64 = 100.0;
    const ENOUGH_RUNS: usize = 4;
    let limit = if usual.len() < ENOUGH_RUNS {
        2.0 * then
    } else {
        let mean = usual.iter().sum::<f64>() / usual.len() as f64;
        let deviation = (usual.iter().map(|ms| (ms - mean).powi(2)).sum::<f64>() / (usual.len() - 1) as f64).sqrt();
        (1.5 * then).max(mean + 4.0 * deviation)
    };
    now > limit && now - then > NOTICEABLE_MS
}

#[cfg(test)]
mod tests {
    use super::is_slower;

    #[test]
    fn noise_is_not_a_slowdown_but_a_doubling_is() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..1000 {
            let base = 200.0 + 5000.0 * rng.f64();
            let usual: Vec<_> = (0..rng.usize(1..10)).map(|_| base * (0.9 + 0.2 * rng.f64())).collect();
            assert!(!is_slower(base * (0.9 + 0.2 * rng.f64()), usual[0], &usual), "{usual:?}");
            assert!(is_slower(base * 2.3, usual[0], &usual), "{usual:?}");
        }
        assert!(!is_slower(60.0, 3.0, &[3.0]));
        assert!(!is_slower(900.0, 300.0, &[300.0, 1000.0, 250.0, 800.0]));
    }
}
