//! Puts an AG-UI run together from its events.

use std::collections::{HashMap, HashSet};

use serde_json::{Value as Json, json};

use super::json_patch;
use crate::expr;
use crate::record::Usage;
use crate::steps::chat::model::Call;
use crate::steps::chat::turn::{Turn, result_in};
use crate::steps::chat::wire::{Decoder, EventKind, is_ping, items, json_of, reported, text_of};
use crate::steps::sse;

#[derive(Default)]
pub struct Run {
    /// The conversation, as the next run will send it.
    pub messages: Vec<Json>,
    pub state: Json,
    pub calls: Vec<Reported>,
    pub warning: Option<String>,
    /// The ids of the messages that were sent.
    sent: HashSet<String>,
    /// From the id of each message of this run to its position in `messages`.
    positions: HashMap<String, usize>,
    /// From the id of each call to its position in `calls`.
    call_positions: HashMap<String, usize>,
    /// The agent's texts, each with its message's id, and the number of calls that came before it.
    texts: Vec<(String, String, usize)>,
    usage: Option<Usage>,
    /// The type of the run's outcome, once it has finished.
    outcome: Option<String>,
}

pub struct Reported {
    pub call: Call,
    /// Its message's position in `messages`, and its own in that message; `None` once a snapshot has replaced them.
    place: Option<(usize, usize)>,
}

fn append(text: &mut Json, more: &str) {
    match text {
        Json::String(text) => text.push_str(more),
        none => *none = more.into(),
    }
}

/// A message's content is text, or a list of parts.
fn text_in(content: &Json) -> String {
    content.as_str().map_or_else(|| items(content).iter().map(|part| text_of(&part["text"])).collect(), str::to_owned)
}

impl Run {
    pub fn new(messages: Vec<Json>, state: Json) -> Self {
        let sent = messages.iter().map(|message| text_of(&message["id"]).to_owned()).collect();
        Self { messages, state, sent, ..Self::default() }
    }

    /// The outcome, if the run stopped to wait for a person.
    pub fn interruption(&self) -> Option<String> {
        self.outcome.clone().filter(|outcome| outcome != "success")
    }

    pub fn add_to(&self, turn: &mut Turn) {
        for (_, text, calls_before) in &self.texts {
            turn.say_after(turn.tools.len() + calls_before, text);
        }
        turn.add_usage(self.usage);
        turn.finish_reason.clone_from(&self.outcome);
        turn.state = Some(self.state.clone());
        turn.tools.extend(self.calls.iter().map(|reported| reported.call.for_checks()));
    }

    /// The position of the message with this id, which is added if it is new.
    fn message(&mut self, id: &str, role: &str) -> usize {
        *self.positions.entry(id.to_owned()).or_insert_with(|| {
            self.messages.push(json!({"id": id, "role": role}));
            self.messages.len() - 1
        })
    }

    fn take_text(&mut self, event: &Json) {
        // A chunk without an id continues the latest message.
        let latest = self.texts.last().map_or("", |(id, ..)| id);
        let (id, delta) = (event["messageId"].as_str().unwrap_or(latest).to_owned(), text_of(&event["delta"]));
        let position = self.message(&id, event["role"].as_str().unwrap_or("assistant"));
        append(&mut self.messages[position]["content"], delta);
        if self.messages[position]["role"] == "assistant" {
            match self.texts.iter_mut().rfind(|(known, ..)| *known == id) {
                Some((_, text, _)) => text.push_str(delta),
                None => self.texts.push((id, delta.to_owned(), self.calls.len())),
            }
        }
    }

    fn take_call(&mut self, event: &Json, ms: f64) -> Result<(), String> {
        let latest = self.calls.last().map_or("", |latest| &latest.call.id);
        let id = event["toolCallId"].as_str().unwrap_or(latest).to_owned();
        let known = self.call_positions.get(&id).copied();
        let position = match (known, event["toolCallName"].as_str()) {
            // Some models number their calls anew in each response.
            (Some(known), name) if name.is_none() || self.calls[known].call.result.is_none() => known,
            (_, Some(name)) => {
                let message = self.message(event["parentMessageId"].as_str().unwrap_or(&id), "assistant");
                let written = json!({"id": id, "type": "function", "function": {"name": name, "arguments": ""}});
                match &mut self.messages[message]["toolCalls"] {
                    Json::Array(calls) => calls.push(written),
                    none => *none = json!([written]),
                }
                let place = Some((message, items(&self.messages[message]["toolCalls"]).len() - 1));
                self.add_call(Call { id, name: name.into(), span: (ms, ms), ..Call::default() }, place)
            }
            (_, None) => return Err(format!("`{}` came for a tool call that never started", text_of(&event["type"]))),
        };
        let (Reported { call, place }, delta) = (&mut self.calls[position], text_of(&event["delta"]));
        call.arguments.push_str(delta);
        call.span.1 = ms;
        if let Some((message, index)) = *place {
            append(&mut self.messages[message]["toolCalls"][index]["function"]["arguments"], delta);
        }
        Ok(())
    }

    fn add_call(&mut self, call: Call, place: Option<(usize, usize)>) -> usize {
        self.call_positions.insert(call.id.clone(), self.calls.len());
        self.calls.push(Reported { call, place });
        self.calls.len() - 1
    }

    /// `message` is a result's event, or a tool's message in a snapshot.
    fn take_result(&mut self, message: &Json, ms: f64) {
        let position = self.call_positions.get(text_of(&message["toolCallId"]));
        if let Some(call) = position.map(|position| &mut self.calls[*position].call).filter(|it| it.result.is_none()) {
            call.result = Some(result_in(&text_in(&message["content"])));
            call.span.1 = ms;
        }
    }

    /// A snapshot replaces the history, and may be the only place where the run tells its answer or its calls.
    fn take_snapshot(&mut self, messages: &[Json], ms: f64) {
        let is_old = |message: &Json| message["role"] == "user" || self.sent.contains(text_of(&message["id"]));
        let new = &messages[messages.iter().rposition(is_old).map_or(0, |last| last + 1)..];
        for message in new {
            let (id, text) = (text_of(&message["id"]), text_in(&message["content"]));
            // A streamed message may have another id in the snapshot.
            if message["role"] == "assistant" && !self.texts.iter().any(|(known, said, _)| known == id || *said == text)
            {
                self.texts.push((id.to_owned(), text, self.calls.len()));
            }
            for call in items(&message["toolCalls"]) {
                let [id, name, arguments] = [&call["id"], &call["function"]["name"], &call["function"]["arguments"]]
                    .map(|it| text_of(it).to_owned());
                match self.call_positions.get(&id) {
                    Some(&known) if self.calls[known].call.arguments.is_empty() => {
                        self.calls[known].call.arguments = arguments
                    }
                    Some(_) => {}
                    None => drop(self.add_call(Call { id, name, arguments, span: (ms, ms), ..Call::default() }, None)),
                }
            }
            self.take_result(message, ms);
        }
        self.messages = messages.iter().filter(|message| message.is_object()).cloned().collect();
        let ids = self.messages.iter().map(|message| text_of(&message["id"]).to_owned());
        self.positions = ids.zip(0..).collect();
        for reported in &mut self.calls {
            reported.place = None;
        }
    }

    fn finish(&mut self, event: &Json) -> Result<(), String> {
        let outcome = &event["outcome"];
        let outcome = outcome["type"].as_str().or(outcome.as_str()).unwrap_or("success");
        if outcome == "cancelled" {
            return Err("the agent's run was cancelled".into());
        }
        self.outcome = Some(outcome.to_owned());
        if !event["result"].is_null() && self.texts.iter().all(|(_, text, _)| text.is_empty()) {
            self.texts.push((String::new(), expr::to_text(&expr::from_json(&event["result"])), self.calls.len()));
        }
        for usage in items(&event["usage"]) {
            let [input_tokens, output_tokens] =
                ["inputTokens", "outputTokens"].map(|name| usage[name].as_u64().unwrap_or(0));
            self.usage.get_or_insert_default().add(Usage { input_tokens, output_tokens });
        }
        Ok(())
    }
}

impl Decoder for Run {
    fn end(&self) -> &'static str {
        "`RUN_FINISHED`"
    }

    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String> {
        if is_ping(event) {
            return Ok(EventKind::Ping);
        }
        let json = json_of(event)?;
        // The state goes back to the agent, so its long numbers must keep their digits.
        let exact =
            |key: &str| expr::parse_exact_json(&event.data).map(|mut json| json[key].take()).unwrap_or_default();
        match json["type"].as_str().ok_or("an event has no `type`, so this isn't AG-UI")? {
            "RUN_ERROR" => return Err(reported(&json)),
            "RUN_FINISHED" => return self.finish(&json).map(|()| EventKind::End),
            "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" => self.take_text(&json),
            "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_END" | "TOOL_CALL_CHUNK" => self.take_call(&json, ms)?,
            "TOOL_CALL_RESULT" => {
                self.take_result(&json, ms);
                let (id, call, content) = (&json["messageId"], &json["toolCallId"], &json["content"]);
                self.messages.push(json!({"id": id, "role": "tool", "toolCallId": call, "content": content}));
            }
            "MESSAGES_SNAPSHOT" => self.take_snapshot(items(&json["messages"]), ms),
            "STATE_SNAPSHOT" => self.state = exact("snapshot"),
            "STATE_DELTA" => {
                for operation in items(&exact("delta")) {
                    if json_patch::apply(&mut self.state, operation).is_none() {
                        let (name, path) = (&operation["op"], &operation["path"]);
                        self.warning =
                            Some(format!("the agent's {name} of {path} doesn't fit its state, and was left out"));
                    }
                }
            }
            _ => {}
        }
        Ok(EventKind::Chunk)
    }
}
