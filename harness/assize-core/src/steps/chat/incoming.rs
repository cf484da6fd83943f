//! The response to a `chat` step's request: from the agent's server, or from a cassette.

use std::time::Duration;
use std::vec;

use assize_base::sync::lock;
use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use url::{Host, Position, Url};

use crate::calls::prompt::Api;
use crate::calls::{Caller, ModelRequest, Receiver};
use crate::cassette::{Ignored, Played};
use crate::engine::Frame;
use crate::fault::{self, Fault};
use crate::steps::http::request::Request;
use crate::steps::{Context, Report, http};

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Body,
    /// Set if the request is a call to a model.
    pub receiver: Option<Receiver>,
}

enum Body {
    Live(Box<http::Response>),
    Replayed { chunks: vec::IntoIter<Bytes>, is_broken: bool },
}

impl Response {
    /// Sends the request, unless it is a call to a model that the case's cassette answers.
    pub async fn to(
        request: Request,
        ignored: &Ignored,
        context: &Context<'_>,
        report: &mut Report,
    ) -> Result<Self, Fault> {
        let (log, url) = (&context.frame.calls, &request.url);
        let receiver = Api::at(url.path()).map(|_| {
            let headers = request.headers_to_send().map(|header| (&header.name, &header.value));
            let (path, body) =
                (&url[Position::BeforePath..Position::AfterQuery], request.body.clone().unwrap_or_default());
            let caller = if is_started_by(context.frame, url) {
                Caller::ChatWithService
            } else if context.is_parallel {
                Caller::ChatInParallel
            } else {
                Caller::Chat
            };
            log.begin(ModelRequest::new(&request.method, path, headers, body), caller, context.output_limit())
        });
        let played = receiver.as_ref().map(|receiver| log.replay(&receiver.0, ignored)).transpose()?.flatten();
        let (status, headers, body) = match played {
            Some(Played { status, headers, chunks, is_broken }) => {
                (report.record.status, report.started) = (Some(status.as_u16()), true);
                (status, headers, Body::Replayed { chunks: chunks.into_iter(), is_broken })
            }
            None => {
                let mut response = http::transmit(request, context, report).await?;
                (response.status, std::mem::take(&mut response.headers), Body::Live(Box::new(response)))
            }
        };
        if let Some(receiver) = &receiver {
            receiver.head(status, &headers);
        }
        Ok(Self { status, headers, body, receiver })
    }

    /// `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = match &mut self.body {
            Body::Live(response) => response.body.chunk().await.map_err(|failure| failure.fault(&response.url)),
            Body::Replayed { chunks, is_broken } => match chunks.next() {
                None if *is_broken => Err(fault::dropped("the connection broke here when it was recorded")),
                chunk => Ok(chunk),
            },
        };
        match (&self.receiver, &chunk) {
            (Some(receiver), Ok(Some(bytes))) => receiver.chunk(bytes),
            (Some(receiver), Err(_)) => receiver.note_break(),
            _ => {}
        }
        chunk
    }

    /// A connection is only used again once its response has been read to the end. A server that keeps the stream open
    /// must not hold up the turn, so a background task reads the rest.
    pub fn release(self) {
        const PATIENCE: Duration = Duration::from_secs(1);
        if let Body::Live(mut response) = self.body {
            let read = async move { while let Ok(Some(_)) = response.body.chunk().await {} };
            tokio::spawn(tokio::time::timeout(PATIENCE, read));
        }
    }
}

/// Whether the URL leads to a service or a gateway that the case or one of its fixtures has started.
fn is_started_by(frame: &Frame, url: &Url) -> bool {
    let is_local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let (true, Some(port)) = (is_local, url.port()) else { return false };
    let (services, digits) = (frame.visible_services(), port.to_string());
    services.iter().any(|service| service.action.head().split(|c: char| !c.is_ascii_digit()).any(|word| word == digits))
        || frame.with_fixtures().any(|frame| {
            (!services.is_empty() && frame.host.used_ports().contains(&port))
                || lock(&frame.calls.gateways).iter().any(|gateway| gateway.port.get() == Some(&port))
        })
}
