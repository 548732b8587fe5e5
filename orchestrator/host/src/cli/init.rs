//! `healhost init`: reads a repository as a dry run does, and proposes its checks.

use crate::mirror::{Mirror, Source};
use crate::proposal::{Files, Proposal};
use crate::tree::Tree;
use healhost_sandbox::{Doing, Result};
use std::ffi::OsStr;

/// Reads the default branch unless given a revision.
pub async fn propose(repo: &OsStr, revision: Option<&str>) -> Result<Proposal> {
    let source = Source::parse(repo)?;
    let scratch = tempfile::tempdir().doing("create a temporary directory")?;
    let mut mirror = Mirror::fetch(scratch.path(), &source, revision.unwrap_or("HEAD")).await?;
    if revision.is_none()
        && let Some(tip) = mirror.default_tip(&source).await?
    {
        mirror.commit = tip;
    }
    let tree = Tree::of(&mirror).await?;
    let size = |path: &str| tree.size(path);
    tree.consult(|base| Proposal::new(&source.name(), &mirror.commit, &Files::new(base, &size)))
}
