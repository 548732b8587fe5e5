//! `revert` on a slow suite, with real test runners and several VMs at once.

use crate::harness::{Ended, Host, Repo, shell};

/// The second of three commits breaks one of 13 tests.
const SLOW_SUITE: &str = r#"
mkdir -p slow/tests; cd slow; git init -q -b main .
echo __pycache__ >.gitignore; touch tests/__init__.py
printf 'def double(n):\n    return n * 2\n\n\n\n\n\n\ndef name():\n    return "a"\n' >sums.py
printf 'import time, unittest\nclass Slow(unittest.TestCase):\n' >tests/test_slow.py
for n in $(seq 12); do echo "    def test_$n(self): time.sleep(0.7)"; done >>tests/test_slow.py
cat >tests/test_sums.py <<'END'
import unittest
from sums import double
class Sums(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(3), 6)
END
git add -A; git commit -qm 'Add sums'
sed -i "s/n \* 2/n + 2/; s/\"a\"/'a'/" sums.py; git commit -qam 'Tidy up'
git commit -q --allow-empty -m Later
"#;

fn heal(host: &Host, check: &str) -> Ended {
    host.configure("vms_per_heal = 2");
    shell(&host.path(""), SLOW_SUITE);
    let repo = Repo {
        path: host.path("slow"),
    };
    host.heal_in(&repo, check, &[])
        .expect("healed")
        .because("Tidy up")
}

#[track_caller]
fn assert_only_probes_are_cut_short(ended: &Ended) {
    let count = |run: &serde_json::Value| {
        let tests =
            run["tests"]["passed"].as_u64().unwrap() + run["tests"]["failed"].as_u64().unwrap();
        format!("{} {tests}", run["subject"].as_str().unwrap())
    };
    let runs = std::collections::BTreeSet::from_iter(
        ended.json["runs"].as_array().unwrap().iter().map(count),
    );
    let expected = [
        "ancestor 1",
        "base 13",
        "failed-part 1",
        "patch 13",
        "sabotage 13",
    ];
    assert_eq!(Vec::from_iter(runs), expected);
}

#[test]
fn pytests_probes_run_only_the_failed_test() {
    assert_only_probes_are_cut_short(&heal(&Host::new(), "python3 -m pytest -q"));
}

#[test]
fn unittests_probes_run_only_the_failed_test_and_the_sabotage_runs_beside_the_patch() {
    let host = Host::new();
    let ended = heal(&host, "python3 -m unittest");
    assert_only_probes_are_cut_short(&ended);
    if std::thread::available_parallelism().unwrap().get() == 1 {
        return eprintln!("SKIPPED: runs at once, since this host has one CPU");
    }
    // Each takes over 8 s.
    let apart = host.query(
        "SELECT CAST(max(unixepoch(ended_at)) - min(unixepoch(ended_at)) AS TEXT) \
         FROM vms WHERE role = 'verify'",
    );
    assert!(apart[0].parse::<u32>().unwrap() < 8, "{apart:?}");
}
