//! Keeps connections open between requests, and decides which request may take a used one.
//!
//! A server may close a connection at any moment without saying so. A request that meets such a close looks exactly
//! like one that the server read and then dropped. So a request takes a used connection only if it may be sent twice.
//! The pools of hyper-util and reqwest can't be asked for a new connection, and don't say whether one was used before.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use assize_base::sync::lock;
use tokio::runtime::{self, Handle};

use super::connection::Connection;

/// Shorter than most servers' keep-alive, so that a request seldom meets a connection that is being closed.
const LONGEST_IDLE: Duration = Duration::from_millis(900);

/// A connection's task stays in the runtime that made it, so each runtime has connections of its own.
#[derive(Debug, Default)]
pub struct Pool(Mutex<HashMap<runtime::Id, Origins>>);

type Origins = HashMap<Box<str>, Arc<Idle>>;

/// The idle connections to one origin, each with the time of its last use, oldest first.
#[derive(Debug, Default)]
pub struct Idle(Mutex<VecDeque<(Connection, Instant)>>);

/// A connection whose response is being read. It goes back to the pool when this is dropped.
#[derive(Debug)]
pub struct Lease {
    connection: Option<Connection>,
    idle: Arc<Idle>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            lock(&self.idle.0).push_back((connection, Instant::now()));
        }
    }
}

impl Pool {
    pub fn idle(self: &Arc<Self>, origin: &str) -> Arc<Idle> {
        let mut runtimes = lock(&self.0);
        let origins = runtimes.entry(Handle::current().id()).or_default();
        if let Some(idle) = origins.get(origin) {
            return idle.clone();
        }
        if origins.is_empty() {
            tokio::spawn(close_idle(Arc::downgrade(self)));
        }
        origins.entry(origin.into()).or_default().clone()
    }
}

impl Idle {
    pub async fn take_newest(&self) -> Option<Connection> {
        loop {
            let (mut connection, used) = lock(&self.0).pop_back()?;
            if used.elapsed() < LONGEST_IDLE && connection.is_ready().await {
                return Some(connection);
            }
        }
    }

    /// Makes room for a new connection, so that a series of POSTs doesn't pile up idle ones.
    pub fn close_oldest(&self) {
        lock(&self.0).pop_front();
    }

    pub fn lease(self: Arc<Self>, connection: Connection) -> Lease {
        Lease { connection: Some(connection), idle: self }
    }
}

/// A server that takes one connection at a time answers nobody else until ours is closed. Ends when its runtime has none.
async fn close_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE / 2).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut runtimes = lock(&pool.0);
        let origins = runtimes.entry(Handle::current().id()).or_default();
        origins.retain(|_, idle| {
            let mut connections = lock(&idle.0);
            connections.retain(|(_, used)| used.elapsed() < LONGEST_IDLE);
            !connections.is_empty() || Arc::strong_count(idle) > 1
        });
        if origins.is_empty() {
            return;
        }
    }
}
