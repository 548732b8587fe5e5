//! Context pull: a fixer asks the host for one of the operator's queries.
//!
//! ```text
//! guest ─▶ server ─▶ handler ─▶ parameter ─▶ template ─▶ query ─▶ service
//!                    caps,      types        URL, body   credential  │
//!                    journal, fence ◀─────── reply: scrub, cut ◀─────┘
//! ```
#![forbid(unsafe_code)]

mod config;
mod credential;
mod handler;
mod header;
mod journal;
mod parameter;
mod queries;
mod query;
mod reply;
mod server;
mod template;
#[cfg(test)]
mod tests;

pub use config::ContextConfig;
pub use journal::Entry;
pub use queries::{COMMAND_VARIABLE, Queries};
pub use server::Server;

pub const PORT: u16 = 8421;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
