//! What a sabotage does to a patched tree, and what ties a patch to a failure.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod code;
mod expectations;
mod properties;
mod relevance;

use healhost_analysis::failure::Failure;
use healhost_analysis::sabotage::{Sabotage, plan};
use healhost_ci_logs::digest::Digest;
use healhost_gate::{Base, Change, Entry, JudgeContext, Mode, Policy, Scripts};
use std::collections::BTreeMap;
use std::sync::LazyLock;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::parse("").unwrap());

/// A base, a patch, and how the check failed on that base.
struct Heal {
    files: BTreeMap<Vec<u8>, Entry>,
    paths: Vec<Vec<u8>>,
    changes: Vec<Change>,
    check: &'static str,
    failure: Failure,
}

impl Base for Heal {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        self.files.get(path).cloned()
    }
}

fn file(content: &str) -> Entry {
    Entry {
        mode: Mode::File,
        content: content.into(),
    }
}

impl Heal {
    fn new(files: &[(&str, &str)], output: &str) -> Self {
        let files = files
            .iter()
            .map(|(path, text)| ((*path).into(), file(text)));
        let files: BTreeMap<_, _> = files.collect();
        Self {
            paths: files.keys().cloned().collect(),
            files,
            changes: Vec::new(),
            check: "true",
            failure: Failure::new(output, &Digest::of(output.as_bytes(), 4000)),
        }
    }

    fn failing(mut self, test: &str) -> Self {
        self.failure.tests.push(test.to_owned());
        self
    }

    fn checked_by(self, check: &'static str) -> Self {
        Self { check, ..self }
    }

    fn patching(mut self, path: &str, content: &str) -> Self {
        self.changes.push(Change {
            path: path.into(),
            old: self.read(path.as_bytes()),
            new: Some(file(content)),
        });
        self
    }

    fn plan(&self) -> Vec<Sabotage> {
        let context = JudgeContext {
            base: self,
            scripts: &Scripts::executed_by(&[self.check], self),
            formatter: false,
        };
        plan(&POLICY, &context, &self.changes, &self.failure)
    }

    /// The text of the files that each sabotage writes, up to the first that cannot miss.
    fn texts(&self) -> Vec<String> {
        let text = |sabotage: Sabotage| {
            let contents = sabotage.files.into_iter().flat_map(|(_, it)| it.content);
            String::from_utf8(contents.collect()).unwrap()
        };
        let mut plan = self.plan();
        let sure = plan.iter().position(|sabotage| !sabotage.may_miss);
        plan.truncate(sure.map_or(plan.len(), |sure| sure + 1));
        plan.into_iter().map(text).collect()
    }
}
