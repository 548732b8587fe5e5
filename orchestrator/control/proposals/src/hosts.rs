//! The hosts that a repository's lockfiles fetch from.

use super::files::{Files, split};
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// `Cargo.lock` and `go.sum` are absent: they name a source, not the host that serves it.
const LOCKFILES: [&str; 6] = [
    ".npmrc",
    "Pipfile.lock",
    "package-lock.json",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];
const MAX_LOCKFILE_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 6;
const MAX_HOSTS: usize = 8;

/// npm's `"url"` is left out, since it is where a package asks for funding.
static DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(?:resolved"?:?|registry *=|url =)"#;
    let host = r"(?:[a-z0-9-]{1,63}\.){1,6}[a-z]{2,24}";
    Regex::new(&format!(
        r#"(?m){key} *"?https://(?:[^/@ \n]*@)?({host})(?:[/"]|$)"#
    ))
    .expect("the pattern is fixed")
});

pub fn named_in(files: &Files) -> Vec<String> {
    let is_lockfile = |path: &&str| LOCKFILES.contains(&split(path).1);
    let mut paths: Vec<_> = files.paths().filter(is_lockfile).collect();
    paths.sort_by_key(|path| path.matches('/').count());
    let mut hosts = BTreeSet::new();
    for path in paths.into_iter().take(MAX_FILES) {
        let text = files
            .read_up_to(path, MAX_LOCKFILE_BYTES)
            .unwrap_or_default();
        hosts.extend(DOWNLOAD.captures_iter(&text).map(|url| url[1].to_owned()));
    }
    hosts.into_iter().take(MAX_HOSTS).collect()
}
