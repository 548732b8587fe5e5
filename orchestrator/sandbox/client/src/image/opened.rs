//! An image in use.

use super::Manifest;
use crate::held::Held;
use crate::service::Lease;
use healhost_base::{LockedDir, Result};
use std::path::PathBuf;
use std::sync::Arc;

/// An image whose artefacts matched its manifest. It stays whole while its name is rebuilt.
#[derive(Debug)]
pub struct Image {
    pub manifest: Manifest,
    files: Held<LockedDir>,
}

impl Image {
    pub(super) fn verified(manifest: Manifest, files: LockedDir) -> Result<Self> {
        manifest.verify(files.path())?;
        let files = Held::Here(files);
        Ok(Self { manifest, files })
    }

    pub(crate) fn lent(manifest: Manifest, lease: Arc<Lease>) -> Self {
        let files = Held::Lent(lease);
        Self { manifest, files }
    }

    pub(crate) fn file(&self, artefact: &str) -> Result<PathBuf> {
        Ok(self.files.here()?.path().join(artefact))
    }

    pub(crate) fn lease(&self) -> Result<&Lease> {
        self.files.lease()
    }
}
