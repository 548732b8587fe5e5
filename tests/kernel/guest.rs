//! Guests on the minimal kernel. These also run on Firecracker, in the lab host.

use crate::harness::{CHECK, FIX, Host, Repo, vmm};
use crate::{IMAGE, lend};
use std::fs;

fn host_with_the_image() -> Host {
    let host = Host::bare();
    lend(&host, "images");
    host
}

/// Runs those classes of `probe.py` in a clone of a snapshot.
fn probe(host: &Host, image: &str, classes: &str) {
    let repo = Repo::sample(&host.path("probed"));
    fs::write(host.path("probed/probe.py"), include_str!("probe.py")).unwrap();
    repo.run("git add -A; git commit -qm 'Probe the kernel'");
    let driver = match vmm().as_str() {
        "firecracker" => "Firecracker",
        _ => "",
    };
    let check = format!("python3 probe.py {classes} {driver}");
    let ended = host.heal_in(&repo, &check, &["--image", image]);
    let log = ended.log("reproduce");
    assert!(log.contains(&"OK".into()), "{}", log.join("\n"));
    ended.expect("already-green");
}

#[test]
fn a_red_check_is_healed_on_the_minimal_kernel() {
    let host = host_with_the_image();
    let repo = Repo::sample(&host.path("sample"));
    let check = format!("uname -r | cut -d- -f2; {CHECK}");
    let more = ["--image", IMAGE, "--fixer-cmd", FIX];
    let ended = host.heal_in(&repo, &check, &more).expect("healed");
    ended.assert_logged("verify", "healhost");
}

#[test]
fn the_minimal_kernel_has_what_test_suites_use() {
    probe(&host_with_the_image(), IMAGE, "Both Minimal");
}

#[test]
fn debians_kernel_passes_the_same_probe() {
    probe(&Host::new(), "default", "Both");
}
