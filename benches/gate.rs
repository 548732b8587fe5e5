//! The gate's judgement of patches, up to the largest that the default policy allows.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use healhost_gate::{Base, Change, Entry, Hunks, JudgeContext, Mode, Policy, Scripts, judge};
use std::hint::black_box;

/// How many packages the tree has, each of one source file and one test.
const PACKAGES: usize = 10_000;
/// With this many in a file, the most files that the policy allows are also nearly the most bytes.
const FUNCTIONS: usize = 350;

/// A tree in memory, so that git's time is not counted.
struct Tree {
    paths: Vec<Vec<u8>>,
    source: String,
    test: String,
}

impl Tree {
    fn new() -> Self {
        let packages = (0..PACKAGES).flat_map(|package| [source_path(package), test_path(package)]);
        let mut paths: Vec<_> = packages.collect();
        paths.sort();
        let function =
            |n| format!("def total_{n}(items):\n    return sum(item.price for item in items)\n\n");
        let test = |n| format!("def test_total_{n}():\n    assert total_{n}([]) == 0\n\n");
        Self {
            paths,
            source: (0..FUNCTIONS).map(function).collect(),
            test: (0..FUNCTIONS).map(test).collect(),
        }
    }

    fn write(&self, path: Vec<u8>, text: &str) -> Change {
        let (old, new) = (self.read(&path), Some(file(text)));
        Change { path, old, new }
    }

    fn fix(&self, package: usize) -> Change {
        let fixed = self.source.replacen("item.price", "item.cost", 3);
        self.write(source_path(package), &fixed)
    }
}

impl Base for Tree {
    fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    fn read(&self, path: &[u8]) -> Option<Entry> {
        (self.paths.binary_search_by(|known| known[..].cmp(path))).ok()?;
        Some(match path.starts_with(b"tests/") {
            true => file(&self.test),
            false => file(&self.source),
        })
    }
}

fn source_path(package: usize) -> Vec<u8> {
    format!("src/package_{package}/shop.py").into()
}

fn test_path(package: usize) -> Vec<u8> {
    format!("tests/package_{package}/test_shop.py").into()
}

fn file(text: &str) -> Entry {
    let (mode, content) = (Mode::File, text.into());
    Entry { mode, content }
}

fn gate(criterion: &mut Criterion) {
    let (tree, policy) = (Tree::new(), Policy::parse("").unwrap());
    let context = JudgeContext {
        base: &tree,
        scripts: &Scripts::executed_by(&["pytest"], &tree),
        formatter: false,
    };
    let added = tree.test.clone() + "def test_more():\n    assert total_0([]) < 1\n";
    let with_a_test = vec![tree.fix(0), tree.write(test_path(0), &added)];
    let largest = (0..policy.max_files()).map(|n| tree.fix(n)).collect();

    let mut group = criterion.benchmark_group("gate");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.bench_function("policy", |bencher| {
        bencher.iter(|| Policy::parse(black_box("")).unwrap());
    });
    for (name, changes) in [
        ("one_file", vec![tree.fix(0)]),
        ("with_a_test", with_a_test),
        ("largest", largest),
    ] {
        let accept = |changes| judge(&policy, &context, changes).unwrap();
        group.bench_function(format!("judge/{name}"), |bencher| {
            bencher.iter_batched(|| changes.clone(), accept, BatchSize::PerIteration);
        });
        group.bench_function(format!("hunks/{name}"), |bencher| {
            let accepted = accept(changes.clone());
            bencher.iter(|| Hunks::of(&policy, &context, black_box(&accepted)));
        });
    }
    group.finish();
}

criterion_group!(benches, gate);
criterion_main!(benches);
