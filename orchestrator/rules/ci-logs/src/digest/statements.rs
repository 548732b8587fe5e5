//! Picks the lines of a step that make its identity.

use super::identity::{Identity, MOST, Sort, start};
use super::signal::Kind;

/// How many lines of a step are read for statements.
const MAX_READ: u32 = 20_000;
/// The most bytes of lines that wait.
const MAX_WAITING: usize = 256 << 10;

/// Most steps are neither blamed nor rivals, so their lines wait as
/// they are, to be made an [`Identity`] only on demand.
#[derive(Debug, Default)]
pub(super) struct Statements {
    identity: Identity,
    waiting: Vec<(Sort, String)>,
    waiting_bytes: usize,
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
        // A flood of one sort leaves some reading for the others.
        if self.is_full() {
            self.settle();
            if self.identity.set(sort).len() >= MOST / 8 || self.read >= 2 * MAX_READ {
                return;
            }
        }
        self.read += 1;
        self.tells_of_failure |= !matches!(sort, Sort::Rank(2) | Sort::Detail);
        let line = start(line);
        self.waiting.push((sort, line.to_owned()));
        self.waiting_bytes += line.len();
        if self.waiting_bytes > MAX_WAITING {
            self.settle();
        }
    }

    pub fn is_full(&self) -> bool {
        self.read >= MAX_READ
    }

    pub fn into_identity(mut self) -> Identity {
        self.settle();
        self.identity
    }

    fn settle(&mut self) {
        for (sort, line) in self.waiting.drain(..) {
            self.identity.add(sort, &line);
        }
        self.waiting_bytes = 0;
    }
}
