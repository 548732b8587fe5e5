//! The rule on credentials. Each is put together here, so that no scanner finds one in this file.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::properties::seeded;
use crate::repo::Repo;

fn run(alphabet: &str, length: usize) -> String {
    alphabet.chars().cycle().take(length).collect()
}

fn mixed(length: usize) -> String {
    run("Zq7Kd2", length)
}

fn token() -> String {
    format!("ghp_{}", mixed(36))
}

fn key(last_line: &str, between: &str) -> String {
    let edge = |word| format!("-----{word} RSA PRIVATE KEY-----");
    [edge("BEGIN"), mixed(64), run(last_line, 64), edge("END")].join(between)
}

fn credentials() -> Vec<String> {
    let hex = run("3f2a9c1d7", 40);
    vec![
        token(),
        format!("ghs_4711_eyJ{0}.{0}.{0}-_", mixed(30)),
        format!("github_pat_{}_{}", mixed(22), mixed(59)),
        format!("AKIA{}", run("ZQ7KD2", 16)),
        format!("aws_secret_access_key = {}", mixed(40)),
        format!("https://bot:{hex}@forge.test/a/b.git"),
        format!("https://{hex}@forge.test/a/b.git"),
        format!("https://forge.test/api/v1/user?page=1&token={hex}"),
        format!("sk-ant-api03-{}", mixed(95)),
        format!("sk-proj-{}", mixed(120)),
        format!("npm_{}", mixed(36)),
        format!("xoxb-1234567890-{}", mixed(24)),
        format!("glpat-{}", mixed(20)),
        key("Ab1", "\n"),
        key("Ab1", "\\n"),
    ]
}

#[test]
fn an_added_credential_is_refused_in_text_binary_and_utf16() {
    let repo = Repo::new(&[("a.py", "x = 1\n")]);
    for credential in credentials() {
        let text = format!("x = \"{credential}\"\n");
        let binary = [b"\xff\0\x01", credential.as_bytes(), b"\xfe"].concat();
        let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [text.into_bytes(), binary, wide] {
            let message = repo.message(repo.write("a.py", content));
            assert!(message.starts_with("path \"a.py\" adds what"), "{message}");
            assert!(message.contains("(rule secret)"), "{message}");
            assert!(!message.contains("Zq7") && !message.contains("3f2a"));
        }
    }
}

#[test]
fn ordinary_source_and_placeholders_are_no_credentials() {
    let (repo, hex) = (Repo::new(&[]), run("3f2a9c1d7", 40));
    let header = format!("-----{} PRIVATE KEY-----", "BEGIN");
    for source in [
        "password = \"hunter2hunter2\"\ntoken = next_token()".to_owned(),
        "postgres://user:password@localhost/db".to_owned(),
        "sk-learn-is-a-long-name-for-a-css-class npm_package_version".to_owned(),
        format!("git+https://forge.test/a/b@{hex} https://forge.test/a/commit/{hex}"),
        format!("ghp_{}", "x".repeat(36)),
        format!("AKIA{}EXAMPLE", run("ZQ7", 9)),
        format!("if line == \"{header}\":\n    parse(line)"),
        format!("{header}\n{}", "x".repeat(64)),
        format!("{header}{}{}", "\npass".repeat(80), mixed(64)),
        key("Ab1", "\n").replace("RSA PRIVATE", "PUBLIC"),
    ] {
        let verdict = repo.verdict([repo.write("a.py", &source)]);
        assert_eq!(verdict, "accepted", "{source}");
    }
}

#[test]
fn a_credential_of_the_base_may_stay_move_or_be_laid_out_anew_but_not_change() {
    let old = format!("{}\n{}\n", token(), key("Ab1", "\n"));
    let repo = Repo::new(&[("a.py", &old)]);
    let edit = |new: String| repo.verdict([repo.write("a.py", new)]);
    assert_eq!(edit(format!("x = 1\n{old}")), "accepted");
    assert_eq!(edit(key("Ab1", "\\n")), "accepted");
    assert_eq!(edit(key("Cd2", "\n")), "secret");
    assert_eq!(edit(old.replace("ghp_Z", "ghp_Y")), "secret");
    let moved = [repo.change("a.py", None), repo.write("b.py", &old)];
    assert_eq!(repo.verdict(moved), "accepted");
}

#[test]
fn a_credential_in_a_new_path_is_refused_and_no_rule_shows_it() {
    let (repo, token) = (Repo::new(&[]), token());
    for (path, rule) in [("a.py", "secret"), ("Makefile", "sensitive")] {
        let message = repo.message(repo.write(format!("{token}/{path}"), "x"));
        assert!(message.contains(&format!("\"[redacted]/{path}\"")));
        assert!(message.contains(&format!("(rule {rule})")), "{message}");
    }
    let repo = Repo::new(&[(&format!("{token}/a.py"), "x")]);
    repo.assert_writes(&format!("{token}/a.py {token}/b.py"), "accepted");
}

#[test]
fn an_opt_in_lifts_the_shapes_for_its_path_but_never_the_hosts_own_secrets() {
    let repo = Repo::new(&[]).under("opt_in.sensitive = ['/keys/']");
    assert_eq!(repo.verdict([repo.write("a.pem", token())]), "secret");
    let accepted = repo.judge(vec![repo.write("keys/a.pem", token())]).unwrap();
    assert_eq!(accepted.check_secrets(&[mixed(12) + "other"]), Ok(()));
    assert_eq!(
        accepted.check_secrets(&[token()]).unwrap_err().to_string(),
        "path \"keys/a.pem\" adds one of this host's own secrets (rule secret)"
    );
}

#[test]
fn a_hosts_secret_counts_only_where_it_is_added_and_long_enough() {
    let repo = Repo::new(&[("a.py", "key = 'not-needed'\n")]);
    let known = ["not-needed", "ollama", ""].map(String::from);
    let check = |path: &str, content: &str| {
        let accepted = repo.judge(vec![repo.write(path, content)]).unwrap();
        accepted.check_secrets(&known).map_err(|r| r.to_string())
    };
    assert_eq!(check("a.py", "ollama\nkey = 'not-needed'\n"), Ok(()));
    assert!(check("a.py", "not-needed not-needed").is_err());
    assert!(!check("not-needed.py", "").unwrap_err().contains("needed"));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_hosts_secret_is_found_anywhere_in_wrapped_base64_or_hex(
        secret in "[!-~]{8,40}",
        before in vec(any::<u8>(), 0..9),
        after in vec(any::<u8>(), 0..9),
        width in 1..80usize,
    ) {
        let (repo, data) = (Repo::new(&[]), [&before, secret.as_bytes(), &after].concat());
        for text in [STANDARD.encode(&data), URL_SAFE.encode(&data), hex::encode(&data)] {
            let lines: Vec<_> = text.as_bytes().chunks(width).collect();
            let accepted = repo.judge(vec![repo.write("a", lines.join(&b'\n'))]).unwrap();
            prop_assert!(accepted.check_secrets(std::slice::from_ref(&secret)).is_err());
        }
    }
}
