//! The calls that stop and restart unattended healing.

use super::Controller;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_ledger::StateDir;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pauses {
    /// Who paused each repository, and why. The empty name stands for all of them.
    pub pauses: BTreeMap<String, String>,
}

impl Controller<'_> {
    pub(super) async fn pause(
        &self,
        repo: Option<String>,
        reason: Option<String>,
    ) -> Result<Pauses> {
        let repo = repo.map(|name| self.configured_name(&name)).transpose()?;
        let reason = reason.map(|words| format!(": {}", one_line(&words, 200)));
        let clause = format!(
            "paused by {}{}",
            self.caller.person,
            reason.unwrap_or_default()
        );
        let pauses = (StateDir::open(self.root)?.ledger).set_pause(repo, true, &clause)?;
        Ok(Pauses { pauses })
    }

    /// Also closes the breaker.
    pub(super) async fn resume(&self, repo: Option<String>) -> Result<Pauses> {
        let repo = repo.map(|name| self.configured_name(&name)).transpose()?;
        let ledger = StateDir::open(self.root)?.ledger;
        let pauses =
            ledger.set_pause(repo, false, &format!("resumed by {}", self.caller.person))?;
        for state in ledger.repo_states()? {
            if repo.is_none_or(|name| name == state.repo) {
                ledger.amend(&state.repo, |state, _| {
                    state.resume();
                    Ok(())
                })?;
            }
        }
        Ok(Pauses { pauses })
    }

    /// The name as the configuration spells it.
    fn configured_name(&self, name: &str) -> Result<&str> {
        let mut names = self.config.repos.iter().map(|repo| &*repo.name);
        let unknown = || Error::InvalidInput(format!("the configuration has no repo {name:?}"));
        (names.find(|known| known.eq_ignore_ascii_case(name))).ok_or_else(unknown)
    }
}
