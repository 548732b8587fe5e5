//! Moves the working tree between commits, leaving no trace of the probe before.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::untracked::Untracked;
use crate::error::Error;
use crate::git::objects::{Entry, Objects};
use crate::git::{Commit, Git};

/// File times come from a coarse clock, which lags the real one by up to a scheduler tick.
const CLOCK_LAG: Duration = Duration::from_millis(50);

pub struct Checkout {
    pub git: Git,
    pub objects: Objects,
    pub head: Commit,
    untracked: Untracked,
    /// The tracked paths that have differed from the head's at any time.
    touched: BTreeSet<PathBuf>,
    /// The latest second that a tracked file has had as its modification time.
    latest_second: i64,
}

impl Checkout {
    pub fn open(git: Git, head: Commit) -> Result<Checkout, Error> {
        let untracked = git.untracked()?.into_iter().map(|p| git.root.join(p));
        Ok(Checkout {
            untracked: Untracked::record(untracked),
            objects: Objects::open(&git)?,
            git,
            head,
            touched: BTreeSet::new(),
            latest_second: second(SystemTime::now()),
        })
    }

    /// Makes the working tree `commit`'s, plus the untracked files that were there at the start.
    pub fn switch_to(&mut self, commit: &Commit) -> Result<(), Error> {
        let mut tracked = BTreeSet::new();
        for difference in self.objects.compare(&self.head.tree, &commit.tree)? {
            let path = self.git.root.join(&difference.path);
            let is_first_time = self.touched.insert(path.clone());
            if difference.old.as_ref().is_some_and(Entry::is_submodule) {
                // In a commit that does not track it, it would be cleaned away, and it cannot be
                // fetched again.
                self.untracked.spare(&path);
            }
            if difference.new.is_some_and(|entry| !entry.is_submodule()) {
                if is_first_time {
                    self.untracked.make_way(&path)?;
                }
                tracked.insert(path);
            }
        }
        let started = second(SystemTime::now() - CLOCK_LAG);
        self.git.check_out(&commit.id)?;
        self.advance_times(started)?;
        for path in self.git.untracked()? {
            let path = self.git.root.join(path);
            let swept = self.untracked.sweep(&path);
            swept.map_err(Error::file("remove", &path))?;
        }
        self.untracked.restore(&tracked)
    }

    /// Leaves `HEAD` where it started, with `fix` as uncommitted changes.
    pub fn finish(&mut self, fix: Option<&Commit>) -> Result<(), Error> {
        match fix {
            Some(fix) => {
                self.switch_to(fix)?;
                self.git.move_head(&self.head.id)
            }
            None => self.switch_to(&self.head.clone()),
        }
    }

    /// Python trusts bytecode whose source has the same size and the same second. So when probes
    /// follow each other within a second, their files are dated ahead of the clock.
    fn advance_times(&mut self, started: i64) -> Result<(), Error> {
        let now = second(SystemTime::now());
        if started > self.latest_second {
            self.latest_second = now;
            return Ok(());
        }
        self.latest_second = self.latest_second.max(now) + 1;
        let mut files = self.touched.iter().filter(|path| is_real_file(path));
        files.try_for_each(|path| set_time(path, self.latest_second))
    }
}

fn is_real_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

fn second(time: SystemTime) -> i64 {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_secs().cast_signed()
}

fn set_time(path: &Path, second: i64) -> Result<(), Error> {
    let time = Timespec {
        tv_sec: second,
        tv_nsec: 0,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(|cause| Error::file("set the time of", path)(cause.into()))
}
