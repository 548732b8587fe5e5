//! Replay: an earlier heal's patch, judged and verified again as a heal of its own.

use super::gate::DependencyFiles;
use super::{Heal, Prepared, ProvenJob, Provenance, Request, Step, Stop, Verified};
use healhost_base::{Context, Result, sha256};
use healhost_domain::{Check, Outcome};
use healhost_git::patch_file::PatchFile;
use healhost_ledger::db::{REPLAY, Replayed};
use healhost_sandbox::Machine;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub struct Replay {
    pub patch: PatchFile,
    pub proven: Proven,
}

/// What a replay takes from a proof's predicate. The first proofs lack the optional fields.
#[derive(Deserialize)]
pub struct Proven {
    pub heal: String,
    pub repo: String,
    pub base: String,
    pub tree: String,
    pub check: Check,
    pub job: Option<ProvenJob>,
    pub fixer: Option<String>,
    pub formatter: bool,
    #[serde(default)]
    pub dependency_files: DependencyFiles,
    policy_sha256: String,
    pub image: ProvenImage,
    pub machine: Option<Machine>,
    pub verify: Vec<serde::de::IgnoredAny>,
    /// Why a person had to look. No run can settle some of them, so they all stand.
    #[serde(default)]
    pub doubts: Vec<String>,
    pub report: Option<Provenance>,
    baseline: String,
    layer_built_at: Option<i64>,
    #[serde(default)]
    digests: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct ProvenImage {
    pub name: String,
}

/// What a replay needs of a request, and a proof lacks. The ledger keeps it.
#[derive(Serialize, Deserialize)]
pub struct Setting {
    pub directory: Option<String>,
    pub inputs: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub policy: String,
    /// Only the ledger's own searches read this.
    #[serde(default)]
    pub is_for_readers: bool,
}

impl Setting {
    pub fn encode(request: &Request) -> Result<String> {
        let setting = Self {
            directory: request.directory.clone(),
            inputs: request.inputs.clone(),
            allow_hosts: request.allow_hosts.clone(),
            policy: request.policy.source().to_owned(),
            is_for_readers: request.watched.iter().any(|it| it.is_for_readers),
        };
        serde_json::to_string(&setting).context("encode the request")
    }
}

impl Heal<'_> {
    /// Says how a replay's layer and programs differ from those in the proof.
    pub(super) fn compare_conditions(&self, prepared: &Prepared) -> Result<()> {
        let Some(Replay { proven, .. }) = self.request.remedy.replay() else {
            return Ok(());
        };
        let mut digests = prepared.runner.digests()?;
        digests.retain(|name, now| proven.digests.get(name).is_some_and(|then| then != now));
        let mut changed: Vec<_> = digests.into_keys().collect();
        if sha256(self.request.policy.source().as_bytes()) != proven.policy_sha256 {
            changed.push("policy".to_owned());
        }
        let recording = prepared.layer.recorded.as_ref().map(|it| &it.digest);
        if recording != proven.job.as_ref().map(|job| &job.recording) {
            changed.push("recording".to_owned());
        }
        let replayed = Replayed {
            of: proven.heal.clone(),
            rebuilt_layer: prepared.layer.is_new
                || prepared.layer.baseline != proven.baseline
                || proven.layer_built_at != Some(prepared.layer.built_at),
            changed,
        };
        let detail = serde_json::to_string(&replayed).context("encode the replay")?;
        self.note(REPLAY, &detail)
    }

    /// The check may now create a file that the patch holds, which would then be left out.
    pub(super) fn require_proven_tree(&self, verified: &Verified) -> Step<()> {
        let tree = &verified.candidate().tree;
        match self.request.remedy.replay().map(|it| &it.proven.tree) {
            Some(proven) if proven != tree => {
                let reason = format!("the patch gives the tree {tree}, not the proof's {proven}");
                Err(Stop::new(Outcome::Unverified, reason))
            }
            _ => Ok(()),
        }
    }
}
