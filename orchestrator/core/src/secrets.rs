//! Clears text of secrets before a model or a person sees it.
//!
//! The host's own secrets are removed for certain. Anyone else's are known only by their shape.

use crate::text::one_line;
use regex::Regex;
use std::sync::LazyLock;

const MARK: &str = "[redacted]";
/// A shorter secret would match ordinary words, and the marks would give it away.
const SHORTEST: usize = 6;

/// Each pattern's first group, if it has one, is context that stays.
const SHAPES: [&str; 8] = [
    // A block that was cut off takes the rest of the text with it.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|.*)",
    r"(://)[^\s/:@]*:[^\s/]+(?P<after>@)",
    r#"(?i)(\b(?:authorization|cookie|x-api-key)["']?[ \t]*[:=][ \t]*["']?)[^\n"']{8,}"#,
    r"(\bBearer +)[A-Za-z0-9._~+/=-]{16,}",
    // A GitHub App's token holds a JWT, whose dots would end the shapes below.
    r"ghs_[A-Za-z0-9]+_[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]+){1,2}",
    r"\beyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    r"(?x)\b(?:
        (?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abeprs]-|npm_|pypi-|hf_|AIza|ABSK)
        [A-Za-z0-9_+/=-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
    )",
    // A value under a telling name. Source code in a traceback has such names too, so the value
    // must be quoted, or follow `=` with no space as in an environment, or hold a digit.
    r#"(?ix)
        ( (?:secret|token|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|secret)[_-]?key)
          ["']? )
        (?: (?P<joint> [\ \t]*[:=][\ \t]*["'] ) [^\n"']{6,}
          | (?P<equals> = ) [^\s"'&(=][^\s"'&(]{5,}
          | (?P<colon> [\ \t]*[:=][\ \t]* ) [a-z_+/-]*[0-9][a-z0-9_+/=-]{7,}
        )"#,
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    // Unicode word boundaries would put a long log on the slow engine.
    let compile = |shape: &str| Regex::new(&shape.replace(r"\b", r"(?-u:\b)"));
    let patterns = SHAPES.map(|shape| compile(shape).expect("the patterns are fixed"));
    patterns.into()
});

/// One line of at most `max` characters. It is scrubbed before the cut, which could halve a secret.
pub fn scrubbed_line(text: &str, max: usize, known: &[String]) -> String {
    one_line(&scrub(&one_line(text, usize::MAX), known), max)
}

/// Removes each of `known`, and whatever looks like a credential.
pub fn scrub(text: &str, known: &[String]) -> String {
    let mut known: Vec<_> = known.iter().filter(|s| s.len() >= SHORTEST).collect();
    // One secret can hold another.
    known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let text = known
        .iter()
        .fold(text.to_owned(), |text, secret| text.replace(*secret, MARK));
    let replacement = format!("${{1}}${{joint}}${{equals}}${{colon}}{MARK}${{after}}");
    PATTERNS.iter().fold(text, |text, pattern| {
        pattern.replace_all(&text, &replacement).into_owned()
    })
}
