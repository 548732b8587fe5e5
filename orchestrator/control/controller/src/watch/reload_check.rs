//! What a new configuration must pass before it replaces one that works.

use super::Watcher;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_config::load_policy;
use healhost_context::Queries;
use healhost_forge::{ForgeConfig, ForgeError};
use healhost_gateway::Rules;
use healhost_pipeline::options::images_of;
use healhost_pipeline::review::Reviewer;
use healhost_sandbox::Sandbox;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;

/// How many repositories the forge must refuse before the key is taken to be at fault.
const REFUSALS_TO_BLAME_KEY: usize = 3;

impl Watcher<'_> {
    /// Tries now what a heal would only try once it had been admitted.
    pub async fn vet(&self) -> Result<()> {
        self.require_fixers()?;
        self.require_queries_and_reviewer()?;
        let config = self.config;
        let checks = self.watched().flat_map(|repo| &repo.checks);
        for policy in checks.filter_map(|check| check.policy.as_deref()) {
            load_policy(policy)?;
        }
        Rules::new(&config.gateway, &[])?;
        match self.vms().await {
            // A stolen key must be replaceable while the sandbox or the broker is down.
            Err(Error::Internal(_)) => {}
            vms => self.require_images(&vms?.sandbox).await?,
        }
        if let Some(key) = &config.publish.signing_key_file {
            require_signing_key(key).await?;
        }
        for (name, forge) in &config.forges {
            self.require_forge_key(name, forge).await?;
        }
        (crate::doctor::refusal_of_model_key(config).await)
            .map_or(Ok(()), |why| Err(Error::InvalidInput(why)))
    }

    /// Checks the context queries' credentials and the reviewer's key. No heal starts without them.
    pub(super) fn require_queries_and_reviewer(&self) -> Result<()> {
        for repo in self.watched() {
            Queries::new(&self.config.context, Some(&repo.name))?;
        }
        // They all have the same reviewer, if any.
        let reviewed = self
            .watched()
            .find(|repo| repo.second_opinion != Some(false));
        reviewed.map_or(Ok(None), |repo| {
            Reviewer::new(self.config, Some(repo), None)
        })?;
        Ok(())
    }

    /// Provides the images that the next start will ask for.
    async fn require_images(&self, sandbox: &Sandbox) -> Result<()> {
        // Finding a repository's images is slow, and most repositories share their fixers and checks.
        let mut seen = BTreeSet::new();
        let repos = self.config.repos.iter();
        for repo in repos.filter(|repo| repo.why_never_watched().is_none()) {
            let checks = repo.checks.iter().map(|check| (&check.image, &check.run));
            if seen.insert((&repo.fixers, checks.collect::<Vec<_>>())) {
                for image in images_of(repo, self.config) {
                    sandbox.provide_image(&image, &|_| {}).await?;
                }
            }
        }
        Ok(())
    }

    /// Fails if the forge refuses the key. A forge that is down passes.
    async fn require_forge_key(&self, name: &str, config: &ForgeConfig) -> Result<()> {
        // With no cache, so that the old key's replies cannot make the new one look valid.
        let forge = healhost_forge::open(config, None, false)?;
        let mut refusal = Ok(());
        let repos = self.watched().filter(|repo| repo.forge == name);
        for repo in repos.take(REFUSALS_TO_BLAME_KEY) {
            match forge.repository(&repo.name).await {
                Err(ForgeError::Refused(why)) => refusal = Err(Error::InvalidInput(why)),
                _ => return Ok(()),
            }
        }
        refusal
    }
}

async fn require_signing_key(key: &Path) -> Result<()> {
    let mut read = tokio::process::Command::new("ssh-keygen");
    read.args(["-y", "-P", "", "-f"])
        .arg(key)
        .stdin(Stdio::null());
    let output = read.output().await.context("run ssh-keygen")?;
    if output.status.success() {
        return Ok(());
    }
    let why = one_line(&String::from_utf8_lossy(&output.stderr), 300);
    Err(Error::InvalidInput(format!(
        "cannot use publish.signing_key_file: {why}"
    )))
}
