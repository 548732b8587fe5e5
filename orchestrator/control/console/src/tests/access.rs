//! Who sees what.

use super::*;
use healhost_domain::intake::Class;
use healhost_domain::watch::Reported;
use healhost_ledger::VmRecord;

/// Every page, and every route that the API's description has, about one heal and one repository.
async fn all_routes(console: &Console, id: &str, repo: &str) -> Vec<(bool, String, String)> {
    let answer = json!({"verdict": "decline", "sha256": sha256(PATCH.as_bytes())});
    let description = console.json("reader", "/openapi.json").await;
    let mut routes = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let body = if path.ends_with("decision") {
            answer.to_string()
        } else {
            String::new()
        };
        let path = path
            .replace("{id}", id)
            .replace("{name}", &repo.replace('/', "%2F"));
        routes.push((methods.get("post").is_some(), path, body));
    }
    let short = &id[..8];
    let pages = format!(
        "/ /heals /heals?q={id} /heals?q=c0ffee00 /heals?outcome=unverified /heals?after={id} \
         /heals?repo={repo} /heals/{id} /heals/{short} /heals/{id}/live /heals/{id}/output /repos \
         /repos/{repo} /jobs/{repo} /host /audit /account /api/v1/heals?after={id} /api/v1/heals?q={short}"
    );
    routes.extend(
        pages
            .split(' ')
            .map(|path| (false, path.to_owned(), String::new())),
    );
    let form = format!("verdict=decline&sha256=0&measured_by={id}&hint=&repo={repo}");
    let forms = format!("/heals/{id}/decision /heals/{id}/retry /heals/{id}/cancel /pause /resume");
    routes.extend(
        forms
            .split(' ')
            .map(|path| (true, path.to_owned(), form.clone())),
    );
    routes
}

/// What `who` is told by each route, without those that would fetch from a forge.
async fn all_replies(console: &Console, who: &str, repo: &str) -> Vec<(String, (u16, String))> {
    let mut replies = Vec::new();
    for (is_post, path, body) in all_routes(console, HEAL, repo).await {
        let reply = match is_post {
            _ if path.contains("jobs") && who == "reader" => continue,
            true => console.post(who, &path, body).await,
            false => console.get(who, &path).await,
        };
        replies.push((path, reply));
    }
    replies
}

#[tokio::test]
async fn no_reply_to_someone_without_access_changes_when_a_heal_exists() {
    let console = Console::new().await;
    let before = all_replies(&console, "stranger", NAME).await;
    console.offer(HEAL, true);
    assert_eq!(all_replies(&console, "stranger", NAME).await, before);
    assert_eq!(console.offer_state(), "awaiting");

    let of_no_repo = all_replies(&console, "stranger", "acme/none").await;
    for ((path, reply), (_, other)) in before.iter().zip(of_no_repo) {
        assert!(reply.0 < 500 && *reply == other, "{path}");
    }
}

#[tokio::test]
async fn a_reader_learns_nothing_of_the_heal_of_an_alert() {
    let console = Console::new().await;
    let before = all_replies(&console, "reader", NAME).await;
    console.offer(HEAL, false);
    let from_alert = console.state.ledger.amend(NAME, |repo_state, _| {
        repo_state.incidents[0].failure.reported = Some(Reported {
            class: Class::Application,
            ..Reported::default()
        });
        Ok(())
    });
    from_alert.unwrap();
    assert_eq!(all_replies(&console, "reader", NAME).await, before);
    let (_, page) = console.get("writer", &format!("/repos/{NAME}")).await;
    assert!(page.contains(HEAL));
}

#[tokio::test]
async fn without_a_credential_every_route_asks_for_one() {
    let console = Console::with_offer().await;
    for (path, (status, body)) in all_replies(&console, "nobody", NAME).await {
        assert!(
            (status == 401 || (status, &*body) == (303, "")) && !body.contains(HEAL),
            "{path}: {status}"
        );
    }
}

#[tokio::test]
async fn a_reader_and_an_auditor_see_the_patch_and_change_nothing() {
    let console = Console::with_offer().await;
    for who in ["reader", "auditor"] {
        let (_, page) = console.get(who, &format!("/heals/{HEAL}")).await;
        assert!(page.contains("mended") && !page.contains("<form"), "{page}");
        let routes = all_routes(&console, HEAL, NAME).await.into_iter();
        for (_, path, body) in routes.filter(|(is_post, ..)| *is_post) {
            assert_eq!(console.post(who, &path, body).await.0, 403, "{who} {path}");
        }
    }
    assert_eq!(console.offer_state(), "awaiting");
}

#[tokio::test]
async fn the_host_and_its_paths_are_for_operators_and_auditors() {
    let console = Console::with_offer().await;
    let root = console.backend.root.to_str().unwrap();
    for (who, status) in [("writer", 403), ("auditor", 200), ("operator", 200)] {
        for path in [
            "/host",
            "/audit",
            "/api/v1/status",
            "/api/v1/trends",
            "/api/v1/audit/export",
        ] {
            assert_eq!(console.get(who, path).await.0, status, "{who} {path}");
        }
        let record = &console.json(who, &format!("/heals/{HEAL}")).await["record"];
        assert_eq!(record.to_string().contains(root), status == 200);
    }
    assert_eq!(console.post("writer", "/api/v1/pause", "").await.0, 403);
    let (_, paused) = console.post("operator", "/api/v1/pause", "").await;
    assert!(paused.contains("paused by the token operator"));
}

#[tokio::test]
async fn output_is_scrubbed_and_a_fixers_is_not_for_readers() {
    let console = Console::new().await;
    let ledger = &console.state.ledger;
    let _running = console.state.claim_heal(HEAL).unwrap();
    ledger.stage(HEAL, (REPO, "base"), "f");
    (ledger.set_request(HEAL, r#"{"is_for_readers":true}"#)).unwrap();
    let directory = console.state.output_directory(HEAL).unwrap();
    for (role, status) in [("reproduce", 200), ("fix", 403)] {
        let vm = VmRecord {
            id: role.into(),
            role: role.into(),
            vmm: "qemu".into(),
            worker: None,
            start: "restore".into(),
            ready_ms: 1,
            started_at: None,
            ended_at: None,
        };
        ledger.add_vm(HEAL, &vm).unwrap();
        let printed = format!("<b>{role}</b> ghp_{}", "Zq7".repeat(12));
        std::fs::write(directory.join(format!("{role}-{role}.log")), printed).unwrap();
        let shown = format!("&lt;b&gt;{role}&lt;/b&gt; [redacted]");
        for path in ["", "/live", "/output"].map(|end| format!("/heals/{HEAL}{end}")) {
            assert!(console.get("writer", &path).await.1.contains(&shown));
            assert_eq!(
                console.get("reader", &path).await.1.contains(&shown),
                status == 200
            );
        }
    }
    let cancel = format!("/api/v1/heals/{HEAL}/cancel");
    assert_eq!(console.post("writer", &cancel, "").await.0, 200);
    assert_eq!(
        console.state.cancelled_by(HEAL).unwrap(),
        "the token writer"
    );
}

#[tokio::test]
async fn a_reader_gets_neither_the_operators_words_nor_a_fixers() {
    let console = Console::with_offer().await;
    let ledger = &console.state.ledger;
    for kind in ["context", "claim", "attempt", "memory", "offer"] {
        ledger.note(HEAL, kind, "hush").unwrap();
    }
    ledger.set_pause(None, true, "paused: hush").unwrap();
    let waits = ledger.amend(NAME, |repo_state, _| {
        repo_state.incidents.push(Incident {
            reason: "paused: hush".into(),
            ..Incident::default()
        });
        Ok(())
    });
    waits.unwrap();
    assert!(
        console
            .get("writer", &format!("/heals/{HEAL}"))
            .await
            .1
            .contains("hush")
    );
    for (path, (_, body)) in all_replies(&console, "reader", NAME).await {
        assert!(!body.contains("hush"), "{path}");
    }
}

#[tokio::test]
async fn a_reader_cannot_search_for_the_words_of_a_fault() {
    let console = Console::with_offer().await;
    console.alter("UPDATE heals SET outcome = 'error', reason = 'cannot read /srv/hush'");
    for (who, is_found) in [("operator", true), ("writer", true), ("reader", false)] {
        let (status, page) = console.get(who, "/heals?q=/srv/hu").await;
        assert_eq!((status, page.contains(HEAL)), (200, is_found), "{who}");
    }
}
