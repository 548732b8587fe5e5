//! flare-dispatch's request for a heal.

use super::limits::within;
use super::{Document, Signal, caps, json};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A dispatch request. Its branch, pull request and actor cannot be verified, so they are not kept.
#[derive(Debug, Clone, PartialEq)]
pub struct Dispatch {
    pub repo: String,
    pub sha: String,
    /// The incident, with the request's signals added after the incident's own.
    pub incident: Document,
}

impl Dispatch {
    /// The only value of `run` that healhost serves.
    pub const RUN: &str = "self-heal-pr";

    /// Senders add fields of their own around the incident, and those are ignored.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(expecting = "a dispatch request")]
        struct Body {
            #[serde(rename = "run")]
            _run: String,
            github: Origin,
            inputs: Inputs,
            #[serde(rename = "trigger")]
            _trigger: Option<IgnoredAny>,
        }
        #[derive(Deserialize)]
        #[serde(expecting = "an object with repo and sha")]
        struct Origin {
            repo: String,
            sha: String,
            installation_id: Option<f64>,
        }
        #[derive(Deserialize)]
        #[serde(expecting = "an object with an incident")]
        struct Inputs {
            incident: Document,
            #[serde(default)]
            signals: Vec<Signal>,
        }
        let Body { github, inputs, .. } = json::parse(bytes)?;
        let mut incident = inputs.incident;
        if github.installation_id.is_some_and(|id| id <= 0.0) {
            return Err("github.installation_id must be positive".to_owned());
        }
        within([
            ("github.repo", Some(&github.repo), caps::NAME),
            ("github.sha", Some(&github.sha), caps::PATH),
        ])?;
        (incident.validate()).map_err(|why| format!("in inputs.incident, {why}"))?;
        Signal::validate_all(&inputs.signals).map_err(|why| format!("in inputs, {why}"))?;
        incident.signals.extend(inputs.signals);
        incident.signals.truncate(caps::SIGNALS);
        Ok(Self {
            repo: github.repo,
            sha: github.sha,
            incident,
        })
    }
}
