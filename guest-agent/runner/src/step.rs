//! Runs a step's shell as a hosted runner would.
//!
//! act gives each step a terminal, and hangs it up when the step ends. Tools would then colour,
//! page and prompt, and a server that a step leaves running would die. If the step fails, act
//! does not even read what is still in the terminal, which is the very text of the failure.

use crate::act::SCRATCH;
use crate::process::exit_code;
use healhost_base::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// How often a silent step is asked whether it has ended.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// A pipe holds no more, so one read after the shell has ended takes all that it wrote.
const PIPE_BYTES: usize = 1 << 20;
/// The last line of a failed step. Once it is in act's log, so is all before it.
pub const LAST_LINE: &str = "healhost: end of the step's output";
const MAX_WAIT_FOR_LOG: Duration = Duration::from_secs(30);
/// Where act keeps the script of a step.
pub const SCRIPTS: &str = "/act/workflow/";

pub fn run(command_line: &[OsString]) -> Result<u8> {
    let mut last_byte = b'\n';
    let status = relay(command_line, &mut last_byte).context("run a step")?;
    if status != 0 {
        wait_for_log(last_byte == b'\n').context("end a step's output")?;
    }
    Ok(status)
}

/// Call it on reading [`LAST_LINE`].
pub fn let_it_end() {
    let _ = fs::remove_file(unread_mark());
}

fn wait_for_log(has_ended_line: bool) -> io::Result<()> {
    let (mark, began) = (unread_mark(), Instant::now());
    fs::write(&mark, "")?;
    let line_break = if has_ended_line { "" } else { "\n" };
    writeln!(io::stdout(), "{line_break}{LAST_LINE}")?;
    while mark.exists() && began.elapsed() < MAX_WAIT_FOR_LOG {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn unread_mark() -> PathBuf {
    Path::new(SCRATCH).join("unread-output")
}

fn relay(command_line: &[OsString], last_byte: &mut u8) -> io::Result<u8> {
    let (mut reader, writer) = io::pipe()?;
    let mut command = Command::new("setsid");
    command.args(command_line).stdin(Stdio::null());
    command.stdout(writer.try_clone()?).stderr(writer);
    resolve_workspace(&mut command, command_line)?;
    // Workflows use `ACT` to leave out steps.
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
            *last_byte = buffer[length - 1];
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

/// act's workspace is a link to the checkout, which programs such as `find` would not follow. So
/// the step gets the checkout's own path, in its variables and in its script.
fn resolve_workspace(command: &mut Command, command_line: &[OsString]) -> io::Result<()> {
    let link = env::var("GITHUB_WORKSPACE").unwrap_or_default();
    let Ok(checkout) = fs::read_link(&link) else {
        return Ok(());
    };
    let resolve = |text: &str| {
        let resolve = || text.replace(&link, &checkout.to_string_lossy());
        text.contains(&link).then(resolve)
    };
    command
        .envs(env::vars_os().filter_map(|(name, value)| Some((name, resolve(value.to_str()?)?))));
    let arguments = command_line.iter().filter_map(|it| it.to_str());
    for script in arguments.filter(|it| it.contains(SCRIPTS)) {
        let resolved = fs::read_to_string(script).ok().and_then(|it| resolve(&it));
        resolved.map_or(Ok(()), |text| fs::write(script, text))?;
    }
    Ok(())
}
