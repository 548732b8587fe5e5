//! Existing tests may only gain lines.

use super::change::Change;
use super::rejection::Reason;

pub(super) fn check_test_file(change: &Change, formatter: bool) -> Result<(), Reason> {
    match (&change.old, &change.new) {
        (Some(_), None) => Err(Reason::TestChanged("is deleted")),
        (Some(old), Some(new)) if !formatter && !new.content.starts_with(&old.content) => {
            Err(Reason::TestLineChanged(1))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_inline_tests(_: &Change, _: bool) -> Result<(), Reason> {
    Ok(())
}
