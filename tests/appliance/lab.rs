//! A running lab host, which takes commands and can be reset.

use crate::harness::{Ended, wait_for};
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Longer than any wait in `shell`, so that only a lab that hangs meets it.
const TIMEOUT: Duration = Duration::from_secs(900);
/// The shell's input closes when the test process ends, in whatever way.
const SUPERVISE: &str = r#"exec 3<&0; "$@" 3<&- & lab=$!
(read -r _ <&3; [ ! -d "$SOCKETS" ] || kill $lab) &
wait $lab; rm -rf "$SOCKETS""#;

pub struct Lab {
    sockets: PathBuf,
    line: BufReader<UnixStream>,
    _supervisor: Child,
}

impl Lab {
    /// Boots with each of `copies` under its name in `/var/tmp`, and a way to one port of loopback.
    pub fn boot(copies: &[(&Path, &str)], port: &str) -> Self {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
        let sockets = tempfile::tempdir().unwrap().keep();
        let mut run = Command::new("sh");
        run.args(["-c", SUPERVISE, "sh"]).arg(tests.join("lab/run"));
        let shell = tests.join("appliance/shell");
        for (path, name) in [(&*shell, "shell")].iter().chain(copies) {
            run.args(["--copy", &format!("{}:/var/tmp/{name}", path.display())]);
        }
        run.arg("--sockets").arg(&sockets).env("SOCKETS", &sockets);
        run.args(["--forward", port, "--timeout", "14400"]);
        run.args(["--", "/var/tmp/shell"]).stdin(Stdio::piped());
        let supervisor = run.spawn().unwrap();
        let line = wait_for("the lab's port", || {
            assert!(sockets.exists(), "the lab did not start");
            UnixStream::connect(sockets.join("line")).ok()
        });
        line.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut lab = Self {
            sockets,
            line: BufReader::new(line),
            _supervisor: supervisor,
        };
        assert_eq!(lab.read(), "ready");
        lab
    }

    fn read(&mut self) -> String {
        let mut field = Vec::new();
        let read = self.line.read_until(0, &mut field);
        assert_eq!(field.pop(), Some(0), "the lab stopped answering: {read:?}");
        String::from_utf8_lossy(&field).into_owned()
    }

    /// Runs a bash script as root, until its first command that fails.
    pub fn attempt(&mut self, script: &str) -> Ended {
        println!("lab$ {}", script.lines().next().unwrap_or_default());
        write!(self.line.get_mut(), "{script}\0").unwrap();
        let status = self.read().parse().expect("the lab restarted by itself");
        let (stdout, stderr) = (self.read(), self.read());
        Ended {
            status: Some(status),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
            peak_kib: 0,
        }
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        let Ended {
            status,
            stdout,
            stderr,
            ..
        } = self.attempt(script);
        assert_eq!(status, Some(0), "{script}\n{stdout}\n{stderr}");
        stdout
    }

    /// Presses the reset button, which loses all that the lab had not written, and waits for it.
    pub fn reset(&mut self) {
        let mut monitor = UnixStream::connect(self.sockets.join("qmp")).unwrap();
        for command in ["qmp_capabilities", "system_reset"] {
            writeln!(monitor, r#"{{"execute": "{command}"}}"#).unwrap();
        }
        assert_eq!(self.read(), "ready");
    }

    /// Gives the port to a person, and keeps the lab until the test process is ended.
    pub fn keep(&self) -> ! {
        let _ = self.line.get_ref().shutdown(Shutdown::Both);
        let line = self.sockets.join("line");
        let notice = format!("the lab is kept; it takes scripts at {}\n", line.display());
        // Not eprintln, which the test runner holds back.
        let _ = std::io::stderr().write_all(notice.as_bytes());
        loop {
            std::thread::park();
        }
    }
}
