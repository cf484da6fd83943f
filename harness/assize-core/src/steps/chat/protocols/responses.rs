//! OpenAI's Responses API.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::Definition;
use crate::record::Usage;
use crate::steps::chat::endpoint::{Auth, KeyHeader};
use crate::steps::chat::input::Input;
use crate::steps::chat::model::{self, Call, Completion, Ending, ModelApi};
use crate::steps::chat::turn::{result_in, usage_in};
use crate::steps::chat::wire::{Decoder, EventKind, is_ping, items, json_of, reported, text_of, unless_error};
use crate::steps::sse;

pub const PROTOCOL: Definition = Definition { name: "responses", keys: model::KEYS, load: model::load::<Output> };

/// One response, as far as it has arrived.
#[derive(Default)]
pub struct Output {
    items: BTreeMap<u64, Item>,
    usage: Option<Usage>,
    /// `completed`, or why the response is incomplete.
    finish_reason: Option<String>,
}

/// An item with all its fields, since the API wants its reasoning back as it sent it.
struct Item {
    json: Json,
    /// The text or the arguments that have come in deltas. They count until the whole item comes.
    streamed: String,
    span: (f64, f64),
}

impl Item {
    fn new(json: Json, ms: f64) -> Self {
        Self { json, streamed: String::new(), span: (ms, ms) }
    }

    fn kind(&self) -> &str {
        text_of(&self.json["type"])
    }

    /// `field` is `text` or `refusal`.
    fn said(&self, field: &str) -> String {
        items(&self.json["content"]).iter().map(|part| text_of(&part[field])).collect()
    }

    fn text(&self) -> String {
        let whole = self.said("text") + &self.said("refusal");
        if whole.is_empty() { self.streamed.clone() } else { whole }
    }

    /// The server itself runs the calls that have no `call_id`, such as a `web_search_call` or an `mcp_call`.
    fn call(&self) -> Option<Call> {
        let (kind, json) = (self.kind().strip_suffix("_call")?, &self.json);
        let arguments = match ["arguments", "input", "action"].into_iter().find_map(|key| json.get(key)) {
            Some(Json::String(text)) if !text.is_empty() => text.clone(),
            Some(whole @ Json::Object(_)) => whole.to_string(),
            _ => self.streamed.clone(),
        };
        let result =
            ["output", "outputs", "results", "error"].into_iter().map(|key| &json[key]).find(|it| !it.is_null());
        Some(Call {
            result: result.map(|result| result.as_str().map_or_else(|| result.clone(), result_in)),
            id: json["call_id"].as_str().unwrap_or(text_of(&json["id"])).into(),
            name: json["name"].as_str().unwrap_or(if kind == "function" { "" } else { kind }).into(),
            arguments,
            span: self.span,
            runs_on_server: kind != "function" && json["call_id"].is_null(),
        })
    }
}

impl Output {
    fn item(&mut self, index: u64, ms: f64) -> &mut Item {
        self.items.entry(index).or_insert_with(|| Item::new(json!({"type": "message", "role": "assistant"}), ms))
    }

    /// Takes a response that has ended.
    fn finish(&mut self, response: &Json, ms: f64) -> Result<(), String> {
        self.usage = usage_in(&response["usage"]);
        unless_error(response)?;
        for (index, json) in (0..).zip(items(&response["output"])) {
            // A stream may have numbered its items in another way.
            let known = self.items.iter().find(|(_, item)| json["id"].is_string() && item.json["id"] == json["id"]);
            let index = known.map_or(index, |(index, _)| *index);
            self.item(index, ms).json = json.clone();
        }
        let reason = match response["status"].as_str().unwrap_or("completed") {
            "completed" => "completed",
            "incomplete" => response["incomplete_details"]["reason"].as_str().unwrap_or("incomplete"),
            status => return Err(format!("the response has the status `{status}`")),
        };
        self.finish_reason = Some(reason.to_owned());
        Ok(())
    }
}

impl Decoder for Output {
    fn end(&self) -> &'static str {
        "`response.completed`"
    }

    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String> {
        match event.data.trim() {
            "[DONE]" => return Err(format!("the stream was `[DONE]` before {}", self.end())),
            _ if is_ping(event) => return Ok(EventKind::Ping),
            _ => {}
        }
        let json = json_of(event)?;
        let kind = json["type"].as_str().unwrap_or(&event.name);
        // Some servers leave the index out. Their items come one after another.
        let begins = u64::from(kind == "response.output_item.added");
        let latest = self.items.last_key_value().map_or(0, |(index, _)| index.saturating_add(begins));
        let index = json["output_index"].as_u64().unwrap_or(latest);
        match kind {
            "ping" | "keepalive" => return Ok(EventKind::Ping),
            "response.failed" => return Err(reported(&json["response"])),
            "response.completed" | "response.incomplete" => {
                self.finish(&json["response"], ms)?;
                if kind == "response.incomplete" && json["response"]["status"] != "incomplete" {
                    self.finish_reason = Some("incomplete".into());
                }
                return Ok(EventKind::End);
            }
            "response.output_item.added" | "response.output_item.done" => {
                let known = self
                    .items
                    .iter()
                    .find(|(_, it)| json["item"]["id"].is_string() && it.json["id"] == json["item"]["id"]);
                let item = self.item(known.map_or(index, |(index, _)| *index), ms);
                (item.json, item.span.1) = (json["item"].clone(), ms);
            }
            "response.output_text.delta" | "response.refusal.delta" | "response.function_call_arguments.delta" => {
                let item = self.item(index, ms);
                item.streamed.push_str(text_of(&json["delta"]));
                item.span.1 = ms;
            }
            _ => {}
        }
        Ok(EventKind::Chunk)
    }
}

impl ModelApi for Output {
    fn path(&self) -> &'static [&'static str] {
        &["responses"]
    }

    fn auth(&self) -> Auth {
        Auth { key_headers: |_| &[KeyHeader::Bearer], headers: &[] }
    }

    /// Without `strict: false`, this API would make every parameter required.
    fn tool(&self, name: &str, description: String, parameters: Json) -> Json {
        json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
    }

    fn user_message(&self, input: &Input) -> Json {
        input.user_message(
            "input_text",
            |image| json!({"type": "input_image", "image_url": image.url(), "detail": "auto"}),
        )
    }

    fn fill_request(&self, body: &mut Map<String, Json>, system: Option<&str>, messages: &[Json]) {
        body.insert("input".into(), messages.into());
        body.extend(system.map(|text| ("instructions".into(), text.into())));
    }

    fn read_whole(&mut self, response: &Json, ms: f64) -> Result<(), String> {
        self.finish(response, ms)?;
        if response["output"].is_array() { Ok(()) } else { Err("the answer has no `output`".into()) }
    }

    fn completion(&self) -> Completion {
        let messages = || self.items.values().filter(|item| item.kind() == "message");
        let texts: Vec<_> = messages().map(Item::text).filter(|text| !text.is_empty()).collect();
        let is_refused = messages().any(|item| !item.said("refusal").is_empty());
        Completion {
            text: texts.join("\n"),
            calls: self.items.values().filter_map(Item::call).collect(),
            usage: self.usage,
            finish_reason: self.finish_reason.clone(),
            ending: if is_refused {
                Ending::Early("refusal".into())
            } else {
                Ending::of(self.finish_reason.as_deref())
            },
            next_request: Map::new(),
        }
    }

    fn history(self: Box<Self>, results: Vec<(&Call, String)>) -> Vec<Json> {
        let whole = |mut item: Item| {
            if item.kind() == "message" && items(&item.json["content"]).is_empty() {
                item.json["content"] = json!([{"type": "output_text", "text": item.streamed, "annotations": []}]);
            } else if let Some(call) = item.call().filter(|_| item.kind() == "function_call") {
                let is_json = !call.arguments.trim().is_empty() && call.parsed().is_ok();
                item.json["arguments"] = if is_json { call.arguments.into() } else { "{}".into() };
            }
            item.json
        };
        let result =
            |(call, output): (&Call, _)| json!({"type": "function_call_output", "call_id": call.id, "output": output});
        self.items.into_values().map(whole).chain(results.into_iter().map(result)).collect()
    }
}
