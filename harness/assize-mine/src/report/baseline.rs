//! `--baseline`: the defects that an earlier run reported, and how a defect is recognised in a later one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use assize_core::{Project, parse_document};
use serde::{Deserialize, Serialize};

use crate::contract::{Contract, Rule};
use crate::execute::{DefectType, Outcome, Symptom};
use crate::input::{self, word};
use crate::{host, state};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    /// The earlier run's `defects.json`, as the report names it.
    pub from: String,
    pub defects: Vec<Known>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    pub about: String,
    pub identities: BTreeSet<String>,
}

/// What is read of `defects.json`.
#[derive(Deserialize)]
struct Listed {
    defects: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    #[serde(rename = "type")]
    kind: DefectType,
    symptom: Symptom,
    title: String,
    method: String,
    path: String,
    field: String,
    strategy: String,
    constraint: Broken,
    /// Absent from the runs of earlier releases.
    #[serde(default)]
    identities: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Broken {
    rule: Rule,
}

impl Baseline {
    /// `run` is a run's id or the end of it, its folder, or its `defects.json`.
    pub fn read(project: &Project, run: &str) -> Result<Self> {
        let given = Path::new(run);
        let path = if given.exists() { given.to_owned() } else { state::find_run(project, run)? };
        let path: PathBuf = if path.is_dir() { path.join("defects.json") } else { path };
        let listed: Listed =
            parse_document(host::read_file(&path)?.as_bytes(), &path).context("it isn't the report of a mining run")?;
        Ok(Self { from: project.relative(&path), defects: listed.defects.into_iter().map(Known::from).collect() })
    }

    pub fn knows(&self, identities: &BTreeSet<String>) -> bool {
        self.defects.iter().any(|known| !known.identities.is_disjoint(identities))
    }
}

impl From<Reported> for Known {
    fn from(defect: Reported) -> Self {
        let Reported { kind, symptom, title, method, path, field, strategy, constraint, mut identities } = defect;
        let endpoint = format!("{method} {path}");
        identities.insert(identity(kind, symptom, &endpoint, &field, &constraint.rule, &strategy));
        Self { about: format!("{endpoint}: {title}"), identities }
    }
}

pub fn identity_of(contract: &Contract, outcome: &Outcome) -> Option<String> {
    let (probe, finding) = outcome.suspect()?;
    let (field, rule) = (input::dotted(&finding.field), &contract.constraint(&finding.constraint)?.rule);
    Some(identity(finding.kind, finding.symptom, &finding.endpoint, &field, rule, &probe.strategy))
}

/// Holds no message, id or value, since those change from one release of a server to the next.
fn identity(kind: DefectType, symptom: Symptom, endpoint: &str, field: &str, rule: &Rule, strategy: &str) -> String {
    let how = match kind {
        DefectType::IllegalSuccess | DefectType::StateViolation => rule.name(),
        _ if field.is_empty() => strategy.to_owned(),
        _ => String::new(),
    };
    let parts = [&kind.to_string(), &word(symptom), endpoint, field, &how];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
}
