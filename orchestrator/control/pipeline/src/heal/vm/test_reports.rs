//! Gathers the reports that a check's test runners write.

use super::hooks::{HOOK_REPORT, MARK};
use super::workspace::{MAX_SHORT_OUTPUT, Workspace};
use crate::heal::job::{CHECKOUT, Command, TestReport};
use healhost_base::{Error, Result};
use std::collections::BTreeSet;

/// The most that one run's reports may hold together.
const MAX_BYTES: u64 = 32 << 20;
/// The most that their paths may hold.
const MAX_LISTING_BYTES: u64 = 2 << 20;
/// Large directories in which no runner leaves a report.
const PRUNED: [&str; 9] = [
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

/// The reports that `command` wrote.
pub async fn gather(workspace: &mut Workspace<'_>, command: &str) -> Result<Vec<TestReport>> {
    let mut room = MAX_BYTES;
    let path = HOOK_REPORT.to_owned();
    let mut reports = vec![match read(workspace, &path, &mut room).await? {
        Ok(content) => TestReport::Hooks { path, content },
        Err(cause) => TestReport::Unreadable { path, cause },
    }];
    let listing = match workspace.capture(&find(command), MAX_LISTING_BYTES).await {
        // Neither a missing file nor one that is no report is a fault, so the status says nothing.
        Ok((run, listing)) if run.exit.limit.is_none() => Ok(listing),
        Ok((run, _)) => Err(format!("the search for reports failed: {}", run.describe())),
        Err(Error::Declined(cause)) => Err(cause),
        Err(fault) => return Err(fault),
    };
    let listing = listing.unwrap_or_else(|cause| {
        let path = "*.xml".to_owned();
        reports.push(TestReport::Unreadable { path, cause });
        Vec::new()
    });
    for path in healhost_git::command::fields(&listing) {
        let full = String::from_utf8_lossy(path);
        let relative = full.strip_prefix(CHECKOUT);
        let path = String::from(relative.map_or(&*full, |it| it.trim_start_matches('/')));
        reports.push(match read(workspace, &full, &mut room).await? {
            Ok(content) => TestReport::Junit { path, content },
            Err(cause) => TestReport::Unreadable { path, cause },
        });
    }
    Ok(reports)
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
        Err(Error::Declined(_)) if is_larger(workspace, path, *room).await => Ok(Err(format!(
            "with it, the run's reports are over {} MiB",
            MAX_BYTES >> 20
        ))),
        Err(Error::Declined(cause)) => Ok(Err(cause)),
        Err(fault) => Err(fault),
    }
}

async fn is_larger(workspace: &mut Workspace<'_>, path: &str, bytes: u64) -> bool {
    let mut test = Command::plumbing(&format!(r#"(($(stat -Lc %s -- "$0") > {bytes}))"#));
    test.argv.push(path.to_owned());
    let answer = workspace.capture(&test, MAX_SHORT_OUTPUT).await;
    answer.is_ok_and(|(run, _)| run.passed())
}

/// Lists the new XML files that may be reports, in the checkout or where `command` names one. A
/// report that was committed, or came with a patch, is older than the mark.
fn find(command: &str) -> Command {
    let words = command.split(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c));
    let named = words.filter(|word| word.starts_with('/') && word.ends_with(".xml"));
    let named: BTreeSet<_> = named.filter(|path| !path.starts_with(CHECKOUT)).collect();
    Command::plain(&format!(
        "find {CHECKOUT}/ {} -maxdepth 8 ( -name {} ) -prune -o -type f -name *.xml -newer {MARK} \
         ( ! -readable -print0 -o -exec grep -lZ <testsuite {{}} + )",
        Vec::from_iter(named).join(" "),
        PRUNED.join(" -o -name "),
    ))
}
