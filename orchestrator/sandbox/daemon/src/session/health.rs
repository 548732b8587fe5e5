//! Tells a bad snapshot from a restore that failed for the host's reasons.
//!
//! The two can look alike: a VMM that is short of memory exits as one with a corrupt file does.
//! So the files are compared with the checksum that was taken with the snapshot. One that is intact
//! but never restores is caught by counting its failures.

use crate::vmm::files;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const CHECKSUM: &str = "checksum";
/// It has one byte for each restore that has failed since the last one that worked.
const FAILURES: &str = "failures";
/// After this many, a heal tries to build a replacement.
const MAX_FAILURES: u64 = 3;
const CHUNK: usize = 256 << 10;

pub fn record_checksum(baseline: &Path) -> io::Result<()> {
    fs::write(baseline.join(CHECKSUM), checksum(baseline)?)
}

/// Whether the files are not those that the snapshot left.
pub fn is_damaged(baseline: &Path) -> io::Result<bool> {
    match checksum(baseline) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(true),
        found => Ok(found?.as_bytes() != fs::read(baseline.join(CHECKSUM))?),
    }
}

pub fn count_failure(baseline: &Path) -> io::Result<()> {
    let mut options = File::options();
    let mut file = (options.append(true).create(true)).open(baseline.join(FAILURES))?;
    file.write_all(b".")
}

pub fn has_failed(baseline: &Path) -> bool {
    baseline.join(FAILURES).exists()
}

pub fn keeps_failing(baseline: &Path) -> bool {
    let failures = baseline.join(FAILURES).metadata();
    failures.is_ok_and(|file| file.len() >= MAX_FAILURES)
}

pub fn forget_failures(baseline: &Path) -> io::Result<()> {
    match fs::remove_file(baseline.join(FAILURES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Of the files that a restore reads. Holes are skipped, and count the same as zeros.
fn checksum(baseline: &Path) -> io::Result<String> {
    let mut hasher = crc32fast::Hasher::new();
    let mut buffer = vec![0; CHUNK];
    let zeros = vec![0; CHUNK];
    for name in [files::SCRATCH, files::MEMORY, files::STATE] {
        let file = File::open(baseline.join(name))?;
        let length = file.metadata()?.len();
        hasher.update(&length.to_le_bytes());
        let mut at = 0;
        while at < length {
            at = match rustix::fs::seek(&file, SeekFrom::Data(at)) {
                Err(Errno::NXIO) => break,
                data => data? / CHUNK as u64 * CHUNK as u64,
            };
            let size = usize::try_from(length - at).map_or(CHUNK, |rest| rest.min(CHUNK));
            file.read_exact_at(&mut buffer[..size], at)?;
            if buffer[..size] != zeros[..size] {
                hasher.update(&at.to_le_bytes());
                hasher.update(&buffer[..size]);
            }
            at += CHUNK as u64;
        }
    }
    Ok(format!("{:08x}", hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const LENGTH: u64 = 700_000;
    const NAMES: [&str; 3] = [files::SCRATCH, files::MEMORY, files::STATE];

    proptest! {
        #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_changed_byte_or_length_is_damage_and_a_filled_hole_is_not(
            name in prop::sample::select(&NAMES[..]), data in 0..LENGTH, changed in 0..LENGTH,
        ) {
            let directory = tempfile::tempdir().unwrap();
            let baseline = directory.path();
            for name in NAMES {
                let file = File::create(baseline.join(name)).unwrap();
                file.set_len(LENGTH).unwrap();
                file.write_all_at(&[1], data).unwrap();
            }
            record_checksum(baseline).unwrap();
            let path = baseline.join(name);
            let mut content = fs::read(&path).unwrap();
            let is_damage = |content: &[u8]| {
                fs::write(&path, content).unwrap();
                is_damaged(baseline).unwrap()
            };
            prop_assert!(!is_damage(&content));
            prop_assert!(is_damage(&content[..content.len() - 1]));
            content[usize::try_from(changed).unwrap()] ^= 1;
            prop_assert!(is_damage(&content));
        }
    }
}
