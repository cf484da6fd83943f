//! Evaluates `expect`. A check that can't be evaluated fails, and so does one that could be read in two ways.

mod compare;
mod diff;
mod ignore_case;
mod includes;
mod similar;
mod snapshot;
mod snapshot_redact;
mod snapshot_unused;

use std::cell::Cell;
use std::collections::HashSet;

use serde_json::Value as Json;

use self::compare::Operand;
pub use self::diff::Diff;
use self::similar::Similar;
pub use self::similar::texts_to_embed;
pub use self::snapshot::{Snapshots, snapshot_text};
pub use self::snapshot_redact::Redactions;
pub use self::snapshot_unused::unused_snapshots;
use crate::expr::{self, EvalError, EvalErrorKind, Scope, Value};
use crate::model::{Check, Comparison, Matcher, Schema, SchemaSource, Test};
use crate::source::Place;

/// The outcome of one matcher. Nothing in it is masked or cut yet.
#[derive(Debug)]
pub struct Checked {
    pub subject: String,
    pub expected: String,
    pub failure: Option<Box<Failure>>,
}

#[derive(Debug)]
pub struct Failure {
    pub place: Place,
    /// `None` if there is no value.
    pub actual: Option<String>,
    pub note: Option<String>,
    /// Expected and actual as lines, where a diff would help.
    pub sides: Option<(String, String)>,
    /// Whether the machine is to blame, not the product.
    pub is_environment: bool,
    /// Whether it is only a warning, because `cargo insta` is about to review the snapshot.
    pub awaits_review: bool,
}

impl Failure {
    pub fn new(place: Place, actual: Option<String>, mismatch: Mismatch) -> Self {
        let Mismatch { note, sides, is_environment, awaits_review } = mismatch;
        Self { place, actual, note, sides, is_environment, awaits_review }
    }
}

/// Why a matcher doesn't hold. The fields are those of [`Failure`].
#[derive(Debug, Default)]
pub struct Mismatch {
    note: Option<String>,
    sides: Option<(String, String)>,
    is_environment: bool,
    awaits_review: bool,
}

impl Mismatch {
    fn because(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::default() }
    }

    fn unless(holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::default()) }
    }

    fn wrong_type(actual: &Value, wanted: &str) -> Self {
        Self::because(format!("it is {}, not {wanted}", expr::describe(actual)))
    }
}

impl From<String> for Mismatch {
    fn from(note: String) -> Self {
        Self::because(note)
    }
}

/// Stops a long comparison when its step times out or the run is interrupted.
pub struct Watch<'a> {
    must_stop: &'a dyn Fn() -> bool,
    work: Cell<usize>,
    has_stopped: Cell<bool>,
}

impl<'a> Watch<'a> {
    pub fn new(must_stop: &'a dyn Fn() -> bool) -> Self {
        Self { must_stop, work: Cell::new(0), has_stopped: Cell::new(false) }
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped.get()
    }

    /// Counts comparisons. A quick check always finishes, even if its step used up all of its time.
    fn spend(&self, comparisons: usize) -> Result<(), Mismatch> {
        const BETWEEN_LOOKS: usize = 200_000;
        self.work.set(self.work.get() + comparisons);
        if self.work.get() >= BETWEEN_LOOKS {
            self.work.set(0);
            self.has_stopped.set((self.must_stop)());
        }
        if self.has_stopped() { Err(Mismatch::because("the comparison was stopped before its end")) } else { Ok(()) }
    }
}

/// A matcher with its operands evaluated.
enum Ready<'a> {
    Compare(Comparison, Operand),
    Near(Value, Value),
    Similar(Similar<'a>),
    Length(Vec<(&'static str, Ready<'a>)>),
    All(Vec<(&'static str, Ready<'a>)>),
    Any(Vec<(&'static str, Ready<'a>)>),
    Type(&'static str),
    Exists(bool),
    Schema(&'a Schema),
    OwnSchema(Box<Schema>),
    Snapshot,
}

/// Evaluates every matcher of `check`. `snapshot` compares a value with the stored snapshot of this subject.
pub fn evaluate(
    check: &Check,
    scope: &Scope,
    watch: &Watch<'_>,
    snapshot: &dyn Fn(&Value) -> Result<(), Mismatch>,
) -> Vec<Checked> {
    let scope = &Scope { checks_order: checks_order(check), ..scope.clone() };
    let actual = check.subject.lookup(scope);
    let one = |matcher: &Matcher| {
        let ready = prepare(matcher, scope);
        let expected = ready.as_ref().map_or_else(|_| matcher.name.to_owned(), |ready| describe(matcher.name, ready));
        let unreadable = |error: &EvalError| Failure {
            is_environment: error.kind == EvalErrorKind::Environment,
            ..Failure::new(error.place.clone(), None, Mismatch::because(&error.message))
        };
        if let (Err(error), _) | (_, Err(error)) = (&ready, &actual)
            && matches!(error.kind, EvalErrorKind::TimedOut | EvalErrorKind::Cancelled)
        {
            watch.has_stopped.set(true);
        }
        let failure = match (&ready, &actual) {
            (Err(error), _) | (_, Err(error)) => Some(unreadable(error)),
            (Ok(Ready::Exists(false)), Ok(None)) => None,
            // A step's `error` or `signal` is null when there was none.
            (Ok(Ready::Exists(wanted)), Ok(Some(actual))) if actual.is_none() && is_result_field(check, scope) => {
                wanted.then(|| unreadable(&check.subject.error(EvalErrorKind::Missing, "there is none")))
            }
            (Ok(Ready::Exists(true)), Ok(Some(actual))) if !actual.is_true() && is_cookie_flag(check) => {
                let advice = "the cookie lacks this flag; a flag is `true` or `false`, so write `true`";
                Some(unreadable(&check.subject.error(EvalErrorKind::Invalid, advice)))
            }
            (Ok(_), Ok(None)) => Some(unreadable(&check.subject.missing(scope))),
            (Ok(ready), Ok(Some(actual))) => {
                let outcome = match ready {
                    Ready::Snapshot => readable(actual).and_then(snapshot),
                    _ if matcher.spells_bytes && expr::is_binary(actual) => {
                        apply(ready, &expr::from_json(&expr::to_json(actual)), watch)
                    }
                    _ if check.subject.is_query() || expr::NoMatch::is(actual) || is_result_field(check, scope) => {
                        apply_to_matches(ready, actual, watch)
                    }
                    _ => apply(ready, actual, watch),
                };
                outcome.err().map(|mismatch| Failure::new(matcher.place.clone(), Some(show(actual)), mismatch))
            }
        };
        Checked { subject: check.subject.text().to_owned(), expected, failure: failure.map(Box::new) }
    };
    check.matchers.iter().map(one).collect()
}

/// Whether the check compares a list with its sorted self, or takes an end of a sorted list. Other checks use `sort` to
/// ignore the order, and any order serves them.
fn checks_order(check: &Check) -> bool {
    let operands = check.matchers.iter().flat_map(|matcher| match &matcher.test {
        Test::Compare(_, operand) => operand.expressions(),
        _ => Vec::new(),
    });
    let all: Vec<_> = operands.chain([&check.subject]).collect();
    let words = || all.iter().flat_map(|expr| expr.text().split(|c: char| !c.is_alphanumeric() && c != '_'));
    if words().filter(|word| *word == "sort").count() != 1 {
        return false;
    }
    let mut seen = HashSet::new();
    words().skip_while(|word| *word != "sort").any(|word| matches!(word, "first" | "last"))
        || all.iter().flat_map(|expr| expr.paths()).any(|path| !seen.insert(path.spell(path.keys.len())))
}

/// Whether the subject is a field that Assize fills in, such as `error` or `rows`, as opposed to the product's `json`.
fn is_result_field(check: &Check, scope: &Scope) -> bool {
    let subject = check.subject.text();
    subject != "json" && scope.result.as_ref().is_some_and(|result| result.field(subject).is_some())
}

/// In hurl, a flag that is off doesn't exist, so `exists: true` may have been meant as "is on".
fn is_cookie_flag(check: &Check) -> bool {
    let last_key = check.subject.text().trim_end_matches([']', '\'', '"']).rsplit(['.', '\'', '"']).next();
    check.subject.paths().first().is_some_and(|path| path.root == "cookies")
        && matches!(last_key, Some("http_only" | "secure"))
}

/// A search gives a list, but a check on it may have been meant for what the search found.
fn apply_to_matches(ready: &Ready<'_>, actual: &Value, watch: &Watch<'_>) -> Result<(), Mismatch> {
    let is_empty = expr::iterate(actual).is_some_and(|mut items| items.next().is_none());
    match ready {
        Ready::Exists(_) if is_empty => Err(Mismatch::because(expr::NOTHING_MATCHED)),
        Ready::Compare(Comparison::NotEquals, operand) if is_empty && operand.value.is_none() => {
            Err(Mismatch::because(expr::NOTHING_MATCHED))
        }
        Ready::Compare(Comparison::NotEquals, operand)
            if expr::is_list(actual)
                && !expr::is_list(&operand.value)
                && !operand.value.is_none()
                && (is_empty
                    || operand.ignores_case
                    || expr::is_one_of(&operand.value, expr::children(actual)) != Ok(false)) =>
        {
            Err(Mismatch::because(
                "a list never equals a single value; write `not_contains`, or `all: {not_equals: ...}`",
            ))
        }
        _ => apply(ready, actual, watch),
    }
}

/// For a matcher that reads every part of the value.
fn readable(value: &Value) -> Result<&Value, Mismatch> {
    expr::Ambiguous::refuse_anywhere(value).map(|()| value).map_err(Mismatch::because)
}

fn show(value: &Value) -> String {
    match value.as_bytes() {
        // The rest must stay as it is, so that a secret in it is recognised.
        Some(_) if expr::is_binary(value) => expr::json_text(&expr::to_text(value).into()),
        _ if expr::number::is_number(value) => expr::to_text(value),
        _ => expr::json_text(value),
    }
}

fn prepare<'a>(matcher: &'a Matcher, scope: &'a Scope) -> Result<Ready<'a>, EvalError> {
    let nested = |matchers: &'a [Matcher]| -> Result<Vec<_>, EvalError> {
        matchers.iter().map(|matcher| Ok((matcher.name, prepare(matcher, scope)?))).collect()
    };
    Ok(match &matcher.test {
        Test::Compare(comparison, operand) => {
            let as_text = comparison.reads_text().then(|| operand.texts(scope)).transpose()?;
            let (value, texts) = (operand.value(scope)?, as_text.unwrap_or_default());
            Ready::Compare(*comparison, Operand { value, texts, ignores_case: matcher.ignores_case })
        }
        Test::Similar { to, min } => {
            Ready::Similar(Similar { to: to.value(scope)?, min: min.value(scope)?, host: &scope.host })
        }
        Test::Near { value, within } => Ready::Near(value.value(scope)?, within.value(scope)?),
        Test::Length(matchers) => Ready::Length(nested(matchers)?),
        Test::All(matchers) => Ready::All(nested(matchers)?),
        Test::Any(matchers) => Ready::Any(nested(matchers)?),
        Test::Type(name) => Ready::Type(name),
        Test::Exists(wanted) => Ready::Exists(*wanted),
        Test::Snapshot(_) => Ready::Snapshot,
        Test::Schema(SchemaSource::Compiled(schema)) => Ready::Schema(schema),
        Test::Schema(SchemaSource::Computed(tree)) => {
            let project = &scope.host.project;
            let compiled = match expr::to_rounded_json(&tree.value(scope)?) {
                Json::String(path) => Schema::from_file(project, &path),
                schema => Schema::inline(project, schema),
            };
            // It is computed, so it has an expression.
            let blame = |cause| tree.expressions()[0].error(EvalErrorKind::Environment, cause);
            Ready::OwnSchema(Box::new(compiled.map_err(blame)?))
        }
    })
}

fn describe(name: &str, ready: &Ready<'_>) -> String {
    let all = |nested: &[(&str, Ready<'_>)]| {
        nested.iter().map(|(name, one)| describe(name, one)).collect::<Vec<_>>().join(" and ")
    };
    match ready {
        Ready::Compare(_, operand) if operand.ignores_case => format!("{name} {}, ignoring case", show(&operand.value)),
        Ready::Similar(Similar { to, min, .. }) => format!("similar to {} by at least {}", show(to), show(min)),
        Ready::Compare(Comparison::Equals, operand) => show(&operand.value),
        Ready::Compare(_, operand) => format!("{name} {}", show(&operand.value)),
        Ready::Near(value, within) => format!("{} within {}", show(value), show(within)),
        Ready::Length(nested) | Ready::All(nested) | Ready::Any(nested) => format!("{name} {}", all(nested)),
        Ready::Type(wanted) => format!("type {wanted}"),
        Ready::Exists(true) => "a value".into(),
        Ready::Exists(false) => "no value".into(),
        Ready::Schema(_) | Ready::OwnSchema(_) => "what the schema allows".into(),
        Ready::Snapshot => "its snapshot".into(),
    }
}

fn apply(ready: &Ready<'_>, actual: &Value, watch: &Watch<'_>) -> Result<(), Mismatch> {
    let each = |nested: &[(&str, Ready<'_>)], value: &Value| {
        watch.spend(1)?;
        nested.iter().try_for_each(|(_, one)| apply(one, value, watch))
    };
    let list = || match expr::iterate(actual) {
        None => Err(Mismatch::wrong_type(actual, "a list")),
        Some(_) if expr::children(actual).next().is_none() => Err(Mismatch::because("the list is empty")),
        Some(items) => Ok(items),
    };
    match ready {
        Ready::Compare(comparison, operand) => compare::compare(*comparison, actual, operand, watch),
        Ready::Near(value, within) => compare::near(actual, value, within),
        Ready::Similar(similar) => similar.apply(actual),
        Ready::Length(nested) => {
            let length = compare::length(actual)?;
            each(nested, &length.into()).map_err(|_| Mismatch::because(format!("its length is {length}")))
        }
        Ready::All(nested) => list()?.enumerate().try_for_each(|(index, item)| {
            each(nested, &item).map_err(|inner| {
                let why = inner.note.map(|note| format!(": {note}")).unwrap_or_default();
                let note = format!("the item at index {index} doesn't match{why}");
                Mismatch { is_environment: inner.is_environment, ..Mismatch::because(note) }
            })
        }),
        Ready::Any(nested) => {
            // An item that couldn't be examined might have matched.
            let mut unexamined = None;
            for item in list()? {
                match each(nested, &item) {
                    Ok(()) => return Ok(()),
                    Err(mismatch) if mismatch.is_environment => unexamined = Some(mismatch),
                    Err(_) => {}
                }
            }
            Err(unexamined.unwrap_or_default())
        }
        Ready::Type(wanted) => Mismatch::unless(compare::has_type(actual, wanted)),
        Ready::Exists(wanted) => Mismatch::unless(*wanted),
        Ready::Schema(schema) => schema.validate(readable(actual)?).map_err(Mismatch::because),
        Ready::OwnSchema(schema) => schema.validate(readable(actual)?).map_err(Mismatch::because),
        Ready::Snapshot => Mismatch::unless(false),
    }
}

#[cfg(test)]
mod tests;
