//! The requests that `listen` steps have received, and the function `received` that reads them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use assize_base::sync::lock;
use assize_base::text::{self, MIB};
use minijinja::{Error, State, Value};
use url::Url;

use super::builtins::with_context;
use super::value::dig;
use super::{Ambiguous, Compiled, EvalErrorKind, Expr, Scope, items, to_text};

const MOST_REQUESTS: usize = 10_000;

/// By port, which no two listeners share. That lets a case find the listeners of its fixtures too.
static INBOXES: Mutex<BTreeMap<u16, Weak<Inbox>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub struct Inbox {
    most_bytes: usize,
    content: Mutex<Content>,
}

#[derive(Debug, Default)]
struct Content {
    requests: Vec<Value>,
    count: usize,
    bytes: usize,
    /// Why a request is missing. A check on the others could pass wrongly, so from then on none is shown.
    loss: Option<String>,
}

impl Inbox {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, content: Mutex::default() }
    }

    /// Lets `received` find it, for as long as it exists.
    pub fn publish(self: &Arc<Self>, port: u16) {
        let mut inboxes = lock(&INBOXES);
        inboxes.retain(|_, inbox| inbox.strong_count() > 0);
        inboxes.insert(port, Arc::downgrade(self));
    }

    /// `make` gets the request's index. The request is returned even if there is no room to keep it.
    pub fn add(&self, size: usize, make: impl FnOnce(usize) -> Value) -> Value {
        let mut content = lock(&self.content);
        let request = make(content.count);
        content.count += 1;
        content.bytes = content.bytes.saturating_add(size);
        if content.count > MOST_REQUESTS {
            content.lose(format!("the listener got more than the {MOST_REQUESTS} requests that it keeps"));
        } else if content.bytes > self.most_bytes {
            let mib = self.most_bytes as u64 / MIB;
            content.lose(format!(
                "the listener's requests are past the limit of {mib} MiB; the setting `limits.output_mib` raises that"
            ));
        } else if content.loss.is_none() {
            // A repeated key in its `json` leaves the request's other fields usable.
            content.requests.push(Ambiguous::inside(&request).clone());
        }
        request
    }

    pub fn lose(&self, reason: String) {
        lock(&self.content).lose(reason);
    }

    /// The requests so far, or why they are unknown.
    pub fn requests(&self) -> Result<Vec<Value>, String> {
        let content = lock(&self.content);
        content.loss.clone().map_or_else(|| Ok(content.requests.clone()), Err)
    }

    pub fn is_incomplete(&self) -> bool {
        lock(&self.content).loss.is_some()
    }
}

impl Content {
    fn lose(&mut self, reason: String) {
        self.loss.get_or_insert(reason);
        self.requests = Vec::new();
    }
}

/// The requests so far, oldest first. With a path in the URL, only those to that path.
pub fn received(state: &State<'_, '_>, url: &str) -> Result<Value, Error> {
    with_context(state, |_| {
        let unknown = || (EvalErrorKind::Invalid, format!("`{url}` isn't the `url` of a running `listen` step"));
        let url = Url::parse(url).map_err(|_| unknown())?;
        if !matches!(url.host_str(), Some("127.0.0.1" | "localhost")) || url.query().is_some() {
            return Err(unknown());
        }
        let inbox = url.port_or_known_default().and_then(|port| lock(&INBOXES).get(&port)?.upgrade());
        let inbox = inbox.ok_or_else(unknown)?;
        let content = lock(&inbox.content);
        if let Some(reason) = &content.loss {
            return Err((EvalErrorKind::Invalid, reason.clone()));
        }
        let is_wanted = |request: &&Value| {
            url.path() == "/" || dig(Value::clone(request), &["path".into()]).as_str() == Some(url.path())
        };
        Ok(content.requests.iter().filter(is_wanted).cloned().collect::<Vec<_>>().into())
    })
}

/// For an expression such as `received(hook)[0].json` that found nothing: what the listener did get.
pub fn summary(expr: &Expr, scope: &Scope) -> Option<String> {
    const MOST_SHOWN: usize = 5;
    let (argument, _) = expr.text().strip_prefix("received(")?.split_once(")[")?;
    let call = Expr { code: Compiled::new(&format!("received({argument})")).ok()?, place: expr.place.clone() };
    let requests = items(&call.value(scope).ok()?)?;
    let line = |request: &Value| ["method", "path"].map(|key| to_text(&dig(request.clone(), &[key.into()]))).join(" ");
    let lines: Vec<_> = requests.iter().take(MOST_SHOWN).map(line).collect();
    Some(match requests.len() {
        0 => "no request has come".to_owned(),
        count @ ..=MOST_SHOWN => format!("{} came: {}", text::count(count, "request"), lines.join(", ")),
        count => format!("{count} requests came: {}, ...", lines.join(", ")),
    })
}
