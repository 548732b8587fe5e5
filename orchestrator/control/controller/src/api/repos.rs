//! The calls that show watched repositories: what is red, and why nothing has happened.

use super::Controller;
use super::redaction::FAULT;
use crate::live::Live;
use crate::observe::Time;
use crate::stats::TestHistory;
use crate::watch::{RepoJobs, Watcher};
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_domain::Outcome;
use healhost_domain::watch::{Host, Incident, IncidentState, RepoState};
use healhost_ledger::StateDir;
use healhost_pipeline::capacity::shortage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_INCIDENTS: usize = 50;
const MAX_TESTS: usize = 20;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RepoSummary {
    pub name: String,
    /// Its page on the forge.
    pub url: String,
    pub may_write: bool,
    /// A clause on its own pause, or on that of all.
    pub pause: Option<String>,
    pub last_good_poll_at: Option<Time>,
    /// What keeps all of its heals from starting, apart from a pause.
    pub obstacles: Vec<String>,
    /// The heal that is running.
    pub running: Option<String>,
    /// How many incidents wait for a heal, and how many patches for an answer.
    pub queued: usize,
    pub undecided: usize,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RepoDetails {
    pub summary: RepoSummary,
    /// The latest 50, newest first.
    pub incidents: Vec<IncidentSummary>,
    /// The pull requests and jobs that are passed over, each with the reason.
    pub skipped: Vec<(String, String)>,
    /// The 20 tests that flaked or failed most in 30 days.
    pub tests: Vec<TestHistory>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IncidentSummary {
    pub id: String,
    pub check: String,
    pub branch: String,
    pub commit: String,
    pub pull: Option<u64>,
    pub seen_at: Time,
    /// `waiting`, `running`, `lapsed`, or the outcome of its heal.
    pub state: String,
    pub reason: String,
    /// Its latest heal, and the state of that one's offer.
    pub heal: Option<String>,
    pub offer: Option<String>,
}

impl Controller<'_> {
    pub(super) async fn repo_names(&self) -> Result<Vec<String>> {
        Ok(self.visible_repos().map(|repo| repo.name.clone()).collect())
    }

    pub(super) async fn repos(&self) -> Result<Vec<RepoSummary>> {
        let Some(state) = StateDir::open_existing(self.root)? else {
            return Ok(self.visible_repos().map(|it| self.configured(it)).collect());
        };
        let live = Live::read(&state.store)?;
        let summary = |repo: &Repo| match self.as_seen(&state, repo) {
            Ok((repo_state, host)) => self.summary(repo, &repo_state, host, live.as_ref()),
            // One damaged record must not hide the others.
            Err(why) => self.unreadable(repo, &why),
        };
        Ok(self
            .visible_repos()
            .map(|repo| self.redacted_repo(summary(repo)))
            .collect())
    }

    pub(super) async fn repo(&self, name: String) -> Result<RepoDetails> {
        let repo = self.visible_repo(&name)?;
        let Some(state) = StateDir::open_existing(self.root)? else {
            return Ok(RepoDetails {
                summary: self.configured(repo),
                ..RepoDetails::default()
            });
        };
        let (repo_state, host) = match self.as_seen(&state, repo) {
            Ok(seen) => seen,
            Err(why) => {
                return Ok(RepoDetails {
                    summary: self.unreadable(repo, &why),
                    ..RepoDetails::default()
                });
            }
        };
        let live = Live::read(&state.store)?;
        let mut summary = self.summary(repo, &repo_state, host, live.as_ref());
        if summary.queued > 0 {
            let machine = self.config.machine();
            (summary.obstacles).extend(shortage(self.config, &state.store, machine)?);
        }
        // A heal by hand may be of a patch that is not public.
        let address = self
            .caller
            .sees_in_full(&repo.name)
            .then(|| self.address_of(repo));
        let mut tests = TestHistory::of_repo(&state.ledger, &repo_state, address.as_deref())?;
        tests.truncate(MAX_TESTS);
        let incidents = repo_state.incidents.iter().rev().take(MAX_INCIDENTS);
        Ok(RepoDetails {
            summary: self.redacted_repo(summary),
            incidents: incidents.map(|it| incident(&repo_state, it)).collect(),
            skipped: repo_state.poll.skips.into_iter().collect(),
            tests,
        })
    }

    pub(super) async fn jobs(&self, name: String) -> Result<RepoJobs> {
        let repo = self.visible_repo(&name)?;
        let state = StateDir::open(self.root)?;
        let watcher = Watcher::new(self.config, &state, self.progress)?;
        watcher.guard(watcher.jobs(repo)).await
    }

    /// A copy of the repository's state with fresh reasons, and only what the caller may see.
    fn as_seen(&self, state: &StateDir, repo: &Repo) -> Result<(RepoState, Host)> {
        let (mut repo_state, mut host) = state.ledger.current_state(&repo.name)?;
        // Only the watcher knows when no fixer may run, so a reason that it recorded is kept.
        repo_state.next(&self.config.admission, &host);
        if !self.caller.sees_in_full(&repo.name) {
            host = host.in_public();
            repo_state.refresh_reasons(&self.config.admission, &host);
            let is_open = |it: &&Incident| !repo_state.is_confidential(it);
            let open: Vec<_> = repo_state
                .incidents
                .iter()
                .filter(is_open)
                .cloned()
                .collect();
            (repo_state.offers).retain(|offer| open.iter().any(|it| it.id == offer.incident));
            repo_state.incidents = open;
            let faulted = repo_state.incidents.iter_mut();
            let faulted = faulted.filter(|it| it.state == IncidentState::Done(Outcome::Error));
            faulted.for_each(|incident| incident.reason = FAULT.to_owned());
        }
        Ok((repo_state, host))
    }

    fn unreadable(&self, repo: &Repo, why: &Error) -> RepoSummary {
        self.redacted_repo(RepoSummary {
            obstacles: vec![why.to_string()],
            ..self.configured(repo)
        })
    }

    /// What the configuration alone says of it.
    fn configured(&self, repo: &Repo) -> RepoSummary {
        RepoSummary {
            name: repo.name.clone(),
            url: format!("{}/{}", self.config.forges[&repo.forge].web(), repo.name),
            may_write: self.caller.may_write(&repo.name),
            ..RepoSummary::default()
        }
    }

    fn summary(
        &self,
        repo: &Repo,
        repo_state: &RepoState,
        host: Host,
        live: Option<&Live>,
    ) -> RepoSummary {
        let poll = live.and_then(|live| live.polls.get(&repo.name));
        let incidents = repo_state.incidents.iter();
        let queued = incidents
            .filter(|it| it.state == IncidentState::Waiting)
            .count();
        let breaker = "the breaker is open, since several heals in a row failed";
        let idle = "`healhost serve` is not running, so nothing happens until the next tick";
        let obstacles = [
            live.is_none().then(|| idle.to_owned()),
            poll.and_then(|poll| poll.error.clone()),
            repo_state.poll.fetch_error.clone().filter(|_| queued > 0),
            (repo_state.is_breaker_open(&self.config.admission)).then(|| breaker.to_owned()),
        ];
        RepoSummary {
            pause: host.pause,
            last_good_poll_at: poll.and_then(|poll| poll.last_good_at).map(Time),
            obstacles: obstacles.into_iter().flatten().collect(),
            running: (repo_state.running().and_then(Incident::heal)).map(str::to_owned),
            queued,
            undecided: repo_state
                .offers
                .iter()
                .filter(|it| it.is_undecided())
                .count(),
            ..self.configured(repo)
        }
    }
}

fn incident(repo_state: &RepoState, incident: &Incident) -> IncidentSummary {
    let state = match incident.state {
        IncidentState::Waiting => "waiting",
        IncidentState::Running => "running",
        IncidentState::Lapsed => "lapsed",
        IncidentState::Done(outcome) => outcome.name(),
    };
    IncidentSummary {
        id: incident.id.clone(),
        check: incident.failure.check.clone(),
        branch: incident.head.branch.clone(),
        commit: incident.head.commit.clone(),
        pull: incident.head.pull.as_ref().map(|(number, _)| *number),
        seen_at: Time(incident.seen_at),
        state: state.to_owned(),
        reason: incident.reason.clone(),
        heal: incident.heal().map(str::to_owned),
        offer: (repo_state.offer_of(incident)).map(|offer| offer.state.name().to_owned()),
    }
}
