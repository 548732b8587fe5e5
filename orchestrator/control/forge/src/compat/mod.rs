//! The part of GitHub's API that Gitea copies: the same paths, and nearly the same replies.
//!
//! These replies have their own types, because octocrab's models do not fit. Its `Run` lacks the
//! attempt and the workflow's path. Its `Job` and `Repository`, which runs and pull requests embed,
//! refuse values that GitHub's description allows, so one odd item would fail a whole list. And
//! Gitea's replies lack fields that the models require.

pub mod accounts;
pub mod ci;
pub mod comments;
pub mod jobs;
pub mod probe;
pub mod publish;
pub mod pulls;
pub mod rerun;
pub mod runs;
pub mod statuses;

use crate::error::Result;
use crate::model::Repository;
use crate::names::{self, is_branch_name, is_repo_name};
use crate::rest::{Api, Call, Fields};
use serde::{Deserialize, Serialize};

/// The name of healhost's own check run or commit status.
pub const CONTEXT: &str = "healhost";

/// Where the replies of the two forges differ.
pub trait Dialect: Api {
    /// The path segment before a pull request's number, in its web address.
    const PULL_SEGMENT: &'static str;
    /// Ends the query of each list of runs. It is empty, or starts with `&`.
    const RUNS_QUERY: &'static str = "";
    /// The same, for a list of commits.
    const COMMITS_QUERY: &'static str = "";

    type Run: Fields + Into<runs::Run>;
    type Job: Fields + Into<jobs::Job>;

    /// The branch at one side of a pull request.
    fn branch_of(side: &pulls::Side) -> &str;
}

#[derive(Serialize, Deserialize)]
struct RawRepository {
    default_branch: String,
    #[serde(default)]
    archived: bool,
    private: bool,
    parent: Option<RepoName>,
}

#[derive(Serialize, Deserialize)]
pub struct RepoName {
    pub full_name: String,
}

#[derive(Serialize, Deserialize)]
struct RawBranch {
    name: String,
    commit: RawCommit,
}

#[derive(Serialize, Deserialize)]
struct RawCommit {
    #[serde(alias = "id")]
    sha: String,
}

#[derive(Serialize, Deserialize)]
struct ListedCommit {
    sha: String,
    parents: Vec<RawCommit>,
}

/// A GET of `path` beneath the repository.
pub fn repo_call<'a>(repo: &'a str, path: &str, action: impl Into<String>) -> Result<Call<'a>> {
    let call = Call::new(repo, format!("/repos/{repo}{path}"), action)?;
    match repo.split('/').count() {
        2 => Ok(call),
        _ => Err(call.refused("on this forge, a repository's name is OWNER/NAME")),
    }
}

pub async fn repository(api: &impl Api, repo: &str) -> Result<Repository> {
    let call = repo_call(repo, "", "read the settings")?;
    let raw: RawRepository = api.get(&call).await?;
    let parent = raw.parent.map(|parent| parent.full_name);
    if !is_branch_name(&raw.default_branch) || !parent.as_deref().is_none_or(is_repo_name) {
        return Err(call.unavailable("its answer holds a malformed name"));
    }
    Ok(Repository {
        default_branch: raw.default_branch,
        is_archived: raw.archived,
        is_private: raw.private,
        parent,
    })
}

pub async fn branch_head(api: &impl Api, repo: &str, branch: &str) -> Result<Option<String>> {
    let path = format!("/branches/{}", names::encode(names::branch(branch)?));
    let call = repo_call(repo, &path, format!("read the branch {branch}"))?;
    match api.get::<RawBranch>(&call).await {
        Ok(raw) if raw.name != branch => Ok(None),
        Ok(raw) => names::object_id(&raw.commit.sha)
            .map(Some)
            .ok_or_else(|| call.unavailable("its answer holds a malformed commit id")),
        // A missing or renamed repository gets the same status as a missing or renamed branch.
        Err(failed) if matches!(failed.status, Some(301 | 404)) => {
            repository(api, repo).await.map(|_| None)
        }
        Err(failed) => Err(failed.error),
    }
}

/// One page of history is read. It also holds merged branches' commits, so it may give fewer.
pub async fn first_parents<A: Dialect>(
    api: &A,
    repo: &str,
    commit: &str,
    max: usize,
) -> Result<Vec<String>> {
    let key = format!("first parents of {repo} {commit} {max}");
    if let Some(known) = api.client().recall(&key) {
        return Ok(known);
    }
    let query = A::COMMITS_QUERY;
    let path = format!("/commits?sha={}{query}", names::commit(commit)?);
    let call = repo_call(repo, &path, format!("read the history of {commit}"))?;
    let listed = api.list::<ListedCommit>(&call, A::PAGE_SIZE.items).await?;
    let first_parent = |id: &String| {
        let listed = listed.iter().find(|listed| listed.sha == *id)?;
        names::object_id(&listed.parents.first()?.sha)
    };
    let chain = std::iter::successors(Some(commit.to_owned()), first_parent);
    let parents: Vec<_> = chain.skip(1).take(max).collect();
    api.client().remember(&key, &parents);
    Ok(parents)
}
