//! Each way to start a VM, timed to the end of its first command, on a baseline with no repository.

use super::report::Spread;
use super::{Bench, measured, mib};
use futures_util::future::try_join_all;
use healhost_base::{Error, Result, random_id};
use healhost_pipeline::capacity::memory_mib;
use healhost_sandbox::{EmptyBaseline, Lap, Machine, Pool, Stopwatch, Vm};
use std::time::Instant;

/// About a middling checkout.
const LAYER_MIB: u32 = 16;
/// Clones share the pages that they only read, which shows only if there are several.
const IDLE_CLONES: usize = 4;
const CROWD: usize = 32;
/// More than a clone takes for one trivial command, under either VMM.
const CLONE_MIB: u64 = 100;

pub struct Starts {
    pub kernel: String,
    pub cold_boot: Spread,
    pub restore: Spread,
    pub pooled: Spread,
    pub bare: Spread,
    pub large_layer: Option<Spread>,
    pub large_memory: Option<Spread>,
    pub crowd: Option<Spread>,
    pub pooled_crowd: Option<Spread>,
    pub idle_mib: Spread,
}

#[derive(Clone, Copy)]
enum Way<'a> {
    Bare(&'a EmptyBaseline),
    Restore(&'a EmptyBaseline),
    Pooled(&'a Pool),
}

impl Bench<'_> {
    pub(super) async fn starts(&self) -> Result<Starts> {
        self.progress.begin("baseline", "building empty ones");
        let empty = EmptyBaseline::build(&self.sandbox, self.image, LAYER_MIB).await?;
        let large_layer = self.variant("layer", self.machine, 10 * LAYER_MIB).await;
        let memory_mib = 4 * self.machine.memory_mib;
        let larger = Machine {
            memory_mib,
            ..self.machine
        };
        let large_memory = self.variant("memory", larger, LAYER_MIB).await;
        self.progress.end("built");

        self.progress.begin("boot", "booting VMs");
        let mut boots = Vec::new();
        for _ in self.plan.boots.rounds() {
            self.sandbox.settle();
            boots.push(empty.time_boot().await?.laps().to_vec());
        }
        self.progress.end(&format!("timed {}", boots.len()));

        let pool = empty.pool();
        let ways = [
            Some(Way::Bare(&empty)),
            Some(Way::Restore(&empty)),
            Some(Way::Pooled(&pool)),
            large_layer.as_ref().map(Way::Restore),
            large_memory.as_ref().map(Way::Restore),
        ];
        let [bare, restore, pooled, large_layer, large_memory] = self.interleave(ways).await?;
        let [crowd, pooled_crowd] = self.crowds(&empty, &pool).await?;
        Ok(Starts {
            crowd,
            pooled_crowd,
            kernel: empty.kernel().to_owned(),
            cold_boot: measured(Spread::of_laps(&boots))?,
            restore: measured(restore)?,
            pooled: measured(pooled)?,
            bare: measured(bare)?,
            large_layer,
            large_memory,
            idle_mib: measured(idle_mib(&pool).await?)?,
        })
    }

    /// A host may be too small for it, which is no reason to lose the other figures.
    async fn variant(&self, what: &str, machine: Machine, layer_mib: u32) -> Option<EmptyBaseline> {
        if self.plan.is_quick {
            return None;
        }
        let built =
            EmptyBaseline::build(&self.sandbox.with_machine(machine), self.image, layer_mib).await;
        let skip = |why: &Error| {
            (self.progress).note(&format!("the larger {what} is not measured: {why}"));
        };
        built.inspect_err(skip).ok()
    }

    /// Each round starts one way later, so that drift and what went before weigh on all alike.
    async fn interleave<const N: usize>(
        &self,
        ways: [Option<Way<'_>>; N],
    ) -> Result<[Option<Spread>; N]> {
        self.progress.begin("restore", "restoring VMs");
        let mut samples = [const { Vec::new() }; N];
        // The first restore of a snapshot reads it into the host's page cache.
        for way in ways.into_iter().flatten() {
            self.time(way).await?;
        }
        for round in self.plan.starts.rounds() {
            for index in (0..N).map(|index| (index + round as usize) % N) {
                if let Some(way) = ways[index] {
                    samples[index].push(self.time(way).await?);
                }
            }
        }
        (self.progress).end(&format!("timed {} of each kind", samples[0].len()));
        Ok(samples.map(|laps| Spread::of_laps(&laps)))
    }

    /// The time until all of a crowd of VMs have run a command, if they are restored, and if they
    /// are taken from the pool.
    async fn crowds(&self, empty: &EmptyBaseline, pool: &Pool) -> Result<[Option<Spread>; 2]> {
        let (mut restored, mut pooled) = (Vec::new(), Vec::new());
        let fits = memory_mib("MemAvailable:")? > CROWD as u64 * CLONE_MIB;
        for _ in (0..self.plan.heals).filter(|_| fits) {
            (self.progress).begin("crowd", &format!("starting {CROWD} VMs at once"));
            self.sandbox.settle();
            restored.push(time_crowd(async || empty.restore().await).await?);
            fill(pool, CROWD).await?;
            self.sandbox.settle();
            pooled.push(time_crowd(async || take(pool).await).await?);
            self.progress.end("timed one of each kind");
        }
        Ok([restored, pooled].map(|times| Spread::of(&times)))
    }

    async fn time(&self, way: Way<'_>) -> Result<Vec<Lap>> {
        if let Way::Pooled(pool) = way {
            fill(pool, 1).await?;
        }
        self.sandbox.settle();
        let stopwatch = match way {
            Way::Bare(empty) => empty.time_bare_restore().await?,
            Way::Restore(empty) => empty.time_restore().await?,
            Way::Pooled(pool) => {
                let mut stopwatch = Stopwatch::start();
                let mut vm = take(pool).await?;
                stopwatch.lap("take");
                EmptyBaseline::finish(&mut vm, stopwatch).await?
            }
        };
        Ok(stopwatch.laps().to_vec())
    }
}

/// In milliseconds. No VM ends before the last has answered.
async fn time_crowd(start: impl AsyncFn() -> Result<Vm>) -> Result<f64> {
    let began = Instant::now();
    let answer = async || {
        let mut vm = start().await?;
        let answered = EmptyBaseline::finish(&mut vm, Stopwatch::start()).await;
        answered.and(Ok(vm))
    };
    let _running = try_join_all((0..CROWD).map(|_| answer())).await?;
    Ok((began.elapsed().as_secs_f64() * 1e3).round())
}

async fn idle_mib(pool: &Pool) -> Result<Option<Spread>> {
    fill(pool, IDLE_CLONES).await?;
    let mut clones = Vec::new();
    for _ in 0..IDLE_CLONES {
        clones.push(take(pool).await?);
    }
    let sizes = clones.iter().map(|vm| vm.private_memory().map(mib));
    Ok(Spread::of(&sizes.collect::<Result<Vec<_>>>()?))
}

async fn fill(pool: &Pool, count: usize) -> Result<()> {
    for _ in 0..count {
        pool.order(
            format!("bench-{}", random_id()?),
            EmptyBaseline::trivial_command(),
        );
    }
    pool.filled().await;
    Ok(())
}

async fn take(pool: &Pool) -> Result<Vm> {
    let failed = || Error::Internal("the pool is empty".into());
    pool.take().await.ok_or_else(failed)?
}
