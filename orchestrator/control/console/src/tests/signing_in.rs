//! Signing in at a stand-in for Gitea, which can do what the real one does only after an hour.

use super::*;
use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Default)]
struct Forge {
    challenge: String,
    /// The one access token and the one refresh token that work.
    tokens: (u32, u32),
    /// Without it, the forge refuses to say.
    permission: Option<&'static str>,
}

type Shared = Arc<Mutex<Forge>>;

async fn grant(
    State(forge): State<Shared>,
    Form(form): Form<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    let mut forge = forge.lock().unwrap();
    let is_valid = match form
        .get("code_verifier")
        .cloned()
        .map(PkceCodeVerifier::new)
    {
        Some(verifier) => {
            PkceCodeChallenge::from_code_verifier_sha256(&verifier).as_str() == forge.challenge
        }
        None => form.get("refresh_token") == Some(&forge.tokens.1.to_string()),
    };
    if !is_valid {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant"})),
        );
    }
    forge.tokens = (forge.tokens.0 + 1, forge.tokens.1 + 1);
    let [access, refresh] = [forge.tokens.0, forge.tokens.1].map(|it| it.to_string());
    (
        StatusCode::OK,
        Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "bearer"})),
    )
}

fn account() -> Value {
    json!({"id": 7, "login": "someone"})
}

async fn user(State(forge): State<Shared>, headers: HeaderMap) -> (StatusCode, Json<Value>) {
    let expected = format!(" {}", forge.lock().unwrap().tokens.0);
    match headers["authorization"]
        .to_str()
        .unwrap()
        .ends_with(&expected)
    {
        true => (StatusCode::OK, Json(account())),
        false => (StatusCode::UNAUTHORIZED, Json(json!({}))),
    }
}

async fn permission(State(forge): State<Shared>) -> (StatusCode, Json<Value>) {
    match forge.lock().unwrap().permission {
        Some(permission) => (
            StatusCode::OK,
            Json(json!({"permission": permission, "user": account()})),
        ),
        None => (StatusCode::FORBIDDEN, Json(json!({}))),
    }
}

async fn start() -> (Console, Shared, Listener) {
    let forge = Shared::default();
    forge.lock().unwrap().permission = Some("write");
    let router = Router::new()
        .route("/login/oauth/access_token", post(grant))
        .route("/api/v1/user", get(user))
        .route("/api/v1/repos/acme/{name}/teams", get(Json(json!([]))))
        .route(
            "/api/v1/repos/acme/{name}/collaborators/someone/permission",
            get(permission),
        );
    let router = router.with_state(forge.clone());
    let listener = Listener::open(
        "127.0.0.1:0".parse().unwrap(),
        None,
        router,
        crate::MAX_REQUEST_TIME,
    );
    let listener = listener.await.unwrap();
    let console = "listen = '127.0.0.1:1'\nurl = 'https://heal.invalid'\nrecheck = 1\nsign_in = [{client_id = 'c'}]";
    let console = Console::with(&format!("http://{}", listener.address), console).await;
    (console, forge, listener)
}

pub fn cookie_of(response: &reqwest::Response) -> String {
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    assert!(
        cookie.starts_with("__Host-") && cookie.contains("; Secure"),
        "{cookie}"
    );
    cookie.split(';').next().unwrap().to_owned()
}

/// Returns the path that the forge sends the browser back to, and the browser's cookie.
async fn begin(console: &Console, forge: &Shared) -> (String, String) {
    let sent = console
        .request(Method::GET, "/sign-in/with/0?next=/repos")
        .send()
        .await
        .unwrap();
    let url = url::Url::parse(sent.headers()["location"].to_str().unwrap()).unwrap();
    let query: HashMap<_, _> = url.query_pairs().collect();
    assert_eq!(
        query["redirect_uri"],
        "https://heal.invalid/sign-in/callback"
    );
    forge.lock().unwrap().challenge = query["code_challenge"].to_string();
    (
        format!("/sign-in/callback?code=c&state={}", query["state"]),
        cookie_of(&sent),
    )
}

#[tokio::test]
async fn a_sign_in_can_be_finished_once_and_only_by_the_browser_that_began_it() {
    let (console, forge, _listener) = start().await;
    let (_, other_browser) = begin(&console, &forge).await;
    let (callback, cookie) = begin(&console, &forge).await;
    for (cookie, status) in [
        ("", 403),
        (&other_browser, 403),
        (&cookie, 303),
        (&cookie, 403),
    ] {
        let request = console
            .request(Method::GET, &callback)
            .header("cookie", cookie);
        assert_eq!(reply(request).await.0, status);
    }
}

#[tokio::test]
async fn a_session_outlives_its_token_but_not_its_grant_and_has_only_the_access_that_the_forge_confirms()
 {
    let (console, forge, _listener) = start().await;
    let (callback, cookie) = begin(&console, &forge).await;
    let finish = console
        .request(Method::GET, &callback)
        .header("cookie", cookie);
    let finished = finish.send().await.unwrap();
    assert_eq!(finished.headers()["location"], "/repos");
    assert!(finished.headers().contains_key("strict-transport-security"));
    let after = async |change: fn(&mut Forge)| {
        change(&mut forge.lock().unwrap());
        tokio::time::sleep(Duration::from_millis(1050)).await;
        reply(
            console
                .request(Method::GET, "/repos")
                .header("cookie", cookie_of(&finished)),
        )
        .await
    };
    assert!(
        after(|forge| forge.tokens.0 += 10)
            .await
            .1
            .contains("Can decide")
    );
    assert!(
        after(|forge| forge.permission = Some("read"))
            .await
            .1
            .contains("Read only")
    );
    let (_, page) = after(|forge| forge.permission = None).await;
    assert!(
        page.contains("did not answer") && !page.contains(NAME),
        "{page}"
    );
    assert_eq!(after(|forge| forge.tokens = (99, 99)).await.0, 303);
}
