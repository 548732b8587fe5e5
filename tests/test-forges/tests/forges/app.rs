//! The GitHub App's JWTs and installation tokens.

use std::process::Command;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use healhost_test_forges::{Forge, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Project;

/// Signed with the key that `forge` configures, and valid between two offsets from now.
fn jwt(forge: &Forge, issued: i64, expires: i64) -> String {
    let directory = TempDir::new().unwrap();
    assert!(forge.config(directory.path()).contains("forge-app.pem"));
    let now = i64::try_from(UNIX_EPOCH.elapsed().unwrap().as_secs()).unwrap();
    let claims = json!({"iss": forge.app().0, "iat": now + issued, "exp": now + expires});
    let parts = [json!({"alg": "RS256"}), claims].map(|part| BASE64.encode(part.to_string()));
    std::fs::write(directory.path().join("signed"), parts.join(".")).unwrap();
    let signature = Command::new("openssl")
        .current_dir(directory.path())
        .args(["dgst", "-sha256", "-sign", "forge-app.pem", "signed"])
        .output();
    format!(
        "{}.{}",
        parts.join("."),
        BASE64.encode(signature.unwrap().stdout)
    )
}

fn status(project: &Project, token: &str, path: &str) -> u16 {
    project
        .ask_as(token, "GET", path, Value::Null)
        .unwrap()
        .status
}

fn mint(project: &Project, permissions: Value) -> Response {
    let jwt = jwt(&project.forge, -60, 540);
    let path = format!("/repos/{}/installation", project.repo);
    let installation = project
        .ask_as(&jwt, "GET", &path, Value::Null)
        .unwrap()
        .json();
    let path = format!("/app/installations/{}/access_tokens", installation["id"]);
    let name = project.repo.split_once('/').unwrap().1;
    let wanted = json!({"repositories": [name], "permissions": permissions});
    project.ask_as(&jwt, "POST", &path, wanted).unwrap()
}

fn token(project: &Project, permissions: Value) -> String {
    mint(project, permissions).json()["token"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_jwt_needs_the_apps_signature_and_a_short_life_that_has_begun() {
    let project = Project::on(Forge::github_with_app());
    let forge = &project.forge;
    assert_eq!(status(&project, &jwt(forge, -60, 540), "/app"), 200);
    for refused in [
        jwt(&Forge::github_with_app(), -60, 540),
        jwt(forge, 300, 540),
        jwt(forge, -60, -1),
        jwt(forge, -60, 900),
        forge.token().to_owned(),
    ] {
        assert_eq!(status(&project, &refused, "/app"), 401);
    }
}

#[test]
fn a_token_reaches_only_what_it_was_narrowed_to_and_until_it_expires() {
    let project = Project::on(Forge::github_with_app());
    let (forge, repo) = (&project.forge, &project.repo);
    let other = forge.create_repo(project.tree.path());
    assert_eq!(mint(&project, json!({"workflows": "write"})).status, 422);
    let reader = token(&project, json!({"contents": "read"}));
    assert!(reader.starts_with("ghs_4242_"));

    assert_eq!(
        status(&project, &reader, &format!("/repos/{repo}/branches/main")),
        200
    );
    assert_eq!(status(&project, &reader, "/rate_limit"), 200);
    assert_eq!(
        status(&project, &reader, &format!("/repos/{repo}/pulls")),
        403
    );
    assert_eq!(status(&project, &reader, &format!("/repos/{other}")), 404);
    assert_eq!(status(&project, &reader, "/user"), 403);
    assert_eq!(status(&project, forge.token(), "/user"), 200);
    assert!(project.transfers(&reader, "fetch", "main"));
    assert!(!project.transfers(&reader, "push", "HEAD:refs/heads/heal"));
    let writer = token(&project, json!({"contents": "write"}));
    assert!(project.transfers(&writer, "push", "HEAD:refs/heads/heal"));

    forge.github().expire_tokens();
    assert_eq!(status(&project, &reader, &format!("/repos/{repo}")), 401);
    assert!(!project.transfers(&reader, "fetch", "main"));
}

#[test]
fn only_an_app_makes_check_runs() {
    let project = Project::on(Forge::github_with_app());
    let (repo, head) = (&project.repo, project.main());
    let output = json!({"title": "Verified", "summary": "Red, then green"});
    let run =
        json!({"name": "healhost", "head_sha": head, "conclusion": "success", "output": output});
    assert_eq!(project.ask("POST", "/check-runs", run.clone()).status, 403);
    let token = token(&project, json!({"checks": "write"}));
    project
        .ask_as(&token, "POST", &format!("/repos/{repo}/check-runs"), run)
        .unwrap();

    let reports = project.forge.reports(repo, &head);
    let seen: Vec<_> = reports
        .iter()
        .map(|r| (r.is_check_run, &*r.state, &*r.text))
        .collect();
    assert_eq!(seen, [(true, "success", "Verified\nRed, then green")]);
}
