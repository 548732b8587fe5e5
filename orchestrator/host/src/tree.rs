//! The base commit's files, read from the mirror's objects. There is no work tree.

use crate::git::{self, Git};
use crate::mirror::Mirror;
use healhost_core::gate::{Base, Entry, Mode};
use healhost_sandbox::{Doing, Error, Result};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The gate reads whole files, so a larger one cannot be judged.
const LARGEST_READ: u64 = 256 << 20;

pub struct Tree {
    mirror: PathBuf,
    paths: Vec<Vec<u8>>,
    /// Each path's mode, object id and size.
    entries: BTreeMap<Vec<u8>, (Mode, String, u64)>,
    fault: RefCell<Option<Error>>,
}

impl Tree {
    pub async fn of(mirror: &Mirror) -> Result<Self> {
        let list = Git::at(&mirror.path).args(["ls-tree", "-r", "-l", "-z", &mirror.commit]);
        let entries: Option<BTreeMap<_, _>> =
            git::fields(&list.run(&[]).await?).map(entry).collect();
        let entries = entries
            .ok_or("an entry is malformed")
            .doing("list the base")?;
        Ok(Self {
            mirror: mirror.path.clone(),
            paths: entries.keys().cloned().collect(),
            entries,
            fault: RefCell::default(),
        })
    }

    /// Every path, in order.
    pub fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    /// A SHA-256 over the paths that are `wanted`, with their modes and contents.
    pub fn digest(&self, wanted: impl Fn(&[u8]) -> bool) -> String {
        let entries = self.entries.iter().filter(|(path, _)| wanted(path));
        let lines = entries.map(|(path, (mode, id, _))| format!("{path:?} {mode:?} {id}\n"));
        healhost_sandbox::sha256(lines.collect::<String>().as_bytes())
    }

    pub fn has(&self, path: &str) -> bool {
        self.entries.contains_key(path.as_bytes())
    }

    /// A file's length in bytes, which is 0 if there is none.
    pub fn size(&self, path: &str) -> u64 {
        self.entries.get(path.as_bytes()).map_or(0, |entry| entry.2)
    }

    /// Gives `work` the files. To the gate a file that failed to read looks absent, so this fails
    /// if any did.
    pub fn consult<T>(&self, work: impl FnOnce(&dyn Base) -> T) -> Result<T> {
        let answer = work(&Files(self));
        self.fault.take().map_or(Ok(answer), Err)
    }

    fn blob(&self, id: &str, size: u64) -> std::result::Result<Vec<u8>, String> {
        if size > LARGEST_READ {
            return Err(format!("it is over {} MiB", LARGEST_READ >> 20));
        }
        let mut git = Git::at(&self.mirror).args(["cat-file", "blob", id]);
        let output = git.command.output().map_err(|error| error.to_string())?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(git::text(&output.stderr)),
        }
    }
}

struct Files<'a>(&'a Tree);

impl Base for Files<'_> {
    fn paths(&self) -> &[Vec<u8>] {
        &self.0.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        let &(mode, ref id, size) = self.0.entries.get(path)?;
        let content = match mode {
            Mode::Submodule => Ok(id.clone().into_bytes()),
            _ => self.0.blob(id, size),
        };
        let name = String::from_utf8_lossy(path);
        match content.doing(format_args!("read {name:?} in the base")) {
            Ok(content) => Some(Entry { mode, content }),
            Err(fault) => self.0.fault.replace(Some(fault)).and(None),
        }
    }
}

/// Reads `mode type id size<TAB>path`.
fn entry(line: &[u8]) -> Option<(Vec<u8>, (Mode, String, u64))> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let words: Vec<_> = str::from_utf8(&line[..tab])
        .ok()?
        .split_whitespace()
        .collect();
    let [mode, _, id, size] = words[..] else {
        return None;
    };
    let details = (
        Mode::from_octal(mode)?,
        id.to_owned(),
        size.parse().unwrap_or(0),
    );
    Some((line[tab + 1..].to_vec(), details))
}
