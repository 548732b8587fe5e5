//! Unattended healing: from a red head on the forge to a draft pull request.
//!
//! The rules are in [`healhost_domain::watch`]. Here the forge is read before a docket changes, and
//! written to only after the docket says so, so that any step can be cut short and taken again.

mod collect;
mod commit;
mod doctor;
mod escalation;
mod heal;
mod intake;
mod logs;
mod plan;
mod publish;
mod pull_request;
mod reconcile;
mod report;
mod reverts;
mod serve;
mod survey;
mod sweep;
mod tick;
mod triage_report;
mod vet;

pub use serve::WorkerPool;
pub use tick::Passed;

use crate::inbox::Inbox;
use crate::notify::{Notice, Notifier};
use healhost_base::interrupt::Interrupt;
use healhost_base::text::one_line;
use healhost_base::{Error, LockedDir, Result, sha256};
use healhost_config::{Config, Repo};
use healhost_domain::watch::{Event, Host, RepoState};
use healhost_forge::{Access, Forge};
use healhost_git::mirror::Mirror;
use healhost_ledger::StateDir;
use healhost_ledger::layout::MIRRORS;
use healhost_pipeline::fixer::Chain;
use healhost_pipeline::heal::skip_reasons;
use healhost_pipeline::progress::Progress;
use healhost_sandbox::{Driver, Sandbox};
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use tokio::sync::Mutex;
use tracing::Instrument;

/// Replies of the forge, kept for conditional requests.
pub const CACHE: &str = "forge";

pub struct Watcher<'a> {
    config: &'a Config,
    state: &'a StateDir,
    progress: &'a Progress,
    forge: Forge,
    notifier: Option<Notifier>,
    /// The fixers that each list of names stands for. Making one loads the host's trust store.
    chains: BTreeMap<&'a [String], std::result::Result<Chain, String>>,
    /// Held while a heal runs, which answers a signal itself.
    healing: Mutex<()>,
    /// What this process has recorded, until it is taken.
    events: RefCell<Vec<Event>>,
    inbox: OnceCell<Inbox>,
}

impl<'a> Watcher<'a> {
    pub fn new(config: &'a Config, state: &'a StateDir, progress: &'a Progress) -> Result<Self> {
        let forge = open_forge(config, Some(&state.store.directory(CACHE)?), true)?;
        Self::with(forge, config, state, progress)
    }

    /// One that only reads the cache in the state directory `root`.
    pub fn reading(
        root: &Path,
        config: &'a Config,
        state: &'a StateDir,
        progress: &'a Progress,
    ) -> Result<Self> {
        let forge = open_forge(config, Some(&root.join(CACHE)), false)?;
        Self::with(forge, config, state, progress)
    }

    fn with(
        forge: Forge,
        config: &'a Config,
        state: &'a StateDir,
        progress: &'a Progress,
    ) -> Result<Self> {
        let mut chains = BTreeMap::new();
        for repo in &config.repos {
            let make = || {
                healhost_pipeline::options::unattended_chain(repo, config)
                    .map_err(|why| why.to_string())
            };
            chains.entry(&repo.fixers[..]).or_insert_with(make);
        }
        Ok(Self {
            chains,
            config,
            state,
            progress,
            forge,
            notifier: Notifier::new(&config.notify)?,
            healing: Mutex::default(),
            events: RefCell::default(),
            inbox: OnceCell::new(),
        })
    }

    /// Runs `work` until a signal comes, and any heal in it has recorded that.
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
            self.conclude(repo, "its worker was killed")?;
            loop {
                self.publish_due(repo).await?;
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

    /// The allowlist.
    pub fn watched(&self) -> impl Iterator<Item = &'a Repo> {
        (self.config.repos.iter()).filter(|repo| self.why_unwatched(repo).is_none())
    }

    pub fn watched_named(&self, name: &str) -> Result<&'a Repo> {
        let repo = self
            .watched()
            .find(|repo| repo.name.eq_ignore_ascii_case(name));
        repo.ok_or_else(|| {
            Error::InvalidInput(format!("{name} is not among the watched repositories"))
        })
    }

    fn why_unwatched(&self, repo: &Repo) -> Option<&'static str> {
        let is_elsewhere = || self.config.forge.iter().any(|forge| !repo.is_on(forge));
        let elsewhere = || is_elsewhere().then_some("its `url` is not the forge's");
        repo.why_never_watched().or_else(elsewhere)
    }

    /// Finds now what would otherwise use up a head's only attempt.
    pub fn require_readiness(&self) -> Result<()> {
        require_no_fallback(&healhost_pipeline::sandbox::driver(
            self.config,
            &self.state.store,
        )?)?;
        self.require_fixers().and_then(|()| self.require_counsel())
    }

    fn require_fixers(&self) -> Result<()> {
        if self.watched().next().is_none() {
            let advice = "a [[repo]] needs a name like OWNER/NAME, and a check with `jobs`";
            return Err(Error::InvalidInput(format!(
                "no repository is watched; {advice}"
            )));
        }
        let broken = |repo: &Repo| self.chains[&repo.fixers[..]].as_ref().err().cloned();
        (self.watched().find_map(broken)).map_or(Ok(()), |why| Err(Error::InvalidInput(why)))
    }

    fn sandbox(&self) -> Result<Sandbox> {
        let (config, store) = (self.config, &self.state.store);
        let sandbox = healhost_pipeline::sandbox::sandbox(
            config,
            store,
            config.sandbox.vmm,
            config.machine(),
        )?;
        require_no_fallback(sandbox.driver()).and(Ok(sandbox))
    }

    /// Brings the docket up to date with the forge.
    async fn look_at(&self, repo: &Repo) -> Result<()> {
        self.reconcile(repo).await?;
        let due = self.due_reports(repo);
        let survey = self.survey(repo, None).await?;
        let heads = survey.heads.clone();
        self.amend_recalling(repo, &survey.recall(), |repo_state, _| {
            repo_state.absorb(survey);
            Ok(())
        })?;
        // No trouble with reports holds up the healing of what the forge shows.
        if let Err(fault) = async { self.weigh(repo, due?, &heads).await }.await {
            self.complain(&repo.name, &fault);
        }
        match heads.first() {
            Some(head) => self.find_reverts(repo, &head.commit).await,
            None => Ok(()),
        }
    }

    fn inbox(&self) -> Result<&Inbox> {
        if let Some(inbox) = self.inbox.get() {
            return Ok(inbox);
        }
        let opened = Inbox::open(self.state.store.root())?;
        Ok(self.inbox.get_or_init(|| opened))
    }

    /// A host to which nothing was ever reported has none.
    fn inbox_if_any(&self) -> Result<Option<&Inbox>> {
        (Inbox::exists(self.state.store.root()).then(|| self.inbox())).transpose()
    }

    /// `subject` is a repository's name, or else what the fault was met in.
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

    /// The right to heal and publish for a repository, which ends with its holder.
    fn lease(&self, repo: &Repo) -> Result<Option<LockedDir>> {
        let lease = self.state.store.try_claim(&lease_name(repo))?;
        if lease.is_none() {
            tracing::info!("{}: another process holds its lease", repo.name);
        }
        Ok(lease)
    }

    /// The repository's mirror at `revision`, and a lock that keeps `gc` from it.
    async fn mirror(&self, repo: &Repo, revision: &str) -> Result<(Mirror, File)> {
        let (store, source) = (
            &self.state.store,
            self.forge.source(&repo.name, Access::Read).await?,
        );
        let in_use = store.use_cache(MIRRORS)?;
        let mirror = Mirror::fetch(&store.directory(MIRRORS)?, &source, revision).await?;
        Ok((mirror, in_use))
    }

    fn repo_state(&self, repo: &Repo) -> Result<(RepoState, Host)> {
        let (repo_state, host) = self.state.ledger.repo_state(&repo.name)?;
        Ok((repo_state, self.with_fixers(repo, &host)?))
    }

    /// A heal that no fixer may work on would use up its head, and a place among the day's.
    fn with_fixers(&self, repo: &Repo, host: &Host) -> Result<Host> {
        let excuse = |off_default| match &self.chains[&repo.fixers[..]] {
            Ok(chain) => skip_reasons(chain, off_default, &self.state.ledger),
            Err(why) => Ok(Some(why.clone())),
        };
        Ok(Host {
            no_fixer: [excuse(None)?, excuse(Some("its head"))?],
            ..host.clone()
        })
    }

    fn amend<T>(
        &self,
        repo: &Repo,
        change: impl FnOnce(&mut RepoState, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        self.amend_recalling(repo, &Default::default(), change)
    }

    fn amend_recalling<T>(
        &self,
        repo: &Repo,
        recall: &healhost_domain::watch::Recall,
        change: impl FnOnce(&mut RepoState, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let ledger = &self.state.ledger;
        let (answer, events) = ledger.amend_recalling(&repo.name, recall, |repo_state, host| {
            let host = self
                .with_fixers(repo, host)
                .map_err(|why| why.to_string())?;
            let answer = change(repo_state, &host)?;
            if self.notifier.is_none() {
                repo_state.poll.notices.clear();
            }
            Ok((answer, repo_state.events.clone()))
        })?;
        for event in &events {
            let of_heal = event.heal.as_ref().map(|id| format!("heal {id}: "));
            let line = format!(
                "{}: {}{}",
                repo.name,
                of_heal.unwrap_or_default(),
                event.detail
            );
            let (repo, heal) = (Some(&*repo.name), event.heal.as_deref());
            tracing::info!(repo, heal, "{}", one_line(&line, 1000));
        }
        if events.iter().any(|event| event.kind == "offer") {
            tracing::info!("audit head {}", self.state.ledger.head()?);
        }
        self.events.borrow_mut().extend(events);
        Ok(answer)
    }

    /// A notice stays until it has been sent, so a crash may send it twice.
    async fn send_notices(&self, repo: &Repo) -> Result<()> {
        let Some(notifier) = &self.notifier else {
            return Ok(());
        };
        for kept in self.repo_state(repo)?.0.poll.notices {
            let notice = Notice {
                event: kept.event.clone(),
                repo: repo.name.clone(),
                heal: kept.heal.clone(),
                reason: kept.reason.clone(),
            };
            if let Err(why) = notifier.send(&notice).await {
                let line = one_line(&format!("notice: {why}"), 1000);
                tracing::warn!(repo = repo.name, "{line}");
                break;
            }
            self.amend(repo, |repo_state, _| {
                repo_state.poll.notices.retain(|other| *other != kept);
                Ok(())
            })?;
        }
        Ok(())
    }
}

fn lease_name(repo: &Repo) -> String {
    format!(
        "repo-{}",
        &sha256(repo.name.to_lowercase().as_bytes())[..32]
    )
}

fn require_no_fallback(driver: &Driver) -> Result<()> {
    driver.fallback.as_ref().map_or(Ok(()), |why| {
        Err(Error::InvalidInput(format!(
            "cannot use Firecracker, since {why}; nothing unattended falls back to QEMU, which \
             is not a production boundary, unless the configuration has `sandbox.vmm = \"qemu\"`"
        )))
    })
}

fn open_forge(config: &Config, cache: Option<&Path>, may_write: bool) -> Result<Forge> {
    let none = || Error::InvalidInput("the configuration has no [forge] table".to_owned());
    Forge::new(config.forge.as_ref().ok_or_else(none)?, cache, may_write)
}
