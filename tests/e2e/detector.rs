//! `healhost-detect` as a program, with no VM, against servers of the test's own on loopback.

use crate::harness::shell;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use tempfile::TempDir;

const CONTRACT: &str = r#"{"contract": 1, "status": 200, "shape": {"$": "number"}}"#;
/// Answers with the file `answer`, and prints each request.
const SERVER: &str = r#"use Socket; $| = 1; alarm 30;
socket(L, PF_INET, SOCK_STREAM, 0); setsockopt(L, SOL_SOCKET, SO_REUSEADDR, 1);
bind(L, sockaddr_in($ENV{PORT}, INADDR_LOOPBACK)); listen(L, 5);
while (accept(C, L)) { sysread(C, $_, 9999) or next; print; print C `cat answer`; close C; }"#;
const SERVE: &str = "perl server.pl";

struct Site {
    directory: TempDir,
    port: u16,
}

impl Site {
    fn answering(status: u16, body: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let answer = format!("HTTP/1.1 {status} X\r\n\r\n{body}");
        for (name, text) in [
            ("server.pl", SERVER),
            ("answer", &answer),
            ("c.json", CONTRACT),
        ] {
            fs::write(directory.path().join(name), text).unwrap();
        }
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        Self { directory, port }
    }

    fn command(&self, kind: &str, serve: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_healhost-fixer"));
        let url = format!("http://127.0.0.1:{}/a", self.port);
        command.args([
            "detect", kind, "--serve", serve, "--url", &url, "--file", "c.json",
        ]);
        command.env("PORT", self.port.to_string());
        command.env("HEALHOST_DETECTOR_OUTPUT", self.directory.path());
        command.current_dir(self.directory.path());
        command
    }

    fn contract(&self, serve: &str) -> Command {
        self.command("contract", serve)
    }

    fn answers(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

#[track_caller]
fn assert_ends(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.code() == Some(status) && text.contains(words),
        "{output:?}"
    );
}

#[test]
fn a_server_that_left_its_session_is_ended_all_the_same() {
    let site = Site::answering(200, "1");
    let serve = format!("(setsid bash -c '{SERVE}; true' &); sleep 30");
    assert_ends(&mut site.contract(&serve), 0, "keeps the contract");
    assert!(!site.answers());
}

#[test]
fn a_killed_detector_takes_its_server_along() {
    let site = Site::answering(503, "");
    let mut detector = site.contract(SERVE).args(["--ready", "/"]).spawn().unwrap();
    crate::harness::wait_for("the server", || site.answers().then_some(()));
    detector.kill().unwrap();
    detector.wait().unwrap();
    let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
    assert!((0..200).inspect(|_| pause()).any(|_| !site.answers()));
}

#[test]
fn a_port_that_already_answers_is_not_measured() {
    let site = Site::answering(200, "1");
    let _other = TcpListener::bind(("127.0.0.1", site.port)).unwrap();
    assert_ends(
        site.contract(SERVE).args(["--wait", "1"]),
        126,
        "answers before the server",
    );
}

#[test]
fn a_server_that_never_gets_ready_is_explained() {
    let site = Site::answering(503, "");
    assert_ends(
        &mut site.contract("echo oops; exit 3"),
        1,
        "exited 3 before it was ready: oops",
    );
    assert_ends(
        &mut site.contract("no-such-server"),
        127,
        "command not found",
    );
    let ready = ["--ready", "/up", "--wait", "1"];
    assert_ends(site.contract(SERVE).args(ready), 1, "/up in 1 s (`wait`)");
}

#[test]
fn another_status_is_red_and_shows_the_servers_output() {
    let site = Site::answering(500, "1");
    assert_ends(
        &mut site.contract(SERVE),
        1,
        "FAIL: status - is 500, not 200",
    );
    let request = ["--body", "{}", "--header", "Content-Type: a/b"];
    assert_ends(
        site.contract(SERVE).args(request),
        1,
        "  | content-type: a/b\n",
    );
    assert_ends(
        site.contract(SERVE).env("HEALHOST_RECORD", "1"),
        1,
        "cannot record",
    );
}

#[test]
fn a_server_cannot_write_its_own_contract() {
    let site = Site::answering(200, "null");
    let serve = format!("sed -i s/number/any/ c.json; {SERVE}");
    assert_ends(&mut site.contract(&serve), 1, "$ is null, not number");
}

#[test]
fn a_contract_counts_only_if_it_is_protected_and_as_committed() {
    let site = Site::answering(200, "1");
    let root = site.directory.path().canonicalize().unwrap();
    let protecting = |name: &str| {
        let mut command = site.contract(SERVE);
        command.env("HEALHOST_RECORDINGS", root.join(name));
        command
    };
    shell(&root, "git init -q; git add -A; git commit -qm Add");
    assert_ends(&mut protecting("c.json"), 0, "keeps the contract");
    assert_ends(
        &mut protecting("other.json"),
        126,
        "the gate cannot protect it",
    );
    shell(&root, "sed -i s/number/any/ c.json");
    assert_ends(&mut protecting("c.json"), 126, "not as it was committed");
}

#[test]
fn a_missing_recording_or_browser_names_its_remedy() {
    let site = Site::answering(200, "1");
    fs::remove_file(site.directory.path().join("c.json")).unwrap();
    assert_ends(&mut site.contract(SERVE), 127, "run `healhost record");
    let mut visual = site.command("visual", SERVE);
    visual
        .env("HEALHOST_RECORD", "1")
        .env("PATH", site.directory.path());
    assert_ends(&mut visual, 127, "--image default+chromium");
}
