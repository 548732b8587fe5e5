//! After a restore: finds on the forge what healhost did there since the backup. It only reads.

use super::mirror;
use super::records::Records;
use super::survey::own_pull;
use healhost_base::{Error, Result, Store};
use healhost_config::{Config, Repo};
use healhost_domain::pull_request::change_id;
use healhost_domain::watch::{Host, LostPull, Reconciliation, RepoState};
use healhost_forge::{Branch, Forge, Pull, PullState};
use healhost_git::Git;
use healhost_ledger::layout::is_heal_id;

/// Does nothing unless the ledger was restored since this last succeeded. It fails as a whole.
pub(super) async fn after_restore(
    forge: &dyn Forge,
    config: &Config,
    records: &Records<'_>,
    repo: &Repo,
) -> Result<()> {
    let (repo_state, host) = records.read(repo)?;
    if repo_state.is_reconciled(&host) {
        return Ok(());
    }
    let search = Search {
        forge,
        store: &records.state.store,
        branch_prefix: &config.publish.branch_prefix,
        repo,
    };
    let mut found = search.run(&repo_state).await?;
    if records.chain(repo).is_ok_and(|chain| chain.model.is_some()) {
        found.no_budget_until = no_budget_until(config, &host);
    }
    records.amend(repo, |repo_state, host| {
        repo_state.reconcile(found, host);
        Ok(())
    })
}

/// After a restore with unknown spending, the model is refused for a whole budget window. Heals
/// wait for its end, since each would use up its head's attempt.
fn no_budget_until(config: &Config, host: &Host) -> i64 {
    let unknown = (host.restores.iter()).filter(|restore| restore.spent_tokens.is_none());
    let window = i64::from(config.budget.window_hours) * 3600;
    let ends = unknown.map(|restore| restore.at.saturating_add(window));
    ends.max().unwrap_or_default()
}

/// Looks for healhost's branches and pull requests that a repository's state does not have.
pub(super) struct Search<'a> {
    pub forge: &'a dyn Forge,
    pub store: &'a Store,
    pub branch_prefix: &'a str,
    pub repo: &'a Repo,
}

impl Search<'_> {
    pub async fn run(&self, repo_state: &RepoState) -> Result<Reconciliation> {
        let name = &self.repo.name;
        let mut found = Reconciliation::default();
        self.find_offers(repo_state, &mut found).await?;

        let default = self.forge.repository(name).await?.default_branch;
        (found.heads).extend(self.forge.branch_head(name, &default).await?);
        // In this order, one that is closed meanwhile is in both lists, and not in neither.
        let mut pulls = self.forge.open_pulls(name).await?;
        (found.heads).extend(pulls.iter().map(|pull| pull.head.clone()));
        pulls.extend(self.forge.closed_pulls(name).await?);
        for pull in &pulls {
            let is_new = |id: &&str| {
                repo_state.offer(id).is_none()
                    && found.pulls.iter().all(|lost| lost.own.offer != *id)
            };
            if let Some(id) = self.heal_of(pull).filter(is_new) {
                let mut lost = lost(id, pull);
                (lost.base, lost.change_id) = self.first_change(pull).await?;
                found.pulls.push(lost);
            }
        }
        Ok(found)
    }

    /// Looks for the branch and the pull request of each offer that had not been published.
    async fn find_offers(&self, repo_state: &RepoState, found: &mut Reconciliation) -> Result<()> {
        let live = repo_state
            .offers
            .iter()
            .filter(|offer| offer.state.is_live());
        for offer in live.filter(|offer| offer.pull.is_none()) {
            let head = Branch::new(&offer.head_repo, &offer.head_branch);
            if let Some(commit) = offer.commit_id()
                && self
                    .forge
                    .branch_head(head.repo, head.name)
                    .await?
                    .as_deref()
                    == Some(commit)
            {
                found.pushed.push(offer.id.clone());
            }
            if offer.follows.is_none() {
                let pull = self.forge.find_pull(&repo_state.repo, head).await?;
                found.pulls.extend(pull.map(|pull| lost(&offer.id, &pull)));
            }
        }
        Ok(())
    }

    /// The heal after which the pull request's branch is named. The branch must be in
    /// healhost's own repository, because anybody can give a fork's branch such a name.
    fn heal_of<'p>(&self, pull: &'p Pull) -> Option<&'p str> {
        let ours = self.repo.fork.as_ref().unwrap_or(&self.repo.name);
        let id = pull.head_branch.strip_prefix(self.branch_prefix)?;
        let is_ours = pull.head_repo.as_ref()?.eq_ignore_ascii_case(ours);
        (is_ours && is_heal_id(id)).then_some(id)
    }

    /// The base and the change of a pull request's first commit, so that a refusal is remembered.
    async fn first_change(&self, pull: &Pull) -> Result<(String, String)> {
        let head = self.forge.pull_head_ref(pull.number);
        let fetch = |revision| mirror::fetch(self.forge, self.store, self.repo, revision);
        let (mirror, _in_use) = match fetch(&head).await {
            // If the repository itself can be fetched, the forge has dropped these commits.
            Err(Error::InvalidInput(_)) if pull.state != PullState::Open => {
                return fetch("HEAD").await.map(|_| Default::default());
            }
            fetched => fetched?,
        };
        let git = |arguments: &[&str]| Git::at(&mirror.path).args(arguments);
        let tip = &*mirror.commit;
        let base = format!("^refs/heads/{}", pull.base_branch);
        let own = git(&["rev-list", "--first-parent", tip, &base, "--"]);
        // Once it is merged, or its base is gone, only its last commit is surely its own.
        let own = healhost_git::command::text(&own.attempt(&[]).await?.unwrap_or_default());
        let first = own.lines().last().unwrap_or(tip);
        let parent = git(&["rev-list", "--max-count=1", "--skip=1", first, "--"]);
        let diff = git(&healhost_git::command::DIFF);
        let patch = diff.args(["--no-commit-id", first]).run(&[]).await?;
        Ok((parent.line().await?, change_id(&patch)))
    }
}

fn lost(offer: &str, pull: &Pull) -> LostPull {
    LostPull {
        own: own_pull(offer, pull),
        number: pull.number,
        url: pull.url.clone(),
        head_repo: pull.head_repo.clone().unwrap_or_default(),
        head_branch: pull.head_branch.clone(),
        base_branch: pull.base_branch.clone(),
        base: String::new(),
        change_id: String::new(),
    }
}
