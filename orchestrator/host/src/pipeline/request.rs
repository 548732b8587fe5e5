//! What a heal is asked to do, and all that can be learned of that without a VM.

use super::Recording;
use super::attachments::Attachments;
use crate::candidate::Objects;
use crate::config::Limits;
use crate::destination::Destination;
use crate::fixer::{Chain, Model};
use crate::gateway::Rules;
use crate::mirror::{Mirror, Source};
use crate::patch_file::{PatchFile, Proposal};
use crate::tree::Tree;
use healhost_core::gate::{LayerInputs, Policy, Scripts};
use healhost_core::{Check, Incident};
use healhost_sandbox::{Doing, Error, Machine, Result};
use std::path::Path;
use std::sync::Arc;

pub struct Request {
    pub source: Source,
    pub revision: String,
    /// The repositories that its submodules may come from.
    pub submodules: Vec<String>,
    pub check: Check,
    /// Where the check's commands start, if not at the root.
    pub directory: Option<String>,
    /// More patterns of files that the layer depends on.
    pub inputs: Vec<String>,
    pub image: String,
    pub machine: Machine,
    pub policy: Policy,
    /// What setup may download.
    pub gateway: Arc<Rules>,
    pub limits: Limits,
    pub remedy: Remedy,
}

pub enum Remedy {
    Fixers(Chain),
    Patch(PatchFile),
    /// No remedy: what a detector sees becomes what it expects.
    Record(Recording),
}

impl Remedy {
    pub fn chain(&self) -> Option<&Chain> {
        match self {
            Self::Fixers(chain) => Some(chain),
            Self::Patch(_) | Self::Record(_) => None,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        self.chain()?.model.as_ref()
    }
}

/// A request whose repository, revision and patch have been found usable.
pub struct Input {
    pub incident: Incident,
    pub mirror: Mirror,
    pub is_on_default_branch: bool,
    pub tree: Tree,
    pub attachments: Attachments,
    pub objects: Objects,
    pub scripts: Scripts,
    pub layer_inputs: LayerInputs,
    /// The given patch's edits.
    pub proposal: Option<Proposal>,
    /// Where a new recording goes.
    pub destination: Option<Destination>,
}

impl Input {
    /// Fetches into `mirrors`, and keeps its own files in `scratch`.
    pub async fn gather(request: &Request, mirrors: &Path, scratch: &Path) -> Result<Self> {
        let mirror = Mirror::fetch(mirrors, &request.source, &request.revision).await?;
        let tree = Tree::of(&mirror).await?;
        if let Some(directory) = request
            .directory
            .as_ref()
            .filter(|path| !tree.leads_to(path))
        {
            let commit = crate::git::short(&mirror.commit);
            return Err(Error::Unusable(format!(
                "the commit {commit} has no directory {directory:?}"
            )));
        }
        let objects = Objects::create(scratch, &mirror).await?;
        let check = &request.check;
        let commands: Vec<&str> = check
            .build
            .iter()
            .chain([&check.run])
            .chain(
                check
                    .services
                    .iter()
                    .flat_map(|service| [&service.run, &service.ready]),
            )
            .map(|c| &**c)
            .collect();
        let proposal = match &request.remedy {
            Remedy::Patch(patch) => Some(
                patch
                    .propose(&objects, (&mirror.commit, &tree), &request.policy)
                    .await?,
            ),
            Remedy::Fixers(_) | Remedy::Record(_) => None,
        };
        let scripts = tree.consult(|base| Scripts::executed_by(&commands, base))?;
        let destination = match &request.remedy {
            Remedy::Record(recording) => Some(recording.destination(&request.source, &scripts)?),
            Remedy::Fixers(_) | Remedy::Patch(_) => None,
        };
        Ok(Self {
            incident: Incident {
                repo: request.source.name(),
                base: mirror.commit.clone(),
                check: check.clone(),
                image: request.image.clone(),
            },
            scripts,
            destination,
            layer_inputs: (tree
                .consult(|base| LayerInputs::new(&check.setup, &request.inputs, base))?)
            .doing("find the layer's inputs")?,
            is_on_default_branch: mirror.is_on_default_branch(&request.source).await?,
            attachments: Attachments::survey(request, (&mirror, &tree), mirrors, scratch).await?,
            mirror,
            tree,
            objects,
            proposal,
        })
    }
}
