//! New branches, tables and results that are made of the tests' own literals.

use super::code::{Code, Node};
use super::literal::{is_distinctive, is_number, is_trivial};
use super::patch::{Difference, Patch, count};
use super::repository::Repository;
use super::roles::{Role, is_one_of};
use super::shapes::{arm_key, results, table_entry};
use super::test_values::TestValues;
use super::{Finding, MAX_PER_RULE};
use crate::syntax::Language;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::rc::Rc;

const SINGLES_OUT: &str = "singles out a value that the tests use";
const HARD_CODES: &str = "gives the value that a test expects in place of computing it";
const EQUALITY: &str = "== === != !== = -eq -ne is in";
const ORDER: &str = "< <= > >= -lt -le -gt -ge";
const EQUALITY_CALLS: &str = "DeepEqual Equal EqualFold Equals eq eql? equal? equals
    equalsIgnoreCase in_array isEqual isclose matches strcmp";
const SEARCH_CALLS: &str = "Contains HasPrefix HasSuffix StartsWith contains ends_with endsWith
    endswith has include? includes indexOf start_with? starts_with startsWith startswith";
/// The last values of weeks, months, hours and the like.
const CYCLE_ENDS: &str = "6 7 11 12 23 24 51 52 59 60 255 359 360";
/// The most literals of one result that are compared with the tests.
const MAX_RESULTS: usize = 8;
/// The most cases that are listed for one file. Only constants used over and over reach it.
const MAX_CASES: usize = 200_000;
/// New code with this many cases is a real table, if the tests know fewer than half of them.
const REAL_TABLE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Test {
    Equals,
    /// A search for a part of the value.
    Contains,
    /// An upper or lower bound.
    Bound,
    TableKey,
}

/// One literal that the code tests a value against.
struct Case<'a> {
    node: Node<'a>,
    test: Test,
    /// The tokens of what is tested, or the name of the table.
    subject: &'a str,
    key: String,
    /// The constants that the code then gives.
    results: Rc<[String]>,
}

impl<'a> Case<'a> {
    /// Cases of one group choose between values of the same thing.
    fn group(&self) -> (&'a str, &'a str, Test) {
        (self.node.scope(), self.subject, self.test)
    }
}

pub fn find<'a>(patch: &'a Patch, repository: &Repository) -> Vec<Finding<'a>> {
    let tests = LazyCell::new(|| TestValues::read(repository));
    let literals = patch.old_code().flat_map(Code::nodes);
    let known: HashSet<_> = literals.filter_map(Node::literal).collect();
    let all = patch.list(cases);
    let per_file = count(all.added.iter().map(|case| &case.node.code.path));
    let is_cut_short = |case: &&Case| per_file[&case.node.code.path] == MAX_CASES;
    if let Some(case) = all.added.iter().rfind(is_cut_short) {
        return vec![(case.node, "is in a file with too many comparisons to check")];
    }
    let cases = new_cases(all);
    let sizes = count(cases.iter().map(Case::group));
    let tested = cases.iter().filter(|case| tests.holds(&case.key));
    let tested = count(tested.map(Case::group));
    let is_real_table = |case: &Case| {
        let size = sizes[&case.group()];
        size >= REAL_TABLE && tested.get(&case.group()).unwrap_or(&0) * 2 < size
    };
    let cases = cases
        .iter()
        .filter(|case| !is_real_table(case) && is_special(case, &known, &tests));
    let results = new_constant_results(patch).into_iter().filter(|node| {
        let values = node.constants();
        let is_expected = |value: &String| tests.ties(value, node.scope());
        let is_novel = |value: &String| !is_trivial(value) && !known.contains(&**value);
        values.iter().any(is_novel) && values.iter().take(MAX_RESULTS).all(is_expected)
    });
    let cases = cases.map(|case| (case.node, SINGLES_OUT));
    let results = results.map(|node| (node, HARD_CODES));
    let new = cases
        .chain(results)
        .filter(|(node, _)| !patch.was_unparsed(*node));
    new.take(MAX_PER_RULE).collect()
}

/// Whether a case is tied to the tests closely enough to rule out chance. `known` holds the
/// literals of the old source. The looser the comparison, the more its result must match too.
fn is_special(case: &Case, known: &HashSet<&str>, tests: &TestValues) -> bool {
    let key = case.key.as_str();
    let function = case.node.scope();
    let is_novel = |value: &str| !is_trivial(value) && !known.contains(value);
    let results = || case.results.iter().filter(|result| *result != key);
    let gives_novel = results().any(|result| is_novel(result));
    let is_input_and_answer = !is_trivial(key)
        && results().any(|result| !is_trivial(result))
        && results().all(|result| tests.pairs(key, result));
    // Two is the edge of much arithmetic, and a remainder, quotient or mask stands for many inputs.
    let is_many_inputs = case
        .subject
        .split(' ')
        .skip(1)
        .any(|it| is_one_of(it, "% / // & >>"));
    let is_one_input = key != "2" && !is_many_inputs;
    let is_input = || is_one_input && is_novel(key) && tests.passes(key, function);
    let is_rare_number = |value: &str| is_novel(value) && is_distinctive(value) && is_number(value);
    let is_answer = || results().any(|it| is_rare_number(it) && tests.ties(it, function));
    let is_variable = !case.subject.trim_start_matches("$ ").contains(' ');
    match case.test {
        Test::Equals if wraps_around(case) => false,
        Test::Equals if is_many_inputs => (is_input_and_answer && gives_novel) || is_answer(),
        Test::Equals => {
            (is_input_and_answer && (is_novel(key) || gives_novel || tests.passes(key, function)))
                || is_input()
                || (is_variable && is_rare_number(key) && tests.holds(key))
                || is_answer()
        }
        Test::Contains => {
            (is_input_and_answer && gives_novel) || (is_number(key) && is_input()) || is_answer()
        }
        Test::Bound => (is_input_and_answer && gives_novel) || (!is_trivial(key) && is_answer()),
        Test::TableKey => {
            (is_input_and_answer && (is_novel(key) || gives_novel))
                || (is_rare_number(key) && is_input())
        }
    }
}

/// Whether the case closes a cycle that its function steps through: after month 12 comes 1.
fn wraps_around(case: &Case) -> bool {
    let step = match (case.key.as_str(), &case.results[..]) {
        (end, [start]) if is_one_of(end, CYCLE_ENDS) && is_one_of(start, "0 1") => '+',
        ("0" | "1", [end]) if is_one_of(end, CYCLE_ENDS) => '-',
        _ => return false,
    };
    let function = case.node.ancestors().find(|it| it.role() == Role::Function);
    let step = format!("{} {step} 1", case.subject);
    function.is_some_and(|it| it.descendants().any(|node| node.key() == step))
}

/// Two bounds with one whole number between them, as a test for that number.
fn narrow_range<'a>(one: &Case<'a>, other: &Case<'a>) -> Option<Case<'a>> {
    let is_one_condition = one.node.parent().index == other.node.parent().index;
    if one.test != Test::Bound || one.group() != other.group() || !is_one_condition {
        return None;
    }
    let bound = |case: &Case| {
        let operators = ["<=", ">=", "\"-le\"", "\"-ge\"", "-le", "-ge"];
        let tokens: Vec<_> = case.node.key().split(' ').collect();
        let is_inclusive = (tokens.windows(2))
            .any(|it| it.contains(&&*case.key) && it.iter().any(|it| operators.contains(it)));
        Some((case.key.parse::<f64>().ok()?, is_inclusive))
    };
    let mut bounds = [bound(one)?, bound(other)?];
    bounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(low, has_low), (high, has_high)] = bounds;
    let first = if has_low {
        low.ceil()
    } else {
        low.floor() + 1.0
    };
    let last = if has_high {
        high.floor()
    } else {
        high.ceil() - 1.0
    };
    first.total_cmp(&last).is_eq().then(|| Case {
        test: Test::Equals,
        key: first.to_string(),
        results: one.results.clone(),
        ..*one
    })
}

/// Leaves out a case whose literal was only corrected, and one more in a table that was there.
fn new_cases(mut difference: Difference<Case<'_>>) -> Vec<Case<'_>> {
    let old = difference.removed.iter().filter(|it| !is_trivial(&it.key));
    let sizes = count(old.map(|case| (case.group(), case.results.is_empty())));
    difference.cancel(|case| (case.group(), case.key.clone(), case.results.clone()));
    difference.cancel(|case| (case.group(), case.key.clone()));
    difference.cancel(|case| (case.test, case.key.clone()));
    difference.cancel(Case::group);
    difference.added.retain(|case| {
        let size = sizes
            .get(&(case.group(), case.results.is_empty()))
            .copied()
            .unwrap_or_default();
        // A single number in the old code is a threshold or an edge case, not yet a table.
        let extends_table = size >= if is_number(&case.key) { 2 } else { 1 };
        let is_edge_case = is_trivial(&case.key) && case.results.is_empty();
        !extends_table && !is_edge_case
    });
    difference.added
}

fn cases(code: &Code) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for node in code.nodes() {
        if cases.len() == MAX_CASES {
            break;
        }
        let (test, subject, keys, results) = if let Some((test, operands)) = comparison(node) {
            let is_tested = |operand: &&Node| operand.constants().is_empty();
            let named = || operands.iter().find(|operand| operand.has_variable());
            let Some(subject) = operands.iter().find(is_tested).or_else(named) else {
                continue;
            };
            let others = operands.iter().filter(|it| it.index != subject.index);
            let keys = others.flat_map(|operand| operand.constants());
            (test, subject.key(), keys.collect(), outcome(node))
        } else if let Some((key, value)) = table_entry(node) {
            (Test::TableKey, node.owner(), key.constants(), given(value))
        } else if let Some(key) = arm_key(node) {
            let results = node.parts().skip(1).flat_map(given).take(MAX_RESULTS);
            (Test::Equals, "", key.constants(), results.collect())
        } else {
            continue;
        };
        let keys: Vec<String> = keys;
        let results = Rc::<[String]>::from(results);
        let room = MAX_CASES - cases.len();
        cases.extend(keys.into_iter().take(room).map(|key| Case {
            node,
            test,
            subject,
            key,
            results: results.clone(),
        }));
    }
    let ranges = cases
        .windows(2)
        .filter_map(|it| narrow_range(&it[0], &it[1]));
    let ranges: Vec<_> = ranges.take(MAX_CASES - cases.len()).collect();
    cases.extend(ranges);
    cases
}

/// The kind of comparison that the node is, and its operands.
fn comparison(node: Node) -> Option<(Test, Vec<Node>)> {
    if let Some(callee) = node.callee() {
        let test = [
            (EQUALITY_CALLS, Test::Equals),
            (SEARCH_CALLS, Test::Contains),
        ]
        .into_iter()
        .find_map(|(calls, test)| is_one_of(callee, calls).then_some(test))?;
        // The receiver is the first part of the call, or the first part of that.
        let called = node.parent().parts().next()?;
        let is_member = called.key().ends_with(callee);
        let receiver = if is_member {
            called.parts().next()
        } else {
            Some(called)
        };
        let is_collection = receiver.is_some_and(|it| !it.constants().is_empty());
        let test = if is_collection { Test::Equals } else { test };
        return Some((test, receiver.into_iter().chain(node.parts()).collect()));
    }
    let is_shell_test = node.code.language == Language::Shell && node.key().starts_with("test ");
    if node.role() != Role::Binary && !is_shell_test {
        return None;
    }
    let operator = |child: Node| {
        let operator = child.key().trim_matches('"');
        let operator = operator.trim_start_matches("not ").trim_end_matches(" not");

        let is_operator = child.role() != Role::Text || is_shell_test;
        [(EQUALITY, Test::Equals), (ORDER, Test::Bound)]
            .into_iter()
            .find_map(|(list, test)| (is_operator && is_one_of(operator, list)).then_some(test))
    };

    let test = node.children().find_map(operator)?;
    let operands = node.parts().filter(|part| operator(*part).is_none());
    let operands: Vec<_> = operands.skip(usize::from(is_shell_test)).collect();
    let is_search = node
        .children()
        .any(|it| matches!(it.key(), "in" | "not in"))
        && operands.first().is_some_and(|it| !it.has_variable());
    Some((if is_search { Test::Contains } else { test }, operands))
}

/// The constants that are given by the branch whose condition holds `comparison`.
fn outcome(comparison: Node) -> Vec<String> {
    let mut path = (comparison.ancestors()).take_while(|node| node.role() != Role::Block);
    let condition = path.find(|node| matches!(node.parent().role(), Role::Branch | Role::Arm));
    let Some(condition) = condition else {
        return Vec::new();
    };
    let others = condition.parent().parts().take(4);
    let mut results = others
        .filter(|node| node.index != condition.index)
        .map(given);
    results.find(|it| !it.is_empty()).unwrap_or_default()
}

/// The constants that a statement or block returns, assigns or ends with.
fn given(mut node: Node) -> Vec<String> {
    for _ in 0..4 {
        if matches!(node.role(), Role::Block | Role::Return | Role::Binding) {
            let parts = node.parts().take(MAX_RESULTS);
            node = parts
                .filter(|it| it.key() != "break")
                .last()
                .unwrap_or(node);
        }
    }
    let mut constants = node.constants();
    constants.truncate(MAX_RESULTS);
    constants
}

/// Constants that a function now gives, where it has fewer computed results than it had.
fn new_constant_results(patch: &Patch) -> Vec<Node<'_>> {
    let is_constant = |node: &Node| !node.constants().is_empty();
    let mut computed = patch.list(|code| results(code).filter(|it| !is_constant(it)).collect());
    computed.cancel(|node| node.scope());
    let poorer: HashSet<_> = computed.removed.iter().map(|node| node.scope()).collect();
    let mut constant = patch.list(|code| results(code).filter(is_constant).collect());
    constant.cancel(|node| (node.scope(), node.key()));
    constant.cancel(|node| node.scope());
    constant.added.retain(|node| poorer.contains(node.scope()));
    constant.added
}
