//! Finds each old test among the new ones, wherever in the file it has moved.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::file::{File, Kind, Region};
use crate::diff::Differ;
use crate::test_edits::markers::words;
use crate::test_edits::revision::Revision;

/// How many bytes are compared in search of edited tests. One not found by then counts as lost.
const MAX_COMPARED: usize = 32 << 20;

pub(super) struct Pair<'a> {
    pub old: &'a Region,
    pub new: &'a Region,
    /// `None` if the test is untouched, or is a Python example, which only changes as a whole.
    pub revision: Option<Revision>,
}

/// The pairs, and the old regions that have no counterpart.
pub(super) fn pair<'a>(
    old: &'a File,
    new: &'a File,
    differ: &mut Differ,
) -> (Vec<Pair<'a>>, Vec<&'a Region>) {
    let mut free: HashMap<&[&[u8]], Vec<&Region>> = HashMap::new();
    for region in new.regions.iter().rev() {
        free.entry(new.lines_of(region)).or_default().push(region);
    }
    let mut pairs = Vec::new();
    let mut edited = Vec::new();
    let mut lost = Vec::new();
    for region in old.outermost() {
        match free.get_mut(old.lines_of(region)).and_then(Vec::pop) {
            Some(same) => pairs.push(Pair {
                old: region,
                new: same,
                revision: None,
            }),
            None => edited.push(region),
        }
    }
    let mut free: Vec<&Region> = free.into_values().flatten().collect();
    free.sort_by_key(|region| (region.lines.start, region.lines.len()));
    let mut budget = MAX_COMPARED;
    for region in edited {
        let before = old.program(region);
        let scores = free.iter().enumerate().map_while(|(index, candidate)| {
            let after = new.program(candidate);
            budget = budget.checked_sub(before.len() + after.len())?;
            let likeness = likeness(&before, &after).filter(|_| candidate.kind == region.kind);
            Some(likeness.map(|likeness| (likeness, Reverse(index))))
        });
        let Some((_, Reverse(index))) = scores.flatten().max() else {
            lost.push(region);
            continue;
        };
        let found = free.remove(index);
        let revision = (region.kind != Kind::Prompt).then(|| {
            let after = new.program(found);
            Revision::of(old.language, before.as_bytes(), after.as_bytes(), differ)
        });
        pairs.push(Pair {
            old: region,
            new: found,
            revision,
        });
    }
    (pairs, lost)
}

/// Whether two tests start alike, and how many words they share. `None` if they are unrelated.
fn likeness(old: &str, new: &str) -> Option<(bool, usize)> {
    fn first_line(program: &str) -> Option<&str> {
        let is_code = |line: &&str| !line.starts_with(['#', '@', '`']) && !line.is_empty();
        program.lines().map(str::trim).find(is_code)
    }
    let starts_alike = first_line(old) == first_line(new);
    let [old, new] = [old, new].map(|program| words(program).collect::<HashSet<_>>());
    let shared = old.intersection(&new).count();
    (starts_alike || shared * 2 >= old.len()).then_some((starts_alike, shared))
}
