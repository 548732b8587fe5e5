//! Promise 5: what a guest can reach. Every probe stays inside the VM's own namespace.

use crate::harness::{
    CHECK, Ended, FIX, Host, Started, listen_in, names_in, processes_naming, wait_for,
};
use std::collections::HashMap;
use std::fs;
use std::net::TcpListener;
use std::process::Command;

const CANARY: u16 = 7777;
const MIRROR: u16 = 8418;
/// Prints `open` or `shut` for the canary, the mirror and a documentation address.
const PROBE: &str = "for to in 192.0.2.1/7777 192.0.2.1/8418 198.51.100.7/443; do
    timeout 5 bash -c \": </dev/tcp/$to\" 2>/dev/null && echo open $to || echo shut $to; done";

/// Heals with listeners in each VM's namespace, there from before the VM starts: a canary, and
/// another on the mirror's port where healhost has none. Returns how many were reached.
///
/// A wrapper holds `nft` twice, then does `then`: when it makes a namespace's rules, until both are
/// planted; and when the first VM has ended, until the mirror's port is free for the fix VM.
fn heal_among_canaries(then: &str) -> (Ended, usize) {
    let host = Host::new();
    let waiting = host.path("waiting");
    fs::create_dir(&waiting).unwrap();
    let mark = format!("{}/$$$1", waiting.display());
    let hold = format!("touch {mark}; while [ -e {mark} ]; do sleep 0.1; done");
    host.shadow("nft", &format!("case $1 in -*) {hold};; esac\n{then}"));
    let (check, fixer) = (format!("{PROBE}; {CHECK}"), format!("{PROBE}; {FIX}"));
    let heal = host.start(&check, &["--fixer-cmd", &fixer]);
    let heal = std::thread::spawn(move || heal.wait());

    let (mut canaries, mut is_fix_vm_known) = (HashMap::new(), false);
    let namespace = |pid: &str| format!("/proc/{pid}/ns/net");
    wait_for("the heal to end", || {
        for name in names_in(&waiting) {
            if let Some(pid) = name.strip_suffix("-f") {
                let id = fs::read_link(namespace(pid)).unwrap();
                let listeners =
                    [CANARY, MIRROR].map(|port| (port, listen_in(&namespace(pid), port)));
                canaries.extend(listeners.map(|(port, listener)| ((id.clone(), port), listener)));
            } else if !is_fix_vm_known {
                let second = format!("{}-2", host.query("SELECT id FROM heals")[0]);
                let Some(vmm) = processes_naming(&second).pop() else {
                    continue;
                };
                let id = fs::read_link(namespace(&vmm.to_string())).unwrap();
                canaries.remove(&(id, MIRROR)).unwrap();
                is_fix_vm_known = true;
            }
            fs::remove_file(waiting.join(name)).unwrap();
        }
        heal.is_finished().then_some(())
    });
    let ended = heal.join().unwrap().expect("healed");
    for role in ["reproduce", "fix", "verify"] {
        ended.assert_logged(role, "shut 198.51.100.7/443");
    }
    ended.assert_logged("fix", "open 192.0.2.1/8418");
    let was_reached = |canary: &&TcpListener| {
        canary.set_nonblocking(true).unwrap();
        canary.accept().is_ok()
    };
    (ended, canaries.values().filter(was_reached).count())
}

#[test]
fn promise_5_a_fix_vm_reaches_the_mirror_alone_and_a_verify_vm_nothing() {
    let (ended, reached) = heal_among_canaries("exec nft \"$@\"");
    assert_eq!(reached, 0);
    let denied = |role| {
        let attempts = ended
            .each("denied", "vm")
            .into_iter()
            .zip(ended.each("denied", "to"));
        let own = attempts.filter(|(vm, _)| *vm == ended.vm(role));
        own.map(|(_, to)| to).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(denied("fix"), "192.0.2.1:7777 198.51.100.7:443");
    for role in ["reproduce", "verify"] {
        assert_eq!(
            denied(role),
            "192.0.2.1:7777 192.0.2.1:8418 198.51.100.7:443"
        );
    }
}

#[test]
fn promise_5_a_lost_ruleset_opens_the_canaries_but_no_way_out() {
    let (_, reached) = heal_among_canaries("echo {}");
    // Two in each of four VMs, but for the mirror's port in the fix VM.
    assert_eq!(reached, 7);
}

#[test]
fn promise_5_the_mirror_refuses_a_push_and_any_other_repository() {
    let host = Host::new();
    let fixer = r#"git clone -q "$HEALHOST_GIT_URL" /tmp/new && echo cloned
        git -c protocol.version=0 clone -q "$HEALHOST_GIT_URL" /tmp/old && echo cloned as of old
        git push -q "$HEALHOST_GIT_URL" HEAD:refs/heads/pushed || echo no push
        git ls-remote "${HEALHOST_GIT_URL/repo/other}" || echo no other
        exec 3<>/dev/tcp/192.0.2.1/8418
        printf 'GET /repo.git/../../ledger.db HTTP/1.0\r\n\r\n' >&3; head -c 12 <&3; echo; false"#;
    let ended = host.fix_with(fixer).expect("no-fix");
    for line in [
        "cloned",
        "cloned as of old",
        "no push",
        "no other",
        "HTTP/1.0 404",
    ] {
        ended.assert_logged("fix", line);
    }
    assert!(
        ended
            .log("fix")
            .join("\n")
            .contains("this mirror is read-only")
    );
    let refusals = host.query("SELECT detail FROM events WHERE kind = 'refused'");
    assert_eq!(refusals.len(), 3, "{refusals:?}");
}

#[test]
fn promise_5_the_hosts_own_firewall_does_not_matter() {
    let host = Host::new();
    let heal = host.heal_command(
        CHECK,
        &[
            "--fixer-cmd",
            &format!("git fetch $HEALHOST_GIT_URL; {FIX}"),
        ],
    );
    let drop_all = "nft add table inet wall; for hook in input forward output; do
        nft add chain inet wall $hook \"{ type filter hook $hook priority 0; policy drop; }\"; done";
    let mut walled = Command::new("unshare");
    walled.args([
        "--net",
        "sh",
        "-ec",
        &format!("PATH=$PATH:/usr/sbin; {drop_all}; exec \"$@\""),
        "-",
    ]);
    walled.arg(heal.get_program()).args(heal.get_args());
    Started::new(walled).wait().expect("healed");
}
