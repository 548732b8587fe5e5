//! Makes guest images: builds them from recipes, imports archives, and exports them again.
//!
//! A build runs as root and needs a network, so it is kept out of the sandbox daemon.
#![forbid(unsafe_code)]

mod build;
mod builder;
mod export;
mod import;
mod kernel;
mod own;
mod recipe;
mod script;
mod steps;

pub use builder::serve_builds;

use healhost_base::fs::lock;
use healhost_base::{Context, Error, LockedDir, Result, Store};
use healhost_sandbox_host::image::{self, DEFAULT_IMAGE, IMAGES, ImageFiles, Manifest};
use import::exported;
use recipe::Recipe;
use rustix::fs::{CWD, RenameFlags};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The room that a build takes at its peak, for the base and for each add-on.
const BASE_MIB: u64 = 2048;
const ADDON_MIB: u64 = 1024;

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
            directory: store.directory(IMAGES)?,
        })
    }

    /// Whether `name` is built in the state directory `root`. A name that is neither built nor
    /// has a recipe is an error. This writes nothing.
    pub fn is_built(root: &Path, name: &str) -> Result<bool> {
        if image::is_built(root, name)? {
            return Ok(true);
        }
        Recipe::named(name).and(Ok(false))
    }

    /// Each built image's name, with its manifest or the reason why that cannot be read.
    pub fn list(root: &Path) -> Result<Vec<(String, Result<Manifest>)>> {
        let directory = root.join(IMAGES);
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

    /// Builds an image from `file`, or else from the built-in recipe of that name. It replaces an
    /// older one in one step, or not at all.
    pub async fn build(
        &self,
        name: &str,
        file: Option<&Path>,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Manifest> {
        let recipe = match file {
            Some(file) => own::recipe(name, file)?,
            None if Recipe::named(name).is_err() && Self::is_built(self.store.root(), name)? => {
                return Err(Error::InvalidInput(format!(
                    "image {name} has no built-in recipe; give its file with --recipe, \
                     or import its archive again"
                )));
            }
            None => Recipe::named(name)?,
        };
        let claim = self.take_turn(&recipe.name).await?;
        self.build_in(&claim, &recipe, progress).await
    }

    /// Takes in an exported image, or makes one of a container image's archive and the default
    /// image's kernel. If a SHA-256 is given, an archive with another is refused.
    pub async fn import(
        &self,
        name: &str,
        archive: &Path,
        sha256: Option<&str>,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Manifest> {
        // A built-in name is stored in one spelling.
        let stored = Recipe::named(name)
            .map(|recipe| recipe.name)
            .or_else(|_| own::require_name(name).map(|()| name.to_owned()))?;
        let found = archive.metadata();
        if !found
            .map_err(|why| Error::unreadable(archive, &why))?
            .is_file()
        {
            return Err(Error::InvalidInput(format!(
                "cannot import {archive:?}: it is not a file; save the image as one tar file"
            )));
        }
        if exported::is_exported(archive)? {
            let claim = Arc::new(self.take_turn(&stored).await?);
            let made = claim.path().join("image");
            let manifest =
                exported::run(&stored, archive, sha256, &self.store, &claim, &made).await?;
            return self.publish(&made, &stored).and(Ok(manifest));
        }
        own::require_name(name)?;
        if sha256.is_some() {
            let found = healhost_base::sha256_of_file(archive);
            let found = found.map_err(|why| Error::unreadable(archive, &why))?;
            import::require_digest(archive, sha256, &found)?;
        }
        self.build_missing(DEFAULT_IMAGE, progress).await?;
        let boot = ImageFiles::open(&self.store, DEFAULT_IMAGE).await?;
        let claim = Arc::new(self.take_turn(name).await?);
        let made = claim.path().join("image");
        let manifest =
            import::run(name, archive, &boot, &self.store, &claim, &made, progress).await?;
        self.publish(&made, name).and(Ok(manifest))
    }

    /// Writes a built image to `out`. Returns its manifest, and the SHA-256 of what was written.
    pub async fn export(&self, name: &str, out: File) -> Result<(Manifest, String)> {
        let image = ImageFiles::open(&self.store, name).await?;
        let sha256 = export::run(&image, out).await;
        let sha256 = sha256.context(format_args!("export image {name}"))?;
        Ok((image.manifest, sha256))
    }

    /// Builds an image unless it exists. Of several callers at once, one builds.
    pub async fn build_missing(&self, name: &str, progress: &(dyn Fn(&str) + Sync)) -> Result<()> {
        let recipe = Recipe::named(name)?;
        let claim = self.take_turn(&recipe.name).await?;
        if !self.directory.join(&recipe.name).is_dir() {
            self.build_in(&claim, &recipe, progress).await?;
        }
        Ok(())
    }

    async fn take_turn(&self, name: &str) -> Result<LockedDir> {
        self.store.claim_in_turn(&format!("image-{name}")).await
    }

    async fn build_in(
        &self,
        claim: &LockedDir,
        recipe: &Recipe,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Manifest> {
        let name = &recipe.name;
        let mib = BASE_MIB + ADDON_MIB * recipe.addons.len() as u64;
        self.store.require_space(mib, "building an image")?;
        let built = claim.path().join("image");
        let manifest = build::run(recipe, &self.store, claim.path(), &built, progress).await?;
        self.publish(&built, name).and(Ok(manifest))
    }

    fn publish(&self, built: &Path, name: &str) -> Result<()> {
        let target = self.directory.join(name);
        let publish = || -> std::io::Result<()> {
            File::open(built)?.sync_all()?;
            let turn = lock(&self.directory)?;
            let mut flags = RenameFlags::empty();
            flags.set(RenameFlags::EXCHANGE, target.exists());
            rustix::fs::renameat_with(CWD, built, CWD, &target, flags)?;
            turn.sync_all()
        };
        publish().context(format_args!("store image {name}"))
    }
}
