//! `--max-time`: when each kind of work must end, so that the report is written within the budget.

use std::time::{Duration, Instant};

/// The share of the budget that reading the target's history may take.
const INTEL_SHARE: f64 = 0.2;
/// The survey must have ended by this share of the time before the last probe.
const SURVEY_SHARE: f64 = 0.7;
/// The share of that time after which only the probes that could exhaust the user's server are left.
const SMALL_PROBES_SHARE: f64 = 0.93;
const LARGEST_RESERVE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("--max-time ran out")]
pub struct OutOfTime;

/// The kinds of work, in the order in which their time ends.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Intel,
    Survey,
    /// Past this, the probes that were held back for their size get their turn.
    SmallProbes,
    /// Past this, no probe begins.
    Probes,
    /// Past this, no replay begins.
    Replays,
    /// Past this, a request that still waits for its answer is given up.
    Requests,
    /// Past this, what is still on the server is left to `assize resume` and `assize clean`.
    Cleanup,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    began: Instant,
    limit: Option<Duration>,
}

impl Budget {
    pub fn starting_now(limit: Option<Duration>) -> Self {
        Self { began: Instant::now(), limit }
    }

    fn end_of(self, stage: Stage) -> Option<Instant> {
        let limit = self.limit?;
        // The time that is kept back from probing, for replays, clean-up and the report.
        let reserve = (Duration::from_secs(2) + limit / 8).min(limit / 2).min(LARGEST_RESERVE);
        let after = match stage {
            Stage::Intel => limit.mul_f64(INTEL_SHARE),
            Stage::Survey => (limit - reserve).mul_f64(SURVEY_SHARE),
            Stage::SmallProbes => (limit - reserve).mul_f64(SMALL_PROBES_SHARE),
            Stage::Probes => limit - reserve,
            Stage::Replays => limit - reserve.mul_f64(0.65),
            Stage::Requests => limit - reserve.mul_f64(0.5),
            Stage::Cleanup => limit - reserve.mul_f64(0.35),
        };
        Some(self.began + after)
    }

    pub fn is_past(self, stage: Stage) -> bool {
        self.end_of(stage).is_some_and(|end| Instant::now() >= end)
    }

    pub fn ensure_time_for(self, stage: Stage) -> Result<(), OutOfTime> {
        if self.is_past(stage) { Err(OutOfTime) } else { Ok(()) }
    }

    /// Drops `work` when the stage's time ends.
    pub async fn within<T>(self, stage: Stage, work: impl Future<Output = T>) -> Result<T, OutOfTime> {
        match self.end_of(stage) {
            Some(end) => tokio::time::timeout_at(end.into(), work).await.map_err(|_| OutOfTime),
            None => Ok(work.await),
        }
    }
}
