//! One signed row of `incidents` or `offers`.

use crate::db::{Fallible, rows};
use crate::signing::{Key, Keyring, Signature};
use healhost_base::sha256;
use rusqlite::{Connection, Params, params};
use serde::Deserialize;
use serde_json::json;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Incidents,
    Offers,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::Incidents => "incidents",
            Self::Offers => "offers",
        }
    }
}

/// Every change loads the rows of this tier. All incidents are in it.
pub const CURRENT: &str = "current";
/// An offer that was settled long ago. Only the newest of these are kept.
pub const PAST: &str = "past";
/// As [`PAST`], but a person said no to its change, so it is kept for ever.
pub const REFUSED: &str = "refused";

const ROW_TYPE: &str = "application/vnd.healhost.row.v1+json";

#[derive(Clone)]
pub struct Row {
    pub table: Table,
    pub repo: String,
    pub id: String,
    pub place: i64,
    pub tier: String,
    pub payload: String,
    pub signature: Signature,
}

impl Row {
    /// The rows that meet an SQL condition. Nothing is checked.
    pub fn select(
        connection: &Connection,
        table: Table,
        condition: &str,
        keys: impl Params,
    ) -> rusqlite::Result<Vec<Self>> {
        let query = format!("SELECT * FROM {} WHERE {condition}", table.name());
        rows::select(connection, &query, keys, |row| {
            let (repo, id, place, tier, payload, keyid, sig) = row.try_into()?;
            Ok(Self {
                table,
                repo,
                id,
                place,
                tier,
                payload,
                signature: Signature { keyid, sig },
            })
        })
    }

    pub fn sign_and_write(&mut self, connection: &Connection, key: &Key) -> rusqlite::Result<()> {
        self.signature = key.sign(ROW_TYPE, self.content().as_bytes());
        let table = self.table.name();
        let replace = format!("REPLACE INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?)");
        connection.prepare_cached(&replace)?.execute(params![
            self.repo,
            self.id,
            self.place,
            self.tier,
            self.payload,
            self.signature.keyid,
            self.signature.sig
        ])?;
        Ok(())
    }

    pub fn delete(&self, connection: &Connection) -> rusqlite::Result<()> {
        let table = self.table.name();
        let delete = format!("DELETE FROM {table} WHERE repo = ? AND id = ?");
        let deleted = connection.execute(&delete, [&self.repo, &self.id]);
        deleted.map(drop)
    }

    /// Whether the host once wrote it. It may be an old version.
    pub fn is_signed(&self, keys: &Keyring) -> bool {
        let checked = keys.check_exactly(ROW_TYPE, self.content().as_bytes(), &self.signature);
        checked.is_ok()
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        self.place == other.place && self.tier == other.tier && self.payload == other.payload
    }

    /// Covers every column.
    pub fn digest(&self) -> String {
        let Signature { keyid, sig } = &self.signature;
        sha256(format!("{}\n{keyid}\n{sig}", self.content()).as_bytes())
    }

    /// What an offer is filed under in the tree: its change, so that one leaf lists every offer of
    /// that change. An adopted offer may have none.
    pub fn tree_key(&self) -> Fallible<String> {
        #[derive(Deserialize)]
        struct Change {
            change_id: String,
        }
        let Change { change_id } = serde_json::from_str(&self.payload)?;
        let known = Some(change_id).filter(|id| !id.is_empty());
        Ok(known.unwrap_or_else(|| self.id.clone()))
    }

    fn content(&self) -> String {
        let table = self.table.name();
        let columns = json!([table, self.repo, self.id, self.place, self.tier]);
        format!("{columns}\n{}", self.payload)
    }
}
