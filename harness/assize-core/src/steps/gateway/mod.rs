//! The `gateway` step: a server that stands at the address of an agent's model, and sees the agent's calls.

mod handler;
mod sharing;
mod upstream;

use std::path::Path;
use std::sync::Arc;

use assize_base::sync::lock;
use futures_util::future::BoxFuture;

use self::handler::Gateway;
pub use self::sharing::{Sharing, join_gateways, take_turns};
use self::upstream::Upstream;
use super::http::request;
use super::listen::{Listening, server};
use super::{Execution, Operation, Outcome, StepKind};
use crate::cassette::Ignored;
use crate::expr::Template;
use crate::fault;
use crate::load::Reader;
use crate::load::keys::{Keys, keys};
use crate::mock::MockModel;
use crate::model::Kind;
use crate::yaml::Node;

pub const KIND: StepKind = StepKind {
    fields: &["url"],
    inside: Options::KEYS,
    load,
    ..StepKind::new::<Options>("gateway", "Stands between an agent and its model.")
};

/// Kept open to the upstream, so that a call doesn't wait for a TLS handshake.
const IDLE_CONNECTIONS: usize = 32;

keys! {
    struct Options in "`gateway`" {
        /// The provider's address. A request's path is added to it.
        upstream: Option<Template>,
        /// A file of rules, from the project's root. The mock model answers by them.
        mock: Option<Template>,
        /// Regular expressions for the parts of a request that may differ from the recorded one.
        ignore: Ignored = Ignored::default(),
        /// The cases that share it needn't take turns, because each request holds its case's `unique`.
        concurrent: bool = false,
    }
}

fn load(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>, _: &Node<'_>) -> Option<Kind> {
    let options = reader.read::<Options>(node)?;
    if options.upstream.is_some() == options.mock.is_some() {
        return reader.fail(node, "`gateway` needs either `upstream` or `mock`", None);
    }
    Some(options.into())
}

impl Operation for Options {
    fn perform<'a>(&'a self, Execution { context, report, .. }: Execution<'a, '_>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (scope, calls) = (context.scope, &context.frame.calls);
            let (upstream, name) = match &self.upstream {
                Some(url) => {
                    let url = request::resolve(url, context)?;
                    scope.host.secrets.learn_url(&url);
                    let client = context.client.with_pool(IDLE_CONNECTIONS).map_err(fault::environment)?;
                    (Upstream::Server(client, url.clone()), url.to_string())
                }
                None => {
                    let rules = self.mock.as_ref().map(|path| path.text(scope)).transpose()?;
                    let model = MockModel::new(&scope.host.project, rules.as_deref().map(Path::new));
                    (Upstream::Mock(Box::new(model.map_err(fault::environment)?)), "the mock model".into())
                }
            };
            let sharing = Arc::new(Sharing::new(calls, self.concurrent));
            let gateway = Gateway {
                engine: context.frame.engine.clone(),
                upstream,
                sharing: sharing.clone(),
                ignored: self.ignore.clone(),
                limit: context.output_limit(),
            };
            let address = server::start(0, Arc::new(gateway), context).await?;
            let _ = sharing.port.set(address.port());
            lock(&calls.gateways).push(sharing);
            calls.note_gateway();
            report.action = context.clip(&format!("gateway to {name}"));
            report.started = true;
            Ok(Some(Arc::new(Listening { url: format!("http://{address}") }) as _))
        })
    }

    fn fields(&self) -> &'static [&'static str] {
        KIND.fields
    }
}
