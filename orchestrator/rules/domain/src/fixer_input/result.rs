//! A fixer's agent/v1 result. It is untrusted, so it can send a fix to a person but never approve
//! one.

use healhost_secrets::{scrub, scrubbed_line};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A fix with a lower stated confidence goes to a person.
const MIN_CONFIDENCE: f64 = 0.7;
const MAX_SUMMARY: usize = 400;
const MAX_RISKS: usize = 5;
const MAX_RISK: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Patched,
    NoFix,
    NeedsHuman,
}

/// The lists of files and the count of tokens are left out: the host measures those itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FixerResult {
    pub outcome: Option<Verdict>,
    pub summary: Option<String>,
    pub confidence: Option<f64>,
    pub iterations: Option<u64>,
    /// The commit that `revert` found. No other fixer can name one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub culprit: Option<String>,
    /// Why `revert` wants a person to judge its patch. No other fixer can set this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversal_doubt: Option<String>,
    /// What the fixer thinks that its change could break. These are shown, and do not affect the
    /// verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
}

impl FixerResult {
    /// Reads a JSON object. The contract has no schema, so each invalid field is dropped alone.
    /// Refusing the whole object could lose a doubt that another field states.
    pub fn parse(json: &[u8], secrets: &[String]) -> Option<Self> {
        let json = crate::intake::json::to_utf8(json);
        let fields: Value = serde_json::from_slice(&json)
            .ok()
            .filter(Value::is_object)?;
        let summary = fields["summary"].as_str().filter(|s| !s.trim().is_empty());
        let confidence = &fields["confidence"];
        let spelled = || confidence.as_str()?.trim().parse().ok();
        Some(Self {
            outcome: Verdict::deserialize(&fields["outcome"]).ok(),
            summary: summary.map(|text| scrubbed_line(text, MAX_SUMMARY, secrets)),
            confidence: (confidence.as_f64().or_else(spelled))
                .filter(|share| (0.0..=1.0).contains(share)),
            iterations: fields["iterations"].as_u64(),
            culprit: None,
            reversal_doubt: None,
            risks: Self::risks_in(&fields["risks"], secrets),
        })
    }

    /// Reads a list of strings, or one string with a risk on each line.
    fn risks_in(value: &Value, secrets: &[String]) -> Vec<String> {
        // A secret may span lines, so it is removed before the lines are split.
        let whole = scrub(value.as_str().unwrap_or_default(), secrets);
        let listed = value.as_array().into_iter().flatten();
        let risks = listed.filter_map(Value::as_str).chain(whole.lines());
        risks
            .map(|risk| scrubbed_line(risk.trim().trim_start_matches("- "), MAX_RISK, secrets))
            .filter(|risk| !risk.is_empty())
            .take(MAX_RISKS)
            .collect()
    }

    /// Why a person must look, even at a verified patch.
    pub fn doubt(&self) -> Option<String> {
        if self.reversal_doubt.is_some() {
            return self.reversal_doubt.clone();
        }
        if self.outcome == Some(Verdict::NeedsHuman) {
            return Some("the fixer asks for a person".to_owned());
        }
        let low = self.confidence.filter(|share| *share < MIN_CONFIDENCE)?;
        Some(format!(
            "the fixer's confidence of {low} is below {MIN_CONFIDENCE}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn risks_are_bounded_and_scrubbed_and_hold_nothing_back() {
        let long = format!("{} planted-secret", "x".repeat(MAX_RISK - 10));
        let risks = json!({"risks": [" a\nb ", 7, "", long, "c", "d", "e", "f"]}).to_string();
        let claim = FixerResult::parse(risks.as_bytes(), &["planted-secret".to_owned()]).unwrap();
        assert_eq!((claim.risks.len(), &*claim.risks[0]), (MAX_RISKS, "a b"));
        assert!(claim.risks[1].ends_with("x [redacte…"), "{claim:?}");
        assert_eq!(claim.doubt(), None);
    }

    #[test]
    fn a_reversals_doubt_is_stored_but_no_result_file_can_word_one() {
        let json = r#"{"reversal_doubt": "the test is wrong"}"#;
        let stored: FixerResult = serde_json::from_str(json).unwrap();
        assert_eq!(stored.doubt().as_deref(), Some("the test is wrong"));
        assert_eq!(
            FixerResult::parse(json.as_bytes(), &[]).unwrap().doubt(),
            None
        );
    }

    #[test]
    fn a_claim_with_no_risks_is_stored_as_it_always_was() {
        let stored = r#"{"outcome":"patched","summary":"s","confidence":null,"iterations":1}"#;
        let claim: FixerResult = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&claim).unwrap(), stored);
    }
}
