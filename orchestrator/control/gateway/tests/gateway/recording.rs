//! What a job that is being recorded gets, and what is kept of it.

use crate::registry::{Registry, ok};
use crate::rig::{Rig, expect, hello};
use healhost_gateway::{Recorder, Recordings};
use serde_json::{Value, json};
use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;
use tempfile::TempDir;

const SERVICES: &str = "http://healhost.invalid";
const EARLY: &str = "2023-01-01T00:00:00Z";
const LATE: &str = "2025-01-01T00:00:00.5Z";

struct Session {
    rig: Rig,
    recorder: Arc<Recorder>,
    store: Recordings,
    directory: TempDir,
    host: String,
}

impl Session {
    /// It is as of 2024.
    fn allowing(registry: &Registry) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Recordings::open(directory.path()).unwrap();
        let as_of = "2024-01-01T00:00:00Z".parse().ok();
        let recorder = Arc::new(Recorder::new(store.clone(), as_of));
        let host = registry.host.clone();
        let table = format!("allow_hosts = ['{host}', '*.wild.test']");
        let rig = Rig::with_recorder(&table, &[], Some(recorder.clone()));
        Self {
            rig,
            recorder,
            store,
            directory,
            host,
        }
    }

    fn body(&self, path: &str, headers: &str) -> String {
        let answer = (self.rig).send("GET", &format!("http://{}{path}", self.host), headers, "");
        expect(&answer, 200, "");
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    fn age_every_file(&self) {
        for directory in self.directory.path().read_dir().unwrap() {
            for file in directory.unwrap().path().read_dir().unwrap() {
                let file = File::open(file.unwrap().path()).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
        }
    }
}

fn serving(kind: &'static str, body: String) -> Registry {
    Registry::start(move |_, _| ok(&format!("content-type: {kind}\r\n"), &body))
}

#[test]
fn a_request_is_sent_once_and_whole_and_its_query_is_not_stored() {
    let registry = hello();
    let session = Session::allowing(&registry);
    for headers in ["range: bytes=0-1\r\nif-none-match: a\r\n", ""] {
        assert_eq!(session.body("/a?signature=hush", headers), "hello");
    }
    let heads = registry.heads();
    assert!(heads.len() == 1 && !heads[0].contains("range") && !heads[0].contains("if-none"));
    let recording = session.store.load(&session.recorder.finish().unwrap());
    let index = json!(recording.unwrap()).to_string();
    assert!(index.contains("/a\"") && !index.contains("hush"), "{index}");
}

#[test]
fn a_registrys_passing_fault_is_not_recorded() {
    let registry = Registry::start(|_, _| "HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n".into());
    let session = Session::allowing(&registry);
    for _ in 0..2 {
        expect(
            &session.rig.get(&format!("http://{}/a", session.host)),
            503,
            "",
        );
    }
    assert_eq!(registry.heads().len(), 2);
}

#[test]
fn later_python_releases_are_hidden_from_old_and_new_pips() {
    let file = |name, time| json!({"filename": name, "url": name, "upload-time": time, "requires-python": "<4"});
    let index = json!({"files": [file("a-1.whl", EARLY), file("a-2.whl", LATE)]});
    let registry = serving("application/vnd.pypi.simple.v1+json", index.to_string());
    let session = Session::allowing(&registry);
    let new = session.body(
        "/simple/a/",
        "accept: application/vnd.pypi.simple.v1+json\r\n",
    );
    assert!(new.contains("a-1.whl") && !new.contains("a-2.whl"), "{new}");
    assert_eq!(
        session.body("/simple/a/", "accept: text/html\r\n"),
        r#"<!DOCTYPE html><a href="a-1.whl" data-requires-python="&lt;4">a-1.whl</a>"#
    );
    assert!(registry.heads()[1].contains("pypi.simple.v1+json"));
}

#[test]
fn poetry_gets_the_page_of_a_release_from_a_mirror_that_has_only_the_index() {
    let registry = Registry::start(|head, _| {
        let file = |name| json!({"filename": name, "url": name, "hashes": {"sha256": "ab"}});
        let files = [
            "a_b-1.0-py3-none-any.whl",
            "a-b-1.0.tar.gz",
            "a-b-1.0.1.zip",
        ]
        .map(file);
        match head.split(' ').nth(1).unwrap() {
            "/m/simple/a-b/" => ok("", json!({"files": files}).to_string()),
            "/m/pypi/a-b/1.0.1/json" => ok("", "its own"),
            _ => "HTTP/1.1 404 Not Found\r\ncontent-length: 2\r\n\r\nno".into(),
        }
    });
    let session = Session::allowing(&registry);
    let page: Value = serde_json::from_str(&session.body("/m/pypi/a-b/1.0.0/json", "")).unwrap();
    let root = format!("http://{}/m", session.host);
    assert_eq!(page["urls"].as_array().unwrap().len(), 2);
    assert_eq!(
        page["urls"][1]["url"],
        format!("{root}/simple/a-b/a-b-1.0.tar.gz")
    );
    assert_eq!(page["urls"][0]["packagetype"], "bdist_wheel");
    assert_eq!(session.body("/m/pypi/a-b/1.0.1/json", ""), "its own");
    for release in ["a-b/2", "other/1.0"] {
        expect(
            &session.rig.get(&format!("{root}/pypi/{release}/json")),
            404,
            "",
        );
    }
}

#[test]
fn later_npm_releases_are_hidden_and_each_tag_moves_back() {
    let package = json!({
        "versions": {"1.9.0": {}, "1.10.0": {}, "2.0.0-rc.1": {}, "2.0.0": {}, "0.0.0-late": {}},
        "time": {"1.9.0": EARLY, "1.10.0": EARLY, "2.0.0-rc.1": EARLY, "2.0.0": LATE, "0.0.0-late": LATE},
        "dist-tags": {"latest": "2.0.0", "canary": "0.0.0-late"},
    });
    let session = Session::allowing(&serving("application/json", package.to_string()));
    let package = session.body("/a", "accept: application/vnd.npm.install-v1+json\r\n");
    let package: Value = serde_json::from_str(&package).unwrap();
    assert_eq!(package["versions"].as_object().unwrap().len(), 3);
    assert_eq!(package["dist-tags"], json!({"latest": "1.10.0"}));
}

#[test]
fn later_crates_are_hidden_and_other_files_are_left_alone() {
    let lines = [
        json!({"pubtime": EARLY}),
        json!({}),
        json!({"pubtime": LATE}),
    ];
    let index = lines.map(|line| format!("{line}\n"));
    let session = Session::allowing(&serving("text/plain", index.concat()));
    let cargo = "user-agent: cargo/1.83.0\r\n";
    assert_eq!(
        session.body("/index/se/rd/serde", cargo),
        index[..2].concat()
    );
    assert_eq!(
        session.body("/crates/serde/1.0.0/download", cargo),
        index.concat()
    );
}

#[test]
fn a_release_is_not_yanked_while_its_replacement_is_hidden() {
    let entry = |version, time, yanked| json!({"vers": version, "pubtime": time, "yanked": yanked});
    let index = format!(
        "{}\n{}\n",
        entry("0.1.0", EARLY, true),
        entry("0.1.1", LATE, false)
    );
    let session = Session::allowing(&serving("text/plain", index));
    let seen = session.body("/index/se/rd/serde", "user-agent: cargo/1.83.0\r\n");
    assert_eq!(seen, format!("{}\n", entry("0.1.0", EARLY, false)));
}

#[test]
fn later_gems_are_hidden_from_bundler_and_gem() {
    let kept = format!("---\n0.9 |checksum:a\n1.0 rack:>= 2&< 4|checksum:b,created_at:{EARLY}\n");
    let index = format!("{kept}2.0-java |checksum:c,ruby:>= 3,created_at:{LATE}\n");
    let session = Session::allowing(&serving("text/plain", index.clone()));
    for (path, client, expected) in [
        ("/info/a", "bundler/2.5.3 rubygems/3.5.3", &kept),
        ("/gems/info/a", "Ruby, RubyGems/3.5.3 x86_64-linux", &kept),
        ("/info/b", "curl/8", &index),
    ] {
        let agent = format!("user-agent: {client}\r\n");
        assert_eq!(session.body(path, &agent), *expected);
    }
}

#[test]
fn gos_latest_is_that_of_its_time_and_a_date_that_cannot_be_had_is_not_guessed() {
    let registry = Registry::start(|head, _| match head.split(' ').nth(1).unwrap() {
        path if path.ends_with("/list") => ok(
            "",
            "v1.10.0\nv1.2.0\nv1.9.0\nv1.11.0-rc.1\nv2.0.0+incompatible\n",
        ),
        path if path.starts_with("/busy") => {
            "HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n".into()
        }
        "/a/@v/v1.10.0.info" => ok("", json!({"Time": LATE}).to_string()),
        _ => ok("", json!({"Time": EARLY}).to_string()),
    });
    let session = Session::allowing(&registry);
    assert_eq!(
        session.body("/a/@v/list", ""),
        "v1.2.0\nv1.9.0\nv1.11.0-rc.1\nv2.0.0+incompatible\n"
    );
    assert!(!registry.heads().concat().contains("v1.2.0"));
    let busy = format!("http://{}/busy/@v/list", session.host);
    expect(&session.rig.get(&busy), 502, "answered 503");
}

#[test]
fn a_job_learns_which_hosts_are_allowed_and_gets_no_other_recordings_file() {
    let session = Session::allowing(&hello());
    let ask = |path: &str| session.rig.get(&format!("{SERVICES}{path}"));
    expect(&ask("/host/a.wild.test"), 200, "");
    expect(&ask("/host/other.test"), 404, "--allow-host other.test");
    expect(
        &ask("/image/a.wild.test%2Fpg"),
        404,
        "not in gateway.image_registries",
    );
    expect(&ask("/toolchain/python/3"), 404, "no source of toolchains");
    session.body("/a", "");
    let digest = healhost_base::sha256(b"hello");
    assert!(session.store.verified(&digest).is_ok());
    expect(&ask(&format!("/archive/{digest}")), 404, "no such service");
}

#[test]
fn a_recording_lasts_as_long_as_a_proof_that_names_it() {
    let session = Session::allowing(&hello());
    session.body("/a", "");
    let (store, digest) = (&session.store, session.recorder.finish().unwrap());
    store.sweep(&|_| false).unwrap();
    store.pin("heal", &digest).unwrap();
    for has_proof in [true, false] {
        session.age_every_file();
        store.sweep(&|heal| has_proof && heal == "heal").unwrap();
        assert_eq!(store.load(&digest).is_some(), has_proof);
    }
}

#[test]
fn a_damaged_file_is_never_sent_to_a_guest() {
    let session = Session::allowing(&hello());
    session.body("/a", "");
    let (store, digest) = (&session.store, session.recorder.finish().unwrap());
    let body = healhost_base::sha256(b"hello");
    std::fs::write(store.verified(&body).unwrap(), "jello").unwrap();
    assert!(store.verified(&body).is_err() && store.load(&digest).is_none());
}
