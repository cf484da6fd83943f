//! Gets the contract and the threat model, from the cache where its rules allow.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use assize_base::text::sha256;
use assize_core::Project;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::contract::{self, Contract, Profile, bundle};
use crate::documents::{self, Fallback};
use crate::execute::{Ledger, Runner, Server};
use crate::host::{self, Host};
use crate::intel::{self, Origin, ThreatModel};
use crate::probe::case::Dialect;
use crate::state::{OpenRun, Options, Phase, Reuse};

pub const CONTRACT: &str = "structured_contract.json";

/// A document that was just made, or taken from the cache.
#[derive(Debug)]
pub struct Obtained<T> {
    pub document: T,
    pub path: PathBuf,
    pub is_cached: bool,
    pub is_edited: bool,
    pub fallback: Option<Fallback>,
}

/// What a cached document must match, and whether it may be reused.
struct Wanted<'a> {
    target: &'a str,
    version: Option<&'a str>,
    /// Hashes of the inputs that the user named.
    made_from: &'a BTreeMap<String, String>,
    max_hours: u32,
    reuse: Reuse,
    /// The arguments of the `assize` command that makes the document.
    command: String,
}

/// The cached document, unless it must be made again. docs/mining-contracts.md has the table of these rules.
fn reusable<T: DeserializeOwned>(host: &Host, path: &Path, wanted: &Wanted) -> Result<Option<Obtained<T>>> {
    documents::ensure_not_newer(path)?;
    let (shown, command, reuse) = (host.project.relative(path), &wanted.command, wanted.reuse);
    if reuse == Reuse::True || !path.exists() {
        ensure!(reuse != Reuse::False, "{shown} is missing: run `assize {command}` first");
        return Ok(None);
    }
    let value: Value = documents::read(path).unwrap_or_default();
    for (key, wanted) in [("target", Some(wanted.target)), ("version", wanted.version)] {
        if let Some((found, wanted)) = value[key].as_str().zip(wanted).filter(|(found, wanted)| found != wanted) {
            bail!("mismatch: {} is for the {key} {found}, not {wanted}; remove it, or use --force", path.display());
        }
    }
    let document = documents::read::<T>(path);
    let age = Timestamp::now().duration_since(Timestamp::deserialize(&value["generated"]).unwrap_or_default());
    let changed_input = wanted.made_from.iter().find(|(key, hash)| value["made_from"][key] != **hash);
    let is_partial = value["is_partial"] == true;
    let is_edited = documents::is_edited(value);
    let why = match (&document, changed_input) {
        (Err(error), _) => format!("it can't be read: {error}"),
        _ if is_edited => "it was edited: its checksum doesn't match".into(),
        _ if is_partial => "only part of its sources could be read".into(),
        _ if age.as_hours() >= wanted.max_hours.into() => format!("it is older than {} hours", wanted.max_hours),
        (_, Some((input, _))) => format!("it was made from another {input}"),
        _ => return Ok(Some(Obtained { is_cached: true, ..made(document?, path.to_owned()) })),
    };
    if reuse != Reuse::False {
        host.say(&format!("Making {shown} again: {why}"));
        return Ok(None);
    }
    let Ok(document) = document else { bail!("{shown} is invalid ({why}): run `assize {command}`") };
    let state = if is_edited { "invalid" } else { "stale" };
    host.warn(&format!("{shown} is {state} ({why}), and is used as it is"));
    let fallback = Some(Fallback::new(format!("{shown} was used although {state}"), why));
    Ok(Some(Obtained { document, path: path.to_owned(), is_cached: true, is_edited, fallback }))
}

fn made<T>(document: T, path: PathBuf) -> Obtained<T> {
    Obtained { document, path, is_cached: false, is_edited: false, fallback: None }
}

/// The outer error is about the cache. The inner one says why history couldn't be gathered, which mining survives.
pub async fn threat_model(host: &Host, mut origin: Origin, reuse: Reuse) -> Result<Result<Obtained<ThreatModel>>> {
    let target = &host.options.target;
    let folder = host.project.results().join("intelligence").join(target);
    let path = folder.join(intel::FILE);
    let (max_hours, command) = (host.settings.intel_hours, format!("intel {target}"));
    let wanted = Wanted { target, version: None, made_from: &origin.made_from()?, max_hours, reuse, command };
    if let Some(cached) = reusable(host, &path, &wanted)? {
        return Ok(Ok(cached));
    }
    origin.repository = origin.repository.or_else(|| host.profile.repository.clone());
    Ok(intel::gather(host, target, &origin, &folder).await.map(|model| made(model, path)))
}

pub fn version_folder(project: &Project, options: &Options) -> PathBuf {
    project.results().join("mine").join(&options.target).join(&options.version)
}

/// Hashes of what a contract is made from, as far as that can be told without fetching anything.
fn fingerprints(options: &Options, profile: &Profile, pages: &[String]) -> Result<BTreeMap<String, String>> {
    let is_file = |location: &&String| Path::new(location).is_file();
    let mut made_from = BTreeMap::from([("profile".to_owned(), profile.fingerprint.clone())]);
    if let Some(spec) = options.openapi.as_ref().or(profile.openapi.as_ref().filter(is_file)) {
        let mut text = if is_file(&spec) { host::read_file(Path::new(spec))? } else { host::without_secrets(spec) };
        if bundle::is_split(&text) {
            text = parse_spec(spec, &text)?.to_string();
        }
        made_from.insert("spec".into(), sha256(text.as_bytes()));
    }
    // A page that can't be read becomes a fallback later, not an error here.
    let texts: Vec<_> = pages.iter().filter(is_file).map(|page| host::read_file(Path::new(page)).ok()).collect();
    if !texts.is_empty() {
        made_from.insert("version of a page".into(), sha256(format!("{texts:?}").as_bytes()));
    }
    Ok(made_from)
}

/// Whether a file that the run's contract was made from has changed. `--contract false` ignores that.
pub fn is_outdated(run: &OpenRun, options: &Options, profile: &Profile) -> Result<bool> {
    if run.state.phase <= Phase::Contract || options.contract == Reuse::False {
        return Ok(false);
    }
    let Contract { made_from, .. } = documents::read(&run.folder.join(CONTRACT))?;
    Ok(fingerprints(options, profile, &options.docs)?.iter().any(|(key, hash)| made_from.get(key) != Some(hash)))
}

/// Prints the contract's first few fallbacks.
pub fn mention_fallbacks(host: &Host, contract: &Obtained<Contract>) {
    const SHOWN: usize = 5;
    let fallbacks = &contract.document.fallbacks;
    for fallback in fallbacks.iter().take(SHOWN) {
        host.say(&format!("note: {fallback}"));
    }
    if fallbacks.len() > SHOWN {
        let path = host.project.relative(&contract.path);
        host.say(&format!("note: and {} more, under `fallbacks` in {path}", fallbacks.len() - SHOWN));
    }
}

/// Gets the contract. The server is only started if it has to serve its own spec.
pub async fn contract(host: &Host, server: &mut Server) -> Result<Obtained<Contract>> {
    let Host { options: options @ Options { target, version, .. }, profile, .. } = host;
    let mut pages = options.docs.clone();
    if pages.is_empty() && host.has_model() {
        pages.clone_from(&profile.docs);
    }
    let mut made_from = fingerprints(options, profile, &pages)?;
    if !pages.is_empty() {
        let shown: Vec<String> = pages.iter().map(|page| host::without_secrets(page)).collect();
        made_from.insert("set of pages".into(), sha256(format!("{shown:?} {}", host.has_model()).as_bytes()));
    }
    let path = version_folder(&host.project, options).join(CONTRACT);
    let (max_hours, command) = (host.settings.contract_hours, format!("contract {target} {version}"));
    let wanted =
        Wanted { target, version: Some(version), made_from: &made_from, max_hours, reuse: options.contract, command };
    if let Some(cached) = reusable(host, &path, &wanted)? {
        return Ok(cached);
    }

    let spec = match options.openapi.as_ref().or(profile.openapi.as_ref()) {
        Some(location) => {
            let text = read_spec(host, server, location).await;
            let shown = host::without_secrets(location);
            let text = text.with_context(|| format!("can't read the API's description at {shown}"))?;
            Some((parse_spec(location, &text)?, host.project.relative(Path::new(&shown))))
        }
        None if profile.statements.is_empty() => bail!(
            "nothing describes the API of {target}: give its Swagger or OpenAPI document with --openapi FILE_OR_URL \
             (there are profiles for {})",
            Profile::built_in_names().join(", ")
        ),
        None => None,
    };
    let mut contract =
        contract::build(profile, spec.as_ref().map(|(document, location)| (document, location.as_str())))?;
    (contract.target, contract.version) = (target.clone(), version.clone());
    (contract.generated, contract.made_from) = (Timestamp::now(), made_from);
    contract::read_pages(host, &mut contract, &pages).await;
    if pages.is_empty() && !profile.docs.is_empty() {
        let why = "reading a page takes a model: set EVAL_AGENT_JUDGE=1";
        contract.fallbacks.push(Fallback::new("documentation pages were not read", why));
    }
    // Pages that an interruption left unread mustn't be cached as unreadable.
    host.ensure_not_interrupted()?;
    documents::write_with_checksum(&path, &contract)?;
    Ok(made(contract, path))
}

/// A local spec comes with the files that it refers to.
fn parse_spec(location: &str, text: &str) -> Result<Value> {
    let mut document = host::parse(&host::without_secrets(location), text)?;
    if Path::new(location).is_file() && bundle::is_split(text) {
        bundle::bundle(&mut document, Path::new(location))?;
    }
    Ok(document)
}

async fn read_spec(host: &Host, server: &mut Server, location: &str) -> Result<String> {
    let has_server = server.is_ours || !server.base.is_empty();
    let is_served = has_server
        && contract::is_plain_path(location)
        && !Path::new(location).parent().is_some_and(|it| it.exists() && it != Path::new("/"));
    let mut location = location.to_owned();
    if is_served && !Path::new(&location).exists() {
        if server.is_ours {
            let unknown = Contract::default();
            let dialect = Dialect::new(host, &unknown, &server.base);
            Runner::new(host, dialect, server, Ledger::default()).connect().await?;
        }
        location = format!("{}{location}", server.base);
    }
    // The user's headers hold credentials, so they are only sent to the server under test.
    let origin = |address: &str| url::Url::parse(address).ok().map(|url| url.origin());
    let is_own = origin(&location).is_some_and(|own| Some(own) == origin(&server.base));
    let own_headers = if is_own { &host.options.headers } else { &BTreeMap::new() };
    let value = |variable| Some(host.project.env.get(variable)?.to_owned());
    let headers =
        Vec::from_iter(own_headers.iter().filter_map(|(name, variable)| Some((name.clone(), value(variable)?))));
    host.fetch(&location, &headers).await
}
