//! Answers to a patch.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn two_people_who_decide_at_once_give_one_decision() {
    for verdicts in [
        ["approve", "approve"],
        ["approve", "decline"],
        ["decline", "approve"],
    ] {
        let console = Console::with_offer().await;
        let (one, other) = tokio::join!(
            console.decide("writer", verdicts[0]),
            console.decide("colleague", verdicts[1])
        );
        let mut replies = [one, other];
        replies.sort();
        assert_eq!([replies[0].0, replies[1].0], [200, 409]);
        assert!(replies[1].1.contains("decided on it"), "{replies:?}");
        let events = console.json("auditor", "/audit/events?q=offer").await;
        assert_eq!(events["items"].as_array().unwrap().len(), 1, "{events}");
    }
}

#[tokio::test]
async fn a_patch_that_changed_after_the_page_was_loaded_is_not_approved() {
    let console = Console::with_offer().await;
    let (_, page) = console.get("writer", "/").await;
    let field = |name: &str| {
        let (_, rest) = page
            .split_once(&format!("name=\"{name}\" value=\""))
            .unwrap();
        format!("{name}={}", rest.split('"').next().unwrap())
    };
    let form = format!(
        "verdict=approve&{}&{}",
        field("sha256"),
        field("measured_by")
    );
    let path = format!("/heals/{HEAL}/decision");
    let change = |sha256: &str, heal: &str| {
        let changed = console.state.ledger.amend(NAME, |repo_state, _| {
            let offer = repo_state.offer_mut(HEAL)?;
            (offer.patch_sha256, offer.details.heal) = (sha256.into(), heal.into());
            Ok(())
        });
        changed.unwrap();
    };
    let (first, second) = (sha256(PATCH.as_bytes()), sha256(b"another"));
    for (text, digest, heal) in [
        ("another", &first, HEAL),
        ("another", &second, HEAL),
        (PATCH, &first, "a heal on a newer base"),
    ] {
        std::fs::write(console.backend.root.join(format!("{HEAL}.patch")), text).unwrap();
        change(digest, heal);
        assert_eq!(
            console.post("writer", &path, &form).await.0,
            409,
            "{text} {heal}"
        );
        assert_eq!(console.offer_state(), "awaiting");
    }
    change(&first, HEAL);
    assert_eq!(console.post("writer", &path, &form).await.0, 303);
    assert_eq!(console.offer_state(), "approved");
}

#[tokio::test]
async fn a_patch_that_someone_retried_can_no_longer_be_approved() {
    let console = Console::with_offer().await;
    let retried = console
        .post("colleague", &format!("/heals/{HEAL}/retry"), "hint=<i>")
        .await;
    assert_eq!(retried.0, 303);
    assert_eq!(console.decide("writer", "approve").await.0, 409);
    let (_, trail) = console.get("auditor", "/audit").await;
    assert!(trail.contains("for the token colleague, with the hint: &lt;i&gt;"));
}

#[tokio::test]
async fn an_export_is_the_commands_own() {
    let console = Console::with_offer().await;
    let mut expected = Vec::new();
    healhost_ledger::audit::export(&console.backend.root, &mut expected).unwrap();
    let (_, exported) = console.get("auditor", "/api/v1/audit/export").await;
    assert!(exported.as_bytes() == expected && exported.contains(HEAL));
}

#[tokio::test]
async fn a_patch_whose_proof_does_not_hold_is_not_approved() {
    let console = Console::with_offer().await;
    console.alter(&format!(
        "UPDATE heals SET patch = '{HEAL}.patch', proof = 'none'"
    ));
    assert!(console.get("writer", "/").await.1.contains("Do not trust"));
    assert_eq!(console.decide("writer", "approve").await.0, 409);
    assert_eq!(console.decide("writer", "decline").await.0, 200);
}

#[tokio::test]
async fn a_repository_whose_record_is_damaged_hides_no_other() {
    let console = Console::with_offer().await;
    console.alter(&format!(
        "INSERT INTO books VALUES ('{OTHER_REPO}', '', '', '')"
    ));
    let (_, page) = console.get("operator", "/").await;
    assert!(
        page.contains("mended") && page.contains("cannot be read"),
        "{page}"
    );
    assert_eq!(
        console
            .get("operator", &format!("/repos/{OTHER_REPO}"))
            .await
            .0,
        200
    );
}
