//! Bisects with a fresh VM for each commit, and as many at a time as there is room for.

use super::as_the_guest_sees;
use super::shortcut::Shortcut;
use crate::heal::job::{Checkout, JobError};
use crate::heal::measure::{Measured, Subject};
use crate::heal::{Prepared, Red, Step, Stop};
use futures_util::future::try_join_all;
use healhost_ci_logs::digest::Digest;
use healhost_domain::verdict::{Purpose, Run};
use healhost_git::command::short;
use healhost_jobs::revert::{Bisection, Failure, Outcome};
use std::time::Instant;

/// A quicker check is best repeated in one VM, which need not be restored each time.
const SLOW_MS: u64 = 8000;

pub struct Search<'a> {
    red: &'a Red<'a>,
    prepared: &'a Prepared<'a>,
    limit_secs: u64,
    pub began: Instant,
    pub shortcut: Shortcut,
    /// Absent if it is left to the guest.
    pub bisection: Option<Bisection>,
    /// The commits on which a CI job missed a download.
    pub unrecorded: Vec<String>,
}

/// Why there is no further round.
enum Ending {
    Done,
    LeftToTheGuest,
    Stopped(Stop),
}

impl<'a> Search<'a> {
    pub async fn new(
        red: &'a Red<'a>,
        prepared: &'a Prepared<'a>,
        limit_secs: u64,
        may_cut_short: bool,
    ) -> Step<Self> {
        Ok(Self {
            red,
            prepared,
            limit_secs,
            began: Instant::now(),
            shortcut: match may_cut_short && red.run.duration_ms >= SLOW_MS {
                true => Shortcut::for_failure(red).await?,
                false => Shortcut::whole_check(red),
            },
            bisection: None,
            unrecorded: Vec::new(),
        })
    }

    pub async fn bisect(&mut self, max_commits: u32) -> Step<()> {
        let (prepared, input) = (self.prepared, &self.prepared.heal.input);
        let is_faster = self.red.run.duration_ms >= SLOW_MS
            && (prepared.runner.jobs_at_once() > 1 || !self.shortcut.tests.is_empty());
        // An earlier fixer's work is a commit that only the guest has.
        if !is_faster || self.red.foundation.is_some() || self.bisection.is_some() {
            self.shortcut.run_all_tests();
            return Ok(());
        }
        let ancestors = input.mirror.first_parents(max_commits as usize).await?;
        let ids = ancestors.iter().map(String::as_str);
        let mut bisection = Bisection::new(ids, input.last_green.as_deref());
        loop {
            match self.round(&mut bisection, &ancestors).await {
                Ok(()) => {}
                Err(Ending::Done) => break,
                Err(Ending::LeftToTheGuest) => break self.shortcut.run_all_tests(),
                Err(Ending::Stopped(stop)) => return Err(stop),
            }
        }
        self.bisection = Some(bisection);
        Ok(())
    }

    /// The first round also tries the head with only the failed tests.
    async fn round(
        &mut self,
        bisection: &mut Bisection,
        ancestors: &[String],
    ) -> Result<(), Ending> {
        let (prepared, head) = (self.prepared, &self.prepared.heal.input.mirror.commit);
        let at_once = prepared.runner.jobs_at_once();
        let tries_head = !self.shortcut.tests.is_empty() && self.shortcut.alone.is_none();
        let depths = bisection.next_probes(at_once - usize::from(tries_head));
        if depths.is_empty() && !tries_head {
            return Err(Ending::Done);
        }
        prepared.expect(u32::try_from(2 * at_once).unwrap_or(u32::MAX));
        let commits = depths.iter().map(|depth| &ancestors[depth - 1]);
        let commits = tries_head.then_some(head).into_iter().chain(commits);
        let mut runs = try_join_all(commits.map(|it| self.probe(it, &self.shortcut.tests))).await?;
        if tries_head && !self.accept_shortcut(runs.remove(0)) {
            return Ok(());
        }
        for (depth, mut measured) in depths.into_iter().zip(runs) {
            let commit = &ancestors[depth - 1];
            let mut outcome = compare(&measured.run, self.shortcut.failure());
            let counts = measured.digest.tests.counts().unwrap_or_default();
            // The tests may have had other names there, or may fail for being few, as under a
            // threshold of coverage.
            let is_unclear = counts.passed + counts.failed == 0 || outcome == Outcome::Different;
            let mut fails_for_being_few = false;
            if is_unclear && !self.shortcut.tests.is_empty() {
                measured = self.probe(commit, &[]).await?;
                outcome = compare(&measured.run, &self.shortcut.head);
                fails_for_being_few = counts.passed > 0 && outcome == Outcome::Green;
            }
            let has_missed = measured.steps.failures().any(|it| !it.missed.is_empty());
            if has_missed && outcome != Outcome::SAME {
                self.unrecorded.push(commit.clone());
                outcome = Outcome::Different;
            }
            let line = format!("{} (HEAD~{depth}): {}", short(commit), outcome.describe());
            prepared.heal.progress.note(&line);
            bisection.report(depth, outcome);
            if fails_for_being_few {
                self.shortcut.run_all_tests();
            }
            if outcome == Outcome::Green {
                break;
            }
        }
        Ok(())
    }

    fn seconds_left(&self) -> u64 {
        (self.limit_secs).saturating_sub(self.began.elapsed().as_secs())
    }

    /// Keeps to the failed tests if `head`, which ran only those, fails as the whole check did.
    fn accept_shortcut(&mut self, head: Measured) -> bool {
        let passes = |digest: &Digest| digest.tests.counts().map(|it| it.passed);
        // A runner that has no hook runs them all.
        let is_shorter = passes(&head.digest) < passes(&self.red.digest);
        if !is_shorter || compare(&head.run, &self.shortcut.head) != Outcome::SAME {
            self.shortcut.run_all_tests();
            return false;
        }
        self.shortcut.alone = Some(head.run);
        let note = "the failed tests fail alone too, so probes run only those";
        self.prepared.heal.progress.note(note);
        true
    }

    async fn probe(&self, commit: &str, only_tests: &[String]) -> Result<Measured, Ending> {
        let (prepared, input) = (self.prepared, &self.prepared.heal.input);
        let mut job = prepared.probe_job(&self.shortcut.steps);
        job.check.timeout_secs = job.check.timeout_secs.min(self.seconds_left().max(1));
        job.task.only_tests = only_tests.to_vec();
        let mut subject = Subject::FailedPart;
        if commit != input.mirror.commit {
            (job.checkout, subject) = (Some(Checkout::of(commit)), Subject::Ancestor);
        }
        let tree = input.objects.tree_of(commit).await.map_err(Stop::from)?;
        match prepared.measure(&job, subject, &tree).await {
            // Only a fixer's VM can fetch an older commit's LFS objects.
            Err(JobError::Checkout(_)) => Err(Ending::LeftToTheGuest),
            // A run that the search's own limit cut short says nothing of the commit.
            Ok(_) if self.seconds_left() == 0 => Err(Ending::LeftToTheGuest),
            measured => Ok(measured.map_err(Stop::from)?),
        }
    }
}

impl From<Stop> for Ending {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

fn compare(run: &Run, head: &Run) -> Outcome {
    let [failure, head] = [run, head].map(|run| Failure::of(&as_the_guest_sees(run)));
    match run.purpose {
        _ if run.passed() => Outcome::Green,
        Purpose::Check => failure.compared_with(&head),
        _ => failure.of_build_compared_with(&head),
    }
}
