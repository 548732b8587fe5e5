//! Definitions that are deleted together with their syntax error.

use super::definitions::{definitions, provided_names};
use crate::doubts::Finding;
use crate::doubts::code::{Code, Node};
use crate::doubts::patch::Patch;
use regex::bytes::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

/// The start of a line that defines something, up to its name.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^\s*(?:
          (?:[\w()]+\s+){0,4}? (?:def|class|fn|func|function\*?|struct)\s+ (?:\([^)]*\)\s*|self\.)? (\w+)
        | export\s+(?:const|let)\s+(\w+)
        | (?:public|protected)\s[^=(]*?(\w+)\s*\( )";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// The names that a file with syntax errors seems to define, whether or not they parsed.
fn headers(code: &Code) -> Vec<Node<'_>> {
    if !code.has_errors {
        return Vec::new();
    }
    let name = |line| {
        let name = HEADER.captures(line)?.iter().skip(1).flatten().next()?;
        Some(name.as_bytes())
    };
    let names: Vec<_> = code
        .content
        .split(|&byte| byte == b'\n')
        .map(name)
        .collect();
    let is_named = |node: &Node| names.get(node.line()) == Some(&Some(node.key().as_bytes()));
    code.nodes().filter(is_named).collect()
}

fn names(code: &Code) -> impl Iterator<Item = &str> {
    let parsed = definitions(code).map(Node::name);
    parsed.chain(headers(code).into_iter().map(Node::key))
}

pub fn deleted(patch: &Patch) -> Vec<Finding<'_>> {
    let kept = patch
        .new_code()
        .flat_map(|code| names(code).chain(provided_names(code)));
    let kept: HashSet<_> = kept.collect();
    let mut findings = Vec::new();
    for file in &patch.files {
        let Some(old) = &file.old else { continue };
        let known: HashSet<_> = names(old).collect();
        let parsed: HashSet<_> = definitions(old).map(Node::name).collect();
        // The error may have been in the name itself.
        let is_renamed = file
            .new
            .iter()
            .flat_map(names)
            .any(|name| !known.contains(name));
        let gone = (headers(old).into_iter())
            .filter(|it| !is_renamed && !kept.contains(it.key()) && !parsed.contains(it.key()));
        findings.extend(gone.map(|node| (node, "deletes a definition that did not parse")));
    }
    findings
}
