//! Entries with fields, in the native protocol of systemd's journal.

use healhost_base::text::harmless;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

const SOCKET: &str = "/run/systemd/journal/socket";
/// How long a line waits for room in the socket's queue.
const TIMEOUT: Duration = Duration::from_secs(1);

/// The numbers are syslog's priorities.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Info = 6,
    Warning = 4,
    Error = 3,
}

pub struct Entry<'a> {
    pub level: Level,
    pub repo: Option<&'a str>,
    pub heal: Option<&'a str>,
    pub step: Option<&'a str>,
    pub line: &'a str,
}

pub struct Journal {
    pub(super) socket: PathBuf,
}

impl Journal {
    /// The journal, if standard error goes there. The variable alone does not tell, since a
    /// process inherits it even when its output is sent elsewhere.
    pub fn behind_stderr() -> Option<Self> {
        let stream = std::env::var("JOURNAL_STREAM").ok()?;
        let stderr = rustix::fs::fstat(io::stderr().as_fd()).ok()?;
        let socket = SOCKET.into();
        (stream == format!("{}:{}", stderr.st_dev, stderr.st_ino)).then_some(Self { socket })
    }

    /// An entry that the socket does not take goes to `stream`, without its fields.
    pub fn write(&self, entry: &Entry, mut stream: impl Write) {
        let message = harmless(entry.line);
        if self.send(&datagram(entry, &message)).is_err() {
            // The journal reads a priority from the start of each line, so each gets the true one.
            let marked = |line| format!("<{}>{line}\n", entry.level as u8);
            let lines: String = message.lines().map(marked).collect();
            // A heal goes on when nobody is reading.
            let _ = stream.write_all(lines.as_bytes());
        }
    }

    fn send(&self, datagram: &[u8]) -> io::Result<()> {
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        socket.send_to(datagram, &self.socket).map(drop)
    }
}

/// Each value goes with its length, so that no text in it can start another field.
fn datagram(entry: &Entry, message: &str) -> Vec<u8> {
    let priority = (entry.level as u8).to_string();
    let fields = [
        ("MESSAGE", Some(message)),
        ("PRIORITY", Some(&priority)),
        ("SYSLOG_IDENTIFIER", Some("healhost")),
        ("HEALHOST_REPO", entry.repo),
        ("HEALHOST_HEAL", entry.heal),
        ("HEALHOST_STEP", entry.step),
    ];
    let encode = |(name, value): (&str, Option<&str>)| {
        let value = value?.as_bytes();
        let length = (value.len() as u64).to_le_bytes();
        Some([name.as_bytes(), b"\n", &length, value, b"\n"].concat())
    };
    fields.into_iter().filter_map(encode).flatten().collect()
}
