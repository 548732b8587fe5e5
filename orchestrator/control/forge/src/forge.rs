//! What healhost needs from a forge.

use crate::error::Result;
use crate::model::{
    Access, Activity, Author, Branch, Ci, Concern, Deployments, Drafted, MissingAccess, NewCommit,
    NewPull, Pull, RedHead, Repository, Status,
};
use crate::people::{Account, Comment};
use crate::rules::Rule;
use async_trait::async_trait;
use healhost_domain::pull_request::Suggestion;
use healhost_git::mirror::Source;

/// Receives a log, a chunk at a time.
pub type LogSink<'a> = dyn FnMut(&[u8]) + Send + 'a;

/// Each `repo` is a name like `owner/name`.
#[async_trait]
pub trait Forge: Send + Sync {
    /// Every token and key in use. Tokens come and go, so ask each time.
    fn secrets(&self) -> Vec<String>;

    /// The repository's git URL.
    fn address(&self, repo: &str) -> String;

    /// The git ref at which a repository keeps a pull request's head, even a fork's.
    fn pull_head_ref(&self, number: u64) -> String;

    /// The git ref of a pull request's trial merge with its base.
    fn pull_merge_ref(&self, number: u64) -> String;

    /// The directories whose workflows the forge runs. Each ends with a slash.
    fn workflow_directories(&self) -> &'static [&'static str];

    /// The repository for git, with credentials that may last only a few minutes.
    async fn source(&self, repo: &str, access: Access) -> Result<Source>;

    /// A fork for git to push to. A heal's branch brings the upstream's workflows with it, so where
    /// pushing those takes a further permission, these credentials have it if they can.
    async fn fork_source(&self, fork: &str) -> Result<Source> {
        self.source(fork, Access::Write).await
    }

    /// The author that the forge shows as the key's bot. `None` unless the key is an App's.
    async fn bot(&self, _repo: &str) -> Result<Option<Author>> {
        Ok(None)
    }

    /// Makes a commit by [`Forge::bot`] with the forge's own signature, and moves no branch. Returns
    /// its id, by which git can fetch it, or `None` if this forge or key cannot.
    async fn create_signed_commit(&self, _repo: &str, _new: &NewCommit) -> Result<Option<String>> {
        Ok(None)
    }

    /// For `doctor`: the rules that a push to `branch` must meet, as far as the forge tells them.
    /// The branch need not exist.
    async fn push_rules(&self, _repo: &str, _branch: &str) -> Result<Vec<Rule>> {
        Ok(Vec::new())
    }

    async fn repository(&self, repo: &str) -> Result<Repository>;

    /// The file in the repository that its settings name as the CI's configuration, on a forge
    /// where that can be any file.
    async fn ci_file(&self, _repo: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// `None` if the repository has no such branch.
    async fn branch_head(&self, repo: &str, branch: &str) -> Result<Option<String>>;

    /// What CI says of `commit` as the head of `branch`. Its runs on other branches do not count.
    async fn ci(&self, repo: &str, commit: &str, branch: Branch<'_>) -> Result<Ci>;

    /// Tells in one request which commits' CI may have changed. `None` if the forge cannot.
    /// It shows only the latest runs, so a rerun of an old one may not change it.
    async fn activity(&self, repo: &str) -> Result<Option<Activity>>;

    /// Up to `max` of the commit's first parents, nearest first.
    async fn first_parents(&self, repo: &str, commit: &str, max: usize) -> Result<Vec<String>>;

    /// Runs these failed jobs again. It is sent once, so after an error they may be running.
    /// It is refused if another failed job would run with them. While their run is unfinished, it
    /// is `Unavailable`, and has started nothing.
    async fn rerun(&self, repo: &str, jobs: &[u64]) -> Result<()>;

    /// What the latest `max_runs` failed runs tested, newest first. [`Forge::ci`] says whether they
    /// still count.
    async fn red_heads(&self, repo: &str, max_runs: usize) -> Result<Vec<RedHead>>;

    /// Gives `sink` the first GiB of a job's log, or returns false if the forge no longer has it.
    /// After an error, `sink` may have received a part.
    async fn log(&self, repo: &str, job: u64, sink: &mut LogSink<'_>) -> Result<bool>;

    /// For `doctor`: opens the log of any recent job, and returns the host that serves it. `None` if
    /// no job has a log. A forge whose API serves its logs itself may leave this out.
    async fn probe_log(&self, _repo: &str) -> Result<Option<String>> {
        Ok(None)
    }

    async fn deployments(&self, repo: &str, environment: &str) -> Result<Deployments>;

    /// Newest first, without those that have a malformed name or id.
    async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>>;

    /// The closed and merged pull requests that changed most recently.
    async fn closed_pulls(&self, repo: &str) -> Result<Vec<Pull>>;

    async fn pull(&self, repo: &str, number: u64) -> Result<Pull>;

    /// The pull request from `head`: an open one if there is any, or else the latest.
    async fn find_pull(&self, repo: &str, head: Branch<'_>) -> Result<Option<Pull>>;

    /// A branch gets one pull request, however often this is called or interrupted. One that the
    /// forge opens as ready for review is closed again.
    async fn create_draft(&self, repo: &str, new: &NewPull) -> Result<Drafted>;

    /// A draft stays a draft, and one that is ready for review stays ready.
    async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<()>;

    /// Creates the labels that do not exist yet.
    async fn add_labels(&self, repo: &str, number: u64, labels: &[String]) -> Result<()>;

    /// A pull request's newest 1,000 comments, and its reviews that request changes, oldest first.
    /// It leaves out those of deleted accounts, and those that were imported from another forge.
    async fn comments(&self, repo: &str, number: u64) -> Result<Vec<Comment>>;

    /// Returns its id. It is sent once, so after an error the comment may be there.
    async fn post_comment(&self, repo: &str, number: u64, body: &str) -> Result<u64>;

    /// Returns false if the comment is gone.
    async fn edit_comment(&self, repo: &str, number: u64, id: u64, body: &str) -> Result<bool>;

    /// What the account may do with the repository's code. `None` also if its login is now
    /// another's. It is refused if the forge's key may not ask.
    async fn permission(&self, repo: &str, account: &Account) -> Result<Option<Access>>;

    /// Who has this login. `repo` is any repository that the key reaches.
    async fn account(&self, repo: &str, login: &str) -> Result<Option<Account>>;

    /// Who owns this OAuth access token. `None` if the forge refuses it. It is asked each time,
    /// without healhost's key and outside its rate limit.
    async fn signed_in_account(&self, token: &str) -> Result<Option<Account>>;

    /// The accounts of a commit's author, and of its committer if that is a person. They are found
    /// by addresses that anybody can put in a commit, and GitLab hides those that are not public.
    async fn commit_authors(&self, repo: &str, commit: &str) -> Result<Vec<Account>>;

    /// Adds a reviewer to those that it has. The forge may refuse one, such as its own author.
    async fn request_review(&self, repo: &str, number: u64, reviewer: &Account) -> Result<()>;

    /// Offers all of `suggestions` on the pull request's `head`, or returns false and offers none.
    /// A second call with the same `head` and `note` posts only what an error left out.
    async fn suggest(
        &self,
        _repo: &str,
        _number: u64,
        _head: &str,
        _suggestions: &[Suggestion],
        _note: &str,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Shows a status on a commit, under healhost's name. [`Forge::ci`] does not count it.
    async fn report(&self, repo: &str, commit: &str, status: &Status) -> Result<()>;

    /// Finds what the forge's key lacks to heal the repository, without changing anything.
    /// `git` is [`Access::Read`] for a repository whose heals are pushed to a fork.
    async fn probe(&self, repo: &str, git: Access) -> Result<Vec<MissingAccess>>;

    /// For `doctor`: what the forge's settings would let CI on the branch `heal` reach. `None` on a
    /// forge where the workflows' files decide that.
    async fn review(&self, _repo: &str, _heal: Branch<'_>) -> Result<Option<Vec<Concern>>> {
        Ok(None)
    }
}
