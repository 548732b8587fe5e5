//! A second model, which tries to refute a verified patch. All that it can do is add a doubt.

mod question;
#[cfg(test)]
mod tests;
mod verdict;

pub use question::Failure;
pub use verdict::Review;

use healhost_base::Result;
use healhost_config::{Config, Repo};
use healhost_domain::fixer_input::Fence;
use healhost_model_proxy::{Allowance, Backend, ModelRole};
use std::path::Path;
use std::sync::Arc;

pub struct Reviewer {
    backend: Arc<Backend>,
    /// The heal's budget. The reviewer can spend what the fixers have left of it.
    allowance: Allowance,
}

impl Reviewer {
    /// With no `allowance`, that of a heal that runs no fixer.
    pub fn new(
        config: &Config,
        repo: Option<&Repo>,
        allowance: Option<Allowance>,
    ) -> Result<Option<Self>> {
        let is_wanted = repo.is_none_or(|repo| repo.second_opinion != Some(false));
        let Some(table) = config.second_opinion.as_ref().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let budget = &config.budget;
        let env = |name: &str| std::env::var(name).ok();
        let allowance = allowance.unwrap_or(Allowance::USUAL.or_as_set(budget));
        let backend =
            Backend::for_role(ModelRole::Reviewer, table.model(), budget, &env)?.map(Arc::new);
        Ok(backend.map(|backend| Self { backend, allowance }))
    }

    /// A sentence for the operator, before any code leaves the host.
    pub fn disclosure(&self) -> String {
        format!(
            "a verified patch and its failure can go to {} for a second opinion, within the \
             heal's {} tokens",
            self.backend.describe(),
            self.allowance.tokens
        )
    }

    pub fn secrets(&self) -> Vec<String> {
        self.backend.secrets()
    }

    /// The heal must be running in the ledger of `root`. Whatever goes wrong is part of the review.
    pub async fn review(
        &self,
        root: &Path,
        heal: &str,
        failure: &Failure<'_>,
        patch: &[u8],
        fence: &Fence<'_>,
    ) -> Review {
        let answer = async {
            let question = question::write(failure, patch, fence)?;
            let backend = self.backend.clone();
            let turn = (question::ROLE, &*question);
            let reply =
                healhost_model_proxy::ask(backend, root, heal, self.allowance, turn).await?;
            verdict::read(&reply).ok_or("its reply holds no verdict that can be read".to_owned())
        };
        Review::new(self.backend.model(), answer.await, fence.secrets)
    }
}
