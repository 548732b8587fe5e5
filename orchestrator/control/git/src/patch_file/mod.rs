//! The patch that `verify` is given.

mod headers;
mod prefixes;

use crate::candidate::Objects;
use crate::changes::Edit;
use crate::mirror::tree::Tree;
use healhost_base::{Error, Result};
use healhost_gate::{Leftovers, Policy, Rejection, check_path};
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_PATCH_BYTES: u64 = 64 << 20;
/// How many ignored files a patch may hold beside those that the policy allows.
const MAX_LEFTOVERS: usize = 2000;

/// Edits for the gate to judge, or the rule that they were already seen to break.
pub type Proposal = std::result::Result<Vec<Edit>, Rejection>;

pub struct PatchFile {
    path: PathBuf,
    bytes: Vec<u8>,
    may_merge: bool,
}

impl PatchFile {
    /// A patch of healhost's own, for an earlier base. It is merged with changes near its lines.
    pub fn carried(path: &str, bytes: Vec<u8>) -> Self {
        Self {
            path: path.into(),
            bytes,
            may_merge: true,
        }
    }

    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let unusable = |why| Error::InvalidInput(format!("cannot read the patch {path:?}: {why}"));
        let source = if path == "-" {
            Path::new("/dev/stdin")
        } else {
            path
        };
        let mut bytes = Vec::new();
        File::open(source)
            .and_then(|file| file.take(MAX_PATCH_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unusable(error.to_string()))?;
        if bytes.len() as u64 > MAX_PATCH_BYTES {
            return Err(unusable(format!(
                "it is over {} MiB",
                MAX_PATCH_BYTES >> 20
            )));
        }
        Ok(Self {
            path: path.to_owned(),
            bytes,
            may_merge: false,
        })
    }

    /// Applies the patch to the base. Failing that, it undoes what an editor or a mailer may
    /// have done to it.
    pub async fn propose(
        &self,
        objects: &Objects,
        (base, tree): (&str, &Tree),
        policy: &Policy,
    ) -> Result<Proposal> {
        let mut patch = decode(&self.bytes);
        if !patch.ends_with(b"\n") {
            patch.push(b'\n');
        }
        if let Err(rejection) = check_count(&patch, policy) {
            return Ok(Err(rejection));
        }
        // Leftovers do not count, and are not known yet, so this only keeps the host's memory safe.
        let fits =
            |bytes: u64| policy.check_size(0, if bytes > MAX_PATCH_BYTES { bytes } else { 0 });
        if let Err(rejection) = fits(unpacked_size(&patch)) {
            return Ok(Err(rejection));
        }
        let mut git_error = None;
        for patch in line_ending_variants(patch) {
            let patch = prefixes::with_prefixes(&patch, tree.paths()).map_err(|why| {
                Error::InvalidInput(format!("the patch {:?} is unclear: {why}", self.path))
            })?;
            // Git would call these a patch that does not apply, but they are the gate's to refuse.
            let paths = objects.paths_in(&patch).await?.unwrap_or_default();
            if let Err(rejection) = paths.iter().try_for_each(|path| check_path(path)) {
                return Ok(Err(rejection));
            } else if let Some(path) = paths.iter().find(|path| tree.is_inside_submodule(path)) {
                return Ok(Err(Rejection::inside_submodule(path)));
            }
            if paths.len() > policy.max_files() {
                let leftovers = tree.consult(|base| Leftovers::new(policy, base, &[]))?;
                let kept = paths.iter().filter(|path| !leftovers.is_excluded(path));
                if let Err(rejection) = policy.check_size(kept.collect::<HashSet<_>>().len(), 0) {
                    return Ok(Err(rejection));
                }
            }
            match objects.changes_in(&patch, self.may_merge).await? {
                Ok(listing) => {
                    return match fits(objects.size_of(&listing).await?) {
                        Ok(()) => objects.read(listing).await.map(Ok),
                        Err(rejection) => Ok(Err(rejection)),
                    };
                }
                Err(why) => git_error = git_error.or(Some(why)),
            }
        }
        let why = match git_error.unwrap_or_default() {
            why if why.starts_with("No valid patches") => "it holds no diff".to_owned(),
            why => why,
        };
        let path = &self.path;
        let base = crate::command::short(base);
        Err(Error::InvalidInput(format!(
            "the patch {path:?} does not apply to {base}: {why}"
        )))
    }
}

/// Refuses a patch with far too many files, without reading it to its end or asking git.
fn check_count(patch: &[u8], policy: &Policy) -> std::result::Result<(), Rejection> {
    let mut files = HashSet::new();
    headers::headers(patch).try_for_each(|header| {
        files.insert((header.git, header.names));
        policy.check_size(files.len().saturating_sub(MAX_LEFTOVERS), 0)
    })
}

/// The sum of the sizes that a patch's binary hunks unpack to.
fn unpacked_size(patch: &[u8]) -> u64 {
    let size = |line: &[u8]| {
        let number = line
            .strip_prefix(b"literal ")
            .or(line.strip_prefix(b"delta "))?;
        str::from_utf8(number).ok()?.trim().parse::<u64>().ok()
    };
    patch
        .split(|byte| *byte == b'\n')
        .filter_map(size)
        .fold(0, u64::saturating_add)
}

/// Drops a byte order mark, and turns UTF-16 into UTF-8. Any other bytes stay as they are.
fn decode(bytes: &[u8]) -> Vec<u8> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    let mut text = Vec::new();
    (decoder.read_to_end(&mut text)).expect("a slice can always be read");
    text
}

/// Git ends a file's header with LF, whatever the file has. If this one ends with CRLF, the whole
/// patch was converted, and the variant with LF comes first.
fn line_ending_variants(patch: Vec<u8>) -> Vec<Vec<u8>> {
    let lines = || patch.split_inclusive(|byte| *byte == b'\n');
    if !lines().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r\n")) {
        return vec![patch];
    }
    let with_lf = lines().flat_map(|line| match line.strip_suffix(b"\r\n") {
        Some(text) => [text, b"\n"],
        None => [line, b""],
    });
    vec![with_lf.flatten().copied().collect(), patch.clone()]
}
