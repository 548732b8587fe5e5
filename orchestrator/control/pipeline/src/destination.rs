//! Writes a recording into the user's tree, whose links are the repository's and are not followed.

use healhost_base::privilege::writing;
use healhost_base::{Context, Error, Result, random_id};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Component, PathBuf};

pub struct Destination {
    /// Absolute.
    pub path: PathBuf,
    pub may_replace: bool,
}

impl Destination {
    /// Refuses what [`Destination::write`] would, before any VM starts. Changes nothing.
    pub fn check(&self) -> Result<()> {
        let found = self.open_parent(false).and_then(|(directory, name)| {
            Ok(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
        });
        let why = match found.map(FileType::from_raw_mode) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Ok(FileType::RegularFile) if self.may_replace => return Ok(()),
            Ok(FileType::RegularFile) => "it exists; add --force to replace it".into(),
            Ok(_) => "it is not a regular file, and no link is followed".into(),
            Err(error) => error.to_string(),
        };
        let path = self.path.display();
        Err(Error::InvalidInput(format!(
            "cannot record to {path}: {why}"
        )))
    }

    /// The file appears whole or not at all.
    pub fn write(&self, content: &[u8]) -> Result<()> {
        let draft = format!(".healhost-{}", random_id()?);
        let write = || -> io::Result<()> {
            let (directory, name) = self.open_parent(true)?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(&directory, &draft, flags, Mode::from(0o666))?);
            let written = file.write_all(content).and_then(|()| {
                hand_over(&file, &directory)?;
                let mut flags = RenameFlags::empty();
                flags.set(RenameFlags::NOREPLACE, !self.may_replace);
                Ok(fs::renameat_with(
                    &directory, &draft, &directory, name, flags,
                )?)
            });
            written.inspect_err(|_| {
                let _ = fs::unlinkat(&directory, &draft, AtFlags::empty());
            })
        };
        writing(write).context(format_args!("write {}", self.path.display()))
    }

    fn open_parent(&self, create: bool) -> io::Result<(File, &OsStr)> {
        let name = self.path.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let mut directory = File::open("/")?;
        let steps = self
            .path
            .parent()
            .into_iter()
            .flat_map(|parent| parent.components());
        for step in steps.skip(1).map(Component::as_os_str) {
            let is_new = create && fs::mkdirat(&directory, step, Mode::from(0o777)).is_ok();
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let next = match fs::openat(&directory, step, flags, Mode::empty()) {
                Err(Errno::NOTDIR | Errno::LOOP) => {
                    let why = format!("{step:?} is not a directory, and no link is followed");
                    return Err(io::Error::other(why));
                }
                opened => File::from(opened?),
            };
            if is_new {
                hand_over(&next, &directory)?;
            }
            directory = next;
        }
        Ok((directory, name))
    }
}

/// healhost is root, and the user must be able to commit and edit what it made.
fn hand_over(made: &File, directory: &File) -> io::Result<()> {
    let owner = directory.metadata()?;
    fchown(made, Some(owner.uid()), Some(owner.gid()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_or_link_that_appears_after_the_check_is_left_alone() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::write(root.join("file"), "theirs").unwrap();
        std::os::unix::fs::symlink(".", root.join("link")).unwrap();
        for (name, may_replace) in [("file", false), ("link/file", true)] {
            let path = root.join(name);
            assert!(Destination { path, may_replace }.write(b"ours").is_err());
            assert_eq!(std::fs::read(root.join("file")).unwrap(), b"theirs");
        }
        assert_eq!(std::fs::read_dir(root).unwrap().count(), 2);
    }
}
