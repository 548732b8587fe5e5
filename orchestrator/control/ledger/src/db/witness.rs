//! A file beside the signing key, which holds the revision of the latest signed head.
//!
//! An earlier copy of the whole ledger is validly signed, so only something outside it can show
//! that it is old. The file is written after each commit, so it is never ahead of an honest ledger.

use crate::signing::{KEYS, WITNESS};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const DIGITS: usize = 20;

pub fn path(root: &Path) -> PathBuf {
    root.join(KEYS).join(WITNESS)
}

/// Zero if the file is missing or holds no number. Read it before the ledger, or while holding
/// the write lock: otherwise another process's commit would look like a rollback.
pub fn read(root: &Path) -> u64 {
    let read = |file: File| file.lock_shared().map(|()| revision_in(&file));
    File::open(path(root)).and_then(read).unwrap_or(0)
}

/// Never lowers the number, since writers may get here in any order.
pub fn raise(root: &Path, revision: u64) -> io::Result<()> {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    let file = options.open(path(root))?;
    file.lock()?;
    if revision_in(&file) < revision {
        // In place and of one length, so that it needs no free block.
        file.write_all_at(format!("{revision:0DIGITS$}").as_bytes(), 0)?;
    }
    Ok(())
}

fn revision_in(file: &File) -> u64 {
    let text = io::read_to_string(file.take(DIGITS as u64));
    text.ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}
