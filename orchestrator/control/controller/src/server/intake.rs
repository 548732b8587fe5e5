//! What the listener hands on once it believes a sender, and what it hears back.

use healhost_domain::intake::{Dispatch, Signal};
use serde::Serialize;
use tokio::sync::oneshot;

/// If `answer` is dropped, the host could not store or read it, and the sender should try again.
pub struct Letter {
    pub ask: Ask,
    pub answer: oneshot::Sender<Told>,
}

pub enum Ask {
    Dispatch {
        dispatch: Box<Dispatch>,
        /// The `Idempotency-Key`, if there was one.
        key: Option<String>,
    },
    Signals {
        /// The name of a `[[source]]`.
        source: String,
        /// The sender's id for the delivery, or else the body's SHA-256.
        delivery: String,
        /// None, if the payload told only of what has been resolved.
        signals: Vec<Signal>,
    },
    /// The state of the execution, incident or heal with this id.
    State(String),
}

#[derive(Debug)]
pub enum Told {
    /// 202.
    Taken(Taken),
    /// 200.
    State(Box<Standing>),
    /// 404.
    Unknown,
    /// 400, with the error `invalid_target` and this message.
    Refused(String),
}

/// Senders depend on these field names.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    pub execution_id: String,
    /// `cooldown`, `rate-limit` or `not-healable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_sec: Option<u64>,
    /// Why it is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many of an alert's signals were over a cap, and only counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<u32>,
}

/// Senders depend on these field names. Each is always there, and may be null.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// The id that was asked for.
    pub id: String,
    pub repo: Option<String>,
    /// `received`, `triage`, `waiting`, `running` or `done`.
    pub state: &'static str,
    pub reason: Option<String>,
    pub incident: Option<String>,
    pub heal: Option<String>,
    pub outcome: Option<&'static str>,
    /// The state of its patch, as `healhost offers` has it.
    pub offer: Option<&'static str>,
    pub pull_url: Option<String>,
}
