//! Reproduce: the check must be red on the base, each time, and for CI's reason.
//!
//! A heal that needs a [regression test](super::regression) wants the opposite colour.

use super::collect::LONGEST_LISTING;
use super::measure::{Measured, Subject};
use super::workspace::{Role, Workspace};
use super::{Heal, Prepared, Step, Stop, fresh_vms};
use crate::git;
use healhost_core::gate::Leftovers;
use healhost_core::memory::Memory;
use healhost_core::results::Results;
use healhost_core::verdict::{Reproduction, Run};
use healhost_core::{Outcome, State};
use healhost_sandbox::Error;

/// What the check showed on the base, and what running it leaves behind. The runs are green only
/// if a regression test is to make them red.
#[derive(Clone)]
pub struct Red {
    /// The first of the runs.
    pub run: Run,
    /// The tests of each run.
    pub tests: Vec<Results>,
    pub leftovers: Leftovers,
    pub memory: Option<Memory>,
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
        let (mut red, mut greens, runs) = (None::<Red>, 0, self.request.runs);
        let wants_green = self.request.needs_a_test();
        // If the check is red, a fix or verify VM follows.
        prepared.expect(runs + 1);
        for done in 1..=runs {
            let mut workspace = match self.restore(prepared, Role::Reproduce).await {
                // The guest could not catch up, which a layer of this commit's own may mend.
                Err(Error::Declined(why)) => return Err(Stop::new(Outcome::Environment, why)),
                restored => restored?,
            };
            self.restock(prepared);
            let base = &self.input.base_tree;
            let measured = self.witness(&mut workspace, Subject::Base, base).await?;
            if let Some(why) = self.not_the_code(&measured) {
                self.progress.end(&measured.run.describe());
                return Err(Stop::new(Outcome::Environment, why));
            }
            let Measured { run, digest, .. } = measured;
            match &mut red {
                None if wants_green && !run.passed() => {
                    self.progress.end(&run.describe());
                    return Err(self.no_footing(&run.explain()));
                }
                Some(_) if wants_green && !run.passed() => {
                    self.progress.end(&run.describe());
                    let reason =
                        format!("on the base, the check passed, but then {}", run.explain());
                    return Err(Stop::new(Outcome::Flaky, reason));
                }
                _ if run.passed() && !wants_green => greens += 1,
                Some(red) => red.tests.push(digest.tests),
                None => {
                    let (class, ledger) = (digest.class.name(), &self.state.ledger);
                    ledger.name_failure(&self.id, class, &digest.fingerprint)?;
                    red = Some(Red {
                        run,
                        tests: vec![digest.tests],
                        leftovers: self.leftovers(&mut workspace).await?,
                        memory: None,
                    });
                }
            }
            workspace.close()?;
            if let Some(red) = red.as_ref().filter(|_| greens > 0) {
                let mixed = format!("the check passed in {greens} of {}", fresh_vms(done));
                self.progress.end(&mixed);
                let reason = format!("on the base, {mixed}; otherwise {}", red.run.explain());
                return Err(Stop::new(Outcome::Flaky, reason));
            }
        }
        let Some(red) = red else {
            self.progress.end("the check passed");
            self.try_the_merge().await?;
            return Err(self.nothing_to_heal());
        };
        let (vms, failure) = (fresh_vms(runs), red.run.explain());
        self.progress.end(&match wants_green {
            true => format!("green in {vms}, so a regression test is needed"),
            false => format!("red in {vms}: {failure}"),
        });
        Ok(red)
    }

    /// Why no change to the code would mend a run, or would mend what CI saw.
    fn not_the_code(&self, Measured { run, digest, .. }: &Measured) -> Option<String> {
        match run.reproduction() {
            Reproduction::Green => return None,
            Reproduction::Environment => return Some(run.explain()),
            Reproduction::Red => {}
        }
        if let Some(cause) = digest.environment_cause() {
            return Some(format!("{}: {cause}", run.describe()));
        }
        // A hang shows in no line of its output.
        let ci = self.request.ci.as_ref().filter(|_| !run.timed_out())?;
        (!ci.could_be_same_failure(digest))
            .then(|| format!("{}, which shares nothing with CI's failure", run.explain()))
    }

    fn nothing_to_heal(&self) -> Stop {
        let (base, vms) = (&self.input.incident.base, fresh_vms(self.request.runs));
        let base = git::short(base);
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

    async fn leftovers(&self, workspace: &mut Workspace<'_>) -> Step<Leftovers> {
        let untracked = "git ls-files -z --others --directory";
        let (listed, created) = workspace.capture(untracked, LONGEST_LISTING).await?;
        let strays = match listed.passed() {
            true => self.strays(workspace, true).await?,
            false => Err(listed),
        };
        let strays = strays.map_err(|run| {
            let reason = format!("the check left its checkout unreadable: {}", run.explain());
            Stop::new(Outcome::Environment, reason)
        })?;
        let created = git::fields(&created).map(<[u8]>::to_vec);
        let created: Vec<_> = created.chain(strays.into_iter().map(|s| s.path)).collect();
        let (policy, tree) = (&self.request.policy, &self.input.tree);
        Ok(tree.consult(|base| Leftovers::new(policy, base, &created))?)
    }
}
