//! Splits an expression into tokens.

use super::{SyntaxError, operators};

/// Keeps the parser's recursion far from the end of the stack.
const MOST_TOKENS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    /// Whether white space comes before it.
    pub spaced: bool,
}

/// The tokens as slices of `text`. `None` if it has an unclosed string or too many tokens.
pub fn tokens(text: &str) -> Option<Vec<&str>> {
    Some(tokenize(text).ok()?.iter().map(|token| token.text).collect())
}

pub fn tokenize(text: &str) -> Result<Vec<Token<'_>>, SyntaxError> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.trim_start().chars().next() {
        let spaced = !rest.starts_with(first);
        rest = rest.trim_start();
        let length = match first {
            '\'' | '"' => string_length(rest)
                .ok_or_else(|| SyntaxError::new(format!("a string in `{text}` has no closing quote"), None))?,
            _ if is_word_character(first) => word_length(rest),
            _ if rest.get(..2).is_some_and(operators::is_operator) => 2,
            _ => first.len_utf8(),
        };
        tokens.push(Token { text: &rest[..length], spaced });
        rest = &rest[length..];
        if tokens.len() > MOST_TOKENS {
            return Err(SyntaxError::new(format!("the expression has more than {MOST_TOKENS} parts"), None));
        }
    }
    Ok(tokens)
}

/// The sign in `1e-3` belongs to the number.
fn word_length(text: &str) -> usize {
    let length = text.find(|c| !is_word_character(c)).unwrap_or(text.len());
    let is_mantissa = text[..length].strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<u128>().is_ok());
    if is_mantissa && text[length..].starts_with(['+', '-']) { length + 1 } else { length }
}

/// The length of the string literal at the start of `text`, with its quotes.
pub fn string_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    while *bytes.get(at)? != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

pub fn is_string(token: &str) -> bool {
    token.starts_with(['\'', '"'])
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_word_character)
}

pub fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
