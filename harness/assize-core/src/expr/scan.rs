//! Reads an expression's tokens, to find mistakes at load time and to rewrite it in a strict form.
//!
//! None of minijinja's undefined modes is our rule, so the strict form spells the rule out: `a.b.c` becomes a
//! look-up that may give undefined, each filter or test is preceded by one that refuses an undefined value, and
//! operators and subscripts become calls that mind the types.

use std::fmt::Write;

use minijinja::Value;

use super::token::{Token, is_identifier, is_string, is_word_character, tokenize};
use super::{SyntaxError, builtins, operators};
use crate::diagnostic::{did_you_mean, suggest};

const KEYWORDS: &[&str] =
    &["and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None"];
/// The keywords that aren't values.
const CONNECTIVES: &[&str] = &["and", "or", "not", "in", "is", "if", "else"];

/// A variable and the constant keys after it: `json.items[0].name`.
#[derive(Clone, Debug)]
pub struct Path {
    pub root: String,
    pub keys: Vec<Value>,
    /// Whether it is only tested, so that it may be undefined.
    pub tested: bool,
}

impl Path {
    /// The root and its first `depth` keys, as a user would write them.
    pub fn spell(&self, depth: usize) -> String {
        self.keys[..depth].iter().fold(self.root.clone(), |text, key| match key.as_str() {
            Some(name) if is_identifier(name) => format!("{text}.{name}"),
            Some(name) => format!("{text}['{name}']"),
            None => format!("{text}[{key}]"),
        })
    }
}

#[derive(Default)]
pub struct Scanned {
    pub strict: String,
    pub paths: Vec<Path>,
    pub is_bare_path: bool,
    pub has_filters: bool,
    /// Whether it ends in a search, whose list is empty when nothing matched.
    pub is_query: bool,
}

pub fn scan(text: &str) -> Result<Scanned, SyntaxError> {
    if text.trim().is_empty() {
        return Err(SyntaxError::new("the expression is empty", None));
    }
    if text.trim_start().starts_with("${") {
        let help = "an expression stands bare here: remove the `${` and `}`".to_owned();
        return Err(SyntaxError::new(format!("`{text}` is a template, not an expression"), help));
    }
    let tokens = tokenize(text)?;
    let mut scanner = Scanner { tokens: &tokens, ..Scanner::default() };
    while scanner.at < tokens.len() {
        scanner.step()?;
    }
    scanner.end_operand();
    Ok(scanner.scanned)
}

/// Doubles each backslash that starts no escape, so that `'\d+\b'` is the regex that it looks like.
fn keep_backslashes(literal: &str) -> String {
    let mut kept = String::with_capacity(literal.len());
    let mut characters = literal.chars();
    while let Some(c) = characters.next() {
        kept.push(c);
        if let Some(next) = (c == '\\').then(|| characters.next()).flatten() {
            if !"\\'\"nrtux".contains(next) {
                kept.push('\\');
            }
            kept.push(next);
        }
    }
    kept
}

/// The inside of a pair of brackets, or the whole expression.
#[derive(Default)]
struct Level<'a> {
    /// Whether it holds arguments or items, as opposed to merely grouping.
    takes_values: bool,
    /// The filter or function whose arguments it holds.
    callee: &'a str,
    /// Where in the strict form the present operand of `and`, `or` and the like began.
    start: usize,
    /// Where in the strict form the latest value began, which a subscript would apply to.
    value_start: usize,
    /// Whether the present operand has operators, and so has become a call of `_operate`.
    has_operators: bool,
    /// Whether the brackets are a subscript, which has become a call of `_index`.
    is_subscript: bool,
    /// Whether it holds a slice's bounds or a filter's counts, for which minijinja takes no numeral such as `03`.
    takes_counts: bool,
}

#[derive(Default)]
struct Scanner<'a> {
    tokens: &'a [Token<'a>],
    at: usize,
    level: Level<'a>,
    outer: Vec<Level<'a>>,
    /// The position of the token after the name of the latest test, where its argument may start.
    after_test: usize,
    /// The position of the token after the latest path.
    after_path: usize,
    scanned: Scanned,
}

impl<'a> Scanner<'a> {
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |token| token.text)
    }

    fn previous(&self) -> &'a str {
        self.at.checked_sub(1).map_or("", |at| self.tokens[at].text)
    }

    fn copy(&mut self, count: usize) {
        for token in self.tokens.iter().skip(self.at).take(count) {
            self.scanned.strict.push_str(if token.spaced { " " } else { "" });
            match is_string(token.text) {
                true => self.scanned.strict.push_str(&keep_backslashes(token.text)),
                false => self.scanned.strict.push_str(token.text),
            }
        }
        self.at += count;
    }

    fn step(&mut self) -> Result<(), SyntaxError> {
        let word = self.peek(0);
        let is_field = self.previous() == ".";
        let starts_argument = self.at == self.after_test && matches!(word, "-" | "+" | "[");
        let follows_value = self.follows_value() && !starts_argument;
        if (!follows_value || self.at == self.after_test) && !is_field && self.previous() != "|" {
            self.level.value_start = self.scanned.strict.len();
        }
        match word {
            _ if is_field => {}
            "[" if follows_value && self.peek(1) != "]" && !self.bracket_holds(":") => {
                self.open_subscript();
                return Ok(());
            }
            "-" if !follows_value && self.peek(1) == "(" => {
                self.copy(1);
                self.scanned.strict.push_str("_number");
                return Ok(());
            }
            "|" if is_identifier(self.peek(1)) => return self.filter(),
            "is" => return self.test(),
            "(" | "[" | "{" => {
                self.open();
                return Ok(());
            }
            ")" | "]" | "}" => {
                self.close();
                return Ok(());
            }
            // Left as it is, an operator without a second operand is a syntax error.
            _ if operators::is_operator(word) && matches!(self.peek(1), "" | ")" | "]" | "}" | "," | "*" | "**") => {}
            _ if follows_value && (operators::is_operator(word) || (word, self.peek(1)) == ("not", "in")) => {
                self.operator();
                return Ok(());
            }
            "and" | "or" | "not" | "if" | "else" | "," | ":" | "=" => {
                self.end_operand();
                self.copy(1);
                self.level.start = self.scanned.strict.len();
                return Ok(());
            }
            "." if is_identifier(self.peek(1)) && self.peek(2) == "(" => {
                let help = "use a filter or a test, such as `| lower` or `is startingwith('a')`".to_owned();
                return Err(SyntaxError::new(format!("values have no methods such as `.{}()`", self.peek(1)), help));
            }
            _ if !is_identifier(word) || KEYWORDS.contains(&word) || self.peek(1) == "=" => {}
            _ if self.peek(1) != "(" => return self.path(),
            _ if builtins::PREFIXED_FUNCTIONS.contains(&word) => {
                self.scanned.is_query |= self.at == 0 && matches!(word, "header_values" | "received");
                let _ = write!(self.scanned.strict, " _{word}");
                self.at += 1;
                return Ok(());
            }
            _ if builtins::FUNCTIONS.contains(&word) => {}
            _ => {
                return Err(SyntaxError::new(
                    format!("unknown function `{word}`"),
                    suggest(word, builtins::FUNCTIONS.iter().chain(builtins::PREFIXED_FUNCTIONS)),
                ));
            }
        }
        self.copy(1);
        Ok(())
    }

    /// Whether the previous token ends a value, so that `-` subtracts and `[` looks up.
    fn follows_value(&self) -> bool {
        let previous = self.previous();
        let is_field = self.at >= 2 && self.tokens[self.at - 2].text == ".";
        let is_test = self.at > 0 && self.at == self.after_test;
        let is_word =
            previous.starts_with(is_word_character) && (is_field || is_test || !CONNECTIVES.contains(&previous));
        is_word || is_string(previous) || matches!(previous, ")" | "]" | "}")
    }

    /// Precedes a test for existence, which a query's empty list would pass.
    fn refuse_no_match(&mut self) {
        let _ = write!(self.scanned.strict, "|_matched({}) ", self.scanned.is_query && self.at != self.after_path);
    }

    fn operator(&mut self) {
        if matches!((self.peek(0), self.peek(1)), ("==" | "!=", "null" | "none" | "None")) {
            self.refuse_no_match();
        }
        if !std::mem::replace(&mut self.level.has_operators, true) {
            self.scanned.strict.insert_str(self.level.start, " _operate(");
        }
        let negation = if self.peek(0) == "not" { "not " } else { "" };
        self.at += usize::from(!negation.is_empty());
        let name = if (self.peek(0), self.peek(1)) == ("in", "[") { "among" } else { self.peek(0) };
        let _ = write!(self.scanned.strict, ", '{negation}{name}', ");
        self.at += 1;
    }

    /// Whether the bracket that comes next holds `wanted`, outside any inner brackets.
    fn bracket_holds(&self, wanted: &str) -> bool {
        let mut depth = 0;
        for token in &self.tokens[self.at..] {
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" if depth == 1 => break,
                ")" | "]" | "}" => depth -= 1,
                text if text == wanted && depth == 1 => return true,
                _ => {}
            }
        }
        false
    }

    fn open_subscript(&mut self) {
        self.scanned.strict.insert_str(self.level.value_start, " _index(");
        self.scanned.strict.push_str(", ");
        self.at += 1;
        let inner =
            Level { takes_values: true, is_subscript: true, start: self.scanned.strict.len(), ..Level::default() };
        self.outer.push(std::mem::replace(&mut self.level, inner));
    }

    fn open(&mut self) {
        let callee = Some(self.previous()).filter(|word| is_identifier(word) && !KEYWORDS.contains(word));
        let takes_values = self.peek(0) != "(" || callee.is_some();
        let takes_counts = matches!(callee, Some("split" | "indent" | "round" | "int" | "batch" | "slice"))
            || (self.peek(0) == "[" && self.bracket_holds(":"));
        // The linter and an undo must know that this call reads the result's `headers`.
        if callee == Some("header_values") && !self.bracket_holds(",") {
            self.scanned.paths.push(Path { root: "headers".into(), keys: Vec::new(), tested: false });
        }
        self.copy(1);
        let inner = Level {
            takes_values,
            takes_counts,
            callee: callee.unwrap_or_default(),
            start: self.scanned.strict.len(),
            ..Level::default()
        };
        self.outer.push(std::mem::replace(&mut self.level, inner));
    }

    /// Keys after the bracket become a look-up that may give undefined, as they do after a variable.
    fn close(&mut self) {
        self.end_operand();
        if self.level.is_subscript && self.peek(0) == "]" {
            self.scanned.strict.push(')');
            self.scanned.is_query = false;
            self.at += 1;
        } else if self.level.callee == "file" && self.peek(1) == "." && is_identifier(self.peek(2)) {
            // Only the field that is asked for is read.
            let _ = write!(self.scanned.strict, ", '{}', {})", self.peek(2), matches!(self.peek(3), "." | "["));
            self.at += 3;
        } else {
            self.copy(1);
        }
        self.level = self.outer.pop().unwrap_or_default();
        let (start, keys) = (self.at, self.keys());
        if keys.is_empty() || matches!(self.peek(0), "[" | ".") {
            self.at = start;
        } else {
            self.scanned.is_query = false;
            let _ = write!(self.scanned.strict, "|_at({})", serde_json::to_string(&keys).unwrap_or_default());
        }
    }

    fn end_operand(&mut self) {
        if std::mem::take(&mut self.level.has_operators) {
            self.scanned.strict.push(')');
        }
        if self.level.takes_counts && self.scanned.strict.len() > self.level.start && self.peek(0) != "=" {
            self.scanned.strict.push_str("|_nearest ");
        }
    }

    /// The attribute that the coming filter reads from every item, unless it merely tests for it or has a default.
    fn attribute(&self) -> Option<&'a str> {
        let arguments: Vec<_> =
            (3..).map(|ahead| self.peek(ahead)).take_while(|token| !matches!(*token, "" | ")")).collect();
        let next_filter = (self.peek(arguments.len() + 4), self.peek(arguments.len() + 5));
        let attribute = match (self.peek(1), &arguments[..]) {
            _ if self.peek(2) != "(" || arguments.contains(&"default") => None,
            ("selectattr" | "rejectattr", [name, ",", test, ..]) if !test.contains("defined") => Some(*name),
            ("groupby", [name, ..]) if is_string(name) => Some(*name),
            ("map", _) if matches!(next_filter, ("|", "select" | "reject" | "map")) => None,
            _ => arguments.windows(3).find(|three| three[..2] == ["attribute", "="]).map(|three| three[2]),
        };
        attribute.filter(|name| is_string(name) && !name.contains(','))
    }

    fn filter(&mut self) -> Result<(), SyntaxError> {
        let name = self.peek(1);
        if !builtins::FILTERS.contains(&name) {
            return Err(SyntaxError::new(format!("unknown filter `{name}`"), did_you_mean(name, builtins::FILTERS)));
        }
        self.check_first_argument(1)?;
        self.scanned.has_filters = true;
        match name {
            _ if self.outer.iter().chain([&self.level]).any(|level| level.takes_values) => {}
            "css" | "xpath" | "jsonpath" | "select" | "selectattr" | "reject" | "rejectattr" | "map" => {
                self.scanned.is_query = true
            }
            "list" | "sort" | "unique" | "reverse" | "default" | "d" => {}
            _ => self.scanned.is_query = false,
        }
        self.scanned.strict.push_str(match name {
            "default" | "d" => "",
            // These filters test and drop undefined items, so they must be given them.
            "select" | "reject" | "map" => "|_not_null",
            "int" | "float" | "list" | "sum" | "sort" | "unique" | "selectattr" | "rejectattr" => {
                "|_not_null|_all_defined"
            }
            _ => "|_all_defined",
        });
        if let Some(attribute) = self.attribute() {
            let _ = write!(self.scanned.strict, "|_each_has({attribute})");
        }
        self.copy(2);
        Ok(())
    }

    fn test(&mut self) -> Result<(), SyntaxError> {
        let length = if self.peek(1) == "not" { 3 } else { 2 };
        let name = self.peek(length - 1);
        if !builtins::TESTS.contains(&name) {
            return Err(SyntaxError::new(format!("unknown test `is {name}`"), suggest(name, builtins::TESTS)));
        }
        self.check_first_argument(length - 1)?;
        if matches!(name, "defined" | "undefined" | "none" | "null") {
            self.refuse_no_match();
        }
        if !matches!(name, "defined" | "undefined") {
            self.scanned.strict.push_str("|_defined ");
        }
        self.copy(length);
        self.after_test = self.at;
        Ok(())
    }

    /// For the filter or test whose name is `ahead`.
    fn check_first_argument(&self, ahead: usize) -> Result<(), SyntaxError> {
        let [name, open, argument, after] = [0, 1, 2, 3].map(|offset| self.peek(ahead + offset));
        let is_literal = open == "(" && is_string(argument) && matches!(after, ")" | ",");
        if is_literal { builtins::check_argument(name, &keep_backslashes(argument)) } else { Ok(()) }
    }

    fn path(&mut self) -> Result<(), SyntaxError> {
        let (start, before) = (self.at, self.previous());
        let root = self.peek(0);
        self.at += 1;
        let mut path = Path { root: root.to_owned(), keys: self.keys(), tested: false };
        self.refuse_hyphen(&path)?;
        path.tested = self.is_tested(before);

        let keys = serde_json::to_string(&path.keys).unwrap_or_default();
        let after = self.peek(0);
        let is_used = (self.level.takes_values && !matches!(self.level.callee, "default" | "d")) || after == "[";
        let guard = if is_used && !path.tested { "|_defined" } else { "" };
        let call = if before == "-" && self.is_sign(start - 1) && after != "[" { "_number" } else { "" };
        let _ = write!(self.scanned.strict, " {call}({root}|_at({keys}){guard})");
        self.scanned.is_bare_path = start == 0 && self.at == self.tokens.len();
        self.scanned.paths.push(path);
        self.after_path = self.at;
        Ok(())
    }

    /// Whether the `-` at this position negates, as opposed to subtracting.
    fn is_sign(&self, at: usize) -> bool {
        !Scanner { tokens: self.tokens, at, ..Scanner::default() }.follows_value()
    }

    /// Takes the constant keys that come next.
    fn keys(&mut self) -> Vec<Value> {
        let mut keys = Vec::new();
        while let Some((key, length)) = self.key() {
            keys.push(key);
            self.at += length;
        }
        keys
    }

    fn is_tested(&self, before: &str) -> bool {
        let ends = |token| matches!(token, "" | ")" | "and" | "or" | "else");
        match (self.peek(0), self.peek(1), self.peek(2)) {
            ("or", ..) | ("|", "default" | "d", _) => true,
            ("is", "defined" | "undefined", _) | ("is", "not", "defined" | "undefined") => true,
            (after, ..) => matches!(before, "if" | "not") && ends(after),
        }
    }

    /// The constant key that comes next, and its length in tokens.
    fn key(&self) -> Option<(Value, usize)> {
        let index = |digits: &str| digits.parse::<i64>().ok();
        match (self.peek(0), self.peek(1), self.peek(2), self.peek(3)) {
            (".", name, after, _) if is_identifier(name) && after != "(" => Some((name.into(), 2)),
            (".", digits, ..) => Some((index(digits)?.into(), 2)),
            ("[", text, "]", _) if is_string(text) && !text.contains('\\') => Some((text[1..text.len() - 1].into(), 3)),
            ("[", digits, "]", _) => Some((index(digits)?.into(), 3)),
            ("[", "-", digits, "]") => Some(((-index(digits)?).into(), 4)),
            _ => None,
        }
    }

    /// `headers.content-type` would subtract `type`.
    fn refuse_hyphen(&self, path: &Path) -> Result<(), SyntaxError> {
        let joined = self.tokens[self.at..].chunks_exact(2).take_while(|pair| {
            pair[0].text == "-" && is_identifier(pair[1].text) && !pair[0].spaced && !pair[1].spaced
        });
        let rest: String = joined.flatten().map(|token| token.text).collect();
        match path.keys.last().and_then(Value::as_str) {
            Some(last) if !rest.is_empty() && self.previous() != "]" => {
                let (parent, whole) = (path.spell(path.keys.len() - 1), path.spell(path.keys.len()));
                let help = format!("write `{parent}['{last}{rest}']`; to subtract, put spaces around the `-`");
                Err(SyntaxError::new(format!("`{whole}{rest}` reads as a subtraction"), help))
            }
            _ => Ok(()),
        }
    }
}
