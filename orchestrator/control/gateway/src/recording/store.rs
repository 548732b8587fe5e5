//! Recordings on disk. Each body and each index is a file named by its SHA-256, so recordings share
//! what they have in common.
//!
//! ```text
//! files/SHA256   a body, or a recording's index
//! pins/HEAL      the digest of the recording that a heal's proof names
//! memos/KEY      the digest of an archive that was made from the same packages
//! ```

use crate::fetcher::{Body, Reply};
use aws_lc_rs::digest::{Context as Hash, SHA256};
use healhost_base::{Context, Error, Result, sha256};
use healhost_jobs::recording::{Exchange, Recording};
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::Frame;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

const FILES: &str = "files";
const PINS: &str = "pins";
const MEMOS: &str = "memos";
/// How long a file that no proof needs is kept after its last use.
const UNUSED: Duration = Duration::from_secs(24 * 3600);
const PIECE: usize = 256 << 10;

#[derive(Clone)]
pub struct Recordings {
    root: PathBuf,
}

impl Recordings {
    pub fn open(root: &Path) -> Result<Self> {
        for name in [FILES, PINS, MEMOS] {
            fs::create_dir_all(root.join(name)).context("create the recordings' directory")?;
        }
        let root = root.to_owned();
        Ok(Self { root })
    }

    /// The recording with that digest, unless any of it is gone.
    pub fn load(&self, digest: &str) -> Option<Recording> {
        let recording = self.index(digest)?;
        let is_whole = files_of(digest, &recording).iter().all(|it| self.touch(it));
        is_whole.then_some(recording)
    }

    /// A file of a recording, once it has been checked against its digest.
    pub fn verified(&self, digest: &str) -> Result<PathBuf> {
        let path = self.path(digest);
        if hash(&path).context("read a recording")? != digest {
            // Without it the recording counts as gone, and is made again.
            fs::remove_file(&path).context("remove a damaged file")?;
            let why = format!("{} was damaged, and has been removed", path.display());
            return Err(Error::Internal(why));
        }
        Ok(path)
    }

    /// Keeps a recording for as long as `heal` has its proof.
    pub fn pin(&self, heal: &str, digest: &str) -> Result<()> {
        let pin = self.root.join(PINS).join(heal);
        fs::write(&pin, digest).context("keep the recording")?;
        let files = self.index(digest).map(|it| files_of(digest, &it));
        let files = files.into_iter().flatten().map(|file| self.path(&file));
        let mut paths = files.chain([pin, self.root.join(FILES), self.root.join(PINS)]);
        (paths.try_for_each(|path| healhost_base::fs::sync(&path))).context("keep the recording")
    }

    /// Removes what no proof needs, and nothing has used for a day.
    pub fn sweep(&self, has_proof: &dyn Fn(&str) -> bool) -> Result<()> {
        let sweep = || -> io::Result<()> {
            self.remove_unused(PINS, has_proof)?;
            let mut needed = BTreeSet::new();
            for pin in self.root.join(PINS).read_dir()? {
                let digest = fs::read_to_string(pin?.path())?;
                needed.extend(
                    self.index(&digest)
                        .iter()
                        .flat_map(|it| files_of(&digest, it)),
                );
            }
            self.remove_unused(FILES, &|name| needed.contains(name))?;
            self.remove_unused(MEMOS, &|key| {
                let digest = fs::read_to_string(self.root.join(MEMOS).join(key));
                digest.is_ok_and(|digest| self.path(&digest).exists())
            })
        };
        sweep().context("remove unused recordings")
    }

    pub(super) fn save(&self, recording: &Recording) -> Result<String> {
        let mut file = self.new_file()?;
        let index = serde_json::to_vec(recording).context("encode a recording")?;
        file.write_all(&index).context("write a recording")?;
        self.keep(file, sha256(&index))
    }

    pub(super) fn new_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.root.join(FILES)).context("write a recording")
    }

    /// Returns the file's digest.
    pub(super) fn add(&self, file: NamedTempFile) -> Result<String> {
        let digest = hash(file.path()).context("read a recording")?;
        self.keep(file, digest)
    }

    pub(super) async fn add_body(&self, body: Body) -> Result<String> {
        let (file, digest) = self.download(body).await?;
        self.keep(file, digest)
    }

    /// A file that goes when it is dropped, and its digest.
    pub(super) async fn download(&self, mut body: Body) -> Result<(NamedTempFile, String)> {
        let mut file = self.new_file()?;
        let mut hash = Hash::new(&SHA256);
        while let Some(frame) = body.frame().await {
            let piece = frame.map_err(Error::Declined)?.into_data();
            let piece = piece.unwrap_or_default();
            hash.update(&piece);
            file.write_all(&piece).context("write a recording")?;
        }
        Ok((file, hex::encode(hash.finish())))
    }

    /// The file that was made for `key` before, if it is still here.
    pub(super) fn recall(&self, key: &str) -> Option<String> {
        let digest = fs::read_to_string(self.root.join(MEMOS).join(sha256(key.as_bytes())));
        digest.ok().filter(|digest| self.touch(digest))
    }

    pub(super) fn remember(&self, key: &str, digest: &str) -> Result<()> {
        let memo = self.root.join(MEMOS).join(sha256(key.as_bytes()));
        fs::write(memo, digest).context("write a recording")
    }

    pub(super) async fn reply(&self, exchange: &Exchange) -> Result<Reply> {
        let reading = "read a recording";
        let file = (tokio::fs::File::open(self.path(&exchange.body)).await).context(reading)?;
        let mut reply = Response::builder().status(exchange.status);
        for (name, value) in &exchange.headers {
            reply = reply.header(name, value);
        }
        if (exchange.headers.iter()).all(|(name, _)| name != "content-length") {
            let length = file.metadata().await.context(reading)?.len();
            reply = reply.header("content-length", length);
        }
        let pieces = futures_util::stream::try_unfold(file, async |mut file| {
            let mut piece = Vec::with_capacity(PIECE);
            let length = file.read_buf(&mut piece).await;
            let length = length.map_err(|why| why.to_string())?;
            Ok((length > 0).then(|| (Frame::data(piece.into()), file)))
        });
        (reply.body(StreamBody::new(pieces).boxed_unsync())).context(reading)
    }

    fn index(&self, digest: &str) -> Option<Recording> {
        let index = fs::read(self.path(digest)).ok()?;
        serde_json::from_slice(&index)
            .ok()
            .filter(|_| sha256(&index) == digest)
    }

    fn keep(&self, file: NamedTempFile, digest: String) -> Result<String> {
        // A pinned copy has been synced, so it is not replaced by one that has not.
        if !self.touch(&digest) {
            (file.persist(self.path(&digest))).context("write a recording")?;
        }
        Ok(digest)
    }

    /// Marks a file as used now. Returns whether it is there.
    fn touch(&self, digest: &str) -> bool {
        let file = File::open(self.path(digest));
        (file.and_then(|file| file.set_modified(SystemTime::now()))).is_ok()
    }

    fn path(&self, digest: &str) -> PathBuf {
        let is_digest = digest.len() == 64 && digest.bytes().all(|it| it.is_ascii_hexdigit());
        (self.root.join(FILES)).join(if is_digest { digest } else { "none" })
    }

    fn remove_unused(&self, directory: &str, is_needed: &dyn Fn(&str) -> bool) -> io::Result<()> {
        for entry in self.root.join(directory).read_dir()? {
            let entry = entry?;
            let used = entry.metadata().and_then(|it| it.modified());
            let is_old = used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNUSED));
            if is_old && !is_needed(&entry.file_name().to_string_lossy()) {
                // Another heal may be sweeping too.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

fn files_of(digest: &str, recording: &Recording) -> BTreeSet<String> {
    let bodies = recording.exchanges.values().map(|it| it.body.clone());
    bodies.chain([digest.to_owned()]).collect()
}

fn hash(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hash = Hash::new(&SHA256);
    let mut piece = vec![0; PIECE];
    while let length @ 1.. = file.read(&mut piece)? {
        hash.update(&piece[..length]);
    }
    Ok(hex::encode(hash.finish()))
}
