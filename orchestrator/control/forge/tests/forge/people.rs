//! Accounts, signing in, and who may read or write.

use crate::rig::{Rig, account, outage, refusal, wait};
use crate::script::{REPO, Script, TOKEN, ok, reply, repository};
use healhost_forge::Access::{Read, Write};
use healhost_forge::{Access, Account, Kind};
use healhost_test_forges::{Fault, User};
use serde_json::json;

async fn access(rig: &Rig, user: &User) -> Option<Access> {
    rig.forge
        .permission(&rig.repo, &account(user))
        .await
        .unwrap()
}

#[tokio::test]
async fn access_is_what_the_forge_grants_at_the_time_of_asking() {
    for rig in Rig::each_key() {
        let ann = rig.server.add_user("ann");
        assert_eq!(access(&rig, &ann).await, None);
        for (level, expected) in [
            (Some("read"), Some(Read)),
            (Some("write"), Some(Write)),
            (None, None),
        ] {
            rig.server.grant(&rig.repo, &ann, level);
            assert_eq!(access(&rig, &ann).await, expected);
        }
        rig.server.make_public(&rig.repo);
        assert_eq!(access(&rig, &ann).await, Some(Read));
        refusal(rig.forge.permission("acme/none", &account(&ann)).await);
    }
}

#[tokio::test]
async fn a_login_that_is_now_anothers_or_nobodys_has_no_access() {
    for rig in Rig::each() {
        rig.server.make_public(&rig.repo);
        let (ann, bob) = (rig.member("ann", "write"), rig.member("bob", "write"));
        for login in [&ann.login, "nobody", "..", "a/../b"] {
            let earlier = Account {
                login: login.into(),
                ..account(&bob)
            };
            assert_eq!(rig.forge.permission(&rig.repo, &earlier).await, Ok(None));
        }
    }
}

#[tokio::test]
async fn a_key_that_may_not_ask_is_refused_with_advice() {
    let (github, gitea, gitlab) = (Rig::github(), Rig::gitea(), Rig::gitlab());
    (github.server.server()).fail("GET", "/permission", 1, Fault::Status(403));
    gitea.server.demote_on_gitea(&gitea.repo);
    (gitlab.server.server()).fail("GET", "/users", 1, Fault::Status(403));
    for (rig, advice) in [
        (github, "write access"),
        (gitea, "administrator"),
        (gitlab, "Reporter"),
    ] {
        let ann = account(&rig.member("ann", "write"));
        let why = refusal(rig.forge.permission(&rig.repo, &ann).await);
        assert!(why.contains(advice), "{why}");
    }
}

#[tokio::test]
async fn a_gitea_team_counts_by_its_access_to_the_code() {
    let rig = Rig::gitea();
    for (units, expected) in [
        (
            json!({"repo.code": "write", "repo.issues": "read"}),
            Some(Write),
        ),
        (
            json!({"repo.code": "read", "repo.issues": "write"}),
            Some(Read),
        ),
        (json!({"repo.issues": "write"}), None),
    ] {
        let ann = rig.server.add_user("ann");
        rig.server.add_team_on_gitea(&rig.repo, &ann, units, true);
        assert_eq!(access(&rig, &ann).await, expected);
    }
    assert_eq!(rig.forge.probe(&rig.repo, Write).await, Ok(vec![]));
}

#[tokio::test]
async fn a_gitea_team_that_hides_its_members_is_an_error_for_them_and_for_doctor() {
    let rig = Rig::gitea();
    let [ann, stranger] = ["ann", "eve"].map(|stem| rig.server.add_user(stem));
    let units = json!({"repo.code": "write"});
    rig.server.add_team_on_gitea(&rig.repo, &ann, units, false);
    let why = refusal(rig.forge.permission(&rig.repo, &account(&ann)).await);
    assert!(why.contains("each team"), "{why}");
    assert_eq!(access(&rig, &stranger).await, None);
    let missing = rig.forge.probe(&rig.repo, Write).await.unwrap();
    assert!(missing.len() == 1 && missing[0].advice.contains("each team"));
}

#[tokio::test]
async fn a_team_that_is_said_to_write_but_has_only_issues_has_no_access() {
    let team =
        json!({"id": 3, "name": "t", "permission": "write", "units_map": {"repo.issues": "write"}});
    let script = Script::of([
        ok(json!({"permission": "write", "user": {"id": 5, "login": "ann"}})),
        ok(json!([team])),
        reply(204, "", ""),
        ok(json!({})),
        ok(repository()),
        reply(404, "", ""),
    ]);
    let ann = Account {
        id: 5,
        login: "ann".into(),
        is_bot: false,
    };
    assert_eq!(
        script.client(Kind::Gitea).permission(REPO, &ann).await,
        Ok(None)
    );
    assert_eq!(script.requests().len(), 6);
}

#[tokio::test]
async fn on_gitlab_reading_the_code_depends_on_role_visibility_and_standing() {
    let rig = Rig::gitlab();
    let (lab, repo) = (rig.server.lab(), &rig.repo);
    for (visibility, code, role, more, expected) in [
        ("private", "enabled", 10, json!({}), None),
        ("private", "enabled", 40, json!({}), Some(Write)),
        ("private", "disabled", 40, json!({}), None),
        (
            "private",
            "enabled",
            30,
            json!({"membership_ends": "2020-01-01"}),
            None,
        ),
        (
            "private",
            "enabled",
            30,
            json!({"membership_ends": "2999-01-01"}),
            Some(Write),
        ),
        ("public", "enabled", 30, json!({"state": "blocked"}), None),
        ("public", "private", 0, json!({}), None),
        ("public", "private", 20, json!({}), Some(Read)),
        ("internal", "enabled", 0, json!({}), Some(Read)),
        (
            "internal",
            "enabled",
            10,
            json!({"is_external": true}),
            None,
        ),
    ] {
        let ann = rig.server.add_user("ann");
        lab.configure(
            repo,
            json!({"visibility": visibility, "repository_access_level": code}),
        );
        lab.set_user(&ann, json!({"role": role}));
        lab.set_user(&ann, more);
        assert_eq!(
            access(&rig, &ann).await,
            expected,
            "{visibility} {code} {role}"
        );
    }
}

#[tokio::test]
async fn an_account_is_found_by_its_login_and_a_pull_request_names_its_author() {
    for rig in Rig::each() {
        let (forge, repo, ann) = (&rig.forge, &rig.repo, rig.server.add_user("ann"));
        assert_eq!(
            forge.account(repo, &ann.login).await,
            Ok(Some(account(&ann)))
        );
        for login in ["nobody", "..", "a?b"] {
            assert_eq!(forge.account(repo, login).await, Ok(None));
        }
        let maintainer = forge.account(repo, "maintainer").await.unwrap().unwrap();
        assert_eq!(forge.permission(repo, &maintainer).await, Ok(Some(Write)));
        let pull = forge.pull(repo, rig.topic()).await.unwrap();
        assert_eq!(pull.author, Some(maintainer));
    }
}

#[tokio::test]
async fn a_token_names_its_owner_until_the_forge_refuses_it() {
    for rig in Rig::each() {
        let (forge, ann) = (&rig.forge, rig.server.add_user("ann"));
        assert_eq!(
            forge.signed_in_account(&ann.token).await,
            Ok(Some(account(&ann)))
        );
        assert!(rig.cached().is_empty() && !forge.secrets().contains(&ann.token));
        rig.server.block(&ann);
        for token in [&ann.token, "unknown", "", "a\r\nb: c"] {
            assert_eq!(forge.signed_in_account(token).await, Ok(None));
        }
    }
}

#[tokio::test]
async fn a_persons_token_shares_no_key_and_no_rate_limit_and_is_in_no_error() {
    let token = "words-of-a-persons-token";
    let said = json!({"message": format!("rate limit for {token}")});
    for kind in [Kind::Github, Kind::Gitea, Kind::Gitlab] {
        let script = Script::of([
            reply(403, "retry-after: 600\r\n", &said),
            reply(500, "", &said),
            ok(token),
            reply(429, "retry-after: 60\r\n", ""),
            ok(json!({"id": 5, "login": "ann", "username": "ann"})),
        ]);
        let forge = script.client(kind);
        for _ in 0..3 {
            assert!(!outage(forge.signed_in_account(token).await).contains(token));
        }
        assert!(wait(forge.repository(REPO).await) <= 60);
        assert_eq!(forge.signed_in_account(token).await.unwrap().unwrap().id, 5);
        let mut requests = script.requests();
        assert!(!requests.remove(3).contains(token));
        assert!(
            requests
                .iter()
                .all(|it| it.contains(token) && !it.contains(TOKEN))
        );
    }
}

#[tokio::test]
async fn a_commits_authors_are_its_author_and_a_committer_who_is_a_person() {
    for rig in Rig::each() {
        let [ann, bob, bot] = ["ann", "bob", "ci-bot"].map(|stem| rig.server.add_user(stem));
        let unknown = ann.email.replace("example", "other");
        for (author, committer, expected) in [
            (&ann.email, &bob.email, vec![account(&ann), account(&bob)]),
            (&ann.email, &ann.email, vec![account(&ann)]),
            (&unknown, &bot.email, vec![]),
        ] {
            let commit = rig.push_as(author, committer);
            assert_eq!(
                rig.forge.commit_authors(&rig.repo, &commit).await,
                Ok(expected)
            );
        }
    }
    let rig = Rig::gitlab();
    let ann = rig.server.add_user("ann");
    let private = format!("{}-{}@users.noreply.example.invalid", ann.id, ann.login);
    let commit = rig.push_as(&private, &private);
    assert_eq!(
        rig.forge.commit_authors(&rig.repo, &commit).await,
        Ok(vec![account(&ann)])
    );
}
