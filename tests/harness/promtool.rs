//! Prometheus's own checker.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Requires it to accept what it is given.
#[track_caller]
pub fn run(arguments: &[&str], input: &str) {
    let unpacked = Path::new(crate::harness::HEALHOST).with_file_name("../promtool/promtool");
    let program = std::env::var_os("HEALHOST_TEST_PROMTOOL").map_or(unpacked, PathBuf::from);
    assert!(
        program.exists(),
        "{program:?} is missing; run `make promtool`"
    );
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}
