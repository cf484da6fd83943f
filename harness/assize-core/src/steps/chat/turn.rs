//! What an agent did in answer to one message.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value as Json, json};

use crate::calls::ModelCall;
use crate::cost::Charge;
use crate::expr::{self, Fields, Value};
use crate::record::{ChatRecord, NoAnswer, ToolRecord, Usage, millis};
use crate::steps::{Context, Report};

#[derive(Clone)]
pub struct ToolCall {
    pub name: String,
    /// `None` if the agent doesn't report them.
    pub arguments: Option<Json>,
    /// `None` if the agent doesn't report it.
    pub ms: Option<f64>,
    /// `None` if it isn't known.
    pub result: Option<Json>,
}

impl ToolCall {
    /// Arguments that stayed text, such as cut JSON or Python's `repr`, have no fields to check.
    pub fn has_known_arguments(&self) -> bool {
        self.arguments.as_ref().is_some_and(|arguments| !arguments.is_string())
    }

    /// What isn't known is left out, so that a check of it fails.
    pub fn to_json(&self) -> Json {
        let mut json = json!({"name": self.name, "ms": self.ms});
        for (name, value) in [("arguments", &self.arguments), ("result", &self.result)] {
            if let Some(value) = value {
                json[name] = value.clone();
            }
        }
        json
    }
}

impl fmt::Display for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |json| expr::json_text(&expr::from_json(json));
        write!(f, "{} {}", self.name, self.arguments.as_ref().map_or("(arguments not reported)".into(), text))?;
        self.result.as_ref().map_or(Ok(()), |result| write!(f, " -> {}", text(result)))
    }
}

/// A tool's result as checks see it: parsed if it is JSON.
pub fn result_in(text: &str) -> Json {
    expr::parse_exact_json(text).unwrap_or_else(|_| text.into())
}

pub struct Turn {
    began: Instant,
    pub system: Option<String>,
    pub reply: String,
    /// Where the protocol tells: for each message in the reply, the number of calls before it, and its last line.
    messages: Vec<(usize, usize)>,
    pub tools: Vec<ToolCall>,
    /// False for a `custom` agent without a `tools` expression, whose calls are unknown and not empty.
    pub knows_tools: bool,
    /// Whether the step's expressions could read arguments that the agent didn't report.
    pub reads_unknown_arguments: bool,
    /// `None` once the latest request has got its answer.
    pub no_answer: Option<NoAnswer>,
    /// Why the agent's last call through a gateway got no answer, where the agent replied all the same.
    pub model_failure: Option<String>,
    /// The finish reason of a response that was cut, filtered or refused.
    pub early_reason: Option<String>,
    /// When each event came, in milliseconds from the start.
    pub arrivals: Vec<f64>,
    /// `None` unless every response told its usage, since a sum of some would pass a limit that the whole breaks.
    usage: Option<Usage>,
    /// What each response told.
    usages: Vec<Option<Usage>>,
    /// The requests that the step itself has sent in a model's protocol.
    pub own_calls: Vec<Arc<ModelCall>>,
    /// `None` if nothing answered.
    pub charge: Option<Charge>,
    pub finish_reason: Option<String>,
    /// What an `ag-ui` agent shares with its client.
    pub state: Option<Json>,
    /// Of the last response.
    pub status: Option<u16>,
    /// The conversation's id, where the protocol has one.
    pub thread_id: Option<String>,
    ms: f64,
    /// Whether the agent speaks a model's protocol, in which it needn't tell of the tools that it runs itself.
    pub speaks_as_a_model: bool,
    /// Why the calls that passed a gateway don't tell the agent's tools.
    unseen_tools: Option<String>,
}

impl Turn {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            system: None,
            reply: String::new(),
            messages: Vec::new(),
            tools: Vec::new(),
            knows_tools: true,
            reads_unknown_arguments: false,
            no_answer: Some(NoAnswer::Failed),
            model_failure: None,
            early_reason: None,
            arrivals: Vec::new(),
            usage: None,
            usages: Vec::new(),
            own_calls: Vec::new(),
            charge: None,
            finish_reason: None,
            state: None,
            status: None,
            thread_id: None,
            ms: 0.0,
            speaks_as_a_model: false,
            unseen_tools: None,
        }
    }

    /// Starts the clock again, just before the first request.
    pub fn start(&mut self) {
        self.began = Instant::now();
    }

    pub fn now(&self) -> f64 {
        millis(self.began.elapsed())
    }

    /// Adds one more of the agent's messages to the reply.
    pub fn say(&mut self, text: &str) {
        if !text.is_empty() && !self.reply.is_empty() {
            self.reply.push('\n');
        }
        self.reply.push_str(text);
    }

    /// [`say`](Self::say), for a message that came after so many of the turn's tool calls.
    pub fn say_after(&mut self, calls: usize, text: &str) {
        self.say(text);
        if !text.is_empty() {
            self.messages.push((calls, self.reply.lines().count()));
        }
    }

    /// How the reply and the calls alternated; `None` if all the calls came first.
    fn order(&self) -> Option<String> {
        self.messages.first().filter(|(calls, _)| *calls < self.tools.len())?;
        let (mut events, mut messages, mut first_line) = (Vec::new(), self.messages.iter().peekable(), 1);
        for made in 0..=self.tools.len() {
            while let Some((_, last_line)) = messages.next_if(|(calls, _)| *calls <= made) {
                events.push(format!("said lines {first_line} to {last_line}"));
                first_line = last_line + 1;
            }
            events.extend(self.tools.get(made).map(|call| format!("called {}", call.name)));
        }
        Some(events.join(", then "))
    }

    /// Notes the usage of one more response, which is `None` if the response didn't tell it.
    pub fn add_usage(&mut self, usage: Option<Usage>) {
        match (&mut self.usage, usage) {
            (Some(sum), Some(more)) => sum.add(more),
            _ if self.usages.is_empty() => self.usage = usage,
            _ => self.usage = None,
        }
        self.usages.push(usage);
    }

    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Notes a response that arrived whole. One that ended early and has nothing to use is no answer.
    pub fn note_response(&mut self, early_reason: Option<String>, is_usable: bool) {
        self.no_answer = (early_reason.is_some() && !is_usable).then_some(NoAnswer::Incomplete);
        self.early_reason = early_reason.or(self.early_reason.take());
    }

    /// The last response's HTTP status, unless it is 2xx.
    pub fn error_status(&self) -> Option<u16> {
        self.status.filter(|status| !(200..300).contains(status))
    }

    /// Prices the turn, and counts it for its case and the budget. Its calls through a gateway take the place of the usage
    /// that it tells, because they name their models and are counted anyway.
    pub fn charge(&mut self, model: &str, context: &Context<'_>) {
        let (log, budget) = (&context.frame.calls, &context.frame.engine.budget);
        let (calls, prices) = (log.since(self.began), &context.scope.host.project.settings.prices);
        // Each response is priced apart, so that the budget counts those that told their usage.
        let mut charges = Vec::new();
        if self.no_answer.is_none() || self.usages.iter().any(Option::is_some) {
            let usages = if self.usages.is_empty() { &[None][..] } else { &self.usages[..] };
            charges.extend(usages.iter().map(|usage| prices.charge(model, *usage)));
        }
        self.charge = charges.iter().cloned().reduce(Charge::plus);
        if calls.passed_a_gateway() {
            log.charge_gateway_calls(budget);
            log.charge_direct_calls(&self.own_calls, budget);
            if !context.is_parallel {
                self.charge = calls.charge(prices);
            }
        } else {
            for charge in &charges {
                log.charge(charge, calls.was_replayed(), budget);
            }
        }
    }

    fn cost(&self) -> Result<f64, String> {
        let charge = self.charge.as_ref().ok_or("no model answered, so there is no `cost`")?;
        charge.cost.clone().map_err(|cause| format!("there is no `cost`, because {cause}"))
    }

    /// Stops the clock, and puts all that arrived in the report.
    pub fn end(&mut self, model: Option<String>, context: &Context<'_>, report: &mut Report) {
        self.ms = self.now();
        let state = self.state.as_ref().filter(|_| context.frame.is_judged);
        let details = [
            ("system", self.system.clone()),
            ("order", self.order()),
            ("ended_early", self.early_reason.clone()),
            ("state", state.map(|state| expr::json_text(&expr::from_json(state)))),
        ];
        for (name, text) in details {
            report.details.extend(text.map(|text| (name, context.clip(&text))));
        }
        self.fill_from_gateway(context);
        report.outputs.push(("reply", context.clip(&self.reply)));
        let calls = self.tools.iter().map(ToolCall::to_string);
        report.outputs.push(("tools", context.clip(&calls.collect::<Vec<_>>().join("\n"))));
        report.record.chat = Some(Box::new(ChatRecord {
            model,
            first_ms: self.arrivals.first().copied(),
            chunks: self.arrivals.len(),
            avg_gap_ms: self.avg_gap(),
            max_gap_ms: self.max_gap(),
            tools: self.tools.iter().map(|call| ToolRecord { name: call.name.clone(), ms: call.ms }).collect(),
            usage: self.usage,
            cost: self.cost().ok(),
            no_answer: self.no_answer,
            message_lines: Vec::new(),
        }));
    }

    /// Adds what the agent didn't tell, from its calls to its model. If none passed a gateway, nothing is added: the
    /// agent may have gone round the gateway, and called any tools.
    fn fill_from_gateway(&mut self, context: &Context<'_>) {
        let calls = context.frame.calls.since(self.began);
        if !calls.passed_a_gateway() {
            let has_gateway = context.frame.calls.has_gateway();
            self.unseen_tools = has_gateway.then(|| "none of its calls to a model passed the gateway".into());
            return;
        }
        let seen = if context.is_parallel {
            Err("in `parallel`, its calls to the model can't be told from those of another branch".into())
        } else {
            self.usage = self.usage.filter(|told| *told != Usage::default()).or(calls.usage()).or(self.usage);
            self.model_failure = calls.last_failure().filter(|_| self.no_answer.is_none());
            if self.model_failure.is_some() {
                self.no_answer = Some(NoAnswer::Failed);
            }
            calls.tools()
        };
        let is_untold = !self.knows_tools || (self.speaks_as_a_model && self.tools.is_empty());
        match seen {
            Ok(seen) if is_untold => (self.tools, self.knows_tools) = (seen, true),
            Ok(mut seen) => {
                for told in &mut self.tools {
                    let is_same = |seen: &ToolCall| {
                        seen.name == told.name && (told.arguments.is_none() || told.arguments == seen.arguments)
                    };
                    if let Some(seen) = seen.iter().position(is_same).map(|index| seen.remove(index)) {
                        (told.arguments, told.result) = (seen.arguments, told.result.take().or(seen.result));
                    }
                }
            }
            Err(cause) if is_untold => (self.unseen_tools, self.knows_tools) = (Some(cause), false),
            Err(_) => {}
        }
    }

    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.arrivals.windows(2).map(|pair| to_a_microsecond(pair[1] - pair[0]))
    }

    fn max_gap(&self) -> f64 {
        self.gaps().fold(0.0, f64::max)
    }

    fn avg_gap(&self) -> f64 {
        to_a_microsecond(self.gaps().fold(0.0, |sum, gap| sum + gap) / self.gaps().count().max(1) as f64)
    }

    fn answer(&self, name: &str) -> Option<Result<Value, String>> {
        let untold = || format!("the agent reported no `{name}`");
        Some(match name {
            "tools" | "tool_names" if !self.knows_tools => Err(match &self.unseen_tools {
                Some(cause) => format!("this agent doesn't tell its tools, and {cause}"),
                None => "this agent doesn't tell its tools, so its calls are unknown".into(),
            }),
            "tools" if self.reads_unknown_arguments => {
                let unknown = self.tools.iter().find(|call| !call.has_known_arguments()).map_or("", |call| &call.name);
                Err(format!(
                    "the agent didn't report the arguments of its call of `{unknown}` as a JSON object, so they can't be checked; use \
                     `tool_names`, or have the agent report them"
                ))
            }
            "reply" => Ok(self.reply.as_str().into()),
            "tools" => Ok(expr::from_json(&self.tools.iter().map(ToolCall::to_json).collect())),
            "tool_names" => Ok(self.tools.iter().map(|call| Value::from(&call.name)).collect::<Vec<_>>().into()),
            "first_ms" => self.arrivals.first().map(|ms| (*ms).into()).ok_or_else(untold),
            "chunks" => Ok(self.arrivals.len().into()),
            "gaps" => Ok(self.gaps().map(Value::from).collect::<Vec<_>>().into()),
            "avg_gap_ms" => Ok(self.avg_gap().into()),
            "max_gap_ms" => Ok(self.max_gap().into()),
            "usage" => Ok(expr::from_json(&json!(self.usage))),
            "cost" => self.cost().map(Value::from),
            "finish_reason" => Ok(self.finish_reason.as_deref().into()),
            "state" => self.state.as_ref().map(expr::from_json).ok_or_else(untold),
            _ => return None,
        })
    }
}

impl Fields for Turn {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        match (name, self.error_status()) {
            ("ms", _) => Some(Ok(self.ms.into())),
            ("status", _) => Some(Ok(self.status.into())),
            ("thread_id", _) => Some(Ok(self.thread_id.as_deref().map_or(Value::UNDEFINED, Value::from))),
            (_, Some(status)) => {
                self.answer(name).map(|_| Err(format!("the agent answered {status}, so there is no `{name}`")))
            }
            (_, None) => self.answer(name),
        }
    }
}

pub fn to_a_microsecond(ms: f64) -> f64 {
    (ms * 1000.0).round() / 1000.0
}

/// Reads a count of tokens under either provider's names. Anthropic counts cached input apart, and OpenAI doesn't.
pub fn usage_in(json: &Json) -> Option<Usage> {
    let sum = |names: &[&str]| names.iter().filter_map(|name| json[name].as_u64()).reduce(u64::saturating_add);
    let input = sum(&["prompt_tokens"])
        .or_else(|| sum(&["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]));
    let output = sum(&["completion_tokens"]).or_else(|| sum(&["output_tokens"]));
    input.or(output).map(|_| Usage { input_tokens: input.unwrap_or(0), output_tokens: output.unwrap_or(0) })
}
