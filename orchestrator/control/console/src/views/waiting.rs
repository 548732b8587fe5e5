//! The patches that need the viewer's answer.

use super::frame::{Section, Viewer};
use super::heal::{review, subject};
use super::parts::{empty, heal_href, href, notice, outcome_badge, repo_href, text};
use healhost_controller::api::{HealDetails, Rights, Waiting};
use maud::{Markup, html};

pub fn page(viewer: &Viewer, waiting: &Waiting) -> Markup {
    let Waiting {
        patches: waiting,
        unreadable,
    } = waiting;
    let rights = &viewer.caller.rights;
    let title = if *rights == Rights::Auditor {
        "Waiting for approval"
    } else {
        "Waiting for me"
    };
    let has_no_repos = matches!(rights, Rights::Repos(repos) if repos.is_empty());
    let content = html! {
        header.title {
            h1 { (title) }
            p { "Nothing is pushed until it is approved. An approved patch becomes a draft pull request." }
        }
        @for name in unreadable {
            (notice("bad", html! { "The patches of " a href=(repo_href(name)) { (name) } " cannot be read." }))
        }
        @if has_no_repos {
            (empty("No repositories to show", html! {
                "You see a repository here once you may read it on the forge, and healhost watches it."
            }))
        } @else if waiting.items.is_empty() {
            (empty("Nothing is waiting", html! {
                "When healhost has a fix for a repository that you may write to, it appears here. "
                a href="/heals" { "See what it has been doing" } "."
            }))
        }
        @for details in &waiting.items { (patch(viewer, details)) }
        @if let Some(next) = &waiting.next {
            nav.pager aria-label="Pages" {
                a.button href=(href("/", [("after", &**next)])) rel="next" { "More patches" }
            }
        }
    };
    viewer.page(Section::Waiting, title, content)
}

fn patch(viewer: &Viewer, details: &HealDetails) -> Markup {
    let id = details.record.id.as_deref().unwrap_or_default();
    let check = details.offer.as_ref().map_or("", |offer| &offer.check);
    html! {
        article.card {
            header.subject {
                h2 { a href=(heal_href(id)) { "Fix for " (text(check)) } " " (outcome_badge(details.record.outcome)) }
                (subject(details, true))
            }
            (review::patch_and_runs(details))
            (review::decision(viewer, details))
        }
    }
}
