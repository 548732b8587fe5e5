//! The package gateway: the only way out for setup, and for a CI job that is being recorded. It
//! forwards downloads from the hosts that the operator lists, and nothing else.
//!
//! ```text
//! guest ─▶ server ─▶ request ─▶ fetcher ─▶ upstream ─▶ transport ─▶ registry
//!          CONNECT,  method,    git        host, address,              │
//!          TLS       headers    mirrors    credential                  │
//!   ◀───── recording ◀───────── download: count, hash, journal ◀───────┘
//! ```
#![forbid(unsafe_code)]

mod config;
mod credential;
mod download;
mod environment;
mod fetcher;
mod git_mirrors;
mod hosts;
mod journal;
mod path;
mod python_index;
mod recording;
mod refusal;
mod registries;
mod request;
mod rules;
mod server;
mod state;
mod upload_pack;
mod upstream;

pub use config::{CredentialConfig, GatewayConfig};
pub use git_mirrors::GitConfig;
pub use recording::{Recorder, Recordings, Release};
pub use rules::Rules;

use healhost_base::{Context, Result};
use healhost_domain::downloads::Entries;
use healhost_port::Port;
use state::State;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::task::JoinSet;

pub const PORT: u16 = 8420;

/// The gateway of one VM. Dropping it ends its connections, and its CA's key.
pub struct Gateway {
    state: Arc<State>,
    address: SocketAddr,
    listener: JoinSet<()>,
}

impl Gateway {
    /// Call this inside a Tokio runtime. With a `recorder`, every answer goes through that.
    pub fn start(port: Port, rules: Arc<Rules>, recorder: Option<Arc<Recorder>>) -> Result<Self> {
        let address = port.address().context("serve the package gateway")?;
        let state = Arc::new(State::new(rules)?);
        let mut listener = JoinSet::new();
        listener.spawn(server::accept(port, state.clone(), recorder));
        Ok(Self {
            state,
            address,
            listener,
        })
    }

    /// The files that [`Gateway::env`] names, each with its path in a guest.
    pub fn trust_files(&self) -> [(&'static str, Vec<u8>); 2] {
        let authority = &self.state.authority;
        [
            (environment::CA_FILE, authority.certificate().into()),
            (environment::JAVA_STORE, authority.java_store()),
        ]
    }

    /// The variables that lead clients here.
    pub async fn env(&self) -> Vec<(String, String)> {
        environment::variables(self.address, &fetcher::variables(&self.state).await)
    }

    /// What has happened since the last call.
    pub fn take_entries(&self) -> Entries {
        self.state.journal.take()
    }

    /// Adds what the gateway knows to the description of a command's `failure`.
    pub fn explain(&self, failure: &str) -> String {
        self.state.journal.explain(failure)
    }

    /// Returns once nothing listens, and every download has ended and has its entry.
    pub async fn close(&mut self) {
        self.state.closing.notify_one();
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
