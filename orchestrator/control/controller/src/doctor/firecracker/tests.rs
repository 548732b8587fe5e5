//! Archives made by the tests, installed over an older pair of programs.

use super::*;
use flate2::write::GzEncoder;
use healhost_scripted_model::{Reply, Server};
use proptest::prelude::*;
use std::fs;

const FIRECRACKER: &str = "release-v9.1.0-x86_64/firecracker-v9.1.0-x86_64";
const JAILER: &str = "release-v9.1.0-x86_64/jailer-v9.1.0-x86_64";

/// Each member holds its own name. One that starts with `@` is a link.
fn archive(names: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for name in names {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o6777);
        header.set_size(0);
        if let Some(name) = name.strip_prefix('@') {
            header.set_entry_type(tar::EntryType::Symlink);
            builder.append_link(&mut header, name, "other").unwrap();
        } else {
            header.set_size(name.len() as u64);
            builder
                .append_data(&mut header, name, name.as_bytes())
                .unwrap();
        }
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// A failure must leave the old pair, and a success the new one, with nothing beside it.
async fn attempt(origin: Origin<'_>, pin: Option<&str>) -> Result<Installed> {
    let directory = tempfile::tempdir().unwrap();
    let paths = PROGRAMS.map(|name| directory.path().join(name));
    paths
        .iter()
        .for_each(|path| fs::write(path, "old").unwrap());
    let mut running = File::open(&paths[0]).unwrap();
    let result = install(origin, pin, directory.path()).await;
    let expected = result
        .as_ref()
        .map_or(["old"; 2], |_| [FIRECRACKER, JAILER]);
    assert_eq!(
        paths
            .each_ref()
            .map(|path| fs::read_to_string(path).unwrap()),
        expected
    );
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    assert_eq!(io::read_to_string(&mut running).unwrap(), "old");
    assert!(result.is_err() || paths[1].metadata().unwrap().permissions().mode() == 0o100_755);
    result
}

async fn from_file(archive: &[u8], pin: Option<&str>) -> Result<Installed> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, archive).unwrap();
    attempt(Origin::File(file.path()), pin).await
}

#[tokio::test]
async fn only_a_pinned_archive_is_installed_and_only_its_two_programs() {
    let debug = format!("{JAILER}.debug");
    let archive = archive(&["@link", &debug, JAILER, "jailer", FIRECRACKER]);
    for pin in [None, Some(&*sha256(b"another"))] {
        let why = from_file(&archive, pin).await.unwrap_err().to_string();
        assert!(
            why.contains(&format!("not {}", pin.unwrap_or(SHA256))),
            "{why}"
        );
    }
    let installed = from_file(&archive, Some(&sha256(&archive))).await.unwrap();
    assert_eq!(
        (&*installed.version, installed.pinned_by),
        ("v9.1.0", "administrator")
    );
}

#[tokio::test]
async fn a_pinned_archive_that_is_no_release_changes_nothing() {
    let (link, other) = (format!("@{JAILER}"), JAILER.replace("v9", "v8"));
    for archive in [
        archive(&[FIRECRACKER]),
        archive(&[FIRECRACKER, &link]),
        archive(&[FIRECRACKER, &other]),
        archive(&[FIRECRACKER, JAILER, JAILER]),
        b"<html>".to_vec(),
    ] {
        let refused = from_file(&archive, Some(&sha256(&archive))).await;
        assert!(refused.unwrap_err().to_string().contains("cannot unpack"));
    }
}

#[tokio::test]
async fn neither_program_is_replaced_unless_both_can_be() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("jailer")).unwrap();
    assert!(replace(directory.path(), &[vec![1], vec![2]]).is_err());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[tokio::test]
async fn a_download_follows_redirects_and_is_refused_unless_whole() {
    let archive = archive(&[FIRECRACKER, JAILER]);
    let (pin, length) = (sha256(&archive), archive.len());
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
    let whole = [head.as_bytes(), &archive].concat();
    let server = Server::start(move |request| match &*request.path {
        "/release" => Reply::status(302, "").header("location", "/asset?signature=hush"),
        "/asset?signature=hush" => Reply::raw(whole.clone()),
        "/cut" => Reply::raw(&whole[..whole.len() - 1]),
        "/loop" => Reply::status(307, "").header("location", "/loop"),
        _ => Reply::status(404, ""),
    });
    let url = |path| server.url() + path;
    attempt(Origin::Url(&url("/release")), Some(&pin))
        .await
        .unwrap();
    for (path, words) in [
        ("/cut", "was cut"),
        ("/loop", "without end"),
        ("/gone?hush", "404"),
    ] {
        let why = attempt(Origin::Url(&url(path)), Some(&pin))
            .await
            .unwrap_err()
            .to_string();
        assert!(why.contains(words) && !why.contains("hush"), "{why}");
    }
    let long = download::fetch(&url("/release"), length - 1).await;
    assert!(long.unwrap_err().to_string().contains("longer than"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_the_names_of_a_release_are_taken(path in "(release-|jailer-|v1|-x86_64|/|\\.debug|\\.\\.){0,9}") {
        let program = |version| format!("release-{version}-x86_64/jailer-{version}-x86_64");
        prop_assert!(identify(&path).is_none_or(|(_, version)| path == program(version)));
        prop_assert_eq!(identify(&format!("{JAILER}{path}")).is_some(), path.is_empty());
    }
}
