//! One watched repository's part of the status.

use super::{Running, Time};
use crate::live::Poll;
use healhost_domain::watch::{Host, Incident, IncidentState, Offer, OfferState, RepoState, Rules};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RepoStatus {
    pub name: String,
    /// Only a running `serve` knows these two.
    pub last_good_poll_at: Option<Time>,
    pub poll_error: Option<String>,
    /// When the fetch that is running began.
    pub fetching_since: Option<Time>,
    /// Why the last fetch for a heal failed, while something waits for one.
    pub fetch_error: Option<String>,
    /// A clause on its own pause, or on that of all.
    pub pause: Option<String>,
    pub breaker_open: bool,
    /// The incidents that wait only for their turn.
    pub ready: Backlog,
    /// Those that a rule of admission holds back, and why it holds the first.
    pub held: Backlog,
    pub held_because: Option<String>,
    /// The heal that runs for it.
    pub heal: Option<String>,
    pub step: Option<String>,
    /// The offers that await approval, by their heals.
    pub awaiting: Backlog,
    /// Those that are approved, and have no pull request yet.
    pub approved: Backlog,
    /// Those that the forge refused.
    pub failed: Backlog,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Backlog {
    pub ids: Vec<String>,
    pub oldest_at: Option<Time>,
}

impl RepoStatus {
    pub(super) fn new(name: &str, poll: Option<&Poll>) -> Self {
        Self {
            name: name.to_owned(),
            last_good_poll_at: poll.and_then(|poll| poll.last_good_at).map(Time),
            poll_error: poll.and_then(|poll| poll.error.clone()),
            ..Self::default()
        }
    }

    /// Its heal among `running` gets its name, in place of the address that the ledger has.
    pub(super) fn read_state(
        &mut self,
        mut repo_state: RepoState,
        host: Host,
        rules: &Rules,
        running: &mut [Running],
    ) {
        repo_state.refresh_reasons(rules, &host);
        let waiting = (repo_state.incidents.iter())
            .filter(|incident| incident.state == IncidentState::Waiting);
        let (ready, held): (Vec<_>, Vec<_>) =
            waiting.partition(|incident| incident.reason.is_empty());
        self.held_because = held.first().map(|incident| incident.reason.clone());
        [self.ready, self.held] = [ready, held].map(|incidents| {
            Backlog::of(
                incidents
                    .iter()
                    .map(|incident| (&incident.id, incident.seen_at)),
            )
        });

        let in_state = |state| (repo_state.offers.iter()).filter(move |offer| offer.state == state);
        self.awaiting = Backlog::of_offers(in_state(OfferState::Awaiting));
        self.approved = Backlog::of_offers(repo_state.unpublished());
        self.failed = Backlog::of_offers(in_state(OfferState::Failed));
        let needs_a_fetch = !self.ready.ids.is_empty() || !self.approved.ids.is_empty();
        self.fetch_error = repo_state.poll.fetch_error.take().filter(|_| needs_a_fetch);
        (self.pause, self.breaker_open) = (host.pause, repo_state.is_breaker_open(rules));

        let own = repo_state.running().and_then(Incident::heal);
        if let Some(running) = running.iter_mut().find(|other| Some(&*other.heal) == own) {
            running.repo.clone_from(&self.name);
            (self.heal, self.step) = (Some(running.heal.clone()), Some(running.step.clone()));
        }
    }
}

impl Backlog {
    /// From each one's id, and when it came.
    fn of<'a>(items: impl Iterator<Item = (&'a String, i64)>) -> Self {
        let (ids, times): (Vec<_>, Vec<_>) = items.map(|(id, at)| (id.clone(), Time(at))).unzip();
        let oldest_at = times.into_iter().min();
        Self { ids, oldest_at }
    }

    fn of_offers<'a>(offers: impl Iterator<Item = &'a Offer>) -> Self {
        Self::of(offers.map(|offer| (&offer.id, offer.changed_at)))
    }
}
