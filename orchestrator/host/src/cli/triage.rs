//! `healhost triage`, and a person's answer on a triage report's pull request.

use super::Program;
use crate::inbox::{Inbox, day_of};
use crate::state_dir::StateDir;
use crate::triage::{Posted, Triage};
use crate::watch::Watcher;
use healhost_core::text::one_line;
use healhost_core::watch::OfferState::{Approved, Open, Pushed};
use healhost_sandbox::{Error, Result};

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
        let mut dockets = state.ledger.dockets()?.into_iter();
        let found = dockets.find_map(|docket| {
            let bulletin = docket.bulletin(&day).filter(|bulletin| bulletin.id == id)?;
            Some((docket.repo.clone(), bulletin.state))
        });
        let none = || {
            Error::Unusable(format!(
                "today has no triage report {id:?}; see `healhost triage`"
            ))
        };
        let (repo, before) = found.ok_or_else(none)?;
        if !is_approved || !matches!(before, Approved | Pushed | Open) {
            (state.ledger).amend(&repo, |docket, _| {
                docket.decide_bulletin(&day, is_approved, &self.caller, note)
            })?;
        }
        if is_approved {
            let watcher = Watcher::new(&self.config, &state, self.progress)?;
            let mut faults = watcher.guard(watcher.triage()).await?.into_iter();
            (faults.find(|(its, _)| its.name == repo)).map_or(Ok(()), |(_, fault)| Err(fault))?;
        }
        let posted = Posted::of(&state.ledger.docket(&repo)?.0, &day).ok_or_else(none)?;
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
