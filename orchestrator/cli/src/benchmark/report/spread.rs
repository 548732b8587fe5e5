//! The distribution of one measure.

use super::rounded;
use healhost_sandbox::Lap;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub p50: f64,
    /// Absent below 20 samples.
    pub p95: Option<f64>,
    /// Absent below 100 samples.
    pub p99: Option<f64>,
    pub min: f64,
    pub max: f64,
    pub samples: usize,
    /// In the order in which they were taken.
    #[serde(default)]
    pub values: Vec<f64>,
    #[serde(default)]
    pub phases: Vec<Phase>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub p50: f64,
}

impl Spread {
    /// There is none of no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        let values: Vec<_> = values.iter().map(|it| rounded(*it, 2)).collect();
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let samples = sorted.len();
        let rank = |percent: usize| sorted[(samples * percent).div_ceil(100) - 1];
        Some(Self {
            min: *sorted.first()?,
            max: *sorted.last()?,
            p50: rank(50),
            p95: (samples >= 20).then(|| rank(95)),
            p99: (samples >= 100).then(|| rank(99)),
            samples,
            values,
            phases: Vec::new(),
        })
    }

    /// In milliseconds. Each sample is the sum of its laps, and laps of one name add up.
    pub fn of_laps(samples: &[Vec<Lap>]) -> Option<Self> {
        let times = |name: Option<&str>| -> Vec<f64> {
            let counts = |lap: &&Lap| name.is_none_or(|name| name == lap.0);
            let sum = |laps: &Vec<Lap>| laps.iter().filter(counts).map(|lap| lap.1).sum();
            let sums = samples.iter().map(sum);
            sums.map(|sum: Duration| sum.as_secs_f64() * 1000.0)
                .collect()
        };
        let mut spread = Self::of(&times(None))?;
        for (name, _) in samples.iter().flatten() {
            if spread.phases.iter().all(|phase| phase.name != *name) {
                let (name, p50) = ((*name).to_owned(), Self::of(&times(Some(name)))?.p50);
                spread.phases.push(Phase { name, p50 });
            }
        }
        Some(spread)
    }
}
