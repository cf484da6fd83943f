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
//! | call your own code from a case, or start a server in the test process | [`Harness::step`] |
//! | judge cases with your own code | [`Harness::judge`] and [`judge`] |
//! | tell whether an agent has the context that it needs | [`readiness`] |
//! | drive an agent within budgets | [`control`] |
//! | run cases without cargo, or work with results | the `assize` command, from the crate `assize-cli` |
//! | query databases in cases | the cargo feature `sql` |
//! | check compressed bodies, HTTP/2, or HTML and XML | the cargo features `compression`, `http2` and `markup` |

#![warn(missing_docs)]

pub mod control;
mod harness;
pub mod readiness;

pub use harness::{Harness, StepResult, main};

/// What a judge of your own is made of. Register it with [`Harness::judge`].
pub mod judge {
    pub use assize_judge::{
        Assessment, Check, Criterion, Error, Evidence, Finding, Judge, Kind, Severity, Step, Verdict,
    };
}
