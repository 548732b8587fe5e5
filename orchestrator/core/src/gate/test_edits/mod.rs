//! Existing tests may only gain lines, and none that switch them off.

mod alignment;
mod disabling;
mod embedded;
mod language;
mod markers;
mod outline;

pub(super) use self::alignment::align;
pub(super) use self::embedded::{Addition, Anchor, TestModules, additions, check_source_file};
pub use self::embedded::{is_test_module, test_lines};
pub(super) use self::language::{Language, Span};
use super::change::{Change, Entry, Mode};
use super::patterns::text;
use super::rejection::Reason;

pub(super) fn check_test_file(change: &Change, formatter: bool) -> Result<(), Reason> {
    let Some(new) = &change.new else {
        return Err(Reason::TestChanged("is deleted"));
    };
    let language = Language::of(&change.path, &change.old.as_ref().unwrap_or(new).content);
    let Some(old) = &change.old else {
        return language.map_or(Ok(()), |l| {
            disabling::check_new_file(l, &text(&new.content))
        });
    };
    check_form(old, new)?;
    let (old_text, new_text) = (text(&old.content), text(&new.content));
    if formatter {
        return check_rewrite(language, &old_text, &new_text);
    }
    let kept = align(&old.content, &new.content).map_err(Reason::TestLineChanged)?;
    language.map_or(Ok(()), |l| disabling::check(l, &old_text, &new_text, &kept))
}

fn check_form(old: &Entry, new: &Entry) -> Result<(), Reason> {
    let is_binary = old.content.contains(&0) || new.content.contains(&0);
    match (old.mode, new.mode) {
        (Mode::Symlink, _) => Err(Reason::TestChanged("is no longer a symlink")),
        (Mode::Executable, Mode::File) => Err(Reason::TestChanged("is no longer executable")),
        _ if is_binary && old.content != new.content => {
            Err(Reason::TestChanged("its binary content changes"))
        }
        _ => Ok(()),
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
