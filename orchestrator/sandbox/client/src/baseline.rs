//! Baselines: a prepared layer, and a snapshot of a VM that has it. They are a cache.

use crate::connection::{Answer, Lease};
use crate::image::Image;
use crate::stopwatch::Stopwatch;
use crate::vm::{Start, Vm};
use healhost_base::{Error, Result};
use healhost_sandbox_wire::{BaselineInfo, Edition, Reply, Request};
use std::marker::PhantomData;

/// A baseline that stays usable even if the cache drops it.
#[derive(Debug)]
pub struct Baseline {
    info: BaselineInfo,
    pub(crate) lease: Lease,
}

impl Baseline {
    fn from_answer(answer: Answer) -> Result<Self> {
        match answer.into_lease()? {
            (Reply::Baseline(info), lease) => Ok(Self { info, lease }),
            _ => Err(Reply::unexpected()),
        }
    }

    /// What its builder said of it.
    pub fn label(&self) -> &str {
        &self.info.label
    }

    pub fn edition(&self) -> Edition {
        self.info.edition
    }

    /// A SHA-256 over all that the baseline depends on.
    pub fn key(&self) -> &str {
        &self.info.key
    }

    /// Starts a fresh clone, and tells the daemon how that went, so that it can find a bad snapshot.
    /// `id` is unique, of letters, digits and hyphens.
    ///
    /// Only [`Error::BadSnapshot`] means that the baseline has been dropped from the cache.
    pub async fn restore(&self, id: &str) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        let (failure, counts) = match self.launch(id).await {
            // No VMM has read the snapshot yet.
            Err(failure) => (failure, false),
            Ok(vmm) => match Vm::start(vmm, id, Start::Restore, stopwatch).await {
                Ok(vm) if !self.info.has_failed => return Ok(vm),
                Ok(vm) => return self.lease.ask(Request::RestoreWorked).and(Ok(vm)),
                // A kill is always the host's doing, never the snapshot's.
                Err(failure @ Error::Killed(_)) => (failure, false),
                Err(failure) => (failure, true),
            },
        };
        let is_damaged = self.lease.ask(Request::RestoreFailed { counts });
        // If even that fails, the first failure is the one to report.
        if is_damaged.and_then(Answer::into_bool).unwrap_or(false) {
            return Err(Error::BadSnapshot(format!(
                "{failure}; its snapshot is damaged, so the next heal rebuilds the baseline"
            )));
        }
        Err(failure)
    }

    /// As [`Baseline::restore`], but a failure is not held against the baseline.
    pub(crate) async fn restore_unreported(&self, id: &str) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        Vm::start(self.launch(id).await?, id, Start::Restore, stopwatch).await
    }

    async fn launch(&self, id: &str) -> Result<Lease> {
        let answer = self.lease.wait_for(Request::Restore(id.to_owned())).await?;
        Ok(answer.into_lease()?.1)
    }
}

pub enum Lookup<'a> {
    Cached(Baseline),
    Missing(Draft<'a>),
}

impl Lookup<'_> {
    pub(crate) fn from_answer(answer: Answer) -> Result<Self> {
        match answer.reply {
            Reply::Done => Ok(Self::Missing(Draft {
                lease: answer.into_lease()?.1,
                image: PhantomData,
            })),
            _ => Baseline::from_answer(answer).map(Self::Cached),
        }
    }
}

/// The right to build one baseline of an image. Others who want the same baseline wait until this
/// is finished or dropped.
pub struct Draft<'a> {
    lease: Lease,
    image: PhantomData<&'a Image>,
}

impl Draft<'_> {
    /// Boots the VM whose writes will be the layer.
    pub async fn boot(&self, id: &str) -> Result<Vm> {
        self.start(id, Request::Boot(id.to_owned())).await
    }

    /// Ends the VM from [`Draft::boot`], and makes its disk read-only.
    pub async fn seal(&self, vm: &mut Vm) -> Result<()> {
        vm.unmount().await?;
        let vm = vm.token();
        self.lease.wait_for(Request::Seal { vm }).await.map(drop)
    }

    /// Boots the VM that every clone will be a copy of. It must run nothing but the
    /// caller's own commands: what they read is then in every clone's memory.
    pub async fn boot_template(&self, id: &str) -> Result<Vm> {
        self.start(id, Request::BootTemplate(id.to_owned())).await
    }

    /// Ends the VM from [`Draft::boot_template`] with a snapshot, and caches the baseline.
    pub async fn snapshot(self, template: &mut Vm, label: &str) -> Result<Baseline> {
        self.finish(template, label, true).await
    }

    /// As [`Draft::snapshot`], but the cache stays as it is.
    pub async fn snapshot_uncached(self, template: &mut Vm) -> Result<Baseline> {
        self.finish(template, "", false).await
    }

    async fn finish(self, template: &mut Vm, label: &str, is_kept: bool) -> Result<Baseline> {
        // The agent prepares for the next command after each one. Waiting for that here saves
        // every clone from doing it.
        template.refresh().await?;
        let request = Request::Snapshot {
            vm: template.token(),
            label: label.to_owned(),
            is_kept,
        };
        Baseline::from_answer(self.lease.wait_for(request).await?)
    }

    async fn start(&self, id: &str, request: Request) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        let (_, vmm) = self.lease.wait_for(request).await?.into_lease()?;
        Vm::start(vmm, id, Start::Boot, stopwatch).await
    }
}
