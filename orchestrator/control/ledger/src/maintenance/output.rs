//! The file of a backup. It holds the signing key, and appears whole or not at all.

use healhost_base::privilege::writing;
use healhost_base::{Context, Error, Result, random_id};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::Errno;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

pub struct Output {
    pub file: File,
    path: PathBuf,
    directory: File,
    name: OsString,
    may_replace: bool,
    /// Its name until it is whole. It has none where the file system allows, so a kill leaves nothing.
    draft: String,
    is_named: bool,
}

impl Output {
    /// `follows_links` is false if another account may have made a link on the way to `path`.
    pub fn create(path: &Path, may_replace: bool, follows_links: bool) -> Result<Self> {
        let draft = format!(".healhost-{}", random_id()?);
        let create = || -> io::Result<Self> {
            let path = std::path::absolute(path)?;
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
                return Err(io::ErrorKind::IsADirectory.into());
            };
            let directory = open_directory(parent, follows_links)?;
            let present = fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW);
            match present.map(|present| FileType::from_raw_mode(present.st_mode)) {
                Err(Errno::NOENT) => {}
                Ok(FileType::RegularFile) if may_replace => {}
                Ok(FileType::RegularFile) => {
                    return Err(io::Error::other("it exists; add --force to replace it"));
                }
                Ok(_) => return Err(io::Error::other("it is not a regular file")),
                Err(error) => return Err(error.into()),
            }
            let open = |name: &str, how: OFlags| {
                let flags = how | OFlags::RDWR | OFlags::CLOEXEC;
                fs::openat(&directory, name, flags, Mode::RUSR | Mode::WUSR)
            };
            let (file, is_named) = match open(".", OFlags::TMPFILE) {
                Err(Errno::OPNOTSUPP) => (open(&draft, OFlags::CREATE | OFlags::EXCL)?, true),
                unnamed => (unnamed?, false),
            };
            Ok(Self {
                file: file.into(),
                name: name.to_owned(),
                path,
                directory,
                may_replace,
                draft,
                is_named,
            })
        };
        writing(create)
            .map_err(|why| Error::InvalidInput(format!("cannot write {}: {why}", path.display())))
    }

    /// Gives it its name, and the owner of its directory.
    pub fn keep(self) -> Result<PathBuf> {
        let keep = || -> io::Result<()> {
            let owner = self.directory.metadata()?;
            match fchown(&self.file, Some(owner.uid()), Some(owner.gid())) {
                // An ordinary user keeps it, and so does root on a share that maps it to one.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                given => given?,
            }
            self.file.sync_all()?;
            self.give_name()?;
            self.directory.sync_all()
        };
        writing(keep).context(format_args!("write {}", self.path.display()))?;
        Ok(self.path.clone())
    }

    fn give_name(&self) -> rustix::io::Result<()> {
        let directory = &self.directory;
        let draft = &self.draft;
        let name = &self.name;
        let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name| fs::linkat(CWD, &unnamed, directory, name, AtFlags::SYMLINK_FOLLOW);
        let rename = |flags| fs::renameat_with(directory, draft, directory, name, flags);
        match (self.is_named, self.may_replace) {
            (false, false) => link(&**name),
            (false, true) => link(draft.as_ref()).and_then(|()| rename(RenameFlags::empty())),
            (true, true) => rename(RenameFlags::empty()),
            // NFS has links, but no rename that refuses to replace.
            (true, false) => rename(RenameFlags::NOREPLACE).or_else(|_| link(&**name)),
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let _ = writing(|| {
            Ok(fs::unlinkat(
                &self.directory,
                &self.draft,
                AtFlags::empty(),
            )?)
        });
    }
}

fn open_directory(path: &Path, follows_links: bool) -> io::Result<File> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mode = Mode::empty();
    let opened = if follows_links {
        fs::open(path, flags, mode)
    } else {
        fs::openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS)
    };
    match opened {
        Err(Errno::LOOP) => Err(io::Error::other("a link is on the way; give the real path")),
        opened => Ok(opened?.into()),
    }
}
