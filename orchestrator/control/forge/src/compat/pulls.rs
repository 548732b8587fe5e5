//! Reads pull requests, and checks their names and ids.

use super::accounts::User;
use super::{Dialect, RepoName, repo_call};
use crate::error::Result;
use crate::model::{Branch, Pull, PullState};
use crate::names::{self, is_branch_name, is_repo_name};
use crate::rest::{Call, Pages};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

pub const MAX_OPEN: usize = 3000;
pub const MAX_CLOSED: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct RawPull {
    number: u64,
    state: String,
    draft: Option<bool>,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
    labels: Option<Vec<Label>>,
    head: Side,
    base: Side,
    title: String,
    body: Option<String>,
    user: Option<User>,
    updated_at: Option<jiff::Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub name: String,
}

/// A pull request's head or base.
#[derive(Serialize, Deserialize)]
pub struct Side {
    pub label: Option<String>,
    pub r#ref: String,
    sha: String,
    repo: Option<RepoName>,
}

pub fn head_ref(number: u64) -> String {
    format!("refs/pull/{number}/head")
}

pub fn merge_ref(number: u64) -> String {
    format!("refs/pull/{number}/merge")
}

/// `owner:branch`.
pub fn qualified(branch: Branch<'_>) -> Result<String> {
    let (owner, _) = names::repo(branch.repo)?
        .split_once('/')
        .unwrap_or_default();
    Ok(format!("{owner}:{}", names::branch(branch.name)?))
}

pub async fn list(api: &impl Dialect, repo: &str, query: &str, max: usize) -> Result<Vec<Pull>> {
    let call = repo_call(repo, &format!("/pulls?{query}"), "list the pull requests")?;
    let listed = api.list::<RawPull>(&call, max).await?;
    // One that is opened between two pages pushes another onto both.
    let mut seen = HashSet::new();
    let distinct = listed.into_iter().filter(|raw| seen.insert(raw.number));
    Ok(distinct.filter_map(|raw| raw.checked(api, repo)).collect())
}

pub async fn read(api: &impl Dialect, repo: &str, number: u64) -> Result<Pull> {
    let call = read_call(repo, number)?;
    api.get::<RawPull>(&call).await?.required(api, &call)
}

pub fn read_call(repo: &str, number: u64) -> Result<Call<'_>> {
    let path = format!("/pulls/{number}");
    repo_call(repo, &path, format!("read pull request {number}"))
}

/// Looks through a list for a pull request from `head`, and stops at the first page that has one.
pub async fn search<D: Dialect>(
    api: &D,
    repo: &str,
    head: Branch<'_>,
    query: &str,
    max: usize,
) -> Result<Option<Pull>> {
    let action = format!("look for a pull request from {}", qualified(head)?);
    let call = repo_call(repo, &format!("/pulls?{query}"), action)?;
    let mut pages = Pages::<RawPull>::new(&call, D::PAGE_SIZE, max);
    while !pages.items.iter().any(|raw| raw.is_from::<D>(head))
        && let Some(call) = pages.next_call()
    {
        pages.add(api.page(&call).await?);
    }
    let found = pages.items.into_iter().filter(|raw| raw.is_from::<D>(head));
    let best = found.max_by_key(|raw| (raw.state == "open", raw.number));
    best.map(|raw| raw.required(api, &call)).transpose()
}

impl RawPull {
    pub fn is_from<D: Dialect>(&self, branch: Branch<'_>) -> bool {
        let repo = self.head.repo.as_ref();
        repo.is_some_and(|repo| repo.full_name.eq_ignore_ascii_case(branch.repo))
            && D::branch_of(&self.head) == branch.name
    }

    /// Fails `call` if a name or an id is malformed.
    pub fn required(self, api: &impl Dialect, call: &Call<'_>) -> Result<Pull> {
        let pull = self.checked(api, call.repo);
        pull.ok_or_else(|| call.unavailable("its answer holds a malformed name or commit id"))
    }

    fn checked<D: Dialect>(self, api: &D, repo: &str) -> Option<Pull> {
        let branch = |side| Some(D::branch_of(side).to_owned()).filter(|name| is_branch_name(name));
        let head_branch = branch(&self.head)?;
        let base_branch = branch(&self.base)?;
        // Gitea lets anybody push to `refs/for/`, and shows that as a head in the repository itself.
        let is_branch = !head_branch.starts_with("refs/pull/");
        let head_repo = match self.head.repo.map(|repo| repo.full_name) {
            Some(name) if !is_branch || !is_repo_name(&name) => None,
            Some(name) if name.eq_ignore_ascii_case(repo) => Some(repo.to_owned()),
            other => other,
        };
        let web = api.client().config.web();
        let labels = self.labels.into_iter().flatten();
        Some(Pull {
            number: self.number,
            url: format!("{web}/{repo}/{}/{}", D::PULL_SEGMENT, self.number),
            state: match (&*self.state, self.merged_at) {
                ("open", _) => PullState::Open,
                ("closed", Some(_)) => PullState::Merged,
                ("closed", None) => PullState::Closed,
                _ => return None,
            },
            is_draft: self.draft == Some(true),
            labels: labels.map(|label| label.name).collect(),
            author: self.user.as_ref().and_then(User::account),
            bot: self.user.and_then(|user| names::bot(&user.login)),
            updated_at: self.updated_at.map(jiff::Timestamp::as_second),
            head_branch,
            head: names::object_id(&self.head.sha)?,
            head_repo,
            base_branch,
            merge_commit: self.merge_commit_sha.as_deref().and_then(names::object_id),
            title: self.title,
            body: self.body.unwrap_or_default(),
        })
    }
}
