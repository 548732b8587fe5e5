//! What the reviewer said, and the clauses that an approver reads of it.

use healhost_base::text::one_line;
use healhost_secrets::scrub;
use serde::{Deserialize, Serialize};

const MAX_FINDINGS: usize = 3;
const MAX_FINDING: usize = 300;
/// How far before its verdict the answer's object may start, in opening braces.
const MAX_BRACES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Refuted,
    NotRefuted,
    /// The one finding is then the host's, and says why.
    Missing,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    #[serde(default)]
    pub findings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub model: String,
    pub verdict: Verdict,
    pub findings: Vec<String>,
}

/// The object that ends a reply, if no other verdict comes before it: that could be the reviewer's
/// own, and the last a quotation from the patch.
pub fn read(reply: &str) -> Option<Answer> {
    let thought = reply.trim_start().strip_prefix("<think>");
    let said = thought.map_or(Some(reply), |rest| Some(rest.split_once("</think>")?.1))?;
    let said = said.trim_end().trim_end_matches('`');
    let (before, after) = said.split_once("\"verdict\"")?;
    if after.contains("\"verdict\"") {
        return None;
    }
    let mut starts = before.rmatch_indices('{').take(MAX_BRACES);
    let answer: Answer = starts.find_map(|(at, _)| serde_json::from_str(&said[at..]).ok())?;
    (answer.verdict != Verdict::Missing).then_some(answer)
}

impl Review {
    pub fn new(model: &str, answer: Result<Answer, String>, secrets: &[String]) -> Self {
        let (verdict, findings) = match answer {
            Ok(answer) => (answer.verdict, answer.findings),
            Err(why) => (Verdict::Missing, vec![why]),
        };
        let findings = findings.iter().map(|text| one_line(text, usize::MAX));
        let findings = findings.filter(|text| !text.is_empty()).take(MAX_FINDINGS);
        let findings = findings.map(|text| one_line(&scrub(&text, secrets), MAX_FINDING));
        Self {
            model: model.to_owned(),
            verdict,
            findings: findings.collect(),
        }
    }

    pub fn headline(&self) -> String {
        let model = &self.model;
        match self.verdict {
            Verdict::Refuted => format!("the second opinion of {model} refutes the patch"),
            Verdict::NotRefuted => {
                format!("the second opinion of {model} does not refute the patch")
            }
            Verdict::Missing => {
                format!("{model} gave no second opinion: {}", self.findings.concat())
            }
        }
    }

    /// Why a person must look. Only a verdict in the patch's favour gives no reason.
    pub fn doubt(&self) -> Option<String> {
        match (self.verdict, self.findings.first()) {
            (Verdict::NotRefuted, _) => None,
            (Verdict::Refuted, Some(gravest)) => {
                Some(format!("{}: \"{gravest}\"", self.headline()))
            }
            _ => Some(self.headline()),
        }
    }

    pub fn evidence(&self) -> Vec<String> {
        if self.verdict == Verdict::Missing {
            return Vec::new();
        }
        let quote = |finding| format!("the second opinion says \"{finding}\"");
        let findings = self.findings.iter().map(quote);
        [self.headline()].into_iter().chain(findings).collect()
    }
}
