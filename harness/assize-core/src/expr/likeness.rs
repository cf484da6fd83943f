//! Equality, order and membership, for matchers and operators alike.
//!
//! A comparison has an answer only if every reading that its author could have meant gives the same one. `7` and `"7"`
//! are therefore neither equal nor different, and an `Err` here says how to write the comparison plainly.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use minijinja::Value;
use minijinja::value::ValueKind;
use regex::Regex;

use super::json::{json_text, parse_json};
use super::number::{self, FLOATS_ARE_EXACT_BELOW};
use super::value::{Ambiguous, child, describe, fields, is_binary, is_list, is_object, iterate, not_text, to_text};

pub enum Likeness {
    Equal,
    Different,
    /// Equal only if these two parts are, which are the same value in two types, or of which one can't be read.
    Unclear(Value, Value),
}

pub fn equal(a: &Value, b: &Value) -> bool {
    matches!(likeness(a, b), Likeness::Equal)
}

/// Like [`equal`], but fails where the answer depends on the reading.
pub fn is_equal(a: &Value, b: &Value) -> Result<bool, String> {
    match likeness(a, b) {
        Likeness::Equal => Ok(true),
        Likeness::Different => Ok(false),
        Likeness::Unclear(a, b) => Err(why_unclear(&a, &b)),
    }
}

pub fn likeness(a: &Value, b: &Value) -> Likeness {
    let is = |is_equal| if is_equal { Likeness::Equal } else { Likeness::Different };
    let unclear_if = |is_alike| if is_alike { Likeness::Unclear(a.clone(), b.clone()) } else { Likeness::Different };
    if Ambiguous::reason(a).is_some() || Ambiguous::reason(b).is_some() {
        let (x, y) = (Ambiguous::inside(a), Ambiguous::inside(b));
        return if x.is_undefined() || y.is_undefined() { unclear_if(true) } else { likeness(x, y) };
    }
    if describe(a) != describe(b) {
        return unclear_if(stands_for(a, b) || stands_for(b, a));
    }
    if let (Some(x), Some(y)) = (a.as_bytes(), b.as_bytes()) {
        return if is_binary(a) == is_binary(b) { is(x == y) } else { unclear_if(may_spell(a, b) || may_spell(b, a)) };
    }
    if let (Some(mut x), Some(mut y)) = (iterate(a), iterate(b)) {
        return all_alike(std::iter::from_fn(|| {
            Some((x.next(), y.next())).filter(|(x, y)| x.is_some() || y.is_some())
        }));
    }
    if let Some(fields) = fields(a) {
        let pairs = fields.map(|(key, field)| (Some(field), child(b, &key)));
        return if a.len() == b.len() { all_alike(pairs) } else { Likeness::Different };
    }
    if number::is_number(a) {
        return number::order(a, b).map_or_else(|| unclear_if(true), |order| is(order.is_eq()));
    }
    is(a == b)
}

/// `None` stands for a part that one side lacks.
fn all_alike(pairs: impl Iterator<Item = (Option<Value>, Option<Value>)>) -> Likeness {
    let mut all = Likeness::Equal;
    for pair in pairs {
        let (Some(a), Some(b)) = pair else { return Likeness::Different };
        match likeness(&a, &b) {
            Likeness::Equal => {}
            Likeness::Different => return Likeness::Different,
            unclear => all = unclear,
        }
    }
    all
}

/// Whether `a` could be meant as `b`, which is of another type.
fn stands_for(a: &Value, b: &Value) -> bool {
    let is_alike = |a: &Value| !matches!(likeness(a, b), Likeness::Different);
    match a.kind() {
        ValueKind::String => read_as_data(a.as_str().unwrap_or_default()).is_some_and(|data| is_alike(&data)),
        // SQLite and MySQL give their booleans as 0 and 1.
        ValueKind::Bool => number::as_f64(b) == Some(f64::from(u8::from(a.is_true()))),
        // A query gives a list even for a single match.
        _ => only_item(a).is_some_and(|item| is_alike(&item)),
    }
}

fn only_item(list: &Value) -> Option<Value> {
    let mut items = iterate(list)?;
    items.next().filter(|_| items.next().is_none())
}

/// The number, boolean, null, list or object that `text` spells.
pub fn read_as_data(text: &str) -> Option<Value> {
    match text.trim() {
        word if word.eq_ignore_ascii_case("true") => Some(true.into()),
        word if word.eq_ignore_ascii_case("false") => Some(false.into()),
        word if word.eq_ignore_ascii_case("null") => Some(().into()),
        json if json.starts_with(['[', '{']) => parse_json(json).ok(),
        text => number::as_written(text),
    }
}

/// Whether `bytes` might be `text` in an encoding other than UTF-8.
fn may_spell(bytes: &Value, text: &Value) -> bool {
    is_binary(bytes) && !(text.as_str().is_some_and(str::is_ascii) && keeps_ascii(bytes))
}

/// Whether ASCII text would be found in the bytes as it is. UTF-16 and compressed data have control characters.
fn keeps_ascii(bytes: &Value) -> bool {
    bytes.as_bytes().unwrap_or_default().iter().all(|byte| *byte >= b' ' || b"\t\n\x0c\r\x1b".contains(byte))
}

fn why_unclear(a: &Value, b: &Value) -> String {
    if let Err(reason) = Ambiguous::refuse_anywhere(a).and_then(|()| Ambiguous::refuse_anywhere(b)) {
        return reason;
    }
    let either = |test: fn(&Value) -> bool| test(a) || test(b);
    let (mut first, mut second) = (shown(a), shown(b));
    let both =
        format!("convert one with `| int`, `| float` or `| string`, or accept both with `in [{first}, {second}]`");
    let advice = match (describe(a), describe(b)) {
        _ if either(is_binary) => return not_text(),
        ("a number", "a number") => return "NaN and the infinities can't be compared".to_owned(),
        ("a string", "a list" | "an object") | ("a list" | "an object", "a string") if !either(holds_one_text) => {
            "parse the text with `| fromjson`"
        }
        _ if either(is_list) => "take the list's item with `| first`, or compare with a list",
        ("a string", "a number") | ("a number", "a string") => &both,
        _ if either(|value| value.as_str().is_some()) => "convert one with `| fromjson` or `| string`",
        _ => "convert the boolean with `| int`, or the number with `| bool`",
    };
    for (text, value) in [(&mut first, a), (&mut second, b)] {
        if text != describe(value) {
            *text = format!("{text} ({})", describe(value));
        }
    }
    format!("{first} and {second} differ only in type; {advice}")
}

fn holds_one_text(value: &Value) -> bool {
    only_item(value).is_some_and(|item| item.as_str().is_some())
}

/// A value for a message. A long one is only described, because cutting it here could leave half a secret unmasked.
pub fn shown(value: &Value) -> String {
    const LONGEST: usize = 200;
    let text = if number::is_number(value) { to_text(value) } else { json_text(value) };
    if text.len() <= LONGEST { text } else { describe(value).to_owned() }
}

pub fn order(a: &Value, b: &Value) -> Result<Ordering, String> {
    if describe(a) != describe(b) || a.is_none() || is_object(a) {
        return Err(format!("{} can't be compared with {}", describe(a), describe(b)));
    }
    if number::is_number(a) {
        return number::order(a, b).ok_or_else(|| why_unclear(a, b));
    }
    if let (Some(mut x), Some(mut y)) = (iterate(a), iterate(b)) {
        loop {
            match (x.next(), y.next()) {
                (Some(x), Some(y)) if equal(&x, &y) => {}
                (Some(x), Some(y)) => return order(&x, &y),
                (x, y) => return Ok(x.is_some().cmp(&y.is_some())),
            }
        }
    }
    if is_binary(a) || is_binary(b) {
        return Err(not_text());
    }
    let as_number = |text: &Value| number::as_written(text.as_str()?.trim());
    match as_number(a).zip(as_number(b)).and_then(|(x, y)| number::order(&x, &y)) {
        Some(as_numbers) if as_numbers != a.cmp(b) => Err(format!(
            "{} and {} are in one order as text and in another as numbers; convert them with `| int` or `| float`",
            shown(a),
            shown(b)
        )),
        _ if order_as_versions(a, b).is_some_and(|order| order.is_ne() && order != a.cmp(b)) => Err(format!(
            "{} and {} are in one order as text and in another as versions; compare `| split('.') | map('int') | list` \
             with a list such as `[1, 10]`, or convert decimals with `| float`",
            shown(a),
            shown(b)
        )),
        _ => Ok(a.cmp(b)),
    }
}

/// For texts such as `v1.9.0` and `v1.10`, which have the same words before their numbers.
fn order_as_versions(a: &Value, b: &Value) -> Option<Ordering> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([^0-9]*)([0-9]+(?:\.[0-9]+)*)").unwrap());
    let (_, [before_a, a]) = VERSION.captures(a.as_str()?)?.extract();
    let (_, [before_b, b]) = VERSION.captures(b.as_str()?)?.extract();
    let numbers = |version: &str| version.split('.').map(|part| part.parse::<u128>().ok()).collect::<Vec<_>>();
    (before_a == before_b && (a.contains('.') || b.contains('.'))).then(|| numbers(a).cmp(&numbers(b)))
}

/// Whether `text`, a string or bytes, has `part` in it.
pub fn has_text(text: &Value, part: &str) -> Result<bool, String> {
    if let Some(text) = text.as_str() {
        return search_text(text, |text| text.contains(part));
    }
    let is_found = !part.contains(char::REPLACEMENT_CHARACTER) && to_text(text).contains(part);
    if is_found || (part.is_ascii() && keeps_ascii(text)) { Ok(is_found) } else { Err(not_text()) }
}

/// Fails if `text` is UTF-16, and what `finds` looks for is there in that encoding.
pub fn search_text(text: &str, finds: impl Fn(&str) -> bool) -> Result<bool, String> {
    let is_found = finds(text);
    if !is_found && from_utf16(text).is_some_and(|text| finds(&text)) {
        return Err("the value looks like UTF-16; read it with `| decode('utf-16le')` or `'utf-16be'`".to_owned());
    }
    Ok(is_found)
}

/// ASCII in UTF-16 is valid UTF-8 too, with a NUL beside each character.
pub fn from_utf16(text: &str) -> Option<String> {
    (text.matches('\0').count() * 3 > text.len()).then(|| text.replace('\0', ""))
}

/// Whether `sought` equals one of the `choices`.
pub fn is_one_of(sought: &Value, choices: impl Iterator<Item = Value>) -> Result<bool, String> {
    let mut answer = Ok(false);
    for choice in choices {
        match likeness(sought, &choice) {
            Likeness::Equal => return Ok(true),
            Likeness::Unclear(a, b) if answer.is_ok() => answer = Err(why_unclear(&a, &b)),
            _ => {}
        }
    }
    answer
}

/// The same for any two scalars that are equal.
pub fn scalar_hash(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    match number::as_f64(value) {
        // Adding zero turns -0 into 0.
        Some(float) if float.abs() < FLOATS_ARE_EXACT_BELOW => (float + 0.0).to_bits().hash(&mut hasher),
        Some(_) => number::decimal(value).hash(&mut hasher),
        None => (describe(value), value.as_bytes(), value.is_true()).hash(&mut hasher),
    }
    hasher.finish()
}
