//! The two virtual machine monitors, behind one interface.

pub(crate) mod cgroup;
mod confinement;
mod detect;
mod firecracker;
mod process;
mod qemu;
mod qmp;

pub use confinement::Confinement;
pub use detect::{Driver, VmmChoice};
pub(crate) use process::{Process, private_memory};

use crate::lifeline::Lifeline;
use crate::namespace::Namespace;
use crate::{Machine, Rates};
use detect::Programs;
use healhost_base::Result;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use tokio::net::UnixStream;

/// The names of the files in a VM's directory. A snapshot records them, so every clone uses the same.
pub(crate) mod files {
    pub const KERNEL: &str = "kernel";
    pub const INITRAMFS: &str = "initramfs";
    pub const ROOTFS: &str = "rootfs";
    pub const LAYER: &str = "layer";
    pub const WRITABLE: &str = "writable";
    pub const MEMORY: &str = "memory";
    pub const STATE: &str = "state";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vmm {
    Firecracker,
    Qemu,
}

impl Vmm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Firecracker => "firecracker",
            Self::Qemu => "qemu",
        }
    }
}

/// Why a VM starts, which decides its disks and memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// Boot with no layer. The writable disk will become one.
    Prepare,
    /// Boot with the layer, to be snapshotted. A clone's drives keep the access that they had here.
    Template,
    Restore,
}

/// All that a driver needs to start one VM.
pub(crate) struct Launch<'a> {
    pub id: &'a str,
    pub start: Start,
    pub machine: Machine,
    pub rates: Rates,
    pub uid: u32,
    /// Only the benchmark's floor is not.
    pub is_confined: bool,
    /// The VM's claim. Its [`files`] are in [`Driver::directory`] of this.
    pub claim: &'a Path,
    pub namespace: &'a Namespace,
    pub lifeline: Lifeline,
    pub tap: OwnedFd,
    /// The command that starts the guest agent.
    pub init: Vec<String>,
}

impl Launch<'_> {
    /// Each disk's file, and whether it is read-only.
    fn disks(&self) -> Vec<(&'static str, bool)> {
        let mut disks = vec![(files::ROOTFS, true), (files::WRITABLE, false)];
        if self.start != Start::Prepare {
            disks.push((files::LAYER, true));
        }
        disks
    }

    /// A panic must end the VMM, or the host would wait for a dead guest.
    fn kernel_arguments(&self, own: &str, transport: &str) -> String {
        let (program, arguments) = (&self.init[0], self.init[1..].join(" "));
        format!(
            "console=ttyS0 quiet panic=-1 cryptomgr.notests {own} \
             rdinit={program} -- {arguments} {transport}"
        )
    }
}

/// The control connection of a running VMM.
#[derive(Debug)]
pub(crate) enum Monitor {
    Firecracker(firecracker::Monitor),
    Qemu(qemu::Monitor),
}

impl Driver {
    /// Where the VMM looks for a VM's files.
    pub(crate) fn directory(&self, claim: &Path, id: &str) -> PathBuf {
        match &self.programs {
            Programs::Firecracker { firecracker, .. } => firecracker::jail(firecracker, claim, id),
            Programs::Qemu(_) => claim.join("root"),
        }
    }

    /// Starts the VMM's process. [`Monitor::run`] then starts the guest.
    pub(crate) fn spawn(&self, launch: Launch) -> Result<(Process, Monitor)> {
        let directory = self.directory(launch.claim, launch.id);
        match &self.programs {
            Programs::Firecracker {
                firecracker,
                jailer,
                ..
            } => firecracker::spawn(firecracker, jailer, launch, directory)
                .map(|(process, monitor)| (process, Monitor::Firecracker(monitor))),
            Programs::Qemu(program) => qemu::spawn(program, launch, directory)
                .map(|(process, monitor)| (process, Monitor::Qemu(monitor))),
        }
    }

    /// The permissions of a snapshot's memory file. QEMU opens it for writing even to map it
    /// privately.
    pub(crate) fn memory_mode(&self) -> u32 {
        match self.vmm() {
            Vmm::Firecracker => 0o444,
            Vmm::Qemu => 0o666,
        }
    }
}

impl Monitor {
    /// Boots or restores the guest, and returns the stream to its agent.
    pub async fn run(&mut self, process: &mut Process) -> Result<UnixStream> {
        match self {
            Self::Firecracker(monitor) => monitor.run(process).await,
            Self::Qemu(monitor) => monitor.run().await,
        }
    }

    /// Pauses the guest for good, and fills its memory and state files.
    pub async fn snapshot(&mut self) -> Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.snapshot().await,
            Self::Qemu(monitor) => monitor.snapshot().await,
        }
    }
}
