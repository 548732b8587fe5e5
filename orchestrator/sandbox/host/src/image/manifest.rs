//! An image's `manifest.json`.

use crate::digest_cache::sha256_once;
use healhost_base::fs::freeze;
use healhost_base::{Context, Error, Result, sha256, sha256_of_file};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

pub const ARTEFACTS: [&str; 4] = ["initramfs", "kernel", "packages", "rootfs"];
/// How the name of an image from a fleet's controller starts.
pub const RECEIVED: &str = "received-";
const FILE: &str = "manifest.json";
const FORMAT: u64 = 1;
/// The limit of each artefact but the root file system. The host reads the initramfs into memory.
pub const BOOT_FILE_MIB: u64 = 256;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u64,
    pub name: String,
    /// Seconds since 1970.
    pub built_at: u64,
    /// The environment of every command.
    pub env: BTreeMap<String, String>,
    pub artefacts: BTreeMap<String, Artefact>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Artefact {
    pub sha256: String,
    pub bytes: u64,
}

impl Manifest {
    /// Pins the artefacts in `directory`, and writes the manifest beside them.
    pub fn create(directory: &Path, name: &str, env: BTreeMap<String, String>) -> Result<Self> {
        let mut artefacts = BTreeMap::new();
        for artefact in ARTEFACTS {
            let path = directory.join(artefact);
            let sha256 = sha256_of_file(&path).context(format_args!("hash {artefact}"))?;
            let bytes = path
                .metadata()
                .context(format_args!("size {artefact}"))?
                .len();
            artefacts.insert(artefact.to_owned(), Artefact { sha256, bytes });
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().context("read the clock")?;
        let manifest = Self {
            format: FORMAT,
            name: name.to_owned(),
            built_at: now.as_secs(),
            env,
            artefacts,
        };
        manifest.store(directory).and(Ok(manifest))
    }

    /// Writes the manifest beside its artefacts, and makes all read-only and durable.
    pub fn store(&self, directory: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).context("encode the manifest")?;
        fs::write(directory.join(FILE), json + "\n").context("write the manifest")?;
        let mut files = ARTEFACTS.into_iter().chain([FILE]);
        files.try_for_each(|file| freeze(&directory.join(file), 0o444))
    }

    pub fn read(directory: &Path) -> Result<Self> {
        Self::parse(&fs::read(directory.join(FILE)).context("read its manifest")?)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).context("read its manifest")?;
        if json["format"].as_u64() > Some(FORMAT) {
            return Err(Error::Internal("a newer healhost built it".into()));
        }
        serde_json::from_value(json).context("read its manifest")
    }

    /// Fails unless each file in `directory` has the SHA-256 that the manifest gives.
    pub fn verify(&self, directory: &Path) -> Result<()> {
        for name in ARTEFACTS {
            let found = sha256_once(&directory.join(name));
            let found = found.context(format_args!("read its {name}"))?;
            if self
                .artefacts
                .get(name)
                .is_none_or(|pin| pin.sha256 != found)
            {
                return Err(Error::Internal(format!(
                    "its {name} does not match the SHA-256 in its manifest"
                )));
            }
        }
        Ok(())
    }

    /// One SHA-256 over all that decides how a guest behaves.
    pub fn digest(&self) -> String {
        let identity = serde_json::json!([self.artefacts, self.env]);
        sha256(identity.to_string().as_bytes())
    }

    /// Whether it lists the right artefacts, and none that is too large to boot from.
    pub fn has_usable_artefacts(&self) -> bool {
        let fits = |(name, artefact): (&String, &Artefact)| {
            name == "rootfs" || artefact.bytes <= BOOT_FILE_MIB << 20
        };
        self.artefacts.keys().eq(ARTEFACTS) && self.artefacts.iter().all(fits)
    }

    /// The name under which a worker stores it, when it comes from the controller.
    pub fn received_name(&self) -> String {
        format!("{RECEIVED}{}", self.digest())
    }

    pub fn bytes(&self) -> u64 {
        let sizes = self.artefacts.values().map(|artefact| artefact.bytes);
        sizes.fold(0, u64::saturating_add)
    }
}
