//! Runs a step's shell as a hosted runner would.
//!
//! act gives each step a terminal, and hangs it up when the step ends. Tools would then colour,
//! page and prompt, and a server that a step leaves running would die.

use crate::process::exit_code;
use healhost_base::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs};

/// How often a silent step is asked whether it has ended.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// A pipe holds no more, so one read after the shell has ended takes all that it wrote.
const PIPE_BYTES: usize = 1 << 20;

pub fn run(command_line: &[OsString]) -> Result<u8> {
    relay(command_line).context("run a step")
}

fn relay(command_line: &[OsString]) -> io::Result<u8> {
    let (mut reader, writer) = io::pipe()?;
    let mut command = Command::new("setsid");
    command.args(command_line).stdin(Stdio::null());
    command.stdout(writer.try_clone()?).stderr(writer);
    // act's workspace is a link to the checkout. Workflows use `ACT` to leave out steps.
    let workspace = env::var_os("GITHUB_WORKSPACE").and_then(|it| fs::canonicalize(it).ok());
    command.envs(workspace.map(|it| ("GITHUB_WORKSPACE", it)));
    let mut shell = command.env_remove("ACT").env_remove("PWD").spawn()?;
    drop(command);

    let mut buffer = vec![0; PIPE_BYTES];
    loop {
        let status = shell.try_wait()?;
        let wait = status.map_or(TICK, |_| Timespec::default());
        if poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&wait))? > 0 {
            let length = reader.read(&mut buffer)?;
            if length == 0 {
                return shell.wait().map(exit_code);
            }
            io::stdout().write_all(&buffer[..length])?;
            io::stdout().flush()?;
        }
        if let Some(status) = status {
            // What the step left running would die of a closed pipe.
            let mut drain = Command::new("cat");
            drain
                .stdin(reader)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            drain.process_group(0).spawn()?;
            return Ok(exit_code(status));
        }
    }
}
