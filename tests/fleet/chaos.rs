//! Faults of every kind, in a seeded order, while `serve` heals one red repository after another.

use crate::harness::{Started, wait_for};
use crate::rig::{Fleet, Network, TIMES, mender};
use crate::site::{DIRECT, JOB, LOG, Site, table};
use healhost_test_forges::{Forge, Job};
use rustix::process::Signal;
use std::thread::sleep;
use std::time::Duration;

const WORKERS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    KillDaemon,
    KillController,
    WipeBroker,
    Partition,
    Delay,
    Pause,
}

/// Each fault strikes twice. `HEALHOST_TEST_SEED` gives another order.
#[test]
#[ignore = "takes a quarter of an hour"]
fn promise_9_under_seeded_faults_every_incident_ends_with_one_draft_at_most_and_nothing_left() {
    use Fault::*;
    let seed = std::env::var("HEALHOST_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut faults = [
        KillWorker,
        KillDaemon,
        KillController,
        WipeBroker,
        Partition,
        Delay,
        Pause,
    ]
    .repeat(2);
    random.shuffle(&mut faults);

    let network = Network::enter();
    let (site, (model, model_table)) = (Site::new(Forge::github_with_token()), mender());
    let keys = format!("{DIRECT}\nfixers = ['agent']");
    let repos = site.forge.create_many(&site.work.path, faults.len());
    let tables = String::from_iter(repos.iter().map(|repo| table(repo, &keys)));
    let limits = "[watch]\ninterval = 5\n[admission]\nheals_per_day = 100\n\
                  [chain]\ncooldown = 0\nbreaker_failures = 100\n";
    site.configure(
        "false",
        &keys,
        &format!("{tables}{model_table}{TIMES}{limits}"),
    );
    let host = &site.host;
    let mut fleet = Fleet::of(network, host, &WORKERS);
    let mut serve = Started::new(host.command(&["serve"]));

    let mut drafts = 0;
    for (fault, repo) in faults.iter().zip(&repos) {
        let head = site.forge.head(repo, "main").unwrap();
        (site.forge).run(repo, &head, "main", "push", &[Job::failed(JOB, LOG)]);
        let role = ["reproduce", "fix", "verify"][random.usize(..3)];
        let (_, name) = fleet.await_vm(role);
        sleep(Duration::from_millis(random.u64(..600)));
        let outage = Duration::from_secs(random.u64(3..20));
        eprintln!("{repo}: {fault:?} during {role} on {name}, for {outage:?}");
        let worker = fleet.worker(&name);
        match fault {
            KillWorker | KillDaemon => {
                if matches!(fault, KillDaemon) {
                    worker.kill_daemon()
                } else {
                    worker.kill()
                }
                sleep(outage);
                worker.start();
            }
            KillController => {
                let heals = crate::harness::processes_naming(&format!("subprocess\0--\0{repo}\0"));
                drop(serve);
                for pid in heals {
                    let _ = rustix::process::kill_process(
                        rustix::process::Pid::from_raw(pid).unwrap(),
                        Signal::KILL,
                    );
                }
                host.await_no_daemon();
                serve = Started::new(host.command(&["serve"]));
            }
            WipeBroker => {
                fleet.stop_broker();
                sleep(outage);
                fleet.start_broker(&[]);
            }
            Partition => {
                worker.namespace.cut();
                sleep(outage);
                worker.namespace.mend();
            }
            Delay => {
                worker.delay.set(random.u64(50..600));
                sleep(outage);
                worker.delay.set(0);
            }
            Pause => {
                worker.signal(Signal::STOP);
                sleep(outage);
                worker.signal(Signal::CONT);
            }
        }
        let ending =
            format!("SELECT payload ->> '$.state.done' FROM incidents WHERE repo = '{repo}'");
        let outcome = wait_for("the incident to end", || host.query(&ending).pop());
        let heals = |which: &str| {
            host.query(&format!(
                "SELECT outcome || ': ' || reason FROM heals WHERE repo LIKE '%{repo}%' {which}"
            ))
        };
        eprintln!("{outcome}: {:#?}", heals(""));
        assert!(
            heals("AND tokens > 0").len() <= 1,
            "two heals paid for one incident"
        );
        if outcome == "healed" {
            wait_for("its draft", || site.forge.pulls(repo).pop());
            drafts += 1;
        }
    }

    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    let pulls = Vec::from_iter(repos.iter().map(|repo| site.forge.pulls(repo).len()));
    assert!(pulls.iter().all(|count| *count <= 1), "{pulls:?}");
    assert!(
        pulls.iter().sum::<usize>() == drafts && drafts >= faults.len() / 2,
        "{pulls:?}"
    );
    let number = |sql| host.query(sql)[0].parse::<u64>().unwrap();
    assert!(model.counted() <= number("SELECT sum(tokens) || '' FROM heals"));
    assert!(
        number("SELECT max(n) || '' FROM (SELECT count(*) AS n FROM calls GROUP BY heal)") <= 2
    );
    assert_eq!(
        host.query("SELECT id FROM heals WHERE outcome IS NULL"),
        [""; 0]
    );
    fleet.await_clean();
    eprintln!("{drafts} drafts for {} incidents", faults.len());
}
