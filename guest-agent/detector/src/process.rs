//! Runs programs so that nothing they start outlives the detector.

use std::fs;
use std::io;
use std::process::Command;

use healhost_fixer::shell;
use healhost_jobs::revert::Run;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid,
};

use crate::failure::Failure;

/// Kills the server if the detector is killed, so that the next check finds the port free. A
/// watcher reads a pipe that only the detector holds open, and kills its own process group when the
/// pipe closes.
const DIE_WITH_DETECTOR: &str =
    r#"exec 3<&0 </dev/null; { read -r -u 3; kill -KILL 0; } &>/dev/null & exec "$@" 3<&-"#;

/// Runs `command` in a process group of its own, until it exits or is `overdue`.
pub fn run(command: &Command, overdue: impl Fn() -> bool) -> Result<Run, Failure> {
    let program = command.get_program();
    let cannot = |why: &dyn std::error::Error| {
        Failure::unusable(format!("cannot start {}: {why}", program.display()))
    };
    set_child_subreaper(Some(getpid())).map_err(|why| cannot(&why))?;
    let (watched, _held) = io::pipe().map_err(|why| cannot(&why))?;
    let mut bash = Command::new("bash");
    bash.args(["-c", DIE_WITH_DETECTOR, "bash"]).arg(program);
    bash.args(command.get_args()).stdin(watched);
    shell::run_until(bash, overdue).map_err(|why| cannot(&why))
}

/// Kills the descendants that left their process group. This process is their subreaper, so orphans
/// become its children, and each round finds the next generation. A child's id is not reused until
/// it is reaped.
pub fn end_strays() {
    while let strays @ [_, ..] = &children()[..] {
        for &stray in strays {
            if kill_process(stray, Signal::KILL).is_err() {
                return;
            }
            let _ = waitpid(Some(stray), WaitOptions::empty());
        }
    }
}

fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. The state and the parent follow it.
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(") ")?.1.split(' ').nth(1)? == own).then_some(pid)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(child).collect()
}
