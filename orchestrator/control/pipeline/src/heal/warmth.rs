//! Gets VMs ready before they are needed: the snapshot's page cache, and the pool.
//!
//! A warm-up runs programs that only root could have replaced, with none of setup's settings, and
//! writes only to a directory of its own. So it changes how soon a check is done, not its result.

use super::workspace::{CHECKOUT, EXCHANGE};
use super::{Heal, Prepared};
use healhost_base::Result;
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox::Vm;

/// The kind of event that says why a pooled VM was of no use.
pub const POOL_EVENT: &str = "pool";
const SCRIPT: &str = include_str!("warm-up.sh");
const TIMEOUT_MS: u64 = 20_000;
/// A word of a check, and a command that reads what that program reads at its start.
const TOOLCHAINS: [(&str, &str); 5] = [
    ("pytest", "python3 -IBc 'import pytest'"),
    ("python", "python3 -IBc 'import unittest'"),
    ("node", "node -e 0"),
    ("npm", "node -e 0"),
    ("npx", "node -e 0"),
];

impl Heal<'_> {
    /// Reads into a template's memory what each clone would read first. Clones share those pages.
    pub(super) async fn warm_template(&self, template: &mut Vm) -> Result<()> {
        let check = &self.request.check.run;
        let toolchain = TOOLCHAINS.iter().find(|(word, _)| check.contains(word));
        let toolchain = toolchain.map_or("", |(_, command)| command);
        let exec = self.warm_up(&["template", EXCHANGE, CHECKOUT, toolchain]);
        template.warm_up(exec).await
    }

    /// The pool's VM, or else a new one.
    pub(super) async fn next_clone(&self, prepared: &Prepared) -> Result<Vm> {
        prepared.expected.update(|count| count.saturating_sub(1));
        match prepared.pool.take().await {
            Some(Ok(vm)) => return Ok(vm),
            // A restore of our own will meet any lasting fault, and end the heal.
            Some(Err(why)) => (self.state.ledger).note(&self.id, POOL_EVENT, &why.to_string())?,
            None => {}
        }
        let (image, baseline) = (&prepared.image, &prepared.baseline);
        (self.sandbox.restore(image, baseline, &self.next_vm_id())).await
    }

    /// Orders the next VM, if one is expected. The time for that is when a long command is about
    /// to start, since until then the two would compete for a small host's CPUs.
    pub(super) fn restock(&self, prepared: &Prepared) {
        if prepared.expected.get() > 0 && self.request.has_pool {
            self.order_clone(prepared);
        }
    }

    pub(super) fn order_clone(&self, prepared: &Prepared) {
        (prepared.pool).order(self.next_vm_id(), self.warm_up(&["clone"]));
    }

    fn warm_up(&self, arguments: &[&str]) -> Exec {
        let argv = ["bash", "-c", SCRIPT, "warm-up"].iter().chain(arguments);
        let env = [
            ("PATH", "/usr/bin:/bin"),
            ("HOME", "/nonexistent"),
            ("LANG", "C.UTF-8"),
        ];
        Exec {
            argv: argv.map(|&word| word.to_owned()).collect(),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            cwd: "/".into(),
            user: User::Worker,
            merge_output: true,
            limits: Limits {
                timeout_ms: TIMEOUT_MS,
                output_bytes: 4096,
                processes: self.request.limits.processes,
            },
        }
    }
}

impl Prepared {
    /// Says how many VMs will probably be asked for, one after another.
    pub(super) fn expect(&self, vms: u32) {
        self.expected.set(vms);
    }
}
