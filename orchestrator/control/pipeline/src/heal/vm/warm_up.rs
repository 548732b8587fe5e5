//! The commands that fill a VM's page cache before the VM is needed.
//!
//! A warm-up runs programs that only root could have replaced, with none of setup's settings, and
//! writes only to a directory of its own. So it changes how soon a check is done, not its result.

use crate::heal::job::{CHECKOUT, EXCHANGE};
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox::Machine;

const SCRIPT: &str = include_str!("warm-up.sh");
const TIMEOUT_MS: u64 = 20_000;
/// A word of a check, and a command that reads what that program reads at its start.
const TOOLCHAINS: [(&str, &str); 5] = [
    ("pytest", "python3 -IBc 'import pytest'"),
    ("python", "python3 -IBc 'import unittest'"),
    ("node", "node -e 0"),
    ("npm", "node -e 0"),
    ("npx", "node -e 0"),
];

/// Reads into a template's memory what each clone would read first. Clones share those pages.
pub fn for_template(check: &str, processes: u32) -> Exec {
    let toolchain = TOOLCHAINS.iter().find(|(word, _)| check.contains(word));
    let toolchain = toolchain.map_or("", |(_, command)| command);
    warm_up(&["template", EXCHANGE, CHECKOUT, toolchain], processes)
}

/// Reads a CI job's engine and compilers, into at most a quarter of the template's memory.
pub fn for_toolchains(machine: Machine, processes: u32) -> Exec {
    warm_up(
        &["toolchains", &format!("{}M", machine.memory_mib / 4)],
        processes,
    )
}

pub fn for_clone(processes: u32) -> Exec {
    warm_up(&["clone"], processes)
}

fn warm_up(arguments: &[&str], processes: u32) -> Exec {
    let argv = ["bash", "-c", SCRIPT, "warm-up"].iter().chain(arguments);
    let env = [
        ("PATH", "/usr/bin:/bin"),
        ("HOME", "/nonexistent"),
        ("LANG", "C.UTF-8"),
    ];
    Exec {
        argv: argv.map(|&word| word.to_owned()).collect(),
        env: env.map(|(name, value)| (name.into(), value.into())).into(),
        cwd: "/".into(),
        user: User::Worker,
        merge_output: true,
        limits: Limits {
            timeout_ms: TIMEOUT_MS,
            output_bytes: 4096,
            processes,
        },
    }
}
