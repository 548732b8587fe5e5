//! Whole verify runs, through the pipeline's own code: one at a time, then many at once.

use super::report::{Load, Spread, Workload};
use super::{Bench, measured, mib};
use futures_util::{StreamExt, stream};
use healhost_base::{Result, random_id};
use healhost_git::patch_file::PatchFile;
use healhost_ledger::StateDir;
use healhost_pipeline::capacity::memory_mib;
use healhost_pipeline::heal::{Request, Trial, VerifyBench, bench_verify};
use healhost_pipeline::sandbox::Vms;
use std::time::Instant;

/// What is verified.
pub struct Work {
    pub request: Request,
    /// The bundled check only waits, so its sweep has another, which computes.
    pub sweep: Option<Request>,
}

pub struct Verifies {
    pub pooled: Spread,
    pub check: Spread,
    pub unpooled: Option<Spread>,
    pub sweep: Vec<Load>,
}

impl Work {
    pub(super) fn describe(&self) -> Workload {
        let request = &self.request;
        Workload {
            repo: self.sweep.is_none().then(|| request.source.name()),
            check: request.check.run.clone(),
            guest: Some(format!(
                "image {}, {} vCPU, {} MiB",
                request.image, request.machine.vcpus, request.machine.memory_mib
            )),
            sweep_check: self.sweep.as_ref().unwrap_or(request).check.run.clone(),
        }
    }
}

/// A patch that applies to any repository, and gives a verify its commit to check out.
pub fn nominal_patch() -> Result<PatchFile> {
    let name = format!("healhost-bench-{}.txt", random_id()?);
    let diff = format!(
        "diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n\
         @@ -0,0 +1 @@\n+A benchmark's patch.\n"
    );
    Ok(PatchFile::carried(&name, diff.into_bytes()))
}

impl Bench<'_> {
    pub(super) async fn verifies(&self, work: &Work) -> Result<Verifies> {
        // Its ledger and mirror go with the claim, so the real ledger hears nothing of this.
        let claim = self.store.claim(&format!("bench-{}", random_id()?))?;
        let state = StateDir::open(&claim.path().join("state"))?;
        let progress = self.progress;
        let vms = Vms {
            sandbox: self.sandbox.clone(),
            workers: None,
            room: None,
        };
        progress.begin("verify", "preparing, and running the check");
        let own = async |bench: VerifyBench<'_>| {
            let mut verifies = self.one_at_a_time(&bench).await?;
            if work.sweep.is_none() {
                verifies.sweep = self.sweep(&bench).await?;
            }
            Ok(verifies)
        };
        let mut verifies = bench_verify(&work.request, &state, &vms, progress, own).await?;
        if let Some(request) = &work.sweep {
            let sweep = async |bench: VerifyBench<'_>| self.sweep(&bench).await;
            verifies.sweep = bench_verify(request, &state, &vms, progress, sweep).await?;
        }
        Ok(verifies)
    }

    async fn one_at_a_time(&self, bench: &VerifyBench<'_>) -> Result<Verifies> {
        let mut pooled = Vec::new();
        let mut checks = Vec::new();
        let mut unpooled = Vec::new();
        for round in self.plan.verifies.rounds() {
            let Trial { run, laps, .. } = bench.verify_pooled().await?;
            if round == 0 && !run.passed() {
                (self.progress).note(&format!("timing it all the same: {}", run.explain()));
            }
            checks.push(run.duration_ms as f64);
            pooled.push(laps);
            if round % 4 == 0 {
                unpooled.push(bench.verify().await?.laps);
            }
        }
        (self.progress).end(&format!("timed {}", pooled.len() + unpooled.len()));
        Ok(Verifies {
            pooled: measured(Spread::of_laps(&pooled))?,
            check: measured(Spread::of(&checks))?,
            unpooled: Spread::of_laps(&unpooled),
            sweep: Vec::new(),
        })
    }

    async fn sweep(&self, bench: &VerifyBench<'_>) -> Result<Vec<Load>> {
        self.progress.begin("sweep", "running the check alone");
        // It shows what the others should find, and how much memory each will take.
        let alone = bench.verify_with_memory().await?;
        let mut loads = Vec::new();
        let mut vm_bytes = alone.private_bytes;
        for &requested in &self.plan.sweep {
            let at_once = admitted(requested, memory_mib("MemAvailable:")? << 20, vm_bytes);
            let activity = format!("verifying, {at_once} at once");
            self.progress.begin("sweep", &activity);
            self.sandbox.settle();
            self.sandbox.take_peak_memory()?;
            let verifies = self.plan.verifies_at(requested);
            let began = Instant::now();
            let trials = stream::iter(0..verifies).map(|_| async {
                let trial = bench
                    .verify_with_memory()
                    .await
                    .map_err(|why| why.to_string())?;
                if trial.run.exit == alone.run.exit {
                    Ok((trial.laps, trial.private_bytes))
                } else {
                    Err(format!("unlike alone, {}", trial.run.explain()))
                }
            });
            let trials: Vec<_> = trials.buffer_unordered(at_once as usize).collect().await;
            self.sandbox.settle();
            let hours = began.elapsed().as_secs_f64() / 3600.0;
            if let Some(why) = trials.iter().find_map(|trial| trial.as_ref().err()) {
                self.progress.note(&format!("a verify failed: {why}"));
            }
            let (laps, sizes): (Vec<_>, Vec<_>) = trials.into_iter().flatten().unzip();
            let largest = sizes.into_iter().max().unwrap_or(0);
            vm_bytes = vm_bytes.max(largest);
            let per_hour = (laps.len() as f64 / hours).round();
            (self.progress).end(&format!("{per_hour} an hour, with {at_once} at once"));
            loads.push(Load {
                requested,
                at_once,
                verifies,
                failed: verifies - u32::try_from(laps.len()).unwrap_or(verifies),
                per_hour,
                verify_ms: Spread::of_laps(&laps),
                vm_mib: mib(largest),
                orchestrator_mib: mib(self.sandbox.take_peak_memory()?),
            });
        }
        Ok(loads)
    }
}

/// How many VMs may run at once, so that a benchmark never drives its host out of memory.
fn admitted(requested: u32, available_bytes: u64, vm_bytes: u64) -> u32 {
    // Half as much again, for the kernel's tables and the scratch disk's cache.
    let fit = available_bytes / (vm_bytes + vm_bytes / 2).max(1);
    u32::try_from(fit).map_or(requested, |fit| fit.clamp(1, requested))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn as_many_run_at_once_as_were_requested_and_fit(
            requested in 1..100u32, available in 0..1u64 << 36, vm in 1..1u64 << 31,
        ) {
            let count = u64::from(admitted(requested, available, vm));
            prop_assert!((1..=requested.into()).contains(&count));
            prop_assert!(count == 1 || count * vm <= available);
            prop_assert!(count == u64::from(requested) || (count + 1) * vm * 2 > available);
        }
    }
}
