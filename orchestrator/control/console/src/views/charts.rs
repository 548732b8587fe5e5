//! Charts, as SVG with no style of its own, which the content policy would refuse. Each has its
//! figures as text too.

use super::parts::{duration, number, table};
use healhost_controller::api::Trends;
use healhost_ledger::db::figures::{Day, START_BOUNDS_MS, Starts};
use jiff::Timestamp;
use maud::{Markup, html};

const DAYS: i64 = 30;
const DAY_SECS: i64 = 24 * 3600;

/// A label, a tone, and the outcomes that it stands for.
const OUTCOME_GROUPS: [(&str, &str, &[&str]); 4] = [
    ("Healed", "good", &["healed"]),
    ("Needs a human", "warn", &["needs-human"]),
    (
        "Failed",
        "bad",
        &["no-fix", "rejected", "unverified", "error"],
    ),
    (
        "Nothing to fix",
        "plain",
        &[
            "already-green",
            "flaky",
            "environment",
            "skipped",
            "recorded",
        ],
    ),
];

/// Each date up to that of `now`, with what ended on it.
pub fn days(trends: &Trends, now: i64) -> Vec<(String, Day)> {
    let day = |ago: i64| {
        let time = Timestamp::from_second(now - ago * DAY_SECS).unwrap_or_default();
        let date = time.strftime("%Y-%m-%d").to_string();
        let day = trends.days.get(&date).cloned().unwrap_or_default();
        (date, day)
    };
    (0..DAYS).rev().map(day).collect()
}

pub fn outcomes(days: &[(String, Day)]) -> Markup {
    let series = OUTCOME_GROUPS.map(|(label, tone, outcomes)| {
        let count = |day: &Day| outcomes.iter().filter_map(|it| day.outcomes.get(*it)).sum();
        (
            label,
            tone,
            days.iter().map(|(_, day)| count(day)).collect(),
        )
    });
    stacked("Heals a day", days, &series)
}

pub fn tokens(days: &[(String, Day)]) -> Markup {
    let counts = days.iter().map(|(_, day)| day.tokens).collect();
    stacked("Tokens a day", days, &[("Tokens", "live", counts)])
}

/// Each series has a label, a tone and a count for each day.
fn stacked(title: &str, days: &[(String, Day)], series: &[(&str, &str, Vec<u64>)]) -> Markup {
    let sum =
        |day: usize, series: &[(_, _, Vec<u64>)]| series.iter().map(|it| it.2[day]).sum::<u64>();
    let most = (0..days.len())
        .map(|day| sum(day, series))
        .max()
        .unwrap_or(0);
    if most == 0 {
        return html! { p.faint { (title) ": none in " (DAYS) " days." } };
    }
    let height = |count: u64| 100.0 * count as f64 / most as f64;
    let headings: Vec<_> = ["Day, in UTC"]
        .into_iter()
        .chain(series.iter().map(|it| it.0))
        .collect();
    let rows = html! {
        @for (day, (date, _)) in days.iter().enumerate().rev().filter(|(day, _)| sum(*day, series) > 0) {
            tr { td { (date) } @for (label, _, counts) in series { td data-label=(label) { (number(counts[day])) } } }
        }
    };
    html! {
        figure.chart {
            figcaption { span { (title) } span { "up to " (number(most)) } }
            svg viewBox={ "0 0 " (days.len() * 10) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (day, (date, _)) in days.iter().enumerate() {
                    @for (level, (label, tone, counts)) in series.iter().enumerate().filter(|(_, it)| it.2[day] > 0) {
                        rect class=(tone) x=(day * 10 + 1) width="8"
                            y=(format!("{:.2}", 100.0 - height(sum(day, &series[..=level]))))
                            height=(format!("{:.2}", height(counts[day]))) {
                            title { (date) ": " (label) ", " (number(counts[day])) }
                        }
                    }
                }
            }
            div.axis { @for (date, _) in days.first().into_iter().chain(days.last()) { span { (date) } } }
        }
        ul.legend {
            @for (label, tone, counts) in series {
                li { span class={ "swatch " (tone) } {} (label) " " b { (number(counts.iter().sum())) } }
            }
        }
        details { summary { (title) ", as a table" } (table(&headings, rows)) }
    }
}

/// How much of a ceiling is used.
pub fn meter(label: &str, share: f64, figures: &str) -> Markup {
    let tone = match share {
        1.0.. => "bad",
        0.8.. => "warn",
        _ => "live",
    };
    html! { div.meter { span { (label) } b { (figures) } (bar(tone, 0.0, share)) } }
}

/// A horizontal bar, between two shares of the whole width.
pub fn bar(tone: &str, start: f64, end: f64) -> Markup {
    // Zero of zero is no number, and counts as none.
    let percent = |share: f64| {
        format!(
            "{:.1}%",
            if share > 0.0 {
                share.min(1.0) * 100.0
            } else {
                0.0
            }
        )
    };
    html! {
        svg.track aria-hidden="true" {
            rect class=(tone) x=(percent(start)) width=(percent(end - start)) height="100%" rx="2" {}
        }
    }
}

pub fn vm_starts(trends: &Trends) -> Markup {
    html! {
        @if trends.vm_starts.is_empty() { p.faint { "No VM has been started." } }
        @for (vmm, kinds) in &trends.vm_starts {
            @for (kind, starts) in kinds {
                h3 { (vmm) " " (kind) }
                p.hint {
                    (number(starts.count)) " in all, " (duration((starts.total_ms / starts.count.max(1)).cast_signed())) " on average"
                    @if vmm == "qemu" { ", which may be emulated" }
                }
                (histogram(starts))
            }
        }
    }
}

fn histogram(starts: &Starts) -> Markup {
    let within = |bound: &u64| starts.within.get(bound).copied().unwrap_or(0);
    let limits = START_BOUNDS_MS
        .iter()
        .map(|it| (format!("≤ {}", duration(it.cast_signed())), within(it)));
    let mut below = 0;
    let buckets = limits
        .chain([("longer".to_owned(), starts.count)])
        .map(|(label, total)| {
            (
                label,
                total.saturating_sub(std::mem::replace(&mut below, total)),
            )
        });
    html! {
        div.histogram {
            @for (label, count) in buckets.filter(|(_, count)| *count > 0) {
                span { (label) } (bar("live", 0.0, count as f64 / starts.count as f64)) b { (number(count)) }
            }
        }
    }
}
