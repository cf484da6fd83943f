//! `undoes`: which owed undos a step that passed has made unnecessary.
//!
//! A step in a loop or an action owes an undo for each time that it ran, and `undoes` names only the step. An undo is
//! dropped only where it is certain which run is meant. In doubt it stays owed, and is marked as possibly done.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::flow::Flow;
use super::undo::{Cleanup, Owed};
use crate::expr::{self, Expr, Scope};
use crate::model::{Defaults, Step};
use crate::steps::Word;

/// How many released undos are remembered, to recognise a step that removes the same thing again.
const REMEMBERED: usize = 32;

/// A step with `undoes` that has passed.
pub struct Release {
    pub name: String,
    /// Only undos that were owed before this serial number can be meant.
    pub serial: u64,
    pub commands: Vec<Command>,
}

/// What a step sends to the product, for comparing an `undoes` step with an undo.
#[derive(Clone, Default)]
pub struct Command {
    words: Vec<String>,
    /// Each expression that it uses, and the value.
    values: Vec<(String, String)>,
    /// Its request body or input, for a step that has run.
    input: String,
}

impl Command {
    pub fn of(steps: &[Step], defaults: &Defaults, scope: &Scope, input: &str) -> Self {
        let mut command = Self { input: input.to_owned(), ..Self::default() };
        command.add_values(defaults.expressions(), scope);
        command.add_steps(steps, scope);
        command
    }

    fn add_steps(&mut self, steps: &[Step], scope: &Scope) {
        for step in steps {
            self.add_values(&step.uses.before, scope);
            for word in step.operation().map(|operation| operation.command()).unwrap_or_default() {
                let text = match word {
                    Word::Fixed(text) => text.to_owned(),
                    Word::Template(template) => template.text(scope).unwrap_or_else(|_| template.written()),
                };
                self.words.extend(text.split_whitespace().map(str::to_owned));
            }
            let mut inside = scope.clone();
            for (name, argument) in step.call().iter().flat_map(|call| &call.with) {
                inside.vars.set(name, argument.value(scope).ok());
            }
            self.add_steps(step.children(), &inside);
        }
    }

    fn add_values<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expr>, scope: &Scope) {
        for expr in expressions {
            if let Ok(value) = expr.value(scope) {
                self.values.push((expr.text().to_owned(), expr::to_text(&value)));
            }
        }
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(_, value)| value.as_str())
    }

    /// Its values, and the segments of its words.
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.texts().chain(self.words.iter().flat_map(|word| word.split('/')))
    }

    fn is_same(&self, other: &Self) -> bool {
        self.words == other.words && self.texts().eq(other.texts())
    }

    /// Whether `value` occurs in it, other than inside a longer number or word, or inside one of the `shared` values.
    fn mentions(&self, value: &str, shared: &[&str]) -> bool {
        let continues = |a: Option<char>, b: Option<char>| {
            a.zip(b)
                .is_some_and(|(a, b)| (a.is_numeric() && b.is_numeric()) || (a.is_alphabetic() && b.is_alphabetic()))
        };
        let has_it = |text: &String| {
            let longer = shared.iter().filter(|shared| shared.len() > value.len() && text.contains(**shared));
            let text = longer.fold(Cow::from(text), |text, shared| text.replace(shared, " ").into());
            text.match_indices(value).any(|(at, _)| {
                !continues(text[..at].chars().next_back(), value.chars().next())
                    && !continues(value.chars().next_back(), text[at + value.len()..].chars().next())
            })
        };
        self.texts().any(|used| used == value) || self.words.iter().chain([&self.input]).any(has_it)
    }
}

/// One undo that a release could mean.
struct Candidate<'a> {
    owed: &'a Owed,
    command: &'a Command,
    /// The values and words that tell it from the other candidates.
    own_values: Vec<&'a str>,
    own_words: Vec<&'a String>,
    /// What all the candidates have, such as a temporary folder or `v1`. A digit in that is there by chance.
    shared: Rc<[&'a str]>,
}

impl Candidate<'_> {
    fn is_mentioned_by(&self, sent: &Command) -> bool {
        self.own_values.iter().all(|value| sent.mentions(value, &self.shared))
    }

    /// Whether `sent` takes each of the undo's own values from the same expression. From another, an equal value could be
    /// another thing's id.
    fn has_values_of(&self, sent: &Command) -> bool {
        let is_passed =
            |own: &&str| self.command.values.iter().any(|pair| pair.1 == *own && sent.values.contains(pair));
        !self.own_values.is_empty() && self.own_values.iter().all(is_passed)
    }

    /// Whether `sent` has the undo's own words, such as its path or URL. A bare id is no such word: it could be
    /// another thing's.
    fn has_target_of(&self, sent: &Command) -> bool {
        let is_shared = |word: &&String| sent.words.contains(word) && !self.own_values.contains(&word.as_str());
        !self.own_words.is_empty() && self.own_words.iter().all(is_shared)
    }
}

/// The undos that a release could mean, with those released lately.
struct Candidates<'a>(Vec<Candidate<'a>>);

impl<'a> Candidates<'a> {
    fn new(undos: impl Iterator<Item = &'a Owed>, scope: &Scope) -> Self {
        let all: Vec<_> = undos.map(|owed| (owed, owed.command(scope))).collect();
        let first = all.iter().take(1).flat_map(|(_, command)| command.parts());
        let shared: Rc<[_]> =
            first.filter(|part| all.iter().all(|(_, other)| other.parts().any(|same| same == *part))).collect();
        let commands = || all.iter().map(|(_, command)| *command);
        let mut shared_words = Vec::from_iter(commands().take(1).flat_map(|first| &first.words));
        shared_words.retain(|word| commands().all(|other| other.words.contains(word)));
        let mut shared_values = Vec::from_iter(commands().take(1).flat_map(Command::texts).enumerate());
        shared_values.retain(|(index, value)| commands().all(|other| other.texts().nth(*index) == Some(value)));
        let candidate = |&(owed, command): &(&'a Owed, &'a Command)| {
            let is_own_value = |value: &(usize, &str)| !shared_values.contains(value);
            let own_values = command.texts().enumerate().filter(is_own_value).map(|(_, value)| value).collect();
            let is_own_word = |word: &&String| !shared_words.contains(word);
            Candidate {
                owed,
                command,
                own_values,
                own_words: command.words.iter().filter(is_own_word).collect(),
                shared: shared.clone(),
            }
        };
        Self(all.iter().map(candidate).collect())
    }

    /// The command of the undo that `sent` has done, if the evidence allows only one.
    fn identify(&self, sent: &Command) -> Option<&'a Command> {
        let mentioned: Vec<_> = self.0.iter().filter(|candidate| candidate.is_mentioned_by(sent)).collect();
        let only = |fits: &dyn Fn(&Candidate<'a>) -> bool| {
            let mut fitting = mentioned.iter().filter(|candidate| fits(candidate)).map(|candidate| candidate.command);
            fitting.next().filter(|first| fitting.all(|other| other.is_same(first)))
        };
        only(&|candidate| candidate.command.words == sent.words)
            .or_else(|| only(&|candidate| candidate.has_target_of(sent)))
            .or_else(|| only(&|_| true).and(only(&|candidate| candidate.has_values_of(sent))))
    }

    /// The undos that are still owed for the last try of their step.
    fn open(&self) -> impl DoubleEndedIterator<Item = &Candidate<'a>> + Clone {
        self.0.iter().filter(|candidate| candidate.owed.released_at.is_none() && !candidate.owed.superseded)
    }

    /// Whether the named step has run just once since it was last released, and owes nothing from before.
    fn has_one_run(&self, name: &str) -> bool {
        let open: Vec<_> = self.open().map(|candidate| candidate.owed).collect();
        let last_release = self.0.iter().filter_map(|candidate| candidate.owed.released_at).max();
        open.iter().enumerate().all(|(index, owed)| {
            owed.run_of(name) == open[0].run_of(name)
                && last_release.is_none_or(|release| release < owed.serial)
                && !open[..index].iter().any(|other| Arc::ptr_eq(&other.pending.undo, &owed.pending.undo))
        })
    }

    /// Whether the release may only remove again what an earlier one removed.
    fn may_repeat(&self, release: &Release) -> bool {
        self.0.iter().filter(|candidate| candidate.owed.released_at.is_some()).any(|released| {
            release.commands.iter().any(|sent| released.is_mentioned_by(sent))
                && !self.open().any(|open| open.command.is_same(released.command))
        })
    }

    /// The serial numbers of the undos that are certainly done, and of those that may be.
    fn decide(&self, release: &Release) -> (Vec<u64>, Vec<u64>) {
        let identified: Vec<_> = release.commands.iter().filter_map(|sent| self.identify(sent)).collect();
        let mut done: Vec<&Candidate<'_>> = Vec::new();
        for command in &identified {
            let is_new =
                |candidate: &Candidate<'_>| !done.iter().any(|known| known.owed.serial == candidate.owed.serial);
            done.extend(self.open().rfind(|candidate| candidate.command.is_same(command) && is_new(candidate)));
        }
        let is_mentioned = |candidate: &Candidate<'_>| {
            !candidate.own_values.is_empty() && release.commands.iter().any(|sent| candidate.is_mentioned_by(sent))
        };
        if identified.is_empty() && !self.may_repeat(release) && self.has_one_run(&release.name) {
            done.extend(self.open());
        }
        let is_twin = |candidate: &Candidate<'_>| done.iter().any(|done| done.command.is_same(candidate.command));
        let is_sibling = |candidate: &Candidate<'_>| {
            done.iter().any(|done| {
                done.owed.run_of(&release.name) == candidate.owed.run_of(&release.name)
                    && !Arc::ptr_eq(&done.owed.pending.undo, &candidate.owed.pending.undo)
            })
        };
        let (is_vague, has_unidentified) =
            (!self.0.iter().any(is_mentioned), identified.len() < release.commands.len());
        let may_be_done = |candidate: &&Candidate<'_>| {
            is_twin(candidate)
                || is_sibling(candidate)
                || (has_unidentified && is_mentioned(candidate))
                || (identified.is_empty() && is_vague)
        };
        // An earlier try with the same undo made the same thing.
        let earlier_tries = self.0.iter().filter(|candidate| candidate.owed.superseded && is_twin(candidate));
        let serial = |candidate: &Candidate<'_>| candidate.owed.serial;
        (
            done.iter().copied().chain(earlier_tries).map(serial).collect(),
            self.open().filter(may_be_done).map(serial).collect(),
        )
    }
}

impl Flow<'_> {
    pub fn release(&mut self, release: Release) {
        // A branch of `parallel` sees only its own undos, so the decision waits until the branches have joined.
        if let Some(deferred) = &mut self.deferred_releases {
            return deferred.push(release);
        }
        let scope = self.scope(&Defaults::default());
        let all = self.released.iter().chain(self.cleanup.iter().filter_map(Cleanup::owed));
        let named = all.filter(|owed| owed.serial < release.serial && owed.run_of(&release.name).is_some());
        let (done, doubtful) = Candidates::new(named, &scope).decide(&release);
        let doubtful = std::collections::HashSet::<_>::from_iter(doubtful);
        for owed in self.cleanup.iter_mut().filter_map(Cleanup::owed_mut).filter(|owed| doubtful.contains(&owed.serial))
        {
            owed.doubt.get_or_insert_with(|| (release.name.clone(), 0)).1 += release.commands.len().max(1);
        }
        let is_done = |cleanup: &mut Cleanup| cleanup.owed().is_some_and(|owed| done.contains(&owed.serial));
        for cleanup in self.cleanup.extract_if(.., is_done) {
            if let Cleanup::Undo(owed) = cleanup {
                self.frame.mark_done(owed.journalled);
                self.released.push(Owed { released_at: Some(release.serial), ..*owed });
            }
        }
        self.released.drain(..self.released.len().saturating_sub(REMEMBERED));
    }
}
