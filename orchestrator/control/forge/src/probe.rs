//! Which access is lacking, found without changing anything.

use super::api::Call;
use super::keys::Keys;
use super::{Access, Forge, ForgeError, Result, names};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// Gitea 1.25 lists runs to nobody less, not even to a collaborator who is an administrator.
const ADMIN: &str = "put the token's account in a team with administrator access to the repository";

#[derive(Serialize, Deserialize)]
struct Rights {
    permissions: Option<Permissions>,
}

#[derive(Serialize, Deserialize)]
struct Permissions {
    push: bool,
}

impl Forge {
    /// What is lacking to heal the repository and push to it, each with how to mend it.
    pub async fn probe(&self, repo: &str) -> Result<Vec<String>> {
        self.probe_for(repo, Access::Write).await
    }

    /// With [`Access::Read`], for a repository whose heals are pushed to a fork.
    pub async fn probe_for(&self, repo: &str, git: Access) -> Result<Vec<String>> {
        let mut lacks = Vec::new();
        match self.examine(repo, git, &mut lacks).await {
            Err(ForgeError::Refused(why)) => lacks.push(format!(
                "{why}; check the repository's name, and that the forge's key is valid and reaches it"
            )),
            other => other?,
        }
        Ok(lacks)
    }

    async fn examine(&self, repo: &str, git: Access, lacks: &mut Vec<String>) -> Result<()> {
        if let Keys::App(app) = &self.keys {
            let installation = self.find_installation(app, repo).await?;
            let contents = if git == Access::Write {
                "write"
            } else {
                "read"
            };
            let has_checks = installation.grants("checks", "write");
            let needs = [
                ("actions", "Actions", "read"),
                ("contents", "Contents", contents),
                ("pull_requests", "Pull requests", "write"),
                (
                    "statuses",
                    "Commit statuses",
                    if has_checks { "read" } else { "write" },
                ),
            ];
            for (name, shown, level) in needs {
                if !installation.grants(name, level) {
                    lacks.push(format!(
                        "the App lacks \"{shown}: {level}\" on {repo}; add it in the App's \
                         settings, and accept it for the installation"
                    ));
                }
            }
        }
        let repository = self.repository(repo).await?;
        if repository.is_archived {
            lacks.push(format!(
                "{repo} is archived; unarchive it, or stop watching it"
            ));
        }
        match self.keys {
            Keys::Token(_) => {
                self.examine_token(repo, &repository.default_branch, git, lacks)
                    .await
            }
            Keys::App(_) => Ok(()),
        }
    }

    /// No forge tells a token's own right to write, only that of its account.
    async fn examine_token(
        &self,
        repo: &str,
        branch: &str,
        git: Access,
        lacks: &mut Vec<String>,
    ) -> Result<()> {
        let call = Call::get(repo, "", "read the account's rights")?;
        let answer = self.send(&call, None).await?;
        let rights: Rights = self.parse(&call, answer).await?;
        if git == Access::Write && rights.permissions.is_some_and(|rights| !rights.push) {
            lacks.push(format!(
                "the token's account cannot push to {repo}; give it write access, or publish \
                 through a fork"
            ));
        }
        let one = if self.is_gitea() {
            "limit=1"
        } else {
            "per_page=1"
        };
        let branch = names::encode(branch);
        let reads = [
            (format!("/branches/{branch}"), "Contents", "repository"),
            (format!("/pulls?{one}"), "Pull requests", "repository"),
            (format!("/actions/runs?{one}"), "Actions", "repository"),
            (
                format!("/commits/{branch}/status?{one}"),
                "Commit statuses",
                "repository",
            ),
            (format!("/labels?{one}"), "Pull requests", "issue"),
        ];
        for (path, permission, scope) in reads {
            let advice = match self.is_gitea() {
                true if permission == "Actions" => ADMIN.to_owned(),
                true => format!("give the token the scope write:{scope}"),
                false => format!("give the token the permission \"{permission}\""),
            };
            let what = path.split('?').next().unwrap_or_default();
            let call = Call::get(repo, &path, format!("read {what}"))?;
            let outcome = match self.send(&call, None).await {
                Ok(answer) => self.parse::<IgnoredAny>(&call, answer).await.map(drop),
                // Actions may be switched off, and a repository may be empty.
                Err(problem) if problem.status == Some(404) && !path.starts_with("/pulls") => {
                    Ok(())
                }
                Err(problem) => Err(problem.error),
            };
            match outcome {
                Err(ForgeError::Refused(why)) => lacks.push(format!("{why}; {advice}")),
                other => other?,
            }
        }
        Ok(())
    }
}
