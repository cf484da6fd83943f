//! Helpers for the JSON that is exchanged with models.

use serde_json::{Value, json};

/// The schema of an object, in the strict form that model providers enforce: every property is required.
pub fn strict_object(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().into_iter().flatten().map(|(name, _)| name).collect();
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

/// Rewrites every key and every string of a document.
pub fn map_keys_and_text(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_keys_and_text(item, change)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (change(key), map_keys_and_text(item, change))).collect(),
        other => other.clone(),
    }
}
