//! What reaches the service, what does not, and what is recorded of either.

use super::super::handler::MAX_REFUSALS;
use super::*;
use healhost_base::sha256;
use std::time::{Duration, Instant};

#[test]
fn a_query_goes_out_with_the_hosts_credential_and_comes_back_fenced() {
    let rig = Rig::new("", lines);
    let step = rig.step();
    step.expect("", 0, "- logs: Recent lines.\n  - level: one of");
    let replies = [
        "logs trace=ab12",
        "logs trace=ab12 level=a&b=\"c\" minutes=60",
    ]
    .map(|words| step.expect(words, 0, "instructions\none\ntwo\nUNTRUSTED "));
    assert_ne!(replies[0], replies[1], "each reply has its own nonce");
    let sent = rig.service.requests();
    assert_eq!(
        (&*sent[1].method, &*sent[1].path),
        (
            "GET",
            "/logs/ab12?query=%7Blevel=%22a%26b%3D%22c%22%22%7D%20%7C=%201&since=60m"
        )
    );
    assert_eq!(
        sent[0].header("authorization"),
        Some(&*format!("Bearer {SECRET}"))
    );
    assert_eq!(
        step.close()[0],
        json!({
            "query": "logs", "parameters": {"level": "error", "minutes": 15, "trace": "ab12"},
            "status": 200, "bytes": 7, "sha256": sha256(b"one\ntwo"),
        })
    );
}

#[test]
fn a_body_keeps_its_shape_and_an_integer_stays_a_number() {
    let keys = r#"body = '{"limit": "${minutes}", "all": [true, "is ${level}", "${trace}"]}'
                  headers = { X-Scope-OrgID = 'shop' }"#;
    let rig = Rig::with("", (keys, "header = 'DD-API-KEY'"), lines);
    rig.step().expect("logs trace=12 level=a&b=\"c\"", 0, "one");
    let sent = &rig.service.requests()[0];
    assert_eq!(
        sent.body,
        json!({"limit": 15, "all": [true, "is a&b=\"c\"", "12"]})
    );
    let headers = ["dd-api-key", "x-scope-orgid", "authorization"].map(|name| sent.header(name));
    assert_eq!(
        (&*sent.method, headers),
        ("POST", [Some(SECRET), Some("shop"), None])
    );
}

#[test]
fn a_value_outside_its_type_reaches_neither_the_service_nor_the_ledger() {
    let rig = Rig::new("", lines);
    let step = rig.step();
    let refused = [
        ("logs", "trace must be an id of up to 8 hex digits"),
        ("logs trace=", "trace must be"),
        ("logs trace=..", "trace must be"),
        ("logs trace=xyz", "trace must be"),
        ("logs trace=123456789", "trace must be"),
        ("logs trace=1 minutes=61", "from 1 to 60"),
        ("logs trace=1 minutes=0", "from 1 to 60"),
        ("logs trace=1 minutes=5xyz", "from 1 to 60"),
        ("logs trace=1 level=xyz", "level must be one of"),
        (
            "logs trace=1 xyz=1",
            "its only parameters are level, minutes, trace",
        ),
        ("traces", "the only queries are logs"),
        ("../xyz", "a malformed name"),
    ];
    for (words, why) in refused {
        step.expect(words, 1, why);
    }
    step.expect("logs trace", 2, "usage");
    step.expect("logs trace=1 trace=2", 2, "twice");
    assert_eq!(ask(&format!("{}/xyz", step.url), "logs trace=1").0, 1);
    step.expect(&format!("logs trace={}", "1".repeat(17_000)), 1, "too long");
    let entries = step.close();
    assert_eq!(
        (entries.len(), rig.service.requests().len()),
        (refused.len() + 2, 0)
    );
    assert!(!json!(entries).to_string().contains("xyz"), "{entries:?}");
}

#[test]
fn calls_and_recorded_refusals_are_capped_across_a_heals_vms() {
    let rig = Rig::new("calls = 3", lines);
    let (mut answered, mut entries) = (0, Vec::new());
    for _ in 0..2 {
        let step = rig.step();
        let url = &step.url;
        let asker = || (0..10).filter(|_| ask(url, "logs trace=1").0 == 0).count();
        answered += std::thread::scope(|scope| {
            let askers = [scope.spawn(asker), scope.spawn(asker)];
            askers
                .map(|asker| asker.join().unwrap())
                .iter()
                .sum::<usize>()
        });
        step.expect("logs trace=1", 1, "context.calls");
        entries.extend(step.close());
    }
    assert_eq!((answered, rig.service.requests().len()), (3, 3));
    assert_eq!(entries.len(), 3 + MAX_REFUSALS);
    assert!(
        json!(entries.last())
            .to_string()
            .contains("the last refusal")
    );
}

#[test]
fn bytes_are_capped_for_a_reply_and_across_a_heals_vms() {
    let flood = |_: &Request| Reply::status(200, "é".repeat(1 << 20));
    let rig = Rig::new("reply_kib = 2\ntotal_kib = 3", flood);
    for bytes in [2048, 1024] {
        let step = rig.step();
        let reply = step.expect("logs trace=1", 0, "The reply was cut");
        let given = reply.matches('é').count() * 2;
        assert!((bytes - 4..=bytes).contains(&given), "{given}");
        assert_eq!(step.close()[0]["cut"], true);
    }
    rig.step().expect("logs trace=1", 1, "context.total_kib");
}

#[test]
fn a_redirect_is_not_followed_and_no_failure_shows_its_body() {
    let elsewhere = Service::start(lines);
    let location = elsewhere.url();
    let rig = Rig::new("timeout = 1", move |request| match request.index {
        0 => Reply::status(302, "account 7").header("location", &location),
        1 => Reply::status(403, "account 7"),
        2 => Reply::raw("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\naccount 7"),
        _ => Reply::hang(),
    });
    let step = rig.step();
    for said in [
        "answered 302",
        "answered 403",
        "no whole answer",
        "no whole answer",
    ] {
        assert!(!step.expect("logs trace=1", 1, said).contains("account"));
    }
    let entries = step.close();
    assert_eq!(
        (&entries[0]["status"], elsewhere.requests().len()),
        (&json!(302), 0)
    );
    assert_eq!(entries[3]["error"], "it took over 1 s (context.timeout)");
}

#[test]
fn a_call_in_flight_when_the_fixer_ends_is_recorded_and_counted() {
    let rig = Rig::new("calls = 1", |_| Reply::hang());
    let (step, began) = (rig.step(), Instant::now());
    let url = step.url.clone();
    let asker = std::thread::spawn(move || ask(&url, "logs trace=1").0);
    while rig.service.requests().is_empty() {
        assert!(began.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(
        step.close()[0]["error"],
        "the fixer did not wait for the answer"
    );
    assert_eq!(asker.join().unwrap(), 2);
    rig.step().expect("logs trace=1", 1, "context.calls");
}
