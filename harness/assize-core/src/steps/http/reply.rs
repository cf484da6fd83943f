//! What checks see of a response.

use std::sync::{Arc, OnceLock};

use hyper::Version;
use hyper::header::{CONTENT_TYPE, HeaderMap, SET_COOKIE};
use url::Url;

use super::response::{Redirect, Response};
use super::step::Format;
use super::{cookies, events};
use crate::expr::{self, Fields, Headers, Value};
use crate::steps::Context;
use crate::steps::capture::Capture;

pub struct Reply {
    status: u16,
    version: Version,
    headers: Arc<Headers>,
    redirects: Vec<Redirect>,
    pub url: Url,
    /// Decompressed.
    pub body: Capture,
    /// For a compressed body: the bytes as they were sent, and why they can't be decoded, if so.
    pub raw: Option<(Capture, Option<String>)>,
    format: Option<Format>,
    /// For a stream: when each event came. The events are many times the size of the body, so they are only made on demand.
    pub arrivals: Vec<f64>,
    events: OnceLock<Result<Value, String>>,
    /// `limits.output_mib`, in bytes.
    limit: usize,
    pub ms: f64,
    /// Whether the step failed while it read the body. None of that can be used then: half an id would name another thing.
    pub is_partial: bool,
}

impl Reply {
    /// Takes the headers and redirects out of the response.
    pub fn new(response: &mut Response, format: Option<Format>, context: &Context<'_>) -> Self {
        let mut body = Capture::new("body", context);
        let media_type = response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if let Some(label) = super::parameter(media_type, "charset") {
            body.encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap_or(body.encoding);
        }
        Self {
            status: response.status.as_u16(),
            version: response.version,
            headers: Arc::new(Headers(std::mem::take(&mut response.headers))),
            redirects: std::mem::take(&mut response.redirects),
            url: response.url.clone(),
            body,
            raw: None,
            format,
            arrivals: Vec::new(),
            events: OnceLock::new(),
            limit: context.output_limit(),
            ms: 0.0,
            is_partial: false,
        }
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.headers.0
    }

    /// An error status and 204 don't.
    pub fn promises_events(&self) -> bool {
        matches!(self.status, 200..=203 | 206)
    }

    /// What `until` sees when this event has come.
    pub fn with_event(&self, event: Value) -> Arc<dyn Fields> {
        Arc::new(Until { event, status: self.status, headers: self.headers.clone() })
    }

    /// A check such as `not_contains` would pass on the part that could be decoded, whatever the rest says.
    fn readable(&self) -> Result<&Capture, String> {
        match &self.raw {
            Some((_, Some(problem))) => Err(problem.clone()),
            _ => Ok(&self.body),
        }
    }

    fn parse_events(&self, format: Format) -> Result<Value, String> {
        let is_a_stream = match format {
            Format::Sse => crate::steps::sse::is_declared(self.headers()),
            Format::Ndjson => self.promises_events(),
        };
        if self.arrivals.is_empty() && !is_a_stream {
            return Err("the reply is no event stream".into());
        }
        let events = events::parse(format, self.readable()?.whole()?, self.arrivals.len(), self.limit)?;
        Ok(expr::list(events.into_iter().zip(&self.arrivals).map(|(event, ms)| event.into_value(*ms)).collect()))
    }

    fn cookies(&self) -> Value {
        let responses = self.redirects.iter().map(|redirect| &redirect.headers).chain([self.headers()]);
        let lines = responses.flat_map(|headers| headers.get_all(SET_COOKIE));
        expr::object(lines.filter_map(|line| cookies::describe(line.as_bytes())))
    }
}

fn describe(redirect: &Redirect) -> Value {
    expr::object([
        ("url", redirect.url.as_str().into()),
        ("status", redirect.status.as_u16().into()),
        ("location", redirect.location.as_str().into()),
        ("headers", Value::from_object(Headers(redirect.headers.clone()))),
    ])
}

impl Fields for Reply {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        Some(match name {
            "body" | "raw_body" | "json" | "events" if self.is_partial => {
                Err(format!("there is no `{name}`, because the step failed while it read the body"))
            }
            "status" => Ok(self.status.into()),
            "version" => Ok(match self.version {
                Version::HTTP_2 => 2.into(),
                Version::HTTP_10 => 1.0.into(),
                _ => 1.1.into(),
            }),
            "headers" => Ok(Value::from_dyn_object(self.headers.clone())),
            "cookies" => Ok(self.cookies()),
            "redirects" => Ok(expr::list(self.redirects.iter().map(describe).collect())),
            "body" => self.readable().and_then(Capture::text),
            "raw_body" => self.raw.as_ref().map_or(&self.body, |(raw, _)| raw).raw(),
            "json" => self.readable().and_then(Capture::json),
            "ms" => Ok(self.ms.into()),
            "final_url" => Ok(self.url.as_str().into()),
            "events" => {
                let format = self.format?;
                self.events.get_or_init(|| self.parse_events(format)).clone()
            }
            _ => return None,
        })
    }
}

struct Until {
    event: Value,
    status: u16,
    headers: Arc<Headers>,
}

impl Fields for Until {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        match name {
            "event" => Some(Ok(self.event.clone())),
            "status" => Some(Ok(self.status.into())),
            "headers" => Some(Ok(Value::from_dyn_object(self.headers.clone()))),
            _ => None,
        }
    }
}
