//! What a fixer is told, and what it may say back: flare-dispatch's incident/v1 and agent/v1.

mod background;
mod fence;
mod pack;
mod prompt;
mod result;

pub use background::Background;
pub use fence::Fence;
pub use pack::{MAX_NOTES, Pack};
pub use result::{FixerResult, Verdict};

use crate::HealSpec;
use crate::verdict::Run;

/// All that a fixer is told. Its two forms are [`Brief::pack_with`] and
/// [`Brief::prompt_with`].
pub struct Brief<'a> {
    pub incident: &'a HealSpec,
    /// The failure, as it was reproduced, or the green run that a regression test must turn red.
    pub run: &'a Run,
    /// Every path in the base, in order.
    pub paths: &'a [Vec<u8>],
    pub earlier: Option<&'a AttemptFeedback>,
    pub fence: Fence<'a>,
}

/// Why an earlier attempt's changes were not accepted.
#[derive(Debug, Clone)]
pub enum AttemptFeedback {
    /// The gate refused them, for this reason.
    Rejected(String),
    /// The check was still red.
    Unverified { patch: Vec<u8>, run: Run },
}

impl Brief<'_> {
    /// The host's suspects come before the sender's. Only paths that exist in the base count.
    fn suspects_given(&self, background: &Background) -> Vec<&str> {
        let found = background
            .correlation
            .iter()
            .flat_map(|it| &it.suspect_files);
        let told = background.report.iter().flat_map(|it| &it.suspect_files);
        let seen = self.suspects().filter(|_| !self.run.passed());
        let mut known = std::collections::BTreeSet::new();
        (found.filter_map(|name| self.path(name)).chain(seen))
            .chain(told.filter_map(|name| self.path(name)))
            .filter(|path| known.insert(*path))
            .take(200)
            .collect()
    }

    /// The files of the base that the failure's output names: those in the lines that explain it,
    /// then the others, the last named first.
    fn suspects(&self) -> impl Iterator<Item = &str> {
        let telling = self.fence.digest(&self.run.output, 0).suspect_files;
        let words = self.run.output.rsplit(|c: char| {
            c.is_whitespace() || matches!(c, '"' | '\'' | '`' | ':' | ',' | '(' | ')' | '[' | ']')
        });
        let others = words
            .map(healhost_ci_logs::digest::within_checkout)
            .filter_map(|word| self.path(word.trim_start_matches("./")));
        let mut seen = std::collections::BTreeSet::new();
        (telling.into_iter())
            .filter_map(|name| self.path(&name).or_else(|| self.only_path_ending(&name)))
            .chain(others)
            .filter(move |path| seen.insert(*path))
    }

    fn path(&self, name: &str) -> Option<&str> {
        let at = self.paths.binary_search_by(|p| p[..].cmp(name.as_bytes()));
        str::from_utf8(&self.paths[at.ok()?]).ok()
    }

    /// Go, the JVM and the tools of a workspace name a file from some directory below the root.
    fn only_path_ending(&self, name: &str) -> Option<&str> {
        let end = format!("/{name}");
        let mut paths = self.paths.iter().filter(|p| p.ends_with(end.as_bytes()));
        str::from_utf8(paths.next().filter(|_| paths.next().is_none())?).ok()
    }
}
