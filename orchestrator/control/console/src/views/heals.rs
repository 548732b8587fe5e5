//! The list of heals, with its search.

use super::frame::{Section, Viewer};
use super::parts::{
    self, empty, heal_link, href, outcome_badge, pager, recorded_time, search_box, text,
};
use healhost_base::text::one_line;
use healhost_controller::api::{HealSummary, Paged};
use healhost_domain::Outcome;
use maud::{Markup, html};
use serde::Deserialize;

/// The query of the page. An empty field does not filter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub q: String,
    pub repo: String,
    pub outcome: String,
    pub after: Option<String>,
}

pub fn page(
    viewer: &Viewer,
    search: &Search,
    heals: &Paged<HealSummary>,
    repos: &[String],
) -> Markup {
    let filters = [
        ("q", &*search.q),
        ("repo", &search.repo),
        ("outcome", &search.outcome),
    ];
    let at = |after: &str| href("/heals", filters.into_iter().chain([("after", after)]));
    let is_filtered = filters.iter().any(|(_, value)| !value.is_empty());
    let outcomes = Outcome::ALL
        .into_iter()
        .filter(|it| *it != Outcome::Planned);
    let content = html! {
        header.title { h1 { "Heals" } }
        form.filters role="search" action="/heals" {
            (search_box("Heal id, commit, or words in the check or reason", &search.q))
            (choice("Repository", "repo", &search.repo, repos.iter().map(String::as_str)))
            (choice("Outcome", "outcome", &search.outcome, outcomes.map(Outcome::name)))
            button { "Search" }
        }
        @if !heals.items.is_empty() {
            div.card.flush { (table(&heals.items, true)) }
        } @else if heals.next.is_some() {
            (empty("No match so far", html! { "A search reads a thousand heals at a time. Look further back." }))
        } @else if is_filtered {
            (empty("No heal matches", html! { "Try fewer words, or " a href="/heals" { "clear the filters" } "." }))
        } @else {
            (empty("No heals yet", html! {
                "A heal starts when CI turns red in a " a href="/repos" { "watched repository" } "."
            }))
        }
        (pager(search.after.as_ref().map(|_| at("")), heals.next.as_deref().map(at)))
    };
    viewer.page(Section::Heals, "Heals", content)
}

pub fn table(heals: &[HealSummary], shows_repo: bool) -> Markup {
    let rows = html! {
        @for heal in heals {
            tr {
                td.tight { (heal_link(&heal.id)) }
                td.tight { (outcome_badge(heal.outcome)) }
                td {
                    @if shows_repo { b { (text(&heal.repo)) } " " }
                    (parts::commit(&heal.base)) " " span.faint { (text(&one_line(&heal.check, 80))) }
                    div.hint { (text(&one_line(heal.reason.as_ref().unwrap_or(&heal.state), 200))) }
                }
                td.tight data-label="Tokens" { (parts::number(heal.tokens.unsigned_abs())) }
                td.tight.faint { (recorded_time(&heal.started_at)) }
            }
        }
    };
    parts::table(&["Heal", "Outcome", "Failure", "Tokens", "Started"], rows)
}

fn choice<'a>(
    label: &str,
    name: &str,
    chosen: &str,
    values: impl Iterator<Item = &'a str>,
) -> Markup {
    html! {
        label {
            span { (label) }
            select name=(name) {
                option value="" { "Any" }
                @for value in values { option selected[value == chosen] { (value) } }
            }
        }
    }
}
