//! `healhost triage`, and a person's answer on a triage report's pull request.

use super::Program;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_controller::inbox::{Inbox, day_of};
use healhost_controller::triage::{Posted, Triage};
use healhost_controller::watch::Watcher;
use healhost_domain::watch::OfferState::{Approved, Open, Pushed};
use healhost_ledger::StateDir;

impl Program<'_> {
    pub(super) fn triage(&self) -> Result<()> {
        let now = jiff::Timestamp::now().as_second();
        let triage = match StateDir::open_existing(&self.root)? {
            Some(state) => {
                let inbox = Inbox::exists(&self.root).then(|| Inbox::open(&self.root));
                Triage::gather(&self.config, &state, inbox.transpose()?.as_ref(), now)?
            }
            None => Triage {
                day: day_of(now),
                ..Triage::default()
            },
        };
        let pulls: String = triage
            .pulls
            .iter()
            .map(|posted| format!("\n{}", line(posted)))
            .collect();
        self.print(&triage, triage.markdown() + &pulls)
    }

    /// Returns the exit status.
    pub(super) async fn decide_triage(
        &self,
        id: &str,
        is_approved: bool,
        note: Option<&str>,
    ) -> Result<u8> {
        self.require_rights()?;
        let (state, day) = (
            self.holding(id)?,
            day_of(jiff::Timestamp::now().as_second()),
        );
        let mut repo_states = state.ledger.repo_states()?.into_iter();
        let found = repo_states.find_map(|repo_state| {
            let bulletin = repo_state
                .triage_report(&day)
                .filter(|bulletin| bulletin.id == id)?;
            Some((repo_state.repo.clone(), bulletin.state))
        });
        let none = || {
            Error::InvalidInput(format!(
                "today has no triage report {id:?}; see `healhost triage`"
            ))
        };
        let (repo, before) = found.ok_or_else(none)?;
        if !is_approved || !matches!(before, Approved | Pushed | Open) {
            (state.ledger).amend(&repo, |repo_state, _| {
                repo_state.decide_triage_report(&day, is_approved, &self.caller, note)
            })?;
        }
        if is_approved {
            let watcher = Watcher::new(&self.config, &state, self.progress)?;
            let mut faults = watcher.guard(watcher.triage()).await?.into_iter();
            (faults.find(|(its, _)| its.name == repo)).map_or(Ok(()), |(_, fault)| Err(fault))?;
        }
        let posted = Posted::of(&state.ledger.repo_state(&repo)?.0, &day).ok_or_else(none)?;
        self.print(&posted, line(&posted))?;
        Ok((posted.state == "failed").into())
    }
}

fn line(posted: &Posted) -> String {
    let Posted {
        repo,
        state,
        reason,
        ..
    } = posted;
    one_line(&format!("{repo}: {state}: {reason}"), 1000) + "\n"
}
