//! The files of the archive itself: manifests, configurations and layers.
//!
//! Each is copied out under a number, so its name never meets the file system.

use super::budget::Budget;
use super::stream::{Hashing, each_entry};
use super::{at, invalid};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

const MAX_MEMBERS: usize = 10_000;
const MAX_NAME: usize = 4096;
const MAX_DOCUMENT: u64 = 4 << 20;

#[derive(Clone)]
pub struct Member {
    pub file: PathBuf,
    pub digest: String,
}

#[derive(Default)]
pub struct Members {
    files: HashMap<PathBuf, Member>,
    /// `docker save` stores a layer that occurs twice as a link.
    links: HashMap<PathBuf, PathBuf>,
}

impl Members {
    /// Copies them into the new `directory`.
    pub fn extract(archive: &Path, directory: &Path, budget: &Budget) -> io::Result<Self> {
        fs::create_dir(directory)?;
        let mut members = Self::default();
        let mut count = 0;
        each_entry(archive, |name, entry| {
            count += 1;
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let length = name.as_os_str().len().max(target.as_os_str().len());
            if count > MAX_MEMBERS || length > MAX_NAME {
                return Err(invalid(
                    "no image archive has so many members, or so long a name",
                ));
            }
            budget.charge_file(entry.size())?;
            let kind = entry.header().entry_type();
            let name = normal(name);
            if kind.is_symlink() {
                let target = normal(&name.with_file_name(target));
                members.links.insert(name, target);
            } else if kind.is_hard_link() {
                members.links.insert(name, normal(&target));
            } else if kind.is_file() {
                let file = directory.join(count.to_string());
                let mut content = Hashing::new(entry);
                io::copy(&mut content, &mut File::create_new(&file)?)?;
                let digest = content.finish();
                members.files.insert(name, Member { file, digest });
            }
            Ok(())
        })?;
        Ok(members)
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(Path::new(name))
    }

    /// A member that is named for a SHA-256 must have it.
    pub fn get(&self, name: &str) -> io::Result<&Member> {
        let path = normal(Path::new(name));
        let member = self.files.get(self.links.get(&path).unwrap_or(&path));
        let member = member.ok_or_else(|| invalid(format!("it lacks {name:?}")))?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let claimed = stem.trim_start_matches("sha256:");
        if is_sha256(claimed) && member.digest != format!("sha256:{claimed}") {
            return Err(invalid(format!("{name:?} does not match its digest")));
        }
        Ok(member)
    }

    pub fn document<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        let file = &self.get(name)?.file;
        if file.metadata()?.len() > MAX_DOCUMENT {
            return Err(invalid(format!("{name:?} is over 4 MiB long")));
        }
        serde_json::from_slice(&fs::read(file)?)
            .map_err(|why| at(format_args!("{name:?}"))(invalid(why.to_string())))
    }
}

/// The name that an OCI layout gives the blob with this digest.
pub fn blob(digest: &str) -> io::Result<String> {
    match digest.strip_prefix("sha256:") {
        Some(hex) if is_sha256(hex) => Ok(format!("blobs/sha256/{hex}")),
        _ => Err(invalid(format!("the digest {digest:?} is no SHA-256"))),
    }
}

fn is_sha256(hex: &str) -> bool {
    hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn normal(name: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for component in name.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}
