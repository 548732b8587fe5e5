//! Running as two services: this program with the keys, and the sandbox with the privileges.
//!
//! ```text
//! operator ─control─▶ serve ─▶ workers ─socket─▶ sandbox-service ─▶ jailer ─▶ Firecracker
//!                     the account, with the keys  root, with no key           a uid each
//! ```

mod account;
pub mod control;
mod frozen;
mod live;
pub mod privilege;
mod room;
mod sandbox;
mod serve;
mod startable;
mod systemd;
pub mod worker;

pub use account::{Account, caller};
pub use frozen::{Frozen, Reading};
pub use live::{Live, Poll, SERVE};
pub use room::{Volume, memory_mib, reserve, shortage, slot_name};
pub use sandbox::{driver, run_sandbox, sandbox, shrink};
pub use serve::serve;
pub use startable::out_of_reach;
