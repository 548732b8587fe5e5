//! A fleet's enrolled workers, which are a signed record, and each heal's attempts on them.

use super::chain::Chain;
use super::{Ledger, add_event, host_event, record_detail};
use healhost_base::{Context, Result};
use healhost_domain::fleet::Workers;

/// The kind of event that says which worker a heal began to use, or stopped using.
pub const WORKER: &str = "worker";
const RECORD: &str = "fleet";

impl Ledger {
    pub fn workers(&self) -> Result<Workers> {
        (self.with_records(|records| records.read(RECORD))).context("read the fleet's workers")
    }

    /// Applies `change`, and records it as `detail`, unless it fails. Returns the workers.
    pub fn change_workers(
        &self,
        detail: &str,
        change: impl FnOnce(&mut Workers) -> Result<()>,
    ) -> Result<Workers> {
        self.write(|writer| {
            let mut workers = writer.records()?.read(RECORD)?;
            if let Err(refusal) = change(&mut workers) {
                return Ok(Err(refusal));
            }
            Chain::extend(writer, |chain| {
                chain.append(host_event(RECORD, &record_detail(RECORD, detail)))?;
                chain.put_record(RECORD, &workers)
            })?;
            Ok(Ok(workers))
        })?
    }

    /// Records that a heal begins to use a worker. Returns the attempt's number, which is that of
    /// its event, and so higher than any before it.
    pub fn begin_attempt(&self, heal: &str, worker: &str) -> Result<i64> {
        self.write(|writer| {
            add_event(
                writer,
                heal,
                WORKER,
                &format!("began an attempt on {worker}"),
            )?;
            Ok(writer.query_row("SELECT max(seq) FROM events", [], |row| row.get(0))?)
        })
    }
}
