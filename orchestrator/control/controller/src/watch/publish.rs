//! Takes an approved offer to a draft pull request. Each step first looks for its own result.

use super::records::Records;
use super::{Watcher, mirror};
use healhost_base::{Error, Result, random_id};
use healhost_config::{Config, Mode, Repo};
use healhost_domain::pull_request::Links;
use healhost_domain::watch::{Offer, OfferState};
use healhost_domain::{Outcome, pull_request};
use healhost_forge::{Access, Branch, Drafted, Forge, ForgeError, NewPull, PullState, Status};
use healhost_git::candidate::Objects;
use healhost_git::command::short;
use healhost_pipeline::heal::{Carried, Watched, read_patch};

/// An offer fails after this many failed attempts in a row.
const MAX_ATTEMPTS: u32 = 3;
/// The steps of one pass. If the base keeps moving, the offer waits for the next pass.
const MAX_STEPS: u32 = 6;
const UNVERIFIED_LABEL: &str = "unverified";

pub(super) enum PublishError {
    /// The forge is down or rate-limited, or the offer must wait. It uses up no attempt.
    Temporary(String),
    /// The forge refused, or git failed. Another attempt may succeed.
    AttemptFailed(String),
    /// Another try would end the same way.
    Final(String),
}

impl From<ForgeError> for PublishError {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Refused(_) => Self::AttemptFailed(error.to_string()),
            _ => Self::Temporary(error.to_string()),
        }
    }
}

impl From<Error> for PublishError {
    fn from(error: Error) -> Self {
        Self::AttemptFailed(error.to_string())
    }
}

pub(super) type Step<T = ()> = std::result::Result<T, PublishError>;

/// Writes to the forge for one repository. It needs no sandbox.
pub(super) struct Publisher<'a> {
    pub forge: &'a dyn Forge,
    pub config: &'a Config,
    pub records: &'a Records<'a>,
    pub repo: &'a Repo,
}

/// How a step towards a push ended.
enum PushStep {
    /// The offer's state in the ledger says what comes next.
    Recorded,
    /// The patch must first be measured on this new head of its base.
    BaseMoved(String),
}

impl Watcher<'_> {
    /// Publishes one offer now, unless another process is at work on its repository.
    pub async fn publish_now(&self, repo: &Repo, id: &str) -> Result<()> {
        let Some(_lease) = self.lease(repo)? else {
            return Ok(());
        };
        self.reconcile(repo).await?;
        self.publish(repo, id).await?;
        self.announce(repo).await;
        self.send_notices(repo).await
    }

    pub(super) async fn publish_due(&self, repo: &Repo) -> Result<()> {
        for offer in self.repo_state(repo)?.0.unpublished() {
            self.publish(repo, &offer.id).await?;
        }
        Ok(())
    }

    async fn publish(&self, repo: &Repo, id: &str) -> Result<()> {
        let publisher = self.publisher(repo);
        for _ in 0..MAX_STEPS {
            let (repo_state, host) = self.repo_state(repo)?;
            let Some(offer) = repo_state.unpublished().find(|offer| offer.id == id) else {
                break;
            };
            let step = match repo_state.hindrance(offer, &self.config.admission, &host) {
                Some(why) => Err(PublishError::Temporary(why)),
                None if offer.state == OfferState::Approved => match publisher.push(offer).await {
                    Ok(PushStep::BaseMoved(head)) => self.carry(repo, offer, &head).await,
                    pushed => pushed.map(drop),
                },
                None => publisher.open(offer).await,
            };
            let (why, max_attempts) = match step {
                Ok(()) => continue,
                Err(PublishError::Temporary(why)) => (why, None),
                Err(PublishError::AttemptFailed(why)) => (why, Some(MAX_ATTEMPTS)),
                Err(PublishError::Final(why)) => (why, Some(1)),
            };
            return self.amend(repo, |repo_state, _| {
                repo_state.stall(id, &why, max_attempts)
            });
        }
        Ok(())
    }

    /// Measures the approved patch on the base's new head, with no fixer.
    async fn carry(&self, repo: &Repo, offer: &Offer, head: &str) -> Step {
        let id = &*offer.id;
        let (repo_state, _) = self.repo_state(repo)?;
        let incident = repo_state
            .incident(&offer.incident)
            .ok_or(PublishError::Final("its incident is gone".into()))?;
        let mut kept = self.kept(id).map_err(final_error)?;
        kept.file.clone_from(&offer.patch);
        kept.sha256.clone_from(&offer.patch_sha256);
        let carried: Carried = kept.carry(self.state.ledger.root()).map_err(final_error)?;
        let mirror = self.fetch_ahead(repo).await?;
        let _slot = self.slot().await?;
        let source = self.forge(repo).source(&repo.name, Access::Read).await?;
        let source = source.fetched_into(&mirror);
        let request_for = |incident, carried| {
            self.request(
                repo,
                (source.clone(), incident, head),
                Some(carried),
                Watched::default(),
            )
        };
        let mut request = request_for(incident, carried)?;
        for companion in repo_state.companions_of(incident) {
            let carried = kept.carry(self.state.ledger.root()).map_err(final_error)?;
            request.join(request_for(companion, carried)?);
        }
        // A fleet that is down is no fault of the patch.
        let fault = match healhost_fleet::is_set_up(self.state.store.root()) {
            true => PublishError::Temporary,
            false => PublishError::AttemptFailed,
        };
        let vms = self.vms().await.map_err(|why| fault(why.to_string()))?;
        if let Some(why) = vms.shortage(request.machine, &request.worker_labels)? {
            return Err(fault(why));
        }
        let record = self.run_in(&vms, random_id()?, &request).await?;

        let was_verified = offer.details.unverified.is_none();
        let proposal = self.proposal(repo, incident, &record)?;
        let proposal = proposal.filter(|new| new.details.unverified.is_none() || !was_verified);
        let heal = record.id.unwrap_or_default();
        let reason = record.reason.unwrap_or_default();
        self.amend(repo, |repo_state, _| {
            repo_state.note_measured(id, &heal);
            Ok(())
        })?;
        let why = format!(
            "the base moved to {}, where heal {heal} found: {reason}",
            short(head)
        );
        let state = match (proposal, record.outcome.unwrap_or(Outcome::Error)) {
            (Some(new), _) => {
                return Ok(self.amend(repo, |repo_state, _| {
                    repo_state.carry(id, new.details, new.file)
                })?);
            }
            (None, Outcome::AlreadyGreen) => OfferState::Superseded,
            (None, Outcome::Error) => return Err(PublishError::AttemptFailed(why)),
            (None, Outcome::Flaky | Outcome::Environment | Outcome::Skipped) => {
                return Err(PublishError::Final(why));
            }
            (None, _) => OfferState::Conflict,
        };
        Ok(self.amend(repo, |repo_state, _| repo_state.advance(id, state, &why))?)
    }
}

impl Publisher<'_> {
    async fn push(&self, offer: &Offer) -> Step<PushStep> {
        let id = &*offer.id;
        let details = &offer.details;
        let branch = &offer.head_branch;
        let advance = |state, why: &str| {
            self.records.amend(self.repo, |repo_state, _| {
                repo_state.advance(id, state, why)
            })?;
            Ok(PushStep::Recorded)
        };
        let remote = self.forge.branch_head(&offer.head_repo, branch).await?;
        let parent = offer.follows.as_ref().map(|_| offer.parent());
        if remote.is_some() && remote.as_deref() == offer.commit_id() {
            return advance(OfferState::Pushed, &format!("to {branch}"));
        } else if let Some(why) = self.why_unapproved(offer) {
            self.records
                .amend(self.repo, |repo_state, _| repo_state.withhold(id, why))?;
            return Ok(PushStep::Recorded);
        } else if parent.is_some() {
            let first = self.first_of(offer)?;
            let (repo_state, _) = self.records.read(self.repo)?;
            let pull = self.forge.pull(&self.repo.name, first.number()).await?;
            // A fork's head is fetched by name, so the heal may have run on someone else's commit.
            let is_ours = repo_state
                .commits_of(&first.id)
                .any(|one| one.commit_id() == parent);
            if !is_ours || remote.as_deref() != parent || pull.state != PullState::Open {
                let why = "its pull request has ended, or someone else has pushed to it";
                return advance(OfferState::Superseded, why);
            }
        } else if remote.is_some() {
            return Err(PublishError::Final(format!(
                "{branch} exists, and healhost did not push it"
            )));
        } else {
            match self
                .forge
                .branch_head(&self.repo.name, &details.base_branch)
                .await?
            {
                None => return advance(OfferState::Superseded, "its base branch is gone"),
                Some(head) if head != details.base => return Ok(PushStep::BaseMoved(head)),
                Some(_) => {}
            }
        }

        let store = &self.records.state.store;
        let root = self.records.state.ledger.root();
        let patch =
            read_patch(root, &offer.measured_patch, &details.patch_sha256).map_err(final_error)?;
        let scratch = store.claim(&format!("push-{id}"))?;
        if offer.replaces.is_some() {
            // The draft's commit may be in a fork, and so in no branch of the mirror.
            let draft = self.forge.pull_head_ref(self.first_of(offer)?.number());
            mirror::fetch(self.forge, store, self.repo, &draft).await?;
        }
        let (mirror, _in_use) = mirror::fetch(self.forge, store, self.repo, &details.base).await?;
        let objects = Objects::create(scratch.path(), &mirror).await?;
        let commit = self.commit_of(&objects, offer, &patch).await?;
        let target = self.target(&offer.head_repo).await?;
        // This transaction is the last point at which a pause or a refusal stops the push.
        let is_committed = self.records.amend(self.repo, |repo_state, host| {
            Ok(host.pause.is_none() && repo_state.commit_to(id, commit.clone()).is_ok())
        })?;
        if !is_committed {
            return Ok(PushStep::Recorded);
        }
        let forget = || {
            self.records.amend(self.repo, |repo_state, _| {
                repo_state.offer_mut(id)?.commit = None;
                Ok(())
            })
        };
        let to = (&target, Branch::new(&offer.head_repo, branch));
        self.push_commit(&objects, to, (&commit.0, parent), forget)
            .await?;
        advance(OfferState::Pushed, &format!("to {branch}"))
    }

    /// The configuration may ask for more now than it did when the offer was approved.
    fn why_unapproved(&self, offer: &Offer) -> Option<&'static str> {
        if offer.decided_by.is_none() && self.repo.publish != Mode::Direct {
            Some("the repository is no longer published to directly")
        } else {
            let is_short = self.repo.approvers > 1 && offer.approvers.len() < 2;
            is_short.then_some("the repository now needs two approvers")
        }
    }

    async fn open(&self, offer: &Offer) -> Step {
        let name = &self.repo.name;
        let first = self.first_of(offer)?;
        let repo_state = self.records.read(self.repo)?.0;
        let mut details: Vec<_> = repo_state
            .commits_of(&first.id)
            .map(|one| one.details.clone())
            .collect();
        // A revision leaves nothing of the commits before it.
        details.drain(..details.iter().rposition(|it| it.is_revision).unwrap_or(0));
        let incident = repo_state.incident(&first.incident);
        let mended = match incident.and_then(|it| it.head.pull.as_ref()) {
            Some((number, _)) => unless_refused(self.forge.pull(name, *number).await)?,
            None => None,
        };
        let links = Links {
            mended: mended.as_ref().map(|pull| pull.url.clone()),
            console: self.config.console.heal_url(&offer.id),
        };
        // A squashed merge takes its subject from the title.
        let title = self.config.publish.subject_prefix.clone() + &pull_request::title(&details);
        let body = pull_request::body(&details, &links);
        let pull = if offer.follows.is_some() {
            self.forge
                .edit_pull(name, first.number(), &title, &body)
                .await?;
            self.forge.pull(name, first.number()).await?
        } else {
            let new = NewPull {
                head_repo: offer.head_repo.clone(),
                head_branch: offer.head_branch.clone(),
                base_branch: offer.details.base_branch.clone(),
                title,
                body,
            };
            match self.forge.create_draft(name, &new).await? {
                // One that was opened and closed again while healhost was down still counts.
                Drafted::Opened(pull) | Drafted::Existing(pull) => pull,
                Drafted::DraftsUnavailable(why) => {
                    let branch = &offer.head_branch;
                    return Err(PublishError::Final(format!(
                        "no pull request is open from {branch}, since it could not be a draft: {why}"
                    )));
                }
            }
        };
        let author = mended.and_then(|it| it.author).filter(|it| !it.is_bot);
        if let Some(author) = author.filter(|_| offer.follows.is_none()) {
            // The forge refuses an author who may not review, or who is healhost's own account.
            unless_refused(self.forge.request_review(name, pull.number, &author).await)?;
        }
        let refusals = self
            .add_labels_and_status(offer, pull.number, &pull.url)
            .await?;
        Ok(self.records.amend(self.repo, |repo_state, _| {
            let mut state = OfferState::Added;
            if offer.follows.is_none() {
                repo_state.offer_mut(&offer.id)?.pull = Some((pull.number, pull.url.clone()));
                repo_state.open_thread(pull.number);
                state = OfferState::Open;
            }
            repo_state.advance(&offer.id, state, &format!("{}{refusals}", pull.url))
        })?)
    }

    /// Adds the labels and the status. Returns a note of whichever the forge refused: an account
    /// that works through a fork may set neither.
    async fn add_labels_and_status(&self, offer: &Offer, number: u64, url: &str) -> Step<String> {
        let is_good = offer.details.unverified.is_none();
        let mut labels = self.config.publish.labels.clone();
        labels.extend((!is_good).then(|| UNVERIFIED_LABEL.to_owned()));
        let status = Status {
            is_good,
            summary: offer.details.status_summary(),
            url: Some(url.to_owned()),
        };
        let commit = offer.commit_id().unwrap_or_default();
        let mut refusals = String::new();
        for (what, result) in [
            (
                "labels",
                self.forge
                    .add_labels(&self.repo.name, number, &labels)
                    .await,
            ),
            (
                "status",
                self.forge.report(&self.repo.name, commit, &status).await,
            ),
        ] {
            match result {
                Err(ForgeError::Refused(why)) => refusals += &format!("; it has no {what}: {why}"),
                other => other?,
            }
        }
        Ok(refusals)
    }

    /// The offer that opened the pull request which `offer` goes to.
    fn first_of(&self, offer: &Offer) -> Step<Offer> {
        let id = offer.follows.as_ref().unwrap_or(&offer.id);
        let first = self.records.read(self.repo)?.0.offer(id).cloned();
        first.ok_or_else(|| PublishError::Final(format!("the offer {id} is gone")))
    }
}

fn unless_refused<T>(result: healhost_forge::Result<T>) -> Step<Option<T>> {
    match result {
        Err(ForgeError::Refused(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn final_error(error: Error) -> PublishError {
    PublishError::Final(error.to_string())
}
