//! The host's credentials reach their prefix, and nothing else.

use crate::registry::{Registry, ok};
use crate::rig::{Rig, SECRET, expect, hello, rules};

fn credential(prefix: &str, more: &str) -> String {
    format!("[[credential]]\nprefix = '{prefix}'\nsecret_file = 'secret'\n{more}\n")
}

#[test]
fn a_credential_goes_only_under_its_prefix() {
    let registry = hello();
    let (secure, plain) = (
        format!("https://{}", registry.host),
        format!("http://{}", registry.host),
    );
    let table = [
        credential(&format!("{secure}/team/raw"), "header = 'X-Key'"),
        credential(&format!("{secure}/team/"), ""),
        credential(&format!("{secure}/@acme"), "username = 'me'"),
    ];
    let rig = Rig::allowing(&registry, &table.concat());
    let (bearer, raw) = (
        format!("authorization: Bearer {SECRET}"),
        format!("x-key: {SECRET}"),
    );
    for (origin, path, sent, header) in [
        (&secure, "/x/../team/a", "/team/a", &*bearer),
        (&secure, "/team/raw/a", "/team/raw/a", &raw),
        (
            &secure,
            "/@acme%2fa",
            "/@acme%2fa",
            "authorization: Basic bWU6cGxhbnRlZC1mb3ItdGhlLXJlZ2lzdHJ5",
        ),
        (&secure, "/teams", "/teams", ""),
        (&secure, "/team/%2e%2e/a", "/a", ""),
        (&secure, "/team/..%2fa", "/team/..%2fa", ""),
        (&plain, "/team/a", "/team/a", ""),
    ] {
        expect(&rig.get(&format!("{origin}{path}")), 200, "hello");
        let head = registry.heads().pop().unwrap();
        let lines: Vec<_> = head.lines().collect();
        assert_eq!(
            [lines[0], lines[2]],
            [&format!("GET {sent} HTTP/1.1"), header]
        );
    }
}

#[test]
fn promise_4_a_registry_that_repeats_a_credential_is_cut_off() {
    let registry = Registry::start(|head, _| match head.split(' ').nth(1).unwrap() {
        "/header" => ok(&format!("location: /{SECRET}\r\n"), ""),
        "/pieces" => {
            let pieces: String = SECRET.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
            format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{pieces}0\r\n\r\n").into()
        }
        _ => ok("", head),
    });
    let origin = format!("https://{}", registry.host);
    let rig = Rig::allowing(&registry, &credential(&origin, ""));
    for path in ["header", "pieces", SECRET] {
        let answer = rig.send(
            "GET",
            &format!("{origin}/{path}"),
            "accept-encoding: gzip\r\n",
            "",
        );
        assert!(
            !answer.contains("planted") && !answer.contains("\r\np\r\n"),
            "{answer}"
        );
    }
    assert!(!registry.heads().concat().contains("gzip"));
    let entries = format!("{:?}", rig.gateway.take_entries());
    assert_eq!(entries.matches("repeats the credential").count(), 3);
    assert!(!entries.contains(SECRET));
}

#[test]
fn a_setting_that_would_expose_a_secret_or_cannot_work_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let secure = "https://example.com/";
    for (table, words) in [
        (credential("http://example.com/", ""), "unencrypted"),
        (
            credential("https://me:hunter2@example.com/", ""),
            "no password",
        ),
        (
            credential("https://example.com/a/../b", ""),
            "plain ASCII path",
        ),
        (
            credential(secure, "username = 'a'\nheader = 'b'"),
            "not both",
        ),
        (
            credential(secure, "").replace("'secret'", "'absent'"),
            "absent",
        ),
        (
            "env.PIP_INDEX_URL = 'https://hunter2@example.com'".into(),
            "like a secret",
        ),
        ("env.NPM_TOKEN = 'hunter2hunter2'".into(), "like a secret"),
        (
            "env.https_proxy = 'http://example.com'".into(),
            "the gateway sets it",
        ),
        ("ca_file = 'secret'".into(), "holds no PEM certificate"),
        ("total_mib = 0".into(), "gateway.total_mib must be"),
    ] {
        let error = rules(directory.path(), &table, &[]).err().expect(&table);
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
    }
}
