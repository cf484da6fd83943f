//! From files to cases. Every mistake is found before anything runs.

mod audit;
mod case;
mod check;
mod control;
mod definitions;
mod examples;
mod inline_examples;
pub(crate) mod keys;
mod knowledge;
mod labelled;
mod lint;
mod markers;
mod matrix;
mod names;
pub(crate) mod reader;
mod schema;
mod settings;
mod step;
mod table;
mod tree;
mod value;
mod vars;
mod warnings;

use std::sync::Arc;

use self::definitions::Definitions;
pub use self::labelled::labelled_set;
pub use self::lint::Lint;
pub use self::names::is_within;
use self::reader::Loader;
pub use self::reader::{Reader, one_or_many};
pub use self::schema::case_file_schema;
use self::tree::{Target, Walk};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::{Case, Defaults, Fixture, Step, known_markers};
use crate::project::Project;
use crate::readiness::Requirement;
use crate::source::Source;
use crate::yaml;

/// Cases that have loaded.
#[derive(Debug)]
pub struct Suite {
    /// In the order of their files.
    pub cases: Vec<Case>,
    pub warnings: Option<Diagnostics>,
}

/// Every case of the project, for a command that doesn't show warnings.
pub fn load_all(project: &Project) -> Result<Vec<Case>, Diagnostics> {
    load_suite(project, None).map(|suite| suite.cases)
}

/// Loads every case file, or only those in which cases with these whole `names` could be.
pub fn load_suite(project: &Project, names: Option<&[String]>) -> Result<Suite, Diagnostics> {
    if !project.root.join("cases").is_dir() {
        let message = format!("there is no `cases` folder in {}", project.root.display());
        return Err(Diagnostic::new(message).help("`assize init` creates one".to_owned()).into());
    }
    let mut walk = Walk::new(Loader::new(project), names.map_or(Target::All, Target::Named));
    walk.project();
    lint::take_warnings(&mut walk.loader);
    if names.is_none() {
        lint::uncalled_actions(&mut walk.loader);
    }
    names::find_clashes(&walk.cases, &known_markers(&project.settings), &mut walk.loader.errors);
    Diagnostics::unless_empty(walk.loader.errors)?;
    Ok(Suite { cases: walk.cases, warnings: Diagnostics::warnings(walk.loader.warnings) })
}

/// The task's id and requirements in `text`, which is JSON or YAML.
pub fn load_task(project: &Project, path: &str, text: String) -> Result<(String, Vec<Requirement>), Diagnostics> {
    let (source, mut loader) = (Source::new(path, assize_base::text::unify_newlines(text)), Loader::new(project));
    let document = yaml::parse(&source, yaml::Limits::default(), &mut loader.errors);
    let task = document.and_then(|task| Reader::new(&mut loader, &Definitions::default(), &source).task(&task));
    Diagnostics::unless_empty(loader.errors)?;
    task.ok_or_else(|| Diagnostic::new(format!("{path} is empty")).into())
}

/// Steps from the journal, ready to run again.
#[derive(Debug)]
pub struct Restored {
    pub steps: Vec<Step>,
    pub defaults: Defaults,
}

/// Reads journalled steps and layers of defaults, with the actions that the file at `path` can see today.
pub fn restore_steps(project: &Project, path: &str, steps: &str, layers: &[String]) -> Result<Restored, Diagnostics> {
    let source = Source::new(format!("journal of {path}"), format!("[{steps}, [{}]]", layers.join(", ")));
    let read = |reader: &mut Reader<'_, '_, '_>| {
        let document = yaml::parse(&source, yaml::Limits::default(), &mut reader.loader.errors)?;
        let [steps, layers] = document.list()? else { return None };
        let layers = layers.list()?.iter();
        let defaults = layers.fold(Defaults::default(), |outer, layer| outer.under(&reader.settings(layer, true)));
        Some(Restored { steps: reader.steps(steps)?, defaults })
    };
    // Most undos call no action, and then it doesn't matter what has become of their file.
    let mut alone = Loader::new(project);
    let restored = read(&mut Reader::new(&mut alone, &Definitions::default(), &source));
    restored.filter(|_| alone.errors.is_empty()).map_or_else(|| within(project, path, &source, read), Ok)
}

/// The fixture `name`, as the file at `path` defines it today.
pub fn restore_fixture(project: &Project, path: &str, name: &str) -> Result<Arc<Fixture>, Diagnostics> {
    let source = Source::new(format!("journal of {path}"), name);
    within(project, path, &source, |reader| {
        reader.definitions.find(reader.loader, name, &source.place((0..name.len()).into()))
    })
}

fn within<T>(
    project: &Project,
    path: &str,
    source: &Arc<Source>,
    read: impl Fn(&mut Reader<'_, '_, '_>) -> Option<T>,
) -> Result<T, Diagnostics> {
    let mut found = None;
    let mut visit = |loader: &mut Loader<'_>, definitions: &Definitions<'_>| {
        found = read(&mut Reader::new(loader, definitions, source));
    };
    let mut walk = Walk::new(Loader::new(project), Target::File(path, &mut visit));
    walk.project();
    Diagnostics::unless_empty(walk.loader.errors)?;
    found.ok_or_else(|| Diagnostic::new(format!("{path} is gone")).into())
}
