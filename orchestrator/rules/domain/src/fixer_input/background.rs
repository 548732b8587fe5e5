//! What a fixer is told beside the check's own output.

use crate::intake::correlation::Correlation;
use crate::intake::{Class, Document};
use crate::memory::Memory;

#[derive(Default)]
#[non_exhaustive]
pub struct Background<'a> {
    /// What a sender reported. All of it is hostile.
    pub report: Option<&'a Document>,
    /// The report's fingerprint.
    pub fingerprint: &'a str,
    /// The check's command is the sender's, and not the operator's.
    pub is_command_foreign: bool,
    pub correlation: Option<&'a Correlation>,
    pub memory: Option<&'a Memory>,
    /// The title and text of the pull request that is red.
    pub pull_request: Option<&'a str>,
    /// What the person who asked for this heal wrote, and the patch that they did not want.
    pub hint: Option<&'a str>,
    pub unwanted_patch: Option<&'a str>,
    /// The commits since the check was last known to pass, each with its message, and their diff.
    pub commits: Option<(&'a str, &'a str)>,
    /// What earlier fixers of this heal learned of the cause, as clauses.
    pub findings: &'a [String],
    /// What an earlier fixer did, if its work is already committed in the checkout.
    pub foundation: Option<&'a str>,
    /// The operator's notes on the repository.
    pub notes: Option<&'a str>,
    /// What the fixer may ask the host for, and how.
    pub queries: Option<&'a str>,
}

impl Background<'_> {
    pub(super) fn class(&self) -> Class {
        self.report.map_or(Class::Ci, |report| report.class)
    }

    /// The sender's own diagnosis of the failure.
    pub(super) fn advice(&self) -> Option<String> {
        let report = self.report?;
        let diagnosis = (report.diagnosis.iter())
            .flat_map(|it| [&it.title, &it.area, &it.diagnosis, &it.suggested_fix]);
        let note = report.repro.iter().flat_map(|repro| &repro.note);
        let parts: Vec<_> = diagnosis.chain(note).map(|part| part.trim()).collect();
        Some(parts.join("\n").trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Each failed chapter and each signal, as text.
    pub(super) fn symptoms(&self) -> Vec<String> {
        let chapters = self.report.iter().flat_map(|report| &report.demo_chapters);
        let chapters = chapters.filter(|it| it.failed_an_assertion()).map(|it| {
            let narrative = it.narrative.as_deref().unwrap_or_default();
            format!("The chapter \"{}\" failed.\n{narrative}", it.name)
        });
        let signals = self.report.iter().flat_map(|report| &report.signals);
        let signals = signals.map(|signal| format!("{}\n{}", signal.title, signal.detail));
        chapters.chain(signals).collect()
    }
}
