//! The `[forge]` table and its keys.

use crate::script::{REPO, Script, TOKEN};
use healhost_forge::{Access, ForgeConfig, Kind};

fn complaint(text: &str) -> String {
    let config = toml::from_str::<ForgeConfig>(&text.replace("; ", "\n"));
    let outcome = config
        .map_err(|error| error.to_string())
        .and_then(|config| config.validate());
    outcome.err().unwrap_or_default()
}

#[test]
fn a_configuration_that_cannot_work_or_would_leak_is_refused() {
    for good in [
        "token_file = 't'",
        "app_id = 1; app_key_file = 'k'; url = 'https://git.invalid/'",
        "token_file = 't'; kind = 'gitea'; url = 'http://localhost:3000/git'",
        "token_file = 't'; url = 'http://git.invalid'; allow_http = true",
    ] {
        assert_eq!(complaint(good), "");
    }
    for (bad, expected) in [
        ("", "set either"),
        ("app_id = 1", "set either"),
        (
            "token_file = 't'; app_id = 1; app_key_file = 'k'",
            "set either",
        ),
        ("token = 't'", "unknown field"),
        ("token_file = 't'; timeout = 0", "timeout"),
        ("token_file = 't'; kind = 'gitea'", "its address"),
        (
            "token_file = 't'; url = 'http://git.invalid'",
            "in the clear",
        ),
        (
            "token_file = 't'; url = 'http://github.com'; allow_http = true",
            "https://github.com",
        ),
        (
            "token_file = 't'; url = 'https://git.invalid/api/v3'",
            "web address",
        ),
        (
            "token_file = 't'; url = 'https://a:s3cret@git.invalid'",
            "no password",
        ),
        (
            "app_id = 1; app_key_file = 'k'; kind = 'gitea'; url = 'https://git.invalid'",
            "no Apps",
        ),
    ] {
        let why = complaint(bad);
        assert!(
            why.contains(expected) && !why.contains("s3cret"),
            "{bad}: {why}"
        );
    }
}

#[test]
fn a_key_that_is_unusable_is_not_quoted() {
    let script = Script::of([]);
    let token = script.config(Kind::Github);
    std::fs::write(token.token_file.as_ref().unwrap(), "s3cret\nmore").unwrap();
    let app = ForgeConfig {
        token_file: None,
        app_id: Some(1),
        app_key_file: token.token_file.clone(),
        ..token.clone()
    };
    let pasted = ForgeConfig {
        token_file: Some("s3cret".into()),
        ..token.clone()
    };
    for config in [token, app, pasted] {
        let why = healhost_forge::open(&config, None, false)
            .err()
            .unwrap()
            .to_string();
        assert!(why.contains("_file") && !why.contains("s3cret"), "{why}");
    }
}

#[tokio::test]
async fn a_source_has_the_token_only_among_its_secrets() {
    let script = Script::of([]);
    let forge = script.client(Kind::Gitea);
    let source = forge.source(REPO, Access::Write).await.unwrap();
    assert_eq!(source.name(), format!("{}/{REPO}.git", script.url));
    assert!(source.secrets().contains(&TOKEN.to_owned()));
    assert!(
        source
            .secrets()
            .iter()
            .all(|secret| forge.secrets().contains(secret))
    );
}

#[test]
fn only_a_forge_that_records_deployments_may_be_asked_for_them() {
    let script = Script::of([]);
    assert_eq!(script.config(Kind::Github).require_deployments(), Ok(()));
    let refusal = script.config(Kind::Gitea).require_deployments();
    assert!(refusal.unwrap_err().contains("use `deploy_tags`"));
}

#[tokio::test]
async fn an_apps_public_key_is_refused_before_any_request() {
    let mut config = Script::of([]).config(Kind::Github);
    let key = tempfile::NamedTempFile::new().unwrap();
    let pem = "-----BEGIN RSA PUBLIC KEY-----\nMAYCAQMCAQM=\n-----END RSA PUBLIC KEY-----";
    std::fs::write(&key, pem).unwrap();
    config.token_file = None;
    config.app_id = Some(1);
    config.app_key_file = Some(key.path().to_owned());
    let refusal = healhost_forge::open(&config, None, false).err().unwrap();
    assert!(refusal.to_string().contains("no RSA private key"));
}
