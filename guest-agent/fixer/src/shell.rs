//! Runs one shell command, bounded in time and output.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use healhost_jobs::revert::Run;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::Error;

/// How much is kept from each end of the output.
const KEPT_BYTES: usize = 512 * 1024;
/// A pipe holds no more than this, so one read empties it.
const PIPE_CAPACITY: usize = 1024 * 1024;
/// How often to look for the shell's exit while a background process holds its output open.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// `script` as CI runs it: the first failure, even inside a pipeline, ends it.
pub fn strict(script: &str, directory: &Path) -> Command {
    let mut bash = Command::new("bash");
    bash.args(["-e", "-o", "pipefail", "-c", script])
        .current_dir(directory);
    bash
}

/// Runs `command`, then kills its process group.
pub fn run(mut command: Command, timeout: Duration) -> Result<Run, Error> {
    let started = Instant::now();
    command.stdin(Stdio::null());
    run_until(command, || started.elapsed() >= timeout)
}

/// As [`run`], but `overdue` says when to stop, and the command keeps its standard input.
pub fn run_until(command: Command, overdue: impl Fn() -> bool) -> Result<Run, Error> {
    supervise(command, overdue).map_err(|cause| Error::Process {
        program: "bash",
        cause,
    })
}

fn supervise(mut command: Command, overdue: impl Fn() -> bool) -> io::Result<Run> {
    let started = Instant::now();
    let (pipe, writer) = io::pipe()?;
    let mut shell = command
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    // It holds the writing end, and would keep the pipe from ever closing.
    drop(command);
    let pid = Pid::from_child(&shell);
    let mut output = Output::new(pipe);
    let timed_out = watch(pid, &mut output, overdue);
    // The shell is not reaped yet, so its id cannot have passed to another group.
    let _ = kill_process_group(pid, Signal::KILL);
    let status = shell.wait()?;
    output.read(&Timespec::default())?;
    Ok(Run {
        exit_code: status.code(),
        timed_out: timed_out?,
        duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
        output: output.into_text(),
    })
}

/// Collects output until the shell exits or is overdue, and says whether it was overdue.
fn watch(shell: Pid, output: &mut Output, overdue: impl Fn() -> bool) -> io::Result<bool> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while waitid(WaitId::Pid(shell), peek)?.is_none() {
        if overdue() {
            return Ok(true);
        }
        if output.closed {
            thread::sleep(Duration::from_millis(5));
        } else {
            output.read(&TICK)?;
        }
    }
    Ok(false)
}

struct Output {
    pipe: PipeReader,
    closed: bool,
    buffer: Vec<u8>,
    start: Vec<u8>,
    end: VecDeque<u8>,
}

impl Output {
    fn new(pipe: PipeReader) -> Output {
        Output {
            pipe,
            closed: false,
            buffer: vec![0; PIPE_CAPACITY],
            start: Vec::new(),
            end: VecDeque::new(),
        }
    }

    fn read(&mut self, timeout: &Timespec) -> io::Result<()> {
        let mut pipe = [PollFd::new(&self.pipe, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut pipe, Some(timeout)))? == 0 {
            return Ok(());
        }
        let count = self.pipe.read(&mut self.buffer)?;
        self.closed = count == 0;
        let (start, end) = self.buffer[..count].split_at(count.min(KEPT_BYTES - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES));
        Ok(())
    }

    fn into_text(mut self) -> String {
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_output_keeps_only_its_two_ends() {
        let script = "echo first; head -c 5000000 /dev/zero; echo last >&2";
        let run = run(strict(script, Path::new(".")), Duration::from_secs(60)).unwrap();
        assert_eq!(run.output.len(), 2 * KEPT_BYTES);
        assert!(run.output.starts_with("first\n") && run.output.ends_with("last\n"));
    }

    #[test]
    fn a_failure_early_in_a_pipeline_ends_the_command() {
        let run = run(
            strict("(exit 3) | cat; true", Path::new(".")),
            Duration::MAX,
        )
        .unwrap();
        assert_eq!(run.exit_code, Some(3));
    }
}
