//! Proofs and the audit trail.

use crate::harness::{Ended, FIX, HEALHOST, Host, Started, shell};
use serde_json::json;
use std::fs;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a checker that shares no code with healhost.
fn outsider(host: &Host, mode: &str, file: &str) -> Ended {
    let python = std::env::var("HEALHOST_TEST_PYTHON")
        .expect("set HEALHOST_TEST_PYTHON to a Python that has tests/e2e/python/requirements.txt");
    let mut command = Command::new(python);
    command.arg(format!("{ROOT}/tests/e2e/python/outsider.py"));
    command.args([mode, "key.pem", file]);
    command.current_dir(host.path(""));
    Started::new(command).wait()
}

/// Runs healhost for its text, where there is no state directory.
fn elsewhere(host: &Host, arguments: &str) -> Ended {
    let mut command = Command::new(HEALHOST);
    command.args(["--state-dir", "nowhere"]);
    command.args(arguments.split(' '));
    command.current_dir(host.path(""));
    let ended = Started::new(command).wait();
    assert!(!host.path("nowhere").exists());
    ended
}

fn save_key(host: &Host) {
    let save = format!("'{HEALHOST}' --state-dir state proof key --all >key.pem");
    shell(&host.path(""), &save);
}

fn save_export(host: &Host) -> String {
    let export = host.run(&["audit", "export"]).expect_status(0).stdout;
    fs::write(host.path("trail.jsonl"), &export).unwrap();
    export
}

fn head(host: &Host) -> String {
    let printed = host.run(&["audit", "head"]).expect_status(0);
    printed.json["head"].as_str().unwrap().to_owned()
}

#[test]
fn a_heal_leaves_a_proof_and_a_trail_that_others_can_check() {
    let host = Host::new();
    let healed = host.fix_with(FIX).expect("healed");
    let (id, proof) = (&healed.json["id"], healed.json["proof"].as_str().unwrap());
    save_key(&host);
    let good = host.run(&["proof", "verify", proof]).expect_status(0).json;
    assert_eq!(good["patch"], "matches");
    let statement = outsider(&host, "proof", proof).expect_status(0).json;
    assert_eq!(&statement["predicate"]["heal"], id);

    fs::copy(proof, host.path("proof.json")).unwrap();
    let recipe = include_str!("../../docs/security/proofs.md").split("```sh\n");
    let mut recipe = recipe.filter_map(|rest| Some(rest.split_once("```")?.0));
    let openssl = recipe.find(|block| block.contains("pkeyutl")).unwrap();
    assert!(shell(&host.path(""), openssl).contains("Verified Successfully"));

    let verify = "proof verify proof.json --key key.pem";
    let alone = elsewhere(&host, verify).expect_status(0).stdout;
    assert!(alone.starts_with("verified: the signature only"), "{alone}");
    fs::write(host.path("fix.patch"), "other").unwrap();
    let wrong = elsewhere(&host, verify).expect_status(1).stdout;
    assert!(wrong.contains("the patch has SHA-256"), "{wrong}");
    elsewhere(&host, &format!("{verify} --patch absent")).expect_status(2);
    elsewhere(&host, "proof verify proof.json").expect_status(2);
    elsewhere(&host, "proof verify proof.json --key fix.patch").expect_status(2);

    let head = head(&host);
    assert!(healed.stderr.contains(&head), "{}", healed.stderr);
    let report = host.run(&["audit", "verify", "--head", &head]);
    assert_eq!(report.expect_status(0).json["files"], 2);
    let export = save_export(&host);
    let seen = outsider(&host, "export", "trail.jsonl").expect_status(0);
    assert_eq!(seen.json, json!({"head": head, "seals": 1}));

    let private = fs::read_to_string(host.state.join("keys/host.pem")).unwrap();
    let secret = private.lines().nth(1).unwrap();
    assert!(!export.contains(secret) && !healed.stderr.contains(secret));
    let holders = format!("grep -rlF -e '{secret}' keys heals ledger.db*");
    assert_eq!(shell(&host.state, &holders), "keys/host.pem");
}

const OLD: &str = "state/heals/049a30c9d79a";

/// A host with one heal from before proofs and events were signed.
fn upgraded_host() -> Host {
    let host = Host::bare();
    fs::create_dir_all(host.path(OLD)).unwrap();
    let fixture = format!("{ROOT}/tests/fixtures/released");
    let copy = format!("cp '{fixture}'/fix.patch '{fixture}'/proof.json .");
    shell(&host.path(OLD), &copy);
    let steps =
        (1..=4).map(|step| format!("{ROOT}/orchestrator/control/ledger/src/db/00{step}.sql"));
    let files = steps.chain([format!("{fixture}/rows.sql")]);
    let sql: String = files
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    change_ledger(&host, &sql);
    change_ledger(
        &host,
        "PRAGMA user_version = 4; PRAGMA application_id = 0x6865616c",
    );
    host.run(&["audit", "verify"]).expect_status(1);
    host.run(&["list"]).expect_status(0);
    host
}

fn change_ledger(host: &Host, sql: &str) {
    let ledger = rusqlite::Connection::open(host.state.join("ledger.db")).unwrap();
    ledger.execute_batch(sql).unwrap();
}

#[test]
fn an_old_ledger_is_signed_and_its_proof_is_called_unsigned() {
    let host = upgraded_host();
    let report = host.run(&["audit", "verify"]).expect_status(0).json;
    assert_eq!(report["signed_later"], 9);
    let verdict = host.run(&["proof", "verify", &format!("{OLD}/proof.json")]);
    let verdict = verdict.expect_status(1).json;
    assert!(verdict["problems"].to_string().contains("unsigned"));
    assert_eq!(verdict["patch"], "matches");
    elsewhere(&host, &format!("proof verify {OLD}/proof.json")).expect_status(1);
}

#[test]
fn an_export_is_checked_offline_and_a_change_to_it_is_named() {
    let host = upgraded_host();
    save_key(&host);
    let export = save_export(&host);
    let verify = format!(
        "audit verify trail.jsonl --key key.pem --head {}",
        head(&host)
    );
    elsewhere(&host, &verify).expect_status(0);
    outsider(&host, "export", "trail.jsonl").expect_status(0);
    for (from, to, named) in [
        ("on the base", "on the vase", "event 4 "),
        (":4391", ":4390", "event 9 "),
    ] {
        fs::write(host.path("trail.jsonl"), export.replace(from, to)).unwrap();
        let finding = elsewhere(&host, &verify).expect_status(1).stdout;
        assert!(finding.contains(named), "{finding}");
        outsider(&host, "export", "trail.jsonl").expect_status(1);
    }
    for unusable in [
        "audit verify",
        "audit verify absent --key key.pem",
        "audit export",
    ] {
        elsewhere(&host, unusable).expect_status(2);
    }
    host.run(&["audit", "verify", "--head", "9:abc"])
        .expect_status(2);
}

#[test]
fn the_key_is_private_suits_openssl_and_can_be_rotated_by_several_at_once() {
    let host = upgraded_host();
    let keys = host.state.join("keys");
    assert_eq!(shell(&keys, "stat -c %a host.pem"), "600");
    shell(
        &keys,
        "openssl pkey -in host.pem -pubout | cmp - host.pub.pem",
    );
    save_key(&host);
    let rotate = || Started::new(host.command(&["proof", "rotate-key"]));
    for started in [rotate(), rotate(), rotate()] {
        started.wait().expect_status(0);
    }
    let report = host.run(&["audit", "verify"]).expect_status(0).json;
    assert_eq!(report["events"], 12);
    let with_saved_keys = || host.run(&["audit", "verify", "--key", "key.pem"]);
    assert_eq!(with_saved_keys().expect_status(1).json["event"], 10);
    save_key(&host);
    with_saved_keys().expect_status(0);
}

#[test]
fn only_a_sound_ledger_is_pruned() {
    let host = upgraded_host();
    let prune = |date| host.run(&["audit", "prune", "--before", date]);
    prune("last week").expect_status(2);
    assert_eq!(prune("2001-01-01").expect_status(0).json["events"], 0);

    change_ledger(&host, "UPDATE heals SET tokens = 1");
    assert_eq!(prune("2999-01-01").expect_status(1).json["event"], 9);
    change_ledger(&host, "UPDATE heals SET tokens = 0");
    let pruned = prune("2999-01-01T00:00:00+02:00").expect_status(0);
    assert!(pruned.stderr.contains(&head(&host)) && !host.path(OLD).exists());
    assert_eq!(host.run(&["list"]).json, json!([]));
    let report = host.run(&["audit", "verify"]).expect_status(0).json;
    assert_eq!(report["pruned_through"], 9);

    fs::write(host.state.join("ledger.db"), "shopping list").unwrap();
    host.run(&["audit", "verify"]).expect_status(1);
}

#[test]
fn a_pause_that_was_rolled_back_is_reported_until_it_is_repaired() {
    let host = Host::bare();
    host.run(&["resume"]).expect_status(0);
    fs::copy(host.state.join("ledger.db"), host.path("earlier.db")).unwrap();
    host.run(&["pause"]).expect_status(0);
    let head = head(&host);
    let earlier = host.path("earlier.db").display().to_string();
    let put_back = format!("ATTACH '{earlier}' AS old; REPLACE INTO books SELECT * FROM old.books");
    change_ledger(&host, &put_back);

    let verify = || host.run(&["audit", "verify", "--head", &head]);
    for (command, status) in [("resume", 3), ("offers", 3), ("doctor", 1)] {
        let ended = host.run(&[command]).expect_status(status);
        let said = ended.stdout + &ended.stderr;
        assert!(said.contains("`healhost audit repair`"), "{said}");
    }
    host.run(&["proof", "rotate-key"]).expect_status(0);
    verify().expect_status(1);
    let repaired = host.run(&["audit", "repair"]).expect_status(0).json;
    assert_eq!(
        repaired,
        json!({"repaired": ["host"], "spend_unknown": false})
    );
    verify().expect_status(0);
    assert!(host.run(&["status"]).stdout.contains("repaired the ledger"));
    host.run(&["resume"]).expect_status(0);
}
