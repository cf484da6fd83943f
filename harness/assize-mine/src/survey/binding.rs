//! Matches the pool's values to an endpoint's parameters and fields, by name and type.

use serde_json::{Value, json};

use super::pool::{Field, Home, Pool, rank};
use crate::contract::{Endpoint, Profile, Rule, Schema, Type, noun_of, nouns, path_shape, sample};
use crate::input;
use crate::probe::plan::parse_handle;
use crate::probe::{Plan, handle_name, lookup_name};

/// For one parameter: the resources that are tried, and the fields of each.
const MAX_RESOURCES: usize = 3;
const MAX_HANDLES: usize = 3;
const MAX_CHOICES: usize = 6;

/// Values for one parameter, or for the several that make up one id.
type Choice = Vec<Value>;

#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub plan: Plan<'a>,
    pub pool: &'a Pool,
    pub profile: &'a Profile,
    pub endpoint: &'a Endpoint,
    /// The resource that the end of the path must name.
    pub subject: Option<usize>,
}

/// A parameter of the path.
struct Parameter {
    name: String,
    schema: Schema,
    /// The shape of the path up to and including it.
    prefix: String,
}

fn variable(resource: usize, handle: usize) -> Value {
    input::variable(&handle_name(resource, handle)).into()
}

impl Binder<'_> {
    /// The ways to fill in the path, the likeliest first. `least` has sample values. The error says why none is safe.
    pub fn paths(&self, least: &Value) -> Result<Vec<Value>, String> {
        let schemas = self.plan.contract.fields(self.endpoint, "path");
        let parameter = |name: String| {
            let braced = format!("{{{name}}}");
            let end = self.endpoint.path.find(&braced).map_or(0, |start| start + braced.len());
            let schema = self.plan.contract.definitions.main_shape(&schemas.get(&name).cloned().unwrap_or_default());
            Parameter { prefix: path_shape(&self.endpoint.path[..end]), schema, name }
        };
        let parameters: Vec<Parameter> = self.endpoint.path_parameters().into_iter().map(parameter).collect();
        let (mut path, mut others) = (json!({}), Vec::new());
        let mut rest = &parameters[..];
        while !rest.is_empty() {
            let is_one_id = |pair: &[Parameter]| pair[1].prefix == format!("{}/{{}}", pair[0].prefix);
            let adjacent = 1 + rest.windows(2).take_while(|pair| is_one_id(pair)).count();
            let whole =
                (2..=adjacent).rev().map(|parts| self.of_resources(&rest[..parts], &path)).find(|it| !it.is_empty());
            let mut choices = match whole {
                Some(choices) => choices,
                None => self.choices(&rest[0], &path, least)?,
            };
            choices.truncate(MAX_CHOICES);
            let (group, later) = rest.split_at(choices[0].len());
            let named = |choice: Choice| Value::from_iter(group.iter().map(|it| it.name.clone()).zip(choice));
            input::overlay(&mut path, &named(choices.remove(0)));
            // Once a parent's handle is known to work in the middle of a path, only what follows it is in doubt.
            others.retain(|earlier: &Value| {
                let has_worked = |resource: &usize| self.pool.preferred.iter().any(|it| it.0 == *resource && !it.2);
                !self.plan.needs(earlier).iter().all(has_worked)
            });
            others.splice(0..0, choices.into_iter().map(named));
            rest = later;
        }
        let varied = others.iter().map(|other| {
            let mut varied = path.clone();
            input::overlay(&mut varied, other);
            varied
        });
        Ok([path.clone()].into_iter().chain(varied).take(MAX_CHOICES + 2).collect())
    }

    /// At least one choice for a parameter that is an id on its own. `path` has those before it.
    fn choices(&self, parameter: &Parameter, path: &Value, least: &Value) -> Result<Vec<Choice>, String> {
        let (plan, name, key) = (self.plan, &parameter.name, self.endpoint.key());
        let is_last = parameter.prefix == path_shape(&self.endpoint.path);
        // A profile's value, such as the default tenant, may be a parent in a path, but is never itself changed or deleted.
        if !is_last && let Some(value) = self.profile.values.get(name) {
            return Ok(vec![vec![value.clone()]]);
        }
        let mut values: Vec<Value> = self.linked(name).into_iter().collect();
        values.extend(self.of_resources(std::slice::from_ref(parameter), path).concat());
        if self.subject.is_some() && is_last {
            let why = format!("no answer showed a {name} that is certain to be mining's");
            return if values.is_empty() { Err(why) } else { Ok(values.into_iter().map(|it| vec![it]).collect()) };
        }
        let (reads, is_below_ours) = (self.endpoint.only_reads(), !plan.needs(path).is_empty());
        if reads || is_below_ours {
            values.extend(self.quoted(name, &parameter.schema, path, true));
            values.extend(self.listed(parameter));
        }
        // The spec's example may name the user's own data, but anything below what mining created is safe to write to.
        let sampled = least["path"][name].clone();
        let spare = [input::variable("name").into(), input::variable("uuid").into(), json!(sample::SPARE_ID)];
        let spare = spare.into_iter().find(|spare| plan.contract.definitions.admits(&parameter.schema, spare));
        let in_store = plan.store().into_iter().flat_map(|store| store.operations());
        let is_given = in_store.filter(|it| it.endpoint == key).any(|it| it.template()["path"].get(name).is_some());
        let made_up = match spare {
            Some(spare) if !reads && input::variables(&sampled).is_empty() => Some(spare),
            _ => (reads || is_below_ours || is_given || !input::variables(&sampled).is_empty()).then_some(sampled),
        };
        let own =
            plan.created_by(&key).filter(|_| is_last).map(|it| nouns::canonical(&plan.contract.resources[it].noun));
        let is_listed = parameter.schema.rules.iter().any(|rule| matches!(rule, Rule::Enum(_)));
        let is_new =
            own.is_some_and(|noun| ["".into(), noun].contains(&nouns::referent(name)) || name.ends_with("path"));
        if is_new || is_listed {
            values.splice(0..0, made_up);
        } else if values.is_empty() || plan.created_by(&key).is_some() && is_last {
            values.extend(made_up);
        }
        // Where mining has things of its own, a request that needs one of the user's couldn't be repeated elsewhere.
        let has_own = |(index, home): (&usize, &Home)| {
            home.shape == parameter.prefix && self.pool.fields[index].iter().any(|field| field.is_verified)
        };
        if reads && !self.pool.homes.iter().any(has_own) {
            values.truncate(MAX_CHOICES - 1);
            values.extend(parameter.schema.examples.first().map(sample::with_own_address));
        }
        if values.is_empty() {
            return Err(format!("it wasn't called, since any {name} that fits could name something of yours"));
        }
        Ok(distinct(values).into_iter().map(|value| vec![value]).collect())
    }

    /// The value that an OpenAPI link gives a parameter.
    fn linked(&self, name: &str) -> Option<Value> {
        let variable = self.pool.links.get(&(self.endpoint.key(), name.to_owned()))?;
        let is_ours = || {
            let (resource, handle) = parse_handle(variable)?;
            let field = self.pool.fields.get(&resource)?.get(handle)?;
            Some(field.is_unique || field.is_verified)
        };
        let is_other = self.subject.is_some_and(|subject| self.plan.resource_of(variable) != Some(subject));
        (!is_other && (self.endpoint.only_reads() || is_ours() == Some(true))).then(|| input::variable(variable).into())
    }

    /// The ids of the resources that `parts` may name: those that are at this path, then those of this name.
    fn of_resources(&self, parts: &[Parameter], path: &Value) -> Vec<Choice> {
        let (plan, Some((last, scope))) = (self.plan, parts.split_last()) else { return Vec::new() };
        let is_last = last.prefix == path_shape(&self.endpoint.path);
        let names_collection = plan.store().is_some_and(|store| store.named_by.contains(&last.name));
        let referent = nouns::referent(&last.name);
        let by_path = nouns::canonical(&noun_of(&last.prefix));
        let bound = plan.needs(path);
        // A thing whose id has several parts at its home may also have a plain id.
        let is_plain_id = scope.is_empty() && nouns::is_id(&last.name);
        let mut ranked = Vec::new();
        for &index in self.pool.fields.keys().filter(|index| !bound.contains(index) && self.may_need(**index)) {
            let (resource, home) = (&plan.contract.resources[index], self.pool.homes.get(&index));
            let has_no_id = !self.pool.fields[&index].iter().any(|field| field.is_own);
            let noun = nouns::canonical(&resource.noun);
            let is_home = home.is_some_and(|home| home.shape == last.prefix)
                || names_collection && plan.collection() == Some(index);
            let fit = match self.subject.filter(|_| is_last) {
                Some(subject) if subject != index => continue,
                _ if has_no_id => continue,
                _ if home.map_or(1, |home| home.parts.len()) != parts.len() && !is_plain_id => continue,
                _ if is_home => usize::from(resource.item.is_none()),
                _ if noun == referent || resource.parameter == last.name && !referent.is_empty() => 2,
                _ if noun == by_path => 3,
                _ => continue,
            };
            let needed = plan.ancestry(index);
            let is_apart = needed.len() > 1 && !bound.iter().any(|parent| needed.contains(parent));
            ranked.push(((fit, is_apart && !bound.is_empty(), needed.len()), index, is_home));
        }
        ranked.sort();
        if ranked.first().is_some_and(|(_, _, is_home)| *is_home) {
            ranked.truncate(1);
        }
        let mut choices = Vec::new();
        for (_, index, is_home) in ranked.into_iter().take(MAX_RESOURCES) {
            let is_safe = |field: &Field| {
                let is_below_ours = !bound.is_empty() && plan.ancestry(index).iter().any(|it| bound.contains(it));
                self.endpoint.only_reads()
                    || field.is_unique
                    || is_home && field.is_verified
                    || !is_home && is_below_ours
            };
            let mut own = self.handles(index, &last.name, &last.schema, true);
            own.retain(|handle| is_safe(&self.pool.fields[&index][*handle]));
            if is_home {
                let has_worked = |handle, at_end| self.pool.preferred.contains(&(index, handle, at_end));
                own.sort_by_key(|handle| (!has_worked(*handle, is_last), !has_worked(*handle, !is_last)));
            }
            own.truncate(if is_home { MAX_HANDLES } else { 1 });
            let names = self.pool.homes.get(&index).map_or(&[][..], |home| &home.parts);
            let before: Vec<Vec<usize>> =
                names.iter().zip(scope).map(|(name, it)| self.parts(index, name, &it.schema)).collect();
            for turn in 0..before.iter().map(Vec::len).max().unwrap_or(1).min(2) {
                for handle in &own {
                    let handles = before.iter().map(|all| all.get(turn).or(all.first())).chain([Some(handle)]);
                    choices.extend(handles.map(|it| Some(variable(index, *it?))).collect::<Option<Choice>>());
                }
            }
        }
        choices
    }

    /// A creator's first request can't refer to what it creates.
    fn may_need(&self, resource: usize) -> bool {
        let key = self.endpoint.key();
        self.plan.base(&key).is_some() || self.plan.created_by(&key) != Some(resource)
    }

    fn fits(&self, schema: &Schema, value: &Value, is_text: bool) -> bool {
        match schema.main_type() {
            Some(Type::Integer | Type::Number) => {
                value.is_number() || is_text && input::plain(value).parse::<i64>().is_ok()
            }
            Some(Type::String) => value.is_string() || is_text,
            kind => kind.is_none(),
        }
    }

    /// The handles that may name one of a resource in a parameter, the likeliest first.
    fn handles(&self, resource: usize, parameter: &str, schema: &Schema, is_text: bool) -> Vec<usize> {
        let noun = &self.plan.contract.resources[resource].noun;
        let fields = self.pool.fields[&resource].iter().enumerate();
        let own = fields.filter(|(_, field)| field.is_own && self.fits(schema, &field.value, is_text));
        let mut ranked: Vec<_> =
            own.map(|(at, it)| (rank(&it.name, noun, parameter).unwrap_or(usize::MAX), at)).collect();
        ranked.sort();
        ranked.into_iter().map(|(_, handle)| handle).collect()
    }

    /// The handles that may be the part `name` of a resource's id: `owner`, or `owner.login`.
    fn parts(&self, resource: usize, name: &str, schema: &Schema) -> Vec<usize> {
        let referent = nouns::referent(name);
        let fit = |field: &Field| match () {
            () if !self.fits(schema, &field.value, true) || field.is_own => None,
            () if input::words(&field.name) == input::words(name) => Some(0),
            () if nouns::canonical(&field.holder) == referent => rank(&field.name, &field.holder, name),
            () => (nouns::referent(&field.name) == referent).then_some(usize::MAX),
        };
        let fields = self.pool.fields[&resource].iter().enumerate();
        let mut ranked: Vec<_> = fields.filter_map(|(handle, field)| Some((fit(field)?, handle))).collect();
        ranked.sort_by_key(|(fit, handle)| {
            (!self.pool.preferred.iter().any(|it| (it.0, it.1) == (resource, *handle)), *fit)
        });
        ranked.into_iter().map(|(_, handle)| handle).collect()
    }

    /// Values of this name, such as `sha`, in the answers of the innermost resource in `path`, or of what was made in it.
    fn quoted(&self, name: &str, schema: &Schema, path: &Value, is_text: bool) -> Vec<Value> {
        let (wanted, by_path) = (nouns::referent(name), nouns::canonical(self.endpoint.last_word()));
        let Some(innermost) = self.plan.needs(path).pop_last().filter(|_| !wanted.is_empty()) else {
            return Vec::new();
        };
        let mut ranked = Vec::new();
        for (&index, fields) in self.pool.fields.iter().filter(|(index, _)| self.may_need(**index)) {
            let needed = self.plan.ancestry(index);
            for (handle, field) in fields.iter().enumerate().filter(|_| needed.contains(&innermost)) {
                let referent = nouns::referent(&field.name);
                let is_alike = referent == wanted
                    || wanted.ends_with("path") && referent == "path"
                    || wanted == "ref" && referent == "branch";
                if is_alike && self.fits(schema, &field.value, is_text) {
                    let is_elsewhere = nouns::canonical(&field.holder) != by_path;
                    ranked.push((is_elsewhere, needed.len(), input::variable(&handle_name(index, handle))));
                }
            }
        }
        ranked.sort();
        ranked.into_iter().map(|(.., variable)| Value::from(variable)).take(MAX_HANDLES).collect()
    }

    /// The ids of the first item that the collection above a parameter lists, or another list of that name.
    fn listed(&self, parameter: &Parameter) -> Vec<Value> {
        let (all, noun) = (parameter.prefix.trim_end_matches("/{}"), noun_of(&parameter.prefix));
        let mut ranked = Vec::new();
        for (index, (lookup, (name, value))) in self.plan.survey.lookups.iter().zip(&self.pool.lookups).enumerate() {
            let shape = path_shape(lookup.endpoint.split_once(' ').unwrap_or_default().1);
            let is_near = shape.rsplit_once('/').is_some_and(|(above, _)| all.starts_with(above));
            let is_alike =
                self.endpoint.only_reads() && is_near && nouns::canonical(&noun_of(&shape)) == nouns::canonical(&noun);
            if (shape == all || is_alike) && self.fits(&parameter.schema, value, true) {
                ranked.extend(rank(name, &noun, &parameter.name).map(|fit| (shape != all, fit, index)));
            }
        }
        ranked.sort();
        ranked.into_iter().take(2).map(|(.., index)| input::variable(&lookup_name(index)).into()).collect()
    }

    /// What a field of the query or the body may refer to, in a request with this path.
    pub fn references(&self, name: &str, schema: &Schema, path: &Value) -> Vec<Value> {
        let (plan, definitions) = (self.plan, &self.plan.contract.definitions);
        let shape = definitions.main_shape(schema);
        if let Some(items) = &shape.items {
            return self.references(name, items, path).into_iter().map(|value| json!([value])).collect();
        }
        if nouns::is_plain(name) || shape.rules.iter().any(|rule| matches!(rule, Rule::Enum(_))) {
            return Vec::new();
        }
        if self.endpoint.numbers_things_by(name) {
            return Vec::from_iter(path.get(name).cloned());
        }
        let (bound, referent, key) = (plan.needs(path), nouns::referent(name), self.endpoint.key());
        let own = plan.configured_by(&key);
        let is_about = |index: usize| match referent.as_str() {
            "" if input::has_word(name, &["parent"]) => Some(index) == own,
            "" => {
                plan.contract.resources[index].deleter.as_ref() == Some(&key)
                    && bound.is_empty()
                    && sample::identifies(name)
            }
            _ => nouns::canonical(&plan.contract.resources[index].noun) == referent,
        };
        let mut resources: Vec<usize> =
            self.pool.fields.keys().copied().filter(|it| self.may_need(*it) && is_about(*it)).collect();
        resources.sort_by_cached_key(|index| {
            let missing = plan.ancestry(*index).into_iter().filter(|it| !bound.contains(it)).count();
            (missing, !plan.ancestry(*index).iter().any(|it| bound.contains(it)))
        });
        let mut values = Vec::from_iter(self.linked(name));
        for index in resources.into_iter().take(2) {
            values.extend(self.handles(index, name, &shape, false).first().map(|handle| variable(index, *handle)));
        }
        values.extend(self.quoted(name, &shape, path, false));
        distinct(values)
    }

    /// The id of each resource that fits a field whose name, such as `holder_id`, doesn't say what it refers to.
    pub fn any_ids(&self, name: &str, schema: &Schema) -> Vec<Value> {
        let shape = self.plan.contract.definitions.main_shape(schema);
        let resources = self.pool.fields.keys().filter(|index| self.may_need(**index));
        let ids =
            resources.filter_map(|index| Some(variable(*index, *self.handles(*index, name, &shape, false).first()?)));
        ids.take(MAX_CHOICES).collect()
    }
}

pub fn distinct(values: Vec<Value>) -> Vec<Value> {
    let mut met = std::collections::HashSet::new();
    values.into_iter().filter(|value| met.insert(value.to_string())).collect()
}
