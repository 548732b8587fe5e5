//! Bar charts. Across they are in percent and down in pixels, so text keeps its size on any screen.

use crate::benchmark::report::sheets::{self, figure};
use crate::benchmark::report::{Comparison, Kind, Report, ratio};
use crate::sheet::Tone;
use maud::{Markup, html};

/// As many as the style sheet has.
const COLOURS: usize = 8;
pub const OLD_AND_NEW: [(&str, &str); 2] = [("c0", "this run"), ("plain", "the older run")];

pub fn across(share: f64) -> String {
    format!("{:.2}%", share.clamp(0.0, 1.0) * 100.0)
}

fn share(part: f64, whole: f64) -> f64 {
    ratio(part, whole).unwrap_or(0.0)
}

/// The legend pairs a class with its meaning.
pub fn chart(
    caption: &str,
    legend: &[(impl AsRef<str>, impl AsRef<str>)],
    height: usize,
    drawing: Markup,
) -> Markup {
    html! { figure {
        figcaption {
            b { (caption) }
            @for (class, meaning) in legend {
                " " span.key { i class=(class.as_ref()) {} (meaning.as_ref()) }
            }
        }
        svg role="img" aria-label={ (caption) ". The next table has the figures." }
            width="100%" height=(height) { (drawing) }
    } }
}

/// One stacked bar for each measure of a kind, all to one scale.
pub fn phases(report: &Report, kind: Kind, caption: &str) -> Markup {
    const ROW: usize = 46;
    let all = report.measures();
    // A phase has the same colour in every chart of starts.
    let mut names = Vec::new();
    let is_start = |kind| matches!(kind, Kind::Boot | Kind::Restore);
    let kin = (all.iter()).filter(|it| it.kind == kind || is_start(it.kind) && is_start(kind));
    for phase in kin.flat_map(|it| &it.spread.phases) {
        if !names.contains(&&phase.name) {
            names.push(&phase.name);
        }
    }
    let colour = |name: &String| {
        let at = names.iter().position(|it| *it == name).unwrap_or(0);
        format!("c{}", at % COLOURS)
    };
    let shown: Vec<_> = all.iter().filter(|it| it.kind == kind).collect();
    let phases = || shown.iter().flat_map(|it| &it.spread.phases);
    let used = (names.iter()).filter(|name| phases().any(|phase| phase.name == ***name));
    let legend: Vec<_> = (used.map(|name| (colour(name), sheets::phase_name(name)))).collect();
    let lengths = shown.iter().map(|it| match &it.spread.phases[..] {
        [] => it.spread.p50,
        phases => phases.iter().map(|phase| phase.p50).sum(),
    });
    let longest = lengths.fold(0.0, f64::max);
    let bar = |top: usize, before: f64, time: f64, class: &str, name: &str| {
        html! {
            rect class=(class) x=(across(share(before, longest))) y=(top + 20)
                width=(across(share(time, longest))) height="18" {
                title { (sheets::phase_name(name)) ": " (figure(time)) " ms" }
            }
        }
    };
    let drawing = html! { @for (row, measure) in shown.iter().enumerate() {
        @let (top, spread) = (row * ROW, measure.spread);
        text y=(top + 14) { (measure.title) tspan.faint dx="8" { (figure(spread.p50)) " ms" } }
        @if spread.phases.is_empty() { (bar(top, 0.0, spread.p50, "plain", measure.title)) }
        @for (at, phase) in spread.phases.iter().enumerate() {
            @let before = spread.phases[..at].iter().map(|it| it.p50).sum();
            (bar(top, before, phase.p50, &colour(&phase.name), &phase.name))
        }
    } };
    chart(caption, &legend, shown.len() * ROW, drawing)
}

/// A column for each level, beside the older run's.
pub fn sweep(report: &Report, old: Option<&Report>) -> Markup {
    const TALLEST: f64 = 150.0;
    const BASE: f64 = 172.0;
    let levels = report.sweep.iter();
    let levels: Vec<_> =
        (levels.map(|new| (new, old.and_then(|it| it.load(new.requested))))).collect();
    let loads = (levels.iter()).flat_map(|(new, old)| old.iter().chain([new]));
    let best = loads.map(|load| load.per_hour).fold(0.0, f64::max);
    let slot = 1.0 / levels.len() as f64;
    let height = |per_hour: f64| (share(per_hour, best) * TALLEST).round();
    let column = |class: &str, left: f64, width: f64, per_hour: f64| {
        html! {
            rect class=(class) x=(across(left)) y=(BASE - height(per_hour)) width=(across(width))
                height=(height(per_hour)) { title { (figure(per_hour)) " an hour" } }
        }
    };
    let drawing = html! {
        @for (at, (new, old)) in levels.iter().enumerate() {
            @let middle = (at as f64 + 0.5) * slot;
            @let width = slot.min(0.2) * if old.is_some() { 0.36 } else { 0.6 };
            @let left = if old.is_some() { middle } else { middle - width / 2.0 };
            @if let Some(old) = old { (column("plain", middle - width, width, old.per_hour)) }
            (column("c0", left, width, new.per_hour))
            text.middle x=(across(left + width / 2.0)) y=(BASE - height(new.per_hour) - 6.0) {
                (figure(new.per_hour))
            }
            text.middle x=(across(middle)) y=(BASE + 18.0) { (new.requested) }
            @if new.failed > 0 {
                text.middle.bad x=(across(middle)) y=(BASE + 34.0) { (new.failed) " failed" }
            } @else if new.at_once < new.requested {
                text.middle.faint x=(across(middle)) y=(BASE + 34.0) { (new.at_once) " at once" }
            }
        }
        line x2="100%" y1=(BASE) y2=(BASE) {}
    };
    let legend = &OLD_AND_NEW[..if old.is_some() { 2 } else { 0 }];
    chart("By how many were requested at once", legend, 212, drawing)
}

/// A bar for each change: to the left for a fall, and to the right for a rise.
pub fn changes(comparison: &Comparison) -> Markup {
    const ROW: usize = 22;
    const ZERO: f64 = 0.68;
    const REACH: f64 = 0.3;
    let percents = comparison.changes.iter().filter_map(|it| it.percent);
    // Small changes stay small, and one huge rise does not flatten the rest.
    let widest = percents.map(f64::abs).fold(25.0, f64::max).min(100.0);
    let height = comparison.changes.len() * ROW;
    let drawing = html! {
        @for (row, change) in comparison.changes.iter().enumerate() {
            @let (top, percent) = (row * ROW, change.percent.unwrap_or(0.0));
            @let width = share(percent.abs(), widest).min(1.0) * REACH;
            @let (tone, verdict) = sheets::judgement(change);
            @let class = match tone { Tone::Good => "good", Tone::Bad => "bad", Tone::Plain => "plain" };
            @let falls = percent < 0.0;
            @if row % 2 == 0 { rect.stripe y=(top) width="100%" height=(ROW) {} }
            text x="6" y=(top + 15) { (change.title) }
            rect class=(class) x=(across(if falls { ZERO - width } else { ZERO })) y=(top + 4)
                width=(across(width)) height="14" { title { (verdict) } }
            text.faint.end[!falls] x=(across(ZERO)) dx=(if falls { 6 } else { -6 }) y=(top + 15) {
                (sheets::percent(change))
            }
        }
        line x1=(across(ZERO)) x2=(across(ZERO)) y2=(height) {}
    };
    let legend = [
        ("good", "better"),
        ("bad", "worse"),
        ("plain", "within noise, or too few samples"),
    ];
    chart("Change from the older run", &legend, height, drawing)
}
