//! Cases, fixtures, actions and markers.

use std::sync::Arc;

use assize_judge::Severity;

use super::{AxisValue, Defaults, Matrix, Step};
use crate::cassette::Ignored;
use crate::expr::{Expr, Template, Tree, Value};
use crate::readiness::Requirement;
use crate::settings::Settings;
use crate::source::Place;

pub type Name = Arc<str>;

pub const BUILT_IN_MARKERS: &[&str] = &["smoke", "destructive", "known_bug", "wait_for_cli", "wait_for_env"];

pub fn known_markers(settings: &Settings) -> Vec<&str> {
    BUILT_IN_MARKERS.iter().copied().chain(settings.custom_markers.iter().map(String::as_str)).collect()
}

/// One test: a case, with one of its examples and one combination of its matrix if it has those.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: Name,
    pub example: Option<Example>,
    /// The number of its combination in the body's matrix.
    pub(crate) combination: usize,
    pub body: Arc<CaseBody>,
}

impl Case {
    /// Its name without that of its example. The tests that share it share a pass rate.
    pub fn group(&self) -> &str {
        self.row().map_or(&self.name, |row| &self.name[..self.name.len() - row.len() - "::".len()])
    }

    /// For an example: the last part of its name.
    pub fn row(&self) -> Option<&str> {
        self.example.as_ref().and(self.name.rsplit("::").next())
    }

    /// Its value on each axis of the matrix.
    pub(crate) fn choices(&self) -> impl Iterator<Item = (&Name, &AxisValue)> {
        self.body.matrix.combination(self.combination)
    }

    /// A step with its example's own `expect`, whose checks count as those of the last step.
    pub(crate) fn own_checks(&self) -> Option<&Step> {
        self.example.as_ref()?.inline()?.checks.as_deref()
    }

    /// What it asks of the judge, with its example's own criteria.
    pub fn judge(&self) -> Option<&JudgeRequest> {
        let own = self.example.as_ref().and_then(|example| example.inline()?.judge.as_ref());
        own.or(self.body.judge.as_deref())
    }
}

#[derive(Clone, Debug)]
pub enum Example {
    /// In the case file, where it may hold templates.
    Written(Arc<InlineExample>),
    /// From a data file, in which `${` is plain text.
    Row(Value),
}

impl Example {
    pub fn inline(&self) -> Option<&InlineExample> {
        if let Self::Written(example) = self { Some(example) } else { None }
    }
}

#[derive(Debug)]
pub struct InlineExample {
    pub values: Tree,
    pub(crate) checks: Option<Box<Step>>,
    /// If it has criteria of its own: its case's request, with those added.
    pub judge: Option<JudgeRequest>,
}

impl InlineExample {
    /// Whether its values use `matrix`. If not, the matrix's values may use `example`.
    pub fn reads_matrix(&self) -> bool {
        self.values.expressions().iter().any(|expr| expr.reads("matrix"))
    }
}

/// How often a case runs, and how many of those trials must pass.
#[derive(Clone, Copy, Debug)]
pub struct TrialPlan {
    pub n: u32,
    pub require: u32,
}

impl TrialPlan {
    /// With `n` trials, of which at least the same share must pass.
    pub fn scaled_to(self, n: u32) -> Self {
        Self { n, require: (u64::from(self.require) * u64::from(n)).div_ceil(self.n.into()) as u32 }
    }
}

#[derive(Debug)]
pub struct CaseBody {
    /// The case's name, without those of a combination and an example.
    pub name: Name,
    pub place: Place,
    pub about: Option<String>,
    /// Its own markers, and those of its fixtures.
    pub markers: Markers,
    /// Its own locks, and those of its case-scoped fixtures; sorted.
    pub locks: Vec<String>,
    pub exclusive: bool,
    pub attempts: u32,
    pub pass_rate: Option<f64>,
    pub(crate) matrix: Arc<Matrix>,
    pub trials: Option<TrialPlan>,
    pub(crate) script: Script,
    pub judge: Option<Arc<JudgeRequest>>,
    pub(crate) knowledge: Option<Arc<Knowledge>>,
}

/// What cases and fixtures have in common.
#[derive(Debug, Default)]
pub struct Script {
    /// Every fixture that it depends on, each after those that it needs itself.
    pub needs: Vec<Arc<Fixture>>,
    /// The fixtures that its own `needs` names. Where two fixtures share a name, these win.
    pub direct: Vec<Arc<Fixture>>,
    /// Each variable comes after the variables that it uses.
    pub vars: Vec<(Name, Tree)>,
    pub defaults: Arc<Defaults>,
    pub steps: Vec<Step>,
}

impl Script {
    /// The fixtures whose names it can use; a later one hides an earlier one.
    pub fn visible_fixtures(&self) -> impl DoubleEndedIterator<Item = &Arc<Fixture>> {
        self.needs.iter().chain(&self.direct)
    }
}

#[derive(Debug)]
pub struct Fixture {
    pub name: Name,
    pub about: Option<String>,
    pub place: Place,
    pub per_run: bool,
    pub markers: Markers,
    pub locks: Vec<String>,
    pub(crate) script: Script,
    /// The names that its steps save.
    pub saves: Vec<Name>,
}

impl Fixture {
    /// Its address, since fixtures in different folders may share a name.
    pub fn id(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}

#[derive(Debug)]
pub struct Action {
    pub name: Name,
    /// Each parameter, with its default if it is optional.
    pub params: Vec<(Name, Option<Tree>)>,
    pub steps: Vec<Step>,
    /// How many steps it comes to, with those of the actions that it calls.
    pub size: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Markers {
    /// The name of every marker, including those that have a field below.
    pub names: Vec<String>,
    pub known_bug: Option<Arc<KnownBug>>,
    pub(crate) wait_for_cli: Vec<Arc<Probe>>,
    pub wait_for_env: Vec<String>,
}

impl Markers {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// Adds `nearer`, whose known bug wins.
    pub fn add(&mut self, nearer: &Self) {
        add_new(&mut self.names, &nearer.names, |a, b| a == b);
        add_new(&mut self.wait_for_env, &nearer.wait_for_env, |a, b| a == b);
        add_new(&mut self.wait_for_cli, &nearer.wait_for_cli, |a, b| a.written == b.written);
        self.known_bug = nearer.known_bug.clone().or(self.known_bug.take());
    }
}

pub fn add_new<T: Clone>(list: &mut Vec<T>, more: &[T], same: impl Fn(&T, &T) -> bool) {
    for item in more {
        if !list.iter().any(|known| same(known, item)) {
            list.push(item.clone());
        }
    }
}

#[derive(Debug)]
pub struct KnownBug {
    pub reason: String,
    /// The only step whose failure it excuses, or `judge`.
    pub step: Option<String>,
    pub place: Place,
}

#[derive(Debug)]
pub struct Probe {
    /// The probe as written, by which equal probes are recognised and run only once.
    pub written: String,
    pub step: Step,
}

/// What a case asks of the judge.
#[derive(Debug, Default)]
pub struct JudgeRequest {
    pub role: Option<String>,
    pub criteria: Vec<Criterion>,
    /// The parts of the evidence that may differ from what a recorded verdict was given for.
    pub(crate) ignore: Ignored,
}

#[derive(Clone, Debug)]
pub struct Criterion {
    pub id: String,
    pub text: Template,
    pub reference: Option<Template>,
    pub severity: Severity,
}

impl Criterion {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        [&self.text].into_iter().chain(&self.reference).flat_map(Template::expressions)
    }
}

/// What must be known before a case's steps may start.
#[derive(Debug)]
pub struct Knowledge {
    pub minimum: f64,
    pub requirements: Vec<Needed>,
    pub place: Place,
}

#[derive(Debug)]
pub struct Needed {
    pub declared: Requirement,
    /// Each step is one source.
    pub evidence: Vec<Step>,
    pub acquire: Vec<Step>,
}
