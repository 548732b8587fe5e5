//! The typed part of an event. Programs read this; the event's `detail` is only for people.

use super::rows::{self, digest_of};
use super::signed::SignedRecords;
use super::{Fallible, Writer};
use crate::format::{EVENT_TYPE, Event};
use healhost_domain::watch::{Offer, OfferChange, OfferState};
use rusqlite::{Connection, Params};
use serde::{Deserialize, Serialize};

/// Stored as JSON, and covered by the event's signature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Payload {
    FixerStarted {
        fixer: String,
    },
    /// A patch goes to the gate. `summary` is its fixer's account of it.
    PatchProposed {
        summary: Option<String>,
    },
    /// The heal's failure had been fixed, and is back.
    Regression,
    /// About the offer of the event's heal.
    Offer(OfferChange),
    /// An empty `repo` stands for all.
    Paused {
        repo: String,
        clause: String,
    },
    Resumed {
        repo: String,
    },
}

pub(super) struct TypedEvent {
    pub seq: i64,
    pub heal: Option<String>,
    pub at: String,
    /// The state that it enters, or else its kind.
    pub name: String,
    pub detail: String,
    pub payload: Option<Payload>,
}

/// The events that meet an SQL condition, oldest first.
pub(super) fn events(
    connection: &Connection,
    condition: &str,
    keys: impl Params,
) -> rusqlite::Result<Vec<TypedEvent>> {
    let query = format!(
        "SELECT seq, heal, at, iif(kind = 'state', state, kind), detail, \
                coalesce(events.payload, migrated.payload) \
         FROM events LEFT JOIN migrated_payloads AS migrated USING (seq) \
         WHERE {condition} ORDER BY seq"
    );
    rows::select(connection, &query, keys, |row| {
        let (seq, heal, at, name, detail, json): (_, _, _, _, _, Option<String>) =
            row.try_into()?;
        Ok(TypedEvent {
            seq,
            heal,
            at,
            name,
            detail,
            payload: json.and_then(|json| serde_json::from_str(&json).ok()),
        })
    })
}

/// The digest of what the upgrade derived from old events, which no event or seal covers.
pub(super) fn migrated_digest(connection: &Connection) -> Fallible<String> {
    let payloads = "SELECT * FROM migrated_payloads ORDER BY seq";
    let attempts = "SELECT * FROM attempts WHERE is_migrated ORDER BY heal, number";
    digest_of(connection, &[payloads, attempts])
}

/// Fails unless the last change of the offer's state is a signed approval of its patch, by the
/// people whom the offer names. An offer that is published directly names nobody.
pub(super) fn require_approval(
    writer: &Writer,
    records: &SignedRecords,
    offer: &Offer,
) -> Fallible<()> {
    let approval = OfferChange {
        state: Some(OfferState::Approved),
        decision: offer.approval(),
        ..OfferChange::default()
    };
    let changes_state = |event: &&TypedEvent| match &event.payload {
        Some(Payload::Offer(change)) => change.state.is_some(),
        _ => false,
    };
    let events = events(writer, "heal = ? AND kind = 'offer'", [&offer.id])?;
    match events.iter().rfind(changes_state) {
        Some(last)
            if last.payload == Some(Payload::Offer(approval))
                && is_signed(writer, records, last.seq)? =>
        {
            Ok(())
        }
        _ => Err(format!(
            "the audit trail has no signed approval of the patch of heal {}",
            offer.id
        )
        .into()),
    }
}

/// Whether the host signed the event `seq`, with its payload.
fn is_signed(writer: &Writer, records: &SignedRecords, seq: i64) -> Fallible<bool> {
    let mut is_signed = false;
    let query = "SELECT * FROM events WHERE seq = ?";
    rows::each(writer, query, [seq], |columns| {
        let event = Event(columns);
        if event.text("payload").is_none() {
            records.check_migrated()?;
        }
        let hash = event.hash();
        let checked = (records.keys).check_exactly(EVENT_TYPE, hash.as_bytes(), &event.signature());
        is_signed = checked.is_ok();
        Ok(())
    })?;
    Ok(is_signed)
}
