//! Guest images: a root file system, a kernel and an initramfs, pinned by a manifest.

mod build;
mod manifest;

pub use manifest::Manifest;

use crate::claim::{Claim, lock};
use crate::{Doing, Error, Result, Store};
use rustix::fs::{CWD, RenameFlags};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub const DEFAULT_IMAGE: &str = "default";
const RECIPES: [(&str, &str); 1] = [(
    DEFAULT_IMAGE,
    include_str!("../../../../rootfs/default.toml"),
)];

/// An image whose artefacts matched its manifest. It stays whole while its name is rebuilt.
#[derive(Debug)]
pub struct Image {
    pub manifest: Manifest,
    files: Claim,
}

impl Image {
    pub(crate) fn file(&self, artefact: &str) -> PathBuf {
        self.files.path().join(artefact)
    }
}

/// The images of a state directory.
#[derive(Debug)]
pub struct Images {
    store: Store,
    directory: PathBuf,
}

impl Images {
    pub fn new(store: &Store) -> Result<Self> {
        Ok(Self {
            store: store.clone(),
            directory: store.directory("images")?,
        })
    }

    /// Whether `name` is built in the state directory `root`. A name that is neither built nor
    /// has a recipe is an error. This writes nothing.
    pub fn is_built(root: &Path, name: &str) -> Result<bool> {
        let is_plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if is_plain && !name.is_empty() && root.join("images").join(name).is_dir() {
            return Ok(true);
        }
        recipe(name).map(|_| false)
    }

    /// Each built image's name, with its manifest or the reason why that cannot be read.
    pub fn list(root: &Path) -> Result<Vec<(String, Result<Manifest>)>> {
        let directory = root.join("images");
        let entries = match fs::read_dir(&directory) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| Error::unreadable(&directory, &cause))?,
        };
        let mut images: Vec<_> = entries
            .flatten()
            .map(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                (name, Manifest::read(&entry.path()))
            })
            .collect();
        images.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(images)
    }

    /// Opens a built image, and checks every artefact's SHA-256.
    pub async fn open(&self, name: &str) -> Result<Image> {
        let source = self.directory.join(name);
        let checked = async {
            let image = {
                let _turn = lock(&self.directory).doing("lock the images")?;
                let manifest = Manifest::read(&source)?;
                let files = self.store.pin(&source, &manifest::ARTEFACTS)?;
                Image { manifest, files }
            };
            let verify = move || image.manifest.verify(image.files.path()).map(|()| image);
            let verified = tokio::task::spawn_blocking(verify).await;
            verified.doing("hash the image")?
        };
        checked.await.map_err(|why| {
            Error::Fault(format!(
                "image {name} is refused: {why}; run `healhost image build {name}`"
            ))
        })
    }

    /// Builds an image from its recipe. It replaces an older one in one step, or not at all.
    pub async fn build(&self, name: &str, progress: &(dyn Fn(&str) + Sync)) -> Result<Manifest> {
        let recipe = recipe(name)?;
        let claim = self.store.claim_in_turn(&format!("image-{name}")).await?;
        self.build_in(&claim, name, recipe, progress).await
    }

    /// Builds an image unless it exists. Of several callers at once, one builds.
    pub async fn build_missing(&self, name: &str, progress: &(dyn Fn(&str) + Sync)) -> Result<()> {
        let recipe = recipe(name)?;
        let claim = self.store.claim_in_turn(&format!("image-{name}")).await?;
        if !self.directory.join(name).is_dir() {
            self.build_in(&claim, name, recipe, progress).await?;
        }
        Ok(())
    }

    async fn build_in(
        &self,
        claim: &Claim,
        name: &str,
        recipe: &str,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Manifest> {
        self.store.require_space(2048, "building an image")?;
        let built = claim.path().join("image");
        let manifest = build::run(name, recipe, claim.path(), &built, progress).await?;
        let target = self.directory.join(name);
        let publish = || -> std::io::Result<()> {
            File::open(&built)?.sync_all()?;
            let turn = lock(&self.directory)?;
            let flags = match target.exists() {
                true => RenameFlags::EXCHANGE,
                false => RenameFlags::empty(),
            };
            rustix::fs::renameat_with(CWD, &built, CWD, &target, flags)?;
            turn.sync_all()
        };
        publish().doing(format_args!("store image {name}"))?;
        Ok(manifest)
    }
}

fn recipe(name: &str) -> Result<&'static str> {
    let found = RECIPES.iter().find(|(known, _)| *known == name);
    found.map(|(_, recipe)| *recipe).ok_or_else(|| {
        let known = RECIPES.map(|(name, _)| name).join(", ");
        Error::Unusable(format!(
            "there is no image {name:?}; the recipes are: {known}"
        ))
    })
}
