//! An agent that is a bare model. A turn asks it, runs the tools that it calls, and asks again.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json, json};

use super::Exchange;
use super::endpoint::{Auth, Endpoint};
use super::input::Input;
use super::protocols::Protocol;
use super::tool::Tool;
use super::toolbox::{Results, Tools};
use super::turn::{ToolCall, Turn, to_a_microsecond};
use super::wire::Decoder;
use crate::cassette::Ignored;
use crate::expr::Template;
use crate::fault::Fault;
use crate::load::Reader;
use crate::load::keys::{Key, Keys, keys};
use crate::record::Usage;
use crate::yaml::Node;

pub const KEYS: &[&[Key]] = &[Endpoint::KEYS, Tools::KEYS, ModelKeys::KEYS];

keys! {
    struct ModelKeys in "an agent with this protocol" {
        /// The system prompt.
        system: Option<Template>,
        /// Asks for a stream; true by default.
        stream: bool = true,
        /// Regular expressions for the parts of a request that may differ from the recorded one.
        ignore: Ignored = Ignored::default(),
    }
}

/// What differs between the models' APIs. A value of the type puts one response together, and does no I/O.
pub trait ModelApi: Decoder {
    fn path(&self) -> &'static [&'static str];
    fn auth(&self) -> Auth;
    fn tool(&self, name: &str, description: String, parameters: Json) -> Json;
    fn user_message(&self, input: &Input) -> Json;
    /// Adds the conversation to `body`, and whatever else this API needs.
    fn fill_request(&self, body: &mut Map<String, Json>, system: Option<&str>, messages: &[Json]);
    /// Takes a response that wasn't streamed.
    fn read_whole(&mut self, response: &Json, ms: f64) -> Result<(), String>;
    fn completion(&self) -> Completion;
    /// The messages that put this response in the history. `results` has each call that the server doesn't run itself.
    fn history(self: Box<Self>, results: Vec<(&Call, String)>) -> Vec<Json>;
}

/// One response of a model, in no particular protocol.
pub struct Completion {
    pub text: String,
    pub calls: Vec<Call>,
    pub usage: Option<Usage>,
    pub finish_reason: Option<String>,
    pub ending: Ending,
    /// Fields that the turn's later requests must have.
    pub next_request: Map<String, Json>,
}

impl Completion {
    pub fn lacks_announced_calls(&self) -> bool {
        self.calls.is_empty() && self.finish_reason.as_deref().is_some_and(announces_calls)
    }
}

#[derive(PartialEq)]
pub enum Ending {
    Finished,
    /// The model goes on when it gets its own message back.
    Paused,
    /// It was cut, filtered or refused, for this reason.
    Early(String),
}

impl Ending {
    /// Servers have many words for an early end and few for an ordinary one, so an unknown word counts as early.
    pub fn of(finish_reason: Option<&str>) -> Self {
        #[rustfmt::skip]
        const ORDINARY: &[&str] = &[
            "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed",
        ];
        match finish_reason {
            Some(reason) if !ORDINARY.contains(&reason.to_lowercase().as_str()) && !announces_calls(reason) => {
                Self::Early(reason.to_owned())
            }
            _ => Self::Finished,
        }
    }
}

fn announces_calls(finish_reason: &str) -> bool {
    ["tool_calls", "tool_call", "tool_use", "function_call"].contains(&finish_reason.to_lowercase().as_str())
}

#[derive(Clone, Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// JSON, once all its fragments are in.
    pub arguments: String,
    /// When its first and its last fragment came.
    pub span: (f64, f64),
    /// Whether the provider runs the tool itself, so that the call wants no result from us.
    pub runs_on_server: bool,
    /// What the provider or the agent tells of the result of a call that it ran itself.
    pub result: Option<Json>,
}

impl Call {
    pub fn parsed(&self) -> serde_json::Result<Json> {
        if self.arguments.trim().is_empty() { Ok(json!({})) } else { serde_json::from_str(&self.arguments) }
    }

    /// For checks: long numbers keep their digits, and a repeated key is marked.
    pub fn parsed_exactly(&self) -> serde_json::Result<Json> {
        crate::expr::parse_exact_json(&self.arguments).or_else(|_| self.parsed())
    }

    /// Arguments that aren't JSON stay text.
    pub fn for_checks(&self) -> ToolCall {
        ToolCall {
            name: self.name.clone(),
            arguments: Some(self.parsed_exactly().unwrap_or_else(|_| self.arguments.as_str().into())),
            ms: Some(to_a_microsecond(self.span.1 - self.span.0)),
            result: self.result.clone(),
        }
    }
}

#[derive(Debug)]
struct Model {
    endpoint: Endpoint,
    keys: ModelKeys,
    tools: Tools,
    new_api: fn() -> Box<dyn ModelApi>,
}

pub fn load<A: ModelApi + Default + 'static>(
    reader: &mut Reader<'_, '_, '_>,
    node: &Node<'_>,
) -> Option<Box<dyn Protocol>> {
    let (endpoint, keys) = (Endpoint::read_keys(reader, node), ModelKeys::read_keys(reader, node));
    let tools = Tools::read_keys(reader, node);
    reader.required(node, "model", ModelKeys::WHAT)?;
    Some(Box::new(Model { endpoint: endpoint?, keys: keys?, tools: tools?, new_api: || Box::<A>::default() }))
}

impl Protocol for Model {
    fn send<'a>(&'a self, exchange: Exchange<'a, '_>) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(self.rounds(exchange))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.endpoint)
    }

    fn tools(&self) -> &[Tool] {
        &self.tools.own
    }
}

impl Model {
    async fn rounds(&self, mut exchange: Exchange<'_, '_>) -> Result<(), Fault> {
        let (context, input, api) = (exchange.context, exchange.input, (self.new_api)());
        let mut client = self.endpoint.client(&api.auth(), context)?;
        client.ignored.clone_from(&self.keys.ignore);
        let system = self.keys.system.as_ref().map(|system| system.text(context.scope)).transpose()?;
        exchange.turn.system.clone_from(&system);
        let mut fields = client.options.clone();
        let toolbox = self.tools.open(fields.remove("tools").unwrap_or_default(), context, exchange.report).await?;
        fields.extend([("model".into(), json!(input.model)), ("stream".into(), self.keys.stream.into())]);
        let tools = toolbox.written(|name, description, parameters| api.tool(name, description, parameters));
        if !tools.is_empty() {
            fields.insert("tools".into(), tools.into());
        }
        exchange.conversation.messages.push(api.user_message(input));

        let mut is_paused = false;
        for round in 0..self.tools.max_rounds.0 {
            let Exchange { conversation, turn, report, .. } = &mut exchange;
            let mut body = fields.clone();
            api.fill_request(&mut body, system.as_deref(), &conversation.messages);
            body.retain(|_, value| !value.is_null());
            let request =
                client.request(api.path(), Some(("application/json", Json::from(body).to_string())), self.keys.stream);
            if round == 0 {
                turn.start();
            }
            let Some(response) = client.open(request, turn, report).await? else { return Ok(()) };
            let mut decoder = (self.new_api)();
            let read = if self.keys.stream {
                client.stream(response, &mut *decoder, turn, report).await
            } else {
                let read = client.whole(response, report, |json| decoder.read_whole(json, turn.now())).await;
                read.inspect(|()| turn.arrivals.push(turn.now()))
            };
            let (completion, first_call) = (decoder.completion(), turn.tools.len());
            completion.add_to(turn);
            read?;

            let calls: Vec<_> =
                (first_call..).zip(&completion.calls).filter(|(_, call)| !call.runs_on_server).collect();
            let early_reason = match (&completion.ending, &completion.finish_reason) {
                (Ending::Early(reason), _) => Some(reason.clone()),
                (_, Some(reason)) if completion.lacks_announced_calls() => Some(reason.clone()),
                _ => None,
            };
            // A call that the token limit cut in two is a missing answer, and not a mistake of the model's.
            let has_cut_call = early_reason.is_some() && calls.iter().any(|(_, call)| call.parsed().is_err());
            turn.note_response(early_reason, !completion.text.trim().is_empty() && !has_cut_call);

            let results = if has_cut_call {
                Results::not_run(calls.iter().map(|(_, call)| *call))
            } else {
                toolbox.run(&calls, &mut exchange).await?
            };
            exchange.conversation.messages.extend(decoder.history(results.texts));
            is_paused = completion.ending == Ending::Paused;
            if !results.is_complete || (calls.is_empty() && !is_paused) {
                return Ok(());
            }
            fields.extend(completion.next_request);
        }
        Err(self.tools.out_of_rounds(if is_paused { "is still paused" } else { "still calls tools" }))
    }
}

impl Completion {
    fn add_to(&self, turn: &mut Turn) {
        turn.say_after(turn.tools.len(), &self.text);
        turn.add_usage(self.usage);
        turn.finish_reason.clone_from(&self.finish_reason);
        turn.tools.extend(self.calls.iter().map(Call::for_checks));
    }
}
