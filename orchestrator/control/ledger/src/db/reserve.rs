//! Room for the ledger on a full disk.
//!
//! Freed blocks are no help if root has eaten into the file system's own reserve, or something is
//! still writing. So the write-ahead log always owns the blocks that it will need next.
//!
//! ```text
//! reserve/log      becomes the write-ahead log, when the disk is full and there is none
//! reserve/spare    is deleted then, for SQLite's index of the log and the directories of claims
//! ```
//!
//! The blocks lie beyond each file's end, so they cost no writing and no copy takes them along.
//! Nothing here fails: without the room, the write that needs it gives the error.

use healhost_base::fs::Volume;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rustix::fs::{CWD, FallocateFlags, Mode, OFlags, RenameFlags};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const DIRECTORY: &str = "reserve";
const NEXT_LOG: &str = "reserve/log";
const SPARE: &str = "reserve/spare";
pub const LOG: &str = "ledger.db-wal";

/// Enough for some hundreds of transactions.
pub const LOG_BYTES: u64 = 8 << 20;
const SPARE_BYTES: u64 = 1 << 20;
/// The reserve is given up below the first, and made again above the second.
const FULL_BYTES: u64 = 2 << 20;
const PLENTY_BYTES: u64 = 24 << 20;

pub fn is_full(root: &Path) -> bool {
    free(root) < FULL_BYTES
}

/// Before the ledger is opened. `remove_log` has SQLite remove the log, unless it is in use.
pub fn draw_on(root: &Path, remove_log: impl FnOnce()) {
    if !is_full(root) {
        return;
    }
    let next = root.join(NEXT_LOG);
    let log = root.join(LOG);
    if room_in(&next) > 0 && room_in(&log) < SPARE_BYTES {
        remove_log();
        let _ = rustix::fs::renameat_with(CWD, &next, CWD, &log, RenameFlags::NOREPLACE);
    }
    let _ = std::fs::remove_file(root.join(SPARE));
}

/// Before each write, with the ledger open.
pub fn tend(root: &Path) {
    let free = free(root);
    let log = root.join(LOG);
    if free < FULL_BYTES && room_in(&log) < SPARE_BYTES {
        let _ = std::fs::remove_file(root.join(NEXT_LOG));
    }
    // SQLite keeps no lock on the log, so it may be opened here.
    provide(&log, LOG_BYTES, OFlags::empty());
    if free >= PLENTY_BYTES {
        let _ = rustix::fs::mkdir(root.join(DIRECTORY), Mode::RWXU);
        provide(&root.join(NEXT_LOG), LOG_BYTES, OFlags::CREATE);
        provide(&root.join(SPARE), SPARE_BYTES, OFlags::CREATE);
    }
}

/// Before a connection closes. The last to close would delete the log, and its room with it.
pub fn hold_on(root: &Path, connection: &Connection) {
    if free(root) < PLENTY_BYTES {
        let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn free(root: &Path) -> u64 {
    Volume::of(root).map_or(u64::MAX, |volume| volume.free_bytes)
}

/// How far a file can grow in the blocks that it has.
fn room_in(path: &Path) -> u64 {
    let file = path.symlink_metadata();
    file.map_or(0, |file| (file.blocks() * 512).saturating_sub(file.len()))
}

/// Gives a file that much room, once half of it is gone.
fn provide(path: &Path, bytes: u64, create: OFlags) {
    if room_in(path) > bytes / 2 {
        return;
    }
    let flags = create | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let _ = rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR).and_then(|file| {
        let end = rustix::fs::fstat(&file)?.st_size.unsigned_abs();
        rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, end, bytes)
    });
}
