//! Findings across runs. The states are pure functions of the records, so any store can keep them.

mod file;
mod observe;

use std::collections::BTreeMap;

use assize_base::text;
use assize_base::words;
use assize_judge::Severity;
use assize_judge::internal::JudgedBy;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::file::{read, update};
pub use self::observe::{Sighting, sightings};
use super::RunInfo;
use crate::readiness::{Action, Surface};
use crate::record::CaseRecord;

const PERSISTENT_AT: u32 = 3;
const NEEDS_HUMAN_AT: u32 = 5;
const RESOLVED_AFTER: usize = 3;
/// How many runs `seen_in` keeps. A run older than all of them is assumed to be counted already.
const RUNS_REMEMBERED: usize = 50;

words! {
    #[derive(PartialOrd, Ord)]
    pub enum State {
        NeedsHuman = "needs_human",
        Persistent = "persistent",
        Open = "open",
        Resolved = "resolved",
    }
}

impl State {
    fn after(times_seen: u32) -> Self {
        match times_seen {
            NEEDS_HUMAN_AT.. => Self::NeedsHuman,
            PERSISTENT_AT.. => Self::Persistent,
            _ => Self::Open,
        }
    }
}

/// What an item is about, within its case. Never its wording, nor an actual value.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Identity {
    Check {
        step: String,
        subject: String,
    },
    /// A step that failed by itself, as by a timeout.
    Step {
        step: String,
        class: String,
    },
    /// A gap that blocked the case; with no requirement, a low score.
    Knowledge {
        requirement: Option<String>,
    },
    Criterion {
        criterion: String,
    },
    Finding {
        kind: String,
        step: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct RunMark {
    pub run: String,
    pub at: Timestamp,
    /// The runs that were merged into it, which count as the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_from: Vec<String>,
}

impl RunMark {
    fn of(run: &RunInfo) -> Self {
        Self { run: run.id.clone(), at: run.started, merged_from: run.merged_from.clone() }
    }

    fn stands_for(&self, run: &RunInfo) -> bool {
        self.run == run.id || run.merged_from.contains(&self.run) || self.merged_from.contains(&run.id)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Item {
    pub id: String,
    pub case: String,
    /// Only runs with this profile show the item, or its absence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    pub identity: Identity,
    pub state: State,
    pub times_seen: u32,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    #[serde(flatten)]
    pub latest: Latest,
    /// The latest runs that showed it, oldest first.
    pub seen_in: Vec<RunMark>,
    /// The runs since then that could have shown it, and didn't.
    pub absent_in: Vec<RunMark>,
    /// From whoever resolved it by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// What the latest sighting said.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Latest {
    pub severity: Severity,
    pub message: String,
    pub failure_class: String,
    /// For a lack of knowledge: what to change, and what to do next.
    pub responsible_surface: Option<Surface>,
    pub recommended_action: Option<Action>,
    /// For the judge's findings.
    pub found_by: Option<JudgedBy>,
    /// Whether a `known_bug` marker covers it, so that a person knows already.
    pub known_bug: bool,
}

impl Item {
    /// Whether it keeps coming back, and no marker says that it is known.
    pub fn is_pressing(&self) -> bool {
        matches!(self.state, State::NeedsHuman | State::Persistent) && !self.latest.known_bug
    }

    /// The item as it stood when `run` showed it, saying `latest`. `None` if that run didn't count for it.
    pub fn as_of(&self, run: &RunInfo, latest: &Latest) -> Option<Self> {
        let place = self.seen_in.iter().rposition(|mark| mark.stands_for(run))?;
        let times_seen = self.times_seen.saturating_sub((self.seen_in.len() - 1 - place) as u32);
        let state = if self.note.is_some() { State::Resolved } else { State::after(times_seen) };
        Some(Self { state, times_seen, latest: latest.clone(), ..self.clone() })
    }

    /// Returns whether the item has just come to need a person.
    fn note_sighting(&mut self, latest: Latest, run: &RunInfo) -> bool {
        let is_forgotten = self.seen_in.len() >= RUNS_REMEMBERED && run.started < self.seen_in[0].at;
        if self.seen_in.iter().any(|mark| mark.stands_for(run)) || is_forgotten {
            return false;
        }
        self.times_seen += 1;
        self.first_seen = self.first_seen.min(run.started);
        // Runs from other machines may arrive out of order.
        if run.started >= self.last_seen {
            (self.last_seen, self.latest, self.note) = (run.started, latest, None);
        }
        self.seen_in.push(RunMark::of(run));
        self.seen_in.sort_by_key(|mark| mark.at);
        self.seen_in.drain(..self.seen_in.len().saturating_sub(RUNS_REMEMBERED));
        self.absent_in.retain(|mark| mark.at > run.started && mark.run != run.id);
        let is_resolved = self.absent_in.len() >= RESOLVED_AFTER || self.note.is_some();
        self.state = if is_resolved { State::Resolved } else { State::after(self.times_seen) };
        self.times_seen == NEEDS_HUMAN_AT && self.is_pressing()
    }

    fn note_absence(&mut self, run: &RunInfo) {
        let is_counted = self.seen_in.iter().chain(&self.absent_in).any(|mark| mark.stands_for(run));
        if self.state != State::Resolved && !is_counted && run.started >= self.last_seen {
            self.absent_in.push(RunMark::of(run));
            if self.absent_in.len() >= RESOLVED_AFTER {
                self.state = State::Resolved;
            }
        }
    }
}

/// All items, while they are being updated. Observing a run twice changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Tracker {
    by_case: BTreeMap<String, Vec<Item>>,
    /// The items that have just come to need a person.
    pub escalated: Vec<Item>,
}

impl Tracker {
    pub fn new(items: Vec<Item>) -> Self {
        let mut tracker = Self::default();
        items.into_iter().for_each(|item| tracker.by_case.entry(item.case.clone()).or_default().push(item));
        tracker
    }

    /// The most pressing first.
    pub fn items(&self) -> Vec<Item> {
        let mut items: Vec<_> = self.by_case.values().flatten().cloned().collect();
        items.sort_by_key(|item| (item.state, std::cmp::Reverse(item.times_seen)));
        items
    }

    pub fn observe(&mut self, record: &CaseRecord, run: &RunInfo) {
        let sightings = sightings(record);
        if sightings.is_empty() && !self.by_case.contains_key(&record.name) {
            return;
        }
        let items = self.by_case.entry(record.name.clone()).or_default();
        let is_seen = |item: &Item| sightings.iter().any(|sighting| sighting.identity == item.identity);
        items
            .iter_mut()
            .filter(|item| item.profile == run.profile && !is_seen(item) && observe::could_have_shown(record, item))
            .for_each(|item| item.note_absence(run));
        for Sighting { identity, latest } in sightings {
            let at = items
                .iter()
                .position(|item| item.identity == identity && item.profile == run.profile)
                .unwrap_or_else(|| {
                    items.push(unseen(&record.name, identity, latest.clone(), run));
                    items.len() - 1
                });
            if items[at].note_sighting(latest, run) {
                self.escalated.push(items[at].clone());
            }
        }
    }

    /// A resolved item reopens if it is seen again.
    pub fn resolve(&mut self, ids: &[String], note: &str) {
        for item in self.by_case.values_mut().flatten().filter(|item| ids.contains(&item.id)) {
            (item.state, item.note) = (State::Resolved, Some(note.to_owned()));
        }
    }
}

fn unseen(case: &str, identity: Identity, latest: Latest, run: &RunInfo) -> Item {
    let mut key = serde_json::to_vec(&(case, &identity)).unwrap_or_default();
    key.extend(run.profile.as_deref().unwrap_or_default().bytes());
    let (id, at) = (text::sha256(&key)[..12].to_owned(), run.started);
    let (case, seen_in, absent_in) = (case.to_owned(), Vec::new(), Vec::new());
    Item {
        id,
        case,
        profile: run.profile.clone(),
        identity,
        state: State::Open,
        times_seen: 0,
        first_seen: at,
        last_seen: at,
        latest,
        seen_in,
        absent_in,
        note: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::Project;
    use crate::record::{CheckRecord, Status};

    fn run(number: usize, passed: bool) -> (CaseRecord, RunInfo) {
        let check = CheckRecord { step: "1".into(), subject: "exit".into(), passed, ..CheckRecord::default() };
        let status = if passed { Status::Passed } else { Status::Failed };
        let record = CaseRecord { name: "t::a".into(), status, checks: vec![check], ..CaseRecord::default() };
        let started = Timestamp::from_second(number as i64).unwrap();
        (record, RunInfo { started, ..RunInfo::new(&Project::for_tests(), &number.to_string(), crate::RunKind::Test) })
    }

    #[test]
    fn the_state_follows_the_history_however_often_a_run_is_shown() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let history: Vec<bool> =
                [false].into_iter().chain((0..rng.usize(..120)).map(|_| rng.u8(..3) > 0)).collect();
            let mut tracker = Tracker::default();
            for number in 0..history.len() {
                for shown in [number, rng.usize(..=number)] {
                    let (record, info) = run(shown, history[shown]);
                    tracker.observe(&record, &info);
                }
            }
            let failures = history.iter().filter(|passed| !**passed).count();
            let wanted = match failures {
                _ if history.ends_with(&[true; 3]) => State::Resolved,
                5.. => State::NeedsHuman,
                3.. => State::Persistent,
                _ => State::Open,
            };
            let [item] = &tracker.items()[..] else { panic!("not one item") };
            assert_eq!((item.state, item.times_seen as usize), (wanted, failures), "{history:?}");
            assert_eq!(tracker.escalated.len(), usize::from(failures >= 5));
        }
    }
}
