//! Against a real ledger, and over real sockets on loopback.

mod exporter;
mod figures;
mod traces;

use super::*;
use crate::live::Live;
use healhost_config::{Config, Origin, TelemetryConfig};
use healhost_domain::{Check, HealSpec, Outcome, State};
use healhost_ledger::{StateDir, VmRecord};
use std::collections::BTreeMap;
use tempfile::TempDir;

const REPO: &str = "acme/api";

struct Rig {
    directory: TempDir,
    config: Config,
    state: StateDir,
}

impl Rig {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let config = format!(
            "budget.host_tokens = 1000\nforge = {{kind = 'github', token_file = 'token'}}\n\
             repo = [{{name = '{REPO}'}}, {{name = 'acme/off', watch = false}}, {{name = 'own'}}]"
        );
        let origin = Origin {
            text: config,
            ..Origin::default()
        };
        Self {
            config: Config::as_written(&origin).unwrap(),
            state: StateDir::open(directory.path()).unwrap(),
            directory,
        }
    }

    /// A heal in its first step, with a VM that took `ready_ms` and was denied one address.
    fn begin(&self, id: &str, ready_ms: i64) {
        let ledger = &self.state.ledger;
        let incident = HealSpec {
            repo: "/home/me/api".to_owned(),
            base: "b".to_owned(),
            check: Check {
                run: "TOKEN=planted make".to_owned(),
                ..Check::default()
            },
            image: "default".to_owned(),
        };
        ledger.admit(id, &incident).unwrap();
        ledger.enter(id, State::Prepare, "planted").unwrap();
        let vm = VmRecord {
            id: format!("{id}-1"),
            role: "prepare".to_owned(),
            vmm: "qemu".to_owned(),
            worker: None,
            start: "boot".to_owned(),
            ready_ms,
            started_at: Some(format!("{:.3}", jiff::Timestamp::now())),
            ended_at: None,
        };
        ledger.add_vm(id, &vm).unwrap();
        let denied = ["192.0.2.1:22".to_owned()];
        ledger.add_denied(&vm.id, &denied).unwrap();
    }

    fn heal(&self, id: &str, ready_ms: i64, outcome: Outcome) {
        self.begin(id, ready_ms);
        (self.state.ledger.finish(id, outcome, "planted", None)).unwrap();
    }

    fn sql(&self, statements: &str) {
        let file = self.directory.path().join(healhost_ledger::db::FILE);
        let connection = rusqlite::Connection::open(file).unwrap();
        connection.execute_batch(statements).unwrap();
    }

    fn status(&self, live: Option<&Live>) -> Status {
        Status::of(&self.config, &self.state, live)
    }

    /// Each series, without the prefix of its name, and its value.
    fn series(&self, live: Option<&Live>) -> BTreeMap<String, f64> {
        let text = Metrics::of(&self.status(live)).to_string();
        let samples = text.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix("healhost_")?.rsplit_once(' ')?;
            Some((series.replace('"', "'"), value.parse().unwrap()))
        });
        samples.collect()
    }
}
