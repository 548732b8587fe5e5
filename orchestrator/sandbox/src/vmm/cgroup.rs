//! The cgroup that bounds one Firecracker process.

use crate::{Doing, Error, Machine, Result};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

const MOUNT: &str = "/sys/fs/cgroup";
const PARENT: &str = "healhost";
/// Room above the guest's memory for the VMM itself and its share of the page cache.
const OVERHEAD_MIB: u64 = 256;

#[derive(Debug)]
pub struct Cgroup {
    id: String,
}

/// Whether the host has the unified hierarchy, cgroup v2.
pub fn is_available() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

impl Cgroup {
    pub fn create(id: &str, machine: Machine) -> Result<Self> {
        let write = |file: String, value: &str| {
            fs::write(&file, value).doing(format_args!("write {value:?} to {file}"))
        };
        let path = format!("{MOUNT}/{PARENT}/{id}");
        fs::create_dir_all(&path).doing(format_args!("create {path}"))?;
        let cgroup = Self { id: id.to_owned() };
        for ancestor in [MOUNT.to_owned(), format!("{MOUNT}/{PARENT}")] {
            write(ancestor + "/cgroup.subtree_control", "+cpu +memory +pids")?;
        }
        // One more CPU and a few more threads than the guest has, for the devices and the API.
        let vcpus = u64::from(machine.vcpus);
        let memory = u64::from(machine.memory_mib) + OVERHEAD_MIB;
        for (file, limit) in [
            ("cpu.max", format!("{} 100000", (vcpus + 1) * 100_000)),
            ("memory.max", format!("{memory}M")),
            ("pids.max", (vcpus + 16).to_string()),
        ] {
            write(format!("{path}/{file}"), &limit)?;
        }
        Ok(cgroup)
    }

    /// The path below the hierarchy's root, as the jailer takes it.
    pub fn name(&self) -> String {
        format!("{PARENT}/{}", self.id)
    }

    /// The jailer runs a VM without limits, and says nothing, if it cannot find the cgroup.
    pub fn confirm_member(&self, pid: u32) -> Result<()> {
        let found = fs::read_to_string(format!("/proc/{pid}/cgroup"));
        let expected = format!("0::/{}", self.name());
        match found
            .doing("read the VMM's cgroup")?
            .lines()
            .any(|l| l == expected)
        {
            true => Ok(()),
            false => Err(Error::Fault(
                "the jailer left the VMM outside its cgroup".into(),
            )),
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.id);
    }
}

/// Removes a VM's cgroup, if it has one, allowing its killed VMM two seconds to go.
pub fn remove(id: &str) {
    for _ in 0..200 {
        match fs::remove_dir(format!("{MOUNT}/{PARENT}/{id}")) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                std::thread::sleep(Duration::from_millis(10));
            }
            _ => return,
        }
    }
}
