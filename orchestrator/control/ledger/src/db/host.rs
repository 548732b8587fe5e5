//! The host's own signed records: pauses, recent attempts, restores and webhook deliveries.

use super::chain::Chain;
use super::payload::Payload;
use super::signed::{SignedRecords, store};
use super::{Fallible, Ledger, Writer, host_event, record_detail, with_payload};
use healhost_base::Result;
use healhost_domain::watch::{Host, Restore};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// The environment's switch. Any value but an empty one or 0 pauses.
const PAUSE_VARIABLE: &str = "HEALHOST_PAUSED";
pub const HOST: &str = "host";
const DELIVERIES: &str = "deliveries";
const DAY_SECS: i64 = 24 * 3600;
const MAX_DELIVERIES: usize = 2000;

/// A clause on each pause, by repository. The empty name stands for all.
pub type Pauses = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    pub pauses: Pauses,
    /// When each recent attempt began.
    attempts: Vec<i64>,
    pub restores: Vec<Restore>,
}

impl HostRecord {
    pub fn read(records: &SignedRecords) -> Fallible<Self> {
        records.read(HOST)
    }

    /// What the rules of `repo` need to know of the host.
    pub fn view(&self, repo: &str, now: i64) -> Host {
        let switch = std::env::var(PAUSE_VARIABLE).is_ok_and(|value| !["", "0"].contains(&&*value));
        let paused = self.pauses.get("").or(self.pauses.get(repo)).cloned();
        let recent = self.attempts.iter().filter(|at| **at > now - DAY_SECS);
        Host {
            pause: paused.or(switch.then(|| format!("paused by {PAUSE_VARIABLE}"))),
            heals_today: recent.count().try_into().unwrap_or(u32::MAX),
            restores: self.restores.clone(),
            ..Host::default()
        }
    }

    pub fn add_attempt(&mut self, now: i64) {
        self.attempts.retain(|at| *at > now - DAY_SECS);
        self.attempts.push(now);
    }

    /// Pauses or resumes as `payload` says, and stores the record with that event.
    fn save(
        &mut self,
        writer: &Writer,
        kind: &str,
        detail: &str,
        payload: Payload,
    ) -> Fallible<()> {
        let event = with_payload(host_event(kind, &record_detail(HOST, detail)), &payload)?;
        apply(&mut self.pauses, payload);
        Chain::extend(writer, |chain| {
            chain.append(event)?;
            chain.put_record(HOST, self)
        })
    }
}

/// Does nothing unless the event is a pause or its end.
pub fn apply(pauses: &mut Pauses, event: Payload) {
    match event {
        Payload::Paused { repo, clause } => pauses.insert(repo, clause),
        Payload::Resumed { repo } => pauses.remove(&repo),
        _ => None,
    };
}

impl Ledger {
    /// Pauses `repo`, or all, for the reason in `clause`, or lifts that pause. Returns the pauses.
    pub fn set_pause(&self, repo: Option<&str>, is_paused: bool, clause: &str) -> Result<Pauses> {
        self.write(|writer| record_pause(writer, repo, is_paused, clause))
    }

    /// Pauses all, for the reason in `clause`, and leaves each repository to be reconciled.
    pub(crate) fn note_restore(&self, clause: &str, spent_tokens: Option<u64>) -> Result<()> {
        self.write(|writer| record_restore(writer, clause, spent_tokens))
    }

    /// Whether a delivery is new. Its id is not signed, so its body's digest counts too.
    pub fn add_delivery(&self, marks: [&str; 2]) -> Result<bool> {
        self.write(|writer| {
            let mut seen: VecDeque<String> = writer.records()?.read(DELIVERIES)?;
            let is_repeat = |mark: &String| !mark.is_empty() && marks.contains(&&**mark);
            if seen.iter().any(is_repeat) {
                return Ok(false);
            }
            seen.extend(marks.map(str::to_owned));
            seen.drain(..seen.len().saturating_sub(2 * MAX_DELIVERIES));
            store(writer, DELIVERIES, &seen).and(Ok(true))
        })
    }
}

pub fn record_pause(
    writer: &Writer,
    repo: Option<&str>,
    is_paused: bool,
    clause: &str,
) -> Fallible<Pauses> {
    let mut host = HostRecord::read(&writer.records()?)?;
    let detail = format!("{} {clause}", repo.unwrap_or("all"));
    let repo = repo.unwrap_or_default().to_owned();
    let payload = if is_paused {
        let clause = clause.to_owned();
        Payload::Paused { repo, clause }
    } else {
        Payload::Resumed { repo }
    };
    host.save(writer, "pause", &detail, payload)?;
    Ok(host.pauses)
}

pub fn record_restore(writer: &Writer, clause: &str, spent_tokens: Option<u64>) -> Fallible<()> {
    let mut host = HostRecord::read(&writer.records()?)?;
    let at = jiff::Timestamp::now().as_second();
    host.restores.push(Restore { at, spent_tokens });
    let spent = spent_tokens.map_or("unknown".to_owned(), |n| format!("{n} tokens"));
    let detail = format!("all {clause}; the spend since is {spent}");
    let payload = Payload::Paused {
        repo: String::new(),
        clause: clause.to_owned(),
    };
    host.save(writer, "restore", &detail, payload)
}
