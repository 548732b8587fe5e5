//! A change to an existing test, fixture or snapshot, as it is shown to a person.

use std::fmt;

use crate::credential_shapes::masked;
use crate::path::printable;
use crate::rejection::shown;
use healhost_base::text::one_line;

/// How many characters of each side are quoted, and how many of them come before the difference.
const MAX_QUOTED: usize = 120;
const MAX_LEAD: usize = 60;

/// It displays as one clause that names the file and the line, and quotes the old and the new text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestChange {
    path: Vec<u8>,
    difference: Difference,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Difference {
    Text {
        line: usize,
        old: String,
        new: String,
    },
    Binary {
        old_size: usize,
        new_size: usize,
    },
}

impl TestChange {
    pub(crate) const MAX_LISTED: usize = 100;

    /// `index` counts the patched file's lines from zero.
    pub(super) fn text(path: &[u8], index: usize, old: &[&[u8]], new: &[&[u8]]) -> Self {
        let trimmed = |lines: &[&[u8]]| {
            let lines = lines.iter().map(|line| line.trim_ascii());
            let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
            lines.join(&b' ')
        };
        let mut sides = [trimmed(old), trimmed(new)];
        if sides[0] == sides[1] {
            sides = [old.concat(), new.concat()];
        }
        // Masking comes first, since a credential that was cut is no longer recognised.
        let [old, new] = sides.map(|side| printable(&masked(&side)));
        let common = old.chars().zip(new.chars()).take_while(|(a, b)| a == b);
        let is_long = old.len().max(new.len()) > MAX_QUOTED;
        let skipped = common.count().saturating_sub(MAX_LEAD) * usize::from(is_long);
        let [old, new] = [old, new].map(|side| {
            let rest = side.chars().skip(skipped).take(MAX_QUOTED + 1);
            let lead = if skipped > 0 { "…" } else { "" };
            // The backticks keep the text's own outer spaces from being trimmed.
            let quoted = one_line(&format!("`{lead}{}`", String::from_iter(rest)), MAX_QUOTED);
            quoted.trim_matches('`').replace('`', "'")
        });
        let line = index + 1;
        TestChange {
            path: path.to_vec(),
            difference: Difference::Text { line, old, new },
        }
    }

    pub(super) fn binary(path: &[u8], old_size: usize, new_size: usize) -> Self {
        TestChange {
            path: path.to_vec(),
            difference: Difference::Binary { old_size, new_size },
        }
    }
}

impl fmt::Display for TestChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" ", shown(&self.path))?;
        match &self.difference {
            Difference::Text { line, old, new } if new.is_empty() => {
                write!(f, "drops `{old}` from a test on line {line}")
            }
            Difference::Text { line, old, new } if old.is_empty() => {
                write!(f, "adds `{new}` to a changed test on line {line}")
            }
            Difference::Text { line, old, new } => {
                write!(f, "changes a test on line {line} from `{old}` to `{new}`")
            }
            Difference::Binary { old_size, new_size } => write!(
                f,
                "is a binary fixture or snapshot, and its {old_size} bytes are replaced by {new_size}"
            ),
        }
    }
}
