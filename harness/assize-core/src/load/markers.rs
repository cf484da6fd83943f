//! Reads `markers`.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::keys::{Key, either, object, one_or_list, text, to};
use super::lint;
use super::reader::{Reader, one_or_many};
use crate::diagnostic::did_you_mean;
use crate::model::{BUILT_IN_MARKERS, KnownBug, Markers, Probe, known_markers};
use crate::yaml::{Content, Node};

const KNOWN_BUG_KEYS: &[Key] = &[
    Key::new("reason", "What goes wrong.", text).required(),
    Key::new("step", "The only step excused, or judge.", text),
];

pub fn schema() -> Json {
    let with_values = [
        Key::new("known_bug", "The case is expected to fail.", || either(text(), object(&[KNOWN_BUG_KEYS]))),
        Key::new("wait_for_cli", "Skipped while this probe fails.", || either(one_or_list(text()), to("step"))),
        Key::new("wait_for_env", "Skipped while one of these is unset.", || one_or_list(text())),
    ];
    json!({"anyOf": [{"enum": BUILT_IN_MARKERS[..2]}, {"type": "string"}, object(&[&with_values])]})
}

impl Reader<'_, '_, '_> {
    pub fn markers(&mut self, node: &Node<'_>) -> Markers {
        let mut markers = Markers::default();
        for item in one_or_many(node) {
            if item.map().is_none() {
                self.marker(item, None, &mut markers);
            }
            for (name, value) in item.map().unwrap_or_default() {
                self.marker(name, Some(value), &mut markers);
            }
        }
        markers
    }

    fn marker(&mut self, key: &Node<'_>, value: Option<&Node<'_>>, markers: &mut Markers) -> Option<()> {
        let name = self.scalar(key)?;
        let mut one = Markers { names: vec![name.to_owned()], ..Markers::default() };
        let known = known_markers(&self.loader.project.settings);
        match (name, value.filter(|value| !value.is_null())) {
            ("known_bug", Some(value)) => one.known_bug = Some(Arc::new(self.known_bug(value)?)),
            ("wait_for_cli", Some(value)) => one.wait_for_cli.push(Arc::new(self.probe(value)?)),
            ("wait_for_env", Some(value)) if !one_or_many(value).is_empty() => {
                one.wait_for_env = self.all(one_or_many(value), Self::text)?;
            }
            ("known_bug", _) => return self.needs_value(key, "known_bug: what goes wrong"),
            ("wait_for_cli", _) => return self.needs_value(key, "wait_for_cli: tool export --help"),
            ("wait_for_env", _) => return self.needs_value(key, "wait_for_env: [DATABASE_URL]"),
            _ if !known.contains(&name) => {
                let declare = || format!("declare it in assize.toml: `custom_markers = [\"{name}\"]`");
                let help = did_you_mean(name, known).unwrap_or_else(declare);
                return self.fail(key, format!("unknown marker `{name}`"), help);
            }
            (_, Some(value)) => return self.fail(value, format!("the marker `{name}` takes no value"), None),
            (_, None) => {}
        }
        markers.add(&one);
        Some(())
    }

    fn needs_value(&mut self, key: &Node<'_>, example: &str) -> Option<()> {
        self.fail(key, format!("the marker `{}` needs a value", key.key()), format!("as in `{example}`"))
    }

    fn known_bug(&mut self, node: &Node<'_>) -> Option<KnownBug> {
        let place = self.place(node.get("step").unwrap_or(node));
        if node.map().is_none() {
            return Some(KnownBug { reason: self.text(node)?, step: None, place });
        }
        self.keys(node, "`known_bug`", &[KNOWN_BUG_KEYS])?;
        let step = self.optional(node, "step", Self::text);
        let reason = self.required(node, "reason", "`known_bug`")?;
        Some(KnownBug { reason: self.text(reason)?, step, place })
    }

    /// A command, or a whole step.
    fn probe(&mut self, node: &Node<'_>) -> Option<Probe> {
        let run = Node { span: node.span, content: Content::Plain("run".into()) };
        let as_step = Node { span: node.span, content: Content::Map(vec![(run, node.clone())]) };
        let step = self.step(if node.map().is_some() { node } else { &as_step })?;
        lint::probe(&step, self.loader);
        // The same words may call another action in another folder.
        let mut written = node.to_string();
        step.children().iter().for_each(|child| written.push_str(&format!(" {}", child.place)));
        Some(Probe { written, step })
    }
}
