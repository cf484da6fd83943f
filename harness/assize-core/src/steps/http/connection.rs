//! One connection to a server.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{ACCEPT, HOST, HeaderMap, HeaderValue, USER_AGENT};
use hyper::http::uri::PathAndQuery;
use hyper_util::client::legacy::connect::HttpConnector;
use tower_service::Service;
use url::{Position, Url};

use super::request::Request;
use super::response::Failure;

pub const AGENT: &str = concat!("assize/", env!("CARGO_PKG_VERSION"));

/// Both kinds send the same request.
#[derive(Debug)]
pub enum Connection {
    /// Plain HTTP without a proxy goes straight to hyper, which takes less CPU time than reqwest's layers.
    Direct(SendRequest<Full<Bytes>>),
    /// For everything else: a client that serves one request at a time, and so holds one connection.
    General(reqwest::Client),
}

impl Connection {
    pub async fn direct(url: &Url) -> Result<Self, Failure> {
        let address: Uri = url[..Position::AfterPort].parse().map_err(|error| Failure::unsent(&error))?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        // Keeps a silent stream alive through firewalls.
        connector.set_keepalive(Some(Duration::from_secs(15)));
        let stream = connector.call(address).await.map_err(|error| Failure::unsent(&error))?;
        let (sender, connection) = http1::handshake(stream).await.map_err(|error| Failure::unsent(&error))?;
        tokio::spawn(connection);
        Ok(Self::Direct(sender))
    }

    /// Whether its last exchange has ended, and it isn't known to be closed.
    pub async fn is_ready(&mut self) -> bool {
        // Ending an exchange usually needs only the next turn of the connection's task.
        const WAIT: Duration = Duration::from_millis(50);
        match self {
            Self::Direct(sender) => {
                sender.is_ready() || matches!(tokio::time::timeout(WAIT, sender.ready()).await, Ok(Ok(())))
            }
            Self::General(_) => true,
        }
    }

    pub async fn send(
        &mut self,
        request: &Request,
        headers: HeaderMap,
    ) -> Result<hyper::Response<reqwest::Body>, Failure> {
        match self {
            Self::Direct(sender) => match sender.try_send_request(for_hyper(request, headers)?).await {
                Ok(response) => Ok(response.map(reqwest::Body::wrap)),
                Err(error) if error.message().is_some() => Err(Failure::unsent(&error.into_error())),
                Err(error) => Err(Failure::dropped(&error.into_error())),
            },
            Self::General(client) => {
                let builder = client.request(request.method.clone(), request.url.clone()).headers(headers);
                match Box::pin(builder.body(request.body.clone().unwrap_or_default()).send()).await {
                    Ok(response) => Ok(response.into()),
                    Err(error) if error.is_connect() || error.is_builder() => Err(Failure::unsent(&error)),
                    Err(error) => Err(Failure::dropped(&error)),
                }
            }
        }
    }
}

/// Adds the headers that reqwest would add.
fn for_hyper(request: &Request, mut headers: HeaderMap) -> Result<hyper::Request<Full<Bytes>>, Failure> {
    let authority = &request.url[Position::BeforeHost..Position::AfterPort];
    let host = HeaderValue::from_str(authority).map_err(|error| Failure::unsent(&error))?;
    let (anything, agent) = const { (HeaderValue::from_static("*/*"), HeaderValue::from_static(AGENT)) };
    for (name, value) in [(ACCEPT, anything), (USER_AGENT, agent), (HOST, host)] {
        headers.entry(name).or_insert(value);
    }
    let target = &request.url[Position::BeforePath..Position::AfterQuery];
    let mut sent = hyper::Request::new(Full::new(request.body.clone().unwrap_or_default()));
    *sent.uri_mut() = target.parse::<PathAndQuery>().map_err(|error| Failure::unsent(&error))?.into();
    (*sent.method_mut(), *sent.headers_mut()) = (request.method.clone(), headers);
    Ok(sent)
}
