//! Fixtures, actions, retries, agents and MCP servers by name. Each is read when first needed, which is also how cycles are found.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::reader::{Loader, Reader};
use crate::diagnostic::{Diagnostic, suggest};
use crate::model::{Action, Agent, Fixture, Name, Retry};
use crate::source::{Place, Source};
use crate::steps::mcp::McpServer;
use crate::yaml::{Entry, Node};

/// Keeps reading, and later running, far from the end of the stack.
const DEEPEST_CHAIN: usize = 32;

/// What one layer defines: the project, a folder or a file. A definition sees its own layer and the outer ones.
#[derive(Default)]
pub struct Definitions<'y> {
    outer: Option<&'y Definitions<'y>>,
    fixtures: Table<'y, Fixture>,
    actions: Table<'y, Action>,
    retries: Table<'y, Retry>,
    agents: Table<'y, Agent>,
    mcp_servers: Table<'y, McpServer>,
    /// Whether one of its files couldn't be parsed, so that an unknown name may well be defined there.
    has_gaps: bool,
    /// The names being read, outermost first.
    chain: RefCell<Vec<String>>,
}

pub type Table<'y, T> = BTreeMap<&'y str, Slot<'y, T>>;

pub struct Slot<'y, T> {
    source: &'y Arc<Source>,
    entry: &'y Entry<'y>,
    state: RefCell<State<T>>,
}

enum State<T> {
    Unread,
    Reading,
    /// `None` if it has mistakes.
    Read(Option<Arc<T>>),
}

/// A kind of thing that is defined under a top-level key.
pub trait Definition: Sized {
    const NOUN: &str;
    const KEY: &str;

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self>;
    fn read(reader: &mut Reader<'_, '_, '_>, key: &Node<'_>, body: &Node<'_>) -> Option<Self>;
}

impl Definition for Fixture {
    const NOUN: &str = "fixture";
    const KEY: &str = "fixtures";

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self> {
        &definitions.fixtures
    }

    fn read(reader: &mut Reader<'_, '_, '_>, key: &Node<'_>, body: &Node<'_>) -> Option<Self> {
        reader.fixture(key, body)
    }
}

impl Definition for Action {
    const NOUN: &str = "action";
    const KEY: &str = "actions";

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self> {
        &definitions.actions
    }

    fn read(reader: &mut Reader<'_, '_, '_>, key: &Node<'_>, body: &Node<'_>) -> Option<Self> {
        reader.action(key, body)
    }
}

impl Definition for Retry {
    const NOUN: &str = "retry";
    const KEY: &str = "retries";

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self> {
        &definitions.retries
    }

    fn read(reader: &mut Reader<'_, '_, '_>, _: &Node<'_>, body: &Node<'_>) -> Option<Self> {
        reader.retry(body)
    }
}

impl Definition for Agent {
    const NOUN: &str = "agent";
    const KEY: &str = "agents";

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self> {
        &definitions.agents
    }

    fn read(reader: &mut Reader<'_, '_, '_>, key: &Node<'_>, body: &Node<'_>) -> Option<Self> {
        reader.agent(key, body)
    }
}

impl Definition for McpServer {
    const NOUN: &str = "MCP server";
    const KEY: &str = "mcp_servers";

    fn table<'d, 'y>(definitions: &'d Definitions<'y>) -> &'d Table<'y, Self> {
        &definitions.mcp_servers
    }

    fn read(reader: &mut Reader<'_, '_, '_>, key: &Node<'_>, body: &Node<'_>) -> Option<Self> {
        reader.mcp_server(key, body)
    }
}

impl<'y> Definitions<'y> {
    /// Reads all that `documents` define, used or not.
    pub fn new(
        loader: &mut Loader<'_>,
        outer: Option<&'y Self>,
        documents: &[(&'y Arc<Source>, &'y Node<'y>)],
        has_gaps: bool,
    ) -> Self {
        let definitions = Self {
            outer,
            fixtures: collect(loader, documents),
            actions: collect(loader, documents),
            retries: collect(loader, documents),
            agents: collect(loader, documents),
            mcp_servers: collect(loader, documents),
            has_gaps,
            chain: RefCell::default(),
        };
        definitions.read_all::<Fixture>(loader);
        definitions.read_all::<Action>(loader);
        definitions.read_all::<Retry>(loader);
        definitions.read_all::<Agent>(loader);
        definitions.read_all::<McpServer>(loader);
        for slot in definitions.actions.values() {
            if let State::Read(Some(action)) = &*slot.state.borrow() {
                loader.coverage.actions.push(action.clone());
            }
        }
        definitions
    }

    /// The nearest definition of `name`. `used_at` is where a mistake is reported.
    pub fn find<T: Definition>(&self, loader: &mut Loader<'_>, name: &str, used_at: &Place) -> Option<Arc<T>> {
        let mut layers = self.layers().filter_map(|layer| Some((layer, T::table(layer).get(name)?)));
        let Some(nearest) = layers.next() else {
            let known = self.layers().flat_map(|layer| T::table(layer).keys());
            let message = format!("unknown {} `{name}`", T::NOUN);
            if !self.layers().any(|layer| layer.has_gaps) {
                let nowhere =
                    || format!("define it under `{}`, here, in a `_suite.yaml` or in `fixtures/*.yaml`", T::KEY);
                let help = suggest(name, known).unwrap_or_else(nowhere);
                loader.errors.push(Diagnostic::at(used_at.clone(), message).help(help));
            }
            return None;
        };
        // A definition that names itself builds on the one that it overrides.
        let names_itself = matches!(*nearest.1.state.borrow(), State::Reading)
            && nearest.0.chain.borrow().last().is_some_and(|last| last == name);
        let (layer, slot) = layers.next().filter(|_| names_itself).unwrap_or(nearest);
        layer.read(loader, slot, used_at)
    }

    /// All that can be seen from here, sorted. `None` if a file that couldn't be parsed may hold more.
    fn names<T: Definition>(&self) -> Option<Vec<String>> {
        let names: BTreeSet<_> = self.layers().flat_map(|layer| T::table(layer).keys()).collect();
        (!self.layers().any(|layer| layer.has_gaps)).then(|| names.into_iter().map(|name| (*name).to_owned()).collect())
    }

    fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.outer)
    }

    fn read_all<T: Definition>(&self, loader: &mut Loader<'_>) {
        for slot in T::table(self).values() {
            self.read(loader, slot, &slot.source.place(slot.entry.0.span));
        }
    }

    fn read<T: Definition>(&self, loader: &mut Loader<'_>, slot: &Slot<'y, T>, used_at: &Place) -> Option<Arc<T>> {
        let (key, body) = slot.entry;
        let mistake = match &*slot.state.borrow() {
            State::Read(read) => return read.clone(),
            State::Reading => {
                let chain = self.chain.borrow();
                let cycle: Vec<_> =
                    chain.iter().map(String::as_str).skip_while(|name| *name != key.key()).chain([key.key()]).collect();
                Some(format!("{} form a cycle: {}", T::KEY, cycle.join(" -> ")))
            }
            State::Unread if self.chain.borrow().len() >= DEEPEST_CHAIN => {
                Some(format!("{} build on each other more than {DEEPEST_CHAIN} deep", T::KEY))
            }
            State::Unread => None,
        };
        if let Some(message) = mistake {
            loader.errors.push(Diagnostic::at(used_at.clone(), message));
            return None;
        }
        slot.state.replace(State::Reading);
        self.chain.borrow_mut().push(key.key().to_owned());
        let read = T::read(&mut Reader::new(loader, self, slot.source), key, body).map(Arc::new);
        self.chain.borrow_mut().pop();
        slot.state.replace(State::Read(read.clone()));
        read
    }
}

fn collect<'y, T: Definition>(loader: &mut Loader<'_>, documents: &[(&'y Arc<Source>, &'y Node<'y>)]) -> Table<'y, T> {
    let mut table = Table::new();
    for (source, document) in documents {
        let Some(section) = document.get(T::KEY).filter(|section| !section.is_null()) else { continue };
        if section.map().is_none() {
            let message = format!("expected a map from names to {}, found {}", T::KEY, section.describe());
            loader.errors.push(Diagnostic::at(source.place(section.span), message));
        }
        for entry in section.map().unwrap_or_default() {
            if let Some(first) = table.insert(entry.0.key(), Slot { source, entry, state: RefCell::new(State::Unread) })
            {
                let message = format!("the {} `{}` is defined twice", T::NOUN, entry.0.key());
                let help = format!("it is also at {}", first.source.place(first.entry.0.span));
                loader.errors.push(Diagnostic::at(source.place(entry.0.span), message).help(help));
            }
        }
    }
    table
}

impl Reader<'_, '_, '_> {
    pub fn definition<T: Definition>(&mut self, node: &Node<'_>) -> Option<Arc<T>> {
        let name: Name = self.text(node)?.into();
        let place = self.place(node);
        self.definitions.find(self.loader, &name, &place)
    }

    /// All the definitions that can be seen from here, of which there must be one. `purpose` ends the sentence
    /// "there is no agent ...".
    pub fn all_definitions<T: Definition>(&mut self, node: &Node<'_>, purpose: &str) -> Option<Vec<Arc<T>>> {
        let (names, place) = (self.definitions.names::<T>()?, self.place(node));
        if names.is_empty() {
            return self.none_defined::<T, _>(node, purpose);
        }
        self.all(names, |reader, name| reader.definitions.find(reader.loader, &name, &place))
    }

    fn none_defined<T: Definition, R>(&mut self, node: &Node<'_>, purpose: &str) -> Option<R> {
        self.fail(node, format!("there is no {} {purpose}", T::NOUN), format!("define one under `{}`", T::KEY))
    }

    /// The definition that `key` names in `node`, which is the value of a step of the kind `step`. Without that key, it
    /// is the only one that there is. `purpose` ends the sentence "there is no agent ...".
    pub fn named_or_only<T: Definition>(
        &mut self,
        node: &Node<'_>,
        step: &str,
        key: &str,
        purpose: &str,
    ) -> Option<Arc<T>> {
        if let Some(name) = node.get(key) {
            return self.definition(name);
        }
        match self.definitions.names::<T>()?.as_slice() {
            [] => self.none_defined::<T, _>(node, purpose),
            [only] => self.definitions.find(self.loader, only, &self.source.place(node.span)),
            several => {
                let names = several.join("`, `");
                let message =
                    format!("`{step}` must name its {key}, since it could be any of the {}s `{names}`", T::NOUN);
                self.fail(node, message, format!("write `{step}: {{{key}: {}, ...}}`", several[0]))
            }
        }
    }
}
