//! What the release with ledger format 7 stored opens whole, and the program answers as that
//! release did. It needs no VM. `tests/fixtures/format-7/README.md` describes the fixture.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use tempfile::TempDir;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-7");

/// The fixture's host is paused, so its forge is never called.
const CONFIG: &str = "
    [forge]
    kind = 'gitea'
    url = 'http://127.0.0.1:1'
    token_file = 'token'
    [[repo]]
    name = 'acme/api'
    check = [{ name = 'tests', jobs = ['test'], run = 'true' }]
";

struct Host(TempDir);

impl Host {
    /// `script` unpacks a part of `$FIXTURE`.
    fn new(script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let token = directory.path().join("token");
        fs::write(&token, "unused").unwrap();
        fs::set_permissions(&token, fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(directory.path().join("config.toml"), CONFIG).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("FIXTURE", FIXTURE);
        assert!(shell.current_dir(&directory).status().unwrap().success());
        Self(directory)
    }

    fn with_state() -> Self {
        Self::new(r#"mkdir -m 700 state; tar -C state -xof "$FIXTURE/state.tar.gz""#)
    }

    /// Runs a command that must succeed. `$STATE` stands for the state directory, both ways.
    #[track_caller]
    fn run(&self, arguments: &[&str]) -> Value {
        let state = self.0.path().join("state").display().to_string();
        let output = Command::new(env!("CARGO_BIN_EXE_healhost"))
            .args(["--json", "--state-dir", &state, "--config"])
            .arg(self.0.path().join("config.toml"))
            .args(arguments.iter().map(|it| it.replace("$STATE", &state)))
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        let stdout = String::from_utf8(output.stdout).unwrap();
        serde_json::from_str(&stdout.replace(&state, "$STATE")).unwrap()
    }

    /// Repeats each command that the release ran, and compares the output.
    fn repeat(&self, transcript: &str) {
        let transcript = fs::read(format!("{FIXTURE}/{transcript}")).unwrap();
        for step in serde_json::from_slice::<Vec<Value>>(&transcript).unwrap() {
            let arguments = step["arguments"].as_array().unwrap();
            let arguments: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
            assert_agrees(&self.run(&arguments), &step["output"], &arguments.join(" "));
        }
    }
}

/// Objects may have gained fields.
fn assert_agrees(now: &Value, released: &Value, place: &str) {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => {
            for (name, released) in released {
                assert!(now.contains_key(name), "{place} lacks {name}");
                // It names the caller, who need not be root here.
                if name != "decided_by" || released.is_null() || now[name].is_null() {
                    assert_agrees(&now[name], released, &format!("{place} .{name}"));
                }
            }
        }
        (Value::Array(now), Value::Array(released)) => {
            assert_eq!(now.len(), released.len(), "{place}");
            for (index, (now, released)) in now.iter().zip(released).enumerate() {
                assert_agrees(now, released, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, released, "{place}"),
    }
}

#[test]
#[ignore = "needs root"]
fn a_released_state_directory_answers_as_it_did_and_its_offer_can_be_approved() {
    let host = Host::with_state();
    host.repeat("state.json");
    assert_eq!(host.run(&["audit", "verify"])["verified"], true);
}

#[test]
fn a_released_backup_is_restored_as_it_was() {
    let host = Host::new(r#"gzip -dc "$FIXTURE/backup.tar.gz" >backup.tar"#);
    host.repeat("backup.json");
    assert_eq!(host.run(&["audit", "verify"])["verified"], true);
}

#[test]
fn a_released_export_verifies_and_its_head_is_still_in_the_upgraded_trail() {
    let host = Host::with_state();
    host.run(&["list"]);
    let export = host.run(&["audit", "verify", &format!("{FIXTURE}/trail.jsonl")]);
    let head = export["head"].as_str().unwrap();
    let upgraded = host.run(&["audit", "verify", "--head", head]);
    assert_eq!(upgraded["given_head"], "found");
    assert_eq!(upgraded["events"], export["events"]);
}

#[test]
fn an_upgraded_ledger_can_be_backed_up_and_restored() {
    let host = Host::with_state();
    let offers = host.run(&["offers"]);
    host.run(&["backup", "backup.tar"]);
    host.run(&["restore", "backup.tar", "--force"]);
    assert_eq!(host.run(&["offers"]), offers);
}
