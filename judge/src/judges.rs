//! The one entry point for the harness: chooses who judges, and judges cases.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backend::{self, Backend, KeySource};
use crate::caller::Caller;
use crate::custom::CustomJudge;
use crate::evidence::CUT_DIGESTS;
use crate::headers::without_varying_headers;
use crate::health::{self, Health};
use crate::judgement::{Answered, JudgedBy, Judgement};
use crate::prompt::Question;
use crate::role::{DEFAULT_ROLE, Role, Roles};
use crate::settings::MemberSettings;
use crate::setup::Setup;
use crate::{Error, Evidence, panel, reply, rules};

const MAX_MEMBERS: usize = 25;

/// A step that took twice as long only counts as slower if the difference is at least this, and not mere noise.
const NOTICEABLE_MS: u64 = 250;

#[derive(Clone)]
enum Mode {
    Rules,
    Single(Member),
    Panel(Vec<Member>),
}

#[derive(Clone)]
enum Member {
    Custom(CustomJudge),
    Model { backend: Arc<Backend>, role: Option<Role> },
}

/// Judges cases. Build one for the process, and share it or its clones: they hold the limits on concurrency and calls.
///
/// Whatever it returns has been through [`Setup::mask`]: a reply can hold what the judge wasn't shown, such as its key.
#[derive(Clone)]
pub struct Judges {
    mode: Mode,
    caller: Arc<Caller>,
    roles: Roles,
    timeout: Duration,
    max_evidence: usize,
}

/// Leaves out the back ends, which hold keys.
impl std::fmt::Debug for Judges {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Judges").field(&self.describe()).finish()
    }
}

impl Judges {
    /// Fails on settings that can't work, such as a model without a key. Touches no network.
    pub fn new(setup: Setup) -> Result<Self, Error> {
        setup.settings.validate().map_err(Error::new)?;
        Ok(Self {
            mode: Mode::new(&setup).map_err(Error::new)?,
            caller: Arc::new(Caller::new(&setup)),
            timeout: setup.settings.timeout,
            max_evidence: setup.settings.max_evidence,
            roles: setup.roles,
        })
    }

    /// Who will judge cases.
    pub fn judged_by(&self) -> JudgedBy {
        match self.mode {
            Mode::Rules => JudgedBy::Rules,
            Mode::Single(Member::Custom(_)) => JudgedBy::Custom,
            Mode::Single(Member::Model { .. }) | Mode::Panel(_) => JudgedBy::Model,
        }
    }

    /// Who will judge cases, for people: `rules`, `openai/smol`, `a panel of 3`.
    pub fn describe(&self) -> String {
        match &self.mode {
            Mode::Rules => "rules".to_owned(),
            Mode::Single(member) => member.describe(),
            Mode::Panel(members) => format!("a panel of {}", members.len()),
        }
    }

    /// The roles that members of the panel play in place of the case's.
    pub fn member_roles(&self) -> BTreeSet<String> {
        let Mode::Panel(members) = &self.mode else { return BTreeSet::new() };
        let role = |member: &Member| match member {
            Member::Model { role, .. } => Some(role.as_ref()?.name.clone()),
            Member::Custom(_) => None,
        };
        members.iter().filter_map(role).collect()
    }

    /// Whether [`compare`](Self::compare), [`health`](Self::health) and [`ask`](Self::ask) have a model to ask.
    pub fn has_model(&self) -> bool {
        self.first_model().is_ok()
    }

    /// Whether `judge.max_calls` has kept a model from being asked.
    pub fn is_out_of_calls(&self) -> bool {
        self.caller.has_refused.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The second score of one case. An error names its cause, and must never count as a pass.
    pub async fn judge(&self, evidence: &Evidence) -> Result<Judgement, Error> {
        for (index, criterion) in evidence.criteria.iter().enumerate() {
            if criterion.text.trim().is_empty() {
                return Err(Error::new(format!("criterion `{}` is blank", criterion.id)));
            }
            if evidence.criteria[..index].iter().any(|other| other.id == criterion.id) {
                return Err(Error::new(format!("two criteria have the id `{}`", criterion.id)));
            }
        }
        self.masked(match &self.mode {
            Mode::Rules => Ok(rules::judge(evidence)),
            // Masked first, since the error holds excerpts, and a part of a secret can no longer be masked.
            Mode::Single(member) => {
                self.masked(self.ask_member(member, 0, evidence).await).and_then(Judgement::require_certainty)
            }
            Mode::Panel(members) => {
                let votes = members.iter().enumerate().map(|(number, member)| async move {
                    let judged = self.masked(self.ask_member(member, number, evidence).await);
                    (format!("{} ({})", number + 1, member.describe()), judged)
                });
                panel::combine(&evidence.criteria, &join_all(votes).await)
            }
        })
    }

    /// Asks `regression_judge` what is worse in `current`. Of a panel, the first model answers.
    pub async fn compare(&self, earlier: &Evidence, current: &Evidence) -> Result<Judgement, Error> {
        let mut current = Evidence { criteria: Vec::new(), ..current.clone() };
        // The prompt's duration bands are too coarse to show a doubling.
        for (number, (now, before)) in (1..).zip(current.steps.iter().zip(&earlier.steps)) {
            let same_step = now.kind == before.kind && now.name == before.name;
            if same_step && now.ms / 2 >= before.ms && now.ms - before.ms >= NOTICEABLE_MS {
                current.notes.push(format!("Step {number} took at least twice as long as in the earlier run."));
            }
        }
        let role = self.roles.find("regression_judge")?;
        self.masked(self.ask_model(self.first_model()?, 0, &role, &current, Some(earlier)).await)
    }

    /// Asks `health_analyst` about a run. Both texts are masked already, and may be prose, a table or JSON.
    pub async fn health(&self, summary: &str, open_findings: &str) -> Result<Answered<Health>, Error> {
        let sections = [("The run", summary), ("Open findings", open_findings)];
        self.ask(&self.roles.find("health_analyst")?, &sections, &health::schema()).await
    }

    /// Asks a role about titled texts, which are fenced as data, for one object of `schema`.
    ///
    /// A reply is usable if it deserialises as `T`; use `#[serde(try_from)]` for further conditions. Providers enforce
    /// only a schema whose objects require all of their properties and allow no others. Of a panel, the first model
    /// answers.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        role: &Role,
        sections: &[(&str, &str)],
        schema: &Value,
    ) -> Result<Answered<T>, Error> {
        let question = Question::about_data(role, sections, schema, self.max_evidence);
        let mask = &*self.caller.mask;
        let read = |text: &str| reply::read_masked::<T>(text, &question, mask);
        let check = |text: &str| read(text).map(drop);
        let answered = self.caller.ask(self.first_model()?, 0, &question, &question, &check).await;
        let Answered { value: text, backend, model, cached, tokens } = answered.map_err(|error| error.masked(mask))?;
        Ok(Answered { value: read(&text).map_err(Error::new)?, backend, model, cached, tokens })
    }

    fn masked(&self, judged: Result<Judgement, Error>) -> Result<Judgement, Error> {
        let mask = &*self.caller.mask;
        let mut judgement = judged.map_err(|error| error.masked(mask))?;
        judgement.mask(|text| *text = mask(text));
        Ok(judgement)
    }

    fn first_model(&self) -> Result<&Backend, Error> {
        let members = match &self.mode {
            Mode::Rules => &[],
            Mode::Single(member) => std::slice::from_ref(member),
            Mode::Panel(members) => members.as_slice(),
        };
        let mut models = members.iter().filter_map(|member| match member {
            Member::Model { backend, .. } => Some(&**backend),
            Member::Custom(_) => None,
        });
        models.next().ok_or_else(|| {
            Error::new("this needs a model: set EVAL_AGENT_JUDGE=1, with anthropic, openai or command as judge.backend")
        })
    }

    async fn ask_member(&self, member: &Member, number: usize, evidence: &Evidence) -> Result<Judgement, Error> {
        match member {
            Member::Custom(judge) => (judge.assess(evidence, self.timeout).await)
                .and_then(|assessment| Judgement::validated(judge.name(), JudgedBy::Custom, assessment, evidence, ""))
                .map_err(|cause| Error::new(format!("the judge `{}` is unusable: {cause}", judge.name()))),
            Member::Model { backend, role: Some(role) } => self.ask_model(backend, number, role, evidence, None).await,
            Member::Model { backend, role: None } => {
                let role = self.roles.find(evidence.role.as_deref().unwrap_or(DEFAULT_ROLE))?;
                self.ask_model(backend, number, &role, evidence, None).await
            }
        }
    }

    async fn ask_model(
        &self,
        backend: &Backend,
        sample: usize,
        role: &Role,
        evidence: &Evidence,
        earlier: Option<&Evidence>,
    ) -> Result<Judgement, Error> {
        let question = Question::about_case(role, evidence, earlier, self.max_evidence);
        let read = |text: &str| {
            let assessment = reply::read_assessment(text, &question.shown)?;
            Judgement::validated(backend.name(), JudgedBy::Model, assessment, evidence, &question.shown)
        };
        let on_any_run = Question::about_case(role, &without_varying_headers(evidence), earlier, self.max_evidence);
        let check = |text: &str| read(text).map(drop);
        let Answered { value: text, model, cached, tokens, .. } =
            self.caller.ask(backend, sample, &question, &on_any_run, &check).await?;
        let judgement = read(&text).map_err(Error::new)?;
        let evidence_cut = question.cut || evidence.steps.iter().any(|step| step.details.contains_key(CUT_DIGESTS));
        Ok(Judgement { model, role: Some(role.name.clone()), cached, tokens, evidence_cut, ..judgement })
    }
}

impl Mode {
    fn new(setup: &Setup) -> Result<Self, String> {
        let mut names = Vec::from(backend::NAMES);
        names.push("rules");
        for name in setup.judges.iter().map(CustomJudge::name) {
            if name.is_empty() || name == "panel" || names.contains(&name) {
                return Err(format!(
                    "a registered judge needs a name of its own, and `{name}` is empty, reserved or taken"
                ));
            }
            names.push(name);
        }
        let settings = &setup.settings;
        if let Some(unknown) = settings.named().find(|name| !names.contains(name)) {
            return Err(format!(
                "unknown judge.backend `{unknown}`: expected {}, or a judge that cases/main.rs registers (under cargo test)",
                names.join(", ")
            ));
        }

        if setup.model_on && !settings.panel.is_empty() && settings.backend.as_deref() != Some("rules") {
            let mut members = Vec::new();
            for (number, entry) in (1..).zip(&settings.panel) {
                let at_member = |cause| format!("judge.panel, member {number}: {cause}");
                let samples = entry.samples.unwrap_or(1);
                if samples == 0 || samples > MAX_MEMBERS - members.len() {
                    let limits = format!("samples must be at least 1, and a panel has at most {MAX_MEMBERS} votes");
                    return Err(at_member(limits));
                }
                members.extend(std::iter::repeat_n(Member::new(entry, setup).map_err(at_member)?, samples));
            }
            // If the panel silently left out the registered judge, the run would be green by a standard that nobody applied.
            let mut registered = (setup.judges.iter().map(CustomJudge::name))
                .filter(|name| settings.backend.as_deref().is_none_or(|chosen| chosen == *name));
            let is_member =
                |name| members.iter().any(|member| matches!(member, Member::Custom(judge) if judge.name() == name));
            if let Some(name) = registered.clone().next().filter(|_| !registered.any(is_member)) {
                return Err(format!(
                    "the registered judge `{name}` isn't a member of judge.panel: add a member with backend = \"{name}\", \
                     or set judge.backend to a model's back end to judge without it"
                ));
            }
            return Ok(Self::Panel(members));
        }
        let custom = match (settings.backend.as_deref(), setup.judges.as_slice()) {
            (Some(name), judges) => judges.iter().find(|judge| judge.name() == name),
            (None, [] | [_]) => setup.judges.first(),
            (None, _) => return Err("several judges are registered: choose one with judge.backend".to_owned()),
        };
        match custom {
            Some(judge) => Ok(Self::Single(Member::Custom(judge.clone()))),
            None if !setup.model_on || settings.backend.as_deref() == Some("rules") => Ok(Self::Rules),
            None => Member::new(&MemberSettings::default(), setup).map(Self::Single),
        }
    }
}

impl Member {
    fn new(member: &MemberSettings, setup: &Setup) -> Result<Self, String> {
        let settings = setup.settings.for_member(member);
        let name = settings.backend.as_deref();
        if name == Some("rules") {
            return Err("the rules can't answer criteria, so they can't be a member of a panel".to_owned());
        }
        if let Some(judge) = setup.judges.iter().find(|judge| Some(judge.name()) == name) {
            return Ok(Self::Custom(judge.clone()));
        }
        // The provider's usual key is for the address in `[judge]`, and must not reach a member's other server.
        let is_elsewhere = member.base_url.is_some() && member.base_url != setup.settings.inherited_by(member).base_url;
        let key = match member.api_key_env.as_deref() {
            Some(variable) => KeySource::Variable(variable),
            None if is_elsewhere => KeySource::None,
            None => KeySource::Usual,
        };
        let role =
            member.role.as_ref().map(|name| setup.roles.find(name)).transpose().map_err(|error| error.to_string())?;
        Ok(Self::Model { backend: Arc::new(Backend::new(&settings, key, setup)?), role })
    }

    fn describe(&self) -> String {
        match self {
            Self::Custom(judge) => judge.name().to_owned(),
            Self::Model { backend, role } => {
                let model = backend.model().map(|model| format!("/{model}")).unwrap_or_default();
                let role = role.as_ref().map(|role| format!(" as {}", role.name)).unwrap_or_default();
                format!("{}{model}{role}", backend.name())
            }
        }
    }
}

/// The harness awaits these on a multi-threaded runtime.
#[cfg(test)]
#[expect(dead_code)]
fn futures_are_send(judges: &Judges, evidence: &Evidence) -> impl Send {
    (judges.judge(evidence), judges.compare(evidence, evidence), judges.health("", ""))
}
