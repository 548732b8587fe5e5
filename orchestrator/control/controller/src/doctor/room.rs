//! Memory, disk, and how the disk is mounted.

use super::Finding;
use healhost_base::fs::Volume;
use healhost_base::{Result, Store};
use healhost_config::Config;
use healhost_pipeline::capacity::shortage;
use healhost_sandbox::Machine;
use rustix::fs::StatVfsMountFlags as Flags;
use std::path::Path;

const SUBJECT: &str = "memory and disk";
pub const MEND: &str = "free memory or disk, for instance with `healhost gc`, or ask for less";

/// Whether the largest configured guest would be admitted now.
pub fn examine(config: &Config, store: &Store) -> Finding {
    let checks = config.repos.iter().flat_map(|repo| &repo.checks);
    let sizes = checks.filter_map(|check| check.memory_mib);
    let machine = Machine {
        memory_mib: sizes.fold(config.machine().memory_mib, u32::max),
        ..config.machine()
    };
    let measure = || -> Result<_> {
        if let Some(why) = shortage(config, store, machine)? {
            let waiting = format!("heals wait, since {why}");
            return Ok(Finding::warning(SUBJECT, waiting, MEND));
        }
        let volume = Volume::of(config.service.sandbox_root(store.root()))?;
        let free = volume.free_bytes >> 20;
        let total = volume.total_bytes >> 20;
        let guest = format!("there is room for a guest of {} MiB", machine.memory_mib);
        let detail = format!("{guest}; the disk has {free} of {total} MiB free");
        Ok(Finding::ok(SUBJECT, detail))
    };
    let mend = "check that the directory exists";
    measure().unwrap_or_else(|why| Finding::warning(SUBJECT, why, mend))
}

/// The jailer makes devices in the directory, and runs Firecracker from it.
pub fn mount(directory: &Path, is_jailed: bool) -> Finding {
    // A directory that is yet to be made will be on its nearest ancestor's file system.
    let mut volumes = directory.ancestors().map(rustix::fs::statvfs);
    match volumes.find_map(|volume| volume.ok()) {
        Some(volume) => judge_mount(directory, volume.f_flag, is_jailed),
        None => Finding::warning("mount", "its options cannot be read", super::WITH_SUDO),
    }
}

fn judge_mount(directory: &Path, flags: Flags, is_jailed: bool) -> Finding {
    let harmful = [(Flags::NODEV, "nodev"), (Flags::NOEXEC, "noexec")];
    let set: Vec<_> = (harmful.iter())
        .filter_map(|&(flag, name)| flags.contains(flag).then_some(name))
        .collect();
    let directory = directory.display();
    if set.is_empty() {
        return Finding::ok("mount", format!("{directory} allows devices and programs"));
    }
    let why = format!(
        "{directory} is mounted {}, which breaks Firecracker's jail",
        set.join(" and ")
    );
    let mend = "remount it with `dev,exec`, or bind-mount another file system there";
    if is_jailed {
        Finding::failure("mount", why, mend)
    } else {
        Finding::warning("mount", why, mend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodev_and_noexec_fail_only_where_there_is_a_jail() {
        let level = |flags, is_jailed| judge_mount(Path::new("/srv"), flags, is_jailed).level;
        assert_eq!(level(Flags::NOSUID, true), "ok");
        for flag in [Flags::NODEV, Flags::NOEXEC] {
            assert_eq!(
                [level(flag, true), level(flag, false)],
                ["failure", "warning"]
            );
        }
    }
}
