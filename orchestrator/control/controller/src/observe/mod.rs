//! What an operator sees of a running host.
//!
//! ```text
//! ledger, disks, what serve knows ─▶ Status ─▶ `status`
//!                                       └────▶ Metrics ─▶ `metrics`, and the Exporter
//! a finished heal's Record ─▶ spans ─▶ a collector
//! ```

mod collector;
mod exporter;
mod exposition;
mod metrics;
mod spans;
mod status;
#[cfg(test)]
mod tests;

pub use collector::export_trace;
pub use exporter::Exporter;
pub use exposition::Metrics;
pub use healhost_fleet::{WorkerState, WorkerStatus};
pub use status::{Backlog, FleetStatus, RepoStatus, Status, Time};

const VERSION: &str = env!("CARGO_PKG_VERSION");
