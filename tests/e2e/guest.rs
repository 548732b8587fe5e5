//! The sandbox through its library, for what no command line can ask: root in a guest.

use crate::harness::{HEALHOST, Host, processes_naming, shell, vmm};
use healhost_base::{Error, random_id};
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox::settings::SandboxSettings;
use healhost_sandbox::{Baseline, Lookup, Machine, Pool, PrivateChild, Sandbox, Vm};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

struct Bench {
    baseline: Arc<Baseline>,
    _daemon: PrivateChild,
    host: Host,
}

impl Bench {
    /// A baseline whose layer holds `/work/layered`.
    async fn new() -> Self {
        let host = Host::new();
        let settings = SandboxSettings {
            vmm: serde_json::from_value(vmm().into()).unwrap(),
            baselines: 1,
            ..SandboxSettings::default()
        };
        let machine = Machine {
            vcpus: 1,
            memory_mib: 256,
            disk_mib: 64,
        };
        let daemon = PrivateChild::daemon(Path::new(HEALHOST), &host.state).unwrap();
        let sandbox = Sandbox::private(&daemon.socket, settings, machine).unwrap();
        let image = sandbox.open_image("default").await.unwrap();
        let Lookup::Missing(draft) = sandbox.baseline(&image, "layered").await.unwrap() else {
            panic!("a new state directory has no such baseline");
        };
        let mut vm = draft.boot(&random_id().unwrap()).await.unwrap();
        vm.put("/work/layered", b"original").await.unwrap();
        draft.seal(&mut vm).await.unwrap();
        let mut template = draft.boot_template(&random_id().unwrap()).await.unwrap();
        let baseline = draft.snapshot(&mut template, "").await.unwrap();
        Self {
            baseline: baseline.into(),
            _daemon: daemon,
            host,
        }
    }

    async fn restore(&self) -> Vm {
        let id = random_id().unwrap();
        self.baseline.restore(&id).await.unwrap()
    }
}

fn exec(user: User, script: &str) -> Exec {
    Exec {
        argv: ["bash", "-c", script].map(str::to_owned).into(),
        env: [("PATH".into(), "/usr/sbin:/usr/bin:/sbin:/bin".into())].into(),
        cwd: "/work".into(),
        user,
        merge_output: true,
        limits: Limits {
            timeout_ms: 120_000,
            output_bytes: 1 << 20,
            processes: 64,
        },
    }
}

async fn run(vm: &mut Vm, user: User, script: &str) -> String {
    let mut output = Vec::new();
    vm.run(exec(user, script), &mut |_, bytes| {
        output.extend_from_slice(bytes)
    })
    .await
    .unwrap();
    String::from_utf8_lossy(&output).trim().to_owned()
}

#[tokio::test]
async fn promise_2_root_in_a_guest_cannot_alter_the_layer_or_the_snapshot() {
    let bench = Bench::new().await;
    let sums = "cksum baselines/*/* images/default/rootfs";
    let before = shell(&bench.host.state, sums);

    let mut vm = bench.restore().await;
    let vandalism = "id -u; echo altered >layered; echo x >/dev/shm/note; echo x >/etc/note; sync
        for disk in /dev/vd?; do blockdev --setrw $disk
            dd if=/dev/urandom of=$disk bs=64k count=4 conv=fsync &>/dev/null && echo wrote; done";
    // The one disk that takes the write is its own scratch disk.
    assert_eq!(run(&mut vm, User::Root, vandalism).await, "0\nwrote");

    // Nor could a guest kernel that ignored the read-only flag: its VMM has no such access.
    let pid = processes_naming(vm.id()).remove(0);
    let access = format!(
        "cd /proc/{pid}; awk '/^Uid/ {{print $2 == 0}}' status; for fd in fd/*; do
            case $(readlink $fd) in */layer | */rootfs) stat -c %A $fd; stat -Lc '%u %a' $fd;; esac; done"
    );
    let read_only = "lr-x------\n0 444";
    assert_eq!(
        shell(&bench.host.state, &access),
        format!("0\n{read_only}\n{read_only}")
    );
    drop(vm);

    assert_eq!(shell(&bench.host.state, sums), before);
    let look = "cat layered /dev/shm/note /etc/note 2>/dev/null";
    assert_eq!(
        run(&mut bench.restore().await, User::Worker, look).await,
        "original"
    );
}

#[tokio::test]
async fn a_clone_has_the_time_its_own_randomness_and_an_unprivileged_user() {
    let bench = Bench::new().await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let (mut first, mut second) = (bench.restore().await, bench.restore().await);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, seen) = (
        now(),
        run(&mut first, User::Worker, "echo $EPOCHSECONDS").await,
    );
    assert!(
        (before - 2..=now() + 2).contains(&seen.parse().unwrap()),
        "{seen} at {before}"
    );

    let draw = "od -An -N16 -tx8 /dev/urandom";
    assert_ne!(
        run(&mut first, User::Worker, draw).await,
        run(&mut second, User::Worker, draw).await
    );
    let rights = "id -u; grep NoNewPrivs /proc/self/status; grep -vc nosuid /proc/mounts";
    assert_eq!(
        run(&mut first, User::Worker, rights).await,
        "1000\nNoNewPrivs:\t1\n0"
    );

    run(
        &mut first,
        User::Worker,
        "(setsid sleep 900 &); mkfifo pipe; ln -s /etc/shadow link",
    )
    .await;
    assert_eq!(run(&mut first, User::Worker, "pgrep -c sleep").await, "0");
    let large: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    first.put("/work/large", &large).await.unwrap();
    assert!(first.get("/work/large", 3 << 20).await.unwrap() == large);
    for path in ["/work/large", "/work/pipe", "/work/link", "/work/missing"] {
        assert!(
            matches!(first.get(path, 1 << 20).await, Err(Error::Declined(_))),
            "{path}"
        );
    }
}

#[tokio::test]
async fn promise_2_a_pool_gives_each_vm_once_walled_in_and_unused() {
    let bench = Bench::new().await;
    let pool = Pool::new(bench.baseline.clone());
    let ids = [(); 3].map(|()| random_id().unwrap());
    (ids.iter()).for_each(|id| pool.order(id.clone(), exec(User::Worker, "true")));
    pool.filled().await;

    let mut first = pool.take().await.unwrap().unwrap();
    let (knock, stack) = (
        "echo used >layered; : >/dev/tcp/192.0.2.1/22",
        "grep stack /proc/self/maps",
    );
    run(&mut first, User::Worker, knock).await;
    // A measured command must not inherit the fixed addresses of the warm-up.
    let addresses = run(&mut first, User::Worker, stack).await;
    assert_ne!(run(&mut first, User::Worker, stack).await, addresses);
    assert_eq!(first.stop().unwrap(), ["192.0.2.1:22"]);

    let mut second = pool.take().await.unwrap().unwrap();
    assert_eq!([first.id(), second.id()], ids[..2]);
    assert_eq!(
        run(&mut second, User::Worker, "cat layered").await,
        "original"
    );
    // The process that waits for the next command may be killed meanwhile.
    let killer = "until pkill -9 -P 1 -n -x 'ld.so|healhost-init'; do :; done; touch /work/killed";
    second.detach(exec(User::Root, killer)).await.unwrap();
    while second.get("/work/killed", 1).await.is_err() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(run(&mut second, User::Worker, "echo on").await, "on");

    assert_eq!(processes_naming(&ids[2]).len(), 1);
    drop(pool);
    assert_eq!(processes_naming(&ids[2]), [0; 0]);
}

#[tokio::test]
#[ignore = "a soak: run it with `make soak`"]
async fn a_hundred_restores_all_answer() {
    let bench = Bench::new().await;
    for _ in 0..100 {
        let mut vm = bench.restore().await;
        assert_eq!(
            run(&mut vm, User::Worker, "cat layered; echo x >layered").await,
            "original"
        );
    }
}
