//! Finds what the token lacks. What it may do is its scopes and its account's role together.

use super::accounts::DEVELOPER;
use super::{GitLab, project, project_call};
use crate::compat::probe::conclude;
use crate::error::{ForgeError, Result};
use crate::model::{Access, MissingAccess};
use crate::rest::{Api, Call};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Token {
    user_id: u64,
    scopes: Vec<String>,
    /// A fine-grained token has permissions in place of scopes.
    granular: Option<bool>,
    /// A date. The token ends when that day begins, in UTC.
    expires_at: Option<String>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u32,
}

impl Token {
    /// This describes a project's or a group's token too.
    pub async fn read(api: &GitLab, repo: &str) -> Result<Self> {
        let path = "/personal_access_tokens/self".into();
        let call = Call::new(repo, path, "read the token's scopes")?;
        Ok(api.call(&call).await?)
    }

    pub fn expiry(&self) -> Option<jiff::Timestamp> {
        let day = self.expires_at.as_deref()?.get(..10)?;
        format!("{day}T00:00:00Z").parse().ok()
    }

    /// Whether its account is a Developer or more, also by way of a group.
    pub async fn is_developer(&self, api: &GitLab, repo: &str) -> Result<bool> {
        let path = format!("/members/all/{}", self.user_id);
        let call = project_call(repo, &path, "read the account's role")?;
        match api.call::<Member>(&call).await {
            Err(failed) if failed.status == Some(404) => Ok(false),
            member => Ok(member?.access_level >= DEVELOPER),
        }
    }
}

pub async fn missing_access(api: &GitLab, repo: &str, git: Access) -> Result<Vec<MissingAccess>> {
    let mut missing = Vec::new();
    let ended = check(api, repo, git, &mut missing).await;
    conclude(missing, ended)
}

async fn check(
    api: &GitLab,
    repo: &str,
    git: Access,
    missing: &mut Vec<MissingAccess>,
) -> Result<()> {
    let token = Token::read(api, repo).await?;
    if token.granular != Some(true) && !token.scopes.iter().any(|scope| scope == "api") {
        missing.push(MissingAccess::new(
            "the token cannot open merge requests",
            "make one with the scope api",
        ));
    }
    let project = project::read(api, repo).await?;
    if project.archived == Some(true) {
        let advice = "unarchive it, or stop watching it";
        missing.push(MissingAccess::new(format!("{repo} is archived"), advice));
    }
    if git == Access::Write && !token.is_developer(api, repo).await? {
        missing.push(MissingAccess::new(
            format!("the token's account cannot push to {repo}"),
            "give it the role Developer, or publish through a fork",
        ));
    }
    let pipelines = project.has_ci().then_some("/pipelines");
    for path in ["/repository/commits", "/merge_requests"]
        .into_iter()
        .chain(pipelines)
    {
        let call = project_call(repo, &format!("{path}?per_page=1"), format!("read {path}"))?;
        let advice = "switch that feature on, and give the account the role Reporter or higher";
        match api.call::<IgnoredAny>(&call).await.map_err(Into::into) {
            Err(ForgeError::Refused(why)) => missing.push(MissingAccess::new(why, advice)),
            other => drop(other?),
        }
    }
    Ok(())
}
