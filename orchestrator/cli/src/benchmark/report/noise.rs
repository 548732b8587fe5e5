//! Whether two sets of samples differ by more than chance: the Mann-Whitney U test.
//!
//! It looks only at the samples' order, so the long tail that times have does not mislead it.

/// With three on each side, chance alone parts them wholly one time in ten.
pub const MIN_SAMPLES: usize = 4;
/// The score that chance exceeds, one way or the other, one time in twenty.
pub const BEYOND_CHANCE: f64 = 1.96;

/// By how many standard deviations the new samples rank above the old, or below if negative.
///
/// This is the normal approximation, corrected for ties and for continuity.
pub fn score(old: &[f64], new: &[f64]) -> f64 {
    let mut all = [old, new].concat();
    all.sort_by(f64::total_cmp);
    let rank = |value: &f64| {
        let below = all.partition_point(|it| it < value);
        (below + 1 + all.partition_point(|it| it <= value)) as f64 / 2.0
    };
    let [old_count, new_count, count] = [old.len(), new.len(), all.len()].map(|count| count as f64);
    let excess = new.iter().map(rank).sum::<f64>() - new_count * (count + 1.0) / 2.0;
    let ties = all.chunk_by(|a, b| a == b).map(|tied| tied.len() as f64);
    let ties: f64 = ties.map(|tied| tied.powi(3) - tied).sum();
    let variance = old_count * new_count / 12.0 * (count + 1.0 - ties / (count * (count - 1.0)));
    if variance > 0.0 {
        (excess.abs() - 0.5).max(0.0).copysign(excess) / variance.sqrt()
    } else {
        0.0
    }
}
