//! The calls by which a repository's own people decide on a patch, retry a heal or cancel one.

use super::scope::VisibleHeal;
use super::{Controller, OfferDetails, ShownPatch};
use crate::watch::Watcher;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_domain::watch::Quorum;
use healhost_ledger::StateDir;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_REASON_CHARS: usize = 500;

/// An answer to the patch that the caller saw.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub verdict: Verdict,
    /// The patch's SHA-256.
    pub sha256: String,
    /// The offer's `measured_by`. With it, the answer also fails if the evidence has changed.
    pub measured_by: Option<String>,
    /// Words for the record.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Approve,
    Decline,
}

/// What a call changed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Steered {
    pub heal: String,
    /// The name of its repository, if that is watched.
    pub repo: Option<String>,
    pub offer: Option<OfferDetails>,
}

impl Controller<'_> {
    pub(super) async fn decide(&self, id: String, answer: Answer) -> Result<Steered> {
        let heal = self.writable_heal(&id)?;
        let (VisibleHeal { state, id, .. }, repo) = (&heal, watched(&heal)?);
        let (repo_state, _) = state.ledger.current_state(&repo.name)?;
        (repo_state.require_undecided(id)).map_err(Error::InvalidInput)?;
        let mut quorum = Quorum::One;
        if let (Verdict::Approve, Some(offer)) = (answer.verdict, repo_state.offer(id)) {
            let patch = ShownPatch::of(state, &state.ledger.record(id)?, Some(offer));
            if !patch.is_some_and(|it| it.problem.is_none() && it.sha256 == offer.patch_sha256) {
                let why = "the patch differs from its proof or from the ledger";
                return Err(Error::InvalidInput(why.to_owned()));
            }
            if repo.approvers > 1 {
                let watcher = Watcher::new(self.config, state, self.progress)?;
                quorum = watcher.quorum(repo, offer).await?;
            }
        }
        let reason = answer.reason.map(|it| one_line(&it, MAX_REASON_CHARS));
        let (who, reason) = (&self.caller.person, reason.filter(|it| !it.is_empty()));
        state.ledger.amend(&repo.name, |repo_state, _| {
            repo_state.require_undecided(id)?;
            let offer = repo_state.offer_mut(id)?;
            if !offer.patch_sha256.eq_ignore_ascii_case(&answer.sha256) {
                return Err("that is not the patch on offer; look at it again".to_owned());
            } else if (answer.measured_by.iter()).any(|heal| *heal != offer.details.heal) {
                return Err("the patch has been verified again since; look at it again".to_owned());
            }
            match answer.verdict {
                Verdict::Approve => repo_state.approve(id, who, reason.as_deref(), &quorum),
                Verdict::Decline => repo_state.decline(id, who, reason.as_deref()),
            }
        })?;
        steered(&heal)
    }

    pub(super) async fn retry(&self, id: String, hint: Option<String>) -> Result<Steered> {
        let heal = self.writable_heal(&id)?;
        let (who, rules) = (&self.caller.person, &self.config.admission);
        let per_day = self.config.signals.heals_per_day;
        (heal.state.ledger).amend(&watched(&heal)?.name, |repo_state, _| {
            let incident = repo_state.incident_of_heal(&heal.id);
            let incident = incident.ok_or("it is not the latest heal of a watched failure")?;
            repo_state.retry(&incident.id.clone(), who, hint.as_deref(), rules, per_day)
        })?;
        steered(&heal)
    }

    pub(super) async fn cancel(&self, id: String) -> Result<Steered> {
        let heal = self.writable_heal(&id)?;
        if !(heal.state).cancel(&heal.id, &self.caller.person.to_string())? {
            return Err(Error::InvalidInput("that heal has already ended".into()));
        }
        steered(&heal)
    }

    pub(super) async fn publish_approved(&self, repo: String) -> Result<()> {
        let state = StateDir::open(self.root)?;
        let watcher = Watcher::new(self.config, &state, self.progress)?;
        let work = watcher.work(watcher.watched_named(&repo)?, 0);
        watcher.guard(work).await.map(drop)
    }
}

fn watched<'a>(heal: &VisibleHeal<'a>) -> Result<&'a Repo> {
    let why = "that heal is not of a watched repository";
    heal.repo.ok_or_else(|| Error::InvalidInput(why.to_owned()))
}

fn steered(heal: &VisibleHeal) -> Result<Steered> {
    let mut offer = None;
    if let Some(repo) = heal.repo {
        let (repo_state, _) = heal.state.ledger.current_state(&repo.name)?;
        offer = (repo_state.offer(&heal.id)).map(|it| OfferDetails::of(repo, &repo_state, it));
    }
    Ok(Steered {
        heal: heal.id.clone(),
        repo: heal.repo.map(|repo| repo.name.clone()),
        offer,
    })
}
