//! Parses shell scripts without running them, and quotes words for them.
//!
//! The scripts are untrusted and often not valid, so [`parse`] accepts any text, in linear time.
//! It knows enough of the grammar to list a script's commands. Control flow is flattened: the
//! commands of every branch, loop and function appear once, in the order in which they are written.
#![forbid(unsafe_code)]

mod parser;
mod syntax;

pub use parser::parse;
pub use syntax::{Command, Part, Separator, Step, StepKind, Word, assignment, is_name};

/// `text` as one word of a command.
pub fn quote(text: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(text);
    quoted.expect("only NUL is ever refused").into_owned()
}
