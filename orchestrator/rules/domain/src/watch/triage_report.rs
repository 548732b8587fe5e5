//! A day's triage report, on its way to a draft pull request.
//!
//! ```text
//! awaiting ⇄ approved ─▶ pushed ─▶ open ─▶ closed
//!    └──────────┴─▶ declined, superseded, failed
//! ```
//!
//! The report is the description, and the one commit is empty. So an update runs no CI, and no
//! stranger's words enter the repository.

use super::{MEMORY_SECS, OfferState, RepoState};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriageReport {
    pub id: String,
    /// In UTC, as `2031-05-17`.
    pub day: String,
    pub state: OfferState,
    pub reason: String,
    pub changed_at: i64,
    pub decided_by: Option<String>,
    /// The commit's id and object, which are stored before it is pushed.
    pub commit: Option<(String, String)>,
    pub pull: Option<(u64, String)>,
    /// That of the description which the forge has.
    pub body_sha256: String,
}

impl TriageReport {
    /// No heal's id starts so.
    pub const PREFIX: &str = "triage-";
}

impl RepoState {
    pub fn triage_report(&self, day: &str) -> Option<&TriageReport> {
        self.poll.triage_reports.iter().find(|one| one.day == day)
    }

    pub fn triage_report_mut(&mut self, day: &str) -> Result<&mut TriageReport, String> {
        let report = self
            .poll
            .triage_reports
            .iter_mut()
            .find(|one| one.day == day);
        report.ok_or_else(|| format!("there is no triage report of {day}"))
    }

    /// Makes sure that `day` has one. Those of other days that were not pushed are withdrawn.
    pub fn post_triage_report(&mut self, day: &str, is_direct: bool) {
        let since = self.now - MEMORY_SECS;
        (self.poll.triage_reports).retain(|one| one.changed_at > since);
        if let Some(report) = self.triage_report(day) {
            let is_unasked = report.decided_by.is_none() && report.commit.is_none();
            if report.state == OfferState::Approved && is_unasked && !is_direct {
                self.await_decision(day);
            }
            return;
        }
        for other in self.poll.triage_reports.clone() {
            drop(self.move_triage_report(&other.day, OfferState::Superseded, "its day is over"));
        }
        let digest = Sha256::digest(format!("{}\0{day}", self.repo));
        self.poll.triage_reports.push(TriageReport {
            id: format!("{}{}", TriageReport::PREFIX, hex::encode(&digest[..4])),
            day: day.to_owned(),
            changed_at: self.now,
            ..TriageReport::default()
        });
        if is_direct {
            let why = "the repository is published to directly";
            drop(self.move_triage_report(day, OfferState::Approved, why));
        } else {
            self.await_decision(day)
        }
    }

    pub fn move_triage_report(
        &mut self,
        day: &str,
        next: OfferState,
        why: &str,
    ) -> Result<(), String> {
        let now = self.now;
        let report = self.triage_report_mut(day)?;
        if !report.state.may_become(next) {
            let state = report.state.name();
            let next = next.name();
            return Err(format!(
                "the triage report of {day} is {state}, and cannot become {next}"
            ));
        }
        (report.state, report.reason, report.changed_at) = (next, why.to_owned(), now);
        let detail = format!("the triage report of {day} is {}: {why}", next.name());
        self.record("incident", None, detail);
        if next == OfferState::Failed {
            self.notify(
                "publishing-failed",
                None,
                &format!("the triage report: {why}"),
            );
        }
        Ok(())
    }

    /// A person's answer holds for the day's updates too.
    pub fn decide_triage_report(
        &mut self,
        day: &str,
        is_approved: bool,
        who: &str,
        note: Option<&str>,
    ) -> Result<(), String> {
        let report = self.triage_report_mut(day)?;
        if !is_approved && report.commit.is_some() && report.state != OfferState::Failed {
            return Err(format!(
                "the triage report of {day} is pushed; close its pull request"
            ));
        }
        let next = if is_approved {
            OfferState::Approved
        } else {
            OfferState::Declined
        };
        let note = note.map(|note| format!(": {note}")).unwrap_or_default();
        self.move_triage_report(day, next, &format!("by {who}{note}"))?;
        self.triage_report_mut(day)?.decided_by = Some(who.to_owned());
        Ok(())
    }

    fn await_decision(&mut self, day: &str) {
        let Ok(report) = self.triage_report_mut(day) else {
            return;
        };
        let reason = format!(
            "the triage report of {day} needs `healhost approve {}`",
            report.id
        );
        (report.state, report.reason) = (OfferState::Awaiting, reason.clone());
        self.record("incident", None, reason.clone());
        self.notify("approval-needed", None, &reason);
    }
}
