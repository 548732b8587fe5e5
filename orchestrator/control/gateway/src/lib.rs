//! The package gateway: setup's only way out. It forwards downloads from the hosts that the
//! operator lists, and nothing else.
//!
//! ```text
//! guest ─▶ server ─▶ request ─▶ upstream ─▶ transport ─▶ registry
//!          CONNECT,  method,    host, address,              │
//!          TLS       headers    credential                  │
//!   ◀────────────── download: count, hash, journal ◀────────┘
//! ```
#![forbid(unsafe_code)]

mod authority;
mod config;
mod credential;
mod download;
mod environment;
mod hosts;
mod journal;
mod path;
mod refusal;
mod request;
mod rules;
mod server;
mod upload_pack;
mod upstream;

pub use config::{CredentialConfig, GatewayConfig};
use healhost_domain::downloads::Entries;
pub use rules::Rules;

use authority::Authority;
use healhost_base::{Context, Result};
use journal::Journal;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

pub const PORT: u16 = 8420;
/// How many requests may hold a body in memory at once.
const MAX_BODIES: usize = 4;

/// The gateway of one VM. Dropping it ends its connections, and its CA's key.
pub struct Gateway {
    shared: Arc<Shared>,
    address: SocketAddr,
    listener: JoinSet<()>,
}

/// What the connections of one VM share.
struct Shared {
    rules: Arc<Rules>,
    authority: Authority,
    journal: Journal,
    bodies: Semaphore,
    closing: Notify,
}

impl Gateway {
    /// Call this inside a Tokio runtime.
    pub fn start(listener: std::net::TcpListener, rules: Arc<Rules>) -> Result<Self> {
        let serving = "serve the package gateway";
        let address = listener.local_addr().context(serving)?;
        listener.set_nonblocking(true).context(serving)?;
        let socket = tokio::net::TcpListener::from_std(listener).context(serving)?;
        let shared = Arc::new(Shared {
            authority: Authority::new()?,
            journal: Journal::new(&rules),
            bodies: Semaphore::new(MAX_BODIES),
            closing: Notify::new(),
            rules,
        });
        let mut listener = JoinSet::new();
        listener.spawn(server::accept(socket, shared.clone()));
        Ok(Self {
            shared,
            address,
            listener,
        })
    }

    /// The CA's certificate, as PEM.
    pub fn certificate(&self) -> String {
        self.shared.authority.certificate()
    }

    /// The variables that lead clients here, if they find the certificate in `ca_file`.
    pub fn env(&self, ca_file: &str) -> Vec<(String, String)> {
        environment::variables(self.address, ca_file, &self.shared.rules.config.env)
    }

    /// What has happened since the last call.
    pub fn take_entries(&self) -> Entries {
        self.shared.journal.take()
    }

    /// Adds what the gateway knows to the account of a command's `failure`.
    pub fn explain(&self, failure: &str) -> String {
        self.shared.journal.explain(failure)
    }

    /// Returns once nothing listens, and every download has ended and has its entry.
    pub async fn close(&mut self) {
        self.shared.closing.notify_one();
        self.listener.join_next().await;
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
