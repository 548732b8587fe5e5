//! A pull request's comments and reviews.

use super::accounts::User;
use super::{repo_call, repository};
use crate::error::Result;
use crate::people::{Comment, CommentKind, MAX_COMMENTS, Remark};
use crate::rest::{Api, Call};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Whom healhost's key acts as.
#[derive(Clone, Copy)]
pub enum Own {
    Account(u64),
    App(u64),
}

#[derive(Serialize, Deserialize)]
pub struct RawComment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    updated_at: Timestamp,
    performed_via_github_app: Option<Identified>,
    /// On Gitea, its author on the forge that it was migrated from.
    original_author: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Identified {
    id: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Review {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    pub commit_id: Option<String>,
    state: String,
    submitted_at: Option<Timestamp>,
    /// This and the rest are Gitea's, whose `submitted_at` is when the review was begun.
    updated_at: Option<Timestamp>,
    dismissed: Option<bool>,
    pub comments_count: Option<u64>,
}

/// A comment on the code.
#[derive(Serialize, Deserialize)]
pub struct Inline {
    pull_request_review_id: Option<u64>,
    path: String,
    body: String,
    updated_at: Timestamp,
    /// It is absent once the line has changed.
    pub line: Option<u64>,
    original_line: Option<u64>,
    /// On Gitea, the line in the new file, or else zero. On GitHub, a place in the diff.
    pub position: Option<u64>,
    pub original_position: Option<u64>,
}

impl RawComment {
    fn checked(self, own: Own) -> Option<(Timestamp, Comment)> {
        let is_migrated = self.original_author.is_some_and(|name| !name.is_empty());
        let user = self.user.filter(|_| !is_migrated)?;
        let app = self.performed_via_github_app.map(|app| app.id);
        let mut author = user.account()?;
        author.is_bot |= app.is_some();
        let comment = Comment {
            kind: CommentKind::Comment,
            id: self.id,
            body: self.body.unwrap_or_default(),
            is_edited: self.updated_at != self.created_at,
            is_own: match own {
                Own::Account(id) => author.id == id,
                // The App is also named on what a person writes with a token from its sign-in.
                Own::App(id) => app == Some(id) && user.is_app(),
            },
            author,
        };
        Some((self.created_at, comment))
    }
}

impl Review {
    pub fn requests_changes(&self) -> bool {
        matches!(&*self.state, "CHANGES_REQUESTED" | "REQUEST_CHANGES")
            && self.dismissed != Some(true)
    }

    fn checked(self, own: Own, inline: &[Inline]) -> Option<(Timestamp, Comment)> {
        let author = self.user?.account()?;
        let submitted = self.submitted_at.max(self.updated_at)?;
        let mut comment = Comment {
            kind: CommentKind::ChangesRequested,
            id: self.id,
            body: String::new(),
            is_edited: false,
            is_own: matches!(own, Own::Account(id) if id == author.id),
            author,
        };
        let text = Remark {
            path: None,
            line: None,
            text: self.body.as_deref().unwrap_or_default(),
            updated_at: submitted,
        };
        comment.add_remark(&text, submitted);
        let is_its = |it: &&Inline| it.pull_request_review_id == Some(self.id);
        for it in inline.iter().filter(is_its) {
            let remark = Remark {
                path: Some(&it.path),
                line: it.line.or(it.original_line),
                text: &it.body,
                updated_at: it.updated_at,
            };
            comment.add_remark(&remark, submitted);
        }
        Some((submitted, comment))
    }
}

pub fn list_call(repo: &str, number: u64) -> Result<Call<'_>> {
    let action = format!("list the comments of pull request {number}");
    repo_call(repo, &format!("/issues/{number}/comments"), action)
}

/// The newest, in every state.
pub async fn reviews(api: &impl Api, repo: &str, number: u64) -> Result<Vec<Review>> {
    let action = format!("list the reviews of pull request {number}");
    let call = repo_call(repo, &format!("/pulls/{number}/reviews"), action)?;
    Ok(api.list_last(&call, MAX_COMMENTS).await?)
}

/// One conversation, oldest first. `reviews` are those that request changes.
pub fn merge(
    own: Own,
    mut comments: Vec<RawComment>,
    reviews: Vec<Review>,
    inline: &[Inline],
) -> Vec<Comment> {
    comments.sort_by_key(|comment| comment.id);
    comments.dedup_by_key(|comment| comment.id);
    let newest = comments.split_off(comments.len().saturating_sub(MAX_COMMENTS));
    let mut all: Vec<_> = newest.into_iter().flat_map(|it| it.checked(own)).collect();
    // The comments stay in the order of their ids, even if the forge's clock was set back.
    let mut latest = Timestamp::MIN;
    for (time, _) in &mut all {
        latest = latest.max(*time);
        *time = latest;
    }
    all.extend(reviews.into_iter().flat_map(|it| it.checked(own, inline)));
    all.sort_by_key(|(time, _)| *time);
    all.into_iter().map(|(_, comment)| comment).collect()
}

pub async fn post(api: &impl Api, repo: &str, number: u64, body: &str) -> Result<u64> {
    let path = format!("/issues/{number}/comments");
    let call = repo_call(repo, &path, format!("comment on pull request {number}"))?;
    let call = call.post(json!({ "body": body }));
    Ok(api.call::<Identified>(&call).await?.id)
}

pub async fn edit(api: &impl Api, repo: &str, id: u64, body: &str) -> Result<bool> {
    let path = format!("/issues/comments/{id}");
    let call = repo_call(repo, &path, format!("edit comment {id}"))?;
    let call = call.patch(json!({ "body": body }));
    match api.call::<IgnoredAny>(&call).await {
        // A missing repository gets the same status as a missing comment.
        Err(failed) if failed.status == Some(404) => repository(api, repo).await.map(|_| false),
        edited => Ok(edited.map(|_| true)?),
    }
}
