//! What lasts from step to step of one case or fixture.

use std::any::Any;
use std::sync::{Arc, Mutex};

use assize_base::sync::lock;
use assize_base::sys::Family;
use futures_util::future::BoxFuture;

use crate::engine::Log;

#[derive(Default)]
pub struct Session {
    /// The processes that its steps have started.
    pub family: Family,
    states: Mutex<Vec<Arc<dyn State>>>,
}

/// What one kind of step keeps in the session, such as cookies or connections.
pub trait State: Any + Send + Sync {
    /// Called when the case or fixture ends, after its undos.
    fn end<'a>(&'a self, _: &'a mut Log) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

impl Session {
    /// The session's one `T`, which is made on first use.
    pub fn state<T: State + Default>(&self) -> Arc<T> {
        let mut states = lock(&self.states);
        find(&states).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// The session's one `T`, if a step has made it.
    pub fn existing_state<T: State>(&self) -> Option<Arc<T>> {
        find(&lock(&self.states))
    }

    /// Ends its states, newest first, and kills whatever processes are left.
    pub async fn end(&self, log: &mut Log) {
        let states = std::mem::take(&mut *lock(&self.states));
        for state in states.iter().rev() {
            state.end(log).await;
        }
        self.family.end().await;
    }
}

fn find<T: State>(states: &[Arc<dyn State>]) -> Option<Arc<T>> {
    states.iter().find_map(|state| (state.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
}
