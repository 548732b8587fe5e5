//! The model proxy: a fixer's only way to a model. It holds the key and keeps the budget.
//!
//! ```text
//! guest ─▶ server ─▶ request ─▶ call ─▶ account ─▶ transport ─▶ provider
//!          token,    allowlist, rate,   reserve                    │
//!          route     bound      retry   settle ◀─── usage, stream ◀┘
//! ```
#![forbid(unsafe_code)]

mod account;
mod ask;
mod backend;
mod bedrock;
mod call;
mod config;
mod credentials;
mod dialect;
mod failure;
mod flare;
mod headers;
mod hosts;
mod json;
mod lookup;
mod report;
mod request;
mod retry;
mod role;
mod server;
mod sse;
mod step;
mod stream;
mod throttle;
mod usage;

pub use ask::ask;
pub use backend::Backend;
pub use config::{Allowance, Api, BudgetConfig, CapField, Effort, ModelConfig, PriceConfig};
pub use credentials::KEY_VARIABLES;
pub use dialect::Dialect;
pub use report::{FailureCause, Report};
pub use role::ModelRole;

use healhost_base::Result;
use healhost_port::Port;
use healhost_protocol::layout::GATEWAY;
use std::path::Path;
use std::sync::Arc;
use step::Step;
use tokio::task::JoinSet;

pub const PORT: u16 = 8419;

/// The proxy of one fix step. Dropping it ends the token, the connections and the calls in flight.
pub struct Proxy {
    step: Arc<Step>,
    _listener: JoinSet<()>,
}

impl Proxy {
    /// The heal must be in the ledger of `state_root`. Call this inside a Tokio runtime.
    pub fn start(
        port: Port,
        backend: Arc<Backend>,
        state_root: &Path,
        heal_id: &str,
        allowance: Allowance,
    ) -> Result<Self> {
        let step = Arc::new(Step::open(backend, state_root, heal_id, allowance)?);
        let _listener = server::spawn(port, step.clone());
        Ok(Self { step, _listener })
    }

    pub fn token(&self) -> &str {
        &self.step.token
    }

    /// The variables that lead a guest's clients here.
    pub fn env(&self) -> Vec<(String, String)> {
        let Step {
            backend,
            heal,
            token,
            ..
        } = &*self.step;
        let origin = format!("http://{GATEWAY}:{PORT}");
        let variables = [
            ("OPENAI_BASE_URL", format!("{origin}/v1")),
            ("OPENAI_API_KEY", token.clone()),
            ("ANTHROPIC_BASE_URL", origin.clone()),
            ("ANTHROPIC_AUTH_TOKEN", token.clone()),
            ("FLARE_MODEL_PROXY", origin + &flare::path(heal)),
            ("FLARE_AGENT_TOKEN", token.clone()),
            ("HEALHOST_MODEL_API", backend.dialect().name().to_owned()),
            ("HEALHOST_MODEL", backend.model().to_owned()),
            (
                "HEALHOST_MODEL_MAX_OUTPUT",
                backend.max_output().to_string(),
            ),
        ];
        variables
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    }

    pub fn report(&self) -> Report {
        self.step.report.snapshot()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.step.end();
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
