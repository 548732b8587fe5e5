//! Discovery: the heads of a repository that may be healed, and what CI says of them. It only reads.

use super::Watcher;
use healhost_base::Result;
use healhost_config::Repo;
use healhost_domain::watch::{
    Examined, Failure, Fate, Head, OfferState, OwnPull, RepoState, Survey,
};
use healhost_forge::{ForgeError, Pull, PullState};
use std::collections::BTreeMap;

impl Watcher<'_> {
    /// Examines the default branch, and the next pull requests in the rotation or else `only` this
    /// commit. It fails as a whole, so that no case lacks a log that could be had.
    pub(super) async fn survey(&self, repo: &Repo, only: Option<&str>) -> Result<Survey> {
        let (name, (repo_state, _)) = (&repo.name, self.repo_state(repo)?);
        let mut survey = Survey {
            began_at: repo_state.now,
            cursor: repo_state.poll.cursor,
            ..Survey::default()
        };
        let Some(default) = self.default_head(repo).await? else {
            let reason = "it is archived, or has no commit".to_owned();
            survey.skips.insert("the repository".to_owned(), reason);
            return Ok(survey);
        };
        survey.heads.push(default);
        let mut pulls = self.forge.open_pulls(name).await?;
        pulls.sort_by_key(|pull| pull.number);
        survey.own = self.own_pulls(&repo_state, &pulls).await?;
        pulls
            .iter()
            .for_each(|pull| self.consider(&repo_state, pull, &mut survey));

        // The rotation goes on from where it stopped, and then starts again.
        let number = |head: &Head| head.pull.as_ref().map_or(0, |(number, _)| *number);
        let is_theirs = |head: &&Head| head.pull.is_some() && head.follows.is_none();
        let (mut turn, mut chosen): (Vec<_>, Vec<_>) = survey.heads.iter().partition(is_theirs);
        turn.sort_by_key(|head| number(head) <= survey.cursor);
        let share = self.config.watch.pulls_per_tick as usize;
        match only {
            Some(commit) => turn.retain(|head| head.commit == commit),
            None if turn.len() > share => {
                turn.truncate(share);
                survey.cursor = turn.last().map_or(0, |head| number(head));
            }
            None => {}
        }
        chosen.extend(turn);
        for head in chosen {
            let examined = self.examine(repo, &repo_state, head).await?;
            survey.examined.push(examined);
        }
        Ok(survey)
    }

    /// Nothing, if the repository is archived or has no commit.
    pub(super) async fn default_head(&self, repo: &Repo) -> Result<Option<Head>> {
        let repository = self.forge.repository(&repo.name).await?;
        let branch = repository.default_branch;
        let tip = self.forge.branch_head(&repo.name, &branch).await?;
        Ok(tip.filter(|_| !repository.is_archived).map(|commit| Head {
            branch,
            commit,
            ..Head::default()
        }))
    }

    /// Adds a pull request's head to the survey, or the reason why it is never healed.
    fn consider(&self, repo_state: &RepoState, pull: &Pull, survey: &mut Survey) {
        let offer = repo_state
            .offers
            .iter()
            .find(|offer| offer.opened(pull.number));
        let is_here = |repo: &String| repo.eq_ignore_ascii_case(&repo_state.repo);
        let is_known = |head: &Head| head.commit == pull.head;
        let reason = match offer {
            Some(_) => None,
            None if !pull.head_repo.as_ref().is_some_and(is_here) => Some("it is from a fork"),
            None if pull
                .head_branch
                .starts_with(&self.config.publish.branch_prefix) =>
            {
                Some("its branch has healhost's prefix")
            }
            None if pull.is_draft => Some("it is a draft"),
            None => None,
        };
        if let Some(reason) = reason {
            let subject = format!("pull request {}", pull.number);
            survey.skips.insert(subject, reason.to_owned());
        } else if !survey.heads.iter().any(is_known) {
            let opt_out = &self.config.admission.opt_out_label;
            survey.heads.push(Head {
                branch: pull.head_branch.clone(),
                commit: pull.head.clone(),
                pull: Some((pull.number, pull.base_branch.clone())),
                follows: offer.map(|offer| offer.id.clone()),
                is_opted_out: pull
                    .labels
                    .iter()
                    .any(|label| label.eq_ignore_ascii_case(opt_out)),
            });
        }
    }

    async fn own_pulls(&self, repo_state: &RepoState, open: &[Pull]) -> Result<Vec<OwnPull>> {
        let mut own = Vec::new();
        for offer in &repo_state.offers {
            let pull = match (
                open.iter().find(|pull| offer.opened(pull.number)),
                &offer.pull,
            ) {
                (Some(pull), _) => pull.clone(),
                (None, Some((number, _))) if offer.state == OfferState::Open => {
                    match self.forge.pull(&repo_state.repo, *number).await {
                        // It is not among the open ones, and a pull request can be deleted.
                        Err(ForgeError::Refused(_)) => {
                            own.push(OwnPull {
                                offer: offer.id.clone(),
                                head: offer.commit_id().unwrap_or_default().to_owned(),
                                fate: Fate::Closed,
                            });
                            continue;
                        }
                        pull => pull?,
                    }
                }
                (None, _) => continue,
            };
            own.push(own_pull(&offer.id, &pull));
        }
        Ok(own)
    }

    /// Folds the jobs that stand for one check, as those of a matrix do, into one failure.
    async fn examine(&self, repo: &Repo, repo_state: &RepoState, head: &Head) -> Result<Examined> {
        let first = head.follows.as_ref().and_then(|id| repo_state.offer(id));
        let from = (
            first.map_or(&*repo.name, |first| &first.head_repo),
            &*head.branch,
        );
        let ci = self.forge.ci_from(&repo.name, &head.commit, from).await?;
        let check_for = |job: &str| repo.check_for_job(job).map(|check| check.name.clone());
        let mut examined = Examined {
            head: head.clone(),
            ..Examined::default()
        };
        let mut by_check = BTreeMap::<_, Vec<_>>::new();
        for failure in ci.failures {
            match check_for(&failure.name) {
                Some(check) => by_check.entry(check).or_default().push(failure),
                None => examined.unmapped.push(failure.name),
            }
        }
        let passed = ci.passed.iter().filter(|_| !ci.is_pending);
        let green = passed.filter_map(|job| check_for(job));
        examined.green = green
            .filter(|check| !by_check.contains_key(check))
            .collect();
        for (check, jobs) in by_check {
            examined.red.push(check.clone());
            let mut job_ids: Vec<_> = jobs.iter().filter_map(|job| job.job).collect();
            job_ids.sort_unstable();
            if !repo_state.knows(&head.commit, &check, &job_ids) {
                let failure = self.failure(repo, check, jobs).await?;
                examined.new.push(Failure { job_ids, ..failure });
            }
        }
        Ok(examined)
    }
}

pub(super) fn own_pull(offer: &str, pull: &Pull) -> OwnPull {
    OwnPull {
        offer: offer.to_owned(),
        head: pull.head.clone(),
        fate: match pull.state {
            PullState::Open => Fate::Open,
            PullState::Closed => Fate::Closed,
            PullState::Merged => Fate::Merged(pull.merge_commit.clone()),
        },
    }
}
