//! Which tests passed: the hooks in real runners, and reports that cannot be read.

use crate::harness::{Ended, Host, Repo, shell};

/// One test has a case for each unit, one is always skipped, and one runs a suite that fails.
const UNITS: &str = r#"
mkdir -p units/tests units/site; cd units; git init -q -b main .
echo __pycache__ >.gitignore
echo 'import builtins; builtins.SITE = 1' >site/sitecustomize.py
echo 'SECONDS = {"hour": 3600, "day": -86400}' >units.py
touch tests/__init__.py
cat >tests/test_units.py <<'END'
import io
import unittest

from units import SECONDS


class Units(unittest.TestCase):
    def test_each(self):
        for unit in SECONDS:
            with self.subTest(unit):
                self.assertGreater(SECONDS[unit], SITE)

    def test_nested(self):
        inner = unittest.FunctionTestCase(self.fail)
        assert unittest.TextTestRunner(io.StringIO()).run(inner).failures

    @unittest.skip("slow")
    def test_slow(self):
        pass
END
git add -A; git commit -qm 'Add units'
"#;
const MEND: &str = "s/-86400/86400/";

/// Verifies the patch that the `sed` script `edit` makes.
fn verify(check: &str, edit: &str) -> Ended {
    verify_with(&["--check", check], edit)
}

fn verify_with(options: &[&str], edit: &str) -> Ended {
    let host = Host::new();
    shell(&host.path(""), UNITS);
    let path = host.path("units");
    let repo = Repo { path };
    repo.run(&format!(
        "sed -i '{edit}' units.py; git diff >../edit.patch; git checkout -q ."
    ));
    let patch = ["--patch", "edit.patch"];
    host.run(&[&["verify", repo.name()], options, &patch[..]].concat())
}

#[test]
fn quiet_runners_name_their_passes_and_leave_the_checkout_and_sitecustomize_alone() {
    for runner in ["unittest", "pytest -q -p no:cacheprovider -p no:junitxml"] {
        let check = format!("PYTHONPATH=site python3 -m {runner}; test -z \"$(git status -s)\"");
        let ended = verify(&check, MEND).expect("healed");
        let evidence = ended.json["evidence"].to_string();
        assert!(evidence.contains("compared by name"), "{evidence}");
    }
}

#[test]
fn an_environment_that_the_build_makes_gets_the_hooks_too() {
    let build = "python3 -m venv --without-pip ~/made";
    let check = "PYTHONPATH=site ~/made/bin/python -m unittest";
    let ended = verify_with(&["--build", build, "--check", check], MEND).expect("healed");
    ended.with_evidence("compared by name");
}

#[test]
fn a_failing_subtest_that_is_swapped_for_another_needs_a_human() {
    let swap = "s/\"day\": -86400/\"minute\": 60/";
    let ended = verify("PYTHONPATH=site python3 -m unittest", swap);
    ended
        .expect("needs-human")
        .because("cases with other names");
}

#[test]
fn a_report_over_the_limit_is_a_doubt_that_names_it() {
    let check = "echo '<testsuite>' >big.xml; truncate -s 33M big.xml; grep -q ' 86400' units.py";
    let ended = verify(check, MEND).expect("needs-human");
    ended.because("big.xml could not be read").because("32 MiB");
}
