//! What every forge's answers are turned into.

use crate::people::Account;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub default_branch: String,
    pub is_archived: bool,
    pub is_private: bool,
    /// The repository that it is a fork of.
    pub parent: Option<String>,
}

/// A branch of a repository, which may be a fork.
#[derive(Debug, Clone, Copy)]
pub struct Branch<'a> {
    pub repo: &'a str,
    pub name: &'a str,
}

impl<'a> Branch<'a> {
    pub fn new(repo: &'a str, name: &'a str) -> Self {
        Self { repo, name }
    }
}

/// What CI says of one commit: the forge's own jobs, and the statuses of any other CI.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ci {
    pub failures: Vec<Failure>,
    /// Whether it has results that [`Activity`] would not show, such as another CI's.
    pub has_outside_results: bool,
    /// The key may not read GitHub's checks, so some failures may be missing.
    pub lacks_checks: bool,
    /// The names of successful jobs and statuses. One may have failed too, for another event.
    pub passed: Vec<String>,
    /// The names of those that have no verdict yet. One may have passed too, for another event.
    /// An unfinished run always has a name here: its workflow's, if it shows no job to wait for.
    pub pending: Vec<String>,
}

impl Ci {
    /// Whether a job that `is_wanted` names has passed, and none of them has failed.
    pub fn has_passed(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.passed.iter().any(|it| is_wanted(it))
            && !self.failures.iter().any(|it| is_wanted(&it.name))
    }
}

/// For each commit with a recent run of the forge's own CI, a text that changes when its runs do.
pub type Activity = std::collections::BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Failure {
    pub name: String,
    pub url: Option<String>,
    /// `None` for a commit status.
    pub job: Option<u64>,
    /// The fork that ran the job and has its log, if the repository itself did not.
    pub ran_in: Option<String>,
    /// One line, or many for a check run, which has no log.
    pub description: String,
    /// The cause, if the forge itself says that it is not in the code. It completes "in CI,".
    pub outage: Option<String>,
    /// Whether the job checked out the commit's merge with its base, and not the commit.
    pub is_of_merge: bool,
    /// `None` for a commit status.
    pub run: Option<JobRun>,
}

/// A commit on which a run failed, and the branch that it was the head of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RedHead {
    pub commit: String,
    pub branch: String,
}

/// How the forge ran a job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobRun {
    /// The workflow's path, or its file's name.
    pub workflow: String,
    /// `TRIGGER / JOB`, for a child pipeline's job whose own name another job has too.
    pub full_name: Option<String>,
    pub event: String,
    /// Its `runs-on`.
    pub labels: Vec<String>,
    /// As the forge wrote it.
    pub ended_at: Option<String>,
    pub timed_out: bool,
}

/// The latest successful deployments to an environment, newest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Deployments {
    /// Each commit, and when its rollout began, in seconds since 1970.
    pub shipped: Vec<(String, i64)>,
    /// There may be earlier ones.
    pub is_truncated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

/// Its ids and names are checked. Its title, body and labels are whatever somebody wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub is_draft: bool,
    pub labels: Vec<String>,
    /// `None` if the account was deleted.
    pub author: Option<Account>,
    /// Its author's login, if that is a bot, such as Dependabot.
    pub bot: Option<String>,
    /// When it was last pushed to, edited or commented on, in seconds since 1970.
    pub updated_at: Option<i64>,
    pub head_branch: String,
    pub head: String,
    /// `None` if it was deleted. If it is the repository that was asked, it has the caller's spelling.
    pub head_repo: Option<String>,
    pub base_branch: String,
    /// What it was merged as. Until then, GitHub gives its latest trial merge.
    pub merge_commit: Option<String>,
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewPull {
    pub head_repo: String,
    pub head_branch: String,
    pub base_branch: String,
    pub title: String,
    pub body: String,
}

impl NewPull {
    pub fn head(&self) -> Branch<'_> {
        Branch::new(&self.head_repo, &self.head_branch)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Drafted {
    Opened(Pull),
    /// The branch already had this one, which may be closed, merged or ready for review by now.
    Existing(Pull),
    DraftsUnavailable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Author {
    pub name: String,
    pub email: String,
}

/// A commit for the forge to make.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewCommit {
    pub parent: String,
    pub parent_tree: String,
    pub files: Vec<ChangedFile>,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: String,
    /// In octal, as git prints it.
    pub mode: String,
    /// `None` if it is deleted.
    pub content: Option<Vec<u8>>,
}

/// What healhost says of a commit: its verdict on a patch, or that a fix waits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub is_good: bool,
    /// A check run shows it as Markdown.
    pub summary: String,
    pub url: Option<String>,
}

/// Something in the forge's settings that the operator should know of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Concern {
    /// Whether it puts a secret or a machine within a patch's reach.
    pub is_exposure: bool,
    pub problem: String,
    pub advice: &'static str,
}

impl Concern {
    pub(crate) fn exposure(problem: String, advice: &'static str) -> Self {
        Self {
            is_exposure: true,
            ..Self::caution(problem, advice)
        }
    }

    pub(crate) fn caution(problem: String, advice: &'static str) -> Self {
        Self {
            is_exposure: false,
            problem,
            advice,
        }
    }
}

/// Something that the forge's key cannot do, and how the operator can fix that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MissingAccess {
    pub problem: String,
    pub advice: String,
}

impl MissingAccess {
    pub fn new(problem: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            advice: advice.into(),
        }
    }
}

impl std::fmt::Display for MissingAccess {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.problem, self.advice)
    }
}
