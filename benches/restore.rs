//! From the request for a VM to the end of its first command, and what ending that VM costs.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

mod guest;

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use guest::{Guests, vmm};
use healhost_sandbox::Vm;
use std::cell::LazyCell;
use std::time::Duration;

fn restore(criterion: &mut Criterion) {
    let guests = LazyCell::new(Guests::new);
    let started = |guests: &Guests| {
        let mut vm = guests.restore();
        guests.run(&mut vm, &["true"]);
        vm
    };
    let mut group = criterion.benchmark_group(format!("restore/{}", vmm()));
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.measurement_time(Duration::from_secs(15));
    // One VM is alive at a time, and what a routine returns is dropped after the clock stops.
    // The sandbox frees a VM and readies the next one's place in the background.
    group.bench_function("to_first_command", |bencher| {
        let settle = || guests.sandbox.settle();
        bencher.iter_batched(settle, |()| started(&guests), BatchSize::PerIteration);
    });
    group.bench_function("teardown", |bencher| {
        let idle = || {
            let vm = started(&guests);
            guests.sandbox.settle();
            vm
        };
        let end = |mut vm: Vm| {
            vm.stop().unwrap();
            drop(vm);
            guests.sandbox.settle();
        };
        bencher.iter_batched(idle, end, BatchSize::PerIteration);
    });
    group.finish();
}

criterion_group!(benches, restore);
criterion_main!(benches);
