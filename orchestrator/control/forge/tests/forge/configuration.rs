//! The `[forge]` table and its keys.

use crate::script::{REPO, Script, TOKEN};
use healhost_forge::{Access, Forge, ForgeConfig, Kind};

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
        let why = Forge::new(&config, None, false).err().unwrap().to_string();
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
