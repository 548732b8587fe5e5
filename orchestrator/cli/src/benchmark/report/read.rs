//! An earlier run's JSON, which may come from any host and any release.

use super::{FORMAT, Report, Spread};
use crate::benchmark::Plan;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use serde_json::Value;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_FILE: u64 = 4 << 20;
/// Eleven days in milliseconds.
const MAX_FIGURE: f64 = 1e9;
/// No run has more, and the charts' cost grows with the square of these.
const MAX_PHASES: usize = 64;
const MAX_LEVELS: usize = Plan::MAX_AT_ONCE as usize;
const ADVICE: &str = "give a file that `healhost bench --json` wrote";

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let unusable = |why: String| {
            let why = one_line(&why, 400);
            Error::InvalidInput(format!("cannot read the benchmark {path:?}: {why}"))
        };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| unusable(cause.to_string()))? as u64 > MAX_FILE {
            let most = MAX_FILE >> 20;
            return Err(unusable(format!("it is over {most} MiB; {ADVICE}")));
        }
        parse(&bytes).map_err(unusable)
    }
}

pub(super) fn parse(bytes: &[u8]) -> std::result::Result<Report, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(format!("it is empty; {ADVICE}"));
    }
    let json: Value =
        serde_json::from_str(text).map_err(|why| format!("it is not JSON ({why}); {ADVICE}"))?;
    // The format comes first, since a later one may have other fields.
    match (json["format"].as_u64(), json["healhost"].as_str()) {
        (Some(format), Some(version)) if format > FORMAT.into() => {
            return Err(format!(
                "it has format {format}, from healhost {}, and this release reads up to format \
                 {FORMAT}; upgrade healhost",
                one_line(version, 40)
            ));
        }
        (Some(1..), Some(_)) => {}
        (_, Some(_)) if json.get("format").is_some() => {
            return Err(format!(
                "its format is not a whole number from 1 up; {ADVICE}"
            ));
        }
        _ => return Err(format!("it is JSON, but not a benchmark; {ADVICE}")),
    }
    let damaged = |why: String| format!("it is damaged: {}; {ADVICE}", one_line(&why, 200));
    // From the text again, for the line of a fault.
    let report = serde_json::from_str(text).map_err(|why| damaged(why.to_string()))?;
    check(&report).map_err(damaged)?;
    Ok(report)
}

fn check(report: &Report) -> std::result::Result<(), String> {
    for measure in report.measures() {
        check_spread(measure.name, measure.spread)?;
    }
    if report.sweep.len() > MAX_LEVELS {
        return Err(format!("the sweep has over {MAX_LEVELS} levels"));
    }
    for load in &report.sweep {
        let name = format!("the sweep at {}", load.requested);
        check_figures(&name, [load.per_hour, load.vm_mib, load.orchestrator_mib])?;
        (load.verify_ms.iter()).try_for_each(|spread| check_spread(&name, spread))?;
    }
    Ok(())
}

fn check_spread(name: &str, spread: &Spread) -> std::result::Result<(), String> {
    let samples = spread.samples;
    let values = spread.values.len();
    if samples == 0 {
        return Err(format!("{name} has no samples"));
    }
    if values != 0 && values != samples {
        return Err(format!("{name} has {samples} samples but {values} values"));
    }
    if spread.phases.len() > MAX_PHASES {
        return Err(format!("{name} has over {MAX_PHASES} phases"));
    }
    let figures = [spread.p50, spread.min, spread.max].into_iter();
    let figures = figures.chain(spread.p95).chain(spread.p99);
    let phases = spread.phases.iter().map(|phase| phase.p50);
    check_figures(name, figures.chain(phases).chain(spread.values.clone()))
}

fn check_figures(
    name: &str,
    figures: impl IntoIterator<Item = f64>,
) -> std::result::Result<(), String> {
    let is_impossible = |figure: &f64| !(0.0..=MAX_FIGURE).contains(figure);
    match figures.into_iter().find(is_impossible) {
        Some(figure) => Err(format!("{name} has the impossible figure {figure:?}")),
        None => Ok(()),
    }
}
