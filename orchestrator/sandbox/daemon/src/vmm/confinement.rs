//! How a running VMM is confined, as the kernel tells it.

use healhost_base::{Context, Result};
use healhost_sandbox_wire::Confinement;
use std::fs;

pub fn confinement(pid: u32, id: &str) -> Result<Confinement> {
    let read = |name| {
        fs::read_to_string(format!("/proc/{pid}/{name}"))
            .context(format_args!("read the VMM's {name}"))
    };
    let status = read("status")?;
    let field = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name));
        value.and_then(|value| value.split_whitespace().next())
    };
    let cgroups = read("cgroup")?;
    let mounts = read("mountinfo")?;
    let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::"));
    // The fourth field is what is mounted, and the fifth is where.
    let is_jail = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, _, source, "/", ..] => source.ends_with(&format!("/{id}/root")),
        _ => false,
    };
    Ok(Confinement {
        uid: (field("Uid:").unwrap_or_default().parse()).context("read the VMM's user")?,
        has_seccomp: field("Seccomp:") == Some("2") && has_own_filter(field("Seccomp_filters:")),
        no_new_privs: field("NoNewPrivs:") == Some("1"),
        cgroup: (cgroup.filter(|path| path.ends_with(&format!("/{id}")))).map(str::to_owned),
        is_jailed: mounts.lines().any(is_jail),
    })
}

/// A VMM inherits the filters of this process, such as its unit's, which are far too wide for it.
fn has_own_filter(count: Option<&str>) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let inherited = (status.lines()).find_map(|line| line.strip_prefix("Seccomp_filters:"));
    let number = |text: Option<&str>| text.and_then(|text| text.trim().parse::<u32>().ok());
    number(count).is_none_or(|count| count > number(inherited).unwrap_or(0))
}
