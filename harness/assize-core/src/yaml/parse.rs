//! Builds the tree from the parser's events, within limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use assize_base::text::disguised_space;
use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, StructureStyle, Tag};

use super::{Content, Entry, Node};
use crate::diagnostic::Diagnostic;
use crate::source::{Source, Span};

const FLOW_HELP: &str = "inside `{...}` or `[...]`, put quotes around anything with `${`, brackets or commas";

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub depth: usize,
    /// How many values aliases may add, beyond an allowance that grows with the file.
    pub alias_values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 64, alias_values: 250_000 }
    }
}

/// The file's one document. `None` if it is empty, or too broken to read on.
pub fn parse<'a>(source: &'a Arc<Source>, limits: Limits, errors: &mut Vec<Diagnostic>) -> Option<Node<'a>> {
    let mut builder = Builder {
        source,
        events: Parser::new_from_str_with_options(&source.text, granit_parser::options! { emit_comments: false }),
        anchors: HashMap::new(),
        limits,
        alias_budget: limits.alias_values.saturating_add(source.text.len()),
        errors,
    };
    builder.stream().unwrap_or_else(|error| {
        errors.push(error);
        None
    })
}

struct Anchored<'a> {
    node: Node<'a>,
    weight: usize,
    depth: usize,
}

struct Builder<'a, 'e> {
    source: &'a Arc<Source>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored<'a>>,
    limits: Limits,
    alias_budget: usize,
    errors: &'e mut Vec<Diagnostic>,
}

impl<'a> Builder<'a, '_> {
    fn stream(&mut self) -> Result<Option<Node<'a>>, Diagnostic> {
        let mut document = None;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(document),
                (event, span) if event.is_node() => match self.node(event, span, 0)? {
                    node if node.is_null() => {}
                    node if document.is_none() => document = Some(node),
                    _ => {
                        let help = "remove the `---` above, or move what follows it to a file of its own";
                        return Err(self.error(span, "a second YAML document starts here").help(help.to_owned()));
                    }
                },
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.byte_range().unwrap_or_default().into())),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Err(self.error(Span::default(), "the file ends in the middle of a value")),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node<'a>, Diagnostic> {
        if depth > self.limits.depth {
            return Err(self.too_deep(span));
        }
        let is_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        if event.tag().is_some_and(|tag| !Tag::is_yaml_core_schema(tag)) {
            let help = "a value that starts with `!` needs quotes".to_owned();
            self.errors.push(self.error(span, "YAML reads the `!` before this as a tag").help(help));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if !is_text => {
                let blank = span.start == span.end || (value == "~" && self.text_at(span) != "~");
                Node { span, content: Content::Plain(if blank { "".into() } else { value }) }
            }
            Event::Scalar { value, .. } => Node { span, content: Content::Quoted(value) },
            Event::SequenceStart { .. } => self.list(span, depth)?,
            Event::MappingStart { style, .. } => self.map(span, style == StructureStyle::Flow, depth)?,
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, span, depth)?,
            _ => return Err(self.error(span, "expected a value")),
        };
        if let Some(id) = anchor {
            let (weight, depth) = measure(&node);
            self.spend(weight, span)?;
            self.anchors.insert(id, Anchored { node: node.clone(), weight, depth });
        }
        Ok(node)
    }

    fn list(&mut self, mut span: Span, depth: usize) -> Result<Node<'a>, Diagnostic> {
        let mut items = Vec::with_capacity(1);
        loop {
            let (event, at) = self.next()?;
            span.end = at.end.max(span.end);
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Node { span, content: Content::List(items) });
            }
            items.push(self.node(event, at, depth + 1)?);
        }
    }

    fn map(&mut self, mut span: Span, flow: bool, depth: usize) -> Result<Node<'a>, Diagnostic> {
        let (mut entries, mut merges) = (Vec::with_capacity(2), Vec::new());
        loop {
            let (event, at) = self.next()?;
            span.end = at.end.max(span.end);
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let key = self.node(event, at, depth + 1)?;
            let (event, at) = self.next()?;
            let value = self.node(event, at, depth + 1)?;
            let after_key = || self.source.text.get(key.span.end as usize..).unwrap_or_default().trim_start();
            if key.scalar().is_none() {
                let help = "put quotes around a key that starts with a bracket".to_owned();
                self.errors.push(self.error(key.span, "a key must be text").help(help));
            } else if flow && value.is_blank() && !after_key().starts_with(':') {
                let message = format!("`{}` reads as a key without a value", key.key());
                self.errors.push(self.error(key.span, message).help(FLOW_HELP.to_owned()));
            } else if let Content::Plain(text) = &key.content
                && let Some((0, space)) = disguised_space(text)
            {
                // Indentation of this kind makes another key, in another map. Where any key is allowed, it would be lost.
                let error = self.error(key.span, format!("this key starts with {space}"));
                self.errors.push(error.help("replace it with a plain space".to_owned()));
            } else if matches!(&key.content, Content::Plain(text) if text == "<<") {
                merges.push(value);
            } else {
                entries.push((key, value));
            }
        }
        self.drop_duplicates(&mut entries);
        self.merge(&mut entries, merges);
        Ok(Node { span, content: Content::Map(entries) })
    }

    fn drop_duplicates(&mut self, entries: &mut Vec<Entry<'a>>) {
        const FEW: usize = 8;
        let mut many = HashMap::new();
        let mut repeated = HashSet::new();
        for (index, (key, _)) in entries.iter().enumerate() {
            let first = if entries.len() <= FEW {
                entries[..index].iter().find(|(other, _)| other.key() == key.key()).map(|(other, _)| other.span)
            } else {
                many.insert(key.key(), key.span)
            };
            if let Some(first) = first {
                let help = format!("it is also on line {}", self.source.place(first).line());
                self.errors.push(self.error(key.span, format!("duplicate key `{}`", key.key())).help(help));
                repeated.insert(key.span);
            }
        }
        entries.retain(|(key, _)| !repeated.contains(&key.span));
    }

    fn merge(&mut self, entries: &mut Vec<Entry<'a>>, merges: Vec<Node<'a>>) {
        if merges.is_empty() {
            return;
        }
        let mut taken: HashSet<String> = entries.iter().map(|(key, _)| key.key().to_owned()).collect();
        let mut merged = Vec::new();
        let maps = merges.into_iter().flat_map(|node| match node.content {
            Content::List(items) => items,
            _ => vec![node],
        });
        for map in maps {
            match map.content {
                Content::Map(more) => merged.extend(more.into_iter().filter(|(key, _)| taken.insert(key.key().into()))),
                _ => self.errors.push(self.error(map.span, "`<<` merges a map, or a list of maps")),
            }
        }
        // Merged entries come first, so that the map's own variables can build on them.
        entries.splice(..0, merged);
    }

    fn alias(&mut self, id: usize, span: Span, depth: usize) -> Result<Node<'a>, Diagnostic> {
        let Some(anchored) = self.anchors.get(&id) else {
            return Err(self.error(span, "this alias stands inside the value that it names"));
        };
        if depth + anchored.depth > self.limits.depth {
            return Err(self.too_deep(span));
        }
        self.spend(anchored.weight, span)?;
        Ok(self.anchors[&id].node.clone())
    }

    fn spend(&mut self, weight: usize, span: Span) -> Result<(), Diagnostic> {
        self.alias_budget = self.alias_budget.checked_sub(weight).ok_or_else(|| {
            self.error(span, format!("aliases expand past the limit of {} values", self.limits.alias_values))
                .help("the setting `limits.alias_values` raises the limit".to_owned())
        })?;
        Ok(())
    }

    fn too_deep(&self, span: Span) -> Diagnostic {
        self.error(span, format!("nesting goes past the limit of {} levels", self.limits.depth))
            .help("the setting `limits.depth` raises the limit".to_owned())
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let at = error.marker().byte_offset().unwrap_or_default();
        let (span, cause) = ((at..at + 1).into(), error.info());
        if cause.contains("recursion limit") || cause.contains("nesting") {
            return self.too_deep(span);
        }
        if let Some(error) = self.disguised_space_before(at) {
            return error;
        }
        let place = self.source.place(span);
        let (line, _) = place.first_line();
        let help = if cause.contains("flow") {
            Some(FLOW_HELP)
        } else if line.trim_start_matches(' ').starts_with('\t') {
            Some("YAML is indented with plain spaces")
        } else if line.matches(": ").count() > 1 {
            Some("put quotes around a value that holds `: `")
        } else if cause.contains("escape") {
            Some("in single quotes, a backslash stands for itself")
        } else {
            None
        };
        self.error(span, format!("invalid YAML: {cause}")).help(help.map(str::to_owned))
    }

    /// A no-break space where YAML needs a plain one makes the parser stumble, but often only some lines later.
    fn disguised_space_before(&self, error_at: usize) -> Option<Diagnostic> {
        let text = &self.source.text;
        let mut end = text.get(error_at..)?.find('\n').map_or(text.len(), |length| error_at + length);
        // The parser reads on for as long as the lines could be one value, which ends at the next `: `.
        for (lines_back, line) in text[..end].rsplit('\n').enumerate() {
            let start = end - line.len();
            if let Some((at, space)) = disguised_space(line) {
                let before = line[..at].trim();
                if before.is_empty() || (before.ends_with([':', '-', ',']) && !before.contains(['"', '\'', '#'])) {
                    let error = self.error(
                        (start + at..text.ceil_char_boundary(start + at + 1)).into(),
                        format!("invalid YAML: this is {space}"),
                    );
                    return Some(error.help("replace it with a plain space".to_owned()));
                }
            }
            if lines_back > 0 && line.contains(": ") {
                break;
            }
            end = start.saturating_sub(1);
        }
        None
    }

    fn text_at(&self, span: Span) -> &str {
        self.source.text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.source.place(span), message)
    }
}

/// Roughly what a copy of `node` costs, in values, and how deep it is.
fn measure(node: &Node<'_>) -> (usize, usize) {
    const BYTES_PER_VALUE: usize = 64;
    let add = |(weight, depth): (usize, usize), (more, below): (usize, usize)| (weight + more, depth.max(below + 1));
    match &node.content {
        Content::List(items) => items.iter().map(measure).fold((1, 0), add),
        Content::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).map(measure).fold((1, 0), add),
        _ => (1 + node.key().len() / BYTES_PER_VALUE, 0),
    }
}
