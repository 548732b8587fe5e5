//! The ledger's writes, each a signed and durable transaction, and its reads.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use healhost_base::random_id;
use healhost_domain::{Check, HealSpec, Outcome, State};
use healhost_ledger::Ledger;
use std::cell::LazyCell;
use tempfile::TempDir;

/// How many heals the ledger that is read holds.
const HEALS: usize = 200;

struct Rig {
    ledger: Ledger,
    root: TempDir,
}

impl Rig {
    fn new() -> Self {
        // /tmp may be in memory, where a sync costs nothing.
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let ledger = Ledger::open(root.path()).unwrap();
        Self { ledger, root }
    }

    /// Takes a heal through every state, seals it, and returns its id.
    fn heal(&self) -> String {
        let incident = HealSpec {
            repo: "/srv/shop".into(),
            base: "0".repeat(40),
            check: Check::default(),
            image: "default".into(),
        };
        let id = random_id().unwrap();
        self.ledger.admit(&id, &incident).unwrap();
        for state in &State::RUNNING[1..] {
            self.ledger.enter(&id, *state, "").unwrap();
        }
        self.ledger.finish(&id, Outcome::Healed, "", None).unwrap();
        id
    }
}

fn ledger(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ledger");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    // Each sample has a new ledger, so that none pays for the rows of those before it.
    group.bench_function("event", |bencher| {
        let rig = Rig::new();
        let id = rig.heal();
        bencher.iter(|| rig.ledger.note(&id, "note", "a short clause").unwrap());
    });
    group.bench_function("heal", |bencher| {
        let rig = Rig::new();
        bencher.iter(|| rig.heal());
    });

    let filled = LazyCell::new(|| {
        let rig = Rig::new();
        let ids: Vec<_> = (0..HEALS).map(|_| rig.heal()).collect();
        (rig, ids)
    });
    group.bench_function("open", |bencher| {
        let (rig, _) = &*filled;
        bencher.iter(|| Ledger::open(rig.root.path()).unwrap());
    });
    group.bench_function("show", |bencher| {
        let (rig, ids) = &*filled;
        bencher.iter(|| rig.ledger.record(&ids[HEALS / 2]).unwrap());
    });
    group.bench_function("list", |bencher| {
        let (rig, _) = &*filled;
        bencher.iter(|| assert_eq!(rig.ledger.records("").unwrap().len(), HEALS));
    });
    group.finish();
}

criterion_group!(benches, ledger);
criterion_main!(benches);
