//! Reads and writes JSON text without losing anything: long numbers keep their digits, and a repeated key is noticed.

use std::fmt::{self, Write};

use minijinja::Value;
use minijinja::value::ValueKind;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::likeness::equal;
use super::number::{self, Numeral};
use super::token::string_length;
use super::value::{Ambiguous, fields, iterate, list, object_with, to_json, to_text};

/// A key that is repeated with another value becomes [`Ambiguous`], so that only its use fails.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    parse(text, number::from_json_text)
}

/// Like [`parse_json`], in the form of [`to_json`].
pub fn parse_exact_json(text: &str) -> serde_json::Result<serde_json::Value> {
    parse_json(text).map(|value| to_json(&value))
}

/// Like [`parse_exact_json`], for JSON that a user wrote: `3.10` keeps its spelling too.
pub fn parse_written_json(text: &str) -> serde_json::Result<serde_json::Value> {
    parse(text, |written, float| number::as_written(written).unwrap_or_else(|| float.into()))
        .map(|value| to_json(&value))
}

fn parse(text: &str, read_float: fn(&str, f64) -> Value) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = Parser { rest: text, skipped: 0, read_float }.deserialize(&mut deserializer)?;
    deserializer.end().map(|()| value)
}

/// serde_json hands over a long number already rounded, so its digits are looked up in the text.
struct Parser<'a> {
    /// The text after the last number that was looked up.
    rest: &'a str,
    /// How many numbers were read since then.
    skipped: usize,
    read_float: fn(&str, f64) -> Value,
}

impl<'a> Parser<'a> {
    fn next_number(&mut self) -> Option<&'a str> {
        loop {
            self.rest = &self.rest[self.rest.bytes().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?..];
            if self.rest.starts_with('"') {
                self.rest = &self.rest[string_length(self.rest)?..];
                continue;
            }
            let end =
                self.rest.bytes().position(|byte| !matches!(byte, b'+' | b'-' | b'.' | b'e' | b'E' | b'0'..=b'9'));
            let (number, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            self.rest = rest;
            return Some(number);
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Parser<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Parser<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(().into())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Value, E> {
        self.skipped += 1;
        Ok(integer.into())
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Value, E> {
        self.skipped += 1;
        Ok(integer.into())
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        for _ in 0..std::mem::take(&mut self.skipped) {
            self.next_number();
        }
        let written = self.next_number().unwrap_or_default();
        Ok((self.read_float)(written, float))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(list(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = access.next_key_seed(&mut *self)? {
            entries.push((entry, access.next_value_seed(&mut *self)?));
        }
        Ok(object_with(entries, |key, earlier, later| match equal(earlier, later) {
            true => later.clone(),
            false => Ambiguous::repeated_key(key),
        }))
    }
}

/// On one line, with the keys in order.
pub fn json_text(value: &Value) -> String {
    let mut writer = Writer { text: String::new(), is_indented: false, limit: usize::MAX };
    let _ = writer.value(value, 0);
    writer.text
}

/// Indented as serde_json does it. `None` if that takes more than `limit` bytes.
pub fn indented_json(value: &Value, limit: usize) -> Option<String> {
    let mut writer = Writer { text: String::new(), is_indented: true, limit };
    writer.value(value, 0).ok().map(|()| writer.text)
}

struct Writer {
    text: String,
    is_indented: bool,
    limit: usize,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> fmt::Result {
        if let Some(numeral) = Numeral::of(value) {
            return match serde_json::from_str::<serde_json::Number>(&numeral.written) {
                Ok(_) => self.text.write_str(&numeral.written),
                Err(_) if numeral.is_a_code() => self.value(&to_text(value).into(), depth),
                Err(_) => self.value(number::nearest(value), depth),
            };
        }
        if let Some(items) = iterate(value) {
            return self.members(['[', ']'], items.map(|item| (None, item)), depth);
        }
        if let Some(fields) = fields(value) {
            let mut fields: Vec<_> = fields.map(|(key, field)| (Some(to_text(&key)), field)).collect();
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            return self.members(['{', '}'], fields.into_iter(), depth);
        }
        match value.kind() {
            ValueKind::Number if value.is_integer() => write!(self.text, "{value}"),
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            _ => write!(self.text, "{}", to_json(value)),
        }
    }

    fn string(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(&serde_json::to_string(text).unwrap_or_default())
    }

    fn members(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<String>, Value)>,
        depth: usize,
    ) -> fmt::Result {
        self.text.push(open);
        let mut is_empty = true;
        for (key, member) in members {
            if !std::mem::take(&mut is_empty) {
                self.text.push(',');
            }
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(&key)?;
                self.text.push_str(if self.is_indented { ": " } else { ":" });
            }
            self.value(&member, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.text.write_char(close)
    }

    fn new_line(&mut self, depth: usize) -> fmt::Result {
        if self.is_indented {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", depth));
        }
        if self.text.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}
