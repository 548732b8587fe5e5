//! GitHub and GitHub Enterprise Server, through octocrab, with a token or as an App.

mod app;
mod checks;
mod ci;
mod commits;
mod conversation;
mod deployments;
mod pages;
mod rulesets;
mod session;

use crate::compat::probe::{self, Resource};
use crate::compat::{
    self, CONTEXT, Dialect, accounts, comments, jobs, publish, pulls, rerun, runs,
};
use crate::config::{DEFAULT_URL, ForgeConfig};
use crate::error::Result;
use crate::forge::{Forge, LogSink};
use crate::model::{
    Access, Activity, Author, Branch, Ci, Deployments, Drafted, MissingAccess, NewCommit, NewPull,
    Pull, RedHead, Repository, Status,
};
use crate::names;
use crate::people::{Account, Comment};
use crate::rest::{Api, Call, CallResult, Client, Fields, OAuth, Page, PageSize, Profile};
use crate::rules::Rule;
use app::{App, Purpose};
use async_trait::async_trait;
use healhost_domain::pull_request::Suggestion;
use healhost_git::mirror::Source;
use hyper::Method;
use octocrab::AuthState;
use octocrab::params::checks::{CheckRunConclusion, CheckRunStatus};
use reqwest::Response;
use serde::de::IgnoredAny;
use serde_json::json;
use session::Session;

/// A check run's summary may have 65,535 bytes, and a character takes up to four.
const MAX_SUMMARY_CHARS: usize = 16_000;
const MAX_PULLS_OF_BRANCH: usize = 100;
/// GitHub has no error code for this, only a 422 with these words.
const NO_DRAFTS: &str = "Draft pull requests are not supported";
/// How a 403 starts if an App or a fine-grained token lacks a permission.
const NO_PERMISSION: &str = "Resource not accessible by";

pub const PROFILE: Profile = Profile {
    api_url: |config| {
        if is_github_com(config) {
            return "https://api.github.com".into();
        }
        match tenant(config) {
            Some(tenant) => format!("https://api.{tenant}.ghe.com"),
            None => format!("{}/api/v3", config.web()),
        }
    },
    validate: |config, web| {
        if web.host == "github.com" && !is_github_com(config) {
            return Err("forge.url must be https://github.com, with no port or path");
        }
        let is_tenant = tenant(config).is_some_and(|tenant| !tenant.contains('.'));
        if web.host.ends_with(".ghe.com") && !is_tenant {
            return Err("forge.url must be https://SUBDOMAIN.ghe.com, with no port or path");
        }
        Ok(())
    },
    oauth: OAuth {
        authorize: "/login/oauth/authorize",
        token: "/login/oauth/access_token",
        scopes: &[],
    },
    has_subgroups: false,
    why_no_deployments: None,
    open: |client| Ok(Box::new(GitHub::new(client)?)),
};

fn is_github_com(config: &ForgeConfig) -> bool {
    config.web().eq_ignore_ascii_case(DEFAULT_URL)
}

/// The subdomain of an enterprise on GHE.com, which is GitHub's cloud with data residency.
fn tenant(config: &ForgeConfig) -> Option<String> {
    let web = config.web().to_ascii_lowercase();
    let tenant = web.strip_prefix("https://")?.strip_suffix(".ghe.com")?;
    (!tenant.contains('/')).then(|| tenant.to_owned())
}

struct GitHub {
    session: Session,
    key: Key,
}

enum Key {
    Token(String),
    App(Box<App>),
}

impl GitHub {
    fn new(client: Client) -> std::result::Result<Self, String> {
        let config = &client.config;
        let Some((id, key_file)) = config.app_id.zip(config.app_key_file.as_deref()) else {
            return Ok(Self {
                key: Key::Token(client.secrets.read_token(config)?),
                session: Session::new(client, AuthState::None),
            });
        };
        let auth = app::read_key(id, key_file, &client.secrets)?;
        Ok(Self {
            session: Session::new(client, AuthState::App(auth)),
            key: Key::App(Box::default()),
        })
    }

    async fn token(&self, repo: &str, purpose: Purpose) -> Result<String> {
        match &self.key {
            Key::Token(token) => Ok(token.clone()),
            Key::App(app) => app.token(&self.session, names::repo(repo)?, purpose).await,
        }
    }

    async fn send_for(
        &self,
        purpose: Purpose,
        call: &Call<'_>,
        etag: Option<&str>,
    ) -> CallResult<Response> {
        let token = self.token(call.repo, purpose).await?;
        match (self.session.send_with(&token, call, etag).await, &self.key) {
            // A request whose token was rejected had no effect, so even a POST can be sent again.
            (Err(failed), Key::App(app)) if failed.status == Some(401) => {
                app.forget_token(&token);
                let token = self.token(call.repo, purpose).await?;
                self.session.send_with(&token, call, etag).await
            }
            (sent, _) => sent,
        }
    }

    /// Whether the App has a permission. `None` with a token, whose permissions are unknown.
    async fn app_may(&self, repo: &str, permission: &str, access: Access) -> Result<Option<bool>> {
        let Key::App(app) = &self.key else {
            return Ok(None);
        };
        // Asking for a token is what reveals that a permission has been taken away.
        let purpose = match access {
            Access::Read => Purpose::Read,
            Access::Write => Purpose::Publish,
        };
        self.token(repo, purpose).await?;
        let installation = app.installation(&self.session, repo).await?;
        Ok(Some(installation.grants(permission, access)))
    }

    async fn create_check_run(&self, repo: &str, commit: &str, status: &Status) -> Result<()> {
        let summary: String = status.summary.chars().take(MAX_SUMMARY_CHARS).collect();
        let conclusion = if status.is_good {
            CheckRunConclusion::Success
        } else {
            CheckRunConclusion::Failure
        };
        let mut body = json!({
            "name": CONTEXT,
            "head_sha": commit,
            "status": CheckRunStatus::Completed,
            "conclusion": conclusion,
            "output": { "title": publish::description(status), "summary": summary },
        });
        if let Some(url) = &status.url {
            body["details_url"] = url.as_str().into();
        }
        let call = compat::repo_call(repo, "/check-runs", format!("report on {commit}"))?;
        self.call::<IgnoredAny>(&call.post(body)).await?;
        Ok(())
    }

    async fn check_access(
        &self,
        repo: &str,
        git: Access,
        missing: &mut Vec<MissingAccess>,
    ) -> Result<()> {
        if let Key::App(app) = &self.key {
            let installation = app.find_installation(&self.session, repo).await?;
            missing.extend(installation.missing_permissions(repo, git));
            return probe::check_repository(self, repo, missing).await.map(drop);
        }
        let advice_for = |resource| match resource {
            Resource::Branches => r#"give the token the permission "Contents""#,
            Resource::Pulls | Resource::Labels => {
                r#"give the token the permission "Pull requests""#
            }
            Resource::Runs => r#"give the token the permission "Actions""#,
            Resource::Statuses => r#"give the token the permission "Commit statuses""#,
        };
        probe::check_token(self, repo, git, advice_for, missing).await
    }
}

#[async_trait]
impl Api for GitHub {
    const PAGE_SIZE: PageSize = pages::SIZE;

    fn client(&self) -> &Client {
        &self.session.client
    }

    async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> CallResult<Response> {
        let purpose = match call.method {
            Method::GET => Purpose::Read,
            _ => Purpose::Publish,
        };
        self.send_for(purpose, call, etag).await
    }

    async fn page<T: Fields>(&self, call: &Call<'_>) -> CallResult<Page<T>> {
        pages::read::<T, T>(self, call).await
    }
}

impl Dialect for GitHub {
    const PULL_SEGMENT: &'static str = "pull";
    /// A run's pull requests would change its ETag whenever their base moves.
    const RUNS_QUERY: &'static str = "&exclude_pull_requests=true";

    type Run = runs::Run;
    type Job = jobs::Job;

    fn branch_of(side: &pulls::Side) -> &str {
        &side.r#ref
    }
}

#[async_trait]
impl Forge for GitHub {
    fn secrets(&self) -> Vec<String> {
        self.client().secrets.list()
    }

    fn address(&self, repo: &str) -> String {
        self.client().config.address(repo)
    }

    fn pull_head_ref(&self, number: u64) -> String {
        pulls::head_ref(number)
    }

    fn pull_merge_ref(&self, number: u64) -> String {
        pulls::merge_ref(number)
    }

    fn workflow_directories(&self) -> &'static [&'static str] {
        &[".github/workflows/"]
    }

    async fn source(&self, repo: &str, access: Access) -> Result<Source> {
        let purpose = match access {
            Access::Read => Purpose::Read,
            Access::Write => Purpose::Push,
        };
        let token = self.token(names::repo(repo)?, purpose).await?;
        Ok(self.client().source(repo, &token))
    }

    async fn fork_source(&self, fork: &str) -> Result<Source> {
        let token = self.token(names::repo(fork)?, Purpose::PushToFork).await?;
        Ok(self.client().source(fork, &token))
    }

    async fn bot(&self, repo: &str) -> Result<Option<Author>> {
        commits::bot(self, repo).await
    }

    async fn create_signed_commit(&self, repo: &str, new: &NewCommit) -> Result<Option<String>> {
        commits::create_signed(self, repo, new).await
    }

    async fn push_rules(&self, repo: &str, branch: &str) -> Result<Vec<Rule>> {
        rulesets::read(self, repo, branch).await
    }

    async fn repository(&self, repo: &str) -> Result<Repository> {
        compat::repository(self, repo).await
    }

    async fn branch_head(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        compat::branch_head(self, repo, branch).await
    }

    async fn ci(&self, repo: &str, commit: &str, branch: Branch<'_>) -> Result<Ci> {
        ci::read(self, repo, names::commit(commit)?, branch).await
    }

    async fn activity(&self, repo: &str) -> Result<Option<Activity>> {
        runs::activity(self, repo).await.map(Some)
    }

    async fn first_parents(&self, repo: &str, commit: &str, max: usize) -> Result<Vec<String>> {
        compat::first_parents(self, repo, commit, max).await
    }

    async fn rerun(&self, repo: &str, jobs: &[u64]) -> Result<()> {
        let path = |_, job| format!("/actions/jobs/{job}/rerun");
        for call in rerun::plan(self, repo, jobs, path).await? {
            match self.send_for(Purpose::Rerun, &call, None).await {
                Err(failed) if failed.message.contains(NO_PERMISSION) => {
                    return Err(call.refused(r#"that takes the permission "Actions: write""#));
                }
                sent => sent?,
            };
        }
        Ok(())
    }

    async fn red_heads(&self, repo: &str, max_runs: usize) -> Result<Vec<RedHead>> {
        runs::red_heads(self, repo, max_runs).await
    }

    async fn log(&self, repo: &str, job: u64, sink: &mut LogSink<'_>) -> Result<bool> {
        jobs::log(self, repo, job, sink).await
    }

    async fn probe_log(&self, repo: &str) -> Result<Option<String>> {
        jobs::probe_log(self, repo).await
    }

    async fn deployments(&self, repo: &str, environment: &str) -> Result<Deployments> {
        deployments::read(self, repo, environment).await
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        pulls::list(self, repo, "state=open", pulls::MAX_OPEN).await
    }

    async fn closed_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        let query = "state=closed&sort=updated&direction=desc";
        pulls::list(self, repo, query, pulls::MAX_CLOSED).await
    }

    async fn pull(&self, repo: &str, number: u64) -> Result<Pull> {
        pulls::read(self, repo, number).await
    }

    async fn find_pull(&self, repo: &str, head: Branch<'_>) -> Result<Option<Pull>> {
        let query = format!("state=all&head={}", names::encode(&pulls::qualified(head)?));
        pulls::search(self, repo, head, &query, MAX_PULLS_OF_BRANCH).await
    }

    async fn create_draft(&self, repo: &str, new: &NewPull) -> Result<Drafted> {
        let mut body = publish::pull_body(repo, new)?;
        body["draft"] = true.into();
        if !new.head_repo.eq_ignore_ascii_case(repo) {
            // The owner alone is ambiguous if it owns both repositories.
            body["head_repo"] = new.head_repo.as_str().into();
            // The default is refused unless the fork belongs to the user who asks.
            body["maintainer_can_modify"] = false.into();
        }
        match publish::open_once(self, repo, new, body).await {
            Ok(Drafted::Opened(pull)) if !pull.is_draft => {
                publish::withdraw(self, repo, &pull, "").await
            }
            Err(failed) if failed.status == Some(422) && failed.message.contains(NO_DRAFTS) => {
                Ok(Drafted::DraftsUnavailable(failed.error.to_string()))
            }
            drafted => Ok(drafted?),
        }
    }

    async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<()> {
        publish::edit(self, repo, number, title, body).await
    }

    async fn add_labels(&self, repo: &str, number: u64, labels: &[String]) -> Result<()> {
        if !labels.is_empty() {
            let call = publish::label_call(repo, number, labels)?;
            self.call::<IgnoredAny>(&call).await?;
        }
        Ok(())
    }

    async fn comments(&self, repo: &str, number: u64) -> Result<Vec<Comment>> {
        conversation::read(self, repo, number).await
    }

    async fn post_comment(&self, repo: &str, number: u64, body: &str) -> Result<u64> {
        comments::post(self, repo, number, body).await
    }

    async fn edit_comment(&self, repo: &str, _: u64, id: u64, body: &str) -> Result<bool> {
        comments::edit(self, repo, id, body).await
    }

    async fn permission(&self, repo: &str, account: &Account) -> Result<Option<Access>> {
        let advice = "give the key's account write access to the repository";
        let answer = accounts::permission(self, repo, &account.login, advice).await?;
        let Some(answer) = answer.filter(|answer| answer.is_of(account)) else {
            return Ok(None);
        };
        match accounts::access(&answer.permission) {
            None if !self.repository(repo).await?.is_private => Ok(Some(Access::Read)),
            access => Ok(access),
        }
    }

    async fn account(&self, repo: &str, login: &str) -> Result<Option<Account>> {
        accounts::named(self, repo, login).await
    }

    async fn signed_in_account(&self, token: &str) -> Result<Option<Account>> {
        accounts::signed_in(self, token).await
    }

    async fn commit_authors(&self, repo: &str, commit: &str) -> Result<Vec<Account>> {
        // The pages are of its files.
        let path = format!("/commits/{}?per_page=1", names::commit(commit)?);
        accounts::commit_authors(self, repo, &path).await
    }

    async fn request_review(&self, repo: &str, number: u64, reviewer: &Account) -> Result<()> {
        accounts::request_review(self, repo, number, reviewer).await
    }

    async fn suggest(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        suggestions: &[Suggestion],
        note: &str,
    ) -> Result<bool> {
        conversation::suggest(self, repo, number, head, suggestions, note).await
    }

    async fn report(&self, repo: &str, commit: &str, status: &Status) -> Result<()> {
        let commit = names::commit(commit)?;
        match self.app_may(repo, "checks", Access::Write).await? {
            Some(true) => self.create_check_run(repo, commit, status).await,
            _ => publish::set_status(self, repo, commit, status).await,
        }
    }

    async fn probe(&self, repo: &str, git: Access) -> Result<Vec<MissingAccess>> {
        let mut missing = Vec::new();
        let ended = self.check_access(repo, git, &mut missing).await;
        probe::conclude(missing, ended)
    }
}
