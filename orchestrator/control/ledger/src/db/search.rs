//! Pages of heals and of events, for a reader who may see only some of them. No page costs more as
//! the ledger grows.

use super::Ledger;
use healhost_base::Result;
use healhost_domain::Outcome;
use rusqlite::named_params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Words have no index, so one page of a search reads only this many rows.
const SEARCHED_ROWS: u32 = 1000;
/// Whether the repository's readers may see a heal, and not only its writers. Two indexes have this
/// very condition.
const IS_FOR_READERS: &str =
    "iif(json_valid(request), json_extract(request, '$.is_for_readers'), 0) IS 1";

/// Repositories by their addresses, as heals record them.
#[derive(Debug, Default)]
pub struct Visible {
    /// Those whose every heal is visible, and those where only the heals for readers are.
    pub in_full: Vec<String>,
    pub as_reader: Vec<String>,
}

impl Visible {
    fn has_in_full(&self, repo: &str) -> bool {
        self.in_full.iter().any(|it| it.eq_ignore_ascii_case(repo))
    }
}

#[derive(Debug, Default)]
pub struct HealSearch<'a> {
    /// Without it, every heal is visible.
    pub visible: Option<&'a Visible>,
    pub outcome: Option<Outcome>,
    /// The start of a heal's id or of its commit's, or else words in its check, reason or repository.
    pub text: Option<&'a str>,
    /// The last heal that the previous page read.
    pub before: Option<&'a str>,
    pub limit: u32,
}

/// Some rows, and where the next page starts. A page of a search can be empty and have a next.
pub type Found<T> = (Vec<T>, Option<String>);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HealSummary {
    pub id: String,
    pub repo: String,
    pub base: String,
    pub check: String,
    pub state: String,
    /// Absent while it runs.
    #[schemars(with = "Option<String>")]
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    pub fixer: Option<String>,
    pub tokens: i64,
    pub started_at: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEvent {
    pub seq: i64,
    pub at: String,
    pub kind: String,
    pub heal: Option<String>,
    pub state: Option<String>,
    pub detail: String,
    /// What programs read of it, as signed JSON text.
    pub payload: Option<String>,
    pub hash: String,
}

impl Ledger {
    /// The address of the heal's repository, and whether its readers may see the heal.
    pub fn audience_of(&self, heal: &str) -> Result<Option<(String, bool)>> {
        let query = format!("SELECT repo, {IS_FOR_READERS} FROM heals WHERE id = ?");
        Ok(self.select(&query, [heal], |row| row.try_into())?.pop())
    }

    /// Newest first.
    pub fn search_heals(&self, search: &HealSearch) -> Result<Found<HealSummary>> {
        let text = search.text.unwrap_or_default().to_lowercase();
        let is_id = text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let words = if is_id { "" } else { &text };
        let query = format!(
            "SELECT id, repo, base, command, state, outcome, reason, fixer, tokens, started_at \
             FROM heals WHERE rowid IN ({}) ORDER BY rowid DESC LIMIT :rows",
            newest_rows(search, is_id)
        );
        let rows = rows_to_read(words, search.limit);
        let keys = named_params! {
            ":before": search.before,
            ":as_reader": search.visible.map(|it| json!(it.as_reader).to_string()),
            ":in_full": search.visible.map(|it| json!(it.in_full).to_string()),
            ":outcome": search.outcome.map(Outcome::name),
            ":id": is_id.then_some(&text),
            ":rows": rows + 1,
        };
        let read = self.select(&query, keys, |row| {
            let outcome: Option<String> = row.get("outcome")?;
            Ok(HealSummary {
                id: row.get("id")?,
                repo: row.get("repo")?,
                base: row.get("base")?,
                check: row.get("command")?,
                state: row.get("state")?,
                outcome: outcome.as_deref().and_then(Outcome::named),
                reason: row.get("reason")?,
                fixer: row.get("fixer")?,
                tokens: row.get("tokens")?,
                started_at: row.get("started_at")?,
            })
        })?;
        let fits = |it: &HealSummary| {
            // A reader is not shown a fault's words, and must not find them by guessing.
            let is_hidden = it.outcome == Some(Outcome::Error)
                && search.visible.is_some_and(|all| !all.has_in_full(&it.repo));
            let reason = it.reason.as_deref().filter(|_| !is_hidden);
            let reason = reason.unwrap_or_default();
            has_words(&[&it.id, &it.repo, &it.check, reason], words)
        };
        Ok(page(read, (rows, search.limit), fits, |it| it.id.clone()))
    }

    /// The audit trail, newest first, as it is stored. `audit verify` checks it.
    pub fn search_events(
        &self,
        words: &str,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Found<AuditEvent>> {
        let query = "SELECT seq, at, kind, heal, state, detail, payload, hash FROM events \
                     WHERE seq < ? ORDER BY seq DESC LIMIT ?";
        let rows = rows_to_read(words, limit);
        let read = self.select(query, (before.unwrap_or(i64::MAX), rows + 1), |row| {
            let (seq, at, kind, heal, state, detail, payload, hash) = row.try_into()?;
            Ok(AuditEvent {
                seq,
                at,
                kind,
                heal,
                state,
                detail,
                payload,
                hash,
            })
        })?;
        let words = words.to_lowercase();
        let fits = |it: &AuditEvent| {
            let heal = it.heal.as_deref().unwrap_or_default();
            has_words(&[&it.kind, heal, &it.detail], &words)
        };
        Ok(page(read, (rows, limit), fits, |it| it.seq.to_string()))
    }
}

/// A query for the newest rowids that `search` could find. It mentions every parameter. Left to
/// itself, SQLite may pick an index that is full of what the reader may not see.
fn newest_rows(search: &HealSearch, is_id: bool) -> String {
    let (outcome, by_outcome) = match search.outcome {
        Some(_) => ("outcome = :outcome", "_and_outcome"),
        None => (":outcome IS NULL", ""),
    };
    let id = match is_id {
        true => {
            "rowid IN (SELECT rowid FROM heals WHERE id >= :id AND id < :id || 'g' UNION \
                 SELECT rowid FROM heals WHERE base >= :id AND base < :id || 'g')"
        }
        false => ":id IS NULL",
    };
    let part = |index: Option<&str>, visible: &str| {
        let index = match index {
            _ if is_id => "NOT INDEXED".to_owned(),
            Some(index) => format!("INDEXED BY {index}{by_outcome}"),
            None => String::new(),
        };
        format!(
            "SELECT * FROM (SELECT rowid FROM heals {index} WHERE {visible} AND {outcome} AND {id} \
             AND rowid < coalesce((SELECT rowid FROM heals WHERE id = :before), 1 << 62) \
             ORDER BY rowid DESC LIMIT :rows)"
        )
    };
    if search.visible.is_none() {
        return part(None, ":in_full IS NULL AND :as_reader IS NULL");
    }
    let among = |repos| format!("repo COLLATE NOCASE IN (SELECT value FROM json_each({repos}))");
    let as_reader = format!("{} AND {IS_FOR_READERS}", among(":as_reader"));
    let in_full = part(Some("heals_by_repo"), &among(":in_full"));
    format!(
        "{in_full} UNION ALL {}",
        part(Some("readers_heals_by_repo"), &as_reader)
    )
}

fn rows_to_read(words: &str, limit: u32) -> u32 {
    match words {
        "" => limit.clamp(1, SEARCHED_ROWS),
        _ => SEARCHED_ROWS,
    }
}

/// Whether each of the lower-case `words` is in one of the texts.
fn has_words(texts: &[&str], words: &str) -> bool {
    (words.split_whitespace()).all(|word| texts.iter().any(|it| it.to_lowercase().contains(word)))
}

/// Up to `limit` of the first `rows` that fit. `read` has one row more, if there is one.
fn page<T>(
    read: Vec<T>,
    (rows, limit): (u32, u32),
    fits: impl Fn(&T) -> bool,
    key: impl Fn(&T) -> String,
) -> Found<T> {
    let (mut items, mut last) = (Vec::new(), None);
    for (index, row) in read.into_iter().enumerate() {
        if index == rows as usize || items.len() == limit.max(1) as usize {
            return (items, last);
        }
        last = Some(key(&row));
        items.extend(fits(&row).then_some(row));
    }
    (items, None)
}
