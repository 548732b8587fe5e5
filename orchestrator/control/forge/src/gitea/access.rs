//! What an account may do with a repository's code.
//!
//! Gitea's own answer counts a team by its level as a whole, and not by its access to code. In
//! Gitea 1.25 that level is `none` for any team short of administrators, and elsewhere a team for
//! issues alone may have `write`. So the members of such teams are looked up.

use super::Gitea;
use crate::compat::accounts::{self, access};
use crate::compat::{repo_call, repository};
use crate::error::{ForgeError, Result};
use crate::model::{Access, MissingAccess};
use crate::names;
use crate::people::Account;
use crate::rest::{Api, Call, CallResult};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub const ADMIN_ADVICE: &str =
    "put the token's account in a team with administrator access to the repository";
const TEAM_ADVICE: &str = "give the token the scope read:organization, and add its account to \
                           each team that has the repository, or to the organisation's owners";

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    permission: String,
    units_map: Option<BTreeMap<String, String>>,
}

impl Team {
    fn code(&self) -> Option<Access> {
        access(self.units_map.as_ref()?.get("repo.code")?)
    }

    /// What Gitea's answer has for its members.
    fn counted(&self) -> Option<Access> {
        access(&self.permission)
    }

    /// Lists its members, or with `/LOGIN` finds one.
    fn members_call<'a>(&self, repo: &'a str, rest: &str) -> Result<Call<'a>> {
        let name = healhost_base::text::one_line(&self.name, 100);
        let path = format!("/teams/{}/members{rest}", self.id);
        Call::new(repo, path, format!("see who is in the team {name}"))
    }

    async fn has(&self, api: &Gitea, repo: &str, login: &str) -> Result<bool> {
        exists(api, &self.members_call(repo, &format!("/{login}"))?).await
    }
}

fn is_administrator(level: &str) -> bool {
    matches!(level, "admin" | "owner")
}

/// The repository's teams, but for those of administrators.
async fn teams(api: &Gitea, repo: &str) -> CallResult<Vec<Team>> {
    let call = repo_call(repo, "/teams", "list the teams")?;
    let mut teams: Vec<Team> = match api.call::<Option<_>>(&call).await {
        // A person owns the repository.
        Err(failed) if failed.status == Some(405) => Vec::new(),
        listed => listed?.unwrap_or_default(),
    };
    teams.retain(|team| !is_administrator(&team.permission));
    Ok(teams)
}

async fn exists(api: &Gitea, call: &Call<'_>) -> Result<bool> {
    match api.send(call, None).await {
        Ok(response) if response.status().is_success() => Ok(true),
        Ok(_) => Err(call.refused(format!("the forge will not say; {TEAM_ADVICE}"))),
        Err(failed) if failed.status == Some(404) => Ok(false),
        Err(failed) => Err(failed.advise(TEAM_ADVICE)),
    }
}

pub async fn permission(api: &Gitea, repo: &str, account: &Account) -> Result<Option<Access>> {
    let answer = accounts::permission(api, repo, &account.login, ADMIN_ADVICE).await?;
    let Some(answer) = answer.filter(|answer| answer.is_of(account)) else {
        return Ok(None);
    };
    let said = access(&answer.permission);
    if is_administrator(&answer.permission) {
        return Ok(said);
    }
    let mut teams = teams(api, repo).await?;
    let may_overstate = |team: &Team| team.counted() == said && team.code() < said;
    if !teams.iter().any(|it| it.code() > said || may_overstate(it)) {
        return Ok(said);
    }
    let login = names::encode(&account.login);
    let (owner, _) = repo.split_once('/').unwrap_or_default();
    let path = format!("/orgs/{owner}/members/{login}");
    if !exists(
        api,
        &Call::new(repo, path, "see who is in the organisation")?,
    )
    .await?
    {
        return Ok(said);
    }
    let mut known = said;
    for team in &teams {
        if may_overstate(team) && team.has(api, repo, &login).await? {
            known = outside_teams(api, repo, &login).await?;
            break;
        }
    }
    teams.retain(|team| team.code() > known);
    teams.sort_by_key(|team| Reverse(team.code()));
    // A team whose members are hidden matters only if no other gives as much.
    for alike in teams.chunk_by(|a, b| a.code() == b.code()) {
        let mut failure = None;
        for team in alike {
            match team.has(api, repo, &login).await {
                Ok(true) => return Ok(team.code()),
                Ok(false) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)?;
    }
    Ok(known)
}

/// The least that a member of the organisation has without a team. Gitea does not tell a
/// collaborator's own level.
async fn outside_teams(api: &Gitea, repo: &str, login: &str) -> Result<Option<Access>> {
    let path = format!("/collaborators/{login}");
    let call = repo_call(repo, &path, "see who collaborates")?;
    let may_read = !repository(api, repo).await?.is_private || exists(api, &call).await?;
    Ok(may_read.then_some(Access::Read))
}

/// A private profile is hidden from the key, but named in the answer about its access.
pub async fn account(api: &Gitea, repo: &str, login: &str) -> Result<Option<Account>> {
    if let Some(account) = accounts::named(api, repo, login).await? {
        return Ok(Some(account));
    }
    let answer = accounts::permission(api, repo, login, ADMIN_ADVICE).await?;
    Ok(answer.and_then(|answer| answer.account()))
}

/// For `doctor`: finds what the token lacks to tell its own comments, and who may approve.
pub async fn check(api: &Gitea, repo: &str, missing: &mut Vec<MissingAccess>) -> Result<()> {
    let own = Call::new(repo, "/user".into(), "read the token's account")?;
    let mut reads = vec![(own, "give the token the scope read:user")];
    let teams = match teams(api, repo).await {
        // The other probes have said what it lacks to read the repository.
        Err(failed) if matches!(failed.status, Some(403 | 404)) => Vec::new(),
        teams => teams?,
    };
    for team in teams.iter().filter(|team| team.code() != team.counted()) {
        reads.push((team.members_call(repo, "?limit=1")?, TEAM_ADVICE));
    }
    for (call, advice) in reads {
        match api.call::<IgnoredAny>(&call).await.map_err(Into::into) {
            Err(ForgeError::Refused(why)) => missing.push(MissingAccess::new(why, advice)),
            other => drop(other?),
        }
    }
    Ok(())
}
