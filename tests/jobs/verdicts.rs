//! Which failures are the code's.

use crate::harness::{FIX, Host};
use std::fs;

const ONE_STEP: &str = "
  test:
    runs-on: ubuntu-latest
    steps: [{uses: actions/checkout@v4}, {run: bash check.sh}]
";

const WITH_THE_INTERNET: &str = r#"
git checkout -q HEAD~2 -- src
cat >tests/test_sums.py <<'END'
import socket, subprocess, unittest
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(subprocess.getoutput('bash -c ". src/calc.sh; add 2 3"'), "5")
    def test_download(self):
        socket.gethostbyname("outside.test")
END
"#;

#[test]
fn what_also_fails_on_the_last_green_commit_is_set_aside_by_name() {
    let host = Host::for_jobs("");
    let repo = crate::harness::Repo::sample(&host.path("repo"));
    repo.run(WITH_THE_INTERNET);
    repo.add_jobs(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {name: Links, run: curl -fsS https://outside.test}
      - {name: Unit, run: python3 -B -m unittest discover -v -s tests}
      - {name: Last, run: echo reached}
",
    );
    repo.run("sed -i 's/$1 + $2/$1 - $2/' src/calc.sh; git commit -qam Break");
    let heal =
        |more: &[&str]| host.heal_job(&repo, "test", &[&["--last-green", "HEAD^"], more].concat());
    let healed = heal(&["--fixer-cmd", FIX]).expect("healed");
    healed.assert_logged("verify", "reached");
    healed
        .with_evidence(r#"fails it here too: the step "Links""#)
        .with_evidence("test_download");
    let idle = heal(&["--fixer-cmd", "echo >>docs/notes.txt"]);
    idle.expect("unverified");

    // The step that CI saw fail counts, although it fails on the green commit too.
    let log = "##[group]Run curl -fsS https://outside.test\n##[endgroup]\nwrong link
##[error]Process completed with exit code 1.\n";
    fs::write(host.path("ci.log"), log).unwrap();
    let ended = heal(&["--fixer-cmd", FIX, "--ci-log", "ci.log"]);
    assert!(ended.json["patch"].is_null(), "{}", ended.stdout);
}

#[test]
fn a_patch_may_not_edit_what_the_job_runs_and_gets_no_download_that_was_not_recorded() {
    let host = Host::for_jobs("");
    let repo = host.sample_with(ONE_STEP);
    let heal = |fixer: &str| host.heal_job(&repo, "test", &["--fixer-cmd", fixer]);
    heal("echo >check.sh")
        .expect("rejected")
        .because("check.sh");
    let downloads = "echo 'add() { curl -fsS https://sums.test; }' >src/calc.sh";
    let ended = heal(downloads).expect("unverified");
    ended.because("asked for sums.test, which was not recorded");
}

#[test]
fn a_patch_that_only_keeps_the_red_step_from_running_is_unverified() {
    let host = Host::for_jobs("");
    let condition = r#"{id: look, run: 'echo "found=$(find -name off)" >>$GITHUB_OUTPUT'},
      {run: bash check.sh, if: steps.look.outputs.found == ''}"#;
    let repo = host.sample_with(&ONE_STEP.replace("{run: bash check.sh}", condition));
    let ended = host.heal_job(&repo, "test", &["--fixer-cmd", "echo 1 >docs/off"]);
    ended.expect("unverified").because("did not run and pass");
}

#[test]
fn a_time_out_a_denied_host_and_another_system_are_not_the_codes_fault() {
    let host = Host::for_jobs("");
    let repo = host.sample_with(
        "
  slow: {runs-on: ubuntu-latest, steps: [{run: sleep 600}]}
  online: {runs-on: ubuntu-latest, steps: [{run: 'curl -fsS https://index.test'}]}
  mac: {runs-on: macos-14, steps: [{run: exit 1}]}
",
    );
    let slow = host.heal_job(&repo, "slow", &["--timeout", "20"]);
    slow.expect("environment").because("timed out");
    let online = host.heal_job(&repo, "online", &[]).expect("environment");
    online.because("may not reach index.test");
    let mac = host.heal_job(&repo, "mac", &[]).expect("skipped");
    assert!(mac.because("macos-14").each("vms", "id").is_empty());
}
