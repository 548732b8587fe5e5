//! Pull requests, as they are read.

use super::api::Call;
use super::{Forge, RepoName, Result, is_branch_name, is_repo_name, names};
use serde::{Deserialize, Serialize};

const MAX_OPEN: usize = 3000;
/// How far back closed ones are searched. Gitea cannot filter by head.
const MAX_CLOSED: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

/// Its ids and names are checked. Its title, body and labels are whatever somebody wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub is_draft: bool,
    pub labels: Vec<String>,
    pub head_branch: String,
    pub head: String,
    /// Absent if it was deleted. Spelt as the caller did if it is the pull request's own.
    pub head_repo: Option<String>,
    pub base_branch: String,
    /// What it was merged as. Until then, GitHub gives its latest trial merge.
    pub merge_commit: Option<String>,
    pub title: String,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RawPull {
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
}

#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
struct Side {
    label: Option<String>,
    r#ref: String,
    sha: String,
    repo: Option<RepoName>,
}

impl Forge {
    /// The newest first, without those that have a malformed name or id.
    pub async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        self.pulls(repo, "state=open", MAX_OPEN).await
    }

    /// Those of the closed and merged ones that changed last.
    pub async fn closed_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        let query = match self.is_gitea() {
            true => "state=closed&sort=recentupdate",
            false => "state=closed&sort=updated&direction=desc",
        };
        self.pulls(repo, query, MAX_CLOSED).await
    }

    async fn pulls(&self, repo: &str, query: &str, most: usize) -> Result<Vec<Pull>> {
        let call = Call::get(repo, &format!("/pulls?{query}"), "list the pull requests")?;
        let mut seen = std::collections::HashSet::new();
        let raw = self.list::<Vec<RawPull>>(&call, most).await?;
        // One that is opened meanwhile pushes another onto the next page too.
        let raw = raw.into_iter().filter(|raw| seen.insert(raw.number));
        Ok(raw.filter_map(|raw| self.checked(repo, raw)).collect())
    }

    pub async fn pull(&self, repo: &str, number: u64) -> Result<Pull> {
        let call = reading(repo, number)?;
        self.required(&call, self.get(&call).await?)
    }

    /// Whether its head is that branch of that repository. A stranger's pull request, however
    /// it is named, must not make this fail.
    pub(super) async fn comes_from(
        &self,
        repo: &str,
        number: u64,
        head: (&str, &str),
    ) -> Result<bool> {
        match self.get::<RawPull>(&reading(repo, number)?).await {
            Err(problem) if problem.status == Some(404) => Ok(false),
            raw => Ok(self.has_head(&raw?, head.0, head.1)),
        }
    }

    fn has_head(&self, raw: &RawPull, repo: &str, branch: &str) -> bool {
        let theirs = raw.head.repo.as_ref();
        theirs.is_some_and(|theirs| theirs.full_name.eq_ignore_ascii_case(repo))
            && self.branch_of(&raw.head) == branch
    }

    /// The pull request from that branch: an open one if there is any, and else the latest.
    pub async fn find_pull(
        &self,
        repo: &str,
        head_repo: &str,
        head_branch: &str,
    ) -> Result<Option<Pull>> {
        let head = qualified(head_repo, head_branch)?;
        let is_wanted = |raw: &RawPull| self.has_head(raw, head_repo, head_branch);
        let searches = match self.is_gitea() {
            true => vec![
                ("state=open".to_owned(), MAX_OPEN),
                ("state=closed&sort=recentupdate".to_owned(), MAX_CLOSED),
            ],
            false => vec![(format!("state=all&head={}", names::encode(&head)), 100)],
        };
        for (query, most) in searches {
            let action = format!("look for a pull request from {head}");
            let call = Call::get(repo, &format!("/pulls?{query}"), action)?;
            let listed = self.list_until::<Vec<RawPull>>(&call, most, is_wanted);
            let found = listed.await?.into_iter().filter(is_wanted);
            if let Some(raw) = found.max_by_key(|raw| (raw.state == "open", raw.number)) {
                return self.required(&call, raw).map(Some);
            }
        }
        Ok(None)
    }

    /// Once a branch is deleted, Gitea has its name only in the label.
    fn branch_of<'a>(&self, side: &'a Side) -> &'a str {
        let label = side.label.as_deref().filter(|_| self.is_gitea());
        label
            .filter(|label| !label.is_empty())
            .unwrap_or(&side.r#ref)
    }

    pub(super) fn required(&self, call: &Call<'_>, raw: RawPull) -> Result<Pull> {
        let pull = self.checked(call.repo, raw);
        pull.ok_or_else(|| call.unavailable("its answer holds a malformed name or commit id"))
    }

    fn checked(&self, repo: &str, raw: RawPull) -> Option<Pull> {
        let [head_branch, base_branch] = [&raw.head, &raw.base]
            .map(|side| Some(self.branch_of(side).to_owned()).filter(|name| is_branch_name(name)));
        let head_branch = head_branch?;
        // Gitea lets anybody push to `refs/for/`, and shows that as a head in the repository itself.
        let is_branch = !head_branch.starts_with("refs/pull/");
        let head_repo = raw.head.repo.map(|theirs| theirs.full_name);
        let head_repo = head_repo.filter(|name| is_branch && is_repo_name(name));
        let page = if self.is_gitea() { "pulls" } else { "pull" };
        Some(Pull {
            number: raw.number,
            url: format!("{}/{repo}/{page}/{}", self.config.web(), raw.number),
            state: match (&*raw.state, raw.merged_at) {
                ("open", _) => PullState::Open,
                ("closed", Some(_)) => PullState::Merged,
                ("closed", None) => PullState::Closed,
                _ => return None,
            },
            is_draft: raw.draft == Some(true),
            labels: (raw.labels.into_iter().flatten())
                .map(|label| label.name)
                .collect(),
            head_branch,
            head: names::object_id(&raw.head.sha)?,
            head_repo: head_repo.map(|name| match name.eq_ignore_ascii_case(repo) {
                true => repo.to_owned(),
                false => name,
            }),
            base_branch: base_branch?,
            merge_commit: raw.merge_commit_sha.as_deref().and_then(names::object_id),
            title: raw.title,
            body: raw.body.unwrap_or_default(),
        })
    }
}

fn reading(repo: &str, number: u64) -> Result<Call<'_>> {
    Call::get(
        repo,
        &format!("/pulls/{number}"),
        format!("read pull request {number}"),
    )
}

/// `owner:branch`.
pub(super) fn qualified(repo: &str, branch: &str) -> Result<String> {
    let owner = names::repo(repo)?.split('/').next().unwrap_or_default();
    Ok(format!("{owner}:{}", names::branch(branch)?))
}
