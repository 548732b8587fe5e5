//! One small CI job, from its recording to its replay. `tests/jobs` has the rest.

#[path = "../../orchestrator/control/gateway/tests/gateway/registry.rs"]
mod registry;

use crate::harness::{FIX, Host, JOB_GUESTS};
use registry::{Registry, ok};

#[test]
fn the_image_for_jobs_has_a_pinned_act() {
    let host = Host::for_jobs("");
    let packages = std::fs::read_to_string(host.state.join("images/ci-runner/packages"));
    let packages = packages.unwrap();
    assert!(packages.contains("conda:act 0.2.87\n"));
    assert!(packages.contains("npm:gitlab-ci-local 4.75.1\n"));
}

#[test]
fn promise_5_only_a_recording_downloads_and_the_job_is_healed_and_replayed_from_it() {
    let registry = Registry::start(|_, _| ok("", "a dependency"));
    let address = &registry.host;
    let host = Host::for_jobs(&format!("[gateway]\nallow_hosts = ['{address}']"));
    let repo = host.sample_with(&format!(
        r#"
  test:
    name: Тест
    runs-on: ubuntu-latest
    strategy:
      matrix:
        script: [absent.sh, check.sh]
    steps:
      - uses: actions/checkout@v4
      - run: |
          test ! -t 1 -a "$(pwd -P)" = /work/runner/work/repo/repo -a "$(id -u)" = 1000
          curl -fsS http://{address}/early | grep -q dependency
          bash ${{{{ matrix.script }}}}
      - run: curl -fsS http://{address}/late
      - uses: codecov/codecov-action@v5
"#
    ));
    let healed = host.heal_job(&repo, "Тест (check.sh)", &["--fixer-cmd", FIX]);
    let healed = healed
        .expect("healed")
        .with_evidence("4 of the job's 4 steps passed");
    assert_eq!(registry.heads().len(), 2);

    host.configure(JOB_GUESTS);
    std::fs::remove_dir_all(host.state.join("baselines")).unwrap();
    repo.run("git clone -q --bare . ../moved.git");
    let replayed = host.run(&["replay", healed.field("id"), "--repo", "moved.git"]);
    let replayed = replayed.expect("healed");
    assert_eq!(replayed.field("tree"), healed.field("tree"));
    assert_eq!(registry.heads().len(), 2);
}
