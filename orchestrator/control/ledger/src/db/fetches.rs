//! What setup downloaded through the package gateway.

use super::{Ledger, add_event};
use healhost_base::Result;
use healhost_domain::downloads::Entries;
use rusqlite::params;

impl Ledger {
    pub fn add_fetches(&self, heal: &str, vm: &str, entries: &Entries) -> Result<()> {
        self.write(|transaction| {
            let mut insert = transaction.prepare(
                "INSERT INTO fetches (vm, method, url, status, bytes, sha256, error) \
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
            )?;
            for one in &entries.fetches {
                let bytes = i64::try_from(one.bytes)?;
                insert.execute(params![
                    vm, one.method, one.url, one.status, bytes, one.sha256, one.error
                ])?;
            }
            for request in &entries.refused {
                let detail = format!("the package gateway refused {request} (from {vm})");
                add_event(transaction, heal, "refused", &detail)?;
            }
            Ok(())
        })?;
        self.add_denied(vm, &entries.denied)
    }

    pub(super) fn count_fetches(&self, heal: &str) -> rusqlite::Result<i64> {
        let query = "SELECT count(*) FROM fetches JOIN vms ON vm = id WHERE heal = ?";
        let mut query = self.connection.prepare_cached(query)?;
        query.query_row([heal], |row| row.get(0))
    }
}
