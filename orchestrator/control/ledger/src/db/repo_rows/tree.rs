//! A Merkle tree over one repository's offers, so that one can be checked or changed without
//! reading the others.
//!
//! A node's path is a string of hex digits. An inner node maps its children's paths to their
//! digests, and a leaf maps ids to the digests of their rows. Each node is checked against its
//! parent as it is read, and the root against the repository's signed record.

use super::altered;
use crate::db::Fallible;
use healhost_base::sha256;
use rusqlite::{Connection, OptionalExtension};
use std::collections::{BTreeMap, BTreeSet};

/// The length of a leaf's path, which allows 4,096 leaves.
const DEPTH: usize = 3;

type Node = BTreeMap<String, String>;

pub struct Tree<'a> {
    connection: &'a Connection,
    repo: String,
    /// Absent while the tree is empty.
    root: Option<String>,
    checked: BTreeMap<String, Node>,
    unsaved: BTreeSet<String>,
}

impl<'a> Tree<'a> {
    pub fn new(connection: &'a Connection, repo: &str, root: Option<String>) -> Self {
        Self {
            connection,
            repo: repo.to_owned(),
            root,
            checked: BTreeMap::new(),
            unsaved: BTreeSet::new(),
        }
    }

    /// Every entry that is filed under `key`, among some others.
    pub fn leaf(&mut self, key: &str) -> Fallible<&Node> {
        Ok(self.node(&path_of(key))?)
    }

    /// Files the digest of the row `id` under `key`, or removes it.
    pub fn set(&mut self, key: &str, id: &str, digest: Option<String>) -> Fallible<()> {
        self.set_child(&path_of(key), id, digest)
    }

    /// Every entry. It also fails if the table has a node that is not in the tree.
    pub fn entries(&mut self) -> Fallible<Node> {
        let mut level = self.node("")?.clone();
        let mut nodes = usize::from(self.root.is_some());
        for _ in 0..DEPTH {
            nodes += level.len();
            for path in std::mem::take(&mut level).into_keys() {
                level.extend(self.node(&path)?.clone());
            }
        }
        let count = "SELECT count(*) FROM offer_tree WHERE repo = ?";
        let stored: u32 = (self.connection).query_row(count, [&self.repo], |row| row.get(0))?;
        if stored as usize != nodes {
            return Err(altered(&self.repo));
        }
        Ok(level)
    }

    /// Writes the nodes that have changed, and returns the root's digest.
    pub fn save(&mut self) -> Fallible<Option<String>> {
        // A path sorts after its parent's, so children are written first.
        while let Some(path) = self.unsaved.pop_last() {
            let node = &self.checked[&path];
            let digest = if node.is_empty() {
                let delete = "DELETE FROM offer_tree WHERE repo = ? AND path = ?";
                self.connection.execute(delete, [&self.repo, &path])?;
                None
            } else {
                let children = serde_json::to_string(node)?;
                let replace = "REPLACE INTO offer_tree VALUES (?, ?, ?)";
                let mut replace = self.connection.prepare_cached(replace)?;
                replace.execute([&self.repo, &path, &children])?;
                Some(sha256(children.as_bytes()))
            };
            match parent_of(&path) {
                Some(parent) => self.set_child(parent, &path, digest)?,
                None => self.root = digest,
            }
        }
        Ok(self.root.clone())
    }

    fn set_child(&mut self, path: &str, child: &str, digest: Option<String>) -> Fallible<()> {
        let node = self.node(path)?;
        match digest {
            Some(digest) => node.insert(child.to_owned(), digest),
            None => node.remove(child),
        };
        self.unsaved.insert(path.to_owned());
        Ok(())
    }

    fn node(&mut self, path: &str) -> Fallible<&mut Node> {
        if !self.checked.contains_key(path) {
            let digest = match parent_of(path) {
                Some(parent) => self.node(parent)?.get(path).cloned(),
                None => self.root.clone(),
            };
            if let Some(digest) = digest {
                let node = self.read(path, &digest)?;
                self.checked.insert(path.to_owned(), node);
            }
        }
        Ok(self.checked.entry(path.to_owned()).or_default())
    }

    fn read(&self, path: &str, digest: &str) -> Fallible<Node> {
        let query = "SELECT children FROM offer_tree WHERE repo = ? AND path = ?";
        let mut query = self.connection.prepare_cached(query)?;
        let children = query.query_row([&*self.repo, path], |row| row.get::<_, String>(0));
        match children.optional()? {
            Some(json) if sha256(json.as_bytes()) == digest => Ok(serde_json::from_str(&json)?),
            _ => Err(altered(&self.repo)),
        }
    }
}

fn path_of(key: &str) -> String {
    sha256(key.as_bytes())[..DEPTH].to_owned()
}

fn parent_of(path: &str) -> Option<&str> {
    path.get(..path.len().checked_sub(1)?)
}
