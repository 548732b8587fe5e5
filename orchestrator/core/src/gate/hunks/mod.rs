//! A patch cut into pieces that apply independently.

use std::collections::HashSet;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::change::{Change, Entry};
use super::judge::{Accepted, Context};
use super::policy::{PathClass, Policy};

/// The pieces of an accepted patch, numbered from zero in the order of their paths and lines.
#[derive(Debug, Clone)]
pub struct Hunks {
    changes: Vec<Change>,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
struct Piece {
    change: usize,
    /// The old and new bytes, or `None` for the whole change.
    edit: Option<(Range<usize>, Range<usize>)>,
    is_test: bool,
}

impl Hunks {
    pub fn of(policy: &Policy, context: &Context, accepted: &Accepted) -> Hunks {
        let (changes, mut pieces) = (accepted.changes().to_vec(), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            let is_test = policy.classify(&change.path, context.scripts) == PathClass::Test
                && !policy.opts_in_to_measure(&change.path)
                && !context.formatter;
            let edits = cut(change).map_or(vec![None], |e| e.into_iter().map(Some).collect());
            pieces.extend(edits.into_iter().map(|edit| Piece {
                change: index,
                edit,
                is_test,
            }));
        }
        Hunks { changes, pieces }
    }

    /// The pieces that add to tests.
    pub fn tests(&self) -> Vec<usize> {
        (0..self.pieces.len())
            .filter(|&i| self.pieces[i].is_test)
            .collect()
    }

    /// The pieces that [`Hunks::tests`] leaves.
    pub fn others(&self) -> Vec<usize> {
        (0..self.pieces.len())
            .filter(|&i| !self.pieces[i].is_test)
            .collect()
    }

    /// The changes that apply only these pieces to the base.
    pub fn select(&self, pieces: &[usize]) -> Vec<Change> {
        let wanted: HashSet<_> = pieces.iter().collect();
        let chosen = self
            .pieces
            .iter()
            .enumerate()
            .filter(|(i, _)| wanted.contains(i));
        let chosen: Vec<&Piece> = chosen.map(|(_, piece)| piece).collect();
        let apply = |pieces: &[&Piece]| {
            let mut change = self.changes[pieces[0].change].clone();
            if let (Some(old), Some(new), Some(_)) = (&change.old, &mut change.new, &pieces[0].edit)
            {
                let (mut content, mut at) = (Vec::new(), 0);
                for (from, to) in pieces.iter().filter_map(|piece| piece.edit.clone()) {
                    content.extend(&old.content[at..from.start]);
                    content.extend(&new.content[to]);
                    at = from.end;
                }
                content.extend(&old.content[at..]);
                new.content = content;
            }
            change
        };
        chosen
            .chunk_by(|a, b| a.change == b.change)
            .map(apply)
            .collect()
    }
}

fn cut(change: &Change) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    let (old, new) = (change.old.as_ref()?, change.new.as_ref()?);
    fn lines(entry: &Entry) -> Option<Vec<&[u8]>> {
        let lines: Vec<_> = entry
            .file()?
            .split_inclusive(|&byte| byte == b'\n')
            .collect();
        (!entry.content.contains(&0) && lines.len() < 5000).then_some(lines)
    }
    let (a, b) = (lines(old)?, lines(new).filter(|_| old.mode == new.mode)?);
    let bytes = |lines: &[&[u8]], range: Range<usize>| {
        lines[..range.start].concat().len()..lines[..range.end].concat().len()
    };
    let ops = capture_diff_slices(Algorithm::Myers, &a, &b);
    let ops = ops.iter().filter(|op| op.tag() != DiffTag::Equal);
    Some(
        ops.map(|op| (bytes(&a, op.old_range()), bytes(&b, op.new_range())))
            .collect(),
    )
}
