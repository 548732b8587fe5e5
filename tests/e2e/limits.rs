//! Guests that misbehave, and hosts that run short. Each heal ends with a reason and leaves nothing.

use crate::harness::{CHECK, Host, Started};
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;
use std::time::Instant;

#[test]
fn a_check_that_hangs_is_timed_out_with_its_children() {
    let (host, began) = (Host::new(), Instant::now());
    let ended = host.heal("setsid sleep 900 & sleep 900", &["--timeout", "2"]);
    ended
        .expect("no-fix")
        .because("the check timed out after 2 s");
    assert!(began.elapsed().as_secs() < 300);
}

#[test]
fn a_fixer_that_hangs_is_timed_out_and_its_work_dropped() {
    let host = Host::new();
    host.configure("[limits]\nfixer_timeout = 3");
    let ended = host.fix_with(&format!("{}; sleep 900", crate::harness::FIX));
    ended
        .expect("no-fix")
        .because("the fixer timed out after 3 s");
}

#[test]
fn a_check_that_floods_its_output_is_stopped_in_bounded_memory() {
    let host = Host::new();
    // Twice the default, since an unoptimised program's own pages take over half of 64 MiB.
    host.configure("[limits]\noutput_mib = 128");
    let ended = host
        .heal("yes", &[])
        .expect("environment")
        .because("limits.output_mib");
    assert!(
        (1..96 << 10).contains(&ended.peak_kib),
        "{} KiB",
        ended.peak_kib
    );
}

#[test]
fn a_fork_bomb_is_stopped() {
    let host = Host::new();
    host.configure("[limits]\nprocesses = 64");
    let ended = host.heal("bomb() { bomb | bomb & }; bomb; sleep 900", &[]);
    ended.expect("environment").because("limits.processes");
}

#[test]
fn a_check_that_fills_its_disk_is_told_so() {
    let ended = Host::new().heal("cat /dev/zero >big", &[]);
    ended.expect("environment").because("sandbox.disk_mib");
}

#[test]
fn a_check_that_eats_all_memory_is_told_so() {
    let ended = Host::new().heal("tail /dev/zero", &[]);
    ended.expect("environment").because("sandbox.memory_mib");
}

#[test]
fn an_endless_path_from_a_guest_does_not_hold_up_the_host() {
    let plant = r"printf -v deep 'a/%.0s' {1..20000}; export GIT_INDEX_FILE=/work/.healhost/index
        git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:check.sh),${deep}f";
    Host::new()
        .fix_with(plant)
        .expect("rejected")
        .because("is too long");
}

#[test]
fn a_vmm_that_is_killed_is_a_fault_of_the_host() {
    let host = Host::new();
    let heal = host.start("sleep 900", &[]);
    let vmm = Pid::from_raw(host.await_vm("reproduce")).unwrap();
    kill_process(vmm, Signal::KILL).unwrap();
    heal.wait().expect("error").because("killed by signal 9");
    host.assert_clean();
}

#[test]
fn ctrl_c_ends_the_heal_and_its_vm() {
    let host = Host::new();
    let heal = host.start(CHECK, &["--fixer-cmd", "sleep 900"]);
    host.await_vm("fix");
    let began = Instant::now();
    heal.signal(Signal::INT);
    heal.wait().expect("error").because("interrupted");
    assert!(began.elapsed().as_secs() < 20);
    host.assert_clean();
}

#[test]
fn a_volume_too_small_for_a_snapshot_is_refused_and_the_ledger_survives() {
    let host = Host::new();
    let heal = host.heal_command(CHECK, &[]);
    let script = "mv state full; mkdir state; mount -t tmpfs -o size=400m small state
        cp -a full/images state; status=0; \"$@\" || status=$?
        \"$1\" --state-dir state list >&2; exit $status";
    let mut small = Command::new("unshare");
    small
        .args(["--mount", "sh", "-ec", script, "-"])
        .current_dir(host.path(""));
    small.arg(heal.get_program()).args(heal.get_args());
    let ended = Started::new(small)
        .wait()
        .expect("error")
        .because("MiB are free");
    assert!(ended.stderr.contains(ended.field("id")), "{}", ended.stderr);
}

#[test]
fn a_guest_is_held_to_its_disk_and_network_rates() {
    let host = Host::new();
    host.configure("disk_mib_per_sec = 8\nnetwork_mib_per_sec = 1");
    let repo = crate::harness::Repo::sample(&host.path("large"));
    let mut setup = "time -p dd if=/dev/zero of=/work/zeros bs=1M count=32 conv=fsync".to_owned();
    // QEMU has no limit for a network.
    let has_network_limit = crate::harness::vmm() == "firecracker";
    if has_network_limit {
        repo.run("head -c 12M /dev/urandom >noise; git add noise; git commit -qm Noise");
        setup += "; rm /work/zeros; time -p git clone -q --bare $HEALHOST_GIT_URL /work/again";
    }
    let ended = host.heal_in(&repo, "true", &["--setup", &setup]);
    let log = ended.expect("already-green").log("prepare");
    let times = log.iter().filter_map(|line| line.strip_prefix("real "));
    let times: Vec<f64> = times.map(|time| time.parse().unwrap()).collect();
    let floors = [2.5, 10.0]
        .into_iter()
        .take(1 + usize::from(has_network_limit));
    assert_eq!(times.len(), floors.len(), "{log:?}");
    assert!(
        times.iter().zip(floors).all(|(time, floor)| *time > floor),
        "{times:?}"
    );
}
