//! The `http` step, and the HTTP that other steps need.

mod auth;
mod body;
mod client;
mod connection;
mod content;
mod cookies;
mod curl;
#[cfg_attr(not(feature = "compression"), path = "no_decompress.rs")]
mod decompress;
mod events;
mod evidence;
mod exchange;
pub mod headers;
mod pool;
mod proxy;
mod reply;
pub mod request;
mod response;
pub mod step;
mod tls;
mod transport;

use std::sync::Arc;
use std::time::Instant;

pub use self::client::Client;
use self::content::Content;
pub use self::exchange::transmit;
use self::reply::Reply;
use self::request::Request;
pub use self::response::Response;
use self::step::Http;
use self::transport::Transport;
use super::{Context, Implied, Outcome, Report};
use crate::fault::{self, Fault, class};
use crate::record::millis;

pub async fn send(http: &Http, context: &Context<'_>, report: &mut Report) -> Outcome {
    let (request, transport) = (Request::render(http, context)?, Transport::render(http, context.scope)?);
    report.action = context.clip(&[request.method.as_str(), request.url.as_str()].join(" "));
    report.input = request.body.as_ref().map(|bytes| context.clip(&String::from_utf8_lossy(bytes)));
    if context.frame.is_judged {
        evidence::add_request(&request, context, report);
    }
    let began = Instant::now();
    let mut response = exchange::transmit_over(request, transport, context, report).await?;
    if context.frame.is_judged {
        evidence::add_response(&response, context, report);
    }
    report.implied = Some(Implied {
        keys: &["status"],
        expected: "2xx",
        actual: (!response.status.is_success()).then(|| response.status.as_u16().to_string()),
    });
    let mut reply = Reply::new(&mut response, http.stream.as_ref().map(|stream| stream.format), context);
    let mut content = Content::new(response.body, reply.headers(), context);
    let read = match &http.stream {
        Some(stream) => {
            Box::pin(context.limit.guard(events::read(&mut content, stream, began, context, &mut reply))).await
        }
        None => context.limit.guard(read_whole(&mut content, http.is_compressed(), &mut reply)).await,
    };
    reply.ms = millis(began.elapsed());
    reply.raw = content.into_raw();
    report.outputs = vec![reply.body.clip(&context.scope.host.secrets)];
    // An empty 201 or 202 says only here what it made.
    if response.status.is_success()
        && let Some(location) = reply.headers().get("location").and_then(|value| value.to_str().ok())
    {
        report.outputs.push(("location", context.clip(location)));
    }
    if let Err(fault) = read.and_then(|read| read) {
        reply.is_partial = true;
        report.partial = Some(Arc::new(reply));
        return Err(fault);
    }
    Ok(Some(Arc::new(reply)))
}

/// A body that can't be decompressed fails a step that asked for compression. Otherwise it only fails the checks on it.
async fn read_whole(content: &mut Content, must_decode: bool, reply: &mut Reply) -> Result<(), Fault> {
    while let Some(chunk) = content.chunk().await.map_err(|failure| failure.fault(&reply.url))? {
        reply.body.push(&chunk);
    }
    match content.problem() {
        Some(problem) if must_decode => Err(undecodable(problem)),
        _ => content.read_rest().await.map_err(|failure| failure.fault(&reply.url)),
    }
}

fn undecodable(problem: &str) -> Fault {
    if cfg!(feature = "compression") { fault::failed(class::CHECK, problem) } else { fault::environment(problem) }
}

/// A parameter of a media type, such as its `charset`.
fn parameter<'a>(media_type: &'a str, wanted: &str) -> Option<&'a str> {
    let mut parameters = media_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}
