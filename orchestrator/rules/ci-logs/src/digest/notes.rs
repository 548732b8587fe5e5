//! Go prints what a test logs and why it fails alike, and with `-v` before its verdict.

use super::signal::Kind;
use std::collections::VecDeque;

/// How many notes wait for a verdict, and the most bytes of each and of its test's name.
const MOST: usize = 256;
const LONGEST: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Notes {
    /// The test whose output is being printed.
    speaker: String,
    pub has_failed: bool,
    waiting: VecDeque<Note>,
}

#[derive(Debug)]
pub(super) struct Note {
    test: String,
    pub number: u64,
    pub text: String,
}

impl Notes {
    /// Returns the earlier notes that this line shows to be the causes of a failure.
    pub fn read(&mut self, line: &str, kind: Kind, number: u64) -> Vec<Note> {
        let line = line[..line.floor_char_boundary(LONGEST)].trim_start();
        if kind == Kind::Note {
            if self.waiting.len() == MOST {
                self.waiting.pop_front();
            }
            let (test, text) = (self.speaker.clone(), line.to_owned());
            self.waiting.push_back(Note { test, number, text });
        }
        let Some(turn) = (line.strip_prefix("=== ")).or_else(|| line.strip_prefix("--- ")) else {
            return Vec::new();
        };
        let mut words = turn.split_ascii_whitespace();
        self.has_failed = words.next() == Some("FAIL:");
        (words.next().unwrap_or_default()).clone_into(&mut self.speaker);
        if !self.has_failed {
            return Vec::new();
        }
        let notes = std::mem::take(&mut self.waiting).into_iter();
        let causes: VecDeque<_>;
        (causes, self.waiting) = notes.partition(|note| note.test == self.speaker);
        causes.into()
    }
}
