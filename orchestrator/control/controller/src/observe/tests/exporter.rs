use super::*;
use crate::observe::exporter::MAX_CONNECTIONS;
use std::cell::RefCell;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

fn parse(text: &str) -> TelemetryConfig {
    toml::from_str(text).unwrap()
}

async fn bind() -> Exporter {
    let bound = Exporter::bind(&parse("listen = '127.0.0.1:0'")).await;
    bound.unwrap().unwrap()
}

async fn ask(exporter: &Exporter, request: &str) -> String {
    let mut socket = TcpStream::connect(exporter.address()).await.unwrap();
    let request = format!("{request} HTTP/1.1\r\nHost: a\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

impl Rig {
    async fn serving<T>(
        &self,
        exporter: &Exporter,
        live: Live,
        work: impl Future<Output = T>,
    ) -> T {
        let live = RefCell::new(live);
        tokio::select! {
            never = exporter.serve(&self.config, &self.state, &live) => match never {},
            done = work => done,
        }
    }
}

#[test]
fn a_setting_that_would_give_something_away_is_refused() {
    for (text, expected) in [
        ("listen = '0.0.0.0:9'", "telemetry.allow_remote"),
        ("otlp_ca_file = 'a'", "need telemetry.otlp_url"),
        ("otlp_url = 'a:4318'", "must start with https://"),
        ("otlp_url = 'https://a:hush@b'", "no password"),
        (
            "otlp_url = 'http://a'\notlp_headers_file = 'b'",
            "unencrypted",
        ),
    ] {
        let error = parse(text).validate().unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("hush"),
            "{error}"
        );
    }
    let allowed = parse("listen = '0.0.0.0:9'\nallow_remote = true\notlp_url = 'http://a'");
    allowed.validate().unwrap();
}

#[tokio::test]
async fn only_the_metrics_are_served_and_a_scrape_waits_out_a_reload() {
    assert!(Exporter::bind(&parse("")).await.unwrap().is_none());
    let (rig, exporter) = (Rig::new(), bind().await);
    for (request, expected) in [
        ("GET /metrics", "text/plain; version=0.0.4"),
        ("GET /metrics?a=b", "\nhealhost_serve_draining 0\n"),
        ("POST /metrics", " 405 "),
        ("GET /", " 404 "),
    ] {
        let answer = rig.serving(&exporter, Live::default(), ask(&exporter, request));
        let answer = answer.await;
        assert!(answer.contains(expected), "{answer}");
    }
    let mut scrape = Box::pin(ask(&exporter, "GET /metrics"));
    assert!(
        timeout(Duration::from_millis(200), &mut scrape)
            .await
            .is_err()
    );
    let live = Live {
        is_draining: true,
        ..Live::default()
    };
    let answer = rig.serving(&exporter, live, scrape).await;
    assert!(answer.contains("\nhealhost_serve_draining 1\n"), "{answer}");

    let taken = parse(&format!("listen = '{}'", exporter.address()));
    let error = Exporter::bind(&taken).await.err().unwrap();
    assert!(error.to_string().contains("cannot listen on 127.0.0.1"));
}

#[tokio::test]
async fn clients_beyond_the_limit_wait_for_a_place() {
    let exporter = bind().await;
    let mut idle = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        idle.push(TcpStream::connect(exporter.address()).await.unwrap());
    }
    let mut late = Box::pin(ask(&exporter, "GET /"));
    assert!(
        timeout(Duration::from_millis(300), &mut late)
            .await
            .is_err()
    );
    idle.pop();
    assert!(late.await.contains(" 404 "));
}
