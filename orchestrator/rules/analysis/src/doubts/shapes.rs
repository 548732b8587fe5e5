//! Shapes of code that several rules look for.

use super::code::{Code, Node};
use super::roles::{Role, is_one_of};
use crate::syntax::Language;

/// Calls that take a key and its value.
const TABLE_CALLS: &str = "Add insert of put set setdefault";

/// Names in a statement that only prints, logs or debugs.
const LOGS: &str = "$stderr $stdout Console Debug LOG LOGGER Log Logger STDERR Trace _log _logger
    breakpoint cerr console cout dbg debug eprintln error_log fprintf log logger logging pprint
    print printStackTrace printf println puts set_trace stderr stdout syslog traceback var_dump
    void warn warning warnings";

pub fn logs(statement: Node) -> bool {
    names_any(statement, LOGS)
}

pub fn names_any(node: Node, list: &str) -> bool {
    let mut names = node.descendants().filter(|it| it.role() == Role::Name);
    names.any(|name| is_one_of(name.key(), list))
}

/// The key and the value of `{k: v}`, `[(k, v)]`, `put(k, v)` or `table[k] = v`.
pub fn table_entry(node: Node) -> Option<(Node, Node)> {
    let is_pair = match node.role() {
        Role::Entry => true,
        Role::List => node.parent().role() == Role::List,
        Role::Arguments => node.callee().is_some_and(|it| is_one_of(it, TABLE_CALLS)),
        Role::Binding => {
            let target = node
                .parts()
                .next()
                .filter(|it| it.role() == Role::Subscript)?;
            return target.parts().last().zip(node.parts().last());
        }
        _ => false,
    };
    let mut parts = node.parts();
    let pair = parts.next().zip(parts.next());
    pair.filter(|_| is_pair && parts.next().is_none())
}

/// The pattern of an arm, unless that is the default.
pub fn arm_key(node: Node) -> Option<Node> {
    let is_default = || node.key().starts_with("default ");
    (node.role() == Role::Arm && !is_default()).then(|| node.parts().next())?
}

/// The expressions whose values functions return.
pub fn results(code: &Code) -> impl Iterator<Item = Node<'_>> {
    let has_tail_values = matches!(code.language, Language::Rust | Language::Ruby);
    code.nodes().filter(move |node| {
        let is_value = !matches!(node.role(), Role::Token | Role::Block | Role::Return);
        let is_returned = match node.parent().role() {
            Role::Return => true,
            Role::Function => node.is_body(),
            Role::Block | Role::Arm => has_tail_values && node.is_last_child(),
            Role::Branch => node.parent().parent().role() == Role::Return,
            _ => false,
        };
        is_value && is_returned && node.in_function()
    })
}
