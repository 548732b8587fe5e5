//! The function `hashFiles` of a workflow's expressions.
//!
//! act has Node.js work it out, and takes any failure of that for "no file matches". A step would
//! then be left out in silence. So this runs in place of act's script, and needs no toolchain.

use globset::{GlobBuilder, GlobMatcher};
use healhost_base::{Context, Result};
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};
use walkdir::WalkDir;

const SCRIPT: &str = "workflow/hashfiles/index.js";
/// act finds the result between two of these.
const MARK: &str = "__OUTPUT__";

pub fn is_asked_for(node_arguments: &[OsString]) -> bool {
    matches!(node_arguments, [script] if Path::new(script).ends_with(SCRIPT))
}

pub fn run() -> Result<u8> {
    let workspace = env::current_dir().context("find the workspace")?;
    let patterns = env::var("patterns").unwrap_or_default();
    let follows_links = env::var_os("followSymbolicLinks").is_some();
    let hash = hash(&workspace, &patterns, follows_links)?;
    println!("{MARK}{hash}{MARK}");
    Ok(0)
}

/// The SHA-256 of the SHA-256 of each file that matches. It is empty if none does.
fn hash(workspace: &Path, patterns: &str, follows_links: bool) -> Result<String> {
    let lines = patterns.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let patterns = lines.map(|line| Pattern::new(line, workspace));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    let is_inside = |start: &&PathBuf| {
        start.starts_with(workspace) && start.components().all(|it| it != Component::ParentDir)
    };
    let starts = patterns.iter().map(|pattern| &pattern.start);
    let entries = (starts.filter(is_inside))
        .flat_map(|start| WalkDir::new(start).follow_links(follows_links));
    let paths = BTreeSet::from_iter(entries.flatten().map(walkdir::DirEntry::into_path));

    let mut all: Option<Sha256> = None;
    for path in paths {
        let last_match = patterns.iter().rfind(|pattern| pattern.matches(&path));
        if last_match.is_some_and(|pattern| !pattern.excludes) && path.is_file() {
            let content = fs::read(&path).context(format_args!("hash {}", path.display()))?;
            all.get_or_insert_default().update(Sha256::digest(content));
        }
    }
    Ok(all.map_or_else(String::new, |all| hex::encode(all.finalize())))
}

struct Pattern {
    excludes: bool,
    /// Its path up to the first wildcard.
    start: PathBuf,
    glob: GlobMatcher,
}

impl Pattern {
    fn new(line: &str, workspace: &Path) -> Result<Self> {
        let written = Path::new(line.trim_start_matches('!'));
        let is_plain = |path: &&Path| !path.to_string_lossy().contains(['*', '?', '[', '\\']);
        let plain = written.ancestors().find(is_plain).unwrap_or(written);
        // An absolute one starts with `github.workspace`, which is a link to the checkout.
        let resolved = plain.canonicalize().ok().filter(|_| plain.is_absolute());
        let start = workspace.join(resolved.as_deref().unwrap_or(plain));
        let start: PathBuf = start.components().collect();
        let rest = written.strip_prefix(plain).unwrap_or(written);
        let whole: PathBuf = start.join(rest).components().collect();
        // Braces are plain characters to the forges.
        let text = (whole.to_string_lossy().replace('{', "\\{")).replace('}', "\\}");
        let glob = GlobBuilder::new(&text).literal_separator(true).build();
        Ok(Self {
            excludes: line.starts_with('!'),
            start,
            glob: (glob.context("read a pattern of hashFiles")?).compile_matcher(),
        })
    }

    /// A directory stands for all that is in it.
    fn matches(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.glob.is_match(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::write;

    #[test]
    fn patterns_choose_files_as_on_a_hosted_runner() {
        let root = tempfile::tempdir().unwrap();
        let workspace = root.path().join("repo");
        for name in ["a.lock", "b/.c.lock", "b/d.txt", "{e}", "../outside"] {
            write(workspace.join(name), name).unwrap();
        }
        let link = root.path().join("link");
        std::os::unix::fs::symlink(&workspace, &link).unwrap();
        std::os::unix::fs::symlink("b", workspace.join("short")).unwrap();
        for (patterns, files) in [
            ("short/d.txt", "b/d.txt"),
            ("a.lock", "a.lock"),
            ("./*.lock", "a.lock"),
            ("**/*.lock", "a.lock b/.c.lock"),
            ("b/", "b/.c.lock b/d.txt"),
            ("b\n !**/*.txt\n# a.lock", "b/.c.lock"),
            ("{e}", "{e}"),
            (&format!("{}/b/*.txt", link.display()), "b/d.txt"),
        ] {
            let each = Vec::from_iter(files.split(' ').flat_map(Sha256::digest));
            let found = hash(&workspace, patterns, false).unwrap();
            assert_eq!(found, healhost_base::sha256(&each), "{patterns}");
        }
        for patterns in ["", "gone", "*.txt", "../outside", "!a.lock"] {
            assert_eq!(hash(&workspace, patterns, false).unwrap(), "", "{patterns}");
        }
    }
}
