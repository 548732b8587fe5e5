//! Reads a fixer's changes out of its VM, as untrusted data.
//!
//! The guest's git finds them, against a copy of the index from before the fixer ran, so it does
//! not matter what the fixer staged or committed. A guest that lies only changes what is proposed.

use super::fix::no_fix;
use super::workspace::{EXCHANGE, Workspace};
use super::{Heal, Red, Step};
use crate::changes::Listing;
use crate::git;
use crate::patch_file::Proposal;
use healhost_core::gate::check_path;
use healhost_protocol::Limit;
use healhost_sandbox::Error;
use std::collections::BTreeSet;

/// The most that a guest may send as a list of paths.
pub const LONGEST_LISTING: u64 = 16 << 20;
/// Run in the checkout, before the fixer.
pub const SAVE_INDEX: &str = "cp -p .git/index /work/.healhost/index";
/// Room for the line that `git cat-file --batch` puts before a file.
const BATCH_HEADER: u64 = 128;

pub async fn collect(heal: &Heal<'_>, workspace: &mut Workspace<'_>, red: &Red) -> Step<Proposal> {
    let (policy, base) = (&heal.request.policy, &heal.input.incident.base);
    let unreadable = |why: &str| no_fix(red, &format!("the fixer's changes cannot be read: {why}"));
    // The output of a git command that is given `input`, or `None` if there is too much.
    let mut ask = async |script: &str, input: &[u8], max_bytes: u64| -> Step<Option<Vec<u8>>> {
        let script =
            format!("export GIT_INDEX_FILE={EXCHANGE}/index\n{{ {script}; }} <{EXCHANGE}/input");
        let answer = async {
            workspace
                .vm
                .put(&format!("{EXCHANGE}/input"), input)
                .await?;
            workspace.capture(&script, max_bytes).await
        };
        match answer.await {
            Ok((run, output)) if run.passed() => Ok(Some(output)),
            Ok((run, _)) if run.exit.limit == Some(Limit::Output) => Ok(None),
            Ok((run, _)) => Err(unreadable(&run.explain())),
            Err(Error::Declined(why)) => Err(unreadable(&why)),
            Err(fault) => Err(fault.into()),
        }
    };
    let too_many = || Ok(policy.check_size(usize::MAX, 0).map(|()| Vec::new()));

    let list = "git ls-files -z --modified --others --exclude-standard";
    let Some(listed) = ask(list, &[], LONGEST_LISTING).await? else {
        return too_many();
    };
    // Git lists a repository inside the checkout as a directory, and adds it as a submodule.
    let paths = git::fields(&listed).filter(|path| !red.leftovers.contains(path));
    let paths: BTreeSet<_> = paths
        .map(|path| path.strip_suffix(b"/").unwrap_or(path))
        .collect();
    let screened = policy.check_size(paths.len(), 0);
    if let Err(rejection) = screened.and(paths.iter().try_for_each(|path| check_path(path))) {
        return Ok(Err(rejection));
    } else if paths.is_empty() {
        return Ok(Ok(Vec::new()));
    }

    let paths: Vec<u8> = paths
        .iter()
        .flat_map(|path| path.iter().chain(b"\0"))
        .copied()
        .collect();
    let compare = Listing::COMMAND.join(" ");
    let stage =
        format!("git update-index --add --remove --replace -z --stdin; git {compare} {base}");
    let Some(raw) = ask(&stage, &paths, LONGEST_LISTING).await? else {
        return too_many();
    };
    let listing = Listing::parse(&raw).ok_or_else(|| unreadable("their list is malformed"))?;
    if let Err(rejection) = policy.check_size(listing.len(), 0) {
        return Ok(Err(rejection));
    }

    let allowance = policy
        .max_bytes()
        .saturating_add(BATCH_HEADER * listing.len() as u64);
    match ask(
        "git cat-file --batch",
        listing.wanted().as_bytes(),
        allowance,
    )
    .await?
    {
        None => Ok(policy.check_size(0, u64::MAX).map(|()| Vec::new())),
        Some(batch) => {
            let edits = listing.into_edits(&batch);
            edits
                .map(Ok)
                .ok_or_else(|| unreadable("their content is malformed"))
        }
    }
}
