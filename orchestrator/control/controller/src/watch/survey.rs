//! Discovery: the heads of a repository that may be healed, and which of them to examine. It only
//! reads.

use futures_util::{StreamExt, stream};
use healhost_base::{Result, sha256};
use healhost_config::{Config, Repo};
use healhost_domain::watch::{Fate, Head, Incident, Offer, OfferState, OwnPull, RepoState, Survey};
use healhost_forge::{Forge, ForgeError, Pull, PullState, Result as ForgeResult};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// How many of one repository's heads are read at a time.
const MAX_HEADS_AT_ONCE: usize = 4;
/// The deadline of a survey that holds a VM slot.
const MAX_SECS_IN_SLOT: u64 = 60;
const DAY_SECS: i64 = 24 * 3600;

/// Which of other people's pull requests a survey examines. It always examines the default branch
/// and healhost's own pull requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope<'a> {
    /// The next in the rotation, leaving out those that rest.
    Changed,
    /// Those that rest too, since a webhook may be about one.
    Any,
    /// The one with this head, which is about to be healed.
    Only(&'a str),
}

pub(super) struct Surveyor<'a> {
    pub forge: &'a dyn Forge,
    pub config: &'a Config,
    pub repo: &'a Repo,
    pub repo_state: &'a RepoState,
    scope: Scope<'a>,
    began: Instant,
}

impl<'a> Surveyor<'a> {
    pub fn new(
        forge: &'a dyn Forge,
        config: &'a Config,
        repo: &'a Repo,
        repo_state: &'a RepoState,
        scope: Scope<'a>,
    ) -> Self {
        Self {
            forge,
            config,
            repo,
            repo_state,
            scope,
            began: Instant::now(),
        }
    }

    /// It fails only if the heads cannot be listed. A fault with one head is kept to that head.
    pub async fn survey(&self) -> Result<Survey> {
        let mut survey = Survey {
            began_at: self.repo_state.now,
            cursor: self.repo_state.poll.cursor,
            ends_rests: self.scope == Scope::Any,
            ..Survey::default()
        };
        let Some(default) = self.in_time(default_head(self.forge, self.repo)).await? else {
            let reason = "it is archived, or has no commit".to_owned();
            survey.skips.insert("the repository".to_owned(), reason);
            return Ok(survey);
        };
        survey.heads.push(default);
        let mut pulls = self.in_time(self.forge.open_pulls(&self.repo.name)).await?;
        pulls.sort_by_key(|pull| pull.number);
        for pull in &pulls {
            self.consider(pull, &mut survey);
            survey.open_pulls.insert(pull.number, pull.updated_at);
        }

        let chosen = self.choose(&mut survey, &pulls).await;
        let examine = async |(place, (head, version)): (usize, (Head, Option<String>))| {
            let found = self.examine(&head, version).await;
            (place, (head, found))
        };
        // A head that hangs takes up only its own place. They are then put back in order.
        let findings = stream::iter(chosen).enumerate().map(examine);
        let findings = findings.buffer_unordered(MAX_HEADS_AT_ONCE);
        for (head, found) in findings.collect::<BTreeMap<_, _>>().await.into_values() {
            match found {
                Ok(found) => found.add_to(&mut survey),
                Err(why) => {
                    survey.faults.push(format!("on {}: {why}", head.branch));
                    survey.unread.push(head.commit);
                }
            }
        }
        for offer in &self.repo_state.offers {
            match self.own_pull(offer, &pulls).await {
                Ok(own) => survey.own.extend(own),
                Err(why) => survey.faults.push(why.to_string()),
            }
        }
        Ok(survey)
    }

    /// Ends a call to the forge at the survey's deadline.
    pub async fn in_time<T>(&self, call: impl Future<Output = ForgeResult<T>>) -> ForgeResult<T> {
        let seconds = match self.scope {
            Scope::Only(_) => self.config.watch.deadline.min(MAX_SECS_IN_SLOT),
            _ => self.config.watch.deadline,
        };
        let deadline = self.began + Duration::from_secs(seconds);
        timeout_at(deadline, call).await.unwrap_or_else(|_| {
            let why = format!("the forge was not read within {seconds} s (`watch.deadline`)");
            Err(ForgeError::Unavailable(why))
        })
    }

    /// Adds a pull request's head to the survey, or the reason why it is not healed.
    fn consider(&self, pull: &Pull, survey: &mut Survey) {
        let mut offers = self.repo_state.offers.iter();
        let offer = offers.find(|offer| offer.opened(pull.number));
        if let Some(reason) = self.why_skipped(pull).filter(|_| offer.is_none()) {
            let subject = format!("pull request {}", pull.number);
            survey.skips.insert(subject, reason);
        } else if survey.heads.iter().all(|head| head.commit != pull.head) {
            let opt_out = &self.config.admission.opt_out_label;
            let mended = offer.and_then(|offer| self.repo_state.incident(&offer.incident));
            survey.heads.push(Head {
                branch: pull.head_branch.clone(),
                commit: pull.head.clone(),
                pull: Some((pull.number, pull.base_branch.clone())),
                follows: offer.map(|offer| offer.id.clone()),
                is_opted_out: (pull.labels.iter()).any(|it| it.eq_ignore_ascii_case(opt_out)),
                bot: match offer {
                    Some(_) => mended.and_then(|incident| incident.head.bot.clone()),
                    None => pull.bot.clone(),
                },
            });
        }
    }

    fn why_skipped(&self, pull: &Pull) -> Option<String> {
        let watch = &self.config.watch;
        let is_here = |repo: &String| repo.eq_ignore_ascii_case(&self.repo.name);
        let is_allowed = |bot: &str| watch.bots.iter().any(|it| it.eq_ignore_ascii_case(bot));
        let stale_before = self.repo_state.now - i64::from(watch.stale_days) * DAY_SECS;
        Some(if !pull.head_repo.as_ref().is_some_and(is_here) {
            "it is from a fork".to_owned()
        } else if (pull.head_branch).starts_with(&self.config.publish.branch_prefix) {
            "its branch has healhost's prefix".to_owned()
        } else if pull.is_draft {
            "it is a draft".to_owned()
        } else if let Some(bot) = pull.bot.as_ref().filter(|bot| !is_allowed(bot)) {
            format!("it is from the bot {bot:?}, which is not in `watch.bots`")
        } else if pull.updated_at.is_some_and(|at| at < stale_before) {
            let days = watch.stale_days;
            format!("it has not changed for {days} days (`watch.stale_days`)")
        } else {
            return None;
        })
    }

    /// The heads to examine, each with the version of its activity if it may rest afterwards.
    async fn choose(&self, survey: &mut Survey, pulls: &[Pull]) -> Vec<(Head, Option<String>)> {
        let is_foreign = |head: &Head| head.pull.is_some() && head.follows.is_none();
        let (foreign, own): (Vec<_>, Vec<_>) = survey.heads.iter().cloned().partition(is_foreign);
        let mut chosen: Vec<_> = own.into_iter().map(|head| (head, None)).collect();
        if let Scope::Only(commit) = self.scope {
            let wanted = foreign.into_iter().filter(|head| head.commit == commit);
            chosen.extend(wanted.map(|head| (head, None)));
            return chosen;
        }

        // They take turns, starting after the last one examined.
        let number = |head: &Head| head.pull.as_ref().map_or(0, |(number, _)| *number);
        let mut rotation = self.with_versions(foreign, pulls).await;
        let rests = |(head, version): &(Head, Option<String>)| {
            (version.as_ref()).is_some_and(|version| self.may_rest(head, version))
        };
        rotation.retain(|it| self.scope == Scope::Any || !rests(it));
        rotation.sort_by_key(|it| (rests(it), number(&it.0) <= survey.cursor));
        // Even with no rotation, a head that could not be read must get another try.
        let at_least = usize::from(!self.repo_state.poll.unread.is_empty());
        let per_tick = (self.config.watch.pulls_per_tick as usize).max(at_least);
        if rotation.len() > per_tick {
            rotation.truncate(per_tick);
            survey.cursor = rotation.last().map_or(0, |(head, _)| number(head));
        }
        chosen.extend(rotation);
        chosen
    }

    /// A version covers all that decides what examining a head would find, as far as one request shows.
    async fn with_versions(&self, heads: Vec<Head>, pulls: &[Pull]) -> Vec<(Head, Option<String>)> {
        let activity = match heads.is_empty() {
            true => Ok(None),
            false => self.in_time(self.forge.activity(&self.repo.name)).await,
        };
        // Without it, no head rests, and examining them shows the fault.
        let activity = activity.unwrap_or_default();
        let checks = self.repo.checks.iter().map(|it| (&it.name, &it.jobs));
        let rules = (checks.collect::<Vec<_>>(), &self.repo.skip_jobs);
        let version = |head: &Head| {
            let runs = activity.as_ref()?.get(&head.commit);
            let pull = pulls.iter().find(|pull| pull.head == head.commit)?;
            let text = serde_json::json!([runs, pull.updated_at, rules]).to_string();
            Some(sha256(text.as_bytes())[..16].to_owned())
        };
        let versions: Vec<_> = heads.iter().map(version).collect();
        heads.into_iter().zip(versions).collect()
    }

    fn may_rest(&self, head: &Head, version: &str) -> bool {
        let wants_rerun = |it: &Incident| it.head.commit == head.commit && it.wants_rerun();
        self.repo_state.may_rest(&head.commit, version)
            && !(self.repo.rerun && self.repo_state.incidents.iter().any(wants_rerun))
    }

    /// The present state of the pull request that `offer` opened, if that may have changed.
    async fn own_pull(&self, offer: &Offer, open: &[Pull]) -> ForgeResult<Option<OwnPull>> {
        if let Some(pull) = open.iter().find(|pull| offer.opened(pull.number)) {
            return Ok(Some(own_pull(&offer.id, pull)));
        }
        let was_open = offer.state == OfferState::Open;
        let Some((number, _)) = offer.pull.as_ref().filter(|_| was_open) else {
            return Ok(None);
        };
        match self
            .in_time(self.forge.pull(&self.repo.name, *number))
            .await
        {
            // It is not open, and cannot be read, so it has been deleted.
            Err(ForgeError::Refused(_)) => Ok(Some(OwnPull {
                offer: offer.id.clone(),
                head: offer.commit_id().unwrap_or_default().to_owned(),
                fate: Fate::Closed,
            })),
            pull => Ok(Some(own_pull(&offer.id, &pull?))),
        }
    }
}

/// The default branch's head. `None` if the repository is archived or has no commit.
pub(super) async fn default_head(forge: &dyn Forge, repo: &Repo) -> ForgeResult<Option<Head>> {
    let repository = forge.repository(&repo.name).await?;
    let branch = repository.default_branch;
    let tip = forge.branch_head(&repo.name, &branch).await?;
    Ok(tip.filter(|_| !repository.is_archived).map(|commit| Head {
        branch,
        commit,
        ..Head::default()
    }))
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
