//! The audit trail: checking it, in the ledger or in an export, and exporting it.
//!
//! ```text
//! [checkpoint] ◀─ event ◀─ event ◀─ event ◀─ head       each is signed
//!                            └─ seal ─▶ a finished heal's rows, patch and proof
//! ```

#[cfg(test)]
mod tests;
mod walk;

pub use crate::format::Head;

use crate::db::{Fallible, Trail};
use crate::finding::Finding;
use crate::format::Entry;
use crate::signing::Keyring;
use healhost_base::{Error, Result};
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use walk::Walk;

const MAX_LINE_BYTES: u64 = 16 << 20;

/// What `audit verify` prints.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub verified: bool,
    pub problem: Option<String>,
    /// The first event that is altered or missing, if the problem is with one.
    pub event: Option<i64>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// What held, up to the first problem.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub events: u64,
    /// The events that a ledger held before it had a chain.
    pub signed_later: u64,
    pub sealed_heals: u64,
    pub files: u64,
    pub pruned_through: Option<i64>,
    pub head: Option<String>,
    pub given_head: Option<GivenHead>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GivenHead {
    Found,
    /// It is older than the checkpoint, so there is nothing to compare it with.
    Pruned,
}

impl Report {
    fn new(summary: Summary, finding: Option<Finding>) -> Self {
        Self {
            verified: finding.is_none(),
            event: finding.as_ref().and_then(|finding| finding.event),
            problem: finding.map(|finding| finding.problem),
            summary,
        }
    }
}

/// How a trail is to be checked.
#[derive(Clone, Copy)]
pub struct Audit<'a> {
    /// The state directory.
    pub root: &'a Path,
    /// The file of public keys to use instead of the host's.
    pub key: Option<&'a Path>,
    pub head: Option<&'a Head>,
}

impl Audit<'_> {
    /// Checks the ledger, and writes nothing to it.
    pub fn ledger(self, with_files: bool) -> Result<Report> {
        let unopened = |finding| Ok(Report::new(Summary::default(), Some(finding)));
        let trail = match Trail::find(self.root)?.map(|path| Trail::open(&path)) {
            Some(Ok(trail)) => trail,
            Some(Err(why)) => return unopened(Finding::of(why)),
            None if self.head.is_some() => return unopened(Finding::new("the ledger is gone")),
            None => return Err(Trail::absent(self.root)),
        };
        let keys = Keyring::chosen(self.key, self.root)?;
        let mut walk = Walk::new(&keys, self.head, with_files.then_some(self.root));
        let finding = follow_ledger(&trail, &mut walk).err().map(Finding::of);
        Ok(Report::new(walk.summary, finding))
    }

    pub fn export(self, path: &Path) -> Result<Report> {
        let unreadable = |error| Error::unreadable(path, &error);
        let file = BufReader::new(File::open(path).map_err(unreadable)?);
        let keys = Keyring::chosen(self.key, self.root)?;
        let mut walk = Walk::new(&keys, self.head, None);
        let finding = follow_export(file, &mut walk).map_err(unreadable)?;
        Ok(Report::new(walk.summary, finding))
    }
}

fn follow_ledger(trail: &Trail, walk: &mut Walk) -> Fallible<()> {
    trail.entries(&mut |entry| Ok(walk.take(entry)?))?;
    walk.end()?;
    trail.heals(&mut |id, state| {
        let problem = match walk.heals.get(id) {
            None => format!("heal {id} was added: no event tells of it"),
            Some(told) if told != state => {
                format!("heal {id} is in {state}, but its events say {told}")
            }
            Some(_) => return Ok(()),
        };
        Err(Finding::new(problem).into())
    })?;
    trail.check_database()?;
    trail.check_records(walk.keys)
}

fn follow_export(mut file: impl BufRead, walk: &mut Walk) -> io::Result<Option<Finding>> {
    let mut line = Vec::new();
    for number in 1u64.. {
        line.clear();
        if (&mut file)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?
            == 0
        {
            break;
        }
        // One spelling only, or two readers might find different things in one line.
        let entry = serde_json::from_slice(&line).ok();
        let taken = match entry.filter(|entry| line_of(entry).is_ok_and(|own| own == line)) {
            Some(entry) => walk.take(entry),
            None => walk.close_seal().and(Err(Finding::at(
                walk.expected(),
                format!("cannot be confirmed: line {number} is not as healhost wrote it"),
            ))),
        };
        if let Err(finding) = taken {
            return Ok(Some(finding));
        }
    }
    Ok(walk.end().err())
}

fn line_of(entry: &Entry) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    Ok(line)
}

/// Writes the trail as it is, sound or not, as JSON Lines.
pub fn export(root: &Path, mut output: impl Write) -> Result<()> {
    Trail::read(root, |trail| {
        let written = trail
            .entries(&mut |entry| Ok(output.write_all(&line_of(&entry)?)?))
            .and_then(|()| Ok(output.flush()?));
        let is_unwanted = |why: &io::Error| why.kind() == io::ErrorKind::BrokenPipe;
        match written {
            Err(why) if why.downcast_ref().is_some_and(is_unwanted) => Ok(()),
            written => written,
        }
    })
}
