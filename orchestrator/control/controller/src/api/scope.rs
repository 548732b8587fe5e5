//! Finds a heal or a repository for a caller. What they may not see does not exist.

use super::Controller;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_ledger::StateDir;
use healhost_ledger::db::search::Visible;

/// A heal that the caller may see.
pub(super) struct VisibleHeal<'a> {
    pub state: StateDir,
    pub id: String,
    /// Absent unless its repository is watched.
    pub repo: Option<&'a Repo>,
}

impl<'a> Controller<'a> {
    /// Only those who see the whole host may shorten `id`, since the answer would tell of others.
    pub(super) fn visible_heal(&self, id: &str) -> Result<VisibleHeal<'a>> {
        let none = || Error::NotFound("there is no such heal".to_owned());
        let state = StateDir::open_existing(self.root)?.ok_or_else(none)?;
        let may_be_short = self.caller.sees_host() && state.ledger.audience_of(id)?.is_none();
        let id = match may_be_short.then(|| state.ledger.record(id)) {
            Some(Err(Error::InvalidInput(why))) => return Err(Error::NotFound(why)),
            Some(record) => record?.id.unwrap_or_default(),
            None => id.to_owned(),
        };
        let (address, is_for_readers) = state.ledger.audience_of(&id)?.ok_or_else(none)?;
        let repo = self.watched_at(&address);
        let is_visible = |repo: &Repo| {
            self.caller.sees_in_full(&repo.name)
                || (is_for_readers && self.caller.may_read(&repo.name))
        };
        if !self.caller.sees_host() && !repo.is_some_and(is_visible) {
            return Err(none());
        }
        Ok(VisibleHeal { state, id, repo })
    }

    /// As [`Self::visible_heal`], for a caller who wants to change something.
    pub(super) fn writable_heal(&self, id: &str) -> Result<VisibleHeal<'a>> {
        let heal = self.visible_heal(id)?;
        if !self.may_steer(heal.repo) {
            let why = "only someone who may write to the repository can do that";
            return Err(Error::Forbidden(why.to_owned()));
        }
        Ok(heal)
    }

    pub(super) fn may_steer(&self, repo: Option<&Repo>) -> bool {
        self.caller.is_operator() || repo.is_some_and(|it| self.caller.may_write(&it.name))
    }

    pub(super) fn visible_repos(&self) -> impl Iterator<Item = &'a Repo> {
        (self.config.watched()).filter(|repo| self.caller.may_read(&repo.name))
    }

    pub(super) fn visible_repo(&self, name: &str) -> Result<&'a Repo> {
        let mut repos = self.visible_repos();
        let repo = repos.find(|repo| repo.name.eq_ignore_ascii_case(name));
        repo.ok_or_else(|| Error::NotFound("there is no such repository".to_owned()))
    }

    /// Which heals of `repos` the caller may see.
    pub(super) fn visible_in(&self, repos: impl IntoIterator<Item = &'a Repo>) -> Visible {
        let mut visible = Visible::default();
        for repo in repos {
            match self.caller.sees_in_full(&repo.name) {
                true => visible.in_full.push(self.address_of(repo)),
                false => visible.as_reader.push(self.address_of(repo)),
            }
        }
        visible
    }

    /// A watched repository's address, as its heals record it.
    pub(super) fn address_of(&self, repo: &Repo) -> String {
        self.config.forges[&repo.forge].address(&repo.name)
    }

    pub(super) fn watched_at(&self, address: &str) -> Option<&'a Repo> {
        (self.config.watched()).find(|repo| self.address_of(repo).eq_ignore_ascii_case(address))
    }
}
