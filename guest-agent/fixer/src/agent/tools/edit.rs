//! The `edit` tool. It works on bytes, so all that it does not replace stays exactly as it was.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::read::{load, view};

/// How many lines are shown on each side of an edit, and at most in all.
const CONTEXT: usize = 2;
const MAX_ECHO: usize = 16;

/// `path` relative to `root`, with its links followed, if it is inside. It need not exist.
pub fn locate(root: &Path, path: &str) -> Result<PathBuf, String> {
    let path = root.join(path);
    let existing = path.ancestors().find(|p| p.symlink_metadata().is_ok());
    let resolved = existing.and_then(|existing| {
        let rest = path.strip_prefix(existing).ok()?.components();
        let mut resolved = existing.canonicalize().ok()?;
        for name in rest {
            resolved.push(matches!(name, Component::Normal(_)).then_some(name)?);
        }
        Some(resolved.strip_prefix(root).ok()?.to_owned())
    });
    resolved.ok_or_else(|| "that is outside the checkout; write scratch files by shell".to_owned())
}

pub fn edit(path: &Path, old: Option<&str>, new: &str) -> Result<String, String> {
    let Some(old) = old else {
        if path.exists() && !load(path)?.is_empty() {
            return Err("the file exists; give `old`, the text to replace".to_owned());
        }
        // The text protocol cannot tell a last newline from the one before the closing tag.
        let ending = if new.is_empty() || new.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        write(path, format!("{new}{ending}").as_bytes()).map_err(|cause| cause.to_string())?;
        return Ok("Created.".to_owned());
    };
    let (content, line) = replace(&load(path)?, old, new)?;
    write(path, &content).map_err(|cause| cause.to_string())?;
    let count = MAX_ECHO.min(new.lines().count() + 2 * CONTEXT);
    let text = String::from_utf8_lossy(&content);
    Ok(format!(
        "Edited.\n{}",
        view(&text, line.saturating_sub(CONTEXT), count)
    ))
}

/// The new content, and the line at which it starts to differ.
fn replace(content: &[u8], old: &str, new: &str) -> Result<(Vec<u8>, usize), String> {
    if old == new {
        return Err("`old` and `new` are the same".to_owned());
    }
    // The model is never shown a carriage return, so it writes none.
    let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let mut found = (places(content, old), old.len());
    if found.0.is_empty() {
        let old = with_crlf(old);
        found = (places(content, &old), old.len());
    }
    match found.0[..] {
        [] => Err(missing(&String::from_utf8_lossy(content), old)),
        [at] => {
            let line_end = content[at..].iter().position(|&byte| byte == b'\n');
            let is_crlf = line_end.is_some_and(|end| content[..at + end].ends_with(b"\r"));
            let new = if is_crlf { &with_crlf(new) } else { new };
            // If `old` starts at a line's end, that line's carriage return is already there.
            let has_return = content[..at].ends_with(b"\r") && content[at] == b'\n';
            let start = at - usize::from(has_return);
            let edited = [&content[..start], new.as_bytes(), &content[at + found.1..]];
            Ok((edited.concat(), line_at(content, at)))
        }
        [first, second, ..] => Err(format!(
            "`old` occurs {} times, first at lines {} and {}; include more of the text around it",
            found.0.len(),
            line_at(content, first),
            line_at(content, second),
        )),
    }
}

fn places(content: &[u8], text: &str) -> Vec<usize> {
    let windows = content.windows(text.len()).enumerate();
    let matches = windows.filter(|(_, window)| *window == text.as_bytes());
    matches.map(|(at, _)| at).collect()
}

fn line_at(content: &[u8], at: usize) -> usize {
    content[..at].split(|&byte| byte == b'\n').count()
}

/// Shows the passage that was probably meant, which saves the model a turn of reading.
fn missing(text: &str, old: &str) -> String {
    let wanted = old.lines().map(str::trim).enumerate();
    let likely = wanted.take(MAX_ECHO).find_map(|(offset, wanted)| {
        let mut same = (1..)
            .zip(text.lines())
            .filter(|(_, line)| line.trim() == wanted);
        let (number, _): (usize, _) = same.next()?;
        same.next().is_none().then(|| number.saturating_sub(offset))
    });
    let count = MAX_ECHO.min(old.lines().count() + CONTEXT);
    match likely {
        Some(line) => format!(
            "`old` is not in the file. The nearest text is:\n{}",
            view(text, line, count)
        ),
        None => "`old` is not in the file; read it again".to_owned(),
    }
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let before = path.metadata().and_then(|found| found.modified());
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create(path)?;
    file.write_all(content)?;
    // Python trusts bytecode whose source has the same size and the same second.
    match before.map(|before| before + Duration::from_secs(1)) {
        Ok(later) if later > file.metadata()?.modified()? => file.set_modified(later),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn bytes_that_are_not_utf_8_survive() {
        let (edited, line) = replace(b"caf\xe9\nbug\n", "bug", "fix").unwrap();
        assert_eq!((&*edited, line), (&b"caf\xe9\nfix\n"[..], 2));
    }

    #[test]
    fn a_near_miss_shows_the_text_that_was_meant() {
        let complaint = replace(b"a\n\tif b:\n\t\tc\n", "    if b:\n        c", "").unwrap_err();
        assert!(complaint.ends_with("2\t\tif b:\n3\t\t\tc\n"), "{complaint}");
    }

    #[test]
    fn each_edit_dates_the_file_in_a_later_second() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let time = || file.path().metadata().unwrap().modified().unwrap();
        let before = time();
        edit(file.path(), None, "a").unwrap();
        assert!(time() >= before + Duration::from_secs(1));
    }

    proptest! {
        #![proptest_config(crate::quick())]

        #[test]
        fn an_edit_to_a_crlf_file_is_the_same_edit_with_crlf(
            before in "[ab\n]{0,8}", old in "[ab\n]{0,3}X[ab\n]{0,3}",
            after in "[ab\n]{0,8}\n", new in "[ab\n]{0,5}",
        ) {
            for ending in ["\n", "\r\n"] {
                let file = |middle: &str| format!("{before}{middle}{after}").replace('\n', ending);
                let (edited, _) = replace(file(&old).as_bytes(), &old, &new).unwrap();
                prop_assert_eq!(String::from_utf8(edited).unwrap(), file(&new));
            }
        }
    }
}
