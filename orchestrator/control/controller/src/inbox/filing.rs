//! What comes into the inbox, within its caps, and when it goes.

use super::{DAY_SECS, Inbox, day_of};
use healhost_base::text::one_line;
use healhost_base::{Context, Result};
use healhost_config::Signals;
use healhost_domain::intake::Document;
use healhost_domain::intake::caps::{NAME, URL};
use healhost_domain::watch::MEMORY_SECS;
use healhost_secrets::{scrub, secret_in};
use rusqlite::params;
use std::collections::BTreeSet;

const HOUR_SECS: i64 = 3600;
/// A document loses its last items until it fits.
pub(super) const MAX_DOCUMENT: usize = 256 << 10;
pub(super) const MAX_RECEIPTS: i64 = 2000;

pub struct Arrival<'a> {
    pub source: &'a str,
    pub repo: &'a str,
    /// The commit that a dispatch names, and whether a heal is going by an earlier document of it.
    pub dispatch: Option<(&'a str, bool)>,
    pub fingerprint: &'a str,
    pub document: Document,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filed {
    New,
    Again,
    /// It was over a cap, and only counted. There may be room in this many seconds.
    Dropped(u64),
}

impl Inbox {
    /// No later sender can rewrite what a heal goes by. An alert's latest signal is kept beside its
    /// first, and a dispatch replaces an earlier one only while that is not in use.
    pub fn file(&self, arrival: Arrival, caps: &Signals, now: i64) -> Result<Filed> {
        let fingerprint = arrival.fingerprint;
        let mut document = arrival.document;
        let counts = document.signals.iter().filter_map(|signal| signal.count);
        let count = format!("{:.0}", counts.fold(0.0, f64::max).min(1e15));
        let count: i64 = count.parse().unwrap_or_default();
        let again = "UPDATE reports SET occurrences = occurrences + 1, count = max(count, ?), \
                     last_at = ?, is_due = 1, triaged_on = NULL WHERE fingerprint = ?";
        if self.change(again, (count, now, fingerprint))? > 0 {
            match arrival.dispatch {
                None => self.add_latest(fingerprint, document)?,
                Some((_, true)) => {}
                Some((sha, false)) => {
                    let replace = "UPDATE reports SET sha = ?, document = ?, correlation = NULL \
                                   WHERE fingerprint = ?";
                    self.change(replace, (sha, fitted(&mut document)?, fingerprint))?;
                }
            }
            return Ok(Filed::Again);
        }
        let origin = (arrival.source, arrival.repo);
        if let Some(seconds) = self.wait_for_room(origin, caps, now)? {
            let note = "INSERT INTO dropped VALUES ('', ?, ?, 1) \
                        ON CONFLICT DO UPDATE SET count = count + 1";
            self.change(note, origin)?;
            return Ok(Filed::Dropped(seconds));
        }
        let shown = |text: &str, max| one_line(&scrub(text, &[]), max);
        let title = shown(document.title(), NAME);
        let url = document.url().map(|url| shown(url, URL));
        let json = fitted(&mut document)?;
        self.change(
            "INSERT INTO reports (fingerprint, source, repo, sha, title, url, class, occurrences, \
             count, first_at, last_at, is_due, document) VALUES (?, ?, ?, ?, ?, ?, ?, 1, ?, ?9, ?9, 1, ?)",
            params![fingerprint, origin.0, origin.1, arrival.dispatch.unwrap_or_default().0, title, url, document.class.name(), count, now, json],
        )?;
        Ok(Filed::New)
    }

    /// Whether the request `id` was answered within the last `seconds`.
    pub fn has_answered(&self, id: &str, seconds: i64, now: i64) -> Result<bool> {
        let query = "SELECT 1 FROM receipts WHERE id = ? AND at > ?";
        Ok(!self
            .rows(query, (id, now - seconds), |_| Ok(()))?
            .is_empty())
    }

    pub fn add_receipt(
        &self,
        id: &str,
        origin: (&str, &str),
        fingerprint: &str,
        now: i64,
    ) -> Result<()> {
        let add = "REPLACE INTO receipts VALUES (?, ?, ?, ?, ?, NULL)";
        self.change(add, (id, origin.0, origin.1, now, fingerprint))?;
        let trim = "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts \
                    WHERE source = ? AND repo = ? ORDER BY at DESC, rowid DESC LIMIT -1 OFFSET ?)";
        self.change(trim, (origin.0, origin.1, MAX_RECEIPTS))
            .map(drop)
    }

    /// Records that today's report has been written, with all that came up to `until`. Then forgets
    /// what has been quiet for a day and was in an earlier report, unless an incident still needs it.
    pub fn close_triage(
        &self,
        until: i64,
        in_use: &BTreeSet<String>,
        caps: &Signals,
    ) -> Result<()> {
        let today = day_of(until);
        let quiet = until - DAY_SECS * (1 + i64::from(caps.keep_days));
        let in_use = serde_json::to_string(in_use).context("list the reports in use")?;
        let forgotten = self.together(|| {
            let mark = "UPDATE reports SET triaged_on = ? WHERE triaged_on IS NULL AND last_at < ?";
            self.change(mark, (&today, until))?;
            self.change("DELETE FROM receipts WHERE at < ?", [until - MEMORY_SECS])?;
            let date = "INSERT INTO dropped SELECT ?, source, repo, count FROM dropped WHERE day = '' \
                        ON CONFLICT DO UPDATE SET count = count + excluded.count";
            self.change(date, [&today])?;
            self.change("DELETE FROM dropped WHERE day < ?", [&today])?;
            let forget = "DELETE FROM reports WHERE triaged_on < ? AND last_at < ? \
                          AND fingerprint NOT IN (SELECT value FROM json_each(?))";
            self.change(forget, (&today, quiet, in_use))
        })?;
        if forgotten > 0 {
            // Until then the log holds their words. A reader can put that off to the next time.
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)", (), |_| Ok(()))?;
        }
        Ok(())
    }

    /// Nothing, if the source may have one more key now.
    fn wait_for_room(&self, origin: (&str, &str), caps: &Signals, now: i64) -> Result<Option<u64>> {
        let query = "SELECT count(*), count(*) FILTER (WHERE first_at > ?1), \
                     min(first_at) FILTER (WHERE first_at > ?1) \
                     FROM reports WHERE source = ?2 AND repo = ?3";
        let read = |row: &rusqlite::Row| <(u32, u32, Option<i64>)>::try_from(row);
        let found = self.rows(query, (now - HOUR_SECS, origin.0, origin.1), read)?;
        let (count, recent, oldest) = found.into_iter().next().unwrap_or_default();
        if recent >= caps.new_keys_per_hour {
            let wait = oldest.unwrap_or(now) + HOUR_SECS - now;
            return Ok(Some(wait.clamp(1, HOUR_SECS).unsigned_abs()));
        } else if count < caps.most_keys {
            return Ok(None);
        }
        // What is only being retained makes way for what is happening.
        let evict = "DELETE FROM reports WHERE fingerprint = (SELECT fingerprint FROM reports \
                     WHERE source = ? AND repo = ? AND triaged_on < ? AND last_at < ? \
                     ORDER BY last_at LIMIT 1)";
        let stale = now - 2 * DAY_SECS;
        let evicted = self.change(evict, (origin.0, origin.1, day_of(now), stale))?;
        Ok((evicted == 0).then_some(HOUR_SECS.unsigned_abs()))
    }

    fn add_latest(&self, fingerprint: &str, mut arrived: Document) -> Result<()> {
        let Some(latest) = arrived.signals.pop() else {
            return Ok(());
        };
        let mut stored = self.document(fingerprint)?.unwrap_or_default();
        if stored.signals.iter().any(|it| it.detail == latest.detail) {
            return Ok(());
        }
        stored.signals.truncate(1);
        stored.signals.push(latest);
        let replace = "UPDATE reports SET document = ?, correlation = NULL WHERE fingerprint = ?";
        self.change(replace, (fitted(&mut stored)?, fingerprint))
            .map(drop)
    }
}

fn fitted(document: &mut Document) -> Result<String> {
    let own = document.repro.iter_mut().map(|it| &mut it.command);
    let commands = own.chain(document.ci_failures.iter_mut().map(|it| &mut it.command));
    for command in commands.flatten().filter(|it| secret_in(it, &[]).is_some()) {
        *command = scrub(command, &[]);
    }
    loop {
        let json = serde_json::to_string(document).context("encode a report")?;
        if json.len() <= MAX_DOCUMENT || !document.halve() {
            return Ok(json);
        }
    }
}
