//! `healhost image`.

use crate::program::Program;
use crate::report;
use clap::Subcommand;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Error, Result, Store, require_root};
use healhost_images::Images;
use healhost_sandbox::{DEFAULT_IMAGE, Manifest};
use serde_json::json;
use std::fmt::Display;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Build an image from its recipe, replacing any of that name
    Build {
        /// default, minimal, python, node, rust or go, then any add-ons, as in python+postgresql.
        /// The add-on minimal-kernel compiles a kernel that boots faster
        #[arg(default_value = DEFAULT_IMAGE)]
        name: String,
        /// Your own recipe, which NAME will stand for
        #[arg(long, value_name = "FILE")]
        recipe: Option<PathBuf>,
    },
    /// Write an image to one file, for a host that cannot build it
    Export {
        /// A built image
        name: String,
        /// The tar file to create
        file: PathBuf,
    },
    /// Take in an exported image or a container image, replacing any of that name
    Import {
        /// What --image will call it
        name: String,
        /// A tar file from `image export` or `docker save`, or of an OCI layout
        archive: PathBuf,
        /// Refuse an archive with another SHA-256 than this, which `image export` printed
        #[arg(long, value_name = "HEX", value_parser = sha256_argument)]
        sha256: Option<String>,
    },
    /// List the built images
    List,
    /// Build the images that the healhost which started this asks for
    #[command(hide = true)]
    Builder,
}

impl Program<'_> {
    pub async fn image(&self, command: ImageCommand) -> Result<()> {
        let note = |line: &str| self.progress.note(line);
        match command {
            ImageCommand::Build { name, recipe } => {
                let images = self.images()?;
                let work = images.build(&name, recipe.as_deref(), &note);
                self.make_image(&name, work).await
            }
            ImageCommand::Export { name, file } => self.export_image(&name, &file).await,
            ImageCommand::Import {
                name,
                archive,
                sha256,
            } => {
                let images = self.images()?;
                let work = images.import(&name, &archive, sha256.as_deref(), &note);
                self.make_image(&name, work).await
            }
            ImageCommand::List => self.list_images(),
            ImageCommand::Builder => healhost_images::serve_builds(&self.root).await,
        }
    }

    fn images(&self) -> Result<Images> {
        require_root()?;
        Images::new(&Store::open(self.config.service.sandbox_root(&self.root))?)
    }

    async fn make_image(
        &self,
        name: &str,
        work: impl Future<Output = Result<Manifest>>,
    ) -> Result<()> {
        self.progress.begin("image", name);
        let manifest = Interrupt::listen()?.guard(work).await??;
        self.progress.end(&format!("built the image {name}"));
        let text = report::images(&[(manifest.name.clone(), Ok(manifest.clone()))]);
        self.print(&manifest, text)
    }

    /// The file appears whole or not at all, and replaces none.
    async fn export_image(&self, name: &str, file: &Path) -> Result<()> {
        let images = self.images()?;
        let refusal =
            |why: &dyn Display| Error::InvalidInput(format!("cannot export to {file:?}: {why}"));
        if !Images::is_built(self.config.service.sandbox_root(&self.root), name)? {
            return Err(Error::InvalidInput(format!(
                "image {name} is not built; run `healhost image build {name}`"
            )));
        } else if file.symlink_metadata().is_ok() {
            return Err(refusal(&"it exists; remove it, or choose another name"));
        }
        let mut interrupt = Interrupt::listen()?;
        let draft = tempfile::Builder::new()
            .prefix(".healhost-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(Path::new(".").join(file).with_file_name(""));
        let (out, draft) = draft.map_err(|why| refusal(&why))?.into_parts();
        self.progress.begin("image", name);
        let (manifest, sha256) = interrupt.guard(images.export(name, out)).await??;
        draft
            .persist_noclobber(file)
            .map_err(|why| refusal(&why.error))?;
        self.progress.end(&format!("exported the image {name}"));
        let result = json!({
            "name": manifest.name,
            "file": file.to_string_lossy(),
            "sha256": sha256,
            "digest": manifest.digest(),
        });
        // As `sha256sum --check` takes it.
        self.print(&result, format!("{sha256}  {}\n", file.display()))
    }

    fn list_images(&self) -> Result<()> {
        let images = Images::list(self.config.service.sandbox_root(&self.root))?;
        let objects = images.iter().map(|(name, manifest)| match manifest {
            Ok(manifest) => json!(manifest),
            Err(why) => json!({"name": name, "error": why.to_string()}),
        });
        self.print(&objects.collect::<Vec<_>>(), report::images(&images))
    }
}

/// A SHA-256 on the command line, in lower case.
pub fn sha256_argument(text: &str) -> std::result::Result<String, &'static str> {
    if text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err("a SHA-256 is 64 hexadecimal digits")
}
