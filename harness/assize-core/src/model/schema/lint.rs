//! Finds what JSON Schema would silently ignore: a misspelt or misplaced keyword, or an unknown format.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value as Json;
use url::Url;

use super::{formats, ignored};
use crate::diagnostic::did_you_mean;
use crate::expr::number::FLOATS_ARE_EXACT_BELOW;

/// Keywords whose value is a schema, or a list of schemas.
#[rustfmt::skip]
pub const WITH_SCHEMAS: &[&str] = &[
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
    "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
];
/// Keywords whose value maps names to schemas.
pub const WITH_NAMED_SCHEMAS: &[&str] = &["dependencies", "dependentSchemas", "patternProperties", "properties"];
#[rustfmt::skip]
const ASSERTIONS: &[&str] = &[
    "$dynamicRef", "$recursiveRef", "$ref", "const", "dependentRequired", "enum", "exclusiveMaximum",
    "exclusiveMinimum", "format", "maxContains", "maximum", "maxItems", "maxLength", "maxProperties", "minContains",
    "minimum", "minItems", "minLength", "minProperties", "multipleOf", "pattern", "required", "type", "uniqueItems",
];
/// Ordinary words that are one typo away from a keyword.
const OWN_WORDS: &[&str] = &["cost", "container", "formal", "num", "note", "notes", "when", "them", "id", "of"];
#[rustfmt::skip]
const FORMATS: &[&str] = &[
    "date", "date-time", "duration", "email", "hostname", "idn-email", "idn-hostname", "ipv4", "ipv6", "iri",
    "iri-reference", "json-pointer", "period", "regex", "relative-json-pointer", "time", "uri", "uri-reference",
    "uri-template", "uuid",
];

fn keywords() -> impl Iterator<Item = &'static str> {
    WITH_SCHEMAS.iter().chain(WITH_NAMED_SCHEMAS).chain(ASSERTIONS).copied()
}

pub fn checks_something(schema: &serde_json::Map<String, Json>) -> bool {
    keywords().any(|keyword| schema.contains_key(keyword))
}

fn known_formats() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().chain(formats::NOTES).copied().chain(formats::CHECKED.iter().map(|format| format.name))
}

#[derive(Default)]
pub struct Found {
    /// The numbers in assertions that are too large for a float to tell from their neighbours.
    pub large_numbers: Vec<f64>,
    /// About the first keyword of the root document that its own draft ignores.
    pub ignored_by_draft: Option<String>,
}

struct Lint<'a> {
    root: Url,
    /// The document and pointer of each key that looks like a field outside `properties`.
    stray_fields: Vec<(Url, String)>,
    found: Found,
    read: &'a dyn Fn(&Url) -> Option<Json>,
    documents: HashMap<Url, Option<Rc<Json>>>,
    followed: HashSet<Url>,
    pending: Vec<Url>,
    /// OpenAPI lets a description name formats of its own, and a generated one can't be edited.
    allows_any_format: bool,
}

/// Checks the schema and all that it refers to. `read` gives a referenced document.
pub fn lint(schema: &Json, location: &Url, read: &dyn Fn(&Url) -> Option<Json>) -> Result<Found, String> {
    let documents = HashMap::from([(location.clone(), Some(Rc::new(schema.clone())))]);
    let mut lint = Lint {
        read,
        documents,
        followed: HashSet::new(),
        pending: Vec::new(),
        root: location.clone(),
        stray_fields: Vec::new(),
        found: Found::default(),
        allows_any_format: false,
    };
    lint.schema(schema, location, "")?;
    while let Some(reference) = lint.pending.pop() {
        lint.follow(reference)?;
    }
    if schema.as_object().is_some_and(|keys| !checks_something(keys)) {
        return Err("no keyword in it checks anything; an object's fields go under `properties`".to_owned());
    }
    for (document, pointer) in &lint.stray_fields {
        // What a `$ref` points at is a definition.
        let start = document.join(&format!("#{pointer}")).map(String::from).unwrap_or_default();
        if !lint.followed.iter().any(|url| url.as_str().starts_with(&start)) {
            return Err(format!("`{pointer}` would not be checked; an object's fields go under `properties`"));
        }
    }
    Ok(lint.found)
}

impl Lint<'_> {
    /// A reference that can't be followed is left for the validator to report.
    fn follow(&mut self, mut url: Url) -> Result<(), String> {
        let pointer =
            percent_encoding::percent_decode_str(url.fragment().unwrap_or_default()).decode_utf8_lossy().into_owned();
        url.set_fragment(None);
        let document = self.documents.entry(url.clone()).or_insert_with(|| (self.read)(&url).map(Rc::new)).clone();
        self.allows_any_format |= document.as_deref().is_some_and(super::openapi::is_description);
        match document.as_ref().and_then(|document| document.pointer(&pointer)) {
            Some(schema) => self.schema(schema, &url, &pointer),
            None => Ok(()),
        }
    }

    fn schema(&mut self, schema: &Json, document: &Url, pointer: &str) -> Result<(), String> {
        for (index, item) in schema.as_array().into_iter().flatten().enumerate() {
            self.schema(item, document, &format!("{pointer}/{index}"))?;
        }
        for (key, value) in schema.as_object().into_iter().flatten() {
            let (key, inside) = (key.as_str(), format!("{pointer}/{key}"));
            self.check_effect(schema, key, document, &inside)?;
            match (key, value.as_str()) {
                _ if WITH_SCHEMAS.contains(&key) => self.schema(value, document, &inside)?,
                _ if WITH_NAMED_SCHEMAS.contains(&key) || matches!(key, "$defs" | "definitions") => {
                    for (name, schema) in value.as_object().into_iter().flatten() {
                        self.schema(schema, document, &format!("{inside}/{name}"))?;
                    }
                }
                ("$ref", Some(reference)) => {
                    let unseen = document.join(reference).ok().filter(|url| self.followed.insert(url.clone()));
                    self.pending.extend(unseen);
                }
                ("format", _) if self.allows_any_format => {}
                ("format", Some(format))
                    if !known_formats().any(|known| known == format) && !format.starts_with("x-") =>
                {
                    let advice = did_you_mean(format, known_formats())
                        .unwrap_or_else(|| "use `pattern`, or call it `x-...`".into());
                    return Err(format!("unknown format `{format}` at `{inside}` would not be checked; {advice}"));
                }
                _ if ASSERTIONS.contains(&key) => self.note_large_numbers(value),
                _ => {
                    if let Some(keyword) = misspelt_keyword(key) {
                        return Err(format!(
                            "unknown keyword `{key}` at `{inside}`; did you mean `{keyword}`? A key of your own can start with `x-`"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    /// Finds out whether `key` has an effect where it stands.
    fn check_effect(&mut self, schema: &Json, key: &str, document: &Url, pointer: &str) -> Result<(), String> {
        let (Some(schema), Some(Some(whole))) = (schema.as_object(), self.documents.get(document)) else {
            return Ok(());
        };
        if super::openapi::is_description(whole) {
            return Ok(());
        }
        if !keywords().any(|keyword| keyword == key) {
            if ignored::is_stray_field(schema, key) {
                self.stray_fields.push((document.clone(), pointer.to_owned()));
            }
            return Ok(());
        }
        let message = |cause| format!("`{pointer}` would not be checked: {cause}");
        match ignored::by_draft(whole["$schema"].as_str().unwrap_or_default(), schema, key).map(message) {
            Some(message) if *document == self.root => _ = self.found.ignored_by_draft.get_or_insert(message),
            // Beside a `$ref`, `type` nearly always repeats the type of what is referred to.
            Some(message) if key != "type" => return Err(message),
            _ => {}
        }
        ignored::by_type(schema, key).map(message).map_or(Ok(()), Err)
    }

    fn note_large_numbers(&mut self, value: &Json) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.note_large_numbers(item)),
            Json::Object(fields) => fields.values().for_each(|field| self.note_large_numbers(field)),
            _ => {
                self.found.large_numbers.extend(value.as_f64().filter(|number| number.abs() >= FLOATS_ARE_EXACT_BELOW))
            }
        }
    }
}

/// The keyword that `key` differs from only by letter case, punctuation or a typo.
fn misspelt_keyword(key: &str) -> Option<&'static str> {
    if key.starts_with("x-") || OWN_WORDS.contains(&key) {
        return None;
    }
    let letters = |word: &str| word.to_lowercase().replace(['_', '-', ' ', '$'], "");
    let distance = |keyword: &str| strsim::osa_distance(&letters(key), &letters(keyword));
    let typos_allowed = |keyword: &str| match letters(keyword).len() {
        ..4 => 0,
        4..9 => 1,
        _ => 2,
    };
    match letters(key).as_str() {
        "min" | "minval" | "minvalue" => Some("minimum"),
        "max" | "maxval" | "maxvalue" => Some("maximum"),
        "minsize" | "mincount" => Some("minItems"),
        "maxsize" | "maxcount" => Some("maxItems"),
        "minprops" => Some("minProperties"),
        "maxprops" => Some("maxProperties"),
        "minlen" => Some("minLength"),
        "maxlen" => Some("maxLength"),
        "regex" | "regexp" => Some("pattern"),
        "property" | "props" => Some("properties"),
        _ => keywords()
            .filter(|keyword| distance(keyword) <= typos_allowed(keyword))
            .min_by_key(|keyword| distance(keyword)),
    }
}
