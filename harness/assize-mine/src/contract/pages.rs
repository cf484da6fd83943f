//! Has a model read documentation pages for what only prose says.

use std::collections::BTreeSet;

use anyhow::Result;
use assize_base::json::strict_object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Constraint, Contract, Document, Kind, Origin, Rule, Source};
use crate::documents::Fallback;
use crate::host::{self, Host};
use crate::input;

/// Characters of a page in one question.
const PART: usize = 16_000;
/// The rules that a page may state.
const CHECKS: &str = "minimum maximum above below min_length max_length min_items max_items enum pattern";
const MAX_PARTS: usize = 12;
/// A shorter quote would be found in any page.
const SHORTEST_QUOTE: usize = 12;

#[derive(Deserialize)]
struct Reply {
    constraints: Vec<Proposed>,
}

#[derive(Deserialize)]
struct Proposed {
    endpoint: String,
    field: String,
    check: String,
    value: Value,
    quote: String,
}

pub async fn read_pages(host: &Host, contract: &mut Contract, pages: &[String]) {
    for address in pages {
        let location = host::without_secrets(address);
        let read = read_page(host, contract, address, &location).await;
        if let Err(error) = &read {
            contract.fallbacks.push(Fallback::new(format!("{location} was not analysed"), error));
        }
        contract.sources.push(Document { location, analysed: read.is_ok() });
    }
}

/// `location` is the address as it may be stored.
async fn read_page(host: &Host, contract: &mut Contract, address: &str, location: &str) -> Result<()> {
    anyhow::ensure!(host.has_model(), "reading a page takes a model: set EVAL_AGENT_JUDGE=1");
    let mut page = host.fetch(address, &[]).await?;
    if page.trim_start().starts_with('<') {
        page = html2text::config::plain_no_decorate().string_from_read(page.as_bytes(), 400)?;
    }
    let letters: Vec<char> = page.chars().collect();
    anyhow::ensure!(letters.len() <= PART * MAX_PARTS, "it is longer than {} characters", PART * MAX_PARTS);
    let checks = Vec::from_iter(CHECKS.split(' '));
    let schema = strict_object(json!({"constraints": {"type": "array", "items": strict_object(json!({
        "endpoint": {"type": "string"},
        "field": {"type": "string"},
        "check": {"type": "string", "enum": checks},
        "value": {"type": "string", "description": "JSON: a number, a list of values, or a quoted regex"},
        "quote": {"type": "string"},
    }))}}));
    let (outline, searchable) = (outline(contract), squeezed(&page));
    for part in letters.chunks(PART).map(String::from_iter) {
        let sections = [("Endpoints and fields", outline.clone()), ("The page", part)];
        let reply: Reply = host.ask("contract_reader", &sections, &schema).await?;
        for proposed in reply.constraints {
            match accept(contract, &proposed, &searchable, location) {
                Ok(constraint) if contract.constraint(&constraint.id).is_none() => {
                    contract.constraints.push(constraint)
                }
                Ok(_) => {}
                Err(why) => {
                    let what = format!("a `{}` on {} from {location} was dropped", proposed.check, proposed.field);
                    contract.fallbacks.push(Fallback::new(what, why));
                }
            }
        }
    }
    Ok(())
}

fn accept(contract: &Contract, proposed: &Proposed, page: &str, location: &str) -> Result<Constraint, &'static str> {
    let quote = squeezed(&proposed.quote);
    if quote.len() < SHORTEST_QUOTE || !page.contains(&quote) {
        return Err("its quote isn't in the page");
    }
    let endpoint = contract.endpoint(&proposed.endpoint).ok_or("it names an endpoint that the API doesn't have")?;
    let field = input::undotted(&input::strip_brackets(&proposed.field));
    if !contract.has_field(endpoint, &field) {
        return Err("it names a field that the endpoint doesn't have");
    }
    let value = input::strip_variables(&host::unwrap_json(&proposed.value));
    let rule = Rule::deserialize(json!({"check": proposed.check, "value": value}));
    let rule = rule.ok().filter(|rule| rule.kind() != Kind::State).ok_or("its rule can't be checked")?;
    let source = Source { origin: Origin::Page, location: location.to_owned(), quote: Some(quote) };
    Ok(Constraint::new(&proposed.endpoint, &field, rule, source))
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn outline(contract: &Contract) -> String {
    let line = |key: String| {
        let own = contract.constraints.iter().filter(|it| it.endpoint == key && !it.field.is_empty());
        let fields: BTreeSet<String> = own.take(80).map(|constraint| input::dotted(&constraint.field)).collect();
        format!("{key}: {}\n", Vec::from_iter(fields).join(", "))
    };
    contract.endpoints.iter().filter(|it| it.left_out.is_none()).map(|it| line(it.key())).collect()
}
