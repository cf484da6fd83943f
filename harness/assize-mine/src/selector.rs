//! The part of JSONPath that can also be written in jq, so that a case and its shell script check the same thing.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_json_path::JsonPath;

use crate::input;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector(Vec<Segment>);

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Key(String),
    Index(usize),
    Every,
    Anywhere(String),
    /// The items of a list in which a key has this text.
    Where(String, String),
}

impl Selector {
    pub fn of_pointer(pointer: &str) -> Self {
        let segment = |key: String| if key == "0" { Segment::Index(0) } else { Segment::Key(key) };
        Self(input::segments(pointer).into_iter().map(segment).collect())
    }

    pub fn every(mut self) -> Self {
        self.0.push(Segment::Every);
        self
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Segment::Key(key.to_owned()));
        self
    }

    pub fn first(mut self) -> Self {
        self.0.push(Segment::Index(0));
        self
    }

    /// Without its last segment.
    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub fn having(mut self, key: &str, text: &str) -> Self {
        self.0.push(Segment::Where(key.to_owned(), text.to_owned()));
        self
    }

    /// With mining's variables filled in.
    pub fn filled(&self, lookup: &impl Fn(&str) -> Option<Value>) -> Self {
        let fill = |segment: &Segment| match segment {
            Segment::Where(key, text) => Segment::Where(key.clone(), input::substitute_text(text, lookup)),
            other => other.clone(),
        };
        Self(self.0.iter().map(fill).collect())
    }

    pub fn select<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        JsonPath::parse(&self.to_string()).map(|path| path.query(root).all()).unwrap_or_default()
    }

    /// A jq filter that gives the list of matches.
    pub fn jq(&self) -> String {
        let mut filter = ".".to_owned();
        for segment in &self.0 {
            let _ = match segment {
                Segment::Key(key) => write!(filter, " | objects | select(has({0})) | .[{0}]", Value::from(&**key)),
                Segment::Anywhere(key) => write!(filter, " | .. | objects | select(has({0})) | .[{0}]", json!(key)),
                Segment::Index(index) => write!(filter, " | arrays | .[{index}:{}][]", index + 1),
                Segment::Every => write!(filter, " | .[]?"),
                Segment::Where(key, text) => write!(filter, " | .[]? | select(.[{}]? == {})", json!(key), json!(text)),
            };
        }
        format!("[{}]", filter.strip_prefix(". | ").unwrap_or(&filter))
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        static SEGMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:\.\.(\w+)|\.(\w+)|\[(\d{1,6})\]|\[("(?:[^"\\]|\\.)*")\]|\[\*\]|\.\*)"#)
                .expect("a valid regex")
        });
        static WHERE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\[\?@\[("(?:[^"\\]|\\.)*")\]==("(?:[^"\\]|\\.)*")\]"#).expect("a valid regex")
        });
        let problem = || format!("`{text}` isn't a selector: write `$`, then `.key`, `..key`, `[0]` or `[*]`");
        let mut rest = text.strip_prefix('$').ok_or_else(problem)?;
        let mut segments = Vec::new();
        while !rest.is_empty() {
            if let Some(found) = WHERE.captures(rest) {
                let text = |group: usize| serde_json::from_str(&found[group]).map_err(|_| problem());
                segments.push(Segment::Where(text(1)?, text(2)?));
                rest = &rest[found[0].len()..];
                continue;
            }
            let found = SEGMENT.captures(rest).ok_or_else(problem)?;
            segments.push(match [1, 2, 3, 4].map(|group| found.get(group).map(|part| part.as_str())) {
                [Some(key), ..] => Segment::Anywhere(key.to_owned()),
                [_, Some(key), ..] => Segment::Key(key.to_owned()),
                [_, _, Some(index), _] => Segment::Index(index.parse().map_err(|_| problem())?),
                [.., Some(quoted)] => Segment::Key(serde_json::from_str(quoted).map_err(|_| problem())?),
                _ => Segment::Every,
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(segments))
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| {
            key.starts_with(|first: char| !first.is_ascii_digit())
                && key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        };
        out.write_str("$")?;
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Key(key) if is_word(key) => write!(out, ".{key}"),
            Segment::Key(key) => write!(out, "[{}]", Value::from(&**key)),
            Segment::Index(index) => write!(out, "[{index}]"),
            Segment::Every => out.write_str("[*]"),
            Segment::Anywhere(key) => write!(out, "..{key}"),
            Segment::Where(key, text) => write!(out, "[?@[{}]=={}]", json!(key), json!(text)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_survives_being_written_and_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let key: String = (0..random.usize(0..5))
                .filter_map(|_| random.choice(Vec::from_iter("a1_ .\"'\\[]*é".chars())))
                .collect();
            let selector = Selector::default().every().key(&key);
            assert_eq!(Selector::try_from(selector.to_string()).as_ref(), Ok(&selector));
            assert_eq!(selector.select(&json!([{&key: 1}, {}, {&key: 2}])), [1, 2]);
            let selector = Selector::default().having(&key, &key);
            assert_eq!(Selector::try_from(selector.to_string()).as_ref(), Ok(&selector));
            assert_eq!(selector.select(&json!([{&key: 1}, {&key: key}])), [&json!({&key: key})]);
        }
    }

    #[test]
    fn a_key_is_found_at_any_depth() {
        let selector = Selector::try_from("$..errors".to_owned()).unwrap();
        assert_eq!(selector.select(&json!([{"result": {"errors": 1}}])), [1]);
        assert!(Selector::try_from("$[?(@.a)]".to_owned()).is_err());
    }
}
