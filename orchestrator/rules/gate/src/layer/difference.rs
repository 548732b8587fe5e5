//! The files and directories in which a commit or a patch differs from a layer's commit.

use crate::Mode;
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub path: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Edited,
    /// Also a file whose mode changed: checking a mode does not open the file, so no trace shows
    /// it.
    Added,
    Removed,
    /// Any change to a symbolic link. No trace shows that one was followed.
    Link,
}

/// The changed files, then the directories that they create or empty. `old_paths` are sorted, and
/// each change is a path with its old and new mode.
pub fn differences<'a>(
    old_paths: &[Vec<u8>],
    changes: impl Iterator<Item = (&'a [u8], Option<Mode>, Option<Mode>)>,
) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut note = |path: &[u8], kind| {
        let path = String::from_utf8_lossy(path).into_owned();
        found.push(Difference { path, kind });
    };
    // By how many files each directory grows.
    let mut growth = BTreeMap::<&[u8], isize>::new();
    for (path, old, new) in changes {
        let kind = match (old, new) {
            (Some(Mode::Symlink), _) | (_, Some(Mode::Symlink)) => Kind::Link,
            (_, None) => Kind::Removed,
            _ if old == new => Kind::Edited,
            _ => Kind::Added,
        };
        note(path, kind);
        for slash in memchr::memchr_iter(b'/', path) {
            *growth.entry(&path[..slash]).or_default() +=
                isize::from(new.is_some()) - isize::from(old.is_some());
        }
    }
    for (directory, growth) in growth {
        let prefix = [directory, b"/"].concat();
        let rest = &old_paths[old_paths.partition_point(|path| *path < prefix)..];
        let before = rest.partition_point(|path| path.starts_with(&prefix));
        if before == 0 {
            note(directory, Kind::Added);
        } else if before.checked_add_signed(growth) == Some(0) {
            note(directory, Kind::Removed);
        }
    }
    found
}
