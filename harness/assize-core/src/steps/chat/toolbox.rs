//! The tools of one turn: offering them, checking the model's calls, and running those.

use std::sync::Arc;
use std::time::Instant;

use assize_base::text;
use serde_json::Value as Json;

use super::Exchange;
use super::model::Call;
use super::tool::{Parameters, Tool};
use super::turn::result_in;
use super::wire::{items, text_of};
use crate::expr;
use crate::fault::{self, Fault, class};
use crate::load::keys::{Count, keys};
use crate::record::millis;
use crate::steps::mcp::McpServer;
use crate::steps::{Context, Report};

/// Stands in the history for a call that got no result, since the APIs refuse one that was never answered.
const NOT_RUN: &str = "This tool was not run.";

keys! {
    pub struct Tools in "an agent with this protocol" {
        /// The tools to offer. For a custom agent, an expression that gives its calls.
        own as "tools": Vec<Tool> = Vec::new(),
        /// Names of `mcp_servers`, whose tools are offered too.
        servers as "mcp": Vec<Arc<McpServer>> = Vec::new(),
        /// The most requests in one turn; 8 by default.
        max_rounds: Count<1> = Count(8),
    }
}

pub struct Toolbox<'a> {
    offers: Vec<Offer<'a>>,
    /// `options.tools`: a list in the provider's own form, such as its web search. It is sent as written.
    in_options: Json,
}

/// A tool as one turn offers it.
struct Offer<'a> {
    name: String,
    description: String,
    parameters: Arc<Parameters>,
    source: Source<'a>,
}

enum Source<'a> {
    Agent(&'a Tool),
    /// With the tool's entry in the server's list.
    Server(&'a Arc<McpServer>, Json),
}

/// What the calls of one response got.
pub struct Results<'c> {
    /// For the history.
    pub texts: Vec<(&'c Call, String)>,
    /// Whether each has a result, so that the model can be asked again.
    pub is_complete: bool,
}

impl<'c> Results<'c> {
    pub fn not_run(calls: impl IntoIterator<Item = &'c Call>) -> Self {
        Self { texts: calls.into_iter().map(|call| (call, NOT_RUN.into())).collect(), is_complete: false }
    }
}

impl Tools {
    /// `what` is what the model still does, such as "still calls tools".
    pub fn out_of_rounds(&self, what: &str) -> Fault {
        let rounds = text::count(self.max_rounds.0 as usize, "round");
        fault::failed(class::CHECK, format!("the model {what} after {rounds}; `max_rounds` raises that"))
    }

    pub async fn open(
        &self,
        in_options: Json,
        context: &Context<'_>,
        report: &mut Report,
    ) -> Result<Toolbox<'_>, Fault> {
        if !in_options.is_null() && !in_options.is_array() {
            return Err(fault::environment("`options.tools` must be a list of tools, in the provider's own form"));
        }
        let (scope, mut offers) = (context.scope, Vec::new());
        for tool in &self.own {
            let (description, parameters) = (tool.description(scope)?, tool.parameters(scope)?);
            offers.push(Offer { name: tool.name.clone(), description, parameters, source: Source::Agent(tool) });
        }
        for server in &self.servers {
            for listed in server.tools(context, report).await? {
                let name = text_of(&listed["name"]).to_owned();
                match offers.iter().find(|offer| offer.name == name).map(|offer| &offer.source) {
                    Some(Source::Agent(_)) => continue,
                    Some(Source::Server(first, _)) => {
                        return Err(fault::environment(format!(
                            "the MCP servers `{}` and `{}` both have a tool `{name}`; to choose one, give the agent its \
                             own `{name}` with an `mcp` step",
                            first.name, server.name
                        )));
                    }
                    None => {}
                }
                let schema = listed.get("inputSchema").map(|schema| expr::to_rounded_json(&expr::from_json(schema)));
                let (description, parameters) = (text_of(&listed["description"]).to_owned(), Parameters::new(schema));
                offers.push(Offer { name, description, parameters, source: Source::Server(server, listed) });
            }
        }
        Ok(Toolbox { offers, in_options })
    }
}

impl Toolbox<'_> {
    /// The request's `tools`. `write` gets a tool's name, description and parameters.
    pub fn written(&self, write: impl Fn(&str, String, Json) -> Json) -> Vec<Json> {
        let own = |offer: &Offer<'_>| write(&offer.name, offer.description.clone(), offer.parameters.json.clone());
        self.offers.iter().map(own).chain(items(&self.in_options).iter().cloned()).collect()
    }

    /// The names of all that is offered.
    pub fn names(&self) -> Vec<&str> {
        let others = items(&self.in_options).iter();
        let others = others.filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
        self.offers.iter().map(|offer| offer.name.as_str()).chain(others).collect()
    }

    /// Runs `calls` in order, each of which comes with its position in the turn's `tools`. None runs unless all are valid.
    pub async fn run<'c>(
        &self,
        calls: &[(usize, &'c Call)],
        exchange: &mut Exchange<'_, '_>,
    ) -> Result<Results<'c>, Fault> {
        let checked =
            calls.iter().map(|(_, call)| self.check(call, exchange.context)).collect::<Result<Vec<_>, _>>()?;
        let mut results = Results { texts: Vec::new(), is_complete: true };
        for (&(position, call), checked) in calls.iter().zip(checked) {
            let text = match checked {
                Some((offer, arguments)) => offer.run(arguments, position, exchange).await?,
                None => None,
            };
            results.is_complete &= text.is_some();
            results.texts.push((call, text.unwrap_or_else(|| NOT_RUN.into())));
        }
        Ok(results)
    }

    /// Fails on a call that no real tool could run. Returns the tool and the arguments, if Assize runs that tool.
    fn check(&self, call: &Call, context: &Context<'_>) -> Result<Option<(&Offer<'_>, Json)>, Fault> {
        let (name, fail) = (call.name.as_str(), |message: String| fault::failed(class::CHECK, message));
        if name.is_empty() {
            return Err(fail("the model called a tool without naming it".into()));
        }
        let arguments = call
            .parsed_exactly()
            .map_err(|error| fail(format!("the arguments of the call of `{name}` aren't JSON: {error}")))?;
        if let Some(offer) = self.offers.iter().find(|offer| offer.name == name) {
            offer.parameters.check(name, &arguments, context.scope)?;
            return Ok(Some((offer, arguments)));
        }
        let mut others = items(&self.in_options).iter().map(|tool| tool.get("function").unwrap_or(tool));
        if let Some(tool) = others.find(|tool| tool["name"] == name)
            && let Some(schema) = [&tool["parameters"], &tool["input_schema"]].into_iter().find(|it| it.is_object())
        {
            Parameters::new(Some(schema.clone())).check(name, &arguments, context.scope)?;
        }
        let names = self.names();
        // An agent that declares no tools may be a service that has its own.
        if names.is_empty() || names.contains(&name) {
            return Ok(None);
        }
        Err(fail(format!("the model called `{name}`, which is none of its tools: `{}`", names.join("`, `"))))
    }
}

impl Offer<'_> {
    /// Notes the result in the turn, and returns what the model gets back: `None` if the tool has no result.
    async fn run(
        &self,
        arguments: Json,
        position: usize,
        exchange: &mut Exchange<'_, '_>,
    ) -> Result<Option<String>, Fault> {
        let began = Instant::now();
        let ran = match &self.source {
            Source::Agent(tool) => {
                tool.run(&arguments, position, exchange).await.map(|text| text.map(|text| (text, None)))
            }
            Source::Server(server, listed) => {
                server.call_for_a_model(listed, arguments, exchange.context, exchange.report).await.map(Some)
            }
        };
        let ran = ran.map_err(|mut fault| {
            if fault.is_setback() {
                fault.notes.push(format!("in the model's call of the tool `{}`", self.name));
            }
            fault
        })?;
        let Some((text, structured)) = ran else { return Ok(None) };
        let call = &mut exchange.turn.tools[position];
        call.result = Some(structured.unwrap_or_else(|| result_in(&text)));
        if !matches!(self.source, Source::Agent(tool) if tool.steps().is_empty()) {
            call.ms = Some(millis(began.elapsed()));
        }
        Ok(Some(text))
    }
}
