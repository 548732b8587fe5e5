//! `healhost init` proposes a configuration that `heal` takes. No VM is needed.

use crate::harness::{HEALHOST, Host, Repo, Started, shell, status_of};
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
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
    let expected = "record the job from .github/workflows/ci.yml";
    assert!(
        plan.contains(expected) && plan.contains("ci-runner"),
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
    assert_eq!(topic.json["jobs"][0]["name"], "unit");
    host.run(&["init", "nowhere"])
        .expect_refusal("No such file");
}

#[test]
fn a_heal_with_no_check_lists_the_jobs_and_a_bad_job_gets_one_line() {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    repo.run(ADD_WORKFLOW);
    let heal = |more: &[&str]| host.run(&[&["heal", "repo", "--dry-run"], more].concat());
    let listing = heal(&[]).expect_status(2).stderr;
    assert!(
        listing.contains(".github/workflows/ci.yml: unit\n"),
        "{listing}"
    );
    heal(&["--job", "unti"]).expect_refusal("the jobs are \"unit\"");
    heal(&["--job", "unit", "--workflow", "cd.yml"]).expect_refusal("no such workflow");
    heal(&["--job", "unit", "--setup", "make"]).expect_refusal("for a written check");
    heal(&["--job", "unit", "--last-green", "HEAD"]).expect_refusal("no commit before");
    heal(&["--job", "unit", "--as-of", "2024-01-31"]).expect("planned");
    repo.run("echo 'jobs: [' >.github/workflows/ci.yml; git commit -qam Break");
    heal(&["--job", "unit"]).expect_refusal("ci.yml cannot be used: it is not YAML");
}

const SERVICE_UID: u32 = 61_005;

/// A served host whose git notes its user, its command, and whether it could read the signing key.
fn watched_host() -> Host {
    let host = Host::bare();
    host.run(&["pause"]).expect_status(0);
    let script =
        format!("chmod 755 .; chown -R {SERVICE_UID} state; install -m 666 /dev/null seen");
    shell(&host.path(""), &script);
    host.configure(&format!("[service]\nuser = '{SERVICE_UID}'"));
    let top = host.path("").display().to_string();
    let spy = format!(
        "key=closed; cat {top}/state/keys/host.pem >/dev/null 2>&1 && key=open
        echo \"$(id -u) $key $(grep CapPrm /proc/$PPID/status | cut -f2) $*\" >>{top}/seen
        PATH=${{PATH##*{top}bin:}} exec git \"$@\""
    );
    host.shadow("git", &spy);
    host
}

fn seen(host: &Host) -> Vec<String> {
    let seen = fs::read_to_string(host.path("seen")).unwrap();
    seen.lines().map(str::to_owned).collect()
}

/// Nobody, who cannot read the key, below a healhost that has no capability.
const POWERLESS: &str = "65534 closed 0000000000000000 ";

#[test]
fn on_a_served_host_roots_private_checkout_is_parsed_by_nobody_without_the_keys() {
    let host = watched_host();
    let repo = Repo::sample(&host.path("repo"));
    repo.run(&format!("{ADD_WORKFLOW}; chmod -R go= ."));
    let proposal = host.run(&["init", "repo"]).expect_status(0);
    assert_eq!(proposal.json["jobs"][0]["name"], "unit");
    let seen = seen(&host);
    assert!(seen.iter().all(|it| it.starts_with("65534 ")), "{seen:?}");
    let reads: Vec<_> = seen.iter().filter(|it| it.contains("ls-tree")).collect();
    assert!(!reads.is_empty(), "{seen:?}");
    assert!(
        reads.iter().all(|it| it.starts_with(POWERLESS)),
        "{reads:?}"
    );
}

#[test]
fn on_a_served_host_a_url_is_never_fetched_by_root() {
    let host = watched_host();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.git", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));
    host.run(&["init", &url]).expect_refusal("clone it");
    assert!(seen(&host)[0].starts_with(POWERLESS));

    fs::write(host.path("seen"), "").unwrap();
    host.shadow("ssh", "exit 255");
    let mut init = host.command(&["init", "git@127.0.0.1:a.git"]);
    init.env_remove("GIT_SSH_COMMAND");
    Started::new(init).wait().expect_refusal("clone it");
    assert!(seen(&host)[0].starts_with(&format!("{SERVICE_UID} open 0000000000000000 ")));
}

#[test]
fn on_a_served_host_a_log_or_an_incident_is_read_only_after_root_is_given_up() {
    let host = watched_host();
    shell(&host.path(""), "mkfifo -m 600 input");
    for (arguments, uid, capabilities) in [
        (&["digest", "input"][..], 65_534, 0),
        (&["heal", "--incident", "input"], SERVICE_UID, 1 << 2),
    ] {
        let reader = Started::new(host.command(arguments));
        let mut input = File::options()
            .write(true)
            .open(host.path("input"))
            .unwrap();
        // More than a pipe holds, so the reading has begun when this returns.
        input.write_all(&vec![b'\n'; 1 << 20]).unwrap();
        assert_eq!(status_of(reader.pid(), "Uid"), uid.to_string());
        let held = status_of(reader.pid(), "CapPrm");
        assert_eq!(held, format!("{capabilities:016x}"));
        drop(input);
        reader.wait();
    }
}
