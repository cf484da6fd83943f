//! AG-UI: each run is one POST of the whole conversation and its state, answered by a stream of events.

mod events;
mod json_patch;

use futures_util::future::BoxFuture;
use serde_json::{Value as Json, json};

use self::events::Run;
use super::{Definition, Protocol};
use crate::expr;
use crate::fault::Fault;
use crate::load::Reader;
use crate::load::keys::Keys;
use crate::steps::chat::Exchange;
use crate::steps::chat::endpoint::{Auth, Endpoint, KeyHeader};
use crate::steps::chat::input::{Image, ImageContent};
use crate::steps::chat::tool::Tool;
use crate::steps::chat::toolbox::Tools;
use crate::yaml::Node;

pub const PROTOCOL: Definition = Definition { name: "ag-ui", keys: &[Endpoint::KEYS, Tools::KEYS], load };

const AUTH: Auth = Auth { key_headers: |_| &[KeyHeader::Bearer], headers: &[] };

#[derive(Debug)]
struct AgUi {
    endpoint: Endpoint,
    /// The front end's tools, which the agent leaves to its client.
    tools: Tools,
}

fn load(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Box<dyn Protocol>> {
    let (endpoint, tools) = (Endpoint::read_keys(reader, node), Tools::read_keys(reader, node));
    Some(Box::new(AgUi { endpoint: endpoint?, tools: tools? }))
}

impl Protocol for AgUi {
    fn send<'a>(&'a self, exchange: Exchange<'a, '_>) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(self.runs(exchange))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.endpoint)
    }

    fn tools(&self) -> &[Tool] {
        &self.tools.own
    }
}

impl AgUi {
    async fn runs(&self, mut exchange: Exchange<'_, '_>) -> Result<(), Fault> {
        let client = self.endpoint.client(&AUTH, exchange.context)?;
        let mut options = client.options.clone();
        let in_options = options.remove("tools").unwrap_or_default();
        let toolbox = self.tools.open(in_options, exchange.context, exchange.report).await?;
        let tools = toolbox.written(
            |name, description, parameters| json!({"name": name, "description": description, "parameters": parameters}),
        );
        let first_state = options.remove("state").unwrap_or_else(|| json!({}));
        exchange.conversation.messages.push(exchange.input.user_message("text", image));

        for round in 0..self.tools.max_rounds.0 {
            let Exchange { conversation, turn, report, .. } = &mut exchange;
            for message in conversation.messages.iter_mut().filter(|message| message["id"].is_null()) {
                message["id"] = expr::uuid().into();
            }
            let state = conversation.state.clone().unwrap_or_else(|| first_state.clone());
            let mut body = json!({
                "threadId": conversation.id.get_or_insert_with(expr::uuid),
                "runId": expr::uuid(),
                "messages": conversation.messages,
                "state": state,
                "tools": tools,
                "context": [],
                "forwardedProps": {},
            });
            for (name, value) in &options {
                body[name] = value.clone();
            }
            conversation.id = body["threadId"].as_str().map(str::to_owned);
            let mut request =
                client.request(&[], Some(("application/json", expr::json_text(&expr::from_json(&body)))), true);
            request.url.clone_from(&client.base);
            if round == 0 {
                turn.start();
            }
            let Some(response) = client.open(request, turn, report).await? else { return Ok(()) };
            let mut run = Run::new(std::mem::take(&mut conversation.messages), state);
            let read = client.stream(response, &mut run, turn, report).await;
            let first_call = turn.tools.len();
            run.add_to(turn);
            read?;
            turn.note_response(run.interruption(), !turn.reply.trim().is_empty());
            report.warning = run.warning.take().or(report.warning.take());

            // An agent needn't report the results of its own tools, so only calls of ours are waiting for one.
            let names = toolbox.names();
            let calls = (first_call..).zip(run.calls.iter().map(|reported| &reported.call));
            let calls: Vec<_> =
                calls.filter(|(_, call)| call.result.is_none() && names.contains(&&*call.name)).collect();
            let results = toolbox.run(&calls, &mut exchange).await?;
            let answers = results
                .texts
                .iter()
                .map(|(call, text)| json!({"role": "tool", "toolCallId": call.id, "content": text}));
            exchange.conversation.messages = run.messages.iter().cloned().chain(answers).collect();
            exchange.conversation.state = Some(run.state.clone());
            if calls.is_empty() || !results.is_complete {
                return Ok(());
            }
        }
        Err(self.tools.out_of_rounds("still calls tools"))
    }
}

fn image(image: &Image) -> Json {
    let source = match &image.content {
        ImageContent::Inline { media_type, base64 } => json!({"type": "data", "value": base64, "mimeType": media_type}),
        ImageContent::Linked => json!({"type": "url", "value": image.source}),
    };
    json!({"type": "image", "source": source})
}
