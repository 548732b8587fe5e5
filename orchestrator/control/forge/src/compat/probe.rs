//! Finds which access a key lacks, by trying each read that healhost makes.

use super::{Dialect, repo_call, repository};
use crate::error::{ForgeError, Result};
use crate::model::{Access, MissingAccess};
use crate::names;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// What healhost reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Branches,
    Pulls,
    Runs,
    Statuses,
    Labels,
}

#[derive(Deserialize)]
struct Rights {
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

/// Completes a probe. A refusal that ended it early is one more thing that is missing.
pub fn conclude(mut missing: Vec<MissingAccess>, ended: Result<()>) -> Result<Vec<MissingAccess>> {
    let advice = "check the repository's name, and that the forge's key is valid and reaches it";
    match ended {
        Err(ForgeError::Refused(why)) => missing.push(MissingAccess::new(why, advice)),
        other => other?,
    }
    Ok(missing)
}

/// Returns the repository's default branch.
pub async fn check_repository(
    api: &impl Dialect,
    repo: &str,
    missing: &mut Vec<MissingAccess>,
) -> Result<String> {
    let repository = repository(api, repo).await?;
    if repository.is_archived {
        let advice = "unarchive it, or stop watching it";
        missing.push(MissingAccess::new(format!("{repo} is archived"), advice));
    }
    Ok(repository.default_branch)
}

/// No forge says whether a token may write, so this asks only whether its account may.
pub async fn check_token<D: Dialect>(
    api: &D,
    repo: &str,
    git: Access,
    advice_for: fn(Resource) -> &'static str,
    missing: &mut Vec<MissingAccess>,
) -> Result<()> {
    let branch = names::encode(&check_repository(api, repo, missing).await?);
    let call = repo_call(repo, "", "read the account's rights")?;
    let rights: Rights = api.call(&call).await?;
    if git == Access::Write && rights.permissions.is_some_and(|rights| !rights.push) {
        missing.push(MissingAccess::new(
            format!("the token's account cannot push to {repo}"),
            "give it write access, or publish through a fork",
        ));
    }
    for (resource, path) in [
        (Resource::Branches, format!("/branches/{branch}")),
        (Resource::Pulls, "/pulls".into()),
        (Resource::Runs, "/actions/runs".into()),
        (Resource::Statuses, format!("/commits/{branch}/status")),
        (Resource::Labels, "/labels".into()),
    ] {
        let mut call = repo_call(repo, &path, format!("read {path}"))?;
        if resource != Resource::Branches {
            call.path += &format!("?{}=1", D::PAGE_SIZE.parameter);
        }
        let Err(failed) = api.call::<IgnoredAny>(&call).await else {
            continue;
        };
        match failed.error {
            // Actions may be switched off, and a repository may be empty.
            _ if failed.status == Some(404) && resource != Resource::Pulls => {}
            ForgeError::Refused(why) => missing.push(MissingAccess::new(why, advice_for(resource))),
            error => return Err(error),
        }
    }
    Ok(())
}
