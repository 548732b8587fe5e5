//! What an approver needs: the doubts, the patch, the red and green runs, and the forms to answer.

use super::diff::diff;
use crate::views::frame::Viewer;
use crate::views::parts::{badge, duration, notice, output, sentence, text};
use healhost_controller::api::{HealDetails, OfferDetails, ShownPatch};
use healhost_domain::watch::{MAX_HINT_CHARS, OfferState};
use healhost_ledger::{Record, RunRecord};
use maud::{Markup, html};

pub fn patch_and_runs(details: &HealDetails) -> Markup {
    let HealDetails {
        record,
        patch,
        offer,
        ..
    } = details;
    html! {
        @if let Some(ShownPatch { problem: Some(why), .. }) = patch {
            (notice("bad", html! { b { "Do not trust this patch: " } (text(why)) }))
        }
        @if let Some(offer) = offer { (doubts(offer)) }
        @if let Some(patch) = patch { (diff(&patch.text)) }
        (runs(record))
        @if !record.evidence.is_empty() {
            h3 { "Evidence" }
            ul.checks {
                @for clause in &record.evidence { li { (sentence(clause)) } }
                @if let Some(ShownPatch { problem: None, sha256, .. }) = patch {
                    li { "This host's signed proof holds for the patch with SHA-256 " code { (sha256) } "." }
                }
            }
        }
    }
}

fn doubts(offer: &OfferDetails) -> Markup {
    html! {
        @if let Some(why) = &offer.unverified {
            (notice("bad", html! { b { "This patch is not verified: " } (text(why)) }))
        }
        @if !offer.doubts.is_empty() {
            (notice("warn", html! {
                b { "Look closely. healhost has doubts:" }
                ul { @for doubt in &offer.doubts { li { (sentence(doubt)) } } }
            }))
        }
        @if !offer.summary.is_empty() {
            p.account { span.faint { "The fixer says: " } (text(&offer.summary)) }
        }
    }
}

/// The first red run and the last with the patch stand side by side. The others are a click away.
fn runs(record: &Record) -> Markup {
    let own = || record.runs.iter().filter(|run| run.other_check.is_none());
    let is_last_patch = |run: &&RunRecord| {
        run.subject == "patch" && record.tree.as_ref().is_none_or(|tree| *tree == run.tree)
    };
    let mut main: Vec<_> = [own().find(|run| !run.green), own().rfind(is_last_patch)]
        .into_iter()
        .flatten()
        .collect();
    main.dedup_by_key(|run| &run.vm);
    let others: Vec<_> = record
        .runs
        .iter()
        .filter(|run| main.iter().all(|it| it.vm != run.vm))
        .collect();
    let ci = record.events.iter().find(|event| event.kind == "ci");
    html! {
        @if ci.is_none() && record.runs.is_empty() { p.faint { "The check was never run." } }
        div.pair { @for one in &main { (run(one)) } }
        @if ci.is_some() || !others.is_empty() {
            details open[main.is_empty()] {
                summary { "More runs (" (others.len() + usize::from(ci.is_some())) ")" }
                div.pair {
                    @if let Some(ci) = ci { div { p { (badge("red")) " in CI" } (output(&ci.detail)) } }
                    @for one in others { (run(one)) }
                }
            }
        }
    }
}

fn run(run: &RunRecord) -> Markup {
    html! {
        div {
            p {
                (badge(if run.green { "green" } else { "red" })) " " (text(&run.describe_subject()))
                br;
                span.hint {
                    (text(&run.result))
                    @if let Some(tests) = run.describe_tests() { " · " (tests) }
                    " · " (duration(run.duration_ms))
                }
            }
            (output(if run.excerpt.trim().is_empty() { "(It printed nothing.)" } else { &run.excerpt }))
        }
    }
}

/// How the offer stands, and what the viewer can do about it.
pub fn decision(viewer: &Viewer, details: &HealDetails) -> Markup {
    let id = super::id_of(details);
    let undecided = details.offer.as_ref().filter(|offer| offer.is_undecided);
    let retry = html! {
        label {
            span { "A hint for the fixer, if you have one" }
            textarea name="hint" rows="3" maxlength=(MAX_HINT_CHARS) {}
        }
        p.hint {
            "It counts against the same budgets and limits as any heal."
            @if undecided.is_some() { " This patch is withdrawn." }
        }
        button { "Retry" }
    };
    html! {
        @if details.offer.is_some() || details.may_retry {
            footer.decision {
                @if let Some(offer) = &details.offer { (standing(offer)) }
                @match undecided.zip(details.patch.as_ref()) {
                    Some((offer, patch)) if details.may_steer => {
                        (viewer.form(&format!("/heals/{id}/decision"), answer(offer, patch, details.cannot_approve)))
                    }
                    Some(_) => p.faint { "Only someone who may write to the repository can decide." },
                    None => {}
                }
                @if details.may_retry {
                    details { summary { "Retry with a hint" } (viewer.form(&format!("/heals/{id}/retry"), retry)) }
                }
            }
        }
    }
}

fn standing(offer: &OfferDetails) -> Markup {
    html! {
        @match (offer.state, &offer.pull) {
            (OfferState::Awaiting, _) if offer.approvers_needed < 2 => {}
            (OfferState::Awaiting, _) => p {
                "It needs two approvers, and neither may be the commit's author. "
                @for name in &offer.approvers { b { (text(name)) } " has approved." }
            },
            (state, pull) => p {
                (badge(state.name())) " "
                @match pull.as_ref().filter(|_| matches!(state, OfferState::Open | OfferState::Added | OfferState::Merged)) {
                    Some(url) => {
                        a href=(url) { "Open the pull request" } "."
                        @if let Some(who) = &offer.decided_by { " Approved by " (text(who)) "." }
                    }
                    None => (sentence(&offer.reason)),
                }
            },
        }
    }
}

/// The digest is that of the bytes on this page, so no other patch can be approved from it.
fn answer(offer: &OfferDetails, patch: &ShownPatch, cannot_approve: bool) -> Markup {
    html! {
        @if cannot_approve { p.hint { "To approve it, sign in with your account on the forge, or comment there." } }
        input type="hidden" name="sha256" value=(patch.sha256);
        input type="hidden" name="measured_by" value=(offer.measured_by);
        div.filters {
            // In a field of one line, Enter would press the first button.
            label.grow { span { "A note for the record, if you like" } textarea name="reason" rows="1" maxlength="500" {} }
            button.primary name="verdict" value="approve" disabled[patch.problem.is_some() || cannot_approve] { "Approve" }
            button.danger name="verdict" value="decline" { "Decline" }
        }
    }
}
