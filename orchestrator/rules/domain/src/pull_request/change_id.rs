//! What a fix is, apart from where it was applied.

use sha2::{Digest, Sha256};

enum Place<'a> {
    /// With the id of the file's new content, once it has been read.
    Header(Option<&'a [u8]>),
    Hunks {
        after_change: bool,
    },
    Skipped,
}

/// A SHA-256 of the paths, modes, and added and removed lines of a patch in git's format. Line
/// numbers, context and the ids of text blobs do not count.
pub fn change_id(patch: &[u8]) -> String {
    let mut digest = Sha256::new();
    let mut place = Place::Header(None);
    for line in patch.split_inclusive(|&byte| byte == b'\n') {
        let counts = match (&mut place, line) {
            _ if line.starts_with(b"diff --git ") => {
                place = Place::Header(None);
                true
            }
            (Place::Skipped, _) => false,
            (_, [b'@', b'@', b' ', ..]) => {
                place = Place::Hunks {
                    after_change: false,
                };
                false
            }
            // The note of a missing newline belongs to the line before it.
            (Place::Hunks { after_change }, [b'\\', ..]) => *after_change,
            (Place::Hunks { after_change }, _) => {
                *after_change = matches!(line, [b'+' | b'-', ..]);
                *after_change
            }
            // The data may be a delta from the base, so only the result says what the fix is.
            (Place::Header(Some(blob)), b"GIT binary patch\n" | [b'B', b'i', b'n', ..]) => {
                digest.update([b"blob ", *blob, b"\n"].concat());
                place = Place::Skipped;
                false
            }
            (Place::Header(blob), _) if line.starts_with(b"index ") => {
                let mut after_dots = line.rsplit(|&byte| byte == b'.');
                let rest = after_dots.next().unwrap_or(line);
                *blob = rest.split(u8::is_ascii_whitespace).next();
                false
            }
            (Place::Header(_), _) => !line.starts_with(b"old mode "),
        };
        if counts {
            digest.update(line);
        }
    }
    hex::encode(digest.finalize())
}
