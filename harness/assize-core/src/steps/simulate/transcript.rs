//! The result of a `simulate` step.

use std::time::Instant;

use serde_json::{Value as Json, json};

use crate::cost::Charge;
use crate::expr::{self, Fields, Value};
use crate::record::millis;
use crate::steps::Execution;
use crate::steps::chat::arguments;
use crate::steps::chat::turn::{ToolCall, Turn};

pub const FIELDS: &[&str] = &[
    "transcript",
    "turns",
    "reply",
    "replies",
    "tools",
    "tool_names",
    "usage",
    "finish_reason",
    "thread_id",
    "ms",
    "cost",
];

pub struct Transcript {
    /// Each has `role` and `content`, and the agent's also its `tools`.
    messages: Vec<Json>,
    /// For the record and the judge.
    lines: Vec<String>,
    replies: Vec<String>,
    /// The agent's turns as one, with the last one's reply.
    total: Turn,
    /// Whether the step searches the transcript for calls or arguments that the agent didn't report.
    searches_the_unknown: bool,
    began: Instant,
    ms: f64,
}

impl Transcript {
    pub fn new() -> Self {
        Self {
            messages: Vec::new(),
            lines: Vec::new(),
            replies: Vec::new(),
            total: Turn::new(),
            searches_the_unknown: false,
            began: Instant::now(),
            ms: 0.0,
        }
    }

    pub fn add_user(&mut self, message: &str) {
        if !message.is_empty() {
            self.messages.push(json!({"role": "user", "content": message}));
            self.lines.push(format!("user: {message}"));
        }
    }

    pub fn add_agent(&mut self, mut turn: Turn) {
        let mut message = json!({"role": "assistant", "content": turn.reply});
        if let Some(Ok(tools)) = turn.field("tools") {
            message["tools"] = expr::to_json(&tools);
        }
        self.messages.push(message);
        self.lines.extend(turn.tools.iter().map(|call| format!("tool: {call}")));
        self.lines.push(format!("assistant: {}", turn.reply));
        self.replies.push(turn.reply.clone());

        let total = &mut self.total;
        // The user's time between turns is no gap in the agent's stream.
        let offset = total.arrivals.last().copied().unwrap_or(0.0);
        total.arrivals.extend(turn.arrivals.iter().map(|ms| offset + ms));
        total.tools.append(&mut turn.tools);
        total.knows_tools &= turn.knows_tools;
        total.add_usage(turn.usage());
        total.charge = total.charge.take().into_iter().chain(turn.charge).reduce(Charge::plus);
        total.system = turn.system;
        (total.reply, total.no_answer) = (turn.reply, turn.no_answer);
        // A reason for an early end stays, so that a check of `finish_reason` sees it whichever turn had it.
        if total.early_reason.is_none() {
            (total.finish_reason, total.early_reason) = (turn.finish_reason, turn.early_reason);
        }
    }

    /// Stops the clock, and puts the conversation in the report.
    pub fn end(&mut self, model: Option<String>, thread_id: Option<String>, step: &mut Execution<'_, '_>) {
        let total = &mut self.total;
        total.thread_id = thread_id;
        total.reads_unknown_arguments = arguments::reads_unknown(step.at, &total.tools);
        let is_known = total.knows_tools && total.tools.iter().all(ToolCall::has_known_arguments);
        self.searches_the_unknown = !is_known && arguments::searches_transcript(step.at);
        let of_a_failure = step.report.outputs.len();
        self.ms = millis(self.began.elapsed());
        // Each turn has ended already, so the total must take in nothing more of what happened meanwhile.
        total.start();
        total.end(model, step.context, step.report);
        step.report.outputs.truncate(of_a_failure);
        step.report.outputs.insert(0, ("transcript", step.context.clip(&self.lines.join("\n"))));
        if let Some(chat) = &mut step.report.record.chat {
            chat.message_lines = self.lines.iter().map(|message| message.split('\n').count()).collect();
        }
    }
}

impl Fields for Transcript {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        Some(Ok(match name {
            "transcript" if self.searches_the_unknown => {
                return Some(Err(
                    "the agent didn't report all its calls and arguments, so they can't be searched for".into()
                ));
            }
            "transcript" => expr::list(self.messages.iter().map(expr::from_json).collect()),
            "ms" => self.ms.into(),
            "turns" => self.replies.len().into(),
            "replies" => expr::list(self.replies.iter().map(Value::from).collect()),
            _ if FIELDS.contains(&name) => return self.total.field(name),
            _ => return None,
        }))
    }
}
