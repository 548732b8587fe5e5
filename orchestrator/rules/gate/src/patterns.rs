//! Path patterns: a policy's, which ignore letter case, and git's own, which do not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::path::{fold, fold_case};

/// One list of a policy.
///
/// Most patterns look at a single name. Matching those name by name, in folded case, lets
/// `globset` use hash tables where it would otherwise compile a regular expression.
#[derive(Debug, Clone)]
pub(super) struct Patterns {
    files: GlobSet,
    directories: GlobSet,
    anchored: GlobSet,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Patterns, String> {
        let [mut files, mut directories, mut anchored] = [(); 3].map(|()| GlobSetBuilder::new());
        for pattern in patterns {
            let invalid = |why: &dyn std::fmt::Display| format!("pattern \"{pattern}\": {why}");
            if pattern.starts_with('!') {
                return Err(invalid(&"negation is not supported"));
            }
            let folded = fold_case(pattern);
            let body = folded.strip_suffix('/').unwrap_or(&folded);
            let relative = body.strip_prefix('/').unwrap_or(body);
            if relative.split('/').any(|n| matches!(n, "" | "." | "..")) {
                return Err(invalid(&"it has an empty, `.` or `..` component"));
            }
            let is_anchored = body.contains('/');
            let (set, glob) = match (is_anchored, folded.ends_with('/')) {
                (false, false) => (&mut files, relative.to_owned()),
                (false, true) => (&mut directories, relative.to_owned()),
                (true, false) => (&mut anchored, relative.to_owned()),
                (true, true) => (&mut anchored, format!("{relative}/**")),
            };
            let glob = GlobBuilder::new(&glob)
                .literal_separator(is_anchored)
                .build();
            set.add(glob.map_err(|error| invalid(error.kind()))?);
        }
        let build = |set: GlobSetBuilder| set.build().map_err(|error| error.to_string());
        Ok(Patterns {
            files: build(files)?,
            directories: build(directories)?,
            anchored: build(anchored)?,
        })
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        // A wildcard must cross a line break, and `.` in a regular expression may not.
        let path = fold(path).replace('\n', "\r");
        let mut names = path.rsplit('/');
        names.next().is_some_and(|name| self.files.is_match(name))
            || names.any(|name| self.directories.is_match(name))
            || self.anchored.is_match(&path)
    }
}

/// The patterns of one `.gitignore` or `.gitattributes` file.
#[derive(Debug, Clone)]
pub(super) struct GitPatterns(Gitignore);

impl GitPatterns {
    /// Like git, passes over a malformed line.
    pub fn new(lines: impl Iterator<Item = impl AsRef<str>>) -> GitPatterns {
        let mut builder = GitignoreBuilder::new(".");
        for line in lines {
            let _ = builder.add_line(None, &literal_braces(line.as_ref()));
        }
        GitPatterns(builder.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    /// Whether the last pattern that matches is a positive one. `path` is relative to the file.
    pub fn decide(&self, path: &[u8], is_directory: bool) -> Option<bool> {
        match self.0.matched(OsStr::from_bytes(path), is_directory) {
            Match::None => None,
            Match::Ignore(_) => Some(true),
            Match::Whitelist(_) => Some(false),
        }
    }
}

/// Git has no `{a,b}` alternatives, but the `ignore` crate does.
fn literal_braces(line: &str) -> String {
    let mut escaped = String::new();
    for c in line.chars() {
        if matches!(c, '{' | '}') && !escaped.ends_with('\\') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// A text file's content, without a byte order mark.
pub(super) fn text(content: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content))
}
