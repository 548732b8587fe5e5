//! Lets a command that a person runs read a private repository as the watcher would.

use crate::flags::{Evidence, Target};
use crate::program::Program;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Result, Store};
use healhost_controller::watch::CACHE;
use healhost_forge::{Access, Forge, ForgeConfig};
use healhost_git::mirror::Source;
use healhost_pipeline::heal::{Remedy, Request};
use healhost_pipeline::options;

impl Program<'_> {
    /// The key comes first, so that it is among the secrets that a given log is cleared of.
    pub async fn request(&self, options: (&Target, &Evidence), remedy: Remedy) -> Result<Request> {
        let (source, repo) = options::source(&options.0.repo, &self.config)?;
        let source = self.with_forge_key(source).await?;
        let target = options.0;
        let has_checks = repo.is_some_and(|repo| !repo.checks.is_empty());
        if target.check.is_none() && target.jobs.is_empty() && !has_checks {
            return Err(self.ask_for_a_job(&source, &target.rev).await?);
        }
        let request_for = |options: (&_, &_), remedy| {
            options::request_from((source.clone(), repo), options, remedy, &self.config)
        };
        let mut evidence = options.1.options();
        let mut request = request_for((&target.options(), &evidence), remedy)?;
        // A given log is the first job's.
        evidence.ci_log = None;
        for job in target.jobs.iter().skip(1) {
            let mut other = target.options();
            (other.job, other.report) = (Some(job.clone()), None);
            let remedy = request.remedy.for_another_check();
            request.join(request_for((&other, &evidence), remedy)?);
        }
        Ok(request)
    }

    /// Only for a configured repository on the forge.
    pub async fn with_forge_key(&self, source: Source) -> Result<Source> {
        let mut repos = self.config.repos.iter();
        let found = repos.find_map(|repo| {
            let forge = self.config.forge_of(repo)?;
            (source.is_at(&forge.address(&repo.name))).then_some((forge, &*repo.name))
        });
        match found {
            Some(place) => self.lend_key(source, place).await,
            None => Ok(source),
        }
    }

    /// Only if `source`, which is the forge's repository `name`, has no credentials of its own and
    /// cannot be read without. So a public one never depends on the key.
    pub async fn lend_key(
        &self,
        source: Source,
        (forge, name): (&ForgeConfig, &str),
    ) -> Result<Source> {
        if source.has_credentials() {
            return Ok(source);
        }
        let lending = async {
            if source.can_be_read().await? {
                return Ok(source);
            }
            Ok(self.open_forge(forge)?.source(name, Access::Read).await?)
        };
        Interrupt::listen()?.guard(lending).await?
    }

    pub fn open_forge(&self, forge: &ForgeConfig) -> Result<Box<dyn Forge>> {
        let cache = Some(self.root.join(CACHE)).filter(|_| Store::exists(&self.root));
        healhost_forge::open(forge, cache.as_deref(), false)
    }
}
