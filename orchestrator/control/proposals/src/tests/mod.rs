//! Proposals for small repositories that are held in memory.

mod hostile;
mod jobs;
mod manifests;

use super::{Check, Files, Proposal};
use healhost_gate::{Base, Entry, Mode};

const WORKFLOW: &str = ".github/workflows/ci.yml";

struct Memory<'a> {
    paths: Vec<Vec<u8>>,
    files: &'a [(&'a str, &'a str)],
}

impl Base for Memory<'_> {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        let (_, text) = self.files.iter().find(|(own, _)| own.as_bytes() == path)?;
        let mode = Mode::File;
        let content = text.as_bytes().to_vec();
        Some(Entry { mode, content })
    }
}

fn propose(files: &[(&str, &str)]) -> Proposal {
    let mut paths: Vec<_> = files.iter().map(|(path, _)| Vec::from(*path)).collect();
    paths.sort();
    let base = Memory { paths, files };
    let size = |path: &str| {
        base.read(path.as_bytes())
            .map_or(0, |e| e.content.len() as u64)
    };
    Proposal::new(
        "https://git.test/acme/api.git",
        "c0ffee",
        &Files::new(&base, &size),
    )
}

#[track_caller]
fn only(mut proposal: Proposal) -> Check {
    assert_eq!(proposal.checks.len(), 1, "{}", proposal.to_toml());
    proposal.checks.remove(0)
}

#[track_caller]
fn assert_skipped(proposal: &Proposal, reason: &str) {
    let is_explained = proposal.skipped.iter().any(|s| s.reason.contains(reason));
    assert!(proposal.checks.is_empty() && is_explained, "{proposal:?}");
}
