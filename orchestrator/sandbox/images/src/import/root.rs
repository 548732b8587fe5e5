//! A directory whose content is hostile, and the only way to name a file in it.
//!
//! The kernel resolves every directory as if this one were `/`, so no link leads out. The last
//! component of a path is never followed.

use super::budget::Budget;
use super::invalid;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

/// Removing or packing a tree takes a descriptor and a stack frame for each level.
const MAX_DEPTH: usize = 200;

pub struct Root<'a> {
    top: OwnedFd,
    depth: usize,
    budget: &'a Budget,
}

/// A name in a directory of the root. It need not exist.
pub struct Place {
    path: PathBuf,
    directory: OwnedFd,
}

impl<'a> Root<'a> {
    pub fn create(path: &Path, budget: &'a Budget) -> io::Result<Self> {
        fs::create_dir(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
        let top = File::open(path)?.into();
        let depth = depth_of(&top)?;
        Ok(Self { top, depth, budget })
    }

    /// Follows links, within the root.
    pub fn find(&self, path: &Path) -> io::Result<Place> {
        self.place_in(path, |parent| self.open(parent, ResolveFlags::empty()))
    }

    /// Nothing, if the way to `path` is missing or holds a link.
    pub fn find_literally(&self, path: &Path) -> io::Result<Option<Place>> {
        let absent = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
        match self.place_in(path, |parent| self.open(parent, ResolveFlags::NO_SYMLINKS)) {
            Err(error) if Errno::from_io_error(&error).is_some_and(|e| absent.contains(&e)) => {
                Ok(None)
            }
            place => place.map(Some),
        }
    }

    /// Makes the directories on the way to `path` that are missing.
    pub fn make_way(&self, path: &Path) -> io::Result<Place> {
        self.place_in(path, |parent| {
            if let Ok(directory) = self.open(parent, ResolveFlags::empty()) {
                return Ok(directory);
            }
            let mut way = PathBuf::new();
            for component in parent.components() {
                way.push(component);
                let found = self.open(&way, ResolveFlags::empty());
                if found.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                    self.budget.charge_file(0)?;
                    self.make_directory(&self.find(&way)?)?;
                }
            }
            self.open(parent, ResolveFlags::empty())
        })
    }

    pub fn make_directory(&self, place: &Place) -> io::Result<()> {
        if depth_of(&place.directory)?.saturating_sub(self.depth) >= MAX_DEPTH {
            return Err(invalid(format!("it is over {MAX_DEPTH} directories deep")));
        }
        fs::create_dir(place.path())?;
        fs::set_permissions(place.path(), Permissions::from_mode(0o755))
    }

    /// What `path` leads to, with even its last link followed, within the root.
    pub fn resolve(&self, path: &Path) -> io::Result<Place> {
        let target = self.open_as(path, OFlags::empty(), ResolveFlags::empty())?;
        let target = path_of(&target)?;
        let top = path_of(&self.top)?;
        self.find(target.strip_prefix(top).map_err(io::Error::other)?)
    }

    fn place_in(
        &self,
        path: &Path,
        open: impl FnOnce(&Path) -> io::Result<OwnedFd>,
    ) -> io::Result<Place> {
        let name = plain(path.file_name().unwrap_or_default())?;
        let directory = open(path.parent().unwrap_or(path))?;
        Ok(Place {
            path: by_descriptor(&directory).join(name),
            directory,
        })
    }

    fn open(&self, directory: &Path, more: ResolveFlags) -> io::Result<OwnedFd> {
        self.open_as(directory, OFlags::DIRECTORY, more)
    }

    fn open_as(&self, path: &Path, flags: OFlags, more: ResolveFlags) -> io::Result<OwnedFd> {
        let path = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        let resolve = more | ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            match rustix::fs::openat2(&self.top, &path, flags, Mode::empty(), resolve) {
                // A rename anywhere on the host makes the kernel unsure of a `..`.
                Err(Errno::AGAIN) => {}
                opened => return Ok(opened?),
            }
        }
    }
}

impl Place {
    /// For calls that do not follow a last link, or once the file is known not to be one.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metadata(&self) -> Option<Metadata> {
        self.path.symlink_metadata().ok()
    }

    pub fn is_directory(&self) -> bool {
        self.metadata().is_some_and(|file| file.is_dir())
    }

    /// Removes whatever is there, then creates a file: an old one could be a link.
    pub fn replace(&self) -> io::Result<File> {
        remove(&self.path)?;
        File::create_new(&self.path)
    }
}

/// Removes a file, link or tree, and follows no link in doing so.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir_all(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Refuses a name that would mean a directory itself, or its parent.
pub fn plain(name: &OsStr) -> io::Result<&OsStr> {
    match Path::new(name).components().next() {
        Some(Component::Normal(_)) => Ok(name),
        _ => Err(invalid("it names no file")),
    }
}

fn by_descriptor(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn path_of(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(by_descriptor(file))
}

fn depth_of(directory: &OwnedFd) -> io::Result<usize> {
    Ok(path_of(directory)?.components().count())
}
