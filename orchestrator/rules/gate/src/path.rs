//! Which paths are safe to put in a tree, and how paths compare.

/// Linux's `PATH_MAX` and `NAME_MAX`: a longer path could not be checked out.
const MAX_PATH: usize = 4095;
const MAX_NAME: usize = 255;
/// Several rules look at each directory above a path, so depth multiplies their cost.
const MAX_DEPTH: usize = 64;

pub(super) fn is_overlong(path: &[u8]) -> bool {
    let mut names = path.split(|&byte| byte == b'/').enumerate();
    path.len() > MAX_PATH || names.any(|(depth, name)| depth > MAX_DEPTH || name.len() > MAX_NAME)
}

/// Why a path is not safe to put in a tree, if it is not.
pub(super) fn path_flaw(path: &[u8]) -> Option<&'static str> {
    let mut names = path.split(|&byte| byte == b'/');
    if is_overlong(path) {
        return Some("is too long");
    }
    if path.contains(&0) {
        return Some("holds a NUL byte");
    }
    if matches!(path, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
        return Some("is absolute");
    }
    if names.any(|name| name.is_empty() || name == b".") {
        return Some("has an empty or `.` component");
    }
    // Windows also splits at a backslash.
    let mut names = path.split(|byte| b"/\\".contains(byte));
    if names.clone().any(|name| name == b"..") {
        return Some("has a `..` component");
    }
    names.any(is_dot_git).then_some("is part of `.git`")
}

/// NTFS reads `name:stream` as `name`, and gives `.git` the short name `GIT~1`.
fn is_dot_git(name: &[u8]) -> bool {
    let name = name.split(|&byte| byte == b':').next().unwrap_or(name);
    matches!(fold(name).as_str(), ".git" | "git~1")
}

/// One spelling for all the paths that macOS or Windows would take for the same file, short of
/// Unicode normalisation.
pub(super) fn fold(path: &[u8]) -> String {
    let folded = fold_case(&String::from_utf8_lossy(path));
    let names: Vec<&str> = folded.split('/').map(without_ntfs_padding).collect();
    names.join("/")
}

pub(super) fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Going through upper case also folds letters such as the long s.
    text.chars()
        .filter(|&c| !hfs_ignores(c))
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

fn without_ntfs_padding(name: &str) -> &str {
    match name.trim_end_matches(['.', ' ']) {
        "" => name,
        trimmed => trimmed,
    }
}

fn hfs_ignores(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

/// The directories above `path`, each with its trailing slash, from the root (empty) down.
pub(super) fn directories(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (0..=path.len())
        .filter(|&end| end == 0 || path[end - 1] == b'/')
        .map(|end| &path[..end])
}

/// Splits a path into its directory, with the trailing slash, and its name.
pub(super) fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    let slash = path.iter().rposition(|&byte| byte == b'/');
    path.split_at(slash.map_or(0, |slash| slash + 1))
}

/// Untrusted bytes as one line that is safe on a terminal. Accents stay readable.
pub(super) fn printable(bytes: &[u8]) -> String {
    let mut line = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\'' | '\\' | '\u{300}'..='\u{36f}' => line.push(c),
                _ => line.extend(c.escape_debug()),
            }
        }
        line.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    line
}
