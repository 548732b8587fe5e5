//! One change of the culprit, as code: what it replaced, and with what.

use std::collections::HashSet;
use std::ops::Range;

use super::definition::{opened, words};
use super::outline::{Line, Name, Scope};

#[derive(Default)]
pub struct Hunk {
    pub before: Vec<Line>,
    pub after: Vec<Line>,
    /// The numbers of the `after` lines on the head, unless they have changed since.
    pub on_head: Range<usize>,
}

impl Hunk {
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.before.iter().chain(&self.after)
    }

    pub fn added_names(&self) -> Vec<&Name> {
        only_defined_in(&self.after, &self.before)
    }

    pub fn removed_names(&self) -> Vec<&Name> {
        only_defined_in(&self.before, &self.after)
    }

    /// Whether it adds a name that other files can use.
    pub fn adds_a_definition(&self) -> bool {
        (self.added_names().iter()).any(|name| name.scope == Scope::Global)
    }

    /// The old and the new string, if it replaces just one.
    pub fn replaced_string(&self) -> Option<[&str; 2]> {
        let [before, after] = [&self.before, &self.after].map(|lines| strings(lines));
        let removed: Vec<&str> = before.difference(&after).copied().collect();
        let added: Vec<&str> = after.difference(&before).copied().collect();
        match (&removed[..], &added[..]) {
            (&[old], &[new]) => Some([old, new]),
            _ => None,
        }
    }

    /// How many more brackets are open after it than before the change.
    pub fn bracket_surplus(&self) -> isize {
        let open = |lines: &[Line]| lines.iter().map(|line| opened(&line.code)).sum::<isize>();
        open(&self.after) - open(&self.before)
    }

    /// Whether it changes more than documentation, comments and layout.
    pub fn changes_code(&self) -> bool {
        significant(&self.before).ne(significant(&self.after))
    }

    pub fn is_import(&self) -> bool {
        let mut code = self
            .lines()
            .filter(|line| words(&line.code).next().is_some());
        self.changes_code() && code.all(|line| line.is_import)
    }

    /// Whether it could be what a commit was for. Imports and version numbers only go with that.
    pub fn changes_behaviour(&self) -> bool {
        let is_version = |line: &Line| {
            let names_it = |text: &str| text.to_lowercase().contains("version");
            names_it(&line.code) || names_it(&line.file.to_string_lossy())
        };
        let is_version_bump = self
            .lines()
            .all(|line| line.code.is_empty() || is_version(line));
        let is_dotfile = |line: &Line| line.file.to_string_lossy().starts_with('.');
        self.changes_code()
            && !self.is_import()
            && !is_version_bump
            && !self.lines().any(is_dotfile)
    }

    /// Whether undoing it does more than give lines their earlier form.
    pub fn adds_code(&self) -> bool {
        let count_words = |lines: &[Line]| lines.iter().flat_map(|it| words(&it.text)).count();
        let count_code = |lines: &[Line]| lines.iter().filter(|it| !it.code.is_empty()).count();
        self.adds_a_definition()
            || count_words(&self.after) > count_words(&self.before)
            || self.changes_code() && count_code(&self.after) > count_code(&self.before)
    }
}

fn only_defined_in<'a>(lines: &'a [Line], others: &[Line]) -> Vec<&'a Name> {
    let others = others.iter().flat_map(|line| &line.defines);
    let others: HashSet<&str> = others.map(|name| &*name.word).collect();
    let names = lines.iter().flat_map(|line| &line.defines);
    names.filter(|name| !others.contains(&*name.word)).collect()
}

/// The pieces of `lines`, each with whether it is between quotes.
fn pieces(lines: &[Line]) -> impl Iterator<Item = (bool, &str)> {
    let pieces = lines.iter().map(|line| line.code.split(['"', '\'']));
    pieces.flat_map(|pieces| [false, true].into_iter().cycle().zip(pieces))
}

fn strings(lines: &[Line]) -> HashSet<&str> {
    let quoted = pieces(lines).filter(|(is_quoted, _)| *is_quoted);
    quoted.map(|(_, text)| text).collect()
}

/// The characters that a formatter neither adds nor removes.
fn significant(lines: &[Line]) -> impl Iterator<Item = char> {
    pieces(lines).flat_map(|(is_quoted, text)| {
        let is_layout = |c: char| c.is_whitespace() || ",;".contains(c);
        text.chars().filter(move |&c| is_quoted || !is_layout(c))
    })
}
