//! Sessions, forged requests, limits and headers.

use super::*;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// A console of `healhost console`, and the path of its link.
async fn local() -> (Console, String) {
    let mut console = Console::with_offer().await;
    let (backend, root) = (
        Arc::new(console.backend.clone()),
        console.backend.root.clone(),
    );
    let (listener, link) = crate::open_local(0, "root".into(), backend, root)
        .await
        .unwrap();
    console.listener = listener;
    (console, link[link.find("/sign-in").unwrap()..].to_owned())
}

/// Returns the session's cookie and its token against forged requests.
async fn sign_in(console: &Console, link: &str) -> (String, String) {
    let response = console.request(Method::GET, link).send().await.unwrap();
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    assert!(
        cookie.contains("HttpOnly; SameSite=Lax") && cookie.contains("Max-Age=28800"),
        "{cookie}"
    );
    let cookie = cookie.split(';').next().unwrap().to_owned();
    let (_, me) = reply(
        console
            .request(Method::GET, "/api/v1/me")
            .header("cookie", &cookie),
    )
    .await;
    let me: Value = serde_json::from_str(&me).unwrap();
    (cookie, me["csrf_token"].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn a_link_works_once_and_a_session_ends_when_its_owner_signs_out() {
    let (console, link) = local().await;
    let open = async |link: &str| reply(console.request(Method::GET, link)).await.0;
    assert_eq!(
        (
            open("/sign-in/link").await,
            open(&link[..link.len() - 1]).await
        ),
        (403, 403)
    );
    reply(console.request(Method::HEAD, &link)).await;
    let (cookie, csrf) = sign_in(&console, &link).await;
    assert_eq!(open(&link).await, 403);
    let with_cookie = |method, path| console.request(method, path).header("cookie", &cookie);
    assert_eq!(reply(with_cookie(Method::GET, "/host")).await.0, 200);
    reply(with_cookie(Method::POST, "/sign-out").body(format!("csrf={csrf}"))).await;
    assert_eq!(reply(with_cookie(Method::GET, "/host")).await.0, 303);
}

#[tokio::test]
async fn a_cookie_alone_changes_nothing() {
    let (console, link) = local().await;
    let (cookie, csrf) = sign_in(&console, &link).await;
    let answer = json!({"verdict": "decline", "sha256": sha256(PATCH.as_bytes())});
    for (token, site, status) in [
        ("", "same-origin", 403),
        (&csrf[1..], "same-origin", 403),
        (&csrf, "same-site", 403),
        (&csrf, "cross-site", 403),
        (&csrf, "same-origin", 200),
    ] {
        assert_eq!(console.offer_state(), "awaiting");
        let request = console.request(Method::POST, &format!("/api/v1/heals/{HEAL}/decision"));
        let request = request
            .header("cookie", &cookie)
            .header("x-csrf-token", token);
        let request = request
            .header("sec-fetch-site", site)
            .body(answer.to_string());
        assert_eq!(reply(request).await.0, status, "{site}");
    }
}

#[tokio::test]
async fn every_reply_has_the_content_policy_and_no_page_needs_more() {
    let console = Console::with_offer().await;
    for path in [
        "/",
        "/host",
        &format!("/heals/{HEAL}"),
        "/none",
        "/api/v1/me",
        "/assets/icon.svg",
    ] {
        let request = console
            .request(Method::GET, path)
            .bearer_auth(token("operator"));
        let response = request.send().await.unwrap();
        let policy = response.headers()["content-security-policy"]
            .to_str()
            .unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(response.headers()["x-content-type-options"], "nosniff");
        let body = response.text().await.unwrap();
        assert!(
            !body.contains(" style=") && !body.contains("src=\"http"),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_flood_is_refused_and_holds_up_nobody_else() {
    let console = Console::new().await;
    for (who, path) in [("nobody", "/sign-out"), ("stranger", "/sign-out")] {
        let mut statuses = Vec::new();
        for _ in 0..120 {
            statuses.push(console.post(who, path, "").await.0);
        }
        assert!(
            statuses[59] == 303 && statuses.contains(&429),
            "{statuses:?}"
        );
    }
    assert_eq!(console.get("stranger", "/").await.0, 200);
    assert_eq!(console.post("writer", "/sign-out", "").await.0, 303);
    assert_eq!(
        console
            .post("writer", "/sign-out", "x".repeat(70_000))
            .await
            .0,
        413
    );
}

#[test]
fn signing_in_leads_only_to_the_consoles_own_pages() {
    for (next, is_kept) in [
        ("/heals?q=a%20b", true),
        ("//elsewhere.invalid", false),
        ("/\\elsewhere.invalid", false),
        ("/\t/elsewhere.invalid", false),
        ("https://elsewhere.invalid", false),
    ] {
        assert_eq!(
            crate::sign_in::own_page(next),
            if is_kept { next } else { "/" }
        );
    }
}

#[tokio::test]
async fn one_persons_slow_requests_take_up_few_connections() {
    // A forge that accepts connections and answers none, until it goes away.
    let forge = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let console = Console::with(&format!("http://{}", forge.local_addr().unwrap()), "").await;
    let path = format!("/jobs/{NAME}");
    let flood = (0..20).map(|_| console.get("reader", &path));
    let mut replies: FuturesUnordered<_> = flood.collect();
    for _ in 0..12 {
        assert_eq!(replies.next().await.unwrap().0, 429);
    }
    assert_eq!(console.get("writer", "/").await.0, 200);
    drop(forge);
    let failures: Vec<_> = replies.collect().await;
    assert!(failures.len() == 8 && failures.iter().all(|it| *it == failures[0]));
}
