//! The lines that explain a log's failure.
//!
//! ```text
//! bytes → lines, wrapping → steps, signal ┬→ store → score → render, suspects
//!                                         └→ evidence: class, environment, statements → identity
//! ```
//!
//! Only `render` knows the budget, so nothing but the text depends on it.

mod class;
mod clean;
mod environment;
mod evidence;
mod gist;
mod identity;
mod lines;
mod notes;
mod passing;
mod render;
mod rules;
mod score;
mod signal;
mod state;
mod statements;
mod steps;
mod store;
mod suspects;
mod table;
mod toolchains;
mod wrapping;

pub use class::{Class, Environment};
pub use gist::gist;
pub use identity::share_a_test;
pub use passing::without_passing_tests;
pub use suspects::within_checkout;

use crate::results::Results;
use encoding_rs_io::DecodeReaderBytes;
use identity::Identity;
use lines::Splitter;
use state::LogState;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use wrapping::{Headers, Unwrapper};

/// The most bytes that are worked on at once, so that a caller's chunk is never copied whole.
const CHUNK_BYTES: usize = 64 << 10;

/// Reads a log as it comes, in bounded memory.
#[derive(Debug)]
pub struct Digester {
    headers: Headers,
    splitter: Splitter,
    unwrapper: Unwrapper,
    state: LogState,
}

impl Digester {
    pub fn new(max_chars: usize) -> Self {
        Self {
            headers: Headers::default(),
            splitter: Splitter::default(),
            unwrapper: Unwrapper::default(),
            state: LogState::new(max_chars),
        }
    }

    /// Also removes these secrets, whatever their shape, before a line is shortened.
    #[must_use]
    pub fn hiding(mut self, secrets: &[String]) -> Self {
        self.splitter.secrets = secrets.to_vec();
        self.state.store.secrets = secrets.to_vec();
        self
    }

    /// Adds the next piece of a UTF-8 log. A piece may end anywhere.
    pub fn push(&mut self, bytes: &[u8]) {
        let mut take = |line: &str| self.unwrapper.line(line, &mut self.state);
        for chunk in bytes.chunks(CHUNK_BYTES) {
            (self.headers).push(chunk, &mut |bytes| self.splitter.push(bytes, &mut take));
        }
    }

    pub fn finish(mut self) -> Digest {
        let mut take = |line: &str| self.unwrapper.line(line, &mut self.state);
        (self.headers).finish(&mut |bytes| self.splitter.push(bytes, &mut take));
        self.splitter.finish(&mut take);
        self.unwrapper.finish(&mut self.state);
        self.state.finish(&self.splitter.secrets)
    }

    /// Digests a whole log. It is UTF-8, unless it starts with a UTF-16 byte order mark.
    pub fn read_to_end(mut self, log: impl Read) -> io::Result<Digest> {
        io::copy(&mut DecodeReaderBytes::new(log), &mut self)?;
        Ok(self.finish())
    }
}

impl Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Digest {
    pub text: String,
    pub failed_step: Option<String>,
    /// The names in it are not scrubbed, so that they compare with those of another run.
    pub tests: Results,
    pub suspect_files: Vec<String>,
    pub class: Class,
    /// The class that its lines point to, even if tests failed too.
    pub class_of_lines: Class,
    pub fingerprint: String,
    /// The version of each toolchain that the job set up, by name.
    pub toolchains: BTreeMap<String, String>,
    /// The line that shows a fault of the environment.
    fault: Option<String>,
    identity: Identity,
    other_failures: Vec<Identity>,
}

impl Digest {
    /// The digest of a log that is already in memory.
    pub fn of(log: &[u8], max_chars: usize) -> Self {
        let digest = Digester::new(max_chars).read_to_end(log);
        digest.expect("a slice can always be read")
    }

    /// If the environment and not the code is surely at fault: why, and the line that shows it.
    pub fn environment_cause(&self) -> Option<String> {
        let (kind, line) = self.class.environment().zip(self.fault.as_ref())?;
        Some(format!("{}: {line}", kind.clause()))
    }

    /// False only if both logs name failed tests or causes, and they have none in common.
    pub fn could_be_same_failure(&self, other: &Self) -> bool {
        let ours = self.tests.failed();
        let theirs = other.tests.failed();
        let tests = (!ours.is_empty() && !theirs.is_empty()).then(|| share_a_test(&ours, &theirs));
        let causes = self.identity.shares_a_cause(&other.identity);
        let matches_another_step = |one: &Self, other: &Self| {
            (one.other_failures.iter())
                .any(|step| step.shares_a_cause(&other.identity) == Some(true))
        };
        self.fingerprint == other.fingerprint
            || matches_another_step(self, other)
            || matches_another_step(other, self)
            || (tests, causes) == (None, None)
            || tests == Some(true)
            || causes == Some(true)
    }
}
