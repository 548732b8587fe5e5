//! The report as one page, which loads nothing and runs nothing.
//!
//! Maud escapes what came from an older report or a command line, and the page's own policy
//! backs it up. Each chart has a table with the same figures.

mod charts;
mod samples;

use super::sheets;
use super::{Comparison, Kind, Report, Verdict};
use crate::html::{SHEET_STYLE, head};
use maud::{DOCTYPE, Markup, html};

impl Report {
    pub fn to_html(&self, old: Option<&Self>) -> String {
        let title = html! { "healhost bench" @if self.emulated { " (emulated)" } };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                (head(title, &[SHEET_STYLE, include_str!("style.css")]))
                body { main {
                    (summary(self))
                    h2 { "Targets" }
                    (sheets::targets(self).to_html("Targets"))
                    @if let Some(old) = old { (comparison(&self.compare(old))) }
                    (phases(self))
                    h2 { "Samples" }
                    (samples::samples(self, old))
                    (sheets::measures(self).to_html("Percentiles"))
                    p.aside { "A p95 needs 20 samples, and a p99 needs 100." }
                    @if !self.sweep.is_empty() {
                        h2 { "Verifies an hour" }
                        (charts::sweep(self, old))
                        (sheets::sweep(self).to_html("The sweep"))
                        p.aside {
                            "Memory is the most that was seen: private for one VM, and resident "
                            "for the orchestrator."
                        }
                    }
                } }
            }
        };
        page.into_string() + "\n"
    }
}

fn summary(report: &Report) -> Markup {
    let targets = report.targets();
    let count = |verdict| targets.iter().filter(|it| it.verdict == verdict).count();
    let best = report.sweep.iter().map(|it| it.per_hour).reduce(f64::max);
    let headlines = [
        ("Cold boot", Some(report.cold_boot_ms.p50), "ms"),
        ("Restore", Some(report.restore_ms.p50), "ms"),
        ("Pooled start", Some(report.pooled_ms.p50), "ms"),
        ("Verify", Some(report.verify_ms.p50), "ms"),
        ("Verifies, at best", best, "an hour"),
        ("Idle VM", Some(report.idle_vm_mib.p50), "MiB"),
    ];
    html! {
        h1 { "healhost bench" }
        p.reason {
            "Targets: " (count(Verdict::Met)) " met, " (count(Verdict::Missed)) " missed"
            @if let absent @ 1.. = count(Verdict::NotMeasured) { ", " (absent) " not measured" }
        }
        @for (mark, meaning) in sheets::warnings(report) {
            p.alarm.doubt role="note" { (mark) ": " (meaning) }
        }
        ul.tiles { @for (name, value, unit) in headlines {
            @if let Some(value) = value {
                li { span.aside { (name) } " " b { (sheets::figure(value)) } " " (unit) }
            }
        } }
        dl { @for (name, fact) in sheets::facts(report) { dt { (name) } dd { (fact) } } }
    }
}

fn comparison(comparison: &Comparison) -> Markup {
    let differences = sheets::differences(comparison);
    html! {
        h2 { "Old against new" }
        p { "Compared with " (sheets::older(comparison)) "." }
        @if !differences.is_empty() {
            div.alarm.doubt role="note" {
                "NOT LIKE FOR LIKE:"
                ul { @for difference in differences { li { (difference) } } }
            }
        }
        (charts::changes(comparison))
        (sheets::changes(comparison).to_html("Changes"))
    }
}

fn phases(report: &Report) -> Markup {
    html! {
        h2 { "Where the time goes" }
        (charts::phases(report, Kind::Boot, "A cold boot, to the end of its first command"))
        (charts::phases(report, Kind::Restore, "A start from a snapshot, to the same point"))
        (charts::phases(report, Kind::Verify, "A whole verify"))
        (charts::phases(report, Kind::Heal, "A whole heal"))
        (sheets::phases(report).to_html("Phases"))
        p.aside { "Each phase is its own median, so they need not add up to the whole." }
    }
}
