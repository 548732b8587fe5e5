//! The commands by which a person steers unattended healing.

use super::{Program, report};
use clap::Subcommand;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Config;
use healhost_controller::watch::Watcher;
use healhost_domain::watch::{Incident, Offer, OfferState, RepoState, TriageReport};
use healhost_ledger::StateDir;
use healhost_pipeline::heal::read_patch;
use serde::{Deserialize, Serialize};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum OfferCommand {
    /// List the patches that await approval, and what became of the others
    Offers,
    /// Print today's report of what was not healed
    Triage,
    /// Publish a heal's patch, or a triage report, as a draft pull request
    Approve {
        /// A heal's id, or the start of it
        id: String,
        /// Refuse unless this is the SHA-256 of the patch
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Refuse a heal's patch. The same change is never offered again
    Decline {
        /// A heal's id, or the start of it
        id: String,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Reopen an incident that ended in an error
    Reset {
        /// The id of the incident or of its heal, or the start of it
        id: String,
    },
    /// Stop starting heals and publishing. A running heal goes on
    Pause {
        /// [default: every repository]
        repo: Option<String>,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Lift a pause, and close the breaker
    Resume {
        /// [default: the pause of every repository]
        repo: Option<String>,
    },
}

/// An offer as the commands print it. Scripts depend on these field names.
#[derive(Serialize)]
struct Shown<'a> {
    id: &'a str,
    repo: &'a str,
    state: &'static str,
    reason: &'a str,
    check: &'a str,
    base_branch: &'a str,
    base: &'a str,
    tree: &'a str,
    verified: bool,
    /// Its fixer wrote the test that measures it.
    experimental: bool,
    patch: String,
    patch_sha256: &'a str,
    decided_by: Option<&'a str>,
    branch: &'a str,
    commit: Option<&'a str>,
    pull: Option<&'a str>,
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) async fn offer(&self, command: OfferCommand) -> Result<u8> {
        match command {
            OfferCommand::Offers => self.offers()?,
            OfferCommand::Triage => self.triage()?,
            OfferCommand::Approve {
                id,
                sha256: None,
                reason,
            } if id.starts_with(TriageReport::PREFIX) => {
                return self.decide_triage(&id, true, reason.as_deref()).await;
            }
            OfferCommand::Decline { id, reason } if id.starts_with(TriageReport::PREFIX) => {
                return self.decide_triage(&id, false, reason.as_deref()).await;
            }
            OfferCommand::Approve { id, sha256, reason } => {
                return self
                    .approve(&id, sha256.as_deref(), reason.as_deref())
                    .await;
            }
            OfferCommand::Decline { id, reason } => {
                let state = self.holding(&id)?;
                let (repo, offer) = find_offer(&state, &id)?;
                (state.ledger).amend(&repo, |repo_state, _| {
                    repo_state.decide(&offer.id, false, &self.caller, reason.as_deref())
                })?;
                self.print_offer(&state, &offer.id)?;
            }
            OfferCommand::Reset { id } => self.reset(&id)?,
            OfferCommand::Pause { repo, reason } => {
                let reason = reason.map(|words| format!(": {}", one_line(&words, 200)));
                let clause = format!("paused by {}{}", self.caller, reason.unwrap_or_default());
                self.switch(repo.as_deref(), true, &clause)?;
            }
            OfferCommand::Resume { repo } => {
                self.switch(
                    repo.as_deref(),
                    false,
                    &format!("resumed by {}", self.caller),
                )?;
            }
        }
        Ok(0)
    }

    fn offers(&self) -> Result<()> {
        let state = StateDir::open_existing(&self.root)?;
        let repo_states = state
            .as_ref()
            .map_or(Ok(Vec::new()), |state| state.ledger.repo_states())?;
        let all = repo_states.iter().flat_map(|repo_state| {
            repo_state
                .offers
                .iter()
                .map(move |offer| (repo_state, offer))
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(_, offer)| std::cmp::Reverse(offer.changed_at));
        let shown: Vec<_> = all
            .iter()
            .map(|(repo_state, offer)| self.shown(repo_state, offer))
            .collect();
        let rows = shown.iter().map(|one| {
            [one.id, one.repo, one.base_branch, one.state, one.reason].map(str::to_owned)
        });
        self.print(
            &shown,
            report::table(["ID", "REPO", "BASE", "STATE", "DETAIL"], rows),
        )?;
        // The list leaves out a repository whose book cannot be trusted.
        state.map_or(Ok(()), |state| state.ledger.check_records())
    }

    /// A second approval changes nothing, and only tries again to publish.
    async fn approve(&self, id: &str, digest: Option<&str>, reason: Option<&str>) -> Result<u8> {
        self.require_rights()?;
        let state = self.holding(id)?;
        let (name, offer) = find_offer(&state, id)?;
        let watcher = Watcher::new(&self.config, &state, self.progress)?;
        let repo = watcher.watched_named(&name)?;
        if digest.is_some_and(|digest| !digest.eq_ignore_ascii_case(&offer.patch_sha256)) {
            let own = &offer.patch_sha256;
            return Err(Error::InvalidInput(format!(
                "the patch of heal {} has SHA-256 {own}",
                offer.id
            )));
        }
        if !is_under_way(offer.state) {
            read_patch(&self.root, &offer.patch, &offer.patch_sha256)?;
            (state.ledger).amend(&name, |repo_state, _| {
                repo_state.decide(&offer.id, true, &self.caller, reason)
            })?;
        }
        watcher.guard(watcher.publish_now(repo, &offer.id)).await?;
        Ok((!is_under_way(self.print_offer(&state, &offer.id)?)).into())
    }

    fn reset(&self, id: &str) -> Result<()> {
        let state = self.holding(id)?;
        let is_it = |case: &Incident| {
            case.id.starts_with(id) || case.starts.iter().any(|start| start.heal.starts_with(id))
        };
        let (repo, case) = find(
            &state,
            id,
            "incident",
            |repo_state| &repo_state.incidents,
            is_it,
        )?;
        state.ledger.amend(&repo, |repo_state, _| {
            repo_state.reset(&case.id, &self.caller)
        })?;
        let result = serde_json::json!({"incident": case.id, "repo": repo});
        self.print(
            &result,
            one_line(&format!("{} waits for the next tick", case.describe()), 400) + "\n",
        )
    }

    fn switch(&self, repo: Option<&str>, is_paused: bool, clause: &str) -> Result<()> {
        let repo = repo
            .map(|name| configured(&self.config, name))
            .transpose()?;
        let state = StateDir::open(&self.root)?;
        let pauses = state.ledger.set_pause(repo, is_paused, clause)?;
        for repo_state in state.ledger.repo_states()? {
            if !is_paused && repo.is_none_or(|repo| repo == repo_state.repo) {
                state.ledger.amend(&repo_state.repo, |repo_state, _| {
                    repo_state.resume();
                    Ok(())
                })?;
            }
        }
        let lines = pauses.iter().map(|(repo, clause)| match &**repo {
            "" => format!("every repository is {clause}\n"),
            repo => format!("{repo} is {clause}\n"),
        });
        let text = Some(lines.collect::<String>()).filter(|text| !text.is_empty());
        let result = serde_json::json!({"pauses": pauses});
        self.print(&result, text.unwrap_or("no pause is recorded\n".to_owned()))
    }

    fn print_offer(&self, state: &StateDir, id: &str) -> Result<OfferState> {
        let (repo, offer) = find_offer(state, id)?;
        let (repo_state, _) = state.ledger.repo_state(&repo)?;
        let text = format!(
            "{}: {}\n",
            offer.state.name(),
            one_line(&offer.reason, 1000)
        );
        self.print(&self.shown(&repo_state, &offer), text)
            .and(Ok(offer.state))
    }

    fn shown<'a>(&self, repo_state: &'a RepoState, offer: &'a Offer) -> Shown<'a> {
        let first = offer.follows.as_ref().and_then(|id| repo_state.offer(id));
        let story = &offer.details;
        Shown {
            id: &offer.id,
            repo: &repo_state.repo,
            state: offer.state.name(),
            reason: &offer.reason,
            check: &story.check,
            base_branch: &story.base_branch,
            base: &story.base,
            tree: &story.tree,
            verified: story.unverified.is_none(),
            experimental: story.is_self_measured,
            patch: match &*offer.patch {
                // One that was adopted after a restore has none.
                "" => String::new(),
                file => self.root.join(file).to_string_lossy().into_owned(),
            },
            patch_sha256: &offer.patch_sha256,
            decided_by: offer.decided_by.as_deref(),
            branch: &offer.head_branch,
            commit: offer.commit_id(),
            pull: first.unwrap_or(offer).pull.as_ref().map(|(_, url)| &**url),
        }
    }
}

fn is_under_way(state: OfferState) -> bool {
    use OfferState::*;
    matches!(state, Approved | Pushed | Open | Added | Merged)
}

fn find_offer(state: &StateDir, id: &str) -> Result<(String, Offer)> {
    let is_it = |offer: &Offer| offer.id.starts_with(id);
    find(
        state,
        id,
        "patch on offer",
        |repo_state| &repo_state.offers,
        is_it,
    )
}

/// The one thing that the start of an id stands for, with its repository.
fn find<T: Clone>(
    state: &StateDir,
    id: &str,
    noun: &str,
    list: impl Fn(&RepoState) -> &Vec<T>,
    is_it: impl Fn(&T) -> bool,
) -> Result<(String, T)> {
    let mut found = Vec::new();
    for repo_state in state.ledger.repo_states()? {
        let own = list(&repo_state)
            .iter()
            .filter(|one| !id.is_empty() && is_it(one));
        found.extend(own.map(|one| (repo_state.repo.clone(), one.clone())));
    }
    if found.is_empty() {
        state.ledger.check_records()?;
    }
    match (found.pop(), found.len()) {
        (Some(only), 0) => Ok(only),
        (Some(_), _) => Err(Error::InvalidInput(format!(
            "several ids start with {id:?}; give more"
        ))),
        (None, _) => Err(Error::InvalidInput(format!(
            "there is no {noun} with the id {id:?}; only heals that `tick` or `serve` made have one, \
             and `healhost offers` and `healhost plan` list them"
        ))),
    }
}

fn configured<'a>(config: &'a Config, name: &str) -> Result<&'a str> {
    let repo = config
        .repos
        .iter()
        .find(|repo| repo.name.eq_ignore_ascii_case(name));
    let unknown = || Error::InvalidInput(format!("the configuration has no repo {name:?}"));
    repo.map(|repo| &*repo.name).ok_or_else(unknown)
}
