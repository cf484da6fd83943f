//! The figures of an eval: for each case and combination, its pass rate, time, tokens and cost. Pure.

use assize_base::interval::{Interval, percent};
use serde::Serialize;

use crate::record::{CaseRecord, Choice, Status, Usage};
use crate::stats::{Count, Rates};

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// The case's name, with those of its combination.
    pub name: String,
    pub matrix: Vec<Choice>,
    /// Skipped rows count nowhere.
    pub rows: u64,
    pub rows_passed: u64,
    /// The rows that were errors, blocked or cancelled. They count as not passed.
    pub errors: u64,
    pub trials: u64,
    pub trials_passed: u64,
    /// The share of trials that pass.
    pub rate: Interval,
    /// pass^1, pass^2 and so on. Empty without trials.
    pub pass_hat_k: Vec<f64>,
    /// The mean time of a trial. `None` if all were replayed.
    pub ms: Option<f64>,
    #[serde(flatten)]
    pub spending: Spending,
}

/// What the product's models and the judge used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Spending {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Of the cases that have a cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The cases that used a model without a price.
    #[serde(skip_serializing_if = "super::tally::is_zero")]
    pub unpriced: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_cost: Option<f64>,
}

impl Spending {
    pub fn add(&mut self, record: &CaseRecord) {
        let add =
            |sum: &mut Option<f64>, more: Option<f64>| *sum = sum.iter().copied().chain(more).reduce(|a, b| a + b);
        add(&mut self.judge_cost, record.judge_cost);
        if let Some(spent) = &record.spent {
            self.usage.get_or_insert_default().add(spent.usage);
            add(&mut self.cost, spent.cost);
            self.unpriced += usize::from(spent.cost.is_none());
        }
    }

    /// `None` if no agent told its usage, which isn't the same as using no tokens.
    pub fn reported_usage(&self) -> Option<Usage> {
        self.usage.filter(|usage| *usage != Usage::default())
    }

    /// The product's cost, marked if it leaves a model out.
    pub fn cost_in_words(&self) -> Option<String> {
        Some(format!("{}{}", if self.unpriced > 0 { "at least " } else { "" }, money(self.cost?)))
    }
}

/// To four significant digits, and at least to cents. Prices have no currency.
pub fn money(amount: f64) -> String {
    let decimals = if amount > 0.0 { (3.0 - amount.log10().floor()).clamp(2.0, 12.0) as usize } else { 2 };
    let text = format!("{amount:.decimals$}");
    let cents = text.len() - decimals + 2;
    text[..text.trim_end_matches('0').len().max(cents)].to_owned()
}

/// Sums up the records of one case or combination.
#[derive(Clone, Debug, Default)]
pub struct Sums {
    matrix: Vec<Choice>,
    rates: Rates,
    rows_passed: u64,
    errors: u64,
    ms: f64,
    timed_trials: u64,
    spending: Spending,
}

impl Sums {
    pub fn new(record: &CaseRecord) -> Self {
        Self { matrix: record.matrix.clone(), ..Self::default() }
    }

    pub fn add(&mut self, record: &CaseRecord) {
        let count = count(record);
        self.rates.add(count);
        self.rows_passed += u64::from(record.status == Status::Passed);
        self.errors += u64::from(record.status.is_failure() && record.status != Status::Failed);
        if !record.replayed {
            self.ms += record.ms;
            self.timed_trials += count.tried;
        }
        self.spending.add(record);
    }

    pub fn figures(&self, name: &str) -> Figures {
        let (total, pass_hat_k) = (self.rates.total(), self.rates.pass_hat_k());
        Figures {
            name: name.to_owned(),
            matrix: self.matrix.clone(),
            rows: self.rates.rows(),
            rows_passed: self.rows_passed,
            errors: self.errors,
            trials: total.tried,
            trials_passed: total.passed,
            rate: self.rates.rate(),
            pass_hat_k: if pass_hat_k.len() > 1 { pass_hat_k } else { Vec::new() },
            ms: (self.timed_trials > 0).then(|| self.ms / self.timed_trials as f64),
            spending: self.spending,
        }
    }
}

impl CaseRecord {
    /// The case or combination whose figures it counts in, if it has a pass rate, trials, or a matrix with examples.
    pub fn eval_name(&self) -> Option<&str> {
        let parent = self.row.as_ref().and_then(|_| Some(self.name.rsplit_once("::")?.0));
        match self.rated_group() {
            Some((name, _)) => Some(name),
            None if self.has_trials() => parent.or(Some(&self.name)),
            None => parent.filter(|_| !self.matrix.is_empty()),
        }
    }

    pub fn has_trials(&self) -> bool {
        self.trials.as_ref().is_some_and(|trials| trials.n > 1)
    }
}

/// A record's trials. A case without any has one.
pub fn count(record: &CaseRecord) -> Count {
    match &record.trials {
        Some(trials) if trials.n > 0 => Count { tried: trials.n.into(), passed: trials.passed.min(trials.n).into() },
        _ => Count { tried: 1, passed: (record.status == Status::Passed).into() },
    }
}

impl Figures {
    const COLUMNS: [&str; 9] =
        ["case", "rows", "trials", "pass rate (95%)", "pass^k", "time", "tokens", "cost", "judge's cost"];

    /// A cell for each of [`COLUMNS`](Self::COLUMNS), empty where it doesn't apply.
    fn cells(&self) -> [String; 9] {
        let errors = format!(", {}", assize_base::text::count(self.errors as usize, "error"));
        let time = |ms: f64| if ms < 1000.0 { format!("{ms:.0} ms") } else { format!("{:.1} s", ms / 1000.0) };
        let tokens = |usage: Usage| usage.input_tokens.saturating_add(usage.output_tokens).to_string();
        [
            Some(self.name.clone()),
            Some(format!("{}/{}{}", self.rows_passed, self.rows, if self.errors > 0 { &errors } else { "" })),
            (self.trials > self.rows).then(|| format!("{}/{}", self.trials_passed, self.trials)),
            Some(self.rate.percentages()),
            self.pass_hat_k.last().map(|chance| format!("pass^{} {}", self.pass_hat_k.len(), percent(*chance))),
            Some(self.ms.map_or("replayed".into(), time)),
            self.spending.reported_usage().map(tokens),
            self.spending.cost_in_words(),
            self.spending.judge_cost.map(money),
        ]
        .map(Option::unwrap_or_default)
    }

    /// The header and a line for each, without the columns that are empty in all.
    pub fn table(all: &[Self]) -> Vec<Vec<String>> {
        let lines: Vec<_> = all.iter().map(Self::cells).collect();
        let is_used = |column: &usize| lines.iter().any(|cells| !cells[*column].is_empty());
        let used: Vec<_> = (0..Self::COLUMNS.len()).filter(is_used).collect();
        let keep = |cells: &[String; 9]| used.iter().map(|column| cells[*column].clone()).collect();
        [Self::COLUMNS.map(String::from)].iter().chain(&lines).map(keep).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn money_keeps_small_amounts() {
        assert_eq!(
            [0.0, 0.000_123_456, 0.1 + 0.2, 12.0, 1234.567].map(super::money),
            ["0.00", "0.0001235", "0.30", "12.00", "1234.57"]
        );
    }
}
