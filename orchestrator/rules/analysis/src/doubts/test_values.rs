//! Where the tests use each literal and each name.
//!
//! Tests are read as text, since their values also stand in doctests, data files and the red
//! run's output, which no grammar covers.

use super::command::inline_code;
use super::literal;
use super::repository::{Repository, is_code};
use crate::syntax::Language;
use regex::Regex;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

/// Two values belong to one assertion if they are at most this many lines apart.
const NEAR: usize = 3;
/// The most lines that are kept for one value.
const MAX_LINES: usize = 500;

/// A quoted string, a number, a name or a parenthesis.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x) "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*`
        | [0-9][[:word:]]*(?:\.[0-9][[:word:]]*)? | [[:word:]]+ | [()]"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

#[derive(Default)]
pub struct TestValues<'a> {
    /// Lines are counted through all the files.
    literals: HashMap<String, Vec<usize>>,
    names: HashMap<&'a str, Vec<usize>>,
    /// A function, and a literal that it is called with.
    arguments: HashSet<(&'a str, String)>,
    line: usize,
}

impl<'a> TestValues<'a> {
    pub fn read(repository: &'a Repository) -> Self {
        let mut values = Self::default();
        for file in repository.tests() {
            let content = file.text.as_bytes();
            let has_bare_words = !is_code(&file.path, content)
                || Language::of(&file.path, content) == Some(Language::Shell);
            values.add(file.text.lines(), has_bare_words);
        }
        values.add(inline_code(repository.check), false);
        // The failure's other lines are full of chance numbers.
        let lines = repository.failure.lines();
        values.add(lines.filter(|line| line.contains("ssert")), false);
        values
    }

    fn add(&mut self, lines: impl Iterator<Item = &'a str>, has_bare_words: bool) {
        self.line += NEAR;
        let mut calls = Vec::new();
        for line in lines {
            self.line += 1;
            let mut name = "";
            for token in TOKEN.find_iter(line) {
                let text = token.as_str();
                let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
                // A key of a record, as in `{"key": …}` or `row["key"]`, is no input or answer.
                let is_field = text.starts_with(['"', '\''])
                    && (line[token.end()..].starts_with(':')
                        || (!name.is_empty()
                            && line[..token.start()]
                                .strip_suffix('[')
                                .is_some_and(|before| before.ends_with(name))));
                match text {
                    "(" => calls.push(name),
                    ")" => drop(calls.pop()),
                    _ if is_field || (is_name && !has_bare_words) => {}
                    _ => {
                        let value = literal::value(text);
                        if let Some(function) = calls.last() {
                            self.arguments.insert((function, value.clone()));
                        }
                        note(self.literals.entry(value).or_default(), self.line);
                    }
                }
                name = if is_name { text } else { "" };
                if is_name {
                    note(self.names.entry(text).or_default(), self.line);
                }
            }
        }
    }

    pub fn holds(&self, value: &str) -> bool {
        self.literals.contains_key(value)
    }

    pub fn passes(&self, value: &str, function: &str) -> bool {
        !function.is_empty() && self.arguments.contains(&(function, value.to_owned()))
    }

    /// Whether one assertion holds both values.
    pub fn pairs(&self, one: &str, other: &str) -> bool {
        are_near(self.literals.get(one), self.literals.get(other))
    }

    /// Whether one assertion holds the value and names the function.
    pub fn ties(&self, value: &str, function: &str) -> bool {
        are_near(self.literals.get(value), self.names.get(function))
    }
}

fn note(lines: &mut Vec<usize>, line: usize) {
    if lines.len() < MAX_LINES && lines.last() != Some(&line) {
        lines.push(line);
    }
}

fn are_near(these: Option<&Vec<usize>>, those: Option<&Vec<usize>>) -> bool {
    these.zip(those).is_some_and(|(these, those)| {
        these.iter().any(|line| {
            let first = those.partition_point(|other| other + NEAR < *line);
            those.get(first).is_some_and(|other| *other <= line + NEAR)
        })
    })
}
