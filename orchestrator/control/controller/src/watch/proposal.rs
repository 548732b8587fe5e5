//! Makes what a heal recorded into a patch that can be offered, with its pull request's details.

use super::Watcher;
use healhost_base::{Context, Error, Result, sha256_of_file};
use healhost_ci_logs::digest::gist;
use healhost_config::{Mode, Repo};
use healhost_domain::Outcome;
use healhost_domain::pull_request::{OWN_MEASURE, PullRequestDetails, change_id};
use healhost_domain::watch::{Incident, Proposal};
use healhost_ledger::{Record, proof};
use healhost_pipeline::heal::{SavedPatch, read_patch};
use std::path::Path;

impl Watcher<'_> {
    /// Absent unless the heal has a verified patch, or an unverified one that the operator wants.
    pub(super) fn proposal(
        &self,
        repo: &Repo,
        incident: &Incident,
        record: &Record,
    ) -> Result<Option<Proposal>> {
        let is_wanted = record.outcome == Some(Outcome::Unverified) && repo.offer_unverified;
        let kept = SavedPatch::last_of(record).filter(|_| record.proof.is_some() || is_wanted);
        let (Some((kept, _)), Some(id)) = (kept, &record.id) else {
            return Ok(None);
        };
        let patch = read_patch(self.state.ledger.root(), &kept.file, &kept.sha256)?;
        let mut red = record
            .runs
            .iter()
            .filter(|run| !run.green && run.other_check.is_none());
        // Each attempt brings a test of its own.
        let red = if incident.needs_a_test() {
            red.rfind(|run| run.subject == "added-tests")
        } else {
            red.next()
        };
        let (repo_state, _) = self.repo_state(repo)?;
        let companions = repo_state.companions_of(incident);
        let companions = companions.filter(|it| passes_with(record, it) == Some(true));
        let jobs = [incident].into_iter().chain(companions);
        let mut details = PullRequestDetails {
            heal: id.clone(),
            check: incident.failure.check.clone(),
            command: record.check.clone(),
            base_branch: repo_state.head_to_heal(incident).branch,
            is_revision: incident.is_revision(),
            base: record.base.clone(),
            tree: kept.tree,
            jobs: jobs.flat_map(|it| it.failure.jobs.clone()).collect(),
            run_url: incident.failure.url.clone(),
            forge_url: self.page_of(repo),
            failure: red.map(|run| gist(&run.excerpt)).unwrap_or_default(),
            summary: kept.origin.summary,
            fixer: kept.origin.fixer,
            confidence: kept.origin.claim.and_then(|claim| claim.confidence),
            culprit: kept.origin.culprit,
            evidence: record.evidence.clone(),
            is_self_measured: incident.needs_a_test(),
            patch_sha256: kept.sha256,
            ..PullRequestDetails::default()
        };
        match &record.proof {
            Some(proof) => self.prove(&mut details, Path::new(proof))?,
            None => details.unverified.clone_from(&record.reason),
        }
        if let Some(reported) = incident
            .failure
            .reported
            .as_ref()
            .filter(|_| incident.needs_a_test())
        {
            details.failure = format!("Reported: {}\n\n{}", reported.title, details.failure);
            // A patch that is not verified has no proof to say so.
            (details.doubts).extend(record.proof.is_none().then(|| OWN_MEASURE.to_owned()));
        }
        details.doubts.extend(incident.head.warning());
        for start in &incident.starts {
            for spent in self.state.ledger.records(&start.heal)? {
                details.tokens += spent.tokens.unsigned_abs();
                details.money += spent.money.unsigned_abs();
            }
        }
        Ok(Some(Proposal {
            details,
            file: kept.file,
            change_id: change_id(&patch),
            head_repo: repo.fork.clone().unwrap_or(repo.name.clone()),
            head_branch: format!("{}{id}", self.config.publish.branch_prefix),
            is_direct: repo.publish == Mode::Direct,
        }))
    }

    /// Requires the host's signature on this very patch, tree and base.
    fn prove(&self, details: &mut PullRequestDetails, path: &Path) -> Result<()> {
        let opened = proof::open(self.state, path)?;
        let statement = &opened.statement;
        let proven = &statement["predicate"];
        let claims = [
            (
                &statement["subject"][0]["digest"]["sha256"],
                &details.patch_sha256,
            ),
            (&proven["tree"], &details.tree),
            (&proven["base"], &details.base),
        ];
        if !opened.is_signed || claims.iter().any(|(proven, told)| proven != told) {
            let path = path.display();
            return Err(Error::InvalidInput(format!(
                "{path} is no signed proof of the heal's patch"
            )));
        }
        details.doubts =
            serde_json::from_value(proven["doubts"].clone()).context("read the proof")?;
        details.proof_sha256 = Some(sha256_of_file(path).context("hash the proof")?);
        Ok(())
    }
}

/// Whether the check of `other` passed with the verified patch of `record`, if it was run with that.
pub(super) fn passes_with(record: &Record, other: &Incident) -> Option<bool> {
    let failure = &other.failure;
    let name = (failure.job.as_ref()).map_or(&failure.check, |(job, _)| &job.name);
    let mut runs = record.runs.iter().filter(|run| {
        run.other_check.as_ref() == Some(name) && Some(&run.tree) == record.tree.as_ref()
    });
    let first = runs.next()?;
    Some(first.green && runs.all(|run| run.green))
}
