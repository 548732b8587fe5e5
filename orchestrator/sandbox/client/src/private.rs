//! A privileged child process that serves one healhost, on a host without the sandbox service.
//!
//! The child listens on its standard input. That socket has no name, so only a process that has a
//! descriptor of it can connect. Its standard output is a link to the parent, which tells each
//! when the other has ended.

use healhost_base::{Context, Error, Result, random_id};
use healhost_sandbox_wire::transport;
use rustix::fs::{Mode, OFlags};
use std::fs;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

const DAEMON: &str = "healhost-sandboxd";
/// Where a socket has a name, for the moment between its creation and its opening.
const RUN_DIRECTORY: &str = "/run/healhost";
/// The only variables that a private daemon inherits. Others may hold keys.
const DAEMON_VARIABLES: [&str; 3] = ["PATH", "RUST_LOG", "JOURNAL_STREAM"];
const EXIT_TIMEOUT: Duration = Duration::from_secs(60);

/// The daemon's program, which is in the same directory as `healhost`.
pub fn daemon_command(healhost: &Path) -> Result<Command> {
    let program = healhost.with_file_name(DAEMON);
    if !program.is_file() {
        return Err(Error::InvalidInput(format!(
            "{} is missing; install it beside healhost",
            program.display()
        )));
    }
    let mut command = Command::new(program);
    command.args(tracing::enabled!(tracing::Level::DEBUG).then_some("-v"));
    Ok(command)
}

/// A handle on a socket that has no name.
#[derive(Debug, Clone)]
pub struct PrivateSocket(Arc<OwnedFd>);

impl PrivateSocket {
    pub fn open(path: &Path) -> Result<Self> {
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let handle = handle.context(format_args!("open the socket {}", path.display()))?;
        Ok(Self(handle.into()))
    }

    /// A path from which a child of this process can [open](Self::open) the same socket.
    pub fn path_for_children(&self) -> PathBuf {
        // The link has this process's id as that `/proc` knows it, whatever the PID namespace.
        let pid = fs::read_link("/proc/self").unwrap_or_default();
        format!("/proc/{}/fd/{}", pid.display(), self.0.as_raw_fd()).into()
    }

    pub(crate) fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(format!("/proc/self/fd/{}", self.0.as_raw_fd()))
    }

    fn bind() -> Result<(Self, UnixListener)> {
        fs::create_dir_all(RUN_DIRECTORY).context(format_args!("create {RUN_DIRECTORY}"))?;
        let path = Path::new(RUN_DIRECTORY).join(random_id()?);
        let listener = transport::bind(&path, 0o600)?;
        let socket = Self::open(&path);
        fs::remove_file(&path).context(format_args!("remove {}", path.display()))?;
        Ok((socket?, listener))
    }
}

/// Dropping it tells the child to end, and waits until it has cleaned up. So drop every value that
/// came from the child first.
#[derive(Debug)]
pub struct PrivateChild {
    pub socket: PrivateSocket,
    process: Child,
    link: UnixStream,
}

impl PrivateChild {
    /// Starts a sandbox daemon for the state directory `root`.
    pub fn daemon(healhost: &Path, root: &Path) -> Result<Self> {
        Self::daemon_with("--private", healhost, root)
    }

    /// As [`PrivateChild::daemon`], but one that will also start a bare VMM and measure memory.
    pub fn benchmark_daemon(healhost: &Path, root: &Path) -> Result<Self> {
        Self::daemon_with("--benchmark", healhost, root)
    }

    fn daemon_with(flag: &str, healhost: &Path, root: &Path) -> Result<Self> {
        let mut command = daemon_command(healhost)?;
        let inherited = |name| Some((name, std::env::var_os(name)?));
        command.arg(flag).arg(root).env_clear();
        command.envs(DAEMON_VARIABLES.into_iter().filter_map(inherited));
        Self::start(command)
    }

    /// Calls can be made at once, since the socket listens before the child runs.
    pub fn start(mut command: Command) -> Result<Self> {
        let action = format!("start {}", command.get_program().display());
        let (socket, listener) = PrivateSocket::bind()?;
        let (link, their_link) = UnixStream::pair().context(&action)?;
        command.stdin(OwnedFd::from(listener));
        command.stdout(OwnedFd::from(their_link));
        // In its own process group, Ctrl-C does not end it before healhost has ended its heal.
        let process = command.process_group(0).spawn().context(action)?;
        Ok(Self {
            socket,
            process,
            link,
        })
    }
}

impl Drop for PrivateChild {
    fn drop(&mut self) {
        let _ = self.link.shutdown(Shutdown::Write);
        let _ = self.link.set_read_timeout(Some(EXIT_TIMEOUT));
        if self.link.read_to_end(&mut Vec::new()).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
