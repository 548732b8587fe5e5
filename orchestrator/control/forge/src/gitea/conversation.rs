//! Reads a pull request's conversation.

use super::Gitea;
use crate::compat::comments::{self, Inline, Own, Review};
use crate::compat::repo_call;
use crate::error::Result;
use crate::people::Comment;
use crate::rest::Api;

/// A review's comments on the code cost a request, so only the newest reviews get theirs.
const MAX_DETAILED_REVIEWS: usize = 20;

/// Gitea gives comments whole, and not in pages.
pub async fn read(api: &Gitea, repo: &str, number: u64) -> Result<Vec<Comment>> {
    let own = Own::Account(api.own_id(repo).await?);
    let listed = api.get(&comments::list_call(repo, number)?).await?;
    let mut reviews = comments::reviews(api, repo, number).await?;
    reviews.retain(Review::requests_changes);
    let detailed = reviews
        .iter()
        .rev()
        .filter(|it| it.comments_count > Some(0));
    let detailed: Vec<_> = detailed.map(|review| review.id).collect();
    let mut inline = Vec::new();
    for id in detailed.into_iter().take(MAX_DETAILED_REVIEWS) {
        let path = format!("/pulls/{number}/reviews/{id}/comments");
        let call = repo_call(repo, &path, format!("list the comments of review {id}"))?;
        inline.extend(api.get::<Vec<Inline>>(&call).await?);
    }
    for it in &mut inline {
        it.line = it.position.max(it.original_position);
    }
    Ok(comments::merge(own, listed, reviews, &inline))
}
