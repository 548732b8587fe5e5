//! Every timed sample as a dot. The axis is logarithmic, since a verify takes some hundred times
//! as long as a pooled start.

use super::charts::{OLD_AND_NEW, across, chart};
use crate::benchmark::report::sheets::figure;
use crate::benchmark::report::{Kind, Report, Spread, rounded};
use maud::{Markup, html};

/// An older report may have any number.
const MAX_DOTS: usize = 200;
/// The least figure above zero that a report holds.
const SHORTEST_MS: f64 = 0.01;
/// What stays free at each end, for the axis's labels.
const MARGIN: f64 = 0.04;
const LABEL: usize = 20;
const STRIP: usize = 16;

pub fn samples(report: &Report, old: Option<&Report>) -> Markup {
    let timed = (report.measures().into_iter()).filter(|it| it.kind != Kind::Memory);
    let rows: Vec<_> = (timed.map(|it| (it, old.and_then(|old| old.measure(it.name))))).collect();
    let spreads = || (rows.iter()).flat_map(|(new, old)| old.iter().copied().chain([new.spread]));
    let power = |time: f64| time.max(SHORTEST_MS).log10();
    let first = spreads().map(|it| power(it.min)).fold(f64::MAX, f64::min) - 0.05;
    let last = (spreads().map(|it| power(it.max))).fold(first + 1.0, f64::max) + 0.05;
    let x = |time| across(MARGIN + (power(time) - first) / (last - first) * (1.0 - 2.0 * MARGIN));
    let strip = |class: &str, top: usize, spread: &Spread| {
        let step = spread.values.len().div_ceil(MAX_DOTS).max(1);
        html! {
            g class={ "dots " (class) } {
                // Dots stand at several heights, so that close ones do not hide each other.
                @for (at, time) in spread.values.iter().step_by(step).enumerate() {
                    circle cx=(x(*time)) cy=(top + 3 + at * 3 % 8) r="3" {}
                }
            }
            line.median x1=(x(spread.p50)) x2=(x(spread.p50)) y1=(top - 1) y2=(top + 14) {
                title { "p50: " (figure(spread.p50)) " ms" }
            }
        }
    };
    let runs = if old.is_some() { 2 } else { 1 };
    let row_height = LABEL + STRIP * runs + 4;
    let bottom = rows.len() * row_height;
    let ticks = (-2..=9).flat_map(|power| [1.0, 3.0].map(|it| rounded(it * 10_f64.powi(power), 2)));
    let ticks = ticks.filter(|time| (first..=last).contains(&power(*time)));
    let drawing = html! {
        @for row in (0..rows.len()).step_by(2) {
            rect.stripe y=(row * row_height) width="100%" height=(row_height) {}
        }
        @for time in ticks {
            line x1=(x(time)) x2=(x(time)) y2=(bottom) {}
            text.middle.faint x=(x(time)) y=(bottom + 16) {
                @if time < 1000.0 { (time) " ms" } @else { (time / 1000.0) " s" }
            }
        }
        @for (row, (new, old)) in rows.iter().enumerate() {
            @let top = row * row_height;
            text x="6" y=(top + 15) { (new.title) }
            (strip("c0", top + LABEL, new.spread))
            @if let Some(old) = old { (strip("plain", top + LABEL + STRIP, old)) }
        }
    };
    let legend = &OLD_AND_NEW[..if old.is_some() { 2 } else { 0 }];
    let caption = "Each sample and the median, on a logarithmic axis";
    chart(caption, legend, bottom + 22, drawing)
}
