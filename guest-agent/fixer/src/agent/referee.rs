//! Measures the edits, by the gate and then the check, and keeps the time and the rounds.

use std::path::Path;
use std::time::{Duration, Instant};

use healhost_core::gate::Policy;

use super::job::Job;
use super::journal::Journal;
use super::model::without_token;
use super::tools::commands::describe;
use super::worktree::{Patch, Snapshot, Worktree};
use crate::error::Error;
use crate::shell::{self, Run};

/// Beyond this a limit is as good as none, and adding it to the clock could overflow.
const LONGEST_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Time for git's part in the last measurement.
const PLUMBING: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub enum Verdict {
    Green(Patch),
    Untouched,
    /// The gate's reason.
    Refused(String),
    /// The command that failed, and its output.
    Red(String),
}

pub struct Referee<'a> {
    pub worktree: Worktree<'a>,
    /// How many different sets of edits have been measured.
    pub rounds: u32,
    /// When the model's work must end, for its edits still to be measured.
    pub curfew: Instant,
    job: &'a Job,
    deadline: Instant,
    last: Option<(Snapshot, Verdict)>,
}

impl<'a> Referee<'a> {
    pub fn new(job: &'a Job, directory: &Path) -> Result<Referee<'a>, Error> {
        let deadline = Instant::now() + LONGEST_LIMIT.min(Duration::from_secs(job.time_limit_secs));
        Ok(Referee {
            worktree: Worktree::open(directory, Policy::parse(&job.policy)?, &job.scripts)?,
            rounds: 0,
            curfew: deadline,
            job,
            deadline,
            last: None,
        })
    }

    /// Runs the check before any edit, and says whether it failed.
    pub fn reproduce(&mut self, journal: &mut Journal) -> Result<bool, Error> {
        let started = Instant::now();
        let failure = self.build_and_check()?;
        let reserve = started.elapsed() * 2 + PLUMBING;
        self.curfew -= reserve.min(self.deadline.saturating_duration_since(started) / 4);
        self.worktree.learn_leftovers()?;
        self.discard()?;
        let colour = if failure.is_some() { "red" } else { "green" };
        journal.show(&format!("check before any edit: {colour}"));
        Ok(failure.is_some())
    }

    /// Measures the working tree. A round is spent only if the tree is not the last one measured.
    pub fn measure(&mut self, journal: &mut Journal) -> Result<Verdict, Error> {
        let snapshot = self.worktree.snapshot()?;
        match &self.last {
            Some((last, verdict)) if *last == snapshot => return Ok(verdict.clone()),
            _ if snapshot == self.worktree.untouched() => return Ok(Verdict::Untouched),
            _ => self.rounds += 1,
        }
        let (verdict, word) = match self.worktree.judge(&snapshot)? {
            Err(rejection) => {
                let word = format!("refused by the rule {}", rejection.rule());
                (Verdict::Refused(rejection.to_string()), word)
            }
            Ok(patch) => {
                let failure = self.build_and_check()?;
                // What the build and the check write is no part of the fix.
                self.worktree.restore(&snapshot)?;
                match failure {
                    Some(failure) => (Verdict::Red(failure), "red".to_owned()),
                    None => (Verdict::Green(patch), "green".to_owned()),
                }
            }
        };
        let (round, rounds) = (self.rounds, self.job.rounds.max(1));
        journal.show(&format!("check, round {round} of {rounds}: {word}"));
        self.last = Some((snapshot, verdict.clone()));
        Ok(verdict)
    }

    pub fn discard(&self) -> Result<(), Error> {
        self.worktree.restore(&self.worktree.untouched())
    }

    fn build_and_check(&self) -> Result<Option<String>, Error> {
        for command in self.job.build.iter().chain([&self.job.check]) {
            let run = self.run(command)?;
            if !run.passed() {
                return Ok(Some(format!("$ {command}\n{}", describe(&run))));
            }
        }
        Ok(None)
    }

    fn run(&self, command: &str) -> Result<Run, Error> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let timeout = left.min(Duration::from_secs(self.job.check_timeout_secs));
        let command = without_token(shell::strict(command, self.worktree.root()));
        shell::run(command, timeout)
    }
}
