//! Runs the heal of an admitted incident, and takes its ending from the ledger.

use super::Watcher;
use super::proposal::passes_with;
use super::survey::Scope;
use crate::observe;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Error, LockedDir, Result, random_id};
use healhost_ci_logs::digest::Digest;
use healhost_config::Repo;
use healhost_domain::Outcome;
use healhost_domain::watch::{Ending, Head, Incident, RepoState};
use healhost_forge::Access;
use healhost_git::mirror::Source;
use healhost_ledger::Record;
use healhost_ledger::db::CANCEL;
use healhost_pipeline::heal::{Carried, EXCERPT_CHARS, Request, SavedPatch, Watched, heal};
use healhost_pipeline::sandbox::Vms;
use healhost_sandbox::Machine;
use std::time::Duration;
use tracing::Instrument;

impl Watcher<'_> {
    /// Returns whether a heal was made.
    pub(super) async fn heal_next(&self, repo: &Repo) -> Result<bool> {
        let rules = &self.config.admission;
        let next = |repo_state: &mut RepoState, host: &_| {
            let id = repo_state.next(rules, host);
            Ok(id.and_then(|id| repo_state.incident(&id).cloned()))
        };
        // An incident may have waited for hours, so the forge is asked again just before it costs a VM.
        while let Some(waiting) = self.amend(repo, next)? {
            let mirror = self.fetch_ahead(repo).await?;
            let slot = self.slot().await?;
            let store = &self.state.store;
            let machine = self.largest_machine(repo, Some(&waiting));
            // A sandbox or a fleet that is down must not use up the incident's attempt.
            let vms = self.vms().await?;
            let shortage = match vms.shortage(machine, &repo.worker_labels)? {
                None => {
                    healhost_pipeline::capacity::reserve(self.config, store, &slot, machine).await?
                }
                shortage => shortage,
            };
            if let Some(why) = shortage {
                let line = format!("{}: waiting, since {why}", repo.name);
                tracing::warn!(repo = repo.name, "{line}");
                return Ok(false);
            }
            let survey = self.survey(repo, Scope::Only(&waiting.head.commit)).await?;
            let id = random_id()?;
            let source = self.forge(repo).source(&repo.name, Access::Read).await?;
            let source = source.fetched_into(&mirror);
            if crate::live::Live::read(store)?.is_some_and(|serve| serve.is_draining) {
                return Ok(false);
            }
            let admitted =
                self.records
                    .amend_recalling(repo, &survey.recall(), |repo_state, host| {
                        repo_state.absorb(survey);
                        let is_still_next = repo_state
                            .next(rules, host)
                            .is_some_and(|id| id == waiting.id);
                        Ok(is_still_next
                            .then(|| repo_state.admit(rules, host, &id))
                            .flatten())
                    })?;
            let Some(incident) = admitted else { continue };
            self.announce(repo).await;
            let heal = async {
                self.run_in(&vms, id, &self.request_for(repo, source, &incident).await?)
                    .await
            };
            let healed = heal.await;
            let unstarted = "it did not start";
            let why = healed
                .as_ref()
                .err()
                .map_or(unstarted.to_owned(), Error::to_string);
            self.conclude(repo, &why)?;
            // The same fault would meet the next heal, so that waits for the next pass.
            return match healed? {
                Record {
                    outcome: Some(Outcome::Error),
                    reason,
                    ..
                } => Err(Error::Internal(reason.unwrap_or_default())),
                _ => Ok(true),
            };
        }
        Ok(false)
    }

    /// The request that mends `incident` and its companions with one patch.
    async fn request_for(
        &self,
        repo: &Repo,
        source: Source,
        incident: &Incident,
    ) -> Result<Request> {
        let (repo_state, _) = self.repo_state(repo)?;
        let root = self.state.ledger.root();
        let head = repo_state.head_to_heal(incident);
        let on_that_head = |incident: &Incident| Incident {
            head: head.clone(),
            ..incident.clone()
        };
        let incident = &on_that_head(incident);
        let resumed = incident.resume.as_ref();
        let resumed = resumed
            .map(|heal| self.kept(heal)?.carry(root))
            .transpose()?;
        let mut request = self
            .request_for_one(repo, &source, incident, resumed)
            .await?;
        if let Some(offer) = &incident.extends {
            request.start_from = Some(self.kept(offer)?.carry(root)?);
        }
        for companion in repo_state.companions_of(incident) {
            match self
                .request_for_one(repo, &source, &on_that_head(companion), None)
                .await
            {
                // Its check has gone from the configuration.
                Err(Error::InvalidInput(_)) => {}
                other => request.join(other?),
            }
        }
        Ok(request)
    }

    async fn request_for_one(
        &self,
        repo: &Repo,
        source: &Source,
        incident: &Incident,
        carried: Option<Carried>,
    ) -> Result<Request> {
        let (head, failure, (repo_state, _)) =
            (&incident.head, &incident.failure, self.repo_state(repo)?);
        let first = head.follows.as_ref().and_then(|id| repo_state.offer(id));
        let merged = head
            .pull
            .as_ref()
            .filter(|_| failure.is_of_merge && first.is_none());
        let pull = match &head.pull {
            Some((number, _)) => Some(self.forge(repo).pull(&repo.name, *number).await?),
            None => None,
        };
        let retry = incident.retry.clone().unwrap_or_default();
        let unwanted = (retry.instead_of).and_then(|id| self.patch_of(repo_state.offer(&id)?));
        let watched = Watched {
            hint: retry.hint,
            unwanted_patch: unwanted.map(|patch| String::from_utf8_lossy(&patch).into_owned()),
            pull_request: pull.map(|pull| format!("{}\n\n{}", pull.title, pull.body)),
            ci_file: self.forge(repo).ci_file(&repo.name).await?,
            is_inherited: failure.seen_on.is_some(),
            layer_from: first.map(|first| first.details.base.clone()),
            merge: merged
                .map(|(number, base)| (self.forge(repo).pull_merge_ref(*number), base.clone())),
            ..Watched::default()
        };
        // A fork's commits are in no branch of the repository.
        let revision = match (&head.pull, first) {
            (Some((number, _)), Some(first)) if first.head_repo != repo.name => {
                self.forge(repo).pull_head_ref(*number)
            }
            _ => head.commit.clone(),
        };
        let target = (source.clone(), incident, &*revision);
        let mut request = self.request(repo, target, carried, watched)?;
        let mut ci = Digest::of(failure.log.as_bytes(), EXCERPT_CHARS);
        ci.fingerprint = failure.fingerprint.clone().unwrap_or_default();
        request.ci = Some(ci).filter(|_| !incident.needs_a_test());
        if failure.reported.is_none() {
            let is_wanted = |name: &str| match &failure.job {
                Some((job, _)) => job.name == name,
                None => (repo.check_for_job(name)).is_some_and(|it| it.name == failure.check),
            };
            let red = first.map(|first| Head {
                commit: first.details.base.clone(),
                branch: head.pull.as_ref().map_or(&head.branch, |it| &it.1).clone(),
                ..Head::default()
            });
            let green = self.last_green(
                (repo, &request.source),
                red.as_ref().unwrap_or(head),
                is_wanted,
            );
            request.ci_run.last_green = match green.await {
                // For a written check it is only a hint.
                Err(_) if failure.job.is_none() => None,
                green => green?,
            };
        }
        Ok(request)
    }

    pub(super) fn request(
        &self,
        repo: &Repo,
        (source, incident, revision): (Source, &Incident, &str),
        carried: Option<Carried>,
        mut watched: Watched,
    ) -> Result<Request> {
        let reported = incident.failure.reported.as_ref();
        let dispatched = reported.and_then(|it| it.command.as_ref());
        let check = dispatched.map_or(&incident.failure.check, |(_, lender)| lender);
        let gone = || Error::InvalidInput(format!("the check {check:?} is no longer configured"));
        let (job, run) = incident.failure.job.clone().unzip();
        let mut named = match job {
            Some(job) => self.config.jobs.check(job),
            None => repo.check(check).ok_or_else(gone)?.clone(),
        };
        if let Some((command, _)) = dispatched {
            if !named.runs_any_command {
                let why = format!("the check {check:?} no longer has `runs_any_command`");
                return Err(Error::InvalidInput(why));
            }
            named = named.running(command);
        }
        watched.secrets = self.secrets();
        watched.is_for_readers = !self.repo_state(repo)?.0.is_confidential(incident);
        let target = (source, repo, &named);
        let mut request = healhost_pipeline::options::unattended(
            target,
            revision,
            carried,
            &watched,
            self.config,
        )?;
        request.report = self.report_of(incident)?;
        request.ci_run = run.unwrap_or_default();
        request.ci_run.base_branch = incident.head.pull.as_ref().map(|(_, base)| base.clone());
        Ok(request)
    }

    /// The last patch that a heal kept.
    pub(super) fn kept(&self, heal: &str) -> Result<SavedPatch> {
        let kept = SavedPatch::last_of(&self.state.ledger.record(heal)?);
        let none = || Error::InvalidInput(format!("heal {heal} kept no patch"));
        Ok(kept.ok_or_else(none)?.0)
    }

    /// The caller has a slot.
    pub(super) async fn run_in(&self, vms: &Vms, id: String, request: &Request) -> Result<Record> {
        let _healing = self.healing.lock().await;
        let span = tracing::error_span!("heal", heal = id);
        let mut interrupt = Interrupt::listen()?;
        let heal = async {
            let record = heal(id, request, self.state, vms, self.progress, &mut interrupt).await?;
            match record.outcome.zip(record.reason.as_ref()) {
                Some((Outcome::Error, reason)) => tracing::error!("ended error: {reason}"),
                Some((outcome, reason)) => tracing::info!("ended {}: {reason}", outcome.name()),
                None => {}
            }
            observe::export_trace(&self.config.telemetry, &record).await;
            Ok(record)
        };
        heal.instrument(span).await
    }

    /// A heal also runs the repository's other checks, so the largest decides its room.
    pub(super) fn largest_machine(&self, repo: &Repo, incident: Option<&Incident>) -> Machine {
        let job = incident.and_then(|it| it.failure.job.as_ref());
        let job = job.map(|(job, _)| self.config.jobs.check(job.clone()));
        let machines = (repo.checks.iter().chain(&job))
            .map(|check| healhost_pipeline::options::machine(check, self.config));
        let largest = machines.max_by_key(|machine| machine.memory_mib);
        largest.unwrap_or(self.config.machine())
    }

    /// Waits until fewer than `watch.concurrent_vms` unattended heals run, in all processes.
    pub(super) async fn slot(&self) -> Result<LockedDir> {
        loop {
            for slot in 0..self.config.watch.concurrent_vms {
                if let Some(claim) = self
                    .state
                    .store
                    .try_claim(&healhost_pipeline::capacity::slot_name(slot))?
                {
                    return Ok(claim);
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Ends the running incident, if there is one. The caller has the lease, so its heal is over.
    /// `unrecorded` is the reason if the ledger has no ending for that heal.
    pub(super) fn conclude(&self, repo: &Repo, unrecorded: &str) -> Result<()> {
        let (repo_state, _) = self.repo_state(repo)?;
        let Some((incident, id)) = repo_state
            .running()
            .and_then(|incident| Some((incident, incident.heal()?)))
        else {
            return Ok(());
        };
        self.state.recover()?;
        let record = self.state.ledger.records(id)?.pop().unwrap_or_default();
        let mut ending = Ending {
            outcome: record.outcome.unwrap_or(Outcome::Error),
            reason: record.reason.clone().unwrap_or(unrecorded.to_owned()),
            tokens: record.tokens.unsigned_abs(),
            is_resumable: SavedPatch::last_of(&record).is_some_and(|(_, is_untried)| is_untried),
            is_cancelled: record.events.iter().any(|event| event.kind == CANCEL),
            proposal: None,
        };
        match self.proposal(repo, incident, &record) {
            Err(Error::InvalidInput(why)) => {
                (ending.outcome, ending.reason) = (Outcome::Error, why)
            }
            proposal => ending.proposal = proposal?,
        }
        self.records
            .amend_recalling(repo, &ending.recall(), |repo_state, _| {
                if ending.proposal.is_some() {
                    repo_state.settle_companions(ending.outcome, |it| passes_with(&record, it));
                }
                repo_state.conclude(ending, &self.config.admission);
                Ok(())
            })
    }
}
