//! A forge in memory, with one repository. A test plays its people and its CI, and makes it fail.

use super::REPO;
use super::remote::Remote;
use async_trait::async_trait;
use healhost_forge::{
    Access, Account, Activity, Author, Branch, Ci, Comment, CommentKind, Concern, Deployments,
    Drafted, Failure, Forge, ForgeError, LogSink, MissingAccess, NewCommit, NewPull, Pull,
    PullState, RedHead, Repository, Result, Rule, Status, Suggestion,
};
use healhost_git::mirror::Source;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::Notify;

pub const TOKEN: &str = "plain-words-of-a-token";
/// The account that opens every pull request.
pub const AUTHOR: u64 = 9;

#[derive(Clone)]
pub struct FakeForge {
    pub remote: Arc<Remote>,
    /// Notified when a call meets [`Fault::Hang`].
    pub hung: Arc<Notify>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Each one's number is its index plus one.
    pub pulls: Vec<Pull>,
    /// The commits that healhost has reported on.
    pub reported: Vec<(String, Status)>,
    /// Each with the number of its pull request.
    pub comments: Vec<(u64, Comment)>,
    pub reviewers: Vec<(u64, u64)>,
    /// By account.
    pub access: BTreeMap<u64, Access>,
    /// The jobs of each rerun.
    pub reruns: Vec<Vec<u64>>,
    /// What every job printed, if not the usual error.
    pub log: Option<String>,
    /// Where git finds the repository, if not at the remote.
    pub git_url: Option<String>,
    /// A commit whose CI is never to be had.
    pub unreadable: Option<String>,
    /// Makes the key an App's. Its commits go through this `sed` script before they are stored.
    pub signer: Option<&'static str>,
    /// The same for every branch.
    pub rules: Vec<Rule>,
    pub concerns: Option<Vec<Concern>>,
    ci: BTreeMap<String, Ci>,
    last_job: u64,
    last_comment: u64,
    calls: Vec<&'static str>,
    fault: Option<(&'static str, Fault)>,
}

pub enum Fault {
    Down,
    RateLimited,
    Refused,
    Hang,
}

impl FakeForge {
    pub fn new() -> Self {
        Self {
            remote: Arc::new(Remote::new()),
            hung: Arc::default(),
            state: Arc::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes the next call of that name fail. A call to get write access to git is named `push`.
    pub fn fail_once(&self, call: &'static str, fault: Fault) {
        self.state().fault = Some((call, fault));
    }

    pub fn count(&self, call: &str) -> usize {
        let state = self.state();
        state.calls.iter().filter(|made| **made == call).count()
    }

    pub fn fail_ci(&self, branch: &str, jobs: &[&str]) {
        let first = self.state().last_job + 1;
        self.state().last_job += jobs.len() as u64;
        let failures = jobs.iter().zip(first..).map(|(name, id)| Failure {
            name: name.to_string(),
            job: Some(id),
            description: "failed".into(),
            ..Failure::default()
        });
        let ci = Ci {
            failures: failures.collect(),
            ..Ci::default()
        };
        self.set_ci(branch, ci);
    }

    pub fn pass_ci(&self, branch: &str) {
        let ci = Ci {
            passed: vec!["test".into()],
            ..Ci::default()
        };
        self.set_ci(branch, ci);
    }

    pub fn start_ci(&self, branch: &str) {
        let ci = Ci {
            pending: vec!["test".into()],
            ..Ci::default()
        };
        self.set_ci(branch, ci);
    }

    /// Opens a pull request from a new branch, on which the job `test` has failed.
    pub fn open_red_pull(&self, branch: &str) {
        self.remote.sh(&format!("commit {branch} {branch} change"));
        self.fail_ci(branch, &["test"]);
        self.open_pull(Branch::new(REPO, branch), false);
    }

    /// `revision` is a branch or a commit.
    pub fn set_ci(&self, revision: &str, ci: Ci) {
        let commit = self.remote.sh(&format!("git rev-parse {revision}"));
        self.state().ci.insert(commit, ci);
    }

    /// Opens a pull request against main. A fork's branches are kept in the same git repository.
    pub fn open_pull(&self, head: Branch<'_>, is_draft: bool) -> Pull {
        let commit = self.remote.head(head.name).unwrap();
        let mut state = self.state();
        let number = state.pulls.len() as u64 + 1;
        let head_ref = self.pull_head_ref(number);
        (self.remote).sh(&format!("git update-ref {head_ref} {commit}"));
        let pull = Pull {
            number,
            url: format!("https://forge.invalid/{number}"),
            state: PullState::Open,
            is_draft,
            labels: Vec::new(),
            bot: None,
            author: Some(account(AUTHOR)),
            updated_at: None,
            head_branch: head.name.into(),
            head: commit,
            head_repo: Some(head.repo.into()),
            base_branch: "main".into(),
            merge_commit: None,
            title: String::new(),
            body: String::new(),
        };
        state.pulls.push(pull.clone());
        pull
    }

    /// Returns its id.
    pub fn add_comment(&self, number: u64, who: u64, body: &str, alter: fn(&mut Comment)) -> u64 {
        let mut state = self.state();
        state.last_comment += 1;
        let mut comment = Comment {
            kind: CommentKind::Comment,
            id: state.last_comment,
            author: account(who),
            body: body.into(),
            is_edited: false,
            is_own: false,
        };
        alter(&mut comment);
        state.comments.push((number, comment));
        state.last_comment
    }

    /// Squashes the first pull request into main, and returns the new commit.
    pub fn merge(&self) -> String {
        self.remote.sh("commit main fixed squashed");
        let commit = self.remote.head("main").unwrap();
        let pull = &mut self.state().pulls[0];
        pull.state = PullState::Merged;
        pull.merge_commit = Some(commit.clone());
        commit
    }

    async fn enter(&self, call: &'static str) -> Result<()> {
        self.state().calls.push(call);
        let fault = self.state().fault.take_if(|(name, _)| *name == call);
        match fault.map(|(_, fault)| fault) {
            None => Ok(()),
            Some(Fault::Down) => Err(ForgeError::Unavailable("it is down".into())),
            Some(Fault::RateLimited) => Err(ForgeError::RateLimited { until: 0 }),
            Some(Fault::Refused) => Err(ForgeError::Refused("it refuses".into())),
            Some(Fault::Hang) => {
                self.hung.notify_one();
                std::future::pending().await
            }
        }
    }

    fn pulls_where(&self, is_wanted: impl Fn(&Pull) -> bool) -> Vec<Pull> {
        let mut pulls = self.state().pulls.clone();
        pulls.retain(is_wanted);
        pulls
    }
}

fn account(id: u64) -> Account {
    Account {
        id,
        login: format!("user{id}"),
        is_bot: false,
    }
}

#[async_trait]
impl Forge for FakeForge {
    fn secrets(&self) -> Vec<String> {
        vec![TOKEN.into()]
    }

    fn address(&self, _: &str) -> String {
        self.remote.url.clone()
    }

    // Neither GitHub's nor Gitea's, so that the watcher cannot get by without asking.
    fn pull_head_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/head")
    }

    fn pull_merge_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/merge")
    }

    fn workflow_directories(&self) -> &'static [&'static str] {
        &[]
    }

    async fn source(&self, _: &str, access: Access) -> Result<Source> {
        if access == Access::Write {
            self.enter("push").await?;
        }
        let url = self.state().git_url.clone();
        Ok(url.map_or(self.remote.source(), |url| {
            Source::parse(url.as_ref()).unwrap()
        }))
    }

    async fn bot(&self, _: &str) -> Result<Option<Author>> {
        Ok(self.state().signer.map(|_| Author {
            name: "app[bot]".into(),
            email: "1+app[bot]@forge.invalid".into(),
        }))
    }

    async fn create_signed_commit(&self, _: &str, new: &NewCommit) -> Result<Option<String>> {
        let Some(signer) = self.state().signer else {
            return Ok(None);
        };
        let content = String::from_utf8(new.files[0].content.clone().unwrap()).unwrap();
        let id = self.remote.sh(&format!(
            "id=$(git commit-tree -p {} $(tree_with {content}) <<'END'\n{}END\n)
            git cat-file commit $id | sed \"{signer}\" | git hash-object -w -t commit --stdin",
            new.parent, new.message
        ));
        self.enter("create_signed_commit").await?;
        Ok(Some(id))
    }

    async fn review(&self, _: &str, _: Branch<'_>) -> Result<Option<Vec<Concern>>> {
        Ok(self.state().concerns.clone())
    }

    async fn push_rules(&self, _: &str, _: &str) -> Result<Vec<Rule>> {
        Ok(self.state().rules.clone())
    }

    async fn repository(&self, _: &str) -> Result<Repository> {
        self.enter("repository").await?;
        Ok(Repository {
            default_branch: "main".into(),
            is_archived: false,
            is_private: true,
            parent: None,
        })
    }

    async fn branch_head(&self, _: &str, branch: &str) -> Result<Option<String>> {
        self.enter("branch_head").await?;
        Ok(self.remote.head(branch))
    }

    async fn ci(&self, _: &str, commit: &str, _: Branch<'_>) -> Result<Ci> {
        self.enter("ci").await?;
        if self.state().unreadable.as_deref() == Some(commit) {
            return Err(ForgeError::Unavailable("it is down".into()));
        }
        Ok(self.state().ci.get(commit).cloned().unwrap_or_default())
    }

    async fn activity(&self, _: &str) -> Result<Option<Activity>> {
        let state = self.state();
        let versions = state.ci.iter();
        Ok(Some(
            versions
                .map(|(commit, ci)| (commit.clone(), format!("{ci:?}")))
                .collect(),
        ))
    }

    async fn first_parents(&self, _: &str, commit: &str, max: usize) -> Result<Vec<String>> {
        self.enter("first_parents").await?;
        let list = format!("git rev-list --first-parent --skip=1 -n {max} {commit}");
        Ok(self.remote.sh(&list).lines().map(str::to_owned).collect())
    }

    async fn rerun(&self, _: &str, jobs: &[u64]) -> Result<()> {
        self.enter("rerun").await?;
        self.state().reruns.push(jobs.to_vec());
        Ok(())
    }

    async fn red_heads(&self, _: &str, _: usize) -> Result<Vec<RedHead>> {
        Err(ForgeError::Refused("this forge keeps no past runs".into()))
    }

    async fn log(&self, _: &str, _: u64, sink: &mut LogSink<'_>) -> Result<bool> {
        self.enter("log").await?;
        let usual = format!("error: 2 + 2 is not 5, with {TOKEN}\n");
        sink(self.state().log.clone().unwrap_or(usual).as_bytes());
        Ok(true)
    }

    async fn deployments(&self, _: &str, _: &str) -> Result<Deployments> {
        Ok(Deployments::default())
    }

    async fn open_pulls(&self, _: &str) -> Result<Vec<Pull>> {
        self.enter("open_pulls").await?;
        Ok(self.pulls_where(|pull| pull.state == PullState::Open))
    }

    async fn closed_pulls(&self, _: &str) -> Result<Vec<Pull>> {
        Ok(self.pulls_where(|pull| pull.state != PullState::Open))
    }

    async fn pull(&self, _: &str, number: u64) -> Result<Pull> {
        self.enter("pull").await?;
        let found = self.pulls_where(|pull| pull.number == number).pop();
        found.ok_or(ForgeError::Refused("there is none".into()))
    }

    async fn find_pull(&self, _: &str, head: Branch<'_>) -> Result<Option<Pull>> {
        let is_from_head = |pull: &Pull| {
            pull.head_repo.as_deref() == Some(head.repo) && pull.head_branch == head.name
        };
        Ok(self.pulls_where(is_from_head).pop())
    }

    async fn create_draft(&self, _: &str, new: &NewPull) -> Result<Drafted> {
        self.enter("create_draft").await?;
        Ok(match self.find_pull(REPO, new.head()).await? {
            Some(pull) => Drafted::Existing(pull),
            None => {
                let pull = self.open_pull(new.head(), true);
                self.state().pulls.last_mut().unwrap().body = new.body.clone();
                Drafted::Opened(pull)
            }
        })
    }

    async fn edit_pull(&self, _: &str, _: u64, _: &str, _: &str) -> Result<()> {
        self.enter("edit_pull").await
    }

    async fn add_labels(&self, _: &str, _: u64, _: &[String]) -> Result<()> {
        self.enter("add_labels").await
    }

    async fn report(&self, _: &str, commit: &str, status: &Status) -> Result<()> {
        self.enter("report").await?;
        self.state().reported.push((commit.into(), status.clone()));
        Ok(())
    }

    async fn comments(&self, _: &str, number: u64) -> Result<Vec<Comment>> {
        let comments = self.state().comments.clone().into_iter();
        Ok(comments
            .filter(|it| it.0 == number)
            .map(|it| it.1)
            .collect())
    }

    /// A fault loses only the reply.
    async fn post_comment(&self, _: &str, number: u64, body: &str) -> Result<u64> {
        let id = self.add_comment(number, 0, body, |it| it.is_own = true);
        self.enter("post_comment").await.and(Ok(id))
    }

    async fn edit_comment(&self, _: &str, _: u64, id: u64, body: &str) -> Result<bool> {
        self.enter("edit_comment").await?;
        let mut state = self.state();
        let found = state.comments.iter_mut().find(|(_, it)| it.id == id);
        Ok(found.map(|(_, it)| it.body = body.into()).is_some())
    }

    async fn suggest(&self, _: &str, _: u64, _: &str, _: &[Suggestion], _: &str) -> Result<bool> {
        self.enter("suggest").await.and(Ok(true))
    }

    async fn request_review(&self, _: &str, number: u64, reviewer: &Account) -> Result<()> {
        self.state().reviewers.push((number, reviewer.id));
        Ok(())
    }

    async fn permission(&self, _: &str, account: &Account) -> Result<Option<Access>> {
        self.enter("permission").await?;
        Ok(self.state().access.get(&account.id).copied())
    }

    async fn account(&self, _: &str, _: &str) -> Result<Option<Account>> {
        Ok(None)
    }

    async fn signed_in_account(&self, _: &str) -> Result<Option<Account>> {
        Ok(None)
    }

    async fn commit_authors(&self, _: &str, _: &str) -> Result<Vec<Account>> {
        Ok(Vec::new())
    }

    async fn probe(&self, _: &str, _: Access) -> Result<Vec<MissingAccess>> {
        Ok(Vec::new())
    }
}
