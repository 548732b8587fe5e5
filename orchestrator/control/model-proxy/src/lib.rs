//! The model proxy: a fixer's only way to a model. It holds the key and keeps the budget.
//!
//! ```text
//! guest ─▶ server ─▶ request ─▶ call ─▶ account ─▶ transport ─▶ provider
//!          token,    allowlist, pace,   reserve                    │
//!          route     bound      retry   settle ◀─── reply, stream ◀┘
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
mod json;
mod lookup;
mod report;
mod request;
mod role;
mod server;
mod sse;
mod stream;
mod throttle;
mod usage;

pub use ask::ask;
pub use backend::Backend;
pub use config::{Api, BudgetConfig, CapField, ModelConfig, PriceConfig};
pub use dialect::Dialect;
pub use report::{Report, Trouble};
pub use role::ModelRole;

use account::Account;
use healhost_base::{Context, Result};
use healhost_ledger::db::spend::Spend;
use healhost_protocol::layout::GATEWAY;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::task::JoinSet;

pub const PORT: u16 = 8419;

/// What a whole heal may spend, across its fix steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowance {
    pub tokens: u64,
    pub requests: u32,
}

impl Allowance {
    /// Unless the operator sets another, or a fixer is a preset.
    pub const USUAL: Self = Self {
        tokens: 200_000,
        requests: 64,
    };

    pub fn or_as_set(self, budget: &BudgetConfig) -> Self {
        Self {
            tokens: budget.tokens.unwrap_or(self.tokens),
            requests: budget.requests.unwrap_or(self.requests),
        }
    }
}

/// The proxy of one fix step. Dropping it ends the token, the connections and the calls in flight.
pub struct Proxy {
    step: Arc<Step>,
    _listener: JoinSet<()>,
}

/// What the connections of one fix step share.
struct Step {
    backend: Arc<Backend>,
    heal: String,
    token: String,
    /// Aborted tasks run on until they next wait, so they check this too.
    is_over: AtomicBool,
    account: Account,
    pace: call::Pace,
    throttle: throttle::Throttle,
    report: report::Recorder,
}

impl Proxy {
    /// The heal must be in the ledger of `state_root`. Call this inside a Tokio runtime.
    pub fn start(
        listener: std::net::TcpListener,
        backend: Arc<Backend>,
        state_root: &Path,
        heal_id: &str,
        allowance: Allowance,
    ) -> Result<Self> {
        listener
            .set_nonblocking(true)
            .context("serve the model proxy")?;
        let listener =
            tokio::net::TcpListener::from_std(listener).context("serve the model proxy")?;
        let step = Arc::new(Step::open(backend, state_root, heal_id, allowance)?);
        let mut _listener = JoinSet::new();
        _listener.spawn(server::accept(listener, step.clone()));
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
        self.step.is_over.store(true, Ordering::SeqCst);
    }
}

impl Step {
    fn open(
        backend: Arc<Backend>,
        state_root: &Path,
        heal_id: &str,
        allowance: Allowance,
    ) -> Result<Self> {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random).context("draw the model proxy's token")?;
        let spend = Spend::attach(state_root, backend.terms(heal_id, allowance))?;
        Ok(Self {
            heal: heal_id.to_owned(),
            token: format!("heal-{}", hex::encode(random)),
            is_over: AtomicBool::new(false),
            account: Account::open(spend)?,
            pace: call::Pace::new(backend.budget.requests_per_minute),
            throttle: throttle::Throttle::new(),
            report: report::Recorder::default(),
            backend,
        })
    }

    fn is_live(&self) -> bool {
        !self.is_over.load(Ordering::SeqCst)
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
