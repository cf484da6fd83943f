//! What probes are written from: the contract, and what the survey found to work.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::follow_up::{Awaited, FollowUp};
use super::{Call, Reading, Source, Step};
use crate::contract::{Constraint, Contract, Endpoint, Operation, Record, Rule, Store, sample};
use crate::input;
use crate::selector::Selector;

/// The key of a surveyed request that names an endpoint to call before it.
pub const AFTER: &str = "after";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub bases: BTreeMap<String, Base>,
    /// For each resource, the fields by which it, or a part of it, might be named. The likeliest id is first.
    pub handles: BTreeMap<usize, Vec<Handle>>,
    /// By a sent handle's name, where the answer repeats it.
    pub echoes: BTreeMap<String, Selector>,
    /// By name, a value that each handle had which neither the request nor its answer shows.
    pub id_samples: BTreeMap<String, Value>,
    /// For each resource, the request that deletes one.
    pub undos: BTreeMap<usize, Call>,
    /// The resources whose id must be looked up by their name.
    pub listings: BTreeMap<usize, Listing>,
    pub lookups: Vec<Lookup>,
    /// The writes that are done after their answer, each with its task if it has one.
    pub queued: BTreeMap<String, Option<Task>>,
    /// By endpoint and pointer, what an optional field refers to.
    pub references: BTreeMap<String, BTreeMap<String, Value>>,
    /// The writes that weren't sent, since they could change the user's data, and why.
    pub withheld: BTreeMap<String, String>,
    /// The contract's store, without the operations that don't work.
    pub store: Option<Store>,
    /// Endpoints that accepted nothing, and their last answer.
    pub unreachable: BTreeMap<String, String>,
    /// Those of them whose last answer says that they aren't implemented.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unimplemented: BTreeSet<String>,
    /// Requests that made the server fail. They become probes.
    pub failures: Vec<Call>,
    /// Each resource's [`Plan::ancestry`], which is fixed once its creator has a base.
    #[serde(skip)]
    pub ancestries: RefCell<BTreeMap<usize, Vec<usize>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub input: Value,
    pub answer: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Handle {
    /// A field of the request that created it.
    Sent(String),
    Returned(Selector),
    /// A segment of the `Location` header, counted from its end.
    Location(usize),
    /// A field of the finished task.
    Followed(Selector),
    /// A field of its item in the list.
    Listed(String),
}

/// How to find a new thing in its list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub list: Selector,
    /// The key of an item that holds the value which was sent at `sent`.
    pub key: String,
    pub sent: String,
}

/// A value that some read's answer holds, such as the id of the first item of a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub endpoint: String,
    pub select: Selector,
}

/// How to follow a queued write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub endpoint: String,
    /// The parameter that takes the id. The path's others are those of the write.
    pub parameter: String,
    pub id: Reading,
    pub state: Selector,
}

impl Survey {
    /// Each endpoint for which no working request is known, and why.
    pub fn missed(&self, contract: &Contract) -> BTreeMap<String, String> {
        let missed = contract.endpoints.iter().filter(|it| !self.bases.contains_key(&it.key())).map(|endpoint| {
            let key = endpoint.key();
            let why = match endpoint.left_out.as_ref().or(self.withheld.get(&key)) {
                Some(why) => format!("left out: {why}"),
                None => self.unreachable.get(&key).map_or("time ran out", String::as_str).to_owned(),
            };
            (key, why)
        });
        missed.collect()
    }
}

impl Task {
    /// The request for the task `id` of a write.
    pub fn call(&self, write: &Value, id: Value) -> Call {
        let mut input = serde_json::json!({"path": write["path"]});
        input::set(&mut input, &input::child("/path", &self.parameter), id);
        Call { endpoint: self.endpoint.clone(), input }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    pub contract: &'a Contract,
    pub survey: &'a Survey,
}

pub fn handle_name(resource: usize, handle: usize) -> String {
    format!("of{resource}_{handle}")
}

/// The reverse of [`handle_name`].
pub fn parse_handle(variable: &str) -> Option<(usize, usize)> {
    let (resource, handle) = variable.strip_prefix("of")?.split_once('_')?;
    Some((resource.parse().ok()?, handle.parse().ok()?))
}

pub fn lookup_name(index: usize) -> String {
    format!("from{index}")
}

impl<'a> Plan<'a> {
    /// A request that the endpoint is known to accept.
    pub fn base(&self, endpoint: &str) -> Option<&'a Value> {
        self.survey.bases.get(endpoint).map(|base| &base.input)
    }

    pub fn store(&self) -> Option<&'a Store> {
        self.survey.store.as_ref()
    }

    /// The resource that the store's collections are.
    pub fn collection(&self) -> Option<usize> {
        self.created_by(&self.store()?.create.endpoint)
    }

    pub fn created_by(&self, endpoint: &str) -> Option<usize> {
        self.contract.resources.iter().position(|resource| resource.creator == endpoint)
    }

    /// The resource that an endpoint creates or changes.
    pub fn configured_by(&self, endpoint: &str) -> Option<usize> {
        let updated = || self.contract.resources.iter().position(|it| it.updaters.iter().any(|key| key == endpoint));
        self.created_by(endpoint).or_else(updated)
    }

    /// The resources that an input refers to.
    pub fn needs(&self, input: &Value) -> BTreeSet<usize> {
        input::variables(input).iter().filter_map(|name| self.resource_of(name)).collect()
    }

    /// Every resource that must exist for a request, parents first.
    pub fn all_needs(&self, input: &Value) -> Vec<usize> {
        let earlier = self.lookups(input).into_iter().map(|(_, it)| it.endpoint.as_str()).chain(input[AFTER].as_str());
        let indirect = earlier.filter_map(|key| self.base(key)).flat_map(|base| self.all_needs(base));
        let mut met = BTreeSet::new();
        self.needs(input)
            .into_iter()
            .flat_map(|it| self.ancestry(it))
            .chain(indirect)
            .filter(|it| met.insert(*it))
            .collect()
    }

    /// What must exist before one of a resource can, and then that resource.
    pub fn ancestry(&self, resource: usize) -> Vec<usize> {
        if let Some(known) = self.survey.ancestries.borrow().get(&resource) {
            return known.clone();
        }
        let Some(base) = self.base(&self.contract.resources[resource].creator) else { return vec![resource] };
        self.survey.ancestries.borrow_mut().insert(resource, vec![resource]);
        let all = [self.all_needs(base), vec![resource]].concat();
        self.survey.ancestries.borrow_mut().insert(resource, all.clone());
        all
    }

    /// The resource that a variable is a handle of.
    pub fn resource_of(&self, variable: &str) -> Option<usize> {
        match variable {
            "collection" => self.collection(),
            _ => parse_handle(variable).map(|(resource, _)| resource),
        }
    }

    /// The resource that a request is about: the innermost in its path, or else in its body.
    pub fn subject_of(&self, input: &Value) -> Option<usize> {
        self.needs(&input["path"]).pop_last().or_else(|| self.needs(input).pop_last())
    }

    pub fn lookups(&self, input: &Value) -> Vec<(usize, &'a Lookup)> {
        let indices = input::variables(input).into_iter().filter_map(|name| name.strip_prefix("from")?.parse().ok());
        indices.filter_map(|index| Some((index, self.survey.lookups.get(index)?))).collect()
    }

    /// The request that deletes one of a resource.
    pub fn undo(&self, resource: usize) -> Option<Call> {
        self.survey.undos.get(&resource).cloned().or_else(|| {
            let deleter = self.contract.resources[resource].deleter.as_ref()?;
            let is_own = |input: &&Value| self.needs(input).contains(&resource) && input.get(AFTER).is_none();
            Some(Call { endpoint: deleter.clone(), input: self.base(deleter).filter(is_own)?.clone() })
        })
    }

    /// Whether each call of a resource's creator makes one more, instead of adding the same member again.
    pub fn makes_another(&self, resource: usize) -> bool {
        let Some(base) = self.base(&self.contract.resources[resource].creator) else { return false };
        let is_fresh = |value: &Value| {
            *value == sample::SPARE_ID || input::variables(value).iter().any(|name| name == "name" || name == "uuid")
        };
        match self.survey.handles.get(&resource).and_then(|handles| handles.first()) {
            Some(Handle::Sent(pointer)) => base.pointer(pointer).is_some_and(is_fresh),
            Some(_) => true,
            None => is_fresh(base),
        }
    }

    /// The item of a resource's list that the request `sent` created.
    pub fn listed(&self, resource: usize, sent: &Value) -> Option<Selector> {
        let listing = self.survey.listings.get(&resource)?;
        // Under any but a fresh name, the list may show a thing of the user's.
        let name = sent.pointer(&listing.sent)?.as_str().filter(|name| name.contains('⟦'))?;
        Some(listing.list.clone().having(&listing.key, name))
    }

    /// Where the server's answers to the request `sent` have a handle. `None` for one that the request itself has.
    pub fn reading(&self, resource: usize, handle: &Handle, sent: &Value) -> Option<Reading> {
        Some(match handle {
            Handle::Sent(_) => return None,
            Handle::Returned(select) => Reading::first(Source::Answer, select),
            Handle::Location(after) => Reading::first(Source::Location(*after), &Selector::default()),
            Handle::Followed(select) => Reading::first(Source::FollowUp, select),
            Handle::Listed(key) => Reading::first(Source::FollowUp, &self.listed(resource, sent)?.key(key)),
        })
    }

    /// A step that makes a call, saves the id of its task as `id`, and follows that. `None` if it has no task.
    pub fn task_step(&self, call: &Call, id: &str) -> Option<Step> {
        let task = self.survey.queued.get(&call.endpoint)?.as_ref()?;
        let poll = task.call(&call.input, input::variable(id).into());
        Some(Step {
            call: call.clone(),
            saves: BTreeMap::from([(id.to_owned(), task.id.clone())]),
            follow_up: Some(FollowUp { call: poll, awaits: Awaited::Task(task.state.clone()) }),
            ..Step::default()
        })
    }

    /// The constraint that an endpoint as a whole behaves by `rule`.
    pub fn behaviour(&self, endpoint: &str, rule: &Rule) -> Option<&'a Constraint> {
        self.contract.constraints.iter().find(|it| it.field.is_empty() && it.endpoint == endpoint && it.rule == *rule)
    }

    pub fn endpoint(&self, key: &str) -> Option<&'a Endpoint> {
        self.contract.endpoint(key)
    }

    /// A store's operation on these records, with its path filled in as the survey found it.
    pub fn operate(&self, operation: &Operation, records: &[Record], k: usize) -> Value {
        let mut input = self.base(&operation.endpoint).cloned().unwrap_or_else(|| serde_json::json!({}));
        if operation.body.is_some() {
            input::remove(&mut input, "/body");
        }
        input::overlay(&mut input, &operation.fill(records, k));
        input
    }
}
