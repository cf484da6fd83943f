//! Text and data with `${...}` in them.

use std::sync::Arc;

use minijinja::Value;
use serde_json::Value as Json;

use super::size::{Size, Unusable};
use super::token::string_length;
use super::value::{Ambiguous, to_exact_text, to_sent_json};
use super::{EvalError, EvalErrorKind, Expr, Scope, SyntaxError, from_json, json_text, number, object, to_texts};
use crate::source::Place;

/// A stretch of a template: text, or an expression as its source or once compiled.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece<E> {
    Text(String),
    Expr(E),
}

/// Lifts each `${...}` out of `text`.
pub fn split_pieces(text: &str) -> Result<Vec<Piece<&str>>, SyntaxError> {
    let mut pieces = Vec::with_capacity(1);
    let (mut literal, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            literal.extend([before, "${"]);
            rest = after;
            continue;
        }
        let length = expression_length(after).ok_or_else(|| {
            SyntaxError::new("a `${` has no closing `}`", "write `$${` for a literal `${`".to_owned())
        })?;
        literal.push_str(before);
        pieces.extend((!literal.is_empty()).then(|| Piece::Text(std::mem::take(&mut literal))));
        pieces.push(Piece::Expr(&after[..length]));
        rest = &after[length + 1..];
    }
    literal.push_str(rest);
    pieces.extend((!literal.is_empty()).then_some(Piece::Text(literal)));
    Ok(pieces)
}

/// Up to the `}` that closes the expression, past those in its strings and maps.
fn expression_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (0, 0);
    loop {
        match text.as_bytes().get(at)? {
            b'\'' | b'"' => at += string_length(&text[at..])? - 1,
            b'{' => depth += 1,
            b'}' if depth == 0 => return Some(at),
            b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

#[derive(Clone, Debug)]
pub struct Template {
    pub pieces: Arc<[Piece<Expr>]>,
    pub place: Place,
}

impl Template {
    /// The text, if nothing is substituted in it.
    pub fn literal(&self) -> Option<&str> {
        match &*self.pieces {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.pieces.iter().filter_map(|piece| if let Piece::Expr(expr) = piece { Some(expr) } else { None })
    }

    pub fn text(&self, scope: &Scope) -> Result<String, EvalError> {
        self.pieces.iter().try_fold(String::new(), |text, piece| match piece {
            Piece::Text(literal) => Ok(text + literal),
            Piece::Expr(expr) => {
                let part = to_exact_text(&expr.value(scope)?).map_err(|reason| expr.invalid(&reason))?;
                let limit = Size::limit_of(&scope.host.project);
                limit.allow(text.len() + part.len()).map_err(|reason| expr.invalid(&reason))?;
                Ok(text + &part)
            }
        })
    }

    /// Exactly one `${...}` keeps its value's type.
    pub fn value(&self, scope: &Scope) -> Result<Value, EvalError> {
        match &*self.pieces {
            [Piece::Expr(expr)] => expr.value(scope),
            _ => self.text(scope).map(Value::from),
        }
    }

    pub fn text_unless_null(&self, scope: &Scope) -> Result<Option<String>, EvalError> {
        let value = self.value(scope)?;
        (!value.is_none()).then(|| super::to_exact_text(&value).map_err(|cause| self.invalid(cause))).transpose()
    }

    /// As the user wrote it, for when it can't be rendered.
    pub fn written(&self) -> String {
        self.pieces.iter().fold(String::new(), |text, piece| match piece {
            Piece::Text(literal) => text + literal,
            Piece::Expr(expr) => text + "${" + expr.text() + "}",
        })
    }

    pub fn invalid(&self, message: impl Into<String>) -> EvalError {
        EvalError { kind: EvalErrorKind::Invalid, message: message.into(), place: self.place.clone() }
    }
}

/// Data whose strings are templates.
#[derive(Clone, Debug)]
pub enum Tree {
    /// A number, a boolean or null, and how it was written.
    Typed(Json, Box<str>),
    Text(Template),
    List(Vec<Tree>),
    Map(Vec<(Template, Tree)>),
}

impl Tree {
    /// The value of a map's key that is written without a template.
    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(name, _)| name.literal() == Some(key)).map(|(_, value)| value)
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Typed(..) => Vec::new(),
            Self::Text(template) => template.expressions().collect(),
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(entries) => {
                entries.iter().flat_map(|(key, value)| key.expressions().chain(value.expressions())).collect()
            }
        }
    }

    pub fn value(&self, scope: &Scope) -> Result<Value, EvalError> {
        let value = self.build(scope)?;
        // A list can double the size of a variable, and a few dozen such lists would fill any memory.
        if matches!(self, Self::List(_) | Self::Map(_))
            && let Err(Unusable::Because(reason)) = Size::limit_of(&scope.host.project).measure(&value)
            && let Some(expr) = self.expressions().first()
        {
            return Err(expr.invalid(&reason));
        }
        Ok(value)
    }

    fn build(&self, scope: &Scope) -> Result<Value, EvalError> {
        match self {
            Self::Typed(json, written) => Ok(number::as_written(written).unwrap_or_else(|| from_json(json))),
            Self::Text(template) => template.value(scope),
            Self::List(items) => {
                items.iter().map(|item| item.build(scope)).collect::<Result<Vec<_>, _>>().map(Value::from)
            }
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.text(scope)?, value.build(scope)?)));
                entries.collect::<Result<Vec<_>, _>>().map(object)
            }
        }
    }

    /// A number that serde_json can't hold becomes text.
    pub fn json(&self, scope: &Scope) -> Result<Json, EvalError> {
        self.readable_value(scope).map(|value| to_sent_json(&value))
    }

    /// Fails if the value holds JSON that is malformed or repeats a key, as a received request may.
    fn readable_value(&self, scope: &Scope) -> Result<Value, EvalError> {
        let value = self.value(scope)?;
        if let Err(reason) = Ambiguous::refuse_anywhere(&value)
            && let Some(expr) = self.expressions().first()
        {
            return Err(expr.invalid(&reason));
        }
        Ok(value)
    }

    /// For where text is required: `1.10` stays `1.10`. A list gives one text for each item.
    pub fn texts(&self, scope: &Scope) -> Result<Vec<String>, EvalError> {
        match self {
            Self::Typed(_, written) => Ok(vec![written.to_string()]),
            Self::List(items) => {
                items.iter().map(|item| item.texts(scope)).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
            }
            _ => self.value(scope).map(|value| to_texts(&value)),
        }
    }

    /// Like [`texts`](Self::texts), but null gives none however it came about.
    pub fn texts_or_none(&self, scope: &Scope) -> Result<Vec<String>, EvalError> {
        if matches!(self, Self::Typed(Json::Null, _)) { Ok(Vec::new()) } else { self.texts(scope) }
    }

    /// As JSON, with the keys in their written order.
    pub fn json_text(&self, scope: &Scope) -> Result<String, EvalError> {
        let joined = |parts: Result<Vec<String>, EvalError>| parts.map(|parts| parts.join(","));
        Ok(match self {
            Self::List(items) => format!("[{}]", joined(items.iter().map(|item| item.json_text(scope)).collect())?),
            Self::Map(entries) => {
                let field = |(key, value): &(Template, Tree)| {
                    Ok(format!("{}:{}", Json::from(key.text(scope)?), value.json_text(scope)?))
                };
                format!("{{{}}}", joined(entries.iter().map(field).collect())?)
            }
            _ => json_text(&self.readable_value(scope)?),
        })
    }
}
