//! `healhost init`: reads a repository as a dry run does, and proposes its checks.

use crate::output::write_result;
use crate::program::Program;
use crate::runtime::block_on;
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::privilege::{self, Reach};
use healhost_base::{Context, Error, Result};
use healhost_git::mirror::tree::Tree;
use healhost_git::mirror::{Mirror, Source};
use healhost_workflows::{Files, Proposal};
use std::ffi::OsStr;
use std::path::Path;

/// Whom root becomes to fetch `repo` on a served host, and what it keeps until the fetch is over.
pub fn reader_of(repo: &OsStr, service: &Account) -> Result<(Account, Reach)> {
    let source = Source::parse(repo)?;
    let name = source.name();
    let scheme = name.split_once("://").map(|(scheme, _)| scheme);
    Ok(match scheme {
        // A checkout may be private to root, or to another user.
        _ if source.is_path() => (Account::nobody(), Reach::Read),
        Some("file") => (Account::nobody(), Reach::Read),
        // SSH needs the keys and the known hosts that a heal would use.
        None | Some("ssh" | "git+ssh" | "ssh+git") => (service.clone(), Reach::None),
        Some(_) => (Account::nobody(), Reach::None),
    })
}

impl Program<'_> {
    /// Returns the exit status.
    pub fn init(&self, repo: &OsStr, revision: Option<&str>, left_root: bool) -> Result<u8> {
        let source = Source::parse(repo)?;
        let scratch = tempfile::tempdir().context("create a temporary directory")?;
        let mirror = match interruptibly(fetch(scratch.path(), &source, revision)) {
            Err(Error::InvalidInput(why)) if left_root && !source.is_path() => {
                return Err(Error::InvalidInput(format!(
                    "{why}; on this host init does not run as root, so if the repository needs \
                     root's credentials, clone it and give the path"
                )));
            }
            fetched => fetched?,
        };
        privilege::drop_capabilities()?;
        let proposal = interruptibly(propose(&source, &mirror))?;
        write_result(&if self.json {
            proposal.to_json().context("encode the result")?
        } else {
            proposal.to_toml()
        })?;
        if proposal.checks.is_empty() {
            tracing::info!("healhost: no check can be proposed");
        }
        Ok(proposal.checks.is_empty().into())
    }
}

fn interruptibly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    block_on(async { Interrupt::listen()?.guard(work).await? })
}

/// Takes the default branch unless given a revision.
async fn fetch(parent: &Path, source: &Source, revision: Option<&str>) -> Result<Mirror> {
    let mut mirror = Mirror::fetch(parent, source, revision.unwrap_or("HEAD")).await?;
    if revision.is_none()
        && let Some(tip) = mirror.default_tip(source).await?
    {
        mirror.commit = tip;
    }
    Ok(mirror)
}

async fn propose(source: &Source, mirror: &Mirror) -> Result<Proposal> {
    let tree = Tree::of(mirror).await?;
    let size = |path: &str| tree.size(path);
    tree.consult(|base| Proposal::new(&source.name(), &mirror.commit, &Files::new(base, &size)))
}
