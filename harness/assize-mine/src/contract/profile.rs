//! A target as data: how its server is started, checked and used.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use assize_base::text::sha256;
use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::store::Store;
use crate::selector::Selector;
use crate::{host, input};

static BUILT_IN: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let parsed = host::parse("targets.yaml", include_str!("targets.yaml"));
    serde_json::from_value(parsed.expect("the built-in profiles parse")).expect("they are a map")
});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// `owner/name` on GitHub.
    pub repository: Option<String>,
    /// A URL, a file, or a path that the server itself serves.
    pub openapi: Option<String>,
    pub docs: Vec<String>,
    #[serde(deserialize_with = "first_available")]
    pub start: Option<Start>,
    /// A step of the case language that passes while the server is up.
    pub health: Option<Value>,
    /// Steps that run once on each server.
    pub setup: Vec<Value>,
    /// SQL that runs first on each connection.
    pub session: Vec<String>,
    pub refusal: Option<Refusal>,
    /// What a successful answer matches if the server itself failed.
    #[serde(deserialize_with = "regex")]
    pub failure: Option<Regex>,
    /// Values that exist on every server, such as a default tenant, by the parameter's name.
    pub values: BTreeMap<String, Value>,
    /// Endpoints whose path holds one of these are never called.
    pub leave_out: Vec<String>,
    pub constraints: Vec<Stated>,
    pub sentinels: Vec<Sentinel>,
    pub statements: BTreeMap<String, Statement>,
    pub store: Option<Store>,
    /// Changes whenever the profile does; empty if there is none.
    #[serde(skip)]
    pub fingerprint: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    #[serde(deserialize_with = "words")]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Removes what killing the command would leave, such as a container.
    #[serde(default, deserialize_with = "words")]
    pub stop: Vec<String>,
    #[serde(default = "loopback")]
    pub url: String,
    /// Seconds that the server may take to come up.
    #[serde(default = "a_minute")]
    pub wait: u64,
}

/// How a server refuses inside a successful answer.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    pub select: Selector,
    #[serde(default)]
    pub unless: Vec<Value>,
}

/// A constraint that the documentation states and the spec doesn't.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub endpoint: String,
    pub field: String,
    pub schema: Value,
    pub source: String,
}

/// A value that looks out of range, but has a documented meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sentinel {
    /// The end of a field's dotted name.
    pub field: String,
    pub value: Value,
    pub means: String,
    pub source: String,
}

/// A SQL statement that is mined like an HTTP endpoint.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub sql: String,
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// The statement changes how the collection works, so probes use the collection afterwards.
    #[serde(default)]
    pub configures: bool,
    pub source: String,
}

fn loopback() -> String {
    format!("http://127.0.0.1:{}", input::variable("port"))
}

fn a_minute() -> u64 {
    60
}

fn words<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Value>::deserialize(from)?.iter().map(input::plain).collect())
}

fn regex<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

/// Of a list of ways to start a server, the first whose program is on PATH, or else the last.
fn first_available<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Start>, D::Error> {
    let ways = match Value::deserialize(from)? {
        Value::Array(ways) => ways,
        Value::Null => Vec::new(),
        way => vec![way],
    };
    let mut ways = ways.into_iter().map(Start::deserialize).collect::<Result<Vec<_>, _>>().map_err(D::Error::custom)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_on_path = |program: &String| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    let available = ways.iter().position(|way| way.command.first().is_some_and(is_on_path));
    Ok(available.map(|index| ways.swap_remove(index)).or_else(|| ways.pop()))
}

/// The profile with the keys of each entry of `versions` that names this version, such as `2.3` for 2.3.5.
fn for_version(raw: &Value, version: &str) -> Result<Value> {
    let mut keys = raw.as_object().context("a profile must be a map")?.clone();
    let Some(versions) = keys.remove("versions") else { return Ok(keys.into()) };
    for (start, own) in versions.as_object().context("in `versions`: it must be a map from a version to keys")? {
        let own = own.as_object().with_context(|| format!("in `versions`: {start} must be a map of keys"))?;
        if format!("{version}.").starts_with(&format!("{}.", start.trim_start_matches('v'))) {
            keys.extend(own.clone());
        }
    }
    Ok(keys.into())
}

impl Refusal {
    pub fn is_in(&self, answer: &Value) -> bool {
        self.select.select(answer).into_iter().any(|found| !found.is_null() && !self.unless.contains(found))
    }
}

impl Sentinel {
    pub fn is_for(&self, pointer: &str) -> bool {
        pointer.ends_with(&input::undotted(&self.field))
    }
}

impl Profile {
    pub fn built_in_names() -> Vec<&'static str> {
        BUILT_IN.keys().map(String::as_str).collect()
    }

    /// The project's own profile for a target, else the built-in one, else an empty one.
    pub fn find(root: &Path, target: &str, version: &str) -> Result<Self> {
        let own =
            |extension| assize_base::text::find_file(&root.join("fixtures/targets"), &format!("{target}.{extension}"));
        match own("yaml").or_else(|| own("yml")) {
            Some(path) => host::read_file(&path)
                .and_then(|text| host::parse(&path.to_string_lossy(), &text))
                .and_then(|raw| Self::read(&raw, version))
                .with_context(|| format!("can't use the profile {}", path.display())),
            None => {
                BUILT_IN.get(&target.to_lowercase()).map_or_else(|| Ok(Self::default()), |raw| Self::read(raw, version))
            }
        }
    }

    fn read(raw: &Value, version: &str) -> Result<Self> {
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("<([a-z][a-z0-9_]*)>").expect("a valid regex"));
        let version = version.trim_start_matches('v');
        let marked = input::map_text(&for_version(raw, version)?, &|text| {
            PLACEHOLDER.replace_all(&text.replace("<version>", version), "⟦$1⟧").into()
        });
        // One key at a time, so that an error can say where it is.
        for (key, value) in marked.as_object().into_iter().flatten() {
            Self::deserialize(serde_json::json!({key: value})).map_err(|error| anyhow!("in `{key}`: {error}"))?;
        }
        Ok(Self { fingerprint: sha256(marked.to_string().as_bytes()), ..Self::deserialize(&marked)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_containers_stay_on_loopback_and_are_limited() {
        let starts = BUILT_IN.values().map(|profile| &profile["start"]);
        let ways = starts.flat_map(|start| start.as_array().map_or(std::slice::from_ref(start), Vec::as_slice));
        let containers: Vec<_> = ways.filter(|way| way["command"][0] == "docker").collect();
        for way in &containers {
            let line = Start::deserialize(*way).unwrap().command.join(" ");
            assert!(line.contains("--memory ") && line.contains("--cpus 2 --publish 127.0.0.1:"), "{line}");
            assert!(way["stop"].is_array() && line.contains("<version>"), "{line}");
        }
        assert_eq!(containers.len(), 3);
    }

    #[test]
    fn a_version_gets_its_own_keys() {
        let creator =
            |version| Profile::find(Path::new("/nonexistent"), "milvus", version).unwrap().store.unwrap().create;
        assert!(creator("v2.3.5").endpoint.contains("/v1/") && creator("2.30.0").endpoint.contains("/v2/"));
    }
}
