//! Accounts, and their access to a repository.

use super::{repo_call, repository};
use crate::error::{ForgeError, Result};
use crate::model::Access;
use crate::names;
use crate::people::Account;
use crate::rest::{Api, Call};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The id of the user as which Gitea's and Forgejo's workflows act.
const ACTIONS_USER: i64 = -2;
/// GitHub's committer, for commits that are made on its web site.
const WEB_FLOW: &str = "web-flow";

/// GitHub gives an empty object for some commits' authors.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    id: i64,
    pub login: String,
    /// Only GitHub has it.
    r#type: Option<String>,
    /// Gitea tells this only to the site's administrators.
    prohibit_login: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Permission {
    pub permission: String,
    user: Option<User>,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    author: Option<User>,
    committer: Option<User>,
}

impl User {
    pub fn is_app(&self) -> bool {
        self.r#type.as_deref() == Some("Bot")
    }

    pub fn account(&self) -> Option<Account> {
        let login = self.login.clone();
        match (self.id, self.r#type.as_deref()) {
            // A mannequin stands in for an author on the forge that a repository was imported from.
            (_, Some("Organization" | "Mannequin")) => None,
            (ACTIONS_USER, _) => Account::checked(0, login, true),
            (1.., _) => Account::checked(self.id.unsigned_abs(), login, self.is_app()),
            _ => None,
        }
    }
}

impl Permission {
    pub fn account(&self) -> Option<Account> {
        self.user.as_ref()?.account()
    }

    /// The login may have passed to somebody else.
    pub fn is_of(&self, account: &Account) -> bool {
        let is_blocked = self.user.as_ref().is_some_and(|user| user.prohibit_login);
        !is_blocked && self.account().is_some_and(|it| it.id == account.id)
    }
}

/// What a forge's word for a level of access allows.
pub fn access(level: &str) -> Option<Access> {
    match level {
        "owner" | "admin" | "maintain" | "write" => Some(Access::Write),
        "triage" | "read" => Some(Access::Read),
        _ => None,
    }
}

/// `None` if nobody has that login. `advice` is for a key that may not ask.
pub async fn permission(
    api: &impl Api,
    repo: &str,
    login: &str,
    advice: &str,
) -> Result<Option<Permission>> {
    if !names::is_login(login) {
        return Ok(None);
    }
    let path = format!("/collaborators/{}/permission", names::encode(login));
    let call = repo_call(repo, &path, format!("read the access of {login}"))?;
    match api.get(&call).await {
        // A missing repository gets the same status as a missing user.
        Err(failed) if failed.status == Some(404) => repository(api, repo).await.map(|_| None),
        read => read.map(Some).map_err(|failed| failed.advise(advice)),
    }
}

pub async fn named(api: &impl Api, repo: &str, login: &str) -> Result<Option<Account>> {
    if !names::is_login(login) {
        return Ok(None);
    }
    let path = format!("/users/{}", names::encode(login));
    let call = Call::new(repo, path, format!("look up {login}"))?;
    match api.get::<User>(&call).await {
        // Gitea redirects a login that its owner has given up.
        Err(failed) if matches!(failed.status, Some(301 | 307 | 404)) => Ok(None),
        user => Ok(user?.account()),
    }
}

pub async fn signed_in(api: &impl Api, token: &str) -> Result<Option<Account>> {
    let user = api.client().owner_of::<User>(token).await?;
    let malformed = || ForgeError::Unavailable("the forge named a malformed account".into());
    user.map(|it| it.account().ok_or_else(malformed))
        .transpose()
}

/// `path` leads to the commit, beneath the repository.
pub async fn commit_authors(api: &impl Api, repo: &str, path: &str) -> Result<Vec<Account>> {
    let call = repo_call(repo, path, "read a commit's authors")?;
    let commit: Commit = api.get(&call).await?;
    let author = commit.author.and_then(|user| user.account());
    let committer = commit.committer.and_then(|user| user.account());
    let committer = committer.filter(|it| !it.is_bot && it.login != WEB_FLOW);
    let mut accounts: Vec<_> = author.into_iter().chain(committer).collect();
    accounts.dedup();
    Ok(accounts)
}

pub async fn request_review(
    api: &impl Api,
    repo: &str,
    number: u64,
    reviewer: &Account,
) -> Result<()> {
    let login = names::login(&reviewer.login)?;
    let path = format!("/pulls/{number}/requested_reviewers");
    let action = format!("ask {login} to review pull request {number}");
    let mut call = repo_call(repo, &path, action)?.post(json!({ "reviewers": [login] }));
    // It adds to the reviewers, and asks none of them twice.
    call.is_repeatable = true;
    api.call::<IgnoredAny>(&call).await?;
    Ok(())
}
