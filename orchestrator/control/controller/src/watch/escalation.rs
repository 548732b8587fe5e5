//! Weighs what has been reported: it becomes a case, or is left to triage with the reason.

use super::Watcher;
use super::report::DISPATCH;
use crate::inbox::{Held, Inbox};
use healhost_base::Result;
use healhost_config::Repo;
use healhost_domain::intake::Class;
use healhost_domain::intake::correlation::MIN_CONFIDENCE;
use healhost_domain::watch::{Failure, Head, IncidentState, Placing};

pub const COOLING: &str = "this failure was tried or mended too recently (`admission.cooldown`)";
/// How many reports one look weighs.
const MAX_WEIGHED: u32 = 200;

/// The failure and the head to open its case on, or why it gets none.
type Weighed<'h> = std::result::Result<(Failure, &'h Head), String>;

impl Watcher<'_> {
    /// To be read before the forge is, so that no report is newer than the heads.
    pub(super) fn due_reports(&self, repo: &Repo) -> Result<Vec<Held>> {
        (self.inbox_if_any()?).map_or(Ok(Vec::new()), |inbox| inbox.due(&repo.name, MAX_WEIGHED))
    }

    /// `heads` has the default branch's first. What cannot be weighed now stays due.
    pub(super) async fn weigh(
        &self,
        repo: &Repo,
        mut due: Vec<Held>,
        heads: &[Head],
    ) -> Result<()> {
        self.withdraw(repo)?;
        let Some(inbox) = self.inbox_if_any()? else {
            return Ok(());
        };
        let studied = match heads.first() {
            Some(head) => self.study(repo, inbox, &mut due, head).await,
            None => Ok(Vec::new()),
        };
        for held in &mut due {
            match &studied {
                Err(why) if needs_history(held) => {
                    held.reason = Some(format!("the history cannot be read yet: {why}"));
                }
                Ok(strays) if strays.contains(&held.fingerprint) => {
                    let why = "its commit is not on the default branch".to_owned();
                    self.escalate(repo, held, Err(why))?;
                }
                _ => {
                    let failure = self.failure_held(repo, inbox, held)?;
                    let weighed = failure.and_then(|it| Ok((it, self.head_for(held, heads)?)));
                    self.escalate(repo, held, weighed)?;
                }
            }
        }
        inbox.together(|| due.iter().try_for_each(|held| inbox.settle(held)))?;
        studied.map(drop)
    }

    /// Opens a case unless that is refused, and notes in `held` what came of it.
    pub(super) fn escalate(&self, repo: &Repo, held: &mut Held, weighed: Weighed) -> Result<()> {
        let (rules, per_day) = (&self.config.admission, self.config.signals.heals_per_day);
        let placing = match weighed {
            Err(why) => Placing::Refused(why),
            Ok((failure, head)) => self.amend(repo, |repo_state, _| {
                Ok(repo_state.escalate(head, failure, rules, per_day))
            })?,
        };
        held.is_due = false;
        (held.incident, held.reason) = match placing {
            Placing::Incident(case) => (Some(case), None),
            Placing::Cooling(case, _) => (Some(case), Some(COOLING.to_owned())),
            Placing::Refused(why) => (held.incident.take(), Some(why)),
        };
        Ok(())
    }

    pub(super) fn failure_held(
        &self,
        repo: &Repo,
        inbox: &Inbox,
        held: &Held,
    ) -> Result<std::result::Result<Failure, String>> {
        let document = inbox.document(&held.fingerprint)?.unwrap_or_default();
        let origin = (&*held.source, &*held.fingerprint);
        Ok(self.failure_of(repo, origin, &held.title, &document))
    }

    /// Where a report may be healed at once, or why it may not.
    fn head_for<'h>(
        &self,
        held: &Held,
        heads: &'h [Head],
    ) -> std::result::Result<&'h Head, String> {
        let least = match self.source_of(&held.source, &held.repo) {
            _ if held.source == DISPATCH => MIN_CONFIDENCE,
            Some(source) if source.escalate => source.min_confidence,
            _ => return Err("it is left to the sweep".to_owned()),
        };
        let confidence = held.correlation.as_ref().map_or(0.0, |it| it.confidence);
        let is_named = |head: &&Head| names_a_commit(held) && head.commit.starts_with(&held.sha);
        match held.class {
            Class::Ci => heads.iter().find(is_named).ok_or_else(|| {
                "its commit heads neither the default branch nor a pull request that may be healed"
                    .to_owned()
            }),
            Class::Application if confidence < least => Err(format!(
                "its confidence of {confidence:.2} is below {least}"
            )),
            _ => (heads.first()).ok_or_else(|| "the repository is archived or empty".to_owned()),
        }
    }

    /// Correlates those that lack it. Returns the fingerprints of those that were seen on a commit
    /// which `head` does not hold, as a pull request's preview is.
    async fn study(
        &self,
        repo: &Repo,
        inbox: &Inbox,
        due: &mut [Held],
        head: &Head,
    ) -> Result<Vec<String>> {
        let mut strays = Vec::new();
        if !due.iter().any(needs_history) {
            return Ok(strays);
        }
        let (mirror, _in_use) = self.mirror(repo, &head.commit).await?;
        for held in due
            .iter()
            .filter(|it| it.class.needs_a_test() && names_a_commit(it))
        {
            if !mirror.is_ancestor(&held.sha, &mirror.commit).await? {
                strays.push(held.fingerprint.clone());
            }
        }
        if due.iter().any(lacks_correlation) {
            let history =
                healhost_pipeline::correlate::history(&mirror, Some(repo), Some(&self.forge))
                    .await?;
            for held in due.iter_mut().filter(|held| lacks_correlation(held)) {
                let document = inbox.document(&held.fingerprint)?.unwrap_or_default();
                held.correlation = Some(history.correlate(&document, held.first_at));
                // The listener's letters are answered on this task.
                tokio::task::yield_now().await;
            }
        }
        Ok(strays)
    }

    fn withdraw(&self, repo: &Repo) -> Result<()> {
        let (repo_state, _) = self.state.ledger.repo_state(&repo.name)?;
        for case in repo_state
            .incidents
            .iter()
            .filter(|it| it.state == IncidentState::Waiting)
        {
            if let Some(why) = self.why_withdrawn(repo, case)? {
                self.amend(repo, |repo_state, _| {
                    repo_state.lapse(&case.id, why);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

fn lacks_correlation(held: &Held) -> bool {
    held.class == Class::Application && held.correlation.is_none()
}

fn needs_history(held: &Held) -> bool {
    lacks_correlation(held) || (held.class.needs_a_test() && names_a_commit(held))
}

fn names_a_commit(held: &Held) -> bool {
    held.sha.len() >= 7 && held.sha.bytes().all(|byte| byte.is_ascii_hexdigit())
}
