//! Errors in what a user wrote, shown the way rustc shows them.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::secrets::Masker;
use crate::source::Place;

/// One mistake, with its place and a way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct Diagnostic {
    pub message: String,
    pub place: Option<Place>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, help: None }
    }

    pub fn at(place: Place, message: impl Into<String>) -> Self {
        Self { place: Some(place), ..Self::new(message) }
    }

    pub fn help(mut self, help: impl Into<Option<String>>) -> Self {
        self.help = help.into();
        self
    }

    fn render(&self, level: &str, masker: &Masker, color: bool) -> String {
        const LONGEST_SEARCHED: usize = 10_000;
        let written = self.place.as_ref().map_or("", |place| place.first_line().0);
        let masker = &masker.for_source(&written[..written.floor_char_boundary(LONGEST_SEARCHED)]);
        let line = self.place.as_ref().map(|place| {
            let (text, marked) = place.first_line();
            (place, masker.mask_marked(text, marked))
        });
        let excerpt = line.as_ref().map(|(place, (text, marked))| Excerpt {
            path: &place.source.path,
            line: place.line(),
            text,
            marked: marked.clone(),
        });
        let help: Vec<_> = self.help.iter().map(|help| ("help", masker.mask(help))).collect();
        render(level, &masker.mask(&self.message), excerpt, &help, color)
    }
}

/// Everything that is wrong with the cases, the settings or the arguments, and the word for its level.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Diagnostics(Vec<Diagnostic>, &'static str);

impl Diagnostics {
    /// Past this, a mistake was probably generated, and more of it helps nobody.
    const MOST_SHOWN: usize = 50;

    /// `Ok` when `found` is empty. A mistake that was reached twice is kept once.
    pub(crate) fn unless_empty(mut found: Vec<Diagnostic>) -> Result<(), Self> {
        fn key(diagnostic: &Diagnostic) -> (Option<(&str, u32)>, &str) {
            (diagnostic.place.as_ref().map(|at| (at.source.path.as_str(), at.span.start)), &diagnostic.message)
        }
        found.sort_by(|a, b| key(a).cmp(&key(b)));
        found.dedup_by(|a, b| key(a) == key(b));
        if found.is_empty() { Ok(()) } else { Err(Self(found, "error")) }
    }

    /// The same form for what doesn't keep anything from running. `None` when `found` is empty.
    pub(crate) fn warnings(found: Vec<Diagnostic>) -> Option<Self> {
        Self::unless_empty(found).err().map(|found| Self(found.0, "warning"))
    }

    pub(crate) fn into_vec(self) -> Vec<Diagnostic> {
        self.0
    }

    /// For `map_err`: an error that has no place.
    pub(crate) fn of(error: impl fmt::Display) -> Self {
        Diagnostic::new(error.to_string()).into()
    }

    /// The first error, without its snippet.
    pub fn first_line(&self) -> String {
        let line = |Diagnostic { message, place, .. }: &Diagnostic| match place {
            Some(place) => format!("{place}: {message}"),
            None => message.clone(),
        };
        self.0.first().map(line).unwrap_or_default()
    }

    /// The errors as a terminal shows them.
    pub fn render(&self, masker: &Masker, color: bool) -> String {
        let level = self.1;
        let mut shown: Vec<_> =
            self.0.iter().take(Self::MOST_SHOWN).map(|one| one.render(level, masker, color)).collect();
        match self.0.len() {
            0 | 1 => {}
            count if count > Self::MOST_SHOWN => {
                shown.push(format!("{count} {level}s; the first {} are shown", Self::MOST_SHOWN));
            }
            count => shown.push(format!("{count} {level}s")),
        }
        shown.join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Masker::default(), false))
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic], "error")
    }
}

/// One line of a file, with a part of it underlined.
pub(crate) struct Excerpt<'a> {
    pub path: &'a str,
    pub line: usize,
    pub text: &'a str,
    pub marked: Range<usize>,
}

/// Draws a title, the excerpt, and named notes below it.
pub(crate) fn render(
    level: &str,
    title: &str,
    excerpt: Option<Excerpt<'_>>,
    notes: &[(&str, String)],
    color: bool,
) -> String {
    let mut group = Group::with_title(
        if level == "warning" { Level::WARNING } else { Level::ERROR }.with_name(level).primary_title(title),
    );
    if let Some(Excerpt { path, line, text, marked }) = excerpt {
        let start = text.floor_char_boundary(marked.start);
        let marked = start..text.floor_char_boundary(marked.end).max(start);
        let snippet = Snippet::source(text).path(path).line_start(line);
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(marked)));
        if let Some((at, space)) = assize_base::text::disguised_space(text) {
            let column = text[..at].chars().count() + 1;
            let note = format!("column {column} of this line holds {space}, which isn't a plain space");
            group = group.element(Level::NOTE.message(note));
        }
    }
    for (name, text) in notes {
        group = group.element(Level::NOTE.with_name(*name).message(text));
    }
    if color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

/// "did you mean `x`?", if one of `known` is close to `typed`.
pub fn did_you_mean<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    closest(typed, &owned(known))
}

/// The closest of `known`, or else a list of them.
pub fn suggest<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    closest_or_all(typed, &owned(known))
}

/// A plain loop, because it is compiled again for nearly every caller.
fn owned<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Vec<String> {
    let mut owned = Vec::new();
    for name in names {
        owned.push(name.as_ref().to_owned());
    }
    owned
}

fn closest(typed: &str, known: &[String]) -> Option<String> {
    let lower = typed.to_lowercase();
    let allowed = (typed.chars().count() / 3).clamp(1, 4);
    known
        .iter()
        .filter(|name| *name != typed && name.len().abs_diff(typed.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, name)| format!("did you mean `{name}`?"))
}

fn closest_or_all(typed: &str, known: &[String]) -> Option<String> {
    const MOST_LISTED: usize = 40;
    closest(typed, known).or_else(|| {
        let names: Vec<_> = known.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
        let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
        (!names.is_empty()).then(|| format!("known here: {}{more}", names.join(", ")))
    })
}
