//! Finds a failed test's definition from the name that its runner gave it.

use super::assertions::Assertion;
use super::edits::Edit;
use crate::failure::words;
use crate::syntax::{Language, Source, descendants};
use std::ops::Range;
use tree_sitter::Node;

/// How many failed tests are looked for, and how many definitions are taken from one file.
const MAX_TESTS: usize = 100;
/// The functions that define a test with a title, as in `it("adds", () => …)`.
const TITLED: [&str; 5] = ["it", "test", "specify", "scenario", "example"];

/// The definition of a test that failed on the base.
pub struct FailedTest {
    bytes: Range<usize>,
    /// Counted from zero.
    pub first_line: usize,
    /// The names of its cases that failed.
    pub names: Vec<String>,
    pub can_return_early: bool,
    /// Makes it fail, whatever it asserts.
    pub fail_at_once: Edit,
}

impl FailedTest {
    pub fn holds(&self, assertion: &Assertion) -> bool {
        self.bytes.contains(&assertion.bytes.start)
    }
}

pub fn find(source: &Source, failed: &[String]) -> Vec<FailedTest> {
    let failed = &failed[..failed.len().min(MAX_TESTS)];
    let test_at = |node: Node| {
        let (names, body) = by_name(source, node, failed).or(by_title(source, node, failed))?;
        Some(FailedTest {
            bytes: node.byte_range(),
            first_line: node.start_position().row,
            names,
            can_return_early: descendants(body).any(|node| node.kind() == "return"),
            fail_at_once: fail_at_once(source, node, body)?,
        })
    };
    let tests = descendants(source.root()).filter_map(test_at);
    tests.take(MAX_TESTS).collect()
}

/// The failed names that stand for the function at `node`, and its body.
fn by_name<'a>(
    source: &Source,
    node: Node<'a>,
    failed: &[String],
) -> Option<(Vec<String>, Node<'a>)> {
    let function = source.function_name(node)?;
    let names = matching(failed, |name| {
        // Neither a case's parameters nor the file's path are part of the function's name.
        let name = name.split('[').next().unwrap_or(name);
        words(name.rsplit("::").next().unwrap_or(name)).any(|word| word == function)
    });
    names.zip(node.child_by_field_name("body"))
}

/// The failed names that end in the title of the call at `node`, and the body of its block.
fn by_title<'a>(
    source: &Source,
    node: Node<'a>,
    failed: &[String],
) -> Option<(Vec<String>, Node<'a>)> {
    let arguments = node.child_by_field_name("arguments")?;
    TITLED
        .iter()
        .find(|name| **name == source.text(node.child(0).unwrap_or(node)))?;
    let title = arguments
        .named_child(0)
        .filter(|n| n.kind().ends_with("string"))?;
    let title = source.text(title).trim_matches(['"', '\'', '`']);
    let names = matching(failed, |name| !title.is_empty() && name.ends_with(title))?;
    let mut cursor = arguments.walk();
    let blocks = arguments.named_children(&mut cursor);
    let mut blocks = blocks.chain(node.child_by_field_name("block"));
    Some((
        names,
        blocks.find_map(|block| block.child_by_field_name("body"))?,
    ))
}

fn matching(names: &[String], is_match: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let matches: Vec<_> = names.iter().filter(|n| is_match(n)).cloned().collect();
    (!matches.is_empty()).then_some(matches)
}

/// Makes the function at `test` fail as soon as it is called.
pub fn fail_at_once(source: &Source, test: Node, body: Node) -> Option<Edit> {
    let siblings = std::iter::successors(test.prev_named_sibling(), Node::prev_named_sibling);
    let mut attributes = siblings.take_while(|node| node.kind() == "attribute_item");
    if let Some(attribute) = attributes.find(|node| source.text(*node).contains("should_panic")) {
        return Some(Edit::new(attribute.byte_range(), ""));
    }
    let statement = failing_statement(source.language);
    // The body of `() => expect(…)` is an expression, which no statement can go into.
    if body.kind().ends_with("expression") {
        return Some(Edit::new(body.byte_range(), format!("{{ {statement} }}")));
    }
    let first = body
        .named_children(&mut body.walk())
        .find(|node| !node.is_extra())?;
    let start = first.start_byte();
    let before = &source.content[start - first.start_position().column..start];
    let separator = match before.trim_ascii() {
        [] => format!("\n{}", String::from_utf8_lossy(before)),
        _ => "; ".to_owned(),
    };
    Some(Edit::new(start..start, format!("{statement}{separator}")))
}

pub fn failing_statement(language: Language) -> &'static str {
    match language {
        Language::C | Language::Cpp => "__builtin_trap();",
        Language::CSharp => "throw new System.Exception(\"sabotaged\");",
        Language::Go => "panic(\"sabotaged\")",
        Language::Java => "if (true) throw new Error(\"sabotaged\");",
        Language::JavaScript | Language::Tsx | Language::TypeScript => {
            "throw new Error(\"sabotaged\");"
        }
        Language::Php => "throw new \\Error(\"sabotaged\");",
        Language::Python => "raise AssertionError(\"sabotaged\")",
        Language::Ruby => "raise Exception, \"sabotaged\"",
        Language::Rust => "assert!(false, \"sabotaged\");",
        Language::Shell => "exit 1",
    }
}
