//! Faults in the middle of a heal. [`Appliance::conclude`] says what must hold after each.

use crate::appliance::{Appliance, MAIN, SANDBOX, with};
use serde_json::json;

fn pids(host: &mut Appliance) -> [String; 2] {
    [MAIN, SANDBOX].map(|unit| host.pid(unit))
}

#[test]
fn a_kill_of_the_main_service_loses_nothing() {
    with(|host| {
        let (held, [main, sandbox]) = (host.hold("killed-main"), pids(host));
        host.lab.run(&format!("kill -9 {main}"));
        host.conclude(&held, "error");
        assert!(host.pid(MAIN) != main && host.pid(SANDBOX) == sandbox);
    });
}

#[test]
fn a_kill_of_the_sandbox_service_loses_nothing() {
    with(|host| {
        let (held, [main, sandbox]) = (host.hold("killed-sandbox"), pids(host));
        host.lab.run(&format!("kill -9 {sandbox}"));
        host.conclude(&held, "error");
        assert!(host.pid(MAIN) == main && host.pid(SANDBOX) != sandbox);
    });
}

#[test]
fn a_kill_of_a_vmm_loses_nothing() {
    with(|host| {
        let (held, before) = (host.hold("killed-vmm"), pids(host));
        host.lab.run(&format!("kill -9 {}", held.vmm));
        host.conclude(&held, "error");
        assert_eq!(pids(host), before);
    });
}

#[test]
fn a_vmm_that_runs_out_of_memory_stops_no_service() {
    with(|host| {
        let (held, before) = (host.hold("starved"), pids(host));
        host.lab
            .run(&format!("echo 0 >$VMS/{}/memory.max", held.vm));
        host.conclude(&held, "error");
        let kills = host.lab.run("grep 'oom_kill ' $VMS/../memory.events");
        assert_ne!(kills, "oom_kill 0");
        assert_eq!(pids(host), before);
    });
}

#[test]
fn a_hard_reset_loses_nothing() {
    with(|host| {
        let held = host.hold("reset");
        host.lab.reset();
        host.conclude(&held, "error");
    });
}

#[test]
fn a_full_disk_loses_nothing() {
    with(|host| {
        let held = host.hold("full");
        // What fallocate gets before it fails stays allocated.
        let fill = "fallocate -l 1T /var/filler || df --output=avail -B1 $STATE | tail -n 1";
        assert_eq!(host.lab.run(fill).trim(), "0");
        host.release(&held);
        // Long enough for the service to meet the full disk in its next passes too.
        (host.lab).run("within 300 has_no_vm; sleep 15; has_no_vm; rm /var/filler");
        host.conclude(&held, "error");
    });
}

#[test]
fn the_hosts_firewall_neither_opens_nor_closes_a_vms_network() {
    with(|host| {
        let held = host.hold("firewall");
        host.lab.run(
            "nft 'flush ruleset; table inet host {
    chain input { type filter hook input priority 0; policy drop; }
    chain forward { type filter hook forward priority 0; policy drop; }
}'",
        );
        host.release(&held);
        (host.lab).run("within 600 has_patch firewall; nft flush ruleset");
        host.conclude(&held, "healed");
        let denied = &host.healhost(&format!("show {}", held.heal))["denied"];
        assert_eq!(*denied, json!([{"vm": held.vm, "to": "192.0.2.1:22"}]));
    });
}
