//! A merge request's notes: comments, remarks on the code, and GitLab's own record of events.

use super::accounts::{self, User};
use super::text::without_quick_actions;
use super::{GitLab, merge_requests, project_call};
use crate::error::Result;
use crate::people::{Comment, CommentKind, MAX_COMMENTS, Remark};
use crate::rest::{Api, Call};
use hyper::Method;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;

/// The whole text of the system note.
const REQUESTED_CHANGES: &str = "requested changes";
/// The API does not say which review a note is from. A review's notes are published together, so
/// they are taken to be its author's from this long before it.
const REVIEW_SECS: i64 = 60;
/// GitLab allows 300 look-ups of users in ten minutes.
const MAX_NEW_AUTHORS: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub id: u64,
    r#type: Option<String>,
    pub body: Option<String>,
    author: Option<User>,
    system: Option<bool>,
    imported: Option<bool>,
    created_at: Timestamp,
    /// Resolving its thread moves this too.
    updated_at: Timestamp,
    pub position: Option<Position>,
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    pub head_sha: Option<String>,
    pub new_path: Option<String>,
    pub new_line: Option<u64>,
    old_line: Option<u64>,
}

#[derive(Deserialize)]
pub struct Created {
    pub id: u64,
}

impl Note {
    pub fn is_by(&self, id: u64) -> bool {
        self.author.as_ref().is_some_and(|author| author.id == id)
    }

    fn is_system(&self) -> bool {
        self.system == Some(true)
    }

    fn kind(&self) -> Option<CommentKind> {
        if self.is_system() {
            let is_request = self.body.as_deref() == Some(REQUESTED_CHANGES);
            return is_request.then_some(CommentKind::ChangesRequested);
        }
        matches!(self.r#type.as_deref(), None | Some("DiscussionNote"))
            .then_some(CommentKind::Comment)
    }

    fn remark(&self) -> Remark<'_> {
        let position = self.position.as_ref();
        Remark {
            path: position.and_then(|it| it.new_path.as_deref()),
            line: position.and_then(|it| it.new_line.or(it.old_line)),
            text: self.body.as_deref().unwrap_or_default(),
            updated_at: self.updated_at,
        }
    }

    /// `earlier` are the notes before it, oldest first.
    fn comment(&self, earlier: &[Note], own: u64) -> Option<Comment> {
        let mut comment = Comment {
            kind: self.kind()?,
            id: self.id,
            author: self.author.as_ref()?.account()?,
            body: String::new(),
            is_edited: false,
            is_own: self.is_by(own),
        };
        if comment.kind == CommentKind::Comment {
            comment.body = self.body.clone().unwrap_or_default();
            comment.is_edited = self.updated_at != self.created_at;
            return Some(comment);
        }
        let start = self.created_at.as_second() - REVIEW_SECS;
        let review: Vec<_> = (earlier.iter().rev())
            .filter(|note| note.is_by(comment.author.id))
            .take_while(|note| note.created_at.as_second() >= start && note.kind() != self.kind())
            .filter(|note| !note.is_system())
            .collect();
        let (texts, inline): (Vec<_>, Vec<_>) =
            (review.into_iter().rev()).partition(|note| note.position.is_none());
        for note in texts.into_iter().chain(inline) {
            comment.add_remark(&note.remark(), self.created_at);
        }
        Some(comment)
    }
}

/// The newest notes, oldest first, without those that were imported from another forge.
pub async fn list(api: &GitLab, repo: &str, number: u64) -> Result<Vec<Note>> {
    let path = format!("/merge_requests/{number}/notes?order_by=created_at&sort=desc");
    let action = format!("list the comments of merge request !{number}");
    let call = project_call(repo, &path, action)?;
    let mut notes: Vec<Note> = api.list(&call, MAX_COMMENTS).await?;
    notes.retain(|note| note.imported != Some(true));
    notes.sort_by_key(|note| note.id);
    // One that is written between two pages pushes another onto both.
    notes.dedup_by_key(|note| note.id);
    Ok(notes)
}

pub async fn conversation(api: &GitLab, repo: &str, number: u64) -> Result<Vec<Comment>> {
    let own = api.own_id(repo).await?;
    let notes = list(api, repo, number).await?;
    let read = |(at, note): (usize, &Note)| note.comment(&notes[..at], own);
    let mut comments: Vec<_> = notes.iter().enumerate().filter_map(read).collect();
    mark_bots(api, repo, &mut comments).await?;
    Ok(comments)
}

/// In a crowd, the oldest comments' authors count as bots until a later call has looked them up.
async fn mark_bots(api: &GitLab, repo: &str, comments: &mut [Comment]) -> Result<()> {
    let mut asked = HashMap::new();
    for Comment { author, .. } in comments.iter_mut().rev() {
        let known = asked.get(&author.id).copied();
        author.is_bot = match known.or_else(|| accounts::recall_is_bot(api, author.id)) {
            _ if author.is_bot => true,
            Some(is_bot) => is_bot,
            None if asked.len() == MAX_NEW_AUTHORS => true,
            None => {
                let is_bot = accounts::is_marked_bot(api, repo, author.id).await?;
                *asked.entry(author.id).or_insert(is_bot)
            }
        };
    }
    Ok(())
}

pub async fn post(api: &GitLab, repo: &str, number: u64, body: &str) -> Result<u64> {
    let path = format!("/merge_requests/{number}/notes");
    let call = project_call(repo, &path, format!("comment on merge request !{number}"))?;
    let call = call.post(json!({ "body": without_quick_actions(body) }));
    Ok(api.call::<Created>(&call).await?.id)
}

pub async fn edit(api: &GitLab, repo: &str, number: u64, id: u64, body: &str) -> Result<bool> {
    let mut call = note_call(repo, number, id, "edit")?;
    call.method = Method::PUT;
    call.body = Some(json!({ "body": without_quick_actions(body) }));
    match api.call::<IgnoredAny>(&call).await {
        // A missing project gets the same status as a missing note.
        Err(failed) if failed.status == Some(404) => {
            merge_requests::read(api, repo, number).await.map(|_| false)
        }
        edited => Ok(edited.map(|_| true)?),
    }
}

pub async fn delete(api: &GitLab, repo: &str, number: u64, id: u64) -> Result<()> {
    let mut call = note_call(repo, number, id, "delete")?;
    call.method = Method::DELETE;
    match api.send(&call, None).await {
        Err(failed) if failed.status != Some(404) => Err(failed.error),
        _ => Ok(()),
    }
}

fn note_call<'a>(repo: &'a str, number: u64, id: u64, verb: &str) -> Result<Call<'a>> {
    let path = format!("/merge_requests/{number}/notes/{id}");
    project_call(repo, &path, format!("{verb} comment {id}"))
}
