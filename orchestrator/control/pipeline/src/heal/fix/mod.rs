//! Fix: a fixer edits the checkout, in a VM of its own. Nothing that it says is believed.

pub mod chain;
mod dependencies;
mod foundation;
mod launch;
mod red_part;
mod result;
mod revert;
mod tools;

pub use red_part::RedPart;
pub use revert::{PROBES_EVENT, Probes};

use super::gate::DependencyFiles;
use super::job::{Fix, FixerRun, JobError, Role};
use super::{Heal, Prepared, Red, Remedy, Step, Stop};
use crate::fixer::{Chain, Fixer, FixerKind};
use healhost_base::Result;
use healhost_base::text::one_line;
use healhost_domain::fixer_input::{AttemptFeedback, FixerResult};
use healhost_domain::pull_request::Culprit;
use healhost_domain::{Outcome, State};
use healhost_git::command::short;
use healhost_git::patch_file::Proposal;
use healhost_ledger::db::Payload;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeSet;

/// Edits for the gate, and where they came from.
pub struct Proposed {
    pub proposal: Proposal,
    pub origin: Origin,
    /// Why the model stopped answering, if it did.
    pub model_failure: Option<String>,
    /// It mends the base by itself, so the work of earlier fixers is left out.
    pub stands_alone: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The last one that worked on it. Absent for a given patch.
    pub fixer: Option<String>,
    pub is_formatter: bool,
    /// A clause on what was done. It can be the fixer's own claim.
    pub summary: String,
    pub claim: Option<FixerResult>,
    pub culprit: Option<Culprit>,
    /// All of it comes from tools that were seen to be red, so luck does not explain a green run.
    pub is_a_tools_own_fix: bool,
    /// No model and no command wrote any of it.
    pub is_all_rule_based: bool,
    /// The manifests and lockfiles that a mechanical fixer wrote.
    pub dependency_files: DependencyFiles,
    /// Those change what is installed, and are not only reformatted.
    pub moves_dependencies: bool,
    /// Why the host wants a person to see such work.
    pub doubts: Vec<String>,
    /// The workers that it was made on, in a fleet.
    pub workers: BTreeSet<String>,
}

/// One run of one fixer.
struct Attempt<'a> {
    heal: &'a Heal<'a>,
    chain: &'a Chain,
    fixer: &'a Fixer,
    red: &'a Red<'a>,
    /// What `revert` keeps from one try to the next.
    revert: RefCell<revert::Tries>,
}

impl Heal<'_> {
    /// The patch that `verify` was given, as if a fixer had made it.
    pub fn given_patch(&self, red: &Red) -> Proposed {
        let proposal = self.input.proposal.clone().unwrap_or(Ok(Vec::new()));
        let paths = proposal.iter().flatten().map(|edit| &edit.path);
        let left_out = paths.filter(|path| red.leftovers.is_excluded(path));
        let left_out: Vec<_> = left_out.map(|path| String::from_utf8_lossy(path)).collect();
        let proven = self.request.remedy.replay().map(|replay| &replay.proven);
        let applied = proven.map_or("applied the given patch".to_owned(), |proven| {
            format!("replayed the patch of {}", proven.heal)
        });
        let summary = match one_line(&left_out.join(", "), 300) {
            names if names.is_empty() => applied,
            names => format!("{applied} without its leftovers ({names})"),
        };
        let origin = Origin {
            summary,
            is_formatter: proven.is_some_and(|proven| proven.formatter),
            dependency_files: (proven.map(|it| it.dependency_files.clone())).unwrap_or_default(),
            ..Origin::default()
        };
        let origin = match &self.request.remedy {
            Remedy::Carried(carried) => carried.origin.clone(),
            _ => origin,
        };
        Proposed {
            proposal,
            origin,
            model_failure: None,
            stands_alone: false,
        }
    }
}

impl Attempt<'_> {
    /// Ends `skipped`, with no VM, if the failure is not of the fixer's kind. `findings` are what
    /// the fixers have learned of the cause, and this one may add to them.
    async fn fix(
        &self,
        earlier: Option<&AttemptFeedback>,
        findings: &mut Vec<String>,
    ) -> Step<Proposed> {
        let heal = self.heal;
        let name = self.fixer.name();
        let not_for_it = |why: &str| {
            Stop::new(
                Outcome::Skipped,
                format!("the fixer {name} is skipped, since {why}"),
            )
        };
        let mut proposed = if matches!(self.fixer.kind, FixerKind::Dependencies) {
            let leads = self.leads(findings).await?;
            let leads = leads.ok_or_else(|| not_for_it("nothing points to a dependency"))?;
            self.begin().await?;
            (self.follow(leads, findings).await).map_err(Stop::of_one_attempt)
        } else if let FixerKind::Revert { max_commits } = self.fixer.kind {
            self.begin().await?;
            self.work(self.revert(max_commits), findings).await
        } else {
            let task = self.task(earlier, findings).await?;
            let task = task.ok_or_else(|| not_for_it("no tool that it knows fails in this way"))?;
            self.begin().await?;
            self.work(self.run_in(self.red.prepared, task), findings)
                .await
        };
        match &mut proposed {
            Ok(proposed) => {
                heal.progress.end(&proposed.origin.summary);
                self.complete(proposed)?;
            }
            Err(_) => (heal.progress).end(&format!("nothing came of the fixer {name}")),
        }
        proposed
    }

    async fn begin(&self) -> Step<()> {
        self.red.confirm(self.heal.request.runs).await?;
        let fixer = self.fixer.name().to_owned();
        let activity = format!("running the fixer {fixer}");
        if self.heal.is_nested {
            self.heal.progress.begin(State::Fix.name(), &activity);
        }
        (self.heal).enter_with(State::Fix, &activity, &Payload::FixerStarted { fixer })
    }

    async fn work(
        &self,
        run: impl Future<Output = Step<FixerRun>>,
        findings: &mut Vec<String>,
    ) -> Step<Proposed> {
        let result = Box::pin(run).await?;
        // The reason has the culprit in any case, so only a later fixer needs it as a finding.
        let is_last = (self.chain.fixers.last()).is_some_and(|it| std::ptr::eq(it, self.fixer));
        let json = result.result.as_ref().filter(|_| !is_last);
        let claim = json.and_then(|json| self.read_claim(json));
        let proposed = self.read_fix(result).await;
        if let (Err(_), Some(Culprit { commit, subject })) =
            (&proposed, self.culprit(claim.as_ref()).await?)
        {
            findings.push(format!(
                "the check turned red in {} {subject:?}",
                short(&commit)
            ));
        }
        proposed
    }

    async fn run_in(&self, prepared: &Prepared<'_>, task: Fix) -> Step<FixerRun> {
        let heal = self.heal;
        // The VMs for the green runs and the sabotage are restored while the fixer works.
        prepared.expect(1 + prepared.runs()? + 1);
        let mut job = prepared.job(Role::Fix, task);
        if let Some(foundation) = &self.red.foundation {
            job.checkout = Some(prepared.checkout_of(&foundation.candidate).await?);
        }
        let mut output = launch::narrator(heal.progress, self.fixer);
        match (prepared
            .runner
            .fix(&job, heal.request, &heal.input, &mut output))
        .await
        {
            Err(JobError::Checkout(run)) => Err(no_fix(self.red, &run.explain())),
            result => Ok(result?),
        }
    }

    /// Adds what the host knows of a fixer's work, and the work that it was built on.
    fn complete(&self, proposed: &mut Proposed) -> Result<()> {
        let foundation = self
            .red
            .foundation
            .as_ref()
            .filter(|_| !proposed.stands_alone);
        let Proposed {
            proposal, origin, ..
        } = proposed;
        if let (Ok(edits), true) = (proposal, self.fixer.is_mechanical()) {
            // `dependencies` works on the base, and no file of the foundation's becomes its own.
            let earlier = foundation
                .and_then(|it| it.proposed().proposal.ok())
                .unwrap_or_default();
            edits.retain(|edit| !earlier.contains(edit));
            if !self.may_have_run_a_models_code() {
                self.heal.claim_dependency_files(edits, origin, self.red)?;
            }
            let paths: Vec<_> = edits.iter().map(|edit| edit.path.clone()).collect();
            edits.extend(earlier.into_iter().filter(|it| !paths.contains(&it.path)));
        }
        if self.chain.dependencies.needs_human && origin.moves_dependencies {
            let why = "the patch changes dependencies (`dependencies.needs_human`)";
            origin.doubts.push(why.to_owned());
        }
        if let Some(foundation) = foundation {
            origin.build_on(&foundation.origin);
        }
        if let Some(fleet) = self.red.prepared.runner.on_workers() {
            origin.workers.extend(fleet.witnesses()?.fixers);
        }
        Ok(())
    }

    /// Such code could have written a lockfile of its own choosing in this fixer's VM.
    fn may_have_run_a_models_code(&self) -> bool {
        let foundation = self.red.foundation.as_ref();
        let in_the_vm = foundation.filter(|_| self.online_recording().is_none());
        !self.heal.request.may_download()
            || in_the_vm.is_some_and(|it| !it.origin.is_all_rule_based)
    }
}

/// If the check hung on the base, that comes first in the reason, as the likelier cause.
fn no_fix(red: &Red, why: &str) -> Stop {
    if red.run.timed_out() {
        return Stop::new(Outcome::NoFix, format!("{}; {why}", red.run.describe()));
    }
    Stop::new(Outcome::NoFix, why)
}
