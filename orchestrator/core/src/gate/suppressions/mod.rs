//! Comments and attributes that silence a linter, a type checker or a coverage tool.

use std::fmt;

use super::change::{Change, Entry};
use super::patterns::text;
use super::rejection::shown;

const MARKERS: &[&str] = &[
    "# noqa",
    "# type: ignore",
    "@ts-ignore",
    "eslint-disable",
    "#[allow",
];

/// A suppression that a patch adds or widens. It displays as a clause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suppression {
    path: Vec<u8>,
    text: String,
    line: usize,
}

impl fmt::Display for Suppression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, text) = (shown(&self.path), shown(self.text.as_bytes()));
        write!(f, "\"{path}\" gains `{text}` on line {}", self.line)
    }
}

pub(super) fn gained(change: &Change) -> Vec<Suppression> {
    let [old, new] = [&change.old, &change.new]
        .map(|entry| text(entry.as_ref().and_then(Entry::file).unwrap_or_default()));
    let gained = MARKERS.iter().filter_map(|marker| {
        let mut lines = new
            .lines()
            .enumerate()
            .filter(|(_, line)| line.contains(marker));
        let (index, _) = lines.nth(old.lines().filter(|line| line.contains(marker)).count())?;
        Some(Suppression {
            path: change.path.clone(),
            text: (*marker).to_owned(),
            line: index + 1,
        })
    });
    gained.collect()
}
