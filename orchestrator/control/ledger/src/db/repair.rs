//! The way out of a rollback when there is no backup: sign what is left, and treat it as a restore.

use super::binding::{self, Bound, read_signed};
use super::books::{self, HOST};
use super::chain::{self, Chain};
use super::{Fallible, Ledger, Writer, decisions, host_event, spend, witness};
use crate::signing::Keyring;
use healhost_base::Result;
use healhost_domain::watch::OfferState;
use serde::Serialize;
use serde_json::Value;

/// What `audit repair` prints. Scripts depend on these field names.
#[derive(Debug, Default, Serialize)]
pub struct Repaired {
    /// The books that could not be trusted, with `fixers` for that table, and `ledger` if the whole
    /// file was an earlier copy.
    pub repaired: Vec<String>,
    /// What was spent on models is not known, so the host's ceilings count as used up.
    pub spend_unknown: bool,
}

const WHOLE_LEDGER: &str = "ledger";

impl Ledger {
    /// Changes nothing in a sound ledger. `spent_tokens` is what the ledger may have forgotten.
    pub fn repair(&self, caller: &str, spent_tokens: Option<u64>) -> Result<Repaired> {
        let mut result = Repaired::default();
        self.write(|writer| {
            let names = sign_what_is_left(writer)?;
            if names.is_empty() {
                return Ok(());
            }
            let detail = format!("{caller} accepted what was left of {}", names.join(", "));
            Chain::extend(writer, |chain| chain.append(host_event("repair", &detail)))?;
            let knew_spend = |name: &String| [WHOLE_LEDGER, spend::BOOK].contains(&name.as_str());
            let spent_tokens = spent_tokens.or((!names.iter().any(knew_spend)).then_some(0));
            let clause = format!("paused by {caller}, who repaired the ledger");
            books::record_restore(writer, &clause, spent_tokens)?;
            for repo in writer
                .books()?
                .names()?
                .iter()
                .filter(|it| it.contains('/'))
            {
                let declined = decisions::declined(writer, repo)?;
                books::change_docket(writer, repo, |repo_state, _| {
                    repo_state.doubt_approvals();
                    for id in &declined {
                        // It may be declined already, or newer than the book.
                        drop(repo_state.advance(id, OfferState::Declined, "as the trail says"));
                    }
                    Ok(())
                })??;
            }
            result = Repaired {
                repaired: names,
                spend_unknown: spent_tokens.is_none(),
            };
            Ok(())
        })?;
        Ok(result)
    }
}

/// Returns the names of what could not be trusted.
fn sign_what_is_left(writer: &Writer) -> Fallible<Vec<String>> {
    let keys = Keyring::of_host(writer.root)?;
    let mut repaired = Vec::new();
    if chain::current_tip(writer, &keys, 0)?.revision < witness::read(writer.root) {
        Chain::overtake_witness(writer)?;
        repaired.push(WHOLE_LEDGER.to_owned());
    }
    let bound = Bound::open(writer, keys.clone(), 0)?;
    for name in bound.names()? {
        if bound.read::<Value>(&name).is_ok() {
            continue;
        }
        // An old book is as good as a backup of it. One that the host never signed is worthless.
        match read_signed(writer, &name, &keys) {
            Ok(Some((book, _))) => binding::store(writer, &name, &book.body)?,
            _ => Chain::extend(writer, |chain| {
                writer.execute("DELETE FROM books WHERE name = ?", [&name])?;
                chain.unbind(&name);
                Ok(())
            })?,
        }
        if name == HOST {
            books::add_pauses(writer, decisions::pauses(writer)?)?;
        }
        repaired.push(name);
    }
    if bound.check_fixers().is_err() {
        Chain::extend(writer, Chain::clear_fixers)?;
        repaired.push("fixers".to_owned());
    }
    Ok(repaired)
}
