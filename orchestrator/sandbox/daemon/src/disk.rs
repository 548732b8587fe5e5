//! The files behind a VM's disks and memory. The host creates them, and never parses them.

use healhost_base::{Context, Result};
use healhost_sandbox_host::program;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

/// Makes an empty, sparse file that only `owner` can open.
pub fn create_for(path: &Path, owner: u32, mib: u32) -> Result<()> {
    let create = || -> io::Result<()> {
        File::create_new(path)?.set_len(u64::from(mib) << 20)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        chown(path, Some(owner), Some(owner))
    };
    create().context(format_args!("create {}", path.display()))
}

/// Makes an empty ext4 disk. It has no journal, since no disk is used again after a crash.
pub fn format_for(path: &Path, owner: u32, mib: u32) -> Result<()> {
    create_for(path, owner, mib)?;
    let mut mkfs = Command::new(program::require("mkfs.ext4", "e2fsprogs")?);
    mkfs.args(["-q", "-F", "-m0", "-b4096"]);
    mkfs.arg("-O^has_journal,^resize_inode,sparse_super2");
    mkfs.arg("-Elazy_itable_init,nodiscard,num_backup_sb=0");
    program::output(mkfs.arg(path), "").map(drop)
}
