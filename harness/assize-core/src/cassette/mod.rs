//! Cassettes: a case's calls to models, stored beside its file and replayed in place of the models.

mod events;
mod format;
mod matching;
mod placeholders;
mod rewrite;
mod unused;

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use assize_base::sync::lock;
use assize_base::text;
use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use self::format::{Call, File, Request, Response, Source};
pub use self::matching::Ignored;
use self::matching::Outline;
pub use self::placeholders::Placeholders;
use self::placeholders::repeated_secret;
use self::rewrite::{everywhere, stands_alone};
pub use self::unused::{unused_cassettes, unused_verdicts};
use crate::calls::{Caller, ModelCall, ModelRequest};
use crate::embeddings::{Recording, Vector};
use crate::fault::{self, Fault, class};
use crate::files::{self, FORMAT};
use crate::model::{Case, Fixture, Name};
use crate::project::Project;
use crate::record::Status;
use crate::secrets::MASK;
use crate::source;

const FOLDER: &str = "cassettes";
const VERDICTS_FOLDER: &str = "verdicts";

/// The cassette of one execution of a case or a run-scoped fixture. Its file may not exist.
pub struct Cassette {
    project: Arc<Project>,
    /// The file that defines its owner.
    beside: Arc<source::Source>,
    owner: Name,
    /// Read when it is first needed, since most cases call no model.
    stored: OnceLock<Result<Stored, String>>,
    /// In a run that records: the embeddings that checks have used, by the digest of their text.
    embedded: Mutex<BTreeMap<String, Vector>>,
}

/// What there is to replay.
#[derive(Default)]
struct Stored {
    replay: Option<Replay>,
    embeddings: Option<Recording>,
}

struct Replay {
    calls: Vec<Call>,
    state: Mutex<ReplayState>,
}

#[derive(Default)]
struct ReplayState {
    is_played: Vec<bool>,
    /// Those of the recorded requests, with this run's values.
    outlines: Vec<Outline>,
    /// The placeholders and the patterns from which the outlines were made.
    made_with: Vec<String>,
    has_played_a_mask: bool,
}

/// A recorded response, with this run's values in it.
pub struct Played {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub chunks: Vec<Bytes>,
    /// Whether the connection is to break after the chunks.
    pub is_broken: bool,
}

impl Cassette {
    /// Trials count from 1. The first has the cassette of a case without trials.
    pub fn of_case(project: &Arc<Project>, case: &Case, trial: u32) -> Self {
        let owner = if trial == 1 { case.name.clone() } else { format!("{}::trial-{trial}", case.name).into() };
        Self::new(project, &case.body.place, owner)
    }

    pub fn of_fixture(project: &Arc<Project>, fixture: &Fixture) -> Self {
        Self::new(project, &fixture.place, format!("fixture-{}", fixture.name).into())
    }

    fn new(project: &Arc<Project>, place: &source::Place, owner: Name) -> Self {
        Self {
            project: project.clone(),
            beside: place.source.clone(),
            owner,
            stored: OnceLock::new(),
            embedded: Mutex::default(),
        }
    }

    fn path(&self) -> PathBuf {
        self.path_in(FOLDER)
    }

    /// Where the verdict on the same execution is recorded.
    pub fn verdict_path(&self) -> PathBuf {
        self.path_in(VERDICTS_FOLDER)
    }

    fn path_in(&self, folder: &str) -> PathBuf {
        let folder = self.project.root.join(&self.beside.path).with_file_name(folder);
        folder.join(format!("{}.json", text::file_name(&self.owner)))
    }

    /// Its path, as messages show it.
    pub fn name(&self) -> String {
        self.project.relative(&self.path())
    }

    pub fn is_recording(&self) -> bool {
        self.project.settings.record
    }

    fn stored(&self) -> Result<&Stored, Fault> {
        let read = self.stored.get_or_init(|| {
            if self.is_recording() || self.project.settings.live {
                return Ok(Stored::default());
            }
            match files::read_json::<File>(&self.path()) {
                Ok(File { calls, embeddings, .. }) => {
                    let state = ReplayState { is_played: vec![false; calls.len()], ..ReplayState::default() };
                    let has_only_embeddings = calls.is_empty() && embeddings.is_some();
                    let replay = (!has_only_embeddings).then(|| Replay { calls, state: Mutex::new(state) });
                    Ok(Stored { replay, embeddings })
                }
                Err(error) if error.is_not_found() => Ok(Stored::default()),
                Err(error) => Err(error.to_string()),
            }
        });
        read.as_ref().map_err(|cause| error(cause.clone()))
    }

    fn replay(&self) -> Result<Option<&Replay>, Fault> {
        Ok(self.stored()?.replay.as_ref())
    }

    pub fn embeddings(&self) -> Result<Option<&Recording>, Fault> {
        Ok(self.stored()?.embeddings.as_ref())
    }

    /// Keeps embeddings for [`write`](Self::write), each with the digest of its text.
    pub fn note_embeddings(&self, vectors: impl Iterator<Item = (String, Vector)>) {
        if self.is_recording() {
            lock(&self.embedded).extend(vectors);
        }
    }

    pub fn answers_chats(&self) -> bool {
        let answers = |call: &Call| call.from == Source::Chat && call.response.is_some();
        // A damaged file is reported when the call is made.
        self.replay().map_or(true, |replay| replay.is_some_and(|replay| replay.calls.iter().any(answers)))
    }

    /// How many of the recorded calls haven't been made. `None` unless it is replayed.
    pub fn unplayed(&self) -> Option<usize> {
        Some(lock(&self.replay().ok()??.state).is_played.iter().filter(|is_played| !**is_played).count())
    }

    pub fn has_played_a_masked_secret(&self) -> bool {
        let replay = self.stored.get().and_then(|stored| stored.as_ref().ok()?.replay.as_ref());
        replay.is_some_and(|replay| lock(&replay.state).has_played_a_mask)
    }

    /// The response to the first recorded call that has this request and hasn't been played. `None` if the request is
    /// to be sent.
    pub fn play(
        &self,
        request: &ModelRequest,
        ignored: &Ignored,
        placeholders: &dyn Fn() -> Placeholders,
    ) -> Result<Option<Played>, Fault> {
        let Some(Replay { calls, state }) = self.replay()? else { return Ok(None) };
        let (placeholders, sent) = (placeholders(), Outline::new(Request::of(request), ignored));
        let state = &mut *lock(state);
        let made_with: Vec<_> = ignored.patterns().map(str::to_owned).chain([placeholders.digest()]).collect();
        if state.made_with != made_with {
            let outline = |call: &Call| {
                let mut request = call.request.clone();
                request.rewrite(&mut |text| placeholders.fill(text));
                Outline::new(request, ignored)
            };
            (state.outlines, state.made_with) = (calls.iter().map(outline).collect(), made_with);
        }
        let matching = |index: usize| Some((index, state.outlines[index].matches(&sent, &placeholders.masker)?));
        let mut found = (0..calls.len()).filter(|index| !state.is_played[*index]).find_map(matching);
        // A client may poll, as for the list of models, more often than it did when it was recorded.
        if found.is_none() && request.method.is_safe() {
            found = (0..calls.len()).rev().find_map(matching);
        }
        let Some((index, secrets)) = found else { return Err(self.miss(state, &sent, &placeholders)) };
        state.is_played[index] = true;
        let Some(mut response) = calls[index].response.clone() else { return Ok(None) };

        // The model may repeat what it was told, such as an id that is ignored.
        let mut renamed: Vec<_> = state.outlines[index].ignored.iter().zip(&sent.ignored).collect();
        renamed.retain(|(old, new)| old != new);
        response.rewrite(&mut |text| {
            state.has_played_a_mask |= text.contains(MASK);
            let mut edits = placeholders.fill(text);
            for (index, secret) in secrets.iter().enumerate() {
                edits.extend(everywhere(text, &repeated_secret(index), secret));
            }
            for (old, new) in &renamed {
                edits.extend(everywhere(text, old, new).filter(|(range, _)| stands_alone(text, range)));
            }
            edits
        });
        let played = Played::new(response);
        played.map(Some).map_err(|cause| error(format!("call {} of {} is damaged: {cause}", index + 1, self.name())))
    }

    fn miss(&self, state: &ReplayState, sent: &Outline, placeholders: &Placeholders) -> Fault {
        let (name, masker) = (self.name(), &placeholders.masker);
        let times = state.outlines.iter().filter(|recorded| recorded.matches(sent, masker).is_some()).count();
        let mut fault = error(if times > 0 {
            format!("this request to the model is made more often than the {} in {name}", text::count(times, "time"))
        } else {
            format!("this request to the model isn't recorded in {name}")
        });
        let sent = sent.lines(masker);
        let recorded = state.outlines.iter().map(|outline| outline.lines(masker)).enumerate();
        let nearest = recorded.min_by_key(|(index, lines)| (matching::distance(lines, &sent), state.is_played[*index]));
        if let Some((index, lines)) = nearest.filter(|_| times == 0) {
            let diff = matching::diff(&lines, &sent);
            fault
                .notes
                .push(format!("the nearest is call {}; - is what was recorded, + what was sent:\n{diff}", index + 1));
        }
        fault.notes.push("`--record` records the case again; `ignore` is for what differs in every run".into());
        fault
    }

    /// Replaces the file. If there is nothing to store, it is removed.
    pub fn write(&self, calls: &[Arc<ModelCall>], placeholders: &Placeholders, has_failed: bool) -> Result<(), Fault> {
        let failed = |cause: String| error(format!("can't record {}: {cause}", self.name()));
        let mut stored = Vec::new();
        for call in calls.iter().filter(|call| call.caller != Caller::ChatWithService) {
            if call.caller == Caller::ChatInParallel && call.spans_a_gateway_call(calls) {
                let mut fault = failed(
                    "a call passed the gateway during a `chat` in `parallel`, so that `chat` may have asked a model, \
                     which a replay stands in for, or an agent, which a replay must ask again"
                        .into(),
                );
                fault.notes.push("take the `chat` out of `parallel`, or start its agent with `serve`".into());
                return Err(fault);
            }
            let is_relayed = call.is_relayed(calls);
            let mut response = if is_relayed { None } else { Response::of(call).map_err(failed)? };
            // A request that got no response was tried again, or the case wouldn't have passed.
            if response.is_none() && !is_relayed {
                continue;
            }
            let (mut request, mut secrets) = (Request::of(&call.request), Vec::new());
            request.rewrite(&mut |text| placeholders.hide_in_request(text, &mut secrets));
            if let Some(response) = &mut response {
                if response.is_binary() && placeholders.masker.finds(&String::from_utf8_lossy(&call.received().body)) {
                    return Err(failed("an answer that isn't UTF-8 has a secret, which can't be masked there".into()));
                }
                let (mut has_secret, mut has_mask) = (false, false);
                response.rewrite(&mut |text| {
                    let edits = placeholders.hide_in_response(text, &secrets);
                    has_secret |= placeholders.masker.finds(text);
                    has_mask |= edits.iter().any(|(_, new)| new == MASK);
                    edits
                });
                if has_mask && has_failed {
                    return Err(failed("an answer has a secret, and with that masked, a replay might pass".into()));
                }
                if has_secret {
                    response.remove_logprobs();
                }
            }
            let from = if call.caller == Caller::Gateway { Source::Gateway } else { Source::Chat };
            stored.push(Call { from, request, response });
        }
        let path = self.path();
        let (model, vectors) = (self.project.settings.embeddings.model.clone(), lock(&self.embedded).clone());
        let embeddings = (!vectors.is_empty()).then_some(Recording { model, vectors });
        if stored.is_empty() && embeddings.is_none() {
            return match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(failed(error.to_string())),
                _ => Ok(()),
            };
        }
        fs::create_dir_all(path.with_file_name("")).map_err(|error| failed(error.to_string()))?;
        files::write_json(&path, &File { format: FORMAT, calls: stored, embeddings })
            .map_err(|error| failed(error.to_string()))
    }
}

impl Played {
    fn new(response: Response) -> Result<Self, String> {
        let status = StatusCode::from_u16(response.status).map_err(|error| error.to_string())?;
        let content_type = HeaderValue::try_from(&response.content_type).map_err(|error| error.to_string())?;
        let headers = HeaderMap::from_iter((!content_type.is_empty()).then_some((CONTENT_TYPE, content_type)));
        Ok(Self { status, headers, is_broken: response.broken, chunks: response.into_chunks()? })
    }
}

fn error(message: String) -> Fault {
    fault::new(Status::Error, class::CASSETTE, message)
}
