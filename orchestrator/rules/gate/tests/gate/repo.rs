//! A base tree in memory, and a short way to put changes to it before the gate.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use healhost_gate::{
    Accepted, Base, Change, Entry, Hunks, JudgeContext, Mode, Policy, Rejection, Scripts, judge,
};

pub static DEFAULT: LazyLock<Policy> = LazyLock::new(|| policy(""));

pub fn policy(source: &str) -> Policy {
    Policy::parse(source).expect("the policy is valid")
}

pub fn entry(mode: Mode, content: impl AsRef<[u8]>) -> Entry {
    let content = content.as_ref().to_vec();
    Entry { mode, content }
}

pub struct Repo {
    entries: BTreeMap<Vec<u8>, Entry>,
    paths: Vec<Vec<u8>>,
    pub policy: Policy,
    pub check: &'static str,
    pub formatter: bool,
}

impl Base for Repo {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        self.entries.get(path).cloned()
    }
}

impl Repo {
    pub fn new(files: &[(&str, &str)]) -> Repo {
        let empty = Repo {
            entries: BTreeMap::new(),
            paths: Vec::new(),
            policy: DEFAULT.clone(),
            check: "pytest",
            formatter: false,
        };
        files.iter().fold(empty, |repo, (path, content)| {
            repo.with(path, Mode::File, content)
        })
    }

    pub fn with(mut self, path: &str, mode: Mode, content: &str) -> Repo {
        self.entries.insert(path.into(), entry(mode, content));
        self.paths = self.entries.keys().cloned().collect();
        self
    }

    pub fn under(mut self, source: &str) -> Repo {
        self.policy = policy(source);
        self
    }

    pub fn change(&self, path: impl AsRef<[u8]>, new: Option<Entry>) -> Change {
        let path = path.as_ref().to_vec();
        let old = self.read(&path);
        Change { path, old, new }
    }

    pub fn write(&self, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Change {
        self.change(path, Some(entry(Mode::File, content)))
    }

    fn in_context<T>(&self, action: impl FnOnce(&JudgeContext) -> T) -> T {
        action(&JudgeContext {
            base: self,
            scripts: &Scripts::executed_by(&[self.check], self),
            formatter: self.formatter,
        })
    }

    pub fn judge(&self, changes: Vec<Change>) -> Result<Accepted, Rejection> {
        self.in_context(|context| judge(&self.policy, context, changes))
    }

    pub fn hunks(&self, changes: Vec<Change>) -> Hunks {
        let accepted = self.judge(changes).expect("the changes are accepted");
        self.in_context(|context| Hunks::of(&self.policy, context, &accepted))
    }

    /// The rule that the changes break, or "reviewed" if they change a test, or "accepted".
    pub fn verdict(&self, changes: impl Into<Vec<Change>>) -> &'static str {
        match self.judge(changes.into()) {
            Err(rejection) => rejection.rule(),
            Ok(accepted) if accepted.test_changes().is_empty() => "accepted",
            Ok(_) => "reviewed",
        }
    }

    pub fn message(&self, change: Change) -> String {
        let result = self.judge(vec![change]);
        result.expect_err("the change is refused").to_string()
    }

    /// Asserts the verdict on writing to each of some whitespace-separated paths.
    #[track_caller]
    pub fn assert_writes(&self, paths: &str, expected: &str) {
        for path in paths.split_whitespace() {
            assert_eq!(self.verdict([self.write(path, "x\n")]), expected, "{path}");
        }
    }
}
