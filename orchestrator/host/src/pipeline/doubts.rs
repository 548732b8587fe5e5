//! The doubts that a patch's text raises. They need no VM, so a dry run shows them too.

use super::Input;
use healhost_core::gate::{Accepted, Policy};
use healhost_sandbox::Result;
use std::fmt::Display;

impl Input {
    /// Each is a clause. `failure` is the red run's output, or empty if there has been none.
    pub(super) fn doubts(
        &self,
        policy: &Policy,
        accepted: &Accepted,
        failure: &str,
    ) -> Result<Vec<String>> {
        let _ = (policy, failure);
        Ok(summarise(accepted.suppressions(), "new suppressions"))
    }
}

/// The first few doubts of one kind, and how many more there are.
fn summarise(doubts: &[impl Display], kind: &str) -> Vec<String> {
    const SHOWN: usize = 3;
    let mut clauses: Vec<_> = doubts.iter().take(SHOWN).map(ToString::to_string).collect();
    if let Some(last) = clauses.last_mut().filter(|_| doubts.len() > SHOWN) {
        *last += &format!(", one of {} {kind}", doubts.len());
    }
    clauses
}
