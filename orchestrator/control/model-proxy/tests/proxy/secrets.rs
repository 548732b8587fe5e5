//! The key stays on the host, whatever the provider says.

use crate::rig::{KEY, Rig, events};
use healhost_model_proxy::Api;
use healhost_scripted_model::Reply;
use serde_json::json;

/// One byte to a chunk.
fn trickled(body: &str) -> Reply {
    let chunks: String = body
        .chars()
        .map(|byte| format!("1\r\n{byte}\r\n"))
        .collect();
    Reply::raw(format!(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n"
    ))
}

#[test]
fn promise_4_an_echoed_key_reaches_no_guest_report_or_ledger() {
    let error = |key: &str| json!({"type": "error", "error": {"type": key, "message": format!("Bad key={key}.")}});
    let escaped: String = KEY.bytes().map(|byte| format!("\\u{byte:04x}")).collect();
    let ping = json!({"type": "ping"});
    let echoes = [
        (false, Reply::status(400, error(KEY)).header("x-echo", KEY)),
        (false, Reply::status(400, error(&KEY[..30]))),
        (
            false,
            Reply::status(400, error("KEY").to_string().replace("KEY", &escaped)),
        ),
        (
            false,
            Reply::status(500, format!("<p>x-api-key: {KEY}</p>")),
        ),
        (
            false,
            Reply::status(401, error(&format!("{}***", &KEY[..19]))),
        ),
        (false, Reply::status(403, error(KEY))),
        (false, Reply::status(200, error(KEY))),
        (
            false,
            Reply::status(200, format!(r#"{{"{KEY}":1,"a":"{KEY}","a":2}}"#)),
        ),
        (true, events(&[ping.clone(), error(KEY)])),
        (true, events(&[json!({"type": KEY})])),
        (
            true,
            trickled(&format!(
                ": {KEY}\nevent: {KEY}\ndata: {ping}\n\ndata: {}\n\n",
                error(KEY)
            )),
        ),
    ];
    let replies = echoes.clone();
    let rig = Rig::new(Api::Anthropic, move |request| {
        replies[request.index].1.clone()
    });
    let mut seen = String::new();
    for (is_streamed, _) in echoes {
        seen += &format!(
            "{:?} {:?}\n",
            rig.client.ask(is_streamed),
            rig.proxy.report()
        );
    }
    assert!(seen.contains("Bad [redacted]"));
    let mut paths = vec![rig.ledger.root.path().to_owned()];
    while let Some(path) = paths.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => seen += &String::from_utf8_lossy(&std::fs::read(path).unwrap()),
        }
    }
    for part in [&KEY[..12], &KEY[22..30], &KEY[45..], &escaped[..12]] {
        assert!(!seen.contains(part), "{part} got out");
    }
}

#[test]
fn what_is_masked_does_not_tell_a_guest_the_keys_next_byte() {
    let guess = &KEY[1..21];
    let rig = Rig::new(Api::Anthropic, move |_| Reply::text(guess));
    rig.client.ask(false).expect(200, guess);
}

#[test]
fn why_the_key_was_refused_is_told_to_the_operator_alone() {
    let rig = Rig::new(Api::Anthropic, |_| {
        Reply::status(403, json!({"message": "Account 1234 lacks access"}))
    });
    assert!(
        !rig.client
            .ask(false)
            .expect(403, "refused the host's key")
            .body
            .contains("1234")
    );
    assert!(rig.cause().contains("Account 1234 lacks access"));
}
