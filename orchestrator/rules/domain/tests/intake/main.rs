//! What senders say, and what a fixer hears of it.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod contract;
mod fingerprints;
mod packs;

use healhost_domain::intake::Document;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn seeded(cases: u32) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(cases)
    }
}

/// Every field, each string at its cap and made of `fill`, and `items` in each list.
fn fullest(fill: &str, items: usize) -> Value {
    let text = |cap: usize| fill.chars().cycle().take(cap).collect::<String>();
    let list = |item: Value, cap: usize| vec![item; items.min(cap)];
    json!({
        "contractVersion": "v1", "incidentId": text(200), "class": "demo", "repo": text(200),
        "suspectRef": {"base": text(400), "head": text(400), "confidence": 7, "advisory": false},
        "diagnosis": {
            "title": text(2000), "area": text(2000), "diagnosis": text(2000), "suggestedFix": text(2000),
        },
        "signals": list(json!({
            "source": text(120), "title": text(200), "detail": text(2000), "url": text(1000), "count": -0.5,
        }), 50),
        "ciFailures": list(json!({
            "kind": "pages", "name": text(2000), "conclusion": text(200), "command": text(2000),
            "logTail": text(4000), "url": text(1000),
        }), 20),
        "demoChapters": list(json!({
            "name": text(200), "narrative": text(4000), "chapterStartMs": 1.5, "chapterEndMs": 2,
            "replayUri": text(1000), "keyScreenshotUri": text(1000), "failedRuns": 2, "totalRuns": 3,
        }), 20),
        "suspectFiles": list(json!(text(400)), 50),
        "repro": {"kind": "none", "command": text(2000), "note": text(2000)},
    })
}

/// The pointer and the text of each string in `value`.
fn strings(value: &Value, at: String) -> Vec<(String, &str)> {
    match value {
        Value::String(text) => vec![(at, text)],
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(place, item)| strings(item, format!("{at}/{place}")))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(name, field)| strings(field, format!("{at}/{name}")))
            .collect(),
        _ => Vec::new(),
    }
}

fn read(value: &Value) -> Result<Document, String> {
    Document::parse(value.to_string().as_bytes())
}
