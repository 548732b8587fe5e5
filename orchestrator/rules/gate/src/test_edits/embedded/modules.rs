//! The files that `#[cfg(test)] mod name;` makes into test files.

use std::collections::HashMap;

use super::file::Source;
use super::rust::{self, Module};
use crate::change::{Base, Change, holds};
use crate::path::{directories, split_name};
use crate::patterns::text;
use crate::test_edits::language::Language;

/// For each file that was read, the test files and directories that it declares.
type Declared = HashMap<Vec<u8>, Vec<Vec<u8>>>;

/// Whether a Rust module above `path` declares it for tests only. `read` gives the content of
/// another file of the tree, if there is one.
pub fn is_test_module(path: &[u8], read: impl FnMut(&[u8]) -> Option<Vec<u8>>) -> bool {
    is_declared(path, &mut Declared::new(), read)
}

/// Answers for a whole patch, and reads each module once.
pub(crate) struct TestModules<'a> {
    base: &'a dyn Base,
    changes: &'a [Change],
    before: Declared,
    after: Declared,
}

impl<'a> TestModules<'a> {
    pub fn new(base: &'a dyn Base, changes: &'a [Change]) -> TestModules<'a> {
        let (before, after) = Default::default();
        TestModules {
            base,
            changes,
            before,
            after,
        }
    }

    /// The base decides for a file that it has, and the patched tree for a new one.
    pub fn holds(&mut self, change: &Change) -> bool {
        let (declared, changes) = match change.old {
            Some(_) => (&mut self.before, &[][..]),
            None => (&mut self.after, self.changes),
        };
        is_declared(&change.path, declared, |path| {
            let entry = match changes.iter().find(|change| change.path == path) {
                Some(change) => change.new.clone(),
                None if holds(self.base.paths(), path) => self.base.read(path),
                None => None,
            };
            Some(entry?.file()?.to_vec())
        })
    }
}

fn is_declared(
    path: &[u8],
    declared: &mut Declared,
    mut read: impl FnMut(&[u8]) -> Option<Vec<u8>>,
) -> bool {
    let names = |name: &Vec<u8>| name == path || (name.ends_with(b"/") && path.starts_with(name));
    path.ends_with(b".rs")
        && directories(path).any(|directory| {
            let inside =
                ["mod.rs", "lib.rs", "main.rs"].map(|name| [directory, name.as_bytes()].concat());
            let beside = directory
                .strip_suffix(b"/")
                .map(|stem| [stem, b".rs"].concat());
            inside.into_iter().chain(beside).any(|parent| {
                let modules = declared.entry(parent).or_insert_with_key(|parent| {
                    declarations(parent, directory, &read(parent).unwrap_or_default())
                });
                modules.iter().any(names)
            })
        })
}

/// `directory` is where the modules of `parent` live.
fn declarations(parent: &[u8], directory: &[u8], content: &[u8]) -> Vec<Vec<u8>> {
    /// Bounds memory, since each repeats the directory's name.
    const MAX_MODULES: usize = 1024;
    let text = text(content);
    let modules = rust::scan(&Source::new(Language::Rust, &text)).modules;
    let paths = modules
        .iter()
        .take(MAX_MODULES)
        .flat_map(|module| match module {
            Module::Named(name) => {
                let path = |end: &[u8]| [directory, name.as_bytes(), end].concat();
                vec![path(b".rs"), path(b"/")]
            }
            Module::At(path) => vec![
                [
                    split_name(parent).0,
                    path.trim_start_matches("./").as_bytes(),
                ]
                .concat(),
            ],
        });
    paths.collect()
}
