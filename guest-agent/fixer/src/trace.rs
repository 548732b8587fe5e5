//! Runs a setup command, and notes what it opens in the checkout.
//!
//! This uses inotify. Access times would miss `cp`, whose `copy_file_range` updates none on overlayfs.

use healhost_gate::layer::Reads;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

/// How soon the command's end is noticed.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

struct Watcher<'a> {
    checkout: &'a Path,
    inotify: OwnedFd,
    /// By watch descriptor.
    directories: BTreeMap<i32, PathBuf>,
    reads: Reads,
}

/// Returns the command's exit status. `report` gets its [`Reads`] as JSON, and is absent if any
/// could have been missed. The files in it include untracked ones.
pub fn run(report: &Path, checkout: &Path, program: &OsStr, args: &[OsString]) -> io::Result<u8> {
    match fs::remove_file(report) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let watcher = Watcher::start(checkout);
    let mut child = Command::new(program)
        .args(args)
        .current_dir(checkout)
        .spawn()?;
    let reads = watcher.and_then(|watcher| watcher.follow(&mut child));
    let status = child.wait()?;
    // Without a report the host assumes the worst, so this is no reason to fail the command.
    let _ = reads.and_then(|reads| fs::write(report, serde_json::to_vec(&reads)?));
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| code.try_into().ok())
        .unwrap_or(u8::MAX))
}

impl<'a> Watcher<'a> {
    /// Watches each tracked directory, and git's own.
    fn start(checkout: &'a Path) -> io::Result<Self> {
        let list = ["ls-tree", "-r", "-d", "-z", "--name-only", "HEAD"];
        let listing = Command::new("git")
            .args(list)
            .current_dir(checkout)
            .output()?;
        if !listing.status.success() {
            return Err(io::Error::other("git cannot list the directories"));
        }
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let events = WatchFlags::OPEN | WatchFlags::CREATE | WatchFlags::MOVED_FROM;
        let mut directories = BTreeMap::new();
        // The listing ends in a zero byte, and the empty field after it stands for the root.
        for path in listing
            .stdout
            .split(|byte| *byte == 0)
            .chain([&b".git"[..]])
        {
            let path = PathBuf::from(OsStr::from_bytes(path));
            match inotify::add_watch(&inotify, checkout.join(&path), events) {
                Ok(watch) => drop(directories.insert(watch, path)),
                // An earlier command removed it.
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self {
            checkout,
            inotify,
            directories,
            reads: Reads::default(),
        })
    }

    fn follow(mut self, child: &mut Child) -> io::Result<Reads> {
        while child.try_wait()?.is_none() {
            poll(
                &mut [PollFd::new(&self.inotify, PollFlags::IN)],
                Some(&TICK),
            )?;
            self.drain()?;
        }
        self.drain()?;
        self.add_hard_links()?;
        Ok(self.reads)
    }

    fn drain(&mut self) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 1 << 16];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN) => return Ok(()),
                event => event?,
            };
            let flags = event.events();
            // Only an overflow of the queue belongs to no watch.
            let directory = self.directories.get(&event.wd());
            let directory = directory.ok_or_else(|| io::Error::other("events were lost"))?;
            let Some(name) = event.file_name() else {
                self.reads.directories.insert(text(directory));
                continue;
            };
            let path = directory.join(OsStr::from_bytes(name.to_bytes()));
            let is_watched = || self.directories.values().any(|it| *it == path);
            if directory == Path::new(".git") {
                self.reads.used_git = true;
            } else if flags.contains(ReadFlags::MOVED_FROM | ReadFlags::ISDIR) && is_watched() {
                return Err(io::Error::other("a tracked directory was moved"));
            } else {
                self.reads.files.insert(text(&path));
            }
        }
    }

    /// A hard link takes a file's content without opening it.
    fn add_hard_links(&mut self) -> io::Result<()> {
        for directory in self.directories.values() {
            let entries = fs::read_dir(self.checkout.join(directory));
            for entry in entries.into_iter().flatten() {
                let entry = entry?;
                if entry
                    .metadata()
                    .is_ok_and(|it| it.is_file() && it.nlink() > 1)
                {
                    let path = directory.join(entry.file_name());
                    self.reads.files.insert(text(&path));
                }
            }
        }
        Ok(())
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
