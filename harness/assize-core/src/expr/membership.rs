//! Looks for a value in a list, where it may also be a part of an item.

use std::collections::HashMap;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::likeness::{Likeness, equal, from_utf16, has_text, is_one_of, likeness, read_as_data, scalar_hash, shown};
use super::number::is_number;
use super::value::{Ambiguous, child, children, fields, is_binary, is_list, is_object, iterate, to_text};

/// Whether `sought` is an item of `list`. Fails if it is only a part of an item.
pub fn has_item(list: &Value, sought: &Value) -> Result<bool, String> {
    if is_one_of(sought, children(list))? {
        return Ok(true);
    }
    Ambiguous::refuse_anywhere(list)?;
    let Some((index, item)) = children(list).enumerate().find(|(_, item)| has_part(item, sought)) else {
        return Ok(false);
    };
    let advice = match item.as_str() {
        Some(_) => "search the text with `| join('\\n')`, or compare whole items with `all: {not_equals: ...}`",
        None => "pick the field with `| map(attribute='...')`, or compare whole items with `all: {not_equals: ...}`",
    };
    Err(format!("{} is no whole item, but is part of the item at index {index}; {advice}", shown(sought)))
}

fn has_part(value: &Value, sought: &Value) -> bool {
    if is_binary(value) {
        return has_text(value, &to_text(sought)) != Ok(false);
    }
    resembles(value, sought) || parts(value).any(|part| has_part(&part, sought))
}

/// A list's items, an object's keys and values, or what a text spells as JSON or in UTF-16.
fn parts(value: &Value) -> impl Iterator<Item = Value> + use<> {
    let json = value.as_str().and_then(read_as_data).filter(|data| is_list(data) || is_object(data));
    let keys = fields(value).into_iter().flatten().map(|(key, _)| key);
    children(value).chain(keys).chain(json).chain(value.as_str().and_then(from_utf16).map(Value::from))
}

/// Whether `value` has everything that `sought` has, in any type.
fn resembles(value: &Value, sought: &Value) -> bool {
    match (fields(sought), iterate(sought)) {
        _ if sought.len() == Some(0) => equal(value, sought),
        (Some(mut wanted), _) if is_object(value) => {
            wanted.all(|(key, wanted)| child(value, &key).is_some_and(|field| resembles(&field, &wanted)))
        }
        (_, Some(mut wanted)) if is_list(value) => {
            wanted.all(|wanted| children(value).any(|item| resembles(&item, &wanted)))
        }
        _ if !matches!(likeness(value, sought), Likeness::Different) => true,
        _ if is_list(value) => children(value).any(|item| resembles(&item, sought)),
        _ => value.as_str().is_some_and(|text| as_words(sought).is_some_and(|words| has_words(text, &words))),
    }
}

fn as_words(sought: &Value) -> Option<String> {
    (sought.as_str().is_some() || is_number(sought)).then(|| to_text(sought))
}

/// Whether `words` stand in `text` without being a piece of a longer word, as `admin` is in `superadmin` or `admin-2`.
fn has_words(text: &str, words: &str) -> bool {
    // A text without spaces may be one name, such as `a.txt.bak`, `docs/a` or `bob@example.com`.
    let is_name = std::cell::LazyCell::new(|| !text.contains(|c: char| c.is_whitespace() || c == '"'));
    let continues = |edge: Option<char>, beyond: &mut dyn Iterator<Item = char>| match (beyond.next(), beyond.next()) {
        (Some('.'), Some('0'..='9')) if edge.is_some_and(|edge| edge.is_ascii_digit()) => true,
        (Some('.' | '/' | '@'), _) => *is_name,
        (next, _) => next.is_some_and(|next| is_letter(next) || matches!(next, '_' | '-')),
    };
    let (first, last) = (words.chars().next(), words.chars().next_back());
    // Words that end in punctuation, such as `sk-`, are a prefix.
    let starts_word = first.is_some_and(|first| is_letter(first) || "_-./".contains(first));
    text.match_indices(words).any(|(at, _)| {
        let is_tail = starts_word && continues(first, &mut text[..at].chars().rev());
        let is_head = last.is_some_and(is_letter) && continues(last, &mut text[at + words.len()..].chars());
        !is_tail && !is_head
    })
}

/// Whether `c` is a letter or digit that forms one word with its neighbours.
fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c), 0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0x20000..=0x3FFFF)
}

fn word_hashes(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|c| !is_letter(c)).filter(|word| !word.is_empty());
    words.chain(text.matches(is_unspaced)).map(|word| scalar_hash(&word.into()))
}

/// A list's items by the hash of each scalar and word in them, for looking up many values.
#[derive(Debug)]
pub struct Index {
    items: Vec<Value>,
    positions: HashMap<u64, Vec<usize>>,
    /// Bytes that aren't text and JSON that can't be read could hold anything, so no item can be ruled out.
    has_unreadable: bool,
}

impl Index {
    /// For so few look-ups or items, an index costs more than it saves.
    pub const FEW: usize = 8;

    pub fn of(list: &Value) -> Self {
        let mut index = Self { items: children(list).collect(), positions: HashMap::new(), has_unreadable: false };
        for (at, item) in children(list).enumerate() {
            index.add(&item, at);
        }
        index
    }

    fn add(&mut self, value: &Value, at: usize) {
        self.has_unreadable |= is_binary(value) || Ambiguous::reason(value).is_some();
        for hash in loose_hashes(value).chain(word_hashes(value.as_str().unwrap_or_default())) {
            let positions = self.positions.entry(hash).or_default();
            if positions.last() != Some(&at) {
                positions.push(at);
            }
        }
        for part in parts(value) {
            self.add(&part, at);
        }
    }

    /// The only items that could be `sought` or have it as a part.
    pub fn candidates(&self, sought: &Value) -> impl Iterator<Item = Value> {
        let positions = self.positions(sought);
        let all = if positions.is_none() { &self.items[..] } else { &[] };
        positions.into_iter().flatten().flatten().map(|at| &self.items[*at]).chain(all).cloned()
    }

    /// `None` if any item could.
    fn positions(&self, sought: &Value) -> Option<Vec<&[usize]>> {
        let count = |lists: &Vec<&[usize]>| lists.iter().map(|list| list.len()).sum::<usize>();
        if self.has_unreadable || is_binary(sought) {
            return None;
        }
        if is_list(sought) || is_object(sought) {
            return children(sought).filter_map(|part| self.positions(&part)).min_by_key(count);
        }
        let at = |hash| self.positions.get(&hash).map_or(&[][..], Vec::as_slice);
        let mut lists: Vec<_> = loose_hashes(sought).map(at).collect();
        if let Some(words) = as_words(sought) {
            lists.push(word_hashes(&words).map(at).min_by_key(|list| list.len())?);
            for part in parts(sought) {
                lists.extend(self.positions(&part)?);
            }
        }
        Some(lists)
    }
}

/// The hashes of a scalar, and of the scalars of other types that it may stand for.
fn loose_hashes(value: &Value) -> impl Iterator<Item = u64> + use<> {
    let in_another_type = |value: &Value| match value.kind() {
        ValueKind::Bool => Some(u8::from(value.is_true()).into()),
        _ => value.as_str().and_then(read_as_data),
    };
    let readings = std::iter::successors(Some(value.clone()), in_another_type);
    readings.filter(|value| !is_list(value) && !is_object(value)).map(|value| scalar_hash(&value))
}
