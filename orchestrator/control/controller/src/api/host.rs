//! The calls about the whole host: its figures over time, and its audit trail.

use super::caller::Audience;
use super::{Caller, Controller, Page, Paged};
use healhost_base::{Error, Result};
use healhost_ledger::db::Trail;
use healhost_ledger::db::figures::{Day, Starts};
use healhost_ledger::db::search::AuditEvent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Trends {
    /// The latest 30 days on which heals ended, by their date in UTC.
    pub days: BTreeMap<String, Day>,
    /// Over the ledger's whole life, by VMM and then by `boot` or `restore`.
    pub vm_starts: BTreeMap<String, BTreeMap<String, Starts>>,
}

impl Controller<'_> {
    pub(super) async fn trends(&self) -> Result<Trends> {
        self.read(|state| {
            let tally = state.ledger.at_one_moment(|| state.ledger.tally())?;
            Ok(Trends {
                days: tally.days,
                vm_starts: tally.starts,
            })
        })
    }

    pub(super) async fn audit_events(
        &self,
        words: String,
        page: Page,
    ) -> Result<Paged<AuditEvent>> {
        let before = page.after.map(|seq| seq.parse()).transpose();
        let before = before.map_err(|_| Error::NotFound("there is no such event".to_owned()))?;
        self.read(|state| {
            let (items, next) = state.ledger.search_events(&words, before, page.limit)?;
            Ok(Paged { items, next })
        })
    }
}

/// Checks that `caller` can export the audit trail, and returns what writes it. An export is too
/// large to be a reply, so it reads the state directory `root` from the front end's own process.
pub fn audit_export<W: Write>(
    caller: &Caller,
    root: &Path,
) -> Result<impl FnOnce(W) -> Result<()> + use<W>> {
    caller.require(Audience::Host)?;
    Trail::find(root)?.ok_or_else(|| Error::NotFound("there is no audit trail yet".to_owned()))?;
    let root = root.to_owned();
    Ok(move |output| healhost_ledger::audit::export(&root, output))
}
