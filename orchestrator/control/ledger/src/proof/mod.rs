//! Signed proofs: making one, and checking one with its patch.

mod envelope;
#[cfg(test)]
mod tests;

use crate::StateDir;
use crate::layout::PATCH;
use crate::signing::{Key, Keyring};
use healhost_base::{Context, Error, Result, sha256_of_file};
use serde::Serialize;
use serde_json::Value;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:healhost:proof:v1";
const MAX_BYTES: u64 = 16 << 20;
const UNSIGNED: &str = "it is unsigned, so anyone could have written it";

/// The bytes of a `proof.json`.
pub fn sign(state: &StateDir, statement: &Value) -> Result<Vec<u8>> {
    envelope::write(&Key::load(state.ledger.root())?, statement).context("encode the proof")
}

pub struct Opened {
    pub statement: Value,
    /// False for a proof from before proofs were signed.
    pub is_signed: bool,
}

/// Reads a proof of this host's, which must match the patch beside it.
pub fn open(state: &StateDir, path: &Path) -> Result<Opened> {
    let keys = Keyring::of_host(state.ledger.root())?;
    let mut verdict = verify(path, Some(&path.with_file_name(PATCH)), &keys)?;
    verdict.problems.retain(|problem| problem != UNSIGNED);
    match verdict.statement {
        Some(statement) if verdict.problems.is_empty() => Ok(Opened {
            statement,
            is_signed: verdict.keyid.is_some(),
        }),
        _ => Err(Error::InvalidInput(format!(
            "cannot trust the proof {}: {}",
            path.display(),
            verdict.problems.join("; ")
        ))),
    }
}

/// What `proof verify` prints.
#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub verified: bool,
    /// The key whose signature holds.
    pub keyid: Option<String>,
    pub patch: Patch,
    pub problems: Vec<String>,
    /// Absent if the envelope is not sound.
    pub statement: Option<Value>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Patch {
    Matches,
    Differs,
    #[default]
    NotChecked,
}

/// Without `patch`, it checks the one beside the proof, if there is one. Only a file that cannot
/// be read is an error.
pub fn verify(path: &Path, patch: Option<&Path>, keys: &Keyring) -> Result<Verdict> {
    let mut file = Vec::new();
    File::open(path)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut file))
        .map_err(|error| Error::unreadable(path, &error))?;
    let beside = path.with_file_name(PATCH);
    let digest = match sha256_of_file(patch.unwrap_or(&beside)) {
        Ok(digest) => Some(digest),
        Err(error) if patch.is_none() && error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(Error::unreadable(patch.unwrap_or(&beside), &error)),
    };
    Ok(judge(&file, digest.as_deref(), keys))
}

fn judge(file: &[u8], patch_digest: Option<&str>, keys: &Keyring) -> Verdict {
    let contents = match file.len() as u64 {
        0..=MAX_BYTES => envelope::read(file, keys),
        _ => Err(format!("it is larger than {} MiB", MAX_BYTES >> 20)),
    };
    let envelope::Contents { statement, keyid } = match contents {
        Ok(contents) => contents,
        Err(problem) => {
            return Verdict {
                problems: vec![problem],
                ..Verdict::default()
            };
        }
    };
    let mut problems = Vec::from_iter(keyid.is_none().then(|| UNSIGNED.to_owned()));
    for (field, wanted) in [("_type", STATEMENT_TYPE), ("predicateType", PREDICATE_TYPE)] {
        if statement[field] != wanted {
            problems.push(format!("its {field} is not {wanted}"));
        }
    }
    let patch = match (named_patch(&statement), patch_digest) {
        (None, _) => {
            problems.push(format!("it has no {PATCH} among its subjects"));
            Patch::NotChecked
        }
        (Some(_), None) => Patch::NotChecked,
        (Some(named), Some(found)) if named == found => Patch::Matches,
        (Some(named), Some(found)) => {
            problems.push(format!("the patch has SHA-256 {found}, not {named:.64}"));
            Patch::Differs
        }
    };
    Verdict {
        verified: problems.is_empty(),
        keyid,
        patch,
        problems,
        statement: Some(statement),
    }
}

fn named_patch(statement: &Value) -> Option<&str> {
    let mut subjects = statement["subject"].as_array()?.iter();
    subjects.find(|subject| subject["name"] == PATCH)?["digest"]["sha256"].as_str()
}
