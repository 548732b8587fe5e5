//! What a run should reach. Times are judged only as ratios within the run, so that the same
//! targets hold on a fast host and on an emulated one.

use super::{Report, Spread, ratio, rounded};
use serde::Serialize;

/// How many VMs at once the targets under load speak of.
const FULL_LOAD: u32 = 32;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Target {
    pub name: &'static str,
    pub title: &'static str,
    pub value: Option<f64>,
    /// Absent for a ratio.
    pub unit: Option<&'static str>,
    /// Absent where the figure is not a target for such a run.
    pub bound: Option<Bound>,
    pub verdict: Verdict,
    /// What the verdict rests on, if the value does not show it.
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Met,
    Missed,
    NotMeasured,
    NoTarget,
}

impl Target {
    /// It is judged as it is shown, so that a figure never seems to contradict its verdict.
    fn new(name: &'static str, title: &'static str, value: Option<f64>, bound: Bound) -> Self {
        let value = value.map(|value| rounded(value, 3));
        let verdict = match (value, bound) {
            (None, _) => Verdict::NotMeasured,
            (Some(value), Bound::AtMost(most)) if value <= most => Verdict::Met,
            (Some(value), Bound::AtLeast(least)) if value >= least => Verdict::Met,
            _ => Verdict::Missed,
        };
        Self {
            name,
            title,
            value,
            unit: None,
            bound: Some(bound),
            verdict,
            note: None,
        }
    }

    fn memory(name: &'static str, title: &'static str, mib: Option<f64>, most: f64) -> Self {
        let mib = mib.map(|mib| rounded(mib, 1)).filter(|mib| *mib > 0.0);
        Self {
            unit: Some("MiB"),
            ..Self::new(name, title, mib, Bound::AtMost(most))
        }
    }

    fn only_if(mut self, applies: bool, note: &str) -> Self {
        if !applies {
            (self.bound, self.note) = (None, Some(note.to_owned()));
            if self.value.is_some() {
                self.verdict = Verdict::NoTarget;
            }
        }
        self
    }
}

impl Report {
    /// Always the same targets in the same order, whatever was measured.
    pub fn targets(&self) -> Vec<Target> {
        use Bound::{AtLeast, AtMost};
        let over = |over: &Spread, under: &Spread| ratio(over.p50, under.p50);
        let restore = &self.restore_ms;
        let floor = &self.floor_restore_ms;
        let large = |large: &Option<Spread>| over(large.as_ref()?, restore);
        let is_firecracker = self.vmm == "firecracker";
        let is_bundled = self.workload.repo.is_none();
        vec![
            Target::new(
                "restore_over_floor",
                "restore over the floor",
                over(restore, floor),
                AtMost(if is_firecracker { 1.05 } else { 1.25 }),
            ),
            Target::new(
                "pooled_over_floor",
                "pooled start over the floor",
                over(&self.pooled_ms, floor),
                AtMost(0.25),
            ),
            Target::new(
                "cold_boot_over_restore",
                "cold boot over restore",
                over(&self.cold_boot_ms, restore),
                AtLeast(if is_firecracker { 3.0 } else { 10.0 }),
            ),
            Target::new(
                "verify_over_check",
                "verify over its check",
                over(&self.verify_ms, &self.check_ms),
                AtMost(if is_firecracker { 1.08 } else { 1.15 }),
            )
            .only_if(is_bundled, "only for the bundled 3 s check"),
            Target::new(
                "large_layer_over_restore",
                "10x layer over restore",
                large(&self.large_layer_restore_ms),
                AtMost(1.2),
            ),
            Target::new(
                "large_memory_over_restore",
                "4x memory over restore",
                large(&self.large_memory_restore_ms),
                AtMost(1.2),
            ),
            self.throughput_in_a_crowd(),
            Target::memory(
                "idle_vm_mib",
                "idle VM's private memory",
                Some(self.idle_vm_mib.p50),
                16.0,
            )
            .only_if(is_firecracker, "only under Firecracker"),
            self.orchestrator_under_load(),
            Target::new(
                "own_share_of_heal",
                "healhost's share of a heal",
                self.own_share_of_heal(),
                AtMost(0.05),
            ),
        ]
    }

    fn own_share_of_heal(&self) -> Option<f64> {
        let heal = self.heal_ms.as_ref()?;
        let own = heal.phases.iter().find(|phase| phase.name == "healhost")?;
        ratio(own.p50, heal.p50)
    }

    fn throughput_in_a_crowd(&self) -> Target {
        let best = self.sweep.iter().map(|it| it.per_hour).fold(0.0, f64::max);
        // A sweep of one level is its own best, which shows nothing.
        let full = self.load(FULL_LOAD).filter(|_| self.sweep.len() > 1);
        let mut target = Target::new(
            "throughput_at_32_over_best",
            "rate at 32 over the best",
            full.and_then(|full| ratio(full.per_hour, best)),
            Bound::AtLeast(0.85),
        )
        .only_if(self.vmm == "qemu", "only under QEMU");
        let failed: u64 = self.sweep.iter().map(|load| u64::from(load.failed)).sum();
        if failed > 0 {
            target.verdict = Verdict::Missed;
            target.note = Some(format!("{failed} failed in the sweep"));
        }
        target
    }

    fn orchestrator_under_load(&self) -> Target {
        let full_loads = self.sweep.iter().filter(|load| load.at_once >= FULL_LOAD);
        let least = full_loads.min_by_key(|load| load.at_once);
        let most_at_once = self.sweep.iter().map(|load| load.at_once).max();
        let too_few = most_at_once.filter(|_| least.is_none());
        Target {
            note: too_few.map(|most| format!("only {most} ran at once")),
            ..Target::memory(
                "orchestrator_mib_at_32",
                "orchestrator with 32 VMs",
                least.map(|load| load.orchestrator_mib),
                100.0,
            )
        }
    }
}
