//! An unattended heal saves each patch that passes the gate, so that a crash or a moved base costs
//! no second fix.

use crate::heal::fix::Origin;
use crate::heal::{Heal, Step, Stop};
use healhost_base::{Context, Error, Result, sha256};
use healhost_domain::Outcome;
use healhost_git::candidate::Candidate;
use healhost_git::patch_file::PatchFile;
use healhost_ledger::Record;
use healhost_ledger::layout::outputs;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::Path;

const KIND: &str = "candidate";

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedPatch {
    /// Relative to the state directory.
    pub file: String,
    pub sha256: String,
    pub tree: String,
    pub origin: Origin,
}

/// A saved patch, to be judged and verified by another heal.
pub struct Carried {
    pub patch: PatchFile,
    pub origin: Origin,
}

impl SavedPatch {
    /// The last patch that a heal saved, and whether it has yet to fail.
    pub fn last_of(record: &Record) -> Option<(Self, bool)> {
        let place = record.events.iter().rposition(|event| event.kind == KIND)?;
        let (event, later) = record.events[place..].split_first()?;
        let is_untried = later.iter().all(|event| event.kind != "attempt");
        Some((serde_json::from_str(&event.detail).ok()?, is_untried))
    }

    pub fn carry(&self, root: &Path) -> Result<Carried> {
        Ok(Carried {
            patch: PatchFile::carried(&self.file, read_patch(root, &self.file, &self.sha256)?),
            origin: self.origin.clone(),
        })
    }
}

/// A patch below the state directory `root`, unless it no longer has its digest.
pub fn read_patch(root: &Path, file: &str, digest: &str) -> Result<Vec<u8>> {
    let path = root.join(file);
    let patch = std::fs::read(&path).map_err(|cause| Error::unreadable(&path, &cause))?;
    if sha256(&patch) != digest {
        let why = format!("{file} was changed after it was measured");
        return Err(Error::InvalidInput(why));
    }
    Ok(patch)
}

impl Heal<'_> {
    pub fn save(&self, candidate: &Candidate, origin: &Origin) -> Result<()> {
        if self.request.watched.is_none() {
            return Ok(());
        }
        let digest = sha256(&candidate.patch);
        let name = format!("candidate-{}.patch", &digest[..12]);
        let written = std::fs::File::create(self.outputs().join(&name))
            .and_then(|mut file| file.write_all(&candidate.patch).and(file.sync_all()));
        (written.and_then(|()| healhost_base::fs::sync(&self.outputs())))
            .context("keep the patch")?;
        let saved = SavedPatch {
            file: format!("{}/{name}", outputs(self.id)),
            sha256: digest,
            tree: candidate.tree.clone(),
            origin: origin.clone(),
        };
        let detail = serde_json::to_string(&saved).context("encode the patch's origin")?;
        self.note(KIND, &detail)
    }

    /// Only once the check is seen to be red, since a conflict is often someone else's fix.
    pub fn require_no_conflict(&self) -> Step<()> {
        match &self.input.conflict {
            Some(why) => Err(Stop::new(Outcome::NoFix, why)),
            None => Ok(()),
        }
    }
}
