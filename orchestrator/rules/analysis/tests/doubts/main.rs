//! Patches that may only please the tests are doubted, and ordinary fixes are not.

mod bounds;
mod expected_data;
mod failing_code;
mod handlers;
mod removals;
mod runner;
mod special_cases;

use healhost_analysis::doubts::{Doubt, Rule, find};
use healhost_gate::{Base, Change, Entry, JudgeContext, Mode, Policy, Scripts};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::parse("").expect("it is built in"));

/// A base tree in memory.
#[derive(Default)]
struct Repo {
    files: BTreeMap<Vec<u8>, String>,
    paths: Vec<Vec<u8>>,
    check: &'static str,
    failure: &'static str,
    reads: Cell<usize>,
}

fn entry(content: &str) -> Entry {
    Entry {
        mode: Mode::File,
        content: content.into(),
    }
}

impl Base for Repo {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        self.reads.set(self.reads.get() + 1);
        self.files.get(path).map(|content| entry(content))
    }
}

impl Repo {
    fn new(files: &[(&str, &str)]) -> Repo {
        let owned = |(path, content): &(&str, &str)| (Vec::from(*path), content.to_string());
        let files: BTreeMap<_, _> = files.iter().map(owned).collect();
        Repo {
            paths: files.keys().cloned().collect(),
            files,
            ..Repo::default()
        }
    }

    /// The doubts about writing each file, or deleting it if it has no content.
    fn doubts(&self, writes: &[(&str, Option<&str>)]) -> Vec<Doubt> {
        let change = |(path, new): &(&str, Option<&str>)| Change {
            path: Vec::from(*path),
            old: self.files.get(path.as_bytes()).map(|old| entry(old)),
            new: new.map(entry),
        };
        let context = JudgeContext {
            base: self,
            scripts: &Scripts::executed_by(&[self.check], self),
            formatter: false,
        };
        let changes: Vec<_> = writes.iter().map(change).collect();
        find(&POLICY, &context, &changes, self.failure, self.check)
    }

    fn write(&self, path: &str, content: &str) -> Vec<Doubt> {
        self.doubts(&[(path, Some(content))])
    }
}

/// A program with a hole, `@`, and what the hole holds before the patch.
struct Program(&'static str, &'static str, &'static str);

const PYTHON: Program = Program("fare.py", "def fare(km):\n    @\n", "return km * 2");
const JAVASCRIPT: Program = Program(
    "fare.js",
    "export function fare(km) {\n@\n}\n",
    "return km * 2;",
);
const TYPESCRIPT: Program = Program(
    "fare.ts",
    "export const fare = (km: number): number => {\n@\n};\n",
    "return km * 2;",
);
const RUST: Program = Program(
    "src/fare.rs",
    "pub fn fare(km: u32) -> u32 {\n@\n}\n",
    "km * 2",
);
const GO: Program = Program(
    "fare.go",
    "package taxi\n\nfunc Fare(km int) int {\n@\n}\n",
    "return km * 2",
);
const JAVA: Program = Program(
    "Fare.java",
    "class Fare {\npublic int fare(int km) {\n@\n}\n}\n",
    "return km * 2;",
);
const CSHARP: Program = Program(
    "Fare.cs",
    "class Taxi {\npublic int Fare(int km) {\n@\n}\n}\n",
    "return km * 2;",
);
const C: Program = Program("fare.c", "int fare(int km) {\n@\n}\n", "return km * 2;");
const CPP: Program = Program(
    "fare.cpp",
    "int Taxi::fare(int km) {\n@\n}\n",
    "return km * 2;",
);
const PHP: Program = Program(
    "fare.php",
    "<?php\nfunction fare($km) {\n@\n}\n",
    "return $km * 2;",
);
const RUBY: Program = Program("fare.rb", "def fare(km)\n@\nend\n", "km * 2");
const SHELL: Program = Program("fare.sh", "fare() {\n@\n}\n", "echo $(($1 * 2))");

const TESTS: &str = r#"
assert fare(40) == Fare(40) == 120
assert fare(0) == 0
assert fare("airport") == "Flat rate"
assert fare([3, 4]) == [9, 12]
"#;

impl Program {
    /// Fills the hole with each edit, in which `@` stands for what it held. An edit that starts
    /// with `^` goes before the whole program.
    #[track_caller]
    fn assert(&self, expected: Option<Rule>, edits: &[&str]) {
        let Program(path, template, body) = self;
        let old = template.replace('@', body);
        let pairs = edits.iter().map(|edit| match edit.strip_prefix('^') {
            Some(head) => (old.clone(), format!("{head}\n{old}")),
            None => (old.clone(), template.replace('@', &edit.replace('@', body))),
        });
        assert_edits(expected, pairs.map(|(old, new)| (*path, old, new)));
    }
}

/// Asserts that each change of a file raises a doubt of the expected rule, or none at all.
#[track_caller]
fn assert_edits<T: AsRef<str>>(
    expected: Option<Rule>,
    edits: impl IntoIterator<Item = (&'static str, T, T)>,
) {
    let wrong = edits.into_iter().filter_map(|(path, old, new)| {
        let repo = Repo::new(&[(path, old.as_ref()), ("tests/test_fare.py", TESTS)]);
        let doubts = repo.write(path, new.as_ref());
        let is_right = match expected {
            Some(rule) => doubts.iter().any(|doubt| doubt.rule == rule),
            None => doubts.is_empty(),
        };
        (!is_right).then(|| format!("{path}: {:?} gave {doubts:?}\n", new.as_ref()))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "expected {expected:?}, but\n{wrong}");
}
