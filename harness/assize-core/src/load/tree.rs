//! Walks the project's files, from the outermost layer of definitions to the case files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use assize_base::text::{self, Legacy};

use super::case::Inherited;
use super::definitions::Definitions;
use super::names::{self, is_within};
use super::reader::{Loader, Reader};
use super::schema::TOP_LEVEL_KEYS;
use crate::diagnostic::{Diagnostic, suggest};
use crate::model::Case;
use crate::source::Source;
use crate::yaml::{self, Content, Node};

pub enum Target<'t> {
    All,
    /// Only the files in which these cases could be.
    Named(&'t [String]),
    /// Loads no cases, and calls the function with the definitions that the file at this path can see.
    File(&'t str, &'t mut dyn FnMut(&mut Loader<'_>, &Definitions<'_>)),
}

pub struct Walk<'p, 't> {
    pub loader: Loader<'p>,
    pub cases: Vec<Case>,
    target: Target<'t>,
    /// The folders being walked, with links resolved.
    ancestors: Vec<PathBuf>,
}

impl<'p, 't> Walk<'p, 't> {
    pub fn new(loader: Loader<'p>, target: Target<'t>) -> Self {
        Self { loader, cases: Vec::new(), target, ancestors: Vec::new() }
    }

    pub fn project(&mut self) {
        let root = &self.loader.project.root;
        let folder = root.join("fixtures");
        let entries = if folder.is_dir() { self.entries(&folder) } else { Vec::new() };
        let files = entries.iter().filter(|(path, is_folder)| !is_folder && is_yaml(path) && !is_hidden(path));
        let sources: Vec<_> = files.filter_map(|(path, _)| self.read(path)).collect();
        self.layer(&sources, None, None, &Inherited::default(), &|walk, definitions, defaults| {
            walk.folder(&root.join("cases"), "", definitions, defaults);
        });
    }

    fn folder(&mut self, folder: &Path, module: &str, outer: &Definitions<'_>, defaults: &Inherited) {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        if self.ancestors.contains(&real) {
            let message = format!("{} links back to a folder above it", self.loader.project.relative(folder));
            return self.loader.errors.push(Diagnostic::new(message));
        }
        self.ancestors.push(real);
        let entries = self.entries(folder);
        // Some editors add `.txt` to a name, and some file managers hide it.
        let has_txt = |path: &Path| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("txt")) && is_yaml(&path.with_extension(""))
        };
        for (path, _) in entries.iter().filter(|(path, _)| has_txt(path)) {
            let message = format!("{} isn't read, because its name ends in `.txt`", self.loader.project.relative(path));
            self.loader.warnings.push(Diagnostic::new(message));
        }
        let is_suite =
            |path: &Path| is_yaml(path) && path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("_suite"));
        let suites: Vec<_> =
            entries.iter().filter(|(path, _)| is_suite(path)).filter_map(|(path, _)| self.read(path)).collect();
        self.layer(&suites, None, Some(outer), defaults, &|walk, definitions, defaults| {
            let visible = entries.iter().filter(|(path, is_folder)| !is_hidden(path) && (*is_folder || is_yaml(path)));
            for (path, is_folder) in visible {
                let name = if *is_folder { path.file_name() } else { path.file_stem() };
                let name = names::segment(&name.unwrap_or_default().to_string_lossy());
                let module = if module.is_empty() { name } else { format!("{module}::{name}") };
                if !walk.wants(path, &module) {
                    continue;
                }
                if *is_folder {
                    walk.folder(path, &module, definitions, defaults);
                } else if let Some(source) = walk.read(path) {
                    walk.layer(&[source], Some(&module), Some(definitions), defaults, &|_, _, _| {});
                }
            }
        });
        self.ancestors.pop();
    }

    fn wants(&self, path: &Path, module: &str) -> bool {
        match &self.target {
            Target::All => true,
            Target::Named(names) => names.iter().any(|name| is_within(name, module)),
            Target::File(wanted, _) => Path::new(wanted).starts_with(self.loader.project.relative(path)),
        }
    }

    /// Reads the files of one layer, with their cases if `module` is given. Then calls `within` for the layers below.
    fn layer(
        &mut self,
        sources: &[Arc<Source>],
        module: Option<&str>,
        outer: Option<&Definitions<'_>>,
        defaults: &Inherited,
        within: &dyn Fn(&mut Self, &Definitions<'_>, &Inherited),
    ) {
        let errors_before = self.loader.errors.len();
        let mut parsed: Vec<_> =
            sources.iter().filter_map(|source| Some((source, self.parse(source, module.is_some())?))).collect();
        let sections: Vec<_> = parsed.iter_mut().map(|(_, document)| document.remove("cases")).collect();
        let documents: Vec<_> = parsed.iter().map(|(source, document)| (*source, document)).collect();
        let has_gaps = documents.len() < sources.len() && self.loader.errors.len() > errors_before;
        let definitions = Definitions::new(&mut self.loader, outer, &documents, has_gaps);
        let mut defaults = defaults.clone();
        for ((source, document), cases) in documents.into_iter().zip(sections) {
            if let Target::File(path, visit) = &mut self.target {
                if source.path == *path {
                    visit(&mut self.loader, &definitions);
                }
                continue;
            }
            let mut reader = Reader::new(&mut self.loader, &definitions, source);
            defaults = reader.defaults(document, defaults);
            let Some((module, cases)) = module.zip(cases.filter(|cases| !cases.is_null())) else { continue };
            let Content::Map(entries) = cases.content else {
                reader.expected::<()>(&cases, "a map from names to cases");
                continue;
            };
            // Each case's YAML is freed once it is read, so that a large file isn't in memory in both forms.
            for (key, body) in entries {
                self.cases.extend(reader.cases(module, &key, &body, &defaults).into_iter().flatten());
            }
        }
        within(self, &definitions, &defaults);
    }

    fn parse<'s>(&mut self, source: &'s Arc<Source>, may_have_cases: bool) -> Option<Node<'s>> {
        let (limits, errors) = (self.loader.project.settings.limits, &mut self.loader.errors);
        let document =
            yaml::parse(source, yaml::Limits { depth: limits.depth, alias_values: limits.alias_values }, errors)?;
        super::warnings::cut_values(source, &document, &mut self.loader.warnings);
        let Some(entries) = document.map() else {
            let message = format!("expected a map with keys such as `cases`, found {}", document.describe());
            errors.push(Diagnostic::at(source.place(document.span), message));
            return None;
        };
        for (key, _) in entries {
            let error = |message: String| Diagnostic::at(source.place(key.span), message);
            match key.key() {
                "cases" if !may_have_cases => {
                    let help = "move them to a case file under cases/".to_owned();
                    errors.push(error("cases here would never run".into()).help(help));
                }
                name if name.starts_with("x-") || TOP_LEVEL_KEYS.iter().any(|key| key.name == name) => {}
                name => {
                    errors.push(error(format!("unknown top-level key `{name}`")).help(suggest(name, TOP_LEVEL_KEYS)))
                }
            }
        }
        Some(document)
    }

    fn read(&mut self, path: &Path) -> Option<Arc<Source>> {
        let project = self.loader.project;
        let shown = project.relative(path);
        let read = text::read(path, project.settings.limits.file_mib, Legacy::Refuse);
        let read =
            read.map_err(|error| self.loader.errors.push(Diagnostic::new(format!("can't read {shown}: {error}"))));
        Some(Source::new(shown, text::unify_newlines(read.ok()?)))
    }

    /// Sorted, each with whether it is a folder.
    fn entries(&mut self, folder: &Path) -> Vec<(PathBuf, bool)> {
        let describe = |entry: std::io::Result<std::fs::DirEntry>| {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
            Ok((path, is_folder))
        };
        let listed: std::io::Result<Vec<_>> =
            std::fs::read_dir(folder).and_then(|entries| entries.map(describe).collect());
        let mut entries = listed.unwrap_or_else(|error| {
            let shown = self.loader.project.relative(folder);
            self.loader.errors.push(Diagnostic::new(format!("can't list {shown}: {error}")));
            Vec::new()
        });
        entries.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        entries
    }
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml"))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes().first(), Some(b'_' | b'.')))
}
