//! Git LFS: which files are pointers, and a cache of their objects beside the mirror.

mod batch;
mod client;
mod local;

use super::{Mirror, Source};
use crate::Git;
use crate::mirror::tree::Tree;
use aws_lc_rs::digest::{self, SHA256};
use healhost_base::{Context, Error, Result};
use healhost_gate::lfs_pointer::Pointer;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tempfile::NamedTempFile;

const MIN_POINTER_LEN: usize = 126;

pub struct LfsFile {
    pub path: Vec<u8>,
    pub pointer: Pointer,
}

/// The pointers among the files that the commit's attributes give to LFS.
pub async fn files(mirror: &Mirror, tree: &Tree, scratch: &Path) -> Result<Vec<LfsFile>> {
    let git = |arguments: &[&str]| Git::at(&mirror.path).args(arguments);
    let mut paths = Vec::new();
    let mut has_attributes = false;
    for (path, object) in tree.entries().filter(|(_, object)| object.is_file()) {
        has_attributes |= path.ends_with(b".gitattributes");
        if (MIN_POINTER_LEN..=Pointer::MAX_LEN).contains(&(object.size as usize)) {
            paths.extend(path.iter().chain(b"\0"));
        }
    }
    if paths.is_empty() || !has_attributes {
        return Ok(Vec::new());
    }
    let directory = tempfile::tempdir_in(scratch).context("create an index")?;
    let indexed = |git: Git| git.env("GIT_INDEX_FILE", directory.path().join("index"));
    let read = indexed(git(&["read-tree", &mirror.commit]));
    read.attempt(&[]).await?.map_err(Error::InvalidInput)?;
    let filters = indexed(git(&["check-attr", "--cached", "-z", "--stdin", "filter"]));
    let filters = filters.run(&paths).await?;
    let filters: Vec<_> = filters.split(|byte| *byte == 0).collect();
    let tracked = filters.as_chunks().0.iter();
    let tracked: Vec<_> = tracked
        .filter(|[_, _, filter]| *filter == b"lfs")
        .filter_map(|[path, _, _]| Some((*path, tree.object(path)?)))
        .collect();

    let ids: String = tracked.iter().map(|(_, blob)| blob.id() + "\n").collect();
    let blobs = git(&["cat-file", "--batch=-"]).run(ids.as_bytes()).await?;
    let mut rest = &blobs[..];
    let files = tracked.into_iter().filter_map(|(path, blob)| {
        // Each has the line `-` before it and a newline after it.
        let framed = rest.split_off(..blob.size as usize + 3)?;
        let path = path.to_vec();
        let pointer = Pointer::parse(&framed[2..framed.len() - 1])?;
        Some(LfsFile { path, pointer })
    });
    Ok(files.collect())
}

/// How much one heal may still download, for all its repositories together.
pub struct Allowance {
    mib: u32,
    left: AtomicU64,
}

impl Allowance {
    pub fn new(mib: u32) -> Arc<Self> {
        let left = AtomicU64::new(u64::from(mib) << 20);
        Arc::new(Self { mib, left })
    }

    fn spend(&self, bytes: u64) -> std::result::Result<(), String> {
        let spend = |left: u64| left.checked_sub(bytes);
        let spent = (self.left).fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend);
        let over = |_| format!("they hold over {} MiB; raise limits.lfs_mib", self.mib);
        spent.map(drop).map_err(over)
    }
}

/// Why objects could not be fetched.
#[derive(Debug)]
pub struct FetchError {
    /// Absent if the cause is not one object's.
    pub pointer: Option<Pointer>,
    pub why: String,
}

impl FetchError {
    fn of(pointer: &Pointer) -> impl Fn(String) -> Self {
        |why| Self {
            pointer: Some(pointer.clone()),
            why,
        }
    }
}

impl From<String> for FetchError {
    fn from(why: String) -> Self {
        Self { pointer: None, why }
    }
}

/// One repository's objects. No repository is given another's, whatever digest it names.
pub struct Cache {
    pub source: Source,
    pub mirror: PathBuf,
    /// For downloads under way. It is on the mirror's file system, and goes with the heal.
    pub scratch: PathBuf,
    pub allowance: Arc<Allowance>,
}

impl Cache {
    pub fn path(&self, pointer: &Pointer) -> PathBuf {
        self.mirror.join("lfs").join(pointer.oid())
    }

    /// Whether the repository's history holds this pointer.
    pub async fn knows(&self, pointer: &Pointer) -> Result<bool> {
        let hash = Git::at(&self.mirror).args(["hash-object", "--stdin"]);
        let id = crate::command::text(&hash.run(pointer.to_string().as_bytes()).await?);
        let exists = Git::at(&self.mirror).args(["cat-file", "-e", &id]);
        Ok(exists.attempt(&[]).await?.is_ok())
    }

    pub fn holds(&self, pointer: &Pointer) -> bool {
        let file = self.path(pointer).metadata();
        file.is_ok_and(|file| file.len() == pointer.size)
    }

    /// Gets those of the objects that are not here yet.
    pub async fn fetch(
        &self,
        pointers: impl IntoIterator<Item = &Pointer>,
    ) -> std::result::Result<(), FetchError> {
        let wanted: BTreeSet<_> = pointers.into_iter().filter(|p| !self.holds(p)).collect();
        let wanted = Vec::from_iter(wanted);
        let bytes = wanted.iter().map(|pointer| pointer.size);
        self.allowance.spend(bytes.fold(0, u64::saturating_add))?;
        if wanted.is_empty() {
            return Ok(());
        }
        let address = self.source.address();
        let address = address.ok_or_else(|| "the repository's URL is malformed".to_owned())?;
        match &address.server {
            Some(server) => batch::fetch(self, &address, server, &wanted).await,
            None => local::fetch(self, address.path().as_ref(), &wanted).await,
        }
    }

    fn receive<'a>(
        &'a self,
        pointer: &'a Pointer,
    ) -> std::result::Result<IncomingObject<'a>, String> {
        Ok(IncomingObject {
            cache: self,
            pointer,
            file: NamedTempFile::new_in(&self.scratch).map_err(store_error)?,
            digest: digest::Context::new(&SHA256),
            size: 0,
        })
    }
}

/// An object on its way in. It enters the cache only if it is what the pointer names.
struct IncomingObject<'a> {
    cache: &'a Cache,
    pointer: &'a Pointer,
    file: NamedTempFile,
    digest: digest::Context,
    size: u64,
}

impl IncomingObject<'_> {
    fn push(&mut self, bytes: &[u8]) -> std::result::Result<(), String> {
        self.size += bytes.len() as u64;
        if self.size > self.pointer.size {
            return Err("it is longer than its pointer says".into());
        }
        self.digest.update(bytes);
        self.file.write_all(bytes).map_err(store_error)
    }

    fn finish(self) -> std::result::Result<(), String> {
        let oid = hex::encode(self.digest.finish());
        if (&*oid, self.size) != (self.pointer.oid(), self.pointer.size) {
            return Err("its content does not have the digest and size in its pointer".into());
        }
        std::fs::create_dir_all(self.cache.mirror.join("lfs"))
            .and_then(|()| self.file.as_file().sync_data())
            .and_then(|()| Ok(self.file.persist(self.cache.path(self.pointer))?))
            .map(drop)
            .map_err(store_error)
    }
}

fn store_error(cause: std::io::Error) -> String {
    format!("cannot store it: {cause}")
}
