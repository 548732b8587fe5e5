//! Without the sandbox service: root's healhost has a private daemon, and no privilege itself.

use crate::harness::{
    HEALHOST, Host, Repo, Started, names_in, processes_naming, sample, shell, status_of, wait_for,
};
use healhost_sandbox::settings::SandboxSettings;
use healhost_sandbox::{BundledImage, EmptyBaseline, Machine, PrivateChild, Sandbox};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;

const DAC_READ_SEARCH: &str = "0000000000000004";
/// CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, NET_ADMIN, SYS_ADMIN and MKNOD.
const DAEMONS_NINE: &str = "00000000082010eb";

#[test]
fn a_heal_keeps_only_the_right_to_read_and_its_privileged_children_have_no_key() {
    let host = Host::new();
    let heal = host.start("sleep 900", &[]);
    host.await_vm("reproduce");
    for thread in names_in(format!("/proc/{}/task", heal.pid()).as_ref()) {
        // A thread may end meanwhile.
        let Ok(status) = fs::read_to_string(format!("/proc/{thread}/status")) else {
            continue;
        };
        for set in ["CapPrm", "CapEff", "CapBnd", "CapAmb"] {
            assert!(
                status.contains(&format!("{set}:\t{DAC_READ_SEARCH}")),
                "{status}"
            );
        }
        assert!(status.contains("NoNewPrivs:\t1"));
    }
    let daemon = daemon_of(&host, &heal);
    for set in ["CapPrm", "CapBnd"] {
        assert_eq!(status_of(daemon, set), DAEMONS_NINE);
    }
    let builder = processes_naming(&format!("{}\0image\0builder", host.state.display()))[0];
    for child in [daemon, builder.cast_unsigned()] {
        let environment = fs::read_to_string(format!("/proc/{child}/environ")).unwrap();
        assert!(!environment.contains("HEALHOST_MODEL_KEY"));
    }

    heal.signal(Signal::INT);
    heal.wait().expect("error").because("SIGINT");
    assert_eq!(processes_naming(host.state.to_str().unwrap()), [0; 0]);
    host.assert_clean();
}

/// A child that the daemon has just forked has the same command line.
fn daemon_of(host: &Host, heal: &Started) -> u32 {
    wait_for("one daemon", || match host.daemons()[..] {
        [pid] if status_of(pid.cast_unsigned(), "PPid") == heal.pid().to_string() => {
            Some(pid.cast_unsigned())
        }
        _ => None,
    })
}

#[test]
fn what_record_may_write_is_not_passed_on_to_git() {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    repo.run("chown -R 61001 .; chmod 700 .");
    let seen = host.path("seen");
    let spy = format!(
        "grep -h CapPrm /proc/$PPID/status /proc/$$/status | cut -f2 | xargs >{}; exit 1",
        seen.display()
    );
    host.shadow("git", &spy);
    host.run(&["record", repo.name(), "--check", "true", "--dry-run"]);
    // CHOWN, DAC_OVERRIDE and DAC_READ_SEARCH, then the last alone.
    let expected = format!("0000000000000007 {DAC_READ_SEARCH}\n");
    assert_eq!(fs::read_to_string(seen).unwrap(), expected);
}

#[test]
fn a_state_directory_and_a_backup_may_be_in_another_users_directory() {
    let mut host = Host::bare();
    shell(&host.path(""), "install -d -m 700 -o 61001 home backups");
    host.run(&["pause"]).expect_status(0);
    host.run(&["backup", "backups/one.tar"]).expect_status(0);
    assert_eq!(shell(&host.path("backups"), "stat -c %u one.tar"), "61001");
    host.state = host.path("home/state");
    host.run(&["pause"]).expect_status(0);
}

#[test]
fn a_program_that_only_another_user_may_run_still_runs() {
    let host = Host::bare();
    let git = shell(&host.path(""), "command -v git");
    let ran = host.path("ran");
    host.shadow("git", &format!(r#": >{ran:?}; exec {git} "$@""#));
    shell(&host.path("bin"), "chown 61001 git; chmod 700 git");
    let ended = host.run(&["heal", sample().name(), "--check", "true", "--dry-run"]);
    ended.expect("planned");
    assert!(ran.exists());
}

#[test]
fn promise_9_the_next_command_removes_what_a_killed_daemon_left() {
    let host = Host::new();
    let heal = host.start("sleep 900", &[]);
    let vmm = host.await_vm("reproduce");
    let daemon = Pid::from_raw(daemon_of(&host, &heal).cast_signed()).unwrap();
    kill_process(daemon, Signal::KILL).unwrap();
    heal.wait().expect("error").because("healhost-sandboxd");
    wait_for("the VMM to go", || {
        let line = fs::read(format!("/proc/{vmm}/cmdline"));
        line.unwrap_or_default().is_empty().then_some(())
    });
    let left = names_in(&host.state.join("run"));
    assert!(left.iter().any(|name| name.starts_with("vm-")), "{left:?}");
    wait_for("the next command to clear up", || {
        host.run(&["list"]).expect_status(0);
        names_in(&host.state.join("run")).is_empty().then_some(())
    });
    host.assert_clean();
}

#[test]
fn a_missing_image_is_built_by_a_child_that_has_kept_roots_privileges() {
    let host = Host::bare();
    host.shadow(
        "unshare",
        "echo E: $(grep CapEff /proc/self/status); exit 1",
    );
    let ended = host.run(&["heal", sample().name(), "--check", "true"]);
    let all = status_of(std::process::id(), "CapEff");
    let stderr = ended.expect_status(3).stderr;
    assert!(
        stderr.contains(&format!("build image default: CapEff: {all}")),
        "{stderr}"
    );
    host.assert_clean();
}

#[tokio::test]
async fn promise_10_only_a_benchmarks_daemon_starts_a_bare_vmm() {
    let host = Host::new();
    let daemon = PrivateChild::daemon(HEALHOST.as_ref(), &host.state).unwrap();
    let settings = SandboxSettings {
        vmm: serde_json::from_value(crate::harness::vmm().into()).unwrap(),
        ..SandboxSettings::default()
    };
    let machine = Machine {
        vcpus: 1,
        memory_mib: 256,
        disk_mib: 64,
    };
    let sandbox = Sandbox::private(&daemon.socket, settings, machine).unwrap();
    let empty = EmptyBaseline::build(&sandbox, BundledImage::Default, 1);
    let empty = empty.await.unwrap();
    let refusal = empty.time_bare_restore().await.unwrap_err().to_string();
    assert!(refusal.contains("without its jail and rules"), "{refusal}");
}
