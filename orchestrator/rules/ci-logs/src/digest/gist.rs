//! The few lines that state a failure, for a place where anyone may read them.

use super::clean::without_annotation;
use super::evidence::Evidence;
use super::render::shorten;
use super::signal::{Kind, kind_of};
use healhost_secrets::scrub;

const MAX_LINES: usize = 8;
/// How many lines at the end stand for a failure that no rule knows.
const LAST_LINES: usize = 3;
const MAX_WIDTH: usize = 200;

/// Takes a digest's text. Commands, traces and whatever else was printed are left out, since a
/// secret with no recognisable form could be among them.
pub fn gist(digest: &str) -> String {
    let mut evidence = Evidence::default();
    let is_content = |line: &&str| !line.trim().is_empty() && !line.starts_with("[…");
    let lines: Vec<_> = digest
        .lines()
        .map(without_annotation)
        .filter(is_content)
        .collect();
    let mut ranked = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let kind = evidence.kind_in_context(line, kind_of(line));
        if let Some(rank) = rank(kind).filter(|_| !lines[..index].contains(line)) {
            // Each rank's first line comes before any rank's second.
            let earlier = ranked.iter().filter(|(_, own, _)| *own == rank).count();
            ranked.push((earlier, rank, index));
        }
    }
    ranked.sort_unstable();
    let mut chosen: Vec<_> = ranked.iter().take(MAX_LINES).map(|it| it.2).collect();
    if chosen.is_empty() {
        chosen.extend(lines.len().saturating_sub(LAST_LINES)..lines.len());
    }
    chosen.sort_unstable();
    let shown = |index: usize| shorten(&scrub(lines[index], &[]), MAX_WIDTH) + "\n";
    chosen.into_iter().map(shown).collect()
}

/// The most telling first. Lines of other kinds do not state a failure.
fn rank(kind: Kind) -> Option<u8> {
    match kind {
        Kind::Failed => Some(0),
        Kind::Cause | Kind::Diagnostic => Some(1),
        Kind::Value | Kind::Note => Some(2),
        Kind::Error | Kind::Difference => Some(3),
        _ => None,
    }
}
