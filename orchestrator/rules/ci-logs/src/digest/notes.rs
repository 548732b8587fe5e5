//! Holds a Go test's output until its result is known.
//!
//! Go prints a test's log lines and its failures in the same form, and with `-v` it prints them
//! before the result.

use super::signal::Kind;
use std::collections::VecDeque;

const MAX_NOTES: usize = 256;
const MAX_NOTE_BYTES: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Notes {
    /// The test whose output is being printed.
    current_test: String,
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
        let line = line[..line.floor_char_boundary(MAX_NOTE_BYTES)].trim_start();
        if kind == Kind::Note {
            if self.waiting.len() == MAX_NOTES {
                self.waiting.pop_front();
            }
            self.waiting.push_back(Note {
                test: self.current_test.clone(),
                number,
                text: line.to_owned(),
            });
        }
        let Some(header) = (line.strip_prefix("=== ")).or_else(|| line.strip_prefix("--- ")) else {
            return Vec::new();
        };
        let mut words = header.split_ascii_whitespace();
        self.has_failed = words.next() == Some("FAIL:");
        (words.next().unwrap_or_default()).clone_into(&mut self.current_test);
        if !self.has_failed {
            return Vec::new();
        }
        let notes = std::mem::take(&mut self.waiting).into_iter();
        let causes: VecDeque<_>;
        (causes, self.waiting) = notes.partition(|note| note.test == self.current_test);
        causes.into()
    }
}
