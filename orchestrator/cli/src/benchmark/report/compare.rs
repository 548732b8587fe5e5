//! One run against an older one.

use super::{Load, Measure, Report, noise, ratio, rounded};
use serde::Serialize;

/// Two runs drift apart by this much, however steady each is in itself.
const DRIFT_PERCENT: f64 = 2.0;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// The version that made the older report.
    pub healhost: String,
    pub measured_at: String,
    /// Why the two are not like for like.
    pub differences: Vec<Difference>,
    /// Of the measures that both have.
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    pub name: &'static str,
    pub old: String,
    pub new: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    pub name: String,
    pub title: String,
    pub unit: &'static str,
    pub old: f64,
    pub new: f64,
    /// Absent if either figure is zero.
    pub percent: Option<f64>,
    pub direction: Direction,
    pub certainty: Certainty,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Better,
    Worse,
    Same,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    Clear,
    WithinNoise,
    TooFewSamples,
}

impl Change {
    /// Of a figure that each run has once, and that should be low.
    fn new(name: String, title: String, unit: &'static str, [old, new]: [f64; 2]) -> Self {
        let percent = ratio(new, old).map(|ratio| rounded((ratio - 1.0) * 100.0, 1));
        let direction = match percent.unwrap_or(new - old) {
            rise if rise > 0.0 => Direction::Worse,
            rise if rise < 0.0 => Direction::Better,
            _ => Direction::Same,
        };
        Self {
            name,
            title,
            unit,
            old,
            new,
            percent,
            direction,
            certainty: Certainty::TooFewSamples,
        }
    }

    fn of_measure(new: Measure, older: &Report) -> Option<Self> {
        let old = older.measure(new.name)?;
        let medians = [old.p50, new.spread.p50];
        let mut change = Self::new(new.name.into(), new.title.into(), new.kind.unit(), medians);
        let old = &old.values;
        let new = &new.spread.values;
        if old.len().min(new.len()) >= noise::MIN_SAMPLES {
            let percent = change.percent.unwrap_or(0.0);
            // The ranks must lean the way that the median moved.
            let score = noise::score(old, new) * percent.signum();
            change.certainty = if score > noise::BEYOND_CHANCE && percent.abs() >= DRIFT_PERCENT {
                Certainty::Clear
            } else {
                Certainty::WithinNoise
            };
        }
        Some(change)
    }

    fn of_load(old: &Load, new: &Load) -> Vec<Self> {
        let level = new.requested;
        let change = |field: &str, title: &str, unit, figure: fn(&Load) -> f64| {
            let name = format!("sweep.{level}.{field}");
            let title = format!("{title} at {level}");
            Self::new(name, title, unit, [old, new].map(figure))
        };
        let mut rate = change("per_hour", "verifies", "an hour", |load| load.per_hour);
        rate.direction = match rate.direction {
            Direction::Better => Direction::Worse,
            Direction::Worse => Direction::Better,
            Direction::Same => Direction::Same,
        };
        let failed = change("failed", "failed", "verifies", |load| load.failed.into());
        let failed = (old.failed > 0 || new.failed > 0).then_some(failed);
        [rate].into_iter().chain(failed).collect()
    }

    fn of_memory(old: &Load, new: &Load) -> [Self; 2] {
        let level = new.requested;
        let vm = [old.vm_mib, new.vm_mib];
        let orchestrator = [old.orchestrator_mib, new.orchestrator_mib];
        [
            ("vm_mib", "busy VM", vm),
            ("orchestrator_mib", "orchestrator", orchestrator),
        ]
        .map(|(field, title, figures)| {
            let name = format!("sweep.{level}.{field}");
            Self::new(name, format!("{title} at {level}"), "MiB", figures)
        })
    }
}

impl Report {
    pub fn compare(&self, old: &Self) -> Comparison {
        let measures = self.measures().into_iter();
        let mut changes: Vec<_> = (measures.filter_map(|it| Change::of_measure(it, old))).collect();
        let loads = || (self.sweep.iter()).filter_map(|new| Some((old.load(new.requested)?, new)));
        changes.extend(loads().flat_map(|(old, new)| Change::of_load(old, new)));
        if let Some((old, new)) = loads().max_by_key(|(_, new)| new.requested) {
            changes.extend(Change::of_memory(old, new));
        }
        let conditions = old.conditions().into_iter().zip(self.conditions());
        let unlike = conditions.filter(|(old, new)| old != new);
        let differences = unlike.map(|((name, old), (_, new))| Difference { name, old, new });
        Comparison {
            healhost: old.healhost.clone(),
            measured_at: old.measured_at.clone(),
            differences: differences.collect(),
            changes,
        }
    }

    /// All but healhost's own version that can move a figure, each by its field in the JSON.
    fn conditions(&self) -> [(&'static str, String); 18] {
        let host = &self.host;
        let guest = &self.guest;
        let workload = &self.workload;
        let or = |text: &Option<String>, absent: &str| text.as_deref().unwrap_or(absent).to_owned();
        // The kernel keeps back a few MiB more or less at each boot.
        let gib = (host.memory_mib as f64 / 1024.0).round();
        [
            ("vmm", self.vmm.clone()),
            ("emulated", self.emulated.to_string()),
            ("optimised", self.optimised.to_string()),
            ("quick", self.quick.to_string()),
            ("host.cpu", host.cpu.clone()),
            ("host.cpus", host.cpus.to_string()),
            ("host.memory_mib", format!("{gib} GiB")),
            ("host.kernel", host.kernel.clone()),
            ("host.vmm_version", host.vmm_version.clone()),
            ("host.hypervisor", or(&host.hypervisor, "none")),
            ("guest.image", guest.image.clone()),
            ("guest.kernel", guest.kernel.clone()),
            ("guest.vcpus", guest.vcpus.to_string()),
            ("guest.memory_mib", guest.memory_mib.to_string()),
            ("workload.repo", or(&workload.repo, "the bundled sample")),
            ("workload.guest", or(&workload.guest, "unknown")),
            ("workload.check", workload.check.clone()),
            ("workload.sweep_check", workload.sweep_check.clone()),
        ]
    }
}
