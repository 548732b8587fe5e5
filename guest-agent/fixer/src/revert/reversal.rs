//! Splits a commit into hunks that can each be undone on the head.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use healhost_core::gate::{is_test_module, test_lines};

use super::checkout::Checkout;
use super::failure::Failure;
use super::merge::{self, Splice};
use crate::error::Error;
use crate::git::{Change, Commit, Edits};
use crate::objects::{Difference, Entry, Objects, Slot};
use crate::shell::Run;

/// How far above a hunk to look for its function's name.
const LINES_ABOVE: usize = 300;

/// One thing to undo in one file.
enum Undo {
    Lines(Splice),
    /// For a binary file, or one that the commit deleted.
    Content(Vec<u8>),
    Mode(u32),
    Rename(PathBuf),
    Add,
}

struct File {
    /// Where it is on the head, or would be.
    path: PathBuf,
    mode: u32,
    content: Vec<u8>,
}

/// The hunks of one commit.
#[derive(Default)]
pub struct Reversal {
    files: Vec<File>,
    /// Each with the index of its file.
    hunks: Vec<(usize, Undo)>,
    /// How many hunks in source files cannot be undone, for what has changed since.
    pub conflicts: usize,
}

impl Reversal {
    /// `line` runs from the commit's first parent, through the commit, to the head.
    pub fn plan(
        checkout: &mut Checkout,
        line: &[&Commit],
        is_source: &dyn Fn(&Path) -> bool,
    ) -> Result<Reversal, Error> {
        let changes = checkout.git.changes(&line[..2], "ADMRT")?;
        let renames = match &line[1..] {
            [_head] => Vec::new(),
            since => checkout.git.changes(since, "R")?,
        };
        let mut planner = Planner {
            objects: &mut checkout.objects,
            head: &checkout.head.tree,
            is_source,
            reversal: Reversal::default(),
        };
        for change in changes {
            let mut path = &change.difference.path;
            if change.difference.new.is_some() {
                for rename in &renames {
                    if rename.old_path == *path {
                        path = &rename.difference.path;
                    }
                }
            }
            if is_source(path) && !planner.is_test_module(path)? {
                planner.add(path, &change)?;
            }
        }
        Ok(planner.reversal)
    }

    pub fn len(&self) -> usize {
        self.hunks.len()
    }

    /// Puts first the hunks that share the most words with the failed tests' names, and among
    /// equals, with the rest of the output.
    pub fn rank(&mut self, head: &Run) {
        let failure = Failure::of(head);
        let names: HashSet<&[u8]> = failure.tests().flat_map(|t| words(t.as_bytes())).collect();
        let clues: HashSet<&[u8]> = words(head.output.as_bytes()).collect();
        let lines: Vec<_> = self
            .files
            .iter()
            .map(|f| merge::lines(&f.content))
            .collect();
        self.hunks.sort_by_cached_key(|(file, undo)| {
            let name = self.files[*file].path.file_stem().unwrap_or_default();
            let mut own: HashSet<&[u8]> = words(name.as_bytes()).collect();
            if let Undo::Lines(Splice { lines: at, .. }) = undo {
                let lines = &lines[*file];
                let nearby = lines[at.clone()]
                    .iter()
                    .copied()
                    .chain(enclosing(lines, at.start));
                own.extend(nearby.flat_map(words));
            }
            Reverse([&names, &clues].map(|clues| own.intersection(clues).count()))
        });
    }

    /// What undoing these hunks changes on the head.
    pub fn edits(&self, set: &[usize]) -> Edits {
        let mut by_file: BTreeMap<usize, Vec<&Undo>> = BTreeMap::new();
        for (file, undo) in set.iter().map(|&hunk| &self.hunks[hunk]) {
            by_file.entry(*file).or_default().push(undo);
        }
        let mut edits = Edits::new();
        for (file, undos) in by_file {
            let file = &self.files[file];
            let (mut path, mut mode, mut content) = (Some(&file.path), file.mode, &file.content);
            let mut splices = Vec::new();
            for undo in undos {
                match undo {
                    Undo::Lines(splice) => splices.push(splice),
                    Undo::Content(old) => content = old,
                    Undo::Mode(old) => mode = *old,
                    Undo::Rename(old) => path = Some(old),
                    Undo::Add => path = None,
                }
            }
            edits.entry(file.path.clone()).or_default();
            if let Some(path) = path {
                edits.insert(path.clone(), Some((mode, merge::apply(content, splices))));
            }
        }
        edits
    }
}

/// The lines that open the blocks around line `at`, going by indentation.
fn enclosing<'a>(lines: &[&'a [u8]], at: usize) -> impl Iterator<Item = &'a [u8]> {
    let upwards = lines[..lines.len().min(at + 1)].iter().copied().rev();
    let mut least = usize::MAX;
    upwards.take(LINES_ABOVE).filter(move |line| {
        let indent = line.len() - line.trim_ascii_start().len();
        let opens = indent < least && words(line).next().is_some();
        if opens {
            least = indent;
        }
        opens
    })
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric());
    words.filter(|word| word.len() >= 3)
}

struct Planner<'a> {
    objects: &'a mut Objects,
    head: &'a str,
    is_source: &'a dyn Fn(&Path) -> bool,
    reversal: Reversal,
}

impl Planner<'_> {
    fn is_test_module(&mut self, path: &Path) -> Result<bool, Error> {
        let mut fault = None;
        let is_test = is_test_module(path.as_os_str().as_bytes(), |parent| {
            let content = self.read(Path::new(OsStr::from_bytes(parent)));
            content.map_err(|error| fault = Some(error)).ok()
        });
        fault.map_or(Ok(is_test), Err)
    }

    /// A file on the head. Anything else reads as empty.
    fn read(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        match self.objects.look_up(self.head, path)? {
            Slot::Holds(entry) if entry.is_file() => self.objects.read(&entry.id),
            _ => Ok(Vec::new()),
        }
    }

    /// The gate lets no such file be deleted or renamed.
    fn holds_tests(&mut self, path: &Path) -> Result<bool, Error> {
        Ok(!test_lines(path.as_os_str().as_bytes(), &self.read(path)?).is_empty())
    }

    /// Plans the undoing of `change`, whose file is at `path` on the head.
    fn add(&mut self, path: &Path, change: &Change) -> Result<(), Error> {
        let Difference { old, new, .. } = &change.difference;
        // The gate refuses to bring back a link, and a submodule is a dependency.
        if old.as_ref().is_some_and(|old| !old.is_file())
            || new.as_ref().is_some_and(Entry::is_submodule)
        {
            return Ok(());
        }
        let mut file = File {
            path: path.to_owned(),
            mode: old.as_ref().map_or(0, |old| old.mode),
            content: Vec::new(),
        };
        let now = self.objects.look_up(self.head, path)?;
        let undos = match (old, new, now) {
            (Some(old), Some(new), Slot::Holds(now)) if new.is_file() && now.is_file() => {
                file.mode = now.mode;
                file.content = self.objects.read(&now.id)?;
                let mut undos = self.content(path, old, new, &file.content)?;
                if old.mode != new.mode && old.mode != now.mode {
                    undos.push(Some(Undo::Mode(old.mode)));
                }
                if !self.holds_tests(path)? {
                    undos.extend(self.rename(change)?);
                }
                undos
            }
            (_, _, now) if now != new.clone().map_or(Slot::Vacant, Slot::Holds) => vec![None],
            (Some(old), _, _) => vec![Some(Undo::Content(self.objects.read(&old.id)?))],
            (None, _, _) if self.holds_tests(path)? => Vec::new(),
            (None, _, _) => vec![Some(Undo::Add)],
        };
        let index = self.reversal.files.len();
        self.reversal.files.push(file);
        for undo in undos {
            match undo {
                Some(undo) => self.reversal.hunks.push((index, undo)),
                None => self.reversal.conflicts += 1,
            }
        }
        Ok(())
    }

    /// The hunks of a file's content. `None` stands for one that conflicts.
    fn content(
        &mut self,
        path: &Path,
        old: &Entry,
        new: &Entry,
        head: &[u8],
    ) -> Result<Vec<Option<Undo>>, Error> {
        if old.id == new.id {
            return Ok(Vec::new());
        }
        let (old, new) = (self.objects.read(&old.id)?, self.objects.read(&new.id)?);
        if [&old, &new, head].into_iter().any(merge::is_binary) {
            return Ok(vec![(new == head).then_some(Undo::Content(old))]);
        }
        let splices = merge::reversals(path.as_os_str().as_bytes(), &old, &new, head).into_iter();
        Ok(splices.map(|splice| splice.map(Undo::Lines)).collect())
    }

    /// The hunk that moves a file back, if it came from a source path.
    fn rename(&mut self, change: &Change) -> Result<Vec<Option<Undo>>, Error> {
        let from = &change.old_path;
        if *from == change.difference.path || !(self.is_source)(from) {
            return Ok(Vec::new());
        }
        let is_free = self.objects.look_up(self.head, from)? == Slot::Vacant;
        Ok(vec![is_free.then(|| Undo::Rename(from.clone()))])
    }
}
