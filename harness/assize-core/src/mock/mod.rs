//! The mock model: a deterministic stand-in that speaks OpenAI's and Anthropic's APIs. `assize mock-llm` and the
//! `gateway` step each put it behind a server.

mod anthropic;
mod clock;
mod embeddings;
mod openai;
mod output;
mod responses;
mod rules;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use assize_base::sync::lock;
use assize_base::text;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Method, Response, StatusCode};
use serde_json::{Value as Json, json};

use self::clock::Clock;
use self::rules::{Answer, Conversation, Rules};
use crate::calls::prompt::{Api, Prompt};
use crate::project::Project;
use crate::record::Usage;
use crate::setting;

/// A real time would make answers differ.
const CREATED: u64 = 1_700_000_000;
/// How many of the latest responses a `previous_response_id` can name.
const REMEMBERED: usize = 1000;

/// A body that comes whole, or an event at a time.
pub enum MockBody {
    Whole(Bytes),
    Events(BoxStream<'static, Bytes>),
}

impl std::fmt::Debug for MockBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MockBody").finish_non_exhaustive()
    }
}

/// An answer, with what every API says around it.
struct Completion<'a> {
    /// The same for the same request.
    id: String,
    model: &'a str,
    request: &'a Json,
    answer: Answer,
    usage: Usage,
}

impl Completion<'_> {
    /// The text or the call's arguments, as it is streamed: a word at a time.
    fn pieces(&self) -> Vec<String> {
        match &self.answer {
            Answer::Text(text) => text.split_inclusive(' ').map(str::to_owned).collect(),
            Answer::Call(call) => {
                json!(call.arguments).to_string().split_inclusive([':', ',']).map(str::to_owned).collect()
            }
        }
    }
}

/// An event that is named after its `type`.
fn named_event(event: &Json) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}

#[derive(Debug)]
pub struct MockModel {
    project: Project,
    rules: Rules,
    first_ms: u64,
    gap_ms: u64,
    rate_limit_every: Option<u64>,
    error_every: Option<u64>,
    cut_every: Option<u64>,
    requests: AtomicU64,
    clock: Clock,
    /// The conversations of the latest responses of the Responses API, by id.
    stored: Mutex<VecDeque<(String, Conversation)>>,
}

impl MockModel {
    /// Plays by the rules in the file `rules`, or else by those that the settings name.
    pub fn new(project: &Project, rules: Option<&Path>) -> Result<Self, String> {
        let settings = &project.settings;
        Ok(Self {
            project: project.clone(),
            rules: Rules::load(project, rules)?,
            first_ms: settings.get(setting!("mock.first_ms")).unwrap_or_default(),
            gap_ms: settings.get(setting!("mock.gap_ms")).unwrap_or_default(),
            rate_limit_every: settings.get(setting!("mock.rate_limit_every")),
            error_every: settings.get(setting!("mock.error_every")),
            cut_every: settings.get(setting!("mock.cut_every")),
            requests: AtomicU64::new(0),
            clock: Clock::start().map_err(|error| format!("can't start the mock model's clock: {error}"))?,
            stored: Mutex::default(),
        })
    }

    pub async fn respond(&self, method: &Method, path: &str, body: &[u8]) -> Response<MockBody> {
        const SERVED: &str =
            "the mock model serves POST /v1/chat/completions, /v1/responses, /v1/messages and /v1/embeddings";
        let (came, api) = (Instant::now(), Api::at(path));
        match (method.as_str(), path) {
            ("GET" | "HEAD", "/health") => return whole(StatusCode::OK, json!({"status": "ok"}).to_string()),
            ("GET" | "HEAD", "/v1/models") => {
                let model =
                    json!({"id": "mock-ai", "object": "model", "type": "model", "created": 0, "owned_by": "assize"});
                return whole(
                    StatusCode::OK,
                    json!({"object": "list", "has_more": false, "data": [model]}).to_string(),
                );
            }
            ("POST", _) if api.is_some() || path.ends_with("/embeddings") => {}
            _ => return refusal(api, StatusCode::NOT_FOUND, SERVED),
        }
        let answered = match (serde_json::from_slice::<Json>(body), api) {
            (Err(error), _) => Err(format!("the request isn't JSON: {error}")),
            (Ok(request), Some(api)) => self.complete(api, &request, body, came).await,
            (Ok(request), None) => self.embed(&request, came).await,
        };
        answered.unwrap_or_else(|mistake| refusal(api, StatusCode::BAD_REQUEST, &mistake))
    }

    async fn embed(&self, request: &Json, came: Instant) -> Result<Response<MockBody>, String> {
        let answer = embeddings::answer(request)?;
        Ok(match self.next_fault(None) {
            Some(Fault::Refusal(refusal)) => refusal,
            fault => self.whole_at(self.pace(came)(0), &answer, fault.is_some()).await,
        })
    }

    async fn complete(
        &self,
        api: Api,
        request: &Json,
        body: &[u8],
        came: Instant,
    ) -> Result<Response<MockBody>, String> {
        let key = if api == Api::Responses { "input" } else { "messages" };
        let is_list = request[key].as_array().is_some_and(|all| !all.is_empty() && all.iter().all(Json::is_object));
        if !(is_list || api == Api::Responses && request[key].is_string()) {
            return Err(format!("`{key}` must be a list of at least one message"));
        }
        let is_cut = match self.next_fault(Some(api)) {
            Some(Fault::Refusal(refusal)) => return Ok(refusal),
            fault => fault.is_some(),
        };
        let completion = self.completion(api, request, text::sha256(body)[..24].to_owned())?;
        let mut events = match api {
            Api::ChatCompletions => openai::events(&completion),
            Api::Responses => responses::events(&completion),
            Api::Messages => anthropic::events(&completion),
        };
        let due = self.pace(came);
        if request["stream"] != true {
            let answer = match api {
                Api::ChatCompletions => openai::whole(&completion),
                Api::Responses => responses::whole(&completion),
                Api::Messages => anthropic::whole(&completion),
            };
            return Ok(self.whole_at(due(events.len() - 1), &answer, is_cut).await);
        }
        if is_cut {
            // The HTTP response ends in good order, which is the cut that clients overlook. The last three events may
            // hold the finish reason, after which an answer counts as complete.
            events.truncate((events.len() / 2).min(events.len().saturating_sub(3)).max(1));
        }
        let clock = self.clock.clone();
        let paced = stream::iter(events).enumerate().then(move |(index, event)| {
            let clock = clock.clone();
            async move {
                clock.sleep_until(due(index)).await;
                Bytes::from(event)
            }
        });
        let mut response = Response::new(MockBody::Events(paced.boxed()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        Ok(response)
    }

    fn completion<'a>(&self, api: Api, request: &'a Json, id: String) -> Result<Completion<'a>, String> {
        let prompt = Prompt::read(api, request);
        let mut conversation = match request["previous_response_id"].as_str() {
            Some(previous) => {
                let stored = lock(&self.stored);
                let found = stored.iter().rfind(|(id, _)| previous.strip_prefix("resp_") == Some(id));
                found.ok_or_else(|| format!("there is no previous response with the id `{previous}`"))?.1.clone()
            }
            None => Conversation::default(),
        };
        conversation.add(&prompt.messages);
        let answer = self.rules.answer(&conversation, &prompt, &self.project)?;
        let words = conversation.messages.iter().chain(&conversation.results).flat_map(|text| text.split_whitespace());
        let usage = Usage { input_tokens: words.count() as u64, output_tokens: 0 };
        if api == Api::Responses && request["store"] != false {
            let mut stored = lock(&self.stored);
            if stored.len() == REMEMBERED {
                stored.pop_front();
            }
            stored.push_back((id.clone(), conversation));
        }
        let model = request["model"].as_str().unwrap_or("mock-ai");
        let mut completion = Completion { id, model, request, answer, usage };
        completion.usage.output_tokens = completion.pieces().len() as u64;
        Ok(completion)
    }

    /// Counts a request, and returns the fault that falls on it.
    fn next_fault(&self, api: Option<Api>) -> Option<Fault> {
        let number = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        let is_due = |every: Option<u64>| every.is_some_and(|every| number.is_multiple_of(every));
        if is_due(self.rate_limit_every) {
            let mut refusal = refusal(api, StatusCode::TOO_MANY_REQUESTS, "a rate limit, injected by the mock model");
            refusal.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
            return Some(Fault::Refusal(refusal));
        }
        if is_due(self.error_every) {
            let message = "a server error, injected by the mock model";
            return Some(Fault::Refusal(refusal(api, StatusCode::INTERNAL_SERVER_ERROR, message)));
        }
        is_due(self.cut_every).then_some(Fault::Cut)
    }

    /// When each event is due. Each is timed from the request, so that delays don't add up.
    fn pace(&self, came: Instant) -> impl Fn(usize) -> Instant + Copy + use<> {
        const A_DAY: u64 = 24 * 60 * 60 * 1000;
        let (first_ms, gap_ms) = (self.first_ms, self.gap_ms);
        move |event| {
            came + Duration::from_millis(first_ms.saturating_add(gap_ms.saturating_mul(event as u64)).min(A_DAY))
        }
    }

    async fn whole_at(&self, due: Instant, answer: &Json, is_cut: bool) -> Response<MockBody> {
        let mut bytes = answer.to_string().into_bytes();
        if is_cut {
            bytes.truncate(bytes.len() / 2);
        }
        self.clock.sleep_until(due).await;
        whole(StatusCode::OK, bytes)
    }
}

enum Fault {
    Refusal(Response<MockBody>),
    Cut,
}

fn whole(status: StatusCode, json: impl Into<Bytes>) -> Response<MockBody> {
    let mut response = Response::new(MockBody::Whole(json.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// An error as the API writes it, so that its SDKs show the message.
pub fn refusal(api: Option<Api>, status: StatusCode, message: &str) -> Response<MockBody> {
    let error = if api == Some(Api::Messages) { anthropic::error } else { openai::error };
    whole(status, error(status, message).to_string())
}
