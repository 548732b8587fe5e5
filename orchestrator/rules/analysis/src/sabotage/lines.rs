//! Assertions that are known by one line of text: those of shell scripts, of doctests, and of
//! languages that have no grammar here.

use super::assertions::Assertion;
use super::edits::{Edit, WRONG_TEXT, other_literal};
use crate::syntax::Language;
use regex::bytes::Regex;
use std::sync::LazyLock;

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let pattern = |pattern| Regex::new(pattern).expect("the pattern is fixed");
    Patterns {
        shell_equality: pattern(
            r#"(?x) (?: ^ | ; ) \s* (?: \[\[? | test ) \s .* \s (?: ==? | -eq ) \s+
               ( "[^"]*" | '[^']*' | [^\s\];]+ ) \s* \]* \s*
               (?: $ | \|\| .* (?: (?: exit | return ) \s+ [1-9] | (?i: fail | die ) ) )"#,
        ),
        shell_guard: pattern(
            r#"(?x) ^ \s* if \s+ (?: \[\[? | test ) \s .* \s (?: != | -ne ) \s+
               ( "[^"]*" | '[^']*' | [^\s\];]+ ) \s* \]* \s* ; \s* then"#,
        ),
        equality: pattern(r"(?i)(?:assert|expect|should|check).*(?:==|eq|same|shouldbe)|^\s*is\b"),
        negation: pattern(r"(?i)!|not|refute|~="),
        number: pattern(r"\b[0-9]+\b"),
        string: pattern(r#""[^"\\]*""#),
    }
});

struct Patterns {
    /// `[ "$a" = b ]` as a command of its own, or followed by `|| exit 1`. It captures `b`.
    shell_equality: Regex,
    /// `if [ "$a" != b ]; then`. It captures `b`.
    shell_guard: Regex,
    equality: Regex,
    negation: Regex,
    number: Regex,
    string: Regex,
}

pub fn find(language: Option<Language>, content: &[u8]) -> Vec<Assertion> {
    let mut found = Vec::new();
    let mut start = 0;
    for (index, line) in content.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let bytes = start..start + line.len();
        start = bytes.end;
        let (falsified, is_conditional) = match language {
            _ if line.trim_ascii_start().starts_with(b">>> ") => (doctest(line), false),
            Some(Language::Shell) => match shell(&PATTERNS.shell_equality, line) {
                // Nothing says that the branch of an `if` fails.
                None => (
                    shell(&PATTERNS.shell_guard, line),
                    !is_failing(&content[bytes.start..]),
                ),
                found => (found, false),
            },
            Some(_) => continue,
            None => (any_language(line), false),
        };
        found.extend(falsified.map(|text| Assertion {
            edit: Edit::new(bytes.clone(), String::from_utf8_lossy(&text)),
            bytes,
            lines: index..index + 1,
            is_conditional,
        }));
    }
    found
}

/// Whether a shell's `if`, which `script` starts with, soon exits with a failure.
fn is_failing(script: &[u8]) -> bool {
    let branch = String::from_utf8_lossy(&script[..script.len().min(300)]);
    let mut lines = branch.lines().take(4);
    lines.any(|line| line.contains("exit 1") || line.contains("return 1"))
}

/// The example, and one more line of expected output.
fn doctest(line: &[u8]) -> Option<Vec<u8>> {
    let indent = &line[..line.len() - line.trim_ascii_start().len()];
    Some([line, indent, b"sabotaged\n"].concat())
}

fn shell(comparison: &Regex, line: &[u8]) -> Option<Vec<u8>> {
    let expected = comparison.captures(line)?.get(1)?;
    // `-eq` takes nothing but a number.
    let number = if expected.as_bytes().ends_with(b"113") {
        "37"
    } else {
        "113"
    };
    let before = &line[..expected.start()];
    let after = &line[expected.end()..];
    Some([before, number.as_bytes(), after].concat())
}

/// Nothing says which literal is the expected one, so each becomes a different value.
fn any_language(line: &[u8]) -> Option<Vec<u8>> {
    if !PATTERNS.equality.is_match(line) || PATTERNS.negation.is_match(line) {
        return None;
    }
    let mut count = 0;
    let mut replace = |literals: &Regex, line: &[u8]| {
        let other = |found: &regex::bytes::Captures| {
            count += 1;
            let other = other_literal(&String::from_utf8_lossy(&found[0]));
            match other.filter(|other| other != WRONG_TEXT) {
                Some(number) => format!("{number}{count}"),
                None => format!("\"sabotaged{count}\""),
            }
        };
        literals.replace_all(line, other).into_owned()
    };
    let numbers_replaced = replace(&PATTERNS.number, line);
    let falsified = replace(&PATTERNS.string, &numbers_replaced);
    (falsified != line).then_some(falsified)
}
