//! The gate: what it accepts is a change to source or tests inside the work tree, and its pieces
//! add up to that change. What it refuses is explained in one printable line.
//!
//! The input is a check's command, a path, and the file's old and new content, with a line of
//! `====` between them. Empty content stands for a file that does not exist.
#![no_main]

use healhost_gate::{
    Base, Change, Entry, Hunks, JudgeContext, Mode, PathClass, Policy, Scripts, judge,
};
use std::sync::LazyLock;

const SEPARATOR: &[u8] = b"\n====\n";

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::parse("").expect("it is the default"));

/// A tree that holds at most one file.
struct Tree {
    paths: Vec<Vec<u8>>,
    entry: Option<Entry>,
}

impl Base for Tree {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        (self.entry.clone()).filter(|_| self.paths.iter().any(|own| own == path))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut rest = input;
    let [command, path, old, new] = [(); 4].map(|()| next_field(&mut rest));
    let change = Change {
        path: path.to_vec(),
        old: file(old),
        new: file(new),
    };
    let base = Tree {
        paths: change.old.iter().map(|_| path.to_vec()).collect(),
        entry: change.old.clone(),
    };
    let scripts = Scripts::executed_by(&[&String::from_utf8_lossy(command)], &base);
    for formatter in [false, true] {
        let context = JudgeContext {
            base: &base,
            scripts: &scripts,
            formatter,
        };
        check(&context, &change);
    }
});

fn next_field<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let end = (rest.windows(SEPARATOR.len())).position(|window| window == SEPARATOR);
    let (field, after) = rest.split_at(end.unwrap_or(rest.len()));
    *rest = after.get(SEPARATOR.len()..).unwrap_or_default();
    field
}

fn file(content: &[u8]) -> Option<Entry> {
    (!content.is_empty()).then(|| Entry {
        mode: Mode::File,
        content: content.to_vec(),
    })
}

fn assert_printable(text: &impl ToString) {
    let text = text.to_string();
    assert!(!text.contains(char::is_control), "{text:?}");
}

fn check(context: &JudgeContext, change: &Change) {
    let accepted = match judge(&POLICY, context, vec![change.clone()]) {
        Ok(accepted) => accepted,
        Err(rejection) => return assert_printable(&rejection),
    };
    accepted.test_changes().iter().for_each(assert_printable);
    accepted.suppressions().iter().for_each(assert_printable);
    for name in change.path.split(|byte| *byte == b'/') {
        assert!(!matches!(
            &*name.to_ascii_lowercase(),
            b"" | b"." | b".." | b".git"
        ));
    }
    let class = POLICY.classify(&change.path, context.scripts);
    assert!(matches!(class, PathClass::Source | PathClass::Test));
    assert!(!context.scripts.contains(&change.path));

    let hunks = Hunks::of(&POLICY, context, &accepted);
    let all = [hunks.tests(), hunks.others()].concat();
    assert_eq!(hunks.select(&all), accepted.changes());
    assert_eq!(hunks.select(&[]), []);
}
