//! What is hashed and what is signed. Exports and old ledgers depend on every byte of it.

use crate::signing::{Key, Keyring, Signature};
use healhost_base::sha256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

pub const EVENT_TYPE: &str = "application/vnd.healhost.event.v1";
/// The columns of an event that its hash cannot cover.
const UNHASHED: [&str; 3] = ["hash", "keyid", "sig"];

/// A row without its null columns, so that a new nullable column changes no old hash.
pub type Columns = BTreeMap<String, Value>;

/// One line of an export. A ledger is checked as the same sequence.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Entry {
    Checkpoint(Signed),
    Event(Event),
    /// It follows the event that seals it.
    Row {
        table: String,
        columns: Columns,
    },
    Fixer {
        columns: Columns,
    },
    Head(Signed),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Event(pub Columns);

impl Event {
    pub fn seq(&self) -> Option<i64> {
        self.0.get("seq")?.as_i64()
    }

    pub fn text(&self, column: &str) -> Option<&str> {
        self.0.get(column)?.as_str()
    }

    pub fn set(&mut self, column: &str, value: impl Into<Value>) {
        self.0.insert(column.to_owned(), value.into());
    }

    pub fn hash(&self) -> String {
        let mut columns = self.0.clone();
        columns.retain(|name, _| !UNHASHED.contains(&name.as_str()));
        sha256(canonical(columns).as_bytes())
    }

    pub fn signature(&self) -> Signature {
        let [keyid, sig] = ["keyid", "sig"].map(|name| self.text(name).unwrap_or("").to_owned());
        Signature { keyid, sig }
    }
}

fn canonical(columns: Columns) -> String {
    Value::from_iter(columns).to_string()
}

/// The digest of a table's rows, in order.
#[derive(Default)]
pub struct RowHasher(Sha256);

impl RowHasher {
    pub fn add(&mut self, columns: Columns) {
        self.0.update(canonical(columns) + "\n");
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}

/// The digests of what a finished heal left.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Seal {
    /// By table. One with no row is left out, so that a new table changes no old seal.
    pub rows: BTreeMap<String, String>,
    /// By path in the state directory.
    pub files: BTreeMap<String, String>,
}

/// A place in the chain: the number of an event, and its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seq: i64,
    pub hash: String,
}

/// Where every chain starts.
impl Default for Head {
    fn default() -> Self {
        let hash = "0".repeat(64);
        Self { seq: 0, hash }
    }
}

impl fmt::Display for Head {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(token: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (seq, hash) = token.trim().split_once(':')?;
            let seq = seq.parse().ok().filter(|seq| *seq >= 0)?;
            let hash = hex::encode(hex::decode(hash).ok().filter(|hash| hash.len() == 32)?);
            Some(Self { seq, hash })
        };
        parse().ok_or("a head is a number, a colon and 64 hex digits, as `audit head` prints it")
    }
}

/// A signed statement that is not an event.
pub trait Mark: Serialize + DeserializeOwned {
    const NAME: &str;

    fn payload_type() -> String {
        format!("application/vnd.healhost.{}.v1+json", Self::NAME)
    }
}

/// Where the chain ends, with the digests of what is outside it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tip {
    #[serde(flatten)]
    pub head: Head,
    /// Of the checkpoint's payload.
    pub checkpoint: Option<String>,
    /// Of the `fixers` table, which belongs to no heal.
    pub fixers: String,
    /// Absent from a head of format 7.
    #[serde(rename = "books")]
    pub records: Option<RecordDigests>,
    /// Of what the upgrade derived from old events. Absent until the upgrade has run.
    pub migrated: Option<String>,
    /// Rises with each head that the host signs, even if no event is added.
    #[serde(default)]
    pub revision: u64,
}

/// The digest of each signed record's payload, by the record's name.
pub type RecordDigests = BTreeMap<String, String>;

impl Mark for Tip {
    const NAME: &str = "head";
}

/// State that changes, such as a repository's or the host's pauses.
#[derive(Serialize, Deserialize)]
pub struct SignedRecord {
    pub name: String,
    /// The trail's last event when it was written.
    pub seq: i64,
    pub body: Value,
}

impl Mark for SignedRecord {
    const NAME: &str = "record";

    fn payload_type() -> String {
        "application/vnd.healhost.book.v1+json".to_owned()
    }
}

/// Where a pruned chain starts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub last: Head,
    /// The events up to `last` that stay, because their heals do.
    pub kept: Vec<Head>,
}

impl Mark for Checkpoint {
    const NAME: &str = "checkpoint";
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Signed {
    pub payload: String,
    #[serde(flatten)]
    pub signature: Signature,
}

impl Signed {
    pub fn new<M: Mark>(mark: &M, key: &Key) -> serde_json::Result<Self> {
        let payload = serde_json::to_string(mark)?;
        let signature = key.sign(&M::payload_type(), payload.as_bytes());
        Ok(Self { payload, signature })
    }

    /// The error says what is wrong with it.
    pub fn open<M: Mark>(&self, keys: &Keyring) -> Result<M, String> {
        keys.check_exactly(&M::payload_type(), self.payload.as_bytes(), &self.signature)
            .and_then(|()| serde_json::from_str(&self.payload).map_err(|why| why.to_string()))
            .map_err(|why| format!("the {} cannot be trusted: {why}", M::NAME))
    }

    pub fn digest(&self) -> String {
        sha256(self.payload.as_bytes())
    }
}
