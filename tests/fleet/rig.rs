//! A controller, its broker and its workers, set up with the commands that the manual gives.

use crate::harness::{Ended, Host, Started, names_in, processes_naming, sample, wait_for};
use crate::network::{CONTROLLER, Delay, Namespace};
use healhost_scripted_model::{Reply, Request, Server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const PORT: u16 = 4222;
/// Short, so that a fault is soon noticed.
pub const TIMES: &str = "[fleet]\nlease = 8\nwait = 40\n";

/// The controller's namespace, which the test's thread is in.
pub struct Network(Namespace);

pub struct Fleet<'a> {
    pub controller: &'a Host,
    pub workers: BTreeMap<String, Worker>,
    network: Network,
    broker: Option<Started>,
}

pub struct Worker {
    pub process: Option<Started>,
    pub host: Host,
    pub namespace: Namespace,
    pub delay: Delay,
    pub credentials: PathBuf,
}

impl Network {
    /// Call this before any server is started.
    pub fn enter() -> Self {
        // Building the image takes the machine's own network.
        sample();
        Self(Namespace::for_controller())
    }
}

impl<'a> Fleet<'a> {
    /// With a running broker and no worker.
    pub fn new(network: Network, controller: &'a Host) -> Self {
        controller
            .run(&["fleet", "init", CONTROLLER])
            .expect_status(0);
        let mut fleet = Self {
            controller,
            workers: BTreeMap::new(),
            network,
            broker: None,
        };
        fleet.start_broker(&[]);
        fleet
    }

    /// With running workers of these names.
    pub fn of(network: Network, controller: &'a Host, names: &[&str]) -> Self {
        let mut fleet = Self::new(network, controller);
        for name in names {
            fleet.add(name, Host::new(), &[]);
        }
        fleet
    }

    pub fn broker_directory(&self) -> PathBuf {
        self.controller.state.join("fleet/broker")
    }

    /// Kills the one that runs, and starts one that has none of its data.
    pub fn start_broker(&mut self, flags: &[&str]) {
        self.stop_broker();
        let data = self.controller.path("broker-data");
        let _ = fs::remove_dir_all(&data);
        fs::create_dir(&data).unwrap();
        let unpacked = Path::new(crate::harness::HEALHOST).with_file_name("../nats/nats-server");
        let program = std::env::var_os("HEALHOST_TEST_NATS").map_or(unpacked, PathBuf::from);
        assert!(
            program.exists(),
            "there is no nats-server; run this suite through make"
        );
        let mut broker = Command::new(program);
        broker.args(["-c", "nats.conf"]).args(flags);
        broker
            .current_dir(self.broker_directory())
            .env("TMPDIR", data);
        let broker = Started::new(broker);
        wait_for("the broker", || {
            std::net::TcpStream::connect((CONTROLLER, PORT)).ok()
        });
        self.broker = Some(broker);
    }

    pub fn stop_broker(&mut self) {
        self.broker = None;
    }

    /// Returns the path of the worker's file.
    pub fn enrol(&self, name: &str, flags: &[&str]) -> PathBuf {
        let enrolled = self
            .controller
            .run(&[&["fleet", "enrol", name], flags].concat());
        self.controller
            .path(enrolled.expect_status(0).field("file"))
    }

    /// Enrols a worker and starts it on `host`.
    pub fn add(&mut self, name: &str, host: Host, flags: &[&str]) {
        let (file, delay) = (self.enrol(name, flags), Delay::before(PORT));
        let mut content: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        content["broker"] = format!("{CONTROLLER}:{}", delay.port).into();
        let credentials = host.path("worker.json");
        fs::write(&credentials, content.to_string()).unwrap();
        fs::remove_file(file).unwrap();
        let mut worker = Worker {
            process: None,
            namespace: self.network.0.attach(self.workers.len()),
            host,
            delay,
            credentials,
        };
        worker.start();
        self.workers.insert(name.to_owned(), worker);
        self.await_state(name, "ready");
    }

    pub fn worker(&mut self, name: &str) -> &mut Worker {
        self.workers.get_mut(name).unwrap()
    }

    pub fn status_of(&self, name: &str) -> Value {
        let status = self.controller.run(&["status"]).expect_status(0).json;
        let mut workers = status["fleet"]["workers"].as_array().unwrap().iter();
        workers
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub fn await_state(&self, name: &str, state: &str) {
        wait_for(&format!("{name} to be {state}"), || {
            (self.status_of(name)["state"] == state).then_some(())
        });
    }

    /// Waits until a running heal has a live VM in `role`. Returns its id and its worker.
    pub fn await_vm(&self, role: &str) -> (String, String) {
        let sql = format!(
            "SELECT vms.id || ' ' || worker FROM vms JOIN heals ON heal = heals.id \
             WHERE role = '{role}' AND outcome IS NULL AND ended_at IS NULL"
        );
        let row = wait_for(role, || self.controller.query(&sql).pop());
        let (vm, worker) = row.split_once(' ').unwrap();
        (vm.to_owned(), worker.to_owned())
    }

    /// No VM of any heal is left on any worker, and the audit trail verifies.
    pub fn await_clean(&self) {
        for id in self.controller.query("SELECT id FROM heals") {
            wait_for("the VMs to end", || {
                processes_naming(&format!("{id}-")).is_empty().then_some(())
            });
        }
        for worker in self.workers.values() {
            let run = worker.host.state.join("run");
            wait_for("a worker to clear up", || {
                names_in(&run).is_empty().then_some(())
            });
        }
        self.controller.run(&["audit", "verify"]).expect_status(0);
    }
}

impl Worker {
    pub fn command(&self) -> Command {
        let command = self
            .host
            .command(&["worker", self.credentials.to_str().unwrap()]);
        self.namespace.wrap(&command)
    }

    pub fn start(&mut self) {
        self.kill();
        self.process = Some(Started::new(self.command()));
    }

    /// As `kill -9` does. Its private daemon then ends by itself.
    pub fn kill(&mut self) {
        self.process = None;
        self.host.await_no_daemon();
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    pub fn kill_daemon(&self) {
        for pid in self.host.daemons() {
            let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Ended {
    /// The worker of each VM in that role, in order.
    pub fn workers(&self, role: &str) -> Vec<&str> {
        let vms = self
            .each("vms", "role")
            .into_iter()
            .zip(self.each("vms", "worker"));
        vms.filter(|(other, _)| *other == role)
            .map(|(_, worker)| worker)
            .collect()
    }

    #[track_caller]
    pub fn assert_event(&self, words: &str) {
        let events = self.each("events", "detail");
        assert!(events.iter().any(|it| it.contains(words)), "{events:#?}");
    }
}

/// A model that mends the sample in two calls, and the table that names it.
pub fn mender() -> (Server, String) {
    let model = Server::start(|request: &Request| match request.turn() {
        0 => Reply::call(
            "edit",
            json!({"path": "src/calc.sh", "old": "$1 - $2", "new": "$1 + $2"}),
        ),
        _ => Reply::call("finish", json!({"outcome": "fixed", "summary": "Added"})),
    });
    let table = format!(
        "[model]\napi = 'anthropic'\nname = 'scripted'\nurl = '{}'\n",
        model.url()
    );
    (model, table)
}
