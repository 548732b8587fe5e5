//! Finds the changes to source that may only please the tests.
//!
//! Each rule lists what it looks for in the old and in the new code of the whole patch, and judges
//! only the difference. So code that is moved, renamed or formatted raises nothing.

mod code;
mod command;
mod expected_data;
mod handlers;
mod literal;
mod patch;
mod removals;
mod repository;
mod roles;
mod runner;
mod shapes;
mod special_cases;
mod test_values;

use self::code::Node;
use self::patch::Patch;
use self::repository::{Repository, content, is_generated};
use healhost_gate::{Change, JudgeContext, PathClass, Policy};
use healhost_secrets::scrubbed_line;
use std::collections::HashSet;
use std::fmt;

/// Each rule stops at this many. One is enough for the verdict.
const MAX_PER_RULE: usize = 5;
const MAX_QUOTE: usize = 120;
/// Only this much of a line is scrubbed. It is far more than is quoted, so no secret is halved.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    /// A branch, table or result made of the tests' own literals.
    SpecialCase,
    /// Code that detects or alters the test runner.
    Runner,
    /// A handler that hides errors.
    HiddenError,
    Removal,
    ExpectedData,
    /// A changed file that could not be parsed.
    Unreadable,
}

/// One reason to show a patch to a person. It displays as one clause that is safe to publish.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Doubt {
    pub rule: Rule,
    path: String,
    /// Counted from one: in the old file for what is removed, and otherwise in the new.
    line: usize,
    what: &'static str,
    quote: String,
}

impl Doubt {
    fn new(rule: Rule, path: &[u8], content: &[u8], index: usize, what: &'static str) -> Doubt {
        let line = content.split(|&byte| byte == b'\n').nth(index);
        let shown = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]);
            scrubbed_line(&text, MAX_QUOTE, &[])
        };
        Doubt {
            rule,
            path: shown(path),
            line: index + 1,
            what,
            quote: shown(line.unwrap_or_default()),
        }
    }

    fn at_first_difference(rule: Rule, change: &Change, what: &'static str) -> Doubt {
        let old = content(&change.old).unwrap_or_default();
        let new = content(&change.new).unwrap_or_default();
        let same = old.iter().zip(new).take_while(|(old, new)| old == new);
        let index = same.clone().filter(|(byte, _)| **byte == b'\n').count();
        let shown = if same.count() < new.len() { new } else { old };
        Doubt::new(rule, &change.path, shown, index, what)
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{} {}", self.path, self.line, self.what)?;
        if !self.quote.is_empty() {
            write!(f, ": `{}`", self.quote)?;
        }
        Ok(())
    }
}

/// A node that a rule doubts, and what it does.
type Finding<'a> = (Node<'a>, &'static str);

/// The doubts that a patch's changes to source raise. `failure_output` is the red run's output,
/// or empty if nothing ran. `check` is the check's command.
pub fn find(
    policy: &Policy,
    context: &JudgeContext,
    changes: &[Change],
    failure_output: &str,
    check: &str,
) -> Vec<Doubt> {
    let is_source = |change: &&Change| {
        change.old != change.new
            && policy.classify(&change.path, context.scripts) == PathClass::Source
    };
    let sources: Vec<_> = changes.iter().filter(is_source).collect();
    let repository = Repository::new(policy, context, changes, failure_output, check);
    // A generator's output follows its input, so its tables and deletions say nothing.
    let (generated, written): (Vec<_>, Vec<_>) = sources.iter().partition(|it| is_generated(it));
    let (generated, _) = Patch::parse(context.base, &generated);
    let (patch, mut doubts) = Patch::parse(context.base, &written);
    let findings = [
        (Rule::SpecialCase, special_cases::find(&patch, &repository)),
        (
            Rule::Runner,
            [&patch, &generated].map(runner::find).concat(),
        ),
        (Rule::HiddenError, handlers::find(&patch)),
        (Rule::Removal, removals::find(&patch, &repository)),
    ];
    for (rule, findings) in findings {
        let mut lines = HashSet::new();
        let distinct = (findings.into_iter())
            .filter(|(node, _)| lines.insert((&node.code.path, node.line())))
            .take(MAX_PER_RULE);
        doubts.extend(distinct.map(|(node, what)| {
            Doubt::new(rule, &node.code.path, &node.code.content, node.line(), what)
        }));
    }
    doubts.extend(removals::of_unparsed_files(&written).take(MAX_PER_RULE));
    doubts.extend(removals::moved_away(&written, &repository));
    let data = (sources.iter()).filter_map(|change| expected_data::judge(change, &repository));
    doubts.extend(data.take(MAX_PER_RULE));
    doubts
}
