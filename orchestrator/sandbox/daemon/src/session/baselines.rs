//! The files of baselines: finding, building and caching them.
//!
//! ```text
//! Empty ─boot─▶ Preparing ─seal─▶ Sealed ─boot─▶ Templating ─snapshot─▶ Over
//! ```
//!
//! A step out of this order is refused, so no file is shared while a VMM can still write it.

use super::health::{self, CHECKSUM};
use super::{Session, VmProcess, VmSpec};
use crate::scratch;
use crate::vmm::{self, Start, files};
use healhost_base::fs::{freeze, lock};
use healhost_base::{
    BASELINES, Context, Error, HEADROOM_MIB, LockedDir, Result, is_in_use, mark_in_use, random_id,
    sha256,
};
use healhost_sandbox_host::image::ImageFiles;
use healhost_sandbox_wire::settings::Machine;
use healhost_sandbox_wire::{BaselineInfo, Edition};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

const LABEL: &str = "label";
const FILES: [&str; 6] = [
    files::SCRATCH,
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
pub struct Baseline {
    pub info: BaselineInfo,
    machine: Machine,
    files: LockedDir,
    _in_use: File,
}

impl Baseline {
    fn spec<'a>(&'a self, image: &'a ImageFiles, id: &'a str) -> VmSpec<'a> {
        VmSpec {
            id,
            start: Start::Restore,
            machine: self.machine,
            image,
            baseline: self.files.path(),
        }
    }
}

pub enum Lookup {
    Cached(Baseline),
    Missing(Draft),
}

#[derive(Debug)]
pub struct Draft {
    session: Arc<Session>,
    machine: Machine,
    key: String,
    directory: PathBuf,
    phase: Mutex<Phase>,
    _claim: LockedDir,
}

/// How far a draft has come. A number is the serial of the VMM that has its files.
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

impl Session {
    pub async fn look_up(
        self: &Arc<Self>,
        image: &ImageFiles,
        machine: Machine,
        content: &str,
        unfit: Option<Edition>,
    ) -> Result<Lookup> {
        let inputs = serde_json::json!([
            LAYOUT,
            self.driver.platform()?,
            image.manifest.digest(),
            self.agent.digest,
            machine,
            self.settings.rates(),
            content,
        ]);
        let key = sha256(inputs.to_string().as_bytes());
        let claim = self.store.claim_in_turn(&format!("baseline-{key}")).await?;
        // A baseline that keeps failing counts as missing, but is kept until it is replaced: the
        // cause may be an overloaded host, where building fails too.
        if !health::keeps_failing(&self.cached(&key)?)
            && let Some(baseline) = self.open_baseline(&key, machine)?
            && Some(baseline.info.edition) != unfit
        {
            return Ok(Lookup::Cached(baseline));
        }

        let needed = u64::from(machine.memory_mib) + HEADROOM_MIB;
        self.store.require_space(needed, "a snapshot")?;
        let directory = claim.path().join("baseline");
        let modules = image.file(files::INITRAMFS);
        let initramfs = directory.join(files::INITRAMFS);
        fs::create_dir(&directory)
            .and_then(|()| fs::read(modules))
            .and_then(|modules| fs::write(&initramfs, [&modules[..], &self.agent.archive].concat()))
            .context("write the initramfs")?;
        freeze(&initramfs, 0o444)?;
        Ok(Lookup::Missing(Draft {
            session: self.clone(),
            machine,
            key,
            directory,
            phase: Mutex::new(Phase::Empty),
            _claim: claim,
        }))
    }

    pub fn restore(
        self: &Arc<Self>,
        image: &ImageFiles,
        baseline: &Baseline,
        id: &str,
    ) -> Result<VmProcess> {
        self.spawn(baseline.spec(image, id))
    }

    /// For the benchmark: see [`Session::spawn_bare`].
    pub fn restore_bare(
        self: &Arc<Self>,
        image: &ImageFiles,
        baseline: &Baseline,
        id: &str,
    ) -> Result<(VmProcess, Duration)> {
        self.spawn_bare(baseline.spec(image, id))
    }

    /// Pins a cached baseline and marks it as used. One that has lost a file is dropped.
    fn open_baseline(&self, key: &str, machine: Machine) -> Result<Option<Baseline>> {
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

    fn pin(&self, key: &str, machine: Machine, directory: &Path) -> Result<Baseline> {
        let read = || -> io::Result<_> {
            let info = BaselineInfo {
                key: key.to_owned(),
                label: fs::read_to_string(directory.join(LABEL))?,
                edition: edition_of(directory)?,
                has_failed: health::has_failed(directory),
            };
            Ok((info, mark_in_use(directory)?))
        };
        let (info, _in_use) = read().context("open a baseline")?;
        Ok(Baseline {
            info,
            machine,
            files: self.store.pin(directory, &FILES)?,
            _in_use,
        })
    }

    /// Drops the baseline if it is damaged, and returns whether it was. Otherwise the failure is
    /// counted, if it `counts`.
    pub fn restore_failed(&self, baseline: &Baseline, counts: bool) -> Result<bool> {
        if health::is_damaged(baseline.files.path()).context("check a baseline")? {
            return self.discard(baseline).and(Ok(true));
        }
        if counts && let Some(cached) = self.still_cached(baseline)? {
            health::count_failure(&cached).context("count a failed restore")?;
        }
        Ok(false)
    }

    pub fn restore_worked(&self, baseline: &Baseline) -> Result<()> {
        let cached = self.still_cached(baseline)?;
        (cached.map_or(Ok(()), |cached| health::forget_failures(&cached)))
            .context("mark a baseline as working")
    }

    fn cached(&self, key: &str) -> Result<PathBuf> {
        Ok(self.store.directory(BASELINES)?.join(key))
    }

    /// Its directory in the cache, unless it has been dropped or replaced.
    fn still_cached(&self, baseline: &Baseline) -> Result<Option<PathBuf>> {
        let cached = self.cached(&baseline.info.key)?;
        let is_same = edition_of(&cached).is_ok_and(|edition| edition == baseline.info.edition);
        Ok(is_same.then_some(cached))
    }

    fn discard(&self, baseline: &Baseline) -> Result<()> {
        let cache = self.store.directory(BASELINES)?;
        let bin = self.store.claim(&format!("bin-{}", random_id()?))?;
        let _turn = lock(&cache).context("lock the baselines")?;
        let Some(cached) = self.still_cached(baseline)? else {
            return Ok(());
        };
        fs::rename(cached, bin.path().join("baseline")).context("drop a baseline")
    }
}

impl Draft {
    pub fn boot(&self, image: &ImageFiles, id: &str, start: Start) -> Result<VmProcess> {
        let (from, to): (_, fn(u64) -> Phase) = match start {
            Start::Template => (Phase::Sealed, Phase::Templating),
            _ => (Phase::Empty, Phase::Preparing),
        };
        self.advance(from, Phase::Over)?;
        // If this build fails, the baseline that it was to replace gets another chance.
        health::forget_failures(&self.session.cached(&self.key)?).context("start a baseline")?;
        let vm = self.session.spawn(VmSpec {
            id,
            start,
            machine: self.machine,
            image,
            baseline: &self.directory,
        })?;
        self.advance(Phase::Over, to(vm.serial)).and(Ok(vm))
    }

    pub fn seal(&self, vm: &mut VmProcess) -> Result<()> {
        self.advance(Phase::Preparing(vm.serial), Phase::Over)?;
        vm.end()?;
        freeze(&self.directory.join(files::LAYER), 0o444)?;
        self.advance(Phase::Over, Phase::Sealed)
    }

    pub async fn snapshot(
        &self,
        template: &mut VmProcess,
        label: &str,
        is_kept: bool,
    ) -> Result<Baseline> {
        self.advance(Phase::Templating(template.serial), Phase::Over)?;
        let Session { store, driver, .. } = &*self.session;
        template.snapshot().await?;
        let list = self.directory.join(files::SCRATCH);
        scratch::pack(&self.directory.join(files::WRITABLE), &list)?;
        freeze(&list, 0o444)?;
        fs::remove_file(self.directory.join(files::INITRAMFS)).context("remove the initramfs")?;
        let memory = self.directory.join(files::MEMORY);
        // Firecracker writes every page, and most are empty. Not every file system can have holes.
        let _ = Command::new("fallocate")
            .arg("--dig-holes")
            .arg(&memory)
            .output();
        freeze(&memory, vmm::memory_mode(driver))?;
        freeze(&self.directory.join(files::STATE), 0o444)?;
        health::record_checksum(&self.directory).context("take the baseline's checksum")?;
        freeze(&self.directory.join(CHECKSUM), 0o444)?;
        fs::write(self.directory.join(LABEL), label).context("label the baseline")?;
        freeze(&self.directory.join(LABEL), 0o444)?;
        let baseline = self.session.pin(&self.key, self.machine, &self.directory)?;
        if is_kept {
            self.publish(&store.directory(BASELINES)?)
                .context("cache the baseline")?;
        }
        Ok(baseline)
    }

    fn advance(&self, from: Phase, to: Phase) -> Result<()> {
        let mut phase = self.phase.lock().unwrap_or_else(PoisonError::into_inner);
        if *phase != from {
            return Err(Error::InvalidInput(
                "a baseline is built by one boot, seal, boot and snapshot, of its own VMs".into(),
            ));
        }
        *phase = to;
        Ok(())
    }

    /// Moves the baseline into the cache. The one that it replaces, and the least recently used,
    /// move into this draft's directory, and are removed with it.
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
        let others_kept = usize::from(self.session.settings.baselines).saturating_sub(1);
        for (_, name) in cached.iter().rev().skip(others_kept) {
            if !is_in_use(&cache.join(name))? {
                fs::rename(cache.join(name), self.directory.with_file_name(name))?;
            }
        }
        fs::rename(&self.directory, cache.join(&self.key))
    }
}
