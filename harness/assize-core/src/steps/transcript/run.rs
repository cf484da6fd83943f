//! Runs a transcript's commands. Each is recorded as a step of its own, with a check of its status and its output.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use assize_base::sys::{self, Exit, Wiring};
use assize_base::text::{self, Legacy};

use super::files;
use super::parse::{self, Command, Status};
use super::pattern::Matcher;
use super::update::{self, Edit};
use crate::check::{Checked, Failure, Mismatch};
use crate::engine::flow::Ended;
use crate::engine::{StepDraft, normalise};
use crate::expr::{self, Piece, Template};
use crate::fault::{self, Fault};
use crate::model::Defaults;
use crate::project::Project;
use crate::record::{CheckRecord, StepRecord, millis};
use crate::source::{Place, Source};
use crate::steps::capture::Capture;
use crate::steps::run::command::{self, Argument, Launch};
use crate::steps::{Context, Execution, Report, run};

pub struct Runner<'a, 'f> {
    pub step: Execution<'a, 'f>,
    /// How many commands ran, and how many were left out.
    pub ran: usize,
    pub skipped: usize,
    /// Has a fault once a check has failed.
    pub ended: Ended,
    project: &'a Project,
    only: Option<Vec<String>>,
    /// The names in `only` that no command has had so far.
    pub unused: Vec<String>,
    /// Each value, and its `[NAME]`.
    placeholders: Vec<(String, String)>,
    updates: bool,
}

/// How what happened differs from a transcript.
struct Difference {
    place: Place,
    actual: String,
    /// Expected and actual, for a diff.
    sides: Option<(String, String)>,
}

impl<'a, 'f> Runner<'a, 'f> {
    pub fn new(step: Execution<'a, 'f>, only: Option<Vec<String>>, placeholders: Vec<(String, String)>) -> Self {
        let project: &Project = &step.context.scope.host.project;
        let updates = project.settings.update_snapshots || project.env.get("TRYCMD") == Some("overwrite");
        Self {
            step,
            ran: 0,
            skipped: 0,
            ended: Ended::default(),
            project,
            unused: only.clone().unwrap_or_default(),
            only,
            placeholders,
            updates,
        }
    }

    /// A failed check is noted in `ended`. An error means that the rest can't be run.
    pub async fn file(&mut self, path: &Path) -> Result<(), Fault> {
        let shown = self.project.relative(path);
        let text = text::read(path, self.project.settings.limits.file_mib, Legacy::Refuse)
            .map_err(|error| fault::environment(format!("can't read {shown}: {error}")))?;
        let source = Source::new(&shown, text::unify_newlines(text));
        let document = parse::parse(&source.text)
            .map_err(|(line, cause)| located(fault::environment(cause), source.place(line.into())))?;
        for (fence, why) in document.overlooked {
            let place = source.place(fence.into());
            self.warn(format!("the block at {place} isn't run: {why}"));
        }
        let total = document.commands.len();
        self.unused.retain(|name| !document.commands.iter().any(|command| command.words[0] == *name));
        let commands: Vec<_> = document.commands.into_iter().filter(|command| self.is_wanted(command)).collect();
        self.skipped += total - commands.len();
        if total == 0 {
            self.warn(format!("{shown} has no command"));
        }
        if commands.is_empty() {
            return Ok(());
        }

        let (input, output) = (path.with_extension("in"), path.with_extension("out"));
        let cwd = self.working_folder(&input, &output)?;
        let (mut edits, mut has_failed) = (Vec::new(), false);
        for command in &commands {
            if let Some(word) =
                command.words.iter().find(|word| ["|", "&&", "||", ";", ">", ">>"].contains(&word.as_str()))
            {
                let place = source.place(command.line.clone().into());
                self.warn(format!("no shell runs at {place}, so `{word}` is only an argument; write `sh -c '...'`"));
            }
            has_failed |= !self.command(command, &source, &cwd, &mut edits).await?;
            // Commands that may change files build on each other, so later failures would only repeat this one.
            if has_failed && output.is_dir() {
                return Ok(());
            }
        }
        if !edits.is_empty() {
            update::rewrite(path, &source.text, &edits, self.step.flow.frame).map_err(cannot("write", path))?;
        }
        if output.is_dir() {
            for entry in files::entries(&output).map_err(cannot("read", &output))? {
                self.step.context.limit.check()?;
                self.compare_entry(&output.join(&entry), &cwd.join(&entry), &cwd)?;
            }
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        self.step.flow.log.warnings.push(format!("step {}: {warning}", self.step.at.id));
    }

    fn is_wanted(&self, command: &Command) -> bool {
        command.status != Status::Skipped && self.only.as_ref().is_none_or(|only| only.contains(&command.words[0]))
    }

    /// A copy of `input` if there is an `output` to compare it with, else `input` itself, else the step's `cwd`.
    fn working_folder(&self, input: &Path, output: &Path) -> Result<PathBuf, Fault> {
        let scope = self.step.context.scope;
        if !output.is_dir() {
            let folder = if input.is_dir() { input } else { scope.cwd()? };
            return folder.canonicalize().map_err(cannot("enter", folder));
        }
        let copy = scope.host.tmp().map_err(fault::environment)?.join(text::random_name(8));
        fs::create_dir(&copy).map_err(cannot("create", &copy))?;
        if input.is_dir() {
            for entry in files::entries(input).map_err(cannot("read", input))? {
                self.step.context.limit.check()?;
                let from = input.join(&entry);
                files::copy_entry(&from, &copy.join(&entry)).map_err(cannot("copy", &from))?;
            }
        }
        Ok(copy)
    }

    fn matcher(&self, cwd: &Path) -> Matcher {
        let (frame, folder) = (self.step.flow.frame, cwd.to_string_lossy().into_owned());
        let mut placeholders = self.placeholders.clone();
        placeholders.push((String::new(), "[EXE]".into()));
        if folder != "/" {
            placeholders.extend(["[CWD]", "[ROOT]"].map(|name| (folder.clone(), name.to_owned())));
        }
        let (masker, mut volatile) = (frame.host.secrets.own_masker(), frame.volatile());
        // The folder may be below `tmp` or the root, whose names would otherwise take its place.
        if folder.len() > 1 && !volatile.iter().any(|(value, _)| value.starts_with(&format!("{folder}/"))) {
            volatile.insert(0, (folder, "[CWD]"));
        }
        Matcher::new(placeholders, move |text| normalise(&masker.mask(text), &volatile))
    }

    /// Returns whether the command did what the transcript says, or the transcript is going to say what it did.
    async fn command(
        &mut self,
        command: &Command,
        source: &Arc<Source>,
        cwd: &Path,
        edits: &mut Vec<Edit>,
    ) -> Result<bool, Fault> {
        let (context, place) = (self.step.context, source.place(command.line.clone().into()));
        let (mut report, mut output, began) = (Report::default(), Capture::new("output", context), Instant::now());
        let exit = execute(command, &place, cwd, context, &mut report, &mut output).await;
        self.ran += 1;
        self.step.report.started |= report.started;
        let (id, ms) = (format!("{}.{}", self.step.at.id, self.ran), millis(began.elapsed()));
        let (phase, index) = (self.step.flow.phase, self.step.flow.log.steps.len());
        let check = CheckRecord { step: id.clone(), step_index: Some(index), ..CheckRecord::default() };
        let verdict = exit.clone().and_then(|exit| self.compare(command, source, cwd, (&exit, &output), check, edits));

        let (failed, exit) = (!matches!(verdict, Ok(true)), exit.unwrap_or_default());
        let step = StepDraft {
            record: StepRecord {
                id,
                kind: "run".into(),
                phase,
                exit: exit.code,
                signal: exit.signal,
                ms,
                failed: failed && (verdict.is_err() || !self.step.at.step.soft),
                ..StepRecord::default()
            },
            action: report.action,
            input: None,
            outputs: vec![output.clip(&context.scope.host.secrets)],
            details: Vec::new(),
            repeat: if failed { report.repeat.map(|repeat| context.clip(&repeat())) } else { None },
        };
        self.step.flow.frame.show_end(&step);
        self.step.flow.log.steps.push(step);
        verdict.map(|has_passed| has_passed || self.step.at.step.soft).map_err(|fault| located(fault, place))
    }

    fn compare(
        &mut self,
        command: &Command,
        source: &Arc<Source>,
        cwd: &Path,
        (exit, output): (&Exit, &Capture),
        check: CheckRecord,
        edits: &mut Vec<Edit>,
    ) -> Result<bool, Fault> {
        let place = source.place(command.line.clone().into());
        let mut wrong_status = None;
        if !command.status.allows(exit) {
            let line = match Status::of(exit) {
                Status::Success => String::new(),
                status => format!("? {status}\n"),
            };
            if self.updates {
                edits.push((command.status_line.clone(), line));
            } else {
                wrong_status = Some(Difference { place: place.clone(), actual: run::death(exit), sides: None });
            }
        }

        let unusable = |cause: String| fault::failed(fault::class::CHECK, cause);
        let actual = str::from_utf8(output.whole().map_err(unusable)?)
            .map_err(|_| unusable("the output isn't UTF-8, so a transcript can't hold it".into()))?;
        let block = &source.text[command.output.clone()];
        let mut expected = block.strip_suffix('\n').unwrap_or(block);
        // trycmd shows a final newline as an empty line. Markdown is written for readers, and may do without it.
        let lacks_newline = !expected.ends_with('\n') && !expected.ends_with("\n...");
        if lacks_newline && actual.ends_with('\n') && !source.path.ends_with(".trycmd") {
            expected = block;
        }
        let mut wrong_output = None;
        if let Some(corrected) = self.matcher(cwd).correction(expected, actual) {
            if self.updates {
                edits.push((command.output.clone(), parse::as_block(&corrected, command.fence)));
            } else {
                let sides = Some((expected.to_owned(), corrected));
                wrong_output = Some(Difference { place, actual: quoted(actual), sides });
            }
        }
        let has_passed = wrong_status.is_none() && wrong_output.is_none();
        self.note("exit", command.status.to_string(), wrong_status, check.clone());
        self.note("output", quoted(expected), wrong_output, check);
        Ok(has_passed)
    }

    /// Compares a file, link or folder in the `.out` folder with what the commands have left.
    fn compare_entry(&mut self, expected: &Path, actual: &Path, cwd: &Path) -> Result<(), Fault> {
        let (shown, limit) = (self.project.relative(expected), self.project.settings.limits.file_mib);
        let read = |path: &Path| {
            text::read_bytes(path, limit)
                .map_err(|error| fault::environment(format!("can't read {}: {error}", path.display())))
        };
        let (wanted, found) = (files::describe(expected), files::describe(actual));
        let place = self.step.at.step.place.clone();
        let mut difference = (wanted != found).then(|| Difference { place: place.clone(), actual: found, sides: None });
        if difference.is_none() && expected.is_file() && !expected.is_symlink() {
            let (wanted, found) = (read(expected)?, read(actual)?);
            if let (Ok(wanted), Ok(found)) = (str::from_utf8(&wanted), str::from_utf8(&found)) {
                let wanted = text::unify_newlines(wanted.to_owned());
                difference = self.matcher(cwd).correction(&wanted, found).map(|corrected| Difference {
                    place,
                    actual: quoted(found),
                    sides: Some((wanted, corrected)),
                });
            } else if wanted != found {
                difference = Some(Difference { place, actual: "a file with other bytes".into(), sides: None });
            }
        }
        if self.updates
            && let Some(difference) = difference.take()
        {
            self.update_entry(expected, actual, difference).map_err(cannot("update", expected))?;
        }
        self.note(
            &shown,
            wanted,
            difference,
            CheckRecord { step: self.step.at.id.to_owned(), ..CheckRecord::default() },
        );
        Ok(())
    }

    fn update_entry(&self, expected: &Path, actual: &Path, difference: Difference) -> io::Result<()> {
        let frame = self.step.flow.frame;
        if let Some((wanted, corrected)) = difference.sides {
            return update::rewrite(expected, &wanted, &[(0..wanted.len(), corrected)], frame);
        }
        match fs::symlink_metadata(expected) {
            Ok(metadata) if metadata.is_dir() => sys::remove_folder(expected)?,
            Ok(_) => fs::remove_file(expected)?,
            Err(_) => {}
        }
        if fs::symlink_metadata(actual).is_err() {
            return Ok(());
        }
        if actual.is_file() && !actual.is_symlink() {
            let content = String::from_utf8_lossy(&fs::read(actual)?).into_owned();
            if frame.host.secrets.own_masker().mask(&content) != content {
                return Err(io::Error::other("the new file holds a secret"));
            }
        }
        files::copy_entry(actual, expected)
    }

    fn note(&mut self, subject: &str, expected: String, difference: Option<Difference>, check: CheckRecord) {
        let failure = difference.map(|Difference { place, actual, sides }| {
            let only_newline =
                sides.as_ref().is_some_and(|(a, b)| a.trim_end_matches('\n') == b.trim_end_matches('\n'));
            let hint = if only_newline { "a final newline is written as an empty line; " } else { "" };
            let note = Some(format!("{hint}accept it with `--update-snapshots`"));
            Box::new(Failure { note, sides, ..Failure::new(place, Some(actual), Mismatch::default()) })
        });
        let check = CheckRecord { phase: self.step.flow.phase, soft: self.step.at.step.soft, ..check };
        self.step.flow.note(Checked { subject: subject.to_owned(), expected, failure }, check, &mut self.ended);
    }
}

/// Runs `command` as a `run` step would, with both its streams in one pipe so that their order is kept.
async fn execute(
    command: &Command,
    place: &Place,
    cwd: &Path,
    context: &Context<'_>,
    report: &mut Report,
    output: &mut Capture,
) -> Result<Exit, Fault> {
    let literal = |text: &String| Template { pieces: [Piece::Text(text.clone())].into(), place: place.clone() };
    let words: Vec<_> = command.words.iter().map(|word| Argument { text: literal(word), spreads: false }).collect();
    let env = command.env.iter().map(|(name, value)| (name.clone(), Some(literal(value)))).collect();
    let defaults = context.defaults.under(&Defaults { env, ..Defaults::default() });
    let mut scope = context.scope.clone();
    scope.cwd = Some(Arc::new(Ok(cwd.to_owned())));
    let context = Context { scope: &scope, defaults: &defaults, ..*context };

    let launch = Launch { stdin: None, wiring: Wiring::Merged, measures_peak: false };
    let (child, _, pipe) = command::start(&words, launch, &context, report)?;
    let read = async {
        pipe.pour(|_, bytes| output.push(bytes)).await;
        std::future::pending().await
    };
    // The command ends with its own process, whoever else holds the pipe.
    let exit = context
        .limit
        .guard(async {
            tokio::select! { biased; exit = child.wait() => exit, never = read => never }
        })
        .await;
    if exit.is_err() {
        child.kill().await;
    }
    pipe.finish(|_, bytes| output.push(bytes));
    exit
}

fn quoted(text: &str) -> String {
    expr::json_text(&text.into())
}

fn located(mut fault: Fault, place: Place) -> Fault {
    fault.place.get_or_insert(place);
    fault
}

fn cannot<'p>(action: &'static str, path: &'p Path) -> impl FnOnce(io::Error) -> Fault + 'p {
    move |error| fault::environment(format!("can't {action} {}: {error}", path.display()))
}
