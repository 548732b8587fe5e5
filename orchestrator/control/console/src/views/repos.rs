//! The watched repositories: what is red in each, and why nothing has happened.

use super::frame::{Section, Viewer};
use super::host::pause_control;
use super::parts::{
    badge, card, commit, empty, heal_link, href, notice, repo_href, search_box, sentence, table,
    text, time,
};
use healhost_controller::api::{HealSummary, IncidentSummary, RepoDetails, RepoJobs, RepoSummary};
use healhost_controller::stats::TestHistory;
use maud::{Markup, html};

pub fn list(viewer: &Viewer, words: &str, repos: &[RepoSummary]) -> Markup {
    let wanted = words.trim().to_lowercase();
    let found: Vec<_> = repos
        .iter()
        .filter(|it| it.name.to_lowercase().contains(&wanted))
        .collect();
    let rows = html! {
        @for repo in &found {
            tr {
                td { a href=(repo_href(&repo.name)) { b { (repo.name) } } }
                td { (standing(repo)) }
                td.tight data-label="Queued" { (repo.queued) }
                td.tight data-label="To review" { (repo.undecided) }
                td.tight.faint { @if repo.may_write { "Can decide" } @else { "Read only" } }
            }
        }
    };
    let content = html! {
        header.title { h1 { "Repositories" } }
        @if repos.is_empty() {
            (empty("No repositories to show", html! {
                "A repository appears here once the host's configuration has a "
                code { "[[repo]]" } " for it, and you may read it on the forge."
            }))
        } @else {
            form.filters role="search" action="/repos" { (search_box("Name", words)) button { "Search" } }
            @if found.is_empty() {
                (empty("No repository matches", html! { a href="/repos" { "Show them all" } "." }))
            } @else {
                div.card.flush { (table(&["Repository", "State", "Queued", "To review", "Your access"], rows)) }
            }
        }
    };
    viewer.page(Section::Repos, "Repositories", content)
}

fn standing(repo: &RepoSummary) -> Markup {
    html! {
        @if repo.pause.is_some() { (badge("paused")) }
        @else if let Some(heal) = &repo.running { (badge("running")) " " (heal_link(heal)) }
        @else if let Some(why) = repo.obstacles.first() { (badge("waiting")) " " span.hint { (sentence(why)) } }
        @else { (badge("watching")) }
    }
}

pub fn page(viewer: &Viewer, repo: &RepoDetails, heals: &[HealSummary]) -> Markup {
    let summary = &repo.summary;
    let jobs = format!("/jobs/{}", summary.name);
    let content = html! {
        header.title {
            h1 { (summary.name) }
            p {
                a href=(summary.url) { "Open on the forge" }
                @if let Some(at) = summary.last_good_poll_at { " · last looked at " (time(at.0)) }
            }
        }
        @if let Some(clause) = &summary.pause {
            (notice("warn", html! { b { "No heal starts, and nothing is published. " } (sentence(clause)) }))
        }
        @for why in &summary.obstacles { (notice("warn", sentence(why))) }
        (card("Incidents", incidents(&repo.incidents)))
        @if !repo.skipped.is_empty() {
            (card("Passed over", html! {
                ul.plain { @for (subject, why) in &repo.skipped { li { (sentence(&format!("{subject}: {why}"))) } } }
            }))
        }
        (card("Jobs", html! {
            div data-include=(jobs) { p { a href=(jobs) { "List its jobs, and whether each can be reproduced" } } }
        }))
        (card("Flaky and failing tests", tests(&repo.tests)))
        (card("Latest heals", html! {
            @if heals.is_empty() { p.faint { "It has had no heal." } } @else {
                (super::heals::table(heals, false))
                p { a href=(href("/heals", [("repo", &*summary.name)])) { "All of its heals" } }
            }
        }))
        @if viewer.caller.is_operator() {
            (card("Pause", pause_control(viewer, Some(&summary.name), summary.pause.is_some())))
        }
    };
    viewer.page(Section::Repos, &summary.name, content)
}

fn incidents(incidents: &[IncidentSummary]) -> Markup {
    if incidents.is_empty() {
        return html! { p.faint { "healhost has seen nothing red here in 30 days." } };
    }
    let rows = html! {
        @for incident in incidents {
            tr {
                td {
                    b { (text(&incident.check)) }
                    div.hint {
                        (text(&incident.branch))
                        @if let Some(number) = incident.pull { ", pull request " (number) }
                        " " (commit(&incident.commit))
                    }
                }
                td {
                    (badge(&incident.state)) @if let Some(offer) = &incident.offer { " " (badge(offer)) }
                    div.hint {
                        @if incident.state == "waiting" && incident.reason.is_empty() { "It waits for its turn." }
                        (sentence(&incident.reason))
                    }
                }
                td.tight { @if let Some(heal) = &incident.heal { (heal_link(heal)) } }
                td.tight.faint { (time(incident.seen_at.0)) }
            }
        }
    };
    table(&["Check", "State, and why", "Heal", "Seen"], rows)
}

fn tests(tests: &[TestHistory]) -> Markup {
    if tests.is_empty() {
        return html! { p.faint { "No log has named a failing test in 30 days." } };
    }
    let rows = html! {
        @for test in tests {
            tr {
                td { code { (text(&test.test)) } }
                td.tight data-label="Flakes" { (test.flakes) }
                td.tight data-label="Red commits" { (test.failures) }
                td.tight.faint { (time(test.last_failed_at.0)) }
            }
        }
    };
    table(&["Test", "Flakes", "Red commits", "Last failed"], rows)
}

/// The repository's own page includes the part that is marked.
pub fn jobs_page(viewer: &Viewer, listed: &RepoJobs) -> Markup {
    let rows = html! {
        @for job in &listed.jobs {
            tr {
                td { b { (text(&job.name)) } div.hint { (text(&job.workflow)) } }
                td { @match (&job.obstacle, &job.check) {
                    (Some(why), _) => { span.badge.plain { "no" } " " (sentence(why)) }
                    (None, Some(check)) => { span.badge.good { "yes" } " The check " code { (text(check)) } " stands for it." }
                    (None, None) => { span.badge.good { "yes" } " Nothing in its workflow rules it out." }
                } }
            }
        }
    };
    let content = html! {
        header.title { h1 { "Jobs of " a href=(repo_href(&listed.repo)) { (listed.repo) } } }
        div.card { div data-included {
            @for (path, why) in &listed.faults { (notice("warn", html! { code { (text(path)) } ": " (text(why)) })) }
            @if listed.jobs.is_empty() { p.faint { "It has no workflow with a job." } }
            @else { (table(&["Job", "Can be reproduced"], rows)) }
            p.hint { "Read from the default branch, at " (commit(&listed.commit)) "." }
        } }
    };
    viewer.page(Section::Repos, "Jobs", content)
}
