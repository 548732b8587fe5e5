//! Network namespaces, and the faults between them. None has a way to this machine's own network.

use crate::harness::{Started, shell, wait_for};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The controller's address, which the broker shares.
pub const CONTROLLER: &str = "10.77.0.1";

/// It lasts as long as the process that holds it.
pub struct Namespace(Started);

impl Namespace {
    fn new() -> Self {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sleep", "infinity"]);
        let namespace = Self(Started::new(holder));
        let link = |path: &str| fs::read_link(path).unwrap();
        wait_for("a namespace", || {
            (link(&namespace.path()) != link("/proc/thread-self/ns/net")).then_some(())
        });
        namespace.run("ip link set lo up");
        namespace
    }

    /// Moves this thread, and all that it starts from now on, into a new one.
    pub fn for_controller() -> Self {
        let namespace = Self::new();
        namespace.run(&format!("ip address add {CONTROLLER}/32 dev lo"));
        let file = File::open(namespace.path()).unwrap();
        rustix::thread::move_into_link_name_space(file.as_fd(), None).unwrap();
        namespace
    }

    /// A new one, with a cable to this one.
    pub fn attach(&self, number: usize) -> Self {
        let (other, net) = (Self::new(), format!("10.77.{}", number + 1));
        self.run(&format!(
            "ip link add name w{number} type veth peer name eth0 netns {}
            ip address add {net}.1/24 dev w{number}; ip link set w{number} up",
            other.0.pid()
        ));
        other.run(&format!(
            "ip address add {net}.2/24 dev eth0; ip link set eth0 up; ip route add default via {net}.1"
        ));
        other
    }

    /// `command`, in this namespace and with none of the test's variables but `PATH`.
    pub fn wrap(&self, command: &Command) -> Command {
        let mut wrapped = Command::new("nsenter");
        wrapped.arg(format!("--net={}", self.path()));
        wrapped.arg(command.get_program()).args(command.get_args());
        wrapped
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        wrapped
    }

    pub fn run(&self, script: &str) -> String {
        shell(
            "/".as_ref(),
            &format!(
                "nsenter --net={} bash -e <<'END'\n{script}\nEND",
                self.path()
            ),
        )
    }

    /// Drops every packet in both directions, as a dead switch does.
    pub fn cut(&self) {
        self.run(
            "nft add table ip cut
            for hook in input output; do
                nft add chain ip cut $hook \"{ type filter hook $hook priority 0; policy drop; }\"
            done",
        );
    }

    pub fn mend(&self) {
        self.run("nft flush ruleset");
    }

    fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.0.pid())
    }
}

/// Passes TCP on to a port of the controller's, late. It needs no netem, which small kernels lack.
pub struct Delay {
    pub port: u16,
    ms: Arc<AtomicU64>,
}

impl Delay {
    pub fn before(target: u16) -> Self {
        let listener = TcpListener::bind((CONTROLLER, 0)).unwrap();
        let (port, ms) = (
            listener.local_addr().unwrap().port(),
            Arc::<AtomicU64>::default(),
        );
        let shared = ms.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Ok(far) = TcpStream::connect((CONTROLLER, target)) {
                    pass(
                        near.try_clone().unwrap(),
                        far.try_clone().unwrap(),
                        shared.clone(),
                    );
                    pass(far, near, shared.clone());
                }
            }
        });
        Self { port, ms }
    }

    /// In each direction.
    pub fn set(&self, ms: u64) {
        self.ms.store(ms, Ordering::Relaxed);
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, ms: Arc<AtomicU64>) {
    to.set_nodelay(true).unwrap();
    let (sender, line) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let due = Instant::now() + Duration::from_millis(ms.load(Ordering::Relaxed));
            if sender.send((due, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        let _ = line.into_iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}
