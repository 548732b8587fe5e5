//! The two virtual machine monitors, behind one interface.

pub mod cgroup;
mod confinement;
mod firecracker;
mod process;
mod qemu;
mod qmp;

pub use confinement::confinement;
pub use process::{Process, private_memory};

use crate::network::Network;
use healhost_base::Result;
use healhost_sandbox_host::pid_namespace::PidNamespace;
use healhost_sandbox_host::{Driver, Programs, Vmm};
use healhost_sandbox_wire::settings::{Machine, Rates};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use tokio::net::UnixStream;

/// The names of the files in a VM's directory. A snapshot records them, so every clone uses the same.
pub mod files {
    pub const KERNEL: &str = "kernel";
    pub const INITRAMFS: &str = "initramfs";
    pub const ROOTFS: &str = "rootfs";
    pub const LAYER: &str = "layer";
    pub const WRITABLE: &str = "writable";
    pub const MEMORY: &str = "memory";
    pub const STATE: &str = "state";
    /// In a baseline only: the blocks from which each clone's writable disk is made.
    pub const SCRATCH: &str = "scratch";
}

/// Why a VM starts, which decides its disks and memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Boot with no layer. The writable disk will become one.
    Prepare,
    /// Boot with the layer, to be snapshotted. A clone's drives keep the access that they had here.
    Template,
    Restore,
}

/// All that a driver needs to start one VM.
pub struct Launch<'a> {
    pub id: &'a str,
    pub start: Start,
    pub machine: Machine,
    pub rates: Rates,
    pub uid: u32,
    /// False only for the benchmark's bare VMM, which has no jail and stays root.
    pub is_confined: bool,
    /// The VM's claim. Its [`files`] are in [`directory`] of this.
    pub claim: &'a Path,
    pub network: &'a Network,
    pub pid_namespace: PidNamespace,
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
        let program = &self.init[0];
        let arguments = self.init[1..].join(" ");
        format!(
            "console=ttyS0 quiet panic=-1 cryptomgr.notests {own} \
             rdinit={program} -- {arguments} {transport}"
        )
    }
}

/// The control connection of a running VMM.
#[derive(Debug)]
pub enum Monitor {
    Firecracker(firecracker::Monitor),
    Qemu(qemu::Monitor),
}

/// Where the VMM looks for a VM's files.
pub fn directory(driver: &Driver, claim: &Path, id: &str) -> PathBuf {
    match &driver.programs {
        Programs::Firecracker { firecracker, .. } => firecracker::jail(firecracker, claim, id),
        Programs::Qemu(_) => claim.join("root"),
    }
}

/// Starts the VMM's process. [`Monitor::run`] then starts the guest.
pub fn spawn(driver: &Driver, launch: Launch) -> Result<(Process, Monitor)> {
    let directory = directory(driver, launch.claim, launch.id);
    match &driver.programs {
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
pub fn memory_mode(driver: &Driver) -> u32 {
    match driver.vmm() {
        Vmm::Firecracker => 0o444,
        Vmm::Qemu => 0o666,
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
