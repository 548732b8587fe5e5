//! The `dependencies` fixer, and `revert` across a bump, with real package managers.

use crate::harness::{Host, Repo};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

const JOB: &str = "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pip install -q --disable-pip-version-check -r requirements.txt
      - run: python3 app.py
";

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A project that needs a function which version 2 of its dependency has lost.
fn project(job: &str, requirement: &str, date: &str) -> (Host, Repo, Registry) {
    let mut server = Command::new("python3");
    server.args(["-c", include_str!("registry.py")]);
    let mut registry = Registry(server.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(registry.0.stdout.take().unwrap()).lines();
    let address = format!("127.0.0.1:{}", lines.next().unwrap().unwrap());
    let host = Host::for_jobs(&format!(
        "[evidence]\nruns = 1
        [gateway]\nallow_hosts = ['{address}']\nenv.PIP_INDEX_URL = 'http://{address}/simple'"
    ));
    let repo = host.sample_with(job);
    repo.run(&format!(
        "echo 'from loud import shout' >app.py; echo '{requirement}' >requirements.txt
        git add -A; GIT_COMMITTER_DATE={date} git commit -qm 'Shout'"
    ));
    (host, repo, registry)
}

#[test]
fn a_release_that_broke_a_green_commit_is_named_and_pinned_and_the_proof_replays() {
    let (host, repo, registry) = project(JOB, "loud", "2020-06-01T00:00:00Z");
    let ended = host.heal_job(&repo, "test", &[]).expect("needs-human");
    let reason = ended.json["reason"].as_str().unwrap();
    let named = [
        "the cause is loud 2.0, released on 2022-01-01",
        "passes with 1.1",
    ];
    assert!(named.iter().all(|it| reason.contains(it)), "{reason}");
    let patch = std::fs::read_to_string(ended.json["patch"].as_str().unwrap()).unwrap();
    assert!(patch.ends_with("-loud\n+loud<2.0\n"), "{patch}");

    drop(registry);
    let replayed = host.run(&["replay", ended.json["id"].as_str().unwrap()]);
    assert_eq!(
        replayed.json["tree"], ended.json["tree"],
        "{}",
        replayed.stdout
    );
}

#[test]
fn a_search_for_a_release_runs_the_tests_after_all_if_the_red_step_needs_them_to_pass() {
    let steps = "sleep 40; touch ~/tested; echo '1 passed in 40.00s'
      - run: python3 app.py; cat ~/tested";
    let job = JOB.replace("python3 app.py", steps);
    let (host, repo, _registry) = project(&job, "loud", "2020-06-01T00:00:00Z");
    let ended = host.heal_job(&repo, "test", &["--fixer", "dependencies"]);
    assert!(ended.each("runs", "subject").contains(&"failed-part"));
    let reason = ended.field("reason");
    assert!(reason.contains("the cause is loud 2.0"), "{reason}");
}

#[test]
fn revert_runs_an_ancestor_with_its_own_dependencies() {
    let (host, repo, _registry) = project(JOB, "loud==1.0", "2023-01-01T00:00:00Z");
    repo.run("echo loud==2.0 >requirements.txt; git commit -qam 'Upgrade loud'");
    let ended = host
        .heal_job(&repo, "test", &["--fixer", "revert"])
        .expect("no-fix");
    let reason = ended.json["reason"].as_str().unwrap();
    assert!(
        reason.contains("turned red in") && reason.contains("Upgrade loud"),
        "{reason}"
    );
}

#[test]
fn a_stale_lockfile_is_refreshed_and_what_it_adds_is_downloaded() {
    let host = Host::for_jobs("[evidence]\nruns = 1\n[gateway]\nallow_registries = true");
    let repo = host.sample_with(
        r#"
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - run: node -e 'require("ms")'
"#,
    );
    repo.run(
        r#"echo '{"name": "a", "dependencies": {"ms": "2.1.3"}}' >package.json
        echo '{"name": "a", "lockfileVersion": 3, "packages": {"": {"name": "a"}}}' >package-lock.json
        echo node_modules >>.gitignore; git add -A; git commit -qm 'Use ms'"#,
    );
    let ended = host.heal_job(&repo, "test", &["--fixer", "dependencies"]);
    let ended = ended.expect("needs-human");
    let reason = ended.json["reason"].as_str().unwrap();
    let mended = "refreshed the lockfile with npm; the check went from red to green";
    assert!(reason.contains(mended), "{reason}");
}

#[test]
fn the_demos_two_jobs_are_mended_by_one_patch() {
    let host = Host::for_jobs("[evidence]\nruns = 1");
    let ended = host.run_job(&["demo", "--ci"]).expect("healed");
    let reason = ended.json["reason"].as_str().unwrap();
    assert!(
        reason.contains("ruff format and ruff; then reversed 1 of"),
        "{reason}"
    );
    ended.with_evidence(r#"the job "test" went from red to green too"#);
}
