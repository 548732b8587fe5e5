//! Takes an approved offer to a draft pull request. Each step first looks for its own result.

use super::Watcher;
use healhost_base::{Error, Result, random_id};
use healhost_config::{Mode, Repo};
use healhost_domain::watch::{Offer, OfferState};
use healhost_domain::{Outcome, pull_request};
use healhost_forge::{Access, Drafted, ForgeError, NewPull, PullState, Status};
use healhost_git::candidate::Objects;
use healhost_git::command::short;
use healhost_pipeline::heal::{Carried, Watched, read_patch};

/// How many passes in a row may fail at an offer, and how many steps one may take, before it
/// leaves a base that keeps moving to the next.
const MAX_ATTEMPTS: u32 = 3;
const MAX_STEPS: u32 = 6;
const UNVERIFIED_LABEL: &str = "unverified";

pub(super) enum PublishError {
    /// The forge is down or limiting, which costs the offer nothing.
    Passing(String),
    Fault(String),
    /// Another try would end the same way.
    Final(String),
}

impl From<ForgeError> for PublishError {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Refused(_) => Self::Fault(error.to_string()),
            _ => Self::Passing(error.to_string()),
        }
    }
}

impl From<Error> for PublishError {
    fn from(error: Error) -> Self {
        Self::Fault(error.to_string())
    }
}

pub(super) type Step<T = ()> = std::result::Result<T, PublishError>;

impl Watcher<'_> {
    /// Publishes one offer now, unless another process is at work on its repository.
    pub async fn publish_now(&self, repo: &Repo, id: &str) -> Result<()> {
        let Some(_lease) = self.lease(repo)? else {
            return Ok(());
        };
        self.reconcile(repo).await?;
        self.publish(repo, id).await?;
        self.send_notices(repo).await
    }

    pub(super) async fn publish_due(&self, repo: &Repo) -> Result<()> {
        for offer in self.repo_state(repo)?.0.unpublished() {
            self.publish(repo, &offer.id).await?;
        }
        Ok(())
    }

    async fn publish(&self, repo: &Repo, id: &str) -> Result<()> {
        for _ in 0..MAX_STEPS {
            let (repo_state, host) = self.repo_state(repo)?;
            let Some(offer) = repo_state.unpublished().find(|offer| offer.id == id) else {
                break;
            };
            let step = match repo_state.hindrance(offer, &self.config.admission, &host) {
                Some(why) => Err(PublishError::Passing(why)),
                None if offer.state == OfferState::Approved => self.push(repo, offer).await,
                None => self.open(repo, offer).await,
            };
            let (why, patience) = match step {
                Ok(()) => continue,
                Err(PublishError::Passing(why)) => (why, None),
                Err(PublishError::Fault(why)) => (why, Some(MAX_ATTEMPTS)),
                Err(PublishError::Final(why)) => (why, Some(1)),
            };
            return self.amend(repo, |repo_state, _| repo_state.stall(id, &why, patience));
        }
        Ok(())
    }

    async fn push(&self, repo: &Repo, offer: &Offer) -> Step {
        let (id, story, branch) = (&*offer.id, &offer.details, &offer.head_branch);
        let advance = |state, why: &str| {
            Ok(self.amend(repo, |repo_state, _| repo_state.advance(id, state, why))?)
        };
        let remote = self.forge.branch_head(&offer.head_repo, branch).await?;
        let parent = offer.follows.as_ref().map(|_| &*story.base);
        if remote.is_some() && remote.as_deref() == offer.commit_id() {
            return advance(OfferState::Pushed, &format!("to {branch}"));
        } else if offer.decided_by.is_none() && repo.publish != Mode::Direct {
            let why = "the repository is no longer published to directly";
            return Ok(self.amend(repo, |repo_state, _| repo_state.withhold(id, why))?);
        } else if parent.is_some() {
            let (first, (repo_state, _)) = (self.first_of(repo, offer)?, self.repo_state(repo)?);
            let pull = self.forge.pull(&repo.name, first.number()).await?;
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
                .branch_head(&repo.name, &story.base_branch)
                .await?
            {
                None => return advance(OfferState::Superseded, "its base branch is gone"),
                Some(head) if head != story.base => return self.carry(repo, offer, &head).await,
                Some(_) => {}
            }
        }

        let (store, root) = (&self.state.store, self.state.ledger.root());
        let patch = read_patch(root, &offer.measured_patch, &story.patch_sha256).map_err(last)?;
        let scratch = store.claim(&format!("push-{id}"))?;
        let (mirror, _in_use) = self.mirror(repo, &story.base).await?;
        let objects = Objects::create(scratch.path(), &mirror).await?;
        let commit =
            super::commit::publishable(&objects, offer, &patch, &self.config.publish).await?;
        let target = self.forge.source(&offer.head_repo, Access::Write).await?;
        // Until here, a pause or a refusal could still come.
        let is_committed = self.amend(repo, |repo_state, host| {
            Ok(host.pause.is_none() && repo_state.commit_to(id, commit.clone()).is_ok())
        })?;
        if !is_committed {
            return Ok(());
        }
        super::commit::push(&objects, &target, (&commit.0, parent), branch).await?;
        advance(OfferState::Pushed, &format!("to {branch}"))
    }

    /// Measures the approved patch on the base's new head, with no fixer.
    async fn carry(&self, repo: &Repo, offer: &Offer, head: &str) -> Step {
        let (id, (repo_state, _)) = (&*offer.id, self.repo_state(repo)?);
        let case = repo_state
            .incident(&offer.incident)
            .ok_or(PublishError::Final("its incident is gone".into()))?;
        let mut kept = self.kept(id).map_err(last)?;
        (kept.file, kept.sha256) = (offer.patch.clone(), offer.patch_sha256.clone());
        let carried: Carried = kept.carry(self.state.ledger.root()).map_err(last)?;
        let _slot = self.slot().await?;
        let source = self.forge.source(&repo.name, Access::Read).await?;
        let request = self.request(
            repo,
            (source, case, head),
            Some(carried),
            Watched::default(),
        )?;
        let record = self.run(random_id()?, &request).await?;

        let was_verified = offer.details.unverified.is_none();
        let proposal = self.proposal(repo, case, &record)?;
        let proposal = proposal.filter(|new| new.details.unverified.is_none() || !was_verified);
        let (heal, reason) = (
            record.id.unwrap_or_default(),
            record.reason.unwrap_or_default(),
        );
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
            (None, Outcome::Error) => return Err(PublishError::Fault(why)),
            (None, Outcome::Flaky | Outcome::Environment | Outcome::Skipped) => {
                return Err(PublishError::Final(why));
            }
            (None, _) => OfferState::Conflict,
        };
        Ok(self.amend(repo, |repo_state, _| repo_state.advance(id, state, &why))?)
    }

    async fn open(&self, repo: &Repo, offer: &Offer) -> Step {
        let (name, story, first) = (&repo.name, &offer.details, self.first_of(repo, offer)?);
        let repo_state = self.repo_state(repo)?.0;
        let stories: Vec<_> = repo_state
            .commits_of(&first.id)
            .map(|one| one.details.clone())
            .collect();
        let (title, body) = (pull_request::title(&stories), pull_request::body(&stories));
        let (head_repo, head_branch) = (offer.head_repo.clone(), offer.head_branch.clone());
        let pull = if offer.follows.is_some() {
            self.forge
                .edit_pull(name, first.number(), &title, &body)
                .await?;
            self.forge.pull(name, first.number()).await?
        } else {
            let base_branch = story.base_branch.clone();
            let new = NewPull {
                head_repo,
                head_branch,
                base_branch,
                title,
                body,
            };
            match self.forge.create_draft(name, &new).await? {
                // One that was opened and closed again while healhost was down is still the one.
                Drafted::Opened(pull) | Drafted::Existing(pull) => pull,
                Drafted::DraftsUnavailable(why) => {
                    let branch = &offer.head_branch;
                    return Err(PublishError::Final(format!(
                        "no pull request is open from {branch}, since it could not be a draft: {why}"
                    )));
                }
            }
        };
        let lacks = self.decorate(repo, offer, pull.number, &pull.url).await?;
        Ok(self.amend(repo, |repo_state, _| {
            let mut state = OfferState::Added;
            if offer.follows.is_none() {
                repo_state.offer_mut(&offer.id)?.pull = Some((pull.number, pull.url.clone()));
                state = OfferState::Open;
            }
            repo_state.advance(&offer.id, state, &format!("{}{lacks}", pull.url))
        })?)
    }

    /// Adds the labels and the status. Returns clauses on what the forge refused, as it does to an
    /// account that works through a fork.
    async fn decorate(&self, repo: &Repo, offer: &Offer, number: u64, url: &str) -> Step<String> {
        let is_good = offer.details.unverified.is_none();
        let mut labels = self.config.publish.labels.clone();
        labels.extend((!is_good).then(|| UNVERIFIED_LABEL.to_owned()));
        let status = Status {
            is_good,
            summary: offer.details.status_summary(),
            url: Some(url.to_owned()),
        };
        let commit = offer.commit_id().unwrap_or_default();
        let mut lacks = String::new();
        for (what, result) in [
            (
                "labels",
                self.forge.add_labels(&repo.name, number, &labels).await,
            ),
            (
                "status",
                self.forge.report(&repo.name, commit, &status).await,
            ),
        ] {
            match result {
                Err(ForgeError::Refused(why)) => lacks += &format!("; it has no {what}: {why}"),
                other => other?,
            }
        }
        Ok(lacks)
    }

    /// The offer that opened the pull request which `offer` goes to.
    fn first_of(&self, repo: &Repo, offer: &Offer) -> Step<Offer> {
        let id = offer.follows.as_ref().unwrap_or(&offer.id);
        let first = self.repo_state(repo)?.0.offer(id).cloned();
        first.ok_or_else(|| PublishError::Final(format!("the offer {id} is gone")))
    }
}

fn last(error: Error) -> PublishError {
    PublishError::Final(error.to_string())
}
