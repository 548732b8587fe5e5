//! Comments, reviews and reviewers.

use crate::rig::{Rig, account, outage, refusal};
use crate::script::{REPO, Script, ok};
use healhost_forge::{Comment, CommentKind, Kind};
use healhost_test_forges::Fault;
use serde_json::{Value, json};

const TIME: &str = "2026-01-01T00:00:00Z";
const LATER: &str = "2026-01-01T00:05:00Z";

async fn read(rig: &Rig, number: u64) -> Vec<Comment> {
    rig.forge.comments(&rig.repo, number).await.unwrap()
}

/// A comment or a review in the shape of any forge.
fn raw(id: u64, more: Value) -> Value {
    let user = json!({"id": 5, "login": "ann", "username": "ann"});
    let mut raw = json!({
        "id": id, "user": user, "author": user, "body": "text",
        "created_at": TIME, "updated_at": TIME, "submitted_at": TIME,
    });
    for (name, value) in more.as_object().unwrap() {
        raw[name] = value.clone();
    }
    raw
}

/// What is read if the forge names the token's account, and then gives these replies.
async fn scripted(kind: Kind, replies: &[Value]) -> Vec<Comment> {
    let mut answers = vec![ok(json!({"id": 1}))];
    answers.extend(replies.iter().map(ok));
    let script = Script::of(answers);
    script.client(kind).comments(REPO, 1).await.unwrap()
}

#[tokio::test]
async fn comments_come_oldest_first_and_only_the_keys_are_its_own() {
    for rig in Rig::each_key() {
        let (number, ann) = (rig.topic(), rig.member("ann", "read"));
        let first = rig.forge.post_comment(&rig.repo, number, "Same").await;
        let second = rig.server.comment(&rig.repo, number, &ann, "Same");
        let [own, other] = read(&rig, number).await.try_into().unwrap();
        assert!(own.is_own && !own.is_edited && first == Ok(own.id) && own.id < second);
        let expected = Comment {
            kind: CommentKind::Comment,
            id: second,
            author: account(&ann),
            body: "Same".into(),
            is_edited: false,
            is_own: false,
        };
        assert_eq!(other, expected);
    }
}

#[tokio::test]
async fn a_comment_whose_text_was_changed_is_marked_as_edited() {
    for rig in Rig::each() {
        let (repo, number, ann) = (&rig.repo, rig.topic(), rig.member("ann", "read"));
        let id = rig.server.comment(repo, number, &ann, "Before");
        assert!(!read(&rig, number).await[0].is_edited);
        rig.server.edit_comment(repo, number, &ann, id, "After");
        let [comment] = read(&rig, number).await.try_into().unwrap();
        assert!(comment.is_edited && comment.body == "After");
    }
}

#[tokio::test]
async fn its_own_comment_is_edited_in_place_unless_it_is_gone() {
    for rig in Rig::each() {
        let (forge, repo, number) = (&rig.forge, &rig.repo, rig.topic());
        let id = forge.post_comment(repo, number, "Healing").await.unwrap();
        let text = "Done\n\n````diff\n // a\n-/b\n+```\n /close\n````";
        assert_eq!(forge.edit_comment(repo, number, id, text).await, Ok(true));
        let [(_, body)] = rig.server.comments(repo, number).try_into().unwrap();
        assert_eq!(body, text);
        let gone = forge.edit_comment(repo, number, id + 999_999, text).await;
        assert_eq!(gone, Ok(false));
        refusal(forge.edit_comment("acme/none", number, id, text).await);
    }
}

#[tokio::test]
async fn a_comment_whose_reply_is_lost_is_not_sent_again() {
    for (rig, ending) in [(Rig::app(), "/comments"), (Rig::gitlab(), "/notes")] {
        let number = rig.topic();
        (rig.server.server()).fail("POST", ending, 1, Fault::LoseReply);
        outage(rig.forge.post_comment(&rig.repo, number, "Once").await);
        assert_eq!(rig.server.comments(&rig.repo, number).len(), 1);
    }
}

#[tokio::test]
async fn no_comment_becomes_a_quick_action_on_gitlab() {
    let rig = Rig::gitlab();
    let (forge, repo, number) = (&rig.forge, &rig.repo, rig.topic());
    let text = "a\n/close\n````\n```\n/merge\n````\n/approve";
    let id = forge.post_comment(repo, number, text).await.unwrap();
    forge.edit_comment(repo, number, id, text).await.unwrap();
    assert_eq!(rig.server.lab().quick_actions(), [""; 0]);
}

#[tokio::test]
async fn a_bots_comment_is_marked() {
    for rig in Rig::each() {
        let (number, bot) = (rig.topic(), rig.member("ci-bot", "write"));
        rig.server.comment(&rig.repo, number, &bot, "Beep");
        assert!(read(&rig, number).await[0].author.is_bot);
    }
    let rig = Rig::gitlab();
    let (number, service) = (rig.topic(), rig.member("deployer", "write"));
    rig.server.lab().set_user(&service, json!({"is_bot": true}));
    rig.server.comment(&rig.repo, number, &service, "Beep");
    for _ in 0..2 {
        assert!(read(&rig, number).await[0].author.is_bot);
    }
    assert_eq!(rig.count("GET", &format!("/users/{}", service.id)), 1);

    let marked = json!([
        raw(
            1,
            json!({"user": {"id": 6, "login": "Copilot", "type": "Bot"}})
        ),
        raw(2, json!({"user": {"id": -2, "login": "gitea-actions"}})),
        raw(3, json!({"performed_via_github_app": {"id": 7}})),
    ]);
    let comments = scripted(Kind::Github, &[marked, json!([])]).await;
    assert!(comments.len() == 3 && comments.iter().all(|it| it.author.is_bot));
}

#[tokio::test]
async fn what_a_person_writes_through_the_app_is_not_its_own() {
    let rig = Rig::app();
    let number = rig.topic();
    rig.forge
        .post_comment(&rig.repo, number, "Hi")
        .await
        .unwrap();
    let url = format!(
        "{}/repos/{}/issues/{number}/comments",
        rig.server.api_url(),
        rig.repo
    );
    let token = format!("token {}", rig.server.token());
    let listed =
        healhost_test_forges::send("GET", &url, &[("Authorization", &token)], &Value::Null);
    let own = listed.unwrap().json()[0].clone();
    let (mut person, mut other_app) = (own.clone(), own.clone());
    person["user"]["type"] = "User".into();
    other_app["performed_via_github_app"]["id"] = 1.into();
    for (comment, is_own) in [(own, true), (person, false), (other_app, false)] {
        (rig.server.server()).fail("GET", "/comments", 1, Fault::Reply(200, json!([comment])));
        assert_eq!(read(&rig, number).await[0].is_own, is_own);
    }
}

#[tokio::test]
async fn what_no_account_on_this_forge_wrote_is_left_out() {
    let listed = json!([
        raw(1, json!({"user": null, "author": null})),
        raw(
            2,
            json!({"user": {"id": -1, "login": "Ghost"}, "system": true})
        ),
        raw(
            3,
            json!({"user": {"id": 9, "login": "ghost"}, "author": {"id": 9, "username": "ghost"}})
        ),
        raw(4, json!({"original_author": "ann", "imported": true})),
        raw(
            5,
            json!({"user": {"id": 9, "login": "../a"}, "author": {"id": 9, "username": "../a"}})
        ),
        raw(
            6,
            json!({"user": {"id": 9, "login": "a", "type": "Mannequin"}, "type": "DiffNote"})
        ),
        raw(7, json!({"original_author": ""})),
    ]);
    let ann = json!({"id": 5, "username": "ann"});
    for (kind, next) in [
        (Kind::Github, json!([])),
        (Kind::Gitea, json!([])),
        (Kind::Gitlab, ann),
    ] {
        let [comment] = scripted(kind, &[listed.clone(), next])
            .await
            .try_into()
            .unwrap();
        assert_eq!(comment.id, 7);
    }
}

#[tokio::test]
async fn a_review_that_requests_changes_has_its_text_and_then_its_remarks() {
    for rig in Rig::each() {
        let (repo, number, ann) = (&rig.repo, rig.topic(), rig.member("ann", "write"));
        let bob = rig.member("bob", "write");
        let long = "é".repeat(9000);
        (rig.server).request_changes_at(repo, number, &bob, &long, &[("file", 1, "Cut")]);
        (rig.server).request_changes(repo, number, &ann, "First");
        (rig.server).request_changes_at(repo, number, &ann, "Not so", &[("file", 1, "Here")]);
        let mut reviews = read(&rig, number).await;
        reviews.retain(|it| it.kind == CommentKind::ChangesRequested);
        let [long, first, second] = reviews.try_into().unwrap();
        assert_eq!(long.body.chars().count(), 8000);
        assert_eq!([first.body, second.body], ["First", "Not so\nfile:1: Here"]);
        assert!(second.author == account(&ann) && !second.is_edited && !second.is_own);
    }
}

#[tokio::test]
async fn other_reviews_are_left_out_and_an_edited_remark_marks_its_review() {
    let reviews = json!([
        raw(1, json!({"state": "REQUEST_CHANGES", "dismissed": true})),
        raw(2, json!({"state": "DISMISSED"})),
        raw(3, json!({"state": "PENDING"})),
        raw(4, json!({"state": "APPROVED"})),
        raw(
            5,
            json!({"state": "CHANGES_REQUESTED", "comments_count": 1})
        ),
    ]);
    let remark = json!({"pull_request_review_id": 5, "path": "f", "updated_at": LATER});
    let replies = [json!([]), reviews, json!([raw(9, remark)])];
    for kind in [Kind::Github, Kind::Gitea] {
        let [review] = scripted(kind, &replies).await.try_into().unwrap();
        assert!(review.id == 5 && review.is_edited);
    }
}

#[tokio::test]
async fn a_flood_does_not_hide_the_newest_comment_and_is_then_read_from_the_cache() {
    for rig in [Rig::github(), Rig::gitlab()] {
        let (repo, number, ann) = (&rig.repo, rig.topic(), rig.member("ann", "read"));
        rig.server.flood(repo, number, &ann, 1150);
        let id = rig.server.comment(repo, number, &ann, "Last");
        let comments = read(&rig, number).await;
        assert_eq!((comments.len(), &*comments[0].body), (1000, "151"));
        assert_eq!(comments[999].id, id);
        rig.requests();
        assert_eq!(read(&rig, number).await, comments);
        assert!(rig.requests().iter().all(|it| it.status == Some(304)));
    }
    let flood: Value = (1..=1150).map(|id| raw(id, json!({}))).collect();
    let comments = scripted(Kind::Gitea, &[flood, json!([])]).await;
    assert_eq!((comments.len(), comments[0].id), (1000, 151));
}

#[tokio::test]
async fn a_thread_too_long_to_read_to_its_end_is_refused() {
    let page: Value = (1..=100).map(|id| raw(id, json!({}))).collect();
    let pages = std::iter::repeat(ok(page));
    let script = Script::of(std::iter::once(ok(json!({"id": 1}))).chain(pages));
    let why = refusal(script.client(Kind::Github).comments(REPO, 1).await);
    assert!(why.contains("10000 or more"), "{why}");
}

#[tokio::test]
async fn asking_for_a_review_keeps_the_other_reviewers_and_asks_nobody_twice() {
    for rig in Rig::each() {
        let (forge, repo) = (&rig.forge, &rig.repo);
        let number = rig.open(&rig.proposal(repo, "fix")).await.number;
        let [ann, bob] = ["ann", "bob"].map(|stem| account(&rig.member(stem, "write")));
        for reviewer in [&ann, &bob, &ann] {
            forge.request_review(repo, number, reviewer).await.unwrap();
        }
        let stranger = account(&rig.server.add_user("eve"));
        refusal(forge.request_review(repo, number, &stranger).await);
        assert_eq!(rig.server.reviewers(repo, number), [ann.login, bob.login]);
    }
}
