//! The stored runs and findings: this machine's files, and the shared database if there is one.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use assize_base::text;

use super::database::Database;
use super::feedback::{self, Item, Tracker};
use super::recorder::point_latest_at;
use super::{LatestResults, RunFolder, RunInfo, RunKind, Tally, Totals, precedence};
use crate::files::{self, StoreError};
use crate::project::Project;
use crate::record::CaseRecord;

/// A file in a run's folder that says how much of the run the database has.
const PUSHED: &str = ".pushed";

#[derive(Debug)]
pub struct History<'a> {
    project: &'a Project,
    database: Option<Database>,
}

impl<'a> History<'a> {
    /// If the database can't be reached, the files serve alone and `warnings` says so.
    pub async fn open(project: &'a Project, warnings: &mut Vec<String>) -> Self {
        Self::open_strictly(project).await.unwrap_or_else(|error| {
            warnings.push(format!("{error}; only the local results are used, and `assize push` uploads them later"));
            Self { project, database: None }
        })
    }

    pub async fn open_strictly(project: &'a Project) -> Result<Self, StoreError> {
        let connecting = project.settings.database_url.as_deref().map(|url| Database::connect(url, project.masker()));
        Ok(Self { project, database: futures_util::future::OptionFuture::from(connecting).await.transpose()? })
    }

    pub fn is_shared(&self) -> bool {
        self.database.is_some()
    }

    /// The latest runs, newest first: of the chosen profile, or of all if none is. One that can't be read gives a warning.
    pub async fn runs(&mut self, most: usize, warnings: &mut Vec<String>) -> Result<Vec<RunInfo>, StoreError> {
        let project = self.project;
        let is_wanted = |run: &RunInfo| is_shown(project, run.profile.as_deref());
        let mut runs = match &mut self.database {
            Some(database) => database.runs(most, &is_wanted).await?,
            None => Vec::new(),
        };
        let local = RunFolder::all(&self.project.results()).into_iter().rev().map(|folder| current_info(&folder));
        let readable = local.filter_map(|info| info.map_err(|error| warnings.push(error.to_string())).ok());
        let mut known: HashSet<_> = runs.iter().map(|run| run.id.clone()).collect();
        runs.extend(readable.filter(is_wanted).take(most).filter(|info| known.insert(info.id.clone())));
        // A merged run starts with its first shard, and stands for them all.
        let merged: HashSet<_> = runs.iter().flat_map(|run| run.merged_from.clone()).collect();
        runs.retain(|run| !merged.contains(&run.id));
        runs.sort_by_key(|run| std::cmp::Reverse(run.started));
        runs.truncate(most);
        Ok(runs)
    }

    /// Up to `most` runs of its kind and profile that started before `run`, oldest first. For plots, so errors only shorten it.
    pub async fn before(&mut self, run: &RunInfo, most: usize) -> Vec<RunInfo> {
        const MOST_SEARCHED: usize = 5000;
        let is_earlier = |other: &RunInfo| {
            other.kind == run.kind && other.profile == run.profile && other.started < run.started && other.id != run.id
        };
        let has_cases = |other: &RunInfo| other.totals.total > 0;
        let mut earlier: Vec<_> = match &mut self.database {
            Some(database) => database.runs(most, &|it| is_earlier(it) && has_cases(it)).await.unwrap_or_default(),
            None => {
                let own = run.folder_name();
                let older = RunFolder::all(&self.project.results())
                    .into_iter()
                    .rev()
                    .filter(|folder| folder.name() < own.as_str());
                let with_totals = |folder: RunFolder| {
                    let info = folder.info().ok().filter(is_earlier)?;
                    // nextest's processes complete a run without writing its totals.
                    if info.complete && !has_cases(&info) { current_info(&folder).ok() } else { Some(info) }
                };
                older.take(MOST_SEARCHED).filter_map(with_totals).filter(has_cases).take(most).collect()
            }
        };
        earlier.reverse();
        earlier
    }

    /// With a database, the newest of any machine.
    pub async fn latest(&mut self) -> Result<RunInfo, StoreError> {
        let linked = RunFolder { path: self.project.results().join("latest") }.info();
        let is_usable = match &linked {
            Ok(run) => is_shown(self.project, run.profile.as_deref()),
            Err(error) => !error.is_not_found(),
        };
        if is_usable && !self.is_shared() {
            return linked;
        }
        let newest = self.runs(100, &mut Vec::new()).await?.into_iter().next();
        newest.ok_or_else(|| {
            StoreError::Other(match &self.project.settings.profile {
                Some(profile) => format!("there is no latest run: none with the profile `{profile}` is stored yet"),
                None => "there is no latest run: none is stored yet".into(),
            })
        })
    }

    /// The run that `name` means: `latest`, `previous`, an id, the start of a folder's name, or a path. It is fetched
    /// from the database if need be.
    pub async fn find(&mut self, name: &str) -> Result<RunFolder, StoreError> {
        let (results, path) = (self.project.results(), Path::new(name));
        if name.contains('/') && path.join("run.json").is_file() {
            return Ok(RunFolder { path: path.to_owned() });
        }
        let id = match name {
            "latest" => self.latest().await?.id,
            "previous" => {
                let latest = self.latest().await?;
                let missing = || {
                    StoreError::Other(format!(
                        "there is no earlier run of the same kind and profile as the latest, {}",
                        latest.id
                    ))
                };
                self.before(&latest, 1).await.pop().ok_or_else(missing)?.id
            }
            id => id.to_owned(),
        };
        let mut by_name: Vec<_> =
            RunFolder::all(&results).into_iter().filter(|folder| folder.name().starts_with(name)).collect();
        let local = RunFolder::with_id(&results, &id).or_else(|| by_name.pop().filter(|_| by_name.is_empty()));
        let id = local.as_ref().map_or(Ok(id), |folder| folder.info().map(|info| info.id))?;
        if let Some(folder) = local.as_ref().filter(|folder| self.is_shared() && !self.is_pushed(folder)) {
            self.upload(folder, &current_info(folder)?, None).await?;
        }
        let shared = match &mut self.database {
            Some(database) => database.run(&id).await?,
            None => None,
        };
        match shared {
            Some((info, records)) => self.absorb(&id, &[(info, records)]).inspect(|folder| self.mark_pushed(folder)),
            None => {
                local.ok_or_else(|| StoreError::Other(format!("there is no run `{name}`; `assize runs` lists them")))
            }
        }
    }

    /// One of [`runs`](Self::runs) with its records, from the files and the database alike. It stores nothing.
    pub async fn read(&mut self, run: &RunInfo) -> Result<(RunInfo, Vec<CaseRecord>), StoreError> {
        let local = RunFolder::with_id(&self.project.results(), &run.id).map(|folder| folder.read()).transpose()?;
        let shared = match &mut self.database {
            Some(database) => database.run(&run.id).await?,
            None => None,
        };
        let (infos, records): (Vec<_>, Vec<_>) = shared.into_iter().chain(local).unzip();
        let mut records = Vec::from_iter(records.into_iter().flatten());
        records.sort_by(|a, b| (&a.name, precedence(b)).cmp(&(&b.name, precedence(a))));
        records.dedup_by(|later, kept| later.name == kept.name);
        Ok((infos.into_iter().next().unwrap_or_else(|| run.clone()), records))
    }

    /// Joins runs into the one with `id`, which becomes the latest. Where names repeat, [`precedence`] decides.
    pub fn merge(&self, id: &str, sources: &[(RunInfo, Vec<CaseRecord>)]) -> Result<RunFolder, StoreError> {
        let folder = self.absorb(id, sources)?;
        point_latest_at(&self.project.results(), &folder).map(|()| folder)
    }

    /// Appends to the local run `id` whatever it lacks of `sources`. Nothing is ever taken out of it.
    fn absorb(&self, id: &str, sources: &[(RunInfo, Vec<CaseRecord>)]) -> Result<RunFolder, StoreError> {
        let results = self.project.results();
        let first = sources
            .iter()
            .map(|(info, _)| info)
            .min_by_key(|info| info.started)
            .ok_or(StoreError::Other("there is no run".into()))?;
        for (other, _) in sources {
            first.check_profile(other.profile.as_deref())?;
        }
        let fresh =
            RunInfo { id: id.to_owned(), origin: text::random_name(8), totals: Totals::default(), ..first.clone() };
        let _only_starter = files::hold_lock(&self.project.locks_folder().join("runs"))?;
        let existing = RunFolder::with_id(&results, id);
        let folder = existing.clone().map_or_else(|| RunFolder::create(&results, &fresh), Ok)?;
        let _only_writer = folder.hold()?;
        let mut info = existing.map_or(Ok(fresh), |folder| folder.info())?;
        info.check_profile(first.profile.as_deref())?;

        folder.write_info(&info)?;
        let stored: HashMap<_, _> =
            folder.records()?.into_iter().map(|record| (record.name.clone(), precedence(&record))).collect();
        let mut given: Vec<_> = sources.iter().flat_map(|(_, records)| records).collect();
        given.retain(|record| stored.get(&record.name).is_none_or(|stored| *stored < precedence(record)));
        given.sort_by_key(|record| record.ended);
        let missing: String =
            given.into_iter().map(|record| serde_json::to_string(record).unwrap_or_default() + "\n").collect();
        let path = folder.cases_file();
        let is_torn = fs::read(&path).is_ok_and(|bytes| !bytes.is_empty() && !bytes.ends_with(b"\n"));
        let appended = File::options().create(true).append(true).open(&path).and_then(|mut file| {
            file.lock()?;
            write!(file, "{}{missing}", if is_torn { "\n" } else { "" })
        });
        appended.map_err(StoreError::io("write", &path))?;
        sources.iter().for_each(|(other, _)| info.absorb(other));
        info.settle(&Tally::of(&folder.records()?));
        folder.write_info(&info).map(|()| folder)
    }

    /// Uploads every local run that the database lacks, oldest first, and tells `done` of each.
    pub async fn push_all(
        &mut self,
        mut done: impl FnMut(&RunFolder, Result<(), StoreError>),
    ) -> Result<(), StoreError> {
        let Some(database) = &mut self.database else {
            return Err(StoreError::Other("there is no database: set EVAL_DATABASE_URL".into()));
        };
        let known: HashSet<_> = database.run_ids().await?.into_iter().collect();
        for folder in RunFolder::all(&self.project.results()) {
            match current_info(&folder) {
                Ok(info) if !is_shown(self.project, info.profile.as_deref()) => {}
                Ok(info) if known.contains(&info.id) && self.is_pushed(&folder) => {}
                Ok(info) => done(&folder, self.upload(&folder, &info, None).await.map(drop)),
                Err(error) => done(&folder, Err(error)),
            }
        }
        Ok(())
    }

    /// Uploads `records`, or else all of the folder's. Returns the shared findings; `None` without a database.
    pub(super) async fn upload(
        &mut self,
        folder: &RunFolder,
        info: &RunInfo,
        records: Option<&[CaseRecord]>,
    ) -> Result<Option<Tracker>, StoreError> {
        let stamp = self.stamp(folder);
        let Some(database) = &mut self.database else { return Ok(None) };
        let tracker = match records {
            Some(records) => database.upload(info, records, false).await?,
            None => {
                let tracker = database.upload(info, &folder.records()?, true).await?;
                // If the mark can't be written, the run is merely uploaded again.
                let _ = fs::write(folder.path.join(PUSHED), stamp);
                tracker
            }
        };
        Ok(Some(tracker))
    }

    /// The most pressing first: of the chosen profile, or of all if none is.
    pub async fn findings(&mut self) -> Result<Vec<Item>, StoreError> {
        let mut items = match &mut self.database {
            Some(database) => database.change_findings(&|_| {}).await?.items(),
            None => feedback::read(self.project)?,
        };
        items.retain(|item| is_shown(self.project, item.profile.as_deref()));
        Ok(items)
    }

    pub async fn resolve(&mut self, ids: &[String], note: &str, warnings: &mut Vec<String>) -> Result<(), StoreError> {
        if let Some(database) = &mut self.database {
            database.change_findings(&|tracker| tracker.resolve(ids, note)).await?;
        }
        feedback::update(self.project, warnings, |tracker| {
            tracker.resolve(ids, note);
            Ok(())
        })
    }

    /// Applies `keep_runs` to the runs of the chosen profile. It spares `current`, a run that may still be going on, one
    /// that the database lacks, and one that has a failure for `--failed`.
    pub(super) fn prune(&self, current: &RunFolder) -> Result<(), StoreError> {
        const SURELY_OVER: Duration = Duration::from_secs(24 * 60 * 60);
        let Some(keep) = self.project.settings.keep_runs else { return Ok(()) };
        let is_over = |folder: &RunFolder| {
            let idle = fs::metadata(folder.cases_file())
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            folder.info().is_ok_and(|info| info.gap().is_none() || idle.is_some_and(|idle| idle > SURELY_OVER))
        };
        let is_safe = |folder: &RunFolder| self.project.settings.database_url.is_none() || self.is_pushed(folder);
        let latest = fs::read_link(self.project.results().join("latest")).unwrap_or_default();
        let mut all = RunFolder::all(&self.project.results());
        all.retain(|folder| folder.info().ok().and_then(|info| info.profile) == self.project.settings.profile);
        let mut old = Vec::from_iter(all.iter().rev().skip(keep).filter(|folder| {
            folder.name() != current.name() && !latest.ends_with(folder.name()) && is_over(folder) && is_safe(folder)
        }));
        let is_test = |info: &RunInfo| info.kind == RunKind::Test;
        if !self.is_shared()
            && old.iter().any(|folder| current_info(folder).is_ok_and(|info| is_test(&info) && !info.passed))
        {
            let mut results = LatestResults::default();
            for folder in &all {
                if let Ok((info, records)) = folder.read()
                    && is_test(&info)
                {
                    results.add(folder.name(), &records);
                }
            }
            let needed = HashSet::<&str>::from_iter(results.failures().map(|(_, run)| run));
            old.retain(|folder| !needed.contains(folder.name()));
        }
        old.into_iter().try_for_each(|folder| {
            assize_base::sys::remove_folder(&folder.path).map_err(StoreError::io("remove", &folder.path))
        })
    }

    /// Changes when the run grows or ends, or the database is another.
    fn stamp(&self, folder: &RunFolder) -> String {
        let length = fs::metadata(folder.cases_file()).map_or(0, |file| file.len());
        let place =
            self.project.settings.database_url.as_deref().and_then(|url| url.rsplit('@').next()?.split('?').next());
        format!(
            "{length} {:?} {}",
            folder.info().ok().and_then(|info| info.finished),
            text::sha256(place.unwrap_or_default().as_bytes())
        )
    }

    fn is_pushed(&self, folder: &RunFolder) -> bool {
        fs::read_to_string(folder.path.join(PUSHED)).is_ok_and(|stamp| stamp == self.stamp(folder))
    }

    fn mark_pushed(&self, folder: &RunFolder) {
        let _ = fs::write(folder.path.join(PUSHED), self.stamp(folder));
    }
}

/// Whether the commands on stored runs show what has this profile.
fn is_shown(project: &Project, profile: Option<&str>) -> bool {
    project.settings.profile.as_deref().is_none_or(|chosen| profile == Some(chosen))
}

/// `run.json`, with the totals worked out where no process got to that: after nextest, or a kill.
fn current_info(folder: &RunFolder) -> Result<RunInfo, StoreError> {
    let info = folder.info()?;
    if info.totals.total == 0 { folder.read().map(|(info, _)| info) } else { Ok(info) }
}
