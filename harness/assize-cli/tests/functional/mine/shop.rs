//! The server that `shop.yaml` describes. It is correct but for the faults that a test plants.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::stand_in::{Reply, path_and_query, reply};
use crate::support::Request;

pub const SPEC: &str = include_str!("shop.yaml");
const ANY: RangeInclusive<i64> = i64::MIN..=i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NoLeastLimit,
    VagueDimension,
    FailsAtLargestK,
    CountsOneLess,
    KeepsDeletedTasks,
    IgnoresKind,
    ZeroPriorityIsDefault,
    FarthestFirst,
    RemovesWhatIsNotThere,
    DiesWithoutLinks,
    /// It answers, and dies afterwards.
    DiesAfterTopPriority,
    /// Only the first time: nothing that a replay would show.
    FailsOnce,
}

#[derive(Debug, Default)]
pub struct Shop {
    pub faults: Vec<Fault>,
    /// While this file is missing, the server is dead. Its start command creates it.
    pub pulse: Option<PathBuf>,
    tasks: BTreeMap<u64, Value>,
    shelves: BTreeMap<String, Shelf>,
    last_id: u64,
}

#[derive(Debug)]
struct Shelf {
    dimension: usize,
    links: i64,
    points: BTreeMap<i64, Vec<f64>>,
}

type Answer = Result<Value, Reply>;

fn refuse(message: impl Into<String>) -> Reply {
    reply(400, json!({"error": message.into()}))
}

fn not_found() -> Reply {
    reply(404, json!({"error": "not found"}))
}

fn integer(value: Option<&Value>, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>, Reply> {
    let read = |value: &Value| {
        value.as_i64().filter(|number| range.contains(number)).ok_or_else(|| refuse(format!("{name} is invalid")))
    };
    value.map(read).transpose()
}

fn required<T>(value: Option<T>, name: &str) -> Result<T, Reply> {
    value.ok_or_else(|| refuse(format!("{name} is missing or invalid")))
}

impl Shop {
    pub fn with(faults: &[Fault]) -> Self {
        Self { faults: faults.to_vec(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.shelves.is_empty()
    }

    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn is_alive(&self) -> bool {
        self.pulse.as_ref().is_none_or(|pulse| pulse.exists())
    }

    fn die(&mut self) {
        std::fs::remove_file(self.pulse.as_ref().unwrap()).unwrap();
        (self.tasks, self.shelves) = Default::default();
    }

    pub fn answer(&mut self, request: &Request) -> Option<Reply> {
        let answer = self.is_alive().then(|| self.route(request))?;
        (answer.is_ok() || self.is_alive()).then(|| answer.map_or_else(|refusal| refusal, |body| reply(200, body)))
    }

    fn route(&mut self, request: &Request) -> Answer {
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        if request.method.starts_with('P') && !body.is_object() {
            return Err(refuse("the body must be an object"));
        }
        let (path, query) = path_and_query(request);
        let path: Vec<&str> = path.strip_prefix("/v1/").ok_or_else(not_found)?.split('/').collect();
        match (request.method.as_str(), &path[..]) {
            ("POST", ["tasks"]) => {
                required(body.get("title"), "title")?;
                self.last_id += 1;
                self.write_task(self.last_id, json!({"id": self.last_id, "priority": 3, "kind": "chore"}), &body)
            }
            ("GET", ["tasks"]) => self.list_tasks(&query),
            (method, ["tasks", id]) => {
                let id = id.parse().map_err(|_| not_found())?;
                let task = self.tasks.get(&id).ok_or_else(not_found)?.clone();
                match method {
                    "PATCH" => return self.write_task(id, task, &body),
                    "DELETE" if !self.has(Fault::KeepsDeletedTasks) => drop(self.tasks.remove(&id)),
                    _ => {}
                }
                Ok(task)
            }
            ("POST", ["shelves"]) => self.create_shelf(&body),
            ("DELETE", ["shelves", name]) => self.shelves.remove(*name).map(|_| json!({})).ok_or_else(not_found),
            (_, ["shelves", name, action]) => self.use_shelf(name, action, &body),
            (_, ["export"]) => Err(reply(500, json!({"error": "export is not implemented"}))),
            _ => Err(not_found()),
        }
    }

    fn write_task(&mut self, id: u64, mut task: Value, body: &Value) -> Answer {
        if let Some(title) = body.get("title") {
            task["title"] =
                required(title.as_str().filter(|title| (1..=20).contains(&title.chars().count())), "title")?.into();
        }
        if let Some(kind) = body.get("kind").filter(|kind| !kind.is_null()) {
            task["kind"] = required(kind.as_str().filter(|kind| ["chore", "errand"].contains(kind)), "kind")?.into();
        }
        match integer(body.get("priority"), "priority", 0..=5)? {
            Some(0)
                if self.has(Fault::ZeroPriorityIsDefault)
                    && task.get("title").is_some()
                    && !self.tasks.contains_key(&id) => {}
            Some(5) if self.has(Fault::DiesAfterTopPriority) && self.tasks.contains_key(&id) => self.die(),
            Some(priority) => task["priority"] = priority.into(),
            None => {}
        }
        self.tasks.insert(id, task.clone());
        Ok(task)
    }

    fn list_tasks(&mut self, query: &BTreeMap<String, String>) -> Answer {
        let number = |name: &str, range| {
            integer(query.get(name).map(|text| serde_json::from_str(text).unwrap_or_default()).as_ref(), name, range)
        };
        let limit = number("limit", if self.has(Fault::NoLeastLimit) { i64::MIN } else { 1 }..=100)?.unwrap_or(20);
        let offset = number("offset", 0..=i64::MAX)?.unwrap_or(0);
        let kind = query.get("kind");
        required(kind.is_none_or(|kind| ["chore", "errand"].contains(&kind.as_str())).then_some(()), "kind")?;
        if limit == 99 && self.has(Fault::FailsOnce) {
            self.faults.retain(|fault| *fault != Fault::FailsOnce);
            return Err(reply(500, json!({"error": "try again"})));
        }
        let tasks = self
            .tasks
            .values()
            .filter(|task| self.has(Fault::IgnoresKind) || kind.is_none_or(|kind| task["kind"] == **kind));
        Ok(
            json!({"total": tasks.clone().count(), "items": tasks.skip(offset as usize).take(limit as usize).collect::<Vec<_>>()}),
        )
    }

    fn create_shelf(&mut self, body: &Value) -> Answer {
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit())
        };
        let name = required(body["name"].as_str().filter(is_name), "name")?;
        let dimension = required(integer(body.get("dimension"), "dimension", 1..=64)?, "dimension")? as usize;
        required(body.get("index").is_none_or(Value::is_object).then_some(()), "index")?;
        let links = integer(body["index"].get("links"), "links", 0..=i64::MAX)?.unwrap_or(16);
        if self.shelves.contains_key(name) {
            return Err(reply(409, json!({"error": "that name is taken"})));
        }
        self.shelves.insert(name.to_owned(), Shelf { dimension, links, points: BTreeMap::new() });
        Ok(json!({}))
    }

    fn use_shelf(&mut self, name: &str, action: &str, body: &Value) -> Answer {
        let faults = self.faults.clone();
        let shelf = self.shelves.get_mut(name).ok_or_else(not_found)?;
        let dimension = shelf.dimension;
        let vector = |value: &Value| {
            let vector: Vec<f64> = required(serde_json::from_value(value["vector"].clone()).ok(), "vector")?;
            let is_vague = faults.contains(&Fault::VagueDimension) && action == "points";
            (vector.len() == dimension)
                .then_some(vector)
                .ok_or_else(|| refuse(if is_vague { "Unknown error" } else { "wrong dimension" }))
        };
        match action {
            "count" => {
                Ok(json!({"count": shelf.points.len().saturating_sub(faults.contains(&Fault::CountsOneLess).into())}))
            }
            "points" if shelf.links == 0 && faults.contains(&Fault::DiesWithoutLinks) => {
                self.die();
                Err(not_found())
            }
            "points" => {
                let point = |point: &Value| {
                    Ok((required(integer(point.get("id"), "id", ANY)?, "each point's id")?, vector(point)?))
                };
                let points = required(body["points"].as_array(), "points")?
                    .iter()
                    .map(point)
                    .collect::<Result<Vec<_>, Reply>>()?;
                shelf.points.extend(points);
                Ok(json!({}))
            }
            "remove" => {
                let ids: Vec<i64> = required(serde_json::from_value(body["ids"].clone()).ok(), "ids")?;
                let removed = ids.iter().filter(|id| shelf.points.remove(id).is_some()).count();
                Ok(json!({"removed": if faults.contains(&Fault::RemovesWhatIsNotThere) { ids.len() } else { removed }}))
            }
            _ => {
                let (query, k) = (vector(body)?, required(integer(body.get("k"), "k", 1..=50)?, "k")?);
                if k == 50 && faults.contains(&Fault::FailsAtLargestK) {
                    return Err(reply(500, json!({"error": "Internal Server Error"})));
                }
                let sign = if faults.contains(&Fault::FarthestFirst) { -1.0 } else { 1.0 };
                let distance =
                    |point: &[f64]| sign * point.iter().zip(&query).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
                let mut points: Vec<_> = shelf.points.iter().collect();
                points.sort_by(|one, other| distance(one.1).total_cmp(&distance(other.1)));
                Ok(json!({"hits": points.iter().take(k as usize).map(|(id, _)| json!({"id": id})).collect::<Value>()}))
            }
        }
    }
}
