//! Derives payloads from the sentences in which format 7 recorded its events.

use crate::db::payload::Payload;
use crate::db::{Fallible, rows};
use healhost_domain::watch::{Decision, OfferChange, OfferState};
use rusqlite::Connection;

pub fn add_payloads(connection: &Connection) -> Fallible<()> {
    let query = "SELECT seq, iif(kind = 'state', state, kind) AS name, detail FROM events \
                 WHERE payload IS NULL \
                 AND name IN ('fix', 'gate', 'memory', 'offer', 'pause', 'restore')";
    let events: Vec<(i64, String, String)> =
        rows::select(connection, query, [], |row| row.try_into())?;
    let mut insert = connection.prepare("INSERT INTO migrated_payloads VALUES (?, ?)")?;
    for (seq, name, detail) in events {
        if let Some(payload) = parse(&name, &detail) {
            insert.execute((seq, serde_json::to_string(&payload)?))?;
        }
    }
    Ok(())
}

/// `name` is the state that the event enters, or else its kind.
fn parse(name: &str, detail: &str) -> Option<Payload> {
    match name {
        "fix" => {
            let fixer = detail.strip_prefix("running the fixer ").unwrap_or(detail);
            let fixer = fixer.to_owned();
            Some(Payload::FixerStarted { fixer })
        }
        "gate" => Some(Payload::PatchProposed {
            summary: (!detail.starts_with("ran the fixer ")).then(|| detail.to_owned()),
        }),
        "memory" => (detail.starts_with("a regression")).then_some(Payload::Regression),
        "offer" => {
            let (_repo, sentence) = detail.split_once(": ")?;
            let change = offer_change(sentence);
            (change != OfferChange::default()).then_some(Payload::Offer(change))
        }
        _ => pause(detail),
    }
}

fn offer_change(sentence: &str) -> OfferChange {
    let (state, reason) = sentence.split_once(": ").unwrap_or(("", sentence));
    let state: Option<OfferState> = serde_json::from_value(state.into()).ok();
    let is_decided = matches!(state, Some(OfferState::Approved | OfferState::Declined));
    OfferChange {
        state,
        decision: decision(reason).filter(|_| is_decided),
        ci_passed: reason.starts_with("CI has since passed"),
        measured_by: measuring_heal(reason).map(str::to_owned),
        commit: None,
    }
}

fn decision(reason: &str) -> Option<Decision> {
    let (by, rest) = (reason.strip_prefix("by ")?).split_once(", for the patch with SHA-256 ")?;
    Some(Decision {
        ids: Vec::new(),
        by: by.to_owned(),
        patch_sha256: rest.split(':').next()?.to_owned(),
    })
}

fn measuring_heal(reason: &str) -> Option<&str> {
    let rest = match reason.strip_prefix("the base moved to ") {
        Some(rest) => rest.split_once(", where heal ")?.1,
        None => reason.strip_prefix("heal ")?,
    };
    rest.split(' ').next()
}

fn pause(detail: &str) -> Option<Payload> {
    let (repo, clause) = detail.strip_prefix("host: ")?.split_once(' ')?;
    let repo = if repo == "all" { "" } else { repo }.to_owned();
    if clause.starts_with("paused") {
        let clause = clause.to_owned();
        return Some(Payload::Paused { repo, clause });
    }
    (clause.starts_with("resumed")).then_some(Payload::Resumed { repo })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    #[test]
    fn each_sentence_of_format_7_gives_its_payload() {
        let offer = |mut fields: Value| {
            fields["type"] = "offer".into();
            fields
        };
        for (name, detail, expected) in [
            (
                "fix",
                "running the fixer a b",
                json!({"type": "fixer-started", "fixer": "a b"}),
            ),
            (
                "gate",
                "ran the fixer x",
                json!({"type": "patch-proposed", "summary": null}),
            ),
            (
                "gate",
                "reversed 1",
                json!({"type": "patch-proposed", "summary": "reversed 1"}),
            ),
            ("memory", "a regression: x", json!({"type": "regression"})),
            ("memory", "seen once before", Value::Null),
            ("offer", "a/b: pushing 1 to healhost/x in a/b", Value::Null),
            (
                "offer",
                "a/b: heal h carried it to 1",
                offer(json!({"measured_by": "h"})),
            ),
            (
                "offer",
                "a/b: conflict: the base moved to 1, where heal h found: x",
                offer(json!({"state": "conflict", "measured_by": "h"})),
            ),
            (
                "offer",
                "a/b: superseded: CI has since passed on the branch",
                offer(json!({"state": "superseded", "ci_passed": true})),
            ),
            (
                "pause",
                "host: a/b resumed by x",
                json!({"type": "resumed", "repo": "a/b"}),
            ),
            (
                "restore",
                "host: all paused",
                json!({"type": "paused", "repo": "", "clause": "paused"}),
            ),
        ] {
            assert_eq!(json!(parse(name, detail)), expected, "{detail}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_persons_note_cannot_change_what_was_approved(
            note in "(: |heal x |CI has since passed|, for the patch with SHA-256 f|\\PC){0,9}",
        ) {
            let sentence = format!("approved: by root (uid 0), for the patch with SHA-256 ab: {note}");
            let expected = json!({
                "state": "approved", "decision": {"by": "root (uid 0)", "patch_sha256": "ab"},
            });
            prop_assert_eq!(json!(offer_change(&sentence)), expected);
        }
    }
}
