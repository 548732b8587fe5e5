//! The guest protocol: its frames alone, and bytes to and from a real guest.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

mod guest;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use guest::{Guests, vmm};
use healhost_protocol::{Decoder, Exit, Frame, MAX_PAYLOAD, Reply};
use std::cell::{LazyCell, RefCell};
use std::hint::black_box;
use std::time::Duration;

/// How many bytes the host reads from a guest at once.
const READ: usize = 64 << 10;
const FILE: &str = "/work/payload";
const FILE_BYTES: usize = 4 << 20;

fn frames(criterion: &mut Criterion) {
    let exit = Exit {
        code: Some(1),
        limit: None,
    };
    let mut group = criterion.benchmark_group("protocol/frames");
    for (name, frame) in [
        ("message", Frame::Message(Reply::Exited(exit))),
        ("100_B", Frame::Data(vec![b'x'; 100])),
        ("64_KiB", Frame::Data(vec![b'x'; 64 << 10])),
        ("1_MiB", Frame::Data(vec![b'x'; MAX_PAYLOAD])),
    ] {
        let encoded = frame.encode().unwrap();
        group.throughput(Throughput::Bytes(encoded.len() as u64));
        group.bench_function(format!("encode/{name}"), |bencher| {
            bencher.iter(|| black_box(&frame).encode().unwrap());
        });

        // Many small frames arrive in one read, and a large one in many.
        let count = MAX_PAYLOAD.div_ceil(encoded.len());
        let stream = encoded.repeat(count);
        group.throughput(Throughput::Bytes(stream.len() as u64));
        group.bench_function(format!("decode/{name}"), |bencher| {
            bencher.iter(|| assert_eq!(count_frames(black_box(&stream)), count));
        });
    }
    group.finish();
}

fn count_frames(stream: &[u8]) -> usize {
    let (mut decoder, mut count) = (Decoder::default(), 0);
    for bytes in stream.chunks(READ) {
        decoder.feed(bytes);
        while let Some(frame) = decoder.next_frame::<Reply>().unwrap() {
            black_box(frame);
            count += 1;
        }
    }
    count
}

fn through_a_guest(criterion: &mut Criterion) {
    let content = vec![b'x'; FILE_BYTES];
    // Lazy, so that a run of the frames alone needs no root.
    let guests = LazyCell::new(Guests::new);
    let vm = LazyCell::new(|| {
        let mut vm = guests.restore();
        guests.runtime.block_on(vm.put(FILE, &content)).unwrap();
        RefCell::new(vm)
    });
    let mut group = criterion.benchmark_group(format!("protocol/{}", vmm()));
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.measurement_time(Duration::from_secs(10));
    group.bench_function("command", |bencher| {
        let vm = &mut *vm.borrow_mut();
        bencher.iter(|| guests.run(vm, &["true"]));
    });
    group.throughput(Throughput::Bytes(FILE_BYTES as u64));
    group.bench_function("put", |bencher| {
        let vm = &mut *vm.borrow_mut();
        bencher.iter(|| guests.runtime.block_on(vm.put(FILE, &content)).unwrap());
    });
    group.bench_function("get", |bencher| {
        let vm = &mut *vm.borrow_mut();
        bencher.iter(|| {
            let got = guests.runtime.block_on(vm.get(FILE, FILE_BYTES as u64));
            assert_eq!(got.unwrap().len(), FILE_BYTES);
        });
    });
    group.bench_function("output", |bencher| {
        let vm = &mut *vm.borrow_mut();
        bencher.iter(|| assert_eq!(guests.run(vm, &["cat", FILE]), FILE_BYTES));
    });
    group.finish();
}

criterion_group!(benches, frames, through_a_guest);
criterion_main!(benches);
