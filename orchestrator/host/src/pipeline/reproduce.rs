//! Reproduce: the check must be red on the base, in a fresh VM that can reach nothing.

use super::collect::LONGEST_LISTING;
use super::workspace::Role;
use super::{Heal, Prepared, Step, Stop};
use crate::git;
use healhost_core::gate::Leftovers;
use healhost_core::verdict::{Reproduction, Run};
use healhost_core::{Outcome, State};
use healhost_sandbox::Error;

/// A failure that was seen, and what running the check leaves behind.
pub struct Red {
    pub vm: String,
    pub run: Run,
    pub leftovers: Leftovers,
}

impl Heal<'_> {
    pub(super) async fn reproduce(&self, prepared: &Prepared) -> Step<Red> {
        self.enter(State::Reproduce, "running the check on the base")?;
        let mut workspace = match self.restore(prepared, Role::Reproduce).await {
            // The guest could not catch up, which a layer of this commit's own may mend.
            Err(Error::Declined(why)) => return Err(Stop::new(Outcome::Environment, why)),
            restored => restored?,
        };
        let run = workspace.measure().await?;
        self.keep_pictures(&mut workspace).await?;
        let ending = match run.reproduction() {
            Reproduction::Red => None,
            Reproduction::Environment => Some(Stop::new(Outcome::Environment, run.explain())),
            Reproduction::Green => {
                let base = git::short(&self.input.incident.base);
                let reason = match self.input.proposal {
                    None => format!("the check passes on {base}, so there is nothing to heal"),
                    Some(_) => format!(
                        "the check passes on {base}, so the patch was neither judged nor tested"
                    ),
                };
                Some(Stop::new(Outcome::AlreadyGreen, reason))
            }
        };
        if let Some(stop) = ending {
            workspace.close()?;
            self.progress.end(&run.describe());
            return Err(stop);
        }

        let untracked = "git ls-files -z --others --directory";
        let (listed, created) = workspace.capture(untracked, LONGEST_LISTING).await?;
        let strays = match listed.passed() {
            true => self.strays(&mut workspace, true).await?,
            false => Err(listed),
        };
        workspace.close()?;
        let strays = strays.map_err(|run| {
            let reason = format!("the check left its checkout unreadable: {}", run.explain());
            Stop::new(Outcome::Environment, reason)
        })?;
        let created = git::fields(&created).map(<[u8]>::to_vec);
        let created: Vec<_> = created.chain(strays.into_iter().map(|s| s.path)).collect();
        let policy = &self.request.policy;
        let leftovers = self
            .input
            .tree
            .consult(|base| Leftovers::new(policy, base, &created))?;
        self.progress.end(&format!("red: {}", run.explain()));
        let vm = workspace.vm.id().to_owned();
        Ok(Red { vm, run, leftovers })
    }
}
