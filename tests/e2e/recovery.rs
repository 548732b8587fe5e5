//! Promise 9: what the next start makes of a crash.

mod full_disk;

use crate::harness::{CHECK, Ended, FIX, Host, names_in, processes_naming, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::time::Instant;

#[test]
fn promise_9_after_kill_9_in_any_vm_the_next_start_clears_up() {
    let host = Host::new();
    let hang_once_green = format!("{CHECK}; sleep 900");
    let steps: [(&str, &str, &[&str]); 4] = [
        ("prepare", CHECK, &["--setup", "sleep 900"]),
        ("reproduce", "sleep 900", &[]),
        ("fix", CHECK, &["--fixer-cmd", "sleep 900"]),
        ("verify", &hang_once_green, &["--fixer-cmd", FIX]),
    ];
    for (role, check, options) in steps {
        let heal = host.start(check, options);
        host.await_vm(role);
        heal.signal(Signal::KILL);
        heal.wait();
        let id = host
            .query("SELECT id FROM heals WHERE outcome IS NULL")
            .remove(0);
        wait_for("the VM to die with healhost", || {
            processes_naming(&id).is_empty().then_some(())
        });
        host.await_no_daemon();
        assert!(!names_in(&host.state.join("run")).is_empty());
        // As if the kill had come just before the ledger named the patch.
        let patch = host.state.join("heals").join(&id).join("fix.patch");
        fs::write(&patch, "").unwrap();

        let shown = host.run(&["show", &id]).expect_status(0);
        assert_eq!(shown.field("outcome"), "error");
        shown.because(&format!("killed during {role}"));
        assert!(!patch.exists());
        host.assert_clean();
    }
    host.fix_with(FIX).expect("healed");
}

#[test]
fn promise_9_recovery_spares_a_running_heal_and_a_strangers_files() {
    let host = Host::new();
    let heal = host.start("sleep 900", &[]);
    let vmm = host.await_vm("reproduce");
    fs::create_dir(host.state.join("run/stranger")).unwrap();
    let listed = host.run(&["list"]).expect_status(0);
    assert_eq!(listed.json[0]["state"], "reproduce");
    assert!(listed.json[0]["outcome"].is_null());
    assert_eq!(host.await_vm("reproduce"), vmm);
    heal.signal(Signal::TERM);
    heal.wait().expect("error").because("SIGTERM");
    assert_eq!(names_in(&host.state.join("run")), ["stranger"]);
}

#[test]
fn a_damaged_snapshot_fails_one_heal_and_is_then_rebuilt() {
    let host = Host::new();
    // The file is shared with other tests, so it is replaced and not written to.
    crate::harness::shell(&host.state, "cd baselines/*; rm state; echo damaged >state");
    host.heal("true", &[])
        .expect("error")
        .because("rebuilds the baseline");
    let ended = host.heal("true", &[]).expect("already-green");
    assert_eq!(
        ended.each("vms", "role"),
        ["prepare", "prepare", "reproduce"]
    );
}

/// As `wait_for`, for something that lasts only as long as a restore.
fn wait_closely<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed().as_secs() < 120, "the moment was missed");
        std::thread::yield_now();
    }
}

/// Runs a heal whose first VM, a restore, gets `signal` before its guest has answered.
fn interrupt_a_restore(host: &Host, signal: Signal) -> Ended {
    let heal = host.start("true", &[]);
    let id = wait_closely(|| {
        let mut claims = host.state.join("run").read_dir().ok()?.flatten();
        claims.find_map(|claim| {
            let name = claim.file_name().into_string().ok()?;
            Some(name.strip_prefix("heal-")?.get(..12)?.to_owned())
        })
    });
    let vmm = wait_closely(|| processes_naming(&format!("{id}-1")).pop());
    kill_process(Pid::from_raw(vmm).unwrap(), signal).unwrap();
    heal.wait().expect("error")
}

fn roles_of_a_heal(host: &Host) -> String {
    let ended = host.heal("true", &[]).expect("already-green");
    ended.each("vms", "role").join(" ")
}

#[test]
fn a_restore_that_the_host_kills_never_costs_the_baseline() {
    let host = Host::new();
    for _ in 0..3 {
        interrupt_a_restore(&host, Signal::KILL).because("signal 9");
    }
    assert_eq!(roles_of_a_heal(&host), "reproduce");
}

#[test]
fn an_intact_baseline_is_replaced_only_after_three_failed_restores_in_a_row() {
    let host = Host::new();
    let crash = |times| (0..times).for_each(|_| drop(interrupt_a_restore(&host, Signal::VTALARM)));
    crash(2);
    assert_eq!(roles_of_a_heal(&host), "reproduce");
    crash(3);
    assert_eq!(names_in(&host.state.join("baselines")).len(), 1);
    assert_eq!(roles_of_a_heal(&host), "prepare prepare reproduce");
}
