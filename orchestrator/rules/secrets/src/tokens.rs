//! Tokens that are known by their shape. The rules are gitleaks', and `build.rs` selects them.

use super::{Clue, Found, values};
use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

struct Rule {
    /// The pattern is compiled and tried only for a text that has one of these, in any case.
    keywords: &'static [&'static str],
    pattern: &'static str,
    /// The group that holds the token. If the pattern has no such group, the whole match does.
    group: usize,
    /// A token has at least this many bits in each byte.
    entropy: f64,
}

const RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/token_rules.rs"));

static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

/// A search for every keyword, and the rule that each belongs to.
static KEYWORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let rules = RULES.iter().enumerate();
    let pairs = rules.flat_map(|(index, rule)| rule.keywords.iter().map(move |word| (word, index)));
    let (words, owners): (Vec<&str>, Vec<usize>) = pairs.unzip();
    let search = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(words);
    (search.expect("the keywords are fixed"), owners)
});

pub(super) fn find(text: &str) -> Vec<Found> {
    let (search, owners) = &*KEYWORDS;
    let keywords = search.find_overlapping_iter(text);
    let candidates: BTreeSet<_> = keywords.map(|word| owners[word.pattern()]).collect();
    let mut found = Vec::new();
    for index in candidates {
        let rule = &RULES[index];
        let mut done = 0;
        for groups in pattern(index).captures_iter(text.as_bytes()) {
            let token = groups.get(rule.group).unwrap_or(groups.get_match());
            let is_whole_match = token.start() == groups.get_match().start();
            let Some(value) = text.get(token.range()).filter(|_| token.end() > done) else {
                continue;
            };
            // A rule that goes by a vendor's name nearby would also take its commits and tests.
            let is_ordinary = values::is_digest(value) || !values::is_random(value);
            if entropy(token.as_bytes()) >= rule.entropy && (is_whole_match || !is_ordinary) {
                let range = to_end_of_word(text, token.range());
                done = range.end;
                found.push((Clue::Token, range));
            }
        }
    }
    found
}

fn pattern(index: usize) -> &'static Regex {
    PATTERNS[index].get_or_init(|| {
        // The rules are written for Go, whose classes are ASCII.
        let mut builder = RegexBuilder::new(RULES[index].pattern);
        builder.unicode(false).build().expect("the rules are fixed")
    })
}

/// A service may have lengthened its tokens since the rule was written.
fn to_end_of_word(text: &str, token: Range<usize>) -> Range<usize> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    token.start..token.end + text[token.end..].bytes().take_while(is_in_word).count()
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0.0; 256];
    for byte in bytes {
        counts[usize::from(*byte)] += 1.0;
    }
    let present = counts.into_iter().filter(|count| *count > 0.0);
    let shares = present.map(|count| count / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_has_a_keyword_and_compiles() {
        assert!(RULES.len() > 200, "{}", RULES.len());
        for (index, rule) in RULES.iter().enumerate() {
            assert!(!rule.keywords.is_empty(), "{}", pattern(index));
            assert!(!pattern(index).is_match(b""));
        }
    }
}
