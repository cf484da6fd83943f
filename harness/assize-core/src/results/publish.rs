//! All that follows a run's records: feedback, reports, the shared database, the webhook and pruning.

use std::fs::File;

use futures_util::future::LocalBoxFuture;

use super::feedback::{self, Item, Tracker};
use super::report::{self, Digest, Report, ReportExtras, Since};
use super::{History, RunFolder, RunInfo, RunKind, health, webhook};
use crate::engine::Engine;
use crate::files::StoreError;
use crate::project::Project;
use crate::record::CaseRecord;

/// Publishing a run twice counts nothing twice.
#[derive(Debug)]
pub struct Publisher<'a> {
    /// For its HTTP client and its judges.
    engine: &'a Engine,
    project: &'a Project,
}

#[derive(Debug)]
pub struct Published {
    pub info: RunInfo,
    /// The items of the run's profile, the most pressing first.
    pub findings: Vec<Item>,
    /// What didn't work, though the run's own record is whole.
    pub warnings: Vec<String>,
}

impl<'a> Publisher<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, project: engine.project() }
    }

    /// Derives everything from the folder's `cases.jsonl`.
    pub fn publish(
        self,
        folder: &'a RunFolder,
        extras: &'a ReportExtras,
    ) -> LocalBoxFuture<'a, Result<Published, StoreError>> {
        Box::pin(self.publish_whole(folder, extras))
    }

    async fn publish_whole(self, folder: &RunFolder, extras: &ReportExtras) -> Result<Published, StoreError> {
        let _only_writer = folder.hold()?;
        let (mut info, mut digest, mut warnings) = (folder.info()?, Digest::default(), Vec::new());
        report::start_logs(folder)?;
        let mut damaged = 0;
        let mut tracker = self.track(&info, &mut warnings, |observe| {
            digest = Digest::default();
            damaged = folder.each_record(|record| {
                observe(&record);
                report::write_log(folder, &record)?;
                digest.add(record);
                Ok(())
            })?;
            Ok(())
        })?;
        info.note_damage(damaged);
        info.settle(digest.tally());

        let mut history = History::open(self.project, &mut warnings).await;
        self.share(&mut history, folder, &info, None, &mut tracker, &mut warnings).await;
        let mut findings = tracker.items();
        findings.retain(|item| item.profile == info.profile);
        if self.project.settings.report && info.kind == RunKind::Test && info.complete {
            info.health = Some(
                health::assess(
                    self.engine.model_judges().map_err(|error| error.message),
                    &info,
                    &digest,
                    &findings,
                    &self.project.masker(),
                )
                .await,
            );
        }
        folder.write_info(&info)?;
        let earlier = history.before(&info, 29).await;
        let since = match earlier.last().filter(|_| info.kind == RunKind::Test) {
            Some(last) => Some(Since::read(last, &digest, &mut history, self.project).await),
            None => None,
        };
        let (since, notes) = (since.as_ref(), &warnings);
        Report { info: &info, digest: &digest, findings: &findings, earlier: &earlier, since, notes, extras }
            .write(folder)?;
        if let Some(super::Assessed::Unavailable { unavailable }) = &info.health {
            warnings.push(format!("the report has no health assessment: {unavailable}"));
        }
        self.notify(folder, &info, &digest, &tracker, &mut warnings).await;
        warnings.extend(history.prune(folder).err().map(|error| error.to_string()));
        Ok(Published { info, findings, warnings })
    }

    /// For one of a run's many short processes: only its own `records`, and no reports, which would make the run's cost
    /// quadratic. Returns warnings.
    pub async fn publish_part(&self, folder: &RunFolder, records: Vec<CaseRecord>) -> Result<Vec<String>, StoreError> {
        let (mut info, mut digest, mut warnings) = (folder.info()?, Digest::default(), Vec::new());
        for record in &records {
            report::write_log(folder, record)?;
        }
        let mut tracker = self.track(&info, &mut warnings, |observe| {
            records.iter().for_each(observe);
            Ok(())
        })?;
        let mut history = History::open(self.project, &mut warnings).await;
        self.share(&mut history, folder, &info, Some(&records), &mut tracker, &mut warnings).await;
        // Whether a failed example fails the run is only known with all the others.
        records.into_iter().filter(|record| record.pass_rate.is_none()).for_each(|record| digest.add(record));
        info.totals = crate::results::Totals { skipped: 0, ..digest.tally().totals() };
        self.notify(folder, &info, &digest, &tracker, &mut warnings).await;
        Ok(warnings)
    }

    /// Updates `feedback.json` with the records that `feed` gives. Trouble with that file is only a warning.
    fn track(
        &self,
        info: &RunInfo,
        warnings: &mut Vec<String>,
        mut feed: impl FnMut(&mut dyn FnMut(&CaseRecord)) -> Result<(), StoreError>,
    ) -> Result<Tracker, StoreError> {
        // A benchmark, or judging old evidence again, is no new sighting.
        if info.kind == RunKind::Test {
            let updated = feedback::update(self.project, warnings, |tracker| {
                feed(&mut |record| tracker.observe(record, info)).map(|()| tracker.clone())
            });
            match updated {
                Ok(tracker) => return Ok(tracker),
                Err(error) => warnings.push(format!("the findings weren't updated: {error}")),
            }
        }
        feed(&mut |_| {}).map(|()| Tracker::default())
    }

    /// Uploads the run. The shared findings then take the place of this machine's.
    async fn share(
        &self,
        history: &mut History<'_>,
        folder: &RunFolder,
        info: &RunInfo,
        records: Option<&[CaseRecord]>,
        tracker: &mut Tracker,
        warnings: &mut Vec<String>,
    ) {
        match history.upload(folder, info, records).await {
            Ok(Some(shared)) if info.kind == RunKind::Test => *tracker = shared,
            Ok(_) => {}
            Err(error) => {
                warnings.push(format!("{error}; the local results are whole, and `assize push` uploads them later"))
            }
        }
    }

    async fn notify(
        &self,
        folder: &RunFolder,
        info: &RunInfo,
        digest: &Digest,
        tracker: &Tracker,
        warnings: &mut Vec<String>,
    ) {
        let Some(url) = &self.project.settings.webhook else { return };
        let marker = folder.path.join(".notified");
        // A benchmark may pass with failures.
        let has_failures = info.totals.failures() > info.totals.cancelled && !info.passed;
        let has_failed = has_failures || !info.all_problems().is_empty();
        // Once for a run, however many of its processes fail.
        let failed = has_failed && File::create_new(&marker).is_ok();
        if !failed && tracker.escalated.is_empty() {
            return;
        }
        if let Err(cause) =
            webhook::send(self.engine.http_client(), url, &webhook::message(info, failed, digest, &tracker.escalated))
                .await
        {
            let _ = failed.then(|| std::fs::remove_file(marker));
            warnings.push(format!("the webhook wasn't delivered: {}", self.project.masker().mask(&cause)));
        }
    }
}
