//! What a run has done to the server: what is still on it, what couldn't be deleted, and when it died.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::observed::SetupState;
use crate::documents;

const OPEN: &str = "open_world.json";
const INCIDENTS: &str = "incidents.json";

/// `Ledger::default()` has no folder, and stores nothing.
#[derive(Debug, Default)]
pub struct Ledger {
    folder: Option<PathBuf>,
    /// What is still to be deleted from the user's server, oldest first.
    pub open: Vec<SetupState>,
    pub incidents: Incidents,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    pub deaths: Vec<Death>,
    /// Each request to delete that failed on the user's server, with its answer.
    pub leftovers: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Death {
    /// The ids of the last probes, or the endpoints that the survey tried last.
    pub after: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Stored {
    worlds: Vec<SetupState>,
}

impl Death {
    pub fn describe(&self) -> String {
        match self.after.len() {
            0 => "the server died while nothing was sent".into(),
            _ => format!("the server died after the probes {}", self.after.join(", ")),
        }
    }
}

/// Whether a leftover's request is to a path below that of the request `deletion`.
pub fn is_below(leftover: &str, deletion: &str) -> bool {
    let url = deletion.strip_prefix("DELETE ").and_then(|url| url.split('?').next());
    url.is_some_and(|url| leftover.contains(&format!(" {}/", url.trim_end_matches('/'))))
}

impl Ledger {
    pub fn read(folder: &Path) -> Result<Self> {
        let Stored { worlds: open } = documents::read_if_present(&folder.join(OPEN))?.unwrap_or_default();
        let incidents = documents::read_if_present(&folder.join(INCIDENTS))?.unwrap_or_default();
        Ok(Self { folder: Some(folder.to_owned()), open, incidents })
    }

    pub fn has_entries(folder: &Path) -> bool {
        [OPEN, INCIDENTS].iter().any(|name| folder.join(name).exists())
    }

    pub fn hold(&mut self, state: &SetupState) -> Result<()> {
        match self.open.iter_mut().find(|held| held.id == state.id) {
            Some(held) => held.clone_from(state),
            None => self.open.push(state.clone()),
        }
        self.save_open()
    }

    pub fn release(&mut self, state: &SetupState) -> Result<()> {
        let Some(position) = self.open.iter().position(|held| held.id == state.id) else { return Ok(()) };
        self.open.remove(position);
        self.save_open()
    }

    pub fn note_death(&mut self, after: Vec<String>) -> Result<()> {
        self.incidents.deaths.push(Death { after });
        self.save_incidents()
    }

    pub fn note_leftovers(&mut self, leftovers: Vec<String>) -> Result<()> {
        if leftovers.is_empty() {
            return Ok(());
        }
        self.incidents.leftovers.extend(leftovers);
        self.save_incidents()
    }

    /// Forgets the leftovers that the request `deletion` has deleted: on a second try, or with their parent.
    pub fn note_deleted(&mut self, deletion: &str) -> Result<()> {
        let before = self.incidents.leftovers.len();
        let is_same = |leftover: &str| leftover.strip_prefix(deletion) == Some(": no answer");
        self.incidents.leftovers.retain(|leftover| !is_same(leftover) && !is_below(leftover, deletion));
        if self.incidents.leftovers.len() < before { self.save_incidents() } else { Ok(()) }
    }

    fn save_open(&self) -> Result<()> {
        match self.folder.as_ref().map(|folder| folder.join(OPEN)) {
            Some(path) if !self.open.is_empty() => documents::write(&path, &serde_json::json!({"worlds": self.open})),
            Some(path) if path.exists() => Ok(std::fs::remove_file(path)?),
            _ => Ok(()),
        }
    }

    fn save_incidents(&self) -> Result<()> {
        self.folder.as_ref().map_or(Ok(()), |folder| documents::write(&folder.join(INCIDENTS), &self.incidents))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_of_format_1_is_still_read() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/execute/format-1");
        let ledger = Ledger::read(&folder).unwrap();
        let stored = |name| documents::read::<serde_json::Value>(&folder.join(name)).unwrap();
        assert_eq!(serde_json::json!(ledger.open), stored(OPEN)["worlds"]);
        assert_eq!(documents::stamped(&ledger.incidents).unwrap(), stored(INCIDENTS));
    }
}
