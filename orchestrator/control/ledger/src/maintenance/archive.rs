//! A backup is a plain tar archive of regular files, in this order:
//!
//! ```text
//! format            "healhost backup 1"
//! ledger.db, keys/…, heals/ID/…
//! manifest.json     the SHA-256 of each of those
//! ```

use crate::db::FILE;
use crate::layout::{is_log, is_output};
use crate::signing::is_key_file;
use healhost_base::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

const FORMAT: &str = "format";
const SIGNATURE: &str = "healhost backup ";
const VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST: u64 = 256 << 20;
/// What a tar header holds without an extension.
const MAX_NAME: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub created_at: String,
    /// The version that made it.
    pub healhost: String,
    pub files: BTreeMap<String, String>,
}

/// Whether a path below the state directory has a place in a backup.
pub fn belongs(name: &str) -> bool {
    name.len() <= MAX_NAME && (name == FILE || is_key_file(name) || is_output(name))
}

pub struct Writer<W: Write> {
    tar: tar::Builder<W>,
    began: jiff::Timestamp,
    files: BTreeMap<String, String>,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = Self {
            tar: tar::Builder::new(output),
            began: jiff::Timestamp::now(),
            files: BTreeMap::new(),
        };
        let format = format!("{SIGNATURE}{VERSION}\n");
        writer.append(FORMAT, format.len() as u64, format.as_bytes())?;
        Ok(writer)
    }

    /// Takes the first `bytes`, since a running heal's log grows meanwhile.
    pub fn add(&mut self, name: &str, bytes: u64, content: impl Read) -> io::Result<()> {
        let mut content = Hashed::new(content.take(bytes));
        self.append(name, bytes, &mut content)?;
        if content.bytes < bytes {
            return Err(io::Error::other("it became shorter"));
        }
        self.files.insert(name.to_owned(), content.digest());
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let manifest = serde_json::to_vec_pretty(&Manifest {
            created_at: format!("{:.0}", self.began),
            healhost: env!("CARGO_PKG_VERSION").to_owned(),
            files: std::mem::take(&mut self.files),
        })?;
        self.append(MANIFEST, manifest.len() as u64, &manifest[..])?;
        self.tar.into_inner()?.flush()
    }

    fn append(&mut self, name: &str, bytes: u64, content: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.began.as_second().unsigned_abs());
        self.tar.append_data(&mut header, name, content)
    }
}

/// Writes the files into the empty directory `root`, and requires them to be as the manifest says.
/// Without `keeps_logs`, logs are only hashed. A bad archive is [`Error::InvalidInput`].
pub fn unpack(input: impl Read, root: &Path, keeps_logs: bool) -> Result<Manifest> {
    let mut archive = tar::Archive::new(input);
    // Raw, so that an extension is a member like any other, and is refused.
    let mut members = archive.entries().map_err(damaged)?.raw(true);
    check_format(members.next().and_then(|first| first.ok()))?;
    let mut found = BTreeMap::new();
    while let Some(member) = members.next() {
        let member = member.map_err(damaged)?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        if !member.header().entry_type().is_file() {
            return Err(bad(format!("{name:?} is not a regular file")));
        } else if name == MANIFEST {
            let text = io::BufReader::new(member.take(MAX_MANIFEST));
            let manifest: Manifest = serde_json::from_reader(text).map_err(damaged)?;
            if members.next().is_some() {
                return Err(bad("something follows its manifest"));
            }
            return compare(&manifest.files, &found).and(Ok(manifest));
        } else if !belongs(&name) || found.contains_key(&name) {
            return Err(bad(format!("{name:?} has no place in it")));
        }
        let mut content = Hashed::new(member);
        if keeps_logs || !is_log(&name) {
            extract(&mut content, &root.join(&name))?;
        } else {
            io::copy(&mut content, &mut io::sink()).map_err(damaged)?;
        }
        found.insert(name, content.digest());
    }
    Err(bad("it ends before its manifest"))
}

fn check_format(first: Option<tar::Entry<impl Read>>) -> Result<()> {
    let mut text = String::new();
    if let Some(member) = first.filter(|member| *member.path_bytes() == *FORMAT.as_bytes()) {
        let _ = member.take(100).read_to_string(&mut text);
    }
    let version = text.strip_prefix(SIGNATURE).map(str::trim_end);
    match version.and_then(|version| version.parse().ok()) {
        Some(VERSION) => Ok(()),
        Some(version) => Err(bad(format!(
            "another healhost wrote it (format {version}; this one reads {VERSION})"
        ))),
        None => Err(bad("it is not a healhost backup, or it is compressed")),
    }
}

fn extract(content: &mut impl Read, path: &Path) -> Result<()> {
    let mut write = || {
        let mut directories = DirBuilder::new();
        (directories.recursive(true).mode(0o700)).create(path.with_file_name(""))?;
        let mut options = File::options();
        let mut file = (options.write(true).create_new(true).mode(0o600)).open(path)?;
        io::copy(content, &mut file).map(drop)
    };
    write().context(format_args!("unpack {}", path.display()))
}

fn compare(listed: &BTreeMap<String, String>, found: &BTreeMap<String, String>) -> Result<()> {
    let mut names = listed.keys().chain(found.keys());
    match names.find(|name| listed.get(*name) != found.get(*name)) {
        Some(name) => Err(bad(format!("{name:?} is not as its manifest says"))),
        None if !found.contains_key(FILE) => Err(bad("it has no ledger")),
        None => Ok(()),
    }
}

fn bad(why: impl Into<String>) -> Error {
    Error::InvalidInput(why.into())
}

fn damaged(why: impl std::fmt::Display) -> Error {
    bad(format!("it is damaged: {why}"))
}

struct Hashed<R> {
    inner: R,
    hasher: Sha256,
    bytes: u64,
}

impl<R> Hashed<R> {
    fn new(inner: R) -> Self {
        let hasher = Sha256::new();
        let bytes = 0;
        Self {
            inner,
            hasher,
            bytes,
        }
    }

    fn digest(self) -> String {
        hex::encode(self.hasher.finalize())
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        self.bytes += length as u64;
        Ok(length)
    }
}
