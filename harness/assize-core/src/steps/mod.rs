//! The steps that act by themselves. Each kind has its own module, and is listed in [`KINDS`].

pub mod call;
pub mod capture;
pub mod chat;
mod copy;
pub mod gateway;
pub mod http;
mod kind;
mod limit;
mod listen;
pub mod mcp;
mod run;
pub mod serve;
mod session;
mod sh;
mod simulate;
mod sleep;
mod sql;
pub mod sse;
mod transcript;
mod write;

use std::sync::Arc;

use assize_base::sys;
use assize_base::text::{self, MIB};

pub use self::http::Client;
pub use self::kind::{DEFAULT_TIMEOUT, Execution, Operation, Outcome, StepKind, Word};
pub use self::limit::Limit;
pub use self::session::{Session, State};
use crate::engine::Frame;
use crate::expr::{self, Fields, Scope};
use crate::fault::{self, Fault};
use crate::model::{Defaults, Payload, Variables};
use crate::record::StepRecord;
use crate::secrets::Clip;

pub const KINDS: &[StepKind] = &[
    run::KIND,
    sh::KIND,
    http::step::KIND,
    sql::KIND,
    chat::step::KIND,
    simulate::KIND,
    mcp::KIND,
    serve::KIND,
    serve::stop::KIND,
    transcript::KIND,
    listen::KIND,
    gateway::KIND,
    write::KIND,
    copy::KIND,
    sleep::KIND,
    call::KIND,
];

/// The key of each kind of step that acts.
pub fn step_kinds() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.key.name)
}

/// The names in the result of any kind of step.
pub fn all_fields() -> impl Iterator<Item = &'static str> {
    KINDS.iter().flat_map(|kind| kind.fields).copied().chain(["model_calls"])
}

/// Learns the secrets among headers or environment variables.
pub fn learn_headers(headers: &Variables, scope: &Scope) {
    for (name, value) in headers {
        if let Some(Ok(value)) = value.as_ref().map(|value| value.text(scope)) {
            scope.host.secrets.learn_header(name, &value);
        }
    }
}

/// What a step works with.
pub struct Context<'a> {
    pub scope: &'a Scope,
    pub defaults: &'a Defaults,
    pub frame: &'a Frame,
    pub session: &'a Session,
    pub client: &'a Client,
    pub limit: Limit<'a>,
    pub is_undo: bool,
    /// Whether the step is in a branch of `parallel`.
    pub is_parallel: bool,
}

impl Context<'_> {
    /// How many bytes of a stream are kept for checks.
    fn output_limit(&self) -> usize {
        usize::try_from(self.scope.host.project.settings.limits.output_mib.saturating_mul(MIB)).unwrap_or(usize::MAX)
    }

    fn recorded_limit(&self) -> usize {
        self.scope.host.project.settings.limits.recorded_kib.saturating_mul(1024)
    }

    pub fn clip(&self, text: &str) -> Clip {
        let secrets = &self.scope.host.secrets;
        let clip = Clip::of(text, self.recorded_limit(), secrets);
        if self.frame.is_judged { clip.for_a_judge(text, secrets) } else { clip }
    }

    fn payload(&self, payload: &Payload) -> Result<Vec<u8>, Fault> {
        payload.bytes(self.scope)
    }
}

impl Payload {
    fn bytes(&self, scope: &Scope) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Text(text) => Ok(expr::bytes_of(&text.value(scope)?)),
            Self::File(path) => read_file(&path.text(scope)?, scope),
        }
    }
}

/// Reads a file that a step sends. `path` is relative to the step's folder.
fn read_file(path: &str, scope: &Scope) -> Result<Vec<u8>, Fault> {
    let path = scope.cwd()?.join(path);
    let limit = scope.host.project.settings.limits.file_mib;
    sys::refuse_pipe(&path)
        .map_err(Into::into)
        .and_then(|()| text::read_bytes(&path, limit))
        .map_err(|error| fault::environment(format!("can't read {}: {error}", path.display())))
}

/// What a step tells of itself, also when it fails halfway. Nothing in it is masked yet.
#[derive(Default)]
pub struct Report {
    /// The record's numbers. Its texts are the fields below, which are masked when the case ends.
    pub record: StepRecord,
    pub action: Clip,
    pub input: Option<Clip>,
    pub outputs: Vec<(&'static str, Clip)>,
    /// What else a judge needs to know, such as the system prompt.
    pub details: Vec<(&'static str, Clip)>,
    /// Whether the outside world may have changed, so that an undo is owed.
    pub started: bool,
    pub implied: Option<Implied>,
    /// What a step that was stopped had told by then. It isn't checked, but an undo may need what can be saved of it.
    pub partial: Option<Arc<dyn Fields>>,
    /// Called if the step passes, for a change that a retry must not see.
    pub on_pass: Option<Box<dyn FnOnce() + Send + Sync>>,
    /// Added to the case's warnings if the step passes.
    pub warning: Option<String>,
    /// Gives a shell command that repeats the step. It is only called for a step that fails.
    pub repeat: Option<Box<dyn FnOnce() -> String + Send + Sync>>,
}

/// The check that holds unless `expect` has one of the `keys`.
pub struct Implied {
    pub keys: &'static [&'static str],
    pub expected: &'static str,
    /// The actual value if the check fails, and `None` if it holds.
    pub actual: Option<String>,
}
