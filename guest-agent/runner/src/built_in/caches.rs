//! Caches. They start empty in every run, so they only carry files from an earlier job to a later
//! one. All jobs share one home, so only what is in the workspace has to be copied.

use super::is_chosen_job;
use crate::act::SCRATCH;
use crate::process::{output, write};
use crate::workflow_files::{input, is_on, set_output};
use healhost_base::{Context, Error, Result, sha256};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Writes to the archive `$0` whatever the patterns in its arguments match.
const PACK: &str = r#"shopt -s globstar nullglob dotglob; IFS=
for pattern; do for path in $pattern; do
    [[ ! -e $path ]] || printf '%s\0' "$path"
done; done | tar --create --file "$0" --null --files-from -"#;

#[derive(Serialize, Deserialize)]
struct Cache {
    key: String,
    /// One pattern a line. Those in the workspace are relative.
    paths: String,
    workspace: PathBuf,
}

/// `actions/cache`. What it does not find is saved by [`save_missed`].
pub fn restore_or_save_later() -> Result<()> {
    let cache = Cache::of_this_step()?;
    if cache.restore()? || is_chosen_job() {
        return Ok(());
    }
    cache.describe_in("missed")
}

pub fn restore() -> Result<()> {
    Cache::of_this_step()?.restore().map(drop)
}

pub fn save() -> Result<()> {
    if is_chosen_job() {
        return Ok(());
    }
    Cache::of_this_step()?.save()
}

/// The last step of an earlier job.
pub fn save_missed() -> Result<()> {
    for entry in store("missed").read_dir().into_iter().flatten().flatten() {
        Cache::described_by(&entry.path())?.save()?;
        fs::remove_file(entry.path()).context("save a cache")?;
    }
    Ok(())
}

fn store(part: &str) -> PathBuf {
    Path::new(SCRATCH).join("caches").join(part)
}

impl Cache {
    fn of_this_step() -> Result<Self> {
        let workspace = env::current_dir().context("find the workspace")?;
        let paths = input("path").unwrap_or_default();
        Ok(Self {
            key: input("key").unwrap_or_default(),
            paths: paths.replace(&*workspace.to_string_lossy(), "."),
            workspace,
        })
    }

    fn described_by(file: &Path) -> Result<Self> {
        let json = fs::read(file).context("read a cache")?;
        serde_json::from_slice(&json).context("read a cache")
    }

    fn describe_in(&self, part: &str) -> Result<()> {
        let json = serde_json::to_vec(self).context("describe a cache")?;
        write(self.file_in(part), json)
    }

    /// As on the forges, a cache is found only with the same key and the same paths.
    fn file_in(&self, part: &str) -> PathBuf {
        store(part).join(sha256(format!("{}\n{}", self.key, self.paths).as_bytes()))
    }

    fn save(&self) -> Result<()> {
        let patterns = self.paths.lines().map(str::trim);
        let patterns = patterns.filter(|it| !it.starts_with(['/', '~', '!']) && !it.contains(".."));
        fs::create_dir_all(store("files")).context("save a cache")?;
        let mut pack = Command::new("/bin/bash");
        pack.args(["-c", PACK]).arg(self.file_in("files"));
        output(pack.args(patterns).current_dir(&self.workspace))?;
        self.describe_in("saved")
    }

    /// Returns whether it was found.
    fn restore(&self) -> Result<bool> {
        set_output("cache-primary-key", &self.key)?;
        let is_saved = self.file_in("saved").exists();
        if !is_saved && is_on("fail-on-cache-miss") {
            let why = format!("no earlier job that ran here saved the cache {}", self.key);
            return Err(Error::Declined(why));
        } else if !is_saved {
            return Ok(false);
        }
        if !is_on("lookup-only") {
            output(Command::new("tar").arg("-xf").arg(self.file_in("files")))?;
            self.take_the_place_of(&Self::described_by(&self.file_in("saved"))?.workspace)?;
        }
        set_output("cache-matched-key", &self.key)?;
        set_output("cache-hit", "true").and(Ok(true))
    }

    /// On a hosted runner, every job's workspace has the same path, and a virtual environment
    /// counts on that. act gives each its own, and removes it when the job ends.
    fn take_the_place_of(&self, earlier: &Path) -> Result<()> {
        if earlier == self.workspace {
            return Ok(());
        }
        let _ = fs::remove_file(earlier);
        let made = earlier.parent().map_or(Ok(()), fs::create_dir_all);
        (made.and_then(|()| symlink(&self.workspace, earlier))).context("link a workspace")
    }
}
