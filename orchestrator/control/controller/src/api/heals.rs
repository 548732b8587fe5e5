//! The calls that read heals from the ledger.

use super::{Controller, Page, Paged};
use crate::stats::{Stats, TestHistory};
use healhost_base::{Context, Error, Result};
use healhost_domain::Outcome;
use healhost_ledger::Record;
use healhost_ledger::db::history::is_called;
use healhost_ledger::db::search::{HealSearch, HealSummary};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_HEALS_PER_PAGE: u32 = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HealFilter {
    /// The name of a watched repository.
    pub repo: Option<String>,
    pub outcome: Option<Outcome>,
    /// The start of a heal's id or of its commit's, or else words in its check or its reason.
    pub text: Option<String>,
}

impl Controller<'_> {
    pub(super) async fn heals(&self, mut page: Page) -> Result<Paged<Record>> {
        page.limit = page.limit.min(MAX_HEALS_PER_PAGE);
        self.read(|state| {
            let records = (state.ledger).heals(page.after.as_deref(), page.lookahead())?;
            Ok(page.fill(records, |record| record.id.clone()))
        })
    }

    pub(super) async fn heal(&self, id: String) -> Result<Record> {
        self.state_with(&id)?.ledger.record(&id)
    }

    pub(super) async fn find_heals(
        &self,
        filter: HealFilter,
        page: Page,
    ) -> Result<Paged<HealSummary>> {
        let visible = match &filter.repo {
            Some(name) => Some(self.visible_in([self.visible_repo(name)?])),
            None if self.caller.sees_host() => None,
            None => Some(self.visible_in(self.visible_repos())),
        };
        // A page after a hidden heal would tell that it exists.
        let before = page.after.map(|id| self.visible_heal(&id).map(|it| it.id));
        let before = before.transpose()?;
        self.read(|state| {
            let (mut items, next) = state.ledger.search_heals(&HealSearch {
                visible: visible.as_ref(),
                outcome: filter.outcome,
                text: filter.text.as_deref().map(str::trim),
                before: before.as_deref(),
                limit: page.limit,
            })?;
            for heal in &mut items {
                if let Some(repo) = self.watched_at(&heal.repo) {
                    heal.repo.clone_from(&repo.name);
                    self.redact_heal(heal, &repo.name);
                }
            }
            Ok(Paged { items, next })
        })
    }

    pub(super) async fn patch(&self, id: String) -> Result<String> {
        let none = Error::InvalidInput(format!("heal {id} has no verified patch"));
        let file = self.heal(id).await?.patch.ok_or(none)?;
        let patch = std::fs::read(file).context("read the patch")?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    pub(super) async fn stats(&self, since: Option<i64>, repo: Option<String>) -> Result<Stats> {
        let since = since.map(Timestamp::from_millisecond).transpose();
        let since = since.context("read the start of the period")?;
        let is_wanted = |address: &str| repo.as_ref().is_none_or(|name| is_called(address, name));
        let histories = self.read(|state| state.ledger.histories(since, is_wanted))?;
        Ok(Stats {
            tests: self.read(|state| TestHistory::all(&state.ledger, since, is_wanted))?,
            ..Stats::of(&histories)
        })
    }
}
