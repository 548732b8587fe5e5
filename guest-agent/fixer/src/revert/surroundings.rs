//! The code around the culprit's hunks: every file that differs between its parent and the head.
//! Other files are as they were before the culprit, so they can need nothing that it added.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::checkout::Checkout;
use super::definition::words;
use super::hunk::Hunk;
use super::merge;
use super::outline::{Line, Name, Scope, is_prose, outline};
use crate::error::Error;
use crate::git::objects::Entry;
use crate::git::{Change, Commit, Git};

/// A larger file is data, or generated, and is not read.
const MAX_FILE: usize = 2 << 20;

#[derive(Default)]
pub struct Surroundings {
    /// The head's lines, less those that undoing a hunk replaces.
    pub lines: Vec<Line>,
    /// Those of them that the parent lacks: later work, tests, and hunks that conflict.
    pub newer: Vec<Line>,
    /// What the parent defines and the head does not.
    pub gone: Vec<Name>,
}

impl Surroundings {
    pub fn read(
        checkout: &mut Checkout,
        parent: &Commit,
        hunks: &[Hunk],
    ) -> Result<Surroundings, Error> {
        let mut replaced: HashMap<&Path, HashSet<usize>> = HashMap::new();
        for hunk in hunks {
            if let Some(line) = hunk.after.first() {
                (replaced.entry(&line.file).or_default()).extend(hunk.on_head.clone());
            }
        }
        let mut found = Surroundings::default();
        let mut defined = HashSet::new();
        let lines = hunks.iter().flat_map(Hunk::lines);
        let names: HashSet<Name> = lines
            .flat_map(|line| line.shapes().into_iter().chain(line.defines.clone()))
            .collect();
        let names: HashSet<&str> = names
            .iter()
            .filter_map(|it| words(&it.word).next())
            .collect();
        let changes = checkout.git.changes(&[parent, &checkout.head], "ADMRT")?;
        let readable = small_files(&checkout.git, &changes)?;
        for change in changes.iter().filter(|it| !is_prose(&it.difference.path)) {
            let file = &change.difference.path;
            let mut read = |entry: &Option<Entry>| match entry {
                Some(entry) if readable.contains(&entry.id) => checkout.objects.read(&entry.id),
                _ => Ok(Vec::new()),
            };
            let old = read(&change.difference.old)?;
            let new = read(&change.difference.new)?;
            let old_lines = outline(file, &old);
            let new_lines = outline(file, &new);
            let mut newer = HashSet::new();
            let mut removed = Vec::new();
            for (before, after) in merge::changed_lines(&old, &new) {
                let lines = old_lines.get(before).unwrap_or_default();
                removed.extend(lines.iter().flat_map(|line| &line.defines));
                newer.extend(after);
            }
            removed.retain(|name| !moved_with_its_function(name, &new_lines));
            found.gone.extend(removed.into_iter().cloned());
            if change.difference.old.is_some() {
                (found.gone).extend(Line::for_file(file, &change.old_path).defines);
            }
            if change.difference.new.is_some() {
                defined.extend(Line::for_file(file, file).defines);
            }
            defined.extend(
                new_lines
                    .iter()
                    .flat_map(|line| line.defines.iter().cloned()),
            );
            // Leaving out the files that mention none of the hunks' names saves memory.
            let mentions = |line: &Line| words(&line.code).any(|word| names.contains(word));
            if !new_lines.iter().any(mentions) {
                continue;
            }
            for (number, line) in new_lines.into_iter().enumerate() {
                if !(replaced.get(&**file)).is_some_and(|numbers| numbers.contains(&number)) {
                    found
                        .newer
                        .extend(newer.contains(&number).then(|| line.clone()));
                    found.lines.push(line);
                }
            }
        }
        found.gone.retain(|name| !defined.contains(name));
        Ok(found)
    }
}

/// The ids of the versions of files in `changes` that are small enough to read.
fn small_files(git: &Git, changes: &[Change]) -> Result<HashSet<String>, Error> {
    let entries = changes
        .iter()
        .flat_map(|it| [&it.difference.old, &it.difference.new]);
    let files = entries.flatten().filter(|entry| entry.is_file());
    let ids: String = files.flat_map(|entry| [&entry.id, "\n"]).collect();
    let sizes = git.run(
        &["cat-file", "--batch-check=%(objectname) %(objectsize)"],
        ids.as_bytes(),
    )?;
    let small = |line: &str| {
        let (id, size) = line.split_once(' ')?;
        (size.parse::<usize>().ok()? <= MAX_FILE).then(|| id.to_owned())
    };
    Ok(String::from_utf8_lossy(&sizes)
        .lines()
        .filter_map(small)
        .collect())
}

/// A local variable is not gone just because its function has another name.
fn moved_with_its_function(name: &Name, head: &[Line]) -> bool {
    let Scope::Function(_, function) = &name.scope else {
        return false;
    };
    let mut defined = head.iter().flat_map(|line| &line.defines);
    !head
        .iter()
        .any(|line| line.part_of.as_ref() == Some(function))
        && defined.any(|other| other.word == name.word)
}

/// Lines by the words that they use, each with a tag.
pub struct Uses<'a, Tag>(HashMap<&'a str, Vec<(Tag, &'a Line)>>);

impl<'a, Tag: Copy> Uses<'a, Tag> {
    pub fn index(lines: impl Iterator<Item = (Tag, &'a Line)>) -> Self {
        let mut index: HashMap<_, Vec<_>> = HashMap::new();
        for (tag, line) in lines {
            for word in line.uses() {
                index.entry(word).or_default().push((tag, line));
            }
        }
        Uses(index)
    }

    pub fn of(&self, name: &Name) -> impl Iterator<Item = (Tag, &'a Line)> {
        let lines = words(&name.word).next().and_then(|word| self.0.get(word));
        (lines.into_iter().flatten().copied()).filter(|(_, line)| line.can_mean(name))
    }
}
