//! Artifacts, which go from an earlier job to the chosen one through a directory.

use super::is_chosen_job;
use crate::act::SCRATCH;
use crate::process::output;
use crate::workflow_files::{input, is_on, set_output};
use globset::Glob;
use healhost_base::{Context, Error, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Prints each file that the patterns in its arguments match, or that is below a match.
const EXPAND: &str = r#"shopt -s globstar nullglob dotglob; IFS=
for pattern; do for path in ${pattern/#\~/$HOME}; do
    [[ ! -e $path ]] || find -L "$(realpath -s -- "$path")" -type f -print0
done; done"#;

fn store() -> PathBuf {
    Path::new(SCRATCH).join("artifacts")
}

pub fn upload() -> Result<()> {
    if is_chosen_job() {
        return Ok(());
    }
    let patterns = input("path").unwrap_or_default();
    let lines = patterns.lines().map(str::trim).filter(|it| !it.is_empty());
    let (excluded, included): (Vec<_>, Vec<_>) = lines.partition(|it| it.starts_with('!'));
    let excluded = expand(excluded.iter().map(|pattern| &pattern[1..]))?;
    let root = common_root(&included)?;
    let artifact = store().join(input("name").unwrap_or_else(|| "artifact".to_owned()));
    for file in expand(included)?.iter().filter(|it| !excluded.contains(it)) {
        let copy = artifact.join(file.strip_prefix(&root).context("upload an artifact")?);
        let made = copy.parent().map_or(Ok(()), fs::create_dir_all);
        (made.and_then(|()| fs::copy(file, copy))).context("upload an artifact")?;
    }
    Ok(())
}

pub fn download() -> Result<()> {
    let destination = absolute(&input("path").unwrap_or_else(|| ".".to_owned()))?;
    set_output("download-path", &destination)?;
    if let Some(name) = input("name") {
        if !store().join(&name).exists() {
            let why = format!("no earlier job that can run here uploads the artifact {name}");
            return Err(Error::Declined(why));
        }
        return copy(&store().join(name), &destination);
    }
    let pattern = Glob::new(&input("pattern").unwrap_or_else(|| "*".to_owned()));
    let pattern = pattern.context("read the pattern")?.compile_matcher();
    for artifact in store().read_dir().into_iter().flatten().flatten() {
        let name = artifact.file_name();
        if pattern.is_match(&name) && is_on("merge-multiple") {
            copy(&artifact.path(), &destination)?;
        } else if pattern.is_match(&name) {
            copy(&artifact.path(), &destination.join(name))?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).context("download an artifact")?;
    output(Command::new("cp").arg("-RT").args([from, to])).map(drop)
}

fn expand<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Vec<PathBuf>> {
    let listing = output(
        Command::new("/bin/bash")
            .args(["-c", EXPAND, "expand"])
            .args(patterns),
    )?;
    Ok(listing.split_terminator('\0').map(PathBuf::from).collect())
}

/// An artifact's paths start at the deepest directory that all its patterns share, before any
/// wildcard.
fn common_root(patterns: &[&str]) -> Result<PathBuf> {
    let mut root: Option<PathBuf> = None;
    for pattern in patterns {
        let path = absolute(pattern)?;
        let is_plain =
            |it: &&Path| !it.to_string_lossy().contains(['*', '?', '[']) && !it.is_file();
        let is_shared = |it: &&Path| root.as_ref().is_none_or(|root| root.starts_with(it));
        root = (path.ancestors().filter(is_plain).find(is_shared)).map(Path::to_owned);
    }
    Ok(root.unwrap_or_default())
}

fn absolute(path: &str) -> Result<PathBuf> {
    let home = healhost_protocol::layout::HOME;
    let path = path
        .strip_prefix('~')
        .map_or(path.to_owned(), |rest| format!("{home}{rest}"));
    let path = output(Command::new("realpath").args(["-ms", "--", &path]))?;
    Ok(path.into())
}
