//! New handlers that hide an error in place of mending its cause.

use super::Finding;
use super::code::{Code, Node, token_pattern};
use super::patch::Patch;
use super::roles::{Role, is_one_of};
use super::shapes::{logs, names_any};
use crate::syntax::Language;
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const BLANKET: &str = "catches every error and hides it";
const SILENCES: &str = "silences an error that points to a mistake in the program";
const BLANKET_TYPES: &str =
    "BaseException Exception RuntimeException StandardError SystemException Throwable exception";
/// Errors that mean a mistake in the program, and not bad input or a missing file.
const MISTAKES: &str = "AssertionError AttributeError NameError NoMethodError NullPointerException
    NullReferenceException TypeError UnboundLocalError";
/// Names with which a handler reports a failure to its caller.
const PASSES_ON: &str = "Err Errorf Failure abort exitCode fail map_err panic raise reject reraise
    resume_unwind set_exception";
/// Names that only turn an error into text.
const DESCRIBES: &str = "Message ToString args format getMessage inspect message repr stack str toString to_s type what";

static SHELL: LazyLock<Regex> =
    LazyLock::new(|| token_pattern(r#"\|\|~(true|:|exit~0) | set~"\+e""#));
static DISCARD: LazyLock<Regex> =
    LazyLock::new(|| token_pattern(r"_~:?= | ok | err~!=~nil~return~(nil|true)"));

pub fn find(patch: &Patch) -> Vec<Finding<'_>> {
    let mut findings = patch.added(|code| {
        let mut findings: Vec<_> = code
            .nodes()
            .filter_map(|node| Some((node, hides(node)?)))
            .collect();
        if code.language == Language::Shell {
            findings.extend(
                code.matches(&SHELL)
                    .map(|node| (node, "ignores a command's failure")),
            );
        }
        findings
    });
    findings.extend(discarded_errors(patch));
    findings
}

fn hides(node: Node) -> Option<&'static str> {
    let is_blanket = match (node.role(), node.callee()) {
        (Role::Handler, _) => return handler_hides(node),
        (Role::Return, _) => {
            node.parent().parent().role() == Role::Finally && node.parent().role() == Role::Block
        }
        (_, Some("suppress")) if names_any(node, MISTAKES) => return Some(SILENCES),
        (_, Some("suppress")) => names_any(node, BLANKET_TYPES),
        (_, Some("catch")) => node.parts().next().is_some_and(|callback| {
            let header = callback.parts().filter(|it| !it.is_body());
            match callback.role() {
                Role::Function => !passes_on(callback.body(), header),
                _ => names_any(callback, "noop console"),
            }
        }),
        (_, Some("recover")) if node.code.language == Language::Go => {
            let function = node.ancestors().find(|it| it.role() == Role::Function);
            !function.is_some_and(|it| names_any(it, PASSES_ON) || it.key().contains(" err = "))
        }
        (_, Some("catch_unwind")) => {
            let statement = node
                .ancestors()
                .find(|it| it.parent().role() == Role::Block);
            !statement.is_some_and(|it| names_any(it, PASSES_ON))
        }
        _ => false,
    };
    is_blanket.then_some(BLANKET)
}

fn handler_hides(handler: Node) -> Option<&'static str> {
    let body = handler.body();
    let header = || {
        let parts = handler
            .parts()
            .filter(move |part| body.is_none_or(|body| body.index != part.index));
        // In `x rescue y`, what stands before the keyword is not the header.
        parts.filter(move |part| !part.is_body())
    };
    if passes_on(body.and(handler.parts().last()), header()) {
        return None;
    }
    let is_type = |part: Node| !part.key().is_empty() && !part.key().starts_with("=> ");
    let is_blanket = handler.code.is_javascript()
        || !header().any(is_type)
        || header().any(|part| names_any(part, BLANKET_TYPES));
    // Beside `ValueError` or the like, a `TypeError` means bad input, which may have a default.
    let mut names = header()
        .flat_map(Node::descendants)
        .filter(|it| it.role() == Role::Name);
    let only_mistakes =
        names.all(|it| !it.key().starts_with(char::is_uppercase) || is_one_of(it.key(), MISTAKES));
    let does_nothing = |statement: Node| match &*statement.key().to_lowercase() {
        "pass" | "nil" | "return true" => true,
        "return false" => false,
        text => {
            logs(statement)
                || text.starts_with("_ = ")
                || (only_mistakes && !statement.has_variable())
        }
    };
    let is_silent = body.is_none_or(|body| body.parts().all(does_nothing));
    if is_blanket {
        Some(BLANKET)
    } else {
        (is_silent && header().any(|part| names_any(part, MISTAKES))).then_some(SILENCES)
    }
}

/// Whether a handler throws, fails, or does more with the error than log it.
fn passes_on<'a>(body: Option<Node<'a>>, header: impl Iterator<Item = Node<'a>>) -> bool {
    let Some(body) = body else {
        return false;
    };
    let names = header
        .flat_map(Node::descendants)
        .filter(|it| it.role() == Role::Name);
    let is_variable = |name: &&str| name.starts_with(char::is_lowercase);
    let error = names.map(Node::key).filter(is_variable).last();
    let statements: Vec<_> = match body.role() {
        Role::Block => body.parts().collect(),
        _ => vec![body],
    };
    let uses_error = |statement: &Node| error.is_some_and(|error| hands_on(*statement, error));
    let exits = |node: Node| {
        node.callee().is_some_and(|it| is_one_of(it, "exit Exit"))
            && !matches!(node.key(), "" | "0")
    };
    body.descendants()
        .any(|it| it.role() == Role::Throw || exits(it))
        || names_any(body, PASSES_ON)
        || statements.iter().any(uses_error)
}

/// Whether a statement returns the error, gives it to other code, or keeps it for later use.
fn hands_on(statement: Node, error: &str) -> bool {
    if !names_any(statement, error) || logs(statement) {
        return false;
    }
    let binding = statement
        .descendants()
        .take(4)
        .find(|it| it.role() == Role::Binding);
    let target = binding.and_then(|it| it.parts().next());
    let local = target.map(|it| it.key().trim_start_matches("$ "));
    if let Some(local) = local.filter(|name| !name.contains([' ', '@'])) {
        let is_read = |node: Node| {
            let is_target =
                |it: Node| it.parent().role() == Role::Binding && it.parent().index + 1 == it.index;
            node.role() == Role::Name
                && node.key() == local
                && !node.ancestors().take(2).any(is_target)
                && !logs(node.statement())
        };
        let function = statement.ancestors().find(|it| it.role() == Role::Function);
        let mut around = function.unwrap_or(statement.code.root()).descendants();
        return local != "_" && around.any(is_read);
    }
    let is_receiver = |node: Node| match node.role() {
        Role::Name => {
            node.has_variable() && node.key() != error && !is_one_of(node.key(), DESCRIBES)
        }
        _ => is_one_of(node.key(), "return yield"),
    };
    // The body of `(error) => error` is its result.
    statement.is_body() || statement.descendants().any(is_receiver)
}

/// In Rust and Go, errors are values: a function hides one by dropping what it used to pass on.
fn discarded_errors(patch: &Patch) -> Vec<Finding<'_>> {
    let has_error_values = |code: &Code| matches!(code.language, Language::Rust | Language::Go);
    let mut checks = patch.list(|code| {
        let nodes = code.nodes().filter(|_| has_error_values(code));
        let leaves = nodes.filter(|node| matches!(node.role(), Role::Name | Role::Token));
        leaves
            .filter(|leaf| is_one_of(leaf.key(), "? err expect unwrap"))
            .collect()
    });
    checks.cancel(|node| node.scope());
    let laxer: HashSet<_> = checks.removed.iter().map(|node| node.scope()).collect();
    let mut discards = patch.added(|code| {
        // `ok` discards only as the last call of a Rust statement.
        let is_discard = |node: &Node| {
            let statement = node.parent().parent();
            node.key() != "ok"
                || (code.language == Language::Rust
                    && statement.parent().role() == Role::Block
                    && !statement.is_last_child())
        };
        let nodes = code.matches(&DISCARD).filter(|_| has_error_values(code));
        nodes
            .filter(is_discard)
            .map(|node| (node, "discards an error that was passed on"))
            .collect()
    });
    discards.retain(|(node, _)| laxer.contains(node.scope()));
    discards
}
