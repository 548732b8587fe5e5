//! How much an import may still write.

use super::invalid;
use std::cell::Cell;
use std::io;
use std::sync::Weak;

/// A file takes whole blocks of this size, and at least one.
const BLOCK: u64 = 4096;

pub struct Budget {
    mib: u64,
    blocks: Cell<u64>,
    /// Gone once nobody waits for the import.
    wanted: Weak<()>,
}

impl Budget {
    pub fn new(mib: u64, wanted: Weak<()>) -> Self {
        let blocks = Cell::new((mib << 20) / BLOCK);
        Self {
            mib,
            blocks,
            wanted,
        }
    }

    /// Call this before the file is written.
    pub fn charge_file(&self, bytes: u64) -> io::Result<()> {
        self.proceed()?;
        let left = self.blocks.get().checked_sub(bytes.div_ceil(BLOCK).max(1));
        let over = || invalid(format!("the archive unpacks to more than {} MiB", self.mib));
        self.blocks.set(left.ok_or_else(over)?);
        Ok(())
    }

    pub fn proceed(&self) -> io::Result<()> {
        match self.wanted.strong_count() {
            0 => Err(io::Error::other("the import was interrupted")),
            _ => Ok(()),
        }
    }
}
