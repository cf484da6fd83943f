//! The ways to reach a model. Each turns a question into text, and leaves reading it to the caller.

mod anthropic;
mod command;
mod http;
mod openai;
mod process;
mod truncation;

use assize_base::backoff::Backoff;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::prompt::Question;
use crate::settings::Settings;
use crate::setup::Setup;
use crate::tokens::Tokens;

/// No real reply comes near this, so more is a fault and is not read into memory.
const MAX_REPLY_BYTES: usize = 4 << 20;

const CUT_OFF: &str = "the reply was cut off at the token limit (judge.max_tokens)";

pub(crate) const NAMES: [&str; 3] = ["anthropic", "openai", "command"];

pub(crate) enum Backend {
    Http(http::Api),
    Command(command::Program),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum KeySource<'a> {
    /// `judge.api_key`, or else the provider's variable.
    Usual,
    Variable(&'a str),
    None,
}

#[derive(Debug)]
pub(crate) struct Reply {
    /// An error here is a reply that came but can't be used, which is worth asking for once more.
    pub text: Result<String, String>,
    pub tokens: Tokens,
}

impl Backend {
    /// The back end that the settings name; Anthropic's if they name none.
    pub fn new(settings: &Settings, key: KeySource<'_>, setup: &Setup) -> Result<Self, String> {
        if settings.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return Err("judge.temperature must be between 0 and 2".to_owned());
        }
        let protocol = match settings.backend.as_deref() {
            Some("command") => return command::Program::new(settings, setup).map(Self::Command),
            Some("openai") => &openai::PROTOCOL,
            Some("anthropic") | None => &anthropic::PROTOCOL,
            Some(other) => return Err(format!("`{other}` is no model back end: expected {}", NAMES.join(", "))),
        };
        http::Api::new(protocol, settings, key, setup).map(Self::Http)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Http(api) => api.protocol.name,
            Self::Command(_) => "command",
        }
    }

    pub fn model(&self) -> Option<String> {
        match self {
            Self::Http(api) => Some(api.model.clone()),
            Self::Command(program) => program.model.clone(),
        }
    }

    /// Everything besides the prompt that can change the reply.
    pub fn identity(&self, question: &Question) -> Value {
        match self {
            Self::Http(api) => api.identity(),
            Self::Command(program) => program.identity(question),
        }
    }

    /// Each temporary failure, such as a rate limit, uses up one of the retries in `backoff`.
    /// The future is boxed, or each crate that asks a model would compile the backends again.
    pub fn complete<'a>(
        &'a self,
        question: &'a Question,
        backoff: &'a mut Backoff,
    ) -> BoxFuture<'a, Result<Reply, String>> {
        match self {
            Self::Http(api) => Box::pin(api.complete(question, backoff)),
            Self::Command(program) => Box::pin(program.complete(question)),
        }
    }
}
