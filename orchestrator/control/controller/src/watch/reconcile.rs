//! After a restore: finds on the forge what healhost did there since the backup. It only reads.

use super::Watcher;
use super::survey::own_pull;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_domain::pull_request::change_id;
use healhost_domain::watch::{Host, LostPull, Reconciliation, RepoState};
use healhost_forge::{Pull, PullState};
use healhost_git::Git;

impl Watcher<'_> {
    /// Does nothing unless the ledger was restored since it last succeeded. It fails as a whole.
    pub(super) async fn reconcile(&self, repo: &Repo) -> Result<()> {
        let (name, (repo_state, host)) = (&repo.name, self.repo_state(repo)?);
        if repo_state.is_reconciled(&host) {
            return Ok(());
        }
        let mut found = Reconciliation {
            no_budget_until: self.no_budget_until(repo, &host),
            ..Reconciliation::default()
        };
        self.find_offers(&repo_state, &mut found).await?;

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
            if let Some(id) = self.heal_of(repo, pull).filter(is_new) {
                let mut lost = lost(id, pull);
                (lost.base, lost.change_id) = self.first_change(repo, pull).await?;
                found.pulls.push(lost);
            }
        }
        self.amend(repo, |repo_state, host| {
            repo_state.reconcile(found, host);
            Ok(())
        })
    }

    /// Looks for the branch and the pull request of each offer that had not been published.
    async fn find_offers(&self, repo_state: &RepoState, found: &mut Reconciliation) -> Result<()> {
        let live = repo_state
            .offers
            .iter()
            .filter(|offer| offer.state.is_live());
        for offer in live.filter(|offer| offer.pull.is_none()) {
            let (head_repo, branch) = (&offer.head_repo, &offer.head_branch);
            if let Some(commit) = offer.commit_id()
                && self.forge.branch_head(head_repo, branch).await?.as_deref() == Some(commit)
            {
                found.pushed.push(offer.id.clone());
            }
            if offer.follows.is_none() {
                let pull = self
                    .forge
                    .find_pull(&repo_state.repo, head_repo, branch)
                    .await?;
                found.pulls.extend(pull.map(|pull| lost(&offer.id, &pull)));
            }
        }
        Ok(())
    }

    /// The heal after which the pull request's branch is named. Anybody can name a fork's so.
    fn heal_of<'p>(&self, repo: &Repo, pull: &'p Pull) -> Option<&'p str> {
        let ours = repo.fork.as_ref().unwrap_or(&repo.name);
        let id = (pull.head_branch).strip_prefix(&self.config.publish.branch_prefix)?;
        let is_ours = pull.head_repo.as_ref()?.eq_ignore_ascii_case(ours);
        (is_ours && healhost_ledger::layout::is_heal_id(id)).then_some(id)
    }

    /// The base and the change of a pull request's first commit, so that a refusal is remembered.
    async fn first_change(&self, repo: &Repo, pull: &Pull) -> Result<(String, String)> {
        let head = format!("refs/pull/{}/head", pull.number);
        let (mirror, _in_use) = match self.mirror(repo, &head).await {
            // The repository can be read, so the forge has dropped the commits.
            Err(Error::InvalidInput(_)) if pull.state != PullState::Open => {
                return self.mirror(repo, "HEAD").await.map(|_| Default::default());
            }
            fetched => fetched?,
        };
        let git = |arguments: &[&str]| Git::at(&mirror.path).args(arguments);
        let (tip, base) = (&*mirror.commit, format!("^refs/heads/{}", pull.base_branch));
        let own = git(&["rev-list", "--first-parent", tip, &base, "--"]);
        // Once it is merged, or its base is gone, only its last commit is surely its own.
        let own = healhost_git::command::text(&own.attempt(&[]).await?.unwrap_or_default());
        let first = own.lines().last().unwrap_or(tip);
        let parent = git(&["rev-list", "--max-count=1", "--skip=1", first, "--"]);
        let diff = git(&healhost_git::command::DIFF);
        let patch = diff.args(["--no-commit-id", first]).run(&[]).await?;
        Ok((parent.line().await?, change_id(&patch)))
    }

    /// A heal whose model is refused would use up its head.
    fn no_budget_until(&self, repo: &Repo, host: &Host) -> i64 {
        let chain = self.chains[&repo.fixers[..]].as_ref();
        let has_model = chain.is_ok_and(|chain| chain.model.is_some());
        let unknown = (host.restores.iter()).filter(|one| has_model && one.spent_tokens.is_none());
        let window = i64::from(self.config.budget.window_hours) * 3600;
        let ends = unknown.map(|restore| restore.at.saturating_add(window));
        ends.max().unwrap_or_default()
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
