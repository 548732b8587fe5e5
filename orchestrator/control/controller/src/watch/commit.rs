//! The commit that is published. It has the tree that was measured, whoever makes and signs it.

use super::publish::{PublishError, Publisher, Step};
use healhost_base::{Error, Result};
use healhost_config::Publish;
use healhost_domain::pull_request::CommitStyle;
use healhost_domain::watch::Offer;
use healhost_forge::{Access, Author, Branch, ChangedFile, NewCommit};
use healhost_git::candidate::Objects;
use healhost_git::command::{IDENTITY, fields, text};
use healhost_git::mirror::Source;
use healhost_git::push::{Pushed, push};

/// A commit's id, and its object.
type Commit = (String, String);

const DELETED_MODE: &str = "000000";

/// A commit that is yet to be made.
pub(super) struct Planned<'a> {
    /// The repository that it will be pushed to.
    pub repo: &'a str,
    pub tree: &'a str,
    pub parent: &'a str,
    pub message: &'a str,
}

impl Publisher<'_> {
    pub(super) async fn commit_of(
        &self,
        objects: &Objects,
        offer: &Offer,
        patch: &[u8],
    ) -> Step<Commit> {
        let details = &offer.details;
        if objects.tree_with(patch).await?.as_ref() != Ok(&details.tree) {
            let why = format!("the patch does not give the tree {}", details.tree);
            return Err(Error::InvalidInput(why).into());
        }
        let planned = Planned {
            repo: &offer.head_repo,
            tree: &details.tree,
            parent: offer.parent(),
            message: &details.commit_message(),
        };
        self.commit(objects, planned, offer.commit.as_ref()).await
    }

    /// A `stored` commit is written again, with its signature, so that an interrupted push is
    /// recognised on the forge.
    pub(super) async fn commit(
        &self,
        objects: &Objects,
        planned: Planned<'_>,
        stored: Option<&Commit>,
    ) -> Step<Commit> {
        if let Some((_, object)) = stored {
            let write = objects.git(["hash-object", "-w", "-t", "commit", "--stdin"]);
            return Ok((text(&write.run(object.as_bytes()).await?), object.clone()));
        }
        let settings = &self.config.publish;
        let author = self.author(planned.repo).await?;
        let planned = Planned {
            message: &style(settings, &author).apply(planned.message),
            ..planned
        };
        if settings.signed_by_forge {
            if let Some(commit) = self.commit_on_forge(objects, &planned).await? {
                return Ok(commit);
            } else if settings.signing_key_file.is_none() {
                return Err(PublishError::Final(
                    "only a GitHub App can use `publish.signed_by_forge`; set \
                     `publish.signing_key_file`"
                        .into(),
                ));
            }
        }
        Ok(commit_here(objects, &planned, &author, settings).await?)
    }

    /// The configured author, or else the forge key's bot. The forge signs only its bot's commits.
    pub(super) async fn author(&self, repo: &str) -> healhost_forge::Result<Author> {
        let settings = &self.config.publish;
        let is_configured = settings.author_name.is_some() || settings.author_email.is_some();
        if (settings.signed_by_forge || !is_configured)
            && let Some(bot) = self.forge.bot(repo).await?
        {
            return Ok(bot);
        }
        Ok(Author {
            name: settings.author_name.clone().unwrap_or(IDENTITY.0.into()),
            email: settings.author_email.clone().unwrap_or(IDENTITY.1.into()),
        })
    }

    /// The forge's commit is on no branch. It is fetched and checked, and then pushed like any other.
    async fn commit_on_forge(
        &self,
        objects: &Objects,
        planned: &Planned<'_>,
    ) -> Step<Option<Commit>> {
        let new = NewCommit {
            parent: planned.parent.to_owned(),
            parent_tree: objects.tree_of(planned.parent).await?,
            files: changed_files(objects, planned).await?,
            message: planned.message.to_owned(),
        };
        let Some(id) = self.forge.create_signed_commit(planned.repo, &new).await? else {
            return Ok(None);
        };
        let source = self.forge.source(planned.repo, Access::Read).await?;
        let tip = format!("--negotiation-tip={}", planned.parent);
        let fetch = source.reach(objects.git([]), &["fetch", "--quiet", "--no-tags", &tip]);
        if let Err(why) = fetch.args([&id]).attempt(&[]).await? {
            let why = format!("cannot fetch the commit that the forge signed: {why}");
            return Err(PublishError::AttemptFailed(why));
        }
        let commit = read(objects, id).await?;
        let start = format!("tree {}\nparent {}\nauthor ", planned.tree, planned.parent);
        let (headers, message) = commit.1.split_once("\n\n").unwrap_or_default();
        let fault = if !headers.starts_with(&start) || message.trim() != planned.message.trim() {
            "does not have the tree, parent and message that it was given"
        } else if !headers.contains("\ngpgsig") {
            "has no signature; set `publish.signing_key_file` instead"
        } else {
            return Ok(Some(commit));
        };
        Err(PublishError::Final(format!(
            "the forge's commit {} {fault}",
            commit.0
        )))
    }

    /// Where commits are pushed.
    pub(super) async fn target(&self, repo: &str) -> Step<Source> {
        if repo.eq_ignore_ascii_case(&self.repo.name) {
            return Ok(self.forge.source(repo, Access::Write).await?);
        }
        Ok(self.forge.fork_source(repo).await?)
    }

    /// `forget` drops the stored commit if the forge refuses it, so that the next attempt makes a
    /// new one, with whatever settings the operator has mended meanwhile.
    pub(super) async fn push_commit(
        &self,
        objects: &Objects,
        (target, branch): (&Source, Branch<'_>),
        (commit, parent): (&str, Option<&str>),
        forget: impl FnOnce() -> Result<()>,
    ) -> Step {
        let name = target.name();
        let why = match push(objects, target, commit, parent, branch.name).await? {
            Pushed::Done => return Ok(()),
            Pushed::Failed(why) => format!("cannot push to {name}: {why}"),
            Pushed::Refused(why) => {
                // The push of a process that was killed may have got there first.
                let head = self.forge.branch_head(branch.repo, branch.name).await?;
                if head.as_deref() == Some(commit) {
                    return Ok(());
                }
                forget()?;
                format!("{name} refused the push: {why}")
            }
        };
        Err(PublishError::AttemptFailed(why))
    }
}

pub(super) fn style(settings: &Publish, author: &Author) -> CommitStyle {
    CommitStyle {
        subject_prefix: settings.subject_prefix.clone(),
        signed_off_by: (settings.sign_off).then(|| format!("{} <{}>", author.name, author.email)),
    }
}

async fn commit_here(
    objects: &Objects,
    planned: &Planned<'_>,
    author: &Author,
    settings: &Publish,
) -> Result<Commit> {
    let mut commit = objects.git(["commit-tree", planned.tree, "-p", planned.parent]);
    for role in ["AUTHOR", "COMMITTER"] {
        commit = commit.env(&format!("GIT_{role}_NAME"), &author.name);
        commit = commit.env(&format!("GIT_{role}_EMAIL"), &author.email);
    }
    if let Some(key) = &settings.signing_key_file {
        commit = (commit.args(["-S"]).env("GIT_CONFIG_COUNT", "2"))
            .env("GIT_CONFIG_KEY_0", "gpg.format")
            .env("GIT_CONFIG_VALUE_0", "ssh")
            .env("GIT_CONFIG_KEY_1", "user.signingKey")
            .env("GIT_CONFIG_VALUE_1", key);
    }
    read(
        objects,
        text(&commit.run(planned.message.as_bytes()).await?),
    )
    .await
}

async fn read(objects: &Objects, id: String) -> Result<Commit> {
    let object = objects.git(["cat-file", "commit", &id]).run(&[]).await?;
    Ok((id, String::from_utf8_lossy(&object).into_owned()))
}

/// Deletions come first, since a file may take the place of a directory.
async fn changed_files(objects: &Objects, planned: &Planned<'_>) -> Result<Vec<ChangedFile>> {
    let diff = objects.git([
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        planned.parent,
        planned.tree,
    ]);
    let diff = diff.run(&[]).await?;
    let diff: Vec<_> = fields(&diff).collect();
    let mut files = Vec::new();
    for [change, path] in diff.as_chunks().0 {
        let change = text(change);
        let change: Vec<_> = change.trim_start_matches(':').split(' ').collect();
        let (&[old_mode, mode, _, blob, _], Ok(path)) = (&change[..], str::from_utf8(path)) else {
            let why = "the forge cannot sign a change to a path that is not UTF-8";
            return Err(Error::InvalidInput(why.into()));
        };
        let (mode, content) = match mode {
            DELETED_MODE => (old_mode, None),
            _ => (
                mode,
                Some(objects.git(["cat-file", "blob", blob]).run(&[]).await?),
            ),
        };
        files.push(ChangedFile {
            path: path.to_owned(),
            mode: mode.to_owned(),
            content,
        });
    }
    files.sort_by_key(|file| file.content.is_some());
    Ok(files)
}
