//! One run of a check in a fresh VM: its job, what it showed, and its row in the ledger.

use super::job::{Checkout, Job, JobError, JobResult, Measure, Role, TestReport};
use super::{Prepared, Step, Stop};
use futures_util::stream::LocalBoxStream;
use healhost_analysis::failure::ends_with_path;
use healhost_base::Context;
use healhost_ci_logs::digest::{Digest, Digester, share_a_test};
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::verdict::Run;
use healhost_gate::Base;
use healhost_git::candidate::Candidate;
use healhost_jobs::ci::{REPORT, Report};
use healhost_ledger::RunRecord;
use healhost_sandbox::Lap;
use sha2::{Digest as _, Sha256};
use std::time::Instant;

/// How much of a run's output the ledger keeps.
pub const EXCERPT_CHARS: usize = 4000;

/// What a check was run on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Base,
    Patch,
    /// The patch, less what it adds to tests.
    BaseTests,
    /// What the patch adds to tests, and nothing else.
    AddedTests,
    /// Some of the patch's hunks, or an earlier fixer's part of it.
    Probe,
    /// The base, which heads a pull request, merged with that one's own base.
    Merge,
    /// The patch, with what it repaired broken on purpose.
    Sabotage,
    /// The base, with only the tests or the step that failed on it.
    FailedPart,
    /// A commit before the base.
    Ancestor,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Patch => "patch",
            Self::BaseTests => "base-tests",
            Self::AddedTests => "added-tests",
            Self::Probe => "probe",
            Self::Merge => "merge",
            Self::Sabotage => "sabotage",
            Self::FailedPart => "failed-part",
            Self::Ancestor => "ancestor",
        }
    }
}

pub struct Measured {
    pub run: Run,
    /// Where it ran, in a fleet.
    pub worker: Option<String>,
    /// Its tests include those of the run's reports.
    pub digest: Digest,
    /// Empty unless the check is a CI job.
    pub steps: Report,
    pub created: JobResult<Vec<Vec<u8>>>,
    pub private_bytes: u64,
    pub laps: Vec<Lap>,
}

impl Prepared<'_> {
    /// A job that runs the check on the base.
    pub fn measure_job(&self, role: Role) -> Job<Measure> {
        let mut task = Measure::default();
        if self.heal.input.scripts.recordings().next().is_some() {
            task.fetch = healhost_jobs::detector::PICTURES.map(str::to_owned).into();
        }
        (task.fetch).extend(self.layer.recorded.iter().map(|_| REPORT.to_owned()));
        self.job(role, task)
    }

    /// Runs the check on the base, as part of verifying a patch.
    pub async fn run_base(&self, subject: Subject) -> Step<Measured> {
        let job = self.measure_job(Role::Verify);
        let measured = self.measure(&job, subject, &self.heal.input.base_tree);
        Ok(self.confirm_skips(measured.await?))
    }

    pub async fn run_patch(&self, candidate: &Candidate, subject: Subject) -> Step<Measured> {
        let job = self.measure_job(Role::Verify);
        (self.measure_candidate(job, candidate, subject)).await
    }

    /// As [`Prepared::run_patch`], in that many VMs.
    pub fn run_patch_in<'a>(
        &'a self,
        vms: u32,
        candidate: &'a Candidate,
        subject: Subject,
    ) -> LocalBoxStream<'a, Step<Measured>> {
        self.in_batches((0..vms).map(move |_| self.run_patch(candidate, subject)))
    }

    /// Brings a VM to the candidate, and repeats the setup that read what the patch changes.
    pub async fn checkout_of(&self, candidate: &Candidate) -> Step<Checkout> {
        let mut checkout = self.heal.input.checkout_of(candidate).await?;
        let mut changes = self.heal.input.differences_of(candidate);
        // Setup's trace knows no file that was added since a borrowed layer was built.
        changes.extend(self.loan.iter().flat_map(|it| it.differences.clone()));
        checkout.setup = self.setup_to_repeat(&changes, &candidate.commit);
        Ok(checkout)
    }

    pub async fn measure_candidate(
        &self,
        mut job: Job<Measure>,
        candidate: &Candidate,
        subject: Subject,
    ) -> Step<Measured> {
        job.checkout = Some(self.checkout_of(candidate).await?);
        match self.measure(&job, subject, &candidate.tree).await {
            Err(JobError::Setup(run)) => {
                let stop = Stop::from(JobError::Setup(run.clone()));
                let patch = candidate.patch.clone();
                Err(stop.with_feedback(AttemptFeedback::Unverified { patch, run }))
            }
            measured => Ok(self.confirm_skips(measured?)),
        }
    }

    /// Runs `job`, and records its result as that of `tree`.
    pub async fn measure(
        &self,
        job: &Job<Measure>,
        subject: Subject,
        tree: &str,
    ) -> JobResult<Measured> {
        let heal = self.heal;
        let mut digester = Digester::new(EXCERPT_CHARS);
        let mut hasher = Sha256::new();
        let mut output = |bytes: &[u8]| {
            digester.push(bytes);
            hasher.update(bytes);
        };
        let mut result = self.runner.measure(job, &mut output).await?;
        let began = Instant::now();
        let mut digest = digester.finish();
        let tests = &mut digest.tests;
        for report in &result.reports {
            match report {
                TestReport::Hooks { path, content } => tests.add_hook_report(path, content),
                TestReport::Junit { path, content } => tests.add_junit(path, content),
                TestReport::Unreadable { path, cause } => tests.add_unreadable(path, cause),
            }
        }
        let set_aside = self.set_aside();
        let set_aside: Vec<_> =
            (set_aside.iter().flat_map(|it| &it.tests).map(|it| &**it)).collect();
        if !set_aside.is_empty() {
            tests.forget(&|name| share_a_test(&[name], &set_aside));
        }
        let report = result
            .files
            .extract_if(.., |(name, _)| name == REPORT)
            .next();
        let steps = report.and_then(|(_, json)| serde_json::from_slice(&json).ok());
        // These are the pictures that a red visual detector left. The host never decodes them.
        for (name, content) in &result.files {
            let name = format!("{}-{name}", result.vm);
            let written = std::fs::write(heal.outputs().join(&name), content);
            written.context(format_args!("write {name}"))?;
            heal.note(healhost_ledger::db::PICTURE, &name)?;
        }
        let run = result.run;
        heal.state.ledger.add_run(&RunRecord {
            vm: result.vm,
            subject: subject.name().to_owned(),
            other_check: heal
                .request
                .check
                .name
                .clone()
                .filter(|_| heal.is_for_another_check),
            tree: tree.to_owned(),
            green: run.passed(),
            result: run.describe(),
            exit_code: run.exit.code,
            duration_ms: run.duration_ms.try_into().unwrap_or(i64::MAX),
            tests: digest.tests.counts(),
            output_sha256: hex::encode(hasher.finalize()),
            excerpt: digest.text.clone(),
        })?;
        result.laps.push(("record", began.elapsed()));
        Ok(Measured {
            run,
            worker: result.worker,
            digest,
            steps: steps.unwrap_or_default(),
            created: result.created,
            private_bytes: result.private_bytes,
            laps: result.laps,
        })
    }

    /// Finds the skips that the base's own tests ask for.
    fn confirm_skips(&self, mut measured: Measured) -> Measured {
        let tests = &mut measured.digest.tests;
        // A file that cannot be read confirms nothing, which leaves a doubt.
        drop((self.heal.input.tree).consult(|base| tests.confirm_skips(|file| source(base, file))));
        measured
    }
}

/// A test runner names a file from its own directory, so the match nearest to the root is taken.
fn source(base: &dyn Base, file: &str) -> Option<String> {
    let matches = (base.paths().iter()).filter(|path| ends_with_path(path, file.as_bytes()));
    let path = matches.min_by_key(|path| path.len())?;
    Some(String::from_utf8_lossy(&base.read(path)?.content).into_owned())
}
