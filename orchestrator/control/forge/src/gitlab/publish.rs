//! The calls that change something: merge requests, their labels and reviewers, and commits' comments.

use super::merge_requests::{self, MergeRequest};
use super::text::{self, without_quick_actions};
use super::{GitLab, project, project_call};
use crate::compat::publish::find_after_failure;
use crate::error::Result;
use crate::model::{Drafted, NewPull, Pull, PullState, Status};
use crate::names;
use crate::people::Account;
use crate::rest::{Api, Call};
use healhost_base::text::one_line;
use hyper::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_COMMENTS: usize = 300;
const MAX_SUMMARY_CHARS: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Comment {
    note: Option<String>,
}

pub async fn create_draft(api: &GitLab, repo: &str, new: &NewPull) -> Result<Drafted> {
    match open_once(api, repo, new).await? {
        Drafted::Opened(pull) if !pull.is_draft => withdraw(api, repo, &pull).await,
        drafted => Ok(drafted),
    }
}

async fn open_once(api: &GitLab, repo: &str, new: &NewPull) -> Result<Drafted> {
    let base = names::branch(&new.base_branch)?;
    if let Some(pull) = merge_requests::find(api, repo, new.head()).await? {
        return Ok(Drafted::Existing(pull));
    }
    // The request goes to the project that has the branch. Without a target, a fork's would be
    // opened wherever the fork's settings say.
    let call = project_call(&new.head_repo, "/merge_requests", "open a merge request")?;
    let call = call.post(json!({
        "source_branch": new.head_branch,
        "target_branch": base,
        "target_project_id": project::read(api, repo).await?.id,
        "title": text::title(&new.title, true),
        "description": without_quick_actions(&new.body),
        "allow_collaboration": false,
    }));
    match api.call::<MergeRequest>(&call).await {
        Ok(opened) => Ok(Drafted::Opened(opened.required(api, repo, &call).await?)),
        Err(failed) => Ok(find_after_failure(api, repo, new, failed, &[409]).await?),
    }
}

/// Closes a merge request that should have been a draft.
async fn withdraw(api: &GitLab, repo: &str, pull: &Pull) -> Result<Drafted> {
    if pull.state == PullState::Open {
        let change = json!({ "state_event": "close" });
        let call = update(repo, pull.number, "close", change)?;
        api.call::<IgnoredAny>(&call).await?;
    }
    Ok(Drafted::DraftsUnavailable(format!(
        "the forge did not make {} a draft, so it was closed",
        pull.url
    )))
}

pub async fn edit(api: &GitLab, repo: &str, number: u64, title: &str, body: &str) -> Result<()> {
    let is_draft = merge_requests::read(api, repo, number).await?.is_draft;
    let change = json!({
        "title": text::title(title, is_draft),
        "description": without_quick_actions(body),
    });
    let call = update(repo, number, "edit", change)?;
    api.call::<IgnoredAny>(&call).await?;
    Ok(())
}

/// GitLab creates the labels, and silently drops them if the token's role may not set any.
pub async fn add_labels(api: &GitLab, repo: &str, number: u64, labels: &[String]) -> Result<()> {
    if labels.is_empty() {
        return Ok(());
    }
    let change = json!({ "add_labels": labels.join(",") });
    let call = update(repo, number, "label", change)?;
    if let Some(name) = labels.iter().find(|name| name.contains(',')) {
        return Err(call.refused(format!("on GitLab, {name:?} would be several labels")));
    }
    let attached = api.call::<MergeRequest>(&call).await?.labels;
    let is_attached = |name: &str| attached.iter().flatten().any(|it| it == name.trim());
    match labels.iter().find(|name| !is_attached(name)) {
        Some(name) => Err(call.refused(format!("the forge left out {name}"))),
        None => Ok(()),
    }
}

/// GitLab replaces the whole list, and silently drops whom it will not take. On the free tier,
/// that is any reviewer but the first.
pub async fn request_review(
    api: &GitLab,
    repo: &str,
    number: u64,
    reviewer: &Account,
) -> Result<()> {
    let ids = |request: MergeRequest| -> Vec<_> {
        let reviewers = request.reviewers.into_iter().flatten();
        reviewers.map(|user| user.id).collect()
    };
    let mut wanted = ids(api.get(&merge_requests::read_call(repo, number)?).await?);
    if wanted.contains(&reviewer.id) {
        return Ok(());
    }
    wanted.push(reviewer.id);
    let login = names::login(&reviewer.login)?;
    let change = json!({ "reviewer_ids": wanted });
    let call = update(repo, number, &format!("ask {login} to review"), change)?;
    match ids(api.call(&call).await?).contains(&reviewer.id) {
        true => Ok(()),
        false => Err(call.refused("the forge left that reviewer out")),
    }
}

fn update<'a>(repo: &'a str, number: u64, verb: &str, change: Value) -> Result<Call<'a>> {
    let path = format!("/merge_requests/{number}");
    let action = format!("{verb} merge request !{number}");
    let mut call = project_call(repo, &path, action)?.patch(change);
    call.method = Method::PUT;
    Ok(call)
}

/// Gives the verdict as a comment, once. A status would become a job in the commit's pipeline,
/// and could turn that red; with no pipeline there, it would stand as a green one.
pub async fn comment(api: &GitLab, repo: &str, commit: &str, status: &Status) -> Result<()> {
    let summary = one_line(&status.summary, MAX_SUMMARY_CHARS);
    let link = names::link(status.url.clone()).map(|url| format!(" ([details]({url}))"));
    // It is one line that starts with healhost's own word, so it holds no quick action.
    let note = format!("healhost: {summary}{}", link.unwrap_or_default());
    let path = format!("/repository/commits/{commit}/comments");
    let call = project_call(repo, &path, format!("report on {commit}"))?;
    let comments = api.list::<Comment>(&call, MAX_COMMENTS).await?;
    if !comments.iter().any(|it| it.note.as_ref() == Some(&note)) {
        let call = call.post(json!({ "note": note }));
        api.call::<IgnoredAny>(&call).await?;
    }
    Ok(())
}
