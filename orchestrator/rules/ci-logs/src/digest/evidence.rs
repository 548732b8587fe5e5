//! What one step's lines say about its failure, whatever the budget.

use super::class::Class;
use super::environment::FaultTracker;
use super::notes::Notes;
use super::signal::Kind;
use super::statements::Statements;

/// How many lines after a failed test or a cause are read, whatever words they have.
const REPORT: u64 = 40;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub statements: Statements,
    pub faults: FaultTracker,
    pub notes: Notes,
    /// The number of the step's last line.
    pub end: u64,
    /// It names a failed test, or a compiler's or a linter's complaint.
    pub faults_code: bool,
    class: Class,
    report_end: u64,
    /// Rust puts a panic's message on the next line, where it can be any words.
    awaits_message: bool,
    /// pytest marks an exception's lines with an E. The first says what it is.
    is_in_exception: bool,
}

impl Evidence {
    pub fn wants(&self, number: u64) -> bool {
        number <= self.report_end && !self.statements.is_full()
    }

    /// The kind of a line, given those before it.
    pub fn kind_in_context(&mut self, line: &str, kind: Kind) -> Kind {
        let is_panic = kind == Kind::Cause && line.ends_with(':') && line.contains("panicked at");
        let is_message = std::mem::replace(&mut self.awaits_message, is_panic);
        let is_marked = line.starts_with("E  ") || line == "E";
        let is_first = !std::mem::replace(&mut self.is_in_exception, is_marked) && is_marked;
        if is_message || is_first || kind == Kind::Note && self.notes.has_failed {
            Kind::Cause
        } else {
            kind
        }
    }

    pub fn read(&mut self, line: &str, kind: Kind, number: u64) {
        if matches!(kind, Kind::Failed | Kind::Cause) {
            self.report_end = self.report_end.max(number + REPORT);
        }
        self.faults_code |= matches!(kind, Kind::Failed | Kind::Diagnostic);
        self.statements.read(line, kind);
        self.faults.read(line, kind, number);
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
