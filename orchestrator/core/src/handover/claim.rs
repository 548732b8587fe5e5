//! A fixer's agent/v1 result. It is untrusted, and can only ever hold a fix back.

use crate::secrets::scrub;
use crate::text::one_line;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A fix that its maker trusts less than this goes to a person.
const LEAST_CONFIDENCE: f64 = 0.7;
const LONGEST_SUMMARY: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Patched,
    NoFix,
    NeedsHuman,
}

/// The lists of files and the count of tokens are left out: the host measures those itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub outcome: Option<Verdict>,
    pub summary: Option<String>,
    pub confidence: Option<f64>,
    pub iterations: Option<u64>,
    /// The commit that `revert` found. No other fixer can name one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub culprit: Option<String>,
}

impl Claim {
    /// Reads a JSON object. The contract has no schema, so a field that makes no sense is dropped
    /// alone, and cannot take a doubt in another with it.
    pub fn parse(json: &[u8], secrets: &[String]) -> Option<Self> {
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        let fields: Value = serde_json::from_slice(json).ok().filter(Value::is_object)?;
        let summary = fields["summary"].as_str().filter(|s| !s.trim().is_empty());
        let confidence = &fields["confidence"];
        let spelled = || confidence.as_str()?.trim().parse().ok();
        Some(Self {
            outcome: Verdict::deserialize(&fields["outcome"]).ok(),
            summary: summary.map(|text| {
                let text = scrub(&one_line(text, usize::MAX), secrets);
                one_line(&text, LONGEST_SUMMARY)
            }),
            confidence: (confidence.as_f64().or_else(spelled))
                .filter(|share| (0.0..=1.0).contains(share)),
            iterations: fields["iterations"].as_u64(),
            culprit: None,
        })
    }

    /// Why a person must look, even at a verified patch.
    pub fn doubt(&self) -> Option<String> {
        if self.outcome == Some(Verdict::NeedsHuman) {
            return Some("the fixer asks for a person".to_owned());
        }
        let low = self.confidence.filter(|share| *share < LEAST_CONFIDENCE)?;
        Some(format!(
            "the fixer's confidence of {low} is below {LEAST_CONFIDENCE}"
        ))
    }
}
