//! The words of a pull request, of its commits, and of healhost's comment on a red one.
//!
//! Every field of a [`PullRequestDetails`] is hostile, and reaches the output only through `inert`.

mod body;
mod change_id;
mod comment;
mod inert;
mod style;
mod suggestion;

pub use body::{Links, body};
pub use change_id::change_id;
pub use comment::{Activity, COMMENT_MARKER, Comment, CommentContext, FailedCheck};
pub use inert::span;
pub use style::CommitStyle;
pub use suggestion::{Suggestion, suggestions};

use serde::{Deserialize, Serialize};

/// The doubt that is raised for every patch whose fixer also wrote the test that checks it.
pub const OWN_MEASURE: &str =
    "the fixer wrote the regression test that measures its fix, which is experimental";

/// What is known of one commit on a pull request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequestDetails {
    pub heal: String,
    /// The check's name.
    pub check: String,
    pub command: String,
    pub base_branch: String,
    pub base: String,
    pub tree: String,
    pub jobs: Vec<String>,
    /// Linked only if it is under `forge_url`.
    pub run_url: Option<String>,
    pub forge_url: String,
    /// The digest of the red output.
    pub failure: String,
    /// What the fixer did, perhaps in a model's words.
    pub summary: String,
    pub fixer: Option<String>,
    pub confidence: Option<f64>,
    /// Set if the patch is a revert.
    pub culprit: Option<Culprit>,
    pub evidence: Vec<String>,
    pub doubts: Vec<String>,
    /// No check was red until the patch's own test was added. `jobs` then names the source.
    pub is_self_measured: bool,
    /// Why the patch is not verified, if it is not.
    pub unverified: Option<String>,
    pub tokens: u64,
    /// In millionths of a currency unit.
    pub money: u64,
    pub patch_sha256: String,
    pub proof_sha256: Option<String>,
    pub approved_by: Option<String>,
    /// The older base on which the patch was first made.
    pub carried_from: Option<String>,
    /// The patch takes the place of what the pull request had, since a reviewer asked for another.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_revision: bool,
}

/// The commit that turned the check red.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Culprit {
    pub commit: String,
    pub subject: String,
}

/// Under 200 bytes. It never starts with untrusted text, because Gitea keeps the draft state in a
/// title's prefix. There is one entry for each commit, oldest first.
pub fn title(commits: &[PullRequestDetails]) -> String {
    let is_unverified = commits.iter().any(|details| details.unverified.is_some());
    match commits.first() {
        Some(first) => first.subject(is_unverified),
        None => "Fix a failing check".to_owned(),
    }
}

impl PullRequestDetails {
    fn subject(&self, is_unverified: bool) -> String {
        let warning = if is_unverified { "Unverified: " } else { "" };
        let check = span(&self.check, 50);
        match &self.culprit {
            Some(culprit) => {
                let subject = span(&culprit.subject, 80);
                format!("{warning}Revert {subject} to fix {check}")
            }
            None if self.is_self_measured => {
                let source = span(&self.jobs.join(", "), 60);
                format!("{warning}Fix a failure from {source}, with a regression test")
            }
            None => format!("{warning}Fix {check} on {}", span(&self.base_branch, 60)),
        }
    }

    /// A revert may be partial, so this never holds git's own sentence for one.
    pub fn commit_message(&self) -> String {
        let check = span(&self.check, 100);
        let base = inert::id(&self.base);
        let mut paragraphs = vec![self.subject(self.unverified.is_some())];
        paragraphs.push(match &self.unverified {
            None if self.is_self_measured => format!(
                "The fixer wrote the test. With it the check {check} fails on\n{base}, and passes \
                 with the fix."
            ),
            Some(why) if self.is_self_measured => {
                format!("This change is not verified:\n{}", span(why, 300))
            }
            None => format!("The check {check} fails on\n{base} and passes with this change."),
            Some(why) => format!(
                "The check {check} fails on\n{base}, and this change is not verified:\n{}",
                span(why, 300)
            ),
        });
        if let Some(culprit) = &self.culprit {
            let commit = inert::id(&culprit.commit);
            paragraphs.push(format!("It undoes all or part of {commit}."));
        }
        if self.is_revision {
            paragraphs.push("It replaces the earlier patch, as a reviewer asked.".to_owned());
        }
        let summary = inert::lines(&self.summary, 66, 2000);
        if !summary.is_empty() {
            paragraphs.push("The fixer's account:".to_owned());
            paragraphs.push(format!("    {}", summary.join("\n    ")));
        }
        let heal = inert::id(&self.heal);
        let patch = inert::id(&self.patch_sha256);
        let mut trailers = format!("Heal: {heal}\nPatch-SHA256: {patch}\n");
        if let Some(proof) = &self.proof_sha256 {
            trailers += &format!("Proof-SHA256: {}\n", inert::id(proof));
        }
        paragraphs.push(trailers);
        paragraphs.join("\n\n")
    }

    /// For a commit status, which holds at most 140 characters.
    pub fn status_summary(&self) -> String {
        let summary = match &self.unverified {
            Some(why) => format!("Not verified: {}", span(why, 120)),
            None if self.is_self_measured => {
                "The fixer's own test fails on the base and passes with this patch".to_owned()
            }
            None => format!(
                "Verified: {} fails on the base and passes with this patch",
                span(&self.check, 70)
            ),
        };
        // GitHub refuses a description with a four-byte character.
        summary.replace(|character: char| character.len_utf8() == 4, "\u{fffd}")
    }
}
