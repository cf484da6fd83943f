//! Puts an A2A answer together, in either version: a message, or a task and its updates.

use serde_json::Value as Json;

use crate::steps::chat::wire::{Decoder, EventKind, is_ping, items, json_of, text_of};
use crate::steps::sse;

#[derive(Clone, Default)]
pub struct Task {
    pub id: Option<String>,
    pub context_id: Option<String>,
    /// Such as `working` or `input_required`; empty until a status comes.
    pub state: String,
    status: Json,
    /// The status in which the previous turn left this task. A stream may begin by repeating it.
    earlier_status: Json,
    artifacts: Vec<Artifact>,
    /// The text of the agent's message, or of the status that ended the turn.
    message: String,
    /// The texts of the statuses on the way.
    progress: Vec<String>,
}

#[derive(Clone, Default)]
struct Artifact {
    id: String,
    text: String,
    /// Its text when this turn began.
    earlier: String,
}

/// Text parts as they are, and data as JSON. Files are left out.
fn text_in(holder: &Json) -> String {
    let text = |part: &Json| part["text"].as_str().map(str::to_owned).or_else(|| part.get("data").map(Json::to_string));
    items(&holder["parts"]).iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

impl Task {
    /// What the next turn starts from. A task that waits for the user goes on, and any other is over.
    pub fn for_the_next_turn(self) -> Self {
        if !matches!(&*self.state, "input_required" | "auth_required") {
            return Self::default();
        }
        let artifacts = self.artifacts.into_iter().map(|it| Artifact { earlier: it.text.clone(), ..it }).collect();
        Self { id: self.id, earlier_status: self.status, artifacts, ..Self::default() }
    }

    pub fn is_running(&self) -> bool {
        matches!(&*self.state, "" | "submitted" | "working")
    }

    /// The artifacts that are new in this turn, and the last message. Without either, what was said on the way.
    pub fn texts(&self) -> Vec<&str> {
        let artifacts = self.artifacts.iter().map(|it| it.text.strip_prefix(&it.earlier).unwrap_or(&it.text));
        let mut texts: Vec<_> = artifacts.chain([&*self.message]).filter(|text| !text.is_empty()).collect();
        texts.dedup();
        if texts.is_empty() { self.progress.iter().map(String::as_str).collect() } else { texts }
    }

    /// Takes a response or an event, with or without its JSON-RPC envelope.
    pub fn take(&mut self, json: &Json) -> Result<(), String> {
        let result = json.get("result").unwrap_or(json);
        let inner = ["task", "message", "statusUpdate", "artifactUpdate"].into_iter().find_map(|key| result.get(key));
        let body = inner.unwrap_or(result);
        if let Some(id) = body["contextId"].as_str() {
            self.context_id = Some(id.to_owned());
        }
        if body["artifact"].is_object() {
            self.take_artifact(&body["artifact"], body["append"] == true);
        } else if body["status"].is_object() {
            self.id = body["taskId"].as_str().or(body["id"].as_str()).map(str::to_owned);
            for artifact in items(&body["artifacts"]) {
                self.take_artifact(artifact, false);
            }
            if body["status"] != self.earlier_status || body["taskId"].is_string() {
                self.take_status(&body["status"], items(&body["history"]))?;
            }
        } else if body["parts"].is_array() {
            self.message = text_in(body);
            // A message is the whole answer, unless a task is under way.
            if self.state.is_empty() {
                self.state = "completed".into();
            }
        } else {
            return Err("the agent sent something that is no A2A message, task or update".into());
        }
        Ok(())
    }

    /// For a whole response, which is this turn's answer even if the status is the same as before.
    pub fn take_whole(&mut self, json: &Json) -> Result<(), String> {
        self.earlier_status = Json::Null;
        self.take(json)
    }

    fn take_artifact(&mut self, artifact: &Json, appends: bool) {
        let (id, text) = (text_of(&artifact["artifactId"]), text_in(artifact));
        match self.artifacts.iter_mut().rfind(|known| known.id == id) {
            Some(known) if appends => known.text.push_str(&text),
            Some(known) => known.text = text,
            None => self.artifacts.push(Artifact { id: id.to_owned(), text, earlier: String::new() }),
        }
    }

    fn take_status(&mut self, status: &Json, history: &[Json]) -> Result<(), String> {
        let state = text_of(&status["state"]);
        self.state = state.strip_prefix("TASK_STATE_").unwrap_or(state).to_lowercase().replace('-', "_");
        self.status = status.clone();
        let text = text_in(&status["message"]);
        if matches!(&*self.state, "failed" | "canceled") {
            let cause = if text.is_empty() { text } else { format!(": {text}") };
            return Err(format!("the agent's task ended as `{}`{cause}", self.state));
        }
        if !text.is_empty() && !self.is_running() {
            self.message = text;
        } else if !history.is_empty() {
            let is_the_agents = |message: &&Json| matches!(text_of(&message["role"]), "agent" | "ROLE_AGENT");
            self.progress = history.iter().rev().take_while(is_the_agents).map(text_in).collect();
            self.progress.reverse();
        } else if !text.is_empty() {
            self.progress.push(text);
        }
        Ok(())
    }
}

impl Decoder for Task {
    fn end(&self) -> &'static str {
        "a message, or a status that ends or interrupts the task"
    }

    fn event(&mut self, event: &sse::Event, _: f64) -> Result<EventKind, String> {
        if is_ping(event) {
            return Ok(EventKind::Ping);
        }
        self.take(&json_of(event)?)?;
        Ok(if self.is_running() { EventKind::Chunk } else { EventKind::End })
    }
}
