use std::fmt::Display;

use crate::tokens::Tokens;

/// Why there is no judgement. The case becomes an `error` with this message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    tokens: Tokens,
}

impl Error {
    /// An error from a message, or from another error: `.map_err(Error::new)?`.
    pub fn new(cause: impl Display) -> Self {
        Self { message: cause.to_string(), tokens: Tokens::default() }
    }

    pub(crate) fn masked(self, mask: impl FnOnce(&str) -> String) -> Self {
        Self { message: mask(&self.message), ..self }
    }

    pub(crate) fn after_spending(self, tokens: Tokens) -> Self {
        Self { tokens, ..self }
    }
}

/// What was spent on replies that turned out to be unusable.
pub fn tokens_spent(error: &Error) -> Tokens {
    error.tokens
}
