//! One heal: in the console, and as the self-contained page of `show --html`.

mod diff;
pub mod review;
mod timeline;

use super::frame::{Section, Viewer};
use super::parts::{
    self, card, commit, heal_href, heal_link, notice, outcome_badge, recorded_time, repo_href,
    sentence, text,
};
use crate::assets::STYLE;
use healhost_base::text::one_line;
use healhost_controller::api::{HealDetails, Output};
use healhost_domain::Outcome;
use healhost_domain::watch::OfferState;
use healhost_ledger::Record;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// The self-contained page may load nothing and run nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// What a running heal's latest VM has printed, or why that is not shown.
type LiveOutput<'a> = Option<&'a Result<Output, String>>;

pub fn page(viewer: &Viewer, details: &HealDetails, output: LiveOutput) -> Markup {
    let (record, id) = (&details.record, id_of(details));
    let cancel = html! { button.danger { "Cancel this heal" } };
    let content = html! {
        @if record.outcome.is_none() && details.may_steer {
            div.actions { (viewer.form(&format!("/heals/{id}/cancel"), cancel)) }
        }
        (heading(details, true))
        div data-live=[phase(details).map(|_| format!("/heals/{id}/live"))] { (live(details, output)) }
        @if record.outcome.is_some() {
            (card("Review", html! { (review::patch_and_runs(details)) (review::decision(viewer, details)) }))
        }
        (record_of(details, true))
    };
    viewer.page(Section::Heals, &format!("Heal {id}"), content)
}

pub fn standalone(details: &HealDetails) -> String {
    let outcome = details.record.outcome.map_or("running", Outcome::name);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Heal " (id_of(details)) ": " (outcome) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                (heading(details, false))
                (timeline::steps(&details.record))
                (card("Review", review::patch_and_runs(details)))
                (record_of(details, false))
            } }
        }
    };
    page.into_string() + "\n"
}

/// What the script fetches again while the heal runs. It replaces each part that is marked, and
/// loads the whole page again once the phase has changed.
pub fn live(details: &HealDetails, output: LiveOutput) -> Markup {
    let record = &details.record;
    html! {
        div data-phase=[phase(details)] {
            div data-part="steps" { (timeline::steps(record)) }
            @if let Some(output) = output {
                (card("Live output", html! {
                    p.hint data-part="source" { @match output {
                        Ok(output) => { "From the " (output.role) " VM " code { (output.vm) } ". " (spend(record)) " so far." }
                        Err(why) => (sentence(why)),
                    } }
                    pre.output.tail tabindex="0" data-part="output" {
                        @if let Ok(output) = output { (text(&output.text)) }
                    }
                }))
                div data-part="vms" { (machines(record, true)) }
            }
        }
    }
}

pub fn output_page(viewer: &Viewer, heal: &str, output: &Output) -> Markup {
    let content = html! {
        header.title {
            h1 { "Output of the " (output.role) " VM" }
            p { code { (output.vm) } " of heal " (heal_link(heal)) @if output.is_cut { ". Only its end is shown." } }
        }
        div.card { @if output.text.is_empty() { p.faint { "It printed nothing." } } @else { (parts::output(&output.text)) } }
    };
    viewer.page(Section::Heals, "Output", content)
}

/// Where and when the heal ran.
pub fn subject(details: &HealDetails, has_links: bool) -> Markup {
    let record = &details.record;
    html! {
        p.faint {
            @match details.repo.as_ref() {
                Some(name) if has_links => a href=(repo_href(name)) { (name) },
                name => (text(name.unwrap_or(&record.repo))),
            }
            @if let Some(offer) = &details.offer {
                " · " (text(&offer.branch))
                @if let Some(number) = offer.mends { " · pull request " (number) }
            }
            " · " (commit(&record.base))
            @if let Some(at) = &record.started_at { " · " (recorded_time(at)) }
        }
    }
}

/// Present while the page will change by itself.
fn phase(details: &HealDetails) -> Option<&'static str> {
    match details.offer.as_ref().map(|offer| offer.state) {
        _ if details.record.outcome.is_none() => Some("running"),
        _ if details.is_in_progress => Some("ending"),
        Some(OfferState::Approved | OfferState::Pushed) => Some("publishing"),
        _ => None,
    }
}

fn heading(details: &HealDetails, has_links: bool) -> Markup {
    let record = &details.record;
    html! {
        header.title {
            h1 { "Heal " span.id { (id_of(details)) } " " (outcome_badge(record.outcome)) }
            (subject(details, has_links))
            @if let Some(reason) = &record.reason { p.reason { (sentence(reason)) } }
        }
    }
}

/// All else that the ledger has of it.
fn record_of(details: &HealDetails, has_links: bool) -> Markup {
    let record = &details.record;
    let is_live = has_links && record.outcome.is_none();
    html! {
        @if !is_live { (machines(record, has_links)) }
        (card("Facts", facts(details, has_links)))
        section.card { details { summary { h2 { "Events" } } (events(record)) } }
    }
}

fn machines(record: &Record, has_links: bool) -> Markup {
    let refused = record.events.iter().filter(|event| event.kind == "refused");
    let refused: Vec<_> = refused.collect();
    let content = html! {
        (timeline::vms(record, has_links))
        h3 { "Denied egress" }
        @if record.denied.is_empty() && refused.is_empty() {
            p.faint { "No VM was refused anything." }
        } @else {
            (notice("warn", html! { ul.plain {
                @for denied in &record.denied {
                    li { "The firewall refused " code { (text(&denied.to)) } " from " (denied.vm) "." }
                }
                @for event in refused { li { (text(&event.detail)) } }
            } }))
        }
    };
    card("VMs", content)
}

fn facts(details: &HealDetails, has_links: bool) -> Markup {
    let record = &details.record;
    let failure = (record.class.as_ref().zip(record.fingerprint.as_ref()))
        .map(|(class, fingerprint)| format!("{class}, with the fingerprint {fingerprint}"));
    let fixer = record.fixer.as_ref().map(|name| match record.confidence {
        Some(share) => format!("{name}, with a confidence of {share}"),
        None => name.clone(),
    });
    let facts = [
        ("Repository", Some(record.repo.clone())),
        ("Base", Some(record.base.clone())),
        ("Check", Some(record.check.clone())),
        ("Failure", failure),
        ("Fixer", fixer),
        ("Spend", Some(spend(record))),
        ("Verified tree", record.tree.clone()),
        ("Logs", record.logs.clone()),
    ];
    let files = format!("/api/v1{}", heal_href(id_of(details)));
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { dt { (name) } dd.mono { (text(&value)) } }
            }
            @if has_links && record.tree.is_some() {
                dt { "Download" }
                dd { a href={ (files) "/patch" } { "fix.patch" } " · " a href={ (files) "/proof" } { "proof.json" } }
            }
        }
    }
}

fn spend(record: &Record) -> String {
    let tokens = parts::number(record.tokens.unsigned_abs());
    match record.money.unsigned_abs() {
        0 => format!("{tokens} tokens"),
        money => format!("{tokens} tokens, which cost {}", parts::cost(money)),
    }
}

fn events(record: &Record) -> Markup {
    let rows = html! {
        @for event in record.events.iter().filter(|event| event.kind != "ci") {
            tr {
                td.tight.faint { (event.at.get(11..19).unwrap_or_default()) }
                td.tight { b { (one_line(event.name(), 40)) } }
                td { (text(&event.detail)) }
            }
        }
    };
    parts::table(&["UTC", "Event", "Detail"], rows)
}

fn id_of(details: &HealDetails) -> &str {
    details.record.id.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_controller::api::{OfferDetails, ShownPatch};
    use healhost_ledger::RunRecord;

    const HOSTILE: &str = "</pre><script>alert(1)</script><img src=x>\x1b]0;x\x07\u{202e}";

    #[test]
    fn a_guests_words_stay_text() {
        let text = || HOSTILE.to_owned();
        let record = Record {
            outcome: Some(Outcome::Healed),
            reason: Some(text()),
            repo: text(),
            check: text(),
            fixer: Some(text()),
            evidence: vec![text()],
            runs: vec![RunRecord {
                other_check: Some(text()),
                excerpt: text(),
                ..RunRecord::default()
            }],
            ..Record::default()
        };
        let patch = Some(ShownPatch {
            text: format!("diff --git a/{HOSTILE} b/x\n@@ {HOSTILE}\n+{HOSTILE}\n"),
            sha256: String::new(),
            problem: Some(text()),
        });
        let offer = Some(OfferDetails {
            branch: text(),
            summary: text(),
            doubts: vec![text()],
            unverified: Some(text()),
            ..OfferDetails::default()
        });
        let page = standalone(&HealDetails {
            record,
            patch,
            offer,
            ..HealDetails::default()
        });
        for live in ["<script", "<img", "\x1b", "\x07", "\u{202e}"] {
            assert!(!page.contains(live), "{live:?} is in {page}");
        }
        assert_eq!(page.matches("&lt;script&gt;").count(), 16);
    }
}
