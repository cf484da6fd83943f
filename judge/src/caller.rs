//! Gets one usable answer from a model: from the cache, or by asking at most twice within the run's limits.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use assize_base::backoff::Backoff;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::Error;
use crate::backend::Backend;
use crate::cache::Entry;
use crate::judgement::Answered;
use crate::prompt::Question;
use crate::setup::{Mask, Setup};
use crate::tokens::Tokens;

/// Fails, with the reason, on a reply that can't be used.
type ReplyCheck<'a> = &'a (dyn Fn(&str) -> Result<(), String> + Sync);

/// Calls the models of a run, which share one cache and the limits on concurrency and calls.
pub(crate) struct Caller {
    pub mask: Mask,
    /// Set once a call was past `max_calls`.
    pub has_refused: AtomicBool,
    in_flight: Semaphore,
    cache: Option<PathBuf>,
    retries: u32,
    max_calls: Option<u64>,
    calls: AtomicU64,
    call_ledger: Option<PathBuf>,
}

impl Caller {
    pub fn new(setup: &Setup) -> Self {
        let settings = &setup.settings;
        Self {
            mask: setup.mask.clone(),
            has_refused: AtomicBool::new(false),
            in_flight: Semaphore::new(settings.concurrency.min(Semaphore::MAX_PERMITS)),
            cache: setup.cache_dir.clone().filter(|_| settings.cache),
            retries: settings.retries,
            max_calls: settings.max_calls,
            calls: AtomicU64::new(0),
            call_ledger: setup.call_ledger.clone(),
        }
    }

    /// Returns the text of a reply that passes `check`. It is cached under `cached_as` and `sample`, which keeps the
    /// samples of a panel apart.
    pub async fn ask(
        &self,
        backend: &Backend,
        sample: usize,
        question: &Question,
        cached_as: &Question,
        check: ReplyCheck<'_>,
    ) -> Result<Answered<String>, Error> {
        let mut tokens = Tokens::default();
        let entry = self.cache.as_ref().map(|folder| {
            let Question { system, prompt, schema, .. } = cached_as;
            Entry::new(folder, &json!([backend.identity(cached_as), sample, system, prompt, schema]))
        });
        let reply = self.usable_reply(backend, question, entry, check, &mut tokens).await;
        let unusable = |cause| Error::new(format!("the judge `{}` is unusable: {cause}", backend.name()));
        let (value, cached) = reply.map_err(|cause| unusable(cause).after_spending(tokens))?;
        Ok(Answered { value, backend: backend.name().to_owned(), model: backend.model(), cached, tokens })
    }

    async fn usable_reply(
        &self,
        backend: &Backend,
        question: &Question,
        entry: Option<Entry>,
        check: ReplyCheck<'_>,
        tokens: &mut Tokens,
    ) -> Result<(String, bool), String> {
        let _permit = self.in_flight.acquire().await.map_err(|error| error.to_string())?;
        if let Some(entry) = &entry
            && let Some(text) = entry.read()?
            && check(&text).is_ok()
        {
            return Ok((text, true));
        }

        let mut backoff = Backoff::new(self.retries);
        let mut first_fault: Option<String> = None;
        loop {
            let with_history = |cause: String| match &first_fault {
                Some(fault) if *fault == cause => format!("{cause} (asked twice)"),
                Some(fault) => format!("{fault}; when asked again, {cause}"),
                None => cause,
            };
            self.count_call().map_err(with_history)?;
            let second = first_fault.as_deref().map(|fault| question.again(fault));
            let reply =
                backend.complete(second.as_ref().unwrap_or(question), &mut backoff).await.map_err(with_history)?;
            *tokens += reply.tokens;
            match reply.text.and_then(|text| self.check_and_cache(text, check, entry.as_ref())) {
                Ok(text) => return Ok((text, false)),
                Err(fault) if first_fault.is_some() => return Err(with_history(fault)),
                Err(fault) => first_fault = Some(fault),
            }
        }
    }

    /// The reply is checked as it came, since a mask could change its meaning. One with a secret in it is not cached.
    fn check_and_cache(&self, text: String, check: ReplyCheck<'_>, entry: Option<&Entry>) -> Result<String, String> {
        let masked = (self.mask)(&text);
        // A fault quotes a part of the reply, and a part of a secret can no longer be masked.
        check(&text).map_err(|fault| check(&masked).err().unwrap_or(fault))?;
        if let Some(entry) = entry.filter(|_| masked == text) {
            entry.write(&text);
        }
        Ok(text)
    }

    fn count_call(&self) -> Result<(), String> {
        let Some(most) = self.max_calls else { return Ok(()) };
        let allowed = match &self.call_ledger {
            Some(path) => count_in_ledger(path, most)
                .map_err(|error| format!("can't count towards judge.max_calls in {}: {error}", path.display()))?,
            None => self.calls.fetch_add(1, Ordering::Relaxed) < most,
        };
        self.has_refused.fetch_or(!allowed, Ordering::Relaxed);
        if allowed { Ok(()) } else { Err(format!("this run has reached judge.max_calls ({most})")) }
    }
}

/// The file grows by a byte for each call, so that the processes of one run share one count.
fn count_in_ledger(path: &Path, most: u64) -> io::Result<bool> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = OpenOptions::new().create(true).read(true).append(true).open(path)?;
    file.lock()?;
    let allowed = file.metadata()?.len() < most;
    if allowed {
        file.write_all(b".")?;
    }
    Ok(allowed)
}
