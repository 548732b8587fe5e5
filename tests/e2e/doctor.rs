//! `doctor`, and installing what it asks for.

use crate::harness::{Ended, HEALHOST, Host, Started, names_in, shell};
use serde_json::Value;
use std::process::Command;

#[track_caller]
fn finding<'a>(ended: &'a Ended, subject: &str, level: &str) -> &'a Value {
    let findings = ended.json.as_array().unwrap();
    for one in findings {
        assert_eq!(one["mend"].is_null(), one["level"] == "ok", "{one}");
    }
    let is_it = |one: &&Value| one["subject"] == subject && one["level"] == level;
    let found = findings.iter().find(is_it);
    found.unwrap_or_else(|| panic!("no {level} for {subject} in {}", ended.stdout))
}

#[test]
fn doctor_restores_a_probe_vm_and_leaves_the_cache_as_it_was() {
    let host = Host::new();
    let cached = names_in(&host.state.join("baselines"));
    let ended = host.run(&["doctor"]).expect_status(0);
    for subject in ["image default", "probe VM", "egress", "guest clock", "jail"] {
        finding(&ended, subject, "ok");
    }
    if ended.json[0]["detail"] == "qemu" {
        finding(&ended, "seccomp", "ok");
    }
    assert_eq!(names_in(&host.state.join("baselines")), cached);
    host.assert_clean();
}

#[test]
fn served_doctor_fails_a_firewall_that_keeps_no_record_a_missing_image_and_an_open_key() {
    let mut host = Host::new();
    host.hand_to_service();
    shell(&host.path(""), "echo key >key; chmod 644 key");
    let check = |image| {
        format!(
            "[[repo.check]]\nname = '{image}'\njobs = ['{image}']\nrun = 'true'\nimage = '{image}'\n"
        )
    };
    let (built, missing) = (check("default"), check("go"));
    host.configure(&format!(
        "[publish]\nsigning_key_file = 'key'\n[[repo]]\nname = 'a/b'\n{built}{missing}"
    ));
    finding(
        &host.run(&["doctor"]).expect_status(1),
        "sandbox",
        "failure",
    );

    let nft = shell(&host.path(""), "PATH=$PATH:/usr/sbin command -v nft");
    let forgetful =
        format!("if [ \"$1\" = -f ]; then sed /@denied/d | {nft} -f -; else {nft} \"$@\"; fi");
    host.shadow("nft", &forgetful);
    let _sandbox = host.start_sandbox();
    let ended = host.run(&["doctor"]).expect_status(1);
    finding(&ended, "probe VM", "ok");
    finding(&ended, "image go", "failure");
    finding(&ended, "publish.signing_key_file", "failure");
    assert_eq!(
        finding(&ended, "egress", "failure")["detail"],
        "another port was not recorded, another address was not recorded, UDP was not recorded"
    );
    host.await_clean_sandbox();
    assert_eq!(names_in(&host.path("sandbox/baselines")).len(), 1);
    assert_eq!(shell(&host.state, "find . -user root"), "");
}

#[test]
fn what_doctor_cannot_try_is_a_warning_and_it_creates_nothing() {
    let host = Host::bare();
    shell(&host.path(""), "echo key >key; chmod 644 key; chmod 755 .");
    host.configure(
        "[publish]\nsigning_key_file = 'key'\n\
         [[repo]]\nname = 'a/b'\n[[repo.check]]\nname = 't'\nrun = 'true'\nimage = 'go'",
    );
    let ended = host.run(&["doctor"]).expect_status(0);
    for subject in ["image go", "probe VM", "publish.signing_key_file"] {
        finding(&ended, subject, "warning");
    }

    let unprivileged = host.command_of(65534, 65534, &["doctor"]);
    let ended = Started::new(unprivileged).wait().expect_status(0);
    assert_eq!(
        finding(&ended, "probe VM", "warning")["mend"],
        "run `sudo healhost doctor`"
    );

    let mut plain = Command::new(HEALHOST);
    plain.args(
        host.command(&["doctor"])
            .get_args()
            .filter(|word| *word != "--json"),
    );
    let text = Started::new(plain).wait().expect_status(0).stdout;
    assert!(
        text.contains("mend: run `healhost image build go`"),
        "{text}"
    );
    assert!(!host.state.exists());
}

#[test]
fn doctor_fails_a_damaged_image_signing_key_or_ledger() {
    let host = Host::new();
    drop(healhost_ledger::Ledger::open(&host.state).unwrap());
    shell(
        &host.state,
        "rm images/default/kernel; echo x >keys/host.pem",
    );
    let ended = host.run(&["doctor"]).expect_status(1);
    finding(&ended, "image default", "failure");
    finding(&ended, "signing key", "failure");
    finding(&ended, "ledger", "ok");
    shell(
        &host.state,
        "rm -f ledger.db*; yes | head -c 8192 >ledger.db",
    );
    finding(&host.run(&["doctor"]).expect_status(1), "ledger", "failure");
}

#[test]
fn a_shortage_is_a_warning_and_starts_no_probe() {
    let host = Host::new();
    host.configure("[watch]\nspare_memory_mib = 4000000");
    shell(&host.state, "rm images/default/kernel");
    let ended = host.run(&["doctor"]).expect_status(0);
    finding(&ended, "memory and disk", "warning");
    let detail = finding(&ended, "probe VM", "warning")["detail"].to_string();
    assert!(detail.contains("room is short"), "{detail}");
}

#[test]
fn firecracker_is_installed_only_from_an_archive_that_is_pinned() {
    let host = Host::bare();
    let pin = shell(
        &host.path(""),
        "mkdir release-v9.0.0-x86_64; for name in firecracker jailer cpu-template-helper; do
            echo \"echo $name\" >release-v9.0.0-x86_64/$name-v9.0.0-x86_64; done
        tar -czf release.tgz release-v9*; sha256sum release.tgz | cut -c-64",
    );
    let install = [
        "firecracker",
        "install",
        "--prefix",
        "opt",
        "--archive",
        "release.tgz",
    ];
    host.run(&install).expect_refusal("nothing was installed");
    assert!(!host.path("opt").exists());
    let ended = host.run(&[&install[..], &["--sha256", &pin.to_uppercase()]].concat());
    let ended = ended.expect_status(0);
    assert_eq!(
        [ended.field("sha256"), ended.field("pinned_by")],
        [&pin, "administrator"]
    );
    assert_eq!(
        shell(&host.path("opt/bin"), "for name in *; do ./$name; done"),
        "firecracker\njailer"
    );
}
