//! `[git.mirrors]`.

use crate::clients::setup;
use crate::rig::{Rig, expect, hello, rules};

const ADVERTISE: &str = "info/refs?service=git-upload-pack";

#[test]
fn a_directory_serves_its_repositories_and_nothing_else_of_their_host() {
    let outside = tempfile::tempdir().unwrap();
    let root = outside.path().display();
    let rig = Rig::new(
        &format!("[git]\nmirrors.'https://forge.test/' = '{root}/mirror'"),
        &[],
    );
    let script = format!(
        "git init -q a; git -C a -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m one
         for path in mirror/Acme/Hooks.git private.git; do git clone -q --bare a {root}/$path; done
         for version in 0 2; do
             git -c protocol.version=$version clone -q https://forge.test/acme/hooks $version
             git -C $version log --format=%s
         done"
    );
    assert_eq!(setup(&rig, &script), "one\none\n");
    let get = |path: &str| rig.get(&format!("https://forge.test/{path}"));
    expect(
        &get(&format!("acme/gone/{ADVERTISE}")),
        403,
        "has no acme/gone",
    );
    for path in ["acme/hooks/HEAD", &format!("..%2fprivate/{ADVERTISE}")] {
        expect(&get(path), 403, "--allow-host forge.test");
    }
}

#[test]
fn a_server_is_asked_only_for_fetches_below_its_url() {
    let server = hello();
    let mirror = format!("http://{}/mirror/", server.host);
    let rig = Rig::new(
        &format!("[git]\nmirrors.'https://forge.test/acme' = '{mirror}'"),
        &[],
    );
    let get = |path: &str| rig.get(&format!("https://forge.test/{path}"));
    expect(&get(&format!("acme/a.git/{ADVERTISE}")), 200, "hello");
    for name in ["acme-other/a", "acme/%2e%2e%2fprivate", "acme/..;/private"] {
        expect(&get(&format!("{name}/{ADVERTISE}")), 403, "--allow-host");
    }
    expect(&rig.get(&format!("{mirror}a.git/{ADVERTISE}")), 403, "");
    let heads = server.heads();
    assert!(heads.len() == 1 && heads[0].starts_with(&format!("GET /mirror/a.git/{ADVERTISE} ")));
}

#[test]
fn a_bad_entry_is_refused_without_its_password() {
    let directory = tempfile::tempdir().unwrap();
    for (mirror, why) in [
        ("mirrors", "an absolute path"),
        ("https://me:hush@a.test/", "a user"),
    ] {
        let table = format!("[git]\nmirrors.'https://forge.test/' = '{mirror}'");
        let error = rules(directory.path(), &table, &[]).err().unwrap();
        assert!(error.contains(why) && !error.contains("hush"), "{error}");
    }
}
