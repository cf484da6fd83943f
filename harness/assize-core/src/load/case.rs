//! Reads cases, fixtures, actions and `defaults`.

use std::sync::Arc;

use assize_judge::Severity;
use serde_json::json;

use super::inline_examples::Owner;
use super::keys::{Count, Key, Readable, either, map_of, object, one_or_list, share, text, to};
use super::reader::{Reader, one_or_many};
use super::settings::SETTING_KEYS;
use super::{lint, matrix, names};
use crate::diagnostic::suggest;
use crate::expr::{Expr, Tree};
use crate::model::{
    Action, Case, CaseBody, Criterion, Defaults, Fixture, JudgeRequest, Knowledge, Markers, Matrix, Name, Script, Step,
    TrialPlan, add_new, all_expressions, saved_names,
};
use crate::source::Place;
use crate::yaml::Node;

pub const CASE: &[&[Key]] = &[&[ABOUT, STEPS, EXAMPLES], SHARED_KEYS, CASE_KEYS, SETTING_KEYS];
pub const DEFAULTS: &[&[Key]] = &[SHARED_KEYS, CASE_KEYS, SETTING_KEYS];
pub const FIXTURE: &[&[Key]] = &[&[ABOUT, SCOPE, STEPS], SHARED_KEYS, SETTING_KEYS];
pub const ACTION: &[&[Key]] = &[&[ABOUT, PARAMS, STEPS]];

const ABOUT: Key = Key::new("about", "One line, for reports and the judge.", text);
const STEPS: Key = Key::new("steps", "Run in order; the first that fails ends them.", || to("steps")).required();
const EXAMPLES: Key = Key::new(
    "examples",
    "One case for each: a map, a list, or a CSV, TSV or JSONL file.",
    || json!({"type": ["object", "array", "string"]}),
);
const SCOPE: Key = Key::new("scope", "Built for each case, or once for the run.", || json!({"enum": ["case", "run"]}));
const PARAMS: Key = Key::new("params", "The names that `with` gives; `name: default` makes one optional.", || {
    one_or_list(either(text(), map_of(json!({}))))
});
const SHARED_KEYS: &[Key] = &[
    Key::new("markers", "Labels that select cases, or decide whether they run.", || one_or_list(to("marker"))),
    Key::new("needs", "Fixtures, by name.", || one_or_list(text())),
    Key::new("vars", "Variables; values may hold templates.", || map_of(json!({}))),
    Key::new("lock", "Cases that share a lock never overlap.", || one_or_list(text())),
];
const CASE_KEYS: &[Key] = &[
    Key::new("matrix", "One test for each combination of these axes' values.", matrix::matrix_schema),
    Key::new("trials", "Runs each test this often: N, or `{n, require}`.", matrix::trials_schema),
    Key::new("pass_rate", "The share of examples that must pass, in each combination.", share),
    Key::new("exclusive", "Runs the case alone.", bool::schema),
    Key::new("attempts", "The most times that the whole case runs.", Count::<1>::schema),
    Key::new("judge", "Opts in to the second score.", || either(bool::schema(), object(&[JUDGE_KEYS]))),
    Key::new("knowledge", "What must be known before the steps may start.", || to("knowledge")),
];
const JUDGE_KEYS: &[Key] = &[
    Key::new("role", "Who judges; acceptability_judge by default.", text),
    Key::new("criteria", "What the judge must answer, by id.", || map_of(either(text(), object(&[CRITERION_KEYS])))),
    Key::new("ignore", "Regular expressions for output that may differ from what a recorded verdict saw.", || {
        one_or_list(text())
    }),
];
const CRITERION_KEYS: &[Key] = &[
    Key::new("text", "What must be true.", text).required(),
    Key::new("reference", "An answer that is known to be good.", text),
    Key::new("severity", "When unmet; high by default.", || json!({"enum": SEVERITIES})),
];
const SEVERITIES: &[&str] = &["critical", "high", "medium", "low"];

/// Actions that each call the next twice double at every level.
const MOST_STEPS_IN_AN_ACTION: usize = 100_000;

/// The keys that a case inherits, as they stand after some layers.
#[derive(Clone, Default)]
pub struct Inherited {
    markers: Markers,
    /// Resolved for each case, so that the definition nearest to the case wins.
    needs: Vec<(String, Place)>,
    vars: Vec<(Name, Tree)>,
    locks: Vec<String>,
    settings: Arc<Defaults>,
    matrix: Arc<Matrix>,
    trials: Option<TrialPlan>,
    pass_rate: Option<f64>,
    exclusive: bool,
    attempts: Option<u32>,
    judge: Option<Arc<JudgeRequest>>,
    knowledge: Option<Arc<Knowledge>>,
    /// Whether a mistake has left a gap, which makes linting pointless.
    broken: bool,
}

impl Inherited {
    /// Every expression of a case that has these keys and this script, apart from those of its examples.
    fn expressions(&self, script: &Script) -> Vec<Expr> {
        let mut all = all_expressions(&script.steps);
        for needed in self.knowledge.iter().flat_map(|knowledge| &knowledge.requirements) {
            all.extend([&needed.evidence, &needed.acquire].into_iter().flat_map(|steps| all_expressions(steps)));
        }
        let criteria = self.judge.iter().flat_map(|judge| &judge.criteria).flat_map(|it| it.expressions());
        let vars = script.vars.iter().flat_map(|(_, value)| value.expressions());
        let retry = script.defaults.retry.iter().flat_map(|retry| &retry.when);
        all.extend(
            vars.chain(criteria)
                .chain(retry)
                .chain(script.defaults.expressions())
                .chain(self.matrix.expressions())
                .cloned(),
        );
        all
    }
}

impl Reader<'_, '_, '_> {
    /// `outer` with the file's `defaults` laid over it.
    pub fn defaults(&mut self, document: &Node<'_>, outer: Inherited) -> Inherited {
        let Some(node) = document.get("defaults").filter(|node| !node.is_null()) else { return outer };
        match self.keys(node, "`defaults`", DEFAULTS) {
            Some(()) => self.inherit(node, outer),
            None => Inherited { broken: true, ..outer },
        }
    }

    /// The tests that one entry of `cases` stands for.
    pub fn cases(&mut self, module: &str, key: &Node<'_>, node: &Node<'_>, defaults: &Inherited) -> Option<Vec<Case>> {
        if node.is_null() {
            return self.fail(key, format!("the case `{}` has no steps", key.key()), None);
        }
        self.used.clear();
        self.keys(node, "a case", CASE)?;
        let mut own = self.inherit(node, defaults.clone());
        if let (Some(rate), None) = (node.get("pass_rate"), node.get("examples")) {
            let help = own.trials.map(|_| "for a share of the trials, write `trials: {n: 5, require: 4}`".to_owned());
            self.error(rate, "`pass_rate` needs `examples`", help);
        }
        let about = self.optional(node, "about", Self::text);
        self.matrix = Some(own.matrix.clone());
        let script = self.script("case", key, node, &mut own);
        self.matrix = None;
        let examples = node.get("examples").map(|examples| {
            let expressions = script.as_ref().map(|script| own.expressions(script));
            self.examples(examples, &Owner::new(own.judge.as_deref(), expressions))
        });
        let (script, examples) = (script?, examples.map_or(Some(None), |examples| examples.map(Some))?);

        let mut locks = own.locks;
        locks.extend(script.needs.iter().filter(|fixture| !fixture.per_run).flat_map(|fixture| fixture.locks.clone()));
        locks.extend(own.markers.has("destructive").then(|| "destructive".to_owned()));
        locks.sort();
        locks.dedup();
        let body = Arc::new(CaseBody {
            name: format!("{module}::{}", names::segment(key.key())).into(),
            place: self.place(key),
            about,
            markers: own.markers,
            locks,
            exclusive: own.exclusive,
            attempts: own.attempts.unwrap_or(1),
            pass_rate: own.pass_rate.filter(|_| examples.is_some()),
            matrix: own.matrix,
            trials: own.trials,
            script,
            judge: own.judge,
            knowledge: own.knowledge,
        });
        if !own.broken {
            lint::case(&body, examples.as_deref(), self.loader);
        }
        matrix::tests(&body, examples.as_deref()).map_err(|error| self.loader.errors.push(error)).ok()
    }

    pub fn fixture(&mut self, key: &Node<'_>, node: &Node<'_>) -> Option<Fixture> {
        let name = self.identifier(key);
        self.keys(node, "a fixture", FIXTURE)?;
        let scope = self.optional(node, "scope", |reader, scope| reader.one_of(scope, "scope", &["case", "run"]));
        let per_run = scope == Some("run");
        let mut own = self.inherit(node, Inherited::default());
        let script = self.script("fixture", key, node, &mut own).filter(|_| !own.broken)?;
        if per_run && let Some(narrower) = script.needs.iter().find(|needed| !needed.per_run) {
            let (wider, narrower) = (key.key(), &narrower.name);
            let message =
                format!("`{wider}` lasts for the run, so it can't need `{narrower}`, which ends with each case");
            self.error(node.get("needs").unwrap_or(key), message, format!("give `{narrower}` `scope: run` too"));
        }
        lint::fixture(key.key(), &script, self.loader);
        let (saves, Inherited { markers, locks, .. }) = (saved_names(&script.steps), own);
        let about = self.optional(node, "about", Self::text);
        Some(Fixture { name: name?, about, place: self.place(key), per_run, markers, locks, script, saves })
    }

    pub fn action(&mut self, key: &Node<'_>, node: &Node<'_>) -> Option<Action> {
        self.keys(node, "an action", ACTION)?;
        let params = node.get("params").map(one_or_many).unwrap_or_default();
        let params = self.all(params, |reader, param| match param.map() {
            Some(_) => Some(reader.bindings(param)?.into_iter().map(|(name, default)| (name, Some(default))).collect()),
            None => Some(vec![(reader.identifier(param)?, None)]),
        });
        let steps = self.own_steps("action", key, node)?;
        let size = steps.iter().map(size).sum();
        if size > MOST_STEPS_IN_AN_ACTION {
            let message = format!("the action `{}` comes to more than {MOST_STEPS_IN_AN_ACTION} steps", key.key());
            return self.fail(key, message, None);
        }
        Some(Action { name: key.key().into(), params: params?.concat(), steps, size })
    }

    fn own_steps(&mut self, noun: &str, key: &Node<'_>, node: &Node<'_>) -> Option<Vec<Step>> {
        match node.get("steps") {
            Some(steps) => self.steps(steps),
            None => self.fail(key, format!("the {noun} `{}` has no steps", key.key()), None),
        }
    }

    /// Also adds the markers of its fixtures to `own`.
    fn script(&mut self, noun: &str, key: &Node<'_>, node: &Node<'_>, own: &mut Inherited) -> Option<Script> {
        let steps = self.own_steps(noun, key, node);
        let direct = self
            .all(&own.needs, |reader, (name, place)| reader.definitions.find::<Fixture>(reader.loader, name, place))?;
        let mut needs = Vec::new();
        let mut markers = Markers::default();
        for fixture in &direct {
            add_new(&mut needs, &fixture.script.needs, Arc::ptr_eq);
            add_new(&mut needs, std::slice::from_ref(fixture), Arc::ptr_eq);
            markers.add(&fixture.markers);
        }
        if !markers.names.is_empty() {
            markers.add(&own.markers);
            own.markers = markers;
        }
        let vars = super::vars::in_order(std::mem::take(&mut own.vars));
        Some(Script { needs, direct, vars, defaults: own.settings.clone(), steps: steps? })
    }

    fn inherit(&mut self, node: &Node<'_>, mut all: Inherited) -> Inherited {
        if let Some(markers) = node.get("markers") {
            all.markers.add(&self.markers(markers));
        }
        for name in node.get("needs").map(one_or_many).unwrap_or_default() {
            all.needs.extend(self.text(name).map(|text| (text, self.place(name))));
        }
        for name in node.get("lock").map(one_or_many).unwrap_or_default() {
            all.locks.extend(self.text(name));
        }
        let vars = node.get("vars").map_or(Some(Vec::new()), |vars| self.bindings(vars));
        all.broken |= vars.is_none();
        all.vars.extend(vars.into_iter().flatten());
        if SETTING_KEYS.iter().any(|key| node.get(key.name).is_some()) {
            all.settings = Arc::new(all.settings.under(&self.settings(node, true)));
        }
        if let Some(matrix) = node.get("matrix") {
            let matrix = self.matrix(matrix);
            all.broken |= matrix.is_none();
            all.matrix = Arc::new(matrix.unwrap_or_default());
        }
        all.trials = self.optional(node, "trials", Self::trials).or(all.trials);
        all.pass_rate = self.optional(node, "pass_rate", Self::share).or(all.pass_rate);
        if let Some(rate) = node.get("pass_rate").filter(|_| all.pass_rate == Some(0.0)) {
            let help = "for cases that are expected to fail, use the marker `known_bug`".to_owned();
            self.warn(rate, "with `pass_rate: 0`, the case passes even if every example fails", help);
        }
        all.exclusive = self.optional(node, "exclusive", Self::switch).unwrap_or(all.exclusive);
        all.attempts =
            self.optional(node, "attempts", |reader, attempts| reader.whole_number(attempts, 1)).or(all.attempts);
        if let Some(knowledge) = node.get("knowledge") {
            all.knowledge = self.knowledge(knowledge).map(Arc::new);
            all.broken |= all.knowledge.is_none();
        }
        if let Some(judge) = node.get("judge") {
            all.judge = self.judge(judge).map(Arc::new);
        }
        all
    }

    fn judge(&mut self, node: &Node<'_>) -> Option<JudgeRequest> {
        if node.map().is_none() {
            return self.switch(node)?.then(JudgeRequest::default);
        }
        self.keys(node, "`judge`", &[JUDGE_KEYS])?;
        let criteria = self.optional(node, "criteria", Self::criteria);
        let (role, ignore) = (self.optional(node, "role", Self::role), self.optional(node, "ignore", Self::read));
        Some(JudgeRequest { role, criteria: criteria.unwrap_or_default(), ignore: ignore.unwrap_or_default() })
    }

    fn role(&mut self, node: &Node<'_>) -> Option<String> {
        let name = self.text(node)?;
        if !self.loader.known_roles.contains(&name) {
            let roles = self.loader.project.roles();
            let known = roles.names();
            if !known.contains(&name) {
                return self.fail(node, format!("unknown role `{name}`"), suggest(&name, known));
            }
            roles.find(&name).map_err(|error| self.error(node, error.to_string(), None)).ok()?;
            self.loader.known_roles.push(name.clone());
        }
        Some(name)
    }

    pub fn criteria(&mut self, node: &Node<'_>) -> Option<Vec<Criterion>> {
        let entries = self.entries(node, "a map from ids to criteria")?;
        self.all(entries, |reader, (id, criterion)| reader.criterion(id, criterion))
    }

    fn criterion(&mut self, id: &Node<'_>, node: &Node<'_>) -> Option<Criterion> {
        let text = match node.map() {
            Some(_) => {
                self.keys(node, "a criterion", &[CRITERION_KEYS])?;
                self.required(node, "text", "a criterion")?
            }
            None if node.is_null() => return self.fail(id, format!("the criterion `{}` has no text", id.key()), None),
            None => node,
        };
        let severity = self.optional(node, "severity", |reader, name| reader.one_of(name, "severity", SEVERITIES));
        let severity = severity.and_then(|name| name.parse().ok()).unwrap_or(Severity::High);
        let reference = self.optional(node, "reference", Self::template);
        Some(Criterion { id: self.text(id)?, text: self.template(text)?, reference, severity })
    }
}

fn size(step: &Step) -> usize {
    let inside = step.call().map_or_else(|| step.children().iter().map(size).sum(), |call| call.action.size);
    1 + inside + step.option(|options| options.undo.as_ref()).map_or(0, |undo| undo.steps.iter().map(size).sum())
}
