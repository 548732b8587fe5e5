//! Finds each old test among the new ones, wherever in the file it has moved.

use std::collections::HashMap;

use super::disabled;
use super::file::{File, Kind, Region};
use crate::gate::rejection::Reason;
use crate::gate::test_edits::alignment::align;

/// How many bytes are compared in search of tests that grew. One not found by then counts as lost.
const MAX_COMPARED: usize = 32 << 20;

pub(super) struct Pair<'a> {
    pub old: &'a Region,
    pub new: &'a Region,
    /// For each line of `old`, its index in `new`.
    pub kept: Vec<usize>,
}

pub(super) fn pair<'a>(old: &'a File, new: &'a File) -> Result<Vec<Pair<'a>>, Reason> {
    let mut free: HashMap<&[&[u8]], Vec<&Region>> = HashMap::new();
    for region in new.regions.iter().rev() {
        free.entry(new.lines_of(region)).or_default().push(region);
    }
    let (mut pairs, mut changed) = (Vec::new(), Vec::new());
    for old_region in old.outermost() {
        let lines = old.lines_of(old_region);
        match free.get_mut(lines).and_then(Vec::pop) {
            Some(new) => pairs.push(Pair {
                old: old_region,
                new,
                kept: (0..lines.len()).collect(),
            }),
            None => changed.push(old_region),
        }
    }
    let mut free: Vec<&Region> = free.into_values().flatten().collect();
    free.sort_by_key(|region| (region.lines.start, region.lines.len()));
    let mut budget = MAX_COMPARED;
    for old_region in changed {
        let before = old.lines_of(old_region).concat();
        let grown = free.iter().enumerate().map_while(|(index, region)| {
            let after = new.lines_of(region).concat();
            budget = budget.checked_sub(before.len() + after.len())?;
            // A line that joins a Python example changes its input, options or expected output.
            let may_grow = region.kind == old_region.kind && region.kind != Kind::Prompt;
            Some(
                may_grow
                    .then(|| align(&before, &after).ok())
                    .flatten()
                    .map(|kept| (index, kept)),
            )
        });
        let Some((index, kept)) = grown.flatten().next() else {
            return Err(loss(old_region, &before, new));
        };
        pairs.push(Pair {
            old: old_region,
            new: free.remove(index),
            kept,
        });
    }
    Ok(pairs)
}

/// Why a test has no counterpart: one of its lines is gone, or they no longer make up that test.
fn loss(region: &Region, lines: &[u8], new: &File) -> Reason {
    match align(lines, new.content) {
        Err(line) => Reason::TestLineChanged(region.lines.start + line),
        Ok(kept) => disabled(
            "a change in or around it",
            kept.first().copied().unwrap_or(0),
        ),
    }
}
