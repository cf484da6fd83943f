//! Expressions and templates: minijinja's language, under our rule that a missing value never passes for a value.

mod builtins;
mod codecs;
mod files;
mod filters;
mod headers;
mod inbox;
mod json;
mod likeness;
#[cfg_attr(not(feature = "markup"), path = "markup/off.rs")]
mod markup;
mod membership;
pub mod number;
mod operators;
mod query;
mod readings;
mod render;
mod scan;
mod scope;
mod size;
mod template;
mod time;
mod token;
mod value;
mod words;

use std::fmt;
use std::sync::Arc;

pub use minijinja::Value;

pub use self::builtins::{regex, uuid};
pub use self::codecs::form_fields;
pub use self::headers::{Headers, separate_values};
pub use self::inbox::Inbox;
pub use self::json::{indented_json, json_text, parse_exact_json, parse_json, parse_written_json};
pub use self::likeness::{equal, has_text, is_equal, is_one_of, read_as_data, scalar_hash, search_text};
pub use self::membership::{Index, has_item};
pub use self::query::{NOTHING_MATCHED, NoMatch, parse_jsonpath};
pub use self::readings::Readings;
pub use self::scan::Path;
pub use self::scope::{ADDED_FIELDS, BUILT_IN_NAMES, Fields, Host, MustStop, Scope, Vars};
use self::size::{Size, Unusable};
pub use self::template::{Piece, Template, Tree, split_pieces};
pub use self::token::{is_identifier, tokens};
pub use self::value::{
    Ambiguous, bytes_of, child, children, describe, fields, from_bytes, from_json, is_binary, is_list, is_object,
    items, iterate, list, not_text, object, to_exact_text, to_json, to_rounded_json, to_text, to_texts,
};
pub use self::words::{quote_word, split_words};
use crate::diagnostic::did_you_mean;
use crate::source::Place;

/// What is wrong with the text of an expression or template.
#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub message: String,
    pub help: Option<String>,
}

impl SyntaxError {
    pub fn new(message: impl Into<String>, help: impl Into<Option<String>>) -> Self {
        Self { message: message.into(), help: help.into() }
    }
}

/// Why an expression has no value.
#[derive(Clone, Debug)]
pub struct EvalError {
    pub kind: EvalErrorKind,
    pub message: String,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvalErrorKind {
    /// It uses something undefined.
    Missing,
    /// The machine lacks something, such as a variable of `env`. The product isn't to blame.
    Environment,
    Invalid,
    /// It was still running at its step's timeout.
    TimedOut,
    /// It was still running on Ctrl-C.
    Cancelled,
}

/// An expression's code, shared by every place that spells it the same way.
#[derive(Debug)]
pub struct Compiled {
    text: String,
    paths: Vec<Path>,
    has_filters: bool,
    is_query: bool,
    /// If the expression is only a number such as `3.10`: that number with its spelling.
    numeral: Option<Value>,
    /// If the expression reads a file: the hidden variable in which an undo keeps its value.
    bound_as: Option<Arc<str>>,
    /// `None` for a bare path such as `json.items[0]`, which needs no interpreter.
    program: Option<minijinja::Expression<'static, 'static>>,
}

impl Compiled {
    pub fn new(text: &str) -> Result<Arc<Self>, SyntaxError> {
        let scanned = scan::scan(text)?;
        let program = (!scanned.is_bare_path).then(|| builtins::compile(text, scanned.strict)).transpose()?;
        let reads_a_file =
            text.contains("read(") || text.contains("render(") || (text.contains("file(") && text.contains(")."));
        let bound_as = reads_a_file.then(|| format!("${{{}}}", text.trim()).into());
        Ok(Arc::new(Self {
            bound_as,
            text: text.trim().into(),
            paths: scanned.paths,
            has_filters: scanned.has_filters,
            is_query: scanned.is_query,
            numeral: number::as_written(text.trim()).filter(|number| number::Numeral::of(number).is_some()),
            program,
        }))
    }
}

#[derive(Clone)]
pub struct Expr {
    pub code: Arc<Compiled>,
    pub place: Place,
}

impl Expr {
    pub fn text(&self) -> &str {
        &self.code.text
    }

    /// The variables that it reads, each with the fields that follow.
    pub fn paths(&self) -> &[Path] {
        &self.code.paths
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.paths().iter().any(|path| path.root == variable)
    }

    /// The value, which must be defined.
    pub fn value(&self, scope: &Scope) -> Result<Value, EvalError> {
        self.usable(self.evaluate(scope)?, scope)
    }

    /// Whether it ends in a search such as `jsonpath` or `selectattr`, whose list is empty when nothing matched.
    pub fn is_query(&self) -> bool {
        self.code.is_query
    }

    /// The value, or `None` if a key that it looks up is absent.
    pub fn lookup(&self, scope: &Scope) -> Result<Option<Value>, EvalError> {
        // If the variable that holds a key is itself missing, nothing was looked up.
        let absent =
            || match self.paths().iter().skip(1).filter(|_| self.is_indexing()).find_map(|key| explain(key, scope)) {
                Some((kind, message)) => Err(self.error(kind, message)),
                None => Ok(None),
            };
        match self.evaluate(scope) {
            Ok(value) if value.is_undefined() => absent(),
            Ok(value) => self.usable(value, scope).map(Some),
            Err(error) if error.kind == EvalErrorKind::Missing && !self.code.has_filters && self.is_indexing() => {
                absent()
            }
            Err(error) => Err(error),
        }
    }

    /// If the expression reads a file: the variable under which its present value can be kept for later.
    pub fn bound_as(&self) -> Option<&Arc<str>> {
        self.code.bound_as.as_ref()
    }

    /// As a condition, in which undefined is false.
    pub fn holds(&self, scope: &Scope) -> Result<bool, EvalError> {
        self.evaluate(scope).map(|value| value.is_true())
    }

    pub fn error(&self, kind: EvalErrorKind, message: impl Into<String>) -> EvalError {
        EvalError { kind, message: message.into(), place: self.place.clone() }
    }

    /// Says which part of the expression is undefined.
    pub fn missing(&self, scope: &Scope) -> EvalError {
        let (tested, used): (Vec<_>, Vec<_>) = self.paths().iter().partition(|path| path.tested);
        let explained = used.into_iter().chain(tested).find_map(|path| explain(path, scope));
        let explained = explained.or_else(|| Some((EvalErrorKind::Missing, self.missing_file(scope)?)));
        let (kind, message) =
            explained.unwrap_or_else(|| (EvalErrorKind::Missing, format!("`{}` uses an undefined value", self.text())));
        let arrivals = inbox::summary(self, scope).map(|summary| format!("; {summary}"));
        self.error(kind, message + &arrivals.unwrap_or_default())
    }

    /// Only a computed value can be too large or hide an undefined one, so stored data needn't be walked.
    fn usable(&self, value: Value, scope: &Scope) -> Result<Value, EvalError> {
        if self.code.program.is_none() && !value.is_undefined() {
            return Ok(value);
        }
        match Size::limit_of(&scope.host.project).measure(&value) {
            Ok(_) => Ok(value),
            Err(Unusable::Undefined) => Err(self.missing(scope)),
            Err(Unusable::Because(reason)) => Err(self.invalid(&reason)),
        }
    }

    fn invalid(&self, cause: &str) -> EvalError {
        self.error(EvalErrorKind::Invalid, format!("`{}` can't be evaluated: {cause}", self.text()))
    }

    /// Whether it has nothing but look-ups, like `json.items[index].name`.
    fn is_indexing(&self) -> bool {
        self.text().chars().all(|c| c.is_alphanumeric() || "_.[]'\"".contains(c))
    }

    /// Says which file or folder the expression doesn't find, if any.
    fn missing_file(&self, scope: &Scope) -> Option<String> {
        let program =
            self.code.program.as_ref().filter(|_| ["file(", "tree("].iter().any(|call| self.text().contains(call)))?;
        let context = Arc::new(scope::Context::new(scope.clone()));
        let _ = program.eval(Value::from_dyn_object(context.clone()));
        context.missing_file.get().cloned()
    }

    fn evaluate(&self, scope: &Scope) -> Result<Value, EvalError> {
        if let Some(numeral) = &self.code.numeral {
            return Ok(numeral.clone());
        }
        let Some(program) = &self.code.program else {
            let path = &self.code.paths[0];
            let root = scope.get(&path.root).map_err(|(kind, message)| self.error(kind, message))?;
            return Ambiguous::refuse(value::dig(root, &path.keys)).map_err(|reason| self.invalid(&reason));
        };
        if let Some(bound) = self.bound_as().and_then(|name| scope.vars.get(name)) {
            return Ok(bound.clone());
        }
        let context = Arc::new(scope::Context::new(scope.clone()));
        let outcome = program.eval(Value::from_dyn_object(context.clone()));
        // Output that can't be read fails the whole expression, even behind `default` or `is defined`.
        if let Some((kind, message)) = context.take_fault() {
            return Err(self.error(kind, message));
        }
        if let Some(reason) = outcome.as_ref().ok().and_then(Ambiguous::reason) {
            return Err(self.invalid(&reason));
        }
        let outcome = outcome.map(|value| if self.is_query() { NoMatch::if_empty(value) } else { value });
        outcome.map_err(|error| match error.kind() {
            minijinja::ErrorKind::UndefinedError => self.missing(scope),
            _ => match self.paths().iter().filter(|path| !path.tested).find_map(|path| explain(path, scope)) {
                Some((kind, message)) if error.detail().is_some_and(|detail| detail.contains("undefined")) => {
                    self.error(kind, message)
                }
                _ => self.invalid(&error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)),
            },
        })
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// Says which key of `path` is the first that doesn't exist, if any.
fn explain(path: &Path, scope: &Scope) -> Option<(EvalErrorKind, String)> {
    let mut value = scope.get(&path.root).ok()?;
    if value.is_undefined() {
        return Some((EvalErrorKind::Missing, format!("`{}` has no value", path.root)));
    }
    for (depth, key) in path.keys.iter().enumerate() {
        let next = value::dig(value.clone(), std::slice::from_ref(key));
        if !next.is_undefined() {
            value = next;
            continue;
        }
        if scope::is_environment(&value) {
            return Some((EvalErrorKind::Environment, format!("the environment variable `{key}` is unset or empty")));
        }
        let (parent, value) = (path.spell(depth), Ambiguous::inside(&value).clone());
        let why = match (fields(&value), items(&value)) {
            (Some(fields), _) => {
                let names = fields.map(|(name, _)| name.to_string());
                let hint = did_you_mean(&key.to_string(), names).map(|hint| format!("; {hint}")).unwrap_or_default();
                format!("`{parent}` has no `{key}`{hint}")
            }
            (_, Some(items)) => format!("`{parent}` is a list of {}", assize_base::text::count(items.len(), "item")),
            _ => format!("`{parent}` is {}", value::describe(&value)),
        };
        return Some((EvalErrorKind::Missing, format!("`{}` is missing: {why}", path.spell(path.keys.len()))));
    }
    None
}

#[cfg(test)]
pub mod tests;
