//! The host at one moment. Reading it records nothing, and asks no other host but a fleet's broker.
//!
//! `status --json` prints these types.

mod fleet;
mod repo;

pub use fleet::FleetStatus;
pub use repo::{Backlog, RepoStatus};

use super::VERSION;
use crate::live::Live;
use crate::watch::fetching_since;
use healhost_base::fs::Volume;
use healhost_base::text::one_line;
use healhost_base::{Error, Result, Store};
use healhost_config::Config;
use healhost_ledger::db::Trail;
use healhost_ledger::db::figures::Tally;
use healhost_ledger::{Ledger, StateDir};
use healhost_pipeline::capacity::shortage;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::collections::BTreeMap;
use std::path::Path;

const MAX_CAUSE: usize = 1000;

/// Seconds since 1970, which JSON shows in RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String")]
pub struct Time(pub i64);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// That of the program that reports.
    pub version: String,
    pub at: Time,
    /// Absent unless one runs.
    pub serve: Option<Serve>,
    /// Why one more heal would wait for memory or disk.
    pub shortage: Option<String>,
    pub disks: Vec<Disk>,
    /// Absent unless there is one.
    pub fleet: Option<FleetStatus>,
    /// With this, all that comes from the ledger is unknown.
    pub ledger_error: Option<String>,
    /// A clause on the pause of every repository.
    pub pause: Option<String>,
    pub repos: Vec<RepoStatus>,
    pub running: Vec<Running>,
    pub today: Today,
    pub spend: Spend,
    /// Those that are cooling down, or whose breaker is open.
    pub resting_fixers: Vec<String>,
    pub last_backup_at: Option<Time>,
    #[serde(skip)]
    pub(super) tally: Tally,
    #[serde(skip)]
    pub(super) poll_interval: u64,
}

/// One that has found no room to write what it knows has no version and no times.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Serve {
    pub version: Option<String>,
    pub started_at: Option<Time>,
    pub loaded_at: Option<Time>,
    pub reload_error: Option<String>,
    pub draining: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Disk {
    /// `state` or `sandbox`.
    pub volume: String,
    pub path: String,
    pub free_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Running {
    pub heal: String,
    pub repo: String,
    pub step: String,
    pub started_at: Time,
}

/// The last 24 hours.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Today {
    pub outcomes: BTreeMap<String, u32>,
    /// The unattended heals that count against `admission.heals_per_day`.
    pub attempts: u32,
    pub attempts_limit: u32,
}

/// Cost is in the currency of the model's prices.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub window_hours: u32,
    pub tokens: u64,
    pub tokens_limit: u64,
    pub cost: f64,
    pub cost_limit: Option<f64>,
}

impl Status {
    /// From any process. It makes no state directory, and ends no heal that was killed.
    pub fn of_directory(config: &Config, root: &Path) -> Result<Self> {
        if Trail::find(root)?.is_none() {
            return Ok(Self::of_host(config, root, None));
        }
        let store = Store::open(root)?;
        let live = Live::read(&store)?;
        Ok(match Ledger::open(root) {
            Ok(ledger) => Self::of(config, &StateDir { store, ledger }, live.as_ref()),
            Err(why) => Self {
                ledger_error: Some(cause(&why)),
                ..Self::of_store(config, &store, live.as_ref())
            },
        })
    }

    /// It cannot fail, since a host in trouble is the one that most needs to be seen.
    pub fn of(config: &Config, state: &StateDir, live: Option<&Live>) -> Self {
        let mut status = Self::of_store(config, &state.store, live);
        let read = (state.ledger).at_one_moment(|| status.read_ledger(config, state));
        status.ledger_error = read.err().as_ref().map(cause);
        status
    }

    fn of_store(config: &Config, store: &Store, live: Option<&Live>) -> Self {
        let shortage = shortage(config, store, config.machine());
        Self {
            // Admission cannot go on without the answer either.
            shortage: shortage.unwrap_or_else(|why| Some(cause(&why))),
            ..Self::of_host(config, store.root(), live)
        }
    }

    fn of_host(config: &Config, root: &Path, live: Option<&Live>) -> Self {
        let sandbox = Some(config.service.sandbox_root(root)).filter(|path| *path != root);
        let disks = [("state", Some(root)), ("sandbox", sandbox)].into_iter();
        Self {
            version: VERSION.to_owned(),
            at: Time(Timestamp::now().as_second()),
            serve: live.map(Serve::of),
            disks: (disks.filter_map(|(volume, path)| Disk::at(volume, path?))).collect(),
            repos: watched(config, live),
            today: Today {
                attempts_limit: config.admission.heals_per_day,
                ..Today::default()
            },
            spend: Spend {
                window_hours: config.budget.window_hours,
                tokens_limit: config.budget.host_tokens,
                cost_limit: config.budget.host_money,
                ..Spend::default()
            },
            poll_interval: config.watch.interval,
            ..Self::default()
        }
    }

    fn read_ledger(&mut self, config: &Config, state: &StateDir) -> Result<()> {
        let ledger = &state.ledger;
        let hours_ago = |hours: u32| Timestamp::now() - SignedDuration::from_hours(hours.into());
        // The empty name stands for all repositories.
        let (_, host) = ledger.current_state("")?;
        (self.pause, self.today.attempts) = (host.pause, host.heals_today);
        self.today.outcomes = ledger.outcomes_since(hours_ago(24))?;
        let (tokens, money) = ledger.spent_since(hours_ago(self.spend.window_hours))?;
        (self.spend.tokens, self.spend.cost) = (tokens, cost_of(money));
        for heal in ledger.unfinished_heals()? {
            if state.is_running(&heal.id)? {
                self.running.push(Running {
                    started_at: Time::parse(&heal.started_at).unwrap_or(self.at),
                    heal: heal.id,
                    repo: heal.repo,
                    step: heal.state,
                });
            }
        }
        for repo in &mut self.repos {
            let (repo_state, host) = ledger.current_state(&repo.name)?;
            repo.read_state(repo_state, host, &config.admission, &mut self.running);
            repo.fetching_since = fetching_since(&state.store, &repo.name)?.map(Time);
        }
        let fixers = ledger.all_fixer_health()?.into_iter();
        let resting = fixers.filter(|health| health.describe_rest().is_some());
        self.resting_fixers = resting.map(|health| health.fixer).collect();
        self.tally = ledger.tally()?;
        self.last_backup_at = self.tally.last_backup_at.as_deref().and_then(Time::parse);
        Ok(())
    }

    /// Never negative, though the clock may have been set back.
    pub fn seconds_since(&self, time: Time) -> u64 {
        self.at.0.saturating_sub(time.0).try_into().unwrap_or(0)
    }
}

/// Those that `serve` watches. Without one, those that the configuration may let it watch.
fn watched(config: &Config, live: Option<&Live>) -> Vec<RepoStatus> {
    if let Some(live) = live.filter(|live| !live.polls.is_empty()) {
        let polls = live.polls.iter();
        return (polls.map(|(name, poll)| RepoStatus::new(name, Some(poll)))).collect();
    }
    let repos = config.repos.iter();
    (repos.filter(|repo| repo.watch != Some(false) && config.forge_of(repo).is_some()))
        .map(|repo| RepoStatus::new(&repo.name, None))
        .collect()
}

pub(super) fn cost_of(millionths: u64) -> f64 {
    millionths as f64 / 1e6
}

fn cause(error: &Error) -> String {
    one_line(&error.to_string(), MAX_CAUSE)
}

impl Serve {
    fn of(live: &Live) -> Self {
        let known = |second: i64| (second != 0).then_some(Time(second));
        Self {
            version: Some(live.version.clone()).filter(|version| !version.is_empty()),
            started_at: known(live.started_at),
            loaded_at: known(live.loaded_at),
            reload_error: live.reload_error.clone(),
            draining: live.is_draining,
        }
    }
}

impl Disk {
    /// A directory that is yet to be made will be on its parent's volume.
    fn at(volume: &str, path: &Path) -> Option<Self> {
        let measured = Volume::of(path.ancestors().find(|path| path.exists())?).ok()?;
        Some(Self {
            volume: volume.to_owned(),
            path: path.display().to_string(),
            free_bytes: measured.free_bytes,
            total_bytes: measured.total_bytes,
        })
    }
}

impl Time {
    fn parse(text: &str) -> Option<Self> {
        let time: Timestamp = text.parse().ok()?;
        Some(Self(time.as_second()))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(&Timestamp::from_second(self.0).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or(de::Error::custom("not a time"))
    }
}
