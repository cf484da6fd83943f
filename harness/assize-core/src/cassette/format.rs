//! A cassette as it is stored.

use std::collections::BTreeMap;

use assize_base::text;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::events::{self, Event};
use super::rewrite::{Edits, rewrite_json, rewrite_text};
use crate::calls::{ModelCall, ModelRequest};
use crate::embeddings::Recording;

#[derive(Deserialize, Serialize)]
pub struct File {
    pub format: u32,
    /// In the order in which they began.
    pub calls: Vec<Call>,
    /// For `similar`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embeddings: Option<Recording>,
}

#[derive(Deserialize, Serialize)]
pub struct Call {
    pub from: Source,
    pub request: Request,
    /// `None` for a request that went to the agent under test. A replay sends it again.
    pub response: Option<Response>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Gateway,
    Chat,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// JSON as it is, other text as a string, and other bytes as their digest.
    #[serde(default)]
    pub body: Json,
}

impl Request {
    pub fn of(ModelRequest { method, path, headers, body }: &ModelRequest) -> Self {
        let body = match str::from_utf8(body) {
            Ok("") => Json::Null,
            Ok(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            Err(_) => format!("sha256:{}", text::sha256(body)).into(),
        };
        Self { method: method.to_string(), path: path.clone(), headers: headers.clone(), body }
    }

    /// Visits its texts in the order in which matching compares them.
    pub fn rewrite(&mut self, edits: &mut Edits<'_>) {
        for text in [&mut self.path].into_iter().chain(self.headers.values_mut()) {
            rewrite_text(&mut [text], edits);
        }
        rewrite_json(&mut self.body, edits);
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Response {
    pub status: u16,
    pub content_type: String,
    #[serde(flatten)]
    body: Body,
    /// Whether the connection broke after this much of the body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub broken: bool,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Json(Json),
    Events(Vec<Event>),
    Text(String),
    Base64(String),
}

impl Response {
    /// `None` if none came.
    pub fn of(call: &ModelCall) -> Result<Option<Self>, String> {
        let received = call.received();
        let Some(status) = received.status else { return Ok(None) };
        if let Some(loss) = &received.loss {
            return Err(loss.clone());
        }
        let body = if received.is_event_stream() {
            Body::Events(events::gather(&received.body)?)
        } else if let Ok(text) = str::from_utf8(&received.body) {
            match serde_json::from_str(text) {
                Ok(json) if keeps_arguments(&json, text) => Body::Json(json),
                _ => Body::Text(text.to_owned()),
            }
        } else if received.is_broken {
            Body::Text(String::from_utf8_lossy(&received.body).into_owned())
        } else {
            Body::Base64(STANDARD.encode(&received.body))
        };
        Ok(Some(Self { status, content_type: received.content_type.clone(), body, broken: received.is_broken }))
    }

    pub fn rewrite(&mut self, edits: &mut Edits<'_>) {
        match &mut self.body {
            Body::Json(json) => rewrite_json(json, edits),
            Body::Events(events) => events::rewrite(events, edits),
            Body::Text(text) => rewrite_text(&mut [text], edits),
            Body::Base64(_) => {}
        }
    }

    /// Whether its body is stored as Base64, which [`rewrite`](Self::rewrite) leaves as it is.
    pub fn is_binary(&self) -> bool {
        matches!(self.body, Body::Base64(_))
    }

    /// Logprobs spell out the answer token by token, where no secret would be found.
    pub fn remove_logprobs(&mut self) {
        let mut open = match &mut self.body {
            Body::Json(json) => vec![json],
            Body::Events(events) => events.iter_mut().map(|event| &mut event.data).collect(),
            Body::Text(_) | Body::Base64(_) => Vec::new(),
        };
        while let Some(json) = open.pop() {
            match json {
                Json::Array(items) => open.extend(items),
                Json::Object(fields) => {
                    fields.remove("logprobs");
                    open.extend(fields.values_mut());
                }
                _ => {}
            }
        }
    }

    pub fn into_chunks(self) -> Result<Vec<Bytes>, String> {
        Ok(match self.body {
            Body::Json(json) => vec![json.to_string().into()],
            Body::Events(events) => events.into_iter().flat_map(events::spread).map(Bytes::from).collect(),
            Body::Text(text) => vec![text.into()],
            Body::Base64(text) => {
                vec![STANDARD.decode(text).map_err(|error| format!("invalid `base64`: {error}"))?.into()]
            }
        })
    }
}

/// Parsing sorts an object's keys and rounds long numbers. Anthropic's API gives a tool's arguments as an object, and a
/// tool can see such changes.
fn keeps_arguments(json: &Json, text: &str) -> bool {
    let blocks = json["content"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block.get("input")).all(|input| text.contains(&input.to_string()))
}
