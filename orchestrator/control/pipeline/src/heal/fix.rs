//! Fix: a fixer edits the checkout, in a VM of its own. Nothing that it says is believed.

use super::collect::{SAVE_INDEX, collect};
use super::workspace::{Command, PLUMBING_SECS, Role, Workspace};
use super::{Heal, Prepared, Red, Remedy, Step, Stop, services};
use crate::fixer::{Chain, Fixer, FixerKind};
use healhost_base::text::one_line;
use healhost_base::{Context, Result, random_nonce};
use healhost_domain::fixer_input::{AttemptFeedback, Brief, Fence, FixerResult, Verdict};
use healhost_domain::health::Showing;
use healhost_domain::pull_request::Culprit;
use healhost_domain::verdict::{Purpose, Run};
use healhost_domain::{Outcome, State};
use healhost_git::Git;
use healhost_git::patch_file::Proposal;
use healhost_ledger::db::Payload;
use healhost_model_proxy::Trouble;
use serde::{Deserialize, Serialize};

/// Edits for the gate, and where they came from.
pub struct Fix {
    pub proposal: Proposal,
    pub origin: Origin,
    /// Why the model stopped answering, if it did.
    pub trouble: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Absent for a given patch.
    pub fixer: Option<String>,
    pub is_formatter: bool,
    /// A clause on what was done. It can be the fixer's own claim.
    pub summary: String,
    pub claim: Option<FixerResult>,
    pub culprit: Option<Culprit>,
}

impl Heal<'_> {
    pub(super) async fn fix(
        &self,
        chain: &Chain,
        fixer: &Fixer,
        prepared: &Prepared,
        red: &Red,
        earlier: Option<&AttemptFeedback>,
    ) -> Step<Fix> {
        let started = Payload::FixerStarted {
            fixer: fixer.name().to_owned(),
        };
        let activity = format!("running the fixer {}", fixer.name());
        self.enter_with(State::Fix, &activity, &started)?;
        let secrets = self.request.secrets();
        let brief = Brief {
            incident: &self.input.incident,
            run: &red.run,
            paths: self.input.tree.paths(),
            earlier,
            fence: Fence {
                nonce: random_nonce()?,
                secrets: &secrets,
            },
        };
        // The verify VM is restored while the fixer works.
        prepared.expect(2);
        let mut workspace = self.restore(prepared, Role::Fix).await?;
        workspace.open_mirror()?;
        self.restock(prepared);
        let fix = self.fix_in(&mut workspace, chain, fixer, red, &brief).await;
        workspace.close()?;
        match &fix {
            Ok(fix) => self.progress.end(&fix.origin.summary),
            Err(_) => self
                .progress
                .end(&format!("nothing came of the fixer {}", fixer.name())),
        }
        fix
    }

    /// The patch that `verify` was given, as if a fixer had made it.
    pub(super) fn given_patch(&self, red: &Red) -> Fix {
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
            ..Origin::default()
        };
        let origin = match &self.request.remedy {
            Remedy::Carried(carried) => carried.origin.clone(),
            _ => origin,
        };
        Fix {
            proposal,
            origin,
            trouble: None,
        }
    }

    async fn fix_in(
        &self,
        workspace: &mut Workspace<'_>,
        chain: &Chain,
        fixer: &Fixer,
        red: &Red,
        brief: &Brief<'_>,
    ) -> Step<Fix> {
        let mut ready = SAVE_INDEX.to_owned();
        // The revert fixer builds in each of its probes. A failed build is the fixer's to mend.
        let check = &self.request.check;
        if !check.build.is_empty() && (!fixer.is_revert() || !check.services.is_empty()) {
            workspace.build().await?;
            ready.insert_str(0, "git checkout --quiet --force\n");
        }
        // So is a service that the failed build keeps from starting.
        services::start(workspace, &check.services).await?;
        let ready = workspace
            .run(Command::shell(Purpose::Checkout, &ready, PLUMBING_SECS))
            .await?;
        if !ready.passed() {
            return Err(no_fix(red, &ready.explain()));
        }

        if let Some(model) = chain.model_for(fixer) {
            workspace.open_proxy(model)?;
        }
        if let Some(queries) = self
            .request
            .queries
            .as_ref()
            .filter(|_| fixer.can_write_tests())
        {
            workspace.open_context(queries)?;
        }
        let (run, claim) = self.launch(workspace, fixer, red, brief).await?;
        let trouble = workspace.close_proxy()?;
        let (ledger, showing) = (&self.state.ledger, showing(fixer, &run, trouble.as_ref()));
        let trouble = trouble.map(|trouble| trouble.to_string());
        let cause = trouble.clone().unwrap_or_else(|| run.describe());
        ledger.rate(
            &self.id,
            &chain.identity(fixer),
            showing,
            &cause,
            &chain.rules,
        )?;
        if let Some(claim) = claim.as_ref().filter(|_| !fixer.is_revert()) {
            let claim = serde_json::to_string(claim).context("encode the fixer's claim")?;
            ledger.note(&self.id, "claim", &claim)?;
        }

        let proposal = self
            .proposal(workspace, fixer, red, &run, claim.as_ref())
            .await;
        let proposal = match proposal {
            Ok(Ok(edits)) if edits.is_empty() && trouble.is_some() => {
                Err(no_fix(red, "the fixer changed nothing"))
            }
            proposal => proposal,
        };
        let proposal = proposal.map_err(|stop| stop.after(trouble.as_deref()))?;
        let name = fixer.name();
        let origin = Origin {
            fixer: Some(name.to_owned()),
            is_formatter: fixer.is_formatter(),
            summary: says(fixer, claim.as_ref()).unwrap_or_else(|| format!("ran the fixer {name}")),
            culprit: self.culprit(claim.as_ref()).await?,
            claim,
        };
        Ok(Fix {
            proposal,
            origin,
            trouble,
        })
    }

    /// The commit that a claim names, with the subject that the mirror has for it.
    async fn culprit(&self, claim: Option<&FixerResult>) -> Result<Option<Culprit>> {
        let Some(commit) = claim.and_then(|claim| claim.culprit.clone()) else {
            return Ok(None);
        };
        let log = Git::at(&self.input.mirror.path).args(["log", "-1", "--format=%s", &commit]);
        Ok(log.attempt(&[]).await?.ok().map(|subject| Culprit {
            subject: one_line(&String::from_utf8_lossy(&subject), 200),
            commit,
        }))
    }

    /// The changes in the tree. A claim can only explain why there are none.
    async fn proposal(
        &self,
        workspace: &mut Workspace<'_>,
        fixer: &Fixer,
        red: &Red,
        run: &Run,
        claim: Option<&FixerResult>,
    ) -> Step<Proposal> {
        let verdict = claim.and_then(|claim| claim.outcome);
        // Linters that mend what they can still exit 1, so only a limit discards the work.
        if run.exit.limit.is_some() {
            return Err(no_fix(red, &run.explain()));
        } else if fixer.is_revert() && verdict != Some(Verdict::Patched) {
            return Err(no_fix(
                red,
                &says(fixer, claim).unwrap_or_else(|| run.explain()),
            ));
        }
        let is_plain_success = run.passed() && claim.is_none() && !fixer.needs_model();
        let proposal = collect(self, workspace, red, is_plain_success).await?;
        if is_plain_success || !proposal.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(proposal);
        }
        let why = match says(fixer, claim) {
            Some(words) if verdict == Some(Verdict::Patched) => {
                format!("{words}, but changed nothing")
            }
            Some(words) => words,
            None if run.passed() => format!("the fixer {} changed nothing", fixer.name()),
            None => format!("{} and changed nothing", run.explain()),
        };
        Err(match verdict {
            Some(Verdict::NeedsHuman) => Stop::new(Outcome::NeedsHuman, why),
            _ => no_fix(red, &why),
        })
    }
}

/// A fixer's summary. Words that a model may have chosen are marked as the fixer's.
fn says(fixer: &Fixer, claim: Option<&FixerResult>) -> Option<String> {
    let summary = claim?.summary.as_ref()?;
    Some(match fixer.is_revert() {
        true => summary.clone(),
        false => format!("the fixer {} says \"{summary}\"", fixer.name()),
    })
}

fn showing(fixer: &Fixer, run: &Run, trouble: Option<&Trouble>) -> Showing {
    // By convention 1 means that there is more to mend, but an agent CLI uses it for its faults.
    let finds_more = run.exit.code == Some(1) && !matches!(fixer.kind, FixerKind::Preset(_));
    match trouble {
        Some(Trouble::Budget(_)) => Showing::Unknown,
        Some(&Trouble::RateLimited { retry_after_secs }) => {
            Showing::RateLimited { retry_after_secs }
        }
        None if run.passed() || finds_more && run.exit.limit.is_none() => Showing::Worked,
        Some(Trouble::Upstream(_)) | None => Showing::BrokeDown,
    }
}

/// A hang on the base is the likelier story than anything the fixer made of it, so it leads.
pub fn no_fix(red: &Red, why: &str) -> Stop {
    match red.run.timed_out() {
        true => Stop::new(Outcome::NoFix, format!("{}; {why}", red.run.describe())),
        false => Stop::new(Outcome::NoFix, why),
    }
}
