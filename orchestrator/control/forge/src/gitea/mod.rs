//! Gitea and Forgejo, with a token.

mod access;
mod ci;
mod conversation;
mod forgejo;
mod protection;
mod rerun;

use crate::compat::probe::{self, Resource};
use crate::compat::pulls::{self, Label};
use crate::compat::{self, Dialect, accounts, comments, jobs, publish, runs};
use crate::error::{ForgeError, Result};
use crate::forge::{Forge, LogSink};
use crate::model::{
    Access, Activity, Branch, Ci, Deployments, Drafted, MissingAccess, NewPull, Pull, PullState,
    RedHead, Repository, Status,
};
use crate::names;
use crate::people::{Account, Comment};
use crate::rest::{Api, Call, CallResult, Client, OAuth, PageSize, Profile};
use crate::rules::Rule;
use async_trait::async_trait;
use healhost_git::mirror::Source;
use hyper::Request;
use hyper::header::{AUTHORIZATION, HeaderValue};
use reqwest::Response;
use serde::de::IgnoredAny;
use serde_json::json;
use std::collections::BTreeSet;

/// To Gitea, a draft is a pull request whose title starts with this.
const DRAFT_PREFIX: &str = "WIP: ";
const LABEL_COLOUR: &str = "#ededed";
const RECENTLY_CLOSED: &str = "state=closed&sort=recentupdate";
const NO_DEPLOYMENTS: &str =
    "Gitea has no deployments; use `deploy_tags`, not `deploy_environment`";

pub const PROFILE: Profile = Profile {
    api_url: |config| format!("{}/api/v1", config.web()),
    validate: |config, web| match (&config.token_file, config.app_id, &config.app_key_file) {
        _ if web.host == "github.com" => Err("Gitea needs its address in forge.url"),
        (None, Some(_), Some(_)) => Err("Gitea has no Apps; set forge.token_file"),
        _ => Ok(()),
    },
    // With no scope of the API, a token would get all of them.
    oauth: OAuth {
        authorize: "/login/oauth/authorize",
        token: "/login/oauth/access_token",
        scopes: &["read:user"],
    },
    has_subgroups: false,
    why_no_deployments: Some(NO_DEPLOYMENTS),
    open: |client| {
        let token = client.secrets.read_token(&client.config)?;
        Ok(Box::new(Gitea { client, token }))
    },
};

struct Gitea {
    client: Client,
    token: String,
}

#[async_trait]
impl Api for Gitea {
    const PAGE_SIZE: PageSize = PageSize {
        parameter: "limit",
        items: 50,
    };

    fn client(&self) -> &Client {
        &self.client
    }

    async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> CallResult<Response> {
        let exchange = |mut request: Request<String>| async move {
            let mut authorization = HeaderValue::try_from(format!("Bearer {}", self.token))?;
            authorization.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, authorization);
            self.client.transport.send(request).await
        };
        self.client.send(call, etag, exchange).await
    }
}

impl Dialect for Gitea {
    const PULL_SEGMENT: &'static str = "pulls";
    /// Gitea would otherwise compute each commit's diff.
    const COMMITS_QUERY: &'static str = "&stat=false&verification=false&files=false";

    type Run = forgejo::AnyRun;
    type Job = forgejo::AnyJob;

    /// Once a branch is deleted, only the label has its name.
    fn branch_of(side: &pulls::Side) -> &str {
        let label = side.label.as_deref().filter(|label| !label.is_empty());
        label.unwrap_or(&side.r#ref)
    }
}

#[async_trait]
impl Forge for Gitea {
    fn secrets(&self) -> Vec<String> {
        self.client.secrets.list()
    }

    fn address(&self, repo: &str) -> String {
        self.client.config.address(repo)
    }

    fn pull_head_ref(&self, number: u64) -> String {
        pulls::head_ref(number)
    }

    fn pull_merge_ref(&self, number: u64) -> String {
        pulls::merge_ref(number)
    }

    fn workflow_directories(&self) -> &'static [&'static str] {
        &[
            ".github/workflows/",
            ".gitea/workflows/",
            ".forgejo/workflows/",
        ]
    }

    async fn source(&self, repo: &str, _: Access) -> Result<Source> {
        Ok(self.client.source(names::repo(repo)?, &self.token))
    }

    async fn push_rules(&self, repo: &str, branch: &str) -> Result<Vec<Rule>> {
        protection::read(self, repo, branch).await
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
        rerun::start(self, repo, jobs).await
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

    async fn deployments(&self, _: &str, _: &str) -> Result<Deployments> {
        Err(ForgeError::Refused(NO_DEPLOYMENTS.into()))
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        pulls::list(self, repo, "state=open", pulls::MAX_OPEN).await
    }

    async fn closed_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        pulls::list(self, repo, RECENTLY_CLOSED, pulls::MAX_CLOSED).await
    }

    async fn pull(&self, repo: &str, number: u64) -> Result<Pull> {
        pulls::read(self, repo, number).await
    }

    /// Gitea cannot filter by head, so this reads through the lists.
    async fn find_pull(&self, repo: &str, head: Branch<'_>) -> Result<Option<Pull>> {
        match pulls::search(self, repo, head, "state=open", pulls::MAX_OPEN).await? {
            None => pulls::search(self, repo, head, RECENTLY_CLOSED, pulls::MAX_CLOSED).await,
            open => Ok(open),
        }
    }

    async fn create_draft(&self, repo: &str, new: &NewPull) -> Result<Drafted> {
        let mut body = publish::pull_body(repo, new)?;
        body["title"] = prefixed(&new.title, true).into();
        let pull = match publish::open_once(self, repo, new, body).await? {
            Drafted::Opened(pull) if !pull.is_draft => pull,
            Drafted::Existing(pull) if was_never_a_draft(&pull) => pull,
            drafted => return Ok(drafted),
        };
        let advice = "; add WIP: to Gitea's WORK_IN_PROGRESS_PREFIXES";
        publish::withdraw(self, repo, &pull, advice).await
    }

    async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<()> {
        let title = prefixed(title, self.pull(repo, number).await?.is_draft);
        publish::edit(self, repo, number, &title, body).await
    }

    /// Gitea silently skips a label that does not exist, so those are created and added again.
    async fn add_labels(&self, repo: &str, number: u64, labels: &[String]) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        }
        let add = publish::label_call(repo, number, labels)?;
        let missing = absent(labels, self.call(&add).await?);
        if missing.is_empty() {
            return Ok(());
        }
        for name in missing {
            let create = compat::repo_call(repo, "/labels", format!("create the label {name}"))?;
            let create = create.post(json!({ "name": name, "color": LABEL_COLOUR }));
            self.call::<IgnoredAny>(&create).await?;
        }
        match absent(labels, self.call(&add).await?).first() {
            Some(name) => Err(add.refused(format!("the forge left out {name}"))),
            None => Ok(()),
        }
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
        access::permission(self, repo, account).await
    }

    async fn account(&self, repo: &str, login: &str) -> Result<Option<Account>> {
        access::account(self, repo, login).await
    }

    async fn signed_in_account(&self, token: &str) -> Result<Option<Account>> {
        accounts::signed_in(self, token).await
    }

    async fn commit_authors(&self, repo: &str, commit: &str) -> Result<Vec<Account>> {
        let commit = names::commit(commit)?;
        let path = format!("/git/commits/{commit}?stat=false&verification=false&files=false");
        accounts::commit_authors(self, repo, &path).await
    }

    async fn request_review(&self, repo: &str, number: u64, reviewer: &Account) -> Result<()> {
        accounts::request_review(self, repo, number, reviewer).await
    }

    async fn report(&self, repo: &str, commit: &str, status: &Status) -> Result<()> {
        publish::set_status(self, repo, commit, status).await
    }

    async fn probe(&self, repo: &str, git: Access) -> Result<Vec<MissingAccess>> {
        let advice_for = |resource| match resource {
            // Gitea 1.25 lists runs to nobody less, not even a collaborator who is an administrator.
            Resource::Runs => access::ADMIN_ADVICE,
            Resource::Labels => "give the token the scope write:issue",
            _ => "give the token the scope write:repository",
        };
        let mut missing = Vec::new();
        let mut ended = probe::check_token(self, repo, git, advice_for, &mut missing).await;
        if ended.is_ok() {
            ended = access::check(self, repo, &mut missing).await;
        }
        probe::conclude(missing, ended)
    }
}

fn prefixed(title: &str, is_draft: bool) -> String {
    let prefix = if is_draft { DRAFT_PREFIX } else { "" };
    format!("{prefix}{}", title.trim_start_matches(DRAFT_PREFIX))
}

/// A person who marks a draft as ready removes its prefix. If the prefix is still there, Gitea
/// does not know it, and an earlier process died before it could close the pull request.
fn was_never_a_draft(pull: &Pull) -> bool {
    !pull.is_draft && pull.title.starts_with(DRAFT_PREFIX) && pull.state != PullState::Merged
}

fn absent(wanted: &[String], attached: Vec<Label>) -> BTreeSet<&String> {
    let is_absent = |name: &&String| attached.iter().all(|label| label.name != **name);
    wanted.iter().filter(is_absent).collect()
}
