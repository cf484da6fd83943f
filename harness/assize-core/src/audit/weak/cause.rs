//! Why a check is weak, and what to write instead. Neither text holds a value of the product's.

use super::pattern;

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Constant,
    Tautology,
    SameValue,
    AlwaysThere,
    FixedType { name: String, own: &'static str },
    Range { name: String, min: f64, max: f64 },
    MatchesEverything(String),
    MatchesNothing(String),
    Lacks { name: String, character: char },
    MissingParent(String),
    NoFields { name: String, described: &'static str },
}

impl Cause {
    pub fn reason(&self) -> String {
        match self {
            Self::Constant => "it is a constant, with nothing in it that comes from the product".into(),
            Self::Tautology => "it is a tautology, which holds for every value".into(),
            Self::SameValue => "it is a tautology, which compares a value with itself".into(),
            Self::AlwaysThere => "its subject always has a value".into(),
            Self::FixedType { name, own } => format!("`{name}` always has the type {own}"),
            Self::Range { name, min, max } => match (min.is_finite(), max.is_finite()) {
                (true, true) => format!("`{name}` is always from {} to {}", rounded(*min), rounded(*max)),
                (true, false) if *min == f64::MIN_POSITIVE => format!("`{name}` is always above 0"),
                (true, false) => format!("`{name}` is never below {}", rounded(*min)),
                (false, true) => format!("`{name}` is never above {}", rounded(*max)),
                (false, false) => format!("`{name}` is always a whole number"),
            },
            Self::MatchesEverything(pattern) => format!("`{pattern}` matches every text, even an empty one"),
            Self::MatchesNothing(pattern) => format!("`{pattern}` matches no text at all"),
            Self::Lacks { name, character } => format!("`{name}` never has the character {character:?} in it"),
            Self::MissingParent(parent) => {
                format!("its parent `{parent}` isn't there, so any name under it would pass")
            }
            Self::NoFields { name, described } => format!("`{name}` is {described}, which has no fields"),
        }
    }

    /// A better check of `subject`.
    pub fn help(&self, subject: &str) -> String {
        match self {
            Self::Constant => {
                "check the step's result, such as `stdout` or `json.id`, or a value saved from one".into()
            }
            Self::Tautology => "keep only the outcome that you expect, as in `status: 200`".into(),
            Self::SameValue => {
                "compare with the value that you expect, or with one that an earlier step saved, as in `json.id: ${id}`"
                    .into()
            }
            Self::AlwaysThere | Self::FixedType { .. } => {
                format!("check what it holds, as in `{subject}: VALUE` or `{subject}: {{contains: TEXT}}`")
            }
            Self::Range { name, .. } => match name.as_str() {
                "exit" => "write `exit: 0`, or list the statuses that are right: `exit: {one_of: [0, 1]}`".into(),
                "status" => "write `status: 200`, or list those that are right: `status: {one_of: [200, 404]}`".into(),
                _ if name.ends_with("ms") => format!("set an upper bound, as in `{name}: {{lt: 2000}}`"),
                _ => format!("expect the exact number, or a bound that can be crossed, as in `{name}: {{gte: 2}}`"),
            },
            Self::MatchesEverything(pattern) => {
                let inner = pattern.trim_start_matches('^').trim_end_matches('$');
                let required = inner.replace('*', "+");
                let is_better = !pattern::matches_everything(&required) && crate::expr::regex(&required).is_ok();
                match is_better && !inner.contains('.') && !inner.contains("\\*") {
                    true => format!("require a character, and anchor the pattern: `matches: '^{required}$'`"),
                    false => "name text that must be there, or for any that isn't blank, write `matches: '\\S'`".into(),
                }
            }
            Self::MatchesNothing(_) => {
                "`^` and `$` are the ends of the text; for the characters, write `\\^` and `\\$`".into()
            }
            Self::Lacks { .. } => "write the text as the filter leaves it, such as in lower case after `lower`".into(),
            Self::MissingParent(parent) => {
                format!(
                    "mend the path if it is misspelt; if the parent must be absent, write `{parent}: {{exists: false}}`"
                )
            }
            Self::NoFields { name, described: "a list" } => {
                format!("look in its items, as in `{name} | jsonpath('$[*].NAME'): []`")
            }
            Self::NoFields { name, .. } => format!("check `{name}` itself; JSON in a text is read with `| fromjson`"),
        }
    }
}

/// To six decimals, so that the float next to a limit, which stands for an open bound, prints as that limit.
fn rounded(bound: f64) -> f64 {
    (bound * 1e6).round() / 1e6 + 0.0
}
