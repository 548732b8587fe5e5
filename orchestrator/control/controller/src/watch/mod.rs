//! Unattended healing: from a red head on the forge to a draft pull request.
//!
//! The rules are in [`healhost_domain::watch`]. Here the forge is read before the ledger changes,
//! and written to only after the ledger says so. Any step can therefore be interrupted and repeated.
//!
//! ```text
//! tick, serve, poll, pool           decide when each repository is looked at and worked on
//! survey, examine, look_back, logs  read the forge's heads, and what CI says of them
//! reconcile, reverts                find what became of healhost's pull requests
//! intake, escalation, sweep         turn reported failures into incidents
//! heal, proposal                    run a heal, and make its patch an offer
//! warm                              make baselines ahead, while the host is idle
//! publish, rerun, triage_report     write to the forge
//! announce, own_comment, commands   talk with a repository's people, in comments
//! records                           the ledger's state of each repository
//! ```

mod announce;
mod collect;
mod commands;
mod commit;
mod doctor;
mod escalation;
mod examine;
mod heal;
mod intake;
mod job_list;
mod jobs;
mod logs;
mod look_back;
mod mirror;
mod own_comment;
mod past_failures;
mod plan;
mod poll;
mod pool;
mod proposal;
mod publish;
mod reconcile;
mod records;
mod reload_check;
mod report;
mod rerun;
mod reverts;
mod serve;
mod survey;
mod sweep;
#[cfg(test)]
mod tests;
mod tick;
mod triage_report;
mod warm;

pub use job_list::{ListedJob, RepoJobs};
pub use jobs::{MAX_LOOK_BACK, check_name};
pub(crate) use mirror::fetching_since;
pub use pool::SubprocessPool;
pub use serve::Inputs;
pub use tick::TickResult;
pub use warm::Warming;

use crate::inbox::Inbox;
use crate::notify::{Notice, Notifier};
use healhost_base::interrupt::Interrupt;
use healhost_base::text::one_line;
use healhost_base::{Error, LockedDir, Result, sha256};
use healhost_config::{Config, Repo};
use healhost_domain::watch::{Host, RepoState, Survey};
use healhost_forge::Forge;
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
use healhost_pipeline::sandbox::{Vms, require_no_fallback};
use publish::Publisher;
use records::Records;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;
use survey::{Scope, Surveyor};
use tokio::sync::Mutex;
use tracing::Instrument;

/// The directory, within the state directory, of the forge's cached replies.
pub const CACHE: &str = "forge";

/// By their names in the configuration.
type Forges = BTreeMap<String, Box<dyn Forge>>;

pub struct Watcher<'a> {
    config: &'a Config,
    state: &'a StateDir,
    progress: &'a Progress,
    forges: Forges,
    records: Records<'a>,
    notifier: Option<Notifier>,
    /// Locked while a heal runs. A heal handles signals itself, so [`Watcher::guard`] waits for it.
    healing: Mutex<()>,
    inbox: OnceCell<Inbox>,
}

impl<'a> Watcher<'a> {
    pub fn new(config: &'a Config, state: &'a StateDir, progress: &'a Progress) -> Result<Self> {
        let forges = open_forges(config, Some(&state.store.directory(CACHE)?), true)?;
        Self::with(forges, config, state, progress)
    }

    /// A watcher that reads the forge's cache in the state directory `root`, and never writes it.
    pub fn reading(
        root: &Path,
        config: &'a Config,
        state: &'a StateDir,
        progress: &'a Progress,
    ) -> Result<Self> {
        let forges = open_forges(config, Some(&root.join(CACHE)), false)?;
        Self::with(forges, config, state, progress)
    }

    fn with(
        forges: Forges,
        config: &'a Config,
        state: &'a StateDir,
        progress: &'a Progress,
    ) -> Result<Self> {
        let notifier = Notifier::new(&config.notify)?;
        Ok(Self {
            config,
            state,
            progress,
            forges,
            records: Records::new(config, state),
            notifier,
            healing: Mutex::default(),
            inbox: OnceCell::new(),
        })
    }

    /// Runs `work`, and stops it at a signal once any running heal has recorded the interruption.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut interrupt = Interrupt::listen()?;
        let signalled = async {
            let interrupted = interrupt.guard(std::future::pending()).await;
            let _idle = self.healing.lock().await;
            interrupted
        };
        tokio::select! {
            biased;
            interrupted = signalled => interrupted,
            finished = work => finished,
        }
    }

    /// Publishes what is approved, and makes at most `heals` heals. Returns how many it made.
    pub async fn work(&self, repo: &Repo, heals: usize) -> Result<usize> {
        let Some(_lease) = self.lease(repo)? else {
            return Ok(0);
        };
        let mut made = 0;
        let work = async {
            self.reconcile(repo).await?;
            self.conclude(repo, "its subprocess was killed")?;
            loop {
                self.publish_due(repo).await?;
                self.announce(repo).await;
                self.send_notices(repo).await?;
                if made == heals || !self.heal_next(repo).await? {
                    return Ok(());
                }
                made += 1;
            }
        };
        let worked: Result<()> = work
            .instrument(tracing::error_span!("work", repo = repo.name))
            .await;
        self.send_notices(repo).await.and(worked).map(|()| made)
    }

    /// The configured repositories that are healed unattended.
    pub fn watched(&self) -> impl Iterator<Item = &'a Repo> {
        self.config.watched()
    }

    pub fn watched_named(&self, name: &str) -> Result<&'a Repo> {
        let repo = self
            .watched()
            .find(|repo| repo.name.eq_ignore_ascii_case(name));
        repo.ok_or_else(|| {
            Error::InvalidInput(format!("{name} is not among the watched repositories"))
        })
    }

    /// The forge of a watched repository.
    fn forge(&self, repo: &Repo) -> &dyn Forge {
        &*self.forges[&repo.forge]
    }

    /// The repository's page on its forge.
    fn page_of(&self, repo: &Repo) -> String {
        let address = self.forge(repo).address(&repo.name);
        address.trim_end_matches(".git").to_owned()
    }

    /// The tokens and keys of every forge.
    fn secrets(&self) -> Vec<String> {
        self.forges.values().flat_map(|it| it.secrets()).collect()
    }

    /// Fails early on a problem that would otherwise fail a heal, and use up its head's attempt.
    pub fn require_readiness(&self) -> Result<()> {
        let driver = healhost_pipeline::sandbox::driver(self.config, &self.state.store)?;
        if !healhost_fleet::is_set_up(self.state.store.root()) {
            require_no_fallback(driver.fallback.as_deref())?;
        }
        self.require_fixers()?;
        self.require_queries_and_reviewer()
    }

    fn require_fixers(&self) -> Result<()> {
        if self.watched().next().is_none() {
            let advice = "a [[repo]] needs a name like OWNER/NAME, and a check with `jobs`";
            return Err(Error::InvalidInput(format!(
                "no repository is watched; {advice}"
            )));
        }
        for own in self.watched().filter_map(|repo| repo.notify.as_ref()) {
            Notifier::new(own)?;
        }
        let broken = |repo: &Repo| self.records.chain(repo).err();
        (self.watched().find_map(broken)).map_or(Ok(()), |why| Err(Error::InvalidInput(why)))
    }

    async fn vms(&self) -> Result<Vms> {
        let vms = Vms::open(self.config, &self.state.store, self.config.sandbox.vmm).await?;
        require_no_fallback(vms.fallback()).and(Ok(vms))
    }

    async fn survey(&self, repo: &Repo, scope: Scope<'_>) -> Result<Survey> {
        let (repo_state, _) = self.repo_state(repo)?;
        let surveyor = Surveyor::new(self.forge(repo), self.config, repo, &repo_state, scope);
        surveyor.survey().await
    }

    async fn reconcile(&self, repo: &Repo) -> Result<()> {
        reconcile::after_restore(self.forge(repo), self.config, &self.records, repo).await
    }

    fn publisher<'p>(&'p self, repo: &'p Repo) -> Publisher<'p> {
        Publisher {
            forge: self.forge(repo),
            config: self.config,
            records: &self.records,
            repo,
        }
    }

    fn inbox(&self) -> Result<&Inbox> {
        if let Some(inbox) = self.inbox.get() {
            return Ok(inbox);
        }
        let opened = Inbox::open(self.state.store.root())?;
        Ok(self.inbox.get_or_init(|| opened))
    }

    /// Opens the inbox without creating it. It exists once something has been reported.
    fn inbox_if_any(&self) -> Result<Option<&Inbox>> {
        (Inbox::exists(self.state.store.root()).then(|| self.inbox())).transpose()
    }

    /// Logs an error. `subject` is a repository's name, or else the activity that failed.
    fn complain(&self, subject: &str, error: &Error) {
        let line = one_line(&format!("{subject}: {error}"), 1000);
        let repo = subject.contains('/').then_some(subject);
        tracing::error!(repo, "{line}");
    }

    fn has_work(&self, repo: &Repo) -> Result<bool> {
        self.amend(repo, |repo_state, host| {
            Ok(repo_state.has_work(&self.config.admission, host)
                || !repo_state.poll.notices.is_empty())
        })
    }

    /// The exclusive right to heal and publish for a repository. It ends if its process dies.
    fn lease(&self, repo: &Repo) -> Result<Option<LockedDir>> {
        let lease = self
            .state
            .store
            .try_claim(&claim_name("repo", &repo.name))?;
        if lease.is_none() {
            tracing::info!("{}: another process holds its lease", repo.name);
        }
        Ok(lease)
    }

    fn repo_state(&self, repo: &Repo) -> Result<(RepoState, Host)> {
        self.records.read(repo)
    }

    fn amend<T>(
        &self,
        repo: &Repo,
        change: impl FnOnce(&mut RepoState, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        self.records.amend(repo, change)
    }

    /// A notice stays until it has been sent, so a crash may send it twice.
    async fn send_notices(&self, repo: &Repo) -> Result<()> {
        let notices = self.repo_state(repo)?.0.poll.notices;
        let own = repo.notify.as_ref().filter(|_| !notices.is_empty());
        let own = own.map(Notifier::new).transpose()?;
        let Some(notifier) = own.as_ref().unwrap_or(&self.notifier) else {
            return Ok(());
        };
        let console = &self.config.console;
        for pending in notices {
            let heal_url = pending.heal.as_ref().and_then(|id| console.heal_url(id));
            let on_forge = || format!("{}/{}", self.config.forges[&repo.forge].web(), repo.name);
            let notice = Notice {
                url: (heal_url.or(console.repo_url(&repo.name))).unwrap_or_else(on_forge),
                event: pending.event.clone(),
                repo: repo.name.clone(),
                heal: pending.heal.clone(),
                reason: pending.reason.clone(),
            };
            if let Err(why) = notifier.send(&notice).await {
                let line = one_line(&format!("notice: {why}"), 1000);
                tracing::warn!(repo = repo.name, "{line}");
                break;
            }
            self.amend(repo, |repo_state, _| {
                repo_state.poll.notices.retain(|other| *other != pending);
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The name of a repository's claim of some `kind`. Its lease is the kind `repo`.
fn claim_name(kind: &str, repo: &str) -> String {
    format!("{kind}-{}", &sha256(repo.to_lowercase().as_bytes())[..32])
}

fn open_forges(config: &Config, cache: Option<&Path>, may_write: bool) -> Result<Forges> {
    if config.forges.is_empty() {
        let why = "the configuration has no [forge] table";
        return Err(Error::InvalidInput(why.to_owned()));
    }
    let open = |(name, forge): (&String, _)| {
        Ok((name.clone(), healhost_forge::open(forge, cache, may_write)?))
    };
    config.forges.iter().map(open).collect()
}
