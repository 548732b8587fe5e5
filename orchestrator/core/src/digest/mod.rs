//! The lines that explain a log's failure.

use crate::results::Results;

/// Reads a log as it comes, in bounded memory.
#[derive(Debug)]
pub struct Digester {}

impl Digester {
    pub fn new(_max_chars: usize) -> Self {
        Self {}
    }

    pub fn push(&mut self, _bytes: &[u8]) {}

    pub fn finish(self) -> Digest {
        Digest::default()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Digest {
    pub text: String,
    pub failed_step: Option<String>,
    pub tests: Results,
    pub suspect_files: Vec<String>,
    pub class: Class,
    pub fingerprint: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Unknown,
}

impl Class {
    pub fn name(self) -> &'static str {
        "unknown"
    }
}

impl Digest {
    /// A clause with the cause and the line that shows it, if that is surely not in the code.
    pub fn environment_cause(&self) -> Option<String> {
        None
    }

    /// False only if both say how they failed, and nothing of that is the same.
    pub fn could_be_same_failure(&self, _other: &Self) -> bool {
        true
    }
}
