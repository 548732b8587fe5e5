//! Copies objects out of a repository on this host, whose owner may not be trusted as root is.

use super::{Cache, FetchError};
use healhost_gate::lfs_pointer::Pointer;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tokio::io::AsyncReadExt;

pub async fn fetch(
    cache: &Cache,
    repository: &Path,
    wanted: &[&Pointer],
) -> Result<(), FetchError> {
    let directory = common_directory(repository);
    let mut buffer = vec![0; 256 << 10];
    for pointer in wanted {
        let oid = pointer.oid();
        let name = format!("lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => {
                format!("{directory:?} lacks it; run `git lfs fetch` there")
            }
            _ => format!("cannot read it in {directory:?}: {cause}"),
        };
        let copy = async {
            let mut file = tokio::fs::File::from(open(&directory, &name).map_err(unreadable)?);
            let mut incoming = cache.receive(pointer)?;
            while let length @ 1.. = file.read(&mut buffer).await.map_err(unreadable)? {
                incoming.push(&buffer[..length])?;
            }
            incoming.finish()
        };
        copy.await.map_err(FetchError::of(pointer))?;
    }
    Ok(())
}

/// Where git keeps the objects of the repository, linked work tree or submodule at `path`.
fn common_directory(path: &Path) -> PathBuf {
    let follow = |directory: &Path, name, prefix| {
        let mut line = String::new();
        let file = open(directory, name).ok()?;
        file.take(4096).read_to_string(&mut line).ok()?;
        fs::canonicalize(directory.join(line.strip_prefix(prefix)?.trim_end())).ok()
    };
    let own = match path.join(".git") {
        own if own.is_dir() => own,
        _ => follow(path, ".git", "gitdir: ").unwrap_or_else(|| path.to_owned()),
    };
    follow(&own, "commondir", "").unwrap_or(own)
}

/// Opens a regular file that no link leads out of `directory` to. A FIFO does not make it wait.
fn open(directory: &Path, name: &str) -> io::Result<File> {
    let directory = rustix::fs::open(directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = match openat2(directory, name, flags, Mode::empty(), ResolveFlags::BENEATH) {
        Err(rustix::io::Errno::XDEV) => return Err(io::Error::other("a link leads outside")),
        opened => File::from(opened?),
    };
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
