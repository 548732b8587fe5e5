//! Has a check's test runners name their tests, and gathers the reports that they write.

use super::workspace::{CHECKOUT, Command, EXCHANGE, Workspace};
use healhost_base::{Error, Result};
use healhost_ci_logs::results::Results;
use std::collections::{BTreeMap, BTreeSet};

/// The most that one run's reports may hold together.
const MAX_BYTES: u64 = 32 << 20;
/// The most that their paths may hold.
const MAX_LISTING_BYTES: u64 = 2 << 20;
/// Large directories in which no runner leaves a report.
const BARREN: [&str; 9] = [
    ".git",
    "node_modules",
    "site-packages",
    "__pycache__",
    "classes",
    "test-classes",
    "deps",
    "incremental",
    ".fingerprint",
];
const HOOKS: [(&str, &str); 4] = [
    ("healhost_hook.py", include_str!("hooks/healhost_hook.py")),
    ("hook.cjs", include_str!("hooks/hook.cjs")),
    ("hook.rb", include_str!("hooks/hook.rb")),
    ("cargo", include_str!("hooks/cargo")),
];

/// Where the hooks write.
fn hook_report() -> String {
    format!("{EXCHANGE}/tests.jsonl")
}

/// A file that is older than every report of the check's.
fn mark() -> String {
    format!("{EXCHANGE}/began")
}

/// Installs the hooks, just before the check runs.
pub(super) async fn ask_for_names(workspace: &mut Workspace<'_>) -> Result<()> {
    for (name, source) in HOOKS {
        let source = source.replace("@REPORT@", &hook_report());
        (workspace
            .vm
            .put(&format!("{EXCHANGE}/{name}"), source.as_bytes()))
        .await?;
    }
    workspace.vm.put(&hook_report(), b"").await?;
    let install = format!("set -- {EXCHANGE}\n{}", include_str!("hooks/install.sh"));
    let (_, go_flags) = workspace.capture(&install, 64 << 10).await?;
    set_variables(&mut workspace.env, &String::from_utf8_lossy(&go_flags));
    workspace.vm.put(&mark(), b"\n").await
}

/// Ours come first in each variable, so that the check's own options override them.
fn set_variables(env: &mut BTreeMap<String, String>, saved_go_flags: &str) {
    // The variable hides what `go env -w` saved.
    (env.entry("GOFLAGS".into())).or_insert_with(|| saved_go_flags.trim().to_owned());
    for (variable, ours) in [
        // Unlike `-v`, this is known to `go test` alone, so Go's other commands stay quiet.
        ("GOFLAGS", "-test.v=true".to_owned()),
        ("NODE_OPTIONS", format!("--require {EXCHANGE}/hook.cjs")),
        ("SPEC_OPTS", format!("--require {EXCHANGE}/hook.rb")),
    ] {
        let options = env.entry(variable.to_owned()).or_default();
        *options = format!("{ours} {options}").trim_end().to_owned();
    }
    if let Some(path) = env.get_mut("PATH") {
        *path = format!("{EXCHANGE}/bin:{path}");
    }
    (env.entry("VSTestVerbosity".into())).or_insert_with(|| "normal".into());
    env.insert("HEALHOST_TEST_REPORT".into(), hook_report());
}

/// Adds to `tests` the reports that `command` wrote, or why one could not be read.
pub(super) async fn gather(
    workspace: &mut Workspace<'_>,
    command: &str,
    tests: &mut Results,
) -> Result<()> {
    let mut room = MAX_BYTES;
    match read(workspace, &hook_report(), &mut room).await? {
        Ok(report) => tests.add_hook_report(&hook_report(), &report),
        Err(cause) => tests.add_unreadable(&hook_report(), &cause),
    }
    let listing = match (workspace.capture_of(find(command), MAX_LISTING_BYTES)).await {
        // Neither a missing file nor one that is no report is a fault, so the status says nothing.
        Ok((run, listing)) if run.exit.limit.is_none() => Ok(listing),
        Ok((run, _)) => Err(format!("the search for reports failed: {}", run.describe())),
        Err(Error::Declined(cause)) => Err(cause),
        Err(fault) => return Err(fault),
    };
    let listing = listing.unwrap_or_else(|cause| {
        tests.add_unreadable("*.xml", &cause);
        Vec::new()
    });
    for path in healhost_git::command::fields(&listing) {
        let path = String::from_utf8_lossy(path);
        let shown = path
            .strip_prefix(CHECKOUT)
            .map_or(&*path, |it| it.trim_start_matches('/'));
        match read(workspace, &path, &mut room).await? {
            Ok(xml) => tests.add_junit(shown, &xml),
            Err(cause) => tests.add_unreadable(shown, &cause),
        }
    }
    Ok(())
}

/// A file that fits in `room`, which it then takes up, or why the guest did not give it.
async fn read(
    workspace: &mut Workspace<'_>,
    path: &str,
    room: &mut u64,
) -> Result<std::result::Result<Vec<u8>, String>> {
    match workspace.vm.get(path, *room).await {
        Ok(content) => {
            *room = room.saturating_sub(content.len() as u64);
            Ok(Ok(content))
        }
        Err(Error::Declined(cause)) if cause.ends_with(&format!("is over {room} bytes")) => {
            let most = MAX_BYTES >> 20;
            Ok(Err(format!(
                "with it, the run's reports are over {most} MiB"
            )))
        }
        Err(Error::Declined(cause)) => Ok(Err(cause)),
        Err(fault) => Err(fault),
    }
}

/// Lists the new XML files that may be reports, in the checkout or where `command` names one. A
/// report that was committed, or came with a patch, is older than the mark.
fn find(command: &str) -> Command {
    let words = command.split(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c));
    let named = words.filter(|word| word.starts_with('/') && word.ends_with(".xml"));
    let named: BTreeSet<_> = named.filter(|path| !path.starts_with(CHECKOUT)).collect();
    Command::plain(&format!(
        "find {CHECKOUT} {} -maxdepth 8 ( -name {} ) -prune -o -type f -name *.xml -newer {} \
         ( ! -readable -print0 -o -exec grep -lZ <testsuite {{}} + )",
        Vec::from_iter(named).join(" "),
        BARREN.join(" -o -name "),
        mark(),
    ))
}
