//! The sandbox as a service, to a caller that is not root.

use crate::harness::{
    CHECK, FIX, Host, Repo, SERVICE_UID, as_user, names_in, processes_naming, sample, shell,
    status_of, wait_for,
};
use healhost_base::random_id;
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox::{Baseline, BundledImage, EmptyBaseline, Lookup, Machine, Sandbox};
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::fs;

const MACHINE: Machine = Machine {
    vcpus: 1,
    memory_mib: 256,
    disk_mib: 64,
};

fn as_service<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> T {
    as_user(SERVICE_UID, SERVICE_UID, || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().unwrap().block_on(work())
    })
}

#[test]
fn root_heals_as_the_services_user_and_leaves_nothing_of_its_own() {
    let (host, sandbox) = Host::served();
    let private = Repo::sample(&host.path("private"));
    private.run("chmod 700 .");
    let ended = host.heal_in(&private, CHECK, &["--fixer-cmd", FIX]);
    let id = ended.expect("healed").field("id").to_owned();
    host.await_clean_sandbox();
    host.run(&["proof", "verify", &format!("state/heals/{id}/proof.json")])
        .expect_status(0);
    let strays = format!("find state ! -uid {SERVICE_UID}");
    assert_eq!(shell(&host.path(""), &strays), "");

    // CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, NET_ADMIN, SYS_ADMIN and MKNOD.
    for set in ["CapBnd", "CapPrm"] {
        assert_eq!(status_of(sandbox.pid(), set), "00000000082010eb");
    }
    let gc = host.run(&["gc", "--max-mib", "0"]).expect_status(0);
    assert!(gc.json["removed"].to_string().contains("baselines/"));
    assert_eq!(names_in(&host.path("sandbox/baselines")), [""; 0]);
    sandbox.signal(Signal::TERM);
    sandbox.wait().expect_status(0);
}

#[test]
fn the_sandbox_serves_one_uid_and_builds_a_baseline_in_order_only() {
    let (host, _sandbox) = Host::served();
    let socket = host.path("sandbox.socket");
    let refusal = Sandbox::connect(&socket, MACHINE).unwrap_err().to_string();
    assert!(refusal.contains("refuses uid 0"), "{refusal}");
    as_service(async || {
        let sandbox = Sandbox::connect(&socket, MACHINE).unwrap();
        let missing = sandbox.provide_image("minimal", &|_| {}).await.unwrap_err();
        assert!(
            missing
                .to_string()
                .contains("sudo healhost image build minimal")
        );
        let outside = sandbox.open_image("../../state").await.unwrap_err();
        assert!(outside.to_string().contains("refuses that name"));
        let image = sandbox.open_image("default").await.unwrap();
        let Lookup::Missing(draft) = sandbox.baseline(&image, "new").await.unwrap() else {
            panic!("nothing has built it");
        };
        let early = draft.boot_template("early").await.unwrap_err();
        assert!(early.to_string().contains("one boot, seal"), "{early}");
    });
    host.await_clean_sandbox();
}

#[test]
fn promise_10_the_sandbox_service_offers_no_floor() {
    let (host, _sandbox) = Host::served();
    as_service(async || {
        let sandbox = Sandbox::connect(&host.path("sandbox.socket"), MACHINE).unwrap();
        let empty = EmptyBaseline::build(&sandbox, BundledImage::Default, 1)
            .await
            .unwrap();
        empty.time_restore().await.unwrap();
        let refusal = empty.time_bare_restore().await.unwrap_err().to_string();
        assert!(refusal.contains("without its jail and rules"), "{refusal}");
    });
    host.await_clean_sandbox();
}

#[test]
fn promise_9_the_death_of_either_side_of_the_socket_leaves_no_vm() {
    let (host, sandbox) = Host::served();
    let heal = host.start("sleep 600", &[]);
    let vmm = host.await_vm("reproduce");
    heal.signal(Signal::KILL);
    wait_for("the VMM to go", || {
        (!fs::exists(format!("/proc/{vmm}")).unwrap()).then_some(())
    });
    host.await_clean_sandbox();
    host.run(&["list"]).expect_status(0);

    let heal = host.start("sleep 600", &[]);
    host.await_vm("reproduce");
    sandbox.signal(Signal::KILL);
    let ended = heal.wait().expect("error").because("sandbox service");
    assert!(ended.json["vms"][0]["ended_at"].is_string());
    let _sandbox = host.start_sandbox();
    host.assert_clean();
    assert_eq!(names_in(&host.path("sandbox/run")), [""; 0]);
}

/// What a leak would raise.
#[derive(Debug, PartialEq)]
struct Level {
    descriptors: usize,
    threads: String,
    processes: usize,
    namespaces: BTreeSet<std::path::PathBuf>,
    mounts: usize,
    files: String,
}

impl Level {
    fn of(host: &Host, service: u32) -> Self {
        let own = |name| format!("/proc/{service}/{name}");
        let links = ["fd", "task"].into_iter().flat_map(|kind| {
            let names = names_in(own(kind).as_ref()).into_iter();
            let tail = if kind == "task" { "/ns/net" } else { "" };
            names.filter_map(move |name| fs::read_link(format!("{}/{name}{tail}", own(kind))).ok())
        });
        let is_child = |pid: &i32| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            status.contains(&format!("PPid:\t{service}\n"))
        };
        Self {
            descriptors: names_in(own("fd").as_ref()).len(),
            threads: status_of(service, "Threads"),
            processes: processes_naming("").into_iter().filter(is_child).count(),
            namespaces: links
                .filter(|link| link.to_string_lossy().starts_with("net:"))
                .collect(),
            mounts: fs::read_to_string(own("mountinfo"))
                .unwrap()
                .lines()
                .count(),
            files: shell(
                &host.path("sandbox"),
                "find -type f -printf '%p %b\\n' | sort",
            ),
        }
    }
}

async fn live_once(baseline: &Baseline) {
    let id = random_id().unwrap();
    let mut vm = baseline.restore(&id).await.unwrap();
    let _listener = vm.open_port(8418).unwrap();
    let exec = Exec {
        argv: ["/bin/cp", "/bin/bash", "/work/copy"]
            .map(str::to_owned)
            .into(),
        env: Default::default(),
        cwd: "/work".into(),
        user: User::Worker,
        merge_output: true,
        limits: Limits {
            timeout_ms: 60_000,
            output_bytes: 4096,
            processes: 16,
        },
    };
    assert_eq!(vm.run(exec, &mut |_, _| {}).await.unwrap().code, Some(0));
    // Every other one is dropped while it runs.
    if id.ends_with(['0', '2', '4', '6', '8', 'a', 'c', 'e']) {
        assert_eq!(vm.stop().unwrap(), [""; 0]);
    }
}

#[test]
#[ignore = "a soak: run by `make soak`"]
fn five_hundred_lifecycles_leave_the_sandbox_service_as_they_found_it() {
    let (host, service) = Host::served();
    let (socket, pid) = (host.path("sandbox.socket"), service.pid());
    let own_descriptors = || names_in("/proc/self/fd".as_ref()).len();
    let live = |times: usize| {
        as_service(async || {
            let sandbox = Sandbox::connect(&socket, MACHINE).unwrap();
            let image = sandbox.open_image("default").await.unwrap();
            let baseline = match sandbox.baseline(&image, "soak").await.unwrap() {
                Lookup::Cached(baseline) => baseline,
                Lookup::Missing(draft) => {
                    let mut vm = draft.boot("soak-prepare").await.unwrap();
                    draft.seal(&mut vm).await.unwrap();
                    let mut template = draft.boot_template("soak-template").await.unwrap();
                    draft.snapshot(&mut template, "").await.unwrap()
                }
            };
            for _ in 0..times {
                live_once(&baseline).await;
            }
        });
        host.await_clean_sandbox();
        // The runtime ends the thread that hashed the image after ten idle seconds.
        std::thread::sleep(std::time::Duration::from_secs(12));
        let kib: u64 = status_of(pid, "VmRSS").parse().unwrap();
        (Level::of(&host, pid), kib)
    };
    let ((before, kib_before), descriptors) = (live(20), own_descriptors());
    let (after, kib_after) = live(500);
    println!("{after:#?}\nresident: {kib_before} KiB, then {kib_after} KiB");
    assert_eq!(after, before);
    assert!(
        own_descriptors() < descriptors + 100,
        "other tests hold a few"
    );
    assert!(kib_after < kib_before + 2048);
}

#[test]
fn a_link_that_the_account_made_gets_it_no_file_where_only_root_may_write() {
    let mut host = Host::new();
    host.hand_to_service();
    host.configure("");
    shell(
        &host.path(""),
        "mkdir -m 700 roots; ln -s ../roots/planted state/ledger.db",
    );
    let record = ["record", sample().name(), "--check", "true"];
    for command in [&record[..], &["backup", "roots/backup.tar"], &["pause"]] {
        host.run(command).expect_status(2);
    }
    assert_eq!(names_in(&host.path("roots")), [""; 0]);

    shell(&host.path(""), "rm state/ledger.db");
    host.run(&["pause"]).expect_status(0);
    host.run(&["backup", "roots/backup.tar"]).expect_status(0);
    assert_eq!(
        shell(&host.path("roots"), "stat -c '%n %u %a' *"),
        "backup.tar 0 600"
    );
}

#[test]
fn a_mistake_in_another_table_does_not_keep_the_sandbox_service_from_starting() {
    let mut host = Host::new();
    host.hand_to_service();
    host.configure("[limits]\ntimeuot = 1\n[forge]\nkind = ");
    host.start_sandbox()
        .await_progress("[sandbox] and [service] alone");
    host.configure("first_uid = 0");
    host.run(&["sandbox-service"])
        .expect_refusal("sandbox.first_uid");
}
