//! What a tick would do, and why. It makes the same decisions, on a copy of each repository's state.

use super::Watcher;
use super::poll::PollLimit;
use super::survey::Scope;
use futures_util::future::join_all;
use healhost_base::Result;
use healhost_base::logging::ALWAYS;
use healhost_base::text::one_line;
use healhost_config::Repo;
use healhost_domain::watch::{IncidentState, OfferState, Survey};
use serde::Serialize;

/// One line of what `plan` prints.
#[derive(Serialize)]
pub struct Planned {
    pub repo: String,
    /// `heal`, `publish`, `wait`, `skip`, `none` or `error`.
    pub action: &'static str,
    pub subject: String,
    pub reason: String,
}

/// An action, its subject and the reason.
type Line = (&'static str, String, String);

impl Watcher<'_> {
    pub async fn plan(&self) -> Vec<Planned> {
        let mut plan = Vec::new();
        let mut heals = 0;
        if let Err(why) = self.require_readiness() {
            let why = one_line(&why.to_string(), 1000);
            tracing::info!(target: ALWAYS, "notice: a tick would not start: {why}");
        }
        let limit = PollLimit::new();
        let survey = async |repo| match self.config.why_unwatched(repo) {
            Some(reason) => Err(reason),
            None => Ok(limit.run(self.survey(repo, Scope::Any)).await),
        };
        let surveys = join_all(self.config.repos.iter().map(survey)).await;
        for (repo, survey) in self.config.repos.iter().zip(surveys) {
            let whole =
                |action, reason: &str| vec![(action, "the repository".into(), reason.into())];
            let lines = match survey {
                Err(reason) => whole("skip", reason),
                Ok(survey) => match survey.and_then(|it| self.plan_for(repo, it, &mut heals)) {
                    Ok(lines) if lines.is_empty() => {
                        whole("none", "no head that was examined is red")
                    }
                    Ok(lines) => lines,
                    Err(error) => whole("error", &error.to_string()),
                },
            };
            plan.extend(lines.into_iter().map(|(action, subject, reason)| Planned {
                repo: repo.name.clone(),
                action,
                subject: one_line(&subject, 300),
                reason: one_line(&reason, 1000),
            }));
        }
        plan
    }

    fn plan_for(&self, repo: &Repo, survey: Survey, heals: &mut u32) -> Result<Vec<Line>> {
        let faults = survey.faults.clone().into_iter();
        let faults = faults.map(|why| ("error", "a part of the repository".to_owned(), why));
        let rules = &self.config.admission;
        let heads: Vec<_> = survey
            .heads
            .iter()
            .map(|head| head.commit.clone())
            .collect();
        let (mut repo_state, mut host) = self.repo_state(repo)?;
        repo_state.absorb(survey);
        host.heals_today += *heals;
        while repo_state.admit(rules, &host, "").is_some() {
            host.heals_today += 1;
            *heals += 1;
        }
        let current = repo_state
            .incidents
            .iter()
            .filter(|incident| heads.contains(&incident.head.commit));
        let of_a_job = current.clone().find(|it| it.failure.job.is_some());
        let machine = self.largest_machine(repo, of_a_job);
        let shortage =
            healhost_pipeline::capacity::shortage(self.config, &self.state.store, machine)?;
        let incidents = current.map(|incident| {
            let (action, reason) = match (incident.state, incident.heal()) {
                (IncidentState::Running, Some("")) if let Some(why) = &shortage => {
                    ("wait", why.clone())
                }
                (IncidentState::Running, Some("")) => ("heal", incident.failure.cause()),
                (IncidentState::Running, heal) => (
                    "wait",
                    format!("heal {} was started", heal.unwrap_or_default()),
                ),
                (IncidentState::Waiting, _) => ("wait", incident.reason.clone()),
                (IncidentState::Lapsed, _) => ("skip", incident.reason.clone()),
                (IncidentState::Done(outcome), _) => {
                    ("skip", format!("{}: {}", outcome.name(), incident.reason))
                }
            };
            (action, incident.describe(), reason)
        });
        let offers = repo_state
            .offers
            .iter()
            .filter(|offer| offer.state.is_live())
            .map(|offer| {
                let hindrance = repo_state.hindrance(offer, rules, &host);
                let (action, reason) = match (offer.state, hindrance) {
                    (OfferState::Approved | OfferState::Pushed, None) => {
                        ("publish", "it is approved".to_owned())
                    }
                    (OfferState::Approved | OfferState::Pushed, Some(why)) => ("wait", why),
                    (state, _) => ("wait", format!("{}: {}", state.name(), offer.reason)),
                };
                (action, format!("the patch of heal {}", offer.id), reason)
            });
        let skips = repo_state.poll.skips.iter();
        let skips = skips.map(|(subject, reason)| ("skip", subject.clone(), reason.clone()));
        Ok(faults.chain(incidents).chain(offers).chain(skips).collect())
    }
}
