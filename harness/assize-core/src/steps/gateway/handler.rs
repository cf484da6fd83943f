//! Answers one request to a gateway.

use std::io;
use std::sync::Arc;

use assize_base::sync::lock;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::UPGRADE;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Response, StatusCode};
use serde_json::Value as Json;

use super::sharing::Sharing;
use super::upstream::{Chunks, Upstream, chunks_of};
use crate::calls::prompt::Api;
use crate::calls::{Caller, ModelRequest, Receiver};
use crate::cassette::{Ignored, Played};
use crate::engine::Engine;
use crate::secrets::Secrets;
use crate::steps::listen::server::{self, Handler};
use crate::{fault, mock};

pub struct Gateway {
    pub engine: Arc<Engine>,
    pub upstream: Upstream,
    pub sharing: Arc<Sharing>,
    pub ignored: Ignored,
    /// The most bytes of a response that are kept for checks and cassettes.
    pub limit: usize,
}

impl Handler for Gateway {
    fn answer(&self, request: server::Request) -> BoxFuture<'_, server::Response> {
        Box::pin(async move {
            let api = Api::at(request.uri().path());
            let response = self.respond(request).await.unwrap_or_else(|(status, message)| {
                mock::refusal(api, status, &format!("Assize: {message}")).map(chunks_of)
            });
            response.map(|chunks| StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync())
        })
    }
}

impl Gateway {
    /// A refusal has the status 400 wherever another try would be refused too, because SDKs don't repeat those.
    async fn respond(&self, request: server::Request) -> Result<Response<Chunks>, (StatusCode, String)> {
        let refuse = |message: String| (StatusCode::BAD_REQUEST, message);
        let (head, body) = request.into_parts();
        let path = path_of(&head).map_err(|cause| refuse(cause.into()))?;
        let request =
            ModelRequest::new(&head.method, path, &head.headers, body.as_ref().ok().cloned().unwrap_or_default());
        let log = self.sharing.owner_of(&request, &head.headers).map_err(refuse)?;
        let secrets = &log.host().secrets;
        learn_secrets(&request, &head.headers, secrets);
        if let Err(unread) = body {
            if unread.status == StatusCode::PAYLOAD_TOO_LARGE {
                log.fail(&fault::environment(format!("the gateway refused a request: {}", unread.reason)));
            }
            return Err((unread.status, unread.reason));
        }

        let receiver = log.begin(request, Caller::Gateway, self.limit);
        log.charge_later(receiver.0.clone(), self.sharing.home.clone());
        let response = match log.replay(&receiver.0, &self.ignored).map_err(|fault| refuse(fault.message))? {
            Some(played) => replayed(played),
            None => {
                log.admit(&self.engine.budget).map_err(|fault| refuse(fault.message))?;
                let sent = self.upstream.send(&receiver.0.request, head.headers).await;
                *lock(&log.unanswered) = sent.as_ref().err().cloned();
                sent.map_err(|cause| (StatusCode::BAD_GATEWAY, cause))?
            }
        };
        for cookie in response.headers().get_all("set-cookie") {
            secrets.learn_header("set-cookie", &String::from_utf8_lossy(cookie.as_bytes()));
        }
        receiver.head(response.status(), response.headers());
        Ok(response.map(|chunks| observed(chunks, receiver)))
    }
}

/// The path with its query, unless the request tries to go somewhere other than the upstream.
fn path_of(head: &Parts) -> Result<&str, &'static str> {
    let path = head.uri.path_and_query().map_or("", |path| path.as_str());
    let plain = head.uri.path().to_lowercase().replace("%2e", ".");
    if head.uri.authority().is_some() || !path.starts_with('/') {
        Err("the gateway is no proxy: give its URL to the agent as the model's address")
    } else if plain.split(['/', '\\']).any(|segment| segment == "..") {
        Err("the gateway passes on no path with `..` in it")
    } else if head.headers.get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        Err("the gateway passes on no WebSocket")
    } else {
        Ok(path)
    }
}

fn learn_secrets(request: &ModelRequest, headers: &HeaderMap, secrets: &Secrets) {
    for (name, value) in headers {
        secrets.learn_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
    }
    for (name, value) in url::form_urlencoded::parse(request.path.split_once('?').unwrap_or_default().1.as_bytes()) {
        secrets.learn_named(&name, &value);
    }
    // A body may hold credentials too: beside the prompt, or for an MCP server that the provider is to call. Prompts
    // and schemas aren't searched by name, since a parameter called `password` is no secret.
    let Ok(Json::Object(body)) = serde_json::from_slice(&request.body) else { return };
    let servers = ["tools", "mcp_servers"].into_iter().filter_map(|key| body.get(key)?.as_array()).flatten();
    for (name, value) in body.iter().chain(servers.filter_map(Json::as_object).flatten()) {
        if value.is_string() && !["input", "prompt_cache_key"].contains(&name.as_str()) || name == "headers" {
            for secret in secrets.names().in_json(name, value) {
                secrets.learn(&secret);
            }
        }
    }
}

fn replayed(Played { status, headers, chunks, is_broken }: Played) -> Response<Chunks> {
    let ending = is_broken.then(|| Err(io::Error::other("the recorded connection broke")));
    let mut response = Response::new(stream::iter(chunks.into_iter().map(Ok).chain(ending)).boxed());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

/// Notes each chunk before the agent gets it, so that a step's checks see all that the agent saw.
fn observed(chunks: Chunks, receiver: Receiver) -> Chunks {
    let noted = chunks.inspect(move |chunk| match chunk {
        Ok(bytes) => receiver.chunk(bytes),
        Err(_) => receiver.note_break(),
    });
    let flushed = noted.then(async |chunk| {
        // The server drops what it hasn't written yet when the stream fails, and writes when the stream waits.
        if chunk.is_err() {
            tokio::task::yield_now().await;
        }
        chunk
    });
    flushed.boxed()
}
