//! Each repository's state in the ledger: reads and changes it, and logs every change.

use healhost_base::Result;
use healhost_base::logging::ALWAYS;
use healhost_base::text::one_line;
use healhost_config::{Config, NotifyConfig, Repo};
use healhost_domain::watch::{Event, Host, Recall, RepoState};
use healhost_ledger::StateDir;
use healhost_pipeline::fixer::Chain;
use healhost_pipeline::heal::skip_reasons;
use healhost_pipeline::options::unattended_chain;
use std::cell::RefCell;
use std::collections::BTreeMap;

pub(super) struct Records<'a> {
    pub state: &'a StateDir,
    /// By a repository's `fixers`. Each is made once, since that loads the host's trust store.
    chains: BTreeMap<&'a [String], std::result::Result<Chain, String>>,
    notify: &'a NotifyConfig,
    /// What this process has recorded, until it is taken.
    events: RefCell<Vec<Event>>,
}

impl<'a> Records<'a> {
    pub fn new(config: &'a Config, state: &'a StateDir) -> Self {
        let mut chains = BTreeMap::new();
        for repo in &config.repos {
            let make = || unattended_chain(repo, config).map_err(|why| why.to_string());
            chains.entry(&repo.fixers[..]).or_insert_with(make);
        }
        Self {
            state,
            chains,
            notify: &config.notify,
            events: RefCell::default(),
        }
    }

    /// The repository's fixers, or why they cannot be used.
    pub fn chain(&self, repo: &Repo) -> std::result::Result<&Chain, String> {
        self.chains[&repo.fixers[..]].as_ref().map_err(Clone::clone)
    }

    pub fn read(&self, repo: &Repo) -> Result<(RepoState, Host)> {
        let (repo_state, host) = self.state.ledger.repo_state(&repo.name)?;
        Ok((repo_state, self.with_fixers(repo, &host)?))
    }

    /// Applies `change` in one transaction. If it fails, nothing is stored.
    pub fn amend<T>(
        &self,
        repo: &Repo,
        change: impl FnOnce(&mut RepoState, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        self.amend_recalling(repo, &Recall::default(), change)
    }

    /// As [`Records::amend`], where `change` also sees the past offers that `recall` asks for.
    pub fn amend_recalling<T>(
        &self,
        repo: &Repo,
        recall: &Recall,
        change: impl FnOnce(&mut RepoState, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let ledger = &self.state.ledger;
        let (answer, events) = ledger.amend_recalling(&repo.name, recall, |repo_state, host| {
            let host = self.with_fixers(repo, host);
            let answer = change(repo_state, &host.map_err(|why| why.to_string())?)?;
            if repo
                .notify
                .as_ref()
                .unwrap_or(self.notify)
                .url_file
                .is_none()
            {
                repo_state.poll.notices.clear();
            }
            Ok((answer, repo_state.events.clone()))
        })?;
        for event in &events {
            let heal = event.heal.as_deref();
            let prefix = heal.map(|id| format!("heal {id}: ")).unwrap_or_default();
            let line = format!("{}: {prefix}{}", repo.name, event.detail);
            tracing::info!(repo = repo.name, heal, "{}", one_line(&line, 1000));
        }
        if events.iter().any(|event| event.kind == "offer") {
            tracing::info!(target: ALWAYS, "audit head {}", self.state.ledger.head()?);
        }
        self.events.borrow_mut().extend(events);
        Ok(answer)
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.events.take()
    }

    /// Adds why no fixer may run, if that is so. Admission then waits, since a heal without a
    /// fixer would use up its head's attempt and one of the day's heals.
    fn with_fixers(&self, repo: &Repo, host: &Host) -> Result<Host> {
        let why_none = |chain: std::result::Result<&Chain, String>| -> Result<_> {
            let on = |off_default| match &chain {
                Ok(chain) => skip_reasons(chain, off_default, &self.state.ledger),
                Err(why) => Ok(Some(why.clone())),
            };
            Ok([on(None)?, on(Some("its head"))?])
        };
        let readers = self
            .chain(repo)
            .map(|chain| chain.clone().for_another_patch());
        Ok(Host {
            no_fixer: why_none(self.chain(repo))?,
            no_reading_fixer: why_none(readers.as_ref().map_err(Clone::clone))?,
            ..host.clone()
        })
    }
}
