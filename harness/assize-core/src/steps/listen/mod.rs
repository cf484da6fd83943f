//! The `listen` step: a server for webhooks, and for standing in for a dependency.

mod listener;
mod rules;
pub mod server;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::listener::Listener;
use self::rules::Rules;
use super::{Execution, Operation, Outcome, StepKind};
use crate::expr::{Expr, Fields, Template, Value};
use crate::load::Lint;
use crate::load::keys::keys;

pub const KIND: StepKind = StepKind { fields: &["url"], ..StepKind::with_keys::<Listen>() };

keys! {
    struct Listen in "`listen`" {
        /// Starts a server on loopback. The first of these rules that fits a request answers it.
        rules as "listen": Rules,
        /// The port to listen on; a free one by default.
        port: Option<Template>,
    }
}

impl Operation for Listen {
    fn perform<'a>(&'a self, Execution { context, report, at, .. }: Execution<'a, '_>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let port = match &self.port {
                Some(port) => {
                    let text = port.text(context.scope)?;
                    text.parse().map_err(|_| port.invalid(format!("`{text}` isn't a port number")))?
                }
                None => 0,
            };
            let listener = Arc::new(Listener::new(self.rules.list.clone(), at.id, context));
            let address = server::start(port, listener.clone(), context).await?;
            listener.inbox.publish(address.port());
            let url = format!("http://{address}");
            report.action = context.clip(&format!("listen on {url}"));
            report.started = true;
            Ok(Some(Arc::new(Listening { url }) as _))
        })
    }

    fn fields(&self) -> &'static [&'static str] {
        KIND.fields
    }

    fn scoped_expressions(&self) -> Vec<&Expr> {
        self.rules.uses.iter().collect()
    }

    fn lint<'a>(&'a self, lint: &mut Lint<'a, '_>) {
        lint.check(&self.rules.uses, &["request"]);
    }
}

/// The result of a step that has started a server.
pub struct Listening {
    pub url: String,
}

impl Fields for Listening {
    fn field(&self, name: &str) -> Option<Result<Value, String>> {
        (name == "url").then(|| Ok(self.url.as_str().into()))
    }
}
