//! Baselines that are made before CI goes red.

use crate::harness::{BREAK, Ended, FIX, Host, Repo};

/// The sample with `steps` in its job, warmed on a green commit and then broken.
fn warmed(host: &Host, steps: &str) -> Repo {
    let repo = Repo::sample(&host.path("repo"));
    repo.run(FIX);
    repo.add_jobs(&format!(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4{steps}
"
    ));
    (host.run_job(&["warm", repo.name(), "--job", "test"])).expect("recorded");
    repo.run(BREAK);
    repo
}

fn heal(host: &Host, repo: &Repo, more: &[&str]) -> Ended {
    host.heal_job(repo, "test", &[&["--fixer-cmd", FIX], more].concat())
}

fn is_recorded_anew(ended: &Ended) -> bool {
    ended.each("vms", "role").contains(&"prepare")
}

#[test]
fn a_heal_starts_from_the_warm_baseline_which_has_the_build_caches_and_nothing_else_of_the_job() {
    let host = Host::for_jobs("");
    let repo = warmed(
        &host,
        "
      - run: |
          cat ~/.cache/go-build/object ~/left built 2>/dev/null || true
          mkdir -p ~/.cache/go-build; echo cached >~/.cache/go-build/object; echo stale | tee ~/left >built
      - run: bash check.sh",
    );
    let healed = heal(&host, &repo, &[]).expect("healed");
    assert!(!is_recorded_anew(&healed));
    healed.assert_logged("verify", "cached");
    assert!(!healed.log("verify").contains(&"stale".to_owned()));
    let healed = healed.with_evidence("recorded ahead");
    assert_eq!(host.run(&["stats"]).json["total"]["heals"], 1);
    (host.run_job(&["replay", healed.field("id")])).expect("healed");
}

#[test]
fn a_warm_baseline_never_decides_what_ci_would_have_seen_otherwise() {
    let host = Host::for_jobs("");
    let repo = warmed(
        &host,
        "
      - run: bash check.sh
      - {if: hashFiles('docs/online') != '', run: curl -fsS https://outside.test}",
    );
    // The last step fails here on CI's last green commit too, but the warm run never reached it.
    repo.run(&format!(
        "{FIX}; touch docs/online; git add -A; git commit -qm Mend; {BREAK}"
    ));
    let healed = heal(&host, &repo, &["--last-green", "HEAD^"]).expect("healed");
    assert_eq!(healed.each("vms", "role")[0], "reproduce");
    assert!(is_recorded_anew(&healed));
    healed.with_evidence("set aside");
}

#[test]
fn a_warm_baseline_serves_no_earlier_run_of_ci_and_a_green_run_on_it_is_made_again() {
    let host = Host::for_jobs("");
    let repo = warmed(&host, "\n      - run: bash check.sh");
    repo.run(&format!("{FIX}; git commit -qam Mend"));
    let green = heal(&host, &repo, &[]).expect("already-green");
    assert!(green.each("vms", "role")[0] == "reproduce" && is_recorded_anew(&green));

    (host.run_job(&["warm", repo.name(), "--job", "test"])).expect("recorded");
    let past = heal(&host, &repo, &["--as-of", "2024-01-01"]).expect("already-green");
    assert_eq!(past.each("vms", "role")[0], "prepare");
}
