//! Signing in at a stand-in for an OpenID provider, which issues tokens that a real one would not.

use super::*;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use openidconnect::core::{CoreHmacKey, CoreIdToken, CoreJwsSigningAlgorithm};
use std::collections::HashMap;
use std::sync::Mutex;

type NextToken = Arc<Mutex<Value>>;

async fn metadata(headers: HeaderMap) -> Json<Value> {
    let issuer = format!("http://{}", headers["host"].to_str().unwrap());
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["HS256"],
    }))
}

async fn grant(State(id_token): State<NextToken>) -> Json<Value> {
    let id_token = id_token.lock().unwrap().clone();
    Json(json!({"access_token": "a", "token_type": "bearer", "id_token": id_token}))
}

fn signed(claims: Value, key: &str) -> Value {
    let claims = serde_json::from_value(claims).unwrap();
    let algorithm = CoreJwsSigningAlgorithm::HmacSha256;
    json!(CoreIdToken::new(claims, &CoreHmacKey::new(key), algorithm, None, None).unwrap())
}

#[tokio::test]
async fn an_id_token_must_be_the_providers_and_for_this_console_and_this_sign_in() {
    let next_token = NextToken::default();
    let router = Router::new()
        .route("/.well-known/openid-configuration", get(metadata))
        .route("/keys", get(Json(json!({"keys": []}))))
        .route("/token", post(grant))
        .with_state(next_token.clone());
    let address = "127.0.0.1:0".parse().unwrap();
    let provider = Listener::open(address, None, router, crate::MAX_REQUEST_TIME);
    let provider = provider.await.unwrap();
    let issuer = format!("http://{}", provider.address);
    let keys = format!(
        "listen = '127.0.0.1:1'\nurl = 'https://heal.invalid'\n\
         sign_in = [{{issuer = '{issuer}', client_id = 'c', client_secret_file = 'reader'}}]"
    );
    let console = Console::with("https://forge.invalid", &keys).await;
    let secret = token("reader");
    let now = jiff::Timestamp::now().as_second();

    for (claim, value, key, is_accepted) in [
        ("sub", json!("7"), &*secret, true),
        ("sub", json!("7"), "another key", false),
        ("nonce", json!("of another sign-in"), &secret, false),
        ("aud", json!("another client"), &secret, false),
        ("iss", json!("https://elsewhere.invalid"), &secret, false),
        ("exp", json!(now - 1), &secret, false),
    ] {
        let begin = console.request(Method::GET, "/sign-in/with/0");
        let begun = begin.send().await.unwrap();
        let url = url::Url::parse(begun.headers()["location"].to_str().unwrap()).unwrap();
        let query: HashMap<_, _> = url.query_pairs().collect();
        let mut claims = json!({
            "iss": issuer, "aud": "c", "sub": "7", "nonce": query["nonce"], "iat": now, "exp": now + 600,
        });
        claims[claim] = value;
        *next_token.lock().unwrap() = signed(claims, key);

        let callback = format!("/sign-in/callback?code=c&state={}", query["state"]);
        let finish = console.request(Method::GET, &callback);
        let finish = finish.header("cookie", signing_in::cookie_of(&begun));
        let finished = finish.send().await.unwrap();
        let has_session = finished.headers().contains_key("set-cookie");
        assert_eq!(has_session, is_accepted, "{claim}, {key}");
    }
}
