//! `actions/checkout`. The job works in the guest's own checkout, so that it sees a fixer's edits.

use super::is_chosen_job;
use crate::process::{git, output};
use crate::workflow_files::input;
use healhost_base::{Context, Result};
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::action::DEFAULT_SERVER;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

pub fn run() -> Result<()> {
    let workspace = env::current_dir().context("find the workspace")?;
    let place = workspace.join(input("path").unwrap_or_default());
    let place: std::path::PathBuf = place.components().collect();
    let own = env::var("GITHUB_REPOSITORY").unwrap_or_default();
    if let Some(other) = input("repository").filter(|name| !name.eq_ignore_ascii_case(&own)) {
        return fetch(&other, &place);
    } else if place == Path::new(CHECKOUT) {
        return Ok(());
    }
    fs::create_dir_all(&place).context("create the checkout's directory")?;
    // An earlier job gets a copy, since the chosen one must not find what it leaves. So does a
    // second checkout inside the first.
    if !is_chosen_job() || place.starts_with(CHECKOUT) {
        let mut copy = Command::new("cp");
        let staging = format!("{}/checkout", crate::act::SCRATCH);
        output(copy.args(["-aT", CHECKOUT, &staging]))?;
        output(Command::new("cp").args(["-aT", &staging]).arg(&place))?;
        return fs::remove_dir_all(staging).context("copy the checkout");
    }
    // Like the real action, this clears what was there.
    (fs::remove_dir_all(&place).and_then(|()| symlink(CHECKOUT, &place)))
        .context("link the checkout")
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
