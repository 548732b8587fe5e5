//! How much each kept line adds to an account of the failure.
//!
//! A line that reports a failure is scored by its kind and position, and scores less for each
//! similar line that ranks above it. Its neighbours get a share, as do the step's last lines.

use super::signal::{KINDS, Kind, shape_of};
use super::store::Line;
use std::collections::HashMap;

/// How many lines after a failed test's name can still be its report.
const REPORT: u64 = 300;
/// How many lines at the end of a step count as its ending.
const ENDING: u64 = 40;

/// `failed` holds the steps that failed, in order. If there is none, any step may have.
pub(super) fn score_lines(lines: &[Line], failed: &[u64]) -> Vec<f32> {
    let mut scores = Vec::with_capacity(lines.len());
    for step in lines.chunk_by(|a, b| a.step == b.step) {
        let rank = failed.iter().position(|index| *index == step[0].step);
        let is_last = scores.len() + step.len() == lines.len();
        let (share, has_failed) = match rank {
            Some(0) => (1.0, true),
            Some(_) => (0.75, true),
            None if failed.is_empty() => (1.0, is_last),
            None => (0.25, false),
        };
        scores.extend(within_step(step, has_failed).iter().map(|w| w * share));
    }
    let mut seen = HashMap::<&str, usize>::new();
    for at in best_first(&scores) {
        let copies = seen.entry(lines[at].text.trim_start()).or_default();
        scores[at] *= [1.0, 0.4, 0.2].get(*copies).unwrap_or(&0.0);
        *copies += 1;
    }
    scores
}

/// The indexes of the lines with a score above zero, best first. Ties keep their order.
pub(super) fn best_first(scores: &[f32]) -> Vec<usize> {
    let mut order: Vec<_> = (0..scores.len()).filter(|at| scores[*at] > 0.0).collect();
    order.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    order
}

fn within_step(lines: &[Line], has_failed: bool) -> Vec<f32> {
    let mut own = by_place(lines, has_failed);
    thin_repeats(lines, &mut own);
    let mut scores = own.clone();
    for (at, line) in lines.iter().enumerate().filter(|(at, _)| own[*at] > 0.0) {
        let (before, mut after) = line.kind.reach();
        // Under pytest's title comes the test's source. Its marked lines have scores of their own.
        if line.kind == Kind::Failed && line.text.starts_with('_') {
            after = 1;
        }
        lend(lines, &mut scores, at, (0..at).rev(), own[at] * 0.7, before);
        lend(
            lines,
            &mut scores,
            at,
            at + 1..lines.len(),
            own[at] * 0.85,
            after,
        );
    }
    lend_to_files(lines, &own, &mut scores);
    if has_failed {
        let mut share = 0.85_f32;
        for (line, score) in lines.iter().zip(&mut scores).rev() {
            *score = score.max(share * interest(line.kind).min(interest(Kind::Plain)));
            share *= if share > 0.1 { 0.87 } else { 0.99 };
        }
    }
    scores
}

/// ESLint and its like name a file once, above all of its complaints.
fn lend_to_files(lines: &[Line], own: &[f32], scores: &mut [f32]) {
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
            Some(file) if line.kind == Kind::Diagnostic => scores[file] = scores[file].max(own[at]),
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

/// Lowers the scores of repeats, so that a hundred similar failures leave room for a different one.
fn thin_repeats(lines: &[Line], scores: &mut [f32]) {
    let mut shapes = HashMap::<u64, f32>::new();
    let mut kinds = [0.0; KINDS];
    // The first error is often the cause of the rest, however far it is from the end.
    let mut firsts = [None; KINDS];
    for (at, line) in lines.iter().enumerate() {
        firsts[line.kind as usize].get_or_insert(at);
    }
    for at in best_first(scores) {
        let kind = lines[at].kind as usize;
        let same_shape = shapes.entry(shape_of(&lines[at].text)).or_default();
        let same_kind = &mut kinds[kind];
        if firsts[kind] != Some(at) {
            scores[at] /= (1.0 + 0.3 * *same_shape) * (1.0 + 0.06 * *same_kind);
        }
        *same_kind += if *same_shape == 0.0 { 1.0 } else { 0.2 };
        *same_shape += 1.0;
    }
}

/// Gives a falling `share` to the lines on one side of the line at `from`.
fn lend(
    lines: &[Line],
    scores: &mut [f32],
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
        scores[at] = scores[at].max(share * interest);
        share *= match line.kind {
            Kind::Library | Kind::Ruler | Kind::Noise => 0.97,
            Kind::Value | Kind::Detail | Kind::Frame if !is_deep => fall.sqrt(),
            _ => fall,
        };
    }
}

/// The factor by which a line of this kind scales the share that it gets from a neighbour.
fn interest(kind: Kind) -> f32 {
    match kind {
        Kind::Value | Kind::Frame => 1.1,
        Kind::Detail | Kind::Mention | Kind::Command => 1.0,
        Kind::Plain | Kind::Note => 0.85,
        Kind::Passed | Kind::Noise | Kind::Library | Kind::Ruler => 0.25,
        // These have their own score, and a repeat must not win back what it lost.
        _ => 0.7,
    }
}
