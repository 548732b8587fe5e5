//! What a heal knows beside its check: the report that asked for it, and earlier heals.

use super::{EXCERPT_CHARS, Heal, Request, Step, Stop};
use healhost_base::logging::ALWAYS;
use healhost_base::{Context, Result, sha256};
use healhost_ci_logs::digest::{Digest, Digester};
use healhost_domain::Outcome;
use healhost_domain::fixer_input::Background;
use healhost_domain::intake::correlation::Correlation;
use healhost_domain::intake::{Class, Document};
use healhost_domain::memory::Memory;
use healhost_ledger::db::Payload;
use serde::{Deserialize, Serialize};

/// A failure that someone reported.
#[derive(Clone)]
pub struct Report {
    pub provenance: Provenance,
    /// Only its class is left, for a patch that is measured again.
    pub document: Document,
    pub correlation: Option<Correlation>,
    /// The check's command is the sender's own.
    pub chose_the_command: bool,
}

/// What the ledger and a proof keep of a report. None of it is the sender's words.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub class: Class,
    /// `dispatch`, `webhook:NAME`, `collector:NAME` or `file`.
    pub source: String,
    pub fingerprint: String,
}

impl Report {
    pub fn bare(provenance: Provenance) -> Self {
        let document = Document {
            class: provenance.class,
            ..Document::default()
        };
        Self {
            provenance,
            document,
            correlation: None,
            chose_the_command: false,
        }
    }
}

/// The failure as the sender's CI saw it, if it sent a log.
pub fn reported_log(document: &Document, secrets: &[String]) -> Option<Digest> {
    let log = document.log();
    (document.class == Class::Ci && !log.trim().is_empty()).then(|| {
        let mut digester = Digester::new(EXCERPT_CHARS).hiding(secrets);
        digester.push(log.as_bytes());
        digester.finish()
    })
}

impl Request {
    /// Why no fixer is to work on its report.
    pub(super) fn objection(&self) -> Option<&'static str> {
        self.remedy.chain()?;
        self.report.as_ref()?.document.why_never_healed()
    }

    /// Whether the check is green on the base, and the patch must bring the test that is not.
    pub fn needs_a_test(&self) -> bool {
        (self.report.as_ref()).is_some_and(|report| report.provenance.class.needs_a_test())
    }
}

impl Heal<'_> {
    pub(super) fn read_report(&self) -> Step<()> {
        let Some(report) = &self.request.report else {
            return Ok(());
        };
        let from = &report.provenance;
        if from.class.needs_a_test() {
            (self.state.ledger).name_failure(self.id, from.class.name(), &from.fingerprint)?;
        }
        let mut detail = format!("of the class {}, from {}", from.class.name(), from.source);
        if self.request.remedy.chain().is_some() {
            let json = serde_json::to_vec(&report.document).context("encode the report")?;
            detail += &format!(", with SHA-256 {}", sha256(&json));
        }
        if let Some(found) = &report.correlation {
            detail += &format!("; confidence {:.2}: {}", found.confidence, found.grounds);
        }
        self.note("report", &detail)?;
        (self.request.objection()).map_or(Ok(()), |why| Err(Stop::new(Outcome::Skipped, why)))
    }

    pub(super) async fn recall(&self) -> Result<Option<Memory>> {
        // For a past failure, another heal could tell of the fix that came later.
        if self.request.remedy.replay().is_some() || self.request.source.past().is_some() {
            return Ok(None);
        }
        let memory = crate::memory::recall(&self.state.ledger, self.id, &self.input.mirror).await?;
        if let Some(headline) = memory.as_ref().map(Memory::headline) {
            tracing::info!(target: ALWAYS, "notice: {headline}");
            if memory.as_ref().is_some_and(|memory| memory.is_regression) {
                (self.state.ledger).note_with(
                    self.id,
                    "memory",
                    &headline,
                    &Payload::Regression,
                )?;
            } else {
                self.note("memory", &headline)?;
            }
        }
        Ok(memory)
    }

    pub(super) fn background<'b>(
        &'b self,
        memory: Option<&'b Memory>,
        queries: Option<&'b str>,
    ) -> Background<'b> {
        let mut background = Background::default();
        if let Some(report) = &self.request.report {
            background.report = Some(&report.document);
            background.fingerprint = &report.provenance.fingerprint;
            background.is_command_foreign = report.chose_the_command;
            background.correlation = report.correlation.as_ref();
        }
        let watched = self.request.watched.as_ref();
        background.pull_request = watched.and_then(|it| it.pull_request.as_deref());
        background.hint = watched.and_then(|it| it.hint.as_deref());
        background.unwanted_patch = watched.and_then(|it| it.unwanted_patch.as_deref());
        background.memory = memory;
        background.queries = queries;
        background.notes = self.request.notes.as_deref();
        background
    }
}
