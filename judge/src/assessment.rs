//! What a judge says, and the rule that turns it into a verdict.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A judge's answers and findings for one case.
///
/// To test your judge, give it evidence and read what it says:
///
/// ```
/// use assize_judge::{Assessment, Error, Evidence, Finding, Judge, Kind, Severity, Step, Verdict};
///
/// struct Terse;
///
/// impl Judge for Terse {
///     fn name(&self) -> &str {
///         "terse"
///     }
///
///     async fn assess(&self, evidence: &Evidence) -> Result<Assessment, Error> {
///         let outputs = evidence.steps.iter().flat_map(|step| step.outputs.values());
///         let lines = outputs.flat_map(|text| text.lines()).count();
///         let mut assessment = Assessment::new();
///         assessment.answer("speaks", lines > 0, format!("{lines} lines")).explain("Lines were counted.");
///         if lines > 1 {
///             assessment.report(Finding::new(Severity::Low, Kind::Format, "one line would do"));
///         }
///         Ok(assessment)
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// let mut evidence = Evidence::new("notes::list");
/// evidence.steps.push(Step::new("run", "notes list").with_output("stdout", "milk\neggs"));
///
/// let assessment = Terse.assess(&evidence).await?;
/// assert_eq!(assessment.is_met("speaks"), Some(true));
/// assert_eq!(assessment.reason("speaks"), Some("2 lines"));
/// assert_eq!(assessment.is_met("polite"), None);
/// assert_eq!(Verdict::of(assessment.findings()), Verdict::Warn);
/// assert_eq!(assessment.reasoning(), "Lines were counted.");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub(crate) answers: Vec<Answer>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) reasoning: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub id: String,
    pub met: bool,
    pub reason: String,
}

impl Assessment {
    /// No answers and no findings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers the criterion with this id. An unmet one becomes a finding by itself.
    pub fn answer(&mut self, id: impl Into<String>, met: bool, reason: impl Into<String>) -> &mut Self {
        self.answers.push(Answer { id: id.into(), met, reason: reason.into() });
        self
    }

    /// Adds a finding.
    pub fn report(&mut self, finding: Finding) -> &mut Self {
        self.findings.push(finding);
        self
    }

    /// Sets the overall reasoning, which is kept with the results.
    pub fn explain(&mut self, reasoning: impl Into<String>) -> &mut Self {
        self.reasoning = reasoning.into();
        self
    }

    /// The answer to the criterion with this id; `None` unless it has exactly one.
    pub fn is_met(&self, id: &str) -> Option<bool> {
        self.only_answer(id).map(|answer| answer.met)
    }

    /// The reason that was given with that answer.
    pub fn reason(&self, id: &str) -> Option<&str> {
        self.only_answer(id).map(|answer| answer.reason.as_str())
    }

    /// What was [reported](Self::report), in that order. Unmet criteria are not among these.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// What was [explained](Self::explain), or an empty text.
    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    fn only_answer(&self, id: &str) -> Option<&Answer> {
        let mut own = self.answers.iter().filter(|answer| answer.id == id);
        own.next().filter(|_| own.next().is_none())
    }
}

/// Something that a user would object to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// What sort of fault it is.
    pub kind: Kind,
    /// The number of the step that shows it, counting from 1.
    pub step: Option<usize>,
    /// The text that shows it.
    pub quote: Option<String>,
    /// What is wrong.
    pub message: String,
    /// Whether the quote is in the evidence; `None` without a quote. Assize sets this.
    pub grounded: Option<bool>,
    /// The id of the unmet criterion that this finding stands for. Assize sets this.
    pub criterion: Option<String>,
}

impl Finding {
    /// A finding about the case as a whole.
    pub fn new(severity: Severity, kind: Kind, message: impl Into<String>) -> Self {
        Self { severity, kind, step: None, quote: None, message: message.into(), grounded: None, criterion: None }
    }

    /// Points at a step, counting from 1.
    #[must_use]
    pub fn at_step(self, number: usize) -> Self {
        Self { step: Some(number), ..self }
    }

    /// Adds the text that shows the fault, exactly as it stands in the evidence.
    #[must_use]
    pub fn quoting(self, quote: impl Into<String>) -> Self {
        Self { quote: Some(quote.into()), ..self }
    }
}

/// How bad a finding is. The worse compares as the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Cosmetic: a warning.
    Low,
    /// Minor: a warning.
    Medium,
    /// A major feature is degraded: the case fails.
    High,
    /// The system is broken: the case fails.
    Critical,
}

impl Severity {
    pub(crate) const ALL: [Self; 4] = [Self::Critical, Self::High, Self::Medium, Self::Low];

    /// Whether a finding of this severity fails its case.
    pub fn is_blocking(self) -> bool {
        self >= Self::High
    }

    /// The name used in case files and results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl FromStr for Severity {
    type Err = Error;

    /// Reads a severity in any letter case.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|severity| text.trim().eq_ignore_ascii_case(severity.as_str()))
            .ok_or_else(|| Error::new(format!("unknown severity {text:?}: expected critical, high, medium or low")))
    }
}

/// What sort of fault a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A wrong result.
    Correctness,
    /// Data was lost or damaged.
    DataLoss,
    /// A panic, a stack trace or a fatal signal.
    Crash,
    /// An error that is missing, misleading or of no use.
    ErrorMessage,
    /// Output in the wrong form.
    Format,
    /// Too slow.
    Latency,
    /// Something was exposed or allowed that shouldn't be.
    Security,
    /// Anything else.
    #[serde(other)]
    Other,
}

impl Kind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Correctness,
        Self::DataLoss,
        Self::Crash,
        Self::ErrorMessage,
        Self::Format,
        Self::Latency,
        Self::Security,
        Self::Other,
    ];

    /// The name used in replies and results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Correctness => "correctness",
            Self::DataLoss => "data_loss",
            Self::Crash => "crash",
            Self::ErrorMessage => "error_message",
            Self::Format => "format",
            Self::Latency => "latency",
            Self::Security => "security",
            Self::Other => "other",
        }
    }

    pub(crate) fn named(text: &str) -> Self {
        Self::ALL.into_iter().find(|kind| text.trim().eq_ignore_ascii_case(kind.as_str())).unwrap_or(Self::Other)
    }
}

/// The second score of a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No findings.
    Pass,
    /// Only medium and low findings: the case passes with a warning.
    Warn,
    /// A critical or high finding: the case fails.
    Fail,
}

impl Verdict {
    /// The verdict that follows from the worst of these findings.
    pub fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
            None => Self::Pass,
            Some(worst) if worst.is_blocking() => Self::Fail,
            Some(_) => Self::Warn,
        }
    }

    /// The name used in results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

macro_rules! display_as_str {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    )*};
}

display_as_str!(Severity, Kind, Verdict);
