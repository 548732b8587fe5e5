//! From a bare kernel to one with its file systems and drivers.

use crate::Context;
use healhost_protocol::layout;
use rustix::mount::MountFlags;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;

pub fn start_system() -> io::Result<()> {
    mount("devtmpfs", "/dev", "devtmpfs", MountFlags::empty(), "")?;
    mount_kernel_views("")?;
    for (target, link) in [
        ("/proc/self/fd", "/dev/fd"),
        ("/proc/self/fd/0", "/dev/stdin"),
        ("/proc/self/fd/1", "/dev/stdout"),
        ("/proc/self/fd/2", "/dev/stderr"),
    ] {
        symlink(target, link).context(format_args!("link {link}"))?;
    }
    fs::write(
        "/sys/fs/cgroup/cgroup.subtree_control",
        "+cpu +memory +pids",
    )
    .context("enable the cgroup controllers")?;
    // As in a container. A job's recording is served on the ports of DNS, HTTP and HTTPS. Port 1
    // stays closed, for tests that need one which they may not bind.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "2").context("open low ports")?;
    rustix::system::sethostname(b"healhost").context("set the host name")?;
    load_modules()
}

/// Mounts what programs expect under `/proc`, `/sys` and `/dev`, below `root`.
pub fn mount_kernel_views(root: &str) -> io::Result<()> {
    for (kind, path, flags, options) in [
        ("proc", "/proc", MountFlags::NODEV, ""),
        ("sysfs", "/sys", MountFlags::NODEV, ""),
        ("cgroup2", "/sys/fs/cgroup", MountFlags::NODEV, ""),
        ("devpts", "/dev/pts", MountFlags::empty(), "ptmxmode=666"),
        ("tmpfs", "/dev/shm", MountFlags::NODEV, "mode=1777"),
    ] {
        mount(kind, &format!("{root}{path}"), kind, flags, options)?;
    }
    Ok(())
}

/// Mounts `source`, always `nosuid`, making the mount point if it is missing.
pub fn mount(
    source: &str,
    target: &str,
    kind: &str,
    flags: MountFlags,
    options: &str,
) -> io::Result<()> {
    fs::create_dir_all(target).context(format_args!("create {target}"))?;
    let options = CString::new(options)?;
    rustix::mount::mount(source, target, kind, flags | MountFlags::NOSUID, &*options)
        .context(format_args!("mount {source} on {target}"))
}

fn load_modules() -> io::Result<()> {
    let mut modules = fs::read_dir(layout::MODULES)
        .context("list the kernel modules")?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<io::Result<Vec<_>>>()?;
    modules.sort();
    for module in modules {
        rustix::system::finit_module(File::open(&module)?, c"", 0)
            .context(format_args!("load {}", module.display()))?;
        // The initramfs is memory, and would stay in every snapshot.
        fs::remove_file(module)?;
    }
    Ok(())
}
