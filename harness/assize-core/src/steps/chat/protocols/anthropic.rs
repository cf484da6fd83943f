//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::Definition;
use crate::steps::chat::endpoint::{Auth, KeyHeader};
use crate::steps::chat::input::{ImageContent, Input};
use crate::steps::chat::model::{self, Call, Completion, Ending, ModelApi};
use crate::steps::chat::turn::usage_in;
use crate::steps::chat::wire::{Decoder, EventKind, json_of, text_of, unless_error};
use crate::steps::sse;

pub const PROTOCOL: Definition = Definition { name: "anthropic", keys: model::KEYS, load: model::load::<Message> };

/// One response, as far as it has arrived.
#[derive(Default)]
pub struct Message {
    blocks: BTreeMap<u64, Block>,
    /// Later counts replace earlier ones.
    usage: Map<String, Json>,
    stop_reason: Option<String>,
    /// The id of the sandbox in which the server runs its own tools.
    container: Option<String>,
    has_begun: bool,
}

/// A content block with all its fields, since the API wants thinking and its own tools' results back as it sent them.
struct Block {
    fields: Map<String, Json>,
    /// The fragments of a tool's input.
    input: String,
    span: (f64, f64),
}

impl Block {
    fn new(json: &Json, ms: f64) -> Self {
        Self { fields: json.as_object().cloned().unwrap_or_default(), input: String::new(), span: (ms, ms) }
    }

    fn text(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", text_of)
    }

    fn extend(&mut self, delta: &Json, ms: f64) {
        self.span.1 = ms;
        for (name, more) in delta.as_object().into_iter().flatten() {
            match name.as_str() {
                "type" => {}
                "partial_json" => self.input.push_str(text_of(more)),
                "citation" => match self.fields.entry("citations").or_insert(Json::Null) {
                    Json::Array(citations) => citations.push(more.clone()),
                    none => *none = json!([more]),
                },
                _ => match self.fields.entry(name).or_insert(Json::Null) {
                    Json::String(text) => text.push_str(text_of(more)),
                    field => field.clone_from(more),
                },
            }
        }
    }

    /// The server itself runs the calls of the types `server_tool_use` and `mcp_tool_use`.
    fn call(&self) -> Option<Call> {
        let prefix = self.text("type").strip_suffix("tool_use")?;
        let given = self.fields.get("input").filter(|input| self.input.is_empty() && !input.is_null());
        Some(Call {
            id: self.text("id").into(),
            name: self.text("name").into(),
            arguments: given.map_or_else(|| self.input.clone(), Json::to_string),
            span: self.span,
            runs_on_server: !prefix.is_empty(),
            result: None,
        })
    }

    /// For a result of one of the server's own tools: its content, without the pages that only the server can read.
    fn result_of(&self, call: &Call) -> Option<Json> {
        if self.fields.get("tool_use_id")? != &call.id {
            return None;
        }
        let mut content = self.fields.get("content")?.clone();
        for item in content.as_array_mut().into_iter().flatten().filter_map(Json::as_object_mut) {
            item.remove("encrypted_content");
        }
        Some(content)
    }
}

impl Message {
    /// `message` is a whole message, or the `delta` of one.
    fn take_totals(&mut self, message: &Json, usage: &Json) {
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| count.is_number());
        self.usage.extend(counts.map(|(name, count)| (name.clone(), count.clone())));
        self.stop_reason = message["stop_reason"].as_str().map(str::to_owned).or(self.stop_reason.take());
        self.container = message["container"]["id"].as_str().map(str::to_owned).or(self.container.take());
    }
}

impl Decoder for Message {
    fn end(&self) -> &'static str {
        "`message_stop`"
    }

    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String> {
        if event.name == "ping" {
            return Ok(EventKind::Ping);
        }
        let json = json_of(event)?;
        let index = json["index"].as_u64().unwrap_or(0);
        match json["type"].as_str().unwrap_or(&event.name) {
            "ping" => return Ok(EventKind::Ping),
            "message_stop" if self.has_begun => return Ok(EventKind::End),
            "message_stop" => return Err("the stream came to `message_stop` without any answer".into()),
            "message_start" => self.take_totals(&json["message"], &json["message"]["usage"]),
            "message_delta" => self.take_totals(&json["delta"], &json["usage"]),
            "content_block_start" => {
                self.blocks.insert(index, Block::new(&json["content_block"], ms));
            }
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_insert_with(|| Block::new(&json!({"type": "text"}), ms));
                block.extend(&json["delta"], ms);
            }
            _ => {}
        }
        self.has_begun = true;
        Ok(EventKind::Chunk)
    }
}

impl ModelApi for Message {
    fn path(&self) -> &'static [&'static str] {
        &["v1", "messages"]
    }

    fn auth(&self) -> Auth {
        Auth { key_headers: |_| &[KeyHeader::XApiKey], headers: &[("anthropic-version", "2023-06-01")] }
    }

    fn tool(&self, name: &str, description: String, parameters: Json) -> Json {
        json!({"name": name, "description": description, "input_schema": parameters})
    }

    fn user_message(&self, input: &Input) -> Json {
        input.user_message("text", |image| match &image.content {
            ImageContent::Inline { media_type, base64 } => {
                json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
            }
            ImageContent::Linked => json!({"type": "image", "source": {"type": "url", "url": image.source}}),
        })
    }

    fn fill_request(&self, body: &mut Map<String, Json>, system: Option<&str>, messages: &[Json]) {
        body.insert("messages".into(), messages.into());
        body.extend(system.map(|text| ("system".into(), text.into())));
        body.entry("max_tokens").or_insert(4096.into());
    }

    fn read_whole(&mut self, response: &Json, ms: f64) -> Result<(), String> {
        unless_error(response)?;
        let content = response["content"].as_array().ok_or("the answer has no `content`")?;
        self.blocks = (0..).zip(content.iter().map(|block| Block::new(block, ms))).collect();
        self.take_totals(response, &response["usage"]);
        Ok(())
    }

    fn completion(&self) -> Completion {
        let texts = self.blocks.values().filter(|block| block.text("type") == "text");
        let mut calls: Vec<_> = self.blocks.values().filter_map(Block::call).collect();
        for call in calls.iter_mut().filter(|call| call.runs_on_server) {
            call.result = self.blocks.values().find_map(|block| block.result_of(call));
        }
        Completion {
            text: texts.map(|block| block.text("text")).collect(),
            calls,
            usage: usage_in(&self.usage.clone().into()),
            finish_reason: self.stop_reason.clone(),
            ending: match self.stop_reason.as_deref() {
                Some("pause_turn") => Ending::Paused,
                reason => Ending::of(reason),
            },
            next_request: self.container.iter().map(|id| ("container".into(), id.as_str().into())).collect(),
        }
    }

    fn history(self: Box<Self>, results: Vec<(&Call, String)>) -> Vec<Json> {
        let mut blocks = Vec::new();
        for mut block in self.blocks.into_values() {
            if let Some(call) = block.call() {
                block.fields.insert("input".into(), call.parsed().unwrap_or_else(|_| json!({})));
            }
            // The API answers 400 to a text block that is empty or only white space, and to an empty message.
            if block.text("type") != "text" || !block.text("text").trim().is_empty() {
                blocks.push(Json::from(block.fields));
            }
        }
        let result = |(call, text): (&Call, _)| json!({"type": "tool_result", "tool_use_id": call.id, "content": text});
        let contents = [("assistant", blocks), ("user", results.into_iter().map(result).collect())];
        let messages = contents.into_iter().filter(|(_, content)| !content.is_empty());
        messages.map(|(role, content)| json!({"role": role, "content": content})).collect()
    }
}
