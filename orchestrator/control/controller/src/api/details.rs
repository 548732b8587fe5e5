//! The calls that show one heal: to review its patch, or to watch it run.

use super::scope::VisibleHeal;
use super::{Controller, Page, Paged};
use healhost_base::text::plain;
use healhost_base::{Context, Error, Result, sha256};
use healhost_config::Repo;
use healhost_config::console::stable_id;
use healhost_domain::watch::{Offer, OfferState, RepoState};
use healhost_ledger::layout::vm_log;
use healhost_ledger::proof::{self, Opened};
use healhost_ledger::{Record, StateDir};
use healhost_secrets::scrub;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

const MAX_WAITING_PER_PAGE: u32 = 20;
const OUTPUT_TAIL_BYTES: u64 = 64 << 10;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct HealDetails {
    /// Only operators and auditors get the host's paths, and readers get only some events.
    pub record: Record,
    pub patch: Option<ShownPatch>,
    /// The name of its repository, if that is watched.
    pub repo: Option<String>,
    pub offer: Option<OfferDetails>,
    /// Its incident is still with it. A heal ends a moment before its patch is offered.
    pub is_in_progress: bool,
    /// Whether the caller may decide on it and cancel it.
    pub may_steer: bool,
    /// The caller may decide, but has no account on the forge, which two approvers need.
    pub cannot_approve: bool,
    /// Whether the caller could have its failure healed again.
    pub may_retry: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    #[serde(flatten)]
    pub patches: Paged<HealDetails>,
    /// The repositories whose patches are left out, since their records cannot be trusted.
    pub unreadable: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShownPatch {
    /// For reading. Bytes that are not UTF-8 are replaced.
    pub text: String,
    pub sha256: String,
    /// Why the patch must not be trusted: its proof does not hold, or differs from the ledger.
    pub problem: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct OfferDetails {
    #[schemars(with = "String")]
    pub state: OfferState,
    pub reason: String,
    /// It needs someone's answer.
    pub is_undecided: bool,
    pub check: String,
    pub branch: String,
    /// The number of the pull request that it mends.
    pub mends: Option<u64>,
    /// The heal that last verified the patch. Another does, if the branch moves.
    pub measured_by: String,
    /// The fixer's account.
    pub summary: String,
    pub doubts: Vec<String>,
    pub unverified: Option<String>,
    /// Those who have approved it so far, and how many must.
    pub approvers: Vec<String>,
    pub approvers_needed: u8,
    pub decided_by: Option<String>,
    /// The address of its draft.
    pub pull: Option<String>,
}

/// The end of what one VM has printed so far.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub vm: String,
    pub role: String,
    pub text: String,
    /// It printed more before that.
    pub is_cut: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Artifact {
    Patch,
    Proof,
}

impl Controller<'_> {
    pub(super) async fn heal_details(&self, id: String) -> Result<HealDetails> {
        let VisibleHeal { state, id, repo } = self.visible_heal(&id)?;
        let current = repo.map(|repo| state.ledger.current_state(&repo.name));
        // An operator must be able to read a heal whose repository's record is damaged.
        let repo_state = current.and_then(Result::ok).map(|it| it.0);
        self.details(&state, &id, repo.zip(repo_state.as_ref()))
    }

    pub(super) async fn waiting(&self, mut page: Page) -> Result<Waiting> {
        page.limit = page.limit.min(MAX_WAITING_PER_PAGE);
        self.read(|state| {
            let repos = self.visible_repos();
            let repos = repos.filter(|repo| self.caller.sees_in_full(&repo.name));
            let (mut states, mut unreadable) = (Vec::new(), Vec::new());
            for repo in repos {
                match state.ledger.current_state(&repo.name) {
                    Ok((repo_state, _)) => states.push((repo, repo_state)),
                    Err(_) => unreadable.push(repo.name.clone()),
                }
            }
            let own_id = &self.caller.person.id;
            let is_for_caller = |offer: &&Offer| {
                let has_approved =
                    own_id.is_some() && offer.approvers.iter().any(|it| it.id == *own_id);
                offer.is_undecided() && !(has_approved && offer.state == OfferState::Awaiting)
            };
            let mut offers = Vec::new();
            for (repo, repo_state) in &states {
                let undecided = repo_state.offers.iter().filter(is_for_caller);
                offers.extend(undecided.map(|offer| (place_of(offer), offer, *repo, repo_state)));
            }
            offers.retain(|(place, ..)| page.after.as_ref().is_none_or(|after| place > after));
            offers.sort_by(|one, other| one.0.cmp(&other.0));
            let Paged { items, next } = page.fill(offers, |(place, ..)| Some(place.clone()));
            let details = items.into_iter().map(|(_, offer, repo, repo_state)| {
                self.details(state, &offer.id, Some((repo, repo_state)))
            });
            let items = details.collect::<Result<_>>()?;
            let patches = Paged { items, next };
            Ok(Waiting {
                patches,
                unreadable,
            })
        })
    }

    pub(super) async fn output(&self, id: String, vm: Option<String>) -> Result<Output> {
        let VisibleHeal { state, id, repo } = self.visible_heal(&id)?;
        let vms = state.ledger.record(&id)?.vms;
        let wanted = (vms.into_iter()).rfind(|it| vm.as_ref().is_none_or(|id| it.id == *id));
        let vm = wanted.ok_or_else(|| Error::NotFound("there is no such VM".to_owned()))?;
        // A fixer can print the operator's notes and the replies to the operator's queries.
        if vm.role == "fix" && repo.is_some_and(|it| !self.caller.sees_in_full(&it.name)) {
            let why = "a fixer's output is only for those who may write to the repository";
            return Err(Error::Forbidden(why.to_owned()));
        }
        let gone = |_| Error::NotFound("that VM's output is not kept".to_owned());
        let log = File::open(self.root.join(vm_log(&id, &vm.id, &vm.role))).map_err(gone)?;
        let (tail, is_cut) = tail_of(log).context("read the VM's output")?;
        let text = String::from_utf8_lossy(&tail);
        let whole_lines = text.split_once('\n').filter(|_| is_cut);
        Ok(Output {
            text: scrub(&plain(whole_lines.map_or(&text, |it| it.1)), &[]),
            vm: vm.id,
            role: vm.role,
            is_cut,
        })
    }

    pub(super) async fn artifact(&self, id: String, artifact: Artifact) -> Result<Vec<u8>> {
        let VisibleHeal { state, id, .. } = self.visible_heal(&id)?;
        let record = state.ledger.record(&id)?;
        let file = match artifact {
            Artifact::Patch => record.patch,
            Artifact::Proof => record.proof,
        };
        let file = file.ok_or_else(|| Error::NotFound("it has no verified patch".to_owned()))?;
        std::fs::read(file).context("read the heal's file")
    }

    fn details(
        &self,
        state: &StateDir,
        id: &str,
        watched: Option<(&Repo, &RepoState)>,
    ) -> Result<HealDetails> {
        let record = state.ledger.record(id)?;
        let offered = watched.and_then(|(repo, it)| Some((repo, it, it.offer(id)?)));
        let patch = ShownPatch::of(state, &record, offered.map(|it| it.2));
        let may_steer = self.may_steer(watched.map(|it| it.0));
        let could_retry = |(_, repo_state): (_, &RepoState)| {
            let (who, rules) = (&self.caller.person, &self.config.admission);
            let per_day = self.config.signals.heals_per_day;
            let incident = repo_state.incident_of_heal(id);
            let mut copy = repo_state.clone();
            incident.is_some_and(|it| copy.retry(&it.id, who, None, rules, per_day).is_ok())
        };
        let running = watched.and_then(|(_, repo_state)| repo_state.running()?.heal());
        let details = HealDetails {
            is_in_progress: record.outcome.is_none() || running == Some(id),
            record,
            patch,
            repo: watched.map(|(repo, _)| repo.name.clone()),
            offer: offered.map(|(repo, it, offer)| OfferDetails::of(repo, it, offer)),
            may_steer,
            cannot_approve: watched.is_some_and(|(repo, _)| {
                let forge = stable_id(self.config.forges[&repo.forge].web(), "");
                repo.approvers > 1 && !self.caller.person.is_on(&forge)
            }),
            may_retry: may_steer && watched.is_some_and(could_retry),
        };
        Ok(self.redacted(details))
    }
}

/// Orders offers from the longest wait, and stays valid once its offer is decided.
fn place_of(offer: &Offer) -> String {
    format!("{:012}-{}", offer.changed_at, offer.id)
}

/// The end of a file, and whether there is more before it.
fn tail_of(mut file: File) -> std::io::Result<(Vec<u8>, bool)> {
    let start = file.metadata()?.len().saturating_sub(OUTPUT_TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    file.take(OUTPUT_TAIL_BYTES).read_to_end(&mut tail)?;
    Ok((tail, start > 0))
}

impl OfferDetails {
    pub(super) fn of(repo: &Repo, repo_state: &RepoState, offer: &Offer) -> Self {
        let details = &offer.details;
        let first = offer.follows.as_ref().and_then(|id| repo_state.offer(id));
        let incident = repo_state.incident(&offer.incident);
        Self {
            state: offer.state,
            reason: offer.reason.clone(),
            is_undecided: offer.is_undecided(),
            check: details.check.clone(),
            branch: details.base_branch.clone(),
            mends: incident.and_then(|it| Some(it.head.pull.as_ref()?.0)),
            measured_by: details.heal.clone(),
            summary: details.summary.clone(),
            doubts: details.doubts.clone(),
            unverified: details.unverified.clone(),
            approvers: offer.approvers.iter().map(|it| it.name.clone()).collect(),
            approvers_needed: repo.approvers,
            decided_by: offer.decided_by.clone(),
            pull: first.unwrap_or(offer).pull.clone().map(|(_, url)| url),
        }
    }
}

impl ShownPatch {
    pub(super) fn of(state: &StateDir, record: &Record, offer: Option<&Offer>) -> Option<Self> {
        Self::proven(state, record).or_else(|| Self::of_offer(state.ledger.root(), offer?))
    }

    fn proven(state: &StateDir, record: &Record) -> Option<Self> {
        // A missing patch is reported by the check of its proof.
        let patch = std::fs::read(record.patch.as_ref()?).unwrap_or_default();
        let problem = match proof::open(state, Path::new(record.proof.as_ref()?)) {
            Ok(opened) => disagreement(&opened, record),
            Err(why) => Some(why.to_string()),
        };
        Some(Self::new(&patch, problem))
    }

    /// A patch that is offered although it is not verified has no proof.
    fn of_offer(root: &Path, offer: &Offer) -> Option<Self> {
        let patch = std::fs::read(root.join(&offer.patch)).ok()?;
        let problem = (sha256(&patch) != offer.patch_sha256).then_some("its file was altered");
        Some(Self::new(&patch, problem.map(str::to_owned)))
    }

    fn new(patch: &[u8], problem: Option<String>) -> Self {
        Self {
            text: String::from_utf8_lossy(patch).into_owned(),
            sha256: sha256(patch),
            problem,
        }
    }
}

/// What is shown comes from the ledger, so the proof must say the same.
fn disagreement(opened: &Opened, record: &Record) -> Option<String> {
    if !opened.is_signed {
        let why = "its proof is unsigned, as early ones are; `healhost replay` makes a signed one";
        return Some(why.to_owned());
    }
    let proven = &opened.statement["predicate"];
    let shown = [
        ("heal", json!(record.id)),
        ("outcome", json!(record.outcome)),
        ("base", json!(record.base)),
        ("tree", json!(record.tree)),
        ("evidence", json!(record.evidence)),
    ];
    let (field, _) = shown
        .iter()
        .find(|(field, value)| proven[field] != *value)?;
    Some(format!("its proof and the ledger differ in the {field}"))
}
