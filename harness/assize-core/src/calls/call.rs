//! One call to a model, as it went over the wire.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use assize_base::sync::lock;
use bytes::Bytes;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};

use super::prompt::Api;
use crate::steps::capture::past_limit;
use crate::steps::chat::{Completion, read_response};

/// The headers that change what a model answers. No other header is kept.
const TELLING_HEADERS: [&str; 3] = ["anthropic-beta", "anthropic-version", "openai-beta"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// An agent, through a gateway.
    Gateway,
    /// A `chat` step.
    Chat,
    /// A `chat` step in a branch of `parallel`, where a call through a gateway meanwhile may be another branch's.
    ChatInParallel,
    /// A `chat` step that talks to a server which the case has started. Such a call is never replayed.
    ChatWithService,
}

pub struct ModelRequest {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
}

impl ModelRequest {
    pub fn new<'a>(
        method: &Method,
        path: &str,
        headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
        body: Bytes,
    ) -> Self {
        let mut kept = BTreeMap::<String, String>::new();
        for (name, value) in headers.into_iter().filter(|(name, _)| TELLING_HEADERS.contains(&name.as_str())) {
            let value = String::from_utf8_lossy(value.as_bytes());
            kept.entry(name.to_string()).and_modify(|all| *all += &format!(",{value}")).or_insert(value.to_string());
        }
        Self { method: method.clone(), path: path.to_owned(), headers: kept, body }
    }

    /// `None` for any other request, such as one for embeddings.
    pub fn api(&self) -> Option<Api> {
        if self.method == Method::POST { Api::at(&self.path) } else { None }
    }
}

pub struct ModelCall {
    pub request: ModelRequest,
    pub caller: Caller,
    pub began: Instant,
    /// The most bytes of the response that are kept.
    limit: usize,
    received: Mutex<Received>,
}

/// As much of the response as has come.
#[derive(Default)]
pub struct Received {
    /// `None` until the response begins, and for good if there is none.
    pub status: Option<u16>,
    pub content_type: String,
    pub body: Vec<u8>,
    /// Why the body wasn't kept.
    pub loss: Option<String>,
    /// Whether the connection broke before the body's end.
    pub is_broken: bool,
    pub is_replayed: bool,
    pub has_ended: bool,
    pub latest: Option<Instant>,
    /// Decoded on first use, and again after more of the response has come.
    completion: Option<Result<Completion, String>>,
}

impl Received {
    pub fn is_event_stream(&self) -> bool {
        let starts_like_one = ["data:", "event:"].iter().any(|field| self.body.starts_with(field.as_bytes()));
        starts_like_one || self.content_type.to_lowercase().starts_with("text/event-stream")
    }

    /// `Err` says why there is no whole answer.
    pub fn completion(&mut self, api: Api) -> &Result<Completion, String> {
        let is_stream = self.is_event_stream();
        self.completion.get_or_insert_with(|| match (self.status, &self.loss) {
            (None, _) => Err("no response came".into()),
            (Some(status), _) if !(200..300).contains(&status) => Err(format!("the model answered {status}")),
            (_, Some(loss)) => Err(loss.clone()),
            (_, None) => read_response(api, &self.body, is_stream),
        })
    }
}

impl ModelCall {
    pub(super) fn new(request: ModelRequest, caller: Caller, limit: usize) -> Self {
        Self { request, caller, began: Instant::now(), limit, received: Mutex::default() }
    }

    pub fn received(&self) -> MutexGuard<'_, Received> {
        lock(&self.received)
    }

    /// Whether this is a `chat` step's request to an agent that only speaks a model's protocol, as shows by the agent's
    /// calls through a gateway meanwhile.
    pub fn is_relayed(&self, all: &[Arc<Self>]) -> bool {
        matches!(self.caller, Caller::Chat | Caller::ChatWithService) && self.spans_a_gateway_call(all)
    }

    /// Whether a call through a gateway began during this one. `all` is in the order in which the calls began.
    pub fn spans_a_gateway_call(&self, all: &[Arc<Self>]) -> bool {
        let latest = self.received().latest.unwrap_or_else(Instant::now);
        let later = &all[all.partition_point(|other| other.began < self.began)..];
        later.iter().take_while(|other| other.began <= latest).any(|other| other.caller == Caller::Gateway)
    }
}

/// Takes a call's response as it passes. The call has ended once this is dropped.
pub struct Receiver(pub Arc<ModelCall>);

impl Receiver {
    pub fn head(&self, status: StatusCode, headers: &HeaderMap) {
        let mut received = self.0.received();
        received.status = Some(status.as_u16());
        (received.latest, received.completion) = (Some(Instant::now()), None);
        received.content_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default().into();
        if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            received.loss = Some("the response is compressed".into());
        }
    }

    pub fn chunk(&self, bytes: &[u8]) {
        let mut received = self.0.received();
        (received.latest, received.completion) = (Some(Instant::now()), None);
        if received.body.len() + bytes.len() > self.0.limit {
            (received.body, received.loss) = (Vec::new(), Some(past_limit("response", self.0.limit)));
        }
        if received.loss.is_none() {
            received.body.extend_from_slice(bytes);
        }
    }

    pub fn note_break(&self) {
        self.0.received().is_broken = true;
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.0.received().has_ended = true;
    }
}
