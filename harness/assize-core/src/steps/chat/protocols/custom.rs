//! An agent that is described by the steps of one turn, and by expressions that find the answer in their result.

use std::collections::HashMap;

use assize_base::text;
use futures_util::future::BoxFuture;
use serde_json::{Value as Json, json};

use super::{Definition, Protocol};
use crate::engine::flow::id;
use crate::expr::{self, EvalErrorKind, Expr, Scope, Value};
use crate::fault::{self, Fault, class};
use crate::load::keys::{Keys, keys};
use crate::load::{Lint, Reader};
use crate::model::{Step, all_expressions};
use crate::steps::chat::Exchange;
use crate::steps::chat::endpoint::Endpoint;
use crate::steps::chat::input::Image;
use crate::steps::chat::own_steps::{self, Caller};
use crate::steps::chat::turn::{ToolCall, Turn, result_in, usage_in};
use crate::steps::chat::wire::parse_nested;
use crate::yaml::Node;

pub const PROTOCOL: Definition = Definition { name: "custom", keys: &[Script::KEYS], load };

/// What the agent's steps see, besides the caller's variables and their own saves.
const NAMES: [&str; 4] = ["message", "model", "conversation", "history"];

keys! {
    struct Script in "a `custom` agent" {
        /// For a custom agent: run once for each conversation.
        start: Vec<Step> = Vec::new(),
        /// For a custom agent: one turn. They see message, model, conversation, history and images.
        steps: Vec<Step>,
        /// For a custom agent: an expression on its last step's result.
        reply: Expr,
        /// For a custom agent: an expression that gives its calls.
        tools: Option<Expr>,
        /// For a custom agent: an expression that gives its token counts.
        usage: Option<Expr>,
        /// For a custom agent: an expression that fails the turn if it has a value.
        error: Option<Expr>,
    }
}

#[derive(Debug)]
struct Custom {
    script: Script,
    expressions: Vec<Expr>,
}

fn load(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Box<dyn Protocol>> {
    let script = reader.noting_uses(|reader| Script::read_keys(reader, node)).0?;
    let mut expressions = [all_expressions(&script.start), all_expressions(&script.steps)].concat();
    expressions.extend(script.readings().cloned());
    Some(Box::new(Custom { script, expressions }))
}

impl Protocol for Custom {
    /// What the agent's steps save belongs to the conversation.
    fn send<'a>(&'a self, mut exchange: Exchange<'a, '_>) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            let caller = Caller::leave(exchange.flow);
            let done = self.script.run_steps(&mut exchange).await;
            let Exchange { flow, input, conversation, turn, .. } = exchange;
            caller.resume(flow, &mut conversation.saved);
            let said = [("user", &input.message), ("assistant", &turn.reply)];
            conversation.messages.extend(said.map(|(role, content)| json!({"role": role, "content": content})));
            done
        })
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        None
    }

    fn scoped_expressions(&self) -> Vec<&Expr> {
        self.expressions.iter().collect()
    }

    fn refuses(&self, key: &str) -> Option<&'static str> {
        let is_used = self.expressions.iter().flat_map(Expr::paths).any(|path| path.root == key);
        (!is_used).then_some("its steps never use the variable of that name")
    }

    fn lint<'a>(&'a self, lint: &mut Lint<'a, '_>) {
        let script = &self.script;
        lint.apart(&[&NAMES[..], &["images"]].concat(), |lint| {
            lint.steps(&script.start);
            // A later turn sees what an earlier one saved.
            lint.define_saves(&script.steps);
            lint.steps(&script.steps);
            lint.check(script.readings(), script.steps.last().map_or(&[], Step::fields));
        });
    }

    fn steps(&self) -> Vec<&Step> {
        self.script.start.iter().chain(&self.script.steps).collect()
    }
}

impl Script {
    /// The expressions that see the last step's result.
    fn readings(&self) -> impl Iterator<Item = &Expr> {
        [&self.reply].into_iter().chain(&self.tools).chain(&self.usage).chain(&self.error)
    }

    async fn run_steps(&self, exchange: &mut Exchange<'_, '_>) -> Result<(), Fault> {
        let Exchange { flow, at, context, input, conversation, turn, .. } = exchange;
        let is_new = conversation.id.is_none();
        let own: [Value; 4] = [
            input.message.as_str().into(),
            input.model.as_deref().into(),
            conversation.id.get_or_insert_with(|| text::random_name(12)).as_str().into(),
            conversation.messages.iter().map(expr::from_json).collect::<Vec<_>>().into(),
        ];
        for (name, value) in conversation.saved.iter() {
            flow.vars.set(name, Some(value.clone()));
        }
        for (name, value) in NAMES.into_iter().zip(own) {
            flow.vars.set(&name.into(), Some(value));
        }
        // A case's own variable `images` is only replaced in a turn that sends images.
        if !input.images.is_empty() || flow.vars.get("images").is_none() {
            let image = |image: &Image| json!({"source": image.source, "url": image.url()});
            flow.vars.set(&"images".into(), Some(expr::from_json(&input.images.iter().map(image).collect())));
        }
        let defaults = &own_steps::defaults(*at, context.scope)?;
        if is_new {
            flow.steps(&self.start, &format!("{}.start", at.id), defaults).await?;
        }

        turn.start();
        turn.knows_tools = self.tools.is_some();
        let mut result = None;
        for (index, step) in self.steps.iter().enumerate() {
            let began = turn.now();
            let ended = flow.step(step, &id(at.id, index, step), defaults, &[]).await;
            ended.fault.map_or(Ok(()), Err)?;
            let events = ended.result.as_ref().and_then(|result| expr::items(&result.field("events")?.ok()?));
            let times = events.into_iter().flatten().filter_map(|event| f64::try_from(event.get_attr("ms").ok()?).ok());
            turn.arrivals.extend(times.map(|ms| began + ms));
            result = ended.result;
        }
        if turn.arrivals.is_empty() {
            turn.arrivals.push(turn.now());
        }
        self.read_answer(&flow.scope(defaults).with_result(result), turn)
    }

    fn read_answer(&self, scope: &Scope, turn: &mut Turn) -> Result<(), Fault> {
        let look_up =
            |expr: &Option<Expr>| expr.as_ref().map(|expr| expr.lookup(scope)).transpose().map(Option::flatten);
        if let Some(error) = look_up(&self.error)?.filter(Value::is_true) {
            return Err(fault::failed(class::CHECK, format!("the agent reported an error: {}", expr::to_text(&error))));
        }
        let reply = self.reply.value(scope)?;
        turn.reply = if reply.is_none() { String::new() } else { expr::to_text(&reply) };
        turn.no_answer = None;
        turn.add_usage(look_up(&self.usage)?.and_then(|usage| usage_in(&expr::to_json(&usage))));
        if let Some(tools) = &self.tools {
            let invalid = || {
                let message = format!("`{}` must give a list of names, or of objects with a `name`", tools.text());
                tools.error(EvalErrorKind::Invalid, message)
            };
            let calls = expr::items(&tools.value(scope)?).ok_or_else(invalid)?;
            turn.tools = tool_calls(calls.iter().map(expr::to_json)).ok_or_else(invalid)?;
        }
        Ok(())
    }
}

/// An item without a name gives the result of the earlier call that has its id.
fn tool_calls(items: impl Iterator<Item = Json>) -> Option<Vec<ToolCall>> {
    let (mut calls, mut positions) = (Vec::<ToolCall>::new(), HashMap::new());
    for item in items {
        let id = ["toolCallId", "tool_call_id", "id"].into_iter().find_map(|key| item[key].as_str()).map(str::to_owned);
        let position = match tool_call(&item) {
            Some(call) => {
                positions.extend(id.map(|id| (id, calls.len())));
                calls.push(call);
                calls.len() - 1
            }
            None => *positions.get(&id?)?,
        };
        if let Some(result) = item.get("result").or(item.get("output")) {
            calls[position].result = Some(result.as_str().map_or_else(|| result.clone(), result_in));
        }
    }
    Some(calls)
}

/// Reads a bare name, or a call as OpenAI (`function`), Anthropic (`input`), LangChain (`args`) or Vercel (`toolName`)
/// writes it.
fn tool_call(json: &Json) -> Option<ToolCall> {
    let name =
        [json, &json["name"], &json["function"]["name"], &json["toolName"]].into_iter().find_map(Json::as_str)?;
    let places = [&json["arguments"], &json["args"], &json["input"], &json["function"]["arguments"]];
    let arguments = places.into_iter().find(|given| !given.is_null());
    Some(ToolCall {
        name: name.to_owned(),
        arguments: arguments.map(parse_nested),
        ms: json["ms"].as_f64(),
        result: None,
    })
}
