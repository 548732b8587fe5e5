//! The commit that is published: made on the host from the patch, with the tree that was measured.

use healhost_base::{Error, Result};
use healhost_config::Publish;
use healhost_domain::watch::Offer;
use healhost_git::candidate::Objects;
use healhost_git::command::text;
use healhost_git::mirror::Source;

/// Returns the commit's id and object. An offer that already has a commit gets the same one, with
/// its signature, so that an interrupted push is recognised on the forge.
pub(super) async fn of_offer(
    objects: &Objects,
    offer: &Offer,
    patch: &[u8],
    settings: &Publish,
) -> Result<(String, String)> {
    let details = &offer.details;
    if objects.tree_with(patch).await?.as_ref() != Ok(&details.tree) {
        let why = format!("the patch does not give the tree {}", details.tree);
        return Err(Error::InvalidInput(why));
    }
    let message = details.commit_message();
    let stored = offer.commit.as_ref();
    create(
        objects,
        &details.tree,
        &details.base,
        &message,
        stored,
        settings,
    )
    .await
}

/// Commits `tree` with the configured author and signing key, or writes the `stored` commit again.
pub(super) async fn create(
    objects: &Objects,
    tree: &str,
    parent: &str,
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
/// `--force-with-lease` only compares here, and forces nothing: `commit` is a child of `parent`.
pub(super) async fn push(
    objects: &Objects,
    to: &Source,
    commit: &str,
    parent: Option<&str>,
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
