//! Heals whose VMs all run on workers.

use crate::harness::{CHECK, FIX, Host, KEY, Started, link_image, names_in, shell, vmm};
use crate::rig::{Fleet, Network, TIMES, mender};
use crate::site::{DIRECT, Site};
use healhost_scripted_model::{Reply, Server};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;

/// Prints the writable memory of a process.
fn memory_of(pid: impl std::fmt::Display) -> String {
    format!(
        "grep ' rw' /proc/{pid}/maps | while IFS='- ' read -r from to _; do
        dd if=/proc/{pid}/mem iflag=skip_bytes,count_bytes skip=$((16#$from)) \
        count=$((16#$to - 16#$from)) bs=1M status=none || true; done"
    )
}

#[test]
fn promise_4_a_red_job_becomes_a_draft_on_three_workers_that_never_see_a_key() {
    let network = Network::enter();
    let (site, (model, model_table)) = (Site::github(), mender());
    site.configure(
        "false",
        &format!("{DIRECT}\nfixers = ['agent']"),
        &format!("{model_table}\n[fleet]"),
    );
    let host = &site.host;
    let mut fleet = Fleet::of(network, host, &["a", "b"]);
    // This one has no image yet.
    fleet.add("c", Host::bare(), &[]);
    let trace = host.path("traffic");
    fleet.start_broker(&["--trace", "--log", trace.to_str().unwrap()]);
    site.tick();

    assert!(site.only_pull().body.contains("in the fleet, it passed on"));
    let heal = host
        .run(&["show", site.heals()[0]["id"].as_str().unwrap()])
        .expect_status(0);
    let (fixer, verifiers) = (
        heal.workers("fix"),
        BTreeSet::from_iter(heal.workers("verify")),
    );
    assert_eq!((fixer.len(), verifiers.len()), (1, 2), "{}", heal.stdout);
    assert!(!verifiers.contains(fixer[0]));
    assert_eq!(heal.json["tokens"], model.counted());
    let statement = host
        .run(&["proof", "verify", heal.field("proof")])
        .expect_status(0);
    let proof = crate::trust::predicate_of(&heal);
    assert_eq!(
        proof["fleet"]["fixed_on"][0], fixer[0],
        "{}",
        statement.stdout
    );
    let is_placed = |run: &Value| run["worker"].is_string();
    assert!(proof["runs"].as_array().unwrap().iter().all(is_placed));
    assert!(proof["fleet"]["digests"]["c"]["vmm"].is_string());
    let images = names_in(&fleet.workers["c"].host.state.join("images"));
    assert!(images[0].starts_with("received-"), "{images:?}");
    fleet.await_clean();

    let line_of = |file: &str, skip| {
        let text = fs::read_to_string(host.state.join(file))
            .unwrap()
            .replace("\\n", "\n");
        let key = text.split_once("PRIVATE KEY-----\n").unwrap().1;
        key[skip..64].to_owned()
    };
    // Each key starts with a header that all of its kind share.
    let (signing, authority) = (
        line_of("keys/host.pem", 24),
        line_of("fleet/authority.json", 48),
    );
    // The sample's text shows that the search sees what the workers saw.
    let words = [KEY, site.forge.token(), &signing, &authority, "FAIL: add"];
    let found = |source: &str| {
        let patterns = String::from_iter(words.map(|word| format!(" -e '{word}'")));
        let grep = format!(
            "{{ {source}; }} | tr -s '\\0' '\\n' | LC_ALL=C grep -aoF {patterns} | sort -u"
        );
        shell(&host.state, &grep)
    };
    assert_eq!(found(&format!("cat {}", trace.display())), "FAIL: add");
    for worker in fleet.workers.values() {
        let pids = worker.host.daemons().into_iter().map(i32::cast_unsigned);
        let pids = pids.chain([worker.process.as_ref().unwrap().pid()]);
        let memory = String::from_iter(pids.map(|pid| memory_of(pid) + "\n"));
        let disk = format!(
            "find {} -type f -not -path '*/images/*' -exec cat {{}} +",
            worker.host.path("").display()
        );
        assert_eq!(found(&format!("{memory}{disk}")), "FAIL: add");
        assert!(!worker.host.state.join("ledger.db").exists());
        let sockets = worker
            .namespace
            .run("ss -Htuan state listening state established");
        assert!(
            sockets.lines().count() == 1 && sockets.contains("ESTAB"),
            "{sockets}"
        );
    }
}

/// This one also runs in the lab, on Firecracker.
#[test]
fn a_lone_worker_runs_every_vm_and_is_not_believed_about_its_own_fix() {
    let (network, host) = (Network::enter(), Host::new());
    let fleet = Fleet::of(network, &host, &["only"]);
    let fixer = format!("git ls-remote $HEALHOST_GIT_URL && {FIX}");
    let heal = host.fix_with(&fixer).expect("needs-human");
    let heal = heal.because("only the fixer's own worker saw the check pass (only)");
    assert_eq!(
        BTreeSet::from_iter(heal.each("vms", "worker")),
        ["only"].into()
    );
    assert_eq!(
        BTreeSet::from_iter(heal.each("vms", "vmm")),
        [&*vmm()].into()
    );

    let again = host.heal("true", &[]).expect("already-green");
    assert_eq!(
        again.each("vms", "role"),
        ["reproduce"],
        "its baseline was not found again"
    );
    fleet.await_clean();

    let own = &fleet.workers["only"].host;
    own.run(&["gc", "--max-mib", "0"]).expect_status(0);
    assert_eq!(names_in(&own.state.join("baselines")), [""; 0]);
}

#[test]
fn a_job_is_recorded_once_for_all_workers_and_two_confirm_what_is_set_aside() {
    let network = {
        link_image(&Host::bare(), "ci-runner");
        Network::enter()
    };
    let host = Host::for_jobs("");
    let registry = Server::start(|_| Reply::status(200, "a package"));
    let url = registry.url();
    let repo = host.sample_with(&format!(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: curl -fsS --noproxy '' {url}/package
      - run: {CHECK}
      - run: curl -fsS https://outside.test
"
    ));
    let green = repo.run(&format!(
        "{FIX}; git commit -qam Mend; git rev-parse HEAD; git revert --no-edit HEAD >/dev/null"
    ));
    let mut fleet = Fleet::new(network, &host);
    for name in ["a", "b"] {
        fleet.add(name, Host::for_jobs(""), &[]);
    }
    let allowed = url.trim_start_matches("http://");
    let heal = host.heal_job(
        &repo,
        "test",
        &[
            "--fixer-cmd",
            FIX,
            "--allow-host",
            allowed,
            "--last-green",
            &green,
        ],
    );
    let heal = heal.expect("healed").with_evidence("it passed on a and b");
    assert_eq!(registry.requests().len(), 1);
    // Both workers have seen that the green commit cannot pass the last step here either.
    let subjects = heal.each("runs", "subject");
    assert_eq!(subjects.iter().filter(|it| **it == "ancestor").count(), 2);
    let replay = Started::new(host.command(&["replay", heal.field("id")])).wait();
    replay.expect("healed");
    assert_eq!(registry.requests().len(), 1);
    fleet.await_clean();
}

#[test]
fn a_repository_is_held_to_its_labels_and_a_drained_worker_gets_nothing() {
    let (network, host) = (Network::enter(), Host::new());
    let url = crate::harness::sample().name();
    host.configure(&format!(
        "{TIMES}[[repo]]\nname = 'held'\nurl = '{url}'\nworker_labels = ['eu']"
    ));
    let heal = || host.run(&["heal", "held", "--check", "true"]);
    heal().expect_refusal("has `worker_labels`, and there is no fleet");
    let mut fleet = Fleet::of(network, &host, &["plain"]);
    heal().expect_refusal("plain lacks the label eu");
    fleet.add("labelled", Host::new(), &["--label", "eu,large"]);
    host.run(&["fleet", "drain", "labelled"]).expect_status(0);
    heal().expect_refusal("labelled is drained");
    host.run(&["fleet", "resume", "labelled"]).expect_status(0);
    let heal = heal().expect("already-green");
    assert_eq!(
        BTreeSet::from_iter(heal.each("vms", "worker")),
        ["labelled"].into()
    );
}
