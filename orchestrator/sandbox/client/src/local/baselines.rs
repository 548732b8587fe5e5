//! The files of baselines: finding, building and caching them.
//!
//! ```text
//! Empty ─boot─▶ Preparing ─seal─▶ Sealed ─boot─▶ Templating ─snapshot─▶ Over
//! ```
//!
//! A step out of this order is refused, so no file is shared while a VMM can still write it.

use super::fitness::{self, CHECKSUM};
use super::{Local, Order, Shell};
use crate::baseline::Facts;
use crate::vmm::{Start, files};
use crate::{Edition, Image, Machine, disk, scratch};
use healhost_base::fs::lock;
use healhost_base::{
    BASELINES, Context, Error, HEADROOM_MIB, LockedDir, Result, Stopwatch, is_in_use, mark_in_use,
    random_id, sha256,
};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

pub(super) const SCRATCH: &str = "scratch";
const LABEL: &str = "label";
const FILES: [&str; 6] = [
    SCRATCH,
    files::LAYER,
    files::MEMORY,
    files::STATE,
    LABEL,
    CHECKSUM,
];
/// Raise this when a change to the drivers makes older snapshots unfit.
const LAYOUT: u32 = 4;

/// A baseline's files, linked where the cache cannot drop them.
#[derive(Debug)]
pub struct Pinned {
    pub facts: Facts,
    machine: Machine,
    files: LockedDir,
    _in_use: File,
}

impl Pinned {
    fn order<'a>(&'a self, image: &'a Image, id: &'a str) -> Order<'a> {
        Order {
            id,
            start: Start::Restore,
            machine: self.machine,
            image,
            baseline: self.files.path(),
        }
    }
}

pub enum Found {
    Cached(Pinned),
    Missing(Building),
}

#[derive(Debug)]
pub struct Building {
    local: Arc<Local>,
    machine: Machine,
    key: String,
    directory: PathBuf,
    phase: Mutex<Phase>,
    _claim: LockedDir,
}

/// With the serial number of the VMM that has the files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Empty,
    Preparing(u64),
    Sealed,
    Templating(u64),
    /// A step is under way, has failed, or was the last.
    Over,
}

fn edition_of(directory: &Path) -> io::Result<Edition> {
    let label = directory.join(LABEL).metadata()?;
    Ok(Edition(label.ino(), label.mtime(), label.mtime_nsec()))
}

impl Local {
    pub async fn look_up(
        self: &Arc<Self>,
        image: &Image,
        machine: Machine,
        content: &str,
        unfit: Option<Edition>,
    ) -> Result<Found> {
        let inputs = serde_json::json!([
            LAYOUT,
            self.driver.platform()?,
            image.manifest.digest(),
            self.agent.digest,
            machine,
            self.rates,
            content,
        ]);
        let key = sha256(inputs.to_string().as_bytes());
        let claim = self.store.claim_in_turn(&format!("baseline-{key}")).await?;
        // One that keeps failing stays until it is replaced: on an overloaded host, building fails too.
        if !fitness::keeps_failing(&self.cached(&key)?)
            && let Some(pinned) = self.open_baseline(&key, machine)?
            && Some(pinned.facts.edition) != unfit
        {
            return Ok(Found::Cached(pinned));
        }

        let needed = u64::from(machine.memory_mib) + HEADROOM_MIB;
        self.store.require_space(needed, "a snapshot")?;
        let directory = claim.path().join("baseline");
        let (modules, initramfs) = (
            image.file(files::INITRAMFS)?,
            directory.join(files::INITRAMFS),
        );
        fs::create_dir(&directory)
            .and_then(|()| fs::read(modules))
            .and_then(|modules| fs::write(&initramfs, [&modules[..], &self.agent.archive].concat()))
            .context("write the initramfs")?;
        disk::freeze(&initramfs, 0o444)?;
        Ok(Found::Missing(Building {
            local: self.clone(),
            machine,
            key,
            directory,
            phase: Mutex::new(Phase::Empty),
            _claim: claim,
        }))
    }

    pub fn restore(self: &Arc<Self>, image: &Image, pinned: &Pinned, id: &str) -> Result<Shell> {
        self.spawn(pinned.order(image, id))
    }

    /// For [`crate::Blank`] alone.
    pub fn restore_bare(
        self: &Arc<Self>,
        image: &Image,
        pinned: &Pinned,
        id: &str,
    ) -> Result<(Shell, Stopwatch)> {
        self.spawn_bare(pinned.order(image, id))
    }

    /// Pins a cached baseline and marks it as used. One that has lost a file is dropped.
    fn open_baseline(&self, key: &str, machine: Machine) -> Result<Option<Pinned>> {
        let cache = self.store.directory(BASELINES)?;
        let _turn = lock(&cache).context("lock the baselines")?;
        let directory = cache.join(key);
        if !FILES.iter().all(|file| directory.join(file).is_file()) {
            healhost_base::fs::remove_tree(&directory).context("drop a damaged baseline")?;
            return Ok(None);
        }
        File::open(&directory)
            .and_then(|directory| directory.set_modified(SystemTime::now()))
            .context("mark a baseline as used")?;
        self.pin(key, machine, &directory).map(Some)
    }

    fn pin(&self, key: &str, machine: Machine, directory: &Path) -> Result<Pinned> {
        let read = || -> io::Result<_> {
            let facts = Facts {
                key: key.to_owned(),
                label: fs::read_to_string(directory.join(LABEL))?,
                edition: edition_of(directory)?,
                has_failed: fitness::has_failed(directory),
            };
            Ok((facts, mark_in_use(directory)?))
        };
        let (facts, _in_use) = read().context("open a baseline")?;
        Ok(Pinned {
            facts,
            machine,
            files: self.store.pin(directory, &FILES)?,
            _in_use,
        })
    }

    /// Drops the baseline if it is damaged, and returns whether it was. Otherwise the failure is
    /// counted, if it `counts`.
    pub fn restore_failed(&self, pinned: &Pinned, counts: bool) -> Result<bool> {
        if fitness::is_damaged(pinned.files.path()).context("check a baseline")? {
            return self.discard(pinned).and(Ok(true));
        }
        if counts && let Some(cached) = self.still_cached(pinned)? {
            fitness::count_failure(&cached).context("count a failed restore")?;
        }
        Ok(false)
    }

    pub fn restore_worked(&self, pinned: &Pinned) -> Result<()> {
        let cached = self.still_cached(pinned)?;
        (cached.map_or(Ok(()), |cached| fitness::forget_failures(&cached)))
            .context("mark a baseline as working")
    }

    fn cached(&self, key: &str) -> Result<PathBuf> {
        Ok(self.store.directory(BASELINES)?.join(key))
    }

    /// Its directory in the cache, unless it has been dropped or replaced.
    fn still_cached(&self, pinned: &Pinned) -> Result<Option<PathBuf>> {
        let cached = self.cached(&pinned.facts.key)?;
        let is_same = edition_of(&cached).is_ok_and(|edition| edition == pinned.facts.edition);
        Ok(is_same.then_some(cached))
    }

    fn discard(&self, pinned: &Pinned) -> Result<()> {
        let cache = self.store.directory(BASELINES)?;
        let bin = self.store.claim(&format!("bin-{}", random_id()?))?;
        let _turn = lock(&cache).context("lock the baselines")?;
        let Some(cached) = self.still_cached(pinned)? else {
            return Ok(());
        };
        fs::rename(cached, bin.path().join("baseline")).context("drop a baseline")
    }
}

impl Building {
    pub fn boot(&self, image: &Image, id: &str, start: Start) -> Result<Shell> {
        let (from, to): (_, fn(u64) -> Phase) = match start {
            Start::Template => (Phase::Sealed, Phase::Templating),
            _ => (Phase::Empty, Phase::Preparing),
        };
        self.shift(from, Phase::Over)?;
        // If this build fails, the baseline that it was to replace gets another chance.
        fitness::forget_failures(&self.local.cached(&self.key)?).context("start a baseline")?;
        let shell = self.local.spawn(Order {
            id,
            start,
            machine: self.machine,
            image,
            baseline: &self.directory,
        })?;
        self.shift(Phase::Over, to(shell.serial)).and(Ok(shell))
    }

    pub fn seal(&self, shell: &mut Shell) -> Result<()> {
        self.shift(Phase::Preparing(shell.serial), Phase::Over)?;
        shell.end()?;
        disk::freeze(&self.directory.join(files::LAYER), 0o444)?;
        self.shift(Phase::Over, Phase::Sealed)
    }

    pub async fn snapshot(
        &self,
        template: &mut Shell,
        label: &str,
        is_kept: bool,
    ) -> Result<Pinned> {
        self.shift(Phase::Templating(template.serial), Phase::Over)?;
        let Local { store, driver, .. } = &*self.local;
        template.snapshot().await?;
        let list = self.directory.join(SCRATCH);
        scratch::pack(&self.directory.join(files::WRITABLE), &list)?;
        disk::freeze(&list, 0o444)?;
        fs::remove_file(self.directory.join(files::INITRAMFS)).context("remove the initramfs")?;
        disk::freeze(&self.directory.join(files::MEMORY), driver.memory_mode())?;
        disk::freeze(&self.directory.join(files::STATE), 0o444)?;
        fitness::record_checksum(&self.directory).context("take the baseline's checksum")?;
        disk::freeze(&self.directory.join(CHECKSUM), 0o444)?;
        fs::write(self.directory.join(LABEL), label).context("label the baseline")?;
        disk::freeze(&self.directory.join(LABEL), 0o444)?;
        let pinned = self.local.pin(&self.key, self.machine, &self.directory)?;
        if is_kept {
            self.publish(&store.directory(BASELINES)?)
                .context("cache the baseline")?;
        }
        Ok(pinned)
    }

    fn shift(&self, from: Phase, to: Phase) -> Result<()> {
        let mut phase = self.phase.lock().unwrap_or_else(PoisonError::into_inner);
        if *phase != from {
            return Err(Error::InvalidInput(
                "a baseline is built by one boot, seal, boot and snapshot, of its own VMs".into(),
            ));
        }
        *phase = to;
        Ok(())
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
        let others_kept = self.local.settings.baselines.saturating_sub(1);
        for (_, name) in cached.iter().rev().skip(others_kept) {
            if !is_in_use(&cache.join(name))? {
                fs::rename(cache.join(name), self.directory.with_file_name(name))?;
            }
        }
        fs::rename(&self.directory, cache.join(&self.key))
    }
}
