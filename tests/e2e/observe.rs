//! Status, metrics, alerts and the journal.

use crate::harness::{CHECK, Ended, Host, Started, promtool, sample};
use serde_json::json;
use std::collections::BTreeMap;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

/// Runs `script` with mounts of its own. `"$@"` is healhost, with the host's options.
fn with_own_mounts(host: &Host, script: &str) -> Ended {
    let (healhost, mut shell) = (host.command(&[]), Command::new("unshare"));
    shell.args(["--mount", "sh", "-ec", script, "-"]);
    shell.arg(healhost.get_program()).args(healhost.get_args());
    shell.current_dir(host.path(""));
    Started::new(shell).wait()
}

fn text_of(host: &Host, command: &str) -> String {
    let with_json = host.command(&[command]);
    let mut plain = Command::new(with_json.get_program());
    plain.args(with_json.get_args().filter(|word| *word != "--json"));
    Started::new(plain).wait().expect_status(0).stdout
}

#[test]
fn a_host_with_no_ledger_has_a_status_and_is_left_without_one() {
    let host = Host::bare();
    let status = host.run(&["status"]).expect_status(0).json;
    let names: Vec<_> = status.as_object().unwrap().keys().cloned().collect();
    let manual = include_str!("../../docs/guides/monitoring.md");
    assert_eq!(names.len(), 14);
    assert!(
        names
            .iter()
            .all(|name| manual.contains(&format!("`{name}")))
    );
    assert!(status["serve"].is_null() && status["disks"][0]["free_bytes"].as_u64() > Some(0));
    assert!(text_of(&host, "status").starts_with("serve    not running\n"));
    assert!(text_of(&host, "metrics").contains("\nhealhost_serve_running 0\n"));
    assert!(!host.state.exists());
}

#[test]
fn status_reads_the_ledger_on_a_full_disk_and_says_when_it_is_damaged() {
    let host = Host::bare();
    let script = "mkdir state; mount -t tmpfs -o size=2m small state
        \"$@\" pause --reason audit >/dev/null
        ! cat /dev/zero >state/filler 2>/dev/null
        \"$@\" status";
    let status = with_own_mounts(&host, script).expect_status(0);
    assert!(status.field("pause").ends_with(": audit"));
    assert!(status.field("shortage").contains("MiB"));
    assert_eq!(status.json["disks"][0]["free_bytes"], 0);

    std::fs::write(host.state.join("ledger.db"), "a letter").unwrap();
    let status = host.run(&["status"]).expect_status(3);
    assert!(
        status
            .field("ledger_error")
            .contains("not a healhost ledger")
    );
    assert!(text_of(&host, "metrics").contains("\nhealhost_ledger_readable 0\n"));
}

#[test]
fn of_two_hundred_repositories_status_shows_those_that_need_a_person() {
    let host = Host::bare();
    let repos = (0..200).map(|number| format!("[[repo]]\nname = 'acme/r{number}'\n"));
    let repos: String = repos.collect();
    host.configure(&format!(
        "[forge]\nkind = 'github'\ntoken_file = 'none'\n{repos}"
    ));
    assert!(text_of(&host, "status").ends_with("\nall 200 repositories are idle\n"));
    for number in 180..194 {
        let repo = format!("acme/r{number}");
        host.run(&["pause", &repo]).expect_status(0);
    }
    let text = text_of(&host, "status");
    assert!(text.lines().count() < 24, "{text}");
    assert!(text.contains("\nacme/r180 ") && text.contains("not shown: 2 busy and 186 idle"));
    assert_eq!(host.run(&["status"]).each("repos", "name").len(), 200);
}

#[test]
fn lines_go_to_the_journal_only_from_its_own_stream_and_none_is_lost() {
    let host = Host::bare();
    std::fs::create_dir_all(host.path("run/systemd/journal")).unwrap();
    let journal = UnixDatagram::bind(host.path("run/systemd/journal/socket")).unwrap();
    journal.set_nonblocking(true).unwrap();
    let show = |stream: &str| {
        let script = format!(
            "mount --bind run /run; export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/{stream})
            \"$@\" show lost"
        );
        with_own_mounts(&host, &script).expect_status(2).stderr
    };
    let (mut entry, line) = ([0; 1000], "healhost: there is no heal \"lost\"");
    assert!(show("1").starts_with(line) && journal.recv(&mut entry).is_err());
    assert_eq!(show("2"), "");
    // An empty datagram comes first, to see whether the journal listens.
    while journal.recv(&mut entry).unwrap() == 0 {}
    assert!(String::from_utf8_lossy(&entry).contains(line));
    drop(journal);
    assert!(show("2").starts_with(line));
}

/// An entry's fields, in either form that the journal's protocol has.
fn fields_of(mut entry: &[u8]) -> BTreeMap<String, String> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let mut fields = BTreeMap::new();
    while let Some(end) = entry.iter().position(|byte| *byte == b'\n') {
        let line = text(&entry[..end]);
        entry = &entry[end + 1..];
        let (name, value) = match line.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => {
                let (length, rest) = entry.split_first_chunk().unwrap();
                let (value, rest) = rest.split_at(u64::from_le_bytes(*length).try_into().unwrap());
                entry = &rest[1..];
                (line, text(value))
            }
        };
        assert_eq!(
            fields.insert(name.clone(), value),
            None,
            "{name} is repeated"
        );
    }
    fields
}

#[test]
fn each_step_is_logged_with_its_heal_and_no_output_forges_a_field() {
    let host = Host::new();
    std::fs::create_dir_all(host.path("run/systemd/journal")).unwrap();
    let socket = host.path("run/systemd/journal/socket");
    let journal = UnixDatagram::bind(&socket).unwrap();
    let reader = std::thread::spawn(move || {
        let (mut buffer, mut entries) = (vec![0; 1 << 16], Vec::new());
        loop {
            let length = journal.recv(&mut buffer).unwrap();
            match &buffer[..length] {
                b"end" => return entries,
                entry => entries.push(fields_of(entry)),
            }
        }
    });
    let script = format!(
        r#"mount --bind run /run; export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2)
        "$@" heal {} --fixer-cmd true --check "printf 'error: \nHEALHOST_REPO=forged'; false""#,
        sample().name()
    );
    let ended = with_own_mounts(&host, &script).expect("rejected");
    let sender = UnixDatagram::unbound().unwrap();
    sender.send_to(b"end", socket).unwrap();

    let mut steps = Vec::new();
    for fields in reader.join().unwrap() {
        assert!(!fields.contains_key("HEALHOST_REPO"), "{fields:?}");
        if let Some(step) = fields.get("HEALHOST_STEP") {
            assert_eq!(ended.json["id"], fields["HEALHOST_HEAL"]);
            assert_eq!(fields["PRIORITY"], "6");
            steps.push(step.clone());
        }
    }
    steps.dedup();
    assert_eq!(steps, ["mirror", "prepare", "reproduce", "fix", "gate"]);
}

#[test]
fn promtool_accepts_the_metrics_of_a_real_heal() {
    let host = Host::new();
    let healing = host.start(&format!("sleep 1; {CHECK} || true"), &[]);
    host.await_vm("reproduce");
    let running = host.run(&["status"]).expect_status(0);
    let heal = healing.wait().expect("already-green");
    assert_eq!(running.each("running", "heal"), [heal.field("id")]);

    let status = host.run(&["status"]).expect_status(0).json;
    assert_eq!(status["today"]["outcomes"], json!({"already-green": 1}));
    let metrics = text_of(&host, "metrics");
    promtool::run(&["check", "metrics"], &metrics);
    let (vmm, seconds) = (heal.each("vms", "vmm")[0], &heal.json["vms"][0]["ready_ms"]);
    let seconds = seconds.as_f64().unwrap() / 1000.0;
    for line in [
        "healhost_heals_total{outcome=\"already-green\"} 1",
        &format!("healhost_vm_start_seconds_sum{{start=\"restore\",vmm=\"{vmm}\"}} {seconds}"),
    ] {
        assert!(metrics.lines().any(|other| other == line), "{metrics}");
    }
    host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn promtool_finds_that_each_alert_fires_when_it_should_and_not_before() {
    let root = env!("CARGO_MANIFEST_DIR");
    let rules = format!("{root}/policies/alerts.yml");
    promtool::run(&["check", "rules", "--lint-fatal", &rules], "");
    let cases = format!("{root}/tests/e2e/observe/alerts.yml");
    promtool::run(&["test", "rules", &cases], "");
    let [rules, cases] = [rules, cases].map(|path| std::fs::read_to_string(path).unwrap());
    for alert in rules
        .lines()
        .filter_map(|line| line.split("- alert: ").nth(1))
    {
        assert!(cases.contains(&format!("alertname=\"{alert}\"")), "{alert}");
    }
}
