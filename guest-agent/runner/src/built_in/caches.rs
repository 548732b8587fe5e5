//! Caches that a job cannot do without. All others do nothing.
//!
//! The jobs that pass one on work in the same checkout and home, since a virtual environment holds
//! its own path. So nothing is copied. But legs of a matrix fill one path under different keys, so
//! each checkout puts the cached files away, until a step asks for their key.

use crate::act::SCRATCH;
use crate::process::{output, write};
use crate::workflow_files::{input, is_on, set_output};
use healhost_base::{Context, Error, Result, sha256};
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::plan::SHARED_INPUT;
use std::path::{Path, PathBuf};
use std::process::Command;

/// In a cache's directory, the file with its patterns. It is there once the cache is saved.
const PATTERNS: &str = "patterns";
/// There too, while its files are put away.
const FILES: &str = "files";

/// Moves what the patterns in the file `$1` match to the new directory `$2`. What git does not
/// ignore stays, since it may be a fixer's work.
const PUT_AWAY: &str = r#"shopt -s globstar nullglob dotglob; mkdir "$2"
while read -r pattern; do
    IFS= eval 'paths=($pattern)'
    for path in "${paths[@]}"; do
        [[ -e $path ]] && git check-ignore -q -- "$path" || continue
        mv -T -- "$path" "$2/$((++count))"; echo "$path" >"$2/$count.path"
    done
done <"$1""#;
const BRING_BACK: &str = r#"shopt -s nullglob
for note in "$2"/*.path; do
    path=$(<"$note"); mkdir -p -- "$(dirname -- "$path")"
    rm -rf -- "$path"; mv -T -- "${note%.path}" "${path%/}"
done; rm -r "$2""#;

/// `actions/cache`. No later job runs unless this one passes, so a miss is as good as saved.
pub fn restore_or_save() -> Result<()> {
    restore().and_then(|()| save())
}

pub fn restore() -> Result<()> {
    let Some((key, cache)) = of_this_step() else {
        return Ok(());
    };
    set_output("cache-primary-key", &key)?;
    if !cache.exists() && is_on("fail-on-cache-miss") {
        let why = format!("no earlier job that ran here saved the cache {key}");
        return Err(Error::Declined(why));
    } else if !cache.exists() {
        return Ok(());
    }
    if cache.join(FILES).exists() && !is_on("lookup-only") {
        move_files(BRING_BACK, &cache, CHECKOUT.as_ref())?;
    }
    set_output("cache-matched-key", &key)?;
    set_output("cache-hit", "true")
}

pub fn save() -> Result<()> {
    let patterns = input("path").unwrap_or_default() + "\n";
    of_this_step().map_or(Ok(()), |(_, cache)| write(cache.join(PATTERNS), patterns))
}

pub fn put_away() -> Result<()> {
    let caches = store().read_dir().into_iter().flatten().flatten();
    let mut in_place = (caches.map(|it| it.path())).filter(|it| !it.join(FILES).exists());
    in_place.try_for_each(|cache| move_files(PUT_AWAY, &cache, CHECKOUT.as_ref()))
}

fn store() -> PathBuf {
    Path::new(SCRATCH).join("caches")
}

/// Its key and its directory. As on the forges, other paths make another cache.
fn of_this_step() -> Option<(String, PathBuf)> {
    let key = input("key").filter(|_| is_on(SHARED_INPUT))?;
    let name = sha256(format!("{key}\n{}", input("path")?).as_bytes());
    Some((key, store().join(name)))
}

fn move_files(script: &str, cache: &Path, checkout: &Path) -> Result<()> {
    let mut shell = Command::new("/bin/bash");
    shell.args(["-ec", script, "cache"]).current_dir(checkout);
    let moved = output(shell.args([PATTERNS, FILES].map(|name| cache.join(name))));
    moved.map(drop).context("move a cache's files")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::git;

    #[test]
    fn only_ignored_files_are_put_away_and_all_come_back() {
        let root = tempfile::tempdir().unwrap();
        let [cache, checkout] = ["cache", "repo"].map(|name| root.path().join(name));
        let ignored = ["a b/deps/x/deps/y", "c/deps/z", "my env/bin"];
        let kept = ["new/source", "other/deps/x", "../outside"];
        for name in ignored.iter().chain(&kept) {
            write(checkout.join(name), name).unwrap();
        }
        std::os::unix::fs::symlink("../a b", checkout.join("c/link")).unwrap();
        write(checkout.join(".gitignore"), "deps\nmy env\n").unwrap();
        git(&checkout, &["init", "--quiet"]).unwrap();
        let patterns = "./[ac]*/**/deps\n  my env/\nnew\n../outside\n~/gone\n!c\n";
        write(cache.join(PATTERNS), patterns).unwrap();
        let exist = |names: [&str; 3]| names.map(|name| checkout.join(name).exists());

        move_files(PUT_AWAY, &cache, &checkout).unwrap();
        assert_eq!([exist(ignored), exist(kept)], [[false; 3], [true; 3]]);
        move_files(BRING_BACK, &cache, &checkout).unwrap();
        assert_eq!([exist(ignored), exist(kept)], [[true; 3]; 2]);
        assert!(!cache.join(FILES).exists());
    }
}
