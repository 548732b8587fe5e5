//! Reproduce: the check must be red on the base, each time, and for CI's reason.
//!
//! A heal whose patch must bring a regression test needs a green base instead.

mod merge;
mod missing_command;
pub mod record;

use super::ci_job::{gaps, output_of_the_red_step};
use super::fix::RedPart;
use super::gate::Gated;
use super::job::{JobError, Role};
use super::measure::{Measured, Subject};
use super::{Heal, Prepared, Remedy, Step, Stop, fresh_vms, no_runs};
use futures_util::TryStreamExt;
use healhost_analysis::failure::Failure;
use healhost_base::Error;
use healhost_ci_logs::digest::Digest;
use healhost_ci_logs::results::Results;
use healhost_domain::memory::Memory;
use healhost_domain::verdict::{Reproduction, Run};
use healhost_domain::{Outcome, State};
use healhost_gate::Leftovers;
use healhost_jobs::ci::{Report, Step as JobStep};
use std::cell::{Cell, OnceCell};

/// What the check showed on the base, and what running it leaves behind. The runs are green only
/// if a regression test is to make them red, or if a given patch is to keep them green.
#[derive(Clone)]
pub struct Red<'a> {
    pub prepared: &'a Prepared<'a>,
    /// An earlier fixer's work, if the runs were on that and not on the base.
    pub foundation: Option<Gated>,
    /// The first of the runs.
    pub run: Run,
    pub digest: Digest,
    /// Its steps, if the check is a CI job.
    pub steps: Report,
    /// The steps that fixers run, once one has asked.
    pub(super) part: OnceCell<RedPart>,
    /// The tests of each run.
    pub tests: Vec<Results>,
    /// The untracked paths after the first run.
    pub created: Vec<Vec<u8>>,
    pub leftovers: Leftovers,
    pub memory: Option<Memory>,
    /// How many runs there have been, since a suspicion of luck adds more.
    pub runs: Cell<u32>,
    /// How many patches have been run and not verified. Each was a chance to get lucky.
    pub failed_patches: Cell<u32>,
}

impl Red<'_> {
    pub fn failure(&self) -> Failure {
        Failure::new(&self.run.output, &self.digest)
    }

    pub fn has_failed_tests(&self) -> bool {
        let tests = &self.digest.tests;
        !tests.failed().is_empty() || tests.counts().is_some_and(|counts| counts.failed > 0)
    }

    /// The name of the job's step that is red.
    pub fn step(&self) -> Option<&str> {
        self.steps.failures().next().map(|step| &*step.name)
    }

    /// The output, less that of a job's steps which passed.
    pub fn output(&self) -> &str {
        output_of_the_red_step(&self.run, &self.steps)
    }

    /// Repeats the red run until it has been seen `count` times. A pass shows a flake.
    pub async fn confirm(&self, count: u32) -> Step<()> {
        let run = async |_| match &self.foundation {
            None => self.prepared.run_base(Subject::Base).await,
            Some(gated) => (self.prepared.run_patch(&gated.candidate, Subject::Probe)).await,
        };
        let place = match self.foundation {
            None => "on the base",
            Some(_) => "with the first part of a fix",
        };
        let mut runs = (self.prepared).in_batches((self.runs.get()..count).map(run));
        while let Some(measured) = runs.try_next().await? {
            if measured.run.passed() {
                let vms = fresh_vms(self.runs.get());
                let reason = format!("{place}, the check failed in {vms}, but then it passed");
                return Err(Stop::new(Outcome::Flaky, reason));
            }
            self.runs.update(|runs| runs + 1);
        }
        Ok(())
    }
}

/// Adds the failures and commands that another worker saw, so that the first cannot hide any.
fn add_findings(first: &mut Report, other: Report) {
    let is_new = |step: &&JobStep| first.failures().all(|it| it.name != step.name);
    let failures = Vec::from_iter(other.failures().filter(is_new).cloned());
    first.steps.extend(failures);
    let commands = Vec::from_iter(
        other
            .commands
            .into_iter()
            .filter(|it| !first.commands.contains(it)),
    );
    first.commands.extend(commands);
}

impl Heal<'_> {
    /// Ends a heal whose CI log shows a cause outside the code, before it costs a VM.
    pub fn read_ci_log(&self) -> Step<()> {
        // A commit status has no log.
        let Some(ci) = self.request.ci.as_ref().filter(|ci| !ci.text.is_empty()) else {
            return Ok(());
        };
        (self.state.ledger).name_failure(self.id, ci.class.name(), &ci.fingerprint)?;
        self.note("ci", &ci.text)?;
        ci.environment_cause().map_or(Ok(()), |cause| {
            Err(Stop::new(Outcome::Environment, format!("in CI, {cause}")))
        })
    }
}

impl Prepared<'_> {
    pub async fn reproduce(&self) -> Step<Red<'_>> {
        let heal = self.heal;
        heal.enter(State::Reproduce, "running the check on the base")?;
        let runs = self.runs()?;
        // If the check is red, a fix or verify VM follows.
        self.expect(runs + 1);
        let mut all = self.in_batches((0..runs).map(|number| self.reproduce_once(number == 0)));
        let first = all.try_next().await?.ok_or_else(no_runs)?;
        self.judge(&first, false).await?;
        let Measured {
            run,
            digest,
            worker,
            ..
        } = first;
        if heal.request.needs_a_test() && !run.passed() {
            heal.progress.end(&run.describe());
            let reason = format!(
                "a regression test would show nothing, since on the base {}; heal that first",
                run.explain()
            );
            return Err(Stop::new(Outcome::Skipped, reason));
        }
        let created = first.created.map_err(|error| match error {
            JobError::Checkout(run) => {
                let reason = format!("the check left its checkout unreadable: {}", run.explain());
                Stop::new(Outcome::Environment, reason)
            }
            fault => fault.into(),
        })?;
        let mut red = Red {
            prepared: self,
            foundation: None,
            leftovers: heal.input.leftovers(heal.request, &created, &run.output)?,
            run,
            tests: vec![digest.tests.clone()],
            digest,
            steps: first.steps,
            part: OnceCell::new(),
            created,
            memory: None,
            runs: Cell::new(runs),
            failed_patches: Cell::new(0),
        };
        let mut count = 1;
        while let Some(again) = all.try_next().await? {
            count += 1;
            self.judge(&again, !red.run.passed()).await?;
            if again.run.passed() != red.run.passed() {
                let mut stop = self.flaky(&red.run, &again.run, count);
                if let Some((first, last)) = worker.zip(again.worker).filter(|(a, b)| a != b) {
                    let (green, red) = if again.run.passed() {
                        (last, first)
                    } else {
                        (first, last)
                    };
                    stop.reason = format!("{green} saw green, and {red} saw red: {}", stop.reason);
                }
                return Err(stop);
            }
            red.tests.push(again.digest.tests);
            if again.worker != worker {
                add_findings(&mut red.steps, again.steps);
            }
        }
        let vms = fresh_vms(runs);
        if !red.run.passed() {
            (heal.progress).end(&format!("red in {vms}: {}", red.run.explain()));
        } else if heal.request.needs_a_test() {
            (heal.progress).end(&format!("green in {vms}, so a regression test is needed"));
        } else {
            heal.progress.end("the check passed");
            let should_be_red = heal.request.ci.is_some() || heal.request.remedy.chain().is_some();
            if should_be_red && self.has_older_downloads() {
                let reason = "the job passes with the downloads that were recorded ahead";
                return Err(Stop::new(Outcome::Environment, reason));
            }
            heal.try_the_merge().await?;
            // A given patch is still tested, since its caller may apply it on a status of 0.
            if !matches!(heal.request.remedy, Remedy::Patch(_)) || heal.request.ci.is_some() {
                return Err(self.nothing_to_heal(&red.steps, runs));
            }
        }
        Ok(red)
    }

    async fn reproduce_once(&self, is_first: bool) -> Step<Measured> {
        let input = &self.heal.input;
        let mut job = self.measure_job(Role::Reproduce);
        job.task.list_created = is_first.then(|| input.attachments.prefixes());
        match self.measure(&job, Subject::Base, &input.base_tree).await {
            // The guest could not catch up, which a layer of this commit's own may mend.
            Err(JobError::Start(Error::Declined(why))) => Err(Stop::new(Outcome::Environment, why)),
            measured => Ok(measured?),
        }
    }

    /// Requires a run on the base to be green, or the code's fault. `was_red` says that the first
    /// run was the code's fault.
    async fn judge(&self, measured: &Measured, was_red: bool) -> Step<()> {
        let heal = self.heal;
        if let Some(why) = self.not_the_code(measured, was_red).await? {
            heal.progress.end(&measured.run.describe());
            return Err(Stop::new(Outcome::Environment, why));
        }
        if !measured.run.passed() && !was_red && !heal.is_nested {
            let digest = &measured.digest;
            (heal.state.ledger).name_failure(heal.id, digest.class.name(), &digest.fingerprint)?;
        }
        Ok(())
    }

    /// `last` is the run numbered `count`, and the first to differ from `first`.
    fn flaky(&self, first: &Run, last: &Run, count: u32) -> Stop {
        let (failure, passes) = if last.passed() {
            (first, 1)
        } else {
            (last, count - 1)
        };
        let mixed = format!("the check passed in {passes} of {}", fresh_vms(count));
        self.heal.progress.end(&mixed);
        let reason = format!("on the base, {mixed}; otherwise {}", failure.explain());
        Stop::new(Outcome::Flaky, reason)
    }

    /// Why no change to the code would mend a run, or would mend what CI saw. `was_red` says that
    /// an earlier run has been found to be the code's fault.
    async fn not_the_code(&self, measured: &Measured, was_red: bool) -> Step<Option<String>> {
        if let Some(fault) = self.fault_of_the_guest(measured) {
            return Ok(Some(fault));
        }
        let Measured { run, digest, .. } = measured;
        match run.reproduction() {
            Reproduction::Green => return Ok(None),
            Reproduction::Red => {}
            Reproduction::Environment => {
                if !run.could_not_start_a_command()
                    || !(was_red || self.is_the_codes_fault(run).await?)
                {
                    return Ok(Some(run.explain()));
                }
            }
        }
        if let Some(cause) = digest.environment_cause() {
            return Ok(Some(format!("{}: {cause}", run.describe())));
        }
        if self.may_hide_part_of_cis_failure(digest) {
            let why =
                "with the downloads that were recorded ahead, it may not be all of CI's failure";
            return Ok(Some(format!("{}; {why}", run.explain())));
        }
        // A hang shows in no line of its output.
        let ci = self.heal.request.ci.as_ref().filter(|_| !run.timed_out());
        let differs = ci.is_some_and(|ci| !ci.could_be_same_failure(digest));
        Ok(differs.then(|| format!("{}, which shares nothing with CI's failure", run.explain())))
    }

    fn nothing_to_heal(&self, steps: &Report, runs: u32) -> Stop {
        let heal = self.heal;
        let base = healhost_git::command::short(&heal.input.incident.base);
        let vms = fresh_vms(runs);
        let gaps = String::from_iter(
            gaps(steps, self.why_set_aside())
                .iter()
                .map(|gap| format!("; {gap}")),
        );
        let is_inherited = heal.request.watched.iter().any(|it| it.is_inherited);
        if heal.request.ci.is_some() && !is_inherited {
            let reason = format!("CI saw the check fail on {base}, but it passed in {vms}{gaps}");
            return Stop::new(Outcome::Flaky, reason);
        }
        let consequence = match heal.input.proposal {
            None => "there is nothing to heal",
            Some(_) => "the patch was neither judged nor tested",
        };
        let reason = format!("the check passes on {base}, so {consequence}{gaps}");
        Stop::new(Outcome::AlreadyGreen, reason)
    }
}
