//! A model provider for tests, on loopback. A closure decides each answer, and the server renders
//! it in the request's dialect, streamed if that was asked for.
//!
//! ```
//! use healhost_scripted_model::{Reply, Server};
//! use serde_json::json;
//!
//! let model = Server::start(|request| match request.turn() {
//!     0 => Reply::call("shell", json!({"command": "make test"})),
//!     _ => Reply::text("Done."),
//! });
//! assert!(model.url().starts_with("http://127.0.0.1:"));
//! ```
#![forbid(unsafe_code)]

mod http;
mod render;
mod reply;
mod request;
mod server;

pub use reply::{Reply, Usage};
pub use request::{Dialect, Request};
pub use server::Server;
