//! How much each kept line adds to an account of the failure.
//!
//! A line that tells of a failure has a worth of its own, by its kind and its place, which falls
//! with each better line like it. It lends some to its neighbours, as does the end of the step.

use super::signal::{KINDS, Kind};
use super::store::Line;
use foldhash::fast::RandomState;
use std::cmp::Reverse;
use std::collections::HashMap;

/// How many lines after a failed test's name can still be its report.
const REPORT: u64 = 300;
/// How many lines at the end of a step are its last words.
const ENDING: u64 = 40;

/// `failed` holds the steps that failed, in order. If there is none, any step may have.
pub(super) fn appraise(lines: &[Line], failed: &[u64]) -> Vec<f32> {
    let mut worth = Vec::with_capacity(lines.len());
    for step in lines.chunk_by(|a, b| a.step == b.step) {
        let rank = failed.iter().position(|index| *index == step[0].step);
        let is_last = worth.len() + step.len() == lines.len();
        let (share, has_failed) = match rank {
            Some(0) => (1.0, true),
            Some(_) => (0.75, true),
            None if failed.is_empty() => (1.0, is_last),
            None => (0.25, false),
        };
        worth.extend(within_step(step, has_failed).iter().map(|w| w * share));
    }
    let mut seen =
        HashMap::<&str, usize, _>::with_capacity_and_hasher(lines.len(), RandomState::default());
    for at in best_first(&worth) {
        let copies = seen.entry(lines[at].text.trim_start()).or_default();
        worth[at] *= [1.0, 0.4, 0.2].get(*copies).unwrap_or(&0.0);
        *copies += 1;
    }
    worth
}

/// The places of the lines that have any worth. Of equals, the earlier comes first.
pub(super) fn best_first(worth: &[f32]) -> Vec<usize> {
    let mut order: Vec<_> = (0..worth.len()).filter(|at| worth[*at] > 0.0).collect();
    // The bits of positive numbers are in the same order as they are.
    order.sort_by_key(|at| Reverse(worth[*at].to_bits()));
    order
}

fn within_step(lines: &[Line], has_failed: bool) -> Vec<f32> {
    let mut own = by_place(lines, has_failed);
    thin_repeats(lines, &mut own);
    let mut worth = own.clone();
    for (at, line) in lines.iter().enumerate().filter(|(at, _)| own[*at] > 0.0) {
        let (before, mut after) = line.kind.reach();
        // Under pytest's title comes the test's source. Its marked lines speak for themselves.
        if line.kind == Kind::Failed && line.text.starts_with('_') {
            after = 1;
        }
        lend(lines, &mut worth, at, (0..at).rev(), own[at] * 0.7, before);
        lend(
            lines,
            &mut worth,
            at,
            at + 1..lines.len(),
            own[at] * 0.85,
            after,
        );
    }
    lend_to_files(lines, &own, &mut worth);
    if has_failed {
        let mut share = 0.85_f32;
        for (line, worth) in lines.iter().zip(&mut worth).rev() {
            *worth = worth.max(share * interest(line.kind).min(interest(Kind::Plain)));
            share *= if share > 0.1 { 0.87 } else { 0.99 };
        }
    }
    worth
}

/// ESLint and its like name a file once, above all of its complaints.
fn lend_to_files(lines: &[Line], own: &[f32], worth: &mut [f32]) {
    let mut file = None;
    for (at, line) in lines.iter().enumerate() {
        let text = line.text.trim_start();
        let is_complaint =
            text.len() < line.text.len() && text.starts_with(|c: char| c.is_ascii_digit());
        if at > 0 && lines[at - 1].number + 1 != line.number {
            file = None;
        }
        match file {
            _ if !is_complaint => file = Some(at),
            Some(file) if line.kind == Kind::Diagnostic => worth[file] = worth[file].max(own[at]),
            _ => {}
        }
    }
}

/// Tests that pass log errors too. Those in a failed test's report, or near the end, count most.
fn by_place(lines: &[Line], has_failed: bool) -> Vec<f32> {
    let end = lines.last().map_or(0, |line| line.number);
    let has_reports = lines.iter().any(|line| line.kind == Kind::Failed);
    let mut report_end = 0;
    let weigh = |line: &Line| {
        match line.kind {
            Kind::Failed => report_end = line.number + REPORT,
            Kind::Passed => report_end = 0,
            _ => {}
        }
        let nearness = 300.0 / (300.0 + (end - line.number) as f32);
        let place = match line.kind {
            Kind::Step if !has_failed => 0.0,
            // These runners name the test again, with its file or its cause.
            Kind::Failed if line.text.trim_start().starts_with(['_', '✕']) => 0.8,
            Kind::Step | Kind::Failed | Kind::Summary | Kind::Diagnostic => 1.0,
            _ if line.text.starts_with("##[error]") => 1.0,
            _ if line.number <= report_end || end - line.number < ENDING => 1.0,
            _ if has_reports => 0.5 + 0.3 * nearness,
            _ => 0.75 + 0.25 * nearness,
        };
        line.kind.weight() * place
    };
    lines.iter().map(weigh).collect()
}

/// So that a hundred failures of one sort leave room for one of another.
fn thin_repeats(lines: &[Line], worth: &mut [f32]) {
    let (mut shapes, mut kinds) = (HashMap::<u64, f32, RandomState>::default(), [0.0; KINDS]);
    // The first error is often the cause of the rest, however far it is from the end.
    let mut firsts = [None; KINDS];
    for (at, line) in lines.iter().enumerate() {
        firsts[line.kind as usize].get_or_insert(at);
    }
    for at in best_first(worth) {
        let kind = lines[at].kind as usize;
        let (alike, akin) = (
            shapes.entry(lines[at].shape()).or_default(),
            &mut kinds[kind],
        );
        if firsts[kind] != Some(at) {
            worth[at] /= (1.0 + 0.3 * *alike) * (1.0 + 0.06 * *akin);
        }
        *akin += if *alike == 0.0 { 1.0 } else { 0.2 };
        *alike += 1.0;
    }
}

/// Gives a falling `share` to the lines on one side of the line at `from`.
fn lend(
    lines: &[Line],
    worth: &mut [f32],
    from: usize,
    side: impl Iterator<Item = usize>,
    mut share: f32,
    reach: u8,
) {
    if reach == 0 {
        return;
    }
    let fall = 0.5_f32.powf(1.0 / f32::from(reach));
    let mut frames = 0;
    for (at, distance) in side.zip(1..=u64::from(reach) * 6) {
        let line = &lines[at];
        if line.kind == Kind::Passed || line.number.abs_diff(lines[from].number) != distance {
            break;
        }
        frames += u8::from(line.kind == Kind::Frame);
        // A trace's first places in the project say where; the rest say how it got there.
        let is_deep = line.kind == Kind::Frame && frames > 3;
        let interest = match line.kind {
            Kind::Frame if is_deep => 0.6,
            kind if kind == lines[from].kind => 0.45,
            Kind::Library if distance <= 2 => 0.7,
            kind => interest(kind),
        };
        worth[at] = worth[at].max(share * interest);
        share *= match line.kind {
            Kind::Library | Kind::Ruler | Kind::Chatter => 0.97,
            Kind::Value | Kind::Detail | Kind::Frame if !is_deep => fall.sqrt(),
            _ => fall,
        };
    }
}

/// How much of what a neighbour lends a line takes.
fn interest(kind: Kind) -> f32 {
    match kind {
        Kind::Value | Kind::Frame => 1.1,
        Kind::Detail | Kind::Mention | Kind::Command => 1.0,
        Kind::Plain | Kind::Note => 0.85,
        Kind::Passed | Kind::Chatter | Kind::Library | Kind::Ruler => 0.25,
        // These have their own worth, and a repeat must not win back what it lost.
        _ => 0.7,
    }
}
