//! The VMM: which one it is, and how a running one is confined.

use super::{Finding, Site};
use healhost_base::Error;
use healhost_sandbox::{Confinement, Driver, Vmm};

const INSTALL: &str = "run `healhost firecracker install`";
const NEEDS: &str = "Firecracker needs VT-x or AMD-V, /dev/kvm, cgroup v2, and its programs, \
                     which `healhost firecracker install` installs";

pub fn driver(driver: &Driver) -> Finding {
    match &driver.fallback {
        Some(why) => Finding::warning("sandbox", format!("QEMU, since {why}"), NEEDS),
        None => Finding::ok("sandbox", driver.vmm().name()),
    }
}

pub fn unusable(site: &Site, why: &Error) -> Finding {
    let mend = if site.is_served() {
        format!("see `systemctl status healhost-sandbox.socket healhost-sandbox`. {NEEDS}")
    } else {
        format!("install what it names. {NEEDS}")
    };
    Finding::failure("sandbox", why, mend)
}

/// A driver refuses a Firecracker that is too old, so one that it has is recent enough.
pub fn version(driver: &Driver) -> Option<Finding> {
    Some(Finding::ok("firecracker", driver.version()?))
}

/// Judges what the kernel says of a running VMM.
pub fn confinement(vmm: Vmm, found: &Confinement) -> [Finding; 2] {
    let is_firecracker = vmm == Vmm::Firecracker;
    let cure = match vmm {
        Vmm::Firecracker => INSTALL,
        Vmm::Qemu => "install Debian's qemu-system-x86",
    };
    let seccomp = match (found.has_seccomp, is_firecracker) {
        (true, _) => Finding::ok("seccomp", "the running VMM has a filter"),
        (false, true) => Finding::warning(
            "seccomp",
            "the running Firecracker has no filter; only its musl builds have one, and a build \
             from source for glibc does not",
            format!("{cure}, which installs the official build"),
        ),
        (false, false) => Finding::warning("seccomp", "the running QEMU has no filter", cure),
    };
    let lacks = [
        (found.uid == 0, "runs as root"),
        (is_firecracker && !found.is_jailed, "is outside its chroot"),
        (is_firecracker && found.cgroup.is_none(), "has no cgroup"),
    ];
    let lacks: Vec<_> = (lacks.iter())
        .filter_map(|&(is_so, lack)| is_so.then_some(lack))
        .collect();
    let jail = if !lacks.is_empty() {
        Finding::failure("jail", format!("the VMM {}", lacks.join(" and ")), cure)
    } else if let Some(cgroup) = found.cgroup.as_ref().filter(|_| is_firecracker) {
        let place = format!("in a chroot and the cgroup {cgroup}");
        Finding::ok(
            "jail",
            format!("the VMM runs as user {}, {place}", found.uid),
        )
    } else {
        let limit = "QEMU has no chroot or cgroup, and is not a production boundary";
        Finding::ok(
            "jail",
            format!("the VMM runs as user {}; {limit}", found.uid),
        )
    };
    [seccomp, jail]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_filter_warns_and_a_missing_jail_fails() {
        let levels = |vmm, change: fn(&mut Confinement)| {
            let mut found = Confinement {
                uid: 70_000,
                has_seccomp: true,
                no_new_privs: true,
                cgroup: Some("/healhost/a".into()),
                is_jailed: true,
            };
            change(&mut found);
            confinement(vmm, &found)
                .map(|finding| finding.level)
                .join(" ")
        };
        let firecracker = |change| levels(Vmm::Firecracker, change);
        assert_eq!(firecracker(|_| {}), "ok ok");
        assert_eq!(firecracker(|vmm| vmm.has_seccomp = false), "warning ok");
        assert_eq!(firecracker(|vmm| vmm.is_jailed = false), "ok failure");
        assert_eq!(firecracker(|vmm| vmm.cgroup = None), "ok failure");
        assert_eq!(levels(Vmm::Qemu, |vmm| vmm.is_jailed = false), "ok ok");
        assert_eq!(levels(Vmm::Qemu, |vmm| vmm.uid = 0), "ok failure");
    }
}
