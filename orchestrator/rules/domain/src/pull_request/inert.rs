//! Untrusted text that a forge will not act on.
//!
//! A squash merge copies a pull request's body into a commit message, where code marks protect
//! nothing. So text is made safe twice: as plain text, by swapping the character that a forge or a
//! bot looks for with a visible look-alike, and as Markdown, by standing only in code.

use healhost_base::text::{harmless, plain};
use healhost_secrets::scrub;
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Starts each line of a block. Trailers, bot commands and closing fences all need a line's start.
const MARGIN: &str = "│ ";
const CUT: &str = "…";

/// Each pattern's one group is replaced.
const TRIGGERS: [(&str, &str); 14] = [
    // Mentions, mail addresses, another repository's commits, and Gitea's time log.
    (r"(@)[\w-]", "＠"),
    // Issues, and the commands of Jira's smart commits.
    (r"(#)[0-9A-Za-z]", "＃"),
    (r"(!)[0-9]", "！"),
    (r"(?i)(\[)(?:issue|work_item|epic):", "［"),
    (r"(?:[Gg]h|[A-Z])(-)[0-9]", "‑"),
    (
        r"(?i)/(?:issues|pulls?|discussions|merge_requests|work_items)(/)[0-9]",
        "∕",
    ),
    (r"(:)//", "："),
    (r"(?i)www(\.)", "․"),
    // Some emoji are images. A path such as `a::b::c` is left as it is.
    (r"(?m)(?:^|[^\w:])(:)[a-z+][\w+-]*:", "："),
    (r"(?m):[a-z+][\w+-]*(:)(?:[^0-9A-Za-z:]|$)", "："),
    (r"(?i)(\[)[^\[\]\n]{0,40}(?:skip|no[\s_-]*ci)", "［"),
    (r"(?i)\*NO(_)CI", "＿"),
    (r"(?i)(?:-by|skip-checks)[ \t]*(:)", "："),
    // Tools, this one too, take git's sentence as proof that a commit was undone.
    (r"(?i)reverts( )commit", "\u{a0}"),
];

static PATTERNS: LazyLock<[(Regex, &str); 14]> = LazyLock::new(|| {
    TRIGGERS.map(|(trigger, swap)| (Regex::new(trigger).expect("the patterns are fixed"), swap))
});

/// Any part of the result is as safe as the whole, so it may be cut or wrapped.
fn defuse(text: &str) -> String {
    let text = scrub(text, &[]);
    PATTERNS.iter().fold(text, |text, (pattern, swap)| {
        let swapped = |found: &Captures| {
            let whole = found.get_match();
            let group = found.get(1).unwrap_or(whole);
            let before = &text[whole.start()..group.start()];
            [before, swap, &text[group.end()..whole.end()]].concat()
        };
        pattern.replace_all(&text, swapped).into_owned()
    })
}

fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub(CUT.len()));
    text[..end].trim_end().to_owned() + CUT
}

/// A code span on one line, with at most `max_bytes` between its backticks.
pub fn span(text: &str, max_bytes: usize) -> String {
    let text = plain(text).replace('`', "'");
    let words: Vec<_> = text.split_whitespace().collect();
    if words.is_empty() {
        "(none)".to_owned()
    } else {
        format!("`{}`", cut(&defuse(&words.join(" ")), max_bytes))
    }
}

/// An id as it is, so that tools can read it. Anything else becomes a span.
pub fn id(text: &str) -> String {
    let is_plain = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-');
    if (1..=64).contains(&text.len()) && text.bytes().all(is_plain) && defuse(text) == text {
        text.to_owned()
    } else {
        span(text, 64)
    }
}

/// Lines for a code block, in little more than `max_bytes`. Those over `width` are wrapped.
pub fn lines(text: &str, width: usize, max_bytes: usize) -> Vec<String> {
    let text = cut(defuse(&plain(text)).trim_end(), max_bytes);
    let mut lines = Vec::new();
    let mut bytes = 0;
    for line in text.lines().flat_map(|line| wrap(line, width)) {
        if bytes > max_bytes {
            lines.push(format!("{MARGIN}{CUT}"));
            break;
        }
        bytes += MARGIN.len() + line.len() + 1;
        lines.push(format!("{MARGIN}{line}").trim_end().to_owned());
    }
    lines
}

/// A whole patch as a code block for a comment, or nothing if it cannot be shown as it is.
///
/// People approve what they read here, and no comment becomes a commit's message. So the only
/// change is to mentions, which some bots act on even in code.
pub fn diff(patch: &[u8], max_bytes: usize) -> Option<String> {
    let text = str::from_utf8(patch).ok()?;
    if text.len() > max_bytes || text.lines().any(|line| line == "GIT binary patch") {
        return None;
    }
    let (mention, swap) = &PATTERNS[0];
    let text = harmless(text);
    let text = mention.replace_all(&text, |found: &Captures| found[0].replace('@', swap));
    let longest_run = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
    let block = format!("{fence}diff\n{}\n{fence}", text.trim_end_matches('\n'));
    Some(block).filter(|block| block.len() <= max_bytes)
}

/// Breaks only at spaces, so that a path or a test's name can still be searched for.
fn wrap(mut line: &str, width: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some((limit, _)) = line.char_indices().nth(width) {
        let after = || Some(limit + line[limit..].find(' ')?);
        let Some(space) = line[..limit].rfind(' ').or_else(after) else {
            break;
        };
        parts.push(&line[..space]);
        line = &line[space + 1..];
    }
    parts.push(line);
    parts
}

/// `url`, if it is a plain address on the forge that names no issue.
pub fn link<'a>(url: &'a str, forge_url: &str) -> Option<&'a str> {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        let url = r"^https?://[0-9A-Za-z.-]+(?::[0-9]+)?(?:/\.?[0-9A-Za-z_-][0-9A-Za-z._-]*)+$";
        Regex::new(url).expect("the pattern is fixed")
    });
    let forge_url = forge_url.trim_end_matches('/');
    let path = url.strip_prefix(forge_url)?;
    // A repository may be called `ABC-1`, which no forge reads as an issue inside an address.
    let folded = path.to_ascii_lowercase();
    let is_under = forge_url.contains("://") && path.starts_with('/');
    let is_inert = || defuse(&folded) == folded && scrub(url, &[]) == url;
    (is_under && url.len() <= 400 && PLAIN.is_match(url) && is_inert()).then_some(url)
}
