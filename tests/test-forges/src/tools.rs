//! The installed programs and files that the forges are made of.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// What `variable` names, or else `default` in the target directory that holds this test.
fn locate(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map(PathBuf::from).unwrap_or_else(|| {
        let test = env::current_exe().expect("the test's own path");
        let mut candidates = test.ancestors().map(|directory| directory.join(default));
        candidates.nth(3).unwrap_or_else(|| default.into())
    })
}

fn require(path: PathBuf) -> PathBuf {
    assert!(
        path.exists(),
        "{} is missing; run `make forges`",
        path.display()
    );
    path
}

pub(crate) fn python() -> PathBuf {
    require(locate("HEALHOST_TEST_PYTHON", "python/bin/python"))
}

/// A file that `scripts/get-forges` installs.
pub(crate) fn installed(file: &str) -> PathBuf {
    require(locate("HEALHOST_TEST_FORGES", "forges").join(file))
}

/// Payloads of `workflow_run` webhooks that GitHub really sent.
pub fn workflow_run_examples() -> Vec<Value> {
    let text = std::fs::read(installed("webhooks/index.json")).expect("the webhook examples");
    let events: Vec<Value> = serde_json::from_slice(&text).expect("a list of events");
    let event = events.iter().find(|event| event["name"] == "workflow_run");
    let examples = event.and_then(|event| event["examples"].as_array());
    examples.expect("examples of workflow_run").clone()
}

/// Git in `directory`, without the configuration or the proxy of whoever runs the tests.
pub(crate) fn git(directory: &Path) -> Command {
    let mut command = isolated("git");
    command.current_dir(directory);
    command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    command
}

pub(crate) fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap_or_default());
    command
}

/// What `command`, which must succeed, prints.
pub(crate) fn output(command: &mut Command) -> String {
    let done = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (out, err) = (
        String::from_utf8_lossy(&done.stdout),
        String::from_utf8_lossy(&done.stderr),
    );
    assert!(done.status.success(), "{command:?} failed: {out}{err}");
    out.trim().to_owned()
}
