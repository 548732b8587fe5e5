//! A repository's state, with the host and the forge that a test pretends around it.

use healhost_domain::Outcome;
use healhost_domain::pull_request::PullRequestDetails;
use healhost_domain::watch::*;

pub const HOUR: i64 = 3600;
/// `signals.heals_per_day`
pub const PER_DAY: u32 = 3;

#[derive(Default)]
pub struct World {
    pub repo_state: RepoState,
    pub rules: Rules,
    pub host: Host,
    pub heads: Vec<Head>,
    pub is_direct: bool,
    /// How long a survey takes.
    pub lag: i64,
    heals: u32,
}

impl World {
    /// A branch gets a new head. Any but `main` heads a pull request against that.
    pub fn push(&mut self, branch: &str, commit: &str) -> Head {
        let first = self
            .repo_state
            .offers
            .iter()
            .find(|offer| offer.head_branch == branch);
        let head = Head {
            branch: branch.into(),
            commit: commit.into(),
            pull: (branch != "main").then(|| (1, "main".into())),
            follows: first.map(|offer| offer.id.clone()),
            ..Head::default()
        };
        self.heads.retain(|other| other.branch != branch);
        self.heads.push(head.clone());
        head
    }

    pub fn see(&mut self, examined: Vec<Examined>, own: Vec<OwnPull>) {
        self.repo_state.absorb(Survey {
            began_at: self.repo_state.now - self.lag,
            heads: self.heads.clone(),
            examined,
            own,
            ..Survey::default()
        });
    }

    /// An empty fingerprint is a failure with no log.
    pub fn red(&mut self, branch: &str, commit: &str, fingerprint: &str) {
        let examined = Examined {
            head: self.push(branch, commit),
            red: vec!["tests".into()],
            new: vec![Failure {
                check: "tests".into(),
                fingerprint: (!fingerprint.is_empty()).then(|| fingerprint.into()),
                ..Failure::default()
            }],
            ..Examined::default()
        };
        self.see(vec![examined], vec![]);
    }

    pub fn green(&mut self, branch: &str, commit: &str) {
        let examined = Examined {
            head: self.push(branch, commit),
            green: vec!["tests".into()],
            ..Examined::default()
        };
        self.see(vec![examined], vec![]);
    }

    /// Returns the heal's id.
    pub fn admit(&mut self) -> Option<String> {
        let id = format!("h{}", self.heals + 1);
        let incident = self.repo_state.admit(&self.rules, &self.host, &id)?;
        self.heals += 1;
        self.host.heals_today += u32::from(incident.starts.last().unwrap().is_attempt);
        Some(id)
    }

    pub fn ending(outcome: Outcome) -> Ending {
        Ending {
            outcome,
            reason: String::new(),
            tokens: 1,
            is_resumable: false,
            is_cancelled: false,
            proposal: None,
        }
    }

    pub fn fail(&mut self) -> Option<String> {
        let id = self.admit()?;
        self.repo_state
            .conclude(Self::ending(Outcome::NoFix), &self.rules);
        Some(id)
    }

    pub fn heal(&mut self, change: &str) -> Option<String> {
        self.heal_with(change, PullRequestDetails::default())
    }

    pub fn heal_with(&mut self, change: &str, details: PullRequestDetails) -> Option<String> {
        let id = self.admit()?;
        self.propose(&id, change, details);
        Some(id)
    }

    /// Ends the running heal with a patch.
    pub fn propose(&mut self, id: &str, change: &str, details: PullRequestDetails) {
        let mut ending = Self::ending(Outcome::Healed);
        ending.proposal = Some(Proposal {
            details,
            file: String::new(),
            change_id: change.into(),
            head_repo: String::new(),
            head_branch: format!("healhost/{id}"),
            is_direct: self.is_direct,
        });
        (self.repo_state).settle_companions(Outcome::Healed, |it| {
            (it.failure.check != "not run").then_some(it.failure.check != "stubborn")
        });
        self.repo_state.conclude(ending, &self.rules);
    }

    /// Takes an approved offer to the forge, as the commit `c<id>`, unless something hinders it.
    pub fn publish(&mut self, id: &str) {
        let offer = self.repo_state.offer(id).unwrap().clone();
        if self
            .repo_state
            .hindrance(&offer, &self.rules, &self.host)
            .is_none()
        {
            self.repo_state
                .commit_to(id, (format!("c{id}"), String::new()))
                .unwrap();
            self.repo_state.advance(id, OfferState::Pushed, "").unwrap();
            let last = offer
                .follows
                .map_or(OfferState::Open, |_| OfferState::Added);
            self.repo_state.advance(id, last, "").unwrap();
        }
    }

    pub fn decide(&mut self, id: &str, is_approved: bool) -> Result<(), String> {
        let root = Person::local("root");
        match is_approved {
            true => self.repo_state.approve(id, &root, None, &Quorum::One),
            false => self.repo_state.decline(id, &root, None),
        }
    }

    pub fn open(&mut self, change: &str) -> Option<String> {
        let id = self.heal(change)?;
        self.decide(&id, true).unwrap();
        self.publish(&id);
        Some(id)
    }

    pub fn meet(&mut self, id: &str, head: &str, fate: Fate) {
        let (offer, head) = (id.into(), head.into());
        self.see(vec![], vec![OwnPull { offer, head, fate }]);
    }

    pub fn state(&self, id: &str) -> OfferState {
        self.repo_state.offer(id).unwrap().state
    }

    /// Nothing is admitted, and the newest incident's reason holds `words`.
    #[track_caller]
    pub fn assert_waits(&mut self, words: &str) {
        assert_eq!(self.admit(), None);
        let reason = &self.repo_state.incidents.last().unwrap().reason;
        assert!(reason.contains(words), "{reason}");
    }
}
