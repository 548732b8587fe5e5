//! A patch, file by file.

use healhost_base::text::harmless;
use maud::{Markup, html};

/// A browser slows down well before a patch reaches the policy's limit.
const MAX_LINES: usize = 20_000;

pub fn diff(text: &str) -> Markup {
    let mut lines = text.split_terminator('\n');
    let mut files: Vec<Vec<(&str, &str)>> = Vec::new();
    // A removed line can look like a header, and a line of binary data like anything.
    let mut is_in_hunk = false;
    let mut is_binary = false;
    for line in lines.by_ref().take(MAX_LINES) {
        if line.starts_with("diff --git ") || files.is_empty() {
            (is_in_hunk, is_binary) = (false, false);
            files.push(Vec::new());
        }
        is_in_hunk |= line.starts_with("@@");
        let kind = match line.as_bytes().first() {
            _ if is_binary => continue,
            _ if !is_in_hunk => "head",
            Some(b'@') => "hunk",
            Some(b'+') => "added",
            Some(b'-') => "removed",
            _ => "kept",
        };
        is_binary = line == "GIT binary patch";
        files
            .last_mut()
            .into_iter()
            .for_each(|file| file.push((kind, line)));
    }
    let unshown = lines.count();
    html! {
        @if unshown > 0 {
            p.alarm { (unshown) " more lines are not shown here. Read the patch's file." }
        }
        @for file in files {
            pre.diff { @for (kind, line) in file { span class=(kind) { (harmless(line)) "\n" } } }
        }
    }
}
