//! The repository files that the check and build commands execute.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::Base;
use super::path::fold;

/// Files that are part of the measure because the check runs them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scripts {
    /// In folded case.
    paths: BTreeSet<String>,
}

impl Scripts {
    /// Reads shell commands that start at the repository's root. Nothing is run.
    pub fn executed_by(commands: &[&str], base: &dyn Base) -> Scripts {
        let programs = commands.iter().filter_map(|c| c.split_whitespace().next());
        let paths = programs
            .filter_map(|program| program.strip_prefix("./"))
            .filter(|path| base.read(path.as_bytes()).is_some())
            .map(|path| fold(path.as_bytes()))
            .collect();
        Scripts { paths }
    }

    /// Whether `path`, in any letter case, is one of the scripts.
    pub fn contains(&self, path: &[u8]) -> bool {
        self.paths.contains(&fold(path))
    }
}
