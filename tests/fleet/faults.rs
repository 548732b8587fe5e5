//! One fault at a time, at a chosen moment.

use crate::harness::{ASK, CHECK, FIX, Host, Started, processes_naming, wait_for};
use crate::rig::{Fleet, Network, TIMES};
use healhost_scripted_model::{Reply, Server};
use rustix::process::Signal;
use std::time::{Duration, Instant};

fn start_fixer(host: &Host, model: &Server, fixer: &str) -> Started {
    let (url, fixer) = (model.url() + "/v1", format!("{ASK}\n{fixer}"));
    let flags = [
        "--model-api",
        "openai-chat",
        "--model-url",
        &url,
        "--model",
        "m",
    ];
    host.start(CHECK, &[&flags[..], &["--fixer-cmd", &fixer]].concat())
}

fn await_output(host: &Host, vm: &str, role: &str, line: &str) {
    let heal = vm.split('-').next().unwrap();
    let log = host.state.join(format!("heals/{heal}/{vm}-{role}.log"));
    wait_for(line, || {
        std::fs::read_to_string(&log)
            .ok()?
            .lines()
            .any(|it| it == line)
            .then_some(())
    });
}

#[test]
fn promise_7_a_paused_workers_job_moves_on_and_its_late_call_and_result_count_for_nothing() {
    let (network, host) = (Network::enter(), Host::new());
    host.configure(TIMES);
    let model = Server::start(|_| Reply::text("hello"));
    let mut fleet = Fleet::of(network, &host, &["a", "b"]);
    let heal = start_fixer(
        &host,
        &model,
        &format!("echo began; sleep 4; ask $OPENAI_API_KEY hello; {FIX}"),
    );
    let (vm, sleeper) = fleet.await_vm("fix");
    await_output(&host, &vm, "fix", "began");
    // Its guest goes on, and makes its call.
    fleet.worker(&sleeper).signal(Signal::STOP);
    heal.await_progress("given up: nothing was heard for 8 s");
    wait_for("the next fixer", || {
        (fleet.await_vm("fix").1 != sleeper).then_some(())
    });
    fleet.worker(&sleeper).signal(Signal::CONT);

    let heal = heal.wait().expect("healed");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(heal.json["tokens"], model.counted());
    let fixers = heal.workers("fix");
    assert!(fixers.len() == 2 && fixers[0] == sleeper, "{fixers:?}");
    assert_eq!(
        crate::trust::predicate_of(&heal)["fleet"]["fixed_on"][0],
        fixers[1]
    );

    // Work that has been paid for is not done again.
    let heal = start_fixer(
        &host,
        &model,
        &format!("ask $OPENAI_API_KEY hello; echo paid; sleep 600; {FIX}"),
    );
    let (vm, worker) = fleet.await_vm("fix");
    await_output(&host, &vm, "fix", "paid");
    fleet.worker(&worker).start();
    heal.wait()
        .expect("error")
        .because("had called the model, so it is not run again");
    assert_eq!(model.requests().len(), 2);
    fleet.await_clean();
}

#[test]
fn promise_9_a_worker_that_loses_the_controller_stops_its_vms_and_a_wiped_broker_loses_no_job() {
    let (network, host) = (Network::enter(), Host::new());
    host.configure(TIMES);
    let mut fleet = Fleet::of(network, &host, &["a"]);
    let await_end_of = |vm: &str| {
        let began = Instant::now();
        wait_for("the VM to end", || {
            processes_naming(vm).is_empty().then_some(())
        });
        assert!(
            began.elapsed() < Duration::from_secs(20),
            "{:?}",
            began.elapsed()
        );
    };
    let heal = host.start("sleep 600", &[]);
    let (vm, _) = fleet.await_vm("reproduce");
    heal.signal(Signal::KILL);
    await_end_of(&vm);
    host.run(&["list"]).expect_status(0);

    let heal = host.start("echo began; sleep 25", &[]);
    let (vm, _) = fleet.await_vm("reproduce");
    fleet.worker("a").namespace.cut();
    await_end_of(&vm);
    heal.await_progress("given up");
    fleet.worker("a").namespace.mend();

    let (vm, _) = wait_for("the next try", || {
        Some(fleet.await_vm("reproduce")).filter(|it| it.0 != vm)
    });
    await_output(&host, &vm, "reproduce", "began");
    fleet.start_broker(&[]);
    let heal = heal.wait().expect("already-green");
    assert_eq!(heal.workers("reproduce").len(), 3);
    assert_eq!(heal.each("runs", "excerpt"), ["began\n"]);
    heal.assert_event("the attempt on a was given up");
    fleet.await_clean();
}

#[test]
fn a_worker_that_is_told_to_stop_finishes_its_job_and_one_that_is_revoked_loses_it() {
    let (network, host) = (Network::enter(), Host::new());
    host.configure("[fleet]\nlease = 8\nwait = 3");
    let mut fleet = Fleet::new(network, &host);
    let own = Host::new();
    own.configure("[service]\ndrain = 300");
    fleet.add("a", own, &[]);
    let heal = host.start("sleep 8", &[]);
    fleet.await_vm("reproduce");
    // The broker reloads twice, which must not disturb the job.
    fleet.enrol("b", &[]);
    host.run(&["fleet", "revoke", "b"]).expect_status(0);
    fleet.worker("a").signal(Signal::TERM);
    fleet.await_state("a", "stopping");
    assert_eq!(
        heal.wait()
            .expect("already-green")
            .workers("reproduce")
            .len(),
        1
    );
    fleet
        .worker("a")
        .process
        .take()
        .unwrap()
        .wait()
        .expect_status(0);

    fleet.worker("a").start();
    fleet.await_state("a", "ready");
    let heal = host.start("sleep 600", &[]);
    fleet.await_vm("reproduce");
    let revoked = host.run(&["fleet", "revoke", "a"]).expect_status(0);
    assert_eq!(revoked.json["reloaded"], true);
    heal.wait()
        .expect("error")
        .because("the fleet has no worker");
    fleet.await_clean();
    // Nor does its certificate serve a new worker of its name.
    fleet.enrol("a", &[]);
    fleet.worker("a").kill();
    Started::new(fleet.worker("a").command())
        .wait()
        .expect_refusal("it was revoked");
}
