//! Sums executions up, in memory that doesn't grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::{RunFolder, Status, StoreError, Usage};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::execution::{Execution, rounded};

const SLOWEST_KEPT: usize = 10;
/// A product can invent tools, models and error messages without end.
const MOST_NAMES: usize = 200;
const MOST_KINDS_OF_FAILURE: usize = 50;
const OTHER_TOOLS: &str = "(others)";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    /// Executions: the sum of the next five.
    pub total_prompts: u64,
    pub successful: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub skipped: u64,
    pub known_bug: u64,
    /// Counted in `successful` too.
    pub flaky: u64,
    /// The share of successes among executions that were neither cancelled nor skipped, from 0 to 1.
    pub success_rate: Option<f64>,
    pub elapsed_ms: f64,
    /// Successful executions a second.
    pub throughput: f64,
    pub avg_duration_ms: Option<f64>,
    pub avg_cold_start_ms: Option<f64>,
    pub avg_tool_call_time_ms: Option<f64>,
    pub duration_ms: Option<Spread>,
    pub cold_start_ms: Option<Spread>,
    pub tool_call_ms: Option<Spread>,
    pub tool_call_breakdown: BTreeMap<String, u64>,
    pub slowest_tool_calls: Vec<SlowCall>,
    pub stream_chunks: u64,
    pub usage: Usage,
    pub models: BTreeSet<String>,
    /// The commonest first.
    pub failures: Vec<Failure>,
    pub cases: BTreeMap<String, CaseSummary>,
}

impl Summary {
    /// For a run that stores none, because it was killed or is still running.
    pub fn of_executions_in(run: &RunFolder) -> Result<Self, StoreError> {
        let mut stats = Stats::default();
        for execution in Execution::all_in(run) {
            stats.add(&execution?);
        }
        Ok(stats.summary(None))
    }
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Spread {
    pub count: u64,
    pub mean: f64,
    pub stdev: f64,
    pub min: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SlowCall {
    pub tool_name: String,
    pub duration_ms: f64,
    pub prompt_id: String,
}

/// The executions of one case that failed in one way.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Failure {
    pub prompt_id: String,
    pub class: String,
    pub count: u64,
    /// The reason why the first of them failed.
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct CaseSummary {
    pub executions: u64,
    pub successful: u64,
    pub failed: u64,
    pub duration_ms: Option<Spread>,
    pub cold_start_ms: Option<Spread>,
}

/// Percentiles are exact to `DIGITS` significant digits, and the rest is exact.
#[derive(Debug, Default)]
struct Times<const DIGITS: u8> {
    microseconds: Option<Histogram<u64>>,
    spread: Spread,
    /// The sum of squared distances from the mean, by Welford's method.
    squares: f64,
}

impl<const DIGITS: u8> Times<DIGITS> {
    fn add(&mut self, ms: f64) {
        const A_YEAR: f64 = 365.0 * 24.0 * 3600.0 * 1000.0;
        let ms = ms.clamp(0.0, A_YEAR);
        let histogram = self.microseconds.get_or_insert_with(|| Histogram::new(DIGITS).expect("at most 5 digits"));
        histogram.record((ms * 1000.0).round() as u64).expect("it grows as needed");
        let Spread { count, mean, min, max, .. } = &mut self.spread;
        (*min, *max) = (if *count == 0 { ms } else { min.min(ms) }, max.max(ms));
        *count += 1;
        let distance = ms - *mean;
        *mean += distance / *count as f64;
        self.squares += distance * (ms - *mean);
    }

    fn spread(&self) -> Option<Spread> {
        let (histogram, Spread { count, mean, min, max, .. }) = (self.microseconds.as_ref()?, self.spread);
        let [p50, p90, p99] = [50, 90, 99].map(|percent| {
            // Half a rank below the wanted one, so that no rounding of the product can move it.
            let quantile = ((count * percent).div_ceil(100) as f64 - 0.5) / count as f64;
            (histogram.median_equivalent(histogram.value_at_quantile(quantile)) as f64 / 1000.0).clamp(min, max)
        });
        let stdev = rounded((self.squares / (count - 1).max(1) as f64).sqrt());
        Some(Spread { mean: rounded(mean), stdev, p50, p90, p99, ..self.spread })
    }
}

#[derive(Debug, Default)]
struct CaseStats {
    counts: CaseSummary,
    duration: Times<2>,
    cold_start: Times<2>,
}

#[derive(Debug, Default)]
pub struct Stats {
    /// The counts. `summary` adds the figures that follow from them.
    sums: Summary,
    duration: Times<3>,
    cold_start: Times<3>,
    tool_call: Times<3>,
    cases: BTreeMap<String, CaseStats>,
}

impl Stats {
    pub fn add(&mut self, execution: &Execution) {
        let (sums, case) = (&mut self.sums, self.cases.entry(execution.prompt_id.clone()).or_default());
        sums.total_prompts += 1;
        case.counts.executions += 1;
        sums.flaky += u64::from(execution.flaky);
        sums.stream_chunks += execution.stream_chunk_count as u64;
        sums.usage.add(execution.usage.unwrap_or_default());
        sums.elapsed_ms = sums.elapsed_ms.max(execution.started_ms + execution.total_duration_ms - execution.delay_ms);
        if sums.models.len() < MOST_NAMES {
            sums.models.extend(execution.model.clone());
        }
        match execution.status {
            // Only successes are timed: a product that fails at once must not look fast.
            Status::Passed => {
                sums.successful += 1;
                case.counts.successful += 1;
                self.duration.add(execution.total_duration_ms);
                case.duration.add(execution.total_duration_ms);
                if let Some(ms) = execution.cold_start_time_ms {
                    self.cold_start.add(ms);
                    case.cold_start.add(ms);
                }
            }
            Status::Failed | Status::Error | Status::Blocked => {
                sums.failed += 1;
                case.counts.failed += 1;
                self.add_failure(execution);
            }
            Status::Cancelled => sums.cancelled += 1,
            Status::Skipped => sums.skipped += 1,
            Status::KnownBug => sums.known_bug += 1,
        }
        self.add_tool_calls(execution);
    }

    fn add_failure(&mut self, execution: &Execution) {
        let (failures, class) = (&mut self.sums.failures, execution.failure_class.as_deref().unwrap_or_default());
        match failures.iter().position(|known| known.prompt_id == execution.prompt_id && known.class == class) {
            Some(known) => failures[known].count += 1,
            None if failures.len() < MOST_KINDS_OF_FAILURE => failures.push(Failure {
                prompt_id: execution.prompt_id.clone(),
                class: class.to_owned(),
                count: 1,
                message: execution.error_message.clone().unwrap_or_default(),
            }),
            None => {}
        }
    }

    fn add_tool_calls(&mut self, execution: &Execution) {
        let Summary { tool_call_breakdown: counts, slowest_tool_calls: slowest, .. } = &mut self.sums;
        for call in &execution.tool_calls {
            let has_room = counts.len() < MOST_NAMES || counts.contains_key(&call.name);
            *counts.entry(if has_room { &call.name } else { OTHER_TOOLS }.to_owned()).or_default() += 1;
            let Some(duration_ms) = call.ms else { continue };
            self.tool_call.add(duration_ms);
            let rank = slowest.partition_point(|slow| slow.duration_ms >= duration_ms);
            if rank < SLOWEST_KEPT {
                let (tool_name, prompt_id) = (call.name.clone(), execution.prompt_id.clone());
                slowest.insert(rank, SlowCall { tool_name, duration_ms, prompt_id });
                slowest.truncate(SLOWEST_KEPT);
            }
        }
    }

    /// Without `elapsed_ms`, the time runs to the end of the last execution.
    pub fn summary(&self, elapsed_ms: Option<f64>) -> Summary {
        let mut sums = self.sums.clone();
        sums.failures.sort_by_key(|failure| std::cmp::Reverse(failure.count));
        let (duration_ms, cold_start_ms, tool_call_ms) =
            (self.duration.spread(), self.cold_start.spread(), self.tool_call.spread());
        let (elapsed_ms, ran) = (elapsed_ms.unwrap_or(sums.elapsed_ms), sums.successful + sums.failed + sums.known_bug);
        let case = |stats: &CaseStats| CaseSummary {
            duration_ms: stats.duration.spread(),
            cold_start_ms: stats.cold_start.spread(),
            ..stats.counts
        };
        Summary {
            success_rate: (ran > 0).then(|| sums.successful as f64 / ran as f64),
            elapsed_ms: rounded(elapsed_ms),
            throughput: if elapsed_ms > 0.0 { rounded(sums.successful as f64 * 1000.0 / elapsed_ms) } else { 0.0 },
            avg_duration_ms: duration_ms.map(|spread| spread.mean),
            avg_cold_start_ms: cold_start_ms.map(|spread| spread.mean),
            avg_tool_call_time_ms: tool_call_ms.map(|spread| spread.mean),
            duration_ms,
            cold_start_ms,
            tool_call_ms,
            cases: self.cases.iter().map(|(name, stats)| (name.clone(), case(stats))).collect(),
            ..sums
        }
    }
}

#[cfg(test)]
mod tests {
    use assize_core::ToolRecord;

    use super::*;

    #[test]
    fn figures_agree_with_sorting_all_the_values() {
        let mut rng = fastrand::Rng::with_seed(6);
        for count in (1..120).chain([1000, 2500]) {
            let (mut stats, mut passed) = (Stats::default(), Vec::new());
            for number in 0..count {
                let ms = rounded(10_f64.powf(rng.f64() * 6.0 - 1.0));
                let status = if number > 0 && rng.u8(..5) == 0 { Status::Failed } else { Status::Passed };
                passed.extend((status == Status::Passed).then_some(ms));
                stats.add(&Execution { status, total_duration_ms: ms, ..Execution::default() });
            }
            passed.sort_by(f64::total_cmp);
            let summary = stats.summary(None);
            assert_eq!((summary.successful as usize, summary.successful + summary.failed), (passed.len(), count));
            let spread = summary.duration_ms.unwrap();
            for (found, percent) in [(spread.p50, 50), (spread.p90, 90), (spread.p99, 99), (spread.max, 100)] {
                let exact = passed[(passed.len() * percent).div_ceil(100) - 1];
                assert!((found - exact).abs() <= exact / 1000.0, "p{percent} of {count}: {found}, not {exact}");
            }
            assert!((spread.mean - passed.iter().sum::<f64>() / passed.len() as f64).abs() < 0.001);
        }
    }

    #[test]
    fn invented_tools_are_counted_in_bounded_memory() {
        let mut stats = Stats::default();
        for number in 0..1000 {
            let tool_calls = vec![ToolRecord { name: format!("tool{number}"), ms: Some(f64::from(number % 500)) }];
            stats.add(&Execution { tool_calls, ..Execution::default() });
        }
        let Summary { tool_call_breakdown: counts, slowest_tool_calls: slowest, .. } = stats.summary(None);
        assert_eq!((counts.len(), counts.values().sum()), (MOST_NAMES + 1, 1000_u64));
        let times: Vec<_> = slowest.iter().map(|call| call.duration_ms as u32).collect();
        assert_eq!(times, [499, 499, 498, 498, 497, 497, 496, 496, 495, 495]);
    }
}
