//! `healhost init` proposes a configuration that `heal` takes. No VM is needed.

use crate::harness::{HEALHOST, Host, Repo, Started};
use std::process::Command;

const ADD_WORKFLOW: &str = "mkdir -p .github/workflows
cat >.github/workflows/ci.yml <<EOF
on: push
jobs:
  unit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: ./bootstrap && make test
EOF
git add .github; git commit -qm 'Add CI'";

#[test]
fn a_proposal_is_a_configuration_that_heal_takes() {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    repo.run(ADD_WORKFLOW);
    let mut init = Command::new(HEALHOST);
    init.arg("--state-dir").arg(&host.state);
    init.arg("--config").arg(host.path("config.toml"));
    init.args(["init", repo.name()]);
    host.configure(&Started::new(init).wait().expect_status(0).stdout);
    let planned = host.run(&["heal", "repo", "--job", "unit", "--dry-run"]);
    let plan = planned.expect("planned").json["plan"].to_string();
    assert!(
        plan.contains("`./bootstrap`") && plan.contains("`make test`"),
        "{plan}"
    );
    assert!(!host.state.exists());
}

#[test]
fn only_the_default_branch_is_read_unless_another_is_named() {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    repo.run("git branch -M main; git rm -rq .; git commit -qm Empty; git checkout -qb topic");
    repo.run(ADD_WORKFLOW);
    let nothing = host.run(&["init", "repo"]).expect_status(1);
    assert!(nothing.stderr.contains("no check can be proposed"));
    let topic = host
        .run(&["init", "repo", "--rev", "topic"])
        .expect_status(0);
    assert_eq!(topic.json["checks"][0]["run"], "make test");
    host.run(&["init", "nowhere"])
        .expect_refusal("No such file");
}
