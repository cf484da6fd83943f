//! Finds names that can have no value where they are used.

use std::collections::HashSet;
use std::sync::Arc;

use super::reader::Loader;
use crate::diagnostic::{Diagnostic, suggest};
use crate::expr::{self, ADDED_FIELDS, BUILT_IN_NAMES, Expr, Path, Tree};
use crate::model::{Action, CaseBody, Control, Example, Fixture, Kind, Knowledge, Matrix, Script, Step};
use crate::source::Place;
use crate::steps;

/// What linting has seen of the whole project.
#[derive(Default)]
pub struct Coverage {
    pub actions: Vec<Arc<Action>>,
    warnings: Vec<Diagnostic>,
    /// The actions that were linted where they are called, by address.
    called: HashSet<usize>,
    /// Every name that has a value somewhere.
    names: HashSet<String>,
}

/// An action sees its caller's variables, so one that nothing calls may use any name that is defined anywhere.
pub fn uncalled_actions(loader: &mut Loader<'_>) {
    let Coverage { actions, called, names, .. } = std::mem::take(&mut loader.coverage);
    let (mut found, mut unused) = (Vec::new(), Coverage::default());
    for action in actions.iter().filter(|action| !called.contains(&Arc::as_ptr(action).addr())) {
        let mut lint = Lint::new(&mut found, &mut unused);
        lint.is_uncalled = true;
        lint.in_action = true;
        lint.known.extend(names.iter().map(String::as_str).chain(["example", "matrix"]));
        lint.known.extend(action.params.iter().map(|(name, _)| &**name));
        lint.steps(&action.steps);
    }
    loader.warnings.extend(found.into_iter().chain(unused.warnings));
}

/// Moves the warnings that linting has found to the loader's.
pub fn take_warnings(loader: &mut Loader<'_>) {
    loader.warnings.append(&mut loader.coverage.warnings);
}

pub fn case(case: &CaseBody, examples: Option<&[(String, Example)]>, loader: &mut Loader<'_>) {
    let mut lint = Lint::new(&mut loader.errors, &mut loader.coverage);
    lint.fixtures = case.script.visible_fixtures().rev().collect();
    lint.known.extend(case.script.needs.iter().map(|fixture| &*fixture.name));
    let inline: Vec<_> = examples.unwrap_or_default().iter().filter_map(|(_, example)| example.inline()).collect();
    // The matrix and the examples may use each other, but only in one direction.
    let matrix_is_first = inline.iter().any(|example| example.reads_matrix());
    if matrix_is_first {
        if !lint.known.contains("example")
            && let Some(expr) = case.matrix.expressions().find(|expr| expr.reads("example"))
        {
            let message = format!("the matrix and the examples of `{}` use each other", case.name);
            let help = "move the value that needs both to `vars`".to_owned();
            return loader.errors.push(Diagnostic::at(expr.place.clone(), message).help(help));
        }
        lint.define_matrix(&case.matrix);
    }
    for example in &inline {
        lint.check(example.values.expressions(), &[]);
    }
    lint.examples = examples;
    lint.known.extend(examples.map(|_| "example"));
    if !matrix_is_first {
        lint.define_matrix(&case.matrix);
    }
    lint.script(&case.script, case.knowledge.as_deref());
    let last_fields = case.script.steps.last().map(result_fields).unwrap_or_default();
    for checks in inline.iter().filter_map(|example| example.checks.as_ref()) {
        lint.check(&checks.uses.after, &last_fields);
    }
    let judges = || case.judge.as_deref().into_iter().chain(inline.iter().filter_map(|example| example.judge.as_ref()));
    let mut linted = HashSet::new();
    for criterion in judges().flat_map(|judge| &judge.criteria) {
        if linted.insert(Arc::as_ptr(&criterion.text.pieces).addr()) {
            lint.check(criterion.expressions(), &[]);
        }
    }
    let Some(bug) = &case.markers.known_bug else { return };
    let named = lint.named.iter().filter_map(|step| step.name.as_deref()).chain(judges().next().map(|_| "judge"));
    if let Some(step) = bug.step.as_deref().filter(|step| !named.clone().any(|name| name == *step)) {
        let message = format!("the known bug is in `{step}`, but `{}` has no step of that name", case.name);
        let error = Diagnostic::at(bug.place.clone(), message).help(suggest(step, named));
        loader.errors.push(error);
    }
}

pub fn fixture(name: &str, script: &Script, loader: &mut Loader<'_>) {
    loader.coverage.names.insert(name.to_owned());
    Lint::new(&mut loader.errors, &mut loader.coverage).script(script, None);
}

pub fn probe(step: &Step, loader: &mut Loader<'_>) {
    Lint::new(&mut loader.errors, &mut loader.coverage).step(step);
}

/// Follows steps in written order, and knows the names that have a value at each.
pub struct Lint<'a, 'e> {
    known: HashSet<&'a str>,
    /// The fixtures that aren't hidden by a variable of the same name.
    fixtures: Vec<&'a Arc<Fixture>>,
    examples: Option<&'a [(String, Example)]>,
    /// `None` without axes, or if a variable hides it.
    matrix: Option<&'a Matrix>,
    /// The steps so far that have a name.
    named: Vec<&'a Step>,
    /// An action may test for a variable that only some of its callers have.
    in_action: bool,
    /// Whether the steps are those of an action that nothing calls, whose `undoes` may name a caller's step.
    is_uncalled: bool,
    /// The environment variables that the case and its steps so far set.
    env: HashSet<&'a str>,
    errors: &'e mut Vec<Diagnostic>,
    coverage: &'e mut Coverage,
}

impl<'a, 'e> Lint<'a, 'e> {
    fn new(errors: &'e mut Vec<Diagnostic>, coverage: &'e mut Coverage) -> Self {
        Self {
            known: HashSet::new(),
            fixtures: Vec::new(),
            examples: None,
            matrix: None,
            named: Vec::new(),
            in_action: false,
            is_uncalled: false,
            env: HashSet::new(),
            errors,
            coverage,
        }
    }

    fn script(&mut self, script: &'a Script, knowledge: Option<&'a Knowledge>) {
        self.fixtures = script.visible_fixtures().rev().collect();
        self.known.extend(script.needs.iter().map(|fixture| &*fixture.name));
        self.env.extend(script.defaults.env.iter().map(|(name, _)| name.as_str()));
        for (name, value) in &script.vars {
            self.check(value.expressions(), &[]);
            self.define(name);
        }
        for needed in knowledge.iter().flat_map(|knowledge| &knowledge.requirements) {
            // `evidence` and `acquire` take turns, so each sees what the other saved.
            self.define_saves(&needed.evidence);
            self.define_saves(&needed.acquire);
            self.steps(&needed.evidence);
            self.steps(&needed.acquire);
        }
        self.steps(&script.steps);
        // Defaults are rendered for each step that uses them, so they may use what any step saves.
        self.in_action = true;
        self.check(script.defaults.expressions(), &[]);
        if let Some(when) = script.defaults.retry.as_ref().and_then(|retry| retry.when.as_ref()) {
            self.check([when], &steps::all_fields().collect::<Vec<_>>());
        }
        self.in_action = false;
    }

    fn define(&mut self, name: &'a str) {
        self.known.insert(name);
        if !self.coverage.names.contains(name) {
            self.coverage.names.insert(name.to_owned());
        }
        self.fixtures.retain(|fixture| *fixture.name != *name);
        self.examples = self.examples.filter(|_| name != "example");
        self.matrix = self.matrix.filter(|_| name != "matrix");
    }

    fn define_matrix(&mut self, matrix: &'a Matrix) {
        if !matrix.axes.is_empty() {
            self.check(matrix.expressions(), &[]);
            self.define("matrix");
            self.matrix = Some(matrix);
        }
    }

    pub fn define_saves(&mut self, steps: &'a [Step]) {
        for step in steps {
            step.walk(&mut |step| step.save.iter().for_each(|(name, _)| self.define(name)));
        }
    }

    pub fn steps(&mut self, steps: &'a [Step]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &'a Step) {
        let repeats = matches!(step.kind, Kind::Control(Control::While(_) | Control::Each(_)))
            || step.option(|options| options.settings.retry.as_ref()).is_some();
        if repeats {
            // A later round sees what an earlier one saved.
            self.define_saves(step.children());
        }
        self.env.extend(step.options.iter().flat_map(|options| &options.settings.env).map(|(name, _)| name.as_str()));
        self.check(&step.uses.before, &[]);
        let local: Vec<&'a str> = match &step.kind {
            Kind::Control(Control::Do(call)) => call.with.iter().map(|(name, _)| &**name).collect(),
            Kind::Control(Control::Each(each) | Control::Find(each)) => vec![&each.name],
            Kind::Control(_) | Kind::Operation(_) => Vec::new(),
        };
        let mut fresh: Vec<_> = local.iter().copied().filter(|name| !self.known.contains(name)).collect();
        local.iter().for_each(|name| self.define(name));
        self.inside(step);

        let fields = &result_fields(step);
        self.check(&step.uses.after, fields);
        self.find_hidden_fields(step);
        for (name, value) in &step.save {
            self.check([value], fields);
            self.define(name);
        }
        if !fresh.is_empty() {
            step.walk(&mut |step| fresh.retain(|name| !step.save.iter().any(|(saved, _)| **saved == **name)));
            fresh.iter().for_each(|name| _ = self.known.remove(name));
        }
        self.undo(step);
    }

    fn inside(&mut self, step: &'a Step) {
        let was_in_action = self.in_action;
        self.in_action |= step.call().is_some();
        self.coverage.called.extend(step.call().map(|call| Arc::as_ptr(&call.action).addr()));
        match &step.kind {
            Kind::Control(Control::Parallel(branches)) => {
                let (before, mut after) = (self.known.clone(), HashSet::new());
                for branch in branches {
                    self.step(branch);
                    after.extend(std::mem::replace(&mut self.known, before.clone()));
                }
                self.known = after;
            }
            Kind::Control(_) => self.steps(step.children()),
            Kind::Operation(operation) => {
                operation.lint(self);
                self.steps(step.children());
            }
        }
        self.in_action = was_in_action;
    }

    pub fn warn(&mut self, place: &Place, message: String, help: String) {
        self.coverage.warnings.push(Diagnostic::at(place.clone(), message).help(help));
    }

    /// Whether `name` is a variable of the case, and no environment variable that it sets.
    pub fn is_only_a_variable(&self, name: &str) -> bool {
        (self.known.contains(name) || BUILT_IN_NAMES.contains(&name)) && !self.env.contains(name)
    }

    /// Reports `name` unless an earlier step or a fixture's has it, and is or holds a step of this kind.
    pub fn require_step(&mut self, name: &str, key: &str, place: &Place) {
        let mut steps = self.named.clone();
        for step in self.fixtures.iter().flat_map(|fixture| &fixture.script.steps) {
            step.walk(&mut |step| steps.push(step));
        }
        let names: Vec<_> =
            steps.into_iter().filter(|step| holds(step, |step| step.key == key)).flat_map(|step| &step.name).collect();
        if !self.is_uncalled && !names.iter().any(|known| *known == name) {
            let help = suggest(name, names).unwrap_or_else(|| format!("give the `{key}` step `name: {name}`"));
            self.errors
                .push(Diagnostic::at(place.clone(), format!("no earlier `{key}` step is named `{name}`")).help(help));
        }
    }

    /// Warns of a check that reads a variable where its author most likely means the step's own result.
    fn find_hidden_fields(&mut self, step: &Step) {
        for subject in step.expect.iter().map(|check| &check.subject) {
            let Some(name) = subject.paths().first().map(|path| path.root.as_str()) else { continue };
            if ADDED_FIELDS.contains(&name) && step.fields().contains(&name) && self.known.contains(name) {
                let message =
                    format!("this checks the variable `{name}`, which hides the `{name}` of the step's result");
                self.warn(&subject.place, message, "give the variable another name".to_owned());
            }
        }
    }

    /// Lints steps that also see `names`, and whose saves the steps after them don't see.
    pub fn apart(&mut self, names: &[&'a str], lint: impl FnOnce(&mut Self)) {
        let (known, fixtures, named) = (self.known.clone(), self.fixtures.clone(), self.named.len());
        let (examples, matrix) = (self.examples, self.matrix);
        self.in_action = true;
        names.iter().for_each(|name| self.define(name));
        lint(self);
        (self.known, self.fixtures) = (known, fixtures);
        (self.examples, self.matrix) = (examples, matrix);
        self.named.truncate(named);
    }

    fn undo(&mut self, step: &'a Step) {
        let undo = step.option(|options| options.undo.as_ref());
        if let Some(undo) = undo {
            let before = self.known.clone();
            self.known.extend(step.fields());
            self.steps(&undo.steps);
            self.known = before;
        }
        if let Some((name, place)) = step.option(|options| options.undoes.as_ref()).filter(|_| !self.is_uncalled) {
            let has_undo = |step: &Step| step.option(|options| options.undo.as_ref()).is_some();
            let mut owing = self.named.iter().filter(|step| holds(step, has_undo)).flat_map(|step| &step.name);
            let known = owing.clone();
            if !owing.any(|known| known == name) {
                let message = format!("no earlier step named `{name}` has an `undo`");
                self.errors.push(Diagnostic::at(place.clone(), message).help(suggest(name, known)));
            }
        }
        self.named.extend(step.name.as_ref().map(|_| step));
    }

    /// Reports the unknown names in `expressions`, which also see `fields`.
    pub fn check<'x>(&mut self, expressions: impl IntoIterator<Item = &'x Expr>, fields: &[&str]) {
        for expr in expressions {
            for path in expr.paths().iter().filter(|path| !fields.contains(&path.root.as_str())) {
                if let Some((message, help)) = self.mistake(path, fields) {
                    self.errors.push(Diagnostic::at(expr.place.clone(), message).help(help));
                }
            }
        }
    }

    fn mistake(&self, path: &Path, fields: &[&str]) -> Option<(String, Option<String>)> {
        let root = path.root.as_str();
        if !self.known.contains(root) {
            // Cases with and without a matrix may share an agent, as in `matrix.model or 'small'`.
            if BUILT_IN_NAMES.contains(&root) || (path.tested && (self.in_action || root == "matrix")) {
                return None;
            }
            let mut known: Vec<_> = self.known.iter().chain(fields).chain(BUILT_IN_NAMES).collect();
            known.sort();
            let help = match root {
                _ if steps::all_fields().any(|field| field == root) && fields.is_empty() => {
                    Some("a result is only seen by its own step: `save` what later steps need".to_owned())
                }
                _ if root == root.to_uppercase() && root.len() > 1 => Some(format!(
                    "for an environment variable, write `env.{root}`; to leave it to a shell, `$${{{root}}}`"
                )),
                _ => suggest(root, known),
            };
            return Some((format!("unknown variable `{root}`"), help));
        }
        let key = path.keys.first().filter(|_| !path.tested)?;
        let field = key.as_str()?;
        if let Some(matrix) = self.matrix.filter(|_| root == "matrix") {
            let axes = || matrix.axes.iter().map(|axis| &*axis.name);
            let is_axis = axes().any(|axis| axis == field);
            return (!is_axis).then(|| (format!("the matrix has no axis `{field}`"), suggest(field, axes())));
        }
        if let Some(fixture) = self.fixtures.iter().find(|fixture| *fixture.name == *root) {
            let is_saved = fixture.saves.iter().any(|name| **name == *field);
            return (!is_saved)
                .then(|| (format!("the fixture `{root}` saves no `{field}`"), suggest(field, &fixture.saves)));
        }
        let rows = self.examples.filter(|_| root == "example")?;
        let has_it = |row: &Example| match row {
            Example::Row(values) => values.get_item(key).is_ok_and(|value| !value.is_undefined()),
            Example::Written(_) => columns(row).is_none_or(|columns| columns.iter().any(|column| column == field)),
        };
        if rows.iter().any(|(_, row)| has_it(row)) {
            return None;
        }
        Some((format!("no example has `{field}`"), suggest(field, columns(&rows[0].1).unwrap_or_default())))
    }
}

/// The names that the step's checks see, besides the variables.
fn result_fields(step: &Step) -> Vec<&'static str> {
    let acts = step.operation().is_some() || step.call().is_some();
    [step.fields(), if acts { &["model_calls"] } else { &[] }].concat()
}

/// Whether `step` or a step inside it fits.
fn holds(step: &Step, fits: impl Fn(&Step) -> bool) -> bool {
    let mut found = false;
    step.walk(&mut |step| found |= fits(step));
    found
}

/// `None` if they are only known at run time.
fn columns(example: &Example) -> Option<Vec<String>> {
    match example {
        Example::Row(values) => Some(expr::fields(values)?.map(|(name, _)| name.to_string()).collect()),
        Example::Written(example) => match &example.values {
            Tree::Map(entries) => entries.iter().map(|(name, _)| name.literal().map(str::to_owned)).collect(),
            _ => None,
        },
    }
}
