//! Breaks the code itself, for a check whose expectations are in no file: a linter, a build, or a
//! command that compares for itself.

use super::{MAX_FILES, PatchedTree, Sabotage};
use crate::failure::Failure;
use crate::syntax::Language;
use healhost_core::gate::Entry;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// It is valid in no programming language.
const SYNTAX_ERROR: &[u8] = b"\n)] sabotaged \"(\n";

pub fn sabotage(tree: &PatchedTree, failure: &Failure) -> Vec<Sabotage> {
    // Breaking the files that a linter named shows that it still reads them, patched or not.
    let named = failure.named_files(tree.context.base.paths());
    let named = (named.iter().map(|file| file.path))
        .filter(|path| failure.is_static() && Language::of(path, &[]).is_some());
    let mut files = read(tree, named);
    let mut keeps_content = true;
    if files.is_empty() {
        files = read(tree, tree.changes.iter().map(|change| &change.path[..]));
        keeps_content = false;
    }

    let broken = files.iter().cloned().map(|(path, mut entry)| {
        if !keeps_content {
            entry.content.clear();
        }
        entry.content.extend(SYNTAX_ERROR);
        (path, entry)
    });
    // Not every check minds a syntax error, but each must mind the lines that it failed on.
    let relapsed = files.iter().filter_map(|(path, new)| {
        let old = tree.change(path)?.old.as_ref()?;
        let content = with_old_lines_back(&old.content, &new.content);
        let mode = new.mode;
        (content != new.content).then(|| (path.clone(), Entry { mode, content }))
    });
    let sabotages = [
        Sabotage::new("{} broken", broken.collect()),
        Sabotage::new("the old lines of {} put back", relapsed.collect()),
    ];
    sabotages.into_iter().flatten().collect()
}

fn read<'a>(tree: &PatchedTree, paths: impl Iterator<Item = &'a [u8]>) -> Vec<(Vec<u8>, Entry)> {
    let files = paths.filter_map(|path| Some((path.to_vec(), tree.read(path)?)));
    files.take(MAX_FILES).collect()
}

/// `old`, with only the text that `new` inserts, since that is what could hide a file from a tool.
fn with_old_lines_back(old: &[u8], new: &[u8]) -> Vec<u8> {
    let (old, new) = (lines_of(old), lines_of(new));
    let steps = capture_diff_slices(Algorithm::Myers, &old, &new).into_iter();
    let runs = steps.map(|step| match step.as_tag_tuple() {
        (DiffTag::Insert, _, lines) if !new[lines.clone()].concat().trim_ascii().is_empty() => {
            new[lines].concat()
        }
        (_, lines, _) => old[lines].concat(),
    });
    runs.flatten().collect()
}

pub fn lines_of(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|&byte| byte == b'\n').collect()
}
