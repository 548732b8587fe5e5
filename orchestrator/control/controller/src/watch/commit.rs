//! The commit that is published: made on the host from the patch, with the tree that was measured.

use healhost_base::{Error, Result};
use healhost_config::Publish;
use healhost_domain::watch::Offer;
use healhost_git::candidate::Objects;
use healhost_git::command::text;
use healhost_git::mirror::Source;

/// Returns the commit's id and object. An offer that has one gets the same again, signature and
/// all, so that a push which was cut short is known when it is found.
pub(super) async fn publishable(
    objects: &Objects,
    offer: &Offer,
    patch: &[u8],
    settings: &Publish,
) -> Result<(String, String)> {
    let story = &offer.details;
    if objects.tree_with(patch).await?.as_ref() != Ok(&story.tree) {
        let why = format!("the patch does not give the tree {}", story.tree);
        return Err(Error::InvalidInput(why));
    }
    let (content, message) = ((&*story.tree, &*story.base), story.commit_message());
    sealed(objects, content, &message, offer.commit.as_ref(), settings).await
}

/// The commit of a tree on a parent, by the operator's author and key, or else `stored` again.
pub(super) async fn sealed(
    objects: &Objects,
    (tree, parent): (&str, &str),
    message: &str,
    stored: Option<&(String, String)>,
    settings: &Publish,
) -> Result<(String, String)> {
    if let Some((_, object)) = stored {
        let write = objects.git(["hash-object", "-w", "-t", "commit", "--stdin"]);
        return Ok((text(&write.run(object.as_bytes()).await?), object.clone()));
    }
    let mut commit = objects.git(["commit-tree", tree, "-p", parent]);
    for role in ["AUTHOR", "COMMITTER"] {
        commit = commit.env(&format!("GIT_{role}_NAME"), &settings.author_name);
        commit = commit.env(&format!("GIT_{role}_EMAIL"), &settings.author_email);
    }
    if let Some(key) = &settings.signing_key_file {
        commit = (commit.args(["-S"]).env("GIT_CONFIG_COUNT", "2"))
            .env("GIT_CONFIG_KEY_0", "gpg.format")
            .env("GIT_CONFIG_VALUE_0", "ssh")
            .env("GIT_CONFIG_KEY_1", "user.signingKey")
            .env("GIT_CONFIG_VALUE_1", key);
    }
    let id = text(&commit.run(message.as_bytes()).await?);
    let object = objects.git(["cat-file", "commit", &id]).run(&[]).await?;
    Ok((id, String::from_utf8_lossy(&object).into_owned()))
}

/// Moves `branch` to `commit` only if it is at `parent`, or creates it only if it is absent.
/// The lease is never a force: `commit` is the child of what it expects.
pub(super) async fn push(
    objects: &Objects,
    to: &Source,
    (commit, parent): (&str, Option<&str>),
    branch: &str,
) -> Result<()> {
    let branch = format!("refs/heads/{branch}");
    let lease = format!("--force-with-lease={branch}:{}", parent.unwrap_or_default());
    let push = to.reach(objects.git([]), &["push", "--quiet", &lease]);
    let pushed = push
        .args([format!("{commit}:{branch}")])
        .attempt(&[])
        .await?;
    (pushed.map(drop))
        .map_err(|why| Error::Internal(format!("cannot push to {}: {why}", to.name())))
}
