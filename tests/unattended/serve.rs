//! `serve`, its webhook and its notices.

use crate::harness::{FIX, Started, shell, wait_for};
use crate::site::{DIRECT, JOB, LOG, Site, table};
use healhost_test_forges::{Forge, Job, send, workflow_run_examples};
use rustix::process::Signal;
use std::io::{Read, Write};
use std::net::TcpListener;

fn free_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_signed_webhook_starts_a_heal_at_once_and_a_person_is_told() {
    let site = Site::new(Forge::github_with_app());
    let ((_, port), (receiver, receiver_port)) = (free_port(), free_port());
    let directory = site.host.path("");
    let secret = "0123456789abcdef0123456789abcdef";
    shell(
        &directory,
        &format!(
            "echo {secret} >hook; echo http://127.0.0.1:{receiver_port}/own >own; \
             echo http://127.0.0.1:{receiver_port}/ >notify; chmod 600 hook own notify"
        ),
    );
    site.configure(FIX, "notify.url_file = 'own'", &format!(
        "[watch]\ninterval = 3600\n[server]\nlisten = '127.0.0.1:{port}'\nwebhook_secret_file = 'hook'\n\
         [notify]\nurl_file = 'notify'"
    ));
    let serve = Started::new(site.host.command(&["serve"]));
    let has_polled = || {
        site.forge
            .github()
            .journal()
            .iter()
            .any(|request| request.path.ends_with("/runs") && request.status.is_some())
    };
    wait_for("the first poll", || has_polled().then_some(()));
    site.host.run(&["serve"]).expect_refusal("another");
    site.fail("main", LOG);

    let mut payloads = workflow_run_examples().into_iter();
    let mut payload = payloads
        .find(|payload| payload["action"] == "completed")
        .unwrap();
    let deliver = |payload: &serde_json::Value, key: &str, id: &str| {
        std::fs::write(directory.join("body"), payload.to_string()).unwrap();
        let mac = shell(
            &directory,
            &format!("openssl dgst -sha256 -hmac {key} -r body | cut -c-64"),
        );
        let headers = [
            ("X-GitHub-Event", "workflow_run"),
            ("X-GitHub-Delivery", id),
            ("X-Hub-Signature-256", &format!("sha256={mac}")),
        ];
        let url = format!("http://127.0.0.1:{port}/v1/webhooks/forge");
        let response = send("POST", &url, &headers, payload).unwrap();
        format!("{} {}", response.status, response.body)
    };
    assert!(deliver(&payload, secret, "0").contains("watched"));
    payload["repository"]["full_name"] = site.repo.clone().into();
    assert!(deliver(&payload, "wrong", "1").starts_with("401"));
    assert!(deliver(&payload, secret, "1").contains("accepted"));
    for id in ["1", "2"] {
        assert!(deliver(&payload, secret, id).contains("already received"));
    }

    receiver.set_nonblocking(true).unwrap();
    let (mut socket, _) = wait_for("a notice", || receiver.accept().ok());
    let mut notice = Vec::new();
    while !notice.ends_with(b"}") {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        notice.extend(byte);
    }
    socket
        .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        .unwrap();
    let (notice, offers) = (String::from_utf8(notice).unwrap(), site.offers());
    assert!(
        notice.contains("approval-needed") && notice.contains(offers[0]["id"].as_str().unwrap())
    );
    let link = format!(r#""url":"{}/{}""#, site.forge.url(), site.repo);
    assert!(
        notice.starts_with("POST /own ") && notice.contains(&link),
        "{notice}"
    );
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    site.host.assert_clean();
}

#[test]
fn the_queue_outlives_serve_and_vms_stay_within_their_limit_beside_a_tick() {
    let site = Site::github();
    let other = site.forge.create_repo(&site.work.path);
    site.forge.run(
        &other,
        &site.head("main"),
        "main",
        "push",
        &[Job::failed("test", LOG)],
    );
    site.configure(
        FIX,
        DIRECT,
        &format!("{}[watch]\ninterval = 1", table(&other, DIRECT)),
    );
    let serve = Started::new(site.host.command(&["serve"]));
    site.host.await_vm("reproduce");
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    site.host.assert_clean();

    let both = ["serve", "tick"].map(|command| Started::new(site.host.command(&[command])));
    wait_for("two pull requests", || {
        assert!(
            site.host
                .query("SELECT id FROM heals WHERE outcome IS NULL")
                .len()
                <= 1
        );
        let open = "SELECT detail FROM events WHERE kind = 'offer' AND detail LIKE '%: open: %'";
        (site.host.query(open).len() == 2).then_some(())
    });
    let [serve, tick] = both;
    tick.wait().expect_status(0);
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    assert_eq!(site.outcomes(), ["error", "healed", "healed"]);
    assert_eq!([site.pulls().len(), site.forge.pulls(&other).len()], [1, 1]);
}

#[test]
fn an_idle_host_makes_the_green_heads_baseline_once_and_gives_way_to_a_red_one() {
    let site = Site::new(Forge::github_with_app());
    let tables = "setup = ['sleep $(cat docs/delay)']\n[watch]\ninterval = 1\nwarm_after = 1";
    site.configure(FIX, "", tables);
    let outcomes = || {
        site.host
            .query("SELECT coalesce(outcome, 'running') FROM heals ORDER BY rowid")
    };
    let await_outcomes =
        |wanted: &[&str]| wait_for("the heals", || (outcomes() == wanted).then_some(()));
    let push_green = |edit: &str| {
        site.commit("main", "main", edit);
        site.ci("main", "push", &[Job::passed(JOB)]);
    };
    push_green(&format!("{FIX}; echo 0 >docs/delay"));
    let serve = Started::new(site.host.command(&["serve"]));
    await_outcomes(&["recorded"]);
    push_green("echo more >>docs/notes.txt");
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(outcomes(), ["recorded"]);

    // Setup reads this file, so the baseline must be made again.
    push_green("echo 600 >docs/delay");
    await_outcomes(&["recorded", "running"]);
    let red = "echo 0 >docs/delay; sed -i 's/$1 + $2/$1 - $2/' src/calc.sh";
    site.commit("main", "main", red);
    site.fail("main", LOG);
    await_outcomes(&["recorded", "skipped", "healed"]);
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
}
