//! Reads and writes mining's JSON documents.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use assize_base::text::sha256;
use assize_core::{FORMAT, StoreError, read_json, replace_file};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A part of the work that was skipped or done in a simpler way, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub what: String,
    pub reason: String,
}

impl Fallback {
    pub fn new(what: impl Into<String>, reason: impl std::fmt::Display) -> Self {
        Self { what: what.into(), reason: format!("{reason:#}") }
    }
}

impl std::fmt::Display for Fallback {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.what, self.reason)
    }
}

/// Replaces a file atomically, so that a kill leaves the old one or the new.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(StoreError::io("create the folder of", path))?;
    Ok(replace_file(path, |out| out.write_all(text.as_bytes()))?)
}

/// The document with its `format`. It must serialise as an object.
pub fn stamped(document: &impl Serialize) -> Result<Value> {
    let mut value = serde_json::to_value(document)?;
    value["format"] = FORMAT.into();
    Ok(value)
}

pub fn write(path: &Path, document: &impl Serialize) -> Result<()> {
    write_text(path, &format!("{:#}\n", stamped(document)?))
}

/// Adds the checksum of all the rest, under the key `passport`.
pub fn write_with_checksum(path: &Path, document: &impl Serialize) -> Result<()> {
    // Hashed as it will be read back, since a float may not read back as the one written.
    let mut value = stamped(document)?;
    value["passport"] = checksum(&serde_json::from_str(&value.to_string())?);
    write(path, &value)
}

fn checksum(document: &Value) -> Value {
    json!({"algorithm": "sha256", "hash": sha256(document.to_string().as_bytes())})
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(read_json(path)?)
}

pub fn read_if_present<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    path.exists().then(|| read(path)).transpose()
}

/// Whether a document of [`write_with_checksum`] has been changed since.
pub fn is_edited(mut document: Value) -> bool {
    let claimed = document.as_object_mut().and_then(|keys| keys.remove("passport"));
    claimed != Some(checksum(&document))
}

/// Refuses to let a newer format be overwritten.
pub fn ensure_not_newer(path: &Path) -> Result<()> {
    match read_json::<serde::de::IgnoredAny>(path) {
        Err(error @ StoreError::Newer { .. }) => Err(error.into()),
        _ => Ok(()),
    }
}
