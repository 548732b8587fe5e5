//! One run of a check in a fresh VM: what it showed, and its row in the ledger.

use super::workspace::{Command, Role, Workspace};
use super::{Heal, Prepared, Step, services, test_reports};
use healhost_base::{Lap, Result};
use healhost_ci_logs::digest::{Digest, Digester};
use healhost_domain::verdict::{Purpose, Run};
use healhost_gate::Base;
use healhost_git::candidate::Candidate;
use healhost_ledger::RunRecord;
use healhost_sandbox::Vm;
use sha2::{Digest as _, Sha256};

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
    /// Some of the patch's hunks.
    Probe,
    /// The base, which heads a pull request, merged with that one's own base.
    Merge,
    /// The patch, with what it repaired broken on purpose.
    Sabotage,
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
            Self::Ancestor => "ancestor",
        }
    }
}

pub struct Measured {
    pub run: Run,
    /// Its tests include those of the run's reports.
    pub digest: Digest,
    output_sha256: String,
    /// Where a whole try's time went.
    pub laps: Vec<Lap>,
}

impl Heal<'_> {
    /// Runs the check on `candidate`, or on the base, in a VM that can reach nothing.
    pub(super) async fn try_out(
        &self,
        prepared: &Prepared,
        candidate: Option<&Candidate>,
        subject: Subject,
    ) -> Step<Measured> {
        self.try_out_watching(prepared, candidate, subject, |_| {})
            .await
    }

    /// As [`Heal::try_out`], and `watch` sees the VM before it is stopped.
    pub(super) async fn try_out_watching(
        &self,
        prepared: &Prepared,
        candidate: Option<&Candidate>,
        subject: Subject,
        watch: impl FnOnce(&Vm),
    ) -> Step<Measured> {
        let mut workspace = self.restore(prepared, Role::Verify).await?;
        let mut tree = &self.input.base_tree;
        if let Some(candidate) = candidate {
            self.check_out(prepared, &mut workspace, candidate).await?;
            tree = &candidate.tree;
        }
        workspace.stopwatch.lap("checkout");
        self.restock(prepared);
        let mut measured = self.witness(&mut workspace, subject, tree).await?;
        watch(&workspace.vm);
        workspace.stopwatch.lap("record");
        workspace.close()?;
        workspace.stopwatch.lap("stop");
        measured.laps = workspace.stopwatch.laps().to_vec();
        let tests = &mut measured.digest.tests;
        // A file that cannot be read confirms nothing, which leaves a doubt.
        drop((self.input.tree).consult(|base| tests.confirm_skips(|file| source(base, file))));
        Ok(measured)
    }

    /// Measures what is checked out, which is `tree`, and records the result.
    pub(super) async fn witness(
        &self,
        workspace: &mut Workspace<'_>,
        subject: Subject,
        tree: &str,
    ) -> Result<Measured> {
        let measured = self.measure(workspace).await?;
        self.keep_pictures(workspace).await?;
        let (run, digest) = (&measured.run, &measured.digest);
        self.state.ledger.add_run(&RunRecord {
            vm: workspace.vm.id().to_owned(),
            subject: subject.name().to_owned(),
            other_check: (self.request.check.name.clone()).filter(|_| self.request.is_other()),
            tree: tree.to_owned(),
            green: run.passed(),
            result: run.describe(),
            exit_code: run.exit.code,
            duration_ms: run.duration_ms.try_into().unwrap_or(i64::MAX),
            tests: digest.tests.counts(),
            output_sha256: measured.output_sha256.clone(),
            excerpt: digest.text.clone(),
        })?;
        Ok(measured)
    }

    /// Builds, starts the services and runs the check. This is the measure, on the base and on a
    /// candidate alike.
    pub(super) async fn measure(&self, workspace: &mut Workspace<'_>) -> Result<Measured> {
        let check = &self.request.check;
        let (mut digester, mut hasher) = (Digester::new(EXCERPT_CHARS), Sha256::new());
        let mut watch = |bytes: &[u8]| {
            digester.push(bytes);
            hasher.update(bytes);
        };
        let failed = match workspace.build().await? {
            None => services::start(workspace, &check.services).await?,
            failed => failed,
        };
        let (run, digest) = match failed {
            Some(run) => {
                watch(run.output.as_bytes());
                (run, digester.finish())
            }
            None => {
                test_reports::ask_for_names(workspace).await?;
                let command = Command::shell(Purpose::Check, &check.run, check.timeout_secs);
                workspace.stopwatch.lap("build");
                let run = workspace.run_watching(command, &mut watch).await?;
                workspace.stopwatch.lap("check");
                let mut digest = digester.finish();
                test_reports::gather(workspace, &check.run, &mut digest.tests).await?;
                workspace.stopwatch.lap("reports");
                (run, digest)
            }
        };
        Ok(Measured {
            run,
            digest,
            output_sha256: hex::encode(hasher.finalize()),
            laps: Vec::new(),
        })
    }
}

/// A runner names a file from wherever the check has gone, so the nearest to the root is taken.
fn source(base: &dyn Base, file: &str) -> Option<String> {
    let is_it = |path: &&Vec<u8>| {
        let directory = path.strip_suffix(file.as_bytes());
        directory.is_some_and(|directory| directory.last().is_none_or(|last| *last == b'/'))
    };
    let path = base.paths().iter().filter(is_it).min_by_key(|p| p.len())?;
    Some(String::from_utf8_lossy(&base.read(path)?.content).into_owned())
}
