//! Dispatches and alerts. Each reply is also held to the OpenAPI description.

use super::super::intake::{Accepted, HealStatus, IntakeRequest, IntakeResponse};
use super::super::{alerts, dispatch, handler};
use super::openapi::{DESCRIPTION, assert_described, resolved};
use super::*;
use base64::Engine;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::cell::RefCell;

pub const DISPATCH: &str = "/v1/dispatch/self-heal-pr";
pub const SIGNALS: &str = "/v1/webhooks/signals/alertmanager";
const SIGNATURE: &str = "x-flaredispatch-signature";
const TOKEN: &str = "token:of-alertmanager";

fn request_body() -> &'static Value {
    &DESCRIPTION["paths"]["/v1/dispatch/{run}"]["post"]["requestBody"]["content"]["application/json"]
}

pub fn example() -> Value {
    request_body()["example"].clone()
}

/// A listener whose watcher echoes each request.
pub struct IntakeRig {
    server: Server,
    pub given: RefCell<Vec<String>>,
}

fn echo(request: IntakeRequest) -> Option<IntakeResponse> {
    let accepted = |execution_id, dropped| Accepted {
        execution_id,
        skipped: Some("cooldown"),
        retry_after_sec: Some(1),
        reason: Some(String::new()),
        dropped,
    };
    Some(match request {
        IntakeRequest::Dispatch { dispatch, key } => match &*dispatch.repo {
            "busy" => return None,
            "other" => IntakeResponse::Refused("not watched".into()),
            _ => IntakeResponse::Accepted(accepted(format!("{key:?}"), None)),
        },
        IntakeRequest::Signals {
            source,
            delivery,
            signals,
        } => {
            let id = signals.first().map_or("", |signal| &signal.source);
            let said = format!("{source} {delivery} {} {id}", signals.len());
            IntakeResponse::Accepted(accepted(said, Some(1)))
        }
        IntakeRequest::State(id) if id == "busy" => return None,
        IntakeRequest::State(id) if id == "unknown" => IntakeResponse::Unknown,
        IntakeRequest::State(id) => IntakeResponse::State(Box::new(HealStatus {
            id,
            state: "done",
            ..HealStatus::default()
        })),
    })
}

async fn open(secrets: &str, sources: &[(&str, &str)]) -> Result<Server> {
    let (_, files) = configure(false);
    let mut text = "[server]\nlisten = '127.0.0.1:0'\n".to_owned();
    for kind in secrets.split(' ') {
        text += &format!("{kind}_secret_file = 'secret'\n");
    }
    text += "[[source]]\nname = 'pull'\ncommand = 'true'\n";
    for (name, token) in sources {
        std::fs::write(files.path().join(name), token).unwrap();
        text += &format!("[[source]]\nname = '{name}'\ntoken_file = '{name}'\n");
    }
    let path = files.path().join("healhost.toml");
    let config = Config::located(&healhost_config::Origin { path, text })?;
    let (sender, mut messages) = mpsc::channel::<IntakeMessage>(1);
    tokio::spawn(async move {
        while let Some(IntakeMessage {
            request,
            respond_to,
        }) = messages.recv().await
        {
            echo(request).map(|response| respond_to.send(response));
        }
    });
    let server = Server::open(&config, mpsc::channel(1).0, sender).await;
    server.map(Option::unwrap)
}

impl IntakeRig {
    pub async fn new() -> Self {
        let sources = [("alertmanager", TOKEN), ("second", "token-of-the-second")];
        Self::with("webhook dispatch", &sources).await
    }

    pub async fn with(secrets: &str, sources: &[(&str, &str)]) -> Self {
        let (server, given) = (open(secrets, sources).await.unwrap(), RefCell::default());
        Self { server, given }
    }

    /// Each of `headers` ends its line. They may promise more than `body`.
    async fn begin(&self, method: &str, path: &str, headers: &str, body: &str) -> TcpStream {
        let end = if headers.contains("content-length") {
            "\r\n".to_owned()
        } else {
            length(body.len())
        };
        let mut socket = TcpStream::connect(self.server.address()).await.unwrap();
        let request = format!("{method} {path} HTTP/1.1\r\n{headers}{end}{body}");
        let _ = socket.write_all(request.as_bytes()).await;
        socket
    }

    pub async fn send(&self, method: &str, path: &str, headers: &str, body: &str) -> (u16, Value) {
        let (mut socket, mut reply) =
            (self.begin(method, path, headers, body).await, String::new());
        socket.read_to_string(&mut reply).await.unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let body = serde_json::from_str(body).unwrap_or(body.into());
        (self.given.borrow_mut()).push(assert_described(method, path, head, &body));
        (head[9..12].parse().unwrap(), body)
    }

    /// With the proof that each of the routes wants.
    pub async fn post(&self, path: &str, headers: &str, body: &str) -> (u16, Value) {
        let mac = sign(body);
        let headers = format!(
            "{headers}{SIGNATURE}: sha256={mac}\r\nx-gitea-signature: {mac}\r\n\
             authorization: Bearer {TOKEN}\r\n"
        );
        self.send("POST", path, &headers, body).await
    }

    pub async fn state(&self, id: &str) -> (u16, Value) {
        let path = format!("/v1/heals/{id}");
        self.send("GET", &path, &signed(&path), "").await
    }
}

fn signed(text: &str) -> String {
    format!("{SIGNATURE}: sha256={}\r\n", sign(text))
}

#[tokio::test]
async fn a_dispatch_is_handed_over_with_its_key_or_refused_by_name() {
    let (rig, body) = (IntakeRig::new().await, example().to_string());
    let key = |key: &str| format!("idempotency-key: {key}\r\n");
    for (headers, expected) in [(key("a/b 1"), "Some(\"a/b 1\")"), (key(""), "None")] {
        let (status, reply) = rig.post(DISPATCH, &headers, &body).await;
        assert_eq!((status, &reply["executionId"]), (202, &json!(expected)));
    }
    let deep = body.replacen(
        '{',
        &format!("{{\"x\":{}{},", "[".repeat(70), "]".repeat(70)),
        1,
    );
    let many = body.replacen(
        '{',
        &format!("{{\"x\":{:?},", vec![0; handler::MAX_VALUES]),
        1,
    );
    for (path, headers, body, error) in [
        (DISPATCH, &*key(&"k".repeat(256)), &*body, "invalid_key"),
        (DISPATCH, &key("é"), &body, "invalid_key"),
        (
            DISPATCH,
            "",
            &body.replace("acme/app", "other"),
            "invalid_target",
        ),
        (
            DISPATCH,
            "",
            &body.replace("\"ci\"", "\"cd\""),
            "invalid_body",
        ),
        (DISPATCH, "", &deep, "invalid_body"),
        (DISPATCH, "", &many, "too_large"),
        ("/v1/dispatch/other", "", &body, "run_not_found"),
    ] {
        assert_eq!(rig.post(path, headers, body).await.1["error"], error);
    }
}

#[tokio::test]
async fn a_signature_is_checked_first_and_covers_the_body_or_the_path() {
    let rig = IntakeRig::new().await;
    let (right, short) = (signed("{"), format!("{SIGNATURE}: sha256=\r\n"));
    for headers in [
        signed("{ "),
        right.replace("sha256=", ""),
        short,
        String::new(),
    ] {
        for path in [DISPATCH, "/v1/dispatch/other"] {
            assert_eq!(rig.send("POST", path, &headers, "{").await.0, 401);
        }
    }
    assert_eq!(rig.send("POST", DISPATCH, &right, "{").await.0, 400);
    assert_eq!(rig.state("a%3Ab").await.1["id"], "a:b");
    let of_another = signed("/v1/heals/b");
    assert_eq!(rig.send("GET", "/v1/heals/a", &of_another, "").await.0, 401);
    for id in ["", "%00", "%ff", &"a".repeat(256)] {
        assert_eq!(rig.state(id).await.0, 404);
    }
}

#[tokio::test]
async fn the_largest_dispatch_that_is_described_is_taken() {
    fn largest(schema: &Value) -> Value {
        let schema = resolved(schema);
        let most = |name| usize::try_from(schema[name].as_u64().unwrap_or(1)).unwrap();
        match schema["type"].as_str() {
            Some("string") => "😀".repeat(most("maxLength")).into(),
            Some("array") => vec![largest(&schema["items"]); most("maxItems")].into(),
            Some("object") => (schema["properties"].as_object().unwrap().iter())
                .map(|(name, field)| (name.clone(), largest(field)))
                .collect(),
            Some("number") => 1.into(),
            Some(_) => true.into(),
            None => schema["enum"][0].clone(),
        }
    }
    let body = largest(&request_body()["schema"]).to_string();
    let body = body.replace('😀', r"\ud83d\ude00");
    assert!((8 << 20..dispatch::MAX_BODY).contains(&body.len()));
    assert_eq!(
        IntakeRig::new().await.post(DISPATCH, "", &body).await.0,
        202
    );
}

#[tokio::test]
async fn only_a_sources_own_token_opens_it() {
    let rig = IntakeRig::new().await;
    let basic = |pair: &str| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair));
    for (credentials, expected) in [
        (format!("bearer {TOKEN}"), 400),
        (basic(&format!("anyone:{TOKEN}")), 400),
        (basic(&format!("{TOKEN}:")), 401),
        (format!("Bearer {}", &TOKEN[1..]), 401),
        (format!("Token {TOKEN}"), 401),
        ("Bearer token-of-the-second".into(), 401),
        (format!("Bearer {SECRET}"), 401),
    ] {
        let headers = format!("authorization: {credentials}\r\n");
        let (status, _) = rig.send("POST", SIGNALS, &headers, "{").await;
        assert_eq!(status, expected, "{credentials}");
    }
    for name in ["pull", "none", "Alertmanager"] {
        let path = SIGNALS.replace("alertmanager", name);
        assert_eq!(rig.post(&path, "", "{}").await.0, 404);
    }
    assert!(rig.server.secrets().contains(&TOKEN.to_owned()));
    let refused = open("dispatch", &[("a", "fifteen-letters")]).await;
    assert!(refused.err().unwrap().to_string().contains("at least 16"));
}

#[tokio::test]
async fn alerts_are_mapped_named_by_their_delivery_and_counted_past_the_cap() {
    let rig = IntakeRig::new().await;
    let body = json!({"alerts": vec![json!({"labels": {"alertname": "A"}}); 53]}).to_string();
    let (long, digest) = ("i".repeat(256), |text| hex::encode(Sha256::digest(text)));
    for (headers, delivery) in [
        (
            "x-message-id: c\r\nx-request-id: b\r\nx-delivery-id: \r\n",
            "b".into(),
        ),
        (&format!("x-delivery-id: {long}\r\n"), digest(&long)),
        ("", digest(&body)),
    ] {
        let (_, reply) = rig.post(SIGNALS, headers, &body).await;
        let said = format!("alertmanager {delivery} 50 webhook:alertmanager");
        assert_eq!(
            (&reply["executionId"], &reply["dropped"]),
            (&json!(said), &json!(4))
        );
    }
    let over = format!("content-length: {}\r\n", alerts::MAX_BODY + 1);
    assert_eq!(rig.post(SIGNALS, &over, "").await.0, 413);
}

#[tokio::test]
async fn strangers_who_hold_the_shared_memory_do_not_keep_a_usual_dispatch_out() {
    let (rig, mut held) = (IntakeRig::new().await, Vec::new());
    let headers = format!("{}content-length: {}\r\n", signed(""), dispatch::MAX_BODY);
    let share = " ".repeat((8 << 20) + (128 << 10));
    for _ in 0..4 {
        held.push(rig.begin("POST", DISPATCH, &headers, &share).await);
    }
    let usual = example().to_string();
    let large = usual.clone() + &" ".repeat(128 << 10);
    let is_full = async {
        while status(rig.begin("POST", DISPATCH, &signed(""), &large).await).await != "503" {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::sleep(Duration::from_millis(300)).await;
    timeout(READ_TIME, is_full).await.unwrap();
    assert_eq!(rig.post(DISPATCH, "", &usual).await.0, 202);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_text_in_a_string_changes_the_count_of_values(
        texts in prop::collection::vec(r#"[a",\\\[{]{0,6}"#, 1..9),
    ) {
        prop_assert_eq!(handler::max_values(json!(texts).to_string().as_bytes()), 1 + texts.len());
    }
}
