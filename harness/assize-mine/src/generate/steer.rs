//! Chooses a round's probes: by what the last round found, the threat model, and what paid off in earlier runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Idea, boundary, drawn, planned};
use crate::input;
use crate::intel::ThreatModel;
use crate::probe::{Plan, Probe};

const SMALLEST_ROUND: usize = 500;
const LARGEST_ROUND: usize = 2500;
/// The planned probes are spread over this many rounds, so that one round's findings can steer the next.
const ROUNDS: usize = 3;
/// A round runs in waves of this many probes, the most promising first, so that one which is cut short was broad.
const WAVE: usize = 300;
const PAIRS: usize = 12;
/// How many probes of large sizes end a run that has no room for all its probes.
const HELD_BACK: usize = 200;

/// How each strategy has done, over all runs in a project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Registry {
    pub strategies: BTreeMap<String, Yield>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Yield {
    pub probes: usize,
    pub defects: usize,
}

#[derive(Debug, Default)]
pub struct Steering<'a> {
    pub seed: u64,
    /// A crash would halt the run, so what is likeliest to cause one goes last.
    pub cannot_restart: bool,
    pub tried: BTreeSet<String>,
    pub threats: Option<&'a ThreatModel>,
    pub registry: Registry,
    /// The last round's probes that found something.
    pub hits: Vec<&'a Probe>,
    /// The last round's probes of a setting that was accepted, and did no harm.
    pub harmless: Vec<&'a Probe>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chosen {
    pub probes: Vec<Probe>,
    /// The most promising of the backlog's probes that could exhaust the user's server. They run if this round is the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_back: Vec<Probe>,
    /// The ids of the ideas that gave no probe, so that later rounds skip them.
    pub unwritten: Vec<String>,
    /// Planned probes that are left for later rounds.
    pub backlog: usize,
}

pub fn choose(plan: Plan, steering: &Steering) -> Chosen {
    let planned = planned(plan);
    let size = planned.len().div_ceil(ROUNDS).clamp(SMALLEST_ROUND, LARGEST_ROUND);
    let mut random = fastrand::Rng::with_seed(steering.seed);
    let goes_last = |idea: &Idea| {
        let is_setting =
            ["boundary.limit", "boundary.zero", "boundary.pair", "boundary.illegal_in_use"].contains(&idea.strategy);
        let is_risky = idea.is_large || is_setting && plan.configured_by(&idea.endpoint).is_some();
        usize::from(steering.cannot_restart && is_risky) + usize::from(steering.cannot_restart && idea.is_large)
    };
    let mut threat_of = HashMap::new();
    let mut scored: Vec<(f64, Idea)> = Vec::new();
    for idea in planned {
        let threat =
            threat_of.entry((idea.strategy, idea.endpoint.clone(), input::leaf(&idea.field))).or_insert_with(|| {
                steering.threats.map_or(0.0, |model| model.weight(idea.strategy, &idea.endpoint, &idea.field))
            });
        scored.push((steering.score(&idea) + *threat, idea));
    }
    let mut ideas = breadth_first(scored, &steering.tried);
    ideas.retain(|idea| !steering.tried.contains(&idea.id));
    ideas.sort_by_key(|idea| steering.cannot_restart && idea.is_large);
    let backlog = ideas.len().saturating_sub(size);
    let large = ideas.iter().skip(size).filter(|idea| steering.cannot_restart && idea.is_large);
    let held_back = large.filter_map(Idea::write).take(HELD_BACK).collect();
    ideas.truncate(size);
    ideas.extend(drawn(plan, random.u64(..)));
    ideas.extend(steering.follow_ups(plan, &mut random));

    // Within a wave, the probes that need the same things run together, so that they can share their set-up. Counting
    // is easiest before other probes have left things behind.
    let (mut places, mut needs_of) = (HashMap::new(), HashMap::new());
    let mut keyed = Vec::new();
    for (position, idea) in ideas.into_iter().enumerate() {
        let needs = needs_of
            .entry(idea.endpoint.clone())
            .or_insert_with(|| plan.base(&idea.endpoint).map(|it| plan.all_needs(it)));
        let next = places.len();
        let place = *places.entry(idea.endpoint.clone()).or_insert(next);
        let sharing = (needs.clone(), idea.strategy.starts_with("boundary").then_some((idea.is_change, place)));
        let wave = (idea.promise < boundary::KNOWN_TO_FAIL).then_some(position / WAVE);
        keyed.push(((goes_last(&idea), wave, sharing), idea));
    }
    keyed.sort_by(|(one, _), (other, _)| one.cmp(other));
    let ideas: Vec<Idea> = keyed.into_iter().map(|(_, idea)| idea).collect();
    let mut chosen = Chosen { held_back, backlog, ..Chosen::default() };
    for idea in ideas.iter().filter(|idea| !steering.tried.contains(&idea.id)) {
        match idea.write() {
            Some(probe) => chosen.probes.push(probe),
            None => chosen.unwritten.push(idea.id.clone()),
        }
    }
    chosen
}

/// The ideas by their scores, each lowered for the better ones of its endpoint, its field and its kin.
fn breadth_first<'a>(mut scored: Vec<(f64, Idea<'a>)>, tried: &BTreeSet<String>) -> Vec<Idea<'a>> {
    type Group = fn(&Idea) -> String;
    let groups: [(f64, Group); 4] = [
        (1.5, |idea| idea.kin.clone()),
        (1.0, |idea| format!("{} {}", idea.endpoint, idea.field)),
        (0.5, |idea| if idea.strategy.starts_with("boundary") { idea.id.clone() } else { idea.strategy.to_owned() }),
        (0.7, |idea| idea.endpoint.clone()),
    ];
    for (weight, group) in groups {
        scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        scored.sort_by_cached_key(|(_, idea)| !tried.contains(&idea.id));
        let mut met = HashMap::<String, f64>::new();
        for (score, idea) in &mut scored {
            let better = met.entry(group(idea)).or_default();
            *score -= weight * better.ln_1p();
            *better += 1.0;
        }
    }
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    scored.into_iter().map(|(_, idea)| idea).collect()
}

impl Steering<'_> {
    fn score(&self, idea: &Idea) -> f64 {
        if !idea.strategy.starts_with("boundary") {
            return 3.0;
        }
        let leaf = input::leaf(&idea.field);
        let like_a_hit = |same: &dyn Fn(&Probe) -> bool| f64::from(u8::from(self.hits.iter().any(|hit| same(hit))));
        let paid = self.registry.strategies.get(idea.strategy).filter(|past| past.defects > 0);
        3.0 * like_a_hit(&|hit| !leaf.is_empty() && hit.field.ends_with(&format!("/{leaf}")))
            + like_a_hit(&|hit| hit.endpoint == idea.endpoint)
            + like_a_hit(&|hit| hit.strategy == idea.strategy)
            + paid.map_or(0.0, |past| (1.0 + 50.0 * past.defects as f64 / past.probes.max(1) as f64).min(2.0))
            + idea.promise
            - 0.2 * idea.field.matches('/').count() as f64
    }

    fn follow_ups<'p>(&self, plan: Plan<'p>, random: &mut fastrand::Rng) -> Vec<Idea<'p>> {
        let illegal = self.hits.iter().filter(|hit| hit.illegal && hit.strategy != "boundary.illegal_in_use");
        let mut ideas: Vec<Idea> =
            illegal.filter_map(|hit| boundary::follow_up(plan, "boundary.illegal_in_use", &[hit])).collect();
        let parent =
            |probe: &Probe| (probe.endpoint.clone(), probe.field.rsplit_once('/').map(|(parent, _)| parent.to_owned()));
        for first in random.choose_multiple(self.harmless.iter(), PAIRS) {
            let siblings: Vec<_> =
                self.harmless.iter().filter(|it| parent(it) == parent(first) && it.field != first.field).collect();
            ideas.extend(
                random.choice(siblings).and_then(|second| boundary::follow_up(plan, "boundary.pair", &[first, second])),
            );
        }
        ideas
    }
}
