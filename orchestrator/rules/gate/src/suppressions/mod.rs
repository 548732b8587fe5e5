//! Comments and attributes that silence a linter, a type checker, a formatter or a coverage tool.

mod spellings;

use std::collections::{HashMap, HashSet};
use std::fmt;

use self::spellings::{Found, find};
use super::change::{Change, Entry};
use super::patterns::text;
use super::rejection::shown;

/// One suppression already sends a patch to a person, so the list can stop here.
const MAX_REPORTED: usize = 100;
/// How many of a file's old suppressions are tried as the origin of an edited one.
const MAX_CANDIDATES: usize = 256;

/// A suppression that a patch adds or widens. It displays as a clause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suppression {
    path: Vec<u8>,
    text: String,
    line: usize,
}

impl fmt::Display for Suppression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = shown(&self.path);
        let text = shown(self.text.as_bytes());
        write!(f, "\"{path}\" gains `{text}` on line {}", self.line)
    }
}

/// The suppressions that are new. Each old one cancels one new one: an identical one on the same
/// code in any file of the patch or, failing that, one in the same file that is no wider and seems
/// to replace it.
pub(super) fn gained(changes: &[Change], formatter: bool) -> Vec<Suppression> {
    let found = |side: fn(&Change) -> &Option<Entry>| {
        changes.iter().enumerate().flat_map(move |(file, change)| {
            let content = side(change)
                .as_ref()
                .and_then(Entry::file)
                .unwrap_or_default();
            find(&change.path, &text(content))
                .into_iter()
                .map(move |found| (file, found))
        })
    };
    let old: Vec<(usize, Found)> = found(|change| &change.old).collect();
    let mut new: Vec<(usize, Found)> = found(|change| &change.new).collect();
    let mut spare = vec![true; old.len()];
    for may_move in [false, true] {
        let place = |file: usize| (!may_move).then_some(file);
        let mut same: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, (file, found)) in old.iter().enumerate().rev().filter(|(i, _)| spare[*i]) {
            same.entry((place(*file), found.effect.clone(), found.subject.clone()))
                .or_default()
                .push(index);
        }
        new.retain(|(file, found)| {
            let origins =
                same.get_mut(&(place(*file), found.effect.clone(), found.subject.clone()));
            origins
                .and_then(Vec::pop)
                .inspect(|&origin| spare[origin] = false)
                .is_none()
        });
    }
    let mut origins = vec![Vec::new(); changes.len()];
    for ((file, found), _) in old.iter().zip(spare).filter(|(_, is_spare)| *is_spare) {
        origins[*file].push(found);
    }
    let gained = new.into_iter().filter(|(file, new)| {
        let is_origin = |old: &&Found| {
            old.effect.covers(&new.effect) && (formatter || is_in_place_of(old, new))
        };
        let origin = origins[*file]
            .iter()
            .take(MAX_CANDIDATES)
            .position(is_origin);
        origin.map(|index| origins[*file].remove(index)).is_none()
    });
    let suppression = |(file, found): (usize, Found)| Suppression {
        path: changes[file].path.clone(),
        text: found.text,
        line: found.line + 1,
    };
    gained.take(MAX_REPORTED).map(suppression).collect()
}

/// Whether the code under it has a neighbour, or more than half of its words, in common.
fn is_in_place_of(old: &Found, new: &Found) -> bool {
    let [before, after] = [old, new].map(|found| {
        let words = found
            .subject
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words
            .filter(|word| !word.is_empty())
            .collect::<HashSet<_>>()
    });
    let mut neighbours = old.neighbours.iter().zip(&new.neighbours);
    neighbours.any(|(a, b)| a == b)
        || 2 * before.intersection(&after).count() > before.len().min(after.len())
}
