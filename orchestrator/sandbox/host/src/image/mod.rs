//! The images in a state directory: a root file system, a kernel and an initramfs, pinned by a
//! manifest. This module finds and checks them, and `healhost-images` makes them.

mod manifest;
mod name;

pub use manifest::{ARTEFACTS, BOOT_FILE_MIB, Manifest, RECEIVED};
pub use name::{ADDONS, BASES, BuiltInName, DEFAULT_IMAGE, RUNNER_IMAGE, is_storable, is_word};

use healhost_base::fs::lock;
use healhost_base::{Context, Error, LockedDir, Result, Store};
use std::path::{Path, PathBuf};

/// The subdirectory of a state directory that holds them.
pub const IMAGES: &str = "images";

/// An image whose artefacts matched its manifest. Its files stay even if its name is rebuilt.
#[derive(Debug)]
pub struct ImageFiles {
    pub manifest: Manifest,
    files: LockedDir,
}

impl ImageFiles {
    /// Opens a built image, and checks every artefact's SHA-256.
    pub async fn open(store: &Store, name: &str) -> Result<Self> {
        let images = store.directory(IMAGES)?;
        let source = locate(&images, name)?;
        let checked = async {
            let image = {
                let _turn = lock(&images).context("lock the images")?;
                Self {
                    manifest: Manifest::read(&source)?,
                    files: store.pin(&source, &ARTEFACTS)?,
                }
            };
            let verify = move || image.manifest.verify(image.files.path()).and(Ok(image));
            let verified = tokio::task::spawn_blocking(verify).await;
            verified.context("hash the image")?
        };
        checked.await.map_err(|why| {
            let advice = match BuiltInName::parse(name) {
                Ok(_) => format!("run `healhost image build {name}`"),
                Err(_) => "make it again from its recipe file or archive".to_owned(),
            };
            Error::Internal(format!("image {name} is refused: {why}; {advice}"))
        })
    }

    pub fn file(&self, artefact: &str) -> PathBuf {
        self.files.path().join(artefact)
    }
}

/// Whether `name` is built in the state directory `root`. A name that is neither built nor
/// built-in is an error. This writes nothing.
pub fn is_built(root: &Path, name: &str) -> Result<bool> {
    Ok(locate(&root.join(IMAGES), name)?.is_dir())
}

/// The directory that a name means. An operator's own image is known only by being there.
fn locate(images: &Path, name: &str) -> Result<PathBuf> {
    match BuiltInName::parse(name) {
        Ok(built_in) => Ok(images.join(built_in.to_string())),
        Err(_) if is_storable(name) && images.join(name).is_dir() => Ok(images.join(name)),
        Err(unknown) => Err(unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_image_is_found_by_any_spelling_or_without_a_recipe() {
        let root = tempfile::tempdir().unwrap();
        for name in ["default+codex", "retired+addon", "ci-1.2"] {
            std::fs::create_dir_all(root.path().join(IMAGES).join(name)).unwrap();
        }
        let is_built = |name| is_built(root.path(), name).ok();
        for name in ["codex", "default+codex", "retired+addon", "ci-1.2"] {
            assert_eq!(is_built(name), Some(true));
        }
        assert_eq!(is_built("opencode"), Some(false));
        for name in ["retired", "../images", ""] {
            assert_eq!(is_built(name), None);
        }
    }
}
