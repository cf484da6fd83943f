//! Runs cases. `cargo test`, a stress run and a mined probe all come through here.

mod case;
mod clean;
mod control;
mod criteria;
mod evidence;
mod fixtures;
pub(crate) mod flow;
mod frame;
mod judging;
mod knowledge;
mod live;
mod locks;
mod log;
mod markers;
pub(crate) mod observer;
mod outcome;
mod recipe;
mod release;
mod schedule;
mod spending;
mod trials;
mod undo;
mod verdicts;
pub(crate) mod verify;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use assize_base::sync::lock;
use assize_base::sys;
use assize_judge::internal::{CustomJudge, Judges, Setup};
use futures_util::future::BoxFuture;
pub use tokio_util::sync::CancellationToken as Cancel;

pub use self::clean::{Cleaned, Cleaning};
pub use self::evidence::evidence;
pub(crate) use self::frame::{Frame, normalise};
pub(crate) use self::log::{Log, StepDraft};
pub(crate) use self::outcome::{conclude_again, withhold_pass_of_trials};
pub use self::schedule::Event;
pub(crate) use self::undo::Cleanup;
use crate::cost::Budget;
use crate::diagnostic::Diagnostic;
use crate::journal::Journal;
use crate::model::{Case, Name};
use crate::project::Project;
use crate::record::CaseRecord;
use crate::steps::Client;
use crate::steps::call::RustStep;

#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    /// The judges that the user has registered.
    pub judges: Vec<CustomJudge>,
    /// The Rust steps that the user has registered. `None` in the `assize` command, which can have none.
    pub rust_steps: Option<Vec<RustStep>>,
    /// No case is judged.
    pub without_judge: bool,
    /// Undos run as ever, but none is left for `assize clean`: for a system that ends with this process.
    pub without_journal: bool,
    /// Every request may take a used connection, so that handshakes aren't measured.
    pub is_benchmark: bool,
    /// Every step's result is kept, for an audit.
    pub keeps_results: bool,
    /// No case starts once one has failed.
    pub fail_fast: bool,
    /// Takes the place of each case's own number of trials.
    pub trials: Option<u32>,
    /// Where the processes of one run count their calls to a model. What they spend is counted beside it.
    pub call_ledger: Option<PathBuf>,
}

/// Share one among all the cases of a run, and call [`shut_down`](Self::shut_down) after the last.
pub struct Engine {
    project: Arc<Project>,
    client: Arc<Client>,
    judges: Option<Judges>,
    options: EngineOptions,
    pub(crate) budget: Budget,
    journal: Journal,
    /// Holds each case's `tmp`.
    scratch: Arc<Path>,
    locks: locks::Locks,
    probes: markers::Probes,
    run_fixtures: fixtures::RunFixtures,
    has_failed_undo: AtomicBool,
    /// Set by the first failure under `fail_fast`.
    is_stopping: AtomicBool,
    live: OnceLock<live::Live>,
    observer: observer::Observer,
    /// The folders that `keep_tmp` has kept, each with its case or fixture.
    kept_folders: Mutex<Vec<(Name, PathBuf)>>,
}

impl Engine {
    /// Fails on settings that can't work, such as a model judge without a key.
    pub fn new(project: Arc<Project>, options: EngineOptions) -> Result<Arc<Self>, Diagnostic> {
        static ENGINES: AtomicU32 = AtomicU32::new(0);
        sys::raise_open_file_limit();
        let client = Arc::new(Client::new(project.clone(), options.is_benchmark));
        if project.settings.tls.ca_file.is_some() {
            client.get().map_err(Diagnostic::new)?;
        }
        let without_journal = options.without_journal;
        let judges = (!options.without_judge)
            .then(|| judges(&project, &client, project.settings.agent_judge, options.clone()))
            .transpose()?;
        let id = format!("{}-{}", sys::process_token(), ENGINES.fetch_add(1, Ordering::Relaxed));
        let scratch: Arc<Path> = std::env::temp_dir().join(format!("assize-{id}")).into();
        let journal = Journal::new(&project, &id, &scratch, !without_journal);
        if !project.settings.keep_tmp || options.is_benchmark {
            sys::remove_if_killed(&scratch, journal.path());
        }
        let locks = locks::Locks::new(project.locks_folder());
        let ledger = options.call_ledger.as_ref().map(|calls| calls.with_added_extension("spent"));
        let budget = Budget::new(project.settings.budget, ledger);
        let (probes, run_fixtures, has_failed_undo) = Default::default();
        Ok(Arc::new(Self {
            project,
            client,
            judges,
            options,
            budget,
            journal,
            scratch,
            locks,
            probes,
            run_fixtures,
            has_failed_undo,
            is_stopping: AtomicBool::new(false),
            live: OnceLock::new(),
            observer: observer::Observer::default(),
            kept_folders: Mutex::default(),
        }))
    }

    pub(crate) fn rust_steps(&self) -> Option<&[RustStep]> {
        self.options.rust_steps.as_deref()
    }

    /// Prints steps while they run. For a run of only this case.
    pub(crate) fn show_live(&self, case: &Case) {
        self.live.get_or_init(|| live::Live::of(case));
    }

    /// `None` unless it [keeps results](EngineOptions::keeps_results).
    pub(crate) fn observer(&self) -> Option<&observer::Observer> {
        self.options.keeps_results.then_some(&self.observer)
    }

    pub(crate) fn kept_folders(&self) -> Vec<(Name, PathBuf)> {
        lock(&self.kept_folders).clone()
    }

    /// A benchmark would fill the disk.
    fn keeps_tmp(&self) -> bool {
        self.project.settings.keep_tmp && !self.options.is_benchmark
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// `None` for an engine [`without_judge`](EngineOptions::without_judge).
    pub fn judges(&self) -> Option<&Judges> {
        self.judges.as_ref()
    }

    /// The judges with the model on, for a question that the user has asked for by name.
    pub fn model_judges(&self) -> Result<Judges, Diagnostic> {
        // The run's own judges count the calls that `judge.max_calls` limits.
        if let Some(judges) = self.judges.as_ref().filter(|judges| judges.has_model()) {
            return Ok(judges.clone());
        }
        // A registered judge can't answer such a question, so it must not take the default model's place.
        let mut options = self.options.clone();
        options.judges.retain(|judge| self.project.settings.judge.names(judge.name()));
        judges(&self.project, &self.client, true, options)
    }

    /// An HTTP client with the project's TLS and proxy settings. It follows no redirects.
    pub fn http_client(&self) -> Result<reqwest::Client, String> {
        self.client.get()
    }

    /// Runs one case to its end, undo included: to stop it early, use `cancel` and never drop the future.
    pub fn execute<'a>(self: &'a Arc<Self>, case: &'a Case, cancel: &'a Cancel) -> BoxFuture<'a, CaseRecord> {
        self.execute_noting(case, cancel, &|| {})
    }

    /// [`execute`](Self::execute), which calls `started` once the case has its locks and run-scoped fixtures.
    pub fn execute_noting<'a>(
        self: &'a Arc<Self>,
        case: &'a Case,
        cancel: &'a Cancel,
        started: &'a (dyn Fn() + Sync),
    ) -> BoxFuture<'a, CaseRecord> {
        Box::pin(async move {
            match self.held_back(case, cancel).await {
                Some(held_back) => held_back,
                None => self.run_case(case, cancel, None, started).await,
            }
        })
    }

    /// Ends the run-scoped fixtures that are left, and returns what went wrong outside any case.
    pub fn shut_down(self: &Arc<Self>) -> BoxFuture<'_, Vec<String>> {
        Box::pin(async move {
            let mut problems = self.end_run_fixtures().await;
            problems.append(&mut lock(&self.probes.undo_failures));
            problems.extend(self.journal.close().err().map(|error| format!("can't close the undo journal: {error}")));
            // An undo that is still owed may need a file in the scratch folder.
            if !self.journal.path().exists() && lock(&self.kept_folders).is_empty() {
                let removed = sys::remove_folder(&self.scratch);
                problems.extend(removed.err().map(|error| format!("can't remove {}: {error}", self.scratch.display())));
            }
            problems
        })
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("root", &self.project.root).finish_non_exhaustive()
    }
}

fn judges(
    project: &Project,
    client: &Arc<Client>,
    model_on: bool,
    options: EngineOptions,
) -> Result<Judges, Diagnostic> {
    let (client, vault) = (client.clone(), project.vault.clone());
    let setup = Setup {
        settings: project.settings.judge.clone(),
        model_on,
        env: project.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        root: project.root.clone(),
        roles: project.roles(),
        cache_dir: Some(project.results().join("cache/judge")),
        call_ledger: options.call_ledger,
        client: Arc::new(move || client.get()),
        mask: Arc::new(move |text| vault.masker().mask(text)),
        judges: options.judges,
    };
    Judges::new(setup).map_err(|error| Diagnostic::new(error.to_string()))
}

/// The main runtime of a process.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    runtime_builder().build()
}

/// The settings of any runtime that runs cases.
pub fn runtime_builder() -> tokio::runtime::Builder {
    // Each running program has a thread that waits for it.
    const MOST_PROGRAMS: usize = 32_768;
    // Steps nest, and unoptimised futures are large.
    const STACK: usize = 16 << 20;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().max_blocking_threads(MOST_PROGRAMS).thread_stack_size(STACK);
    builder
}
