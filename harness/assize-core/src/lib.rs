//! The engine of Assize: it loads cases, runs them and stores their results.
//!
//! This crate serves `assize`, `assize-cli` and `assize-mine`, and may change in any release. Only what `assize`
//! exports again is stable. Modules are private, and exports are listed here, so that the compiler finds dead code.
//!
//! The large asynchronous entry points return boxed futures. An `async fn` is compiled again in each crate that awaits it,
//! together with all that it awaits.

mod audit;
mod calls;
mod cassette;
mod check;
#[warn(missing_docs)]
pub mod control;
mod cost;
mod diagnostic;
mod embeddings;
mod engine;
mod expr;
mod fault;
mod files;
mod front;
mod journal;
mod load;
mod mock;
mod model;
mod project;
#[warn(missing_docs)]
pub mod readiness;
mod record;
mod results;
mod secrets;
mod select;
mod settings;
mod source;
mod stats;
mod steps;
mod yaml;

pub use crate::audit::report_extras as audit_report_extras;
pub use crate::cassette::{unused_cassettes, unused_verdicts};
pub use crate::check::unused_snapshots;
pub use crate::diagnostic::{Diagnostics, did_you_mean};
pub use crate::engine::{Cancel, Cleaning, Engine, EngineOptions, evidence, runtime, runtime_builder};
pub use crate::files::{FORMAT, StoreError, parse as parse_document, read_json, replace as replace_file};
pub use crate::front::judge::{
    CalibrateArgs, ChosenJudge, JudgeAgainArgs, JudgeArgs, JudgeCommand, calibrate, find_run, judge_again, no_evidence,
};
pub use crate::front::{
    AuditCommand, Caller, Exit, FilterArgs, INDEX_FILE, Index, Progress, RunArgs, cancel_on_interrupt, clean, error,
    note, print_errors, run, start_process, warn,
};
pub use crate::load::{Suite, case_file_schema, load_all, load_suite, load_task};
pub use crate::mock::{MockBody, MockModel};
pub use crate::model::Case;
pub use crate::project::{AgentOverrides, Project};
pub use crate::readiness::time::parse as parse_time;
pub use crate::record::{CaseRecord, Cause, Phase, Status, StepRecord, ToolRecord, Usage, millis};
pub use crate::results::{
    History, Item, ItemState, PAGE_STYLE, Publisher, Recorder, ReportExtras, RunFolder, RunInfo, RunKind, RunMark,
    Totals, changes, plain_markdown, precedence,
};
pub use crate::secrets::shortest_secret;
pub use crate::select::Selection;
pub use crate::settings::profile::describe as describe_profile;
pub use crate::settings::{Flags, KEYS, Key, env_example};
pub use crate::steps::call::RustStep;
pub use crate::steps::step_kinds;
pub use crate::yaml::to_json as yaml_to_json;
