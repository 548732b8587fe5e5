//! What the inbox holds, and what was made of it.

use super::{Inbox, day_of};
use healhost_base::{Context, Result};
use healhost_domain::intake::correlation::Correlation;
use healhost_domain::intake::{Class, Document};
use healhost_domain::triage::Entry;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

const COLUMNS: &str = "fingerprint, source, repo, sha, title, url, class, occurrences, count, \
                       first_at, last_at, is_due, incident, reason, correlation";

/// A row of `reports`, less its document.
#[derive(Debug, Clone)]
pub struct StoredReport {
    pub fingerprint: String,
    pub source: String,
    pub repo: String,
    pub sha: String,
    pub title: String,
    pub url: Option<String>,
    pub class: Class,
    pub occurrences: i64,
    pub count: i64,
    pub first_at: i64,
    pub last_at: i64,
    pub is_due: bool,
    pub incident: Option<String>,
    pub reason: Option<String>,
    pub correlation: Option<Correlation>,
}

pub struct Receipt {
    pub repo: String,
    pub fingerprint: String,
    pub incident: Option<String>,
}

impl StoredReport {
    pub fn entry(&self, reason: String) -> Entry {
        let found = self.correlation.clone();
        Entry {
            fingerprint: self.fingerprint.clone(),
            class: self.class,
            source: self.source.clone(),
            title: self.title.clone(),
            url: self.url.clone(),
            count: self.weight(),
            first_at: self.first_at,
            last_at: self.last_at,
            confidence: found.as_ref().map(|found| found.confidence),
            range: found.as_ref().and_then(|found| found.range.clone()),
            suspect_files: found.map(|found| found.suspect_files).unwrap_or_default(),
            incident: self.incident.clone(),
            reason,
        }
    }

    pub fn weight(&self) -> u64 {
        self.occurrences.max(self.count).unsigned_abs()
    }

    fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let (class, correlation): (String, Option<String>) = (row.get(6)?, row.get(14)?);
        Ok(Self {
            fingerprint: row.get(0)?,
            source: row.get(1)?,
            repo: row.get(2)?,
            sha: row.get(3)?,
            title: row.get(4)?,
            url: row.get(5)?,
            class: Class::deserialize(StrDeserializer::<ValueError>::new(&class))
                .unwrap_or(Class::Application),
            occurrences: row.get(7)?,
            count: row.get(8)?,
            first_at: row.get(9)?,
            last_at: row.get(10)?,
            is_due: row.get(11)?,
            incident: row.get(12)?,
            reason: row.get(13)?,
            correlation: correlation.and_then(|json| serde_json::from_str(&json).ok()),
        })
    }
}

impl Inbox {
    pub fn report(&self, fingerprint: &str) -> Result<Option<StoredReport>> {
        Ok(self.select("fingerprint = ?", [fingerprint])?.pop())
    }

    pub fn document(&self, fingerprint: &str) -> Result<Option<Document>> {
        let query = "SELECT document FROM reports WHERE fingerprint = ?";
        let json: Option<String> = self.rows(query, [fingerprint], |row| row.get(0))?.pop();
        (json.map(|json| serde_json::from_str(&json)).transpose()).context("read a report")
    }

    /// At most `most` that have come since they were weighed. Those that never were are first, so
    /// that no flood of repeats keeps a new one waiting.
    pub fn due(&self, repo: &str, most: u32) -> Result<Vec<StoredReport>> {
        let which = "repo = ? AND is_due ORDER BY class != 'ci', \
                     incident IS NOT NULL OR reason IS NOT NULL, last_at LIMIT ?";
        self.select(which, (repo, most))
    }

    /// Those of today's triage: what came today, and what no report has had yet.
    pub fn of_today(&self, now: i64) -> Result<Vec<StoredReport>> {
        self.select("triaged_on IS NULL OR triaged_on >= ?", [day_of(now)])
    }

    /// The repository, source and count of each that had signals dropped, for today's triage.
    pub fn dropped(&self, now: i64) -> Result<Vec<(String, String, i64)>> {
        let query = "SELECT repo, source, sum(count) FROM dropped WHERE day IN ('', ?) \
                     GROUP BY repo, source";
        self.rows(query, [day_of(now)], |row| row.try_into())
    }

    /// Stores what was made of a report. If it has come again meanwhile, it stays due.
    pub fn settle(&self, stored: &StoredReport) -> Result<()> {
        let correlation = stored.correlation.as_ref().map(serde_json::to_string);
        let correlation = correlation.transpose().context("encode a correlation")?;
        let key = &stored.fingerprint;
        let incident = &stored.incident;
        self.change(
            "UPDATE reports SET incident = ?1, reason = ?2, is_due = ?3 OR occurrences != ?4, \
             correlation = iif(occurrences = ?4 OR correlation IS NULL, ?5, correlation) \
             WHERE fingerprint = ?6",
            (
                incident,
                &stored.reason,
                stored.is_due,
                stored.occurrences,
                correlation,
                key,
            ),
        )?;
        let tell = "UPDATE receipts SET incident = ? WHERE fingerprint = ? AND incident IS NULL";
        self.change(
            tell,
            (incident.as_ref().filter(|_| stored.reason.is_none()), key),
        )
        .map(drop)
    }

    pub fn receipt(&self, id: &str) -> Result<Option<Receipt>> {
        let query = "SELECT repo, fingerprint, incident FROM receipts WHERE id = ?";
        let read = |row: &rusqlite::Row| {
            let (repo, fingerprint, incident) = row.try_into()?;
            Ok(Receipt {
                repo,
                fingerprint,
                incident,
            })
        };
        Ok(self.rows(query, [id], read)?.pop())
    }

    fn select(&self, which: &str, values: impl rusqlite::Params) -> Result<Vec<StoredReport>> {
        let query = format!("SELECT {COLUMNS} FROM reports WHERE {which}");
        self.rows(&query, values, StoredReport::read)
    }
}
