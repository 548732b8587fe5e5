//! Keeps the day's triage: its file, and the draft pull request of each repository that wants one.

use super::publish::{PublishError, Step};
use super::{Watcher, lease_name};
use crate::triage::Triage;
use healhost_base::{Error, Result, sha256};
use healhost_config::{Mode, Repo, TriageTo};
use healhost_domain::triage::{PULL_REQUEST_BYTES, Section};
use healhost_domain::watch::{OfferState, TriageReport};
use healhost_forge::{Access, Drafted, NewPull, PullState};
use healhost_git::candidate::Objects;

impl Watcher<'_> {
    /// Returns each repository whose pull request met a fault.
    pub async fn triage(&self) -> Result<Vec<(&Repo, Error)>> {
        let (now, inbox) = (jiff::Timestamp::now().as_second(), self.inbox_if_any()?);
        let triage = Triage::gather(self.config, self.state, inbox, now)?;
        triage.write(self.config, self.state, now)?;
        if let Some(inbox) = inbox {
            inbox.close_triage(now, &triage.in_use, &self.config.signals)?;
        }
        let mut faults = Vec::new();
        for repo in self
            .watched()
            .filter(|repo| repo.triage == TriageTo::PullRequest)
        {
            let posted = self.post(repo, &triage.day, triage.section(&repo.name));
            let posted = posted.await.and(self.tell_of_triage(repo).await);
            faults.extend(posted.err().map(|fault| (repo, fault)));
        }
        Ok(faults)
    }

    /// Whoever holds the lease sends the notices.
    async fn tell_of_triage(&self, repo: &Repo) -> Result<()> {
        let is_due = !self.repo_state(repo)?.0.poll.notices.is_empty();
        let lease = is_due.then(|| self.state.store.try_claim(&lease_name(repo)));
        match lease.transpose()?.flatten() {
            Some(_lease) => self.send_notices(repo).await,
            None => Ok(()),
        }
    }

    async fn post(&self, repo: &Repo, day: &str, section: Option<&Section>) -> Result<()> {
        let claim = (self.state.store).try_claim(&format!("triage-{}", lease_name(repo)))?;
        let Some(claim) = claim else {
            return Ok(());
        };
        if section.is_some() || self.repo_state(repo)?.0.triage_report(day).is_some() {
            self.amend(repo, |repo_state, _| {
                repo_state.post_triage_report(day, repo.publish == Mode::Direct);
                Ok(())
            })?;
        }
        let body = format!(
            "What healhost did not heal on {day}, in UTC. This description is updated through the \
             day. There is nothing to merge: close it once it is read.\n\n{}",
            section
                .cloned()
                .unwrap_or_default()
                .markdown(PULL_REQUEST_BYTES)
        );
        loop {
            let (repo_state, host) = self.repo_state(repo)?;
            let may_write = host.pause.is_none() && repo_state.is_reconciled(&host);
            let Some(bulletin) = repo_state.triage_report(day).filter(|_| may_write) else {
                return Ok(());
            };
            let step = match bulletin.state {
                OfferState::Approved => self.push_bulletin(repo, bulletin, claim.path()).await,
                OfferState::Pushed => self.open_bulletin(repo, bulletin, &body).await,
                OfferState::Open if bulletin.body_sha256 != sha256(body.as_bytes()) => {
                    self.update_bulletin(repo, bulletin, &body).await
                }
                _ => return Ok(()),
            };
            match step {
                Ok(()) => {}
                Err(PublishError::Passing(why) | PublishError::Fault(why)) => {
                    return Err(Error::Internal(format!(
                        "cannot publish the triage report: {why}"
                    )));
                }
                Err(PublishError::Final(why)) => {
                    self.move_triage_report(repo, day, OfferState::Failed, &why)?
                }
            }
        }
    }

    async fn push_bulletin(
        &self,
        repo: &Repo,
        bulletin: &TriageReport,
        scratch: &std::path::Path,
    ) -> Step {
        let (day, (head_repo, branch)) = (&*bulletin.day, self.branch_of(repo, bulletin));
        let pushed = || {
            Ok(self.move_triage_report(repo, day, OfferState::Pushed, &format!("to {branch}"))?)
        };
        match (
            self.forge.branch_head(head_repo, &branch).await?,
            &bulletin.commit,
        ) {
            (Some(remote), Some((own, _))) if remote == *own => return pushed(),
            (Some(_), _) => {
                return Err(PublishError::Final(format!(
                    "{branch} exists, and healhost did not push it"
                )));
            }
            (None, _) => {}
        }
        let prefix = format!(
            "{}{}",
            self.config.publish.branch_prefix,
            TriageReport::PREFIX
        );
        let pulls = self.forge.open_pulls(&repo.name).await?;
        let is_ours = |from: &String| from.eq_ignore_ascii_case(head_repo);
        let unread = (pulls.iter())
            .filter(|it| it.head_branch.starts_with(&prefix) && it.head_repo.iter().any(is_ours));
        let (unread, most) = (unread.count(), self.config.admission.open_pulls);
        if unread >= most as usize {
            let why = format!("{unread} earlier reports are open (`admission.open_pulls`)");
            return Err(PublishError::Final(why));
        }
        let head = self.default_head(repo).await?;
        let head = head.ok_or(PublishError::Final(
            "the repository is archived or empty".into(),
        ))?;
        let (mirror, _in_use) = self.mirror(repo, &head.commit).await?;
        let objects = Objects::create(scratch, &mirror).await?;
        let message = format!("Triage of {day}\n\nThe report is the description.\n\n[skip ci]\n");
        let tree = objects.tree_of(&head.commit).await?;
        let commit = super::commit::sealed(
            &objects,
            (&tree, &head.commit),
            &message,
            bulletin.commit.as_ref(),
            &self.config.publish,
        )
        .await?;
        let target = self.forge.source(head_repo, Access::Write).await?;
        // Until here, a pause or a refusal could still come.
        let is_committed = self.amend(repo, |repo_state, host| {
            let bulletin = repo_state.triage_report_mut(day)?;
            let may = host.pause.is_none() && bulletin.state == OfferState::Approved;
            bulletin.commit = may.then(|| commit.clone()).or(bulletin.commit.take());
            Ok(may)
        })?;
        if !is_committed {
            return Ok(());
        }
        super::commit::push(&objects, &target, (&commit.0, None), &branch).await?;
        pushed()
    }

    async fn open_bulletin(&self, repo: &Repo, bulletin: &TriageReport, body: &str) -> Step {
        let (head_repo, head_branch) = self.branch_of(repo, bulletin);
        let new = NewPull {
            head_repo: head_repo.to_owned(),
            head_branch,
            base_branch: self.forge.repository(&repo.name).await?.default_branch,
            title: title(bulletin),
            body: body.to_owned(),
        };
        let (pull, body_sha256) = match self.forge.create_draft(&repo.name, &new).await? {
            Drafted::Opened(pull) => (pull, sha256(body.as_bytes())),
            Drafted::Existing(pull) => (pull, String::new()),
            Drafted::DraftsUnavailable(why) => {
                return Err(PublishError::Final(format!(
                    "it could not be a draft: {why}"
                )));
            }
        };
        // An account that works through a fork may not label.
        let labels = &self.config.publish.labels;
        drop(self.forge.add_labels(&repo.name, pull.number, labels).await);
        Ok(self.amend(repo, |repo_state, _| {
            let own = repo_state.triage_report_mut(&bulletin.day)?;
            (own.pull, own.body_sha256) = (Some((pull.number, pull.url.clone())), body_sha256);
            repo_state.move_triage_report(&bulletin.day, OfferState::Open, &pull.url)
        })?)
    }

    async fn update_bulletin(&self, repo: &Repo, bulletin: &TriageReport, body: &str) -> Step {
        let number = bulletin.pull.as_ref().map_or(0, |(number, _)| *number);
        if self.forge.pull(&repo.name, number).await?.state != PullState::Open {
            let why = "its pull request has ended";
            return Ok(self.move_triage_report(repo, &bulletin.day, OfferState::Closed, why)?);
        }
        (self
            .forge
            .edit_pull(&repo.name, number, &title(bulletin), body))
        .await?;
        Ok(self.amend(repo, |repo_state, _| {
            repo_state.triage_report_mut(&bulletin.day)?.body_sha256 = sha256(body.as_bytes());
            Ok(())
        })?)
    }

    fn move_bulletin(&self, repo: &Repo, day: &str, next: OfferState, why: &str) -> Result<()> {
        self.amend(repo, |repo_state, _| {
            repo_state.move_triage_report(day, next, why)
        })
    }

    /// The repository that its branch is in, and the branch.
    fn branch_of<'r>(&self, repo: &'r Repo, bulletin: &TriageReport) -> (&'r str, String) {
        let prefix = &self.config.publish.branch_prefix;
        let branch = format!("{prefix}{}{}", TriageReport::PREFIX, bulletin.day);
        (repo.fork.as_ref().unwrap_or(&repo.name), branch)
    }
}

fn title(bulletin: &TriageReport) -> String {
    format!("Triage of {}", bulletin.day)
}
