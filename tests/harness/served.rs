//! A host as the package sets one up, without systemd and without any account being made.

use super::{HEALHOST, Host, Started, names_in, shell, wait_for};
use rustix::process::{Gid, Uid};
use std::fs;
use std::process::Command;

/// `nobody`, since OpenSSH runs only as a user that has an account.
pub const SERVICE_UID: u32 = 65_534;
pub const OPERATORS_GID: u32 = 61_002;

impl Host {
    /// Gives the state directory to the service's user, and the images to the sandbox service.
    /// The configuration must then be written again.
    pub fn hand_to_service(&mut self) {
        let script = format!(
            "chmod 755 .; mkdir -m 700 sandbox; mv state/images state/baselines sandbox
            chown -R {SERVICE_UID}:{SERVICE_UID} state
            install -d -m 2750 -o {SERVICE_UID} -g {OPERATORS_GID} control"
        );
        shell(&self.path(""), &script);
        let path = |name| self.path(name).display().to_string();
        self.service = format!(
            "\nservice = {{user = '{SERVICE_UID}', sandbox_dir = '{}', sandbox_socket = '{}', \
             control_socket = '{}'}}",
            path("sandbox"),
            path("sandbox.socket"),
            path("control/socket")
        );
    }

    pub fn served() -> (Self, Started) {
        let mut host = Self::new();
        host.hand_to_service();
        host.configure("");
        let sandbox = host.start_sandbox();
        (host, sandbox)
    }

    pub fn start_sandbox(&self) -> Started {
        let sandbox = Started::new(self.command(&["sandbox-service"]));
        sandbox.await_progress("serving VMs");
        sandbox
    }

    /// A command of a user who is in no group but `gid`.
    pub fn command_of(&self, uid: u32, gid: u32, arguments: &[&str]) -> Command {
        // The build directory may be closed to that user.
        let program = self.path("healhost");
        if !program.exists() && fs::hard_link(HEALHOST, &program).is_err() {
            fs::copy(HEALHOST, &program).unwrap();
        }
        let (as_root, mut command) = (self.command(arguments), Command::new("setpriv"));
        command.args([format!("--reuid={uid}"), format!("--regid={gid}")]);
        command
            .arg("--clear-groups")
            .arg(program)
            .args(as_root.get_args());
        command
    }

    /// The sandbox service frees things a moment after their holder has gone.
    pub fn await_clean_sandbox(&self) {
        let is_clean = || names_in(&self.path("sandbox/run")).is_empty();
        wait_for("a clean sandbox", || is_clean().then_some(()));
    }
}

/// A service knows its caller by the thread that connects.
pub fn as_user<T: Send>(uid: u32, gid: u32, work: impl FnOnce() -> T + Send) -> T {
    let run = || {
        rustix::thread::set_thread_res_gid(None, Gid::from_raw(gid), None).unwrap();
        rustix::thread::set_thread_res_uid(None, Uid::from_raw(uid), None).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

/// A field of `/proc/PID/status`.
pub fn status_of(pid: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{field}:")));
    line.unwrap().split_whitespace().next().unwrap().to_owned()
}
