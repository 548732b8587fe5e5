//! Writes an image as one tar file, for a host that cannot build it.
//!
//! The manifest comes first, so that a reader knows every size and digest before it stores a byte.
//! An image always gives the same bytes.

use crate::import::Hashing;
use crate::import::exported::MANIFEST;
use healhost_sandbox_host::image::{ARTEFACTS, ImageFiles, Manifest};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

const BLOCK: u64 = 512;

/// Returns the SHA-256 of what was written. Dropping the future stops the writing.
pub async fn run(image: &ImageFiles, out: File) -> io::Result<String> {
    let files = ARTEFACTS.map(|artefact| image.file(artefact));
    let manifest = image.manifest.clone();
    let wanted = Arc::new(());
    let is_wanted = Arc::downgrade(&wanted);
    tokio::task::spawn_blocking(move || write(&manifest, &files, &out, is_wanted)).await?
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
