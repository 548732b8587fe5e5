//! More runs, where luck could explain a green one.

use crate::harness::{Ended, FIX, Host, sample};
use crate::verdicts::{COIN, assert_evidence, verify};

const COMMENT: &str = "echo '# lucky' >>src/calc.sh";

/// A host with the default number of runs.
fn host() -> Host {
    let host = Host::new();
    host.configure("[evidence]");
    host
}

fn count(ended: &Ended, subject: &str) -> usize {
    let subjects = ended.each("runs", "subject");
    subjects.iter().filter(|it| **it == subject).count()
}

#[test]
fn promise_1_a_patch_with_no_tie_to_the_failure_gets_more_runs_and_each_later_one_another() {
    let host = host();
    host.configure(&format!(
        "[evidence]\n[[fixer]]\nname = 'first'\nrun = 'echo >>src/calc.sh'\n\
         [[fixer]]\nname = 'second'\nrun = '''{COMMENT}'''"
    ));
    let fixers = ["--fixer", "first", "--fixer", "second"];
    let ended = host.heal("grep lucky src/calc.sh", &fixers);
    let ended = ended.expect("healed");
    assert_eq!([count(&ended, "base"), count(&ended, "patch")], [6, 1 + 6]);
    assert_evidence(&ended, "nothing ties the patch to the failure");
}

#[test]
fn a_base_that_passes_in_a_later_run_is_flaky_and_that_is_remembered() {
    let host = host();
    let check = format!(
        "bash -n src/calc.sh; grep -q lucky src/calc.sh || {COIN} || {{ echo 'FAIL: add'; exit 1; }}"
    );
    // One try in four is red twice, and so gets as far as the added runs.
    let mut tries = (0..60).map(|_| verify(&host, sample(), &check, COMMENT, &[]));
    let ended = tries.find(|ended| ended.field("reason").contains("but then it passed"));
    ended.unwrap().expect("flaky");

    let ended = host.fix_with(FIX).expect("healed");
    assert_eq!([count(&ended, "base"), count(&ended, "patch")], [6, 5]);
    assert_evidence(&ended, "has been flaky before");
}
