//! What every program on the host shares: errors, ids and hashes, locked directories, secret
//! files, accounts and their privileges, and text that is safe to show.
//!
//! The root program links this crate, so it stays small and has no network code.
#![forbid(unsafe_code)]

pub mod account;
mod cache;
mod digest;
mod error;
pub mod fs;
pub mod interrupt;
mod locked_dir;
pub mod logging;
mod pause;
pub mod privilege;
pub mod secret_file;
pub mod settings;
mod store;
pub mod systemd;
pub mod text;
pub mod toml_file;

pub use cache::{BASELINES, Shrunk, is_in_use, mark_in_use};
pub use digest::{random_bytes, random_id, random_nonce, sha256, sha256_of_file};
pub use error::{Context, Error, Result};
pub use locked_dir::LockedDir;
pub use pause::pause;
pub use store::{HEADROOM_MIB, Store, VM_CLAIM, require_root};
