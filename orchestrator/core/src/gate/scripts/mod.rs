//! The repository files that the check and build commands execute.
//!
//! Commands are read, never run: `syntax` parses shell, `walk` steps through it, `invocation` says
//! what one command starts, and `role` tells the harness from the program under test.

mod invocation;
mod make;
mod role;
mod shell;
mod syntax;
mod tree;
mod walk;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::Base;
use super::path::fold;

/// Stands for text that only running the command would reveal. No path can hold it.
const UNKNOWN: &str = "\0";

/// Files that are part of the measure because the check runs them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scripts {
    /// In folded case.
    paths: BTreeSet<String>,
}

impl Scripts {
    /// Reads shell commands that start at the repository's root. Nothing is run.
    ///
    /// The result also holds paths that the base lacks, but that would run if a patch added them.
    pub fn executed_by(commands: &[&str], base: &dyn Base) -> Scripts {
        let paths = commands
            .iter()
            .flat_map(|command| walk::scripts_of(command, base))
            .map(|path| fold(path.as_bytes()))
            .collect();
        Scripts { paths }
    }

    /// Whether `path`, in any letter case, is one of the scripts.
    pub fn contains(&self, path: &[u8]) -> bool {
        self.paths.contains(&fold(path))
    }
}
