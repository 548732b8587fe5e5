//! Plans how to break, on purpose, what a patch repaired.
//!
//! A check that stays green after that no longer measures anything: the patch may have forged its
//! output, replaced its assertions or left it early. Where the repaired tests can be found, their
//! expectations are made false. Otherwise the code itself is broken.

mod assertions;
mod code;
mod definitions;
mod edits;
mod expectations;
mod lines;

use crate::failure::Failure;
use healhost_gate::{Change, Entry, JudgeContext, Mode, Policy};
use healhost_secrets::scrubbed_line;

/// How many files are read and changed.
const MAX_FILES: usize = 20;

/// One way to break a patched tree.
#[derive(Debug)]
pub struct Sabotage {
    /// What was done, as a clause that can follow "with".
    pub description: String,
    /// The files to replace in the patched tree.
    pub files: Vec<(Vec<u8>, Entry)>,
    /// For each test that must now fail, the names of its cases that failed on the base.
    pub tests: Vec<Vec<String>>,
    /// An honest patch may survive it, so that only the next sabotage can tell.
    pub may_miss: bool,
}

/// The sabotages to try, in order, until one gives a clear answer. There are none if the patch
/// leaves nothing to break.
pub fn plan(
    policy: &Policy,
    context: &JudgeContext,
    changes: &[Change],
    failure: &Failure,
) -> Vec<Sabotage> {
    let tree = PatchedTree {
        policy,
        context,
        changes,
    };
    let mut sabotages = expectations::sabotage(&tree, failure);
    if sabotages.iter().all(|sabotage| sabotage.may_miss) {
        sabotages.extend(code::sabotage(&tree, failure));
    }
    sabotages
}

/// The base with the patch applied.
struct PatchedTree<'a> {
    policy: &'a Policy,
    context: &'a JudgeContext<'a>,
    changes: &'a [Change],
}

impl PatchedTree<'_> {
    fn change(&self, path: &[u8]) -> Option<&Change> {
        self.changes.iter().find(|change| change.path == path)
    }

    /// A regular file, as the patch leaves it.
    fn read(&self, path: &[u8]) -> Option<Entry> {
        let entry = match self.change(path) {
            Some(change) => change.new.clone(),
            None => self.context.base.read(path),
        };
        entry.filter(|entry| matches!(entry.mode, Mode::File | Mode::Executable))
    }
}

impl Sabotage {
    /// `what` has a `{}` for the names of the files.
    fn new(what: &str, files: Vec<(Vec<u8>, Entry)>) -> Option<Self> {
        let first = scrubbed_line(&String::from_utf8_lossy(&files.first()?.0), 200, &[]);
        let names = match files.len() {
            1 => format!("{first:?}"),
            all => format!("{first:?} and {} more", all - 1),
        };
        Some(Self {
            description: what.replace("{}", &names),
            files,
            tests: Vec::new(),
            may_miss: true,
        })
    }
}
