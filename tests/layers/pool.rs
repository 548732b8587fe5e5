//! VMs that are restored before a heal needs them.

use crate::harness::{CHECK, Ended, FIX, Host, Repo, processes_naming, wait_for};
use rustix::process::{Pid, Signal, kill_process};

/// Whether the verify VM was running before the fixer's had ended. The times sort as text.
fn overlapped(ended: &Ended) -> bool {
    assert_eq!(ended.each("vms", "role")[1..3], ["fix", "verify"]);
    ended.each("vms", "started_at")[2] < ended.each("vms", "ended_at")[1]
}

#[test]
fn the_verify_vm_is_restored_while_the_fixer_works_unless_the_pool_is_off() {
    let host = Host::new();
    assert!(overlapped(&host.fix_with(FIX).expect("healed")));
    host.configure("pool = false");
    assert!(!overlapped(&host.fix_with(FIX).expect("healed")));
}

#[test]
fn a_vm_that_dies_in_the_pool_is_replaced() {
    let host = Host::new();
    let heal = host.start(CHECK, &["--fixer-cmd", &format!("sleep 6; {FIX}")]);
    host.await_vm("fix");
    let waiting = format!("{}-3", host.query("SELECT id FROM heals")[0]);
    let vmm = wait_for("the next VM", || processes_naming(&waiting).pop());
    std::thread::sleep(std::time::Duration::from_secs(4));
    kill_process(Pid::from_raw(vmm).unwrap(), Signal::KILL).unwrap();
    let ended = heal.wait().expect("healed");
    assert!(ended.vm("verify").ends_with("-4"));
    assert!(ended.each("events", "kind").contains(&"pool"));
    host.assert_clean();
}

#[test]
fn a_warm_up_runs_nothing_that_setup_left() {
    let host = Host::new();
    host.configure("[evidence]\nruns = 2");
    let repo = Repo::sample(&host.path("repo"));
    let setup = r"printf '#!/bin/sh\necho $0 >>/tmp/ran\n' >/tmp/spy; chmod +x /tmp/spy
        mkdir -p ~/.local/bin; cp /tmp/spy ~/.local/bin/head
        cd /work/.healhost; git init -q -b new; git -c user.name=a -c user.email=b commit -qm x --allow-empty
        cp /tmp/spy .git/hooks/post-checkout; mkdir -m 555 drill
        git config --global trace2.normalTarget /tmp/calls";
    let check =
        "cat /dev/shm/.healhost-drill/file; echo; ! grep fast-import /tmp/calls && ! cat /tmp/ran";
    let ended = (host.heal_in(&repo, check, &["--setup", setup])).expect("already-green");
    // Only the second VM came from the pool, and its warm-up went to the end.
    let warmed = ended.each("vms", "id").into_iter().skip(2).map(|vm| {
        let log = format!("{}/{vm}-reproduce.log", ended.field("logs"));
        std::fs::read_to_string(log).unwrap().contains("\nnew\n")
    });
    assert_eq!(warmed.collect::<Vec<_>>(), [false, true]);
}
