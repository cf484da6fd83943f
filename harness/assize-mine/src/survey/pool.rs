//! The pool of live values: what the answers held, by name and type, and whose each value is.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::answers::list_in;
use crate::contract::{Contract, Endpoint, Resource, noun_of, nouns, path_shape, sample};
use crate::execute::Observed;
use crate::input;
use crate::probe::{Handle, Listing, Lookup, Reading, Source, Survey, handle_name, lookup_name};
use crate::selector::Selector;

/// The names of the fields that identify a thing, the likeliest first, for each kind of parameter.
const BY_ID: [&str; 11] = ["id", "uid", "uuid", "guid", LOCATION, "name", "key", "slug", "username", "code", "sku"];
const BY_NAME: [&str; 11] =
    ["login", "username", "name", "slug", "key", "id", "uid", "uuid", LOCATION, "code", "title"];
const BY_NUMBER: [&str; 5] = ["number", "index", "iid", "id", LOCATION];
/// Other fields that requests often quote.
const QUOTED: [&str; 8] = ["sha", "hash", "ref", "branch", "path", "version", "revision", "etag"];
const LOCATION: &str = "location";
const MAX_FIELDS: usize = 40;

/// One value of a created thing.
#[derive(Clone, Debug)]
pub struct Field {
    pub handle: Handle,
    pub name: String,
    /// The name of the object that holds it: `owner` for `owner.login`.
    pub holder: String,
    pub value: Value,
    /// It names the thing itself, not something that the thing refers to.
    pub is_own: bool,
    /// It is known to name nothing but this thing, wherever it is sent.
    pub is_unique: bool,
    /// It is known to name this thing at the resource's home.
    pub is_verified: bool,
}

/// Where a resource's things are.
#[derive(Clone, Debug)]
pub struct Home {
    pub shape: String,
    /// The names of the parameters that make up the id.
    pub parts: Vec<String>,
}

/// An accepted request to a creator.
pub struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    /// With mining's variables, and as it was sent.
    pub input: &'a Value,
    pub sent: Value,
    pub seen: &'a Observed,
    /// The fresh names that it was sent with.
    pub names: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Pool {
    /// By resource, in the order of its handles.
    pub fields: BTreeMap<usize, Vec<Field>>,
    pub homes: BTreeMap<usize, Home>,
    /// The name and the value of each of the survey's lookups.
    pub lookups: Vec<(String, Value)>,
    /// By endpoint and parameter, the variable that an OpenAPI link gives it.
    pub links: BTreeMap<(String, String), String>,
    /// The handles that worked at their resource's home, with whether that was at the end of the path.
    pub preferred: BTreeSet<(usize, usize, bool)>,
}

/// How well a field of a `noun` fits a parameter that names one; 0 is best.
pub fn rank(field: &str, noun: &str, parameter: &str) -> Option<usize> {
    let own_part = |name: &str| {
        let words = input::words(name);
        let is_noun = |count: &usize| nouns::canonical(&words[..*count].concat()) == nouns::canonical(noun);
        let rest = (1..words.len()).find(is_noun).map_or(words.concat(), |count| words[count..].concat());
        rest.strip_prefix(noun).filter(|rest| !rest.is_empty()).unwrap_or(&rest).to_owned()
    };
    let (field, wanted) = (own_part(field), own_part(parameter));
    let likely = match () {
        () if field == wanted || wanted.ends_with("path") && field == "path" => return Some(0),
        () if BY_NUMBER[..3].contains(&wanted.as_str()) => &BY_NUMBER[..],
        () if wanted.is_empty() || input::words(parameter).iter().any(|word| nouns::is_id(word)) => &BY_ID[..],
        () => &BY_NAME[..],
    };
    likely.iter().position(|name| *name == field).map(|position| position + 1)
}

/// The GET or DELETE endpoint whose path a URL ends in.
pub fn located<'a>(contract: &'a Contract, url: &str) -> Option<&'a Endpoint> {
    let path = url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let fits = |endpoint: &&Endpoint| {
        let mut segments = path.rsplit('/');
        let mut own = endpoint.path.trim_matches('/').rsplit('/');
        own.all(|own| segments.next().is_some_and(|segment| own == segment || own.starts_with('{')))
    };
    let items =
        contract.endpoints.iter().filter(|it| it.ends_in_parameter() && ["GET", "DELETE"].contains(&&*it.method));
    let literals = |it: &Endpoint| it.path.matches('/').count() - it.path_parameters().len();
    items.filter(fits).filter(|it| literals(it) > 0).max_by_key(|it| (literals(it), it.method == "GET"))
}

fn is_usable(value: &Value) -> bool {
    value.is_i64() || value.as_str().is_some_and(|text| (1..200).contains(&text.len()) && !text.contains("[masked]"))
}

impl Exchange<'_> {
    fn is_fresh(&self, value: &Value) -> bool {
        value.as_u64().is_some_and(|id| sample::OWN_IDS.contains(&id))
            || value.as_str().is_some_and(|text| self.names.iter().any(|name| text.contains(name)))
    }

    fn field(&self, handle: Handle, pointer: &str, value: &Value, is_own: bool) -> Field {
        let holder = pointer.rsplit_once('/').map(|(above, _)| input::leaf(above)).unwrap_or_default();
        let is_random =
            value.as_str().is_some_and(|it| it.len() >= 16 && it.contains(|letter: char| letter.is_numeric()));
        let is_unique = self.is_fresh(value) || is_own && is_random && nouns::is_id(&input::leaf(pointer));
        Field {
            handle,
            name: input::leaf(pointer),
            holder,
            value: value.clone(),
            is_own,
            is_unique,
            is_verified: false,
        }
    }

    fn sent_fields(&self, resource: &Resource) -> Vec<Field> {
        let mut fields = Vec::new();
        for (pointer, value) in input::descendants(&self.sent, 4).into_iter().filter(|(_, value)| is_usable(value)) {
            let (name, written) = (input::leaf(&pointer), self.input.pointer(&pointer).unwrap_or(&Value::Null));
            let is_own = match input::place(&pointer) {
                "path" if resource.scope.contains(&name) => false,
                "path" if resource.creator.trim_end_matches('/').ends_with(&format!("{{{name}}}")) => true,
                // A statement has its table's name where a request has its path.
                "path" if self.endpoint.sql.is_some() => self.is_fresh(value),
                "body" | "query" if !written.as_str().is_some_and(|it| it.contains("⟦of") || it.contains("⟦from")) =>
                {
                    let is_id = rank(&name, &resource.noun, &resource.parameter).is_some() && name != "title"
                        || self.is_fresh(value) && input::words(&name).last() == Some(&resource.parameter);
                    // With no path to go by, a collection's name is whichever field the profile put it in.
                    let is_named = self.is_fresh(value)
                        && !input::has_word(&name, &["password", "email"])
                        && (resource.item.is_none() && resource.home.is_none()
                            || input::as_variable(written).is_none());
                    if !is_id && !is_named {
                        continue;
                    }
                    true
                }
                _ => continue,
            };
            let mut field = self.field(Handle::Sent(pointer.clone()), &pointer, value, is_own);
            if is_own && input::place(&pointer) == "path" {
                field.name.clone_from(&resource.parameter);
            }
            fields.push(field);
        }
        fields
    }

    /// The fields of an answer that other requests may quote. `skip` rules out pointers.
    fn answered(&self, answer: &Value, resource: &Resource, skip: impl Fn(&str) -> bool) -> Vec<(String, Field)> {
        let is_id = |pointer: &str, value: &Value| {
            let name = input::leaf(pointer);
            let is_status = name == "code" && value.is_number();
            let is_bare = input::segments(pointer).iter().all(|key| key == "0");
            let is_ranked =
                [resource.parameter.as_str(), "id"].iter().any(|it| rank(&name, &resource.noun, it).is_some());
            !is_status && (is_bare || is_ranked || input::is_named(&name, &["resourceid"]))
        };
        let mut values = input::descendants(answer, 3);
        values.retain(|(pointer, value)| is_usable(value) && !skip(pointer));
        let above = |pointer: &str| pointer.rsplit_once('/').map_or("", |(above, _)| above).to_owned();
        // The thing is the answer itself, or is wrapped beside others that it refers to.
        let foreignness = |holder: &String| {
            let name = nouns::canonical(&input::leaf(holder));
            let is_echo = values.iter().any(|(pointer, value)| above(pointer) == *holder && self.is_fresh(value));
            let is_wrapper =
                ["", "data", "result", "item", "response", &nouns::canonical(&resource.noun)].contains(&&*name);
            (!is_wrapper && !is_echo, holder.matches('/').count())
        };
        let holders = values.iter().filter(|(pointer, value)| is_id(pointer, value)).map(|(pointer, _)| above(pointer));
        let own = holders.min_by_key(foreignness).filter(|holder| !foreignness(holder).0);
        let mut fields = Vec::new();
        for (pointer, value) in &values {
            let is_own = is_id(pointer, value) && own.as_ref() == Some(&above(pointer));
            let name = input::leaf(pointer);
            let last = input::words(&name).pop().unwrap_or_default();
            if is_own
                || resource.scope.contains(&name)
                || [&BY_NAME[..], &BY_NUMBER, &QUOTED].concat().contains(&&*last)
            {
                let mut field = self.field(Handle::Returned(Selector::of_pointer(pointer)), pointer, value, is_own);
                if is_own && (name.is_empty() || input::is_named(&name, &["resourceid"])) {
                    field.name = "id".into();
                }
                fields.push((pointer.clone(), field));
            }
        }
        fields.truncate(MAX_FIELDS);
        fields
    }
}

impl Pool {
    /// Takes in the first thing that a resource's creator made.
    pub fn add(&mut self, contract: &Contract, survey: &mut Survey, index: usize, made: &Exchange) {
        let resource = &contract.resources[index];
        let task = survey.queued.get(&resource.creator).cloned().flatten();
        let parts = resource.scope.iter().chain([&resource.parameter]).cloned().collect();
        let mut home = resource.home.clone().or(resource.item.clone()).map(|shape| Home { shape, parts });
        let mut fields = made.sent_fields(resource);

        let is_task = |pointer: &str| task.as_ref().is_some_and(|it| it.id.select == Selector::of_pointer(pointer));
        let mut echoes = Vec::new();
        for (pointer, field) in made.answered(&made.seen.json(), resource, is_task) {
            let is_sent = |it: &&Field| matches!(it.handle, Handle::Sent(_)) && it.is_own && it.value == field.value;
            match fields.iter().find(is_sent) {
                Some(sent) if field.is_own => echoes.push((sent.handle.clone(), Selector::of_pointer(&pointer))),
                _ => fields.push(field),
            }
        }
        let ended = serde_json::from_str(made.seen.followed.as_deref().unwrap_or_default()).unwrap_or_default();
        let is_of_task = |pointer: &str| pointer.matches('/').count() < 2 && input::words(pointer).len() < 2;
        for (pointer, field) in made.answered(&ended, resource, is_of_task) {
            if field.is_own && !fields.iter().any(|known| known.value == field.value) {
                fields.push(Field { handle: Handle::Followed(Selector::of_pointer(&pointer)), ..field });
            }
        }
        let at = made.seen.location.as_deref().and_then(|url| located(contract, url));
        let is_elsewhere = |at: &&Endpoint| {
            let is_above = path_shape(&made.endpoint.path).starts_with(&format!("{}/", path_shape(&at.path)));
            !is_above && task.as_ref().is_none_or(|task| task.endpoint != at.key())
        };
        if let Some(at) = at.filter(is_elsewhere) {
            let shape = path_shape(&at.path);
            let mut parts = at.path_parameters();
            parts.drain(..shape.trim_end_matches("/{}").matches("{}").count());
            for (after, part) in parts.iter().rev().enumerate() {
                let value =
                    made.seen.read(&Reading::first(Source::Location(after), &Selector::default()), &BTreeMap::new());
                let name = format!("/{}", if after == 0 { LOCATION } else { part });
                fields.push(Field {
                    is_verified: true,
                    ..made.field(Handle::Location(after), &name, &value, after == 0)
                });
            }
            home = Some(Home { shape, parts });
        }
        let is_at_item = resource.home.is_none() && home.as_ref().map(|home| &home.shape) == resource.item.as_ref();
        let located = fields.iter().find(|it| it.handle == Handle::Location(0)).map(|it| input::plain(&it.value));
        for field in fields.iter_mut().filter(|field| field.is_own) {
            field.is_verified |= is_at_item || located == Some(input::plain(&field.value));
        }
        fields
            .sort_by_key(|it| (!it.is_own, rank(&it.name, &resource.noun, &resource.parameter).unwrap_or(usize::MAX)));
        self.add_links(resource, index, made, &mut fields);

        for (handle, select) in echoes {
            let position = fields.iter().position(|field| field.handle == handle).unwrap_or_default();
            survey.echoes.entry(handle_name(index, position)).or_insert(select);
        }
        survey.handles.insert(index, fields.iter().map(|field| field.handle.clone()).collect());
        self.fields.insert(index, fields);
        self.homes.extend(home.map(|home| (index, home)));
    }

    fn add_links(&mut self, resource: &Resource, index: usize, made: &Exchange, fields: &mut Vec<Field>) {
        let both = serde_json::json!({"request": made.sent, "answer": made.seen.json()});
        for link in &made.endpoint.links {
            let Some(value) = both.pointer(&link.from).filter(|value| is_usable(value)) else { continue };
            let handle = match link.from.strip_prefix("/answer") {
                Some(pointer) => Handle::Returned(Selector::of_pointer(pointer)),
                None => Handle::Sent(link.from.trim_start_matches("/request").to_owned()),
            };
            // A link also leads from a thing to its author, who isn't mining's.
            let referent = nouns::referent(&input::leaf(&link.from));
            let is_own = link.from.matches('/').count() == 2 && (referent.is_empty() || !nouns::is_id(&link.from))
                || referent == nouns::canonical(made.endpoint.last_word());
            let is_own = is_own && resource.parameter == link.parameter && referent != "user";
            let mut field = made.field(handle, &input::child("", &link.parameter), value, is_own);
            field.is_verified = is_own;
            self.links.insert((link.endpoint.clone(), link.parameter.clone()), handle_name(index, fields.len()));
            fields.push(field);
        }
    }

    /// Adds the ids that a resource's list shows for the thing that was `made`.
    pub fn add_listed(
        &mut self,
        resource: &Resource,
        survey: &mut Survey,
        index: usize,
        made: &Exchange,
        list: &Value,
    ) {
        let Some(items) = list_in(list, &resource.noun) else { return };
        let sent = input::descendants(&made.sent, 2).into_iter();
        let mut sent = sent
            .filter(|(pointer, value)| input::place(pointer) == "body" && value.is_string() && made.is_fresh(value));
        let found = sent.find_map(|(pointer, value)| {
            items.select(list).into_iter().find_map(|item| {
                let (key, _) = item.as_object()?.iter().find(|(_, shown)| *shown == value)?;
                Some((Listing { list: items.parent(), key: key.clone(), sent: pointer.clone() }, item))
            })
        });
        let Some((listing, item)) = found else { return };
        let fields = self.fields.entry(index).or_default();
        for (pointer, field) in made.answered(item, resource, |pointer| pointer.matches('/').count() != 1) {
            if field.is_own && !made.is_fresh(&field.value) {
                fields.push(Field { handle: Handle::Listed(input::leaf(&pointer)), is_verified: true, ..field });
            }
        }
        survey.listings.insert(index, listing);
        survey.handles.insert(index, fields.iter().map(|field| field.handle.clone()).collect());
    }

    /// If no id of a resource led to its thing, its creator is an action, and its answer was about something else.
    pub fn disown_unverified(&mut self, index: usize) {
        let fields = self.fields.entry(index).or_default();
        if !fields.iter().any(|field| field.is_verified || field.is_own && field.is_unique) {
            fields.clear();
        }
    }

    /// Lets a queued write supply the id for the endpoint that reads its task.
    pub fn add_task(&mut self, survey: &mut Survey, write: &str) {
        let task = survey.queued.get(write).cloned().flatten().filter(|task| task.id.source == Source::Answer);
        let Some(task) = task else { return };
        if let Entry::Vacant(link) = self.links.entry((task.endpoint, task.parameter.clone())) {
            link.insert(lookup_name(self.lookups.len()));
            survey.lookups.push(Lookup { endpoint: write.to_owned(), select: task.id.select });
            self.lookups.push((task.parameter, Value::Null));
        }
    }

    /// Takes in a read's answer: the first item of its list, and what its links name.
    pub fn add_lookups(&mut self, survey: &mut Survey, endpoint: &Endpoint, answer: &Value) {
        let mut add = |select: Selector, name: String, value: &Value| {
            survey.lookups.push(Lookup { endpoint: endpoint.key(), select });
            self.lookups.push((name, value.clone()));
            lookup_name(self.lookups.len() - 1)
        };
        let noun = noun_of(&endpoint.path);
        if let Some(items) = list_in(answer, &noun).filter(|_| !endpoint.ends_in_parameter())
            && let Some(first) = items.select(answer).first()
        {
            for (pointer, value) in input::descendants(first, 1).into_iter().filter(|(_, value)| is_usable(value)) {
                let name = if pointer.is_empty() { "name".into() } else { input::leaf(&pointer) };
                if QUOTED.contains(&&*name)
                    || ["id", "name", "number"].iter().any(|it| rank(&name, &noun, it).is_some())
                {
                    let item = items.parent().first();
                    add(if pointer.is_empty() { item } else { item.key(&name) }, name, value);
                }
            }
        }
        for link in &endpoint.links {
            if let Some(pointer) = link.from.strip_prefix("/answer")
                && let Some(value) = answer.pointer(pointer).filter(|value| is_usable(value))
            {
                let variable = add(Selector::of_pointer(pointer), link.parameter.clone(), value);
                self.links.entry((link.endpoint.clone(), link.parameter.clone())).or_insert(variable);
            }
        }
    }
}
