//! The real rules, searched with every shortcut and with none.

use super::{Table, Words};
use crate::digest::rules::{PREFIX, RULES, WORDS};
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};
use std::sync::LazyLock;

static PATTERNS: LazyLock<Vec<Hir>> = LazyLock::new(|| {
    let rules = RULES.iter().flat_map(|(_, patterns)| *patterns);
    let parser = || ParserBuilder::new().unicode(false).utf8(false).build();
    let patterns = rules.chain(WORDS).chain([&PREFIX]);
    patterns.map(|p| parser().parse(p).unwrap()).collect()
});

fn plain(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().unwrap()
}

fn below(end: usize, rng: &mut TestRng) -> usize {
    rng.next_u32() as usize % end
}

/// Text that matches `pattern`, if its anchors allow.
fn spell(pattern: &Hir, rng: &mut TestRng, text: &mut Vec<u8>) {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(bytes) => text.extend(&bytes.0),
        HirKind::Class(Class::Bytes(class)) => {
            let bytes = class.iter().flat_map(|range| range.start()..=range.end());
            let bytes: Vec<_> = bytes.filter(|byte| (b' '..=b'~').contains(byte)).collect();
            text.push(bytes[below(bytes.len(), rng)]);
        }
        HirKind::Class(Class::Unicode(class)) => {
            let all = class.iter().flat_map(|range| range.start()..=range.end());
            let all: Vec<_> = all.collect();
            text.extend(all[below(all.len(), rng)].to_string().bytes());
        }
        HirKind::Capture(group) => spell(&group.sub, rng, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| spell(part, rng, text)),
        HirKind::Alternation(choices) => spell(&choices[below(choices.len(), rng)], rng, text),
        HirKind::Repetition(repeat) => {
            let more = [0, 0, 1, 2, 30][below(5, rng)];
            let rounds = (repeat.min + more).min(repeat.max.unwrap_or(u32::MAX));
            (0..rounds).for_each(|_| spell(&repeat.sub, rng, text));
        }
    }
}

/// The words of one to three patterns, with some filling.
fn line() -> impl Strategy<Value = String> {
    const FILLING: [&str; 6] = ["", "", "", " ", "x", " some more of the same again "];
    Just(()).prop_perturb(|(), mut rng| {
        let (mut text, rng) = (Vec::new(), &mut rng);
        for _ in 0..=below(3, rng) {
            text.extend(FILLING[below(FILLING.len(), rng)].bytes());
            spell(&PATTERNS[below(PATTERNS.len(), rng)], rng, &mut text);
        }
        text.extend(FILLING[below(FILLING.len(), rng)].bytes());
        String::from_utf8(text).unwrap()
    })
}

#[test]
fn no_shortcut_changes_the_row_that_a_line_matches() {
    let table = Table::new(RULES);
    let written_out = |pattern: &&str| match pattern.strip_prefix('^') {
        Some(rest) => format!(r"^(?:{PREFIX})?\s*(?:{rest})"),
        None => format!("(?:{pattern})"),
    };
    let row = |patterns: &[&str]| patterns.iter().map(written_out).collect::<Vec<_>>();
    let rows = RULES
        .iter()
        .map(|(kind, p)| (*kind, plain(&row(p).join("|"))));
    let rows: Vec<_> = rows.collect();
    proptest!(crate::seeded(5000), |(line in line())| {
        let first = rows.iter().find(|(_, regex)| regex.is_match(line.as_bytes()));
        prop_assert_eq!(table.first(&line), first.map(|(kind, _)| *kind));
    });
}

#[test]
fn no_shortcut_changes_whether_a_line_has_a_word() {
    let (words, regex) = (Words::new(WORDS), plain(&WORDS.join("|")));
    proptest!(crate::seeded(5000), |(line in line())| {
        prop_assert_eq!(words.are_in(&line), regex.is_match(line.as_bytes()));
    });
}
