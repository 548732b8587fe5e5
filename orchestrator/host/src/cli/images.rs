//! `healhost image`.

use super::{Program, report};
use crate::interrupt::Interrupt;
use clap::Subcommand;
use healhost_sandbox::{DEFAULT_IMAGE, Images, Manifest, Result, Store, require_root};
use serde_json::json;
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Build an image from its recipe, replacing any of that name
    Build {
        /// default, minimal, python, node, rust or go, then any add-ons, as in python+postgresql
        #[arg(default_value = DEFAULT_IMAGE)]
        name: String,
        /// Your own recipe, which NAME will stand for
        #[arg(long, value_name = "FILE")]
        recipe: Option<PathBuf>,
    },
    /// Make an image of a container image, replacing any of that name
    Import {
        /// What --image will call it
        name: String,
        /// A tar file from `docker save`, or of an OCI layout
        archive: PathBuf,
    },
    /// List the built images
    List,
}

impl Program<'_> {
    pub(super) async fn image(&self, command: ImageCommand) -> Result<()> {
        let note = |line: &str| self.progress.note(line);
        match command {
            ImageCommand::Build { name, recipe } => {
                let images = self.images()?;
                let work = images.build(&name, recipe.as_deref(), &note);
                self.make_image(&name, work).await
            }
            ImageCommand::Import { name, archive } => {
                let images = self.images()?;
                self.make_image(&name, images.import(&name, &archive, &note))
                    .await
            }
            ImageCommand::List => self.list_images(),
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

    fn list_images(&self) -> Result<()> {
        let images = Images::list(self.config.service.sandbox_root(&self.root))?;
        let objects = images.iter().map(|(name, manifest)| match manifest {
            Ok(manifest) => json!(manifest),
            Err(why) => json!({"name": name, "error": why.to_string()}),
        });
        self.print(&objects.collect::<Vec<_>>(), report::images(&images))
    }
}
