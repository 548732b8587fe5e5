//! Existing tests may gain lines, and change for a person to review. They may not be removed,
//! emptied or switched off.

mod alignment;
mod assertions;
mod cases;
mod disabling;
mod embedded;
mod imports;
mod inventory;
mod language;
mod markers;
mod outline;
mod revision;
mod support;
mod test_change;
mod tokens;
mod weakening;

pub(super) use self::embedded::{Addition, Additions, Anchor, TestModules, check_source_file};
pub use self::embedded::{is_test_module, test_lines};
pub(super) use self::language::{Language, Span};
use self::revision::{Effect, Revision};
pub use self::test_change::TestChange;
use super::change::{Change, Entry, Mode};
use super::diff::Differ;
use super::patterns::text;
use super::rejection::Reason;

/// Returns what the change does to the tests that the file already had.
pub(super) fn check_test_file(
    change: &Change,
    formatter: bool,
    differ: &mut Differ,
) -> Result<Vec<TestChange>, Reason> {
    let Some(new) = &change.new else {
        return Err(Reason::TestChanged("is deleted"));
    };
    if let Some(old) = &change.old {
        check_mode(old, new)?;
    }
    let old = change.old.as_ref().map_or(&[][..], |old| &old.content);
    let language = language_of(change);
    let is_support = support::is_support_file(&change.path);
    if change.old.is_none() && !is_support {
        let check = |language| disabling::check_new_file(language, &text(&new.content));
        return language.map_or(Ok(()), check).map(|()| Vec::new());
    } else if old.contains(&0) || new.content.contains(&0) {
        return check_binary(change, old, &new.content, formatter || is_support);
    } else if formatter && !is_support {
        return check_rewrite(language, &text(old), &text(&new.content)).map(|()| Vec::new());
    }
    let revision = Revision::of(language, old, &new.content, differ);
    if is_support {
        // A formatter's changes are not listed for review, so here it may only change layout.
        let language = language.filter(|_| !formatter || !revision.has(Effect::Change));
        let language = language.ok_or(Reason::RunnerConfiguration)?;
        support::check(language, old, &new.content, &revision)?;
    }
    revision.check()?;
    Ok(revision.changes(&change.path, 0))
}

/// What an accepted change adds to a test file that is text before and after.
pub(super) fn additions_to_test_file(
    change: &Change,
    old: &[u8],
    new: &[u8],
    differ: &mut Differ,
) -> Additions {
    let mut additions = Additions::default();
    additions.extend(&Revision::of(language_of(change), old, new, differ), 0, 0);
    additions
}

fn language_of(change: &Change) -> Option<Language> {
    let entry = change.old.as_ref().or(change.new.as_ref())?;
    Language::of(&change.path, &entry.content)
}

fn check_mode(old: &Entry, new: &Entry) -> Result<(), Reason> {
    match (old.mode, new.mode) {
        (Mode::Symlink, _) => Err(Reason::TestChanged("is no longer a symlink")),
        (Mode::Executable, Mode::File) => Err(Reason::TestChanged("is no longer executable")),
        _ => Ok(()),
    }
}

fn check_binary(
    change: &Change,
    old: &[u8],
    new: &[u8],
    must_stay: bool,
) -> Result<Vec<TestChange>, Reason> {
    if old == new {
        Ok(Vec::new())
    } else if new.is_empty() {
        Err(Reason::TestChanged("is emptied"))
    } else if must_stay || language_of(change).is_some() {
        // Otherwise one NUL byte would hide a test's code from the rules.
        Err(Reason::TestChanged("its binary content changes"))
    } else {
        Ok(vec![TestChange::binary(&change.path, old.len(), new.len())])
    }
}

/// A formatter may change every line, but the tests have to survive it.
fn check_rewrite(language: Option<Language>, old: &str, new: &str) -> Result<(), Reason> {
    let tests = |source| language.map(|language| markers::count_tests(&language.code(source)));
    if new.trim().is_empty() && !old.trim().is_empty() {
        Err(Reason::TestChanged("is emptied"))
    } else if tests(new) < tests(old) {
        Err(Reason::TestChanged("loses a test"))
    } else {
        Ok(())
    }
}
