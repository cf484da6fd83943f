//! The phases of a round, and the end of a run. Each phase reads what it needs from the run's folder and writes its
//! result there, so a run can be continued at any of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use assize_base::text::count;
use assize_core::{Exit, Project};
use serde::{Deserialize, Serialize};

use crate::budget::{OutOfTime, Stage};
use crate::documents;
use crate::execute::{Evidence, Executor, Outcome, Runner, ServerDown, Verdict};
use crate::generate::{self, Chosen, Registry, Steering};
use crate::host::{Host, Interrupted};
use crate::input::word;
use crate::probe::review::Review;
use crate::probe::{Plan, review};
use crate::report::{Findings, gate};
use crate::state::{End, OpenRun, Phase};
use crate::triage::{Announcer, Candidate, DefectJudges, Ruling, shrink};

#[derive(Default, Serialize, Deserialize)]
struct Candidates {
    candidates: Vec<Candidate>,
}

#[derive(Default, Serialize, Deserialize)]
struct Rulings {
    rulings: Vec<Ruling>,
}

/// What one round hands to the next.
#[derive(Default, Serialize, Deserialize)]
struct Handoff {
    reflection: String,
    tried: BTreeSet<String>,
}

pub fn registry_path(project: &Project) -> PathBuf {
    project.results().join("mine/strategy_registry.json")
}

/// Whether the error is Ctrl-C or the end of the budget, after which a run still gets its report.
pub fn is_early_end(error: &anyhow::Error) -> bool {
    error.is::<Interrupted>() || error.is::<OutOfTime>()
}

pub struct Rounds<'a> {
    pub host: &'a Host,
    pub run: &'a mut OpenRun,
    pub runner: Runner<'a>,
    pub plan: Plan<'a>,
    pub judges: DefectJudges<'a>,
    pub evidence: Evidence,
}

impl Rounds<'_> {
    pub async fn run(&mut self) -> Result<Exit> {
        match self.finish().await {
            Err(error) if error.is::<ServerDown>() || is_early_end(&error) => self.halt(error).await,
            result => result,
        }
    }

    async fn finish(&mut self) -> Result<Exit> {
        loop {
            if self.run.state.phase < Phase::Report {
                self.host.ensure_not_interrupted()?;
            }
            if self.run.state.phase < Phase::Classify {
                self.host.budget.ensure_time_for(Stage::Probes)?;
            }
            let next = match self.run.state.phase {
                Phase::Generate => self.generate().await.map(|()| Phase::Review),
                Phase::Review => self.review().map(|()| Phase::Execute),
                Phase::Execute => self.execute().await.map(|()| Phase::Classify),
                Phase::Classify => self.classify().await.map(|()| Phase::Judge),
                Phase::Judge => self.judge().await,
                Phase::Report => self.findings(&self.last_rulings()?).write_defects().map(|()| Phase::Gate),
                _ => break,
            };
            self.run.advance(next?)?;
        }
        let rulings = self.last_rulings()?;
        let exit = self.conclude(&rulings)?;
        self.update_registry(&rulings)?;
        self.run.advance(Phase::Done)?;
        Ok(exit)
    }

    /// Reports what was found so far, and leaves the run unfinished.
    pub async fn halt(&mut self, mut cause: anyhow::Error) -> Result<Exit> {
        let (plan, judges, round) = (self.plan, self.judges, self.run.state.round);
        if cause.is::<OutOfTime>() {
            let replayed = shrink::candidates(Some(&mut self.runner), plan, judges, &mut self.evidence, round).await;
            let deleted = self.runner.delete_pending(|_| false).await;
            match replayed.and(deleted) {
                Err(error) if error.is::<ServerDown>() || is_early_end(&error) => cause = error,
                result => result?,
            }
        }
        let interruption = cause.downcast_ref::<Interrupted>().map(|Interrupted(exit)| *exit);
        let state = &mut self.run.state;
        state.end = interruption.map(|_| End::Interrupted).or(cause.is::<OutOfTime>().then_some(End::MaxTime));
        state.coverage = self.evidence.coverage(plan).coverage;
        self.run.save()?;

        let candidates = shrink::candidates(None, plan, judges, &mut self.evidence, round).await?;
        let rulings = self.vote(candidates).await;
        self.findings(&rulings).write_defects()?;
        let exit = self.conclude(&rulings)?;
        if cause.is::<ServerDown>() {
            self.host.warn(&format!("{cause}: start the server again, then resume the run"));
            return Ok(if self.findings(&rulings).has_new_defects() { Exit::Failed } else { Exit::Refused });
        }
        Ok(interruption.unwrap_or(exit))
    }

    /// A file of the run. A `#` stands for the round's number.
    fn path(&self, name: &str) -> PathBuf {
        self.run.folder.join(name.replace('#', &self.run.state.round.to_string()))
    }

    fn handoff(&self) -> Result<Handoff> {
        Ok(documents::read_if_present(&self.path("experience_handoff.json"))?.unwrap_or_default())
    }

    fn last_rulings(&self) -> Result<Vec<Ruling>> {
        Ok(documents::read::<Rulings>(&self.path("debate_logs/stage2-round-#.json"))?.rulings)
    }

    async fn generate(&mut self) -> Result<()> {
        let (state, handoff) = (&self.run.state, self.handoff()?);
        let last: Chosen = match state.round {
            1 => Chosen::default(),
            round => documents::read(&self.path(&format!("rounds/{}/probes.json", round - 1)))?,
        };
        let outcomes = last.probes.iter().filter_map(|probe| Some((probe, self.evidence.outcomes.get(&probe.id)?)));
        let harmless = outcomes.clone().filter(|(probe, outcome)| {
            let is_setting = probe.strategy != "boundary.pair" && probe.value().is_some_and(|value| value.is_number());
            is_setting
                && !probe.illegal
                && !outcome.refused_legal
                && matches!(outcome.verdict, Verdict::Held)
                && self.plan.configured_by(&probe.endpoint).is_some()
        });
        let steering = Steering {
            seed: state.options.seed.wrapping_mul(1000).wrapping_add(state.round as u64),
            cannot_restart: !self.runner.server.is_ours,
            tried: handoff.tried.clone(),
            threats: self.judges.threats,
            registry: state.registry.clone(),
            hits: outcomes.clone().filter(|(_, outcome)| outcome.suspect().is_some()).map(|(probe, _)| probe).collect(),
            harmless: harmless.map(|(probe, _)| probe).collect(),
        };
        let mut chosen = generate::choose(self.plan, &steering);
        if self.host.has_model() {
            let mut fallbacks = Vec::new();
            let proposed = generate::propose(self.host, self.plan, &handoff.reflection, &mut fallbacks).await;
            self.host.ensure_not_interrupted()?;
            chosen.probes.extend(proposed.into_iter().filter(|probe| !handoff.tried.contains(&probe.id)));
            self.run.state.fall_back(fallbacks);
        }
        documents::write(&self.path("rounds/#/probes.json"), &chosen)
    }

    fn review(&self) -> Result<()> {
        let Chosen { mut probes, held_back, .. } = documents::read(&self.path("rounds/#/probes.json"))?;
        probes.extend(held_back);
        let review = review::review(self.plan, &probes, |_| Ok(()));
        documents::write(&self.path("debate_logs/stage1-round-#.json"), &review)
    }

    async fn execute(&mut self) -> Result<()> {
        let Chosen { mut probes, mut held_back, .. } = documents::read(&self.path("rounds/#/probes.json"))?;
        let Review { kept, dropped } = documents::read(&self.path("debate_logs/stage1-round-#.json"))?;
        let mut kept = BTreeSet::from_iter(kept);
        probes.retain(|probe| kept.remove(&probe.id));
        held_back.retain(|probe| kept.remove(&probe.id) && !self.evidence.outcomes.contains_key(&probe.id));
        let (round, size) = (self.run.state.round, count(probes.len(), "probe"));
        self.host.say(&format!("Round {round}: {size} ({} dropped in review)", dropped.len()));
        let announcer = Announcer::new(self.judges, &self.evidence);
        let executor = Executor::new(&mut self.runner, self.plan, &mut self.evidence, round, announcer);
        executor.run_all(probes, held_back, round == self.run.state.options.max_rounds).await
    }

    async fn classify(&mut self) -> Result<()> {
        let (runner, round) = (Some(&mut self.runner), self.run.state.round);
        let candidates = shrink::candidates(runner, self.plan, self.judges, &mut self.evidence, round).await?;
        documents::write(&self.path("rounds/#/candidates.json"), &Candidates { candidates })
    }

    async fn vote(&mut self, candidates: Vec<Candidate>) -> Vec<Ruling> {
        let (mut rulings, mut fallbacks) = (Vec::new(), Vec::new());
        for candidate in candidates {
            if let Some(outcome) = self.evidence.outcomes.get(&candidate.evidence) {
                rulings.extend(self.judges.judge(candidate, outcome, &mut fallbacks).await);
            }
        }
        self.run.state.fall_back(fallbacks);
        rulings
    }

    async fn judge(&mut self) -> Result<Phase> {
        let Candidates { candidates } = documents::read(&self.path("rounds/#/candidates.json"))?;
        let rulings = Rulings { rulings: self.vote(candidates).await };
        // After an interruption the model wasn't asked, and the rules' votes mustn't be stored in place of its own.
        self.host.ensure_not_interrupted()?;
        documents::write(&self.path("debate_logs/stage2-round-#.json"), &rulings)?;

        let chosen: Chosen = documents::read(&self.path("rounds/#/probes.json"))?;
        let mut handoff = self.handoff()?;
        let also_run = chosen.held_back.into_iter().filter(|probe| self.evidence.outcomes.contains_key(&probe.id));
        handoff.tried.extend(chosen.probes.into_iter().chain(also_run).map(|probe| probe.id).chain(chosen.unwritten));
        handoff.reflection = format!("After round {}:\n", self.run.state.round);
        for ruling in &rulings.rulings {
            let Some(outcome) = self.evidence.outcomes.get(&ruling.candidate.evidence) else { continue };
            let (Outcome { endpoint, about, strategy, .. }, finding) = (outcome, outcome.verdict.finding());
            let result = if ruling.confirmed { "confirmed" } else { "rejected" };
            let symptom = word(finding.map(|finding| finding.symptom));
            handoff.reflection += &format!("{result}: {endpoint} {about} ({strategy}): {symptom}\n");
        }
        documents::write(&self.path("experience_handoff.json"), &handoff)?;

        let coverage = self.evidence.coverage(self.plan);
        documents::write(&self.path("coverage.json"), &coverage)?;
        let state = &mut self.run.state;
        let confirmed = rulings.rulings.iter().filter(|ruling| ruling.confirmed).count();
        state.defects.push(confirmed);
        state.coverage = coverage.coverage;
        state.end = state.ending(chosen.backlog);
        let (found, percent) = (count(confirmed, "defect"), state.coverage * 100.0);
        self.host.say(&format!("Round {}: {found} so far, {percent:.0}% of the contract exercised", state.round));
        if state.survey_is_partial && state.end.is_some_and(|end| end != End::MinDefects) {
            // The endpoints that the survey had no time for are still to be probed.
            (state.round, state.phase) = (state.round + 1, Phase::Generate);
            return Err(OutOfTime.into());
        }
        state.round += usize::from(state.end.is_none());
        Ok(if state.end.is_some() { Phase::Report } else { Phase::Generate })
    }

    fn findings<'f>(&'f self, rulings: &'f [Ruling]) -> Findings<'f> {
        Findings::new(self.run, self.plan, &self.runner, &self.evidence, rulings)
    }

    fn conclude(&self, rulings: &[Ruling]) -> Result<Exit> {
        let gate = gate::check(&self.run.folder, self.host.settings.min_sources)?;
        let findings = self.findings(rulings);
        findings.write_summaries(&gate)?;
        let leftovers = self.runner.ledger.incidents.leftovers.len();
        if leftovers > 0 {
            let things = count(leftovers, "thing");
            self.host.warn(&format!("{things} couldn't be deleted from the server: the report lists them"));
        }
        findings.print(&gate, &self.host.project.relative(&self.run.folder));
        Ok(if gate.passed { Exit::unless(findings.has_new_defects()) } else { Exit::Refused })
    }

    fn update_registry(&self, rulings: &[Ruling]) -> Result<()> {
        let path = registry_path(&self.host.project);
        documents::ensure_not_newer(&path)?;
        let mut registry: Registry = documents::read(&path).unwrap_or_default();
        for outcome in self.evidence.probes() {
            registry.strategies.entry(outcome.strategy.clone()).or_default().probes += 1;
        }
        let confirmed = rulings.iter().filter(|ruling| ruling.confirmed);
        for outcome in confirmed.filter_map(|ruling| self.evidence.outcomes.get(&ruling.candidate.evidence)) {
            registry.strategies.entry(outcome.strategy.clone()).or_default().defects += 1;
        }
        documents::write(&path, &registry)
    }
}
