//! Roles: who judges, and what the task is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use assize_roles::internal::ROLES;

use crate::Error;
use crate::text::read_text;

/// The role of a case that names none.
pub const DEFAULT_ROLE: &str = "acceptability_judge";

const SOUL: &str = "soul.md";
const INSTRUCTIONS: &str = "instructions.md";
const LARGEST_PART_MIB: u64 = 1;

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    pub soul: String,
    pub instructions: String,
    /// Where it was found; `None` for a built-in role.
    pub folder: Option<PathBuf>,
}

/// The folders that are searched, in order, before the built-in roles. The default searches none.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    folders: Vec<PathBuf>,
}

impl Roles {
    /// Searches `<root>/roles`, then `<home>/.config/assize/roles`. Reads nothing yet.
    pub fn new(root: &Path, home: Option<&Path>) -> Self {
        let personal = home.map(|home| home.join(".config/assize/roles"));
        Self { folders: [root.join("roles")].into_iter().chain(personal).collect() }
    }

    /// The first role of this name. Half a role is an error, and not a reason to fall back on the next.
    pub fn find(&self, name: &str) -> Result<Role, Error> {
        let is_folder_name = !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', ':']);
        let mut folders = self.folders.iter().map(|folder| folder.join(name));
        if is_folder_name && let Some(folder) = folders.find(|folder| is_role(folder)) {
            let (soul, instructions) = (read_part(&folder, SOUL)?, read_part(&folder, INSTRUCTIONS)?);
            return Ok(Role { name: name.to_owned(), soul, instructions, folder: Some(folder) });
        }
        let Some(role) = ROLES.iter().find(|role| role.name == name) else {
            return Err(Error::new(format!("unknown role `{name}`: the roles are {}", self.names().join(", "))));
        };
        let (soul, instructions) = (role.soul.trim().to_owned(), role.instructions.trim().to_owned());
        Ok(Role { name: name.to_owned(), soul, instructions, folder: None })
    }

    /// The name of every role, sorted.
    pub fn names(&self) -> Vec<String> {
        let found = self.folders.iter().flat_map(|folder| entries(folder)).filter(|path| is_role(path));
        let found = found.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let built_in = ROLES.iter().map(|role| role.name.to_owned());
        found.filter(|name| !name.starts_with('.')).chain(built_in).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Ignores letter case, so that `SOUL.md` means the same on every file system.
fn part(folder: &Path, file: &str) -> Option<PathBuf> {
    entries(folder).filter(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(file))).max()
}

/// Other tools keep a `roles/` folder too, so only a sub-folder with one of our files counts.
fn is_role(folder: &Path) -> bool {
    part(folder, SOUL).or_else(|| part(folder, INSTRUCTIONS)).is_some()
}

fn read_part(folder: &Path, file: &str) -> Result<String, Error> {
    let Some(path) = part(folder, file) else {
        let folder = folder.display();
        return Err(Error::new(format!("the role in {folder} has no {file}: a role needs {SOUL} and {INSTRUCTIONS}")));
    };
    match read_text(&path, LARGEST_PART_MIB).map_err(Error::new)?.trim() {
        "" => Err(Error::new(format!("{} is empty", path.display()))),
        text => Ok(text.to_owned()),
    }
}
