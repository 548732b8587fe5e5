//! Counts the assertions that can fail.

use std::collections::HashSet;
use std::ops::Range;

use super::language::Language;
use super::tokens::{Kind, MAX_STATEMENT, Token, statement};

const CONSTANTS: &str = "True False None true false null nil undefined";
/// Words that are part of an assertion's wording, and not of what it tests.
const WORDING: &str = "self this t not is in and or to eq be equal";

/// How many assertions start among the tokens of `line`. A call from a script to one of its `tests`
/// counts as one.
pub(super) fn count(
    language: Language,
    tokens: &[Token],
    line: Range<usize>,
    tests: &HashSet<String>,
) -> usize {
    let mut at = line.start;
    let mut count = 0;
    while at < line.end {
        let before = &tokens[line.start..at];
        let rest = &tokens[at..];
        if rest[0].kind == Kind::Word && tests.contains(&*rest[0].text) {
            count += 1;
        } else if is_assertion(language, before, rest) {
            let assertion = statement(rest);
            let start = &assertion[..assertion.len().min(MAX_STATEMENT)];
            count += usize::from(!always_holds(language, before, start));
            at += assertion.len().saturating_sub(1);
        }
        at += 1;
    }
    count
}

fn is_assertion(language: Language, before: &[Token], rest: &[Token]) -> bool {
    let token = &rest[0];
    if language == Language::Script
        && before.iter().all(|token| token.is("if !"))
        && token.is("[ test grep diff cmp ok is isnt like is_deeply")
    {
        return true;
    } else if token.kind != Kind::Word {
        return false;
    }
    let word = token.text.to_lowercase();
    let is_before = |spellings| rest.get(1).is_some_and(|next| next.is(spellings));
    match receiver(before) {
        Some("t") => !token.is("Run Log Logf Helper Parallel Cleanup TempDir Setenv test"),
        Some("unittest") => token.is("main"),
        // Rust's `Result::expect` is no assertion.
        Some(_) if language == Language::Rust => false,
        _ => {
            (word.contains("assert") && word != "assertionerror")
                || ["expect_", "refute", "must_"]
                    .iter()
                    .any(|start| word.starts_with(start))
                || token.is("expect is_expected should raises warns fail REQUIRE CHECK")
                || (token.is("require") && is_before("."))
        }
    }
}

/// The name before a dot that ends these tokens.
fn receiver<'t>(before: &'t [Token]) -> Option<&'t str> {
    match before {
        [.., name, dot] if dot.is(".") => Some(&name.text),
        [dot] if dot.is(".") => Some(""),
        _ => None,
    }
}

fn always_holds(language: Language, before: &[Token], assertion: &[Token]) -> bool {
    let is_true = |token: &Token| token.is("True true 1 :");
    let is_or = |token: &Token| token.is("or |");
    let code: Vec<&Token> = (assertion.iter().filter(|t| t.kind != Kind::Comment)).collect();
    let is_excused = match code[..] {
        [.., or, last] if is_or(or) && is_true(last) => true,
        [.., or, last, close] if is_or(or) && is_true(last) && close.is(")") => true,
        [_, first, or, ..] if is_true(first) && is_or(or) => true,
        // A tuple is true, whatever it holds.
        [assert, open, ..] if language == Language::Python && assert.is("assert") => {
            let has_comma = open.commas > 0 && open.is("(");
            has_comma && open.span + 2 == assertion.len()
        }
        // Jest's `expect` without a matcher.
        [expect, open, ..] if language == Language::JavaScript && expect.is("expect") => {
            open.span + 2 == assertion.len()
        }
        _ => false,
    };
    // A mock's `assert_called` and Go's `t.Fatal` test something other than their arguments.
    let tests_its_arguments = receiver(before).is_none_or(|name| name == "self")
        && !assertion[0].is("fail should is_expected grep diff cmp test [");
    is_excused || (tests_its_arguments && compares_nothing(&code))
}

/// Whether it holds only constants, or the same thing twice.
fn compares_nothing(assertion: &[&Token]) -> bool {
    let mut operands = Vec::new();
    let mut has_name = false;
    let mut depth = 0_usize;
    let is_call = assertion.get(1).is_some_and(|next| next.is("( ."));
    for pair in assertion.windows(2) {
        let [previous, token] = [pair[0], pair[1]];
        depth += usize::from(token.is("("));
        depth = depth.saturating_sub(usize::from(token.is(")")));
        let is_matcher = is_call && depth == 0 && previous.is(".");
        if token.is_operand() && !token.is(WORDING) && !is_matcher {
            has_name |= match token.kind {
                Kind::String => token.text.contains(['$', '{']),
                _ => !token.is(CONSTANTS) && !token.text.starts_with(|c: char| c.is_numeric()),
            };
            operands.push(token);
        } else if token.is("+ - * / % < >") {
            operands.push(token);
        }
    }
    let (left, right) = operands.split_at(operands.len() / 2);
    !operands.is_empty() && (!has_name || left == right)
}
