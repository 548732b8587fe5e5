//! The shapes of pytest's lines.

use crate::results::words::leading_number;

/// `1 failed, 2 passed in 0.03s`
pub(super) fn is_counts(line: &str) -> bool {
    const FIRST: [&str; 9] = [
        "failed",
        "passed",
        "skipped",
        "deselected",
        "xfailed",
        "xpassed",
        "warning",
        "error",
        "subtests",
    ];
    let counted = leading_number(line)
        .is_some_and(|(_, rest)| FIRST.iter().any(|word| rest.starts_with(word)));
    (counted || line.starts_with("no tests ran"))
        && line.rsplit_once(" in ").is_some_and(|(_, time)| {
            let unit = time.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            time.contains('.') && (unit == "s" || unit == " seconds" || unit.starts_with("s ("))
        })
}

/// Splits at the first `separator` after a test's id, whose parameters may hold anything.
pub(super) fn split_id<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    let Some((id, rest)) = text.split_once(separator) else {
        return (text, "");
    };
    if !id.contains('[') {
        return (id, rest);
    }
    let mut ends = text.match_indices(']').map(|(at, _)| text.split_at(at + 1));
    ends.find_map(|(id, rest)| Some((id, rest.strip_prefix(separator)?)))
        .unwrap_or((text, ""))
}

/// One letter for each test or subtest.
pub(super) fn are_letters(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|letter| b".FEsxXRuy,-".contains(&letter))
}
