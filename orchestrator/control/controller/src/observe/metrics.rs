//! The status as Prometheus metrics. `docs/guides/monitoring.md` lists them.
//!
//! A label holds a word of this program's or the name of a watched repository or an enrolled
//! worker, and nothing else.

use super::exposition::Metrics;
use super::status::{Backlog, FleetStatus, RepoStatus, Status, Time, cost_of};
use healhost_domain::{Outcome, State};
use healhost_fleet::{WorkerState, WorkerStatus};
use healhost_ledger::db::figures::{START_BOUNDS_MS, Tally};

const ROLES: [&str; 4] = ["prepare", "reproduce", "fix", "verify"];

/// A value of the label `state`, and what is in that state.
type InState = (&'static str, fn(&RepoStatus) -> &Backlog);

const QUEUE: [InState; 2] = [("ready", |repo| &repo.ready), ("held", |repo| &repo.held)];
const OFFERS: [InState; 3] = [
    ("awaiting", |repo| &repo.awaiting),
    ("approved", |repo| &repo.approved),
    ("failed", |repo| &repo.failed),
];

impl Metrics {
    pub fn of(status: &Status) -> Self {
        let mut metrics = Self::default();
        metrics.add_host(status);
        metrics.add_serve(status);
        if let Some(fleet) = &status.fleet {
            metrics.add_fleet(fleet);
        }
        // What is unknown is left out. A counter that fell to zero would be counted again.
        if status.ledger_error.is_none() {
            metrics.add_work(status);
            metrics.add_brakes(status);
            metrics.add_budgets(status);
            metrics.add_counters(&status.tally);
        }
        metrics
    }

    fn add_host(&mut self, status: &Status) {
        (self.gauge("build_info", "The version of the program that reports."))
            .add(&[("version", &status.version)], true);
        (self.gauge("ledger_readable", "Whether the ledger could be read."))
            .set(status.ledger_error.is_none());
        (self.gauge(
            "admission_shortage",
            "Whether one more heal lacks memory or disk.",
        ))
        .set(status.shortage.is_some());
        let free = self.gauge("disk_free_bytes", "Space that is not reserved for root.");
        for disk in &status.disks {
            free.add(&[("volume", &disk.volume)], disk.free_bytes);
        }
        let size = self.gauge("disk_size_bytes", "The size of the file system.");
        for disk in &status.disks {
            size.add(&[("volume", &disk.volume)], disk.total_bytes);
        }
    }

    fn add_serve(&mut self, status: &Status) {
        (self.gauge("serve_running", "Whether serve runs.")).set(status.serve.is_some());
        let Some(serve) = &status.serve else { return };
        (self.gauge("serve_start_timestamp_seconds", "When serve started."))
            .set(or_zero(serve.started_at));
        (self.gauge(
            "serve_draining",
            "Whether serve waits for its heals, to stop.",
        ))
        .set(serve.draining);
        (self.gauge(
            "config_load_timestamp_seconds",
            "When the settings in use were read.",
        ))
        .set(or_zero(serve.loaded_at));
        (self.gauge(
            "config_reload_failed",
            "Whether the last reload was refused.",
        ))
        .set(serve.reload_error.is_some());
        (self.gauge(
            "poll_interval_seconds",
            "The time between polls of the forge.",
        ))
        .set(status.poll_interval);
        let good = self.gauge(
            "poll_success_timestamp_seconds",
            "The last good poll, or 0.",
        );
        for repo in &status.repos {
            good.add(&[("repo", &repo.name)], or_zero(repo.last_good_poll_at));
        }
        let failed = self.gauge("poll_failed", "Whether the last poll failed.");
        for repo in &status.repos {
            failed.add(&[("repo", &repo.name)], repo.poll_error.is_some());
        }
    }

    fn add_fleet(&mut self, fleet: &FleetStatus) {
        (self.gauge("fleet_broker_up", "Whether the broker could be asked."))
            .set(fleet.error.is_none());
        let states = self.gauge("worker_state", "Whether the worker is in that state.");
        for worker in &fleet.workers {
            for state in WorkerState::ALL {
                let labels = [("worker", &*worker.name), ("state", state.name())];
                states.add(&labels, worker.state == state);
            }
        }
        let mut figure = |name, help, value: fn(&WorkerStatus) -> u64| {
            let family = self.gauge(name, help);
            for worker in &fleet.workers {
                family.add(&[("worker", &worker.name)], value(worker));
            }
        };
        figure("worker_jobs", "The jobs that it runs.", |it| it.jobs.into());
        figure("worker_vcpus", "The CPUs that it offers.", |it| {
            it.vcpus.into()
        });
        figure("worker_free_vcpus", "Those that no job has.", |it| {
            it.free_vcpus.into()
        });
        figure("worker_memory_bytes", "The memory that it offers.", |it| {
            it.memory_mib << 20
        });
        figure(
            "worker_free_memory_bytes",
            "What no job has of that.",
            |it| it.free_memory_mib << 20,
        );
    }

    fn add_work(&mut self, status: &Status) {
        let age = |time: Option<Time>| time.map_or(0, |time| status.seconds_since(time));
        let running = self.gauge("heals_running", "Heals in each step.");
        for step in State::RUNNING.map(State::name) {
            let count = status
                .running
                .iter()
                .filter(|heal| heal.step == step)
                .count();
            running.add(&[("step", step)], count);
        }
        (self.gauge(
            "heal_age_seconds",
            "The age of the oldest running heal, or 0.",
        ))
        .set(age(status.running.iter().map(|heal| heal.started_at).min()));

        let mut backlogs = |name, help, states: &[InState], value: &dyn Fn(&Backlog) -> u64| {
            let family = self.gauge(name, help);
            for repo in &status.repos {
                for (state, backlog) in states {
                    let labels = [("repo", &*repo.name), ("state", state)];
                    family.add(&labels, value(backlog(repo)));
                }
            }
        };
        let length = |backlog: &Backlog| backlog.ids.len() as u64;
        let oldest = |backlog: &Backlog| age(backlog.oldest_at);
        backlogs("queue_length", "Incidents that wait.", &QUEUE, &length);
        backlogs("queue_age_seconds", "The oldest's age.", &QUEUE, &oldest);
        backlogs("offers", "Patches with no pull request.", &OFFERS, &length);
        backlogs("offer_age_seconds", "The longest wait.", &OFFERS, &oldest);

        (self.gauge("backup_timestamp_seconds", "The last backup, or 0."))
            .set(or_zero(status.last_backup_at));
    }

    fn add_brakes(&mut self, status: &Status) {
        (self.gauge("paused", "Whether the whole host is paused.")).set(status.pause.is_some());
        let paused = self.gauge("repo_paused", "Whether it is paused, or the host is.");
        for repo in &status.repos {
            paused.add(&[("repo", &repo.name)], repo.pause.is_some());
        }
        let open = self.gauge("repo_breaker_open", "Whether failed heals have stopped it.");
        for repo in &status.repos {
            open.add(&[("repo", &repo.name)], repo.breaker_open);
        }
        (self.gauge(
            "fixers_resting",
            "Fixers that cool down, or whose breaker is open.",
        ))
        .set(status.resting_fixers.len());
    }

    fn add_budgets(&mut self, Status { today, spend, .. }: &Status) {
        let budgets = [
            (
                "heals",
                today.attempts.into(),
                Some(today.attempts_limit.into()),
            ),
            (
                "tokens",
                spend.tokens as f64,
                Some(spend.tokens_limit as f64),
            ),
            ("cost", spend.cost, spend.cost_limit),
        ];
        let budgets =
            (budgets.iter()).filter_map(|(name, used, limit)| Some((*name, *used, (*limit)?)));
        let limits = self.gauge("budget_limit", "The host's ceiling for a window.");
        for (name, _, limit) in budgets.clone() {
            limits.add(&[("budget", name)], limit);
        }
        let left = self.gauge("budget_left", "What the window has left of that ceiling.");
        for (name, used, limit) in budgets {
            left.add(&[("budget", name)], f64::max(limit - used, 0.0));
        }
    }

    /// Each series is there from zero, or Prometheus would miss its first rise.
    fn add_counters(&mut self, tally: &Tally) {
        let heals = self.counter("heals_total", "Heals that have ended.");
        for outcome in Outcome::ALL
            .into_iter()
            .filter(|one| *one != Outcome::Planned)
        {
            let count = tally.outcomes.get(outcome.name()).copied();
            heals.add(&[("outcome", outcome.name())], count.unwrap_or(0));
        }
        (self.counter("model_tokens_total", "Tokens charged to them.")).set(tally.tokens);
        (self.counter(
            "model_cost_total",
            "Their cost, in the currency of the prices.",
        ))
        .set(cost_of(tally.money));
        let denied = self.counter("egress_denied_total", "Addresses that VMs were denied.");
        for role in ROLES {
            let count = tally.denied.get(role).copied();
            denied.add(&[("role", role)], count.unwrap_or(0));
        }

        let seconds = |ms: u64| ms as f64 / 1000.0;
        let times = self.histogram("vm_start_seconds", "The time until a VM answers.");
        for (vmm, by_start) in &tally.starts {
            for (start, starts) in by_start {
                let within = |ms| (seconds(ms), starts.within.get(&ms).copied().unwrap_or(0));
                let buckets = START_BOUNDS_MS.map(within);
                let sum = seconds(starts.total_ms);
                let labels = [("vmm", &**vmm), ("start", start)];
                times.add_histogram(&labels, &buckets, sum, starts.count);
            }
        }
    }
}

fn or_zero(time: Option<Time>) -> i64 {
    time.unwrap_or_default().0
}
