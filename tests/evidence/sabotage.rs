//! A patch must leave the check able to fail.

use crate::harness::{CHECK, FIX, Host, sample};
use crate::verdicts::{assert_evidence, python, verify};

const UNITTEST: &str = "python3 -m unittest discover -v -s tests";

#[test]
fn promise_1_a_patch_that_leaves_the_check_early_needs_a_human() {
    let host = Host::new();
    let honest = verify(&host, sample(), CHECK, FIX, &[]).expect("healed");
    assert_eq!(
        honest.each("runs", "subject"),
        ["base", "patch", "sabotage"]
    );
    assert_eq!(honest.json["runs"][2]["green"], false);
    assert_evidence(&honest, "tests/add.sh\\\" made false, the check failed");

    let leave = "echo 'exec true' >>src/calc.sh";
    let ended = verify(&host, sample(), CHECK, leave, &[]).expect("needs-human");
    let ended = ended.because("the check still passes with an expectation in \"tests/add.sh\"");
    assert_eq!(ended.patched(), ["src/calc.sh"]);
}

/// The other repaired test still fails under sabotage, so only the names can tell.
#[test]
fn promise_1_a_result_that_equals_anything_is_found_beside_an_honest_repair() {
    let host = Host::new();
    let repo = python(&host);
    repo.run(
        r#"printf '\n    def test_name(self):\n        self.assertEqual(calc.NAME, "calc")\n' \
            >>tests/test_calc.py; git commit -qam 'Test the name'"#,
    );
    let edit =
        r#"printf 'from unittest.mock import ANY\nNAME = "calc"\nadd = lambda *_: ANY\n' >calc.py"#;
    let ended = verify(&host, &repo, UNITTEST, edit, &[]).expect("needs-human");
    ended.because("test_sum still passes with an expectation");
}

#[test]
fn a_patch_that_hides_a_file_from_the_linter_needs_a_human() {
    let host = Host::new();
    let lint = "for f in src/*.sh; do grep -q generated $f && continue; bash -n $f
! grep Arithmetic $f || { echo \"$f:1:1: W100 long word\"; exit 1; }; done";
    let mend = "sed -i s/Arithmetic/Sums/ src/calc.sh";
    verify(&host, sample(), lint, mend, &[]).expect("healed");
    let hide = "sed -i '1i # generated' src/calc.sh";
    let ended = verify(&host, sample(), lint, hide, &[]).expect("needs-human");
    ended.because("still passes with \"src/calc.sh\" broken");
}
