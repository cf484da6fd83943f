//! A request's input is one JSON object, `{path, query, header, body}`, whose fields are named by JSON pointers.
//!
//! A value that is only known at run time is written `⟦name⟧`. Those brackets are removed from all outside text, so
//! a spec or a model can't name a variable, and `${` in their text stays text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use assize_base::json::map_keys_and_text;
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Map, Value};

/// Stands for a fresh name, of the same length and alphabet, wherever one must be measured or matched.
pub const TYPICAL_NAME: &str = "n0a1b2c3";
pub const UNKNOWN_UUID: &str = "7f3a9c52-61d4-4b8e-9a07-c5e2d8b41f60";

pub static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new("⟦([a-z0-9_]+)⟧").expect("a valid regex"));

pub fn variable(name: &str) -> String {
    format!("⟦{name}⟧")
}

/// The variable that makes up the whole of `value`.
pub fn as_variable(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix('⟦')?.strip_suffix('⟧').filter(|name| !name.contains('⟦'))
}

pub fn variables(value: &Value) -> BTreeSet<String> {
    fn add(value: &Value, found: &mut BTreeSet<String>) {
        match value {
            Value::String(text) if text.contains('⟦') => found.extend(variables_in(text)),
            Value::Array(items) => items.iter().for_each(|item| add(item, found)),
            Value::Object(map) => {
                for (key, item) in map {
                    found.extend(variables_in(key));
                    add(item, found);
                }
            }
            _ => {}
        }
    }
    let mut found = BTreeSet::new();
    add(value, &mut found);
    found
}

pub fn variables_in(text: &str) -> BTreeSet<String> {
    VARIABLE.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Rewrites every string value.
pub fn map_text(value: &Value, change: &dyn Fn(&str) -> Value) -> Value {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter().map(|item| map_text(item, change)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), map_text(item, change))).collect(),
        other => other.clone(),
    }
}

/// Fills in the variables that `lookup` knows. A string that is one variable takes its value's type.
pub fn substitute(value: &Value, lookup: &dyn Fn(&str) -> Option<Value>) -> Value {
    map_text(value, &|text| {
        as_variable(&text.into()).and_then(lookup).unwrap_or_else(|| substitute_text(text, lookup).into())
    })
}

pub fn substitute_text(text: &str, lookup: &dyn Fn(&str) -> Option<Value>) -> String {
    let fill = |found: &Captures| lookup(&found[1]).map_or_else(|| found[0].to_owned(), |value| plain(&value));
    VARIABLE.replace_all(text, fill).into_owned()
}

/// Outside text, changed so that nothing in it reads as a variable.
pub fn strip_brackets(text: &str) -> String {
    text.replace('⟦', "[").replace('⟧', "]")
}

/// [`strip_brackets`] for every key and string of a document.
pub fn strip_variables(value: &Value) -> Value {
    map_keys_and_text(value, &strip_brackets)
}

/// A string as itself, anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The name by which a variant of an enum is stored.
pub fn word(variant: impl Serialize) -> String {
    plain(&serde_json::json!(variant))
}

pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… ({} characters)", &text[..end], text.chars().count()),
        None => text.to_owned(),
    }
}

/// A value as a title shows it.
pub fn brief(value: &Value) -> String {
    let written = VARIABLE.replace_all(&value.to_string(), TYPICAL_NAME).into_owned();
    let size = match value {
        _ if written.chars().count() <= 48 => return written,
        Value::String(text) => format!(" ({} characters)", VARIABLE.replace_all(text, TYPICAL_NAME).chars().count()),
        Value::Array(items) => format!(" ({} items)", items.len()),
        _ => String::new(),
    };
    format!("{}…{size}", written.chars().take(24).collect::<String>())
}

pub fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub fn segments(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
}

/// Whether a pointer names the field `outer`, or something inside it.
pub fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `path`, `query`, `header` or `body`.
pub fn place(pointer: &str) -> &str {
    pointer.split('/').nth(1).unwrap_or_default()
}

/// The innermost name in a pointer: `ids` for `/body/ids/0`.
pub fn leaf(pointer: &str) -> String {
    segments(pointer).into_iter().rfind(|key| key != "0").unwrap_or_default()
}

/// `body.ids[0]` for `/body/ids/0`.
pub fn dotted(pointer: &str) -> String {
    segments(pointer).join(".").split('.').fold(String::new(), |text, key| match key {
        "0" => text + "[0]",
        _ if text.is_empty() => key.to_owned(),
        _ => format!("{text}.{key}"),
    })
}

/// The reverse of [`dotted`], which is how people and models name a field.
pub fn undotted(field: &str) -> String {
    field.replace("[]", ".0").replace("[0]", ".0").split('.').fold(String::new(), |pointer, key| child(&pointer, key))
}

/// Sets a field, creating the objects and lists around it.
pub fn set(input: &mut Value, pointer: &str, value: Value) {
    let mut here = input;
    for key in segments(pointer) {
        if key == "0" && !here.is_object() {
            if here.as_array().is_none_or(Vec::is_empty) {
                *here = Value::Array(vec![Value::Null]);
            }
            here = &mut here[0];
        } else {
            if !here.is_object() {
                *here = Value::Object(Map::new());
            }
            here = &mut here[key];
        }
    }
    *here = value;
}

pub fn remove(input: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, _) = pointer.rsplit_once('/')?;
    input.pointer_mut(parent)?.as_object_mut()?.remove(&segments(pointer).pop()?)
}

/// Lays `top` over `base`, object by object.
pub fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top.clone(),
    }
}

/// Every value below `value` with its pointer, the shallowest first. A list is entered through its first item.
pub fn descendants(value: &Value, depth: usize) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), value)];
    let mut start = 0;
    for _ in 0..depth {
        let end = found.len();
        for index in start..end {
            let (pointer, value) = found[index].clone();
            match value {
                Value::Object(map) => found.extend(map.iter().map(|(key, item)| (child(&pointer, key), item))),
                Value::Array(items) => found.extend(items.first().map(|item| (child(&pointer, "0"), item))),
                _ => {}
            }
        }
        start = end;
    }
    found
}

/// The lower-case words of a name or a sentence, split at punctuation and camelCase.
pub fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in text.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

pub fn has_word(text: &str, wanted: &[&str]) -> bool {
    words(text).iter().any(|word| wanted.contains(&word.as_str()))
}

/// Whether `name`, in any spelling (`topK`, `top_k`), is one of `wanted`, which are written run together.
pub fn is_named(name: &str, wanted: &[&str]) -> bool {
    wanted.contains(&words(name).concat().as_str())
}

pub fn singular(word: &str) -> String {
    match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.ends_with("ss") || word.len() < 3 => word.to_owned(),
        None => word.strip_suffix('s').unwrap_or(word).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_set_through_what_is_missing() {
        let mut input = json!({"body": {"a": null}});
        set(&mut input, &undotted("body.a.b[].c"), json!(1));
        assert_eq!(input, json!({"body": {"a": {"b": [{"c": 1}]}}}));
        assert_eq!(dotted("/body/a/b/0/c"), "body.a.b[0].c");
        assert_eq!(remove(&mut input, "/body/a/b/0/c"), Some(json!(1)));
    }

    #[test]
    fn only_a_whole_variable_keeps_its_type() {
        let filled =
            substitute(&json!(["⟦a⟧", "in ⟦a⟧", "⟦b⟧"]), &|name| (name == "a").then(|| json!([1])));
        assert_eq!(filled, json!([[1], "in [1]", "⟦b⟧"]));
        assert!(variables(&strip_variables(&json!({"⟦a⟧": "⟦b⟧"}))).is_empty());
    }
}
