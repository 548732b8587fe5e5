//! Reads a pull request's conversation, and suggests changes in it.

use super::{GitHub, Key};
use crate::compat::accounts::User;
use crate::compat::comments::{self, Own, Review};
use crate::compat::{pulls, repo_call};
use crate::error::Result;
use crate::model::PullState;
use crate::people::{Comment, MAX_COMMENTS};
use crate::rest::Api;
use crate::suggestions::{MAX_FILES, block, shown_lines};
use healhost_domain::pull_request::Suggestion;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
struct File {
    filename: String,
    /// Absent if the file is binary, or its diff is large.
    patch: Option<String>,
}

pub async fn read(api: &GitHub, repo: &str, number: u64) -> Result<Vec<Comment>> {
    let own = match api.client().config.app_id {
        Some(id) => Own::App(id),
        None => Own::Account(api.own_id(repo).await?),
    };
    let call = comments::list_call(repo, number)?;
    let listed = api.list_last(&call, MAX_COMMENTS).await?;
    let mut reviews = comments::reviews(api, repo, number).await?;
    reviews.retain(Review::requests_changes);
    let mut inline = Vec::new();
    if !reviews.is_empty() {
        let path = format!("/pulls/{number}/comments?sort=created&direction=desc");
        let action = format!("list the review comments of pull request {number}");
        let call = repo_call(repo, &path, action)?;
        inline = api.list(&call, MAX_COMMENTS).await?;
        inline.reverse();
    }
    Ok(comments::merge(own, listed, reviews, &inline))
}

/// Posts one review, which GitHub takes or refuses whole.
pub async fn suggest(
    api: &GitHub,
    repo: &str,
    number: u64,
    head: &str,
    suggestions: &[Suggestion],
    note: &str,
) -> Result<bool> {
    let pull = pulls::read(api, repo, number).await?;
    if suggestions.is_empty() || pull.head != head || pull.state != PullState::Open {
        return Ok(false);
    }
    for review in comments::reviews(api, repo, number).await? {
        if review.commit_id.as_deref() == Some(head)
            && review.body.unwrap_or_default().trim() == note.trim()
            && let Some(user) = review.user
            && is_own(api, repo, &user).await?
        {
            return Ok(true);
        }
    }
    let action = format!("suggest changes to pull request {number}");
    let call = repo_call(repo, &format!("/pulls/{number}/files"), &action)?;
    let files = api.list::<File>(&call, MAX_FILES).await?;
    if !suggestions.iter().all(|it| is_in_diff(it, &files)) {
        return Ok(false);
    }
    let comments: Value = suggestions.iter().map(comment).collect();
    let review =
        json!({ "commit_id": head, "event": "COMMENT", "body": note, "comments": comments });
    let call = repo_call(repo, &format!("/pulls/{number}/reviews"), action)?.post(review);
    match api.call::<IgnoredAny>(&call).await {
        // The diff may have changed since it was read.
        Err(failed) if failed.status == Some(422) => Ok(false),
        posted => Ok(posted.map(|_| true)?),
    }
}

/// A review does not name its App, but GitHub reserves the login of each App's bot.
async fn is_own(api: &GitHub, repo: &str, user: &User) -> Result<bool> {
    if let Key::App(app) = &api.key {
        let slug = app.installation(&api.session, repo).await?.app_slug;
        return Ok(user.is_app() && user.login.strip_suffix("[bot]") == slug.as_deref());
    }
    let own = api.own_id(repo).await?;
    Ok(user.account().is_some_and(|account| account.id == own))
}

fn is_in_diff(suggestion: &Suggestion, files: &[File]) -> bool {
    let file = files.iter().find(|file| file.filename == suggestion.path);
    let hunks = file.and_then(|file| file.patch.as_deref());
    let shown = shown_lines(hunks.unwrap_or_default());
    let mut lines = suggestion.first_line..=suggestion.last_line;
    !lines.is_empty() && lines.all(|line| shown.contains_key(&line))
}

fn comment(suggestion: &Suggestion) -> Value {
    let mut comment = json!({
        "path": suggestion.path,
        "line": suggestion.last_line,
        "side": "RIGHT",
        "body": block(suggestion, "suggestion"),
    });
    // GitHub refuses a range of one line.
    if suggestion.first_line < suggestion.last_line {
        comment["start_line"] = suggestion.first_line.into();
        comment["start_side"] = "RIGHT".into();
    }
    comment
}
