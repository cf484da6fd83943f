//! Finding transcripts, and the `.in` and `.out` folders beside them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use assize_base::sys;

use crate::expr;

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?'])
}

/// The files that `pattern` names from `base`, sorted. It may have `*`, `?` and `**`, which skip hidden names.
pub fn matching(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![base.to_owned()];
    for part in Path::new(pattern) {
        let part = part.to_string_lossy();
        if part == "**" {
            let mut next = 0;
            while let Some(folder) = found.get(next) {
                let inner = visible_in(folder).filter(|path| path.is_dir() && !path.is_symlink()).collect::<Vec<_>>();
                found.extend(inner);
                next += 1;
            }
        } else if is_glob(&part) {
            let regex = format!("^{}$", regex::escape(&part).replace(r"\*", ".*").replace(r"\?", "."));
            let Ok(regex) = expr::regex(&regex) else { return Vec::new() };
            found = found.iter().flat_map(|folder| visible_in(folder)).collect();
            found.retain(|path| regex.is_match(&path.file_name().unwrap_or_default().to_string_lossy()));
        } else {
            found = found.iter().map(|folder| folder.join(&*part)).collect();
        }
    }
    found.retain(|path| path.is_file());
    found.sort();
    found.dedup();
    found
}

fn visible_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path())
}

/// Everything below `root` as paths from it, folders before their content. `.keep` only makes git keep its folder.
pub fn entries(root: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(path.clone());
            }
            if entry.file_name() != ".keep" {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

/// Copies a file, a link or an empty folder. A file keeps its time, so that a change to it shows.
pub fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(from)?;
    if metadata.is_dir() {
        fs::create_dir_all(to)
    } else if metadata.is_symlink() {
        sys::link(&fs::read_link(from)?, to)
    } else {
        sys::refuse_pipe(from)?;
        fs::copy(from, to)?;
        File::open(to)?.set_modified(metadata.modified()?)
    }
}

/// What is at `path`, in words that are equal where two entries are, apart from a file's content.
pub fn describe(path: &Path) -> String {
    match (fs::symlink_metadata(path), fs::read_link(path)) {
        (_, Ok(target)) => format!("a link to {}", target.display()),
        (Ok(metadata), _) if metadata.is_dir() => "a folder".into(),
        (Ok(metadata), _) if metadata.is_file() => "a file".into(),
        (Ok(_), _) => "a special file".into(),
        (Err(_), _) => "nothing".into(),
    }
}
