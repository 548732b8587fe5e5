//! Handles the listener's intake requests. It calls neither the forge nor git, so that no sender
//! waits for them.

use super::Watcher;
use super::escalation::COOLING;
use super::report::DISPATCH;
use crate::inbox::{Arrival, DAY_SECS, Filed, Inbox};
use crate::server::intake::{Accepted, HealStatus, IntakeRequest, IntakeResponse};
use healhost_base::text::one_line;
use healhost_base::{Result, sha256};
use healhost_config::SignalSource;
use healhost_domain::intake::{Class, Dispatch, Document, Signal, fingerprint};
use healhost_domain::watch::{Incident, IncidentState, RepoState};

/// A vendor that sends the same body after this long says that the alert still fires.
const REDELIVERY_SECS: i64 = 3600;

/// A response, and the repository to poll now, if the request brought it something new.
pub(super) type Answered<'a> = (IntakeResponse, Option<&'a str>);

impl<'a> Watcher<'a> {
    /// The caller has a transaction, and answers once that is durable.
    pub(super) fn answer(&self, inbox: &Inbox, request: IntakeRequest) -> Result<Answered<'a>> {
        let now = jiff::Timestamp::now().as_second();
        match request {
            IntakeRequest::Dispatch { dispatch, key } => {
                self.accept_dispatch(inbox, *dispatch, key, now)
            }
            IntakeRequest::State(id) => Ok((self.heal_status(inbox, &id)?, None)),
            IntakeRequest::Signals {
                source,
                delivery,
                signals,
            } => match self.config.sources.iter().find(|it| it.name == source) {
                Some(source) => self.accept_alert(inbox, source, &delivery, signals, now),
                None => Ok((IntakeResponse::Unknown, None)),
            },
        }
    }

    /// Stores signals in the inbox. Returns each one's fingerprint, and whether it was new or dropped.
    pub(super) fn file_signals(
        &self,
        inbox: &Inbox,
        source: &SignalSource,
        signals: Vec<Signal>,
        now: i64,
    ) -> Result<Vec<(String, Filed)>> {
        let source_id = source.source_id();
        let repo = source.repo.as_deref().unwrap_or_default();
        let file = |signal| {
            let document = Document {
                class: Class::Application,
                repo: repo.to_owned(),
                signals: vec![signal],
                ..Document::default()
            };
            let fingerprint = fingerprint(&source_id, repo, &document);
            let arrival = Arrival {
                source: &source_id,
                repo,
                dispatch: None,
                fingerprint: &fingerprint,
                document,
            };
            let filed = inbox.file(arrival, &self.config.signals, now)?;
            Ok((fingerprint, filed))
        };
        signals.into_iter().map(file).collect()
    }

    fn accept_alert(
        &self,
        inbox: &Inbox,
        source: &'a SignalSource,
        delivery: &str,
        signals: Vec<Signal>,
        now: i64,
    ) -> Result<Answered<'a>> {
        let source_id = source.source_id();
        let repo = source.repo.as_deref();
        let sender = (&*source_id, repo.unwrap_or_default());
        let mut accepted = new_acceptance(sender, delivery);
        if inbox.has_answered(&accepted.execution_id, REDELIVERY_SECS, now)? {
            return Ok((IntakeResponse::Accepted(accepted), None));
        }
        let filed = self.file_signals(inbox, source, signals, now)?;
        let wait = |(_, filed): &(String, Filed)| match filed {
            Filed::Dropped(seconds) => Some(*seconds),
            Filed::New | Filed::Again => None,
        };
        let dropped = filed.iter().filter_map(wait).count();
        accepted.dropped = u32::try_from(dropped).ok().filter(|count| *count > 0);
        match (
            filed.iter().find(|one| wait(one).is_none()),
            filed.first().and_then(wait),
        ) {
            (Some((first, _)), _) => {
                inbox.add_receipt(&accepted.execution_id, sender, first, now)?
            }
            (None, Some(seconds)) => mark_rate_limited(&mut accepted, seconds),
            (None, None) => {}
        }
        let has_new = filed.iter().any(|(_, filed)| *filed == Filed::New);
        Ok((IntakeResponse::Accepted(accepted), repo.filter(|_| has_new)))
    }

    fn accept_dispatch(
        &self,
        inbox: &Inbox,
        dispatch: Dispatch,
        key: Option<String>,
        now: i64,
    ) -> Result<Answered<'a>> {
        let sha = dispatch.sha.to_ascii_lowercase();
        let mut document = dispatch.incident;
        let Ok(repo) = self.watched_named(&dispatch.repo) else {
            let why = format!(
                "{:?} is not a watched repository",
                one_line(&dispatch.repo, 200)
            );
            return Ok((IntakeResponse::Refused(why), None));
        };
        if !document.repo.eq_ignore_ascii_case(&repo.name) {
            let why = "inputs.incident.repo is not github.repo".to_owned();
            return Ok((IntakeResponse::Refused(why), None));
        }
        let sender = (DISPATCH, &*repo.name);
        let mut accepted = new_acceptance(sender, &key.unwrap_or(sha.chars().take(12).collect()));
        if inbox.has_answered(&accepted.execution_id, DAY_SECS, now)? {
            return Ok((IntakeResponse::Accepted(accepted), None));
        }
        if document.class == Class::Ci {
            // The contract's own id is the same for every check of a commit.
            let jobs: Vec<_> = document.ci_failures.iter().map(|it| &it.name).collect();
            let subject = format!("{sha} {jobs:?} {:?}", document.command());
            document.incident_id = sha256(subject.as_bytes());
        }
        let class = document.class;
        let fingerprint = fingerprint(DISPATCH, &repo.name, &document);
        let failure = self.failure_of(repo, (DISPATCH, &fingerprint), "", &document);
        let (repo_state, _) = self.state.ledger.repo_state(&repo.name)?;
        let earlier = inbox
            .report(&fingerprint)?
            .and_then(|stored| stored.incident);
        let is_in_use =
            earlier.is_some_and(|id| repo_state.incident(&id).is_some_and(Incident::is_open));
        let arrival = Arrival {
            source: DISPATCH,
            repo: &repo.name,
            dispatch: Some((&sha, is_in_use)),
            fingerprint: &fingerprint,
            document,
        };
        if let Filed::Dropped(seconds) = inbox.file(arrival, &self.config.signals, now)? {
            mark_rate_limited(&mut accepted, seconds);
            return Ok((IntakeResponse::Accepted(accepted), None));
        }
        let cooling =
            (failure.as_ref().ok()).and_then(|it| repo_state.cooling(it, &self.config.admission));
        if let Some(why) = failure.err() {
            (accepted.skipped, accepted.reason) = (Some("not-healable"), Some(why));
        } else if let Some((_, seconds)) = &cooling {
            (accepted.skipped, accepted.retry_after_sec) = (Some("cooldown"), Some(*seconds));
            accepted.reason = Some(COOLING.to_owned());
        }
        inbox.add_receipt(&accepted.execution_id, sender, &fingerprint, now)?;
        let Some(mut stored) = inbox
            .report(&fingerprint)?
            .filter(|_| accepted.skipped.is_some())
        else {
            return Ok((IntakeResponse::Accepted(accepted), Some(&repo.name)));
        };
        // A skipped dispatch is never healed later: its sender must retry under another key.
        // A failed check's earlier incident is about another commit, so it is not linked to this one.
        let earlier = cooling.filter(|_| class.needs_a_test());
        stored.incident = stored.incident.or(earlier.map(|(incident, _)| incident));
        (stored.is_due, stored.reason) = (false, accepted.reason.clone());
        inbox
            .settle(&stored)
            .and(Ok((IntakeResponse::Accepted(accepted), None)))
    }

    fn heal_status(&self, inbox: &Inbox, id: &str) -> Result<IntakeResponse> {
        let mut status = HealStatus {
            id: id.to_owned(),
            ..HealStatus::default()
        };
        let Some(receipt) = inbox.receipt(id)? else {
            let is_it = |incident: &&Incident| {
                incident.id == id || incident.starts.iter().any(|it| it.heal == id)
            };
            for repo_state in self.state.ledger.repo_states()? {
                if let Some(incident) = repo_state.incidents.iter().find(is_it) {
                    return Ok(status.of(&repo_state, incident));
                }
            }
            return Ok(IntakeResponse::Unknown);
        };
        let stored = inbox.report(&receipt.fingerprint)?;
        let is_due = stored.as_ref().is_some_and(|stored| stored.is_due);
        let (latest, reason) = stored
            .map(|stored| (stored.incident, stored.reason))
            .unzip();
        status.repo = Some(receipt.repo).filter(|name| !name.is_empty());
        if let Some(repo) = &status.repo
            && let Some(id) = receipt.incident.or(latest.flatten().filter(|_| !is_due))
            && let (repo_state, _) = self.state.ledger.repo_state(repo)?
            && let Some(incident) = repo_state.incident(&id)
        {
            return Ok(status.of(&repo_state, incident));
        }
        let is_pending = is_due && status.repo.is_some();
        status.state = if is_pending { "received" } else { "triage" };
        status.reason = reason.flatten();
        Ok(IntakeResponse::State(status.into()))
    }
}

impl HealStatus {
    fn of(self, repo_state: &RepoState, incident: &Incident) -> IntakeResponse {
        let offer = repo_state
            .offers
            .iter()
            .rfind(|offer| offer.incident == incident.id);
        let first =
            offer.and_then(|offer| repo_state.offer(offer.follows.as_ref().unwrap_or(&offer.id)));
        let (state, outcome) = match incident.state {
            IncidentState::Waiting => ("waiting", None),
            IncidentState::Running => ("running", None),
            IncidentState::Lapsed => ("triage", None),
            IncidentState::Done(outcome) => ("done", Some(outcome.name())),
        };
        IntakeResponse::State(Box::new(Self {
            repo: Some(repo_state.repo.clone()),
            state,
            reason: Some(incident.reason.clone()).filter(|reason| !reason.is_empty()),
            incident: Some(incident.id.clone()),
            heal: incident.heal().map(str::to_owned),
            outcome,
            offer: offer.map(|offer| offer.state.name()),
            pull_url: first.and_then(|first| Some(first.pull.clone()?.1)),
            ..self
        }))
    }
}

/// The same request has the same id, and no other source's request has.
fn new_acceptance((source, repo): (&str, &str), key: &str) -> Accepted {
    Accepted {
        execution_id: sha256(format!("{source}\0{repo}\0{key}").as_bytes())[..24].to_owned(),
        ..Accepted::default()
    }
}

fn mark_rate_limited(accepted: &mut Accepted, seconds: u64) {
    let why = "its source has too many new keys (`signals.new_keys_per_hour`, `signals.most_keys`)";
    (accepted.skipped, accepted.retry_after_sec) = (Some("rate-limit"), Some(seconds));
    accepted.reason = Some(why.to_owned());
}
