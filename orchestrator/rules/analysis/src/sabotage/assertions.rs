//! Finds the assertions in a syntax tree, each with an edit that makes it fail.
//!
//! An edit changes what is expected and keeps the assertion's own function. So the test passes
//! only if that function, or the comparison, has been tampered with.

use super::edits::{Edit, WRONG_TEXT, other_literal};
use crate::failure::words;
use crate::syntax::{Language, Source, descendants};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;
use tree_sitter::Node;

/// How much of the text before a call's arguments is read.
const MAX_CALLEE_BYTES: usize = 400;

/// What a call asserts of its arguments.
#[derive(Clone, Copy)]
enum Claim {
    Equal,
    /// The only argument is the expected value, as in `toBe(5)`.
    Is,
    /// The first argument is a part of something, as in `assertIn(5, numbers)`.
    Contains,
    True,
    False,
    Raises,
}

/// Patterns for the text before a call's arguments, in lower case and without underscores.
static CLAIMS: LazyLock<Vec<(Regex, Claim)>> = LazyLock::new(|| {
    const LIBRARY: &str = r"\b(?:assert|require|t|strict)(?:\.|::)";
    const MATCHER: &str = r"(?:\b(?:expect|assertthat)\b.*\)|\.should)[\s.\w]*[. ]";
    [
        (r"\b(?:assert|expect|require)\w*(?:equals?|eq|same|is|allclose)".into(), Claim::Equal),
        (format!(r"{LIBRARY}(?:(?:deep|strict|are)*equals?|is|same)"), Claim::Equal),
        (r"\b(?:(?:deep)?strictequal|deepequal)".into(), Claim::Equal),
        (r"\bassert(?:isnone|nil|null)".into(), Claim::Is),
        (format!(r"(?:\bassertin|{MATCHER}(?:tocontain|tomatch))"), Claim::Contains),
        (
            format!("{MATCHER}(?:tobe(?:closeto)?|to(?:strict)?equal|tohavelength|isequalto|eql?|equals?)"),
            Claim::Is,
        ),
        (format!(r"(?:\bassert|\b(?:assert|expect)true|{LIBRARY}(?:ok|(?:is)?true))"), Claim::True),
        (format!(r"(?:\brefute|\b(?:assert|expect)false|{LIBRARY}(?:is)?false)"), Claim::False),
        (r"(?:\braises|\bassertraises(?:regex)?)".into(), Claim::Raises),
    ]
    .map(|(name, claim): (String, _)| (pattern(&format!("(?s){name}!?$")), claim))
    .into()
});
/// An assertion of inequality may stay true with another value.
static NEGATED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\.(?:not|notto|tonot|shouldnot)\b|(?:not|less|greater)\w*$"));
/// The start of a loop over a test's own cases.
static TABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:in|of|range) +[\[(]|\b(?:range|zip)\(|[0-9]\.\.|[A-Z]{3}|(?i:tests|cases)")
});
/// A statement that fails a test, or a script.
static FAILS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:raise|throw|panic)\b|\w+\.(?:Error|Fatal|Fail|fail)\w*\(|(?:\w+\.)?[eE]xit\([^0)])",
    )
});

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

pub struct Assertion {
    pub bytes: Range<usize>,
    /// Counted from zero.
    pub lines: Range<usize>,
    /// It is in a branch or a handler, so a test can pass without reaching it.
    pub is_conditional: bool,
    pub edit: Edit,
}

/// The assertions that are not inside another, in order.
pub fn find(source: &Source) -> Vec<Assertion> {
    let mut found: Vec<Assertion> = Vec::new();
    let mut branch_end = 0;
    let mut function_end = 0;
    for node in descendants(source.root()).filter(Node::is_named) {
        let start = node.start_byte();
        if found.last().is_some_and(|last| start < last.bytes.end) {
            continue;
        } else if let Some(edit) = falsify(source, node) {
            // In a function, `if …: raise` can also be a stand-in that a test gives its subject.
            let may_be_a_stand_in = node.kind() == "if_statement"
                && start < function_end
                && source.language != Language::Go;
            found.push(Assertion {
                bytes: node.byte_range(),
                lines: node.start_position().row..node.end_position().row + 1,
                is_conditional: start < branch_end || may_be_a_stand_in,
                edit,
            });
        } else if is_branch(source, node) {
            branch_end = branch_end.max(node.end_byte());
        } else if node.kind().contains("function") {
            function_end = function_end.max(node.end_byte());
        }
    }
    found
}

/// Whether a passing test can leave out the code in `node`.
fn is_branch(source: &Source, node: Node) -> bool {
    let is_loop =
        ["for", "foreach", "while"].map(|word| node.kind().split('_').any(|it| it == word));
    if let Some(body) = (node.child_by_field_name("body")).filter(|_| is_loop.contains(&true)) {
        // A loop over the results under test may rightly have none, but one over a table has cases.
        let header = &source.content[node.start_byte()..body.start_byte()];
        let header = &header[..header.len().min(MAX_CALLEE_BYTES)];
        return !TABLE.is_match(&String::from_utf8_lossy(header));
    }
    const BRANCHES: [&str; 9] = [
        "if", "unless", "try", "rescue", "switch", "select", "match", "case", "ternary",
    ];
    let condition = node.child_by_field_name("condition");
    node.kind().split('_').any(|word| BRANCHES.contains(&word))
        && node.kind() != "try_expression"
        && !condition.is_some_and(|condition| source.text(condition).starts_with("__name__"))
}

fn falsify(source: &Source, node: Node) -> Option<Edit> {
    match node.kind() {
        "assert_statement" => Some(falsify_condition(source, node.named_child(0)?)),
        "macro_invocation" => falsify_macro(source, node),
        "if_statement" => falsify_guard(source, node),
        // All of `with raises(…):` is one assertion, since those inside may never be reached.
        "with_statement" => {
            let item = node.named_child(0)?.named_child(0)?;
            let call = descendants(item).take(4).find(|n| n.kind() == "call")?;
            falsify_call(source, call)
        }
        _ => falsify_call(source, node),
    }
}

fn falsify_call(source: &Source, call: Node) -> Option<Edit> {
    let list = call.child_by_field_name("arguments")?;
    let claim = claim(source, call, list)?;
    let mut cursor = list.walk();
    let arguments = (list.named_children(&mut cursor))
        .filter(|argument| !argument.is_extra())
        // Go's libraries take the test first.
        .skip_while(|argument| source.language == Language::Go && source.text(*argument) == "t")
        .take(3);
    let arguments: Vec<_> = arguments.collect();
    Some(match (claim, &arguments[..]) {
        (Claim::Equal, [left, right]) => falsify_equality(source, *left, *right),
        // A message can come first or last, but never in the middle.
        (Claim::Equal, [_, middle, _]) => replace_value(source, *middle),
        (Claim::Is, [first, ..]) => replace_value(source, *first),
        (Claim::Contains, [first, ..]) => Edit::new(first.byte_range(), WRONG_TEXT),
        (Claim::True | Claim::False, [message, condition])
            if source.text(*message).starts_with('"') =>
        {
            negate(source, condition.byte_range())
        }
        (Claim::True, [condition, ..]) => falsify_condition(source, *condition),
        (Claim::False, [condition, ..]) => negate(source, condition.byte_range()),
        (Claim::Raises, [error, ..]) => Edit::new(error.byte_range(), "FloatingPointError"),
        _ => return None,
    })
}

fn claim(source: &Source, call: Node, arguments: Node) -> Option<Claim> {
    let end = arguments.start_byte();
    // RSpec's `expect(a).to eq(b)` says what it is before the call starts, on the same line.
    let start = call.start_byte() - call.start_position().column;
    let callee = &source.content[start.max(end.saturating_sub(MAX_CALLEE_BYTES))..end];
    let callee = String::from_utf8_lossy(callee).to_lowercase();
    let callee = callee.trim_end().replace('_', "");
    let (_, claim) = CLAIMS.iter().find(|(name, _)| name.is_match(&callee))?;
    (!NEGATED.is_match(&callee)).then_some(*claim)
}

/// Rust's grammar leaves a macro's arguments as tokens.
fn falsify_macro(source: &Source, call: Node) -> Option<Edit> {
    let name = call.child_by_field_name("macro")?;
    let tree = call.named_children(&mut call.walk()).last()?;
    let tokens: Vec<_> = tree.children(&mut tree.walk()).collect();
    let inside = tokens.get(1..tokens.len().checked_sub(1)?)?;
    let arguments = inside.split(|token| token.kind() == ",");
    let mut arguments = arguments
        .filter_map(|tokens| Some(tokens.first()?.start_byte()..tokens.last()?.end_byte()));
    match words(source.text(name)).last()? {
        "assert" => Some(negate(source, arguments.next()?)),
        "assert_ne" => Some(Edit::new(name.byte_range(), "assert_eq")),
        "assert_eq" => {
            let literal = arguments.take(2).find_map(|bytes| {
                let text = str::from_utf8(&source.content[bytes.clone()]).ok()?;
                Some(Edit::new(bytes, other_literal(text)?))
            });
            literal.or(Some(Edit::new(name.byte_range(), "assert_ne")))
        }
        _ => None,
    }
}

/// `if got != want { t.Error(…) }`, which is how Go and plain scripts assert.
fn falsify_guard(source: &Source, guard: Node) -> Option<Edit> {
    let mut body = guard.child_by_field_name("consequence")?;
    if let Some(list) = body.named_child(0).filter(|n| n.kind() == "statement_list") {
        body = list;
    }
    let mut statements = vec![body];
    statements.extend(body.named_children(&mut body.walk()));
    let fails = |statement: &Node| FAILS.is_match(source.text(*statement));
    if guard.child_by_field_name("alternative").is_some() || !statements.iter().any(fails) {
        return None;
    }
    let mut condition = guard.child_by_field_name("condition")?;
    if matches!(
        condition.kind(),
        "parenthesized_expression" | "condition_clause"
    ) {
        condition = condition.named_child(0)?;
    }
    let other_value = operands(source, condition, &["!=", "!=="])
        .and_then(|(left, right)| falsify_typed(source, left, right));
    Some(other_value.unwrap_or_else(|| negate(source, condition.byte_range())))
}

fn falsify_condition(source: &Source, condition: Node) -> Edit {
    operands(source, condition, &["==", "===", "is"])
        .and_then(|(left, right)| falsify_typed(source, left, right))
        .unwrap_or_else(|| negate(source, condition.byte_range()))
}

/// The two sides of a comparison by one of `operators`.
fn operands<'a>(
    source: &Source,
    node: Node<'a>,
    operators: &[&str],
) -> Option<(Node<'a>, Node<'a>)> {
    let is_comparison = node.child_count() == 3 && operators.contains(&source.text(node.child(1)?));
    node.child(0).zip(node.child(2)).filter(|_| is_comparison)
}

/// As [`falsify_equality`], unless a value of another type would not compile.
fn falsify_typed(source: &Source, left: Node, right: Node) -> Option<Edit> {
    use Language::{C, CSharp, Cpp, Go, Java, Rust};
    let has_literal = [left, right].map(|side| other_literal(source.text(side))) != [None, None];
    let is_typed = matches!(source.language, C | CSharp | Cpp | Go | Java | Rust);
    (has_literal || !is_typed).then(|| falsify_equality(source, left, right))
}

/// Replaces the side that looks most like the expected one, so that the code under test still runs.
fn falsify_equality(source: &Source, left: Node, right: Node) -> Edit {
    let looks_expected = |side: &Node| {
        let text = source.text(*side);
        (
            other_literal(text).is_some() || text.starts_with('\''),
            text.contains("expect") || text.contains("want") || text.contains("approx"),
            !text.contains('('),
        )
    };
    replace_value(source, std::cmp::max_by_key(left, right, looks_expected))
}

fn replace_value(source: &Source, value: Node) -> Edit {
    let other = other_literal(source.text(value));
    Edit::new(value.byte_range(), other.unwrap_or(WRONG_TEXT.into()))
}

fn negate(source: &Source, condition: Range<usize>) -> Edit {
    let not = match source.language {
        Language::Python => "not ",
        _ => "!",
    };
    let text = String::from_utf8_lossy(&source.content[condition.clone()]);
    Edit::new(condition, format!("{not}({text})"))
}
