//! What is new or fixed since the run before, as `assize compare` would say it.

use std::collections::HashSet;

use super::Digest;
use crate::files::StoreError;
use crate::project::Project;
use crate::record::{CaseRecord, Status};
use crate::results::changes::{self, Change, Kind, Outcomes};
use crate::results::{History, RunFolder, RunInfo};

pub struct Since {
    /// Such as "Compared with run x7: newly failing (2), fixed (1)."
    pub line: String,
    /// Only those of results. Times and flakiness need more runs, which `assize compare` reads.
    pub changes: Vec<Change>,
}

impl Since {
    /// An earlier run that can't be read is no fault of this one, so only the line says so.
    pub async fn read(earlier: &RunInfo, digest: &Digest, history: &mut History<'_>, project: &Project) -> Self {
        let run = earlier.title() + if earlier.complete { "" } else { ", which is incomplete" };
        match read_changes(earlier, digest, history, project).await {
            Ok(changes) => Self { line: format!("Compared with run {run}: {}.", counts(&changes)), changes },
            Err(error) => {
                Self { line: format!("Run {} can't be compared with: {error}.", earlier.id), changes: Vec::new() }
            }
        }
    }
}

async fn read_changes(
    earlier: &RunInfo,
    digest: &Digest,
    history: &mut History<'_>,
    project: &Project,
) -> Result<Vec<Change>, StoreError> {
    // Between two runs without a failure or a rate nothing can have changed, so a green suite reads no old records.
    let failed: HashSet<_> = digest.failures().map(|(row, _)| row.name.as_str()).collect();
    if failed.is_empty() && earlier.complete && earlier.totals.failures() == 0 && digest.tally().figures().len() == 0 {
        return Ok(Vec::new());
    }
    let (mut before, mut not_run_then) = (Outcomes::default(), failed);
    let mut add = |record: CaseRecord| {
        before.add(&record);
        if record.status != Status::Skipped {
            not_run_then.remove(record.name.as_str());
        }
        Ok(())
    };
    match RunFolder::with_id(&project.results(), &earlier.id).filter(|_| !history.is_shared()) {
        Some(folder) => _ = folder.each_record(add)?,
        None => history.read(earlier).await?.1.into_iter().try_for_each(&mut add)?,
    }
    let mut changes = changes::between(&before, &digest.outcomes, &[]);
    changes.retain(|change| !matches!(change.kind, Kind::Slower | Kind::Flaky | Kind::NotRun));
    for change in changes.iter_mut().filter(|change| not_run_then.contains(change.case.as_str())) {
        change.detail.insert_str(0, "(it wasn't run then) ");
    }
    Ok(changes)
}

fn counts(changes: &[Change]) -> String {
    let kinds = changes.chunk_by(|a, b| a.kind == b.kind);
    let mut counts: Vec<_> = kinds.map(|alike| format!("{} ({})", alike[0].kind.title(), alike.len())).collect();
    if changes.iter().all(|change| change.kind == Kind::StillFailing) {
        counts.insert(0, "nothing is newly failing or fixed".into());
    }
    counts.join(", ")
}
