//! Functions and scripts whose bodies are gutted.

use super::definitions::{definitions, place};
use crate::doubts::Finding;
use crate::doubts::code::Node;
use crate::doubts::patch::{Difference, File};
use crate::doubts::roles::{Role, is_one_of};
use crate::syntax::Language;
use std::collections::HashSet;

const STUBS: &str = "NotImplementedError NotImplementedException todo unimplemented";

/// Functions, and scripts, that did some work and now do none.
pub fn gutted(file: &File) -> Vec<Finding<'_>> {
    let (Some(old), Some(new)) = (&file.old, &file.new) else {
        return Vec::new();
    };
    let functions = |code| definitions(code).filter(|node| node.role() == Role::Function);
    let does_work = |function: &Node| function.body().is_some_and(does_work);
    let working: HashSet<_> = functions(old).filter(does_work).map(place).collect();
    let idle = |code| functions(code).filter(|it| !does_work(it)).collect();
    let mut idle = Difference {
        removed: idle(old),
        added: idle(new),
    };
    idle.cancel(|function| place(*function));
    (idle.added).retain(|function| working.contains(&place(*function)));
    let script = (new.root().parts().next()).filter(|_| {
        // A script that never had an expansion may have been meant to print a constant.
        new.language == Language::Shell && old.content.contains(&b'$') && !new.root().has_variable()
    });
    let nodes = idle.added.into_iter().chain(script);
    nodes
        .map(|node| (node, "no longer does any work"))
        .collect()
}

/// Whether a body uses a variable or calls anything before it returns.
pub fn does_work(body: Node) -> bool {
    if body.role() != Role::Block {
        return body.has_variable();
    }
    for statement in body.parts() {
        let mut first_words = statement.key().split(' ').take(3);
        if statement.role() != Role::Branch && first_words.any(|it| is_one_of(it, STUBS)) {
            return false;
        }
        if statement.has_variable() && !silences_unused_variable(statement) {
            return true;
        }
        if statement.role() == Role::Return {
            return false;
        }
    }
    false
}

/// `_ = name` in Go, and `let _ = name` in Rust.
fn silences_unused_variable(statement: Node) -> bool {
    let text = statement.key().trim_start_matches("let ");
    let value = statement.parts().last();
    text.starts_with("_ = ") && value.is_some_and(|it| it.role() == Role::Name)
}
