//! A second model, which tries to refute a verified patch. All that it can do is add a doubt.

mod question;
#[cfg(test)]
mod tests;
mod verdict;

pub use question::Failure;
pub use verdict::Opinion;

use crate::config::{Config, NamedFile, Repo};
use crate::pipeline::Remedy;
use crate::proxy::{self, Allowance, Backend, ModelConfig, Seat};
use healhost_core::handover::Fence;
use healhost_sandbox::Result;
use serde::Deserialize;
use std::path::Path;
use std::sync::Arc;

/// The `[second_opinion]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct OpinionConfig(ModelConfig);

impl OpinionConfig {
    pub(crate) fn model(&self) -> &ModelConfig {
        &self.0
    }

    pub fn validate(&self) -> std::result::Result<(), String> {
        if self.0.name.is_none() {
            return Err("second_opinion needs the `name` of a model".into());
        } else if self.0.api.is_none() && self.0.url.is_none() {
            // A guess could send the code to a provider that nobody named.
            return Err("second_opinion needs `api` or `url`, to say whose model it is".into());
        }
        self.0.validate_for(Seat::Reviewer)
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let key = NamedFile::secret("second_opinion.key_file", &mut self.0.key_file);
        let ca = NamedFile::public("second_opinion.ca_file", &mut self.0.ca_file);
        key.into_iter().chain(ca)
    }
}

pub struct Reviewer {
    backend: Arc<Backend>,
    /// The whole heal's, of which its fixers have had their part.
    allowance: Allowance,
}

impl Reviewer {
    /// Nothing, if this remedy gets no second opinion.
    pub fn new(config: &Config, repo: Option<&Repo>, remedy: &Remedy) -> Result<Option<Self>> {
        match remedy {
            Remedy::Fixers(_) | Remedy::Carried(_) => {
                Self::within(config, repo, remedy.chain().map(|chain| chain.allowance))
            }
            Remedy::Patch(_) | Remedy::Record(_) | Remedy::Replay(_) | Remedy::KeepGreen => {
                Ok(None)
            }
        }
    }

    /// With no `allowance`, that of a heal that runs no fixer.
    pub fn within(
        config: &Config,
        repo: Option<&Repo>,
        allowance: Option<Allowance>,
    ) -> Result<Option<Self>> {
        let is_wanted = repo.is_none_or(|repo| repo.second_opinion != Some(false));
        let Some(OpinionConfig(model)) = config.second_opinion.as_ref().filter(|_| is_wanted)
        else {
            return Ok(None);
        };
        let (budget, env) = (&config.budget, |name: &str| std::env::var(name).ok());
        let allowance = allowance.unwrap_or(Allowance::USUAL.or_as_set(budget));
        let backend = Backend::seated(Seat::Reviewer, model, budget, &env)?.map(Arc::new);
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

    /// The heal must be running in the ledger of `root`. Whatever goes wrong is part of the opinion.
    pub async fn review(
        &self,
        (root, heal): (&Path, &str),
        failure: &Failure<'_>,
        patch: &[u8],
        fence: &Fence<'_>,
    ) -> Opinion {
        let answer = async {
            let question = question::write(failure, patch, fence)?;
            let (backend, turn) = (self.backend.clone(), (question::ROLE, &*question));
            let reply = proxy::ask(backend, root, heal, self.allowance, turn).await?;
            verdict::read(&reply).ok_or("its reply holds no verdict that can be read".to_owned())
        };
        Opinion::new(self.backend.model(), answer.await, fence.secrets)
    }
}
