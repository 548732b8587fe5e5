//! act's command line, and the event that it is told of.

use crate::actions::Directories;
use crate::process::{git, write};
use healhost_base::Result;
use healhost_jobs::ci::{HOME, Settings, checkout_of};
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::plan::{LABEL, Plan};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

/// The files of one run.
pub const SCRATCH: &str = "/work/.healhost/runner/run";
/// The same, from the real checkout. Neither engine takes an absolute path.
pub const RELATIVE_SCRATCH: &str = "./../../../../.healhost/runner/run";
/// The variable that has the id of the job that was asked for.
pub const JOB_VARIABLE: &str = "HEALHOST_JOB_ID";
pub const PROGRAM: &str = "/opt/ci-runner/bin/act";

/// Writes the plan's files, and returns act's arguments.
pub fn arguments(
    plan: &Plan,
    actions: &Directories,
    settings: &Settings,
    event: &str,
) -> Result<Vec<String>> {
    let mut entry = String::new();
    for (name, text) in &plan.files {
        entry = format!("{SCRATCH}/{name}");
        write(&entry, text)?;
    }
    let commit = git(CHECKOUT, &["rev-parse", "HEAD"])?;
    let checkout = checkout_of(&settings.repository);
    let (workspace, _) = checkout.rsplit_once('/').unwrap_or_default();
    let payload = format!("{SCRATCH}/event.json");
    write(
        &payload,
        self::payload(settings, event, &commit).to_string(),
    )?;
    let reference = match event {
        "pull_request" => "refs/pull/1/merge".to_owned(),
        _ => format!("refs/heads/{}", settings.branch),
    };
    let mut arguments = vec![
        event.to_owned(),
        "--json".to_owned(),
        "--no-skip-checkout".to_owned(),
        "--action-offline-mode".to_owned(),
        "--concurrent-jobs=1".to_owned(),
        "--container-daemon-socket=-".to_owned(),
        "--actor=healhost".to_owned(),
        format!("--platform={LABEL}=-self-hosted"),
        format!("--directory={checkout}"),
        format!("--workflows={entry}"),
        format!("--job={}", plan.entry),
        format!("--eventpath={payload}"),
        format!("--action-cache-path={HOME}/act"),
        // Some actions fail without a cache service. This one starts empty in every run.
        "--cache-server-addr=127.0.0.1".to_owned(),
        format!("--cache-server-path={SCRATCH}/cache"),
        format!("--env=GITHUB_REPOSITORY={}", settings.repository),
        format!("--env=GITHUB_REF={reference}"),
        format!("--env=RUNNER_WORKSPACE={workspace}"),
        format!("--env=SHA_REF={commit}"),
        format!("--env={JOB_VARIABLE}={}", plan.job),
        // Many actions insist on a token that they do not use.
        "--secret=GITHUB_TOKEN=healhost-has-no-token".to_owned(),
    ];
    // These default to files in the checkout, which CI does not read.
    let files = ["env", "secret", "var", "input"];
    arguments.extend(files.map(|kind| format!("--{kind}-file=/dev/null")));
    let local = |(name, directory): (&String, &Path)| {
        format!("--local-repository={name}={}", directory.display())
    };
    arguments.extend(actions.iter().map(|(name, path)| local((name, path))));
    Ok(arguments)
}

/// What a hosted runner sets, and act does not.
pub fn variables() -> BTreeMap<String, String> {
    let variables = [
        ("ACT_DISABLE_VERSION_CHECK", "1"),
        ("AGENT_TOOLSDIRECTORY", crate::toolchain::TOOL_CACHE),
        ("DEBIAN_FRONTEND", "noninteractive"),
        ("RUNNER_ENVIRONMENT", "github-hosted"),
        ("RUNNER_NAME", "healhost"),
    ];
    (variables.map(|(name, value)| (name.to_owned(), value.to_owned()))).into()
}

/// The fields of an event that workflows commonly read.
fn payload(settings: &Settings, event: &str, commit: &str) -> serde_json::Value {
    let (owner, name) = settings.repository.split_once('/').unwrap_or_default();
    let repository = json!({
        "full_name": settings.repository,
        "name": name,
        "owner": {"login": owner},
        "default_branch": settings.base_branch,
        "fork": false,
    });
    let resolve = |revision: &str| git(CHECKOUT, &["rev-parse", "--verify", revision]).ok();
    if event != "pull_request" {
        return json!({
            "repository": repository,
            "ref": format!("refs/heads/{}", settings.branch),
            "before": resolve("HEAD^"),
            "after": commit,
            "head_commit": {"id": commit, "message": ""},
        });
    }
    let base = resolve(&format!("refs/remotes/origin/{}", settings.base_branch));
    json!({
        "repository": repository,
        "action": "synchronize",
        "number": 1,
        "pull_request": {
            "number": 1,
            "draft": false,
            "labels": [],
            "head": {"ref": settings.branch, "sha": commit, "repo": repository},
            "base": {"ref": settings.base_branch, "sha": base, "repo": repository},
        },
    })
}
