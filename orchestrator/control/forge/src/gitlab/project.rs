//! A project's settings, branches and history.

use super::{GitLab, project_call};
use crate::error::Result;
use crate::model::Repository;
use crate::names::{self, is_branch_name, is_repo_name};
use crate::rest::{Api, Call};
use healhost_base::text::one_line;
use serde::{Deserialize, Serialize};

const DEFAULT_CI_FILE: &str = ".gitlab-ci.yml";
/// How long a fork's name is taken from the cache.
const NAME_SECS: i64 = 3600;

#[derive(Serialize, Deserialize)]
pub struct Project {
    pub id: u64,
    path_with_namespace: String,
    /// Absent while the repository is empty.
    default_branch: Option<String>,
    pub archived: Option<bool>,
    pub visibility: Option<String>,
    /// `private` keeps the code to members, whatever the visibility.
    pub repository_access_level: Option<String>,
    forked_from_project: Option<Named>,
    ci_config_path: Option<String>,
    builds_access_level: Option<String>,
    pub namespace: Option<Namespace>,
    pub ci_allow_fork_pipelines_to_run_in_parent_project: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Namespace {
    /// `group` or `user`.
    pub kind: String,
}

#[derive(Serialize, Deserialize)]
struct Named {
    path_with_namespace: String,
}

#[derive(Serialize, Deserialize)]
struct RawBranch {
    name: String,
    commit: Commit,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    id: String,
    parent_ids: Option<Vec<String>>,
}

impl Project {
    /// With CI/CD switched off, GitLab refuses to list pipelines.
    pub fn has_ci(&self) -> bool {
        self.builds_access_level.as_deref() != Some("disabled")
    }

    /// A path in the repository, `PATH@PROJECT` or a URL.
    pub fn ci_config(&self) -> String {
        let path = self.ci_config_path.as_deref().filter(|it| !it.is_empty());
        one_line(path.unwrap_or(DEFAULT_CI_FILE), 255)
    }

    /// The CI configuration's path, unless it is kept elsewhere.
    pub fn own_ci_file(&self) -> Option<String> {
        let config = self.ci_config();
        let (path, project) = config.split_once('@').unwrap_or((&config, ""));
        let project = project.split(':').next().unwrap_or_default();
        let is_here = project.is_empty() || project.eq_ignore_ascii_case(&self.path_with_namespace);
        (is_here && !path.contains("://")).then(|| path.to_owned())
    }
}

impl Commit {
    fn parent(&self, index: usize) -> Option<String> {
        names::object_id(self.parent_ids.as_ref()?.get(index)?)
    }
}

fn read_call(repo: &str) -> Result<Call<'_>> {
    project_call(repo, "", "read the settings")
}

pub async fn read(api: &GitLab, repo: &str) -> Result<Project> {
    Ok(api.get(&read_call(repo)?).await?)
}

pub async fn repository(api: &GitLab, repo: &str) -> Result<Repository> {
    let project = read(api, repo).await?;
    let default_branch = project.default_branch.unwrap_or_else(|| "main".into());
    let parent = project.forked_from_project.map(|it| it.path_with_namespace);
    if !is_branch_name(&default_branch) || !parent.as_deref().is_none_or(is_repo_name) {
        return Err(read_call(repo)?.unavailable("its answer holds a malformed name"));
    }
    Ok(Repository {
        default_branch,
        is_archived: project.archived == Some(true),
        is_private: matches!(project.visibility.as_deref(), Some("private" | "internal")),
        parent,
    })
}

/// The name of one of `repo`'s forks. `None` if it is deleted, or hidden from the token.
pub async fn fork_name(api: &GitLab, repo: &str, id: u64) -> Result<Option<String>> {
    let key = format!("name of project {id} at {}", crate::now() / NAME_SECS);
    if let Some(known) = api.client.recall(&key) {
        return Ok(known);
    }
    let call = Call::new(repo, format!("/projects/{id}"), "read a fork's name")?;
    let name = match api.call::<Named>(&call).await {
        Err(failed) if matches!(failed.status, Some(403 | 404)) => None,
        named => Some(named?.path_with_namespace).filter(|name| is_repo_name(name)),
    };
    api.client.remember(&key, &name);
    Ok(name)
}

pub async fn branch_head(api: &GitLab, repo: &str, branch: &str) -> Result<Option<String>> {
    let name = names::encode(names::branch(branch)?);
    let path = format!("/repository/branches/{name}");
    let call = project_call(repo, &path, format!("read the branch {branch}"))?;
    match api.get::<RawBranch>(&call).await {
        Ok(raw) if raw.name != branch => Ok(None),
        Ok(raw) => names::object_id(&raw.commit.id)
            .map(Some)
            .ok_or_else(|| call.unavailable("its answer holds a malformed commit id")),
        // A missing project gets the same status as a missing branch.
        Err(failed) if failed.status == Some(404) => read(api, repo).await.map(|_| None),
        Err(failed) => Err(failed.error),
    }
}

pub async fn first_parents(
    api: &GitLab,
    repo: &str,
    commit: &str,
    max: usize,
) -> Result<Vec<String>> {
    let key = format!("first parents of {repo} {commit} {max}");
    if let Some(known) = api.client.recall(&key) {
        return Ok(known);
    }
    let path = format!("/repository/commits?ref_name={commit}&first_parent=true");
    let call = project_call(repo, &path, format!("read the history of {commit}"))?;
    let listed = api.list::<Commit>(&call, max).await?;
    let first_parent = |id: &String| listed.iter().find(|it| it.id == *id)?.parent(0);
    let chain = std::iter::successors(Some(commit.to_ascii_lowercase()), first_parent);
    let parents: Vec<_> = chain.skip(1).take(max).collect();
    // A commit that GitLab does not have yet gives an empty list.
    if !listed.is_empty() {
        api.client.remember(&key, &parents);
    }
    Ok(parents)
}

/// The head that a merge request's trial merge was made from. `None` once that merge is pruned.
pub async fn merged_head(api: &GitLab, repo: &str, merge: &str) -> Result<Option<String>> {
    let Some(merge) = names::object_id(merge) else {
        return Ok(None);
    };
    let key = format!("second parent of {repo} {merge}");
    // A replica may lag, so that a commit is missing counts only for a while.
    let missing_key = format!("{key} is missing at {}", crate::now() / NAME_SECS);
    if let Some(known) = api.client.recall(&key).or(api.client.recall(&missing_key)) {
        return Ok(known);
    }
    let path = format!("/repository/commits/{merge}?stats=false");
    let call = project_call(repo, &path, format!("read the commit {merge}"))?;
    let head = match api.call::<Commit>(&call).await {
        Err(failed) if failed.status == Some(404) => None,
        commit => commit?.parent(1),
    };
    let key = if head.is_some() { key } else { missing_key };
    api.client.remember(&key, &head);
    Ok(head)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_ci_file_is_the_projects_own_unless_another_project_or_a_url_has_it() {
        for (setting, expected) in [
            (None, Some(".gitlab-ci.yml")),
            (Some(""), Some(".gitlab-ci.yml")),
            (Some("ci/main.yml"), Some("ci/main.yml")),
            (Some("ci/main.yml@A/b:main"), Some("ci/main.yml")),
            (Some("main.yml@a/templates"), None),
            (Some("https://example.invalid/ci.yml"), None),
        ] {
            let raw = json!({"id": 1, "path_with_namespace": "a/b", "ci_config_path": setting});
            let project: Project = serde_json::from_value(raw).unwrap();
            assert_eq!(project.own_ci_file().as_deref(), expected);
        }
    }
}
