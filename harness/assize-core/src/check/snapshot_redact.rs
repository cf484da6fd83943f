//! `snapshot: {redact: [...]}`: replaces what changes from run to run.

use std::collections::HashSet;
use std::sync::Arc;

use regex::Regex;
use serde_json::{Value as Json, json};
use serde_json_path::JsonPath;

use crate::expr::{self, Value};
use crate::load::keys::{self, Readable, keys, readable};
use crate::load::{Reader, one_or_many};
use crate::yaml::Node;

const REDACTED: &str = "[redacted]";

#[derive(Debug, Default)]
pub struct Redactions {
    paths: Vec<JsonPath>,
    patterns: Vec<Arc<Regex>>,
}

keys! {
    struct Options in "`snapshot`" {
        /// JSONPaths, which start with $, and regexes. What they match is stored as `[redacted]`.
        redact: Redactions,
    }
}

readable!(Redactions: read_list, keys::one_or_list(keys::text()););

fn read_list(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Redactions> {
    let mut redactions = Redactions::default();
    reader.all(one_or_many(node), |reader, node| {
        let text = reader.scalar(node)?;
        let added = match text {
            "$" => Err("redacting `$`, the whole value, would check nothing".to_owned()),
            "" => Err("expected a JSONPath or a regex".to_owned()),
            _ if text.starts_with('$') => expr::parse_jsonpath(text).map(|path| redactions.paths.push(path)),
            _ => expr::regex(text).map(|pattern| redactions.patterns.push(pattern)),
        };
        added.map_err(|cause| reader.error(node, cause, None)).ok()
    })?;
    Some(redactions)
}

impl Redactions {
    /// Reads the operand of `snapshot`.
    pub fn from_operand(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        if node.map().is_some() {
            reader.read(node).map(|options: Options| options.redact)
        } else if reader.switch(node)? {
            Some(Self::default())
        } else {
            reader.fail(node, "`snapshot: false` would check nothing", None)
        }
    }

    pub fn operand_schema() -> Json {
        keys::either(json!({"const": true}), Options::schema())
    }

    /// Applies the JSONPaths. Text is parsed first, so that they work on `stdout` and `body` too.
    pub(super) fn in_value(&self, value: &Value) -> Result<Value, String> {
        if self.paths.is_empty() {
            return Ok(value.clone());
        }
        let value = match value.as_str() {
            Some(text) => expr::parse_json(text)
                .map_err(|error| format!("`redact` has a JSONPath, but the value isn't JSON: {error}"))
                .and_then(expr::Ambiguous::refuse)?,
            None => value.clone(),
        };
        let (json, mut pointers) = (expr::to_rounded_json(&value), HashSet::new());
        for path in &self.paths {
            pointers.extend(path.query_located(&json).locations().map(|location| location.to_json_pointer()));
        }
        Ok(replace(&value, "", &pointers))
    }

    /// Applies the regexes. One that has a group named `redacted` replaces only that group.
    pub(super) fn in_text(&self, mut text: String) -> String {
        for pattern in &self.patterns {
            let (mut redacted, mut copied) = (String::new(), 0);
            for found in pattern.captures_iter(&text) {
                if let Some(part) = found.name("redacted").or(found.get(0))
                    && !part.is_empty()
                {
                    redacted.extend([&text[copied..part.start()], REDACTED]);
                    copied = part.end();
                }
            }
            redacted.push_str(&text[copied..]);
            text = redacted;
        }
        text
    }
}

/// Rebuilds `value` itself, because the JSON that a JSONPath searches has its long numbers rounded.
fn replace(value: &Value, pointer: &str, redacted: &HashSet<String>) -> Value {
    if redacted.contains(pointer) {
        return REDACTED.into();
    }
    let child = |key: &str, child: &Value| {
        replace(child, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), redacted)
    };
    if let Some(items) = expr::iterate(value) {
        items.enumerate().map(|(index, item)| child(&index.to_string(), &item)).collect::<Vec<_>>().into()
    } else if let Some(fields) = expr::fields(value) {
        expr::object(fields.map(|(key, field)| (key.clone(), child(&expr::to_text(&key), &field))))
    } else {
        value.clone()
    }
}
