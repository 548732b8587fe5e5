//! The repository files that the check and build commands execute.
//!
//! Commands are read, never run: `walk` steps through a parsed script, `invocation` says
//! what one command starts, and `role` tells the harness from the program under test.

mod invocation;
mod make;
mod role;
mod shell;
mod tree;
mod walk;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::Base;
use super::path::fold;

/// Stands for text that only running the command would reveal. No path can hold it.
const UNKNOWN: &str = "\0";

/// Files that are part of the measure because the check runs them, or compares against them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scripts {
    /// In folded case.
    paths: BTreeSet<String>,
    #[serde(default)]
    recordings: BTreeSet<Vec<String>>,
}

impl Scripts {
    /// Reads shell commands that start at the repository's root. Nothing is run.
    ///
    /// The result also holds paths that the base lacks, but that would run if a patch added them.
    pub fn executed_by(commands: &[&str], base: &dyn Base) -> Scripts {
        let mut scripts = Scripts::default();
        for command in commands {
            let (paths, recordings) = walk::scripts_of(command, base);
            let paths = paths.iter().map(|path| fold(path.as_bytes()));
            scripts.paths.extend(paths);
            scripts.recordings.extend(recordings);
        }
        scripts
    }

    /// For each file that a detector compares against: any symlinks that lead to it, then itself.
    pub fn recordings(&self) -> impl Iterator<Item = &[String]> {
        self.recordings.iter().map(Vec::as_slice)
    }

    /// Whether `path`, in any letter case, is a recording or a symlink on the way to one.
    pub fn is_recording(&self, path: &[u8]) -> bool {
        let mut steps = self.recordings.iter().flatten();
        steps.any(|step| fold(step.as_bytes()) == fold(path))
    }

    /// Whether `path`, in any letter case, is one of the scripts.
    pub fn contains(&self, path: &[u8]) -> bool {
        self.paths.contains(&fold(path))
    }
}
