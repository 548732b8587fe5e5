//! Reads a fixer's changes out of its VM, as untrusted data.
//!
//! The guest's git finds them, against a copy of the index from before the fixer ran, so it does
//! not matter what the fixer staged or committed. A guest that lies only changes what is proposed.

use super::checkout::Stray;
use super::fix::no_fix;
use super::launch::RESULT;
use super::workspace::{EXCHANGE, Workspace};
use super::{Heal, Red, Step};
use healhost_base::Error;
use healhost_gate::{Entry, Mode, Rejection, check_path};
use healhost_git::changes::{Edit, Listing};
use healhost_git::patch_file::Proposal;
use healhost_protocol::Limit;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The most that a guest may send as a list of paths.
pub const MAX_LISTING: u64 = 16 << 20;
/// Run in the checkout, before the fixer.
pub const SAVE_INDEX: &str = "cp -p .git/index /work/.healhost/index; : >/work/.healhost/began";
/// A file committed before its line endings were declared looks modified although nobody touched
/// it. So a file counts only if it differs both with git's conversions and without them.
const LIST: &str = "mkdir -p .git/info
echo '* -text -ident !eol !filter !working-tree-encoding' >.git/info/attributes
git ls-files -z --modified >.git/raw
: >.git/info/attributes
git ls-files -z --modified | LC_ALL=C comm -z -12 - .git/raw
git ls-files -z --others --exclude-standard";
/// The untracked files that were written since [`SAVE_INDEX`].
const LIST_WRITTEN: &str = r#"git ls-files -z --others --exclude-standard | while IFS= read -rd '' path; do
    [[ -d $path || ! $path -nt /work/.healhost/began ]] || printf '%s\0' "$path"
done"#;
/// How long the host may spend on telling leftovers from changes.
const MAX_SCREENING: Duration = Duration::from_secs(30);
/// Room for the line that `git cat-file --batch` puts before a file.
const BATCH_HEADER: u64 = 128;

/// `may_be_generator` says that the fixer is a plain command that succeeded. If all that it wrote is
/// what the check writes too, those files are its fix.
pub async fn collect(
    heal: &Heal<'_>,
    workspace: &mut Workspace<'_>,
    red: &Red,
    may_be_generator: bool,
) -> Step<Proposal> {
    let (policy, base) = (&heal.request.policy, &heal.input.incident.base);
    let unreadable = |why: &str| no_fix(red, &format!("the fixer's changes cannot be read: {why}"));
    let strays = match heal.strays(workspace, false).await {
        Err(Error::Declined(why)) => return Err(unreadable(&why)),
        strays => strays?.map_err(|run| unreadable(&run.explain()))?,
    };
    let began = Instant::now();
    for Stray { path, is_tracked } in strays {
        let is_leftover = match is_tracked {
            true => check_path(&path).is_ok() && red.leftovers.was_created(&path),
            false => red.leftovers.contains(&path),
        };
        if !is_leftover || began.elapsed() > MAX_SCREENING {
            return Ok(Err(Rejection::inside_submodule(&path)));
        }
        tokio::task::coop::consume_budget().await;
    }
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

    let is_result = |path: &[u8]| path == RESULT.as_bytes() && !heal.input.tree.has(RESULT);
    let Some(listed) = ask(LIST, &[], MAX_LISTING).await? else {
        return too_many();
    };
    let is_change = |path: &[u8]| !red.leftovers.contains(path) && !is_result(path);
    let mut paths = screen(&listed, policy.max_files(), is_change).await;
    if may_be_generator && paths.as_ref().is_some_and(BTreeSet::is_empty) {
        let Some(written) = ask(LIST_WRITTEN, &[], MAX_LISTING).await? else {
            return too_many();
        };
        let is_generated = |path: &[u8]| !red.leftovers.is_excluded(path) && !is_result(path);
        paths = screen(&written, policy.max_files(), is_generated).await;
    }
    let Some(paths) = paths else {
        return too_many();
    };
    // Git lists a repository inside the checkout as a directory, and would add it as a submodule.
    if let Some(path) = paths.iter().find_map(|path| path.strip_suffix(b"/")) {
        let (mode, content) = (Mode::Submodule, Vec::new());
        let (path, new) = (path.to_vec(), Some(Entry { mode, content }));
        return Ok(Ok(vec![Edit { path, new }]));
    } else if let Err(rejection) = paths.iter().try_for_each(|path| check_path(path)) {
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
    let Some(raw) = ask(&stage, &paths, MAX_LISTING).await? else {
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

/// The listed paths that are wanted, or `None` if there are too many to look at.
async fn screen(
    listed: &[u8],
    most: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<BTreeSet<Vec<u8>>> {
    let (mut paths, began) = (BTreeSet::new(), Instant::now());
    for path in healhost_git::command::fields(listed) {
        if paths.len() > most || began.elapsed() > MAX_SCREENING {
            return None;
        } else if is_wanted(path) {
            paths.insert(path.to_vec());
        }
        // Lets a signal be seen.
        tokio::task::coop::consume_budget().await;
    }
    Some(paths)
}
