//! HTTP headers as a value, and the separate values of a header that is repeated.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use assize_base::sync::lock;
use hyper::header::{HeaderMap, HeaderValue};
use minijinja::value::{Enumerator, Object};
use minijinja::{Error, State, Value};

use super::builtins::with_context;
use super::{EvalErrorKind, from_bytes};

const SEPARATOR: &str = ", ";

/// The joined texts that are in use, by their address. A joined header must be an ordinary string for every filter and
/// matcher, and a minijinja string can't carry anything else.
static JOINED: Mutex<BTreeMap<usize, Joined>> = Mutex::new(BTreeMap::new());

struct Joined {
    /// Keeps the address from being used again while this entry exists.
    text: Weak<str>,
    /// Of each value.
    lengths: Vec<usize>,
}

/// Found in any letter case. A repeated header's values are joined by commas. A value that isn't UTF-8 stays bytes.
#[derive(Debug)]
pub struct Headers(pub HeaderMap);

impl Object for Headers {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let values: Vec<_> = self.0.get_all(key.as_str()?).iter().map(HeaderValue::as_bytes).collect();
        match values[..] {
            [] => None,
            [one] => Some(from_bytes(one)),
            _ => Some(match values.iter().map(|value| str::from_utf8(value)).collect::<Result<Vec<_>, _>>() {
                Ok(texts) => joined(texts.join(SEPARATOR).into(), &texts),
                // Bytes can't be registered, but `.` in a pattern stops at a line break.
                Err(_) => from_bytes(&values.join(&b'\n')),
            }),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().map(|name| name.as_str().into()).collect())
    }
}

fn joined(text: Arc<str>, values: &[&str]) -> Value {
    // Unused entries are dropped only once the table has doubled, so that reading many headers takes linear time.
    static SWEEP_AT: AtomicUsize = AtomicUsize::new(0);
    let mut all = lock(&JOINED);
    if all.len() >= SWEEP_AT.load(Ordering::Relaxed) {
        all.retain(|_, joined| joined.text.strong_count() > 0);
        SWEEP_AT.store(2 * all.len(), Ordering::Relaxed);
    }
    let lengths = values.iter().map(|value| value.len()).collect();
    all.insert(text.as_ptr().addr(), Joined { text: Arc::downgrade(&text), lengths });
    text.into()
}

/// The texts that a pattern is tried on: each value of a repeated header, or else the text itself.
pub fn separate_values(text: &str) -> Vec<&str> {
    let all = lock(&JOINED);
    let is_whole = |joined: &&Joined| joined.text.upgrade().is_some_and(|whole| whole.len() == text.len());
    let Some(joined) = all.get(&text.as_ptr().addr()).filter(is_whole) else { return vec![text] };
    let mut start = 0;
    let mut values = Vec::new();
    for length in &joined.lengths {
        values.push(&text[start..start + length]);
        start += length + SEPARATOR.len();
    }
    values
}

/// Keeps a repeated header's values separate in the `result` of a filter that changed at most the letter case.
pub fn keep_separate(input: &Value, result: Value) -> Value {
    if let (Some(before), Some(after)) = (input.as_str(), result.as_str())
        && before.len() == after.len()
        && let values @ [_, _, ..] = &separate_values(before)[..]
        && before.eq_ignore_ascii_case(after)
    {
        return joined(after.into(), values);
    }
    result
}

/// Every value of a header, from the step's `headers` unless others are given.
pub fn header_values(state: &State<'_, '_>, name: &str, given: Option<Value>) -> Result<Value, Error> {
    with_context(state, |scope| {
        let headers = given.map_or_else(|| scope.get("headers"), Ok)?;
        if let Some(Headers(headers)) = headers.downcast_object_ref() {
            return Ok(headers
                .get_all(name)
                .iter()
                .map(|value| from_bytes(value.as_bytes()))
                .collect::<Vec<_>>()
                .into());
        }
        // The undo journal stores headers as a plain map.
        let fields = super::fields(&headers).ok_or_else(|| {
            (EvalErrorKind::Invalid, format!("`header_values` needs headers, not {}", super::describe(&headers)))
        })?;
        let named = fields.filter(|(key, _)| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name)));
        Ok(named.map(|(_, value)| value).collect::<Vec<_>>().into())
    })
}
