//! The guest agent, PID 1 of every VM.
//!
//! It stays in the initramfs, so it depends on nothing in the image, and serves the host's
//! requests one at a time. Commands run chrooted in the overlay of the VM's disks.

mod boot;
mod cgroup;
mod channel;
mod disks;
mod exec;
mod files;
mod launcher;
mod network;
mod reset;

use channel::{Channel, Listener};
use exec::Runner;
use healhost_protocol::{Frame, Reply, Request};
use launcher::StartMode;
use std::fmt::Display;
use std::io;
use std::process::ExitCode;

/// The entry point of the `healhost-init` program.
pub fn main() -> ExitCode {
    let transport = std::env::args().nth(1).unwrap_or_default();
    if !rustix::process::getpid().is_init() || !["serial", "vsock"].contains(&&*transport) {
        eprintln!("healhost-init runs only as PID 1 of a healhost VM");
        return ExitCode::from(2);
    }
    // The kernel panics when PID 1 ends. That ends the VMM, and the host reports the console.
    let Err(error) = run(&transport);
    eprintln!("healhost-init: {error}");
    ExitCode::FAILURE
}

fn run(transport: &str) -> io::Result<std::convert::Infallible> {
    boot::start_system()?;
    network::bring_up()?;
    let disks = disks::Disks::mount_read_only()?;
    let listener = Listener::open(transport)?;
    let mut runner = Runner::default();
    loop {
        // A snapshot cuts the connection, so its end is no error: each clone's host connects anew.
        let Err(_cut) = serve(&mut listener.accept()?, &disks, &mut runner);
    }
}

fn serve(
    channel: &mut Channel,
    disks: &disks::Disks,
    runner: &mut Runner,
) -> io::Result<std::convert::Infallible> {
    loop {
        let Frame::Message(request) = channel.receive()? else {
            return Err(io::Error::other("data came outside a request"));
        };
        let done = |()| Reply::Done;
        let is_command = matches!(
            request,
            Request::Exec(_) | Request::ExecOwn(_) | Request::Detach(_)
        );
        let result = match request {
            Request::Reset { unix_ms, entropy } => reset::reset(unix_ms, &entropy).map(done),
            Request::Mount => disks.mount_root().map(done),
            Request::Exec(command) => runner
                .run(&command, StartMode::Plain, channel)
                .map(Reply::Exited),
            Request::ExecOwn(command) => runner
                .run(&command, StartMode::Own, channel)
                .map(Reply::Exited),
            Request::Detach(command) => runner.detach(&command).map(done),
            Request::Put { path } => files::put(&path, channel).map(done),
            Request::Get { path, max_bytes } => files::get(&path, max_bytes, channel).map(done),
            Request::Seal => {
                runner.stand_down();
                disks::seal().map(done)
            }
        };
        let reply = result.unwrap_or_else(|error| Reply::Failed(error.to_string()));
        channel.send(&Frame::Message(reply))?;
        if is_command {
            runner.get_ready();
        }
    }
}

/// Names the operation that a system call belonged to.
trait Context<T> {
    fn context(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("cannot {what}: {}", error.into())))
    }
}
