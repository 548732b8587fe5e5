//! Reads merge requests, and checks their names and ids.

use super::accounts::User;
use super::{GitLab, project, project_call};
use crate::compat::pulls::{MAX_CLOSED, MAX_OPEN};
use crate::error::Result;
use crate::model::{Branch, Pull, PullState};
use crate::names::{self, is_branch_name};
use crate::rest::{Api, Call};
use healhost_base::text::one_line;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::HashSet;

#[derive(Serialize, Deserialize)]
pub struct MergeRequest {
    /// Its number within the project.
    pub iid: u64,
    state: String,
    draft: Option<bool>,
    pub labels: Option<Vec<String>>,
    author: Option<User>,
    pub reviewers: Option<Vec<User>>,
    updated_at: Option<jiff::Timestamp>,
    /// Absent once the fork is deleted.
    source_project_id: Option<u64>,
    target_project_id: u64,
    source_branch: String,
    target_branch: String,
    sha: Option<String>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    title: String,
    description: Option<String>,
}

pub async fn open(api: &GitLab, repo: &str) -> Result<Vec<Pull>> {
    checked(api, repo, list(api, repo, "state=opened", MAX_OPEN).await?).await
}

/// To GitLab, one that is merged is not closed.
pub async fn ended(api: &GitLab, repo: &str) -> Result<Vec<Pull>> {
    let mut ended = Vec::new();
    for state in ["closed", "merged"] {
        let query = format!("state={state}&order_by=updated_at");
        ended.extend(list(api, repo, &query, MAX_CLOSED).await?);
    }
    ended.sort_by_key(|request| Reverse(request.updated_at));
    ended.truncate(MAX_CLOSED);
    checked(api, repo, ended).await
}

pub async fn read(api: &GitLab, repo: &str, number: u64) -> Result<Pull> {
    let call = read_call(repo, number)?;
    let request: MergeRequest = api.get(&call).await?;
    request.required(api, repo, &call).await
}

pub fn read_call(repo: &str, number: u64) -> Result<Call<'_>> {
    let path = format!("/merge_requests/{number}");
    project_call(repo, &path, format!("read merge request !{number}"))
}

pub async fn find(api: &GitLab, repo: &str, head: Branch<'_>) -> Result<Option<Pull>> {
    let call = project_call(repo, "", "look for a merge request")?;
    let name = names::branch(head.name)?;
    let source = project::read(api, head.repo).await?.id;
    let found = from_branch(api, repo, (source, name), "all").await?;
    let best = (found.into_iter()).max_by_key(|it| (it.state() == Some(PullState::Open), it.iid));
    match best {
        Some(request) => request.required(api, repo, &call).await.map(Some),
        None => Ok(None),
    }
}

/// Those in `state` that come from this branch of the project with this id.
pub async fn from_branch(
    api: &GitLab,
    repo: &str,
    (project, branch): (u64, &str),
    state: &str,
) -> Result<Vec<MergeRequest>> {
    let name = names::encode(branch);
    let query = format!("state={state}&source_branch={name}&source_project_id={project}");
    let mut listed = list(api, repo, &query, MAX_CLOSED).await?;
    // Older servers ignore `source_project_id`, and any fork may have a branch of that name.
    listed.retain(|it| it.source_project_id == Some(project) && it.source_branch == branch);
    Ok(listed)
}

async fn list(api: &GitLab, repo: &str, query: &str, max: usize) -> Result<Vec<MergeRequest>> {
    let path = format!("/merge_requests?{query}");
    let call = project_call(repo, &path, "list the merge requests")?;
    Ok(api.list(&call, max).await?)
}

async fn checked(api: &GitLab, repo: &str, listed: Vec<MergeRequest>) -> Result<Vec<Pull>> {
    // One that is opened between two pages pushes another onto both.
    let mut seen = HashSet::new();
    let mut pulls = Vec::new();
    for request in listed {
        if seen.insert(request.iid) {
            pulls.extend(request.checked(api, repo).await?);
        }
    }
    Ok(pulls)
}

impl MergeRequest {
    fn state(&self) -> Option<PullState> {
        match &*self.state {
            // It is locked while it is being merged.
            "opened" | "locked" => Some(PullState::Open),
            "closed" => Some(PullState::Closed),
            "merged" => Some(PullState::Merged),
            _ => None,
        }
    }

    /// Fails `call` if a name or an id is malformed.
    pub async fn required(self, api: &GitLab, repo: &str, call: &Call<'_>) -> Result<Pull> {
        let pull = self.checked(api, repo).await?;
        pull.ok_or_else(|| call.unavailable("its answer holds a malformed name or commit id"))
    }

    async fn checked(self, api: &GitLab, repo: &str) -> Result<Option<Pull>> {
        let head = self.sha.as_deref().and_then(names::object_id);
        let has_names = is_branch_name(&self.source_branch) && is_branch_name(&self.target_branch);
        let Some((state, head)) = self.state().zip(head).filter(|_| has_names) else {
            return Ok(None);
        };
        let head_repo = match self.source_project_id {
            Some(id) if id == self.target_project_id => Some(repo.to_owned()),
            Some(id) => project::fork_name(api, repo, id).await?,
            None => None,
        };
        // A fast-forward makes no commit of its own.
        let merged_as = [&self.merge_commit_sha, &self.squash_commit_sha, &self.sha];
        let merged_as = (merged_as.into_iter().flatten()).find_map(|id| names::object_id(id));
        let web = api.client.config.web();
        Ok(Some(Pull {
            number: self.iid,
            url: format!("{web}/{repo}/-/merge_requests/{}", self.iid),
            state,
            is_draft: self.draft == Some(true),
            labels: self.labels.unwrap_or_default(),
            author: self.author.as_ref().and_then(User::account),
            bot: self
                .author
                .filter(User::is_bot)
                .map(|it| one_line(&it.username, 100)),
            updated_at: self.updated_at.map(jiff::Timestamp::as_second),
            head_branch: self.source_branch,
            head,
            head_repo,
            base_branch: self.target_branch,
            merge_commit: merged_as.filter(|_| state == PullState::Merged),
            title: self.title,
            body: self.description.unwrap_or_default(),
        }))
    }
}
