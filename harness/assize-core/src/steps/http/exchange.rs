//! Sends a request with the case's cookies, and follows its redirects.

use std::pin::pin;
use std::sync::Mutex;

use assize_base::sync::lock;
use hyper::header::{CONTENT_LENGTH, COOKIE, HeaderMap, HeaderValue, LOCATION, SET_COOKIE, TRANSFER_ENCODING};
use hyper::{Method, StatusCode};

use super::cookies::Jar;
use super::curl;
use super::request::{Header, Request};
use super::response::{Redirect, Response};
use super::transport::Transport;
use crate::fault::{self, Fault, class};
use crate::steps::{Context, Report};

/// Sends the request, and follows redirects if it says so. The caller notes the action in the report.
pub async fn transmit(request: Request, context: &Context<'_>, report: &mut Report) -> Result<Response, Fault> {
    transmit_over(request, Transport::default(), context, report).await
}

pub(super) async fn transmit_over(
    request: Request,
    transport: Transport,
    context: &Context<'_>,
    report: &mut Report,
) -> Result<Response, Fault> {
    let (mut first, way, project) = (request.clone(), transport.clone(), context.scope.host.project.clone());
    if let Some(value) = cookies(&request, context) {
        first.headers.push(Header { name: COOKIE, value, only_for: None });
    }
    report.repeat = Some(Box::new(move || curl::command(&first, &way, &project)));
    // Pinned here, or `guard` would hold room for it twice.
    let response = context.limit.guard(pin!(follow(request, transport, context, &mut report.started))).await??;
    report.record.status = Some(response.status.as_u16());
    Ok(response)
}

async fn follow(
    mut request: Request,
    mut transport: Transport,
    context: &Context<'_>,
    started: &mut bool,
) -> Result<Response, Fault> {
    const MOST_REDIRECTS: usize = 20;
    let mut redirects = Vec::new();
    while redirects.len() <= MOST_REDIRECTS {
        let response = exchange(&request, &transport, context, started).await?;
        let is_followed = request.follow && matches!(response.status.as_u16(), 301..=303 | 307 | 308);
        let (true, Some(location)) = (is_followed, response.headers.get(LOCATION)) else {
            return Ok(Response { redirects, ..response });
        };
        // Bytes past ASCII go back as they came, whatever their encoding.
        let location = percent_encoding::percent_encode(location.as_bytes(), percent_encoding::CONTROLS).to_string();
        let next = request.url.join(&location).ok().filter(|next| matches!(next.scheme(), "http" | "https"));
        let next = next.ok_or_else(|| {
            fault::failed(class::CHECK, format!("the server redirects to `{location}`, which isn't an HTTP URL"))
        })?;
        context.scope.host.secrets.learn_url(&next);
        // A step's certificate is a credential, like its headers. Going from http to https on one host keeps it.
        if next.host() != request.url.host()
            && let Some(tls) = &mut transport.tls
        {
            (tls.cert_file, tls.key_file) = (None, None);
        }
        let url = std::mem::replace(&mut request.url, next.clone());
        redirects.push(Redirect { url, status: response.status, headers: response.headers, location: next });
        let becomes_get = match response.status {
            StatusCode::SEE_OTHER => request.method != Method::HEAD,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            (request.method, request.body) = (Method::GET, None);
            request
                .headers
                .retain(|Header { name, .. }| !name.as_str().starts_with("content-") && name != TRANSFER_ENCODING);
        }
    }
    Err(fault::failed(class::CHECK, format!("the server redirects more than {MOST_REDIRECTS} times")))
}

async fn exchange(
    request: &Request,
    transport: &Transport,
    context: &Context<'_>,
    started: &mut bool,
) -> Result<Response, Fault> {
    let headers = headers(request, context);
    context.client.check_transport(&request.url, transport).map_err(fault::environment)?;
    let had_started = std::mem::replace(started, true);
    let response = context.client.send(request, headers, transport).await.map_err(|failure| {
        *started = had_started || failure.was_sent;
        failure.fault(&request.url)
    })?;
    for (name, value) in response.headers.iter().filter(|(name, _)| may_hold_a_secret(name.as_str())) {
        context.scope.host.secrets.learn_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        if name == SET_COOKIE {
            lock(&context.session.state::<Mutex<Jar>>()).store(value.as_bytes(), &request.url);
        }
    }
    Ok(response)
}

/// What the jar adds to the request. A `Cookie` header of its own takes their place.
fn cookies(request: &Request, context: &Context<'_>) -> Option<HeaderValue> {
    if request.without_cookies || request.headers_to_send().any(|header| header.name == COOKIE) {
        return None;
    }
    lock(&*context.session.existing_state::<Mutex<Jar>>()?).header_for(&request.url)?.try_into().ok()
}

fn headers(request: &Request, context: &Context<'_>) -> HeaderMap {
    let mut headers: HeaderMap =
        request.headers_to_send().map(|header| (header.name.clone(), header.value.clone())).collect();
    if let Some(cookies) = cookies(request, context) {
        headers.insert(COOKIE, cookies);
    }
    // Some servers refuse these without a length.
    let is_empty = request.body.as_ref().is_none_or(|body| body.is_empty());
    if is_empty && matches!(request.method, Method::POST | Method::PUT | Method::PATCH) {
        headers.entry(CONTENT_LENGTH).or_insert(HeaderValue::from_static("0"));
    }
    headers
}

/// Rules out the headers that every response has, which is faster than searching them for secrets.
fn may_hold_a_secret(name: &str) -> bool {
    !name.starts_with("content-")
        && !matches!(name, "date" | "server" | "connection" | "etag" | "last-modified" | "accept-ranges")
}

impl crate::steps::State for Mutex<Jar> {}
