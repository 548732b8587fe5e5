//! GitLab, hosted or self-managed, with an access token.

mod accounts;
mod ci;
mod deployments;
mod exposure;
mod jobs;
mod merge_requests;
mod notes;
mod pipelines;
mod probe;
mod project;
mod publish;
mod push_rules;
mod suggestions;
mod text;

use crate::error::Result;
use crate::forge::{Forge, LogSink};
use crate::model::{
    Access, Activity, Branch, Ci, Concern, Deployments, Drafted, MissingAccess, NewPull, Pull,
    RedHead, Repository, Status,
};
use crate::names;
use crate::people::{Account, Comment};
use crate::rest::{Api, Call, CallResult, Client, Fields, OAuth, Page, PageSize, Profile};
use crate::rules::Rule;
use async_trait::async_trait;
use healhost_domain::pull_request::Suggestion;
use healhost_git::mirror::Source;
use hyper::Request;
use hyper::header::HeaderValue;
use reqwest::Response;

pub const PROFILE: Profile = Profile {
    api_url: |config| format!("{}/api/v4", config.web()),
    validate: |config, web| match (&config.token_file, config.app_id, &config.app_key_file) {
        _ if web.host == "github.com" => {
            Err("GitLab needs its address in forge.url, such as https://gitlab.com")
        }
        (None, Some(_), Some(_)) => Err("GitLab has no Apps; set forge.token_file"),
        _ => Ok(()),
    },
    oauth: OAuth {
        authorize: "/oauth/authorize",
        token: "/oauth/token",
        scopes: &["read_user"],
    },
    has_subgroups: true,
    why_no_deployments: None,
    open: |client| {
        let token = client.secrets.read_token(&client.config)?;
        Ok(Box::new(GitLab { client, token }))
    },
};

struct GitLab {
    client: Client,
    token: String,
}

/// A GET of `path` beneath the project, whose whole name is one segment of the address.
fn project_call<'a>(repo: &'a str, path: &str, action: impl Into<String>) -> Result<Call<'a>> {
    let path = format!("/projects/{}{path}", names::encode(repo));
    Call::new(repo, path, action)
}

#[async_trait]
impl Api for GitLab {
    const PAGE_SIZE: PageSize = PageSize {
        parameter: "per_page",
        items: 100,
    };

    fn client(&self) -> &Client {
        &self.client
    }

    async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> CallResult<Response> {
        let exchange = |mut request: Request<String>| async move {
            let mut token = HeaderValue::try_from(&self.token)?;
            token.set_sensitive(true);
            request.headers_mut().insert("private-token", token);
            self.client.transport.send(request).await
        };
        self.client.send(call, etag, exchange).await
    }

    async fn page<T: Fields>(&self, call: &Call<'_>) -> CallResult<Page<T>> {
        self.fetch(call, |reply| async move {
            Ok(Page {
                items: reply.json()?,
                total: reply.header("x-total"),
                next: None,
            })
        })
        .await
    }
}

#[async_trait]
impl Forge for GitLab {
    fn secrets(&self) -> Vec<String> {
        self.client.secrets.list()
    }

    fn address(&self, repo: &str) -> String {
        self.client.config.address(repo)
    }

    fn pull_head_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/head")
    }

    fn pull_merge_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/merge")
    }

    fn workflow_directories(&self) -> &'static [&'static str] {
        &[]
    }

    async fn source(&self, repo: &str, _: Access) -> Result<Source> {
        Ok(self.client.source(names::repo(repo)?, &self.token))
    }

    async fn push_rules(&self, repo: &str, _: &str) -> Result<Vec<Rule>> {
        push_rules::read(self, repo).await
    }

    async fn repository(&self, repo: &str) -> Result<Repository> {
        project::repository(self, repo).await
    }

    async fn ci_file(&self, repo: &str) -> Result<Option<String>> {
        Ok(project::read(self, repo).await?.own_ci_file())
    }

    async fn branch_head(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        project::branch_head(self, repo, branch).await
    }

    async fn ci(&self, repo: &str, commit: &str, branch: Branch<'_>) -> Result<Ci> {
        ci::read(self, repo, names::commit(commit)?, branch).await
    }

    async fn activity(&self, repo: &str) -> Result<Option<Activity>> {
        pipelines::activity(self, repo).await.map(Some)
    }

    async fn first_parents(&self, repo: &str, commit: &str, max: usize) -> Result<Vec<String>> {
        project::first_parents(self, repo, names::commit(commit)?, max).await
    }

    async fn rerun(&self, repo: &str, jobs: &[u64]) -> Result<()> {
        jobs::retry(self, repo, jobs).await
    }

    async fn red_heads(&self, repo: &str, max_runs: usize) -> Result<Vec<RedHead>> {
        pipelines::red_heads(self, repo, max_runs).await
    }

    async fn log(&self, repo: &str, job: u64, sink: &mut LogSink<'_>) -> Result<bool> {
        jobs::log(self, repo, job, sink).await
    }

    async fn deployments(&self, repo: &str, environment: &str) -> Result<Deployments> {
        deployments::read(self, repo, environment).await
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        merge_requests::open(self, repo).await
    }

    async fn closed_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        merge_requests::ended(self, repo).await
    }

    async fn pull(&self, repo: &str, number: u64) -> Result<Pull> {
        merge_requests::read(self, repo, number).await
    }

    async fn find_pull(&self, repo: &str, head: Branch<'_>) -> Result<Option<Pull>> {
        merge_requests::find(self, repo, head).await
    }

    async fn create_draft(&self, repo: &str, new: &NewPull) -> Result<Drafted> {
        publish::create_draft(self, repo, new).await
    }

    async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<()> {
        publish::edit(self, repo, number, title, body).await
    }

    async fn add_labels(&self, repo: &str, number: u64, labels: &[String]) -> Result<()> {
        publish::add_labels(self, repo, number, labels).await
    }

    async fn comments(&self, repo: &str, number: u64) -> Result<Vec<Comment>> {
        notes::conversation(self, repo, number).await
    }

    async fn post_comment(&self, repo: &str, number: u64, body: &str) -> Result<u64> {
        notes::post(self, repo, number, body).await
    }

    async fn edit_comment(&self, repo: &str, number: u64, id: u64, body: &str) -> Result<bool> {
        notes::edit(self, repo, number, id, body).await
    }

    async fn permission(&self, repo: &str, account: &Account) -> Result<Option<Access>> {
        accounts::permission(self, repo, account).await
    }

    async fn account(&self, repo: &str, login: &str) -> Result<Option<Account>> {
        accounts::named(self, repo, login).await
    }

    async fn signed_in_account(&self, token: &str) -> Result<Option<Account>> {
        accounts::signed_in(self, token).await
    }

    async fn commit_authors(&self, repo: &str, commit: &str) -> Result<Vec<Account>> {
        accounts::commit_authors(self, repo, names::commit(commit)?).await
    }

    async fn request_review(&self, repo: &str, number: u64, reviewer: &Account) -> Result<()> {
        publish::request_review(self, repo, number, reviewer).await
    }

    async fn suggest(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        suggestions: &[Suggestion],
        note: &str,
    ) -> Result<bool> {
        suggestions::suggest(self, repo, number, head, suggestions, note).await
    }

    async fn report(&self, repo: &str, commit: &str, status: &Status) -> Result<()> {
        publish::comment(self, repo, names::commit(commit)?, status).await
    }

    async fn probe(&self, repo: &str, git: Access) -> Result<Vec<MissingAccess>> {
        probe::missing_access(self, repo, git).await
    }

    async fn review(&self, repo: &str, heal: Branch<'_>) -> Result<Option<Vec<Concern>>> {
        exposure::review(self, repo, heal).await.map(Some)
    }
}
