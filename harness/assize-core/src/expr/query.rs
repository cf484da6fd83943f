//! The `jsonpath` filter, and what a query gives when nothing matched.

use std::sync::{Arc, LazyLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use regex::Regex;
use serde_json::Value as Json;
use serde_json_path::{JsonPath, PathElement};

use super::likeness::read_as_data;
use super::number::{self, FLOATS_ARE_EXACT_BELOW};
use super::value::{children, describe, dig, fields, is_list, object, to_rounded_json, to_text};

pub const NOTHING_MATCHED: &str = "nothing matched, which gives an empty list; write `[]`, or `length: {gt: 0}`";

/// The empty list of a query, which is still known as one after `save`.
#[derive(Debug)]
pub struct NoMatch;

impl Object for NoMatch {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(0)
    }
}

impl NoMatch {
    pub fn if_empty(matches: Value) -> Value {
        if is_list(&matches) && children(&matches).next().is_none() { Value::from_object(Self) } else { matches }
    }

    pub fn is(value: &Value) -> bool {
        value.downcast_object_ref::<Self>().is_some()
    }
}

pub fn parse_jsonpath(query: &str) -> Result<JsonPath, String> {
    JsonPath::parse(query).map_err(|error| format!("invalid JSONPath `{query}`: {error}"))
}

pub fn select(value: &Value, query: &str) -> Result<Vec<Value>, String> {
    let path = parse_jsonpath(query)?;
    let found = locations(&path, &to_rounded_json(value));
    // By RFC 9535, `@.id == 7` is simply false for "7". The query must match the same nodes when "7" is read as 7.
    let literals = compared_literals(query);
    if !literals.is_empty() && locations(&path, &to_rounded_json(&reread(value, &literals))) != found {
        return Err(format!(
            "what `{query}` matches depends on whether text such as \"7\" counts as the number 7, or on digits that \
             JSONPath rounds away; write the value in the type that the data has, or use `selectattr`"
        ));
    }
    let keys = searched_keys(query);
    if !keys.is_empty() && locations(&path, &to_rounded_json(&with_texts(value, "", &keys))) != found {
        return Err(format!(
            "`match` and `search` in `{query}` skip a number or boolean whose text would match; compare it with `==`, \
             `>=` or `<`"
        ));
    }
    Ok(found.iter().map(|keys| dig(value.clone(), keys)).collect())
}

fn locations(path: &JsonPath, json: &Json) -> Vec<Vec<Value>> {
    let key = |element: &PathElement<'_>| match element {
        PathElement::Name(name) => Value::from(*name),
        PathElement::Index(index) => Value::from(*index),
    };
    path.query_located(json).locations().map(|location| location.iter().map(key).collect()).collect()
}

/// The last key of each path that `match` or `search` reads. It is empty for a path that ends in no key, such as `@`.
fn searched_keys(query: &str) -> Vec<&str> {
    static SEARCHED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\b(?:match|search)\(\s*[@$][^,]*?(?:\.(\w+)|\[['"]([^'"]*)['"]\])?\s*,"#).unwrap()
    });
    SEARCHED.captures_iter(query).map(|found| found.get(1).or(found.get(2)).map_or("", |key| key.as_str())).collect()
}

/// `value`, which stands under `key`, with the numbers and booleans under any of `keys` as text.
fn with_texts(value: &Value, key: &str, keys: &[&str]) -> Value {
    if is_list(value) {
        return children(value).map(|item| with_texts(&item, "", keys)).collect::<Vec<_>>().into();
    }
    if let Some(fields) = fields(value) {
        return object(fields.map(|(key, field)| (key.clone(), with_texts(&field, &to_text(&key), keys))));
    }
    let is_searched = keys.contains(&key) || keys.contains(&"");
    if is_searched && matches!(describe(value), "a number" | "a boolean") {
        to_text(value).into()
    } else {
        value.clone()
    }
}

/// The strings, numbers and booleans on either side of the query's comparisons.
fn compared_literals(query: &str) -> Vec<Value> {
    static COMPARED: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r#"('[^']*'|"[^"]*"|-?\b\d[\d.eE+-]*|\btrue\b|\bfalse\b)"#;
        Regex::new(&format!(r"[=<>]\s*{literal}|{literal}\s*[=!<>]")).unwrap()
    });
    let literal = |found: regex::Captures<'_>| match found.extract::<1>().1 {
        [quoted] if quoted.starts_with(['\'', '"']) => Some(Value::from(&quoted[1..quoted.len() - 1])),
        [bare] => read_as_data(bare),
    };
    COMPARED.captures_iter(query).filter_map(literal).collect()
}

/// `value` with each scalar in the type of a literal that it may be compared with.
fn reread(value: &Value, literals: &[Value]) -> Value {
    if is_list(value) {
        return children(value).map(|item| reread(&item, literals)).collect::<Vec<_>>().into();
    }
    if let Some(fields) = fields(value) {
        return object(fields.map(|(key, field)| (key, reread(&field, literals))));
    }
    let text = to_text(value);
    if let Some(quoted) = literals.iter().find(|literal| literal.as_str() == Some(&text)) {
        return quoted.clone();
    }
    let has_a_literal = |data: &Value| literals.iter().any(|literal| describe(literal) == describe(data));
    let value = value.as_str().and_then(read_as_data).filter(has_a_literal).unwrap_or_else(|| value.clone());
    // JSONPath compares numbers as floats. A long integer that rounds to the literal's float moves to the next one.
    if let Some(float) = number::as_f64(&value).filter(|float| float.abs() >= FLOATS_ARE_EXACT_BELOW) {
        for literal in literals.iter().filter(|literal| number::as_f64(literal) == Some(float)) {
            match number::order(&value, literal) {
                Some(order) if order.is_lt() => return float.next_down().into(),
                Some(order) if order.is_gt() => return float.next_up().into(),
                _ => {}
            }
        }
    }
    value
}
