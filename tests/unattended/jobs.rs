//! A watched repository that has only its name.

use crate::harness::{FIX, JOB_GUESTS, link_image};
use crate::site::Site;
use healhost_test_forges::{Forge, Job};

const WORKFLOW: &str = r#"
cat >.github/workflows/ci.yml <<'END'
name: ci
on: [push, pull_request]
jobs:
  sums:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: curl -fsS https://outside.test
      - run: bash check.sh
END
git checkout -q HEAD~3 -- src"#;
const LOG: &str = "##[group]Run bash check.sh\n##[endgroup]\nFAIL: add
##[error]Process completed with exit code 1.\n";

#[test]
fn a_red_job_is_run_from_its_workflow_and_judged_beside_cis_last_green_commit() {
    let site = Site::new(Forge::gitea());
    link_image(&site.host, "ci-runner");
    let forge = site.forge.config(&site.host.path(""));
    let repo = &site.repo;
    (site.host).configure(&format!("{JOB_GUESTS}{forge}\n[[repo]]\nname = '{repo}'"));
    site.commit("main", "main", WORKFLOW);
    site.ci("main", "push", &[Job::passed("sums")]);
    site.commit("main", "main", "sed -i 's/$1 + $2/$1 - $2/' src/calc.sh");
    site.ci("main", "push", &[Job::failed("sums", LOG)]);
    site.tick();
    // The fix undoes the whole commit, which a person must judge.
    assert_eq!(site.outcomes(), ["needs-human"], "{:#?}", site.heals());
    let heal = site.heals()[0]["id"].as_str().unwrap().to_owned();
    let heal = site.host.run(&["show", &heal]);
    heal.with_evidence("passed in a fresh VM with the patch")
        .with_evidence("set aside, since CI's last green commit fails it here too");
    site.approve(&site.offer(), "open");
    assert!(site.only_pull().body.contains("sums"));
}

#[test]
fn init_tries_a_job_where_ci_last_passed_it() {
    let site = Site::new(Forge::gitea());
    link_image(&site.host, "ci-runner");
    let forge = site.forge.config(&site.host.path(""));
    site.host.configure(&format!("{JOB_GUESTS}{forge}"));
    site.commit(
        "main",
        "main",
        &format!("{WORKFLOW}; sed -i /curl/d .github/workflows/ci.yml"),
    );
    site.ci("main", "push", &[Job::passed("sums")]);
    let green = site.head("main");
    site.commit("main", "main", "sed -i 's/$1 + $2/$1 - $2/' src/calc.sh");
    site.ci("main", "push", &[Job::failed("sums", LOG)]);
    let trials = (site.host.run(&["init", &site.repo, "--try"])).expect_status(0);
    assert_eq!(trials.each("jobs", "commit"), [green]);
}

#[test]
#[ignore = "takes minutes, and downloads Node"]
fn a_red_job_of_a_gitlab_child_pipeline_becomes_a_draft() {
    const PIPELINE: &str = "rm -r .github
echo 'test: {script: exit 0}
api:
  variables: {FROM: $CI_PIPELINE_SOURCE}
  rules: [{if: $CI_COMMIT_BRANCH, variables: {BY: rule}}]
  trigger: {include: api.yml}' >.gitlab-ci.yml
echo 'test: {script: [test $FROM-$BY = push-rule, bash check.sh]}' >api.yml";
    let site = Site::new(Forge::gitlab());
    link_image(&site.host, "ci-runner");
    let forge = site.forge.config(&site.host.path(""));
    site.host.configure(&format!(
        "{JOB_GUESTS}[gateway]\nallow_registries = true\n{forge}\n\
         [[fixer]]\nname = 'mend'\nrun = '''{FIX}'''\n[[repo]]\nname = '{}'\nfixers = ['mend']",
        site.repo
    ));
    site.commit("main", "main", PIPELINE);
    let log = "$ bash check.sh\nFAIL: add\nERROR: Job failed: exit code 1\n";
    let jobs = serde_json::json!([
        {"name": "test", "status": "success"},
        {"name": "api", "status": "success",
         "child": [{"name": "test", "status": "failed", "log": log}]},
    ]);
    (site.forge.lab()).pipeline(&site.repo, &site.head("main"), "main", "push", jobs);
    site.tick();
    assert_eq!(site.outcomes(), ["healed"], "{:#?}", site.heals());
    site.approve(&site.offer(), "open");
    assert!(site.only_pull().body.contains("api / test"));
}
