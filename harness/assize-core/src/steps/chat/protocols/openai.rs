//! OpenAI's chat completions.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::Definition;
use crate::record::Usage;
use crate::steps::chat::endpoint::{Auth, KeyHeader};
use crate::steps::chat::input::Input;
use crate::steps::chat::model::{self, Call, Completion, Ending, ModelApi};
use crate::steps::chat::turn::usage_in;
use crate::steps::chat::wire::{Decoder, EventKind, is_ping, items, json_of, text_of, unless_error};
use crate::steps::sse;

pub const PROTOCOL: Definition = Definition { name: "openai", keys: model::KEYS, load: model::load::<Choice> };

type Fields = Map<String, Json>;

/// The first choice of one response, as far as it has arrived.
#[derive(Default)]
pub struct Choice {
    has_begun: bool,
    text: String,
    /// The parts of a list `content` that aren't text, such as thinking.
    other_parts: Vec<Json>,
    /// The message's other fields. DeepSeek answers 400 unless its `reasoning_content` comes back.
    extra: Fields,
    /// Each with its other fields. Gemini answers 400 unless the signature in `extra_content` comes back.
    calls: Vec<(Call, Fields)>,
    /// From each `index` in the stream to the position in `calls` of the latest call that had it.
    positions: BTreeMap<Option<u64>, usize>,
    usage: Option<Usage>,
    finish_reason: Option<String>,
}

impl Choice {
    /// `part` is `delta` in a stream, and `message` otherwise.
    fn take(&mut self, json: &Json, part: &str, ms: f64) -> Result<(), String> {
        self.usage = usage_in(&json["usage"]).or(self.usage);
        let is_first = |choice: &&Json| choice["index"].as_u64().unwrap_or(0) == 0;
        let Some(choice) = items(&json["choices"]).iter().find(is_first) else { return Ok(()) };
        self.has_begun = true;
        unless_error(choice)?;
        let message = &choice[part];
        self.text.push_str(text_of(&message["content"]));
        for part in items(&message["content"]) {
            match part["text"].as_str() {
                Some(text) => self.text.push_str(text),
                None => self.other_parts.push(part.clone()),
            }
        }
        merge(&mut self.extra, message, &["role", "content", "tool_calls"]);
        for fragment in items(&message["tool_calls"]) {
            self.take_call(fragment, ms);
        }
        match text_of(&choice["finish_reason"]) {
            "" => {}
            "error" => return Err("the model finished with the reason `error`".into()),
            // Some gateways close every stream with `stop`, also one that had already ended early.
            _ if matches!(self.finish_reason.as_deref(), Some("content_filter" | "length" | "refusal")) => {}
            reason => self.finish_reason = Some(reason.to_owned()),
        }
        Ok(())
    }

    fn take_call(&mut self, fragment: &Json, ms: f64) {
        let (calls, index, id) = (&mut self.calls, fragment["index"].as_u64(), text_of(&fragment["id"]));
        let name = text_of(&fragment["function"]["name"]);
        // Some servers give every call the same index, or none.
        let continues = |call: &Call| match id {
            "" => index.is_some() || name.is_empty(),
            id => call.id.is_empty() || call.id == id,
        };
        let known = self.positions.get(&index).copied().filter(|position| continues(&calls[*position].0));
        let position = known.unwrap_or_else(|| {
            calls.push((Call { span: (ms, ms), ..Call::default() }, Fields::new()));
            calls.len() - 1
        });
        self.positions.insert(index, position);
        let (call, extra) = &mut calls[position];
        if call.id.is_empty() {
            call.id = id.to_owned();
        }
        if call.name != name {
            call.name.push_str(name);
        }
        match &fragment["function"]["arguments"] {
            Json::Null => {}
            Json::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
        call.span.1 = ms;
        merge(extra, fragment, &["index", "id", "type", "function"]);
    }
}

/// Adds a delta's fields, other than the `known` ones, to those of the earlier deltas.
fn merge(fields: &mut Fields, delta: &Json, known: &[&str]) {
    for (name, more) in delta.as_object().into_iter().flatten() {
        if more.is_null() || known.contains(&name.as_str()) {
            continue;
        }
        // Servers repeat these in every delta, whereas other text comes in pieces.
        let is_label = ["type", "id", "format", "channel"].contains(&name.as_str()) || name.ends_with("signature");
        match (fields.entry(name).or_insert(Json::Null), more) {
            (field, _) if is_label && *field == *more => {}
            (Json::String(text), Json::String(more)) => text.push_str(more),
            (Json::Object(inner), Json::Object(_)) => merge(inner, more, &[]),
            (Json::Array(list), Json::Array(more)) => more.iter().for_each(|item| merge_item(list, item)),
            (field, _) => field.clone_from(more),
        }
    }
}

/// An item with the last one's `index`, `type` and `id` continues it, as in OpenRouter's `reasoning_details`.
fn merge_item(list: &mut Vec<Json>, item: &Json) {
    let continues = |last: &Fields| {
        let agrees = |key: &str| item[key].is_null() || last.get(key).is_none_or(|value| *value == item[key]);
        item["index"].is_number() && ["index", "type", "id"].into_iter().all(agrees)
    };
    match list.last_mut() {
        Some(Json::Object(last)) if continues(last) => merge(last, item, &[]),
        _ => list.push(item.clone()),
    }
}

impl Decoder for Choice {
    fn end(&self) -> &'static str {
        "a `finish_reason` or `[DONE]`"
    }

    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String> {
        match event.data.trim() {
            "[DONE]" if self.has_begun => Ok(EventKind::End),
            "[DONE]" => Err("the stream was `[DONE]` without any answer".into()),
            _ if is_ping(event) => Ok(EventKind::Ping),
            _ => self.take(&json_of(event)?, "delta", ms).map(|()| EventKind::Chunk),
        }
    }

    fn may_end(&self) -> bool {
        self.finish_reason.is_some()
    }
}

impl ModelApi for Choice {
    fn path(&self) -> &'static [&'static str] {
        &["chat", "completions"]
    }

    fn auth(&self) -> Auth {
        Auth { key_headers: |_| &[KeyHeader::Bearer], headers: &[] }
    }

    fn tool(&self, name: &str, description: String, parameters: Json) -> Json {
        json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
    }

    fn user_message(&self, input: &Input) -> Json {
        input.user_message("text", |image| json!({"type": "image_url", "image_url": {"url": image.url()}}))
    }

    fn fill_request(&self, body: &mut Fields, system: Option<&str>, messages: &[Json]) {
        let system = system.map(|text| json!({"role": "system", "content": text}));
        body.insert("messages".into(), system.into_iter().chain(messages.iter().cloned()).collect());
        if body["stream"] == true {
            body.entry("stream_options").or_insert_with(|| json!({"include_usage": true}));
        }
    }

    fn read_whole(&mut self, response: &Json, ms: f64) -> Result<(), String> {
        unless_error(response)?;
        self.take(response, "message", ms)?;
        if self.has_begun { Ok(()) } else { Err("the answer has no `choices`".into()) }
    }

    fn completion(&self) -> Completion {
        let with_id = |(number, (call, _)): (usize, &(Call, _))| match call.id.is_empty() {
            true => Call { id: format!("call_{number}"), ..call.clone() },
            false => call.clone(),
        };
        // A refusal has a field of its own, and an ordinary `finish_reason`.
        let refusal = self.extra.get("refusal").map_or("", text_of);
        Completion {
            text: [&self.text, refusal].concat(),
            calls: self.calls.iter().enumerate().map(with_id).collect(),
            usage: self.usage,
            finish_reason: self.finish_reason.clone(),
            ending: if refusal.is_empty() {
                Ending::of(self.finish_reason.as_deref())
            } else {
                Ending::Early("refusal".into())
            },
            next_request: Fields::new(),
        }
    }

    fn history(mut self: Box<Self>, results: Vec<(&Call, String)>) -> Vec<Json> {
        let mut message = Json::from(self.extra);
        message["role"] = "assistant".into();
        message["content"] = if self.other_parts.is_empty() {
            self.text.into()
        } else {
            self.other_parts.extend((!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text})));
            self.other_parts.into()
        };
        let written = |((call, _), (_, mut fields)): (&(&Call, String), (Call, Fields))| {
            let is_json = !call.arguments.trim().is_empty() && call.parsed().is_ok();
            let function = json!({"name": call.name, "arguments": if is_json { &call.arguments } else { "{}" }});
            fields.extend([("id".into(), json!(call.id)), ("type".into(), json!("function"))]);
            fields.insert("function".into(), function);
            Json::from(fields)
        };
        if !results.is_empty() {
            message["tool_calls"] = results.iter().zip(self.calls).map(written).collect();
        }
        let result = |(call, result): (&Call, _)| json!({"role": "tool", "tool_call_id": call.id, "content": result});
        [message].into_iter().chain(results.into_iter().map(result)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_come_out_whole_however_their_fragments_are_cut_and_mixed() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let wanted: Vec<_> =
                (0..rng.usize(1..5)).map(|n| (format!("f{n}"), json!({"é": rng.u64(..)}).to_string())).collect();
            let mut answer = Choice::default();
            let mut feed = |call: Json| {
                let data = json!({"choices": [{"delta": {"tool_calls": [call]}}]}).to_string();
                answer.event(&sse::Event { name: "message".into(), id: "".into(), data }, 0.0).unwrap();
            };
            let mut rests = Vec::new();
            for (index, (name, arguments)) in wanted.iter().enumerate() {
                feed(json!({"index": index, "id": rng.bool().then_some(name), "function": {"name": name}}));
                rests.push(arguments.as_str());
            }
            while rests.iter().any(|rest| !rest.is_empty()) {
                let index = rng.usize(..rests.len());
                let (piece, rest) = rests[index].split_at(rests[index].floor_char_boundary(rng.usize(..6)));
                rests[index] = rest;
                let name = rng.bool().then_some(&wanted[index].0);
                feed(json!({"index": index, "function": {"name": name, "arguments": piece}}));
            }
            let found: Vec<_> = answer.completion().calls.into_iter().map(|call| (call.name, call.arguments)).collect();
            assert_eq!(found, wanted);
        }
    }
}
