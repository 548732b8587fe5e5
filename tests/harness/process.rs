//! A running healhost, and what it printed.

use rustix::process::{Pid, Signal, kill_process_group};
use rustix::thread::move_into_link_name_space;
use serde_json::Value;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Long enough for an image build, or for a heal in the lab host.
const TIMEOUT: Duration = Duration::from_secs(600);

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(TIMEOUT, what, probe)
}

#[track_caller]
fn wait_within<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < timeout, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// The live processes whose command line holds `text`.
pub fn processes_naming(text: &str) -> Vec<i32> {
    let names = super::names_in("/proc".as_ref());
    let pids = names.iter().filter_map(|name| name.parse().ok());
    let line = |pid: &i32| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    pids.filter(|pid| String::from_utf8_lossy(&line(pid)).contains(text))
        .collect()
}

/// Listens at the host's end of a VM's link, in the network namespace that this path stands for.
pub fn listen_in(namespace: &str, port: u16) -> TcpListener {
    let namespace = File::open(namespace).unwrap();
    let listen = move || {
        move_into_link_name_space(namespace.as_fd(), None).unwrap();
        TcpListener::bind(("192.0.2.1", port)).unwrap()
    };
    std::thread::spawn(listen).join().unwrap()
}

pub struct Started {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Started {
    pub fn new(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let child = command
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Signals the whole process group, as a terminal does.
    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn await_progress(&self, text: &str) {
        wait_for(text, || text_of(&self.stderr).contains(text).then_some(()));
    }

    /// The first line of its standard output.
    pub fn await_line(&self) -> String {
        wait_for("a line", || {
            Some(text_of(&self.stdout).split_once('\n')?.0.to_owned())
        })
    }

    pub fn wait(self) -> Ended {
        self.wait_within(TIMEOUT)
    }

    pub fn wait_within(mut self, timeout: Duration) -> Ended {
        let mut peak_kib = 0;
        let status = wait_within(timeout, "healhost to end", || {
            let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()));
            let status = status.unwrap_or_default();
            let peak = status
                .split_whitespace()
                .skip_while(|word| *word != "VmHWM:")
                .nth(1);
            peak_kib = peak.map_or(peak_kib, |peak| peak.parse().unwrap());
            self.child.try_wait().unwrap()
        });
        let stdout = text_of(&self.stdout);
        Ended {
            status: status.code(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stderr: text_of(&self.stderr),
            stdout,
            peak_kib,
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text_of(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
    pub peak_kib: u64,
}

impl Ended {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stderr, self.stdout);
        self
    }

    /// The outcome, and the exit status that goes with it.
    #[track_caller]
    pub fn expect(self, outcome: &str) -> Self {
        assert_eq!(
            self.json["outcome"], outcome,
            "{}{}",
            self.stderr, self.stdout
        );
        let is_verified = self.json["reason"]
            .to_string()
            .contains("from red to green");
        assert_eq!(self.json["patch"].is_string(), is_verified);
        assert!(is_verified == (outcome == "healed") || outcome == "needs-human");
        self.expect_status(match outcome {
            "healed" | "already-green" | "planned" | "recorded" => 0,
            "error" => 3,
            _ => 1,
        })
    }

    #[track_caller]
    pub fn because(self, words: &str) -> Self {
        assert!(
            self.field("reason").contains(words),
            "{}",
            self.field("reason")
        );
        self
    }

    /// Exit status 2, and one line that holds `words`.
    #[track_caller]
    pub fn expect_refusal(self, words: &str) {
        let ended = self.expect_status(2);
        assert_eq!(
            (ended.stderr.lines().count(), &*ended.stdout),
            (1, ""),
            "{}",
            ended.stderr
        );
        assert!(ended.stderr.contains(words), "{}", ended.stderr);
    }

    pub fn field(&self, name: &str) -> &str {
        self.json[name].as_str().unwrap()
    }

    /// One field of each object in a list.
    pub fn each(&self, list: &str, name: &str) -> Vec<&str> {
        let objects = self.json[list].as_array().unwrap().iter();
        objects
            .map(|object| object[name].as_str().unwrap())
            .collect()
    }

    pub fn patch(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.field("patch")).unwrap()).into_owned()
    }

    /// The paths that the patch changes.
    pub fn patched(&self) -> Vec<String> {
        let patch = self.patch();
        let headers = patch
            .lines()
            .filter_map(|line| line.strip_prefix("diff --git a/"));
        headers
            .map(|paths| paths.split(" b/").next().unwrap().to_owned())
            .collect()
    }

    /// The id of the first VM in a role.
    pub fn vm(&self, role: &str) -> &str {
        let place = self
            .each("vms", "role")
            .iter()
            .position(|other| *other == role);
        self.each("vms", "id")[place.unwrap()]
    }

    /// The lines of the log of the first VM in that role. An earlier `verify` VM that only repeated
    /// setup is passed over.
    pub fn log(&self, role: &str) -> Vec<String> {
        let path_of = |vm: &str| format!("{}/{vm}-{role}.log", self.field("logs"));
        let runs = self.json["runs"].as_array().into_iter().flatten();
        let path = (runs.filter_map(|run| run["vm"].as_str().map(path_of)))
            .find(|path| fs::exists(path).unwrap())
            .unwrap_or_else(|| path_of(self.vm(role)));
        fs::read_to_string(path)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn assert_logged(&self, role: &str, line: &str) {
        let log = self.log(role);
        assert!(
            log.iter().any(|other| other == line),
            "no {line:?} in {log:#?}"
        );
    }
}
