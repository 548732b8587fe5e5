//! Patterns, each with a meaning, and the search for the first that a line matches.

mod sieve;

use super::rules::PREFIX;
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use sieve::Sieve;

/// Most matches start within this many bytes before a sieve's hit. To look there first saves time,
/// and changes no answer.
const NEAR: usize = 20;

/// Patterns of which any will do.
pub(super) struct Words {
    sieve: Sieve,
    regex: Regex,
}

impl Words {
    pub fn new(patterns: &[&str]) -> Self {
        let any = either(patterns);
        let (sieve, regex) = (Sieve::new(&any), compile(&[any]));
        Self { sieve, regex }
    }

    pub fn are_in(&self, line: &str) -> bool {
        self.sieve.first_hit(line.as_bytes()).is_some_and(|hit| {
            let near = hit.saturating_sub(NEAR)..line.len().min(hit + NEAR);
            near.start > 0 && self.regex.is_match(Input::new(line).range(near))
                || self.regex.is_match(line)
        })
    }
}

/// A `^` at the start of a pattern lets a prefix and an indent pass, and a `\A` does not.
///
/// Those patterns are kept apart from the others. Their search ends within a few bytes, and one
/// automaton for both sorts would need a state for each pair of their states.
pub(super) struct Table<T> {
    at_start: Rows,
    anywhere: Rows,
    /// For the patterns that can match anywhere.
    sieve: Sieve,
    meanings: Vec<T>,
}

impl<T: Copy> Table<T> {
    pub fn new(rows: &[(T, &[&str])]) -> Self {
        let (mut at_start, mut anywhere, mut unanchored) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (_, patterns)) in rows.iter().enumerate() {
            let (mut indented, mut starts, mut others) = (Vec::new(), Vec::new(), Vec::new());
            for pattern in *patterns {
                match (pattern.strip_prefix('^'), pattern.strip_prefix(r"\A")) {
                    (Some(rest), _) => indented.push(rest),
                    (_, Some(rest)) => starts.push(rest),
                    _ => others.push(*pattern),
                }
            }
            if !indented.is_empty() {
                at_start.push((row, format!(r"(?:{PREFIX})?\s*{}", either(&indented))));
            }
            if !starts.is_empty() {
                at_start.push((row, either(&starts)));
            }
            if !others.is_empty() {
                anywhere.push((row, format!("(?s:.*?){}", either(&others))));
                unanchored.extend(others);
            }
        }
        Self {
            sieve: Sieve::new(&either(&unanchored)),
            at_start: Rows::new(at_start),
            anywhere: Rows::new(anywhere),
            meanings: rows.iter().map(|(meaning, _)| *meaning).collect(),
        }
    }

    /// The meaning of the first row that matches.
    pub fn first(&self, line: &str) -> Option<T> {
        let line = line.as_bytes();
        let hit = self.sieve.first_hit(line);
        // Most hits are a test's pass at the end of a line, and nothing can beat the first row.
        let ending = hit.filter(|hit| *hit > NEAR && line.len() - hit < NEAR);
        if ending.is_some_and(|hit| self.anywhere.first(line, hit - NEAR) == Some(0)) {
            return self.meanings.first().copied();
        }
        let at_start = self.at_start.first(line, 0);
        let anywhere =
            (hit.filter(|_| at_start != Some(0))).and_then(|_| self.anywhere.first(line, 0));
        let row = at_start.into_iter().chain(anywhere).min()?;
        self.meanings.get(row).copied()
    }
}

/// Some of a table's patterns, in its order, each with the number of its row.
struct Rows {
    patterns: Regex,
    numbers: Vec<usize>,
}

impl Rows {
    fn new(rows: Vec<(usize, String)>) -> Self {
        let (numbers, patterns): (_, Vec<_>) = rows.into_iter().unzip();
        let patterns = compile(&patterns);
        Self { patterns, numbers }
    }

    /// Of the matches that start at one place, a regex prefers that of its earliest pattern.
    fn first(&self, line: &[u8], start: usize) -> Option<usize> {
        let input = Input::new(line).range(start..).anchored(Anchored::Yes);
        let found = self.patterns.search_half(&input)?;
        self.numbers.get(found.pattern().as_usize()).copied()
    }
}

fn compile(patterns: &[String]) -> Regex {
    let config = Regex::config()
        .utf8_empty(false)
        .auto_prefilter(false)
        .which_captures(WhichCaptures::Implicit)
        .hybrid_cache_capacity(6 << 20);
    let regex = Regex::builder()
        .configure(config)
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .build_many(patterns);
    regex.expect("the patterns are fixed")
}

fn either(patterns: &[&str]) -> String {
    format!("(?:(?:{}))", patterns.join(")|(?:"))
}

#[cfg(test)]
mod tests;
