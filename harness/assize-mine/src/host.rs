//! What a mining command works with: its options, the target's profile, the engine, the model and the terminal.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use assize_base::text::{self, Legacy};
use assize_core::{
    Cancel, Case, CaseRecord, Engine, EngineOptions, Exit, Project, cancel_on_interrupt, shortest_secret, warn,
    yaml_to_json,
};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::budget::{Budget, OutOfTime, Stage};
use crate::contract::Profile;
use crate::settings::Settings;
use crate::state::Options;

/// The largest spec, page or export.
const MAX_MIB: u64 = 64;
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

/// Ctrl-C or another signal, with the exit status that goes with it.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted(pub Exit);

/// The loader's first error in a probe's case.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unloadable(pub String);

/// The titled parts of a question to a model.
pub type Sections = [(&'static str, String)];

pub struct Host {
    pub project: Arc<Project>,
    pub settings: Settings,
    pub options: Options,
    pub profile: Profile,
    pub budget: Budget,
    /// Cancelled by Ctrl-C, and with `cutoff`.
    pub cancel: Cancel,
    /// Cancelled when the budget has no more time for requests.
    cutoff: Cancel,
    engine: Arc<Engine>,
    interruption: Box<dyn Fn() -> Option<Exit>>,
}

impl Host {
    pub fn new(project: Arc<Project>, options: Options) -> Result<Self> {
        let budget = Budget::starting_now(options.max_time);
        let profile = Profile::find(&project.root, &options.target, &options.version)?;
        // A server of ours ends with this process, so its undos aren't journalled for `assize clean`.
        let engine = EngineOptions { without_journal: options.url.is_none(), ..EngineOptions::default() };
        // Ids are read from recorded answers, which must be whole. The evidence keeps only their start.
        let mut uncut = Project::clone(&project);
        uncut.invents_bodies = true;
        let limits = &mut uncut.settings.limits;
        limits.recorded_kib =
            usize::try_from(limits.output_mib.saturating_mul(1024)).unwrap_or(usize::MAX).min(1 << 20);
        let engine = Engine::new(Arc::new(uncut), engine).map_err(|error| anyhow!(error.message))?;
        let (settings, cutoff) = (Settings::of(&project)?, Cancel::new());
        let (cancel, timed) = (cutoff.child_token(), cutoff.clone());
        tokio::spawn(async move {
            let _ = budget.within(Stage::Requests, std::future::pending::<()>()).await;
            timed.cancel();
        });
        let interruption = Box::new(cancel_on_interrupt(cancel.clone())?);
        Ok(Self { project, settings, options, profile, budget, cancel, cutoff, engine, interruption })
    }

    pub async fn shut_down(&self) {
        for problem in self.engine.shut_down().await {
            self.warn(&problem);
        }
    }

    /// Fails after Ctrl-C, and once the budget has no more time for requests.
    pub fn ensure_not_interrupted(&self) -> Result<()> {
        match (self.interruption)() {
            Some(exit) => Err(Interrupted(exit).into()),
            None => Ok(self.budget.ensure_time_for(Stage::Requests)?),
        }
    }

    /// Builds a probe's case, which checks it as the loader checks a case file.
    pub fn build(&self, case: &Value) -> Result<Case> {
        Case::from_value(&self.project, "probe", case, json!({}))
            .map_err(|errors| Unloadable(errors.first_line()).into())
    }

    /// Ctrl-C doesn't stop the case, so that no half of a probe is recorded. The end of the budget does.
    pub async fn execute(&self, case: &Value) -> Result<CaseRecord> {
        self.budget.ensure_time_for(Stage::Cleanup)?;
        // After the cutoff, only clean-up begins.
        let cancel = if self.cutoff.is_cancelled() { Cancel::new() } else { self.cutoff.clone() };
        let case = self.build(case)?;
        let record = self.budget.within(Stage::Cleanup, self.engine.execute(&case, &cancel)).await?;
        // A case that was cut short shows nothing. Its record only matters if it may have created something.
        if cancel.is_cancelled() && record.steps.iter().all(|step| step.failed) {
            return Err(OutOfTime.into());
        }
        Ok(record)
    }

    pub fn has_model(&self) -> bool {
        self.engine.judges().is_some_and(|judges| judges.has_model())
    }

    pub async fn ask<T: DeserializeOwned>(&self, role: &str, sections: &Sections, schema: &Value) -> Result<T> {
        self.ensure_not_interrupted()?;
        let (judges, masker) = (self.engine.judges().context("no model is configured")?, self.project.masker());
        let masked: Vec<String> = sections.iter().map(|(_, text)| masker.mask(text)).collect();
        let sections: Vec<(&str, &str)> =
            sections.iter().zip(&masked).map(|((title, _), text)| (*title, text.as_str())).collect();
        let role = self.project.roles().find(role)?;
        Ok(self.budget.within(Stage::Requests, judges.ask(&role, &sections, schema)).await??.value)
    }

    /// A redirect is only followed within the same origin.
    pub async fn get(&self, url: &Url, headers: &[(String, String)]) -> Result<reqwest::Response> {
        let client = self.engine.http_client().map_err(anyhow::Error::msg)?;
        let mut next = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let mut request = client.get(next.clone()).timeout(FETCH_TIMEOUT);
            for (name, value) in headers {
                request = request.header(name, value);
            }
            let response = request.send().await.map_err(|error| anyhow!(text::chain(&error.without_url())))?;
            let location = response.headers().get("location").and_then(|it| next.join(it.to_str().ok()?).ok());
            match location {
                Some(location) if response.status().is_redirection() => next = location,
                _ => return Ok(response),
            }
            let other = next.origin().ascii_serialization();
            ensure!(next.origin() == url.origin(), "the URL redirects to another host, {other}, which isn't followed");
        }
        bail!("the URL redirects more than {MAX_REDIRECTS} times")
    }

    /// The text at a URL, or in a file.
    pub async fn fetch(&self, location: &str, headers: &[(String, String)]) -> Result<String> {
        let Some(url) = Url::parse(location).ok().filter(|url| url.scheme().starts_with("http")) else {
            return read_file(Path::new(location));
        };
        let read = async {
            let response = self.get(&url, headers).await?;
            ensure!(response.status().is_success(), "the server answered {}", response.status());
            body(response).await
        };
        self.budget.within(Stage::Requests, read).await?
    }

    pub fn say(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "{}", text::printable(&self.project.masker().mask(message)));
    }

    pub fn warn(&self, message: &str) {
        warn(&text::printable(&self.project.masker().mask(message)));
    }
}

pub fn read_file(path: &Path) -> Result<String> {
    match text::read(path, MAX_MIB, Legacy::Refuse) {
        Err(text::ReadError::TooLarge(_)) => bail!("{} is larger than {MAX_MIB} MiB", path.display()),
        read => read.with_context(|| format!("can't read {}", path.display())),
    }
}

pub async fn body(mut response: reqwest::Response) -> Result<String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend(chunk);
        ensure!(bytes.len() as u64 <= MAX_MIB * text::MIB, "the response is larger than {MAX_MIB} MiB");
    }
    Ok(text::decode(&bytes, Legacy::Windows1252)?)
}

/// JSON or YAML.
pub fn parse(name: &str, text: &str) -> Result<Value> {
    yaml_to_json(name, text).map_err(|errors| anyhow!("can't parse {name}: {}", errors.first_line()))
}

/// A strict schema can't allow any JSON, so a model is asked for JSON as text. Some models give it directly anyway.
pub fn unwrap_json(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

/// An address without its credentials, for storing or showing.
pub fn without_secrets(address: &str) -> String {
    let Some(mut url) = Url::parse(address).ok().filter(Url::has_host) else { return address.to_owned() };
    let whole = url.clone();
    let _ = url.set_password(None);
    if url.scheme().starts_with("http") {
        // A token is often given as the user.
        let _ = url.set_username("");
    }
    let harmless = |pairs: &str| {
        let is_secret = |pair: &str| {
            url::form_urlencoded::parse(pair.as_bytes())
                .any(|(name, _)| shortest_secret(&name).is_some() && pair.contains('='))
        };
        let kept: Vec<&str> = pairs.split('&').filter(|pair| !is_secret(pair)).collect();
        (!kept.is_empty()).then(|| kept.join("&"))
    };
    url.set_query(whole.query().and_then(harmless).as_deref());
    url.set_fragment(whole.fragment().and_then(harmless).as_deref());
    if url == whole { address.to_owned() } else { url.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_address_has_no_password() {
        assert_eq!(
            without_secrets("postgres://u:pw@localhost/d?password=pw&sslmode=disable"),
            "postgres://u@localhost/d?sslmode=disable"
        );
        assert_eq!(without_secrets("https://t0ken@a.invalid/p?apikey=k&v=1#access_token=t"), "https://a.invalid/p?v=1");
        assert_eq!(without_secrets("http://a.invalid#key"), "http://a.invalid#key");
    }
}
