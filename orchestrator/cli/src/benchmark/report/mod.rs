//! What a benchmark found. Its JSON is a released format: a new field needs a default.

mod compare;
mod noise;
mod page;
mod read;
mod sheets;
mod spread;
mod targets;
#[cfg(test)]
mod tests;
mod text;

pub use compare::{Certainty, Change, Comparison, Direction};
pub use spread::Spread;
pub use targets::{Bound, Verdict};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// The version of healhost.
    pub healhost: String,
    pub optimised: bool,
    /// In RFC 3339's form.
    pub measured_at: String,
    pub quick: bool,
    pub vmm: String,
    /// The guests' CPUs were emulated, by the VMM or by a machine below this host.
    pub emulated: bool,
    pub host: Host,
    pub guest: Guest,
    pub workload: Workload,

    /// Each of these runs from the request for a VM to the end of its first command.
    pub cold_boot_ms: Spread,
    pub restore_ms: Spread,
    pub pooled_ms: Spread,
    pub floor_restore_ms: Spread,
    /// With ten times the layer.
    pub large_layer_restore_ms: Option<Spread>,
    /// With four times the memory.
    pub large_memory_restore_ms: Option<Spread>,
    /// Until the last of 32 VMs that were asked for at once has run its first command.
    pub crowd_ms: Option<Spread>,
    pub pooled_crowd_ms: Option<Spread>,

    /// One run of the check on a patch, from the request for a VM to its row in the ledger.
    pub verify_ms: Spread,
    /// The check's own part of those runs.
    pub check_ms: Spread,
    /// The same run, when no VM waits in the pool.
    pub unpooled_verify_ms: Option<Spread>,
    pub sweep: Vec<Load>,

    /// A whole heal of a bundled sample. Its phases are `commands` and `healhost`.
    pub heal_ms: Option<Spread>,

    /// What an idle clone shares with no other process.
    pub idle_vm_mib: Spread,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Host {
    pub cpu: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub kernel: String,
    pub vmm_version: String,
    /// What this host itself runs on, if it is a VM.
    pub hypervisor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guest {
    pub image: String,
    pub kernel: String,
    pub vcpus: u8,
    pub memory_mib: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workload {
    /// Absent for the bundled sample.
    pub repo: Option<String>,
    pub check: String,
    pub sweep_check: String,
    /// Its image and size, which a configured check may have of its own.
    #[serde(default)]
    pub guest: Option<String>,
}

/// One level of the concurrency sweep.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Load {
    pub requested: u32,
    /// How many ran at once. It is fewer than requested if memory is short.
    pub at_once: u32,
    pub verifies: u32,
    pub failed: u32,
    /// Of those that did not fail.
    pub per_hour: f64,
    pub verify_ms: Option<Spread>,
    /// The most private memory that one VM was seen to have.
    pub vm_mib: f64,
    /// The most resident memory that healhost's own process was seen to have.
    pub orchestrator_mib: f64,
}

impl Report {
    /// Its fields, its `targets`, and its `comparison` with an older report or else null.
    pub fn to_json(&self, old: Option<&Self>) -> Value {
        let mut json = json!(self);
        json["targets"] = json!(self.targets());
        json["comparison"] = json!(old.map(|old| self.compare(old)));
        json
    }

    /// Those that were taken, in the order in which they are shown.
    fn measures(&self) -> Vec<Measure<'_>> {
        use Kind::{Boot, Crowd, Heal, Memory, Restore, Verify};
        let layer = &self.large_layer_restore_ms;
        let memory = &self.large_memory_restore_ms;
        let unpooled = &self.unpooled_verify_ms;
        #[rustfmt::skip]
        let all = [
            ("cold_boot_ms", "cold boot", Boot, Some(&self.cold_boot_ms)),
            ("restore_ms", "restore", Restore, Some(&self.restore_ms)),
            ("floor_restore_ms", "floor (bare VMM)", Restore, Some(&self.floor_restore_ms)),
            ("pooled_ms", "pooled start", Restore, Some(&self.pooled_ms)),
            ("large_layer_restore_ms", "restore, 10x layer", Restore, layer.as_ref()),
            ("large_memory_restore_ms", "restore, 4x memory", Restore, memory.as_ref()),
            ("crowd_ms", "32 restores at once", Crowd, self.crowd_ms.as_ref()),
            ("pooled_crowd_ms", "32 pooled starts at once", Crowd, self.pooled_crowd_ms.as_ref()),
            ("verify_ms", "verify", Verify, Some(&self.verify_ms)),
            ("unpooled_verify_ms", "verify, no pool", Verify, unpooled.as_ref()),
            ("check_ms", "the check alone", Verify, Some(&self.check_ms)),
            ("heal_ms", "whole heal", Heal, self.heal_ms.as_ref()),
            ("idle_vm_mib", "idle VM, private", Memory, Some(&self.idle_vm_mib)),
        ];
        let taken = all.into_iter().filter_map(|(name, title, kind, spread)| {
            Some(Measure {
                name,
                title,
                kind,
                spread: spread?,
            })
        });
        taken.collect()
    }

    fn measure(&self, name: &str) -> Option<&Spread> {
        let found = self.measures().into_iter().find(|it| it.name == name);
        found.map(|measure| measure.spread)
    }

    fn load(&self, requested: u32) -> Option<&Load> {
        self.sweep.iter().find(|load| load.requested == requested)
    }
}

#[derive(Clone, Copy)]
struct Measure<'a> {
    /// Its field in the JSON.
    name: &'static str,
    title: &'static str,
    kind: Kind,
    spread: &'a Spread,
}

/// Measures of one kind are of a size, and can share a chart's scale.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boot,
    Restore,
    Crowd,
    Verify,
    Heal,
    Memory,
}

impl Kind {
    fn unit(self) -> &'static str {
        if self == Self::Memory { "MiB" } else { "ms" }
    }
}

/// There is none with a zero on either side: a time or a size of zero was not really measured.
fn ratio(over: f64, under: f64) -> Option<f64> {
    Some(over / under).filter(|ratio| over > 0.0 && *ratio > 0.0 && *ratio < 1e15)
}

fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    // Adding zero turns -0 into 0.
    (value * scale).round() / scale + 0.0
}
