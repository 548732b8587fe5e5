//! Splits a commit into hunks that can each be undone on the head.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use healhost_gate::{is_test_module, test_lines};
use healhost_jobs::revert::{Failure, Run};

use super::checkout::Checkout;
use super::dependencies::Set;
use super::hunk::Hunk;
use super::merge::{self, Splice};
use super::outline::{Line, outline};
use crate::error::Error;
use crate::git::objects::{Difference, Entry, Objects, Slot};
use crate::git::{Change, Commit, Edits};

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
    /// Its changes to source files.
    pub hunks: Vec<Hunk>,
    /// For each hunk, the index of its file, and how to undo it unless it conflicts.
    undos: Vec<(usize, Option<Undo>)>,
    /// Whether the commit also changed files that are never undone.
    pub has_other_changes: bool,
}

impl Reversal {
    /// `line` runs from the commit's first parent, through the commit, to the head.
    pub fn plan(
        checkout: &mut Checkout,
        line: &[&Commit],
        is_source: &dyn Fn(&Path) -> bool,
        may_become_executable: &dyn Fn(&Path) -> bool,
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
            let planned = planner.reversal.hunks.len();
            let Difference { old, new, .. } = &change.difference;
            let lost_only_its_bit = (old.as_ref().zip(new.as_ref()))
                .is_some_and(|(old, new)| old.id == new.id && old.mode > new.mode);
            if is_source(path) && !planner.is_test_module(path)?
                || lost_only_its_bit && may_become_executable(path)
            {
                planner.add(path, &change)?;
            }
            planner.reversal.has_other_changes |= planner.reversal.hunks.len() == planned;
        }
        Ok(planner.reversal)
    }

    /// Whether a hunk cannot be undone, for what has changed since.
    pub fn conflicts(&self, hunk: usize) -> bool {
        self.undos[hunk].1.is_none()
    }

    /// The hunks, first those that share the most words with the failed tests' names, and among
    /// equals, with the rest of the output.
    pub fn ranked(&self, head: &Run) -> Vec<usize> {
        let failure = Failure::of(head);
        let names: HashSet<&[u8]> = failure.tests().flat_map(|t| words(t.as_bytes())).collect();
        let clues: HashSet<&[u8]> = words(head.output.as_bytes()).collect();
        let lines: Vec<_> = self
            .files
            .iter()
            .map(|f| merge::lines(&f.content))
            .collect();
        let mut ranked: Vec<usize> = (0..self.hunks.len()).collect();
        ranked.sort_by_cached_key(|&hunk| {
            let (file, undo) = &self.undos[hunk];
            let name = self.files[*file].path.file_stem().unwrap_or_default();
            let mut own: HashSet<&[u8]> = words(name.as_bytes()).collect();
            if let Some(Undo::Lines(Splice { lines: at, .. })) = undo {
                let lines = &lines[*file];
                let nearby = lines[at.clone()]
                    .iter()
                    .copied()
                    .chain(enclosing(lines, at.start));
                own.extend(nearby.flat_map(words));
            }
            Reverse([&names, &clues].map(|clues| own.intersection(clues).count()))
        });
        ranked
    }

    /// What undoing these hunks changes on the head.
    pub fn edits(&self, set: &Set) -> Edits {
        let mut by_file: BTreeMap<usize, Vec<&Undo>> = BTreeMap::new();
        for (file, undo) in set.iter().map(|&hunk| &self.undos[hunk]) {
            by_file.entry(*file).or_default().extend(undo);
        }
        let mut edits = Edits::new();
        for (file, undos) in by_file {
            let file = &self.files[file];
            let mut path = Some(&file.path);
            let mut mode = file.mode;
            let mut content = &file.content;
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

/// A hunk, and how to undo it unless it conflicts.
type Planned = (Hunk, Option<Undo>);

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
        let planned = match (old, new, now) {
            (Some(old), Some(new), Slot::Holds(now)) if new.is_file() && now.is_file() => {
                file.mode = now.mode;
                file.content = self.objects.read(&now.id)?;
                let mut planned = self.content(path, old, new, &file.content)?;
                if old.mode != new.mode && old.mode != now.mode {
                    planned.push((Hunk::default(), Some(Undo::Mode(old.mode))));
                }
                if !self.holds_tests(path)? {
                    planned.extend(self.rename(path, change)?);
                }
                planned
            }
            (_, _, now) if now != new.clone().map_or(Slot::Vacant, Slot::Holds) => {
                vec![(self.whole_file(path, change)?, None)]
            }
            (Some(old), _, _) => {
                let undo = Undo::Content(self.objects.read(&old.id)?);
                vec![(self.whole_file(path, change)?, Some(undo))]
            }
            (None, _, _) if self.holds_tests(path)? => Vec::new(),
            (None, _, _) => {
                let mut hunk = self.whole_file(path, change)?;
                hunk.on_head = 0..hunk.after.len();
                vec![(hunk, Some(Undo::Add))]
            }
        };
        let index = self.reversal.files.len();
        self.reversal.files.push(file);
        for (hunk, undo) in planned {
            self.reversal.hunks.push(hunk);
            self.reversal.undos.push((index, undo));
        }
        Ok(())
    }

    /// All of a file's change as one hunk.
    fn whole_file(&mut self, path: &Path, change: &Change) -> Result<Hunk, Error> {
        let mut side = |entry: &Option<Entry>| -> Result<Vec<Line>, Error> {
            let Some(entry) = entry else {
                return Ok(Vec::new());
            };
            let mut lines = outline(path, &self.objects.read(&entry.id)?);
            lines.push(Line::for_file(path, path));
            Ok(lines)
        };
        Ok(Hunk {
            before: side(&change.difference.old)?,
            after: side(&change.difference.new)?,
            ..Hunk::default()
        })
    }

    /// The hunks of a file's content.
    fn content(
        &mut self,
        path: &Path,
        old: &Entry,
        new: &Entry,
        head: &[u8],
    ) -> Result<Vec<Planned>, Error> {
        if old.id == new.id {
            return Ok(Vec::new());
        }
        let old = self.objects.read(&old.id)?;
        let new = self.objects.read(&new.id)?;
        if [&old, &new, head].into_iter().any(merge::is_binary) {
            let undo = (new == head).then_some(Undo::Content(old));
            return Ok(vec![(Hunk::default(), undo)]);
        }
        let [before, after] = [&old, &new].map(|content| outline(path, content));
        let hunks = merge::reversals(path.as_os_str().as_bytes(), &old, &new, head).into_iter();
        let planned = hunks.map(|text| {
            let hunk = Hunk {
                before: text.old.iter().map(|&line| before[line].clone()).collect(),
                after: after[text.new].to_vec(),
                on_head: text.splice.as_ref().map_or(0..0, |it| it.lines.clone()),
            };
            (hunk, text.splice.map(Undo::Lines))
        });
        Ok(planned.collect())
    }

    /// The hunk that moves a file back, if it came from a source path.
    fn rename(&mut self, path: &Path, change: &Change) -> Result<Option<Planned>, Error> {
        let from = &change.old_path;
        if *from == change.difference.path || !(self.is_source)(from) {
            return Ok(None);
        }
        let is_free = self.objects.look_up(self.head, from)? == Slot::Vacant;
        let hunk = Hunk {
            before: vec![Line::for_moved_file(path, from)],
            after: vec![Line::for_moved_file(path, path)],
            ..Hunk::default()
        };
        Ok(Some((hunk, is_free.then(|| Undo::Rename(from.clone())))))
    }
}
