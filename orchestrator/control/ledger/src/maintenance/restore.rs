//! Returns a state directory to a backup. The archive is hostile until it has been checked whole,
//! and the restored ledger is made safe to start from before it takes the place of the old.

use super::archive::Manifest;
use super::check::{self, Contents, Trust};
use super::rights::as_owner;
use crate::db::{FILE, swap};
use crate::layout::HEALS;
use crate::{Ledger, StateDir};
use healhost_base::fs::{lock, sync};
use healhost_base::{Context, Error, Result, Store};
use healhost_domain::Outcome;
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

const CLAIM: &str = "restore";

#[derive(Default)]
pub struct Terms {
    pub trust: Trust,
    pub may_replace: bool,
    pub is_dry_run: bool,
    pub spent_tokens: Option<u64>,
    pub caller: String,
}

/// What `restore` prints.
#[derive(Debug, Serialize)]
pub struct Restored {
    #[serde(flatten)]
    pub contents: Contents,
    /// The heals that were running.
    pub ended: Vec<String>,
    /// The state directory that was there before.
    pub set_aside: Option<PathBuf>,
    pub dry_run: bool,
}

pub fn restore(root: &Path, input: impl Read, terms: &Terms) -> Result<Restored> {
    as_owner(|| {
        if terms.is_dry_run {
            let scratch = tempfile::tempdir().context("create a temporary directory")?;
            return Ok(examine(input, &scratch.path().join("state"), terms)?.1);
        }
        let was_missing = !root.exists();
        replace(root, input, terms).inspect_err(|_| {
            // Only if they are empty.
            for directory in [&root.join("run"), root].iter().filter(|_| was_missing) {
                let _ = std::fs::remove_dir(directory);
            }
        })
    })
}

fn examine(input: impl Read, staged: &Path, terms: &Terms) -> Result<(Manifest, Restored)> {
    let opened = check::open(input, staged, !terms.is_dry_run, &terms.trust);
    let (manifest, contents) = opened.map_err(|error| match error {
        Error::InvalidInput(why) => {
            Error::InvalidInput(format!("cannot restore this backup: {why}"))
        }
        fault => fault,
    })?;
    let restored = Restored {
        contents,
        ended: Vec::new(),
        set_aside: None,
        dry_run: terms.is_dry_run,
    };
    Ok((manifest, restored))
}

fn replace(root: &Path, input: impl Read, terms: &Terms) -> Result<Restored> {
    let store = Store::open(root)?;
    let scratch = store.try_claim(CLAIM)?;
    let scratch = scratch.ok_or_else(|| in_use(root, "another restore runs"))?;
    // Nothing opens the ledger while this is held.
    let vacate = || -> Result<_> {
        let turn = lock(root).context("lock the state directory")?;
        require_vacancy(&store, terms).and(Ok(turn))
    };
    // Once now, to spare the wait for a refusal.
    drop(vacate()?);
    let staged = scratch.path().join("state");
    let (manifest, mut restored) = examine(input, &staged, terms)?;
    restored.ended = prepare(&staged, &restored.contents, terms)?;
    make_durable(&staged, &manifest).context("write the restored files")?;

    let _turn = vacate()?;
    swap::finish(root).context("finish an earlier restore")?;
    swap::decide(root, &staged).context("put the restored files in place")?;
    restored.set_aside = swap::finish(root).context("put the restored files in place")?;
    Ok(restored)
}

fn require_vacancy(store: &Store, terms: &Terms) -> Result<()> {
    let root = store.root();
    let run = store.claim_path(CLAIM).with_file_name("");
    // A ledger may be too damaged to show that it is open.
    for entry in run
        .read_dir()
        .context("list the running commands")?
        .flatten()
    {
        let path = entry.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if name != CLAIM && store.is_claimed(&name)? {
            return Err(in_use(root, &format!("{name} runs")));
        }
    }
    if swap::is_open(root) {
        return Err(in_use(root, "its ledger is open"));
    } else if swap::has_ledger(root) && !terms.may_replace {
        return Err(Error::InvalidInput(format!(
            "{} has a ledger; add --force to set it aside",
            root.display()
        )));
    }
    Ok(())
}

fn in_use(root: &Path, sign: &str) -> Error {
    Error::InvalidInput(format!(
        "{} is in use ({sign}); stop the service, and let other commands end",
        root.display()
    ))
}

/// Records the restore, pauses, and ends the heals that were running. Returns those.
fn prepare(staged: &Path, contents: &Contents, terms: &Terms) -> Result<Vec<String>> {
    let store = Store::open(staged)?;
    let ledger = Ledger::open(staged)?;
    store.directory(HEALS)?;
    let state = StateDir { store, ledger };
    let clause = format!(
        "paused by {}, who restored the backup of {} at {}",
        terms.caller, contents.created_at, contents.head
    );
    state.ledger.note_restore(&clause, terms.spent_tokens)?;
    let ended = state.ledger.unfinished()?;
    for id in &ended {
        let reason = "it was running when the restored backup was made";
        state.finish_without_patch(id, Outcome::Error, reason)?;
    }
    for repo_state in state.ledger.repo_states()? {
        state.ledger.amend(&repo_state.repo, |repo_state, _| {
            repo_state.doubt_approvals();
            Ok(())
        })?;
    }
    state.ledger.close_whole().and(Ok(ended))
}

fn make_durable(staged: &Path, manifest: &Manifest) -> std::io::Result<()> {
    let names = manifest.files.keys().map(String::as_str);
    let names = names.chain([FILE, HEALS]).map(Path::new);
    let paths: BTreeSet<_> = names.flat_map(Path::ancestors).collect();
    let paths = paths.iter().map(|name| staged.join(name));
    // The patch of a heal that was running has been withdrawn.
    (paths.filter(|path| path.exists())).try_for_each(|path| sync(&path))
}
