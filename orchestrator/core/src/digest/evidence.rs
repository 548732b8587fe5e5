//! What one step's lines say about its failure, whatever the budget.

use super::class::Class;
use super::environment::Inquiry;
use super::identity::Identity;
use super::signal::Kind;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub identity: Identity,
    pub inquiry: Inquiry,
    /// The number of the step's last line.
    pub end: u64,
    class: Class,
    /// Rust puts a panic's message on the next line, where it can be any words.
    awaits_message: bool,
}

impl Evidence {
    pub fn kind_in_context(&mut self, line: &str, kind: Kind) -> Kind {
        let is_panic = kind == Kind::Cause && line.ends_with(':') && line.contains("panicked at");
        match std::mem::replace(&mut self.awaits_message, is_panic) {
            true => Kind::Cause,
            false => kind,
        }
    }

    pub fn read(&mut self, line: &str, kind: Kind, number: u64) {
        self.identity.read(line, kind);
        self.inquiry.read(line, kind, number);
        self.class = self.class.min(Class::of_line(line, kind));
    }

    /// The report of a failed test can quote any other sort of failure.
    pub fn class(&self, has_failed_tests: bool) -> Class {
        match self.class {
            Class::Memory | Class::Crash => self.class,
            _ if has_failed_tests => Class::Test,
            class => class,
        }
    }
}
