//! The image, the layer and the one writable disk, joined by overlayfs.
//!
//! The two VMMs number disks differently, so each is known by what it is: the writable one, the
//! read-only one that holds EROFS, and the other read-only one.

use crate::Context;
use crate::boot::{mount, mount_kernel_views};
use healhost_protocol::layout::{AGENT, HOME, WORK, WORKER_ID};
use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_remount, unmount};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, chown};

/// The root that commands see.
pub const ROOT: &str = "/sysroot";
const WRITABLE: &str = "/disk/writable";
const EROFS_MAGIC: [u8; 4] = [0xe2, 0xe1, 0xf5, 0xe0];

pub struct Disks {
    writable: String,
    has_layer: bool,
}

impl Disks {
    /// Mounts the read-only disks. The writable one waits for [`Disks::mount_root`].
    pub fn mount_read_only() -> io::Result<Self> {
        let mut writable = None;
        let mut has_layer = false;
        for entry in fs::read_dir("/sys/block").context("list the disks")? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let device = format!("/dev/{name}");
            if !name.starts_with("vd") {
                continue;
            } else if fs::read_to_string(entry.path().join("ro"))?.trim() == "0" {
                writable = Some(device);
            } else if is_erofs(&device)? {
                mount(&device, "/disk/image", "erofs", MountFlags::RDONLY, "")?;
            } else {
                mount(&device, "/disk/layer", "ext4", MountFlags::RDONLY, "")?;
                has_layer = true;
            }
        }
        let writable = writable.ok_or_else(|| io::Error::other("the VM has no writable disk"))?;
        Ok(Self {
            writable,
            has_layer,
        })
    }

    pub fn mount_root(&self) -> io::Result<()> {
        // The disk is sparse, so its inode tables are zero already.
        let flags = MountFlags::NODEV | MountFlags::NOATIME;
        mount(&self.writable, WRITABLE, "ext4", flags, "noinit_itable")?;
        for directory in ["upper", "work"] {
            fs::create_dir(format!("{WRITABLE}/{directory}")).context("lay out the disk")?;
        }
        // A scratch disk is never mounted again, so with `volatile` nothing waits for it.
        let (layer, volatile) = if self.has_layer {
            ("/disk/layer/upper:", ",volatile")
        } else {
            ("", "")
        };
        // Without `redirect_dir`, renaming a directory of the checkout fails with EXDEV.
        let options = format!(
            "lowerdir={layer}/disk/image,upperdir={WRITABLE}/upper,workdir={WRITABLE}/work,redirect_dir=on{volatile}"
        );
        mount("overlay", ROOT, "overlay", flags, &options)?;

        let dev = format!("{ROOT}/dev");
        mount("devtmpfs", &dev, "devtmpfs", MountFlags::empty(), "")?;
        mount_kernel_views(ROOT)?;
        let agent = format!("{ROOT}{AGENT}");
        fs::create_dir_all(&agent)?;
        mount_bind(AGENT, &agent).context("share the agent's programs")?;
        let read_only = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID;
        mount_remount(&agent, read_only, "").context("protect the agent's programs")?;

        if !self.has_layer {
            for directory in [HOME, WORK].map(|path| format!("{ROOT}{path}")) {
                fs::create_dir_all(&directory)?;
                chown(&directory, Some(WORKER_ID), Some(WORKER_ID))?;
            }
        }
        Ok(())
    }
}

/// Unmounts the writable disk: an ext4 that was not unmounted will not mount read-only.
pub fn seal() -> io::Result<()> {
    unmount(ROOT, UnmountFlags::DETACH).context("unmount the overlay")?;
    unmount(WRITABLE, UnmountFlags::empty()).context("unmount the writable disk")
}

/// Whether less than a mebibyte, or no inode, is left on the writable disk.
pub fn is_full() -> bool {
    rustix::fs::statvfs(WRITABLE)
        .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < 1 << 20 || disk.f_favail == 0)
}

fn is_erofs(device: &str) -> io::Result<bool> {
    let mut magic = [0; 4];
    File::open(device)
        .and_then(|disk| disk.read_exact_at(&mut magic, 1024))
        .context(format_args!("read {device}"))?;
    Ok(magic == EROFS_MAGIC)
}
