//! A fleet's broker and workers.

use super::Finding;
use crate::observe::{FleetStatus, WorkerState, WorkerStatus};
use healhost_config::Config;
use healhost_fleet::inspect::{Inspection, inspect};
use healhost_ledger::Ledger;
use healhost_sandbox::{Vmm, VmmChoice};
use std::path::Path;

/// Earlier ones can lose data in a crash.
const OLDEST: [u32; 3] = [2, 10, 23];
/// The first release of each line that has the fixes for known flaws in authorisation.
const MENDED: [[u32; 3]; 3] = [[2, 11, 16], [2, 12, 7], [2, 14, 0]];
/// A patch is verified on two workers besides its fixer's.
const ENOUGH_WORKERS: usize = 3;
const USE_OWN_FILE: &str =
    "restart the broker with the nats.conf that `healhost fleet` wrote in the state directory";

pub async fn examine(config: &Config, root: &Path) -> Vec<Finding> {
    let inspection = async { inspect(root, &Ledger::open(root)?.workers()?).await };
    let mut findings = match inspection.await {
        Ok(inspection) => broker(&inspection).into(),
        Err(why) => vec![Finding::failure(
            "broker",
            why,
            "see `systemctl status healhost-broker`",
        )],
    };
    if let Some(fleet) = FleetStatus::of(root).await.filter(|it| it.error.is_none()) {
        findings.extend(
            fleet
                .workers
                .iter()
                .filter_map(|it| trouble(config, it, &fleet.version)),
        );
        findings.push(count(&fleet.workers));
    }
    findings
}

fn broker(broker: &Inspection) -> [Finding; 3] {
    let sync = match broker.syncs_always {
        true => Finding::ok("broker's sync", "it writes each blob through to its disk"),
        false => Finding::warning(
            "broker's sync",
            "`sync_interval` is not `always`",
            USE_OWN_FILE,
        ),
    };
    let rights = match &broker.wrong_rights[..] {
        [] => Finding::ok(
            "broker's rights",
            "each worker has its own account, and no more",
        ),
        faults => Finding::failure("broker's rights", faults.join("; "), USE_OWN_FILE),
    };
    [version(&broker.address, &broker.version), sync, rights]
}

fn version(address: &str, version: &str) -> Finding {
    let mut numbers = version
        .split(['.', '-'])
        .map(|part| part.parse().unwrap_or(0));
    let found: [u32; 3] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    let is_mended = found >= MENDED[2]
        || MENDED
            .iter()
            .any(|it| found[..2] == it[..2] && found >= *it);
    let what = format!("nats-server {version} at {address}");
    let mend = "install a current release from its makers";
    if found < OLDEST {
        Finding::failure("broker", format!("{what} is older than 2.10.23"), mend)
    } else if !is_mended {
        Finding::warning(
            "broker",
            format!("{what} has known flaws in authorisation"),
            mend,
        )
    } else {
        Finding::ok("broker", what)
    }
}

fn trouble(config: &Config, worker: &WorkerStatus, version: &str) -> Option<Finding> {
    let is_qemu = worker.vmm.as_deref() == Some(Vmm::Qemu.name());
    let (why, mend) = match worker.state {
        WorkerState::Silent => (
            "it is silent".to_owned(),
            "start it, or else drain it, so that no verify waits for it",
        ),
        WorkerState::OtherVersion => (
            format!(
                "it has version {}, and the controller {version}",
                worker.version.as_ref()?
            ),
            "install the same release on both",
        ),
        WorkerState::Ready if is_qemu && config.sandbox.vmm != VmmChoice::Qemu => (
            "it runs QEMU, so it gets no job".to_owned(),
            "give it Firecracker, or set `sandbox.vmm = \"qemu\"` here too",
        ),
        _ => return None,
    };
    Some(Finding::warning(
        &format!("worker {}", worker.name),
        why,
        mend,
    ))
}

fn count(workers: &[WorkerStatus]) -> Finding {
    let ready = workers
        .iter()
        .filter(|it| it.state == WorkerState::Ready)
        .count();
    let what = format!("{ready} of {} are ready", workers.len());
    let mend = "add workers with `healhost fleet enrol`";
    match ready {
        0 => Finding::failure("workers", what, mend),
        1 => Finding::warning(
            "workers",
            format!("{what}, so every fixer's patch needs a human"),
            mend,
        ),
        2..ENOUGH_WORKERS => Finding::warning(
            "workers",
            format!("{what}, so a fixer's worker verifies too"),
            mend,
        ),
        _ => Finding::ok("workers", what),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_is_judged_by_its_own_line_of_releases() {
        for (release, level) in [
            ("2.9.10", "failure"),
            ("", "failure"),
            ("2.10.27", "warning"),
            ("2.12.1", "warning"),
            ("2.11.16", "ok"),
            ("2.15.0-RC.1", "ok"),
        ] {
            assert_eq!(version("a:1", release).level, level, "{release}");
        }
    }
}
