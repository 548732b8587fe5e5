//! A repository's state that comes from a backup knows nothing of what healhost and people did afterwards.

use super::{Fate, Host, Offer, OfferChange, OfferState, OwnPull, RepoState, TriageReport};
use crate::pull_request::PullRequestDetails;
use serde::{Deserialize, Serialize};

const UNSURE: &str = "it was approved before a restore, and may have been declined since";

/// One return of the ledger to a backup.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restore {
    pub at: i64,
    /// What the operator says was spent after the backup.
    pub spent_tokens: Option<u64>,
}

/// What the forge says of healhost's work.
#[derive(Debug, Clone, Default)]
pub struct Reconciliation {
    /// Those from healhost's branches that the state does not have.
    pub pulls: Vec<LostPull>,
    /// The offers whose stored commits are on their branches.
    pub pushed: Vec<String>,
    /// The commits that head the default branch and the open pull requests.
    pub heads: Vec<String>,
    /// Until then, the fixers' model would be refused.
    pub no_budget_until: i64,
}

#[derive(Debug, Clone)]
pub struct LostPull {
    /// Its offer is named after its branch, if the state has none for that.
    pub own: OwnPull,
    pub number: u64,
    pub url: String,
    pub head_repo: String,
    pub head_branch: String,
    pub base_branch: String,
    /// The parent of its first commit, and the change that this made. Empty if that is gone.
    pub base: String,
    pub change_id: String,
}

impl Offer {
    /// It stands for a pull request whose heal came after the backup.
    pub fn is_adopted(&self) -> bool {
        self.incident.is_empty()
    }
}

impl RepoState {
    pub fn is_reconciled(&self, host: &Host) -> bool {
        self.poll.restores == host.restores.len()
    }

    /// Takes back each approval that had not led to a commit. The others wait for the forge's word.
    pub fn doubt_approvals(&mut self) {
        self.withhold_where(|offer| offer.commit.is_none());
        let waiting = self.offers.iter_mut();
        (waiting.filter(|it| it.state == OfferState::Awaiting)).for_each(|it| it.approvers.clear());
        // The next look offers a triage report afresh.
        let is_settled =
            |one: &TriageReport| one.state != OfferState::Approved || one.commit.is_some();
        self.poll.triage_reports.retain(is_settled);
    }

    pub fn reconcile(&mut self, found: Reconciliation, host: &Host) {
        if self.is_reconciled(host) {
            return;
        }
        found.pulls.iter().for_each(|pull| self.adopt(pull));
        self.withhold_where(|offer| offer.commit.is_some() && !found.pushed.contains(&offer.id));
        self.poll.restores = host.restores.len();
        self.poll.inherited = found.heads;
        // The commands since the backup were carried out in the ledger that is lost.
        self.poll.threads.clear();
        self.poll.no_budget_until = found.no_budget_until;
        let detail = format!(
            "reconciled with the forge; pull requests adopted: {}",
            found.pulls.len()
        );
        self.record("incident", None, detail);
    }

    /// Why nothing may be healed or published for `branch`. What an adopted pull request mends is
    /// not known, so it counts as the fix of every failure on its base.
    pub(super) fn restore_hindrance(&self, branch: &str, host: &Host) -> Option<String> {
        if !self.is_reconciled(host) {
            return Some("the restored ledger is not yet reconciled with the forge".to_owned());
        }
        let mut open = (self.offers.iter()).filter(|offer| offer.state == OfferState::Open);
        let adopted =
            open.find(|offer| offer.is_adopted() && offer.details.base_branch == branch)?;
        Some(format!(
            "pull request {}, which healhost opened after the backup, is open",
            adopted.number()
        ))
    }

    fn withhold_where(&mut self, is_it: impl Fn(&Offer) -> bool) {
        for id in self.ids(|offer| offer.state == OfferState::Approved && is_it(offer)) {
            drop(self.withhold(&id, UNSURE));
        }
    }

    fn ids(&self, is_it: impl Fn(&Offer) -> bool) -> Vec<String> {
        let offers = self.offers.iter().filter(|offer| is_it(offer));
        offers.map(|offer| offer.id.clone()).collect()
    }

    fn adopt(&mut self, pull: &LostPull) {
        let id = &*pull.own.offer;
        let now = self.now;
        if self.offer(id).is_none() {
            self.offers.push(pull.stand_in());
        }
        let Some(offer) = self.offer_mut(id).ok().filter(|offer| offer.pull.is_none()) else {
            return;
        };
        // A commit that was not stored cannot be told from a person's.
        if offer.commit_id() != Some(&pull.own.head) {
            offer.commit = Some((pull.own.head.clone(), String::new()));
            offer.is_taken_over = true;
        }
        offer.pull = Some((pull.number, pull.url.clone()));
        // The states in between were passed in the ledger that is lost.
        (offer.state, offer.changed_at) = (OfferState::Open, now);
        offer.reason = format!("{}, adopted after a restore", pull.url);
        let detail = format!("open: {}", offer.reason);
        let change = offer.change_id.clone();
        self.record_offer(id, OfferChange::to(OfferState::Open), detail);
        self.follow(&pull.own);

        let is_refused = pull.own.fate == Fate::Closed;
        let is_same = |other: &Offer| other.change_id == change && !other.is_on_the_forge();
        for other in self.ids(|other| is_refused && is_same(other)) {
            let why = format!("{} had the same change, and was closed", pull.url);
            drop(self.advance(&other, OfferState::Superseded, &why));
        }
    }
}

impl LostPull {
    fn stand_in(&self) -> Offer {
        Offer {
            id: self.own.offer.clone(),
            change_id: self.change_id.clone(),
            head_repo: self.head_repo.clone(),
            head_branch: self.head_branch.clone(),
            details: PullRequestDetails {
                base_branch: self.base_branch.clone(),
                base: self.base.clone(),
                unverified: Some("its heal is not in the restored ledger".to_owned()),
                ..PullRequestDetails::default()
            },
            ..Offer::default()
        }
    }
}
