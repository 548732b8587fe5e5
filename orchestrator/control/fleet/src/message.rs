//! What a controller and a worker say to each other.

use healhost_domain::fleet::Room;
use healhost_sandbox::{Machine, Manifest};
use healhost_sandbox_wire::Call;
use serde::{Deserialize, Serialize};

/// Both ends must have the same, since a guest's programs come from the worker and their input from
/// the controller. Raise the sandbox protocol's number when this module changes.
pub const VERSION: &str = healhost_sandbox_wire::VERSION;

/// The first line on each stream. The worker answers with one line, which holds a `Result`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Asks for room for one VM at a time, until the stream closes. The answer says if there is any.
    Reserve { machine: Machine, baseline: String },
    /// For the sandbox daemon. After `Connect`, the stream is the guest's channel.
    Call(Call),
    /// Answered when a guest connects to that port of the VM with that token. The stream then is the
    /// guest's connection.
    Accept { vm: String, port: u16 },
    /// The image's artefacts are among the worker's blobs, by their digests.
    FetchImage(Manifest),
}

/// What a worker says of itself, every few seconds and at each change. Every version must be able to
/// read it, so a field may be added, but none may change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: String,
    pub vmm: String,
    pub size: Room,
    pub free: Room,
    pub jobs: u32,
    /// Those of its latest jobs, as `Reserve` named them.
    pub baselines: Vec<String>,
    pub is_stopping: bool,
}

/// What a guest takes of a worker.
pub fn room_for(machine: Machine) -> Room {
    Room {
        vcpus: machine.vcpus.into(),
        memory_mib: machine.host_memory_mib(),
    }
}
