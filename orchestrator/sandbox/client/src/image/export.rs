//! Writes an image as one tar file, for a host that cannot build it.
//!
//! The manifest comes first, so that a reader knows every size and digest before it stores a byte.
//! An image always gives the same bytes.

use super::import::Hashing;
use super::manifest::ARTEFACTS;
use super::{Images, Manifest};
use healhost_base::{Context, Result};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

/// The first member's name, by which such an archive is known.
pub const MANIFEST: &str = "healhost-image.json";
const BLOCK: u64 = 512;

impl Images {
    /// Writes a built image to `out`. Returns its manifest, and the SHA-256 of what was written.
    pub async fn export(&self, name: &str, out: File) -> Result<(Manifest, String)> {
        let image = self.open(name).await?;
        let files = ARTEFACTS.iter().map(|artefact| image.file(artefact));
        let (manifest, files) = (image.manifest.clone(), files.collect::<Result<Vec<_>>>()?);
        let wanted = Arc::new(());
        let is_wanted = Arc::downgrade(&wanted);
        let work = move || write(&manifest, &files, &out, is_wanted);
        let written = tokio::task::spawn_blocking(work).await;
        let sha256 = written.map_err(io::Error::other).flatten();
        let sha256 = sha256.context(format_args!("export image {name}"))?;
        Ok((image.manifest.clone(), sha256))
    }
}

/// `files` are in the order of [`ARTEFACTS`].
pub(super) fn write(
    manifest: &Manifest,
    files: &[PathBuf],
    out: &File,
    is_wanted: Weak<()>,
) -> io::Result<String> {
    let json = serde_json::to_vec_pretty(manifest)?;
    let mut archive = member(MANIFEST, json.len() as u64, io::Cursor::new(json))?;
    for (name, path) in ARTEFACTS.into_iter().zip(files) {
        let file = File::open(path)?;
        archive = Box::new(archive.chain(member(name, file.metadata()?.len(), file)?));
    }
    let mut archive = Hashing::new(archive.chain(io::repeat(0).take(2 * BLOCK)));
    let mut writer = BufWriter::with_capacity(1 << 20, out);
    while io::copy(&mut archive.by_ref().take(16 << 20), &mut writer)? > 0 {
        if is_wanted.strong_count() == 0 {
            return Err(io::Error::other("it was interrupted"));
        }
    }
    writer.flush()?;
    out.sync_all()?;
    Ok(archive.hex())
}

/// A member as a stream, which unlike the tar crate's builder can be hashed and given up midway.
fn member(name: &str, bytes: u64, content: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(bytes);
    header.set_mode(0o444);
    header.set_uid(0);
    header.set_gid(0);
    header.set_cksum();
    let padding = io::repeat(0).take(bytes.next_multiple_of(BLOCK) - bytes);
    let header = io::Cursor::new(*header.as_bytes());
    Ok(Box::new(header.chain(content).chain(padding)))
}
