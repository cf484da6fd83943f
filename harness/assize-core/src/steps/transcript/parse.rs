//! The commands in a Markdown or `.trycmd` file, by trycmd's rules.

use std::fmt;
use std::ops::Range;

use assize_base::sys::Exit;

#[derive(Debug, Default)]
pub struct Document {
    pub commands: Vec<Command>,
    /// The opening fences of blocks that look like transcripts, but that trycmd's rules leave out, and why.
    pub overlooked: Vec<(Range<usize>, String)>,
}

/// Its ranges are bytes of the file's text.
#[derive(Debug)]
pub struct Command {
    /// Its `$` line.
    pub line: Range<usize>,
    pub env: Vec<(String, String)>,
    pub words: Vec<String>,
    pub status: Status,
    /// Its `?` line with the newline, or the empty place for one.
    pub status_line: Range<usize>,
    /// The lines of its output. The last newline only ends the last line, and isn't expected.
    pub output: Range<usize>,
    /// How many backticks close its block.
    pub fence: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Success,
    Failed,
    Interrupted,
    Skipped,
    Code(i32),
}

impl Status {
    pub fn of(exit: &Exit) -> Self {
        match exit.code {
            Some(0) => Self::Success,
            Some(code) => Self::Code(code),
            None => Self::Interrupted,
        }
    }

    pub fn allows(self, exit: &Exit) -> bool {
        match self {
            Self::Success => exit.code == Some(0),
            Self::Failed => exit.code.is_some_and(|code| code != 0),
            Self::Interrupted => exit.code.is_none(),
            Self::Skipped => false,
            Self::Code(code) => exit.code == Some(code),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let named = [Self::Success, Self::Failed, Self::Interrupted, Self::Skipped];
        named.into_iter().find(|status| status.to_string() == text).or_else(|| text.parse().ok().map(Self::Code))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Success => f.write_str("success"),
            Self::Failed => f.write_str("failed"),
            Self::Interrupted => f.write_str("interrupted"),
            Self::Skipped => f.write_str("skipped"),
            Self::Code(code) => write!(f, "{code}"),
        }
    }
}

/// The line that is wrong, and why.
pub type Error = (Range<usize>, String);

#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    /// With its newline.
    text: &'a str,
}

impl Line<'_> {
    fn end(self) -> usize {
        self.start + self.text.len()
    }

    fn span(self) -> Range<usize> {
        self.start..self.start + self.text.trim_end().len()
    }

    fn backticks(self) -> usize {
        self.text.bytes().take_while(|byte| *byte == b'`').count()
    }

    fn is_command(self) -> bool {
        self.text.starts_with("$ ")
    }

    /// The name of a space after its `$` that only looks like a plain one, as in text copied from a web page.
    fn disguised_prompt(self) -> Option<String> {
        assize_base::text::disguised_space(self.text.strip_prefix('$')?)
            .filter(|(at, _)| *at == 0)
            .map(|(_, name)| name)
    }
}

pub fn parse(text: &str) -> Result<Document, Error> {
    let (mut lines, mut start) = (Vec::new(), 0);
    for text in text.split_inclusive('\n') {
        lines.push(Line { start, text });
        start += text.len();
    }
    let (mut document, mut rest) = (Document::default(), &lines[..]);
    while let [opening, after @ ..] = rest {
        let fence = opening.backticks();
        let length = if fence >= 3 { after.iter().take_while(|line| line.backticks() < fence).count() } else { 0 };
        let body = &after[..length];
        rest = if fence >= 3 { after.get(length + 1..).unwrap_or_default() } else { after };

        let info: Vec<_> = opening.text[fence..].split(',').map(str::trim).collect();
        if info[1..].contains(&"ignore") {
            continue;
        }
        // trycmd refuses a block without a language that has no command, but a README is full of those.
        let is_transcript = match info[0] {
            "console" | "trycmd" => true,
            "" => body.iter().any(|line| line.is_command()),
            _ => false,
        };
        if fence >= 3 && is_transcript {
            for lines in body.chunk_by(|_, next| !next.is_command()) {
                document.commands.push(command(lines, fence)?);
            }
        } else if looks_like_a_transcript(opening.text) {
            document.overlooked.push((opening.span(), "its line must be just ```console, without indentation".into()));
        } else if let Some(space) = body.iter().find_map(|line| line.disguised_prompt()).filter(|_| info[0].is_empty())
        {
            document.overlooked.push((opening.span(), format!("its `$` is followed by {space}")));
        }
    }
    Ok(document)
}

fn looks_like_a_transcript(line: &str) -> bool {
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '>' | '\u{feff}'));
    let info = line.trim_start_matches(['`', '~']).trim().to_lowercase();
    (line.starts_with("```") || line.starts_with("~~~"))
        && matches!(info.split([' ', ',']).next(), Some("console" | "trycmd"))
        && !info.contains("ignore")
}

fn command(lines: &[Line<'_>], fence: usize) -> Result<Command, Error> {
    let first = lines[0];
    if !first.is_command() {
        return Err((
            first.span(),
            "expected `$ ` and a command; to leave the block out, mark it `console,ignore`".into(),
        ));
    }
    let continued = lines[1..].iter().take_while(|line| line.text.starts_with("> ")).count();
    let (written, rest) = lines.split_at(1 + continued);
    let mut words = Vec::new();
    for line in written {
        // Each line is split by itself, so a backslash at its end is only for the reader.
        let text = line.text[2..].trim();
        let split = shlex::split(text).or_else(|| shlex::split(text.strip_suffix('\\')?));
        words.extend(split.ok_or_else(|| (line.span(), "a quote isn't closed on this line".to_owned()))?);
    }
    let assignment = |word: &String| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let env: Vec<_> = words.iter().map_while(assignment).collect();
    words.drain(..env.len());
    if words.is_empty() {
        return Err((first.span(), "the command names no program".into()));
    }

    let command_end = written[continued].end();
    let (mut status, mut status_line) = (Status::Success, command_end..command_end);
    if let Some(line) = rest.first()
        && let Some(text) = line.text.strip_prefix("? ")
    {
        let expected = "expected an exit code, `success`, `failed`, `interrupted` or `skipped`";
        status = Status::parse(text.trim()).ok_or_else(|| (line.span(), expected.to_owned()))?;
        status_line.end = line.end();
    }
    let output = status_line.end..lines[lines.len() - 1].end();
    Ok(Command { line: first.span(), env, words, status, status_line, output, fence })
}

/// `output` as the lines of a block. `[..]` hides the first character of a line that would be read as syntax.
pub fn as_block(output: &str, fence: usize) -> String {
    let mut block = String::new();
    if output.is_empty() {
        return block;
    }
    for (index, text) in output.split('\n').enumerate() {
        let line = Line { start: 0, text };
        let starts_like_syntax = index == 0 && (text.starts_with("> ") || text.starts_with("? "));
        if line.is_command() || line.backticks() >= fence || starts_like_syntax {
            block.extend(["[..]", &text[1..], "\n"]);
        } else {
            block.extend([text, "\n"]);
        }
    }
    block
}
