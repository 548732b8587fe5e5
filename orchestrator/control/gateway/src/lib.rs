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
mod state;
mod upload_pack;
mod upstream;

pub use config::{CredentialConfig, GatewayConfig};
pub use rules::Rules;

use healhost_base::{Context, Result};
use healhost_domain::downloads::Entries;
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
    /// Call this inside a Tokio runtime.
    pub fn start(listener: std::net::TcpListener, rules: Arc<Rules>) -> Result<Self> {
        let serving = "serve the package gateway";
        let address = listener.local_addr().context(serving)?;
        let socket = healhost_net::listener::adopt(listener).context(serving)?;
        let state = Arc::new(State::new(rules)?);
        let mut listener = JoinSet::new();
        listener.spawn(server::accept(socket, state.clone()));
        Ok(Self {
            state,
            address,
            listener,
        })
    }

    /// The CA's certificate, as PEM.
    pub fn certificate(&self) -> String {
        self.state.authority.certificate()
    }

    /// The variables that lead clients here, if they find the certificate in `ca_file`.
    pub fn env(&self, ca_file: &str) -> Vec<(String, String)> {
        environment::variables(self.address, ca_file, &self.state.rules.config.env)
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
