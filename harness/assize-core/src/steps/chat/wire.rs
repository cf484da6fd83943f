//! Requests to an agent, and the reading of its answers.

use assize_base::text;
use bytes::Bytes;
use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::{Map, Value as Json};
use url::Url;

use super::incoming::Response;
use super::model::{Completion, ModelApi};
use super::protocols::{anthropic, openai, responses};
use super::turn::Turn;
use crate::calls::prompt::Api;
use crate::cassette::Ignored;
use crate::fault::{self, Fault, class};
use crate::record::NoAnswer;
use crate::steps::capture::{Capture, past_limit};
use crate::steps::http::request::{Header, Request};
use crate::steps::{Context, Report, sse};

/// What an event means for the stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    /// It only keeps the connection open, so it counts neither as a start nor as a chunk.
    Ping,
    Chunk,
    /// The terminal event.
    End,
}

/// Puts an answer together from one protocol's events.
pub trait Decoder: Send {
    /// The terminal event, in words.
    fn end(&self) -> &'static str;

    /// Takes the event that came `ms` after the turn's start. `Err` is why the turn has failed.
    fn event(&mut self, event: &sse::Event, ms: f64) -> Result<EventKind, String>;

    /// Whether the answer is complete if the stream ends here, without its terminal event.
    fn may_end(&self) -> bool {
        false
    }
}

/// Sends one turn's requests to an endpoint whose templates are rendered.
pub struct AgentClient<'a> {
    pub context: &'a Context<'a>,
    pub options: Map<String, Json>,
    pub base: Url,
    pub headers: Vec<Header>,
    pub without_cookies: bool,
    /// The parts of a request that may differ from the recorded one.
    pub ignored: Ignored,
}

impl AgentClient<'_> {
    /// A POST of `body`, which comes with its media type, or a GET. Each of `path` is one segment, whatever it holds.
    pub fn request(&self, path: &[&str], body: Option<(&'static str, String)>, streams: bool) -> Request {
        let (mut url, mut headers) = (self.base.clone(), self.headers.clone());
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        headers.push(fixed(ACCEPT, if streams { "text/event-stream" } else { "application/json" }));
        headers.extend(body.as_ref().map(|(media_type, _)| fixed(CONTENT_TYPE, media_type)));
        let method = if body.is_some() { Method::POST } else { Method::GET };
        Request {
            method,
            url,
            headers,
            body: body.map(|(_, text)| Bytes::from(text)),
            follow: false,
            without_cookies: self.without_cookies,
        }
    }

    /// Sends the request. After a status other than 2xx it returns `None`, and puts the body in the report.
    pub async fn open(
        &self,
        request: Request,
        turn: &mut Turn,
        report: &mut Report,
    ) -> Result<Option<Response>, Fault> {
        turn.no_answer = Some(NoAnswer::Failed);
        turn.speaks_as_a_model = Api::at(request.url.path()).is_some();
        let response = Response::to(request, &self.ignored, self.context, report).await?;
        turn.status = Some(response.status.as_u16());
        turn.own_calls.extend(response.receiver.as_ref().map(|receiver| receiver.0.clone()));
        if response.status.is_success() {
            return Ok(Some(response));
        }
        turn.no_answer = Some(NoAnswer::Status);
        let body = self.body(response).await?;
        report.outputs.push(body.clip(&self.context.scope.host.secrets));
        Ok(None)
    }

    /// Reads an answer that isn't a stream, and passes its JSON to `read`.
    pub async fn whole<T>(
        &self,
        response: Response,
        report: &mut Report,
        read: impl FnOnce(&Json) -> Result<T, String>,
    ) -> Result<T, Fault> {
        let body = self.body(response).await?;
        let parse = |bytes| serde_json::from_slice(bytes).map_err(|error| format!("the answer isn't JSON: {error}"));
        body.whole().and_then(parse).and_then(|json| read(&json)).map_err(|cause| {
            report.outputs.push(body.clip(&self.context.scope.host.secrets));
            fault::failed(class::CHECK, cause)
        })
    }

    /// Feeds `decoder` up to the terminal event. If that never comes, the report shows the stream as it was.
    pub async fn stream(
        &self,
        response: Response,
        decoder: &mut dyn Decoder,
        turn: &mut Turn,
        report: &mut Report,
    ) -> Result<(), Fault> {
        let mut raw = Capture::for_the_record("stream", self.context);
        let read = read_events(response, decoder, turn, &mut raw, self.context.output_limit());
        let read = self.context.limit.guard(read).await.flatten();
        read.inspect_err(|_| report.outputs.push(raw.clip(&self.context.scope.host.secrets)))
    }

    async fn body(&self, mut response: Response) -> Result<Capture, Fault> {
        let mut body = Capture::new("body", self.context);
        let read = async {
            while let Some(chunk) = response.chunk().await? {
                body.push(&chunk);
            }
            Ok::<_, Fault>(())
        };
        self.context.limit.guard(read).await??;
        Ok(body)
    }
}

pub fn fixed(name: HeaderName, value: &'static str) -> Header {
    Header { name, value: HeaderValue::from_static(value), only_for: None }
}

async fn read_events(
    mut response: Response,
    decoder: &mut dyn Decoder,
    turn: &mut Turn,
    raw: &mut Capture,
    limit: usize,
) -> Result<(), Fault> {
    let (mut parser, mut length, mut count) = (sse::Parser::new(limit), 0, 0);
    let end = decoder.end();
    loop {
        let chunk = response.chunk().await.map_err(|mut fault| {
            fault.notes.push(format!("the stream was cut before {end}"));
            fault
        })?;
        let Some(chunk) = chunk else { break };
        let ms = turn.now();
        raw.push(&chunk);
        length += chunk.len();
        if length > limit {
            return Err(fault::failed(class::CHECK, past_limit("stream", limit)));
        }
        for event in parser.feed(&chunk)? {
            let kind = decoder.event(&event, ms).map_err(|cause| fault::failed(class::CHECK, cause))?;
            if kind != EventKind::Ping {
                count += 1;
                turn.arrivals.push(ms);
            }
            if kind == EventKind::End {
                response.release();
                return Ok(());
            }
        }
    }

    // Some servers leave out the empty line after their last event. Data that is whole JSON wasn't cut.
    let mut ending = parser.check_ending(&response.headers);
    if let Some(event) = parser.feed(b"\n\n").unwrap_or_default().pop() {
        let ms = turn.now();
        match decoder.event(&event, ms) {
            Ok(kind) => {
                count += usize::from(kind != EventKind::Ping);
                turn.arrivals.extend((kind != EventKind::Ping).then_some(ms));
                if kind == EventKind::End {
                    return Ok(());
                }
                ending = Ok(());
            }
            Err(cause) if event.name == "error" || serde_json::from_str::<Json>(&event.data).is_ok() => {
                return Err(fault::failed(class::CHECK, cause));
            }
            Err(_) => {}
        }
    }
    ending?;
    if decoder.may_end() {
        return Ok(());
    }
    Err(fault::dropped(format!("the stream ended after {}, without {end}", text::count(count, "event"))))
}

/// Reads a model's response that has arrived already. `Err` says why it is no whole answer.
pub fn read_response(api: Api, body: &[u8], is_stream: bool) -> Result<Completion, String> {
    let decoder: &mut dyn ModelApi = match api {
        Api::ChatCompletions => &mut openai::Choice::default(),
        Api::Responses => &mut responses::Output::default(),
        Api::Messages => &mut anthropic::Message::default(),
    };
    if !is_stream {
        let json = serde_json::from_slice(body).map_err(|error| format!("the answer isn't JSON: {error}"))?;
        return decoder.read_whole(&json, 0.0).map(|()| decoder.completion());
    }
    let mut parser = sse::Parser::new(usize::MAX);
    for event in parser.feed(body).map_err(|fault| fault.message)? {
        if decoder.event(&event, 0.0)? == EventKind::End {
            return Ok(decoder.completion());
        }
    }
    let last = parser.feed(b"\n\n").unwrap_or_default().pop();
    let has_ended = last.is_some_and(|event| decoder.event(&event, 0.0) == Ok(EventKind::End)) || decoder.may_end();
    if has_ended { Ok(decoder.completion()) } else { Err(format!("the stream ended without {}", decoder.end())) }
}

/// Whether the event only keeps the connection open.
pub fn is_ping(event: &sse::Event) -> bool {
    event.name == "ping" || (event.data.trim().is_empty() && event.name != "error")
}

/// The event's data. An error event, by its name or by its content, is the `Err`.
pub fn json_of(event: &sse::Event) -> Result<Json, String> {
    match serde_json::from_str::<Json>(&event.data) {
        Ok(json) if event.name == "error" => Err(reported(&json)),
        Ok(json) => unless_error(&json).map(|()| json),
        Err(_) if event.name == "error" => Err(reported(&event.data.as_str().into())),
        Err(error) => Err(format!("an event isn't JSON: {error}")),
    }
}

pub fn unless_error(json: &Json) -> Result<(), String> {
    let has_error = !matches!(&json["error"], Json::Null | Json::Bool(false)) && json["error"] != "";
    // An agent may recover from a tool's error, and the protocol's decoder judges a `status` event.
    let is_the_agents = !text_of(&json["type"]).starts_with("tool") && json["type"] != "status";
    if json["type"] == "error" || json["object"] == "error" || (has_error && is_the_agents) {
        Err(reported(json))
    } else {
        Ok(())
    }
}

pub fn reported(json: &Json) -> String {
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["content"], json];
    let words = places.into_iter().find_map(Json::as_str).map_or_else(|| json.to_string(), str::to_owned);
    format!("the agent reported an error: {words}")
}

/// The items of a list, and none of anything else.
pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn text_of(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// Reads an object that was sent as JSON inside a string. Any other value stays as it is.
pub fn parse_nested(json: &Json) -> Json {
    let inner = json.as_str().and_then(|text| serde_json::from_str::<Json>(text).ok());
    inner.filter(Json::is_object).unwrap_or_else(|| json.clone())
}
