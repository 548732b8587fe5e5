//! flare-dispatch's signals/v1 and incident/v1.
//!
//! What their schemas allow is read, and a few optional extras. No extra is written to a pack.

use super::json;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a signal")]
pub struct Signal {
    pub source: String,
    pub title: String,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<f64>,
    /// An extra: the vendor's own name for the group that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_key: Option<String>,
    /// An extra: when the vendor first saw it, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<String>,
    /// An extra: the commit or tag that was running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    #[default]
    Ci,
    Application,
    Demo,
}

/// An incident/v1 document.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "an incident"
)]
pub struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract_version: Option<String>,
    pub incident_id: String,
    pub class: Class,
    pub repo: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect_ref: Option<SuspectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ci_failures: Vec<CiFailure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub demo_chapters: Vec<Chapter>,
    #[serde(default)]
    pub suspect_files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repro: Option<Repro>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a range of commits")]
pub struct SuspectRef {
    pub base: String,
    pub head: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advisory: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a diagnosis"
)]
pub struct Diagnosis {
    pub title: String,
    pub area: String,
    pub diagnosis: String,
    pub suggested_fix: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a CI failure"
)]
pub struct CiFailure {
    pub kind: String,
    pub name: String,
    pub conclusion: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_tail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// A demo's journey that failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a chapter")]
pub struct Chapter {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub narrative: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chapter_start_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chapter_end_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_screenshot_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_runs: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_runs: Option<f64>,
    /// An extra: `assertion`, `timeout`, `infra` or `unparseable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_kind: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a way to reproduce")]
pub struct Repro {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ci => "ci",
            Self::Application => "application",
            Self::Demo => "demo",
        }
    }

    /// No check is red, so the fixer must write the test that is.
    pub fn needs_a_test(self) -> bool {
        self != Self::Ci
    }
}

impl Signal {
    /// Reads signals/v1: an array, which a collector may wrap as `{"signals": …}`.
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>, String> {
        let mut value: serde_json::Value = json::parse(bytes)?;
        if let Some(wrapped) = value.get_mut("signals") {
            value = wrapped.take();
        }
        let signals = Vec::deserialize(value);
        let signals =
            signals.map_err(|why| healhost_base::text::one_line(&why.to_string(), 400))?;
        Self::validate_all(&signals).and(Ok(signals))
    }
}

impl Chapter {
    /// flare-dispatch's own senders report only failed assertions, and leave `failureKind` out.
    pub fn failed_an_assertion(&self) -> bool {
        let kind = self.failure_kind.as_deref();
        kind.is_none_or(|kind| kind == "assertion") && self.failed_runs != Some(0.0)
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let document: Self = json::parse(bytes)?;
        document.validate().and(Ok(document))
    }

    /// The command that its sender says shows the failure.
    pub fn command(&self) -> Option<&str> {
        let own = self.repro.iter().map(|repro| &repro.command);
        let mut commands = own.chain(self.ci_failures.iter().map(|failure| &failure.command));
        commands.find_map(|command| Some(command.as_ref()?.trim()).filter(|it| !it.is_empty()))
    }

    /// The logs of its CI failures.
    pub fn log(&self) -> String {
        let logs = self
            .ci_failures
            .iter()
            .filter_map(|it| it.log_tail.as_deref());
        logs.collect::<Vec<_>>().join("\n")
    }

    /// A short title for the failure, in the sender's words.
    pub fn title(&self) -> &str {
        let chapter = self
            .demo_chapters
            .iter()
            .min_by_key(|it| !it.failed_an_assertion());
        let titles = [
            chapter.map(|chapter| &chapter.name),
            self.signals.first().map(|signal| &signal.title),
            self.diagnosis.as_ref().map(|diagnosis| &diagnosis.title),
            self.ci_failures.first().map(|failure| &failure.name),
        ];
        let mut titles = titles.into_iter().flatten();
        titles
            .find(|it| !it.trim().is_empty())
            .unwrap_or(&self.incident_id)
    }

    pub fn url(&self) -> Option<&str> {
        let signals = self.signals.iter().map(|signal| &signal.url);
        let failures = self.ci_failures.iter().map(|failure| &failure.url);
        let chapters = self.demo_chapters.iter().map(|chapter| &chapter.replay_uri);
        failures
            .chain(signals)
            .chain(chapters)
            .find_map(Option::as_deref)
    }

    /// Drops the second half of each list, but never its only item. Returns whether anything was
    /// dropped.
    pub fn halve(&mut self) -> bool {
        fn halve<T>(items: &mut Vec<T>) -> bool {
            items.drain(items.len().div_ceil(2)..).count() > 0
        }
        self.demo_chapters
            .sort_by_key(|it| !it.failed_an_assertion());
        halve(&mut self.signals)
            | halve(&mut self.ci_failures)
            | halve(&mut self.demo_chapters)
            | halve(&mut self.suspect_files)
    }

    /// A journey that timed out, or whose harness broke, says nothing of the code.
    pub fn why_never_healed(&self) -> Option<&'static str> {
        let has_failed = self.demo_chapters.iter().any(Chapter::failed_an_assertion);
        (self.class == Class::Demo && !has_failed).then_some("no chapter failed an assertion")
    }
}
