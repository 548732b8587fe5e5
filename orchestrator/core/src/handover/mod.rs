//! What a fixer is told, and what it may say back: flare-dispatch's incident/v1 and agent/v1.

mod claim;
mod fence;
mod pack;
mod prompt;

pub use claim::{Claim, Verdict};
pub use fence::Fence;
pub use pack::Pack;

use crate::Incident;
use crate::verdict::Run;

/// All that a fixer is told. Its two forms are [`Brief::pack`] and [`Brief::prompt`].
pub struct Brief<'a> {
    pub incident: &'a Incident,
    /// The failure, as it was reproduced.
    pub run: &'a Run,
    /// Every path in the base, in order.
    pub paths: &'a [Vec<u8>],
    pub earlier: Option<&'a Setback>,
    pub fence: Fence<'a>,
}

/// An attempt whose changes came to nothing.
#[derive(Debug, Clone)]
pub enum Setback {
    /// The gate refused them, for this reason.
    Rejected(String),
    /// The check was still red.
    Unverified { patch: Vec<u8>, run: Run },
}

impl Brief<'_> {
    /// The files of the base that the failure's output names, the last named first.
    fn suspects(&self) -> impl Iterator<Item = &str> {
        let words = self.run.output.rsplit(|c: char| {
            c.is_whitespace() || matches!(c, '"' | '\'' | '`' | ':' | ',' | '(' | ')' | '[' | ']')
        });
        let mut seen = std::collections::BTreeSet::new();
        words
            .map(|word| word.trim_start_matches("/work/repo/"))
            .map(|word| word.trim_start_matches("./"))
            .filter(|word| {
                self.paths
                    .binary_search_by(|p| p[..].cmp(word.as_bytes()))
                    .is_ok()
            })
            .filter(move |word| seen.insert(*word))
    }
}
