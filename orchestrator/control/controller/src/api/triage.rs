//! The calls that read the day's triage report, and decide on its pull request.

use super::Controller;
use crate::inbox::{Inbox, day_of};
use crate::triage::{Triage, TriagePull};
use crate::watch::Watcher;
use healhost_base::{Error, Result};
use healhost_domain::watch::OfferState::{Approved, Open, Pushed};
use healhost_ledger::StateDir;
use jiff::Timestamp;

impl Controller<'_> {
    pub(super) async fn triage(&self) -> Result<Triage> {
        let now = Timestamp::now().as_second();
        let Some(state) = StateDir::open_existing(self.root)? else {
            return Ok(Triage {
                day: day_of(now),
                ..Triage::default()
            });
        };
        let inbox = Inbox::exists(self.root).then(|| Inbox::open(self.root));
        Triage::gather(self.config, &state, inbox.transpose()?.as_ref(), now)
    }

    /// A second approval changes nothing, and only tries again to publish.
    pub(super) async fn decide_triage(
        &self,
        id: String,
        is_approved: bool,
        reason: Option<String>,
    ) -> Result<TriagePull> {
        self.config.service.require_rights(self.root)?;
        let state = self.state_with(&id)?;
        let day = day_of(Timestamp::now().as_second());
        let none = || {
            let why = format!("today has no triage report {id:?}; see `healhost triage`");
            Error::InvalidInput(why)
        };
        let found = state.ledger.repo_states()?.into_iter().find_map(|repo| {
            let report = repo.triage_report(&day).filter(|report| report.id == id)?;
            Some((repo.repo.clone(), report.state))
        });
        let (name, before) = found.ok_or_else(none)?;
        if !is_approved || !matches!(before, Approved | Pushed | Open) {
            state.ledger.amend(&name, |repo, _| {
                repo.decide_triage_report(
                    &day,
                    is_approved,
                    &self.caller.person.to_string(),
                    reason.as_deref(),
                )
            })?;
        }
        if is_approved {
            let watcher = Watcher::new(self.config, &state, self.progress)?;
            let mut errors = watcher.guard(watcher.triage()).await?.into_iter();
            if let Some((_, error)) = errors.find(|(repo, _)| repo.name == name) {
                return Err(error);
            }
        }
        TriagePull::of(&state.ledger.repo_state(&name)?.0, &day).ok_or_else(none)
    }
}
