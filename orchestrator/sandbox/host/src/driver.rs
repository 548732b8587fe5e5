//! Chooses a VMM. A driver that was asked for by name is used or refused, never replaced.

use crate::arch::{self, Arch};
use crate::digest_cache::sha256_once;
use crate::program;
use healhost_base::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Earlier releases can lose vsock after a restore.
const OLDEST_FIRECRACKER: [u32; 3] = [1, 16, 1];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VmmChoice {
    #[default]
    Auto,
    Firecracker,
    Qemu,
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Programs {
    Firecracker {
        firecracker: PathBuf,
        jailer: PathBuf,
        version: String,
    },
    Qemu(PathBuf),
}

/// A VMM that this host can run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Driver {
    pub programs: Programs,
    /// Why `auto` fell back to QEMU.
    pub fallback: Option<String>,
}

impl Driver {
    pub fn detect(choice: VmmChoice) -> Result<Self> {
        let arch = Arch::current()?;
        let qemu = || program::require(arch.qemu_program, arch.qemu_package).map(Programs::Qemu);
        let (programs, fallback) = match choice {
            VmmChoice::Qemu => (qemu()?, None),
            VmmChoice::Auto => match find_firecracker() {
                Ok(programs) => (programs, None),
                Err(why) => (qemu()?, Some(why)),
            },
            VmmChoice::Firecracker => {
                let refusal = |why| Error::InvalidInput(format!("cannot use Firecracker: {why}"));
                (find_firecracker().map_err(refusal)?, None)
            }
        };
        program::require("nft", "nftables")?;
        program::require("mkfs.ext4", "e2fsprogs")?;
        Ok(Self { programs, fallback })
    }

    pub fn vmm(&self) -> Vmm {
        match self.programs {
            Programs::Firecracker { .. } => Vmm::Firecracker,
            Programs::Qemu(_) => Vmm::Qemu,
        }
    }

    /// Firecracker's, such as `v1.16.1`.
    pub fn version(&self) -> Option<&str> {
        match &self.programs {
            Programs::Firecracker { version, .. } => Some(version),
            Programs::Qemu(_) => None,
        }
    }

    /// The VMM's version, whichever it is.
    pub fn release(&self) -> Result<String> {
        match &self.programs {
            Programs::Firecracker { version, .. } => Ok(version.clone()),
            Programs::Qemu(qemu) => {
                let banner = program::output(Command::new(qemu).arg("--version"), "")?;
                let mut words = banner.split_whitespace().skip_while(|it| *it != "version");
                Ok(words.nth(1).unwrap_or("unknown").to_owned())
            }
        }
    }

    /// The SHA-256 of the VMM, and of its jailer if it has one.
    pub fn digests(&self) -> Result<Vec<(&'static str, String)>> {
        let programs = match &self.programs {
            Programs::Qemu(qemu) => vec![("vmm", qemu)],
            Programs::Firecracker {
                firecracker,
                jailer,
                ..
            } => vec![("vmm", firecracker), ("jailer", jailer)],
        };
        let hash = |(name, path): (&'static str, &PathBuf)| {
            let digest = sha256_once(path).context(format_args!("hash {}", path.display()))?;
            Ok((name, digest))
        };
        programs.into_iter().map(hash).collect()
    }

    /// All on this host that a snapshot depends on: the VMM's build, the CPU and the kernel.
    pub fn platform(&self) -> Result<String> {
        let (Programs::Qemu(program)
        | Programs::Firecracker {
            firecracker: program,
            ..
        }) = &self.programs;
        let build = program.metadata().context("identify the VMM")?;
        let kernel = rustix::system::uname();
        let fields = Arch::current()?.cpu_identity.iter();
        let cpu = fields.map(|field| arch::cpu_info(field).unwrap_or_default());
        Ok(format!(
            "{} {} {} {:?} {:?} {:?}",
            program.display(),
            build.len(),
            build.mtime(),
            cpu.collect::<Vec<_>>(),
            kernel.release(),
            kernel.version(),
        ))
    }
}

fn find_firecracker() -> std::result::Result<Programs, String> {
    // Some hosts have a /dev/kvm that opens, yet boots no ordinary guest.
    if !arch::has_virtualization() {
        return Err("this CPU offers neither VT-x nor AMD-V".into());
    }
    if let Err(error) = File::options().read(true).write(true).open("/dev/kvm")
        && rustix::process::geteuid().is_root()
    {
        return Err(format!("/dev/kvm does not open: {error}"));
    }
    if !has_cgroup_v2() {
        return Err("this host does not use cgroup v2".into());
    }
    let (firecracker, version) = find_recent("firecracker")?;
    Ok(Programs::Firecracker {
        firecracker,
        jailer: find_recent("jailer")?.0,
        version,
    })
}

fn find_recent(name: &str) -> std::result::Result<(PathBuf, String), String> {
    // The jailer names the jail after the program's real file.
    let path = program::find(name).and_then(|path| path.canonicalize().ok());
    let path = path.ok_or_else(|| format!("{name} is not on PATH"))?;
    let banner = program::output(Command::new(&path).arg("--version"), "");
    let version = check_version(&path, &banner.map_err(|error| error.to_string())?)?;
    Ok((path, version))
}

fn check_version(path: &Path, banner: &str) -> std::result::Result<String, String> {
    let version = banner.split_whitespace().nth(1).unwrap_or_default();
    let numbers = version.trim_start_matches('v').split(['.', '-']);
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    if numbers[..] >= OLDEST_FIRECRACKER[..] {
        return Ok(version.to_owned());
    }
    let [major, minor, patch] = OLDEST_FIRECRACKER;
    let path = path.display();
    Err(format!(
        "{path} is {version}, older than v{major}.{minor}.{patch}"
    ))
}

pub fn has_cgroup_v2() -> bool {
    Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn firecracker_before_1_16_1_is_refused() {
        let accepts = |banner| check_version(Path::new("firecracker"), banner).is_ok();
        assert!(accepts("Firecracker v1.16.1\n") && accepts("Jailer v1.17.0-dev"));
        assert!(!accepts("Firecracker v1.16.0") && !accepts("Firecracker v1.9.9") && !accepts(""));
    }
}
