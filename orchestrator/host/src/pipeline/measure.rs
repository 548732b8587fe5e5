//! One run of a check in a fresh VM: what it showed, and its row in the ledger.

use super::workspace::{CHECKOUT, Command, EXCHANGE, Role, Workspace};
use super::{Heal, Prepared, Step, services};
use crate::candidate::Candidate;
use crate::git;
use crate::ledger::RunRecord;
use healhost_core::digest::{Digest, Digester};
use healhost_core::gate::Base;
use healhost_core::results::Results;
use healhost_core::verdict::{Purpose, Run};
use healhost_sandbox::{Error, Lap, Result, Vm};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;

/// How much of a run's output the ledger keeps.
pub const EXCERPT_CHARS: usize = 4000;
/// The most that one run's JUnit reports may hold together.
const REPORT_BYTES: u64 = 32 << 20;
/// Large directories in which no runner leaves a report.
const BARREN: [&str; 9] = [
    ".git",
    "node_modules",
    "site-packages",
    "__pycache__",
    "classes",
    "test-classes",
    "deps",
    "incremental",
    ".fingerprint",
];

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
    /// Its tests include those of the run's JUnit reports.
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
        let (run, reports) = match failed {
            Some(run) => {
                watch(run.output.as_bytes());
                (run, Vec::new())
            }
            None => {
                ask_for_names(&mut workspace.env, &check.run);
                let mark = format!("{EXCHANGE}/began");
                workspace.vm.put(&mark, b"\n").await?;
                let command = Command::shell(Purpose::Check, &check.run, check.timeout_secs);
                workspace.stopwatch.lap("build");
                let run = workspace.run_watching(command, &mut watch).await?;
                workspace.stopwatch.lap("check");
                let reports = reports(workspace, &check.run, &mark).await?;
                workspace.stopwatch.lap("reports");
                (run, reports)
            }
        };
        let mut digest = digester.finish();
        add_reports(&mut digest.tests, &reports);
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

/// These runners name the tests that passed only if they are asked. A later option overrides ours.
fn ask_for_names(env: &mut BTreeMap<String, String>, command: &str) {
    // Go's flag makes its other commands talk too, so it is kept from checks that may hide them.
    let go = command.contains("go test").then_some(("GOFLAGS", "-v"));
    for (variable, option) in [("PYTEST_ADDOPTS", "-rpfEsx")].into_iter().chain(go) {
        let options = env.entry(variable.to_owned()).or_default();
        *options = format!("{option} {options}").trim_end().to_owned();
    }
}

/// The JUnit reports written since `mark`, in the checkout or where `command` names one, each
/// ended by a zero byte. A report that was committed, or came with a patch, is older.
async fn reports(workspace: &mut Workspace<'_>, command: &str, mark: &str) -> Result<Vec<u8>> {
    let words = command.split(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c));
    let named = words.filter(|word| word.starts_with('/') && word.ends_with(".xml"));
    let mut named: Vec<_> = named.filter(|path| !path.starts_with(CHECKOUT)).collect();
    named.sort_unstable();
    named.dedup();
    let find = format!(
        "find . {} -maxdepth 8 ( -name {} ) -prune -o -type f -name *.xml -newer {mark} \
         -exec grep -haz <testsuite {{}} +",
        named.join(" "),
        BARREN.join(" -o -name "),
    );
    match workspace
        .capture_of(Command::plain(&find), REPORT_BYTES)
        .await
    {
        // Neither a missing file nor one that is no report is a fault, so the status says nothing.
        Ok((run, reports)) if run.exit.limit.is_none() => Ok(reports),
        Ok(_) | Err(Error::Declined(_)) => Ok(Vec::new()),
        Err(fault) => Err(fault),
    }
}

fn add_reports(tests: &mut Results, reports: &[u8]) {
    for report in git::fields(reports) {
        // One that cannot be read counts as none, which is a loss if the base's could be.
        drop(tests.add_junit(report));
    }
}
