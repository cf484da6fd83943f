//! The journals that ended runs have left behind.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use assize_base::sys;

use super::{Debt, Header, Line};
use crate::files::{self, StoreError};
use crate::project::Project;

/// The journal of a run that has ended. It is locked while this value lives, so that no undo is run twice.
#[derive(Debug)]
pub struct Abandoned {
    pub path: PathBuf,
    /// The undos that are owed, oldest first.
    pub debts: Vec<Debt>,
    /// Why some of it can't be read, a message for each line. Such a line may hold an undo that is owed.
    pub damage: Vec<String>,
    /// `None` if the first line can't be read.
    header: Option<Header>,
    file: File,
}

/// Every journal that no live process holds, newest first.
pub fn abandoned(project: &Project) -> Vec<Result<Abandoned, StoreError>> {
    let folder = super::folder(project);
    let entries = match fs::read_dir(&folder) {
        Ok(entries) => entries.flatten(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Vec::new(),
        Err(error) => return vec![Err(StoreError::io("read", &folder)(error))],
    };
    let mut found: Vec<_> =
        entries.map(|entry| (entry.metadata().and_then(|file| file.modified()).ok(), entry.path())).collect();
    found.retain(|(_, path)| path.extension().is_some_and(|extension| extension == "jsonl"));
    found.sort_by(|a, b| b.cmp(a));
    found
        .into_iter()
        .filter_map(|(_, path)| Abandoned::open(&path).transpose())
        .filter(|opened| !opened.as_ref().is_err_and(StoreError::is_not_found))
        .collect()
}

impl Abandoned {
    fn open(path: &Path) -> Result<Option<Self>, StoreError> {
        let mut file = File::options().read(true).append(true).open(path).map_err(StoreError::io("open", path))?;
        // The lock is also free if the run has replaced or removed the file since we opened it.
        if file.try_lock().is_err() || !sys::is_same_file(&file, path) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(StoreError::io("read", path))?;
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let mut journal = Self { path: path.to_owned(), debts: Vec::new(), damage: Vec::new(), header: None, file };
        match files::parse(lines.next().unwrap_or_default(), path) {
            Ok(header) => journal.header = Some(header),
            Err(error) => {
                journal.damage.push(error.to_string());
                return Ok(Some(journal));
            }
        }
        let mut debts = BTreeMap::new();
        for (line, number) in lines.zip(2..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
            match serde_json::from_slice(line) {
                Ok(Line::Owed(debt)) => drop(debts.insert(debt.id, debt)),
                Ok(Line::Done(id)) => drop(debts.remove(&id)),
                Err(_) => journal.damage.push(format!("line {number} of {} is damaged", path.display())),
            }
        }
        journal.debts = debts.into_values().collect();
        Ok(Some(journal))
    }

    /// `None` if its run had the project's profile. Otherwise the command that runs its undos.
    pub fn command_if_foreign(&self, project: &Project) -> Option<String> {
        match &self.header.as_ref()?.profile {
            own if *own == project.settings.profile => None,
            Some(profile) => Some(format!("`assize clean --profile {profile}`")),
            None => Some("`assize clean` without a profile".into()),
        }
    }

    /// Kills whatever its run left running, which could otherwise create more while we undo.
    pub fn kill_leftovers(&self) {
        if let Some(header) = self.header.as_ref().filter(|header| header.process != sys::process_token()) {
            sys::kill_leftovers(&header.process);
        }
    }

    pub fn settle(&self, id: u64) -> Result<(), StoreError> {
        super::append(&self.file, &Line::Done(id)).map_err(StoreError::io("write", &self.path))
    }

    /// Removes the journal, and its run's temporary folders.
    pub fn remove(self) -> Result<(), StoreError> {
        // The folder's path comes from a file, so it is only removed if it has the name that Assize gives one.
        if let Some(Header { scratch, process, .. }) = &self.header
            && scratch.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("assize-{process}-")))
        {
            sys::remove_folder(scratch).map_err(StoreError::io("remove", scratch))?;
        }
        fs::remove_file(&self.path).map_err(StoreError::io("remove", &self.path))
    }
}
