//! Notices, sent to a receiver on loopback.

use super::*;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

const TARGET: &str = "/hooks/Zq7Zq7/?key=Zq7";

fn notifier(url: &str) -> std::result::Result<Notifier, String> {
    let files = tempfile::tempdir().unwrap();
    std::fs::write(files.path().join("url"), format!("{url}\n")).unwrap();
    std::fs::write(files.path().join("secret"), "a shared secret").unwrap();
    let mut config: NotifyConfig =
        toml::from_str("url_file = 'url'\nsecret_file = 'secret'").unwrap();
    config.relative_to(&files.path().join("healhost.toml"));
    Notifier::with_env(&config, &|_| None).map(Option::unwrap)
}

async fn receiver() -> (TcpListener, Notifier) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}{TARGET}", listener.local_addr().unwrap());
    (listener, notifier(&url).unwrap())
}

/// What was sent, and how the sender took an answer of `status`.
async fn exchange(notice: &Notice, status: u16) -> (String, Result<()>) {
    let (listener, notifier) = receiver().await;
    let receive = async {
        let (mut socket, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"\"}") {
            assert!(socket.read_buf(&mut request).await.unwrap() > 0);
        }
        let answer = format!("HTTP/1.1 {status} Zq7\r\nlocation: {TARGET}\r\n\r\n{TARGET}");
        socket.write_all(answer.as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    };
    tokio::join!(receive, notifier.send(notice))
}

#[tokio::test]
async fn a_notice_is_posted_as_signed_json_to_the_exact_url() {
    let notice = Notice {
        event: "approval-needed".into(),
        repo: "acme/app".into(),
        heal: Some("3f2a".into()),
        reason: "it saw a shared secret".into(),
        url: "https://heal.test/heals/3f2a".into(),
    };
    let (request, sent) = exchange(&notice, 200).await;
    sent.unwrap();
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with(&format!("POST {TARGET} HTTP/1.1\r\n")));
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"a shared secret");
    let digits = hex::encode(hmac::sign(&key, body.as_bytes()));
    assert!(head.contains(&format!("{SIGNATURE}: sha256={digits}")));
    let expected = json!({
        "event": "approval-needed", "repo": "acme/app", "heal": "3f2a",
        "reason": "it saw [redacted]",
        "text": "healhost: `approval-needed` in `acme/app`, heal `3f2a`: `it saw [redacted]` https://heal.test/heals/3f2a",
        "url": "https://heal.test/heals/3f2a",
    });
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);
}

#[test]
fn untrusted_words_cannot_mention_link_or_leave_their_code() {
    let hostile = "`\n<!channel> <@U1> @all #ops <https://evil.test|x> evil.test &lt;".repeat(99);
    let notice = Notice {
        event: hostile.clone(),
        repo: hostile.clone(),
        heal: Some(hostile.clone()),
        reason: hostile,
        url: String::new(),
    };
    let payload: Value = serde_json::from_str(&payload(&notice, &[])).unwrap();
    let text = payload["text"].as_str().unwrap();
    for active in ["<", ">", "&", "@", "#", "://", "evil.test", "\n"] {
        assert!(!text.contains(active), "{active} in {text}");
    }
    assert_eq!(text.matches('`').count(), 8);
    assert!(text.chars().count() < 2000);
}

#[tokio::test]
async fn a_refusal_a_redirect_and_silence_are_errors_that_hide_the_url() {
    let notice = Notice::default();
    for (status, name) in [(404, "Not Found"), (302, "Found")] {
        let error = exchange(&notice, status).await.1.unwrap_err().to_string();
        let why = format!("the receiver answered {status} {name}");
        assert_eq!(error, format!("cannot send a notification: {why}"));
    }
    let (_silent, mut notifier) = receiver().await;
    notifier.timeout = Duration::from_millis(50);
    let sent = tokio::time::timeout(TIMEOUT, notifier.send(&notice)).await;
    let error = sent.unwrap().unwrap_err().to_string();
    assert_eq!(error, "cannot send a notification: no answer came in 50ms");
}

#[test]
fn an_unusable_url_is_refused_without_being_quoted() {
    assert!(Notifier::new(&NotifyConfig::default()).unwrap().is_none());
    for url in ["http://chat.test/Zq7", "Zq7", "https://a:Zq7@chat.test/"] {
        let error = notifier(url).err().unwrap();
        assert!(error.contains("its URL") && !error.contains("Zq7"));
    }
    for text in ["url_file = 'https://chat.test/Zq7'", "secret_file = 'a'"] {
        let config: NotifyConfig = toml::from_str(text).unwrap();
        assert!(!config.validate().unwrap_err().contains("Zq7"));
    }
}
