//! The `attempts` table: what each fixer tried in a heal, and what that cost.

use super::Spend;
use crate::db::payload::{self, Payload, TypedEvent};
use crate::db::rows;
use healhost_domain::fixer_input::FixerResult;
use healhost_domain::memory::Attempt;
use rusqlite::{Connection, params};
use serde::Deserialize;

#[derive(Default)]
pub struct AttemptRow {
    pub attempt: Attempt,
    pub passed_gate: bool,
    /// The patch that it kept, relative to the state directory.
    pub patch: Option<String>,
    /// Another heal made that patch.
    pub is_carried: bool,
    pub spend: Spend,
}

/// The part of a `candidate` event's JSON that is needed here.
#[derive(Deserialize)]
struct Candidate {
    file: String,
    origin: Origin,
}

#[derive(Deserialize)]
struct Origin {
    fixer: Option<String>,
    claim: Option<FixerResult>,
}

/// A time in which a fixer ran, and the index of its attempt.
struct Turn {
    attempt: usize,
    from: String,
    until: Option<String>,
}

/// Oldest first.
pub fn read(connection: &Connection, heal: &str) -> rusqlite::Result<Vec<AttemptRow>> {
    let query = "SELECT * FROM attempts WHERE heal = ? ORDER BY number";
    rows::select(connection, query, [heal], |row| {
        Ok(AttemptRow {
            attempt: Attempt {
                fixer: row.get("fixer")?,
                summary: row.get("summary")?,
                setback: row.get("setback")?,
            },
            passed_gate: row.get("passed_gate")?,
            patch: row.get("patch")?,
            is_carried: row.get("is_carried")?,
            spend: Spend::in_row(row)?,
        })
    })
}

/// Writes the rows of a heal that has ended. Until then, the charge for a call may change.
pub fn write(connection: &Connection, heal: &str, is_migrated: bool) -> rusqlite::Result<()> {
    let mut timeline = Timeline::default();
    let condition = "heal = ? AND kind IN ('state', 'attempt', 'claim', 'candidate')";
    for event in payload::events(connection, condition, [heal])? {
        timeline.add(event);
    }
    let calls = "SELECT at, tokens, money FROM calls WHERE heal = ?";
    let call = |row: &rusqlite::Row| Ok((row.get::<_, String>("at")?, Spend::in_row(row)?));
    for (at, spend) in rows::select(connection, calls, [heal], call)? {
        timeline.charge(&at, spend);
    }
    // A heal that someone has reopened has its rows already, and must still be able to end.
    let insert = "INSERT OR IGNORE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let mut insert = connection.prepare_cached(insert)?;
    let stored = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    for (number, row) in (1u32..).zip(timeline.attempts) {
        insert.execute(params![
            heal,
            number,
            row.attempt.fixer,
            row.attempt.summary,
            row.attempt.setback,
            row.passed_gate,
            row.patch,
            row.is_carried,
            stored(row.spend.tokens),
            stored(row.spend.money),
            is_migrated
        ])?;
    }
    Ok(())
}

/// Groups a heal's events into attempts.
#[derive(Default)]
struct Timeline {
    attempts: Vec<AttemptRow>,
    turns: Vec<Turn>,
}

impl Timeline {
    fn add(&mut self, event: TypedEvent) {
        if let ("fix" | "gate" | "done", Some(turn)) = (&*event.name, self.turns.last_mut()) {
            turn.until.get_or_insert_with(|| event.at.clone());
        }
        let Some(last) = self.attempts.last_mut().filter(|_| event.name != "fix") else {
            return self.begin(event);
        };
        match (&*event.name, event.payload) {
            (_, Some(Payload::PatchProposed { summary })) => {
                last.attempt.summary = last.attempt.summary.take().or(summary);
            }
            ("claim", _) => {
                let claim = serde_json::from_str::<FixerResult>(&event.detail).ok();
                last.attempt.summary = claim.and_then(|claim| claim.summary);
            }
            ("attempt", _) => last.attempt.setback = Some(event.detail),
            ("verify", _) => last.passed_gate = true,
            ("candidate", _) => {
                last.passed_gate = true;
                let Ok(Candidate { file, origin }) = serde_json::from_str(&event.detail) else {
                    return;
                };
                last.patch = Some(file);
                last.is_carried = self.turns.is_empty();
                if last.is_carried {
                    last.attempt.fixer = origin.fixer;
                    last.attempt.summary = origin.claim.and_then(|claim| claim.summary);
                }
            }
            _ => {}
        }
    }

    /// An attempt begins when a fixer starts, or when a patch reaches the gate without one.
    fn begin(&mut self, event: TypedEvent) {
        if let Some(Payload::FixerStarted { fixer }) = event.payload {
            // A fixer that runs again with no setback in between is still at the same attempt.
            let goes_on = self.attempts.last().is_some_and(|last| {
                last.attempt.fixer.as_ref() == Some(&fixer) && last.attempt.setback.is_none()
            });
            if !goes_on {
                let mut row = AttemptRow::default();
                row.attempt.fixer = Some(fixer);
                self.attempts.push(row);
            }
            self.turns.push(Turn {
                attempt: self.attempts.len() - 1,
                from: event.at,
                until: None,
            });
        } else if event.name == "gate" {
            self.attempts.push(AttemptRow::default());
        }
    }

    /// A call is a fixer's if it began in that fixer's turn.
    fn charge(&mut self, at: &str, spend: Spend) {
        let holds =
            |turn: &&Turn| *turn.from <= *at && turn.until.as_deref().is_none_or(|end| at <= end);
        if let Some(turn) = self.turns.iter().rfind(holds) {
            self.attempts[turn.attempt].spend += spend;
        }
    }
}
