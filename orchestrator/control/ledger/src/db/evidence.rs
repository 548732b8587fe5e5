//! What a heal's verdict rests on: its VMs, its runs of the check, and what was made of them.

use super::{Ledger, RunRecord, VmRecord, now};
use healhost_base::{Context, Result};
use rusqlite::params;

impl Ledger {
    pub fn add_vm(&self, heal: &str, vm: &VmRecord) -> Result<()> {
        self.write(|transaction| {
            transaction.execute(
                "INSERT INTO vms (id, heal, role, vmm, worker, start, ready_ms, started_at) \
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    vm.id,
                    heal,
                    vm.role,
                    vm.vmm,
                    vm.worker,
                    vm.start,
                    vm.ready_ms,
                    vm.started_at
                ],
            )?;
            Ok(())
        })
    }

    pub fn end_vm(&self, vm: &str) -> Result<()> {
        self.change("UPDATE vms SET ended_at = ? WHERE id = ?", &[&now(), vm])
    }

    pub fn add_run(&self, run: &RunRecord) -> Result<()> {
        let counts = run.tests.map(|n| [n.passed, n.failed, n.skipped]);
        let [passed, failed, skipped] =
            [0, 1, 2].map(|kind| counts.map(|all| i64::try_from(all[kind]).unwrap_or(i64::MAX)));
        self.write(|transaction| {
            transaction.execute(
                "INSERT INTO runs (vm, subject, other_check, tree, green, result, exit_code, \
                 duration_ms, passed, failed, skipped, output_sha256, excerpt) \
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    run.vm,
                    run.subject,
                    run.other_check,
                    run.tree,
                    run.green,
                    run.result,
                    run.exit_code,
                    run.duration_ms,
                    passed,
                    failed,
                    skipped,
                    run.output_sha256,
                    run.excerpt
                ],
            )?;
            Ok(())
        })
    }

    /// The first failure that is told of stays.
    pub fn name_failure(&self, heal: &str, class: &str, fingerprint: &str) -> Result<()> {
        let name = "UPDATE heals SET class = ?, fingerprint = ? WHERE id = ? AND class IS NULL";
        self.change(name, &[class, fingerprint, heal])
    }

    pub fn set_evidence(&self, heal: &str, sentences: &[String]) -> Result<()> {
        let json = serde_json::to_string(sentences).context("encode the evidence")?;
        self.change("UPDATE heals SET evidence = ? WHERE id = ?", &[&json, heal])
    }

    pub fn set_request(&self, heal: &str, json: &str) -> Result<()> {
        self.change("UPDATE heals SET request = ? WHERE id = ?", &[json, heal])
    }

    /// Absent for a heal from before requests were kept.
    pub fn request(&self, heal: &str) -> Result<Option<String>> {
        let query = "SELECT request FROM heals WHERE id = ?";
        let request = self.connection.query_row(query, [heal], |row| row.get(0));
        request.context("read the ledger")
    }

    fn change(&self, statement: &str, values: &[&str]) -> Result<()> {
        self.write(|transaction| {
            transaction.execute(statement, rusqlite::params_from_iter(values))?;
            Ok(())
        })
    }
}
