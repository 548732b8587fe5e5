//! The `[retention]` table, and how `gc` applies it.

use crate::StateDir;
use crate::audit::{Audit, Report};
use crate::db::{Pruned, Retention, Trail};
use crate::layout::{HEALS, is_heal_id, is_log, outputs};
use healhost_base::settings::check_ranges;
use healhost_base::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A heal that has just ended may be about to be shown or offered.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
const MAX_DAYS: u64 = 36_500;

/// Without a limit, everything is kept.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct RetentionConfig {
    pub logs_days: Option<u32>,
    pub logs_mib: Option<u32>,
    pub heals_days: Option<u32>,
    pub heals_mib: Option<u32>,
}

/// The part of what `gc` prints that is about records.
#[derive(Debug, Default, Serialize)]
pub struct Expired {
    /// The heals whose logs went.
    pub logs: Vec<String>,
    pub log_bytes: u64,
    /// The heals that went whole.
    pub heals: Vec<String>,
    pub events: usize,
    /// Directories in `heals/` that belonged to no heal.
    pub strays: Vec<String>,
    /// Why the trail does not verify, if that kept it from being pruned.
    pub problem: Option<String>,
}

/// A finished heal's files, or its logs alone.
#[derive(Debug, Clone)]
pub(super) struct Holding {
    pub id: String,
    /// That of its last event.
    pub at: Timestamp,
    pub files: Vec<(PathBuf, u64)>,
    pub is_in_use: bool,
}

impl Holding {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes).sum()
    }
}

impl RetentionConfig {
    pub fn validate(&self) -> std::result::Result<(), String> {
        let days = |key, days: Option<u32>| (key, days.map(u64::from), 1..=MAX_DAYS);
        check_ranges(&[
            days("retention.logs_days", self.logs_days),
            days("retention.heals_days", self.heals_days),
        ])
    }

    pub fn apply(&self, root: &Path, run: &Run) -> Result<Expired> {
        let mut expired = Expired::default();
        let now = run.now;
        let Some(state) = StateDir::open_existing(root)? else {
            return Ok(expired);
        };
        let oldest = self.heals_days.map(|days| days_before(now, days));
        expired.strays = clear_strays(&state, oldest, run.is_dry_run)?;
        let mut heals = holdings(&state)?;
        self.clear_logs(&state, &mut heals, run, &mut expired)?;
        let over = excess(&heals, None, self.heals_mib);
        let for_size = over
            .last()
            .map(|heal| heal.at + SignedDuration::from_millis(1));
        let Some(before) = oldest.max(for_size.map(|time| time.min(now - GRACE))) else {
            return Ok(expired);
        };
        drop(state);
        match prune(root, before, run)? {
            Ok(pruned) => (expired.heals, expired.events) = (pruned.heals, pruned.events),
            Err(report) => expired.problem = report.problem,
        }
        Ok(expired)
    }

    /// Takes the logs that go out of `heals` too.
    fn clear_logs(
        &self,
        state: &StateDir,
        heals: &mut [Holding],
        run: &Run,
        expired: &mut Expired,
    ) -> Result<()> {
        let root = state.store.root();
        let is_a_log =
            |path: &Path| is_log(&path.strip_prefix(root).unwrap_or(path).to_string_lossy());
        let mut logs = heals.to_vec();
        (logs.iter_mut()).for_each(|heal| heal.files.retain(|(path, _)| is_a_log(path)));
        logs.retain(|heal| !heal.files.is_empty());
        let oldest = self.logs_days.map(|days| days_before(run.now, days));
        let going = excess(&logs, oldest, self.logs_mib);
        expired.logs = going.iter().map(|heal| heal.id.clone()).collect();
        expired.log_bytes = going.iter().map(|heal| heal.bytes()).sum();
        let ids: BTreeSet<_> = expired.logs.iter().collect();
        for heal in heals.iter_mut().filter(|heal| ids.contains(&heal.id)) {
            heal.files.retain(|(path, _)| !is_a_log(path));
        }
        let Some(newest) = going.last().filter(|_| !run.is_dry_run) else {
            return Ok(());
        };
        // First, since on a full disk the event may need their room.
        for (path, _) in going.iter().flat_map(|heal| &heal.files) {
            std::fs::remove_file(path).context(format_args!("remove {}", path.display()))?;
        }
        let detail = format!(
            "removed the logs of {} heals, up to {}",
            going.len(),
            newest.id
        );
        state.ledger.note_host("retention", &detail)
    }
}

/// The circumstances of one pruning.
pub struct Run {
    pub now: Timestamp,
    pub budget_hours: u32,
    pub is_dry_run: bool,
}

/// Removes what lies before a time. If the trail does not verify, it returns the report instead,
/// since pruning could hide what is wrong.
pub fn prune(
    root: &Path,
    before: Timestamp,
    run: &Run,
) -> Result<std::result::Result<Pruned, Report>> {
    let open = || StateDir::open_existing(root)?.ok_or_else(|| Trail::absent(root));
    // Opening signs an old ledger. On a full disk there can be only one connection at a time.
    drop(open()?);
    // Not the files: a heal whose directory was cleared away must still be prunable.
    let key = None;
    let head = None;
    let report = Audit { root, key, head }.ledger(false)?;
    if !report.verified {
        return Ok(Err(report));
    }
    let retention = Retention {
        before,
        budget_since: run.now - SignedDuration::from_hours(run.budget_hours.into()),
    };
    open()?.prune(&retention, run.is_dry_run).map(Ok)
}

/// Those that must go, of `all`, which has the oldest first.
pub(super) fn excess(
    all: &[Holding],
    oldest: Option<Timestamp>,
    mib: Option<u32>,
) -> Vec<&Holding> {
    let most = mib.map_or(u64::MAX, |mib| u64::from(mib) << 20);
    let mut total: u64 = all.iter().map(Holding::bytes).sum();
    let goes = |heal: &&Holding| {
        let is_over = total > most;
        total -= heal.bytes();
        is_over || oldest.is_some_and(|oldest| heal.at < oldest)
    };
    let free = all.iter().filter(|heal| !heal.is_in_use);
    free.take_while(goes).collect()
}

fn holdings(state: &StateDir) -> Result<Vec<Holding>> {
    // In this order, a heal that ends meanwhile is still seen as its incident's.
    let ended = state.ledger.ended()?;
    let in_use = state.ledger.heals_in_use()?;
    let file = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(|found| found.is_file())?;
        Some((entry.path(), metadata.len()))
    };
    let holding = |(id, at): (String, Timestamp)| {
        let entries = state.store.root().join(outputs(&id)).read_dir();
        Holding {
            files: (entries.into_iter().flatten().flatten().filter_map(file)).collect(),
            is_in_use: in_use.contains(&id),
            id,
            at,
        }
    };
    Ok(ended.into_iter().map(holding).collect())
}

/// A crash leaves a directory that is empty, or was being pruned. But a full one may also be of a
/// ledger that was moved away, so it goes only when a heal of its age would.
fn clear_strays(
    state: &StateDir,
    oldest: Option<Timestamp>,
    is_dry_run: bool,
) -> Result<Vec<String>> {
    let entries = state.store.root().join(HEALS).read_dir();
    let mut strays = Vec::new();
    for entry in entries.into_iter().flatten().flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path();
        let directory = entry.metadata().ok().filter(|found| found.is_dir());
        let changed = directory.and_then(|found| Timestamp::try_from(found.modified().ok()?).ok());
        let Some(changed) = changed.filter(|_| is_heal_id(&id)) else {
            continue;
        };
        let is_empty = || path.read_dir().is_ok_and(|mut all| all.next().is_none());
        // A heal has its claim before its directory, and its record before it lets go.
        if (oldest.is_some_and(|oldest| changed < oldest) || is_empty())
            && !state.is_running(&id)?
            && state.ledger.records(&id)?.is_empty()
        {
            if !is_dry_run {
                std::fs::remove_dir_all(&path)
                    .context(format_args!("remove {}", path.display()))?;
            }
            strays.push(outputs(&id));
        }
    }
    Ok(strays)
}

fn days_before(now: Timestamp, days: u32) -> Timestamp {
    now - SignedDuration::from_hours(i64::from(days) * 24)
}
