//! The threads that run a benchmark's executions: one for each core, each with a runtime of its own.
//!
//! In one shared runtime an execution and its connection move between cores, and miss the caches each time.

use std::io;
use std::num::NonZeroUsize;

use assize_core::runtime_builder;
use tokio::runtime::{Handle, Runtime};

#[derive(Default)]
pub struct Threads(Vec<Runtime>);

impl Threads {
    /// Starts no more threads than there are workers.
    pub fn start(workers: u64) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let mut threads = Self::default();
        for _ in 0..workers.min(cores as u64) {
            threads.0.push(runtime_builder().worker_threads(1).build()?);
        }
        Ok(threads)
    }

    /// Each thread in turn, without end.
    pub fn in_turn(&self) -> impl Iterator<Item = &Handle> {
        self.0.iter().map(Runtime::handle).cycle()
    }
}

impl Drop for Threads {
    /// Dropping a runtime waits for its threads, which a task may not do.
    fn drop(&mut self) {
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}
