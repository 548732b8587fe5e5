//! Reads out of a VM what a fixer changed, and what a check left behind.
//!
//! The guest's git finds them, against a copy of the index from before the fixer ran, so it does
//! not matter what the fixer staged or committed. A guest that lies only changes what is proposed.

use super::workspace::Workspace;
use crate::heal::job::{Changes, Command, EXCHANGE, Fix, JobError, JobResult, RESULT};
use crate::heal::prepare::SAVED_INDEX;
use crate::heal::{Input, Request};
use healhost_base::{Error, Result};
use healhost_domain::verdict::Run;
use healhost_gate::check_path;
use healhost_git::changes::Listing;
use healhost_git::command::fields;
use healhost_protocol::Limit;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The most that a guest may send as a list of paths.
const MAX_LISTING: u64 = 16 << 20;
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

/// A path inside a submodule that differs from the pinned commit.
struct Stray {
    path: Vec<u8>,
    is_tracked: bool,
}

/// The untracked paths. A wholly new directory stands for its content.
pub async fn created(
    workspace: &mut Workspace<'_>,
    submodules: &[Vec<u8>],
) -> JobResult<Vec<Vec<u8>>> {
    let untracked = Command::plumbing("git ls-files -z --others --directory");
    let (run, listing) = workspace.capture(&untracked, MAX_LISTING).await?;
    if !run.passed() {
        return Err(JobError::Checkout(run));
    }
    let strays = strays(workspace, submodules, true).await?;
    let strays = strays.map_err(JobError::Checkout)?.into_iter();
    let created = fields(&listing).map(<[u8]>::to_vec);
    Ok(created.chain(strays.map(|stray| stray.path)).collect())
}

/// `may_be_generator` says that the fixer is a plain command that succeeded. If all that it wrote is
/// what the check writes too, those files are its fix.
pub async fn collect(
    workspace: &mut Workspace<'_>,
    task: &Fix,
    request: &Request,
    input: &Input,
    may_be_generator: bool,
) -> Result<Changes> {
    let policy = &request.policy;
    let leftovers = input.leftovers(request, &task.created, &task.base_output)?;
    let strays = strays(workspace, &input.attachments.prefixes(), false).await?;
    let strays = strays.map_err(|run| Error::Declined(run.explain()))?;
    let began = Instant::now();
    for Stray { path, is_tracked } in strays {
        let is_leftover = if is_tracked {
            check_path(&path).is_ok() && leftovers.was_created(&path)
        } else {
            leftovers.contains(&path)
        };
        if !is_leftover || began.elapsed() > MAX_SCREENING {
            return Ok(Changes::InsideSubmodule(path));
        }
        tokio::task::coop::consume_budget().await;
    }
    // The output of a git command that is given `stdin`, or `None` if there is too much.
    let mut ask = async |script: &str, stdin: &[u8], max_bytes: u64| {
        let file = format!("{EXCHANGE}/input");
        let script = format!("export GIT_INDEX_FILE={EXCHANGE}/index\n{{ {script}; }} <{file}");
        let command = Command::plumbing(&script);
        workspace.vm.put(&file, stdin).await?;
        match workspace.capture(&command, max_bytes).await? {
            (run, output) if run.passed() => Ok(Some(output)),
            (run, _) if run.exit.limit == Some(Limit::Output) => Ok(None),
            (run, _) => Err(Error::Declined(run.explain())),
        }
    };
    let too_many = || Ok(Changes::TooManyFiles(usize::MAX));

    let is_result = |path: &[u8]| path == RESULT.as_bytes() && !input.tree.has(RESULT);
    let Some(listed) = ask(LIST, &[], MAX_LISTING).await? else {
        return too_many();
    };
    let is_change = |path: &[u8]| !leftovers.contains(path) && !is_result(path);
    let mut paths = screen(&listed, policy.max_files(), is_change).await;
    if may_be_generator && paths.as_ref().is_some_and(BTreeSet::is_empty) {
        let Some(written) = ask(LIST_WRITTEN, &[], MAX_LISTING).await? else {
            return too_many();
        };
        let is_generated = |path: &[u8]| !leftovers.is_excluded(path) && !is_result(path);
        paths = screen(&written, policy.max_files(), is_generated).await;
    }
    let Some(paths) = paths else {
        return too_many();
    };
    // Git lists a repository inside the checkout as a directory, and would add it as a submodule.
    if let Some(path) = paths.iter().find_map(|path| path.strip_suffix(b"/")) {
        return Ok(Changes::NestedRepository(path.to_vec()));
    } else if let Some(path) = paths.iter().find(|path| check_path(path).is_err()) {
        return Ok(Changes::UnsafePath(path.clone()));
    } else if paths.is_empty() {
        return Ok(Changes::None);
    }

    let compare = format!("git {} {}", Listing::COMMAND.join(" "), input.incident.base);
    let stage = format!("git update-index --add --remove --replace -z --stdin; {compare}");
    let Some(raw) = ask(&stage, &nul_terminated(&paths), MAX_LISTING).await? else {
        return too_many();
    };
    let Some(listing) = Listing::parse(&raw) else {
        return Ok(Changes::Listed(raw, Vec::new()));
    };
    if policy.check_size(listing.file_count(), 0).is_err() {
        return Ok(Changes::TooManyFiles(listing.file_count()));
    }
    let max_bytes = (policy.max_bytes()).saturating_add(BATCH_HEADER * listing.file_count() as u64);
    let wanted = listing.wanted();
    let blobs = ask("git cat-file --batch", wanted.as_bytes(), max_bytes).await?;
    Ok(blobs.map_or(Changes::TooManyBytes, |blobs| Changes::Listed(raw, blobs)))
}

fn nul_terminated<'a>(paths: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let bytes = paths.into_iter().flat_map(|path| path.iter().chain(b"\0"));
    bytes.copied().collect()
}

/// The listed paths that are wanted, or `None` if there are too many to look at.
async fn screen(
    listed: &[u8],
    max_paths: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<BTreeSet<Vec<u8>>> {
    let mut paths = BTreeSet::new();
    let began = Instant::now();
    for path in fields(listed) {
        if paths.len() > max_paths || began.elapsed() > MAX_SCREENING {
            return None;
        } else if is_wanted(path) {
            paths.insert(path.to_vec());
        }
        // Lets a signal be seen.
        tokio::task::coop::consume_budget().await;
    }
    Some(paths)
}

/// What differs inside the submodules, or the run that failed to say. With `fold`, a wholly new
/// directory stands for its content.
async fn strays(
    workspace: &mut Workspace<'_>,
    prefixes: &[Vec<u8>],
    fold: bool,
) -> Result<std::result::Result<Vec<Stray>, Run>> {
    if prefixes.is_empty() {
        return Ok(Ok(Vec::new()));
    }
    let list = format!("{EXCHANGE}/submodules");
    workspace.vm.put(&list, &nul_terminated(prefixes)).await?;
    let script = format!(
        r#"while IFS= read -r -d '' path; do
printf '=\0'
[ -d "./$path" ] || continue
(cd "./$path"
[ ! -f {SAVED_INDEX} ] || export GIT_INDEX_FILE={SAVED_INDEX}
if [ -e .git ]; then git ls-files -z -t --modified --others --exclude-standard {}
else find . ! -type d -printf '? %P\0'; fi) </dev/null
done <{list}"#,
        if fold { "--directory" } else { "" }
    );
    let command = Command::plumbing(&script);
    let (run, listing) = workspace.capture(&command, MAX_LISTING).await?;
    let strays = run.passed().then(|| parse_strays(&listing, prefixes));
    Ok(strays.ok_or(run))
}

/// Reads, for each prefix in turn, `=` and then tagged paths. A guest could repeat a long prefix
/// without end, so what is kept is bounded as the listing is.
fn parse_strays(listing: &[u8], prefixes: &[Vec<u8>]) -> Vec<Stray> {
    let mut prefixes = prefixes.iter();
    let mut prefix = None;
    let mut strays = Vec::new();
    let mut bytes = 0;
    for field in fields(listing) {
        match (field, prefix) {
            _ if bytes > MAX_LISTING => break,
            (b"=", _) => prefix = prefixes.next(),
            ([tag, b' ', name @ ..], Some(prefix)) => {
                let path = [prefix, name].concat();
                let is_tracked = *tag != b'?';
                bytes += (path.len() + size_of::<Stray>()) as u64;
                strays.push(Stray { path, is_tracked });
            }
            _ => {}
        }
    }
    strays
}
