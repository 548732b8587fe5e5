//! Breaks the code itself, for a check whose expectations are in no file: a linter, a build, or a
//! command that compares for itself.

use super::definitions::{fail_at_once, failing_statement};
use super::edits;
use super::{MAX_FILES, PatchedTree, Sabotage};
use crate::failure::Failure;
use crate::syntax::{Language, Source, descendants};
use healhost_ci_logs::digest::Class;
use healhost_gate::Entry;
use healhost_gate::diff::{Differ, lines};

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

    let has_run = failure.class == Class::Test || failure.output.contains("Traceback (most");
    let broken = files.iter().cloned().map(|(path, mut entry)| {
        if keeps_content {
            entry.content.extend(SYNTAX_ERROR);
        } else {
            let throwing = has_run.then(|| throwing(&path, &entry.content)).flatten();
            entry.content = throwing.unwrap_or(SYNTAX_ERROR.to_vec());
        }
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

/// A script that throws from each of its functions, and at its end. Unlike a syntax error, this
/// leaves in place an early exit that the patch may have added.
fn throwing(path: &[u8], content: &[u8]) -> Option<Vec<u8>> {
    use Language::{JavaScript, Python, Ruby};
    let source = Source::parse(path, content)?;
    if !matches!(source.language, JavaScript | Python | Ruby) {
        return None;
    }
    let functions = descendants(source.root()).filter(|it| source.function_name(*it).is_some());
    let edits =
        functions.filter_map(|it| fail_at_once(&source, it, it.child_by_field_name("body")?));
    let mut content = edits::apply(content, edits.collect());
    content.extend(format!("\n{}\n", failing_statement(source.language)).bytes());
    Some(content)
}

fn read<'a>(tree: &PatchedTree, paths: impl Iterator<Item = &'a [u8]>) -> Vec<(Vec<u8>, Entry)> {
    let files = paths.filter_map(|path| Some((path.to_vec(), tree.read(path)?)));
    files.take(MAX_FILES).collect()
}

/// `old`, with only the text that `new` inserts, since that is what could hide a file from a tool.
fn with_old_lines_back(old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(lines);
    let mut content = Vec::new();
    let mut copied = 0;
    for edit in Differ::default().edits(&old, &new) {
        let inserted = new[edit.new].concat();
        if edit.old.is_empty() && !inserted.trim_ascii().is_empty() {
            content.extend(old[copied..edit.old.start].concat());
            content.extend(inserted);
            copied = edit.old.start;
        }
    }
    content.extend(old[copied..].concat());
    content
}
