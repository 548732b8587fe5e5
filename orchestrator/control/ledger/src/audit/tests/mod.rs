mod offers;
mod pruning;
mod rollback;
mod sweeps;
mod tampering;
mod upgrading;
mod writing;

use super::*;
use crate::db::spend::{Reserved, Spend, Terms};
use crate::db::{FILE, Published};
use crate::{Ledger, RunRecord, VmRecord};
use healhost_domain::budget::{Demand, Prices};
use healhost_domain::downloads::{Entries, Fetch};
use healhost_domain::health::{ChainRules, FixerOutcome};
use healhost_domain::{Check, HealSpec, Outcome, State};
use rusqlite::Connection;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

/// The heal in the ledger from before signatures. It has events 1 to 9.
const OLD: &str = "049a30c9d79a";

/// A state directory.
struct Rig {
    directory: TempDir,
}

impl Rig {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { directory }
    }

    /// As version 4 left it.
    fn unsigned() -> Self {
        let rig = Self::new();
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/fixtures/released");
        let ledger = rig.sql();
        for step in [
            include_str!("../../db/001.sql"),
            include_str!("../../db/002.sql"),
            include_str!("../../db/003.sql"),
            include_str!("../../db/004.sql"),
            "PRAGMA user_version = 4; PRAGMA application_id = 0x6865616c",
            "PRAGMA journal_mode = wal",
            &fs::read_to_string(fixture.join("rows.sql")).unwrap(),
        ] {
            ledger.execute_batch(step).unwrap();
        }
        let outputs = rig.path(&format!("heals/{OLD}"));
        fs::create_dir_all(&outputs).unwrap();
        for file in ["fix.patch", "proof.json"] {
            fs::copy(fixture.join(file), outputs.join(file)).unwrap();
        }
        rig
    }

    /// The old heal, then heal `a` with a row in every table (sealed by event 17), then events 18
    /// and 19, which follow its end and belong to no heal.
    fn full() -> Self {
        let rig = Self::unsigned();
        let ledger = rig.ledger();
        admit(&ledger, "a");
        rig.fill(&ledger, "a");
        rig.heal(&ledger, "a");
        ledger.note("a", "approved", "by \"é\"\n\u{1b}").unwrap();
        ledger.note_host("paused", "").unwrap();
        rig
    }

    fn root(&self) -> &Path {
        self.directory.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    fn ledger(&self) -> Ledger {
        Ledger::open(self.root()).unwrap()
    }

    fn sql(&self) -> Connection {
        Connection::open(self.path(FILE)).unwrap()
    }

    fn copy(&self) -> Self {
        let copy = Self::new();
        let mut command = std::process::Command::new("cp");
        command.arg("-a").arg(self.path(".")).arg(copy.root());
        assert!(command.status().unwrap().success());
        copy
    }

    /// Runs `change` as someone would who can write the file but has no key.
    fn tamper(&self, change: &str) -> &Self {
        let ledger = self.sql();
        let triggers = rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;
        ledger.set_db_config(triggers, false).unwrap();
        ledger.pragma_update(None, "foreign_keys", false).unwrap();
        ledger.execute_batch(change).unwrap();
        self
    }

    fn audit<'a>(&'a self, head: Option<&'a Head>) -> Audit<'a> {
        let (root, key) = (self.root(), None);
        Audit { root, key, head }
    }

    fn verify(&self) -> Report {
        self.audit(None).ledger(true).unwrap()
    }

    fn export(&self) -> String {
        let mut lines = Vec::new();
        export(self.root(), &mut lines).unwrap();
        String::from_utf8(lines).unwrap()
    }

    fn verify_export(&self, lines: impl AsRef<[u8]>) -> Report {
        fs::write(self.path("export"), lines).unwrap();
        self.audit(None).export(&self.path("export")).unwrap()
    }

    /// Both as a ledger and as an export.
    #[track_caller]
    fn assert_sound(&self) -> Summary {
        assert_eq!(self.verify_export(self.export()).problem, None);
        let report = self.verify();
        assert_eq!((report.problem, report.verified), (None, true));
        report.summary
    }

    fn spend(&self, heal: &str) -> Spend {
        self.spend_within(heal, Duration::from_secs(60))
    }

    fn spend_within(&self, heal: &str, window: Duration) -> Spend {
        let terms = Terms {
            heal: heal.to_owned(),
            model: "m".to_owned(),
            prices: Prices::default(),
            requests: 9,
            heal_tokens: 1000,
            heal_money: u64::MAX,
            host_tokens: 1000,
            host_money: 1000,
            window,
            call_time: Duration::from_secs(60),
        };
        Spend::attach(self.root(), terms).unwrap()
    }

    fn fill(&self, ledger: &Ledger, heal: &str) {
        let vm = add_vm(ledger, heal);
        let entries = Entries {
            fetches: vec![Fetch {
                method: "GET".to_owned(),
                url: "https://registry.example/a".to_owned(),
                status: Some(200),
                bytes: 7,
                sha256: None,
                error: None,
            }],
            denied: vec!["192.0.2.1:443".to_owned()],
            refused: Vec::new(),
        };
        ledger.add_fetches(heal, &vm, &entries).unwrap();
        let run = RunRecord {
            vm,
            subject: "base".to_owned(),
            other_check: None,
            tree: "t".to_owned(),
            green: false,
            result: "exit 1".to_owned(),
            exit_code: Some(1),
            duration_ms: 5,
            tests: None,
            output_sha256: "0".to_owned(),
            excerpt: "FAILED".to_owned(),
        };
        ledger.add_run(&run).unwrap();
        assert!(matches!(call(&mut self.spend(heal)), Reserved::Call(..)));
        break_down(ledger, heal);
    }

    fn heal(&self, ledger: &Ledger, id: &str) {
        use State::*;
        for state in [Prepare, Reproduce, Fix, Gate, Verify, Publish] {
            ledger.enter(id, state, "").unwrap();
        }
        fs::create_dir_all(self.path(&format!("heals/{id}"))).unwrap();
        let [patch, proof] = ["fix.patch", "proof.json"].map(|name| {
            let file = format!("heals/{id}/{name}");
            fs::write(self.path(&file), name).unwrap();
            file
        });
        let published = Published {
            fixer: Some("agent".to_owned()),
            confidence: Some(0.1 + 0.7),
            tree: "t".to_owned(),
            patch,
            proof,
        };
        (ledger.finish(id, Outcome::Healed, "green", Some(&published))).unwrap();
    }
}

fn admit(ledger: &Ledger, id: &str) {
    let incident = HealSpec {
        repo: "/r".to_owned(),
        base: "b".to_owned(),
        check: Check::default(),
        image: "default".to_owned(),
    };
    ledger.admit(id, &incident).unwrap();
}

fn fail(ledger: &Ledger, id: &str) {
    ledger.finish(id, Outcome::Error, "", None).unwrap();
}

fn add_vm(ledger: &Ledger, heal: &str) -> String {
    let vm = VmRecord {
        id: format!("{heal}-1"),
        role: "fix".to_owned(),
        vmm: "qemu".to_owned(),
        worker: None,
        start: "boot".to_owned(),
        ready_ms: 4,
        started_at: None,
        ended_at: None,
    };
    ledger.add_vm(heal, &vm).unwrap();
    vm.id
}

fn call(spend: &mut Spend) -> Reserved {
    let demand = Demand {
        input: 10,
        output: 10,
        least_output: 10,
    };
    spend.reserve(&demand, 1, false).unwrap()
}

fn break_down(ledger: &Ledger, heal: &str) {
    let rules = ChainRules::default();
    (ledger.rate(heal, "agent", FixerOutcome::BrokeDown, "crash", &rules)).unwrap();
}

#[track_caller]
fn assert_finds(report: Report, event: Option<i64>, words: &str) {
    let problem = report.problem.unwrap_or_default();
    assert!(problem.contains(words), "{words:?} is not in {problem:?}");
    assert_eq!((report.verified, report.event), (false, event), "{problem}");
}
