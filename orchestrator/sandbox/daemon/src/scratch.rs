//! A baseline's scratch disk, as it was at the snapshot. Each clone gets a new disk that equals it.
//!
//! It is kept as a list of its few blocks that are not zero: an offset, then the block. The host
//! copies those and never parses them.

use crate::disk;
use healhost_base::{Context, Error, Result};
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const BLOCK: usize = 4096;
const RECORD: usize = size_of::<u64>() + BLOCK;
/// Every restore writes this much, so a guest must not be able to make it large.
const MAX_MIB: usize = 32;

/// Replaces the disk `source`, whose VMM is gone, with its list at `list`.
pub fn pack(source: &Path, list: &Path) -> Result<()> {
    let records = records(source).context(format_args!("read {}", source.display()))?;
    let records = records.ok_or_else(|| {
        Error::Internal(format!(
            "the VM wrote over {MAX_MIB} MiB to its scratch disk before its snapshot"
        ))
    })?;
    (fs::write(list, records).and_then(|()| fs::remove_file(source)))
        .context(format_args!("write {}", list.display()))
}

/// Makes a sparse disk of `mib` from a list.
pub fn unpack_for(list: &Path, path: &Path, owner: u32, mib: u32) -> Result<()> {
    disk::create_for(path, owner, mib)?;
    fill(list, path).context(format_args!("fill {}", path.display()))
}

fn records(source: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(source)?;
    let mut block = [0; BLOCK];
    let mut records = Vec::new();
    let mut at = 0;
    while records.len() <= MAX_MIB << 20 {
        at = match rustix::fs::seek(&file, SeekFrom::Data(at)) {
            Err(Errno::NXIO) => return Ok(Some(records)),
            data => data? / BLOCK as u64 * BLOCK as u64,
        };
        file.read_exact_at(&mut block, at)?;
        if block != [0; BLOCK] {
            records.extend(at.to_le_bytes());
            records.extend_from_slice(&block);
        }
        at += BLOCK as u64;
    }
    Ok(None)
}

fn fill(list: &Path, path: &Path) -> io::Result<()> {
    let records = fs::read(list)?;
    let disk = File::options().write(true).open(path)?;
    for record in records.chunks(RECORD) {
        match record.split_first_chunk() {
            Some((at, block)) if block.len() == BLOCK => {
                disk.write_all_at(block, u64::from_le_bytes(*at))?;
            }
            _ => {
                return Err(io::Error::other(
                    "the baseline's list of blocks is cut short",
                ));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn sparse(path: &Path, bytes: u64) -> File {
        let file = File::create(path).unwrap();
        file.set_len(bytes).unwrap();
        file
    }

    #[test]
    fn a_disk_that_its_guest_has_filled_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let [source, list] = ["source", "list"].map(|name| directory.path().join(name));
        fs::write(&source, vec![1; (MAX_MIB + 1) << 20]).unwrap();
        let error = pack(&source, &list).unwrap_err().to_string();
        assert!(error.contains("over 32 MiB") && !list.exists(), "{error}");
    }

    proptest! {
        #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_clones_disk_equals_the_templates(
            writes in prop::collection::vec((0..1_000_000u64, 0..3u8, 1..10_000usize), 0..8),
        ) {
            let directory = tempfile::tempdir().unwrap();
            let [source, list, copy] = ["a", "b", "c"].map(|name| directory.path().join(name));
            let file = sparse(&source, 1 << 20);
            for (at, byte, length) in writes {
                file.write_all_at(&vec![byte; length], at).unwrap();
            }
            let expected = fs::read(&source).unwrap();
            pack(&source, &list).unwrap();
            sparse(&copy, 1 << 20);
            fill(&list, &copy).unwrap();
            prop_assert!(fs::read(&copy).unwrap() == expected);
            let used = expected.chunks(BLOCK).filter(|block| block.iter().any(|byte| *byte != 0));
            prop_assert_eq!(fs::read(&list).unwrap().len(), used.count() * RECORD);
        }
    }
}
