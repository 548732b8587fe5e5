//! Accounts, and their access to a project.

use super::{GitLab, project, project_call};
use crate::error::{ForgeError, Result};
use crate::model::Access;
use crate::names;
use crate::people::Account;
use crate::rest::{Api, Call};
use serde::{Deserialize, Serialize};

const REPORTER: u32 = 20;
pub const DEVELOPER: u32 = 30;
/// A search by address also finds names that are like it. An exact match comes first.
const MAX_CANDIDATES: usize = 5;
const ADVICE: &str = "give the token the scope api, and its account the role Reporter or higher";

#[derive(Serialize, Deserialize)]
pub struct User {
    #[serde(default)]
    pub id: u64,
    pub username: String,
    state: Option<String>,
    /// Only a user's own page has it.
    bot: Option<bool>,
    public_email: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    access_level: u32,
    /// A date. The membership ends when that day begins.
    expires_at: Option<String>,
    /// `awaiting`, until an owner approves the seat.
    membership_state: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    author_email: Option<String>,
    committer_email: Option<String>,
}

impl User {
    /// GitLab names the accounts of tokens, and by default those of services, in fixed ways.
    pub fn is_bot(&self) -> bool {
        self.bot == Some(true)
            || self.username.starts_with("service_account_")
            || names::bot(&self.username).is_some()
    }

    pub fn account(&self) -> Option<Account> {
        Account::checked(self.id, self.username.clone(), self.is_bot()).filter(|it| it.id > 0)
    }
}

impl Member {
    fn is_current(&self) -> bool {
        let today = jiff::Timestamp::now().strftime("%F").to_string();
        let has_ended = |end: &str| end.get(..today.len()).unwrap_or_default() <= &*today;
        !self.expires_at.as_deref().is_some_and(has_ended)
            && matches!(self.membership_state.as_deref(), None | Some("active"))
    }
}

async fn by_id(api: &GitLab, repo: &str, id: u64) -> Result<Option<User>> {
    let call = Call::new(repo, format!("/users/{id}"), format!("look up user {id}"))?;
    match api.get(&call).await {
        Err(failed) if failed.status == Some(404) => Ok(None),
        user => Ok(Some(user?)),
    }
}

/// `filter` is empty, or starts with `&`.
async fn by_login(api: &GitLab, repo: &str, login: &str, filter: &str) -> Result<Option<User>> {
    if !names::is_login(login) {
        return Ok(None);
    }
    let path = format!("/users?username={}{filter}", names::encode(login));
    let call = Call::new(repo, path, format!("look up {login}"))?;
    let listed = api.get::<Vec<User>>(&call).await;
    let mut listed = listed.map_err(|failed| failed.advise(ADVICE))?.into_iter();
    Ok(listed.find(|user| user.username.eq_ignore_ascii_case(login)))
}

fn bot_key(id: u64) -> String {
    format!("user {id} is a bot")
}

/// What [`is_marked_bot`] found before. An account never changes its kind.
pub fn recall_is_bot(api: &GitLab, id: u64) -> Option<bool> {
    api.client.recall(&bot_key(id))
}

/// A service account may have any name, and lists do not mark it.
pub async fn is_marked_bot(api: &GitLab, repo: &str, id: u64) -> Result<bool> {
    let Some(user) = by_id(api, repo, id).await? else {
        return Ok(false);
    };
    let is_bot = user.bot == Some(true);
    api.client.remember(&bot_key(id), &is_bot);
    Ok(is_bot)
}

pub async fn named(api: &GitLab, repo: &str, login: &str) -> Result<Option<Account>> {
    let Some(listed) = by_login(api, repo, login, "").await? else {
        return Ok(None);
    };
    let user = by_id(api, repo, listed.id).await?;
    Ok(user.and_then(|user| user.account()))
}

pub async fn signed_in(api: &GitLab, token: &str) -> Result<Option<Account>> {
    let user = api.client.owner_of::<User>(token).await?;
    let malformed = || ForgeError::Unavailable("the forge named a malformed account".into());
    user.map(|it| it.account().ok_or_else(malformed))
        .transpose()
}

pub async fn permission(api: &GitLab, repo: &str, account: &Account) -> Result<Option<Access>> {
    let project = project::read(api, repo).await?;
    let is_them = |user: User| user.id == account.id && user.state.as_deref() == Some("active");
    let user = by_login(api, repo, &account.login, "").await?;
    let code = project.repository_access_level.as_deref();
    if !user.is_some_and(is_them) || code == Some("disabled") {
        return Ok(None);
    }
    let path = format!("/members/all/{}", account.id);
    let call = project_call(repo, &path, format!("read the role of {}", account.login))?;
    let member = match api.get::<Member>(&call).await {
        Err(failed) if failed.status == Some(404) => None,
        member => Some(member.map_err(|failed| failed.advise(ADVICE))?),
    };
    let level = member.filter(Member::is_current).map(|it| it.access_level);
    let may_read = match (level, code, project.visibility.as_deref()) {
        (Some(DEVELOPER..), ..) => return Ok(Some(Access::Write)),
        (Some(REPORTER..), ..) | (_, Some("enabled"), Some("public")) => true,
        // Only administrators are told who is external, but anybody may filter by it.
        (_, Some("enabled"), Some("internal")) => {
            let internal = by_login(api, repo, &account.login, "&exclude_external=true").await?;
            internal.is_some_and(is_them)
        }
        _ => false,
    };
    Ok(may_read.then_some(Access::Read))
}

/// GitLab's REST API gives a commit's addresses, and not its accounts.
pub async fn commit_authors(api: &GitLab, repo: &str, commit: &str) -> Result<Vec<Account>> {
    let path = format!("/repository/commits/{commit}?stats=false");
    let call = project_call(repo, &path, "read a commit's authors")?;
    let commit: Commit = api.get(&call).await?;
    let mut accounts = Vec::new();
    if let Some(address) = &commit.author_email {
        accounts.extend(by_address(api, repo, address).await?);
    }
    if let Some(address) = &commit.committer_email
        && commit.committer_email != commit.author_email
    {
        let committer = by_address(api, repo, address).await?;
        accounts.extend(committer.filter(|it| !it.is_bot));
    }
    accounts.dedup();
    Ok(accounts)
}

/// Finds the owner of a public address, or of one like `ID-LOGIN@users.noreply.HOST`.
async fn by_address(api: &GitLab, repo: &str, address: &str) -> Result<Option<Account>> {
    let private = address.split_once("@users.noreply.");
    if let Some(id) = private.and_then(|(name, _)| name.split_once('-')?.0.parse().ok()) {
        return Ok(by_id(api, repo, id).await?.and_then(|user| user.account()));
    } else if !address.contains('@') || address.len() > 255 {
        return Ok(None);
    }
    let path = format!("/users?search={}", names::encode(address));
    let call = Call::new(repo, path, "look up a commit's author")?;
    for listed in api.list::<User>(&call, MAX_CANDIDATES).await? {
        if let Some(user) = by_id(api, repo, listed.id).await?
            && (user.public_email.as_deref()).is_some_and(|it| it.eq_ignore_ascii_case(address))
        {
            return Ok(user.account());
        }
    }
    Ok(None)
}
