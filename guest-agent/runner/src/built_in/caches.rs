//! Caches that a job cannot do without. All others do nothing.
//!
//! The jobs that pass one on work in the same checkout and home, since a virtual environment holds
//! its own path. So nothing is copied. But legs of a matrix fill one path under different keys, so
//! each checkout puts the cached files away, until a step asks for their key.

use super::checkout;
use crate::act::SCRATCH;
use crate::process::{empty_directory, output, write};
use crate::workflow_files::{input, is_on, set_output};
use healhost_base::{Context, Error, Result, sha256};
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::plan::SHARED_INPUT;
use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A saved cache has a directory. This file there has its patterns, if they start at the checkout.
const PATTERNS: &str = "patterns";
/// There too, a link to its files while they are put away.
const FILES: &str = "files";

/// Prints the paths that the patterns in the file `$1` match.
const MATCH: &str = r#"shopt -s globstar nullglob dotglob
while read -r pattern; do
    pattern=${pattern/#\~/$HOME}; IFS= eval 'paths=($pattern)'
    for path in "${paths[@]}"; do [[ ! -e $path ]] || echo "$path"; done
done <"$1""#;
/// Moves the paths in the file `$1/paths` to `$1`. What git does not ignore stays, since it may be a
/// fixer's work. A virtual environment may ignore itself.
const PUT_AWAY: &str = r#"while read -r path; do
    [[ -e $path && ! $path -ef .git ]] || continue
    grep -qsx '\*' -- "$path/.gitignore" && sign=$path/.gitignore || sign=$path
    git check-ignore -q -- "$sign" || continue
    mv -T -- "$path" "$1/$((++count))"; echo "$path" >"$1/$count.path"
done <"$1/paths""#;
const BRING_BACK: &str = r#"shopt -s nullglob; files=$(realpath "$1")
for note in "$files"/*.path; do
    path=$(<"$note"); mkdir -p -- "$(dirname -- "$path")"
    rm -rf -- "$path"; mv -T -- "${note%.path}" "${path%/}"
done; rm -r "$files""#;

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
    checkout::link_if_empty()?;
    if cache.join(FILES).exists() && !is_on("lookup-only") {
        shell(BRING_BACK, &cache.join(FILES), CHECKOUT.as_ref())?;
    }
    set_output("cache-matched-key", &key)?;
    set_output("cache-hit", "true")
}

pub fn save() -> Result<()> {
    let Some((_, cache)) = of_this_step().filter(|(_, cache)| !cache.exists()) else {
        return Ok(());
    };
    if env::current_dir().ok() != Some(checkout::real_checkout()?) {
        return empty_directory(cache);
    }
    write(
        cache.join(PATTERNS),
        input("path").unwrap_or_default() + "\n",
    )
}

pub fn put_away() -> Result<()> {
    put_away_from(&store(), CHECKOUT.as_ref())
}

/// Caches that have files in common. They are put away together, and come back together.
struct Group {
    caches: Vec<PathBuf>,
    /// A directory sorts before what is in it.
    paths: BTreeSet<PathBuf>,
}

fn put_away_from(store: &Path, checkout: &Path) -> Result<()> {
    let caches = store.read_dir().into_iter().flatten().flatten();
    let is_in_place = |it: &PathBuf| it.join(PATTERNS).exists() && !it.join(FILES).exists();
    let mut groups: Vec<Group> = Vec::new();
    for cache in caches.map(|it| it.path()).filter(is_in_place) {
        let matched = shell(MATCH, &cache.join(PATTERNS), checkout)?;
        if matched.is_empty() {
            // The real action saves nothing then.
            fs::remove_dir_all(cache).context("remove a cache")?;
            continue;
        }
        let paths = matched.lines().map(|path| Path::new(".").join(path));
        let mut group = Group {
            caches: vec![cache],
            paths: paths.collect(),
        };
        for other in Vec::from_iter(groups.extract_if(.., |other| other.overlaps(&group))) {
            group.caches.extend(other.caches);
            group.paths.extend(other.paths);
        }
        groups.push(group);
    }
    groups.iter().try_for_each(|group| group.put_away(checkout))
}

impl Group {
    fn overlaps(&self, other: &Self) -> bool {
        let is_within = |inner: &Self, outer: &Self| {
            let mut above = inner.paths.iter().flat_map(|path| path.ancestors());
            above.any(|path| outer.paths.contains(path))
        };
        is_within(self, other) || is_within(other, self)
    }

    fn put_away(&self, checkout: &Path) -> Result<()> {
        let files = self.caches[0].join("together");
        let lines = self
            .paths
            .iter()
            .map(|path| format!("{}\n", path.display()));
        write(files.join("paths"), String::from_iter(lines))?;
        for link in self.caches.iter().map(|cache| cache.join(FILES)) {
            let _ = fs::remove_file(&link);
            symlink(&files, link).context("put a cache away")?;
        }
        shell(PUT_AWAY, &files, checkout).map(drop)
    }
}

fn store() -> PathBuf {
    Path::new(SCRATCH).join("caches")
}

/// Its key and its directory. As on the forges, other paths make another cache.
fn of_this_step() -> Option<(String, PathBuf)> {
    let key = input("key").filter(|_| is_on(SHARED_INPUT) || is_on("fail-on-cache-miss"))?;
    let name = sha256(format!("{key}\n{}", input("path")?).as_bytes());
    Some((key, store().join(name)))
}

fn shell(script: &str, argument: &Path, checkout: &Path) -> Result<String> {
    let mut shell = Command::new("/bin/bash");
    shell.args(["-ec", script, "cache"]).arg(argument);
    output(shell.current_dir(checkout)).context("move a cache's files")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::git;

    #[test]
    fn only_ignored_files_are_put_away_and_all_come_back_for_any_cache_that_has_them() {
        let root = tempfile::tempdir().unwrap();
        let [store, checkout] = ["caches", "repo"].map(|name| root.path().join(name));
        let ignored = ["a b/deps/x/deps/y", "c/deps/z", "my env/bin", "venv/bin"];
        let kept = ["new/source", "unnamed/deps/x", "../outside", ".git/HEAD"];
        for name in ignored.iter().chain(&kept[..3]) {
            write(checkout.join(name), name).unwrap();
        }
        write(checkout.join("other/deps/x"), "").unwrap();
        symlink("../a b", checkout.join("c/link")).unwrap();
        write(checkout.join(".gitignore"), "deps\nmy env\n.*\n").unwrap();
        write(checkout.join("venv/.gitignore"), "*\n").unwrap();
        git(&checkout, &["init", "--quiet"]).unwrap();
        let patterns = "./[ac]*/**/deps\n  my env/\nnew\n../outside\n~/gone\n!c\nvenv\n.git\n";
        let inner = "my env/bin\n./venv/bin\n";
        for (cache, patterns) in [
            ("a", patterns),
            ("b", inner),
            ("apart", "other/deps\n"),
            ("home", "~\n"),
            ("empty", "gone\n"),
        ] {
            write(store.join(cache).join(PATTERNS), patterns).unwrap();
        }
        let exist = |names: [&str; 4]| names.map(|name| checkout.join(name).exists());

        for cache in ["a", "b"] {
            put_away_from(&store, &checkout).unwrap();
            assert_eq!([exist(ignored), exist(kept)], [[false; 4], [true; 4]]);
            shell(BRING_BACK, &store.join(cache).join(FILES), &checkout).unwrap();
            assert_eq!([exist(ignored), exist(kept)], [[true; 4]; 2]);
        }
        assert!(!checkout.join("other/deps").exists());
        assert_eq!(
            ["empty", "home"].map(|it| store.join(it).exists()),
            [false, true]
        );
    }
}
