//! Renders an `http` step into a request.

use std::cell::RefCell;
use std::sync::Mutex;

use assize_base::sync::lock;
use assize_base::text;
use bytes::Bytes;
use hyper::Method;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderName, HeaderValue,
};
use url::{Origin, Url, form_urlencoded};

use super::body::{self, agree_on_boundary, json, pairs};
use super::cookies::Jar;
use super::step::{Body, Format, Http, Pairs};
use crate::expr::{Scope, Template};
use crate::fault::{self, Fault};
use crate::model::{Payload, Variables};
use crate::steps::Context;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
    pub follow: bool,
    /// `Cookie: null` holds back the case's cookies.
    pub without_cookies: bool,
}

#[derive(Clone)]
pub struct Header {
    pub name: HeaderName,
    pub value: HeaderValue,
    /// The only origin that may see it; `None` for any.
    pub only_for: Option<Origin>,
}

impl Request {
    pub fn render(http: &Http, context: &Context<'_>) -> Result<Self, Fault> {
        let mut url = resolve(&http.url, context)?;
        if let Some(query) = &http.query {
            let pairs = pairs(query, context.scope)?;
            if !pairs.is_empty() {
                url.query_pairs_mut().extend_pairs(pairs);
            }
        }
        if url.query().is_some() || url.password().is_some() {
            context.scope.host.secrets.learn_url(&url);
        }
        let mut headers = headers(&http.headers, &url, context)?;
        if let Some(auth) = http.options.as_ref().and_then(|options| options.auth.as_ref()) {
            headers.retain(|header| header.name != AUTHORIZATION);
            headers.push(Header {
                name: AUTHORIZATION,
                value: auth.render(context.scope)?,
                only_for: Some(url.origin()),
            });
        }
        if http.is_compressed() && !cfg!(feature = "compression") {
            return Err(fault::environment(fault::turned_off("`compressed`", "compression")));
        }
        let boundary = match http.body.as_deref() {
            Some(Body::Multipart(_)) => agree_on_boundary(&mut headers, context),
            _ => String::new(),
        };
        let body = http.body.as_deref().map(|content| body::render(content, &boundary, context)).transpose()?;
        let method = match &http.method {
            Some(template) => method(template, context.scope)?,
            None if body.is_some() => Method::POST,
            None => Method::GET,
        };
        let wants_events = http.stream.as_ref().is_some_and(|stream| stream.format == Format::Sse);
        let implied = [
            (CONTENT_TYPE, body.as_ref().and_then(|(_, media_type)| media_type.clone())),
            (ACCEPT, wants_events.then(|| "text/event-stream".to_owned())),
            (ACCEPT_ENCODING, http.is_compressed().then(|| "gzip, deflate, br, zstd".to_owned())),
        ];
        for (name, value) in implied {
            let is_named = |names: &Variables| names.iter().any(|(given, _)| name == given.as_str());
            // A default content type, such as JSON, doesn't apply to a form or an upload.
            let is_upload =
                name == CONTENT_TYPE && matches!(http.body.as_deref(), Some(Body::Multipart(_) | Body::Form(_)));
            let is_sent = headers.iter().any(|header| header.name == name);
            if let Some(value) = value.filter(|_| !is_named(&http.headers) && (is_upload || !is_sent)) {
                headers.retain(|header| header.name != name);
                headers.extend(HeaderValue::try_from(value).map(|value| Header { name, value, only_for: None }));
            }
        }
        let length = body.as_ref().map_or(0, |(bytes, _)| bytes.len());
        if headers.iter().any(|header| header.name == CONTENT_LENGTH && header.value != HeaderValue::from(length)) {
            let bytes = text::count(length, "byte");
            return Err(fault::environment(format!("a wrong Content-Length can't be sent: the body has {bytes}")));
        }
        let without_cookies = bars_cookies(&http.headers, context);
        let request = Self {
            without_cookies,
            method,
            url,
            headers,
            body: body.map(|(bytes, _)| bytes.into()),
            follow: http.follow,
        };
        if let Some(cookies) = http.options.as_ref().and_then(|options| options.cookies.as_ref()) {
            request.add_cookies(cookies, context)?;
        }
        Ok(request)
    }

    /// The headers that go to its present URL.
    pub fn headers_to_send(&self) -> impl Iterator<Item = &Header> {
        self.headers.iter().filter(|header| header.only_for.as_ref().is_none_or(|origin| *origin == self.url.origin()))
    }

    fn add_cookies(&self, cookies: &Pairs, context: &Context<'_>) -> Result<(), Fault> {
        if self.without_cookies || self.headers_to_send().any(|header| header.name == COOKIE) {
            return Err(fault::environment("`cookies` wouldn't be sent, because `headers` has `Cookie`"));
        }
        let jar = context.session.state::<Mutex<Jar>>();
        for (name, value) in cookie_pairs(cookies, context.scope)? {
            lock(&jar).add(&name, &value, &self.url).map_err(|cause| fault::failed(fault::class::VALUE, cause))?;
        }
        Ok(())
    }
}

fn cookie_pairs(cookies: &Pairs, scope: &Scope) -> Result<Vec<(String, String)>, Fault> {
    let cookies = pairs(cookies, scope)?;
    for (name, value) in &cookies {
        scope.host.secrets.learn_header("cookie", &format!("{name}={value}"));
    }
    Ok(cookies)
}

fn method(template: &Template, scope: &Scope) -> Result<Method, Fault> {
    let written = template.text(scope)?;
    let name = written.to_ascii_uppercase();
    let method = Method::from_bytes(name.as_bytes());
    let method = method.map_err(|_| template.invalid(format!("`{written}` isn't an HTTP method")))?;
    // In upper case, a secret wouldn't be recognised in the record.
    if name != written && template.literal().is_none() && scope.host.secrets.masker().mask(&written) != written {
        scope.host.secrets.learn(&name);
    }
    Ok(method)
}

/// Learns the secrets in a request's query and fields without sending it.
pub fn foresee_secrets(http: &Http, scope: &Scope) {
    match http.body.as_deref() {
        Some(Body::Form(fields)) => drop(pairs(fields, scope)),
        Some(Body::Json(tree)) => drop(json(tree, scope)),
        Some(Body::Raw(Payload::Text(text))) => {
            scope.host.learn(|names| names.in_body(&text.text(scope).unwrap_or_default()))
        }
        _ => {}
    }
    if let Some(fields) = &http.query {
        drop(pairs(fields, scope));
    }
    if let Some(options) = &http.options {
        drop(options.auth.as_ref().map(|auth| auth.render(scope)));
        drop(options.cookies.as_ref().map(|cookies| cookie_pairs(cookies, scope)));
    }
    let url = http.url.text(scope).unwrap_or_else(|_| http.url.written());
    let query = url.split_once('?').map_or("", |(_, query)| query);
    form_urlencoded::parse(query.as_bytes()).for_each(|(name, value)| scope.host.secrets.learn_named(&name, &value));
}

fn parse(text: &str, template: &Template) -> Result<Url, Fault> {
    // A benchmark asks for one URL again and again, and parsing is the slowest part of rendering it.
    thread_local!(static LAST: RefCell<Option<Url>> = const { RefCell::new(None) });
    if let Some(same) = LAST.with_borrow(|last| last.as_ref().filter(|last| last.as_str() == text).cloned()) {
        return Ok(same);
    }
    let cause = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            LAST.set(Some(url.clone()));
            return Ok(url);
        }
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "it starts with neither http://, https:// nor /".to_owned()
        }
        Err(error) => error.to_string(),
    };
    let mut fault = fault::environment(format!("`{text}` isn't a URL: {cause}"));
    fault.place = Some(template.place.clone());
    Err(fault)
}

pub fn resolve(url: &Template, context: &Context<'_>) -> Result<Url, Fault> {
    let text = url.text(context.scope)?;
    if !text.starts_with('/') {
        return parse(&text, url);
    }
    let base = context.defaults.base_url.as_ref();
    let base = base.ok_or_else(|| {
        fault::environment(format!("`{text}` starts with /, but there is no `base_url` to join it to"))
    })?;
    let start = base.text(context.scope)?;
    context.scope.host.secrets.scan(&start);
    // Joined as text, so that the base's own path stays, and `//host` can't lead elsewhere.
    let (start, query) = start.split_once('?').unwrap_or((&start, ""));
    let mut joined = parse(&format!("{}{text}", start.trim_end_matches('/')), base)?;
    if !query.is_empty() {
        joined.query_pairs_mut().extend_pairs(form_urlencoded::parse(query.as_bytes()));
    }
    Ok(joined)
}

pub fn bars_cookies(own: &Variables, context: &Context<'_>) -> bool {
    own.iter()
        .chain(&context.defaults.headers)
        .any(|(name, value)| name.eq_ignore_ascii_case("cookie") && value.is_none())
}

pub fn headers(own: &Variables, url: &Url, context: &Context<'_>) -> Result<Vec<Header>, Fault> {
    let is_overridden = |name: &str| own.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
    let inherited: Vec<_> = context.defaults.headers.iter().filter(|(name, _)| !is_overridden(name)).collect();
    let home = match context.defaults.base_url.as_ref().filter(|_| !inherited.is_empty()) {
        Some(base) => Some(parse(&base.text(context.scope)?, base)?.origin()),
        None => None,
    };
    let all = inherited.into_iter().map(|header| (header, home.clone())).chain(own.iter().map(|header| (header, None)));
    let mut headers = Vec::new();
    for ((name, template), home) in all {
        let Some((name, value)) = super::headers::render(name, template.as_ref(), context.scope)? else { continue };
        let describes_content = home.is_none() && [CONTENT_TYPE, ACCEPT, ACCEPT_ENCODING].contains(&name);
        headers.push(Header {
            name,
            value,
            only_for: (!describes_content).then(|| home.unwrap_or_else(|| url.origin())),
        });
    }
    Ok(headers)
}
