//! A patch cut into pieces that apply independently.

mod text;

use std::collections::HashSet;
use std::ops::Range;

use self::text::Text;
use super::change::{Change, Entry};
use super::diff::Differ;
use super::judge::{Accepted, JudgeContext};
use super::policy::{PathClass, Policy};
use super::test_edits::{Additions, TestModules, additions_to_test_file};
use crate::lfs_pointer::Pointer;

/// The pieces of an accepted patch, numbered from zero, file by file.
///
/// A piece is a run of changed lines, an added test, or a change of mode. A file that is new,
/// deleted, binary or an LFS pointer is one piece.
#[derive(Debug, Clone)]
pub struct Hunks {
    files: Vec<File>,
    /// For each piece, whether it adds to tests.
    is_test: Vec<bool>,
}

#[derive(Debug, Clone)]
struct File {
    change: Change,
    pieces: Range<usize>,
    /// `None` if the whole change is one piece. A change of mode is numbered after the text's
    /// pieces.
    text: Option<Text>,
}

/// Which of a file's changes add to tests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tests {
    All,
    Embedded,
    None,
}

impl Hunks {
    /// `policy` and `context` are those under which the patch was accepted.
    pub fn of(policy: &Policy, context: &JudgeContext, accepted: &Accepted) -> Hunks {
        let mut modules = TestModules::new(context.base, accepted.changes());
        let mut files = Vec::new();
        let mut is_test = Vec::new();
        let mut differ = Differ::default();
        // This differ sees the same files as the gate's did, so it reaches its limit at the same
        // point and classifies the edits to tests in the same way.
        let mut test_differ = Differ::default();
        for change in accepted.changes() {
            let is_test_path = policy.classify(&change.path, context.scripts) == PathClass::Test;
            let tests = if context.formatter || policy.opts_in_to_measure(&change.path) {
                Tests::None
            } else if is_test_path || modules.holds(change) {
                Tests::All
            } else {
                Tests::Embedded
            };
            let first = is_test.len();
            let text = lines_of(&change.old)
                .zip(lines_of(&change.new))
                .map(|(old, new)| {
                    let additions = match tests {
                        Tests::All => additions_to_test_file(change, old, new, &mut test_differ),
                        Tests::Embedded => {
                            Additions::to_source_file(&change.path, old, new, &mut test_differ)
                        }
                        Tests::None => Additions::default(),
                    };
                    Text::cut(old, new, &additions, &mut differ)
                });
            is_test.extend(text.iter().flat_map(|text| &text.is_test));
            let mode = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.mode);
            if text.is_none() || mode(&change.old) != mode(&change.new) {
                let replaces_content = text.is_none() && change.old.is_some();
                is_test.push(tests == Tests::All && !replaces_content);
            }
            files.push(File {
                change: change.clone(),
                pieces: first..is_test.len(),
                text,
            });
        }
        Hunks { files, is_test }
    }

    /// The pieces that only add to tests: new test files, lines inserted in a test file or among the
    /// tests of a source file, and names added to their imports. A formatter has none, nor has a
    /// path under `opt_in.measure`.
    pub fn tests(&self) -> Vec<usize> {
        self.pieces(true)
    }

    /// The pieces that [`Hunks::tests`] leaves, among them every change to an existing test.
    pub fn others(&self) -> Vec<usize> {
        self.pieces(false)
    }

    fn pieces(&self, is_test: bool) -> Vec<usize> {
        (0..self.is_test.len())
            .filter(|&piece| self.is_test[piece] == is_test)
            .collect()
    }

    /// The changes that apply only these pieces to the base. Order, repeats and unknown numbers do
    /// not matter. A test that cannot stand without new code, such as the doctest of a new function,
    /// applies only with that code, so the result may be empty.
    pub fn select(&self, pieces: &[usize]) -> Vec<Change> {
        let wanted: HashSet<usize> = pieces.iter().copied().collect();
        let changes = self.files.iter().filter_map(|file| {
            let chosen: Vec<bool> = file
                .pieces
                .clone()
                .map(|piece| wanted.contains(&piece))
                .collect();
            let mut change = chosen.contains(&true).then(|| file.change.clone())?;
            if let (Some(text), Some(old), Some(new)) = (&file.text, &change.old, &mut change.new) {
                new.content = text.apply(&old.content, &new.content, &chosen);
                if chosen.get(text.is_test.len()) != Some(&true) {
                    new.mode = old.mode;
                }
            }
            (change.old != change.new).then_some(change)
        });
        changes.collect()
    }
}

/// The entry's content, unless it is of a kind that can only be changed as a whole.
fn lines_of(entry: &Option<Entry>) -> Option<&[u8]> {
    let content = entry.as_ref()?.file()?;
    (content.is_empty() || !content.contains(&0) && Pointer::parse(content).is_none())
        .then_some(content)
}
