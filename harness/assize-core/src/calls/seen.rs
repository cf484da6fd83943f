//! What checks see of the calls that were made during a step.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use serde_json::{Value as Json, json};

use super::call::{Caller, ModelCall};
use super::prompt::{Api, Prompt};
use crate::cost::{Charge, Prices};
use crate::expr::{self, Fields, Value};
use crate::record::{Usage, millis};
use crate::steps::chat::{Completion, Ending, ToolCall, result_in};

const NO_GATEWAY: &str = "there are no `model_calls`: this step asked no model, and neither the case nor its fixtures \
    have started a `gateway`";

/// The calls that began during one step, in that order.
pub struct StepCalls {
    calls: Vec<Arc<ModelCall>>,
    read: OnceLock<Vec<Seen>>,
}

/// A call in one of the APIs that Assize understands.
struct Seen {
    api: Api,
    request: Json,
    status: Option<u16>,
    has_ended: bool,
    ms: f64,
    /// `Err` says why there is no whole answer.
    answer: Result<Answer, String>,
}

struct Answer {
    reply: String,
    /// Each with its id.
    tools: Vec<(String, ToolCall)>,
    usage: Option<Usage>,
    finish_reason: Option<String>,
    /// Why `tools` may lack some calls.
    unread_tools: Option<&'static str>,
}

fn unread_tools(request: &Json, completion: &Completion) -> Option<&'static str> {
    if request["n"].as_u64().is_some_and(|count| count > 1) {
        Some("it asks for several answers")
    } else if !request["functions"].is_null() {
        Some("it offers `functions`, the older form of `tools`")
    } else {
        completion.lacks_announced_calls().then_some("the answer announces a tool call, and holds none")
    }
}

impl Seen {
    fn read(call: &ModelCall) -> Option<Self> {
        let api = call.request.api()?;
        let request: Json = serde_json::from_slice(&call.request.body).unwrap_or_default();
        let mut received = call.received();
        let answer = received.completion(api).as_ref().map_err(String::clone).map(|completion| Answer {
            unread_tools: unread_tools(&request, completion),
            tools: (completion.calls.iter())
                .map(|call| (call.id.clone(), ToolCall { ms: None, ..call.for_checks() }))
                .collect(),
            reply: completion.text.clone(),
            usage: completion.usage,
            finish_reason: completion.finish_reason.clone(),
        });
        Some(Self {
            api,
            request,
            status: received.status,
            has_ended: received.has_ended,
            ms: received.latest.map_or(0.0, |latest| millis(latest - call.began)),
            answer,
        })
    }

    /// Whether the model may have called tools that can't be read. A refused request has none.
    fn is_unknown(&self) -> bool {
        self.answer.is_err() && self.status.is_none_or(|status| (200..300).contains(&status))
    }

    fn to_json(&self) -> Json {
        let prompt = Prompt::read(self.api, &self.request);
        let offered: Vec<_> = prompt.tools.iter().map(|(name, _)| name).collect();
        let mut json = json!({"model": self.request["model"], "system": prompt.system, "messages": prompt.messages,
            "offered_tools": offered, "request": self.request, "status": self.status, "ms": self.ms, "error": null});
        match &self.answer {
            Ok(Answer { reply, tools, usage, finish_reason, unread_tools }) => {
                (json["reply"], json["usage"], json["finish_reason"]) =
                    (json!(reply), json!(usage), json!(finish_reason));
                if unread_tools.is_none() {
                    json["tools"] = tools.iter().map(|(_, call)| call.to_json()).collect();
                    json["tool_names"] = tools.iter().map(|(_, call)| call.name.as_str()).collect();
                }
            }
            Err(cause) => json["error"] = cause.as_str().into(),
        }
        json
    }
}

impl StepCalls {
    pub fn new(calls: &[Arc<ModelCall>]) -> Self {
        Self { calls: calls.iter().filter(|call| !call.is_relayed(calls)).cloned().collect(), read: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn passed_a_gateway(&self) -> bool {
        self.calls.iter().any(|call| call.caller == Caller::Gateway && call.request.api().is_some())
    }

    pub fn was_replayed(&self) -> bool {
        self.calls.iter().any(|call| call.received().is_replayed)
    }

    /// A tool's result is in the first later request that answers its call.
    fn seen(&self) -> &[Seen] {
        self.read.get_or_init(|| {
            let mut all: Vec<Seen> = Vec::new();
            // By its id, each tool call that has no result yet: its position in `all`, and in that answer's `tools`.
            let mut waiting = HashMap::<String, Vec<(usize, usize)>>::new();
            for seen in self.calls.iter().filter_map(|call| Seen::read(call)) {
                for message in Prompt::read(seen.api, &seen.request).messages.iter().rev() {
                    for (earlier, tool) in message.tool_call_id.and_then(|id| waiting.remove(id)).unwrap_or_default() {
                        if let Ok(answer) = &mut all[earlier].answer {
                            answer.tools[tool].1.result = Some(result_in(&message.content));
                        }
                    }
                }
                for (tool, (id, call)) in seen.answer.iter().flat_map(|answer| &answer.tools).enumerate() {
                    if call.result.is_none() {
                        waiting.entry(id.clone()).or_default().push((all.len(), tool));
                    }
                }
                all.push(seen);
            }
            all
        })
    }

    fn answers(&self) -> Result<impl Iterator<Item = &Answer>, String> {
        match self.seen().iter().find(|seen| seen.is_unknown()).and_then(|seen| seen.answer.as_ref().err()) {
            Some(cause) => Err(format!("one of its calls to the model can't be read ({cause})")),
            None => Ok(self.seen().iter().filter_map(|seen| seen.answer.as_ref().ok())),
        }
    }

    /// Every tool that a model called, in order.
    pub fn tools(&self) -> Result<Vec<ToolCall>, String> {
        let offers_tools = |body: &[u8]| serde_json::from_slice::<Json>(body).is_ok_and(|it| !it["tools"].is_null());
        let mut requests = self.calls.iter().map(|call| &call.request);
        if let Some(request) = requests.find(|request| request.api().is_none() && offers_tools(&request.body)) {
            let path = request.path.split('?').next().unwrap_or_default();
            return Err(format!("its request to {path} offers tools in a protocol that Assize can't read"));
        }
        if let Some(cause) = self.answers()?.find_map(|answer| answer.unread_tools) {
            return Err(format!("the tools in one of its calls to the model can't be read ({cause})"));
        }
        Ok(self.answers()?.flat_map(|answer| &answer.tools).map(|(_, call)| call.clone()).collect())
    }

    /// Why the last call through a gateway brought nothing that the agent could use, if that is so.
    pub fn last_failure(&self) -> Option<String> {
        match &self.seen().last().filter(|_| self.passed_a_gateway())?.answer {
            Err(cause) => Some(cause.clone()),
            Ok(answer) if !answer.reply.trim().is_empty() || !answer.tools.is_empty() => None,
            Ok(answer) => match Ending::of(answer.finish_reason.as_deref()) {
                Ending::Early(reason) => Some(format!("the answer ended early, with `{reason}`")),
                _ => None,
            },
        }
    }

    /// The ids of the tool calls that the models made.
    pub fn tool_call_ids(&self) -> impl Iterator<Item = &str> {
        let answers = self.seen().iter().filter_map(|seen| seen.answer.as_ref().ok());
        answers.flat_map(|answer| &answer.tools).map(|(id, _)| id.as_str())
    }

    /// `None` unless every answer tells its usage, since a sum of some would pass a limit that the whole breaks.
    pub fn usage(&self) -> Option<Usage> {
        let mut sum = None::<Usage>;
        for answer in self.answers().ok()? {
            sum.get_or_insert_default().add(answer.usage?);
        }
        sum
    }

    /// What the calls cost, each at the price of its own model. `None` if there are none that a model took on.
    pub fn charge(&self, prices: &Prices) -> Option<Charge> {
        // A call that still waits for its response has a cost too, which isn't known yet.
        let is_taken = |seen: &&Seen| seen.status.map_or(!seen.has_ended, |status| (200..300).contains(&status));
        let taken = self.seen().iter().filter(is_taken);
        let charge = |seen: &Seen| {
            let usage = seen.answer.as_ref().ok().and_then(|answer| answer.usage);
            prices.charge(seen.request["model"].as_str().unwrap_or("a model"), usage)
        };
        taken.map(charge).reduce(Charge::plus)
    }

    /// For the step's record. A system prompt is shown when it changes.
    pub fn transcript(&self) -> String {
        let (mut text, mut system) = (String::new(), String::new());
        let answered: HashSet<_> = self.tool_call_ids().collect();
        for (number, seen) in (1..).zip(self.seen()) {
            let _ = writeln!(text, "call {number}, to {}", seen.request["model"].as_str().unwrap_or("a model"));
            let prompt = Prompt::read(seen.api, &seen.request);
            if prompt.system != system {
                system = prompt.system;
                let _ = writeln!(text, "  system: {system}");
            }
            // What an agent has retrieved may stand in any message since the model's last.
            let new = prompt.messages.rsplit(|message| message.role == "assistant").next().unwrap_or_default();
            for message in new.iter().filter(|message| message.tool_call_id.is_none_or(|id| !answered.contains(id))) {
                let _ = writeln!(text, "  {}: {}", message.role, message.content);
            }
            match &seen.answer {
                Ok(Answer { reply, tools, .. }) => {
                    text.extend((!reply.is_empty()).then(|| format!("  reply: {reply}\n")));
                    text.extend(tools.iter().map(|(_, call)| format!("  tool: {call}\n")));
                }
                Err(cause) => text += &format!("  error: {cause}\n"),
            }
        }
        text
    }

    /// Adds `model_calls` to a step's result. Without a gateway, no call means that nothing is known.
    pub fn add_to(self, result: Option<Arc<dyn Fields>>, has_gateway: bool) -> Arc<dyn Fields> {
        let calls = (has_gateway || !self.is_empty()).then_some(self);
        Arc::new(WithCalls { result, calls, value: OnceLock::new() })
    }
}

struct WithCalls {
    result: Option<Arc<dyn Fields>>,
    calls: Option<StepCalls>,
    value: OnceLock<Value>,
}

impl Fields for WithCalls {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        if name != "model_calls" {
            return self.result.as_ref()?.field(name);
        }
        let Some(calls) = &self.calls else { return Some(Err(NO_GATEWAY.into())) };
        Some(Ok(self.value.get_or_init(|| expr::from_json(&calls.seen().iter().map(Seen::to_json).collect())).clone()))
    }
}
