//! The base commit's files, read from the mirror's objects. There is no work tree.

use crate::Git;
use crate::mirror::Mirror;
use healhost_base::{Context, Error, Result};
use healhost_gate::{Base, Entry, Mode};
use std::cell::RefCell;
use std::path::PathBuf;

/// The gate reads whole files, so a larger one cannot be judged.
const MAX_READ: u32 = 256 << 20;

pub struct Tree {
    mirror: PathBuf,
    paths: Vec<Vec<u8>>,
    /// What is at the path with the same index.
    objects: Vec<Object>,
    fault: RefCell<Option<Error>>,
}

/// There is one for each path, so it is kept small.
pub struct Object {
    pub mode: Mode,
    /// In bytes, saturating.
    pub size: u32,
    id: [u8; 32],
    id_length: u8,
}

impl Object {
    pub fn id(&self) -> String {
        hex::encode(&self.id[..self.id_length.into()])
    }

    pub fn is_file(&self) -> bool {
        matches!(self.mode, Mode::File | Mode::Executable)
    }
}

impl Tree {
    pub async fn of(mirror: &Mirror) -> Result<Self> {
        let list = Git::at(&mirror.path).args(["ls-tree", "-r", "-l", "-z", &mirror.commit]);
        let mut paths = Vec::new();
        let mut objects = Vec::new();
        let take = |line: &[u8]| {
            let entry = entry(line).ok_or("an entry is malformed");
            let (path, object) = entry.context("list the base")?;
            // Git sorts its trees so that this holds, and lookups rely on it.
            if paths.last().is_some_and(|last| *last >= path) {
                let commit = crate::command::short(&mirror.commit);
                let path = String::from_utf8_lossy(&path);
                return Err(Error::InvalidInput(format!(
                    "the commit {commit} holds {path:?} twice or out of order; see `git fsck`"
                )));
            }
            paths.push(path);
            objects.push(object);
            Ok(())
        };
        list.each_field(take).await?;
        Ok(Self {
            mirror: mirror.path.clone(),
            paths,
            objects,
            fault: RefCell::default(),
        })
    }

    /// Every path with what it holds, in order.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &Object)> {
        self.paths.iter().map(Vec::as_slice).zip(&self.objects)
    }

    pub fn object(&self, path: &[u8]) -> Option<&Object> {
        let found = self.paths.binary_search_by(|other| other[..].cmp(path));
        self.objects.get(found.ok()?)
    }

    /// Every path, in order.
    pub fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    /// A SHA-256 over the paths that are `wanted`, with their modes and contents.
    pub fn digest(&self, wanted: impl Fn(&[u8]) -> bool) -> String {
        let entries = self.entries().filter(|(path, _)| wanted(path));
        let lines = entries.map(|(path, at)| format!("{path:?} {:?} {}\n", at.mode, at.id()));
        healhost_base::sha256(lines.collect::<String>().as_bytes())
    }

    pub fn is_inside_submodule(&self, path: &[u8]) -> bool {
        let mut above = memchr::memchr_iter(b'/', path).filter_map(|end| self.object(&path[..end]));
        above.any(|object| object.mode == Mode::Submodule)
    }

    /// Whether `directory` holds a file, or is at or below a submodule or a link.
    pub fn leads_to(&self, directory: &str) -> bool {
        let is_under = |path: &[u8], above: &[u8]| {
            path.strip_prefix(above)
                .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
        };
        self.entries().any(|(path, object)| {
            if object.is_file() {
                path != directory.as_bytes() && is_under(path, directory.as_bytes())
            } else {
                is_under(path, directory.as_bytes()) || is_under(directory.as_bytes(), path)
            }
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.object(path.as_bytes()).is_some()
    }

    /// A file's length in bytes, which is 0 if there is none.
    pub fn size(&self, path: &str) -> u64 {
        self.object(path.as_bytes())
            .map_or(0, |file| file.size.into())
    }

    /// Gives `work` the files. To the gate a file that failed to read looks absent, so this fails
    /// if any did.
    pub fn consult<T>(&self, work: impl FnOnce(&dyn Base) -> T) -> Result<T> {
        let answer = work(&Files(self));
        self.fault.take().map_or(Ok(answer), Err)
    }

    fn blob(&self, id: &str, size: u32) -> std::result::Result<Vec<u8>, String> {
        if size > MAX_READ {
            return Err(format!("it is over {} MiB", MAX_READ >> 20));
        }
        let mut git = Git::at(&self.mirror).args(["cat-file", "blob", id]);
        let output = git.command.output().map_err(|error| error.to_string())?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(crate::command::text(&output.stderr))
        }
    }
}

struct Files<'a>(&'a Tree);

impl Base for Files<'_> {
    fn paths(&self) -> &[Vec<u8>] {
        &self.0.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        let object = self.0.object(path)?;
        let mode = object.mode;
        let id = object.id();
        let content = match mode {
            Mode::Submodule => Ok(id.into_bytes()),
            _ => self.0.blob(&id, object.size),
        };
        let name = String::from_utf8_lossy(path);
        match content.context(format_args!("read {name:?} in the base")) {
            Ok(content) => Some(Entry { mode, content }),
            Err(fault) => self.0.fault.replace(Some(fault)).and(None),
        }
    }
}

/// Reads `mode type id size<TAB>path`.
fn entry(line: &[u8]) -> Option<(Vec<u8>, Object)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let words: Vec<_> = str::from_utf8(&line[..tab])
        .ok()?
        .split_whitespace()
        .collect();
    let [mode, _, id, size] = words[..] else {
        return None;
    };
    let mut object = Object {
        mode: Mode::from_octal(mode)?,
        size: size.parse().unwrap_or(u32::MAX),
        id: [0; 32],
        id_length: u8::try_from(id.len() / 2).ok()?,
    };
    hex::decode_to_slice(id, object.id.get_mut(..id.len() / 2)?).ok()?;
    Some((line[tab + 1..].to_vec(), object))
}
