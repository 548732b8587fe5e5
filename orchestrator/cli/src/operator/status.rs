//! The status, for people. It fits a screen however many repositories there are.

use crate::report::table;
use healhost_base::text::one_line;
use healhost_controller::observe::{Backlog, FleetStatus, RepoStatus, Status, Time, WorkerState};
use std::cmp::Reverse;

const MAX_REPOS: usize = 12;
const MAX_WORKERS: usize = 12;
const MAX_HEALS: usize = 6;
const MAX_WIDTH: usize = 400;
const WIDEST_NOTE: usize = 100;

type Line = (&'static str, String);

pub fn glance(status: &Status) -> String {
    let mut lines = host(status);
    match &status.ledger_error {
        Some(why) => lines.push(("ledger", why.clone())),
        None => lines.extend(work(status)),
    }
    let line = |(name, text): &Line| format!("{name:9}{}\n", one_line(text, MAX_WIDTH));
    let mut text: String = lines.iter().map(line).collect();
    if let Some(fleet) = status.fleet.as_ref().filter(|it| !it.workers.is_empty()) {
        text = text + "\n" + &workers(fleet);
    }
    if status.repos.is_empty() || status.ledger_error.is_some() {
        text
    } else {
        text + "\n" + &repos(status)
    }
}

fn host(status: &Status) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(serve) = &status.serve {
        let state = if serve.draining {
            "draining"
        } else {
            "running"
        };
        let version = serve.version.iter().map(|version| {
            if *version == status.version {
                format!("version {version}")
            } else {
                format!("version {version} (this is {})", status.version)
            }
        });
        let started = (serve.started_at).map(|time| format!("started {}", ago(status, time)));
        let parts = [state.to_owned()].into_iter().chain(version).chain(started);
        lines.push(("serve", parts.collect::<Vec<_>>().join(", ")));
        let refusal = serve.reload_error.as_ref();
        lines.extend(refusal.map(|why| ("reload", format!("refused: {why}"))));
    } else {
        lines.push(("serve", "not running".to_owned()));
    }
    lines.extend(status.disks.iter().map(|disk| {
        let [free, total] = [disk.free_bytes, disk.total_bytes].map(size);
        ("disk", format!("{free} of {total} free in {}", disk.path))
    }));
    let shortage = status.shortage.as_ref();
    lines.extend(shortage.map(|why| ("room", format!("a new heal must wait: {why}"))));
    lines.extend(status.fleet.iter().map(|fleet| {
        let ready = fleet
            .workers
            .iter()
            .filter(|it| it.state == WorkerState::Ready);
        let (ready, all) = (ready.count(), fleet.workers.len());
        let count = format!(
            "{ready} of {all} workers are ready, for version {}",
            fleet.version
        );
        ("fleet", fleet.error.clone().unwrap_or(count))
    }));
    lines
}

/// Those that are not ready come first.
fn workers(fleet: &FleetStatus) -> String {
    let mut all: Vec<_> = fleet.workers.iter().collect();
    all.sort_by_key(|it| it.state == WorkerState::Ready);
    let rows = all.iter().take(MAX_WORKERS).map(|it| {
        let reported = |text: String| {
            if it.version.is_some() {
                text
            } else {
                "-".to_owned()
            }
        };
        [
            it.name.clone(),
            it.state.name().to_owned(),
            reported(it.jobs.to_string()),
            reported(format!("{} of {}", it.free_vcpus, it.vcpus)),
            reported(format!("{} of {}", it.free_memory_mib, it.memory_mib)),
            reported(it.vmm.clone().unwrap_or_default()),
            reported(it.version.clone().unwrap_or_default()),
            it.labels.join(","),
        ]
    });
    let titles = [
        "WORKER",
        "STATE",
        "JOBS",
        "FREE CPUS",
        "FREE MiB",
        "VMM",
        "VERSION",
        "LABELS",
    ];
    match all.len().saturating_sub(MAX_WORKERS) {
        0 => table(titles, rows),
        more => format!(
            "{}not shown: {more}; --json has them all\n",
            table(titles, rows)
        ),
    }
}

fn work(status: &Status) -> Vec<Line> {
    let today = &status.today;
    let spend = &status.spend;
    let outcomes = (today.outcomes.iter()).map(|(outcome, count)| format!("{count} {outcome}"));
    let outcomes = Some(outcomes.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let cost = match spend.cost_limit {
        Some(limit) => format!(", costing {:.2} of {limit:.2}", spend.cost),
        None if spend.cost > 0.0 => format!(", costing {:.2}", spend.cost),
        None => String::new(),
    };
    let backup = status.last_backup_at.map(|time| ago(status, time));
    let mut lines = vec![
        ("backup", backup.unwrap_or("none".to_owned())),
        ("pause", status.pause.clone().unwrap_or("none".to_owned())),
        (
            "today",
            format!(
                "{}; {} of {} unattended heals used",
                outcomes.as_deref().unwrap_or("no heal has ended"),
                today.attempts,
                today.attempts_limit
            ),
        ),
        (
            "spend",
            format!(
                "{} of {} tokens in {} h{cost}",
                spend.tokens, spend.tokens_limit, spend.window_hours
            ),
        ),
    ];
    if !status.resting_fixers.is_empty() {
        lines.push(("resting", status.resting_fixers.join(", ")));
    }
    lines.extend(status.running.iter().take(MAX_HEALS).map(|running| {
        let heal = &running.heal;
        let repo = &running.repo;
        let step = &running.step;
        let started = ago(status, running.started_at);
        (
            "healing",
            format!("{heal} of {repo}, at {step}, started {started}"),
        )
    }));
    if let Some(more @ 1..) = status.running.len().checked_sub(MAX_HEALS) {
        lines.push(("healing", format!("and {more} more")));
    }
    lines
}

/// Those that most need a person come first. Of many, the idle ones are only counted.
fn repos(status: &Status) -> String {
    let mut shown: Vec<_> = status.repos.iter().collect();
    shown.sort_by_key(|repo| Reverse(urgency(status, repo)));
    let is_busy = |repo: &&RepoStatus| urgency(status, repo).contains(&true);
    let all = shown.len();
    let busy = shown.iter().copied().filter(is_busy).count();
    if all > MAX_REPOS {
        shown.truncate(busy.min(MAX_REPOS));
    }
    let rows = shown.iter().map(|repo| {
        let polled = repo.last_good_poll_at.map(|time| ago(status, time));
        [
            repo.name.clone(),
            polled.unwrap_or("-".to_owned()),
            backlog(status, &repo.ready),
            backlog(status, &repo.held),
            repo.step.clone().unwrap_or("-".to_owned()),
            backlog(status, &repo.awaiting),
            one_line(&note(status, repo).unwrap_or_default(), WIDEST_NOTE),
        ]
    });
    let titles = [
        "REPO",
        "POLLED",
        "READY",
        "HELD",
        "STEP",
        "TO APPROVE",
        "NOTE",
    ];
    match shown.len() {
        0 => format!("all {all} repositories are idle\n"),
        count if count == all => table(titles, rows),
        count => format!(
            "{}not shown: {} busy and {} idle; --json has them all\n",
            table(titles, rows),
            busy - count,
            all - busy
        ),
    }
}

/// What is so of a repository, from the most pressing.
fn urgency(status: &Status, repo: &RepoStatus) -> [bool; 5] {
    let has = |backlog: &Backlog| !backlog.ids.is_empty();
    [
        repo.poll_error.is_some()
            || repo.fetch_error.is_some()
            || repo.breaker_open
            || has(&repo.failed),
        has(&repo.awaiting),
        repo.heal.is_some(),
        has(&repo.ready),
        has(&repo.held) || note(status, repo).is_some(),
    ]
}

fn note(status: &Status, repo: &RepoStatus) -> Option<String> {
    let first = |backlog: &Backlog| backlog.ids.first().cloned();
    // The pause of all has a line of its own.
    let is_news = |why: &String| status.pause.as_ref() != Some(why);
    (repo
        .poll_error
        .as_ref()
        .map(|why| format!("poll failed: {why}")))
    .or((repo.fetching_since).map(|time| format!("fetching, since {}", ago(status, time))))
    .or((repo.fetch_error.as_ref()).map(|why| format!("fetch failed: {why}")))
    .or(first(&repo.failed).map(|id| format!("the forge refused the patch of {id}")))
    .or(repo.breaker_open.then(|| "its breaker is open".to_owned()))
    .or(repo.pause.clone().filter(is_news))
    .or(repo.held_because.clone().filter(is_news))
    .or(first(&repo.approved).map(|id| format!("{id} is approved, and not yet published")))
}

/// How many, and the oldest's age.
fn backlog(status: &Status, backlog: &Backlog) -> String {
    let age = backlog
        .oldest_at
        .map(|time| span(status.seconds_since(time)));
    age.map_or("-".to_owned(), |age| {
        format!("{} ({age})", backlog.ids.len())
    })
}

fn ago(status: &Status, time: Time) -> String {
    format!("{} ago", span(status.seconds_since(time)))
}

fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} d", seconds / 86_400),
    }
}

fn size(bytes: u64) -> String {
    match bytes >> 20 {
        mib @ 0..10_240 => format!("{mib} MiB"),
        mib => format!("{} GiB", mib >> 10),
    }
}
