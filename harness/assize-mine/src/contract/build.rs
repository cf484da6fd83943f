//! Makes a contract from a spec and a profile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::profile::{Profile, Stated, Statement};
use super::store::Store;
use super::{
    Constraint, Contract, Document, Encoding, Endpoint, Origin, Resource, Rule, Schema, Site, Source, Type, bundle,
    flaws, infer, items, openapi, resources, sample, sites,
};
use crate::documents::Fallback;
use crate::{host, input};

/// Operations on a whole server, after which nothing else could be tested.
const SERVER_WIDE: [&str; 9] = ["reset", "shutdown", "restart", "reboot", "quit", "exit", "purge", "wipe", "logout"];

/// `spec` is the document and where it came from.
pub fn build(profile: &Profile, spec: Option<(&Value, &str)>) -> Result<Contract> {
    let mut contract = Contract { sentinels: profile.sentinels.clone(), ..Contract::default() };
    if let Some((document, location)) = spec {
        let spec = openapi::read(&input::strip_variables(document)).with_context(|| format!("can't use {location}"))?;
        contract.sources.push(Document { location: location.to_owned(), analysed: true });
        let schemas = spec.endpoints.iter().map(|endpoint| &endpoint.input).chain(spec.definitions.named.values());
        let in_schemas = schemas.flat_map(Schema::parts).flat_map(|part| part.ignored.clone());
        contract.fallbacks.extend(spec.ignored.into_iter().chain(in_schemas));
        for reference in spec.unresolved.iter().map(|reference| host::without_secrets(reference)) {
            let why = match reference.strip_prefix('#') {
                Some(_) => "the spec has nothing at that place",
                None => "only JSON and YAML files beside a local spec are read, and this isn't one of them",
            };
            let shown = reference.strip_prefix('#').map_or(reference.clone(), |pointer| bundle::locate("", pointer));
            contract.fallbacks.push(Fallback::new(format!("anything is taken as valid for {shown}"), why));
        }
        (contract.base_path, contract.endpoints, contract.definitions) =
            (spec.base_path, spec.endpoints, spec.definitions);
    }
    if !profile.fingerprint.is_empty() {
        contract.sources.push(Document { location: "the target's profile".into(), analysed: true });
    }
    for (name, statement) in &profile.statements {
        contract.endpoints.push(statement_endpoint(name, statement, &mut contract.fallbacks));
    }
    for endpoint in &mut contract.endpoints {
        endpoint.left_out = endpoint.left_out.take().or_else(|| reason_to_leave_out(endpoint, profile));
    }

    contract.resources = items::find(&contract.endpoints);
    contract.store = profile.store.clone().or_else(|| infer::store(&contract));
    if let Some(store) = &profile.store {
        add_store_resource(&mut contract, store, profile)?;
    }
    contract.constraints = constraints(&mut contract, profile, spec.map_or("", |(_, location)| location))?;
    for (index, sentinel) in profile.sentinels.iter().enumerate() {
        if !contract.constraints.iter().any(|constraint| sentinel.is_for(&constraint.field)) {
            let why = format!("no field with a rule ends in {}", sentinel.field);
            contract.fallbacks.push(flaws::ignored(&format!("profile/sentinels/{index}"), why));
        }
    }
    // A schema that several endpoints share has produced its fallbacks once for each.
    let mut met = BTreeSet::new();
    contract.fallbacks.retain(|fallback| met.insert((fallback.what.clone(), fallback.reason.clone())));
    Ok(contract)
}

fn reason_to_leave_out(endpoint: &Endpoint, profile: &Profile) -> Option<String> {
    let (path, action) = (endpoint.path.trim_end_matches('/'), endpoint.last_word());
    // A parameter that the profile fills, such as a default tenant, isn't mining's own id, unless it ends the path.
    let has_id_in = |part: &str| {
        let is_given = |name: &str| profile.values.contains_key(name) && !path.ends_with(&format!("{{{name}}}"));
        endpoint.path_parameters().iter().any(|name| part.contains(&format!("{{{name}}}")) && !is_given(name))
    };
    // A read must match as a whole: `GET /shutdown` is left out, and `GET /exit-codes` isn't.
    let is_server_wide = if endpoint.only_reads() {
        input::is_named(action, &SERVER_WIDE)
    } else {
        input::has_word(action, &SERVER_WIDE)
    };
    let reason = if profile.leave_out.iter().any(|part| endpoint.path.contains(part)) {
        "the profile leaves it out"
    } else if is_server_wide && !has_id_in(&path[..path.rfind(&format!("/{action}")).unwrap_or(0)]) {
        "it acts on the whole server"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

fn profile_schema(raw: &Value, at: &str, fallbacks: &mut Vec<Fallback>) -> Schema {
    let schema = Schema::read(raw, at);
    for part in schema.parts() {
        let written = part.at.strip_prefix(at).and_then(|inside| raw.pointer(inside));
        fallbacks.extend(written.into_iter().flat_map(|written| flaws::unknown_keywords(written, &part.at)));
        fallbacks.extend(part.ignored.iter().cloned());
    }
    schema
}

fn statement_endpoint(name: &str, statement: &Statement, fallbacks: &mut Vec<Fallback>) -> Endpoint {
    let mut endpoint = Endpoint {
        method: "SQL".into(),
        path: name.to_owned(),
        encoding: Encoding::Sql,
        sql: Some(statement.sql.clone()),
        input: Schema::of_type(Type::Object),
        ..Endpoint::default()
    };
    let at = |parameter: &str| input::child(&format!("profile/statements/{name}/parameters"), parameter);
    let variables = input::variables_in(&statement.sql);
    let unused = statement.parameters.keys().filter(|parameter| !variables.contains(*parameter));
    fallbacks.extend(unused.map(|parameter| flaws::ignored(&at(parameter), "the statement doesn't use it")));
    for variable in variables {
        match statement.parameters.get(&variable) {
            Some(raw) => {
                endpoint.add_parameter("body", &variable, profile_schema(raw, &at(&variable), fallbacks), true)
            }
            None => endpoint.add_parameter("path", &variable, Schema::of_type(Type::String), true),
        }
    }
    endpoint
}

/// Makes the profile's collection a resource, even where paths don't show it as one.
fn add_store_resource(contract: &mut Contract, store: &Store, profile: &Profile) -> Result<()> {
    for operation in store.operations() {
        let key = &operation.endpoint;
        ensure!(contract.endpoint(key).is_some(), "the profile's store uses `{key}`, which this API doesn't have");
    }
    let creator = &store.create.endpoint;
    if !contract.resources.iter().any(|resource| resource.creator == *creator) {
        let collection = Resource { noun: "collection".into(), creator: creator.clone(), ..Resource::default() };
        contract.resources.insert(0, collection);
    }
    // An endpoint that writes records is tested as part of the store, not as the creator of a resource.
    let is_in_store = |key: &String| store.operations().any(|operation| operation.endpoint == *key);
    contract.resources.retain(|it| it.creator == *creator || !is_in_store(&it.creator));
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
            profile.statements.get(&endpoint.path).map_or_else(|| bundle::locate(spec, at), |it| it.source.clone());
        let quote = Some(if endpoint.description.is_empty() { &endpoint.summary } else { &endpoint.description });
        Source { origin, location, quote: quote.filter(|text| origin == Origin::Implied && !text.is_empty()).cloned() }
    };
    let mut all = Vec::new();
    for endpoint in &contract.endpoints {
        let sites = sites::sites(&contract.definitions, endpoint);
        if sites.len() == sites::MAX_SITES {
            let what = format!("only {} fields of {} are known", sites.len(), endpoint.key());
            contract.fallbacks.push(Fallback::new(what, "that is the limit for one endpoint"));
        }
        for site in sites {
            let shapes = contract.definitions.shapes(&site.schema);
            contract.fallbacks.extend(shapes.iter().flat_map(|shape| shape.ignored.iter().cloned()));
            for (rule, at) in site.rules(&contract.definitions, endpoint) {
                all.push(Constraint::new(&endpoint.key(), &site.pointer, rule, source(endpoint, &at, Origin::Spec)));
            }
        }
    }
    for (index, stated) in profile.constraints.iter().enumerate() {
        all.extend(stated_constraints(contract, stated, &format!("profile/constraints/{index}/schema"))?);
    }
    for (key, field, rule) in resources::implied_rules(contract).into_iter().chain(dimensions(contract, profile)) {
        let Some(endpoint) = contract.endpoint(&key) else { continue };
        all.push(Constraint::new(&key, &field, rule, source(endpoint, &endpoint.input.at, Origin::Implied)));
    }
    let mut ids = BTreeSet::new();
    all.retain(|constraint| ids.insert(constraint.id.clone()));
    Ok(all)
}

fn stated_constraints(contract: &mut Contract, stated: &Stated, at: &str) -> Result<Vec<Constraint>> {
    let Stated { endpoint: key, field, .. } = stated;
    let mut flaws = Vec::new();
    let mut site = Site::undescribed(&input::undotted(field));
    site.schema = profile_schema(&stated.schema, at, &mut flaws);
    for nested in ["properties", "required", "items"].into_iter().filter(|it| stated.schema.get(it).is_some()) {
        flaws.push(flaws::ignored(&format!("{at}/{nested}"), "an inner field takes a constraint of its own"));
    }
    let endpoint = contract.endpoint(key);
    let endpoint = endpoint.with_context(|| format!("the profile constrains `{key}`, which this API doesn't have"))?;
    ensure!(
        contract.has_field(endpoint, &site.pointer),
        "the profile constrains `{field}`, which `{key}` doesn't have: write a field as `query.limit` or `body.ids[]`"
    );
    let rules = site.rules(&contract.definitions, endpoint);
    let reasons: String = flaws.iter().map(|flaw| format!("; {flaw}")).collect();
    ensure!(
        !rules.is_empty(),
        "the profile's schema for `{field}` of `{key}` has no rule that can be checked{reasons}"
    );
    contract.fallbacks.extend(flaws);
    let source = Source { origin: Origin::Profile, location: stated.source.clone(), quote: None };
    Ok(rules.into_iter().map(|(rule, _)| Constraint::new(key, &site.pointer, rule, source.clone())).collect())
}

/// Vectors must fit a collection that the profile describes, or that was created with a dimension.
fn dimensions(contract: &Contract, profile: &Profile) -> Vec<(String, String, Rule)> {
    let Some(store) = &contract.store else { return Vec::new() };
    let settings = contract.endpoint(&store.create.endpoint).map(|it| contract.fields(it, "body")).unwrap_or_default();
    if profile.store.is_none() && !settings.keys().any(|name| sample::is_dimension(name)) {
        return Vec::new();
    }
    let rule = Rule::Dimension(store.dimension);
    store.operations().filter_map(|it| Some((it.endpoint.clone(), it.vector_field()?, rule.clone()))).collect()
}
