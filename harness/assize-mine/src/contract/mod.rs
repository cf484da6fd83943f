//! The structured contract: a target's endpoints, and every constraint on them with its source.

mod build;
pub mod bundle;
mod flaws;
mod infer;
mod items;
pub mod nouns;
mod openapi;
mod pages;
mod parameters;
pub mod profile;
mod resources;
mod rule;
pub mod sample;
mod schema;
mod sites;
pub mod store;
mod wire;

use std::collections::BTreeMap;

use assize_base::text::sha256;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::build::build;
pub use self::items::noun_of;
pub use self::openapi::is_plain_path;
pub use self::pages::read_pages;
pub use self::profile::{Profile, Sentinel};
pub use self::resources::{LIMITS, Resource, path_shape};
pub use self::rule::{Kind, Rule, Type};
pub use self::schema::{Definitions, Schema, typical};
pub use self::sites::{MAP_KEY, Site};
pub use self::store::{Metric, Operation, Record, Store};
pub use self::wire::{Encoding, Style};
use crate::documents::Fallback;
use crate::input;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contract {
    pub target: String,
    pub version: String,
    pub generated: jiff::Timestamp,
    /// Hashes of what the contract was made from, so that another spec or profile makes it stale.
    pub made_from: BTreeMap<String, String>,
    pub sources: Vec<Document>,
    pub fallbacks: Vec<Fallback>,
    pub base_path: String,
    pub endpoints: Vec<Endpoint>,
    pub definitions: Definitions,
    pub resources: Vec<Resource>,
    pub store: Option<Store>,
    pub sentinels: Vec<Sentinel>,
    pub constraints: Vec<Constraint>,
}

/// A spec, profile or page that the contract was, or should have been, read from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    pub location: String,
    pub analysed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Endpoint {
    /// `SQL` for a statement, whose name is then the path.
    pub method: String,
    pub path: String,
    pub name: String,
    pub summary: String,
    pub description: String,
    pub secured: bool,
    pub statuses: Vec<String>,
    /// The schema of `{path, query, header, body}`.
    pub input: Schema,
    pub output: Schema,
    pub encoding: Encoding,
    /// The body's media type, unless the encoding implies it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    /// By a field's pointer, for those that aren't written in the usual way of their place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub styles: BTreeMap<String, Style>,
    /// Query parameters whose items are joined with commas, in contracts that were stored without `styles`.
    #[serde(default)]
    joined: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    pub sql: Option<String>,
    /// Why mining never calls this endpoint.
    pub left_out: Option<String>,
}

/// An OpenAPI link: a parameter of another endpoint takes a value from this one's request or answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub endpoint: String,
    pub parameter: String,
    /// A pointer into `{request, answer}`, where the request is an input.
    pub from: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub id: String,
    pub kind: Kind,
    pub endpoint: String,
    /// A JSON pointer into the input; empty for the endpoint as a whole.
    pub field: String,
    pub rule: Rule,
    pub source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub origin: Origin,
    pub location: String,
    pub quote: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Spec,
    Profile,
    Page,
    /// Not stated, but what an operation of this kind means.
    Implied,
}

impl Constraint {
    pub fn new(endpoint: &str, field: &str, rule: Rule, source: Source) -> Self {
        let hash = sha256(format!("{endpoint} {field} {rule:?}").as_bytes());
        let id = format!("{}-{}", rule.name().replace('_', "-"), &hash[..10]);
        Self { id, kind: rule.kind(), endpoint: endpoint.to_owned(), field: field.to_owned(), rule, source }
    }

    pub fn statement(&self) -> String {
        let subject = if self.field.is_empty() { self.endpoint.clone() } else { input::dotted(&self.field) };
        format!("{subject} {}", self.rule)
    }
}

impl Endpoint {
    pub fn key(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn path_parameters(&self) -> Vec<String> {
        self.path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect()
    }

    /// The last segment of the path that is no parameter.
    pub fn last_word(&self) -> &str {
        self.path.rsplit('/').find(|segment| !segment.is_empty() && !segment.starts_with('{')).unwrap_or_default()
    }

    /// Whether `field` is called like a parameter of the path that numbers things, as in `/issues/{number}`.
    pub fn numbers_things_by(&self, field: &str) -> bool {
        input::is_named(field, &["index", "number"]) && self.path.contains(&format!("{{{field}}}"))
    }

    pub fn ends_in_parameter(&self) -> bool {
        self.path.trim_end_matches('/').ends_with('}')
    }

    /// Guessed from the method and names. A read is retried, and may be sent ids that mining didn't create.
    pub fn only_reads(&self) -> bool {
        const READS: [&str; 13] = [
            "get", "search", "query", "count", "list", "describe", "scroll", "fetch", "has", "exists", "read",
            "validate", "retrieve",
        ];
        // `delete_by_query`, `mark_read` and "Get or create" are writes.
        const WRITES: [&str; 12] =
            ["create", "add", "set", "update", "delete", "remove", "clear", "drop", "mark", "save", "reset", "purge"];
        let is_named_so = || input::has_word(self.last_word(), &READS) && !input::has_word(self.last_word(), &WRITES);
        let is_said_so = || {
            let words = input::words(&self.summary);
            words.first().is_some_and(|opening| READS.contains(&opening.as_str()))
                && !words.iter().take(3).any(|word| WRITES.contains(&word.as_str()))
        };
        match self.method.as_str() {
            "GET" | "HEAD" => true,
            "POST" | "SQL" => is_named_so() || is_said_so(),
            _ => false,
        }
    }

    pub fn style(&self, place: &str, name: &str) -> Option<Style> {
        let is_joined = place == "query" && self.joined.iter().any(|it| it == name);
        self.styles.get(&input::child(&format!("/{place}"), name)).copied().or(is_joined.then_some(Style::Joined(',')))
    }

    /// Whether a field arrives as text, without its JSON type.
    pub fn sends_as_text(&self, pointer: &str) -> bool {
        let (place, name) = (input::place(pointer), input::segments(pointer).into_iter().nth(1).unwrap_or_default());
        self.style(place, &name) != Some(Style::Json)
            && (place != "body" || !matches!(self.encoding, Encoding::Json | Encoding::Sql))
    }

    pub fn documents(&self, status: u16) -> bool {
        let names = [status.to_string(), format!("{}XX", status / 100), "DEFAULT".to_owned()];
        self.statuses.iter().any(|documented| names.contains(documented))
    }

    fn add_parameter(&mut self, place: &str, name: &str, schema: Schema, required: bool) {
        let group = self.input.properties.entry(place.to_owned()).or_insert_with(|| Schema::of_type(Type::Object));
        group.properties.insert(name.to_owned(), schema);
        group.required.retain(|known| known != name);
        if required {
            group.required.push(name.to_owned());
            if !self.input.required.iter().any(|known| known == place) {
                self.input.required.push(place.to_owned());
            }
        }
    }

    fn set_body(&mut self, schema: Schema, required: bool) {
        self.input.properties.insert("body".to_owned(), schema);
        self.input.required.extend(required.then(|| "body".to_owned()));
    }
}

impl Contract {
    pub fn endpoint(&self, key: &str) -> Option<&Endpoint> {
        let (method, path) = key.split_once(' ')?;
        self.endpoints.iter().find(|endpoint| endpoint.method == method && endpoint.path == path)
    }

    pub fn constraint(&self, id: &str) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.id == id)
    }

    pub fn requires(&self, endpoint: &str, field: &str) -> bool {
        self.constraints.iter().any(|it| it.rule == Rule::Required && it.endpoint == endpoint && it.field == field)
    }

    /// The fields in one place of an endpoint's input, or at the top of its body.
    pub fn fields(&self, endpoint: &Endpoint, place: &str) -> BTreeMap<String, Schema> {
        endpoint.input.properties.get(place).map(|it| self.definitions.main_shape(it).properties).unwrap_or_default()
    }

    /// The definitions that a field's own schema refers to, such as `#/components/schemas/Region`.
    pub fn named_types(&self, endpoint: &Endpoint, pointer: &str) -> Vec<String> {
        let mut schemas = vec![endpoint.input.clone()];
        for key in input::segments(pointer) {
            let shapes = schemas.iter().flat_map(|schema| self.definitions.shapes(schema).to_vec());
            let inner = |mut shape: Schema| match key.as_str() {
                "0" => shape.items.map(|items| *items),
                _ => shape.properties.remove(&key),
            };
            schemas = shapes.filter_map(inner).collect();
        }
        let alternatives = schemas.iter().flat_map(|it| [it].into_iter().chain(&it.any_of).chain(&it.all_of));
        alternatives.filter_map(|schema| schema.reference.clone()).collect()
    }

    /// The pointer of the flag that makes a write answer only once it is done, and the value that does.
    pub fn waiting_mode(&self, endpoint: &Endpoint) -> Option<(String, bool)> {
        let flags = self.fields(endpoint, "query").into_iter().filter(|_| !endpoint.only_reads());
        let mut flags =
            flags.filter(|(_, schema)| self.definitions.main_shape(schema).main_type() == Some(Type::Boolean));
        flags.find_map(|(name, _)| {
            let waits = input::has_word(&name, &["wait", "synchronous", "blocking"]) || name == "sync";
            let is_mode = waits || input::has_word(&name, &["async", "asynchronous", "background", "nowait"]);
            is_mode.then(|| (input::child("/query", &name), waits && !input::has_word(&name, &["no"])))
        })
    }

    /// Every field of an endpoint that the spec, the profile or a page knows.
    pub fn sites(&self, endpoint: &Endpoint) -> Vec<Site> {
        let mut sites = sites::sites(&self.definitions, endpoint);
        for constraint in self.beyond_the_spec(endpoint) {
            if !sites.iter().any(|site| site.pointer == constraint.field) {
                sites.push(Site::undescribed(&constraint.field));
            }
        }
        sites
    }

    /// A field that the spec doesn't list can only be inside an object that it leaves open.
    fn has_field(&self, endpoint: &Endpoint, field: &str) -> bool {
        self.sites(endpoint).iter().any(|site| {
            let is_open = || {
                let shape = self.definitions.main_shape(&site.schema);
                let is_unlisted = |kind| kind == Type::Object || kind == Type::Array && shape.items.is_none();
                (shape.properties.is_empty() || shape.values.is_some()) && shape.main_type().is_none_or(is_unlisted)
            };
            site.pointer == field || field.starts_with(&format!("{}/", site.pointer)) && is_open()
        })
    }

    fn beyond_the_spec(&self, endpoint: &Endpoint) -> impl Iterator<Item = &Constraint> {
        let key = endpoint.key();
        (self.constraints.iter())
            .filter(move |it| it.source.origin != Origin::Spec && it.kind != Kind::State && it.endpoint == key)
    }

    pub fn sentinel(&self, field: &str, value: &Value) -> Option<&Sentinel> {
        self.sentinels.iter().find(|sentinel| sentinel.is_for(field) && sentinel.value == *value)
    }

    /// Whether a request is legal as the server will see it.
    pub fn admits(&self, endpoint: &Endpoint, input: &Value) -> bool {
        let mut received = self.as_received(endpoint, input);
        for (pointer, value) in input::descendants(input, if self.sentinels.is_empty() { 0 } else { 6 }) {
            if self.sentinel(&pointer, value).is_some() {
                // The schema admits any variable, since its value isn't known yet.
                input::set(&mut received, &pointer, input::variable("sentinel").into());
            }
        }
        self.definitions.admits(&endpoint.input, &received)
            && self.beyond_the_spec(endpoint).all(|constraint| match received.pointer(&constraint.field) {
                Some(value) => typical(value).is_none_or(|value| constraint.rule.holds(&value)),
                None => constraint.rule != Rule::Required,
            })
    }

    /// Outside a JSON body every value is text, which the server may parse in any way that makes it valid.
    fn as_received(&self, endpoint: &Endpoint, input: &Value) -> Value {
        let mut received = input.clone();
        if endpoint.encoding == Encoding::Text
            && let Some(body) = received.get_mut("body")
        {
            *body = input::plain(body).into();
        }
        let form = endpoint.encoding.has_text_fields().then_some("body");
        for place in ["path", "query", "header"].into_iter().chain(form) {
            let Some(sent) = received.get_mut(place).and_then(Value::as_object_mut) else { continue };
            for (name, schema) in self.fields(endpoint, place) {
                if endpoint.style(place, &name) != Some(Style::Json)
                    && let Some(value) = sent.remove(&name)
                {
                    sent.extend(wire::as_received(&self.definitions, &schema, &value).map(|read| (name, read)));
                }
            }
        }
        received
    }
}
