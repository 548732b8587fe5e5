//! Reads git objects through one long-lived process, since starting one is slow under emulation.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use super::Git;
use crate::error::Error;

const DIRECTORY: u32 = 0o040_000;
const SUBMODULE: u32 = 0o160_000;

/// What a tree holds under one name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub mode: u32,
    pub id: String,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }

    fn is_directory(&self) -> bool {
        self.mode == DIRECTORY
    }
}

/// What a tree holds at one path.
#[derive(PartialEq, Eq)]
pub enum Slot {
    Holds(Entry),
    Vacant,
    /// A directory is at the path, or a file is where one of its directories would be.
    Blocked,
}

/// One path at which two trees differ. Neither side is a directory.
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A running `git cat-file --batch`.
pub struct Objects(Child);

impl Objects {
    pub fn open(git: &Git) -> Result<Objects, Error> {
        git.spawn(&["cat-file", "--batch"], Stdio::null())
            .map(Objects)
    }

    pub fn read(&mut self, id: &str) -> Result<Vec<u8>, Error> {
        self.request(id)
            .map_err(|cause| Error::git("cat-file", format!("object {id}: {cause}")))
    }

    fn request(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let (Some(input), Some(output)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        input.write_all(format!("{id}\n").as_bytes())?;
        // Git sends nothing beyond this answer, so no buffered byte is lost with the reader.
        let mut output = BufReader::new(output);
        let mut header = String::new();
        output.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2);
        let size: usize = size
            .and_then(|size| size.parse().ok())
            .ok_or(io::ErrorKind::NotFound)?;
        let mut content = vec![0; size + 1];
        output.read_exact(&mut content)?;
        content.pop();
        Ok(content)
    }

    /// The value of a commit's header, such as `tree` or `parent`.
    pub fn header(&mut self, commit: &str, name: &str) -> Result<Option<String>, Error> {
        let content = self.read(commit)?;
        let content = String::from_utf8_lossy(&content);
        let mut headers = content.lines().take_while(|line| !line.is_empty());
        let value = headers.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.map(str::to_owned))
    }

    pub fn look_up(&mut self, tree: &str, path: &Path) -> Result<Slot, Error> {
        let mut entry = Entry {
            mode: DIRECTORY,
            id: tree.to_owned(),
        };
        for name in path {
            if !entry.is_directory() {
                return Ok(Slot::Blocked);
            }
            match self.list(Some(&entry.id))?.remove(Path::new(name)) {
                Some(next) => entry = next,
                None => return Ok(Slot::Vacant),
            }
        }
        Ok(if entry.is_directory() {
            Slot::Blocked
        } else {
            Slot::Holds(entry)
        })
    }

    /// Compares two trees, without looking for renames.
    pub fn compare(&mut self, old: &str, new: &str) -> Result<Vec<Difference>, Error> {
        let mut differences = Vec::new();
        let mut pending = vec![(PathBuf::new(), Some(old.to_owned()), Some(new.to_owned()))];
        while let Some((directory, old, new)) = pending.pop() {
            if old == new {
                continue;
            }
            let old = self.list(old.as_deref())?;
            let new = self.list(new.as_deref())?;
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let sides = [old.get(name), new.get(name)];
                let [old_tree, new_tree] =
                    sides.map(|side| side.filter(|e| e.is_directory()).map(|e| e.id.clone()));
                let [old, new] = sides.map(|side| side.filter(|e| !e.is_directory()).cloned());
                let path = directory.join(name);
                pending.push((path.clone(), old_tree, new_tree));
                if old != new {
                    differences.push(Difference { path, old, new });
                }
            }
        }
        Ok(differences)
    }

    fn list(&mut self, tree: Option<&str>) -> Result<BTreeMap<PathBuf, Entry>, Error> {
        let Some(tree) = tree else {
            return Ok(BTreeMap::new());
        };
        parse_tree(&self.read(tree)?, tree.len() / 2)
            .ok_or_else(|| Error::git("cat-file", format!("tree {tree} is malformed")))
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // With both pipes closed git ends by itself, even in the middle of an answer.
        self.0.stdout = None;
        let _ = self.0.wait();
    }
}

fn parse_tree(mut content: &[u8], id_bytes: usize) -> Option<BTreeMap<PathBuf, Entry>> {
    let mut entries = BTreeMap::new();
    while !content.is_empty() {
        let mut fields = content.splitn(2, |&byte| byte == b' ');
        let mode = u32::from_str_radix(str::from_utf8(fields.next()?).ok()?, 8).ok()?;
        let mut fields = fields.next()?.splitn(2, |&byte| byte == 0);
        let name = OsStr::from_bytes(fields.next()?);
        let (id, rest) = fields.next()?.split_at_checked(id_bytes)?;
        let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let id = digits
            .filter_map(|digit| char::from_digit(digit.into(), 16))
            .collect();
        entries.insert(name.into(), Entry { mode, id });
        content = rest;
    }
    Some(entries)
}
