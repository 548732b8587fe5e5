//! The history of each heal that has ended: what was tried, at what cost, and what became of it.

pub(super) mod attempts;

use super::payload::{self, Payload};
use super::{Ledger, REPLAY, rows, text_of};
use healhost_base::{Context, Result};
use healhost_domain::Outcome;
use healhost_domain::memory::{Attempt, Fate};
use healhost_domain::watch::{OfferState, RepoState};
use jiff::Timestamp;
use rusqlite::Row;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

#[derive(Debug, Clone)]
pub struct HealHistory {
    /// That of the last heal, if it took several.
    pub id: String,
    pub repo: String,
    pub base: String,
    pub command: String,
    pub fingerprint: Option<String>,
    pub started_at: String,
    pub outcome: Outcome,
    pub reason: String,
    /// That of its verified patch.
    pub tree: Option<String>,
    /// Its last patch that was kept, relative to the state directory.
    pub patch: Option<String>,
    pub attempts: Vec<(Attempt, Spend)>,
    /// Which of them last passed the gate. An unverified patch may be offered after others failed.
    furthest: Option<usize>,
    /// All of it, with what no fixer spent.
    pub spend: Spend,
    /// Absent unless it was offered.
    pub fate: Option<Fate>,
    pub merge_commit: Option<String>,
    /// CI has passed on its branch since.
    pub was_green: bool,
    pub is_regression: bool,
    /// It only measured another heal's patch again: a replay, or a move to a newer base.
    pub is_repeat: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: u64,
    /// In millionths of the currency of the model's prices.
    pub money: u64,
}

impl Spend {
    fn in_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            tokens: row.get("tokens").map(i64::unsigned_abs)?,
            money: row.get("money").map(i64::unsigned_abs)?,
        })
    }
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.money = self.money.saturating_add(more.money);
    }
}

/// The kind of event that marks a heal which only makes a warm baseline.
pub const WARMING: &str = "warming";

const ENDED: &str = "SELECT id, repo, base, command, fingerprint, started_at, outcome, reason, \
                     tree, patch FROM heals WHERE outcome IS NOT NULL";

impl Ledger {
    /// Oldest first. Those that only made a warm baseline are left out.
    pub fn histories(
        &self,
        since: Option<Timestamp>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<HealHistory>> {
        self.at_one_moment(|| {
            let query = format!(
                "{ENDED} AND started_at >= ? AND NOT EXISTS \
                 (SELECT 1 FROM events WHERE heal = heals.id AND kind = '{WARMING}') ORDER BY rowid"
            );
            let mut histories =
                self.select(&query, [since.map(text_of).unwrap_or_default()], history_in)?;
            histories.retain(|history| is_wanted(&history.repo));
            self.trace(histories, &self.repo_states()?)
        })
    }

    /// Absent until its failure has been named.
    pub fn class_of(&self, heal: &str) -> Result<Option<String>> {
        let classes = self.select("SELECT class FROM heals WHERE id = ?", [heal], |row| {
            row.get(0)
        });
        classes?.pop().ok_or_else(|| super::unknown(heal))
    }

    /// Those of the last `limit` heals before this one with its repository and fingerprint, oldest
    /// first, and that repository's state.
    pub fn histories_before(
        &self,
        heal: &str,
        limit: usize,
    ) -> Result<(Vec<HealHistory>, Option<RepoState>)> {
        self.at_one_moment(|| {
            let query = format!(
                "{ENDED} AND rowid < (SELECT rowid FROM heals WHERE id = ?1) \
                 AND repo = (SELECT repo FROM heals WHERE id = ?1) \
                 AND fingerprint = (SELECT fingerprint FROM heals WHERE id = ?1 AND fingerprint != '') \
                 ORDER BY rowid DESC LIMIT {limit}"
            );
            let mut histories = self.select(&query, [heal], history_in)?;
            histories.reverse();
            let Some(repo) = histories.first().map(|history| &history.repo) else {
                return Ok((histories, None));
            };
            let name = self.with_records(|records| {
                let name = records.repos().find(|name| is_called(repo, name));
                Ok(name.map(str::to_owned))
            });
            let repo_state = match name.context("read the ledger")? {
                Some(name) => Some(self.repo_state(&name)?.0),
                None => None,
            };
            Ok((self.trace(histories, repo_state.as_slice())?, repo_state))
        })
    }

    /// The commits on which later heals found the same check green, newest first.
    pub fn green_bases_after(&self, history: &HealHistory, limit: usize) -> Result<Vec<String>> {
        let query = format!(
            "SELECT base FROM heals WHERE rowid > (SELECT rowid FROM heals WHERE id = ?) \
             AND repo = ? AND command = ? AND outcome = ? \
             GROUP BY base ORDER BY max(rowid) DESC LIMIT {limit}"
        );
        let keys = [
            &*history.id,
            &history.repo,
            &history.command,
            Outcome::AlreadyGreen.name(),
        ];
        self.select(&query, keys, |row| row.get(0))
    }

    /// Reads each one's events, and makes one history of a heal that crashed and its resumption.
    fn trace(
        &self,
        heals: Vec<HealHistory>,
        repo_states: &[RepoState],
    ) -> Result<Vec<HealHistory>> {
        let mut histories = Vec::<HealHistory>::new();
        let mut moved = HashSet::new();
        let mut unfinished: HashMap<_, usize> = HashMap::new();
        for mut history in heals {
            let links = self.complete(&mut history).context("read the ledger")?;
            // With no attempt, it may have ended before it could take up the patch.
            let may_resume =
                !history.is_repeat && (links.is_carried || history.attempts.is_empty());
            let key = (
                history.repo.clone(),
                history.base.clone(),
                history.command.clone(),
            );
            let crashed = unfinished.remove(&key).filter(|_| may_resume);
            let place = crashed.unwrap_or(histories.len());
            match crashed {
                Some(place) => histories[place].resume_with(history),
                None => {
                    // One with an offer of its own took up a patch from a heal that is not in `heals`.
                    history.is_repeat |=
                        moved.contains(&history.id) || links.is_carried && history.fate.is_none();
                    histories.push(history);
                }
            }
            moved.extend(links.measured_by);
            let history = &histories[place];
            if history.outcome == Outcome::Error && history.patch.is_some() && !history.is_repeat {
                unfinished.insert(key, place);
            }
        }
        settle(&mut histories, repo_states);
        Ok(histories)
    }

    /// Adds the heal's attempts, its spend, and what its events say of it.
    fn complete(&self, history: &mut HealHistory) -> rusqlite::Result<Links> {
        let mut links = Links::default();
        for row in attempts::read(&self.connection, &history.id)? {
            if row.passed_gate {
                history.furthest = Some(history.attempts.len());
            }
            // The verified patch comes before any that was only kept.
            if history.tree.is_none() && row.patch.is_some() {
                history.patch = row.patch;
            }
            links.is_carried |= row.is_carried;
            history.attempts.push((row.attempt, row.spend));
        }
        let calls = "SELECT tokens, money FROM calls WHERE heal = ?";
        for spend in rows::select(&self.connection, calls, [&history.id], Spend::in_row)? {
            history.spend += spend;
        }
        let condition = "heal = ? AND kind IN ('offer', 'memory', ?)";
        for event in payload::events(&self.connection, condition, [&history.id, REPLAY])? {
            history.is_repeat |= event.name == REPLAY;
            match event.payload {
                Some(Payload::Regression) => history.is_regression = true,
                // A repository forgets old offers, but their events stay.
                Some(Payload::Offer(change)) => {
                    history.fate = change.state.map(Fate::from).or(history.fate);
                    history.was_green |= change.ci_passed;
                    links.measured_by.extend(change.measured_by);
                }
                _ => {}
            }
        }
        Ok(links)
    }
}

/// How a heal relates to others.
#[derive(Default)]
struct Links {
    /// It measured a patch that another heal had kept.
    is_carried: bool,
    /// The heals that measured its patch on a newer base.
    measured_by: Vec<String>,
}

impl HealHistory {
    /// The attempt that made its patch.
    pub fn maker(&self) -> Option<&Attempt> {
        Some(&self.attempts.get(self.furthest?)?.0)
    }

    fn resume_with(&mut self, mut later: Self) {
        let setback = later
            .attempts
            .pop()
            .and_then(|(attempt, _)| attempt.setback);
        if let Some((last, _)) = self.attempts.last_mut() {
            last.setback = setback;
        }
        later.spend += self.spend;
        *self = Self {
            attempts: std::mem::take(&mut self.attempts),
            furthest: self.furthest,
            patch: later.patch.or(self.patch.take()),
            started_at: std::mem::take(&mut self.started_at),
            is_regression: self.is_regression || later.is_regression,
            ..later
        };
    }
}

/// Adds what only a repository's state holds.
fn settle(histories: &mut [HealHistory], repo_states: &[RepoState]) {
    let mut by_id: HashMap<_, _> = histories.iter_mut().map(|it| (it.id.clone(), it)).collect();
    for repo_state in repo_states {
        for offer in &repo_state.offers {
            // A commit that was added to a pull request goes where that goes.
            let first = offer
                .follows
                .as_ref()
                .filter(|_| offer.state == OfferState::Added);
            let deciding = first.and_then(|id| repo_state.offer(id)).unwrap_or(offer);
            if let Some(history) = by_id.get_mut(&offer.id) {
                history.fate = Some(deciding.state.into());
                history.merge_commit.clone_from(&deciding.merge_commit);
            }
        }
        let resolved = repo_state
            .incidents
            .iter()
            .filter(|incident| incident.is_resolved);
        for start in resolved.flat_map(|incident| &incident.starts) {
            by_id
                .entry(start.heal.clone())
                .and_modify(|history| history.was_green = true);
        }
    }
}

/// Whether `name` is the repository's URL or path, or the end of it, such as `OWNER/NAME`.
pub fn is_called(repo: &str, name: &str) -> bool {
    let bare = |text: &str| {
        text.trim_end_matches('/')
            .trim_end_matches(".git")
            .to_lowercase()
    };
    let repo = bare(repo);
    let name = bare(name);
    let start = repo.strip_suffix(&name).filter(|_| !name.is_empty());
    start.is_some_and(|start| start.is_empty() || start.ends_with(['/', ':']))
}

fn history_in(row: &Row) -> rusqlite::Result<HealHistory> {
    let outcome: String = row.get("outcome")?;
    let fingerprint: Option<String> = row.get("fingerprint")?;
    Ok(HealHistory {
        id: row.get("id")?,
        repo: row.get("repo")?,
        base: row.get("base")?,
        command: row.get("command")?,
        fingerprint: fingerprint.filter(|it| !it.is_empty()),
        started_at: row.get("started_at")?,
        outcome: Outcome::named(&outcome).unwrap_or(Outcome::Error),
        reason: row.get::<_, Option<_>>("reason")?.unwrap_or_default(),
        tree: row.get("tree")?,
        patch: row.get("patch")?,
        attempts: Vec::new(),
        furthest: None,
        spend: Spend::default(),
        fate: None,
        merge_commit: None,
        was_green: false,
        is_regression: false,
        is_repeat: false,
    })
}
