//! The requests that the listener passes to the watcher once a sender is authenticated, and the
//! watcher's responses. The serialised field names are those of `docs/reference/openapi.json`.

use healhost_domain::intake::{Dispatch, Signal};
use serde::Serialize;
use tokio::sync::oneshot;

/// The watcher drops `respond_to` if it cannot use the inbox. The sender is then told to retry.
pub struct IntakeMessage {
    pub request: IntakeRequest,
    pub respond_to: oneshot::Sender<IntakeResponse>,
}

pub enum IntakeRequest {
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
        /// Empty if the payload held only resolved alerts.
        signals: Vec<Signal>,
    },
    /// The state of the execution, incident or heal with this id.
    State(String),
}

#[derive(Debug)]
pub enum IntakeResponse {
    /// 202.
    Accepted(Accepted),
    /// 200.
    State(Box<HealStatus>),
    /// 404.
    Unknown,
    /// 400, with the error `invalid_target` and this message.
    Refused(String),
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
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

/// Every field is always present, and may be null.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HealStatus {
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
