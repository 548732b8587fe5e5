//! A diff of lines. Its time is bounded by limits on the number of lines, since the gate may not
//! read a clock.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// How many lines, old and new, between the first change and the last are compared.
const MAX_FILE_LINES: usize = 20_000;
const MAX_PATCH_LINES: usize = 100_000;

/// A run of old lines, and the new lines that replace it.
#[derive(Clone)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Edit {
    pub fn new(old: Range<usize>, new: Range<usize>) -> Edit {
        Edit { old, new }
    }
}

/// The lines, each with its line break.
pub fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|&byte| byte == b'\n').collect()
}

pub struct Differ {
    lines_left: usize,
}

impl Default for Differ {
    fn default() -> Differ {
        Differ {
            lines_left: MAX_PATCH_LINES,
        }
    }
}

impl Differ {
    /// The edits in order, with an unchanged line between any two. Input over the limits gives one
    /// edit that covers every change.
    pub fn edits(&mut self, old: &[&[u8]], new: &[&[u8]]) -> Vec<Edit> {
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let old = &old[start..];
        let new = &new[start..];
        let ends = old.iter().rev().zip(new.iter().rev());
        let end = ends.take_while(|(a, b)| a == b).count();
        let old = &old[..old.len() - end];
        let new = &new[..new.len() - end];
        let size = old.len() + new.len();
        if size > self.lines_left.min(MAX_FILE_LINES) {
            return vec![Edit {
                old: start..start + old.len(),
                new: start..start + new.len(),
            }];
        }
        self.lines_left -= size;
        let mut edits: Vec<Edit> = Vec::new();
        let mut old_at = start;
        let mut new_at = start;
        for step in capture_diff_slices(Algorithm::Myers, old, new) {
            let old = old_at..old_at + step.old_range().len();
            let new = new_at..new_at + step.new_range().len();
            (old_at, new_at) = (old.end, new.end);
            match edits.last_mut() {
                _ if step.tag() == DiffTag::Equal => {}
                Some(last) if last.old.end == old.start => {
                    (last.old.end, last.new.end) = (old.end, new.end)
                }
                _ => edits.push(Edit { old, new }),
            }
        }
        edits
    }
}
