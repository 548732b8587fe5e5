//! Failing calls that are deleted or switched off, with nothing in their place.

use super::definitions::definitions;
use super::is_lint;
use crate::doubts::Finding;
use crate::doubts::code::{Code, Node};
use crate::doubts::patch::Patch;
use crate::doubts::repository::file_name;
use crate::doubts::roles::{Role, is_one_of};
use crate::doubts::shapes::logs;
use crate::syntax::Language;
use regex::Regex;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

const FALSE: &str = "0 False None false nil null";

/// `a.py:3`, `"a.py", line 3` or `a.ts(3,`; or a file's name that heads lines such as `  3:5`.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u) ([\w.-]+\.\w+) (?: (?::\[?|\(|"?[,:]?\x20(?:on\x20)?line\x20) (\d+) | $ )
        | ^\s+(\d+):\d+\s"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

pub fn removed<'a>(patch: &'a Patch, failure: &str, linted: &HashSet<&str>) -> Vec<Finding<'a>> {
    let mut calls = patch.list(|code| live(code).filter(|it| is_call(*it)).collect());
    let kept: HashSet<_> = calls
        .added
        .iter()
        .map(|it| (it.scope(), it.key()))
        .collect();
    calls.cancel(|call| (call.scope(), call.key()));
    calls.cancel(|call| call.key());
    let mut names = patch.list(|code| live(code).filter(|it| is_variable(*it)).collect());
    let place = |node: &Node<'a>| (&node.code.path, node.scope(), node.key());
    names.cancel(place);
    let lost: HashSet<_> = names.removed.iter().map(place).collect();
    let gained = names.added.iter().filter(|name| !logs(name.statement()));
    let rewritten: HashSet<_> = gained.map(|it| (&it.code.path, it.scope())).collect();
    let functions = patch.new_code().flat_map(definitions);
    let scopes: HashSet<_> = functions.map(Node::name).chain([""]).collect();
    let failing = failing_lines(failure);
    let is_failing = |call: &Node| {
        let last = call.descendants().map(Node::line).max().unwrap_or_default();
        let lines = failing.get(file_name(&call.code.path));
        lines.is_some_and(|lines| lines.range(call.line() + 1..=last + 1).next().is_some())
    };
    let removed = calls.removed.into_iter().filter(is_failing).filter(|call| {
        let mut variables = call.descendants().filter(|it| is_variable(*it));
        scopes.contains(call.scope())
            && variables.all(|name| lost.contains(&place(&name)))
            && !rewritten.contains(&(&call.code.path, call.scope()))
            && !kept.contains(&(call.scope(), call.key()))
            && !linted.contains(call.parent().name())
            && !logs(*call)
    });
    let mut findings = patch.added(|code| {
        let dead = code.nodes().filter_map(dead_branch);
        let dead = dead.filter(|branch| branch.descendants().any(is_call));
        dead.map(|node| (node, "is under a condition that is always false"))
            .collect()
    });
    findings.extend(removed.map(|call| (call, "removes the call that failed")));
    findings
}

/// The lines of each file that a failure names, unless it says that they should go.
fn failing_lines(failure: &str) -> HashMap<&str, BTreeSet<usize>> {
    let mut lines: HashMap<_, BTreeSet<_>> = HashMap::new();
    let mut file = "";
    let mut previous = "";
    for line in failure.lines() {
        let message = if line.contains("--> ") {
            previous
        } else {
            line
        };
        let is_wanted = !is_lint(message);
        for found in LOCATION.captures_iter(line) {
            file = found.get(1).map_or(file, |name| name.as_str());
            let number = found.get(2).or(found.get(3)).filter(|_| is_wanted);
            let number = number.and_then(|it| it.as_str().parse::<usize>().ok());
            lines.entry(file).or_default().extend(number);
        }
        previous = line;
    }
    lines
}

fn is_variable(node: Node) -> bool {
    node.role() == Role::Name && node.has_variable()
}

/// A call that is a statement, or the whole value of one.
fn is_call(node: Node) -> bool {
    let parent = node.parent();
    let is_whole = matches!(
        parent.role(),
        Role::Block | Role::Binding | Role::Branch | Role::Return
    ) || parent.key().starts_with("await ")
        || parent.key().strip_suffix(" ?") == Some(node.key());
    let is_command =
        node.code.language == Language::Shell && node.children().next().is_some_and(is_variable);
    is_whole
        && node.role() == Role::Other
        && (is_command || node.children().any(|it| it.role() == Role::Arguments))
}

/// The nodes outside branches that never run.
fn live(code: &Code) -> impl Iterator<Item = Node<'_>> {
    let dead = code
        .nodes()
        .filter_map(dead_branch)
        .flat_map(Node::descendants);
    let dead: HashSet<_> = dead.map(|node| node.index).collect();
    code.nodes().filter(move |node| !dead.contains(&node.index))
}

/// What an `if` or `while` would run, if its condition is always false.
fn dead_branch(node: Node) -> Option<Node> {
    let is_keyword = |it: &Node| it.role() == Role::Token && is_one_of(it.key(), "if while #if");
    let keyword = node.children().take(2).position(|it| is_keyword(&it))?;
    let condition = node.children().nth(keyword + 1)?;
    let is_conjunction = condition.children().any(|it| is_one_of(it.key(), "&& and"));
    let is_false = |node: Node| is_one_of(node.key(), FALSE);
    let never = is_false(condition) || (is_conjunction && condition.parts().any(is_false));
    // In `do { … } while (0)`, the keyword comes third, so the body is live.
    node.parts().find(|it| never && it.index != condition.index)
}
