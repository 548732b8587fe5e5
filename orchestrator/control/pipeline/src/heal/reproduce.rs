//! Reproduce: the check must be red on the base, each time, and for CI's reason.
//!
//! A heal that needs a [regression test](super::regression) wants the opposite colour.

use super::collect::MAX_LISTING;
use super::measure::{Measured, Subject};
use super::workspace::{Role, Workspace};
use super::{Heal, Prepared, Remedy, Step, Stop, fresh_vms};
use healhost_analysis::failure::Failure;
use healhost_base::Error;
use healhost_ci_logs::digest::Digest;
use healhost_ci_logs::results::Results;
use healhost_domain::memory::Memory;
use healhost_domain::verdict::{Reproduction, Run};
use healhost_domain::{Outcome, State};
use healhost_gate::Leftovers;
use std::cell::Cell;

/// What the check showed on the base, and what running it leaves behind. The runs are green only
/// if a regression test is to make them red, or if a given patch is to keep them green.
#[derive(Clone)]
pub struct Red {
    /// The first of the runs.
    pub run: Run,
    pub digest: Digest,
    /// The tests of each run.
    pub tests: Vec<Results>,
    pub leftovers: Leftovers,
    pub memory: Option<Memory>,
    /// How many runs there have been, since a suspicion of luck adds more.
    pub runs: Cell<u32>,
    /// How many patches have been run and not verified. Each was a chance to get lucky.
    pub failed_patches: Cell<u32>,
}

impl Red {
    pub fn failure(&self) -> Failure {
        Failure::new(&self.run.output, &self.digest)
    }
}

impl Heal<'_> {
    /// Ends a heal whose CI log shows a cause outside the code, before it costs a VM.
    pub(super) fn read_ci_log(&self) -> Step<()> {
        // A commit status has no log.
        let Some(ci) = self.request.ci.as_ref().filter(|ci| !ci.text.is_empty()) else {
            return Ok(());
        };
        let ledger = &self.state.ledger;
        ledger.name_failure(&self.id, ci.class.name(), &ci.fingerprint)?;
        ledger.note(&self.id, "ci", &ci.text)?;
        ci.environment_cause().map_or(Ok(()), |cause| {
            Err(Stop::new(Outcome::Environment, format!("in CI, {cause}")))
        })
    }

    pub(super) async fn reproduce(&self, prepared: &Prepared) -> Step<Red> {
        self.enter(State::Reproduce, "running the check on the base")?;
        let runs = self.request.runs;
        // If the check is red, a fix or verify VM follows.
        prepared.expect(runs + 1);
        let mut first = None::<Red>;
        for done in 1..=runs {
            let mut workspace = match self.restore(prepared, Role::Reproduce).await {
                // The guest could not catch up, which a layer of this commit's own may mend.
                Err(Error::Declined(why)) => return Err(Stop::new(Outcome::Environment, why)),
                restored => restored?,
            };
            self.restock(prepared);
            let base = &self.input.base_tree;
            let measured = self.witness(&mut workspace, Subject::Base, base).await?;
            let leftovers = match first {
                None => Some(self.leftovers(&mut workspace, &measured.run).await),
                Some(_) => None,
            };
            workspace.close()?;
            let was_red = first.as_ref().is_some_and(|first| !first.run.passed());
            if let Some(why) = self.not_the_code(prepared, &measured, was_red).await? {
                self.progress.end(&measured.run.describe());
                return Err(Stop::new(Outcome::Environment, why));
            }
            let Measured { run, digest, .. } = measured;
            if !run.passed() && !was_red {
                let (class, ledger) = (digest.class.name(), &self.state.ledger);
                ledger.name_failure(&self.id, class, &digest.fingerprint)?;
            }
            if let Some(first) = &mut first {
                if run.passed() != first.run.passed() {
                    return Err(self.flaky(&first.run, &run, done));
                }
                first.tests.push(digest.tests);
            } else if self.request.needs_a_test() && !run.passed() {
                self.progress.end(&run.describe());
                return Err(self.no_footing(&run.explain()));
            } else if let Some(leftovers) = leftovers {
                first = Some(Red {
                    run,
                    tests: vec![digest.tests.clone()],
                    digest,
                    leftovers: leftovers?,
                    memory: None,
                    runs: Cell::new(runs),
                    failed_patches: Cell::new(0),
                });
            }
        }
        let red = first.ok_or_else(|| Stop::new(Outcome::Error, "no run was asked for"))?;
        let vms = fresh_vms(runs);
        if !red.run.passed() {
            (self.progress).end(&format!("red in {vms}: {}", red.run.explain()));
        } else if self.request.needs_a_test() {
            (self.progress).end(&format!("green in {vms}, so a regression test is needed"));
        } else {
            self.progress.end("the check passed");
            self.try_the_merge().await?;
            // A given patch is still tested, since its caller may apply it on a status of 0.
            if !matches!(self.request.remedy, Remedy::Patch(_)) || self.request.ci.is_some() {
                return Err(self.nothing_to_heal());
            }
        }
        Ok(red)
    }

    /// The ending for `last`, the run numbered `count`, which is the first to differ from `first`.
    fn flaky(&self, first: &Run, last: &Run, count: u32) -> Stop {
        let (failure, passes) = if last.passed() {
            (first, 1)
        } else {
            (last, count - 1)
        };
        let mixed = format!("the check passed in {passes} of {}", fresh_vms(count));
        self.progress.end(&mixed);
        let reason = format!("on the base, {mixed}; otherwise {}", failure.explain());
        Stop::new(Outcome::Flaky, reason)
    }

    /// Why no change to the code would mend a run, or would mend what CI saw. `was_red` says that
    /// an earlier run has been found to be the code's fault.
    async fn not_the_code(
        &self,
        prepared: &Prepared,
        Measured { run, digest, .. }: &Measured,
        was_red: bool,
    ) -> Step<Option<String>> {
        match run.reproduction() {
            Reproduction::Green => return Ok(None),
            Reproduction::Red => {}
            Reproduction::Environment => {
                if !run.could_not_start_a_command()
                    || !(was_red || self.is_the_codes_fault(prepared, run).await?)
                {
                    return Ok(Some(run.explain()));
                }
            }
        }
        if let Some(cause) = digest.environment_cause() {
            return Ok(Some(format!("{}: {cause}", run.describe())));
        }
        // A hang shows in no line of its output.
        let ci = self.request.ci.as_ref().filter(|_| !run.timed_out());
        let differs = ci.is_some_and(|ci| !ci.could_be_same_failure(digest));
        Ok(differs.then(|| format!("{}, which shares nothing with CI's failure", run.explain())))
    }

    fn nothing_to_heal(&self) -> Stop {
        let (base, vms) = (&self.input.incident.base, fresh_vms(self.request.runs));
        let base = healhost_git::command::short(base);
        if self.request.ci.is_some() {
            let reason = format!("CI saw the check fail on {base}, but it passed in {vms}");
            return Stop::new(Outcome::Flaky, reason);
        }
        let consequence = match self.input.proposal {
            None => "there is nothing to heal",
            Some(_) => "the patch was neither judged nor tested",
        };
        let reason = format!("the check passes on {base}, so {consequence}");
        Stop::new(Outcome::AlreadyGreen, reason)
    }

    async fn leftovers(&self, workspace: &mut Workspace<'_>, red: &Run) -> Step<Leftovers> {
        let untracked = "git ls-files -z --others --directory";
        let (listed, created) = workspace.capture(untracked, MAX_LISTING).await?;
        let strays = match listed.passed() {
            true => self.strays(workspace, true).await?,
            false => Err(listed),
        };
        let strays = strays.map_err(|run| {
            let reason = format!("the check left its checkout unreadable: {}", run.explain());
            Stop::new(Outcome::Environment, reason)
        })?;
        let created = healhost_git::command::fields(&created).map(<[u8]>::to_vec);
        let created: Vec<_> = created.chain(strays.into_iter().map(|s| s.path)).collect();
        let (policy, tree) = (&self.request.policy, &self.input.tree);
        let (check, scripts) = (&self.request.check.run, &self.input.scripts);
        Ok(tree.consult(|base| {
            Leftovers::new(policy, base, &created).sparing(base, check, scripts, &red.output)
        })?)
    }
}
