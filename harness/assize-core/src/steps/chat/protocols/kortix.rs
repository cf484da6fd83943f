//! Kortix's protocol: a form starts a run of the agent, and a stream tells what it does.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use serde_json::Value as Json;
use url::form_urlencoded;

use super::{Definition, Protocol};
use crate::fault::Fault;
use crate::load::Reader;
use crate::load::keys::Keys;
use crate::record::{Cause, Status, Usage};
use crate::steps::chat::Exchange;
use crate::steps::chat::endpoint::{Auth, Endpoint, KeyHeader};
use crate::steps::chat::input::Input;
use crate::steps::chat::turn::{ToolCall, Turn, result_in, to_a_microsecond, usage_in};
use crate::steps::chat::wire::{AgentClient, Decoder, EventKind, items, json_of, parse_nested, reported, text_of};
use crate::steps::{Report, http, sse};
use crate::yaml::Node;

pub const PROTOCOL: Definition = Definition { name: "kortix", keys: &[Endpoint::KEYS], load };

const FORM: &str = "application/x-www-form-urlencoded";

/// Kortix tells its agents to say everything to the user through these tools, in the argument `text`.
const MESSAGE_TOOLS: [&str; 2] = ["ask", "complete"];

#[derive(Debug)]
struct Kortix(Endpoint);

fn load(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Box<dyn Protocol>> {
    Some(Box::new(Kortix(Endpoint::read_keys(reader, node)?)))
}

impl Protocol for Kortix {
    fn send<'a>(&'a self, exchange: Exchange<'a, '_>) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(run(&self.0, exchange))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.0)
    }

    fn refuses(&self, _: &str) -> Option<&'static str> {
        Some("Kortix keeps the history itself, and is only sent text")
    }
}

/// Kortix takes an API key, `pk_...:sk_...`, only in `x-api-key`, and a session's JWT only as a bearer token. A key of
/// neither form belongs to another server with this protocol, which may look in either header.
fn key_headers(key: &str) -> &'static [KeyHeader] {
    if key.contains(':') {
        &[KeyHeader::XApiKey]
    } else if key.split('.').count() == 3 {
        &[KeyHeader::Bearer]
    } else {
        &[KeyHeader::XApiKey, KeyHeader::Bearer]
    }
}

async fn run(endpoint: &Endpoint, exchange: Exchange<'_, '_>) -> Result<(), Fault> {
    let Exchange { context, input, conversation, turn, report, .. } = exchange;
    let (client, thread) = (&endpoint.client(&Auth { key_headers, headers: &[] }, context)?, &mut conversation.id);
    let request = client.request(&["agent", "start"], Some((FORM, form(input, client, thread.as_deref()))), false);
    turn.start();
    let Some(response) = client.open(request, turn, report).await? else { return Ok(()) };
    let read_ids = |json: &Json| {
        let id = |name| id_in(&json[name]).ok_or_else(|| format!("the answer to /agent/start has no `{name}`"));
        Ok((id("agent_run_id")?, id("thread_id").or_else(|cause| thread.clone().ok_or(cause))?))
    };
    let (run, thread_id) = client.whole(response, report, read_ids).await?;
    *thread = Some(thread_id);

    // The stream's URL is only valid for this run, so the command that repeats the step is the start request.
    let (repeat, mut events) = (report.repeat.take(), Events::default());
    let read = match client.open(client.request(&["agent-run", &run, "stream"], None, true), turn, report).await {
        Ok(Some(response)) => client.stream(response, &mut events, turn, report).await,
        other => other.map(drop),
    };
    report.repeat = repeat;
    events.add_to(turn);
    if read.as_ref().is_err_and(|fault| fault.cause == Some(Cause::TimedOut) || fault.status == Status::Cancelled) {
        stop(client, &run).await;
    }
    read
}

fn form(input: &Input, client: &AgentClient<'_>, thread: Option<&str>) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("prompt", &input.message);
    form.extend_pairs(input.model.iter().map(|model| ("model_name", model)));
    form.extend_pairs(thread.map(|thread| ("thread_id", thread)));
    for (name, value) in client.options.iter().filter(|(_, value)| !value.is_null()) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        client.context.scope.host.secrets.learn_named(name, &text);
        form.append_pair(name, &text);
    }
    form.finish()
}

/// Hanging up doesn't end the run on the server, where it would go on spending. The step has failed already, so the
/// answer changes nothing.
async fn stop(client: &AgentClient<'_>, run: &str) {
    let request = client.request(&["agent-run", run, "stop"], Some((FORM, String::new())), false);
    let _ = http::transmit(request, &client.context.for_cancelling(), &mut Report::default()).await;
}

fn id_in(json: &Json) -> Option<String> {
    match json {
        Json::String(id) if !id.is_empty() => Some(id.clone()),
        Json::Number(id) => Some(id.to_string()),
        _ => None,
    }
}

#[derive(Default)]
struct Events {
    messages: Vec<String>,
    /// The chunks of the message being written. Its complete form, if that comes, takes their place.
    draft: String,
    calls: Vec<Call>,
    /// From each call's id to its position in `calls`.
    places: HashMap<String, usize>,
    /// The position in `calls` of the first call after which no other event has come.
    unfollowed: usize,
    usage: Option<Usage>,
    is_completed: bool,
    /// Why the model's latest response ended, if it was cut or filtered.
    early_reason: Option<String>,
}

#[derive(Default)]
struct Call {
    name: String,
    arguments: Option<Json>,
    /// Some servers send the arguments in pieces instead.
    pieces: String,
    result: Option<Json>,
    began: f64,
    /// When its result came.
    answered: Option<f64>,
    /// When the next event came. It counts as the call's end if the agent sends no results.
    followed: Option<f64>,
}

impl Events {
    fn call(&mut self, json: &Json, ms: f64) {
        let name = [&json["tool_name"], &json["function_name"], &json["name"], &json["function"]["name"]];
        let name = name.into_iter().find_map(Json::as_str).unwrap_or_default();
        let arguments = [&json["input"], &json["arguments"], &json["function"]["arguments"]];
        let arguments = arguments.into_iter().find(|given| !given.is_null()).map(parse_nested);
        let id = id_in(&json["tool_call_id"]).or_else(|| id_in(&json["id"]));
        let place = id.map_or(self.calls.len(), |id| *self.places.entry(id).or_insert(self.calls.len()));
        if place == self.calls.len() {
            self.calls.push(Call { began: ms, ..Call::default() });
        }
        // A call is announced again and again while its arguments grow.
        let call = &mut self.calls[place];
        if !name.is_empty() {
            call.name = name.to_owned();
        }
        call.arguments = arguments.or(call.arguments.take());
        call.pieces.push_str(text_of(&json["arguments_delta"]));
    }

    fn answer(&mut self, json: &Json, content: &Json, metadata: &Json, ms: f64) {
        let name = json["tool_name"].as_str().or(metadata["function_name"].as_str());
        let is_waiting = |call: &Call| call.answered.is_none() && name.is_none_or(|name| name == call.name);
        let id = id_in(&json["tool_call_id"]).or_else(|| id_in(&metadata["tool_call_id"]));
        let place = id.and_then(|id| self.places.get(&id).copied()).or_else(|| self.calls.iter().position(is_waiting));
        let Some(call) = place.map(|place| &mut self.calls[place]) else { return };
        call.answered.get_or_insert(ms);
        // The content is either the result, or the message that hands it to the model.
        let told = if content.get("role").is_some() { &content["content"] } else { &json["content"] };
        let places = [told, &metadata["result"], &json["result"], &json["output"], &json["error"]];
        if let Some(result) = places.into_iter().find(|result| !result.is_null()) {
            call.result = Some(result.as_str().map_or_else(|| result.clone(), result_in));
        }
    }

    fn assistant(&mut self, json: &Json, content: &Json, metadata: &Json, ms: f64) {
        // Only a message has a role or content of its own; any other JSON is what the agent said.
        let is_message = content.get("content").is_some() || content.get("role").is_some();
        let text = text_of(if is_message { &content["content"] } else { &json["content"] });
        if metadata["stream_status"] == "complete" {
            let draft = std::mem::take(&mut self.draft);
            self.messages.push(if text.is_empty() { draft } else { text.to_owned() });
        } else {
            self.draft.push_str(text);
        }
        for call in items(metadata.get("tool_calls").unwrap_or(&content["tool_calls"])) {
            self.call(call, ms);
        }
    }

    fn add_to(self, turn: &mut Turn) {
        let mut messages = self.messages;
        messages.push(self.draft);
        for call in self.calls.into_iter().filter(|call| !call.name.is_empty()) {
            let joined = || serde_json::from_str(&call.pieces).ok();
            let arguments = call.arguments.clone().filter(Json::is_object).or_else(joined).or(call.arguments);
            if MESSAGE_TOOLS.contains(&call.name.as_str()) {
                messages.extend(arguments.iter().filter_map(|arguments| arguments["text"].as_str().map(str::to_owned)));
            }
            let ms = call.answered.or(call.followed).map(|ended| to_a_microsecond(ended - call.began));
            turn.tools.push(ToolCall { name: call.name, arguments, ms, result: call.result });
        }
        messages.retain(|message| !message.is_empty());
        // A model often writes its answer both as text and in the call.
        messages.dedup();
        turn.reply = messages.join("\n");
        turn.add_usage(self.usage);
        if self.is_completed {
            turn.finish_reason = Some(self.early_reason.clone().unwrap_or_else(|| "completed".into()));
            turn.note_response(self.early_reason, !turn.reply.trim().is_empty());
        }
    }
}

impl Decoder for Events {
    fn end(&self) -> &'static str {
        "a final `status`"
    }

    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String> {
        if event.name == "ping" {
            return Ok(EventKind::Ping);
        }
        let json = json_of(event)?;
        let (kind, metadata) = (json["type"].as_str().unwrap_or(&event.name), parse_nested(&json["metadata"]));
        if kind == "ping" {
            return Ok(EventKind::Ping);
        }
        if items(&metadata["tool_calls"]).is_empty() {
            let from = std::mem::replace(&mut self.unfollowed, self.calls.len());
            for call in &mut self.calls[from..] {
                call.followed = Some(ms);
            }
        }
        let content = parse_nested(&json["content"]);
        if let Some(more) = usage_in(&json["usage"]).or_else(|| usage_in(&content["usage"])) {
            self.usage.get_or_insert_default().add(more);
        }
        // The statuses in capitals are the server's control signals, which may arrive in place of the others.
        match (kind, text_of(&json["status"])) {
            ("status", "completed" | "END_STREAM") => {
                self.is_completed = true;
                return Ok(EventKind::End);
            }
            ("status", status @ ("stopped" | "STOP")) => {
                let why = json["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
                return Err(format!("the agent's run was stopped before its end{why} (status `{status}`)"));
            }
            ("status", status @ ("failed" | "error" | "ERROR")) => {
                return Err(format!("{} (status `{status}`)", reported(&json)));
            }
            ("status", _) if content["status_type"] == "finish" => {
                let reason = content["finish_reason"].as_str();
                self.early_reason =
                    reason.filter(|reason| matches!(*reason, "length" | "content_filter")).map(str::to_owned);
            }
            ("tool_call", _) => self.call(&json, ms),
            ("tool" | "tool_result", _) => self.answer(&json, &content, &metadata, ms),
            ("assistant", _) => self.assistant(&json, &content, &metadata, ms),
            _ => {}
        }
        Ok(EventKind::Chunk)
    }
}
