//! Which tests ran and how they fared, from a runner's output or its JUnit report.

use serde::{Deserialize, Serialize};

/// Reads a log's lines, in bounded memory.
#[derive(Debug, Default)]
pub struct Reader {}

impl Reader {
    /// `line` has no colour, timestamp or line break.
    pub fn line(&mut self, _line: &str) {}

    pub fn finish(self) -> Results {
        Results::default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Results {}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

/// What a green run shows of the tests of a red one. Each holds a clause for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Comparison {
    Kept(String),
    /// The red run told of no tests.
    ExitCodeAlone,
    Unsure(String),
    Lost(String),
}

impl Results {
    /// The names of the tests that failed, sorted.
    pub fn failed(&self) -> Vec<&str> {
        Vec::new()
    }

    pub fn counts(&self) -> Option<Counts> {
        None
    }

    /// Takes in one JUnit report.
    pub fn add_junit(&mut self, _xml: &[u8]) -> Result<(), String> {
        Ok(())
    }

    pub fn compare_with_base(&self, _base: &Self) -> Comparison {
        Comparison::ExitCodeAlone
    }
}
