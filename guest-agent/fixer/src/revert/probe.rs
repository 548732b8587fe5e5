//! Tries the check on one tree, and never twice on the same.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use healhost_jobs::ci;

use super::checkout::Checkout;
use crate::error::Error;
use crate::git::Commit;
use crate::shell;
use healhost_jobs::revert::{Failure, Job, Outcome};

/// Why a probe gave no outcome.
pub enum Stop {
    OutOfTime,
    Fault(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Fault(error)
    }
}

pub struct Prober<'a> {
    pub checkout: Checkout,
    /// How many trees the check was tried on.
    pub count: u32,
    /// How long the build and the check have run.
    pub spent_ms: u64,
    /// The commits on which a CI job missed a download.
    pub unrecorded: Vec<String>,
    job: &'a Job,
    started: Instant,
    head: Failure,
    by_tree: HashMap<String, Outcome>,
    progress: &'a mut dyn FnMut(&str),
}

impl<'a> Prober<'a> {
    pub fn new(
        checkout: Checkout,
        job: &'a Job,
        started: Instant,
        progress: &'a mut dyn FnMut(&str),
    ) -> Prober<'a> {
        Prober {
            by_tree: HashMap::from([(checkout.head.tree.clone(), Outcome::SAME)]),
            checkout,
            count: 0,
            spent_ms: 0,
            unrecorded: Vec::new(),
            job,
            started,
            head: Failure::of(&job.head),
            progress,
        }
    }

    /// How `commit` fares. `label` names it in the line of progress.
    pub fn probe(&mut self, commit: &Commit, label: &str) -> Result<Outcome, Stop> {
        if let Some(&outcome) = self.by_tree.get(&commit.tree) {
            return Ok(outcome);
        }
        self.time_left()?;
        self.checkout.switch_to(commit)?;
        self.count += 1;
        let mut outcome = self.build_and_check()?;
        if ![Outcome::Green, Outcome::SAME].contains(&outcome) && missed_a_download() {
            self.unrecorded.push(commit.id.clone());
            outcome = Outcome::Different;
        }
        (self.progress)(&format!("{label}: {}", outcome.describe()));
        self.by_tree.insert(commit.tree.clone(), outcome);
        Ok(outcome)
    }

    pub fn time_left(&self) -> Result<Duration, Stop> {
        let limit = Duration::from_secs(self.job.time_limit_secs);
        limit
            .checked_sub(Duration::from_secs(self.job.spent_secs) + self.started.elapsed())
            .ok_or(Stop::OutOfTime)
    }

    fn build_and_check(&mut self) -> Result<Outcome, Stop> {
        for command in &self.job.build {
            if let Some(failure) = self.run(command)? {
                return Ok(failure.of_build_compared_with(&self.head));
            }
        }
        let failure = self.run(&self.job.check)?;
        Ok(failure.map_or(Outcome::Green, |f| f.compared_with(&self.head)))
    }

    fn run(&mut self, command: &str) -> Result<Option<Failure>, Stop> {
        let timeout = Duration::from_secs(self.job.check_timeout_secs).min(self.time_left()?);
        let run = shell::run(shell::strict(command, &self.checkout.git.root), timeout)?;
        self.spent_ms += run.duration_ms;
        if run.timed_out {
            // A command cut short by the search's own limit says nothing of the tree.
            self.time_left()?;
        }
        Ok((!run.passed()).then(|| Failure::of(&run)))
    }
}

/// Whether the check was a CI job, and failed in a step that wanted more than was recorded.
fn missed_a_download() -> bool {
    let json = std::fs::read(Path::new(ci::HOME).with_file_name(ci::REPORT)).unwrap_or_default();
    let report: ci::Report = serde_json::from_slice(&json).unwrap_or_default();
    report.failures().any(|step| !step.missed.is_empty())
}
