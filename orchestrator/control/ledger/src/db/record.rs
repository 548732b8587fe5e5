//! A heal as `heal`, `verify`, `show` and `list` print it.

use super::rows::{ID_HAS_PREFIX, select};
use super::{Ledger, PICTURE};
use healhost_base::{Error, Result};
use healhost_ci_logs::results::Counts;
use healhost_domain::Outcome;
use rusqlite::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kind of event that holds a [`Replayed`].
pub const REPLAY: &str = "replay";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Absent from a dry run.
    pub id: Option<String>,
    /// Absent while the heal runs.
    #[schemars(with = "Option<String>")]
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    pub base: String,
    pub tree: Option<String>,
    pub patch: Option<String>,
    pub proof: Option<String>,
    /// The fixer that made the patch, and its own estimate of it.
    pub fixer: Option<String>,
    pub confidence: Option<f64>,
    pub tokens: i64,
    /// In millionths of the currency of the model's prices.
    pub money: i64,
    /// Those of the failure, as CI's log or the first red run shows it.
    pub class: Option<String>,
    pub fingerprint: Option<String>,
    /// What a verified patch's verdict rests on.
    pub evidence: Vec<String>,
    pub runs: Vec<RunRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replayed>,
    /// How many requests the package gateway sent.
    pub fetches: i64,
    pub vms: Vec<VmRecord>,
    pub denied: Vec<Denied>,
    pub repo: String,
    pub check: String,
    pub state: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    /// The directory that holds each VM's output.
    pub logs: Option<String>,
    /// The screenshots and difference images of a red visual detector.
    pub pictures: Vec<String>,
    pub events: Vec<Event>,
    /// What a dry run would do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VmRecord {
    pub id: String,
    pub role: String,
    pub vmm: String,
    /// The worker that ran it, in a fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    pub start: String,
    pub ready_ms: i64,
    pub started_at: Option<String>,
    pub ended_at: Option<String>,
}

/// One run of a check, in a VM of its own.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunRecord {
    pub vm: String,
    pub subject: String,
    /// The name of the check, unless it is the heal's own.
    pub other_check: Option<String>,
    pub tree: String,
    pub green: bool,
    pub result: String,
    pub exit_code: Option<i32>,
    pub duration_ms: i64,
    /// How many `passed`, `failed` and were `skipped`.
    #[schemars(with = "Option<std::collections::BTreeMap<String, u64>>")]
    pub tests: Option<Counts>,
    pub output_sha256: String,
    pub excerpt: String,
}

/// How a replay's conditions differ from those of the heal that it repeats.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub of: String,
    pub rebuilt_layer: bool,
    /// The names of the digests that are not those in the proof.
    pub changed: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Denied {
    pub vm: String,
    pub to: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub at: String,
    pub kind: String,
    pub state: String,
    pub detail: String,
}

impl RunRecord {
    /// What was run on what, as in `the check "lint" with the patch`.
    pub fn describe_subject(&self) -> String {
        let subject = match &*self.subject {
            "base" => "on the base",
            "patch" => "with the patch",
            "failed-part" => "on the base, with only the failed tests or step",
            "base-tests" => "with the patch and the base's tests",
            "added-tests" => "with the added tests alone",
            "merge" => "merged with its base",
            "sabotage" => "with the patch, sabotaged so that it must fail",
            "ancestor" => "on an earlier commit",
            _ => "with some of the patch",
        };
        match &self.other_check {
            Some(name) => format!("the check {name:?} {subject}"),
            None => subject.to_owned(),
        }
    }

    pub fn describe_tests(&self) -> Option<String> {
        let Counts {
            passed,
            failed,
            skipped,
        } = self.tests?;
        Some(format!(
            "{passed} passed, {failed} failed, {skipped} skipped"
        ))
    }
}

impl Event {
    /// The state that it enters, or else its kind.
    pub fn name(&self) -> &str {
        match &*self.kind {
            "state" => &self.state,
            kind => kind,
        }
    }
}

impl Ledger {
    /// A page of heals, newest first. `before` is the id of the last heal on the previous page.
    pub fn heals(&self, before: Option<&str>, limit: u32) -> Result<Vec<Record>> {
        self.at_one_moment(|| {
            let end: i64 = match before {
                Some(id) => {
                    let query = "SELECT rowid FROM heals WHERE id = ?";
                    let mut found = self.select(query, [id], |row| row.get(0))?;
                    found.pop().ok_or_else(|| unknown(id))?
                }
                None => i64::MAX,
            };
            let query = "SELECT * FROM heals WHERE rowid < ? ORDER BY rowid DESC LIMIT ?";
            self.select(query, (end, limit), |row| self.record_in(row))
        })
    }

    /// Every heal whose id starts with `prefix`, newest first.
    pub fn records(&self, prefix: &str) -> Result<Vec<Record>> {
        let query = format!("SELECT * FROM heals WHERE {ID_HAS_PREFIX} ORDER BY +rowid DESC");
        self.at_one_moment(|| self.select(&query, [prefix], |row| self.record_in(row)))
    }

    /// Each event of this kind in the other heals of the same repository and check, as its
    /// heal and its detail, newest first. The fingerprint is not compared, since one heal can have
    /// that of CI's log and the next that of its own run.
    pub fn events_of_same_check(&self, id: &str, kind: &str) -> Result<Vec<(String, String)>> {
        let query = "SELECT other.id, events.detail FROM heals AS own \
                     JOIN heals AS other ON other.id != own.id AND other.repo = own.repo \
                       AND other.command = own.command \
                     JOIN events ON events.heal = other.id \
                     WHERE own.id = ?1 AND events.kind = ?2 ORDER BY events.seq DESC";
        self.select(query, [id, kind], |row| row.try_into())
    }

    /// The one heal whose id starts with `prefix`.
    pub fn record(&self, prefix: &str) -> Result<Record> {
        match <[Record; 1]>::try_from(self.records(prefix)?) {
            Ok([record]) if !prefix.is_empty() => Ok(record),
            Err(several) if !several.is_empty() => Err(Error::InvalidInput(format!(
                "{} heals start with {prefix:?}; give more of the id",
                several.len()
            ))),
            _ => Err(unknown(prefix)),
        }
    }

    fn record_in(&self, heal: &Row) -> rusqlite::Result<Record> {
        let id: String = heal.get("id")?;
        let absolute = |path: String| self.root.join(path).to_string_lossy().into_owned();
        let outcome: Option<String> = heal.get("outcome")?;
        let vms = "SELECT * FROM vms WHERE heal = ?1 ORDER BY rowid";
        let denied = "SELECT vm, address FROM denied JOIN vms ON vm = id WHERE heal = ?1 \
                      ORDER BY denied.rowid";
        let events = "SELECT * FROM events WHERE heal = ?1 ORDER BY seq";
        let pictures = format!(
            "SELECT detail FROM events WHERE heal = ?1 AND kind = '{PICTURE}' ORDER BY seq"
        );
        let logs = absolute(crate::layout::outputs(&id));
        let runs = "SELECT runs.* FROM runs JOIN vms ON vm = id WHERE heal = ?1 ORDER BY vms.rowid";
        let money = "SELECT coalesce(sum(money), 0) FROM calls WHERE heal = ?1";
        let evidence: Option<String> = heal.get("evidence")?;
        let events = select(&self.connection, events, [&id], |row| {
            Ok(Event {
                at: row.get("at")?,
                kind: row.get("kind")?,
                state: row.get("state")?,
                detail: row.get("detail")?,
            })
        })?;
        let replay = events.iter().rfind(|event| event.kind == REPLAY);
        Ok(Record {
            money: self.connection.query_row(money, [&id], |row| row.get(0))?,
            class: heal.get("class")?,
            fingerprint: heal.get("fingerprint")?,
            evidence: (evidence.and_then(|json| serde_json::from_str(&json).ok()))
                .unwrap_or_default(),
            runs: select(&self.connection, runs, [&id], run_in)?,
            replay: replay.and_then(|event| serde_json::from_str(&event.detail).ok()),
            outcome: outcome.as_deref().and_then(Outcome::named),
            reason: heal.get("reason")?,
            base: heal.get("base")?,
            tree: heal.get("tree")?,
            patch: heal.get::<_, Option<_>>("patch")?.map(absolute),
            proof: heal.get::<_, Option<_>>("proof")?.map(absolute),
            fixer: heal.get("fixer")?,
            confidence: heal.get("confidence")?,
            tokens: heal.get("tokens")?,
            fetches: self.count_fetches(&id)?,
            repo: heal.get("repo")?,
            check: heal.get("command")?,
            state: heal.get("state")?,
            started_at: heal.get("started_at")?,
            finished_at: heal.get("finished_at")?,
            pictures: select(&self.connection, &pictures, [&id], |row| {
                Ok(format!("{logs}/{}", row.get::<_, String>(0)?))
            })?,
            logs: Some(logs),
            vms: select(&self.connection, vms, [&id], |row| {
                Ok(VmRecord {
                    id: row.get("id")?,
                    role: row.get("role")?,
                    vmm: row.get("vmm")?,
                    worker: row.get("worker")?,
                    start: row.get("start")?,
                    ready_ms: row.get("ready_ms")?,
                    started_at: row.get("started_at")?,
                    ended_at: row.get("ended_at")?,
                })
            })?,
            denied: select(&self.connection, denied, [&id], |row| {
                let (vm, to) = row.try_into()?;
                Ok(Denied { vm, to })
            })?,
            events,
            id: Some(id),
            plan: Vec::new(),
        })
    }
}

fn run_in(row: &Row) -> rusqlite::Result<RunRecord> {
    let count = |name| {
        row.get::<_, Option<i64>>(name)
            .map(|n| n.map(i64::unsigned_abs))
    };
    let tests = match (count("passed")?, count("failed")?, count("skipped")?) {
        (Some(passed), Some(failed), Some(skipped)) => Some(Counts {
            passed,
            failed,
            skipped,
        }),
        _ => None,
    };
    Ok(RunRecord {
        vm: row.get("vm")?,
        subject: row.get("subject")?,
        other_check: row.get("other_check")?,
        tree: row.get("tree")?,
        green: row.get("green")?,
        result: row.get("result")?,
        exit_code: row.get("exit_code")?,
        duration_ms: row.get("duration_ms")?,
        tests,
        output_sha256: row.get("output_sha256")?,
        excerpt: row.get("excerpt")?,
    })
}

pub fn unknown(id: &str) -> Error {
    Error::InvalidInput(format!(
        "there is no heal {id:?}; `healhost list` shows them all"
    ))
}
