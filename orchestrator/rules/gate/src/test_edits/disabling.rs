//! Inserted lines that switch an existing test off. A new test may skip itself.

use std::collections::{HashMap, HashSet};

use super::language::Language;
use super::markers;
use super::outline::{Line, outline};
use crate::rejection::Reason;

/// `kept` holds, for each line of `old`, its index in `new`.
pub(super) fn check(
    language: Language,
    old: &str,
    new: &str,
    kept: &[usize],
) -> Result<(), Reason> {
    let old_code = language.code(old);
    let new_code = language.code(new);
    let edit = Edit {
        old: outline(language, old, &old_code),
        new: outline(language, new, &new_code),
        kept,
    };
    edit.check_markers()?;
    edit.check_places()?;
    edit.check_decorators()?;
    match language {
        Language::Python | Language::Script => edit.check_names(),
        _ => Ok(()),
    }
}

pub(super) fn check_new_file(language: Language, source: &str) -> Result<(), Reason> {
    let code = language.code(source);
    let mut lines = code.lines().enumerate();
    let found = lines.find_map(|(number, code)| Some((markers::run_wide(code)?, number)));
    found.map_or(Ok(()), |(marker, at)| disabled(&format!("`{marker}`"), at))
}

fn disabled(how: &str, number: usize) -> Result<(), Reason> {
    let how = how.to_owned();
    let line = number + 1;
    Err(Reason::TestDisabled { how, line })
}

struct Edit<'a> {
    old: Vec<Line<'a>>,
    new: Vec<Line<'a>>,
    kept: &'a [usize],
}

impl Edit<'_> {
    fn is_inserted(&self, line: &Line) -> bool {
        self.kept.binary_search(&line.number).is_err()
    }

    /// The last inserted line before where an old line now is.
    fn insertion_before(&self, old: &Line) -> usize {
        let mut before = (0..self.kept[old.number]).rev();
        let inserted = before.find(|number| self.kept.binary_search(number).is_err());
        inserted.unwrap_or(self.kept[old.number])
    }

    /// For each new line, whether a skip in its block would reach an old test.
    fn reaches_old_tests(&self) -> Vec<bool> {
        let mut reaches = vec![false; self.new.len()];
        for (index, line) in self.new.iter().enumerate().rev() {
            reaches[index] |= !self.is_inserted(line) && line.has_words();
            if let Some(parent) = line.parent {
                reaches[parent] |= reaches[index];
            }
        }
        reaches
    }

    /// For each new line, whether it opens a hook of a group that holds old tests.
    fn hooks(&self, reaches: &[bool]) -> Vec<bool> {
        let mut hooks = vec![false; self.new.len()];
        for (index, line) in self.new.iter().enumerate() {
            hooks[line.decorates.unwrap_or(index)] |=
                line.parent.is_none_or(|group| reaches[group]) && markers::is_hook(line.code);
        }
        hooks
    }

    fn check_markers(&self) -> Result<(), Reason> {
        let reaches = self.reaches_old_tests();
        let hooks = self.hooks(&reaches);
        // For each line, the function that the lines under it belong to.
        let mut functions: Vec<Option<usize>> = Vec::with_capacity(self.new.len());
        for (index, line) in self.new.iter().enumerate() {
            let function = line.parent.and_then(|parent| functions[parent]);
            let is_control = markers::is_control(line.code);
            functions.push(if is_control { function } else { Some(index) });
            if !self.is_inserted(line) {
                continue;
            }
            let marker = match line.decorates {
                Some(target) if reaches[target] => markers::excusing_decorator(line.code),
                None if function.is_none_or(|f| reaches[f] || hooks[f]) => markers::skip(line.code),
                _ => None,
            };
            if let Some(marker) = marker.or_else(|| markers::file_wide(line.code)) {
                return disabled(&format!("`{marker}`"), line.number);
            }
        }
        Ok(())
    }

    /// Old code must still be code, in the block where it was.
    fn check_places(&self) -> Result<(), Reason> {
        for old in self.old.iter().filter(|line| line.has_words()) {
            let number = self.kept[old.number];
            let Ok(index) = self.new.binary_search_by_key(&number, |line| line.number) else {
                return disabled("a comment or string around it", self.insertion_before(old));
            };
            let new = &self.new[index];
            let old_parent = old.parent.map(|parent| self.old[parent].text);
            let new_parent = new.parent.map(|parent| self.new[parent].text);
            if old.braces != new.braces || old_parent != new_parent {
                return disabled("a new block around it", self.insertion_before(old));
            }
        }
        Ok(())
    }

    /// A function that is inserted below `#[test]` takes it from the old one.
    fn check_decorators(&self) -> Result<(), Reason> {
        let new = self.new.iter().filter_map(|l| Some((l, l.decorates?)));
        let new: HashSet<_> = new.map(|(l, to)| (l.text, self.new[to].number)).collect();
        for line in &self.old {
            if let Some(target) = line.decorates.map(|target| &self.old[target])
                && !new.contains(&(line.text, self.kept[target.number]))
            {
                let how = "code that parts it from its attribute";
                return disabled(how, self.insertion_before(target));
            }
        }
        Ok(())
    }

    /// A second definition of a name replaces the first.
    fn check_names(&self) -> Result<(), Reason> {
        let mut bound = HashMap::new();
        for line in &self.new {
            let Some(name) = markers::bound_test(line.code) else {
                continue;
            };
            let is_inserted = self.is_inserted(line);
            if bound.insert((line.parent, name), is_inserted) == Some(false) && is_inserted {
                return disabled("a second definition of its name", line.number);
            }
        }
        Ok(())
    }
}
