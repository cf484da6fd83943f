//! In place of the shared database, in a build without the `sql` feature. None can be opened.

use super::RunInfo;
use super::feedback::Tracker;
use crate::files::StoreError;
use crate::record::CaseRecord;
use crate::secrets::Masker;

#[derive(Debug)]
pub enum Database {}

impl Database {
    pub async fn connect(_: &str, _: Masker) -> Result<Self, StoreError> {
        Err(StoreError::Other(
            "EVAL_DATABASE_URL needs a feature that this build lacks: `cargo add --dev assize --features sql`".into(),
        ))
    }

    pub async fn runs(&mut self, _: usize, _: &dyn Fn(&RunInfo) -> bool) -> Result<Vec<RunInfo>, StoreError> {
        match *self {}
    }

    pub async fn run_ids(&mut self) -> Result<Vec<String>, StoreError> {
        match *self {}
    }

    pub async fn run(&mut self, _: &str) -> Result<Option<(RunInfo, Vec<CaseRecord>)>, StoreError> {
        match *self {}
    }

    pub async fn upload(&mut self, _: &RunInfo, _: &[CaseRecord], _: bool) -> Result<Tracker, StoreError> {
        match *self {}
    }

    pub async fn change_findings(&mut self, _: &dyn Fn(&mut Tracker)) -> Result<Tracker, StoreError> {
        match *self {}
    }
}
