//! Choosing cases: filters, marker expressions and shards.

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;

use crate::diagnostic::{Diagnostic, did_you_mean, suggest};
use crate::load::is_within;
use crate::model::{Case, known_markers};
use crate::settings::Settings;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Selects the union of these, or everything if there are none.
    pub filters: Vec<String>,
    pub skips: Vec<String>,
    /// Filters are whole names, and nothing else.
    pub exact: bool,
}

impl Selection {
    /// Also narrows by the `markers` setting.
    pub fn apply(&self, mut cases: Vec<Case>, settings: &Settings) -> Result<Vec<Case>, Diagnostic> {
        let markers = known_markers(settings);
        let narrowing = settings.markers.as_deref().map(|text| MarkerExpression::parse(text, &markers)).transpose()?;
        let (wanted, unwanted) = (
            Filters::new(&self.filters, self.exact, &cases, &markers),
            Filters::new(&self.skips, self.exact, &cases, &markers),
        );
        cases.retain(|case| {
            (self.filters.is_empty() || wanted.match_any(case))
                && !unwanted.match_any(case)
                && narrowing.as_ref().is_none_or(|expression| expression.holds(case))
        });
        Ok(cases)
    }

    /// Whether only the files of some whole names need to be read.
    pub fn is_by_whole_names(&self) -> bool {
        self.exact && !self.filters.is_empty() && self.filters.iter().all(|filter| as_location(filter).is_none())
    }

    /// Spells each filter that names a file or folder as a path from `root`, however it was typed.
    pub fn with_paths_from(mut self, root: &Path) -> Self {
        for filter in self.filters.iter_mut().chain(&mut self.skips) {
            let Some((path, line)) = as_location(filter) else { continue };
            let from_root = |path: &Path| {
                // A link under `cases/` keeps its own name, but the root may be reached through a link.
                let spellings = [std::path::absolute(path).ok()?, path.canonicalize().ok()?];
                let mut relative = spellings.iter().filter_map(|path| path.strip_prefix(root).ok()?.to_str());
                relative
                    .find(|path| !path.contains("../"))
                    .map(|path| format!("{path}{}", if spellings[1].is_dir() { "/" } else { "" }))
            };
            if let Some(path) = from_root(Path::new(path)).or_else(|| from_root(&root.join(path))) {
                *filter = line.map_or(path.clone(), |line| format!("{path}:{line}"));
            }
        }
        self
    }

    /// Fails if a filter matches none of `cases`.
    pub fn check_filters(&self, cases: &[Case], settings: &Settings) -> Result<(), Diagnostic> {
        let markers = known_markers(settings);
        let filters = Filters::new(&self.filters, self.exact, cases, &markers);
        let unmatched = filters.others.iter().filter(|filter| !cases.iter().any(|case| filter.matches(case)));
        let unmatched = Vec::from_iter(unmatched.map(|filter| filter.text));
        let Some(first) = unmatched.first() else { return Ok(()) };
        let help = if let Some((path, line)) = as_location(first) {
            let mut starts: Vec<_> =
                cases.iter().filter(|case| is_at(case, path)).map(|case| case.body.place.line()).collect();
            starts.dedup();
            match starts.iter().min_by_key(|start| start.abs_diff(line.unwrap_or(0))) {
                Some(nearest) => Some(format!("the nearest case starts at {path}:{nearest}")),
                None => did_you_mean(path, cases.iter().map(|case| &case.body.place.source.path)),
            }
        } else {
            let names = cases.iter().flat_map(|case| case.name.split("::").chain([&*case.name])).chain(markers);
            did_you_mean(first, names).or_else(|| Some("`assize run --list` shows the cases".into()))
        };
        Err(Diagnostic::new(format!("no case matches `{}`", unmatched.join("`, `"))).help(help))
    }
}

struct Filters<'a> {
    /// Each is the name of a case.
    names: HashSet<&'a str>,
    others: Vec<Filter<'a>>,
}

struct Filter<'a> {
    text: &'a str,
    test: fn(&Case, &str) -> bool,
}

impl Filter<'_> {
    fn matches(&self, case: &Case) -> bool {
        (self.test)(case, self.text)
    }
}

impl<'a> Filters<'a> {
    /// Each is the first of these that fits: a whole name, a path, a marker, a module, a substring.
    fn new(texts: &'a [String], exact: bool, cases: &[Case], markers: &[&str]) -> Self {
        let given: HashSet<&str> = texts.iter().map(String::as_str).collect();
        let names: HashSet<&str> =
            cases.iter().filter(|_| !given.is_empty()).filter_map(|case| given.get(&*case.name).copied()).collect();
        let resolve = |text: &'a String| {
            let test: fn(&Case, &str) -> bool =
                if as_location(text).is_some_and(|(path, _)| cases.iter().any(|case| is_at(case, path))) {
                    |case, filter| {
                        as_location(filter)
                            .is_some_and(|(path, line)| is_at(case, path) && line.is_none_or(|line| covers(case, line)))
                    }
                } else if exact {
                    |_, _| false
                } else if markers.contains(&text.as_str()) {
                    |case, marker| case.body.markers.has(marker)
                } else if cases.iter().any(|case| is_within(&case.name, text)) {
                    |case, module| is_within(&case.name, module)
                } else {
                    |case, part| case.name.contains(part)
                };
            Filter { text, test }
        };
        Self { others: texts.iter().filter(|text| !names.contains(text.as_str())).map(resolve).collect(), names }
    }

    fn match_any(&self, case: &Case) -> bool {
        (!self.names.is_empty() && self.names.contains(&*case.name))
            || self.others.iter().any(|filter| filter.matches(case))
    }
}

/// The path and line in `cases/a.yaml`, `cases/api/` or `cases/a.yaml:12`. A column after the line is ignored.
fn as_location(filter: &str) -> Option<(&str, Option<usize>)> {
    let (mut path, mut line) = (filter, None);
    while let Some((before, number)) = path.rsplit_once(':')
        && let Ok(number) = number.parse()
    {
        (path, line) = (before, Some(number));
    }
    let is_path = path.contains('/') || [".yaml", ".yml"].iter().any(|end| path.to_lowercase().ends_with(end));
    (is_path && !filter.contains("::")).then_some((path, line))
}

/// Whether the case is in this file, or below this folder.
fn is_at(case: &Case, path: &str) -> bool {
    Path::new(&case.body.place.source.path).starts_with(path)
}

/// Whether `line` has the case's key, or is indented below it.
fn covers(case: &Case, line: usize) -> bool {
    let place = &case.body.place;
    let Some(below) = line.checked_sub(place.line()) else { return false };
    let is_inside = |text: &&str| {
        let content = text.trim_start();
        content.is_empty() || content.starts_with(['#', '}', ']']) || text.len() - content.len() >= place.column()
    };
    let later_lines = place.source.text[place.span.start as usize..].lines().skip(1);
    later_lines.take(below).take_while(is_inside).count() == below
}

/// Orders `cases` by a hash of the seed and the name. A seed gives two cases the same order whatever else is selected,
/// so an order that fails can be narrowed down.
pub fn shuffle(cases: &mut [Case], seed: u64) {
    cases.sort_by_cached_key(|case| assize_base::text::sha256(format!("{seed} {}", case.name).as_bytes()));
}

/// Part K of N.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub part: u64,
    pub of: u64,
}

impl Shard {
    /// The hash is fixed for ever, so that shards on different versions still divide the suite.
    pub fn has(self, name: &str) -> bool {
        let fnv_1a = name
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        // FNV's low bits alone would spread similar names unevenly.
        (fnv_1a ^ (fnv_1a >> 32)) % self.of == self.part - 1
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(part, of)| Some((part.trim().parse().ok()?, of.trim().parse().ok()?)));
        let shard = numbers.map(|(part, of)| Self { part, of }).filter(|shard| (1..=shard.of).contains(&shard.part));
        shard.ok_or_else(|| "expected K/N with K from 1 to N, such as 1/4".into())
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.part, self.of)
    }
}

#[derive(Debug)]
enum MarkerExpression {
    Marker(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

type Words<'a> = std::iter::Peekable<std::str::SplitWhitespace<'a>>;

impl MarkerExpression {
    fn parse(text: &str, markers: &[&str]) -> Result<Self, Diagnostic> {
        const MOST_WORDS: usize = 500;
        let spaced = text.replace('(', " ( ").replace(')', " ) ");
        let mut words = spaced.split_whitespace().peekable();
        let parsed = match words.clone().count() {
            count if count > MOST_WORDS => Err(Diagnostic::new(format!("there are more than {MOST_WORDS} words"))),
            _ => Self::any(&mut words, markers),
        };
        let parsed = parsed.and_then(|parsed| match words.next() {
            None => Ok(parsed),
            Some(word) => Err(Diagnostic::new(format!("expected `and` or `or` before `{word}`"))),
        });
        parsed.map_err(|error| Diagnostic {
            message: format!("in the marker expression `{text}`: {}", error.message),
            ..error
        })
    }

    fn any(words: &mut Words<'_>, markers: &[&str]) -> Result<Self, Diagnostic> {
        let mut alternatives = vec![vec![Self::one(words, markers)?]];
        while let Some(joint) = words.next_if(|word| matches!(*word, "and" | "or")) {
            let next = Self::one(words, markers)?;
            match alternatives.last_mut().filter(|_| joint == "and") {
                Some(all) => all.push(next),
                None => alternatives.push(vec![next]),
            }
        }
        Ok(Self::Any(alternatives.into_iter().map(Self::All).collect()))
    }

    fn one(words: &mut Words<'_>, markers: &[&str]) -> Result<Self, Diagnostic> {
        match words.next() {
            Some("not") => Ok(Self::Not(Box::new(Self::one(words, markers)?))),
            Some("(") => {
                let inner = Self::any(words, markers)?;
                words.next_if_eq(&")").map(|_| inner).ok_or_else(|| Diagnostic::new("a `(` is never closed"))
            }
            Some(word) if markers.contains(&word) => Ok(Self::Marker(word.to_owned())),
            None | Some(")" | "and" | "or") => Err(Diagnostic::new("a marker is missing")),
            Some(word) => Err(Diagnostic::new(format!("unknown marker `{word}`")).help(suggest(word, markers))),
        }
    }

    fn holds(&self, case: &Case) -> bool {
        self.holds_for(&|marker| case.body.markers.has(marker))
    }

    fn holds_for(&self, has: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Marker(name) => has(name),
            Self::Not(inner) => !inner.holds_for(has),
            Self::All(all) => all.iter().all(|one| one.holds_for(has)),
            Self::Any(any) => any.iter().any(|one| one.holds_for(has)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn not_binds_tighter_than_and_and_that_tighter_than_or() {
        for bits in 0..8 {
            let [a, b, c] = [bits & 1 != 0, bits & 2 != 0, bits & 4 != 0];
            let has = |marker: &str| [("a", a), ("b", b), ("c", c)].contains(&(marker, true));
            let holds = |text| MarkerExpression::parse(text, &["a", "b", "c"]).unwrap().holds_for(&has);
            assert_eq!(holds("a or not b and c"), a || (!b && c));
            assert_eq!(holds("not(a or b)and c"), !(a || b) && c);
        }
        for broken in ["", "a b", "(a", "a)", "a and", "d"] {
            assert!(MarkerExpression::parse(broken, &["a", "b"]).is_err(), "{broken}");
        }
    }

    #[test]
    fn shards_divide_the_names_evenly_and_never_change() {
        let shard_of = |name: &str| (1..=4).filter(|part| Shard { part: *part, of: 4 }.has(name)).collect::<Vec<_>>();
        let mut sizes = [0; 4];
        for number in 0..4000 {
            let [part] = shard_of(&format!("api::case_{number}"))[..] else { panic!("not in exactly one shard") };
            sizes[part as usize - 1] += 1;
        }
        assert!(sizes.iter().all(|size| (850..1150).contains(size)), "{sizes:?}");
        assert_eq!(["a::b", "notes::lifecycle::rename"].map(shard_of), [[1], [1]]);
    }
}
