//! Opening and editing a draft pull request. An ordinary one is never left open in its place.

use super::api::Call;
use super::pulls::qualified;
use super::{Forge, ForgeError, Pull, PullState, Result, names};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// To Gitea, a draft is a pull request whose title starts with this.
const WIP: &str = "WIP: ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewPull {
    pub head_repo: String,
    pub head_branch: String,
    pub base_branch: String,
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Drafted {
    Opened(Pull),
    /// The branch already had this one, which may be closed, merged or ready for review by now.
    Existing(Pull),
    DraftsUnavailable(String),
}

impl Forge {
    /// A branch gets one pull request, however often this is called and wherever it was cut short.
    pub async fn create_draft(&self, repo: &str, new: &NewPull) -> Result<Drafted> {
        let call = Call::post(
            repo,
            "/pulls",
            "open a draft pull request",
            self.request(repo, new)?,
        )?;
        let find = || self.find_pull(repo, &new.head_repo, &new.head_branch);
        if let Some(pull) = find().await? {
            return self.existing(repo, pull).await;
        }
        let problem = match self.change(&call).await {
            Ok(raw) => return self.opened(repo, self.required(&call, raw)?).await,
            Err(problem) => problem,
        };
        match (problem.status, &problem.error) {
            (Some(422), ForgeError::Refused(why))
                if why.contains("Draft pull requests are not supported") =>
            {
                Ok(Drafted::DraftsUnavailable(why.clone()))
            }
            // Another process was quicker, or else the request is wrong.
            (Some(409 | 422), _) => {
                self.existing(repo, find().await?.ok_or(problem.error)?)
                    .await
            }
            // Only the answer may have been lost.
            (_, ForgeError::Unavailable(_)) => {
                self.opened(repo, find().await?.ok_or(problem.error)?).await
            }
            _ => Err(problem.error),
        }
    }

    fn request(&self, repo: &str, new: &NewPull) -> Result<Value> {
        let head = qualified(&new.head_repo, &new.head_branch)?;
        let is_fork = !new.head_repo.eq_ignore_ascii_case(repo);
        let mut request = json!({
            "head": if is_fork { &head } else { &new.head_branch },
            "base": names::branch(&new.base_branch)?,
            "title": self.title(&new.title, true),
            "body": new.body,
        });
        if !self.is_gitea() {
            request["draft"] = true.into();
            if is_fork {
                // The owner alone is ambiguous if it owns both repositories.
                request["head_repo"] = new.head_repo.as_str().into();
                // The default is refused unless the fork belongs to the user who asks.
                request["maintainer_can_modify"] = false.into();
            }
        }
        Ok(request)
    }

    fn title(&self, title: &str, is_draft: bool) -> String {
        match (self.is_gitea(), title.trim_start_matches(WIP)) {
            (true, bare) if is_draft => format!("{WIP}{bare}"),
            (true, bare) => bare.to_owned(),
            (false, _) => title.to_owned(),
        }
    }

    async fn existing(&self, repo: &str, pull: Pull) -> Result<Drafted> {
        // A person who makes a draft ready removes the prefix, so this one never was a draft.
        match self.is_gitea() && !pull.is_draft && pull.title.starts_with(WIP) {
            true if pull.state != PullState::Merged => self.withdraw(repo, &pull).await,
            _ => Ok(Drafted::Existing(pull)),
        }
    }

    async fn opened(&self, repo: &str, pull: Pull) -> Result<Drafted> {
        match pull.is_draft {
            true => Ok(Drafted::Opened(pull)),
            false => self.withdraw(repo, &pull).await,
        }
    }

    async fn withdraw(&self, repo: &str, pull: &Pull) -> Result<Drafted> {
        if pull.state == PullState::Open {
            let change = json!({ "state": "closed" });
            self.amend(repo, pull.number, "close", change).await?;
        }
        let advice = match self.is_gitea() {
            true => "; add WIP: to Gitea's WORK_IN_PROGRESS_PREFIXES",
            false => "",
        };
        Ok(Drafted::DraftsUnavailable(format!(
            "the forge did not make {} a draft, so it was closed{advice}",
            pull.url
        )))
    }

    /// A draft stays a draft, and one that is ready stays ready.
    pub async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<()> {
        let is_wip = self.is_gitea() && self.pull(repo, number).await?.is_draft;
        let change = json!({ "title": self.title(title, is_wip), "body": body });
        self.amend(repo, number, "edit", change).await
    }

    async fn amend(&self, repo: &str, number: u64, verb: &str, change: Value) -> Result<()> {
        let action = format!("{verb} pull request {number}");
        let mut call = Call::patch(repo, &format!("/pulls/{number}"), action, change)?;
        // It sets values, so twice is the same as once.
        call.is_repeatable = true;
        self.change::<IgnoredAny>(&call).await?;
        Ok(())
    }
}
