//! Failures that are reported to the host, and not found on a forge: dispatches and alerts.
//!
//! ```text
//! a vendor's payload ─▶ Mapping ─▶ Signal ─┐
//!                a dispatch, or a file ────┴─▶ Document ─▶ fingerprint ─▶ Correlation
//! ```
//!
//! All that a sender says is hostile. The host knows only which source it came from.

mod contract;
pub mod correlation;
mod dispatch;
mod fingerprint;
pub mod json;
mod limits;
pub mod mapping;

pub use contract::{Chapter, CiFailure, Class, Diagnosis, Document, Repro, Signal, SuspectRef};
pub use dispatch::Dispatch;
pub use fingerprint::fingerprint;
pub use limits::caps;
