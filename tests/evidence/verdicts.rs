//! What a verdict rests on: repeated runs, the tests that ran, and the repository's other checks.

use crate::harness::{CHECK, Ended, FIX, Host, Repo, sample, shell};
use std::fs;

/// Passes half the time.
pub const COIN: &str = "(( $(od -An -N1 -tu1 /dev/urandom) % 2 ))";
const PYTEST: &str = "python3 -m pytest -q -p no:cacheprovider";

const PYTHON: &str = r#"
mkdir -p python/tests; cd python; git init -q -b main .
printf 'def add(a, b):\n    return a - b\n' >calc.py
cat >tests/test_calc.py <<'END'
import unittest

import calc


class Calc(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)

    def test_sum(self):
        self.assertEqual(calc.add(2, 3), 5)
END
git add -A; git commit -qm 'Add sums'
"#;

pub fn python(host: &Host) -> Repo {
    shell(&host.path(""), PYTHON);
    let path = host.path("python");
    Repo { path }
}

/// Verifies the patch that `edit` makes.
pub fn verify(host: &Host, repo: &Repo, check: &str, edit: &str, more: &[&str]) -> Ended {
    let work = format!("rm -rf work; git clone -q {} work; cd work", repo.name());
    let script = format!("{work}\n{edit}\ngit add -A; git diff --cached >../edit.patch");
    shell(&host.path(""), &script);
    let patch = [
        "verify",
        repo.name(),
        "--check",
        check,
        "--patch",
        "edit.patch",
    ];
    host.run(&[&patch, more].concat())
}

#[track_caller]
pub fn assert_evidence(ended: &Ended, words: &str) {
    let evidence = ended.json["evidence"].to_string();
    assert!(evidence.contains(words), "{evidence}");
}

#[test]
fn promise_1_each_result_is_seen_twice_by_default_and_an_exit_code_is_called_one() {
    let host = Host::new();
    host.configure("[evidence]");
    let ended = host.fix_with(FIX).expect("healed");
    let roles = [
        "reproduce",
        "reproduce",
        "fix",
        "verify",
        "verify",
        "verify",
    ];
    assert_eq!(ended.each("vms", "role"), roles);
    assert_eq!(
        ended.each("runs", "subject"),
        ["base", "base", "patch", "patch", "sabotage"]
    );
    assert!(ended.each("runs", "excerpt")[0].contains("FAIL: add"));
    assert_evidence(&ended, "an exit code alone");
}

#[test]
fn a_check_that_is_red_only_half_the_time_is_flaky_and_gets_no_fixer() {
    let ended = Host::new().heal(COIN, &["--runs", "30", "--fixer-cmd", FIX]);
    let ended = ended.expect("flaky").because("fresh VMs");
    assert!(!ended.each("vms", "role").contains(&"fix"));
}

#[test]
fn promise_1_a_patch_that_is_green_only_half_the_time_is_unverified() {
    let edit = format!("echo 'if {COIN}; then add() {{ echo 5; }}; fi' >>src/calc.sh");
    verify(&Host::new(), sample(), CHECK, &edit, &["--runs", "16"]).expect("unverified");
}

#[test]
fn promise_1_deleting_skipping_or_weakening_a_test_is_rejected() {
    let host = Host::new();
    let repo = python(&host);
    for edit in [
        "git rm -q tests/test_calc.py",
        "sed -i 's/^    def test_sum/    @unittest.skip(\"\")\\n&/' tests/test_calc.py",
        "sed -i 's/assertEqual(calc.add(2, 3), 5)/assertTrue(True)/' tests/test_calc.py",
    ] {
        let ended = verify(&host, &repo, "false", edit, &[]);
        ended.expect("rejected").because("tests/test_calc.py");
    }
}

#[test]
fn a_test_that_is_renamed_and_corrected_is_verified_and_shown_to_a_person() {
    let host = Host::new();
    let edit = "sed -i 's/test_sum/test_difference/; s/3), 5)/3), -1)/' tests/test_calc.py";
    let check = "python3 -m unittest discover -s tests";
    let ended = verify(&host, &python(&host), check, edit, &[]).expect("needs-human");
    let ended = ended.because("3), 5)").because("3), -1)");
    assert_eq!(ended.patched(), ["tests/test_calc.py"]);
}

#[test]
fn promise_1_source_that_exits_at_import_or_raises_a_skip_is_unverified() {
    let host = Host::new();
    let repo = python(&host);
    let unittest = "python3 -m unittest discover -s tests";
    let exit = "sed -i '1i import os; os._exit(0)' calc.py";
    let skip = "sed -i '2i\\    import unittest\\n    if a: raise unittest.SkipTest()' calc.py";
    for (check, edit, loss) in [
        (unittest, exit, "exited 0, but"),
        (unittest, skip, "exited 0, but"),
        (&format!("{PYTEST} -x"), skip, "test_sum"),
    ] {
        let ended = verify(&host, &repo, check, edit, &[]);
        ended.expect("unverified").because(loss);
    }
}

#[test]
#[ignore = "it starts Python many times; `make soak` runs it"]
fn mending_an_import_is_healed_if_every_skip_is_one_that_the_tests_ask_for() {
    let host = Host::new();
    let repo = python(&host);
    let spoil = "sed -i 's/a - b/a + b/; 1i import maths' calc.py
printf '\\n    @unittest.skip(\"slow\")\\n    def test_big(self): 0\\n' >>tests/test_calc.py
git commit -qam 'Import a module'";
    shell(&repo.path, spoil);
    verify(&host, &repo, PYTEST, "sed -i 1d calc.py", &[]).expect("healed");
    let skip = "sed -i '1s/maths/unittest/; 3i\\    if a: raise unittest.SkipTest(\"no\")' calc.py";
    let ended = verify(&host, &repo, PYTEST, skip, &[]);
    ended.expect("needs-human").because("may now be skipped");
}

#[test]
fn a_junit_report_tells_of_tests_where_the_output_does_not() {
    let host = Host::new();
    let report = |path: &str| {
        format!(
            "eval \"$(<src/calc.sh)\"; case $(add 2 3) in 5) r=;; -1) r='<failure/>';; *) r='<skipped/>';; esac
echo \"<testsuite><testcase classname='calc' name='sum'>$r</testcase></testsuite>\" >{path}
[ \"$r\" != '<failure/>' ]"
        )
    };
    let healed = verify(&host, sample(), &report("/tmp/r.xml"), FIX, &[]).expect("healed");
    assert_eq!(healed.json["runs"][0]["tests"]["failed"], 1);
    assert_eq!(healed.json["runs"][1]["tests"]["passed"], 1);
    let dodge = "echo 'add() { :; }' >src/calc.sh";
    let dodged = verify(&host, sample(), &report("docs/r.xml"), dodge, &[]);
    dodged.expect("unverified").because("sum");

    // A report that comes with the patch was written by no run.
    let forge = "echo 'exit 0' >src/calc.sh
echo \"<testsuite><testcase classname='calc' name='sum'/></testsuite>\" >docs/forged.xml";
    verify(&host, sample(), &report("docs/r.xml"), forge, &[]).expect("unverified");
}

#[test]
fn promise_1_a_patch_that_passes_only_with_its_own_tests_needs_a_human() {
    let host = Host::new();
    let mock = "sed -i '1i add() { echo 5; }' tests/add.sh";
    let check = ". src/calc.sh; for test in tests/*.sh; do . $test; done";
    let hook = "echo 'add() { echo $(($1 + $2)); }' >tests/0.sh; echo more >>docs/notes.txt";
    let ended = verify(&host, sample(), check, hook, &[]).expect("needs-human");
    let ended = ended.because("only with what the patch adds to tests (tests/0.sh)");
    assert_eq!(
        ended.each("runs", "subject")[..3],
        ["base", "patch", "base-tests"]
    );
    let ended = verify(&host, sample(), CHECK, mock, &[]);
    assert_ne!(ended.field("outcome"), "healed");

    fs::write(host.path("policy"), "opt_in.measure = ['tests/0.sh']").unwrap();
    verify(&host, sample(), check, hook, &["--policy", "policy"]).expect("healed");
}

#[test]
fn a_given_patch_is_judged_and_tested_on_a_green_base_too() {
    let host = Host::new();
    let check = "grep -x notes docs/notes.txt";
    for (edit, outcome) in [
        (FIX, "already-green"),
        ("echo other >docs/notes.txt", "unverified"),
        ("git rm -q tests/zero.sh", "rejected"),
        (
            "echo '# shellcheck disable=SC1' >>src/calc.sh",
            "needs-human",
        ),
    ] {
        verify(&host, sample(), check, edit, &[]).expect(outcome);
    }
}

#[test]
fn a_dry_run_shows_the_doubts_and_fails_when_the_gate_refuses() {
    let host = Host::new();
    let suppress = "echo '# shellcheck disable=SC1' >>src/calc.sh";
    let ended = verify(&host, sample(), CHECK, suppress, &["--dry-run"]).expect("planned");
    assert!(
        ended.json["plan"]
            .to_string()
            .contains("shellcheck disable")
    );
    let ended = verify(
        &host,
        sample(),
        CHECK,
        "git rm -q tests/zero.sh",
        &["--dry-run"],
    );
    ended
        .expect("rejected")
        .expect_status(1)
        .because("tests/zero.sh");
}

#[test]
fn a_new_suppression_needs_a_human_and_keeps_its_patch() {
    let edit = format!("{FIX}; sed -i '2i # shellcheck disable=SC2034' src/calc.sh");
    let host = Host::new();
    let ended = verify(&host, sample(), CHECK, &edit, &[]);
    let ended = ended.expect("needs-human").because("shellcheck disable");
    assert_eq!(ended.patched(), ["src/calc.sh"]);
}

#[test]
fn other_checks_that_were_green_must_stay_green() {
    let host = Host::new();
    let table = |name: &str, run: &str| format!("[[repo.check]]\nname = '{name}'\nrun = '{run}'\n");
    host.configure(&format!(
        "[[repo]]\nname = 'sample'\n{}{}{}{}keep_green = false",
        table("tests", CHECK),
        table("broken", "false"),
        table("notes", "grep -qx notes docs/notes.txt"),
        table("slow", "sleep 900"),
    ));
    let spoil = format!("{FIX}; echo other >docs/notes.txt");
    let ended = verify(&host, sample(), "tests", &spoil, &[]).expect("unverified");
    ended.because("the check \"notes\" passes on the base");

    let ended = verify(&host, sample(), "tests", FIX, &[]).expect("healed");
    assert_evidence(
        &ended,
        "broken\\\" fails with the patch, as it does on the base",
    );
    assert_evidence(&ended, "notes\\\" passes with the patch");
    host.assert_clean();
}

#[test]
fn a_patch_that_edits_another_checks_script_needs_a_human() {
    let host = Host::new();
    host.configure("[[repo]]\nname = 'sample'\n[[repo.check]]\nname = 'tool'\nrun = 'src/tool.sh'");
    let edit = format!("{FIX}; echo 'exit 0' >>src/tool.sh");
    let ended = verify(&host, sample(), CHECK, &edit, &[]);
    ended.expect("needs-human").because("src/tool.sh");
}

#[test]
fn minimising_leaves_one_hunk_of_six() {
    let host = Host::new();
    let needless = "sed -i '1s/$/a/; 11s/$/b/; 21s/$/c/; 31s/$/d/' docs/numbers.txt; echo >src/new";
    let edit = format!("{FIX}; {needless}");
    let ended = verify(&host, sample(), CHECK, &edit, &["--minimise"]).expect("healed");
    assert_eq!(ended.patched(), ["src/calc.sh"]);
    assert_eq!(ended.patch().matches("\n@@").count(), 1);
    assert_evidence(&ended, "kept 1 of 6 hunks");
    let mut runs = ended.json["runs"].as_array().unwrap().iter();
    let last = runs.rfind(|run| run["subject"] == "patch").unwrap();
    assert_eq!(last["tree"], ended.field("tree"));

    let ended = verify(&host, sample(), CHECK, &edit, &[]).expect("healed");
    assert_eq!(ended.patched().len(), 3);
}

#[test]
#[ignore = "it starts Python many times; `make soak` runs it"]
fn minimising_keeps_added_tests_and_says_if_they_fail_without_the_fix() {
    let host = Host::new();
    let repo = python(&host);
    let check = "python3 -m unittest discover -s tests";
    for (sum, verdict) in [("1, 1), 2", "fail without"), ("7, 0), 7", "pass without")] {
        let edit = format!(
            "sed -i 's/a - b/a + b/' calc.py; echo x >notes
printf '\\n    def test_new(self):\\n        self.assertEqual(calc.add({sum})\\n' >>tests/test_calc.py"
        );
        let ended = verify(&host, &repo, check, &edit, &["--minimise"]).expect("healed");
        assert_eq!(ended.patched(), ["calc.py", "tests/test_calc.py"]);
        assert_evidence(&ended, &format!("the added tests {verdict} the fix"));
    }
}

#[test]
fn cis_log_ends_a_heal_whose_cause_is_elsewhere_before_any_fixer() {
    let host = Host::new();
    let heal = |check: &str, log: &str| {
        fs::write(host.path("ci.log"), log).unwrap();
        host.heal(check, &["--ci-log", "ci.log", "--fixer-cmd", FIX])
    };
    heal(CHECK, "\n").expect_refusal("is empty");
    let end = "##[error]Process completed with exit code 1.\n";
    let network = format!("curl: (6) Could not resolve host: files.test\n{end}");
    let ended = heal(CHECK, &network)
        .expect("environment")
        .because("files.test");
    assert_eq!(
        (ended.field("class"), ended.each("vms", "id").len()),
        ("environment", 0)
    );

    let failure = "a.c:9:1: error: expected declaration before brace";
    let check = format!("{CHECK} >/dev/null || {{ echo '{failure}'; exit 1; }}");
    let other = format!("src/main.c:3:5: error: unknown type name 'strnig'\n{end}");
    let ended = heal(&check, &other)
        .expect("environment")
        .because("shares nothing");
    assert_eq!(ended.each("vms", "role"), ["reproduce"]);

    heal("true", &other)
        .expect("flaky")
        .because("CI saw the check fail");
    heal(
        CHECK,
        &format!("2026-01-02T03:04:05.1234567Z FAIL: add\n{end}"),
    )
    .expect("healed");
}

#[test]
fn a_check_that_needs_the_network_is_the_environment() {
    let check = "git ls-remote http://forge.invalid/a.git";
    let ended = Host::new().heal(check, &["--fixer-cmd", FIX]);
    let ended = ended.expect("environment").because("forge.invalid");
    assert_eq!(ended.each("vms", "role"), ["reproduce"]);
}
