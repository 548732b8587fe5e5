//! What a heal is asked to do, and all that can be learned of that without a VM.

use super::ci_job::{FoundJob, pipeline_files};
use super::prepare::Attachments;
use super::{Carried, Recording, Replay, Report};
use crate::destination::Destination;
use crate::fixer::{Chain, Model};
use crate::review::Reviewer;
use healhost_base::{Context, Error, Result};
use healhost_ci_logs::digest::Digest;
use healhost_config::Limits;
use healhost_context::Queries;
use healhost_domain::{Check, CiRun, HealSpec};
use healhost_gate::{LayerInputs, Policy, Scripts};
use healhost_gateway::Rules;
use healhost_git::candidate::Objects;
use healhost_git::mirror::tree::Tree;
use healhost_git::mirror::{Branches, Mirror, Source};
use healhost_git::patch_file::{PatchFile, Proposal};
use healhost_sandbox::Machine;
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
    /// In a fleet, its VMs run only on workers that have all of these.
    pub worker_labels: Vec<String>,
    /// Whether each VM is restored while the one before it works.
    pub has_pool: bool,
    pub policy: Policy,
    /// What setup may download.
    pub gateway: Arc<Rules>,
    /// Those of its hosts that are not the configuration's for every check.
    pub allow_hosts: Vec<String>,
    pub limits: Limits,
    /// In how many fresh VMs each result must be seen.
    pub runs: u32,
    /// How many smaller patches may be tried, if any are to be.
    pub minimise: Option<u32>,
    pub ci_run: CiRun,
    /// The failure as CI saw it.
    pub ci: Option<Digest>,
    /// The repository's other checks.
    pub others: Vec<Request>,
    /// The other checks that CI failed on this commit. The same patch is to mend them.
    pub also_red: Vec<Request>,
    /// A patch that mends those, and that the fixers are to add to.
    pub start_from: Option<Carried>,
    /// Absent if a person asked for the heal.
    pub watched: Option<Watched>,
    pub report: Option<Report>,
    /// The operator's, for the fixers.
    pub notes: Option<String>,
    pub queries: Option<Arc<Queries>>,
    pub reviewer: Option<Reviewer>,
    pub remedy: Remedy,
}

/// What the forge adds to a request.
#[derive(Clone, Default)]
pub struct Watched {
    /// The commit to run setup on, if the base holds an unmerged patch of healhost's.
    pub layer_from: Option<String>,
    /// The ref that CI tested, if that was the base merged with a branch, and that branch.
    pub merge: Option<(String, String)>,
    /// The title and text of the pull request, if the commit heads one.
    pub pull_request: Option<String>,
    /// The file that the forge's settings name as CI's configuration, which may have any name.
    pub ci_file: Option<String>,
    /// CI failed on an earlier commit, and has no verdict on this one.
    pub is_inherited: bool,
    /// What the person who asked for this heal wrote, and the patch that they did not want.
    pub hint: Option<String>,
    pub unwanted_patch: Option<String>,
    /// It tells of nothing but CI's own failure, so whoever reads the repository may see it.
    pub is_for_readers: bool,
    pub secrets: Vec<String>,
}

impl Request {
    /// Makes the same patch mend `other`, which is for another red check of the same commit.
    pub fn join(&mut self, mut other: Request) {
        // The finished patch is held to the checks that must stay green, and reviewed, only once.
        (other.others, other.reviewer, other.minimise) = (Vec::new(), None, None);
        self.also_red.push(other);
    }

    /// Whether its base may run with the gateway open. One that holds a fixer's work never does.
    pub(super) fn may_download(&self) -> bool {
        (self.watched.iter()).all(|it| it.layer_from.is_none())
    }

    pub(super) fn is_warming(&self) -> bool {
        matches!(self.remedy, Remedy::Warm)
    }

    /// The host's own secrets. They are removed from all text that is stored or shown.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = [self.source.secrets(), self.gateway.secrets()].concat();
        secrets.extend((self.remedy.model().iter()).flat_map(|it| it.backend.secrets()));
        secrets.extend(self.queries.iter().flat_map(|it| it.secrets()));
        secrets.extend(self.reviewer.iter().flat_map(Reviewer::secrets));
        secrets.extend(self.watched.iter().flat_map(|it| it.secrets.clone()));
        secrets
    }
}

pub enum Remedy {
    Fixers(Chain),
    Patch(PatchFile),
    /// No remedy: what a detector sees becomes what it expects.
    Record(Recording),
    Replay(Box<Replay>),
    Carried(Box<Carried>),
    /// No remedy: it is only to be seen whether the check passes.
    Try,
    /// No remedy: CI has passed the commit, and its layer is to be ready for later heals.
    Warm,
    /// No remedy: this is one of another request's `others`.
    KeepGreen,
}

impl Remedy {
    /// The remedy of a check that the same patch is to mend. Only fixers may add to the patch.
    pub fn for_another_check(&self) -> Self {
        self.chain().cloned().map_or(Self::Try, Self::Fixers)
    }

    pub fn chain(&self) -> Option<&Chain> {
        match self {
            Self::Fixers(chain) => Some(chain),
            _ => None,
        }
    }

    pub fn replay(&self) -> Option<&Replay> {
        match self {
            Self::Replay(replay) => Some(replay),
            _ => None,
        }
    }

    fn patch(&self) -> Option<&PatchFile> {
        match self {
            Self::Patch(patch) => Some(patch),
            Self::Carried(carried) => Some(&carried.patch),
            _ => Some(&self.replay()?.patch),
        }
    }

    pub fn model(&self) -> Option<&Model> {
        self.chain()?.model.as_ref()
    }
}

/// A request whose repository, revision and patch have been found usable.
pub struct Input {
    pub incident: HealSpec,
    pub mirror: Mirror,
    pub branches: Branches,
    /// Present if the check is a CI job.
    pub ci_job: Option<FoundJob>,
    /// CI's last green commit, if that is known and comes before this one.
    pub last_green: Option<String>,
    pub is_on_default_branch: bool,
    pub is_on_local_default: bool,
    pub tree: Tree,
    /// The id of that tree.
    pub base_tree: String,
    pub attachments: Attachments,
    pub objects: Objects,
    pub scripts: Scripts,
    pub layer_inputs: LayerInputs,
    /// The given patch's edits.
    pub proposal: Option<Proposal>,
    /// Why a carried patch does not apply.
    pub conflict: Option<String>,
    /// Where a new recording goes.
    pub destination: Option<Destination>,
}

impl Input {
    /// Fetches into `mirrors`, and keeps its own files in `scratch`.
    pub async fn gather(request: &Request, mirrors: &Path, scratch: &Path) -> Result<Self> {
        let mirror = Mirror::fetch(mirrors, &request.source, &request.revision).await?;
        Self::at(mirror, request, mirrors, scratch).await
    }

    /// As [`Input::gather`], for a commit that is already mirrored.
    pub(super) async fn at(
        mirror: Mirror,
        request: &Request,
        mirrors: &Path,
        scratch: &Path,
    ) -> Result<Self> {
        let tree = Tree::of(&mirror).await?;
        if let Some(directory) = &request.directory
            && !tree.leads_to(directory)
        {
            let commit = healhost_git::command::short(&mirror.commit);
            return Err(Error::InvalidInput(format!(
                "the commit {commit} has no directory {directory:?}"
            )));
        }
        let objects = Objects::create(scratch, &mirror).await?;
        let check = &request.check;
        let services = check.services.iter().flat_map(|it| [&it.run, &it.ready]);
        let commands = check.build.iter().chain([&check.run]).chain(services);
        let ci_job = FoundJob::find(request, &tree)?;
        let commands = commands.chain(ci_job.iter().flat_map(|job| &job.commands));
        let commands: Vec<_> = commands.map(String::as_str).collect();
        let mut proposal = None;
        let mut conflict = None;
        if let Some(patch) = request.remedy.patch() {
            let base = (&*mirror.commit, &tree);
            match patch.propose(&objects, base, &request.policy).await {
                Err(Error::InvalidInput(why)) if request.watched.is_some() => conflict = Some(why),
                edits => proposal = Some(edits?),
            }
        }
        let scripts = tree.consult(|base| Scripts::executed_by(&commands, base))?;
        let ci_file = (request.watched.as_ref()).and_then(|it| it.ci_file.as_deref());
        let scripts = scripts.with_ci_files(pipeline_files(ci_job.as_ref(), ci_file, &tree)?);
        let destination = match &request.remedy {
            Remedy::Record(recording) => Some(recording.destination(&request.source, &scripts)?),
            _ => None,
        };
        let base_branch = request.ci_run.base_branch.as_deref();
        Ok(Self {
            incident: HealSpec {
                repo: request.source.name(),
                base: mirror.commit.clone(),
                check: check.clone(),
                image: request.image.clone(),
            },
            scripts,
            base_tree: objects.tree_of(&mirror.commit).await?,
            destination,
            layer_inputs: (tree
                .consult(|base| LayerInputs::new(&check.setup, &request.inputs, base))?)
            .context("find the layer's inputs")?,
            ci_job,
            last_green: request.last_green(&mirror).await?,
            branches: (mirror.branches_for(&request.source, &request.revision, base_branch))
                .await?,
            is_on_default_branch: mirror.is_on_default_branch(&request.source).await?,
            is_on_local_default: request.is_on_local_default(&mirror).await?,
            attachments: Attachments::survey(request, &mirror, &tree, mirrors, scratch).await?,
            mirror,
            tree,
            objects,
            proposal,
            conflict,
        })
    }
}
