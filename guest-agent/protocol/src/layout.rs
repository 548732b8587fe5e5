//! The addresses and paths that are the same in every guest.

use std::net::Ipv4Addr;

/// The host's end of the tap. Each VM has a namespace to itself, so all share one address, taken
/// from the documentation range because no real service can be there.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// The guest's address.
pub const GUEST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
/// The mask that holds those two addresses and no other.
pub const NETMASK: Ipv4Addr = Ipv4Addr::new(255, 255, 255, 252);

/// Where the agent listens under Firecracker.
pub const VSOCK_PORT: u32 = 52;
/// The virtio-serial port that the agent reads under QEMU.
pub const SERIAL_PORT: &str = "healhost";

/// The user and group id of unprivileged commands.
pub const WORKER_ID: u32 = 1000;
/// That user's home.
pub const HOME: &str = "/home/heal";
/// A directory of that user, for the checkout and for files from the host.
pub const WORK: &str = "/work";
/// The repository's work tree, or for a CI job a link to it.
pub const CHECKOUT: &str = "/work/repo";
/// The agent's programs and their libraries, in the initramfs and, read-only, for commands.
pub const AGENT: &str = "/opt/healhost";
/// What the agent adds to the start of every command's `PATH`.
pub const AGENT_BIN: &str = "/opt/healhost/bin";
/// The command there that runs a detector.
pub const DETECT: &str = "healhost-detect";
/// The command there that runs a CI job.
pub const JOB: &str = "healhost-job";
/// The kernel modules in the initramfs, named so that they sort in load order.
pub const MODULES: &str = "/modules";
