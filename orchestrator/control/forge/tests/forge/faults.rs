//! Outages, lost replies and rate limits.

use crate::rig::{Rig, outage, refusal, wait};
use crate::script::{REPO, Script, reply, repository};
use healhost_forge::{Drafted, Kind};
use healhost_test_forges::Fault;
use std::io::Write;
use std::time::Duration;

#[tokio::test]
async fn a_get_is_tried_three_times() {
    let rig = Rig::github();
    rig.server
        .github()
        .fail("GET", "/pulls", 2, Fault::Status(502));
    assert_eq!(rig.forge.open_pulls(&rig.repo).await, Ok(vec![]));
    rig.server
        .github()
        .fail("GET", "/pulls", 9, Fault::Status(500));
    assert!(outage(rig.forge.open_pulls(&rig.repo).await).contains("500"));
    assert_eq!(rig.count("GET", "/pulls"), 6);
}

#[tokio::test]
async fn a_post_is_not_sent_again() {
    let rig = Rig::github();
    let new = rig.proposal(&rig.repo, "fix");
    rig.server
        .github()
        .fail("POST", "/pulls", 1, Fault::Status(502));
    outage(rig.forge.create_draft(&rig.repo, &new).await);
    assert_eq!(rig.count("POST", "/pulls"), 1);
}

#[tokio::test]
async fn a_post_is_not_sent_on_an_idle_connection() {
    // It keeps each connection open, but never reads a second request from one.
    let mut idle = Vec::new();
    let script = Script::with(move |socket| {
        let reply = reply(200, "", repository()).replace("connection: close\r\n", "");
        socket.write_all(reply.as_bytes()).unwrap();
        idle.push(socket.try_clone().unwrap());
    });
    let mut config = script.config(Kind::Github);
    config.timeout = 5;
    let forge = healhost_forge::open(&config, None, false).unwrap();
    forge.repository(REPO).await.unwrap();
    assert_eq!(forge.add_labels(REPO, 1, &["a".into()]).await, Ok(()));
}

#[tokio::test]
async fn a_lost_reply_leads_to_the_draft_that_was_opened() {
    let rig = Rig::app();
    let new = rig.proposal(&rig.repo, "fix");
    rig.server
        .github()
        .fail("POST", "/access_tokens", 1, Fault::LoseReply);
    rig.server
        .github()
        .fail("POST", "/pulls", 1, Fault::LoseReply);
    let pull = rig.open(&new).await;
    assert_eq!(
        rig.next().create_draft(&rig.repo, &new).await,
        Ok(Drafted::Existing(pull))
    );
    assert_eq!(
        (
            rig.count("POST", "/pulls"),
            rig.server.pulls(&rig.repo).len()
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn no_process_sends_anything_while_a_limit_holds() {
    let rig = Rig::app();
    let secondary = |status, retry_after| Fault::SecondaryLimit {
        status,
        retry_after,
    };
    for (fault, seconds) in [
        (Fault::PrimaryLimit { reset_in: 3000 }, 3000),
        (secondary(403, Some(300)), 300),
        (secondary(429, Some(200)), 200),
        (secondary(403, None), 60),
        (secondary(429, Some(1 << 40)), 7200),
    ] {
        let _ = std::fs::remove_dir_all(rig.cache());
        rig.server.github().fail("GET", "/pulls", 1, fault);
        let first = rig.next();
        let left = wait(first.open_pulls(&rig.repo).await);
        assert!(
            (seconds - 20..=seconds).contains(&left),
            "{left} for {seconds}"
        );
        rig.requests();
        for forge in [&first, &rig.next()] {
            wait(forge.repository(&rig.repo).await);
        }
        assert!(rig.requests().is_empty());
    }
}

#[tokio::test]
async fn a_limit_ends_and_needs_no_cache() {
    let rig = Rig::github();
    let forge = healhost_forge::open(&rig.config, None, false).unwrap();
    let limit = Fault::SecondaryLimit {
        status: 429,
        retry_after: Some(3),
    };
    rig.server.github().fail("GET", "", 1, limit);
    wait(forge.repository(&rig.repo).await);
    let left = wait(forge.repository(&rig.repo).await);
    tokio::time::sleep(Duration::from_secs(left.unsigned_abs())).await;
    forge.repository(&rig.repo).await.unwrap();
}

#[tokio::test]
async fn a_missing_permission_is_no_limit() {
    let rig = Rig::github();
    rig.server.github().fail("GET", "", 1, Fault::Status(403));
    refusal(rig.forge.repository(&rig.repo).await);
    rig.forge.repository(&rig.repo).await.unwrap();
}

#[tokio::test]
async fn the_last_request_of_a_quota_is_the_last_one_sent() {
    let reset = jiff::Timestamp::now().as_second() + 500;
    let headers = format!("x-ratelimit-remaining: 0\r\nx-ratelimit-reset: {reset}\r\n");
    let script = Script::of([reply(200, &headers, repository())]);
    script.client(Kind::Github).repository(REPO).await.unwrap();
    assert!(wait(script.client(Kind::Github).repository(REPO).await) > 400);
}
