//! What a request asks of a model, whichever API it is written for.

use serde::Serialize;
use serde_json::Value as Json;

use crate::steps::chat::items;

/// The APIs whose requests and responses Assize understands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    ChatCompletions,
    Responses,
    Messages,
}

impl Api {
    /// By the end of the path, since providers put different things before it.
    pub fn at(path: &str) -> Option<Self> {
        let path = path.split('?').next().unwrap_or_default().trim_end_matches('/');
        let endings = [
            ("/chat/completions", Self::ChatCompletions),
            ("/responses", Self::Responses),
            ("/v1/messages", Self::Messages),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, api)| api)
    }
}

#[derive(Debug, Default)]
pub struct Prompt<'a> {
    /// All the system and developer messages, joined by line breaks.
    pub system: String,
    pub messages: Vec<Message<'a>>,
    /// The name of each tool that is offered, with the JSON Schema of its arguments.
    pub tools: Vec<(&'a str, &'a Json)>,
    pub tool_choice: ToolChoice<'a>,
    /// The JSON Schema that the reply must follow.
    pub output_schema: Option<Json>,
}

#[derive(Debug, Serialize)]
pub struct Message<'a> {
    /// `user`, `assistant` or `tool`.
    pub role: &'a str,
    /// Its text, without images and other parts.
    pub content: String,
    /// For a tool's result: the call that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(&'a str),
}

impl<'a> Prompt<'a> {
    pub fn read(api: Api, request: &'a Json) -> Self {
        let mut prompt = Self {
            tools: items(&request["tools"]).iter().filter_map(tool).collect(),
            tool_choice: tool_choice(&request["tool_choice"]),
            output_schema: output_schema(request),
            ..Self::default()
        };
        let (system, messages) = match api {
            Api::Responses => (&request["instructions"], &request["input"]),
            Api::ChatCompletions | Api::Messages => (&request["system"], &request["messages"]),
        };
        prompt.add("system", system);
        if messages.is_string() {
            prompt.add("user", messages);
        }
        for message in items(messages) {
            match message["role"].as_str() {
                Some("tool") => prompt.add_result(&message["tool_call_id"], &message["content"]),
                Some(role) => prompt.add(role, &message["content"]),
                None if message.get("output").is_some() && message.get("call_id").is_some() => {
                    prompt.add_result(&message["call_id"], &message["output"]);
                }
                None if message["type"] == "function_call" => prompt.add("assistant", &Json::Null),
                None => {}
            }
        }
        prompt
    }

    fn add(&mut self, role: &'a str, content: &'a Json) {
        let text = text_in(content);
        if matches!(role, "system" | "developer") {
            if !self.system.is_empty() && !text.is_empty() {
                self.system.push('\n');
            }
            self.system.push_str(&text);
            return;
        }
        // Anthropic's API has the results of tools inside a user's message.
        let before = self.messages.len();
        for block in items(content).iter().filter(|block| block["type"] == "tool_result") {
            self.add_result(&block["tool_use_id"], &block["content"]);
        }
        if self.messages.len() == before || !text.is_empty() {
            self.messages.push(Message { role, content: text, tool_call_id: None });
        }
    }

    fn add_result(&mut self, id: &'a Json, content: &Json) {
        let has_text = items(content).iter().any(|part| part["text"].is_string());
        let is_text = has_text || content.is_string() || content.is_null();
        let content = if is_text { text_in(content) } else { content.to_string() };
        self.messages.push(Message { role: "tool", content, tool_call_id: id.as_str() });
    }
}

/// The text of content that is a string, or a list of parts.
fn text_in(content: &Json) -> String {
    let parts = items(content).iter().map(|part| &part["text"]);
    parts.chain([content]).filter_map(Json::as_str).collect::<Vec<_>>().join("\n")
}

fn tool(json: &Json) -> Option<(&str, &Json)> {
    let tool = json.get("function").unwrap_or(json);
    Some((tool["name"].as_str()?, tool.get("parameters").unwrap_or(&tool["input_schema"])))
}

fn tool_choice(json: &Json) -> ToolChoice<'_> {
    if let Some((name, _)) = tool(json) {
        return ToolChoice::Named(name);
    }
    match json.as_str().or(json["type"].as_str()) {
        Some("none") => ToolChoice::None,
        Some("required" | "any") => ToolChoice::Required,
        _ => ToolChoice::Auto,
    }
}

fn output_schema(request: &Json) -> Option<Json> {
    let places = ["/response_format", "/text/format", "/output_config/format", "/output_format"];
    let format = places.into_iter().filter_map(|place| request.pointer(place)).find(|format| format.is_object())?;
    let schema = format.get("json_schema").unwrap_or(format).get("schema").cloned();
    let wants_json = format["type"] == "json_schema" || format["type"] == "json_object";
    wants_json.then(|| schema.unwrap_or_else(|| serde_json::json!({"type": "object"})))
}
