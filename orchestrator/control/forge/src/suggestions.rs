//! What suggested changes need on any forge: their Markdown, and the lines that a diff shows.

use healhost_domain::pull_request::Suggestion;
use std::collections::BTreeMap;

/// The files of a pull request's diff that are looked through. GitHub lists no more.
pub const MAX_FILES: usize = 3000;

/// A fenced block that no line of the suggestion can close. `info` follows the opening fence.
pub fn block(suggestion: &Suggestion, info: &str) -> String {
    let text: String = suggestion.lines.iter().flat_map(|it| [it, "\n"]).collect();
    let runs = text.split(|character| character != '`').map(str::len);
    let fence = "`".repeat(runs.max().unwrap_or(0).max(2) + 1);
    format!("{fence}{info}\n{text}{fence}")
}

/// The new file's lines that a diff's hunks show, each with its old number unless it was added.
pub fn shown_lines(hunks: &str) -> BTreeMap<u32, Option<u32>> {
    let starts = |line: &str| {
        let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
        let start = |range: &str| range.split([',', ' ']).next()?.parse::<u32>().ok();
        start(old).zip(start(new))
    };
    let mut shown = BTreeMap::new();
    let mut next = None;
    for line in hunks.split('\n') {
        if line.starts_with('@') {
            next = starts(line);
        } else if let Some((old, new)) = &mut next {
            let (is_old, is_new) = (line.starts_with([' ', '-']), line.starts_with([' ', '+']));
            if is_new {
                shown.insert(*new, is_old.then_some(*old));
            }
            *old = old.saturating_add(is_old.into());
            *new = new.saturating_add(is_new.into());
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shown_line_has_its_number_on_each_side() {
        let hunks = "@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n@@ -9 +10 @@ fn f\n e\n\\ No newline\n";
        let expected = [(1, Some(1)), (2, None), (3, None), (10, Some(9))];
        assert_eq!(shown_lines(hunks), expected.into());
    }
}
