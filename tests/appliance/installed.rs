//! The installed package at work, and how its processes are confined.

use crate::appliance::{Appliance, Held, MAIN, OPERATOR, SANDBOX, with};

/// CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, NET_ADMIN, SYS_ADMIN and MKNOD.
const SANDBOX_CAPABILITIES: [u32; 9] = [0, 1, 3, 5, 6, 7, 12, 21, 27];
const FIRST_UID: u32 = 1_900_000_000;

#[test]
fn doctor_passes() {
    with(|host| {
        let findings = host.healhost("doctor");
        let levels = findings.as_array().unwrap().iter().map(|it| &it["level"]);
        assert!(levels.clone().any(|level| level == "ok"), "{findings:#}");
        assert!(levels.clone().all(|level| level != "failure"));
        assert_eq!(host.lab.run("find $STATE ! -user healhost"), "");
    });
}

#[test]
fn systemd_finds_the_units_sound_and_little_exposed() {
    with(|host| {
        let verify = "systemd-analyze verify --man=no /usr/lib/systemd/system/healhost* 2>&1";
        assert_eq!(host.lab.run(verify), "");
        for (unit, most) in [(MAIN, 2.0), (SANDBOX, 4.0), ("healhost-gc.service", 1.0)] {
            let report = host.lab.run(&format!("systemd-analyze security {unit}"));
            let verdict = report.rsplit(": ").next().unwrap();
            let score: f64 = verdict.split(' ').next().unwrap().parse().unwrap();
            println!("{unit}: {score}");
            assert!(score <= most, "{report}");
        }
    });
}

#[test]
fn a_red_repository_becomes_a_draft_that_only_an_operator_can_approve() {
    with(|host| {
        let held = host.hold("plain");
        the_main_service_has_no_privilege(host);
        the_sandbox_has_few_capabilities_and_sees_no_key(host);
        the_vmm_is_jailed_and_bounded(host, &held);
        host.release(&held);

        let id = host.offer(held.case);
        let refused = format!("useradd outsider; as outsider healhost approve {id}");
        let refused = host.lab.attempt(&refused).expect_status(2);
        assert!(refused.stderr.contains("healhost-operators"), "{refused:?}");
        host.conclude(&held, "healed");
        let decider = host.healhost("offers")[0]["decided_by"].to_string();
        assert!(decider.contains(OPERATOR), "{decider}");

        let journal = format!("journalctl --output cat --unit {MAIN} HEALHOST_HEAL={id}");
        let journal = host.lab.run(&journal);
        assert!(journal.contains("green: the check passed"), "{journal}");
    });
}

/// Compares fields of `/proc/PID/status`, in every thread. Ids that are all the same count as one.
#[track_caller]
fn assert_status(host: &mut Appliance, pid: &str, expected: &[(&str, &str)]) {
    // A thread may end while the others are read.
    let status = format!("cat /proc/{pid}/status; cat /proc/{pid}/task/*/status || true");
    let status = host.lab.run(&status);
    for (field, value) in expected {
        let lines = status.lines().filter_map(|line| line.split_once(':'));
        let lines = lines.filter(|(name, _)| name == field);
        let mut found: Vec<_> = lines.flat_map(|it| it.1.split_whitespace()).collect();
        found.dedup();
        assert_eq!(found.join(" "), *value, "{field} of {pid}:\n{status}");
    }
}

fn mask(capabilities: &[u32]) -> String {
    let bits: u64 = capabilities.iter().map(|bit| 1 << bit).sum();
    format!("{bits:016x}")
}

fn filters(host: &mut Appliance, pid: &str) -> u32 {
    let field = format!("sed -n 's/^Seccomp_filters:\\s*//p' /proc/{pid}/status");
    host.lab.run(&field).parse().unwrap()
}

fn the_main_service_has_no_privilege(host: &mut Appliance) {
    let (serve, none) = (host.pid(MAIN), mask(&[]));
    let subprocess = format!("pgrep --oldest --parent {serve} --exact healhost");
    let [uid, gid, subprocess] =
        ["id -u healhost", "id -g healhost", &subprocess].map(|it| host.lab.run(it));
    let mut expected = vec![("Uid", &*uid), ("Gid", &gid)];
    expected.extend([("NoNewPrivs", "1"), ("Seccomp", "2")]);
    expected.extend(["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"].map(|set| (set, &*none)));
    for pid in [&serve, &subprocess] {
        assert_status(host, pid, &expected);
    }

    // systemd's filters alone give that mode, so compare with the same unit running `sleep`.
    let control = host.lab.run(&format!(
        "sed -E 's/^ExecStart=.*/ExecStart=sleep 600/; s/^Type=.*/Type=exec/; /^Watchdog/d' \\
    /usr/lib/systemd/system/{MAIN} >/run/systemd/system/control.service
systemctl start control; property control MainPID"
    ));
    let systemds = filters(host, &control);
    (host.lab).run("systemctl stop control; rm /run/systemd/system/control.service");
    assert!(filters(host, &serve) > systemds && filters(host, &subprocess) > systemds);
}

fn the_sandbox_has_few_capabilities_and_sees_no_key(host: &mut Appliance) {
    let (main, sandbox) = (host.pid(MAIN), host.pid(SANDBOX));
    let few = mask(&SANDBOX_CAPABILITIES);
    let mut expected = vec![("Uid", "0"), ("NoNewPrivs", "1"), ("Seccomp", "2")];
    expected.extend(["CapPrm", "CapEff", "CapBnd"].map(|set| (set, &*few)));
    assert_status(host, &sandbox, &expected);

    let links = format!("nsenter --target {sandbox} --net ip -brief link | cut -d' ' -f1");
    assert_eq!(host.lab.run(&links), "lo");
    let token = host.forge.token().to_owned();
    let mut holders = |pid: &str| {
        let places = format!("/proc/{pid}/root/{{etc,run,tmp,root,home}}");
        host.lab
            .attempt(&format!("grep -rlsF -D skip {token} {places}"))
    };
    assert!(holders(&main).stdout.contains("/run/credentials/"));
    assert_eq!(holders(&sandbox).stdout, "");
    let seen = format!(
        "cd /proc/{sandbox}/root; ls -d var/lib/*; \
         ls -d etc/healhost etc/shadow run/healhost-control run/systemd/private run/dbus || true"
    );
    assert_eq!(host.lab.run(&seen), "var/lib/healhost-sandbox");
}

fn the_vmm_is_jailed_and_bounded(host: &mut Appliance, Held { vm, vmm, .. }: &Held) {
    let (sandbox, none) = (host.pid(SANDBOX), mask(&[]));
    let uid = host.lab.run(&format!("ps -o uid= {vmm}"));
    let uid = uid.trim();
    assert!((FIRST_UID..FIRST_UID + 4096).contains(&uid.parse().unwrap()));
    let mut expected = vec![("Uid", uid), ("Gid", uid), ("Groups", "")];
    expected.extend([("NoNewPrivs", "1"), ("Seccomp", "2")]);
    expected.extend(["CapPrm", "CapEff", "CapAmb"].map(|set| (set, &*none)));
    assert_status(host, vmm, &expected);

    let mut run = |script: String| host.lab.run(&script);
    run(format!(
        "[[ /proc/{vmm}/root -ef $SANDBOX/run/vm-{vm}.claim/firecracker/{vm}/root ]]"
    ));
    for kind in ["mnt", "net", "pid"] {
        let namespaces = run(format!("readlink /proc/{{1,{sandbox},{vmm}}}/ns/{kind}"));
        let (others, own) = namespaces.rsplit_once('\n').unwrap();
        assert!(!others.contains(own), "{namespaces}");
    }
    let cgroup = run(format!("cat /proc/{vmm}/cgroup"));
    assert_eq!(cgroup, format!("0::/system.slice/{SANDBOX}/vms/{vm}"));
    let limits = run(format!(
        "cat $VMS/{vm}/{{cpu.max,memory.high,memory.max,pids.max}}"
    ));
    let [high, max] = [578, 834].map(|mib| mib << 20);
    assert_eq!(limits, format!("200000 100000\n{high}\n{max}\n17"));
}
