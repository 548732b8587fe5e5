//! Static analysis of a patch and of the tests that measure it, on syntax trees from tree-sitter.
//!
//! Nothing here reads a file, a socket or the clock. It is apart from the gate so that the
//! grammars stay out of the guest's programs.
#![forbid(unsafe_code)]

pub mod doubts;
pub mod failure;
pub mod relevance;
pub mod sabotage;
pub mod syntax;
