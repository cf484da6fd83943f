//! Acceptance tests in YAML, for command-line tools, HTTP services and LLM agents, run by `cargo test`.
//!
//! A case is data, so most projects need no more Rust than this, in `cases/main.rs`:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     assize::main()
//! }
//! ```
//!
//! `assize init` writes that file, with the test target and a first case. The manual in the repository's `docs/`
//! describes the case language.
//!
//! | to | use |
//! |---|---|
//! | run the cases under `cargo test`, nextest or an IDE | [`main`] |
//! | judge cases with your own code | [`Harness::judge`] and [`judge`] |
//! | tell whether an agent has the context that it needs | [`readiness`] |
//! | drive an agent within budgets | [`control`] |
//! | run cases without cargo, or work with results | the `assize` command, from the crate `assize-cli` |
//! | query databases in cases | the cargo feature `sql` |

// What only the `assize` command reaches is then left out of the user's build.
#![cfg_attr(not(feature = "_internal"), allow(dead_code, unused_imports))]

mod check;
#[warn(missing_docs)]
pub mod control;
mod diagnostic;
mod engine;
mod expr;
mod fault;
mod files;
mod front;
#[warn(missing_docs)]
mod harness;
mod journal;
mod load;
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
mod steps;
mod sync;
mod sys;
mod text;
mod yaml;

pub use harness::{Harness, main};

/// What a judge of your own is made of. Register it with [`Harness::judge`].
pub mod judge {
    pub use assize_judge::{
        Assessment, Check, Criterion, Error, Evidence, Finding, Judge, Kind, Severity, Step, Verdict,
    };
}

/// What the `assize` command needs. It may change in any release.
#[cfg(feature = "_internal")]
#[doc(hidden)]
pub mod internal {
    pub use crate::diagnostic::{Diagnostics, did_you_mean};
    pub use crate::engine::{Cancel, Cleaned, Cleaning, Engine, EngineOptions, conclude_again, evidence, runtime};
    pub use crate::files::{FORMAT, StoreError, parse as parse_document, read_json, replace as replace_file};
    pub use crate::front::{
        Caller, Choice, Exit, INDEX_FILE, Index, Progress, RunArgs, cancel_on_interrupt, note, print_errors, run, warn,
    };
    pub use crate::harness::start_process;
    pub use crate::load::{case_file_schema, load_all, load_task, load_text};
    pub use crate::model::Case;
    pub use crate::project::{AgentOverrides, Project};
    pub use crate::readiness::time::parse as parse_time;
    pub use crate::record::{CaseRecord, Phase, Status, StepRecord, ToolRecord, Usage, millis};
    pub use crate::results::{
        History, Item, ItemState, PAGE_STYLE, Recorder, RunFolder, RunInfo, RunMark, Tally, Totals, plain_markdown,
    };
    pub use crate::secrets::shortest_secret;
    pub use crate::select::Selection;
    pub use crate::settings::{Flags, KEYS, MockSettings, env_example};
    pub use crate::sync::lock;
    pub use crate::sys::raise_open_file_limit;
    pub use crate::yaml::to_json as yaml_to_json;

    pub mod text {
        pub use crate::text::{
            Legacy, MIB, ReadError, chain, count, file_name, printable, random_name, read, sha256, shorten,
        };
    }

    pub mod sys {
        pub use crate::sys::{
            Child, Family, Program, create_private_folder, make_executable, remove_folder, remove_if_killed,
        };
    }

    pub mod class {
        pub use crate::fault::class::{CONNECTION, ENVIRONMENT, TIMEOUT};
    }
}
