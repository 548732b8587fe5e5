//! The audit trail.

use super::frame::{Section, Viewer};
use super::parts::{empty, heal_link, href, pager, recorded_time, search_box, table, text};
use healhost_base::text::one_line;
use healhost_controller::api::{AuditEvent, Paged};
use maud::{Markup, html};

/// An event can hold a whole digest of a log. Its heal's page shows that.
const MAX_DETAIL_CHARS: usize = 600;

pub fn page(viewer: &Viewer, words: &str, events: &Paged<AuditEvent>) -> Markup {
    let rows = html! {
        @for event in &events.items {
            tr {
                td.tight.faint title=(event.hash) { (event.seq) }
                td.tight.faint { (recorded_time(&event.at)) }
                td.tight { b { (text(event.state.as_ref().filter(|_| event.kind == "state").unwrap_or(&event.kind))) } }
                td.tight { @if let Some(heal) = &event.heal { (heal_link(heal)) } }
                td { (text(&one_line(&event.detail, MAX_DETAIL_CHARS))) }
            }
        }
    };
    let next = events
        .next
        .as_ref()
        .map(|next| href("/audit", [("q", words), ("after", next)]));
    let content = html! {
        header.title {
            h1 { "Audit trail" }
            p { "Each event is chained to the one before it, and signed. This page shows them as they \
                 are stored: check an export with " code { "healhost audit verify" } "." }
        }
        form.filters role="search" action="/audit" {
            (search_box("A person, a heal, or any words", words))
            button { "Search" }
            a.button href="/api/v1/audit/export" download { "Export" }
        }
        @if !events.items.is_empty() {
            div.card.flush { (table(&["No.", "Time", "Event", "Heal", "Detail"], rows)) }
        } @else if next.is_some() {
            (empty("No match so far", html! { "A search reads a thousand events at a time. Look further back." }))
        } @else {
            (empty("No events", html! { "Nothing that matches has been recorded." }))
        }
        (pager(None, next))
    };
    viewer.page(Section::Audit, "Audit trail", content)
}
