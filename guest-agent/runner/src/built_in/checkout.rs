//! `actions/checkout`. The job works in the guest's own checkout, so that it sees a fixer's edits.

use super::{caches, is_chosen_job};
use crate::process::{git, output};
use crate::workflow_files::{input, is_on};
use healhost_base::{Context, Result};
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::action::DEFAULT_SERVER;
use healhost_workflows::plan::SHARED_INPUT;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub fn run() -> Result<()> {
    let place = check_out()?;
    match input("submodules").as_deref() {
        Some("true") => fetch_submodules(&place, &[]),
        Some("recursive") => fetch_submodules(&place, &["--recursive"]),
        _ => Ok(()),
    }
}

/// `more` are arguments of `git submodule update`. Those that the host has mirrored are there already.
pub fn fetch_submodules(place: &Path, more: &[&str]) -> Result<()> {
    let update = ["submodule", "update", "--quiet", "--init", "--depth=1"];
    let fetched = git(place, &[&update, more].concat());
    fetched.map(drop).context("fetch the submodules")
}

/// Returns the directory of the files.
fn check_out() -> Result<PathBuf> {
    let workspace = env::current_dir().context("find the workspace")?;
    let place = workspace.join(input("path").unwrap_or_default());
    let place: PathBuf = place.components().collect();
    let checkout = real_checkout()?;
    let own = env::var("GITHUB_REPOSITORY").unwrap_or_default();
    if let Some(other) = input("repository").filter(|name| !name.eq_ignore_ascii_case(&own)) {
        return fetch(&other, &place).and(Ok(place));
    } else if place == checkout {
        return Ok(place);
    }
    fs::create_dir_all(&place).context("create the checkout's directory")?;
    // An earlier job gets a copy, unless the chosen one is to find what it leaves. So does a
    // second checkout inside the first.
    if !(is_chosen_job() || is_on(SHARED_INPUT)) || place.starts_with(&checkout) {
        let mut copy = Command::new("cp");
        let staging = format!("{}/checkout", crate::act::SCRATCH);
        output(copy.arg("-aT").arg(&checkout).arg(&staging))?;
        output(Command::new("cp").args(["-aT", &staging]).arg(&place))?;
        return fs::remove_dir_all(staging)
            .context("copy the checkout")
            .and(Ok(place));
    }
    link(&place).and(Ok(checkout))
}

/// For a job that gets the repository's files from a cache, with no checkout of its own.
pub fn link_if_empty() -> Result<()> {
    let workspace = env::current_dir().context("find the workspace")?;
    let mut files = workspace.read_dir().context("read the workspace")?;
    files.next().map_or_else(|| link(&workspace), |_| Ok(()))
}

/// Like the real action, this clears what was there.
fn link(place: &Path) -> Result<()> {
    let checkout = real_checkout()?;
    (fs::remove_dir_all(place).and_then(|()| symlink(checkout, place)))
        .context("link the checkout")?;
    if is_on(SHARED_INPUT) {
        caches::put_away()?;
    }
    Ok(())
}

pub fn real_checkout() -> Result<PathBuf> {
    fs::canonicalize(CHECKOUT).context("find the checkout")
}

fn fetch(repository: &str, place: &Path) -> Result<()> {
    fs::create_dir_all(place).context("create the checkout's directory")?;
    git(place, &["init", "--quiet"])?;
    let url = format!("{DEFAULT_SERVER}/{repository}");
    let reference = input("ref").unwrap_or_else(|| "HEAD".to_owned());
    git(
        place,
        &["fetch", "--quiet", "--depth=1", "--", &url, &reference],
    )?;
    git(place, &["checkout", "--quiet", "--force", "FETCH_HEAD"]).map(drop)
}
