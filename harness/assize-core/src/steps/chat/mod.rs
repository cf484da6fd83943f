//! The `chat` step: one turn of a conversation with an agent.

pub mod agent;
pub(super) mod arguments;
mod choice;
mod endpoint;
mod incoming;
pub(super) mod input;
pub mod load;
mod model;
mod own_steps;
mod protocols;
pub mod step;
mod tool;
mod toolbox;
pub(super) mod turn;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use assize_base::sync::lock;
use assize_base::text;
use serde_json::Value as Json;
use tokio::sync::OwnedMutexGuard;

use self::agent::{Agent, Chat};
pub use self::choice::AgentChoice;
use self::input::{Image, Input};
pub use self::model::{Completion, Ending};
use self::turn::Turn;
pub use self::turn::{ToolCall, result_in};
pub use self::wire::{items, read_response};
use super::{Context, Execution, Implied, Outcome, Report};
use crate::engine::flow::{At, Flow};
use crate::expr::{Template, Vars};
use crate::fault::{self, Fault};
use crate::record::NoAnswer;

/// What a conversation remembers. Each protocol uses its part.
#[derive(Clone, Default)]
pub struct Conversation {
    /// In the protocol's own form.
    pub messages: Vec<Json>,
    /// The server's id for it, or ours for a `custom` agent.
    pub id: Option<String>,
    /// What the steps of a `custom` agent have saved.
    pub saved: Vars,
    /// What an `ag-ui` agent shares with its client.
    state: Option<Json>,
    a2a: protocols::A2aMemory,
}

/// The conversations of one case or fixture, by agent and name.
#[derive(Default)]
pub struct Conversations(Mutex<HashMap<(usize, Option<String>), Shared>>);

impl super::State for Conversations {}

type Shared = Arc<tokio::sync::Mutex<Conversation>>;

/// A conversation during one turn. Other turns wait, and it changes only if the turn is [kept](Self::keep), so that a
/// retry or another alternative starts from the same history.
pub struct PendingTurn {
    kept: OwnedMutexGuard<Conversation>,
    pub draft: Conversation,
}

impl PendingTurn {
    /// Notes the agent and the conversation in the report.
    pub async fn begin(
        agent: &Arc<Agent>,
        name: Option<&Template>,
        context: &Context<'_>,
        report: &mut Report,
    ) -> Result<Self, Fault> {
        let name = name.map(|name| name.text(context.scope)).transpose()?;
        report.details.push(("agent", context.clip(&agent.name)));
        report.details.extend(name.as_deref().map(|name| ("conversation", context.clip(name))));
        let key = (Arc::as_ptr(agent).addr(), name);
        let shared = lock(&context.session.state::<Conversations>().0).entry(key).or_default().clone();
        let kept = context.limit.guard(shared.lock_owned()).await?;
        Ok(Self { draft: kept.clone(), kept })
    }

    pub fn keep(mut self) {
        *self.kept = self.draft;
    }
}

/// Everything that a protocol needs to hold one turn.
pub struct Exchange<'a, 'f> {
    /// Runs the steps that belong to the agent.
    pub flow: &'a mut Flow<'f>,
    pub at: At<'a>,
    pub context: &'a Context<'a>,
    pub input: &'a Input,
    pub conversation: &'a mut Conversation,
    pub turn: &'a mut Turn,
    pub report: &'a mut Report,
}

impl Agent {
    /// The model to ask for. `--model` only overrides that of an agent under test.
    pub(super) fn model(&self, is_tested: bool, context: &Context<'_>) -> Result<Option<String>, Fault> {
        let overrides = &context.scope.host.project.agents;
        let profile = self.profile(overrides);
        Ok(match &overrides.model {
            Some(given) if is_tested && !profile.pins_model => Some(given.clone()),
            _ => profile.model.as_ref().map(|model| model.text(context.scope)).transpose()?,
        })
    }

    /// Holds one turn, and puts it in the report. The turn has what came so far even if it fails.
    pub(super) async fn converse(
        &self,
        input: &Input,
        conversation: &mut Conversation,
        Execution { context, report, flow, at }: Execution<'_, '_>,
    ) -> (Turn, Result<(), Fault>) {
        let (protocol, mut turn) = (&self.profile(&context.scope.host.project.agents).protocol, Turn::new());
        // An undo runs whatever it costs.
        if let (Err(fault), false) = (context.frame.engine.budget.check(), context.is_undo) {
            // No `retry` or alternative can make up for this.
            context.frame.calls.fail(&fault);
            return (turn, Err(fault));
        }
        let mut done =
            protocol.send(Exchange { flow, at, context, input, conversation, turn: &mut turn, report }).await;
        turn.charge(input.model.as_deref().unwrap_or(&self.name), context);
        turn.end(input.model.clone(), context, report);
        turn.thread_id.clone_from(&conversation.id);
        if let Err(fault) = &mut done
            && fault.is_setback()
        {
            fault.notes.push(format!("in a turn with the agent `{}`", self.name));
        }
        (turn, done)
    }
}

async fn run(chat: &Chat, Execution { context, report, flow, at }: Execution<'_, '_>) -> Outcome {
    let agent = chat.agent.resolve(context.scope)?;
    for (key, given) in [("history", &chat.history), ("images", &chat.images)] {
        if let Some(refusal) = given.as_ref().and_then(|_| agent.refusal(key)) {
            return Err(fault::environment(refusal));
        }
    }
    let sources = chat.images.as_ref().map(|images| images.texts_or_none(context.scope)).transpose()?;
    let input = Input {
        model: agent.model(true, context)?,
        message: chat.message.text(context.scope)?,
        images: sources.into_iter().flatten().map(|source| Image::load(source, context)).collect::<Result<_, _>>()?,
    };
    let history = chat.history.as_ref().map(|history| input::history(history, context)).transpose()?;
    let mut pending = PendingTurn::begin(agent, chat.conversation.as_ref(), context, report).await?;
    report.action = context.clip(if input.message.is_empty() { "(an empty message)" } else { &input.message });
    report.input = input.besides_the_message(history.as_deref()).map(|text| context.clip(&text));
    if let Some(messages) = history {
        pending.draft = Conversation { messages, ..Conversation::default() };
    }

    let (mut turn, done) = agent.converse(&input, &mut pending.draft, Execution { context, report, flow, at }).await;
    turn.reads_unknown_arguments = arguments::reads_unknown(at, &turn.tools);
    if let Err(fault) = done {
        report.partial = Some(Arc::new(turn));
        return Err(fault);
    }
    if let Some(status) = turn.error_status() {
        report.implied = Some(Implied { keys: &["status"], expected: "2xx", actual: Some(status.to_string()) });
    } else {
        report.on_pass = Some(Box::new(|| pending.keep()));
        report_early_end(&turn, at, report);
    }
    Ok(Some(Arc::new(turn)))
}

/// A check such as `not_contains` holds for an answer that was cut or filtered away, so that is a failure or a warning
/// unless the step itself checks how the answer ended.
pub(super) fn report_early_end(turn: &Turn, at: At<'_>, report: &mut Report) {
    if let Some(cause) = &turn.model_failure
        && !at.reads("model_calls")
    {
        report.warning = Some(format!(
            "the agent's last call to its model got no answer ({cause}); if that is intended, check `model_calls`"
        ));
    }
    let Some(reason) = turn.early_reason.as_deref().map(|reason| text::shorten(reason, 100)) else { return };
    let mut paths = at.with_callers().flat_map(|step| &step.expect).flat_map(|check| check.subject.paths());
    if paths.any(|path| path.root == "finish_reason") {
        return;
    }
    if turn.no_answer == Some(NoAnswer::Incomplete) {
        let actual = Some(format!("{reason}: the answer was cut, filtered or refused before it had anything to check"));
        report.implied = Some(Implied { keys: &["finish_reason"], expected: "a complete answer", actual });
    } else {
        report.warning = Some(format!(
            "the answer was cut, filtered or refused (`{reason}`), so its checks saw only what came; if that is \
             intended, expect `finish_reason`"
        ));
    }
}
