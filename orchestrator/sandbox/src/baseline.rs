//! Baselines: a prepared layer, and a snapshot of a VM that has it. They are a cache.

use crate::cache::{BASELINES, is_in_use, mark_in_use};
use crate::claim::{Claim, lock};
use crate::store::HEADROOM_MIB;
use crate::vmm::{Start, files};
use crate::{Doing, Image, Result, Sandbox, Store, Vm, disk, random_id, sha256};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const LABEL: &str = "label";
const FILES: [&str; 5] = [
    files::INITRAMFS,
    files::LAYER,
    files::MEMORY,
    files::STATE,
    LABEL,
];
/// Raise this when a change to the drivers makes older snapshots unfit.
const LAYOUT: u32 = 1;

/// A baseline that stays whole even if the cache drops it.
#[derive(Debug)]
pub struct Baseline {
    key: String,
    label: String,
    edition: Edition,
    files: Claim,
    _in_use: File,
}

/// Tells a baseline from another that has replaced it under the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edition(u64, i64, i64);

impl Edition {
    fn of(directory: &Path) -> io::Result<Self> {
        let label = directory.join(LABEL).metadata()?;
        Ok(Self(label.ino(), label.mtime(), label.mtime_nsec()))
    }
}

impl Baseline {
    fn pin(store: &Store, key: &str, directory: &Path) -> Result<Self> {
        let read = || -> io::Result<_> {
            let label = fs::read_to_string(directory.join(LABEL))?;
            Ok((label, Edition::of(directory)?, mark_in_use(directory)?))
        };
        let (label, edition, _in_use) = read().doing("open a baseline")?;
        let (key, files) = (key.to_owned(), store.pin(directory, &FILES)?);
        Ok(Self {
            key,
            label,
            edition,
            files,
            _in_use,
        })
    }

    /// What its builder said of it.
    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn edition(&self) -> Edition {
        self.edition
    }

    /// A SHA-256 over all that the baseline depends on.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn path(&self) -> &Path {
        self.files.path()
    }
}

pub enum Lookup<'a> {
    Cached(Baseline),
    Missing(Draft<'a>),
}

/// The right to build one baseline. Others who want it wait until this is finished or dropped.
pub struct Draft<'a> {
    sandbox: &'a Sandbox,
    image: &'a Image,
    key: String,
    directory: PathBuf,
    _claim: Claim,
}

impl Sandbox {
    /// Looks for a baseline. `content` must identify all that the caller puts in the layer.
    pub async fn baseline<'a>(&'a self, image: &'a Image, content: &str) -> Result<Lookup<'a>> {
        self.baseline_other_than(image, content, None).await
    }

    /// As [`Sandbox::baseline`], but `unfit` counts as missing. It stays until it is replaced.
    pub async fn baseline_other_than<'a>(
        &'a self,
        image: &'a Image,
        content: &str,
        unfit: Option<Edition>,
    ) -> Result<Lookup<'a>> {
        let machine = self.settings.machine;
        let inputs = serde_json::json!([
            LAYOUT,
            self.driver.platform()?,
            image.manifest.digest(),
            self.agent.digest,
            machine,
            content,
        ]);
        let key = sha256(inputs.to_string().as_bytes());
        let claim = self.store.claim_in_turn(&format!("baseline-{key}")).await?;
        if let Some(baseline) = self.open_baseline(&key)?
            && Some(baseline.edition) != unfit
        {
            return Ok(Lookup::Cached(baseline));
        }

        let needed = u64::from(machine.memory_mib) + HEADROOM_MIB;
        self.store.require_space(needed, "a snapshot")?;
        let directory = claim.path().join("baseline");
        let initramfs = directory.join(files::INITRAMFS);
        fs::create_dir(&directory)
            .and_then(|()| fs::read(image.file(files::INITRAMFS)))
            .and_then(|modules| fs::write(&initramfs, [&modules[..], &self.agent.archive].concat()))
            .doing("write the initramfs")?;
        disk::freeze(&initramfs, 0o444)?;
        Ok(Lookup::Missing(Draft {
            sandbox: self,
            image,
            key,
            directory,
            _claim: claim,
        }))
    }

    /// Pins a cached baseline and marks it as used. One that has lost a file is dropped.
    fn open_baseline(&self, key: &str) -> Result<Option<Baseline>> {
        let cache = self.store.directory(BASELINES)?;
        let _turn = lock(&cache).doing("lock the baselines")?;
        let directory = cache.join(key);
        if !FILES.iter().all(|file| directory.join(file).is_file()) {
            crate::claim::remove_tree(&directory).doing("drop a damaged baseline")?;
            return Ok(None);
        }
        File::open(&directory)
            .and_then(|directory| directory.set_modified(SystemTime::now()))
            .doing("mark a baseline as used")?;
        Baseline::pin(&self.store, key, &directory).map(Some)
    }

    /// Drops a baseline from the cache, so that the next heal builds it anew.
    pub(crate) fn discard(&self, baseline: &Baseline) -> Result<()> {
        let cache = self.store.directory(BASELINES)?;
        let bin = self.store.claim(&format!("bin-{}", random_id()?))?;
        let _turn = lock(&cache).doing("lock the baselines")?;
        let cached = cache.join(&baseline.key);
        if Edition::of(&cached).is_ok_and(|edition| edition != baseline.edition) {
            return Ok(());
        }
        match fs::rename(cached, bin.path().join("baseline")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => moved.doing("drop a baseline"),
        }
    }
}

impl Draft<'_> {
    /// Boots the VM whose writes will be the layer.
    pub async fn boot(&self, id: &str) -> Result<Vm> {
        self.start(id, Start::Prepare).await
    }

    /// Ends the VM from [`Draft::boot`], and makes its disk read-only.
    pub async fn seal(&self, vm: &mut Vm) -> Result<()> {
        vm.seal().await?;
        disk::freeze(&self.directory.join(files::LAYER), 0o444)
    }

    /// Boots the VM that every clone will be a copy of. It must run nothing.
    pub async fn boot_template(&self, id: &str) -> Result<Vm> {
        self.start(id, Start::Template).await
    }

    /// Ends the VM from [`Draft::boot_template`] with a snapshot, and caches the baseline.
    pub async fn snapshot(self, template: &mut Vm, label: &str) -> Result<Baseline> {
        let Sandbox { store, driver, .. } = self.sandbox;
        template.snapshot().await?;
        disk::freeze(&self.directory.join(files::MEMORY), driver.memory_mode())?;
        disk::freeze(&self.directory.join(files::STATE), 0o444)?;
        fs::write(self.directory.join(LABEL), label).doing("label the baseline")?;
        disk::freeze(&self.directory.join(LABEL), 0o444)?;
        let baseline = Baseline::pin(store, &self.key, &self.directory)?;
        self.publish(&store.directory(BASELINES)?)
            .doing("cache the baseline")?;
        Ok(baseline)
    }

    async fn start(&self, id: &str, start: Start) -> Result<Vm> {
        Vm::start(
            self.sandbox.spawn(id, start, self.image, &self.directory)?,
            start,
        )
        .await
    }

    /// Moves the baseline into the cache, and into the claim, to go with it, the one that it
    /// replaces and the least recently used.
    fn publish(&self, cache: &Path) -> io::Result<()> {
        let _turn = lock(cache)?;
        let mut cached = Vec::new();
        for entry in fs::read_dir(cache)? {
            let entry = entry?;
            if entry.file_name() == *self.key {
                fs::rename(entry.path(), self.directory.with_file_name("replaced"))?;
            } else if entry.file_name().len() == self.key.len() {
                cached.push((entry.metadata()?.modified()?, entry.file_name()));
            }
        }
        cached.sort();
        let others_kept = self.sandbox.settings.baselines.saturating_sub(1);
        for (_, name) in cached.iter().rev().skip(others_kept) {
            if !is_in_use(&cache.join(name))? {
                fs::rename(cache.join(name), self.directory.with_file_name(name))?;
            }
        }
        fs::rename(&self.directory, cache.join(&self.key))
    }
}
