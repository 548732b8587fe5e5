//! The calls by which a person decides on offers, and reopens incidents.

use super::{Controller, Page, Paged};
use crate::watch::Watcher;
use healhost_base::{Error, Result};
use healhost_domain::watch::{Incident, Offer, OfferState};
use healhost_ledger::StateDir;
use healhost_pipeline::heal::read_patch;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// `offers`, `approve` and `decline` print this as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct OfferSummary {
    pub id: String,
    pub repo: String,
    pub state: String,
    pub reason: String,
    pub check: String,
    pub base_branch: String,
    pub base: String,
    pub tree: String,
    pub verified: bool,
    /// Its fixer wrote the test that measures it.
    pub experimental: bool,
    pub patch: String,
    pub patch_sha256: String,
    pub decided_by: Option<String>,
    pub branch: String,
    pub commit: Option<String>,
    pub pull: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OfferList {
    pub offers: Paged<OfferSummary>,
    /// Why some repository's offers are left out: its records cannot be trusted.
    pub problem: Option<Error>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Decided {
    pub offer: OfferSummary,
    /// False if the approval came to nothing, as when the forge refused the patch.
    pub is_under_way: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reopened {
    pub incident: String,
    pub repo: String,
    pub description: String,
}

impl Controller<'_> {
    pub(super) async fn offers(&self, page: Page) -> Result<OfferList> {
        self.read(|state| {
            let repos = state.ledger.repo_states()?;
            let offers = repos
                .iter()
                .flat_map(|repo| repo.offers.iter().map(move |offer| (repo, offer)));
            let mut offers: Vec<_> = offers.collect();
            offers.sort_by_key(|(_, offer)| Reverse(offer.changed_at));
            let last_seen = offers
                .iter()
                .position(|(_, offer)| Some(&offer.id) == page.after.as_ref());
            if let (Some(id), None) = (&page.after, last_seen) {
                return Err(not_found("patch on offer", id));
            }
            let rest = offers.iter().skip(last_seen.map_or(0, |index| index + 1));
            let wanted = rest.take(page.lookahead() as usize);
            let summaries = wanted
                .map(|(repo, offer)| {
                    let followed = offer.follows.as_ref().and_then(|id| repo.offer(id));
                    self.summarise(&repo.repo, offer, followed)
                })
                .collect();
            Ok(OfferList {
                offers: page.fill(summaries, |offer| Some(offer.id.clone())),
                problem: state.ledger.check_records().err(),
            })
        })
    }

    /// A second approval changes nothing, and only tries again to publish.
    pub(super) async fn approve(
        &self,
        id: String,
        sha256: Option<String>,
        reason: Option<String>,
    ) -> Result<Decided> {
        self.config.service.require_rights(self.root)?;
        let state = self.state_with(&id)?;
        let (name, offer) = find_offer(&state, &id)?;
        let watcher = Watcher::new(self.config, &state, self.progress)?;
        let repo = watcher.watched_named(&name)?;
        if sha256.is_some_and(|given| !given.eq_ignore_ascii_case(&offer.patch_sha256)) {
            return Err(Error::InvalidInput(format!(
                "the patch of heal {} has SHA-256 {}",
                offer.id, offer.patch_sha256
            )));
        }
        if !is_under_way(offer.state) {
            read_patch(self.root, &offer.patch, &offer.patch_sha256)?;
            let quorum = watcher.quorum(repo, &offer).await?;
            state
                .ledger
                .amend_recalling(&name, &offer.recall(), |repo, _| {
                    repo.approve(&offer.id, &self.caller.person, reason.as_deref(), &quorum)
                })?;
        }
        watcher.guard(watcher.publish_now(repo, &offer.id)).await?;
        self.decided(&state, &offer.id)
    }

    pub(super) async fn decline(&self, id: String, reason: Option<String>) -> Result<OfferSummary> {
        let state = self.state_with(&id)?;
        let (name, offer) = find_offer(&state, &id)?;
        state
            .ledger
            .amend_recalling(&name, &offer.recall(), |repo, _| {
                repo.decline(&offer.id, &self.caller.person, reason.as_deref())
            })?;
        Ok(self.decided(&state, &offer.id)?.offer)
    }

    pub(super) async fn reset(&self, id: String) -> Result<Reopened> {
        let state = self.state_with(&id)?;
        let (name, incident) = find_incident(&state, &id)?;
        (state.ledger).amend(&name, |repo, _| {
            repo.reset(&incident.id, &self.caller.person.to_string())
        })?;
        Ok(Reopened {
            description: incident.describe(),
            incident: incident.id,
            repo: name,
        })
    }

    fn decided(&self, state: &StateDir, id: &str) -> Result<Decided> {
        let (name, offer) = find_offer(state, id)?;
        let followed = match &offer.follows {
            Some(id) => state.ledger.find_offer(id)?.map(|(_, offer)| offer),
            None => None,
        };
        Ok(Decided {
            offer: self.summarise(&name, &offer, followed.as_ref()),
            is_under_way: is_under_way(offer.state),
        })
    }

    /// An offer that adds a commit to the branch of the one that it has `followed` shares that
    /// one's pull request.
    fn summarise(&self, repo: &str, offer: &Offer, followed: Option<&Offer>) -> OfferSummary {
        let details = &offer.details;
        OfferSummary {
            id: offer.id.clone(),
            repo: repo.to_owned(),
            state: offer.state.name().to_owned(),
            reason: offer.reason.clone(),
            check: details.check.clone(),
            base_branch: details.base_branch.clone(),
            base: details.base.clone(),
            tree: details.tree.clone(),
            verified: details.unverified.is_none(),
            experimental: details.is_self_measured,
            patch: match &*offer.patch {
                // An offer that was adopted after a restore has none.
                "" => String::new(),
                file => self.root.join(file).to_string_lossy().into_owned(),
            },
            patch_sha256: offer.patch_sha256.clone(),
            decided_by: offer.decided_by.clone(),
            branch: offer.head_branch.clone(),
            commit: offer.commit_id().map(str::to_owned),
            pull: followed.unwrap_or(offer).pull.clone().map(|(_, url)| url),
        }
    }
}

fn is_under_way(state: OfferState) -> bool {
    use OfferState::*;
    matches!(state, Approved | Pushed | Open | Added | Merged)
}

/// The offer, after its repository's name.
fn find_offer(state: &StateDir, id: &str) -> Result<(String, Offer)> {
    let found = state.ledger.find_offer(id)?;
    found.ok_or_else(|| not_found("patch on offer", id))
}

fn find_incident(state: &StateDir, id: &str) -> Result<(String, Incident)> {
    let is_meant = |incident: &Incident| {
        let mut heals = incident.starts.iter().map(|start| &start.heal);
        !id.is_empty() && (incident.id.starts_with(id) || heals.any(|heal| heal.starts_with(id)))
    };
    let mut found = Vec::new();
    for repo in state.ledger.repo_states()? {
        let own = repo.incidents.into_iter().filter(is_meant);
        found.extend(own.map(|incident| (repo.repo.clone(), incident)));
    }
    if found.len() > 1 {
        let why = format!("several ids start with {id:?}; give more");
        return Err(Error::InvalidInput(why));
    }
    if found.is_empty() {
        state.ledger.check_records()?;
    }
    found.pop().ok_or_else(|| not_found("incident", id))
}

fn not_found(noun: &str, id: &str) -> Error {
    Error::InvalidInput(format!(
        "there is no {noun} with the id {id:?}; only heals that `tick` or `serve` made have one, \
         and `healhost offers` and `healhost plan` list them"
    ))
}
