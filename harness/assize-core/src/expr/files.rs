//! `file(path)` and `tree(path)`.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use assize_base::sys;
use assize_base::text::{self, Legacy, MIB};
use minijinja::{Error, State, Value};

use super::builtins::with_context;
use super::scope::Context;
use super::{Ambiguous, EvalErrorKind, Scope, object, parse_json};
use crate::diagnostic::suggest;

const FIELDS: [&str; 5] = ["text", "json", "size", "mode", "sha256"];

/// `file(path).field`, or without a field all that can be told of the file.
///
/// With `has_subfield`, a missing file is a failure: `file('a').json.error` must not look absent because `a` is.
pub fn file(
    state: &State<'_, '_>,
    path: &str,
    field: Option<&str>,
    has_subfield: Option<bool>,
) -> Result<Value, Error> {
    look_up(state, path, "file", |scope, full, found| match (found, field) {
        (None, Some(_)) if has_subfield == Some(true) => Err("there is no such file".into()),
        (None, _) => Ok(Value::UNDEFINED),
        (Some(found), Some(field)) if has_subfield == Some(true) => read_field(scope, full, &found, field),
        (Some(found), Some(field)) => read_field(scope, full, &found, field).and_then(Ambiguous::refuse),
        (Some(found), None) => {
            // A check such as `exists` shouldn't cost the reading of a large file.
            let wanted = FIELDS.into_iter().filter(|field| found.len() <= MIB || matches!(*field, "size" | "mode"));
            let file = object(wanted.filter_map(|field| Some((field, read_field(scope, full, &found, field).ok()?))));
            // A repeated key in its `json` leaves the file's other fields usable.
            Ok(Ambiguous::inside(&file).clone())
        }
    })
}

/// The paths of the files below a folder, sorted. A link counts as a file, and isn't followed.
pub fn tree(state: &State<'_, '_>, path: &str) -> Result<Value, Error> {
    const MOST_ENTRIES: usize = 500_000;
    look_up(state, path, "folder", |_, root, found| {
        if found.is_none() {
            return Ok(Value::UNDEFINED);
        }
        let (mut files, mut folders, mut seen) = (Vec::new(), vec![String::new()], 0);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder)).map_err(|error| error.to_string())? {
                let (name, kind) = entry
                    .and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))
                    .map_err(|error| error.to_string())?;
                let name = name.to_str().ok_or_else(|| format!("the name {name:?} in it isn't UTF-8"))?;
                if kind.is_dir() {
                    folders.push(format!("{folder}{name}/"))
                } else {
                    files.push(format!("{folder}{name}"))
                }
                seen += 1;
                if seen > MOST_ENTRIES {
                    return Err(format!("it holds more than {MOST_ENTRIES} files and folders"));
                }
            }
        }
        files.sort();
        Ok(files.into())
    })
}

/// Gives `read` the full path, and its metadata unless nothing is there.
fn look_up(
    state: &State<'_, '_>,
    path: &str,
    noun: &str,
    read: impl FnOnce(&Scope, &Path, Option<Metadata>) -> Result<Value, String>,
) -> Result<Value, Error> {
    with_context(state, |scope| {
        let full = scope.cwd().map_err(|error| (error.kind, error.message))?.join(path);
        let invalid = |cause: String| (EvalErrorKind::Invalid, format!("can't read {}: {cause}", full.display()));
        // A link that leads nowhere is still there.
        let found = match fs::metadata(&full).or_else(|_| fs::symlink_metadata(&full)) {
            Ok(found) => Some(found),
            // Such a path is almost never there, so a check of its absence couldn't fail.
            Err(_) if path.contains("${") || path.contains('*') || path.starts_with("~/") => {
                return Err(invalid(
                    "`${...}`, `*` and `~` mean nothing in this path: join text with `~`, or filter a `tree`".into(),
                ));
            }
            Err(error) if is_absence(&error) => None,
            Err(error) => return Err(invalid(error.to_string())),
        };
        if let (None, Some(context)) = (&found, Context::of(state)) {
            context.missing_file.get_or_init(|| format!("there is no {noun} {}", full.display()));
        }
        read(scope, &full, found).map_err(invalid)
    })
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn read_field(scope: &Scope, path: &Path, found: &Metadata, field: &str) -> Result<Value, String> {
    let bytes =
        || text::read_bytes(path, scope.host.project.settings.limits.file_mib).map_err(|error| error.to_string());
    match field {
        _ if !FIELDS.contains(&field) => {
            Err(format!("a file has no `{field}`; {}", suggest(field, FIELDS).unwrap_or_default()))
        }
        // In octal digits, as `write` and chmod take it.
        "mode" => Ok(format!("{:o}", sys::mode(found)).parse::<u32>().unwrap_or_default().into()),
        _ if !found.is_file() => Err(format!("it is no regular file, so it has no `{field}`")),
        "size" => Ok(found.len().into()),
        "sha256" => Ok(text::sha256(&bytes()?).into()),
        "json" => {
            let text = text::decode(&bytes()?, Legacy::Refuse).map_err(|error| error.to_string())?;
            parse_json(&text).map_err(|error| format!("it isn't JSON: {error}"))
        }
        _ => {
            let bytes = bytes()?;
            Ok(text::decode(&bytes, Legacy::Refuse).map_or_else(|_| super::from_bytes(&bytes), Value::from))
        }
    }
}
