//! What makes a backup good. `backup` and `restore` ask the same.

use super::archive::{self, Manifest};
use crate::audit::{Audit, GivenHead, Head};
use crate::db::{FILE, Fallible, Trail};
use crate::layout::{PATCH, PROOF};
use crate::proof::{self, Patch};
use crate::signing::{Key, Keyring};
use healhost_base::{Error, Result};
use serde::Serialize;
use std::io::{BufReader, Read};
use std::path::Path;

/// What is known of a backup from elsewhere. Anybody can make one that agrees with itself.
#[derive(Default)]
pub struct Trust {
    pub keys: Option<Keyring>,
    pub head: Option<Head>,
}

/// What `backup` and `restore` print.
#[derive(Debug, Serialize)]
pub struct Contents {
    pub created_at: String,
    pub head: String,
    pub keyid: String,
    pub events: u64,
    /// The finished ones.
    pub heals: u64,
    pub files: usize,
}

/// Unpacks an archive into `root`, and checks it whole. A bad one is [`Error::InvalidInput`].
pub fn open(
    input: impl Read,
    root: &Path,
    keeps_logs: bool,
    trust: &Trust,
) -> Result<(Manifest, Contents)> {
    let manifest = archive::unpack(BufReader::new(input), root, keeps_logs)?;
    // The paths of a scratch directory would tell the reader nothing.
    let relative = |why: String| why.replace(&format!("{}/", root.display()), "");
    let contents = check(root, &manifest, trust);
    let contents = contents.map_err(|why| Error::InvalidInput(relative(why.to_string())))?;
    Ok((manifest, contents))
}

fn check(root: &Path, manifest: &Manifest, trust: &Trust) -> Fallible<Contents> {
    let key = Key::load(root)?.public();
    let keys = Keyring::of_host(root)?;
    if let Some(trusted) = &trust.keys
        && let Some(other) = (keys.keys().iter()).find(|key| !trusted.keys().contains(key))
    {
        return Err(format!("its key {} is not a trusted one", other.id()).into());
    }
    Trail::open(&root.join(FILE))?.check_paths(&keys)?;
    let head = trust.head.as_ref();
    let audit = Audit {
        root,
        key: None,
        head,
    };
    let report = audit.ledger(true)?;
    if let Some(problem) = report.problem {
        return Err(problem.into());
    } else if report.summary.given_head == Some(GivenHead::Pruned) {
        return Err("the given head was pruned from it, so it cannot be compared".into());
    }
    for name in Trail::open(&root.join(FILE))?.proofs()? {
        // The trail has vouched that none is lost, apart from those that went before seals.
        if manifest.files.contains_key(&name) {
            check_proof(&root.join(&name), &keys).map_err(|why| format!("{name}: {why}"))?;
        }
    }
    Ok(Contents {
        created_at: manifest.created_at.parse::<jiff::Timestamp>()?.to_string(),
        head: report.summary.head.unwrap_or_default(),
        keyid: key.id(),
        events: report.summary.events,
        heals: report.summary.sealed_heals,
        files: manifest.files.len(),
    })
}

fn check_proof(path: &Path, keys: &Keyring) -> Fallible<()> {
    let verdict = proof::verify(path, None, keys)?;
    // One from before proofs were signed has its heal's seal instead.
    let is_bare = verdict.statement.is_some() && verdict.keyid.is_none();
    if verdict.verified || (is_bare && verdict.patch != Patch::Differs) {
        Ok(())
    } else {
        Err(format!(
            "it is no {PROOF} of its {PATCH}: {}",
            verdict.problems.join("; ")
        )
        .into())
    }
}
