//! Varies one field of a request that is known to work.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::values::{Field, is_large};
use super::{Idea, lifecycle, probe};
use crate::contract::{Constraint, Encoding, Endpoint, Kind, Rule, Site, sample, typical};
use crate::input;
use crate::probe::ownership::is_made_up;
use crate::probe::{Draft, Expect, Part, Plan, Probe, SEEDED, can_be_addressed, diagnostics};

const MAX_USES: usize = 6;
/// The promise of a request that made the server fail during the survey.
pub(super) const KNOWN_TO_FAIL: f64 = 20.0;

/// A field of one endpoint, ready to be varied.
struct Target<'a> {
    plan: Plan<'a>,
    endpoint: &'a Endpoint,
    site: Site,
    constraints: Vec<&'a Constraint>,
    /// The surveyed request, with a valid value in this field.
    control: Value,
    only_reads: bool,
    /// Whether `control` changes only what mining created.
    has_safe_control: bool,
}

pub(super) fn ideas(plan: Plan) -> Vec<Idea> {
    let mut by_field: HashMap<(&str, &str), Vec<&Constraint>> = HashMap::new();
    for constraint in plan.contract.constraints.iter().filter(|constraint| constraint.kind != Kind::State) {
        by_field.entry((&constraint.endpoint, &constraint.field)).or_default().push(constraint);
    }
    let mut ideas = Vec::new();
    for endpoint in &plan.contract.endpoints {
        let key = endpoint.key();
        let Some(base) = plan.base(&key) else { continue };
        ideas.extend(whole(plan, "boundary.usual", &key, base.clone(), true));
        if plan.collection().is_some_and(|collection| plan.needs(base).contains(&collection)) {
            ideas.extend(whole(plan, "state.empty", &key, base.clone(), false));
        }
        for site in plan.contract.sites(endpoint) {
            let constraints = by_field.get(&(&key, &site.pointer)).cloned().unwrap_or_default();
            ideas.extend(Rc::new(Target::new(plan, endpoint, site, constraints, base)).ideas());
        }
    }
    for call in &plan.survey.failures {
        let idea = whole(plan, "boundary.usual", &call.endpoint, call.input.clone(), true);
        ideas.extend(idea.map(|idea| Idea { promise: KNOWN_TO_FAIL, ..idea }));
    }
    ideas
}

/// Sends a valid request unchanged.
fn whole<'a>(plan: Plan<'a>, strategy: &'static str, endpoint: &str, input: Value, seeds: bool) -> Option<Idea<'a>> {
    let answers = plan.behaviour(endpoint, &Rule::Answers)?;
    Some(Idea::new(strategy, endpoint, "", &input.to_string(), move || {
        let mut draft = if seeds { Draft::new(plan) } else { Draft::unseeded(plan) };
        draft.call(Part::Subject, &answers.endpoint, &input, Expect::Survives).citing(&answers.id);
        probe(if seeds { "an ordinary request" } else { "an ordinary request to an empty collection" }, draft)
    }))
}

impl<'a> Target<'a> {
    fn new(plan: Plan<'a>, endpoint: &'a Endpoint, site: Site, constraints: Vec<&'a Constraint>, base: &Value) -> Self {
        let definitions = &plan.contract.definitions;
        let mut control = site.make_room(definitions, base);
        if let Some(reference) = plan.survey.references.get(&endpoint.key()).and_then(|all| all.get(&site.pointer)) {
            input::set(&mut control, &site.pointer, reference.clone());
        } else if control.pointer(&site.pointer).is_none() {
            let mut schema = definitions.main_shape(&site.schema);
            for constraint in &constraints {
                match &constraint.rule {
                    Rule::Type(types) if schema.types.is_empty() => schema.types.clone_from(types),
                    Rule::Type(_) | Rule::Enum(_) => {}
                    rule => schema.rules.push(rule.clone()),
                }
            }
            input::set(&mut control, &site.pointer, sample::least(definitions, &schema, &input::leaf(&site.pointer)));
        }
        let has_safe_control = plan.foreign_fields(endpoint, &control, base).is_empty();
        Self { plan, endpoint, site, constraints, control, only_reads: endpoint.only_reads(), has_safe_control }
    }

    fn ideas(self: Rc<Self>) -> Vec<Idea<'a>> {
        let pointer = &self.site.pointer;
        let field = Field {
            definitions: &self.plan.contract.definitions,
            schema: &self.site.schema,
            rules: self.constraints.iter().map(|constraint| &constraint.rule).collect(),
            name: input::leaf(pointer),
            usual: self.control.pointer(pointer).unwrap_or(&Value::Null),
            is_transient: self.only_reads,
        };
        let mut values: Vec<_> = field.values().into_iter().map(|(strategy, value)| (strategy, Some(value))).collect();
        let sentinels = self.plan.contract.sentinels.iter().filter(|sentinel| sentinel.is_for(pointer));
        values.extend(sentinels.map(|sentinel| ("boundary.sentinel", Some(sentinel.value.clone()))));
        values.insert(0, ("boundary.usual", Some(field.usual.clone())));
        if self.constraints.iter().any(|constraint| constraint.rule == Rule::Required) {
            values.push(("boundary.omitted", None));
        }
        values.retain(|(_, value)| {
            value.as_ref().is_none_or(|value| self.can_send(value)) && self.is_safe(value.as_ref())
        });
        let shape = field.definitions.main_shape(field.schema);
        let idea = |(strategy, value): (&'static str, Option<Value>)| {
            let target = self.clone();
            let detail = value.as_ref().map(Value::to_string).unwrap_or_default();
            let is_legal = self.broken_by(value.as_ref()).is_none();
            let (promise, is_large) =
                (field.promise(strategy, value.as_ref(), is_legal), is_legal && value.as_ref().is_some_and(is_large));
            let idea =
                Idea::new(strategy, &self.endpoint.key(), pointer, &detail, move || target.probe(value.as_ref()));
            let kin = format!(
                "{} {} {detail}",
                field.name,
                if field.name.is_empty() { &shape.at } else { &self.site.schema.at }
            );
            Idea { kin, promise, is_large, is_change: is_legal && !field.is_transient, ..idea }
        };
        values.into_iter().map(idea).collect()
    }

    fn is_enumerated(&self) -> bool {
        self.constraints.iter().any(|it| matches!(it.rule, Rule::Enum(_)))
    }

    fn can_send(&self, value: &Value) -> bool {
        let place = input::place(&self.site.pointer);
        let is_text = self.endpoint.sends_as_text(&self.site.pointer);
        let usual = self.control.pointer(&self.site.pointer).unwrap_or(&Value::Null);
        let is_sql = self.endpoint.encoding == Encoding::Sql;
        match place {
            "path" => can_be_addressed(value) && (self.only_reads || self.is_safe_to_write_to(value)),
            _ if is_text && (value.is_null() || value.is_object() != usual.is_object()) => false,
            // Any JSON is valid as plain text.
            "body" if self.endpoint.encoding == Encoding::Text => value.is_string(),
            "header" => input::plain(value).chars().all(|letter| letter.is_ascii_graphic() || "⟦⟧".contains(letter)),

            // An empty or non-text keyword is a syntax error in the statement, not a value for the server to validate.
            _ if is_sql && self.is_enumerated() => value.as_str().is_some_and(|text| !text.is_empty()),
            // SQL accepts NULL for any type, and rounds a fraction where it wants a whole number.
            _ if is_sql => !value.is_null() && !value.is_f64() && !value.is_object(),
            _ => self.site.pointer != "/body" || !value.is_null(),
        }
    }

    fn with(&self, value: Option<&Value>) -> Value {
        let mut input = self.control.clone();
        match value {
            Some(value) => input::set(&mut input, &self.site.pointer, value.clone()),
            None => drop(input::remove(&mut input, &self.site.pointer)),
        }
        input
    }

    /// Whether the request, and its control, change only what mining created.
    fn is_safe(&self, value: Option<&Value>) -> bool {
        let (plan, pointer) = (self.plan, &self.site.pointer);
        let Some(base) = plan.base(&self.endpoint.key()).filter(|_| !self.only_reads) else { return true };
        let input = self.with(value);
        // Nothing of the user's has a name that the spec forbids.
        let is_impossible = |field: &String| field == pointer && self.broken_by(value).is_some();
        let looked_up = plan.created_by(&self.endpoint.key()).filter(|it| plan.survey.listings.contains_key(it));
        let can_be_found = looked_up.is_none_or(|it| plan.listed(it, &input).is_some() || is_impossible(pointer));
        can_be_found
            && self.has_safe_control
            && plan.foreign_fields(self.endpoint, &input, base).iter().all(is_impossible)
            && !plan.is_unbounded(self.endpoint, &input, base)
    }

    /// In a path, id 1, a short name or any value from the spec could name the user's own data.
    fn is_safe_to_write_to(&self, value: &Value) -> bool {
        let (plan, pointer, name) = (self.plan, &self.site.pointer, input::leaf(&self.site.pointer));
        let named = |name: &String| plan.needs(&self.control["path"][name]);
        let is_ours = |name: &String| !named(name).is_empty();
        // The `owner` of `/repos/{owner}/{repo}` is only a part of the same id.
        let is_parent = |other: &String| is_ours(other) && named(other) != named(&name);
        let is_below_ours = self.endpoint.path_parameters().iter().take_while(|it| **it != name).any(is_parent);
        // A server may not check that the thing with a number is in the parent that the path names.
        if is_below_ours && !value.is_number() || is_made_up(value) || self.control.pointer(pointer) == Some(value) {
            return true;
        }
        let is_listed =
            |it: &&Constraint| matches!(&it.rule, Rule::Enum(all) | Rule::Excludes(all) if all.contains(value));
        let is_stated = plan.contract.definitions.main_shape(&self.site.schema).examples.contains(value)
            || self.constraints.iter().any(is_listed)
            || plan.contract.sentinel(pointer, value).is_some();
        let is_odd = value.as_str().is_some_and(|text| text.len() >= input::TYPICAL_NAME.len());
        // A PUT replaces what has that name, and its undo deletes it.
        let only_adds = plan.created_by(&self.endpoint.key()).is_some()
            && !is_ours(&name)
            && (self.endpoint.method == "POST" || self.broken_by(Some(value)).is_some());
        !is_stated && (is_odd || only_adds)
    }

    fn broken_by(&self, value: Option<&Value>) -> Option<&'a Constraint> {
        let mut constraints = self.constraints.iter().copied();
        match value {
            Some(value) if self.plan.contract.sentinel(&self.site.pointer, value).is_some() => None,
            Some(value) => {
                typical(value).and_then(|value| constraints.find(|constraint| !constraint.rule.holds(&value)))
            }
            None => constraints.find(|constraint| constraint.rule == Rule::Required),
        }
    }

    fn probe(&self, value: Option<&Value>) -> Option<Probe> {
        let (plan, key, pointer) = (self.plan, self.endpoint.key(), &self.site.pointer);
        let input = self.with(value);
        let change = value.map_or("left out".into(), |value| format!("= {}", input::brief(value)));
        let about = format!("{} {change}", input::dotted(pointer));
        let mut draft = Draft::new(plan);
        // Some settings only take effect at a collection's first write.
        draft.seeds = plan.configured_by(&key).is_none();
        draft.prepare(&self.control);
        let control = (Some(&self.control) != plan.base(&key)).then(|| {
            let mut control = draft.clone();
            control.call(Part::Subject, &key, &self.control, Expect::Accepted);
            control.steps
        });

        if let Some(broken) = self.broken_by(value) {
            // The body, and an item of a body that is a list, have no name for a refusal to give.
            let has_name = input::segments(pointer).iter().skip(1).any(|key| key != "0");
            let names = (input::place(pointer) != "path" && has_name).then(|| diagnostics::names(broken, value));
            draft.call(Part::Subject, &key, &input, Expect::Refused(names)).citing(&broken.id);
            return Some(Probe { illegal: true, control, ..probe(about, draft)? });
        }
        let subject = draft.steps.len();
        draft.call(Part::Subject, &key, &input, Expect::Survives);
        let value = value?;
        let is_setting = value.is_number() || value.is_boolean() || self.is_enumerated();
        match plan.configured_by(&key) {
            Some(resource) => {
                let sent = draft.steps[subject].call.input.clone();
                lifecycle::read_back_field(&mut draft, plan, self.endpoint, pointer, &sent);
                if is_setting && !value.is_null() {
                    let is_dimension = sample::may_be_dimension(&input::leaf(pointer));
                    let dimension = value.as_u64().filter(|size| is_dimension && (1..=4096).contains(size));
                    use_resource(&mut draft, plan, resource, dimension.map(|size| size as usize));
                }
            }
            None if plan.store().is_some_and(|store| store.insert.endpoint == key) => {
                if let Some(search) = plan.store().and_then(|store| store.searches.first()) {
                    draft.usual(Part::Use, &search.endpoint, Expect::Survives);
                }
            }
            None => {}
        }
        let mut constraints = self.constraints.clone();
        constraints.retain(|constraint| constraint.rule != Rule::Required);
        constraints.sort_by_key(|constraint| constraint.kind != Kind::Range);
        constraints.extend(plan.behaviour(&key, &Rule::Answers));
        // Only a refusal shows that a limit is enforced, so a legal value exercises just the one that it is cited for.
        let constraints = constraints.first().map(|constraint| constraint.id.clone()).into_iter().collect();
        Some(Probe { constraints, ..probe(about, draft)? })
    }
}

/// Uses a resource that was just created or changed, since that is where an odd setting breaks.
pub fn use_resource(draft: &mut Draft, plan: Plan, resource: usize, dimension: Option<usize>) {
    if plan.collection() == Some(resource)
        && let Some(store) = plan.store()
    {
        let first = SEEDED.len() as u64 + 1;
        let records: Vec<_> =
            (first..first + 5).map(|number| store.record(number, dimension.unwrap_or(store.dimension))).collect();
        draft.write(Part::Use, &store.insert, &records, &Expect::Survives);
        for operation in store.searches.iter().take(1).chain(&store.count) {
            draft.call(Part::Use, &operation.endpoint, &plan.operate(operation, &records, 3), Expect::Survives);
        }
        return;
    }
    let own = &plan.contract.resources[resource];
    let mut users: Vec<&Endpoint> = (plan.contract.endpoints.iter())
        .filter(|it| it.method != "DELETE" && plan.configured_by(&it.key()) != Some(resource))
        .filter(|it| {
            let subject = plan.base(&it.key()).and_then(|base| plan.subject_of(base));
            subject == Some(resource) || own.lister == Some(it.key())
        })
        .collect();
    // After a rename, the other requests would name what is gone.
    users.retain(|it| plan.base(&it.key()).is_none_or(|base| plan.renames(it, base).is_empty()));
    users.sort_by_key(|endpoint| endpoint.only_reads());
    for endpoint in users.into_iter().take(MAX_USES) {
        draft.usual(Part::Use, &endpoint.key(), Expect::Survives);
    }
}

/// Changes the subject of an earlier probe, and uses the resource afterwards.
pub(super) fn follow_up<'a>(plan: Plan<'a>, strategy: &'static str, earlier: &[&Probe]) -> Option<Idea<'a>> {
    let (first, last) = ((*earlier.first()?).clone(), earlier.last()?);
    let resource = plan.configured_by(&first.endpoint)?;
    let changes: Vec<(String, Value)> =
        earlier.iter().map(|it| Some((it.field.clone(), it.value()?.clone()))).collect::<Option<_>>()?;
    let about = earlier.iter().map(|probe| probe.about.as_str()).collect::<Vec<_>>().join(" and ");
    Some(Idea::new(strategy, &last.endpoint, &last.field, &about.clone(), move || {
        let sites = plan.contract.sites(plan.endpoint(&first.endpoint)?);
        let mut input = plan.base(&first.endpoint)?.clone();
        for (field, value) in &changes {
            input = sites.iter().find(|site| site.pointer == *field)?.make_room(&plan.contract.definitions, &input);
            input::set(&mut input, field, value.clone());
        }
        let mut draft = Draft::new(plan);
        draft.call(Part::Subject, &first.endpoint, &input, Expect::Survives);
        use_resource(&mut draft, plan, resource, None);
        Some(Probe { illegal: first.illegal, constraints: first.constraints[..1].to_vec(), ..probe(&about, draft)? })
    }))
}
