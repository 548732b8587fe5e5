//! Sorts the edits to one test file, or to one test in a source file, by what they do to it.

use std::ops::Range;

use super::alignment::align;
use super::language::Language;
use super::test_change::TestChange;
use super::tokens::{Token, on_lines, tokens, whole_lines};
use super::{disabling, imports, weakening};
use crate::diff::{Differ, Edit, lines};
use crate::patterns::text;
use crate::rejection::Reason;

/// A diff can cut one reformatted statement into several edits. This many are read together.
const MAX_JOINED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// New lines.
    Insertion,
    /// An old line that only gains something: a name in an import, or its missing line break.
    Extension,
    /// The same code, laid out differently.
    Layout,
    /// Anything else. It may change what a test expects.
    Change,
}

pub(crate) struct Revision {
    language: Option<Language>,
    old: Vec<u8>,
    new: Vec<u8>,
    /// In the order of both files.
    edits: Vec<(Effect, Edit)>,
}

impl Revision {
    /// `language` is `None` for data, in which every byte counts.
    pub fn of(language: Option<Language>, old: &[u8], new: &[u8], differ: &mut Differ) -> Self {
        let mut revision = Revision {
            language,
            edits: line_edits(old, new, differ),
            old: old.to_vec(),
            new: new.to_vec(),
        };
        if let Some(language) = language {
            revision.read_as_code(language);
        }
        // The patch is also run without its insertions. If that would lose a test, as when a test
        // has moved, the insertions count as part of the change.
        if revision.has(Effect::Change) && revision.has(Effect::Insertion) {
            let rest = revision.apply(|effect| effect != Effect::Insertion);
            if weakening::check(language, &text(old), &text(&rest), &[]).is_err() {
                for (effect, _) in &mut revision.edits {
                    if *effect == Effect::Insertion {
                        *effect = Effect::Change;
                    }
                }
            }
        }
        revision
    }

    pub fn edits(&self, wanted: Effect) -> impl Iterator<Item = &Edit> {
        let edits = self.edits.iter();
        edits.filter_map(move |(effect, edit)| (*effect == wanted).then_some(edit))
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.edits(effect).next().is_some()
    }

    /// Refuses edits that remove, empty or switch off a test.
    pub fn check(&self) -> Result<(), Reason> {
        let new = text(&self.new);
        if self.has(Effect::Change) {
            let inserted = self.edits(Effect::Insertion).map(|edit| edit.new.clone());
            let inserted: Vec<_> = inserted.collect();
            weakening::check(self.language, &text(&self.old), &new, &inserted)?;
        }
        let Some(language) = self.language.filter(|_| self.has(Effect::Insertion)) else {
            return Ok(());
        };
        let before = self.apply(|effect| effect != Effect::Insertion);
        let kept = align(&before, &self.new).map_err(Reason::TestRemoved)?;
        disabling::check(language, &text(&before), &new, &kept)
    }

    /// `first_line` is where the new text starts in its file.
    pub fn changes(&self, path: &[u8], first_line: usize) -> Vec<TestChange> {
        let old = lines(&self.old);
        let new = lines(&self.new);
        let describe = |edit: &Edit| {
            let line = first_line + edit.new.start;
            TestChange::text(path, line, &old[edit.old.clone()], &new[edit.new.clone()])
        };
        let changes = self.edits(Effect::Change).take(TestChange::MAX_LISTED);
        changes.map(describe).collect()
    }

    /// The old content with some of the edits.
    fn apply(&self, is_wanted: impl Fn(Effect) -> bool) -> Vec<u8> {
        let old = lines(&self.old);
        let new = lines(&self.new);
        let mut content = Vec::new();
        let mut at = 0;
        for (_, edit) in self.edits.iter().filter(|(effect, _)| is_wanted(*effect)) {
            content.extend(old[at..edit.old.start].concat());
            content.extend(new[edit.new.clone()].concat());
            at = edit.old.end;
        }
        content.extend(old[at..].concat());
        content
    }

    /// Finds the edits that only change layout, or only add names to an import.
    fn read_as_code(&mut self, language: Language) {
        let old_text = text(&self.old);
        let new_text = text(&self.new);
        let old = Code::read(language, &old_text);
        let new = Code::read(language, &new_text);
        let plain = std::mem::take(&mut self.edits).into_iter();
        self.edits = plain.flat_map(|edit| as_import(edit, &old, &new)).collect();
        if language.may_hide_text(&old_text) || language.may_hide_text(&new_text) {
            return;
        }
        let same_imports = old.sorted_imports() == new.sorted_imports();
        let old = old.without_layout(same_imports);
        let with_layout = find_layout(&self.edits, &old, &new.without_layout(same_imports));
        let without_layout = std::mem::replace(&mut self.edits, with_layout);
        // Indenting one line of Python can move the untouched lines after it to another block.
        if self.has(Effect::Layout) {
            let laid_out = self.apply(|effect| effect == Effect::Layout);
            if Code::read(language, &text(&laid_out)).without_layout(same_imports) != old {
                self.edits = without_layout;
            }
        }
    }
}

struct Code<'a> {
    language: Language,
    source: &'a str,
    tokens: Vec<Token<'a>>,
    imports: Vec<Range<usize>>,
}

impl<'a> Code<'a> {
    fn read(language: Language, source: &'a str) -> Self {
        let tokens = tokens(language, source);
        let imports = imports::find(&tokens);
        Code {
            language,
            source,
            tokens,
            imports,
        }
    }

    fn sorted_imports(&self) -> Vec<Vec<String>> {
        imports::sorted(&self.tokens, &self.imports)
    }

    /// Formatters sort imports, so those are left out if both sides have the same.
    fn without_layout(mut self, same_imports: bool) -> Vec<Token<'a>> {
        if self.language == Language::Script {
            return whole_lines(self.source);
        } else if same_imports {
            (self.tokens).retain(|token| !imports::contain(&self.imports, token.line));
        }
        self.tokens
    }
}

fn line_edits(old: &[u8], new: &[u8], differ: &mut Differ) -> Vec<(Effect, Edit)> {
    let old_lines = lines(old);
    let new_lines = lines(new);
    let Ok(kept) = align(old, new) else {
        let edits = differ.edits(&old_lines, &new_lines).into_iter();
        let effect = |edit: &Edit| match edit.old.len() {
            0 => Effect::Insertion,
            _ => Effect::Change,
        };
        return edits.map(|edit| (effect(&edit), edit)).collect();
    };
    let mut edits = Vec::new();
    let mut next = 0;
    for (index, place) in kept.into_iter().chain([new_lines.len()]).enumerate() {
        if next < place {
            edits.push((Effect::Insertion, Edit::new(index..index, next..place)));
        }
        next = place + 1;
        if old_lines.get(index) != new_lines.get(place) {
            edits.push((Effect::Extension, Edit::new(index..index + 1, place..next)));
        }
    }
    edits
}

/// Gives `effect` to the part of an edit that makes the new lines `core`. The rest are insertions.
fn narrowed(edit: &Edit, core: Range<usize>, effect: Effect) -> Vec<(Effect, Edit)> {
    let Edit { old, new } = edit;
    let before = Edit::new(old.start..old.start, new.start..core.start);
    let after = Edit::new(old.end..old.end, core.end..new.end);
    let mut parts = vec![
        (Effect::Insertion, before),
        (effect, Edit::new(old.clone(), core)),
        (Effect::Insertion, after),
    ];
    parts.retain(|(_, part)| !part.old.is_empty() || !part.new.is_empty());
    parts
}

fn as_import((effect, edit): (Effect, Edit), old: &Code, new: &Code) -> Vec<(Effect, Edit)> {
    let is_import = |line: &usize| imports::contain(&new.imports, *line);
    if effect == Effect::Change
        && (edit.old.clone()).all(|line| imports::contain(&old.imports, line))
        && let Some(first) = edit.new.clone().find(is_import)
    {
        let core = first..first + (first..edit.new.end).take_while(is_import).count();
        let before = &old.tokens[on_lines(&old.tokens, &edit.old)];
        if imports::gains_names(before, &new.tokens[on_lines(&new.tokens, &core)]) {
            return narrowed(&edit, core, Effect::Extension);
        }
    }
    vec![(effect, edit)]
}

fn find_layout(mut edits: &[(Effect, Edit)], old: &[Token], new: &[Token]) -> Vec<(Effect, Edit)> {
    let is_layout = |edit: &Edit| old[on_lines(old, &edit.old)] == new[on_lines(new, &edit.new)];
    let mut found = Vec::new();
    let is_all_layout = old == new;
    while let Some((effect, first)) = edits.first() {
        let through = |(_, last): &(Effect, Edit)| {
            Edit::new(first.old.start..last.old.end, first.new.start..last.new.end)
        };
        let mut joined = edits.iter().take(MAX_JOINED).map(through);
        let last = joined.position(|edit| is_all_layout || is_layout(&edit));
        if let Some(last) = last {
            found.push((Effect::Layout, through(&edits[last])));
        } else if *effect == Effect::Change
            && let Some(core) = same_code_at_an_end(first, old, new)
        {
            found.extend(narrowed(first, core, Effect::Layout));
        } else {
            found.push((*effect, first.clone()));
        }
        edits = &edits[last.unwrap_or(0) + 1..];
    }
    found
}

/// The first or last new lines of an edit, if they hold the same code as its old lines.
fn same_code_at_an_end(edit: &Edit, old: &[Token], new: &[Token]) -> Option<Range<usize>> {
    let before = &old[on_lines(old, &edit.old)];
    let after = &new[on_lines(new, &edit.new)];
    let Range { start, end } = edit.new;
    let Some(last) = before.len().checked_sub(1) else {
        return Some(start..start);
    };
    let ends = [
        start..after.get(last)?.line + 1,
        after[after.len() - before.len()].line..end,
    ];
    (ends.into_iter()).find(|lines| new[on_lines(new, lines)] == *before)
}
