//! An image that a worker receives from its controller.
//!
//! The bytes are copied and hashed, never parsed. The image is stored under its digest, so a client
//! cannot replace an image that has a name.

use healhost_base::fs::{lock, sync};
use healhost_base::{Context, HEADROOM_MIB, Result, Store, random_id};
use healhost_sandbox_host::image::{IMAGES, Manifest, RECEIVED};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;

pub struct IncomingImage {
    store: Store,
    manifest: Manifest,
    source: UnixStream,
}

impl IncomingImage {
    /// Also returns the socket to which the artefacts are to be written.
    pub fn new(store: &Store, manifest: Manifest) -> Result<(Self, UnixStream)> {
        store.require_space((manifest.bytes() >> 20) + HEADROOM_MIB, "an image")?;
        let (source, sink) = UnixStream::pair().context("receive an image")?;
        let image = Self {
            store: store.clone(),
            manifest,
            source,
        };
        Ok((image, sink))
    }

    /// Reads the artefacts, and keeps them if they match the manifest.
    pub fn store(&self) -> Result<()> {
        let claim = self.store.claim(&format!("receive-{}", random_id()?))?;
        let directory = claim.path().join("image");
        self.copy(&directory).context("receive an image")?;
        let verified = self.manifest.verify(&directory);
        verified.context(format_args!("accept the image {}", self.manifest.name))?;
        self.manifest.store(&directory)?;
        let images = self.store.directory(IMAGES)?;
        (self.publish(&directory, &images, claim.path())).context("store an image")
    }

    fn copy(&self, directory: &Path) -> io::Result<()> {
        fs::create_dir(directory)?;
        for (name, artefact) in &self.manifest.artefacts {
            let mut file = File::create_new(directory.join(name))?;
            io::copy(&mut (&self.source).take(artefact.bytes), &mut file)?;
        }
        Ok(())
    }

    /// The image's earlier builds, and any damaged copy of this one, are moved to `bin`.
    fn publish(&self, directory: &Path, images: &Path, bin: &Path) -> io::Result<()> {
        let own_name = self.manifest.received_name();
        sync(directory)?;
        let turn = lock(images)?;
        for entry in fs::read_dir(images)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let path = images.join(&name);
            let is_earlier = || Manifest::read(&path).is_ok_and(|it| it.name == self.manifest.name);
            if name == own_name || name.starts_with(RECEIVED) && is_earlier() {
                fs::rename(&path, bin.join(&name))?;
            }
        }
        fs::rename(directory, images.join(own_name))?;
        turn.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_sandbox_host::image::ARTEFACTS;
    use std::io::Write;

    /// Offers an image whose artefacts all hold `pinned`, and sends `sent` for each.
    fn receive(store: &Store, pinned: &str, sent: &str) -> Result<String> {
        let source = tempfile::tempdir().unwrap();
        for name in ARTEFACTS {
            fs::write(source.path().join(name), pinned).unwrap();
        }
        let manifest = Manifest::create(source.path(), "default", Default::default())?;
        let (image, mut sink) = IncomingImage::new(store, manifest.clone())?;
        sink.write_all(sent.repeat(4).as_bytes()).unwrap();
        drop(sink);
        image.store().and(Ok(manifest.received_name()))
    }

    #[test]
    fn only_the_pinned_bytes_are_kept_and_they_replace_only_an_earlier_received_build() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path()).unwrap();
        let images = store.directory(IMAGES).unwrap();
        let names = || {
            let names = fs::read_dir(&images)
                .unwrap()
                .map(|it| it.unwrap().file_name());
            std::collections::BTreeSet::from_iter(names.map(|it| it.into_string().unwrap()))
        };
        for sent in ["two", "on"] {
            let error = receive(&store, "one", sent).unwrap_err().to_string();
            assert!(error.contains("does not match the SHA-256"), "{error}");
        }
        assert!(names().is_empty());
        let own = receive(&store, "own", "own").unwrap();
        fs::rename(images.join(own), images.join("default")).unwrap();
        receive(&store, "one", "one").unwrap();
        let last = receive(&store, "two", "two").unwrap();
        assert_eq!(names(), ["default".to_owned(), last].into());
    }
}
