//! The watcher's decisions, with a forge in memory, a real ledger and real git, but no VM.

mod comments;
mod commits;
mod doctor;
mod fake_forge;
mod faults;
mod following;
mod incidents;
mod look_back;
mod publishing;
mod remote;
mod reruns;
mod resting;

use super::Watcher;
use super::survey::Scope;
use fake_forge::FakeForge;
use healhost_base::{Result, random_id, sha256};
use healhost_config::{Config, Origin, Repo};
use healhost_domain::Outcome;
use healhost_domain::pull_request::{PullRequestDetails, change_id};
use healhost_domain::watch::{
    Ending, Head, Incident, IncidentState, Offer, Person, Proposal, Quorum, RepoState,
};
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
use healhost_staged_heals::Stage;
use tempfile::TempDir;

const REPO: &str = "acme/app";
const HEAL: &str = "0123456789ab";
const HEAL_BRANCH: &str = "healhost/0123456789ab";
const CONFIG: &str = "
[forge]
token_file = 'unused'
[publish]
branch_prefix = 'healhost/'
[[fixer]]
name = 'fix'
run = 'true'
[[repo]]
name = 'acme/app'
fixers = ['fix']
[[repo.check]]
name = 'tests'
jobs = ['test*']
run = 'true'
";

/// A host that watches one repository. Each step uses a new watcher, as after a restart.
struct Site {
    forge: FakeForge,
    config: Config,
    state: StateDir,
    progress: Progress,
    home: TempDir,
}

impl Site {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let origin = Origin {
            text: CONFIG.into(),
            ..Origin::default()
        };
        Self {
            forge: FakeForge::new(),
            config: Config::as_written(&origin).unwrap(),
            state: StateDir::open(&home.path().join("state")).unwrap(),
            progress: Progress::default(),
            home,
        }
    }

    /// With a red default branch, and a verified patch that awaits approval.
    async fn with_offer() -> Self {
        let site = Self::new();
        site.forge.fail_ci("main", &["test"]);
        site.look().await.unwrap();
        site.heal();
        site
    }

    async fn with_approved_offer() -> Self {
        let site = Self::with_offer().await;
        site.decide(true);
        site
    }

    /// With that patch in pull request 1.
    async fn with_open_pull() -> Self {
        let site = Self::with_approved_offer().await;
        site.work().await;
        site
    }

    fn repo(&self) -> &Repo {
        &self.config.repos[0]
    }

    fn watcher(&self) -> Watcher<'_> {
        let forges = [(String::new(), Box::new(self.forge.clone()) as _)];
        Watcher::with(forges.into(), &self.config, &self.state, &self.progress).unwrap()
    }

    async fn look(&self) -> Result<()> {
        let fault = self.watcher().look_at(self.repo(), Scope::Changed).await?;
        fault.map_or(Ok(()), Err)
    }

    /// Publishes what is due, and starts no heal.
    async fn work(&self) {
        self.watcher().work(self.repo(), 0).await.unwrap();
    }

    /// Records what a successful heal of the waiting incident would.
    fn heal(&self) {
        // An approval is an event of its heal.
        let staged = self.state.ledger.stage(HEAL, (REPO, "1"), "f");
        staged.fix("fix", "").keep("fix").heal("t");
        let remote = &self.forge.remote;
        let Head { branch, commit, .. } = self.next().unwrap().head;
        let fix = remote.sh(&format!(
            "git commit-tree -m fix -p {commit} $(tree_with fixed)"
        ));
        let patch = remote.sh(&format!("git diff {commit} {fix}")) + "\n";
        std::fs::write(self.home.path().join("state/fix.patch"), &patch).unwrap();
        let proposal = Proposal {
            details: PullRequestDetails {
                heal: HEAL.into(),
                check: "tests".into(),
                base_branch: branch,
                base: commit,
                tree: remote.sh("tree_with fixed"),
                patch_sha256: sha256(patch.as_bytes()),
                ..PullRequestDetails::default()
            },
            file: "fix.patch".into(),
            change_id: change_id(patch.as_bytes()),
            head_repo: REPO.into(),
            head_branch: HEAL_BRANCH.into(),
            is_direct: false,
        };
        let ending = Ending {
            outcome: Outcome::Healed,
            reason: "it is green".into(),
            tokens: 0,
            is_resumable: false,
            is_cancelled: false,
            proposal: Some(proposal),
        };
        let rules = &self.config.admission;
        let healed = self.watcher().amend(self.repo(), |repo_state, host| {
            repo_state.admit(rules, host, HEAL).unwrap();
            repo_state.conclude(ending, rules);
            Ok(())
        });
        healed.unwrap();
    }

    /// Records a heal of the waiting incident that made no patch.
    fn end_heal(&self, outcome: Outcome) {
        let ending = Ending {
            outcome,
            reason: String::new(),
            tokens: 1,
            is_resumable: false,
            is_cancelled: false,
            proposal: None,
        };
        let (rules, id) = (&self.config.admission, random_id().unwrap());
        let ended = self.watcher().amend(self.repo(), |repo_state, host| {
            repo_state.admit(rules, host, &id).unwrap();
            repo_state.conclude(ending, rules);
            Ok(())
        });
        ended.unwrap();
    }

    /// The incident that would be healed now.
    fn next(&self) -> Option<Incident> {
        let (mut repo_state, host) = self.watcher().repo_state(self.repo()).unwrap();
        let id = repo_state.next(&self.config.admission, &host)?;
        repo_state.incident(&id).cloned()
    }

    fn decide(&self, is_approved: bool) {
        let decided = self.watcher().amend(self.repo(), |repo_state, _| {
            let who = Person::local("a maintainer");
            match is_approved {
                true => repo_state.approve(HEAL, &who, None, &Quorum::One),
                false => repo_state.decline(HEAL, &who, None),
            }
        });
        decided.unwrap();
    }

    fn repo_state(&self) -> RepoState {
        self.state.ledger.repo_state(REPO).unwrap().0
    }

    fn incident_states(&self) -> Vec<IncidentState> {
        let incidents = self.repo_state().incidents;
        incidents.iter().map(|incident| incident.state).collect()
    }

    fn offer(&self) -> Offer {
        self.repo_state().offer(HEAL).unwrap().clone()
    }
}
