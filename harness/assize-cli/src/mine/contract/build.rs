//! Makes a contract from a spec and a profile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::profile::{Profile, Statement};
use super::store::Store;
use super::{
    Constraint, Contract, Document, Encoding, Endpoint, Origin, Resource, Rule, Schema, Source, Type, infer, openapi,
    resources, sample, sites,
};
use crate::mine::documents::Fallback;
use crate::mine::input;

/// Operations on a whole server, after which nothing else could be tested.
const SWEEPING: [&str; 9] = ["reset", "shutdown", "restart", "reboot", "quit", "exit", "purge", "wipe", "logout"];

/// `spec` is the document and where it came from.
pub fn build(profile: &Profile, spec: Option<(&Value, &str)>) -> Result<Contract> {
    let mut contract = Contract { sentinels: profile.sentinels.clone(), ..Contract::default() };
    if let Some((document, location)) = spec {
        let spec = openapi::read(&input::disarm_all(document)).with_context(|| format!("can't use {location}"))?;
        contract.sources.push(Document { location: location.to_owned(), analysed: true });
        let schemas = spec.endpoints.iter().map(|endpoint| &endpoint.input).chain(spec.definitions.named.values());
        for part in schemas.flat_map(Schema::parts) {
            let why = part.unknown_type.as_ref().map(|name| format!("{name} is no type"));
            contract
                .fallbacks
                .extend(why.map(|why| Fallback::new(format!("any type is taken as valid at #{}", part.at), why)));
        }
        for reference in spec.unresolved {
            let why =
                "references are only followed inside the spec, and this one isn't there: bundle the spec into one file";
            contract.fallbacks.push(Fallback::new(format!("anything is taken as valid for {reference}"), why));
            contract.sources.push(Document { location: reference, analysed: false });
        }
        (contract.base_path, contract.endpoints, contract.definitions) =
            (spec.base_path, spec.endpoints, spec.definitions);
    }
    if !profile.fingerprint.is_empty() {
        contract.sources.push(Document { location: "the target's profile".into(), analysed: true });
    }
    contract.endpoints.extend(profile.statements.iter().map(|(name, statement)| statement_endpoint(name, statement)));
    for endpoint in &mut contract.endpoints {
        endpoint.left_out = endpoint.left_out.take().or_else(|| reason_to_leave_out(endpoint, profile));
    }

    contract.resources = resources::find(&contract.endpoints);
    contract.store = profile.store.clone().or_else(|| infer::store(&contract));
    if let Some(store) = &profile.store {
        adopt(&mut contract, store, profile)?;
    }
    contract.constraints = constraints(&mut contract, profile, spec.map_or("", |(_, location)| location))?;
    Ok(contract)
}

fn reason_to_leave_out(endpoint: &Endpoint, profile: &Profile) -> Option<String> {
    let reason = if profile.leave_out.iter().any(|part| endpoint.path.contains(part)) {
        "the profile leaves it out"
    } else if !endpoint.only_reads() && !endpoint.path.contains('{') && input::has_word(endpoint.last_word(), &SWEEPING)
    {
        "it acts on the whole server"
    } else if endpoint.method == "DELETE" && !endpoint.path.contains('{') && !is_in_store(endpoint, profile) {
        "it could delete what no probe created"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

fn is_in_store(endpoint: &Endpoint, profile: &Profile) -> bool {
    profile.store.iter().flat_map(Store::operations).any(|operation| operation.endpoint == endpoint.key())
}

fn statement_endpoint(name: &str, statement: &Statement) -> Endpoint {
    let mut endpoint = Endpoint {
        method: "SQL".into(),
        path: name.to_owned(),
        encoding: Encoding::Sql,
        sql: Some(statement.sql.clone()),
        input: Schema::of_type(Type::Object),
        ..Endpoint::default()
    };
    for variable in input::variables_in(&statement.sql) {
        match statement.parameters.get(&variable) {
            Some(raw) => {
                endpoint.add_parameter("body", &variable, Schema::read(raw, &input::child("", &variable)), true)
            }
            None => endpoint.add_parameter("path", &variable, Schema::of_type(Type::String), true),
        }
    }
    endpoint
}

/// Makes the profile's collection a resource, even where paths don't show it as one.
fn adopt(contract: &mut Contract, store: &Store, profile: &Profile) -> Result<()> {
    for operation in store.operations() {
        let key = &operation.endpoint;
        ensure!(contract.endpoint(key).is_some(), "the profile's store uses `{key}`, which this API doesn't have");
    }
    let creator = &store.create.endpoint;
    if !contract.resources.iter().any(|resource| resource.creator == *creator) {
        contract
            .resources
            .insert(0, Resource { noun: "collection".into(), creator: creator.clone(), ..Resource::default() });
    }
    // What writes records is tested as that, not as the creator of one thing.
    contract
        .resources
        .retain(|it| it.creator == *creator || store.operations().all(|used| used.endpoint != it.creator));
    for resource in contract.resources.iter_mut().filter(|resource| resource.creator == *creator) {
        resource.deleter = store.drop.as_ref().map(|drop| drop.endpoint.clone()).or(resource.deleter.take());
        let configuring = profile.statements.iter().filter(|(_, statement)| statement.configures);
        resource.updaters.extend(configuring.map(|(name, _)| format!("SQL {name}")));
    }
    Ok(())
}

fn constraints(contract: &mut Contract, profile: &Profile, spec: &str) -> Result<Vec<Constraint>> {
    let source = |endpoint: &Endpoint, at: &str, origin| {
        let location =
            profile.statements.get(&endpoint.path).map_or_else(|| format!("{spec}#{at}"), |it| it.source.clone());
        let quote = Some(if endpoint.description.is_empty() { &endpoint.summary } else { &endpoint.description });
        Source { origin, location, quote: quote.filter(|text| origin == Origin::Implied && !text.is_empty()).cloned() }
    };
    let mut all = Vec::new();
    for endpoint in &contract.endpoints {
        let sites = sites::sites(&contract.definitions, endpoint);
        if sites.len() == sites::MAX_SITES {
            let what = format!("only the {} shallowest fields of {} are known", sites.len(), endpoint.key());
            contract.fallbacks.push(Fallback::new(what, "that is the limit for one endpoint"));
        }
        for site in sites {
            for (rule, at) in site.rules(&contract.definitions, endpoint) {
                all.push(Constraint::new(&endpoint.key(), &site.pointer, rule, source(endpoint, &at, Origin::Spec)));
            }
        }
    }
    for stated in &profile.constraints {
        let key = &stated.endpoint;
        ensure!(contract.endpoint(key).is_some(), "the profile constrains `{key}`, which this API doesn't have");
        let schema = Schema::read(&stated.schema, "");
        let source = Source { origin: Origin::Profile, location: stated.source.clone(), quote: None };
        let rules =
            (!schema.types.is_empty()).then(|| Rule::Type(schema.types.clone())).into_iter().chain(schema.rules);
        all.extend(rules.map(|rule| Constraint::new(key, &input::undotted(&stated.field), rule, source.clone())));
    }
    for (key, field, rule) in resources::promises(contract).into_iter().chain(dimensions(contract, profile)) {
        let Some(endpoint) = contract.endpoint(&key) else { continue };
        all.push(Constraint::new(&key, &field, rule, source(endpoint, &endpoint.input.at, Origin::Implied)));
    }
    let mut ids = BTreeSet::new();
    all.retain(|constraint| ids.insert(constraint.id.clone()));
    Ok(all)
}

/// Vectors must fit a collection that the profile describes, or that was created with a dimension.
fn dimensions(contract: &Contract, profile: &Profile) -> Vec<(String, String, Rule)> {
    let Some(store) = &contract.store else { return Vec::new() };
    let settings = contract.endpoint(&store.create.endpoint).map(|it| contract.fields(it, "body")).unwrap_or_default();
    if profile.store.is_none() && !settings.keys().any(|name| sample::is_dimension(name)) {
        return Vec::new();
    }
    store
        .operations()
        .filter_map(|it| Some((it.endpoint.clone(), it.vector_field()?, Rule::Dimension(store.dimension))))
        .collect()
}
