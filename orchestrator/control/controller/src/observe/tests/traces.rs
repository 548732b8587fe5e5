use super::*;
use crate::observe::collector::{deliver, parse_headers};
use axum::http::request::Parts;
use axum::http::{Request, StatusCode};
use axum::{Json, Router};
use healhost_config::ServerConfig;
use healhost_net::server::{MAX_SENDER_TIME, serve_one};
use proptest::prelude::*;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::time::Instant;

fn at(url: String) -> TelemetryConfig {
    TelemetryConfig {
        otlp_url: Some(url),
        ..TelemetryConfig::default()
    }
}

/// Answers one request, and returns it.
async fn collect(
    socket: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    (status, answer): (u16, &'static str),
) -> Request<Value> {
    let (sender, seen) = std::sync::mpsc::channel();
    let respond = move |head: Parts, Json(body): Json<Value>| async move {
        sender.send(Request::from_parts(head, body)).unwrap();
        (StatusCode::from_u16(status).unwrap(), answer)
    };
    serve_one(
        socket,
        Instant::now(),
        Router::new().fallback(respond),
        MAX_SENDER_TIME,
    )
    .await;
    seen.try_recv().unwrap()
}

#[tokio::test]
async fn a_heal_reaches_a_collector_as_a_tree_of_spans_without_its_words() {
    let rig = Rig::new();
    rig.heal("a", 70, Outcome::Error);
    let record = rig.state.ledger.record("a").unwrap();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = |name: &str, text: &str| {
        let path = rig.directory.path().join(name);
        std::fs::write(&path, text).map(|()| path).ok()
    };
    let server = ServerConfig {
        tls_cert_file: file("cert", &own.cert.pem()),
        tls_key_file: file("key", &own.signing_key.serialize_pem()),
        ..ServerConfig::default()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = TelemetryConfig {
        otlp_headers_file: file("headers", "# A key\r\nAuthorization: Basic a:b\r\n"),
        otlp_ca_file: server.tls_cert_file.clone(),
        ..at(format!("https://{}/in/", listener.local_addr().unwrap()))
    };
    let receive = async {
        let (tls, (socket, _)) = (server.tls().unwrap(), listener.accept().await.unwrap());
        collect(tls.unwrap().accept(socket).await.unwrap(), (200, "{}")).await
    };
    let (request, ()) = tokio::join!(receive, export_trace(&config, &record));

    assert_eq!(request.uri(), "/in/v1/traces");
    assert_eq!(request.headers()["authorization"], "Basic a:b");
    let text = request.body().to_string();
    assert!(!text.contains("planted") && !text.contains("192.0.2.1"));
    let spans = &request.body()["resourceSpans"][0]["scopeSpans"][0]["spans"];
    let spans = spans.as_array().unwrap();
    let outline = spans.iter().map(|span| {
        let parent = spans
            .iter()
            .find(|one| one["spanId"] == span["parentSpanId"]);
        assert_eq!(span["traceId"], "ca978112ca1bbdcafac231b39a23dc4d");
        json!([
            parent.map(|one| &one["name"]),
            span["name"],
            span["status"]["code"]
        ])
    });
    let expected = json!([
        [null, "heal", 2],
        ["heal", "admitted", 0],
        ["heal", "prepare", 2],
        ["prepare", "prepare vm", 0]
    ]);
    assert_eq!(outline.collect::<Value>(), expected);
    let ready = json!({"key": "healhost.vm.ready_ms", "value": {"intValue": "70"}});
    assert!(spans[3]["attributes"].as_array().unwrap().contains(&ready));
    assert_eq!(spans[3]["endTimeUnixNano"], spans[2]["endTimeUnixNano"]);
}

#[tokio::test]
async fn a_collector_that_refuses_stalls_or_is_down_costs_seconds_and_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = at(format!(
        "http://{}/v1/traces",
        listener.local_addr().unwrap()
    ));
    let partial = r#"{"partialSuccess": {"rejectedSpans": "2"}}"#;
    for (answer, expected) in [
        ((401, "hush"), "the collector answered 401 Unauthorized"),
        ((200, partial), "the collector rejected 2 spans"),
    ] {
        let receive = async { collect(listener.accept().await.unwrap().0, answer).await };
        let (request, sent) = tokio::join!(receive, deliver(config.clone(), json!({})));
        assert_eq!(request.uri(), "/v1/traces");
        assert_eq!(sent.unwrap_err(), expected);
    }
    let stalled = tokio::time::timeout(Duration::from_secs(10), deliver(config.clone(), json!({})));
    assert_eq!(stalled.await.unwrap().unwrap_err(), "no answer came in 3s");
    drop(listener);
    let down = deliver(config, json!({})).await.unwrap_err();
    assert!(down.contains("cannot reach 127.0.0.1"), "{down}");
}

#[test]
fn a_bad_header_is_named_by_its_line_and_not_quoted() {
    let error = |text| parse_headers(text).unwrap_err();
    assert_eq!(error("A: b\n\nkey=hush"), "line 3 is not `Name: value`");
    assert_eq!(error("A: hush\rB: c"), "line 1 is not `Name: value`");
    assert!(error("Content-Length: 1").contains("sets content-length"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_line_is_at_most_one_header(text in "([a-c]{1,2}|: |:|\n|\r|#|\0|é){0,12}") {
        let count = parse_headers(&text).map_or(0, |headers| headers.len());
        prop_assert!(count <= text.lines().filter(|line| line.contains(':')).count());
    }
}
