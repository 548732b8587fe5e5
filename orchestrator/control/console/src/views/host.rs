//! The host: its health, its queue, and its figures over time.

use super::charts;
use super::frame::{Section, Viewer};
use super::parts::{
    badge, card, heal_link, notice, number, repo_href, sentence, table, text, time,
};
use healhost_controller::api::Trends;
use healhost_controller::observe::{FleetStatus, Status};
use maud::{Markup, html};

const MIB: u64 = 1 << 20;

pub fn page(viewer: &Viewer, status: &Status, trends: &Trends) -> Markup {
    let repos = || status.repos.iter();
    let queued: usize = repos()
        .map(|it| it.ready.ids.len() + it.held.ids.len())
        .sum();
    let undecided: usize = repos()
        .map(|it| it.awaiting.ids.len() + it.failed.ids.len())
        .sum();
    let healed = status.today.outcomes.get("healed").copied().unwrap_or(0);
    let tiles = [
        ("Running", status.running.len().to_string()),
        ("Queued", queued.to_string()),
        ("To review", undecided.to_string()),
        ("Healed in 24 hours", healed.to_string()),
    ];
    let days = charts::days(trends, status.at.0);
    let content = html! {
        header.title { h1 { "Host" } p { "healhost " (status.version) ", at " (time(status.at.0)) } }
        @for (tone, clause) in troubles(status) { (notice(tone, sentence(&clause))) }
        dl.tiles { @for (name, value) in tiles { div { dt { (name) } dd { (value) } } } }
        (card("Queue", queue(status)))
        @if let Some(fleet) = &status.fleet { (card("Workers", workers(fleet))) }
        div.columns {
            (card("Outcomes", charts::outcomes(&days)))
            (card("Spend", html! { (ceilings(status)) (charts::tokens(&days)) }))
            (card("Time until a VM is ready", charts::vm_starts(trends)))
            (card("Health", health(status)))
        }
        @if viewer.caller.is_operator() {
            (card("Pause", pause_control(viewer, None, status.pause.is_some())))
        }
    };
    viewer.page(Section::Host, "Host", content)
}

/// Without `repo`, it is for every repository.
pub fn pause_control(viewer: &Viewer, repo: Option<&str>, is_paused: bool) -> Markup {
    let which =
        html! { @if let Some(repo) = repo { input type="hidden" name="repo" value=(repo); } };
    let pause = html! {
        (which)
        div.filters {
            label.grow { span { "Reason, for the record" } input name="reason" maxlength="200"; }
            button.danger { @if repo.is_some() { "Pause this repository" } @else { "Pause every repository" } }
        }
    };
    html! {
        p.hint { "A pause stops new heals, publishing and comments. Running heals go on." }
        @if is_paused { (viewer.form("/resume", html! { (which) button.primary { "Resume" } })) }
        @else { (viewer.form("/pause", pause)) }
    }
}

/// Each has its tone.
fn troubles(status: &Status) -> Vec<(&'static str, String)> {
    let serve = status.serve.as_ref();
    let idle = "`healhost serve` is not running, so nothing happens until the next tick";
    let reload = serve.and_then(|it| it.reload_error.as_ref());
    let troubles = [
        ("bad", status.ledger_error.clone()),
        (
            "bad",
            reload.map(|why| format!("the last reload was refused: {why}")),
        ),
        (
            "warn",
            status
                .pause
                .as_ref()
                .map(|it| format!("every repository is {it}")),
        ),
        (
            "warn",
            status
                .shortage
                .as_ref()
                .map(|why| format!("heals must wait, since {why}")),
        ),
        ("warn", serve.is_none().then(|| idle.to_owned())),
        (
            "warn",
            serve
                .filter(|it| it.draining)
                .map(|_| "the service is stopping".to_owned()),
        ),
    ];
    let present = |(tone, clause): (_, Option<_>)| Some((tone, clause?));
    troubles.into_iter().filter_map(present).collect()
}

fn queue(status: &Status) -> Markup {
    let busy = status.repos.iter().filter_map(|repo| {
        let waiting = repo.ready.ids.len() + repo.held.ids.len();
        let why = [&repo.poll_error, &repo.fetch_error, &repo.held_because];
        let why = why.into_iter().flatten().next();
        (waiting > 0 || why.is_some()).then_some((repo, waiting, why))
    });
    let busy: Vec<_> = busy.collect();
    if busy.is_empty() && status.running.is_empty() {
        return html! { p.faint { "No heal is running, and no incident is waiting." } };
    }
    let rows = html! {
        @for running in &status.running {
            tr {
                td { b { (text(&running.repo)) } }
                td { (badge("running")) " " (heal_link(&running.heal)) ", at the step " (running.step) }
                td.tight.faint { (time(running.started_at.0)) }
            }
        }
        @for (repo, waiting, why) in busy {
            tr {
                td { a href=(repo_href(&repo.name)) { b { (repo.name) } } }
                td { (badge("waiting")) " " (waiting) " queued. " @if let Some(why) = why { (sentence(why)) } }
                td.tight.faint {
                    @if let Some(at) = repo.held.oldest_at.or(repo.ready.oldest_at) { (time(at.0)) }
                }
            }
        }
    };
    table(&["Repository", "State", "Since"], rows)
}

fn workers(fleet: &FleetStatus) -> Markup {
    if let Some(why) = &fleet.error {
        return notice("bad", sentence(why));
    } else if fleet.workers.is_empty() {
        return html! { p.faint { "No worker is enrolled." } };
    }
    let rows = html! {
        @for worker in &fleet.workers {
            tr {
                td.tight { b { (worker.name) } }
                td.tight { (badge(worker.state.name())) }
                td { (worker.labels.join(", ")) }
                @if let Some((version, vmm)) = worker.version.as_ref().zip(worker.vmm.as_ref()) {
                    td.tight { (worker.jobs) }
                    td.tight { (worker.free_vcpus) " of " (worker.vcpus) }
                    td.tight { (number(worker.free_memory_mib)) " of " (number(worker.memory_mib)) }
                    td.tight.faint { (text(version)) ", " (text(vmm)) }
                } @else {
                    td.faint colspan="4" { "It has not reported lately." }
                }
            }
        }
    };
    table(
        &[
            "Worker",
            "State",
            "Labels",
            "Jobs",
            "Free CPUs",
            "Free MiB",
            "Runs",
        ],
        rows,
    )
}

fn ceilings(status: &Status) -> Markup {
    let (spend, today) = (&status.spend, &status.today);
    let hours = spend.window_hours;
    let tokens = format!("{} of {}", number(spend.tokens), number(spend.tokens_limit));
    let heals = format!("{} of {}", today.attempts, today.attempts_limit);
    html! {
        (charts::meter(&format!("Tokens in {hours} hours"), spend.tokens as f64 / spend.tokens_limit as f64, &tokens))
        @if let Some(limit) = spend.cost_limit {
            (charts::meter(&format!("Cost in {hours} hours"), spend.cost / limit, &format!("{:.2} of {limit:.2}", spend.cost)))
        }
        (charts::meter("Heals in 24 hours", f64::from(today.attempts) / f64::from(today.attempts_limit), &heals))
    }
}

fn health(status: &Status) -> Markup {
    let failing = status
        .repos
        .iter()
        .filter(|it| it.poll_error.is_some())
        .count();
    let broken = status.repos.iter().filter(|it| it.breaker_open).count();
    html! {
        dl.facts {
            dt { "Service" }
            dd { @match status.serve.as_ref().map(|it| it.started_at) {
                Some(Some(at)) => { "Started " (time(at.0)) }
                Some(None) => "Running",
                None => "Not running",
            } }
            dt { "Repositories" }
            dd { (status.repos.len()) " watched; " (failing) " cannot be read, " (broken) " with an open breaker" }
            @for disk in &status.disks {
                dt { "Disk for " (disk.volume) }
                dd { (number(disk.free_bytes / MIB)) " of " (number(disk.total_bytes / MIB)) " MiB free" }
            }
            dt { "Resting fixers" }
            dd { @if status.resting_fixers.is_empty() { "None" } (text(&status.resting_fixers.join(", "))) }
            dt { "Last backup" }
            dd { @match status.last_backup_at { Some(at) => (time(at.0)), None => "None is recorded" } }
        }
    }
}
