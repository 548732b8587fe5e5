//! Puts a restored ledger, with its keys and its heals' files, in the place of the present one.
//!
//! The state directory may be a mount point, so its parts move one by one. A single rename decides:
//! before it nothing has changed, and after it whoever next opens the ledger finishes the moves.

use super::{FILE, Fallible, reserve, schema};
use crate::layout::HEALS;
use crate::signing::KEYS;
use healhost_base::fs::sync;
use healhost_base::random_id;
use rusqlite::ErrorCode;
use rustix::fs::{CWD, RenameFlags};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Holds the new parts that are not yet in place, and the old ones that have made way.
const PENDING: &str = "restore.pending";
const REPLACED: &str = "replaced";

/// Each new part, and what must go before it. A log would be replayed into the wrong ledger.
const PARTS: [(&str, &[&str]); 3] = [
    (KEYS, &[KEYS]),
    (HEALS, &[HEALS]),
    (
        FILE,
        &[reserve::LOG, "ledger.db-shm", "ledger.db-journal", FILE],
    ),
];

pub fn is_pending(root: &Path) -> bool {
    exists(&root.join(PENDING))
}

pub fn has_ledger(root: &Path) -> bool {
    is_pending(root) || exists(&root.join(FILE))
}

/// Whether any process has the ledger open.
pub fn is_open(root: &Path) -> bool {
    let alone = schema::connect_alone(&root.join(FILE), Duration::ZERO);
    alone.is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
}

/// `staged` has every part, on disk, and is on the same file system. The caller has locked `root`.
pub fn decide(root: &Path, staged: &Path) -> io::Result<()> {
    std::fs::create_dir(staged.join(REPLACED))?;
    sync(staged)?;
    shift(staged, &root.join(PENDING))
}

/// Returns where the old parts went, if there were any. The caller has locked `root`.
pub fn finish(root: &Path) -> Fallible<Option<PathBuf>> {
    if !is_pending(root) {
        return Ok(None);
    }
    let pending = root.join(PENDING);
    let finish = || -> Fallible<_> {
        for (from, to) in moves(root) {
            shift(&from, &to)?;
        }
        if !exists(&root.join(FILE)) {
            return Err("it has no ledger".into());
        }
        let replaced = pending.join(REPLACED);
        let now = jiff::Timestamp::now();
        let name = format!("{REPLACED}-{}-{}", now.strftime("%F"), random_id()?);
        let aside = match std::fs::remove_dir(&replaced) {
            Err(error) if error.kind() != ErrorKind::NotFound => Some(root.join(name)),
            _ => None,
        };
        aside.iter().try_for_each(|aside| shift(&replaced, aside))?;
        std::fs::remove_dir_all(&pending)?;
        Ok(sync(root).map(|()| aside)?)
    };
    finish()
        .map_err(|why| format!("cannot finish the restore in {}: {why}", pending.display()).into())
}

/// The renames that remain, in order.
pub fn moves(root: &Path) -> Vec<(PathBuf, PathBuf)> {
    let pending = root.join(PENDING);
    let mut moves = Vec::new();
    for (part, old) in PARTS.iter().filter(|(part, _)| exists(&pending.join(part))) {
        let present = old.iter().filter(|name| exists(&root.join(name)));
        moves.extend(present.map(|name| (root.join(name), pending.join(REPLACED).join(name))));
        moves.push((pending.join(part), root.join(part)));
    }
    moves
}

/// It replaces nothing, and is on disk before the next.
fn shift(from: &Path, to: &Path) -> io::Result<()> {
    rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?;
    ([to, from].iter().filter_map(|path| path.parent())).try_for_each(sync)
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
