//! The forge client, against test servers for GitHub and GitLab, a real Gitea, and a server that
//! misbehaves. A test that goes through `Rig::each` is part of the contract that every forge keeps.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod actions;
mod app;
mod caching;
mod ci;
mod configuration;
mod conversation;
mod deployments;
mod faults;
mod forgejo;
mod gitlab;
mod history;
mod hostile;
mod people;
mod pulls;
mod pushing;
mod rig;
mod script;
mod suggestions;
