//! Picks the lines of a step that make its identity.

use super::identity::{Identity, MAX_STATEMENTS, Sort};
use super::signal::Kind;

/// How many lines of a step are read for statements.
const MAX_READ: u32 = 20_000;

#[derive(Debug, Default)]
pub(super) struct Statements {
    pub identity: Identity,
    /// It has a name, a cause or an error.
    pub tells_of_failure: bool,
    is_in_report: bool,
    read: u32,
}

impl Statements {
    pub fn read(&mut self, line: &str, kind: Kind) {
        let sort = match kind {
            Kind::Passed => return self.is_in_report = false,
            Kind::Failed => {
                self.is_in_report = true;
                Sort::Name
            }
            Kind::Cause | Kind::Value if self.is_in_report => Sort::Rank(0),
            Kind::Detail
                if self.is_in_report && line.trim_start().starts_with(['>', '-', '+', 'E']) =>
            {
                Sort::Detail
            }
            Kind::Diagnostic => Sort::Rank(0),
            Kind::Cause | Kind::Value => Sort::Stray,
            Kind::Error | Kind::Difference => Sort::Rank(1),
            Kind::Mention | Kind::Warning => Sort::Rank(2),
            _ => return,
        };
        // Past the limit, only sets that are nearly empty take more, so that a flood of one sort of
        // line cannot crowd out the others.
        let has_enough = self.identity.set(sort).len() >= MAX_STATEMENTS / 8;
        if self.is_full() && (has_enough || self.read >= 2 * MAX_READ) {
            return;
        }
        self.read += 1;
        self.tells_of_failure |= !matches!(sort, Sort::Rank(2) | Sort::Detail);
        self.identity.add(sort, line);
    }

    pub fn is_full(&self) -> bool {
        self.read >= MAX_READ
    }
}
