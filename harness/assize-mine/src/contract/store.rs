//! A collection of records with vectors: how to write and read it, as a profile says or a spec suggests.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::sample;
use crate::input;
use crate::selector::Selector;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Store {
    pub ids: Ids,
    #[serde(default = "usual_dimension")]
    pub dimension: usize,
    /// Fields, in any endpoint, that name the collection.
    #[serde(default)]
    pub named_by: Vec<String>,
    /// Seconds that a write may take to show.
    #[serde(default)]
    pub settle: u64,
    /// The store was guessed from a spec, so the survey must find where its answers hold their results.
    #[serde(default)]
    pub is_inferred: bool,
    pub create: Operation,
    pub drop: Option<Operation>,
    pub insert: Operation,
    pub upsert: Option<Operation>,
    pub count: Option<Operation>,
    pub delete: Option<Operation>,
    #[serde(default)]
    pub searches: Vec<Operation>,
    #[serde(default)]
    pub filters: Vec<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    Integer,
    String,
    Uuid,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub endpoint: String,
    pub path: Option<Value>,
    pub query: Option<Value>,
    pub body: Option<Value>,
    /// Where the answer has the count, the number of records affected, or the ids.
    pub read: Option<Selector>,
    /// Without a metric, a search is only tested on vectors that all metrics rank alike.
    pub metric: Option<Metric>,
    /// Further fields that this search needs in the body of the store's `create`.
    pub create: Option<Value>,
    pub keeps: Option<Keeps>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    L2,
    Cosine,
    Dot,
}

/// The records that a filter keeps, by their group and the one asked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keeps {
    Equal,
    Other,
    Less,
    AtLeast,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub id: Value,
    pub vector: Vec<f64>,
    pub group: u64,
}

fn usual_dimension() -> usize {
    sample::DIMENSION
}

impl Store {
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        let optional = [&self.upsert, &self.count, &self.delete, &self.drop].into_iter().flatten();
        [&self.create, &self.insert].into_iter().chain(optional).chain(&self.searches).chain(&self.filters)
    }

    /// The same number always gives the same record. Vectors are in 1/64ths, which every float holds exactly.
    pub fn record(&self, number: u64, dimension: usize) -> Record {
        let mut random = fastrand::Rng::with_seed(number);
        let id = match self.ids {
            Ids::Integer => json!(sample::SPARE_ID + number),
            Ids::String => json!(format!("r{number}")),
            Ids::Uuid => json!(format!("00000000-0000-4000-8000-{number:012}")),
        };
        let vector = (0..dimension).map(|_| f64::from(random.i8(-64..64)) / 64.0 + 1.0 / 128.0).collect();
        Record { id, vector, group: number % 3 }
    }
}

impl Operation {
    pub fn template(&self) -> Value {
        let places = [("path", &self.path), ("query", &self.query), ("body", &self.body)];
        places.into_iter().filter_map(|(place, value)| Some((place, value.clone()?))).collect()
    }

    pub fn takes_many(&self) -> bool {
        let template = self.template().to_string();
        ["⟦ids⟧", "⟦vectors⟧", r#""$each""#].iter().any(|sign| template.contains(sign))
    }

    /// The input for these records. Outside `$each`, `id`, `vector` and `group` are those of the first.
    pub fn fill(&self, records: &[Record], k: usize) -> Value {
        fill(&self.template(), records, k)
    }

    /// The pointer of the (first) vector in the input.
    pub fn vector_field(&self) -> Option<String> {
        let template = self.template();
        input::descendants(&template, 8).into_iter().find_map(|(pointer, value)| match input::as_variable(value)? {
            "vector" => Some(pointer.replace("/$each", "/0")),
            "vectors" => Some(pointer + "/0"),
            _ => None,
        })
    }
}

fn fill(template: &Value, records: &[Record], k: usize) -> Value {
    match template {
        Value::Object(map) => match map.get("$each") {
            Some(row) => records.chunks(1).map(|record| fill(row, record, k)).collect(),
            None => map.iter().map(|(key, value)| (key.clone(), fill(value, records, k))).collect(),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, records, k)).collect(),
        scalar => input::substitute(scalar, &|name| match name {
            "k" => Some(json!(k)),
            "ids" => Some(records.iter().map(|record| record.id.clone()).collect()),
            "vectors" => Some(records.iter().map(|record| json!(record.vector)).collect()),
            "id" => records.first().map(|record| record.id.clone()),
            "vector" => records.first().map(|record| json!(record.vector)),
            "group" => records.first().map(|record| json!(record.group)),
            "dimension" => records.first().map(|record| json!(record.vector.len())),
            _ => None,
        }),
    }
}

impl Metric {
    /// Smaller is nearer.
    pub fn distance(self, one: &[f64], other: &[f64]) -> f64 {
        let dot = |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
        match self {
            Self::L2 => one.iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum(),
            Self::Cosine => 1.0 - dot(one, other) / (dot(one, one) * dot(other, other)).sqrt(),
            Self::Dot => -dot(one, other),
        }
    }
}

impl Keeps {
    pub fn keeps(self, group: u64, asked: u64) -> bool {
        match self {
            Self::Equal => group == asked,
            Self::Other => group != asked,
            Self::Less => group < asked,
            Self::AtLeast => group >= asked,
        }
    }
}
