//! The values of expressions: how they are built, looked into, and turned into JSON and text.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt, ObjectRepr, ValueKind};
use serde_json::Value as Json;

use super::json::json_text;
use super::number::{self, Numeral};

/// The only key of the object that stands for a number whose digits serde_json can't hold.
const NUMERAL_KEY: &str = "$assize.number";
/// The only key of the object that stands for the value of a repeated key.
const AMBIGUOUS_KEY: &str = "$assize.ambiguous";

/// The inverse of [`to_json`].
pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(truth) => (*truth).into(),
        Json::Number(number) => (number.as_i64().map(Value::from))
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| number.as_f64().into()),
        Json::String(text) => text.into(),
        Json::Array(items) => list(items.iter().map(from_json).collect()),
        Json::Object(fields) => (json[NUMERAL_KEY].as_str().and_then(number::as_written))
            .or_else(|| json[AMBIGUOUS_KEY].as_str().map(Ambiguous::because))
            .unwrap_or_else(|| object(fields.iter().map(|(key, value)| (key, from_json(value))))),
    }
}

/// For storing, as in the undo journal. [`from_json`] gives back every digit and every repeated key.
pub fn to_json(value: &Value) -> Json {
    to_json_with(value, &|number| serde_json::json!({NUMERAL_KEY: to_text(number)}))
}

/// For a library that only compares: a number that serde_json can't hold is rounded.
pub fn to_rounded_json(value: &Value) -> Json {
    to_json_with(value, &|number| {
        serde_json::to_value(number::nearest(number)).unwrap_or_else(|_| number::as_f64(number).into())
    })
}

/// For sending: a number that serde_json would turn into another one goes as text.
pub fn to_sent_json(value: &Value) -> Json {
    to_json_with(value, &|number| {
        let rounded = to_rounded_json(number);
        let is_code = Numeral::of(number).is_some_and(Numeral::is_a_code);
        let is_same = number::decimal(&from_json(&rounded)) == number::decimal(number);
        let is_long_integer = rounded.is_f64() && !to_text(number).contains(['.', 'e', 'E']);
        if is_same && !is_code && !is_long_integer { rounded } else { to_text(number).into() }
    })
}

/// `special` converts a numeral, or an integer past 64 bits.
fn to_json_with(value: &Value, special: &dyn Fn(&Value) -> Json) -> Json {
    let (reason, value) = (Ambiguous::reason(value), Ambiguous::inside(value));
    match value.kind() {
        ValueKind::Undefined if reason.is_some() => serde_json::json!({AMBIGUOUS_KEY: reason}),
        ValueKind::Bool => value.is_true().into(),
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        // One character for each byte keeps different bytes different, which a lossy reading wouldn't.
        ValueKind::Bytes => bytes_of(value).into_iter().map(char::from).collect::<String>().into(),
        ValueKind::Number => serde_json::to_value(value).unwrap_or_else(|_| special(value)),
        ValueKind::Seq | ValueKind::Iterable => {
            iterate(value).into_iter().flatten().map(|item| to_json_with(&item, special)).collect()
        }
        ValueKind::Map => fields(value)
            .into_iter()
            .flatten()
            .map(|(key, field)| (to_text(&key), to_json_with(&field, special)))
            .collect(),
        _ if Numeral::of(value).is_some() => special(value),
        _ => Json::Null,
    }
}

/// A string as it is, a number as it was written, and anything else as JSON.
pub fn to_text(value: &Value) -> String {
    match (value.as_bytes(), Numeral::of(value)) {
        (Some(bytes), _) => String::from_utf8_lossy(bytes).into(),
        (_, Some(numeral)) => numeral.written.to_string(),
        _ => json_text(value),
    }
}

/// Like [`to_text`], but bytes that aren't UTF-8 and JSON that can't be read are refused instead of garbled.
pub fn to_exact_text(value: &Value) -> Result<String, String> {
    Ambiguous::refuse_anywhere(value)?;
    if is_binary(value) { Err(not_text()) } else { Ok(to_text(value)) }
}

/// Like [`to_exact_text`], but null is refused: as `"null"`, it would pass for text that isn't empty.
pub fn to_text_unless_null(value: &Value) -> Result<String, String> {
    if value.is_none() {
        let advice = "replace it with `| default('', true)`, or drop nulls from a list with `| reject('none')`";
        return Err(format!("the value is null, not text; {advice}"));
    }
    to_exact_text(value)
}

/// Whether the value is bytes that aren't UTF-8.
pub fn is_binary(value: &Value) -> bool {
    value.kind() == ValueKind::Bytes && value.as_str().is_none()
}

pub fn not_text() -> String {
    "the value isn't UTF-8 text; name its encoding, as in `| decode('windows-1252')`, or use `| base64` or `| sha256`"
        .to_owned()
}

/// A string if the bytes are UTF-8.
pub fn from_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Value::from_bytes(bytes.to_vec()), Value::from)
}

/// One text for each item of a list, none for null, else one.
pub fn to_texts(value: &Value) -> Vec<String> {
    items(value).unwrap_or_else(|| vec![value.clone()]).iter().filter(|item| !item.is_none()).map(to_text).collect()
}

pub fn bytes_of(value: &Value) -> Vec<u8> {
    value.as_bytes().map_or_else(|| to_text(value).into_bytes(), <[u8]>::to_vec)
}

/// Of entries with the same key, the last one counts.
pub fn object<K: Into<Value>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    object_with(fields.into_iter().map(|(key, value)| (key.into(), value)).collect(), |_, _, later| later.clone())
}

/// `merge` is given a repeated key with its earlier and its later value.
pub(super) fn object_with(mut entries: Vec<(Value, Value)>, merge: fn(&Value, &Value, &Value) -> Value) -> Value {
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|later, earlier| {
        let is_repeated = later.0 == earlier.0;
        if is_repeated {
            earlier.1 = merge(&earlier.0, &earlier.1, &later.1);
        }
        is_repeated
    });
    let reason = entries.iter().find_map(|(_, value)| Ambiguous::reason(value));
    Ambiguous::around(Value::from_object(SortedMap(entries.as_slice().into())), reason)
}

pub fn list(mut items: Vec<Value>) -> Value {
    items.shrink_to_fit();
    let reason = items.iter().find_map(Ambiguous::reason);
    Ambiguous::around(items.into(), reason)
}

/// A `BTreeMap` takes over 500 bytes for the smallest object, and a large response has a million of them.
#[derive(Debug)]
struct SortedMap(Box<[(Value, Value)]>);

impl Object for SortedMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.binary_search_by(|(other, _)| other.cmp(key)).ok().map(|at| self.0[at].1.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_rev_key_value_enumerator(|map| Box::new(map.0.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}

/// The value of a repeated JSON key, or a list or object that holds one. Only its other parts can be used.
#[derive(Debug)]
pub struct Ambiguous {
    /// Undefined for the repeated key itself.
    container: Value,
    reason: Arc<str>,
}

impl Object for Ambiguous {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

impl Ambiguous {
    pub(super) fn repeated_key(key: &Value) -> Value {
        Self::because(&format!("the JSON repeats the key `{key}` with different values, so either could be meant"))
    }

    /// A value that can't be used at all.
    pub fn because(reason: &str) -> Value {
        Self::around(Value::UNDEFINED, Some(reason.into()))
    }

    fn around(container: Value, reason: Option<Arc<str>>) -> Value {
        match reason {
            Some(reason) => Value::from_object(Self { container, reason }),
            None => container,
        }
    }

    pub fn reason(value: &Value) -> Option<Arc<str>> {
        value.downcast_object_ref::<Self>().map(|ambiguous| ambiguous.reason.clone())
    }

    pub(super) fn inside(value: &Value) -> &Value {
        value.downcast_object_ref::<Self>().map_or(value, |ambiguous| &ambiguous.container)
    }

    pub fn refuse(value: Value) -> Result<Value, String> {
        Self::reason(&value).map_or(Ok(value), |reason| Err(reason.to_string()))
    }

    /// Also searches the value's parts, because a request or a file stays usable when its `json` isn't.
    pub fn refuse_anywhere(value: &Value) -> Result<(), String> {
        match Self::reason(value) {
            Some(reason) => Err(reason.to_string()),
            None => children(value).try_for_each(|part| Self::refuse_anywhere(&part)),
        }
    }
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub fn is_object(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

/// The items of a list. A string isn't one.
pub fn iterate(value: &Value) -> Option<impl Iterator<Item = Value> + use<>> {
    value.as_object().filter(|_| is_list(value))?.try_iter()
}

pub fn items(value: &Value) -> Option<Vec<Value>> {
    iterate(value).map(Iterator::collect)
}

/// The fields of an object.
pub fn fields(value: &Value) -> Option<impl Iterator<Item = (Value, Value)> + use<>> {
    value.as_object().filter(|_| is_object(value))?.try_iter_pairs()
}

/// The items of a list, or the values of an object. Other values have none.
pub fn children(value: &Value) -> impl Iterator<Item = Value> + use<> {
    iterate(value).into_iter().flatten().chain(fields(value).into_iter().flatten().map(|(_, field)| field))
}

/// Follows `keys`. The result is undefined as soon as one is missing.
pub fn dig(root: Value, keys: &[Value]) -> Value {
    keys.iter().fold(root, |value, key| match Ambiguous::inside(&value) {
        container if container.is_undefined() => value,
        container => child(container, key).unwrap_or_default(),
    })
}

/// JSON's keys are always text and its indexes never, so `by_id[7]` finds `"7"`, and `list['0']` the first item.
pub fn child(container: &Value, key: &Value) -> Option<Value> {
    let get = |key: &Value| container.get_item(key).ok().filter(|found| !found.is_undefined());
    get(key).or_else(|| match key.as_str() {
        Some(text) if is_list(container) => get(&text.parse::<i64>().ok()?.into()),
        Some(_) => None,
        None if is_object(container) => get(&to_text(key).into()).or_else(|| get(number::nearest(key))),
        None => get(number::nearest(key)),
    })
}

pub fn describe(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::None => "null",
        ValueKind::Undefined => "undefined",
        ValueKind::Bool => "a boolean",
        _ if number::is_number(value) => "a number",
        ValueKind::String | ValueKind::Bytes => "a string",
        ValueKind::Map => "an object",
        _ => "a list",
    }
}
