//! `healhost bench --fleet`: every slot of every worker verifies, one run after another.
//!
//! The jobs are placed as a heal's are. A slot's first verify is not counted, so the figures are
//! those of a fleet that is already full.

use super::report::Spread;
use crate::sheet::Column::{Figures, Words};
use crate::sheet::{Column, Sheet, Tone};
use futures_util::future::try_join_all;
use healhost_base::{Error, Result};
use healhost_ledger::VmRecord;
use healhost_pipeline::heal::{Request, VerifyBench};
use healhost_pipeline::progress::Progress;
use healhost_sandbox::{Lap, Vmm};
use serde::Serialize;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;
use tokio::sync::Notify;

const COLUMNS: [Column; 8] = [
    Words("worker"),
    Words("vmm"),
    Figures("slots"),
    Figures("boot ms"),
    Figures("restore ms"),
    Figures("verify ms"),
    Figures("check ms"),
    Figures("verifies an hour"),
];

#[derive(Serialize)]
pub struct FleetReport {
    healhost: &'static str,
    optimised: bool,
    measured_at: String,
    check: String,
    /// Whether any worker runs QEMU.
    emulated: bool,
    workers: BTreeMap<String, Throughput>,
    total: Throughput,
}

#[derive(Serialize)]
struct Throughput {
    vmm: Option<String>,
    slots: u64,
    boot_ms: Option<Spread>,
    restore_ms: Option<Spread>,
    /// From the request for a worker until the result is recorded.
    verify_ms: Option<Spread>,
    check_ms: Option<Spread>,
    verifies_per_hour: f64,
}

struct Sample {
    worker: String,
    laps: Vec<Lap>,
    check_ms: f64,
}

/// Goes on until each slot has been timed `rounds` times.
pub async fn measure(
    bench: &VerifyBench<'_>,
    request: &Request,
    rounds: u32,
    progress: &Progress,
) -> Result<FleetReport> {
    let measured_at = format!("{:.0}", jiff::Timestamp::now());
    let slots = bench.prepare_workers().await?;
    let all: u64 = slots.values().sum();
    progress.end(&format!("{} workers have the layer", slots.len()));
    progress.begin("verify", &format!("verifying, {all} at once"));
    // Slots that all began together would stay in step, and load the controller in bursts.
    let began = Instant::now();
    bench.verify_on_a_worker().await?;
    let stagger = began.elapsed().div_f64(all.max(1) as f64);
    let samples = RefCell::new(Vec::new());
    let (unfinished, finished) = (Cell::new(all), Notify::new());
    // A slot that is done goes on, so that the last ones are timed under the same load.
    let fill_slot = async |slot: u64| -> Result<()> {
        tokio::time::sleep(stagger.mul_f64(slot as f64)).await;
        for round in 0u32.. {
            let began = Instant::now();
            let mut trial = bench.verify_on_a_worker().await?;
            let own = trial.laps.iter().map(|(_, time)| *time).sum();
            trial
                .laps
                .insert(0, ("place", began.elapsed().saturating_sub(own)));
            if (1..=rounds).contains(&round) {
                samples.borrow_mut().push(Sample {
                    worker: trial.worker.unwrap_or_default(),
                    laps: trial.laps,
                    check_ms: trial.run.duration_ms as f64,
                });
            }
            if round == rounds && unfinished.replace(unfinished.get() - 1) == 1 {
                finished.notify_one();
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = try_join_all((0..all).map(fill_slot)) => {
            return ended.and(Err(Error::Internal("no worker is ready".into())));
        }
        () = finished.notified() => {}
    }
    let (samples, vms) = (samples.take(), bench.vms()?);
    progress.end(&format!("timed {}", samples.len()));
    let of_worker = |(name, &slots): (&String, _)| {
        let samples = samples.iter().filter(|it| it.worker == *name);
        let vms = vms.iter().filter(|vm| vm.worker.as_ref() == Some(name));
        (
            name.clone(),
            Throughput::of(slots, samples.collect(), vms.collect()),
        )
    };
    Ok(FleetReport {
        healhost: env!("CARGO_PKG_VERSION"),
        optimised: !cfg!(debug_assertions),
        measured_at,
        check: request.check.run.clone(),
        emulated: vms.iter().any(|vm| vm.vmm == Vmm::Qemu.name()),
        workers: slots.iter().map(of_worker).collect(),
        total: Throughput::of(all, samples.iter().collect(), vms.iter().collect()),
    })
}

impl Throughput {
    fn of(slots: u64, samples: Vec<&Sample>, vms: Vec<&VmRecord>) -> Self {
        let starts = |start: &str| {
            let of_kind = vms.iter().filter(|vm| vm.start == start);
            Spread::of(&Vec::from_iter(of_kind.map(|vm| vm.ready_ms as f64)))
        };
        let laps: Vec<_> = samples.iter().map(|it| it.laps.clone()).collect();
        let seconds: f64 = laps
            .iter()
            .flatten()
            .map(|(_, time)| time.as_secs_f64())
            .sum();
        let per_slot = if laps.is_empty() {
            0.0
        } else {
            laps.len() as f64 / seconds
        };
        let vmm = vms.first().map(|vm| vm.vmm.clone());
        Self {
            vmm: vmm.filter(|first| vms.iter().all(|vm| vm.vmm == *first)),
            slots,
            boot_ms: starts("boot"),
            restore_ms: starts("restore"),
            verify_ms: Spread::of_laps(&laps),
            check_ms: Spread::of(&Vec::from_iter(samples.iter().map(|it| it.check_ms))),
            verifies_per_hour: (per_slot * slots as f64 * 3600.0).round(),
        }
    }

    fn row(&self, name: &str) -> (Tone, Vec<String>) {
        let median = |it: &Option<Spread>| {
            it.as_ref()
                .map_or("-".into(), |it| format!("{:.0}", it.p50))
        };
        let mut cells = vec![
            name.to_owned(),
            self.vmm.clone().unwrap_or("-".to_owned()),
            self.slots.to_string(),
        ];
        cells.extend(
            [
                &self.boot_ms,
                &self.restore_ms,
                &self.verify_ms,
                &self.check_ms,
            ]
            .map(median),
        );
        cells.push(self.verifies_per_hour.to_string());
        (Tone::Plain, cells)
    }
}

impl FleetReport {
    pub fn to_table(&self) -> String {
        let rows = self.workers.iter().map(|(name, it)| it.row(name));
        let sheet = Sheet {
            columns: &COLUMNS,
            rows: rows.chain([self.total.row("(total)")]).collect(),
        };
        let caveats = [
            (self.emulated, " QEMU's figures are emulated."),
            (!self.optimised, " This is a debug build."),
        ];
        let caveats = String::from_iter(caveats.iter().filter(|it| it.0).map(|it| it.1));
        format!(
            "{}\nTimes are medians, with every slot busy.{caveats}\n",
            sheet.to_text()
        )
    }
}
