//! Baselines: a prepared layer, and a snapshot of a VM that has it. They are a cache.

use crate::held::Held;
use crate::local::{Building, Found, Pinned};
use crate::service::{Answer, Reply, Request};
use crate::vmm::Start;
use crate::{Image, Sandbox, Vm};
use healhost_base::{Result, Stopwatch, sha256};
use serde::{Deserialize, Serialize};

/// A baseline that stays whole even if the cache drops it.
#[derive(Debug)]
pub struct Baseline {
    facts: Facts,
    pub(crate) held: Held<Pinned>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub key: String,
    pub label: String,
    pub edition: Edition,
    /// Whether its last restore had failed when it was looked up.
    pub has_failed: bool,
}

/// Tells a baseline from another that has replaced it under the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition(pub(crate) u64, pub(crate) i64, pub(crate) i64);

impl Baseline {
    fn here(pinned: Pinned) -> Self {
        Self {
            facts: pinned.facts.clone(),
            held: Held::Here(pinned),
        }
    }

    fn lent(answer: Answer) -> Result<Self> {
        match answer.into_lease()? {
            (Reply::Baseline(facts), lease) => Ok(Self {
                facts,
                held: Held::Lent(lease),
            }),
            _ => Err(Reply::out_of_turn()),
        }
    }

    /// What its builder said of it.
    pub fn label(&self) -> &str {
        &self.facts.label
    }

    pub fn edition(&self) -> Edition {
        self.facts.edition
    }

    /// A SHA-256 over all that the baseline depends on.
    pub fn key(&self) -> &str {
        &self.facts.key
    }
}

pub enum Lookup<'a> {
    Cached(Baseline),
    Missing(Draft<'a>),
}

/// The right to build one baseline. Others who want it wait until this is finished or dropped.
pub struct Draft<'a> {
    image: &'a Image,
    held: Held<Building>,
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
        let (machine, content) = (self.machine, sha256(content.as_bytes()));
        let held = match &self.held {
            Held::Here(local) => match local.look_up(image, machine, &content, unfit).await? {
                Found::Cached(pinned) => return Ok(Lookup::Cached(Baseline::here(pinned))),
                Found::Missing(building) => Held::Here(building),
            },
            Held::Lent(_) => {
                let request = Request::LookUp {
                    machine,
                    content,
                    unfit,
                };
                let answer = image.lease()?.wait_for(request).await?;
                match answer.reply {
                    Reply::Done => Held::Lent(answer.into_lease()?.1),
                    _ => return Baseline::lent(answer).map(Lookup::Cached),
                }
            }
        };
        Ok(Lookup::Missing(Draft { image, held }))
    }

    /// Returns whether the baseline was damaged, and so dropped from the cache.
    pub(crate) fn restore_failed(&self, baseline: &Baseline, counts: bool) -> Result<bool> {
        match &baseline.held {
            Held::Here(pinned) => self.held.here()?.restore_failed(pinned, counts),
            Held::Lent(lease) => match lease.ask(Request::RestoreFailed { counts })?.reply {
                Reply::Is(is_damaged) => Ok(is_damaged),
                _ => Err(Reply::out_of_turn()),
            },
        }
    }

    pub(crate) fn restore_worked(&self, baseline: &Baseline) -> Result<()> {
        match &baseline.held {
            _ if !baseline.facts.has_failed => Ok(()),
            Held::Here(pinned) => self.held.here()?.restore_worked(pinned),
            Held::Lent(lease) => lease.ask(Request::RestoreWorked).map(drop),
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
        vm.unmount().await?;
        match &self.held {
            Held::Here(building) => building.seal(vm.shell.here_mut()?),
            Held::Lent(lease) => {
                let vm = vm.shell.lease()?.token.clone();
                lease.wait_for(Request::Seal { vm }).await.map(drop)
            }
        }
    }

    /// Boots the VM that every clone will be a copy of. It must run nothing but the
    /// caller's own commands: what they read is then in every clone's memory.
    pub async fn boot_template(&self, id: &str) -> Result<Vm> {
        self.start(id, Start::Template).await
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
        // After a command the agent gets ready for the next, which every clone is then spared.
        template.refresh().await?;
        match &self.held {
            Held::Here(building) => {
                let pinned = building.snapshot(template.shell.here_mut()?, label, is_kept);
                pinned.await.map(Baseline::here)
            }
            Held::Lent(lease) => {
                let request = Request::Snapshot {
                    vm: template.shell.lease()?.token.clone(),
                    label: label.to_owned(),
                    is_kept,
                };
                lease.wait_for(request).await.and_then(Baseline::lent)
            }
        }
    }

    async fn start(&self, id: &str, start: Start) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        let shell = match (&self.held, start) {
            (Held::Here(building), _) => Held::Here(building.boot(self.image, id, start)?),
            (Held::Lent(lease), Start::Template) => {
                Vm::borrow(lease, Request::BootTemplate(id.to_owned())).await?
            }
            (Held::Lent(lease), _) => Vm::borrow(lease, Request::Boot(id.to_owned())).await?,
        };
        Vm::start(shell, id, start, stopwatch).await
    }
}
