//! Reads a tar file, compressed or not, in bounded memory.

use super::{at, invalid};
use healhost_sandbox_host::program;
use sha2::{Digest, Sha256};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// The tar crate keeps a member's long names and attributes in memory.
const MAX_HEADER: u64 = 1 << 20;
const NOBODY: u32 = 65534;
const COMPRESSORS: [(&[u8], &str); 3] = [
    (b"\x1f\x8b", "gzip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ\0", "xz"),
];

pub type Entry<'a, 'b> = tar::Entry<'a, &'a mut (dyn Read + 'b)>;

/// Visits each member of the tar file at `path`. Returns the uncompressed file's SHA-256.
pub fn each_entry(
    path: &Path,
    mut visit: impl FnMut(&Path, &mut Entry) -> io::Result<()>,
) -> io::Result<String> {
    let (source, decompressor) = open(path)?;
    let allowance = Cell::new(MAX_HEADER);
    let mut reader = Hashing::new(Rationed {
        source: BufReader::with_capacity(1 << 16, source),
        allowance: &allowance,
    });
    let mut archive = tar::Archive::new(&mut reader as &mut dyn Read);
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|why| invalid(format!("it is no whole tar file: {why}")))?;
        let name = entry.path()?.into_owned();
        let size = entry.size();
        allowance.set(u64::MAX);
        visit(&name, &mut entry).map_err(at(format_args!("{name:?}")))?;
        // What the visitor left is not to be taken for the next member's header.
        io::copy(&mut entry.take(size), &mut io::sink())?;
        allowance.set(MAX_HEADER);
    }
    io::copy(&mut reader, &mut io::sink())?;
    decompressor.map_or(Ok(()), Decompressor::finish)?;
    Ok(reader.finish())
}

fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<Decompressor>)> {
    let file = File::open(path)?;
    let mut start = [0; 6];
    let length = file.read_at(&mut start, 0)?;
    let is_used = |(magic, _): &(&[u8], _)| start[..length].starts_with(magic);
    let Some((_, name)) = COMPRESSORS.into_iter().find(is_used) else {
        return Ok((Box::new(file), None));
    };
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(name);
    command
        .arg("-dcq")
        .env_clear()
        .env("PATH", program::SYSTEM_PATH);
    command.stdin(file).stdout(writer).stderr(Stdio::null());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let child = command.spawn().map_err(at(format_args!("run {name}")))?;
    Ok((Box::new(reader), Some(Decompressor { name, child })))
}

struct Decompressor {
    name: &'static str,
    child: Child,
}

impl Decompressor {
    fn finish(mut self) -> io::Result<()> {
        if self.child.wait()?.success() {
            Ok(())
        } else {
            Err(invalid(format!("its {} data is damaged", self.name)))
        }
    }
}

impl Drop for Decompressor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Rationed<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        let over = || invalid("a header or its padding is over 1 MiB long");
        self.allowance.set(left.ok_or_else(over)?);
        Ok(length)
    }
}

pub struct Hashing<R> {
    source: R,
    hasher: Sha256,
}

impl<R> Hashing<R> {
    pub fn new(source: R) -> Self {
        let hasher = Sha256::new();
        Self { source, hasher }
    }

    /// The digest of what was read, as OCI writes it.
    pub fn finish(self) -> String {
        format!("sha256:{}", self.hex())
    }

    pub fn hex(self) -> String {
        hex::encode(self.hasher.finalize())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
