//! What goes into an archive, and which archives are refused.

use super::*;
use crate::maintenance::archive::{Writer, unpack};
use crate::signing::{Key, Keyring};
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::symlink;

type Members = BTreeMap<String, Vec<u8>>;

fn members(archive: &[u8]) -> Members {
    let mut archive = tar::Archive::new(archive);
    let read = |member: std::io::Result<tar::Entry<_>>| {
        let (mut member, mut content) = (member.unwrap(), Vec::new());
        member.read_to_end(&mut content).unwrap();
        (member.path().unwrap().display().to_string(), content)
    };
    let mut members: Members = archive.entries().unwrap().map(read).collect();
    members.retain(|name, _| name != "format" && name != "manifest.json");
    members
}

/// With a manifest that agrees.
fn pack(members: &Members) -> Vec<u8> {
    let mut archive = Vec::new();
    let mut writer = Writer::new(&mut archive).unwrap();
    for (name, content) in members {
        writer
            .add(name, content.len() as u64, &content[..])
            .unwrap();
    }
    writer.finish().unwrap();
    archive
}

#[track_caller]
fn assert_bad(archive: &[u8], words: &str) {
    let site = Site::empty();
    assert_refused(site.restore(archive, false), words);
    assert_eq!(fs::read_dir(site.directory.path()).unwrap().count(), 0);
}

#[test]
fn a_backup_has_the_records_and_keys_and_nothing_that_a_link_leads_to() {
    let site = Site::with(A);
    let retired = format!(
        "keys/retired/{}.pem",
        Key::load(&site.root).unwrap().public().id()
    );
    Key::rotate(&site.root).unwrap();
    fs::create_dir_all(site.root.join("mirrors/one")).unwrap();
    fs::write(site.root.join("mirrors/one/cache"), "").unwrap();
    fs::write(site.root.join("keys/strange"), "").unwrap();
    symlink(
        "../../mirrors/one/cache",
        site.root.join(outputs(A)).join("link.log"),
    )
    .unwrap();
    let [log, patch, proof] =
        [&format!("{A}-1-fix.log"), PATCH, PROOF].map(|name| format!("heals/{A}/{name}"));
    let keys = [
        "keys/has-signed",
        "keys/host.pem",
        "keys/host.pub.pem",
        &retired,
    ];
    assert_eq!(
        Vec::from_iter(members(&site.backup()).into_keys()),
        [&[&*log, &patch, &proof][..], &keys, &["ledger.db"]].concat()
    );
}

#[test]
fn a_ledger_that_could_not_be_restored_gives_no_backup() {
    let site = Site::with(A);
    fs::write(site.root.join(outputs(A)).join(PATCH), "other").unwrap();
    assert_refused(site.try_backup(), "fix.patch was altered");

    let site = Site::empty();
    site.heal_proving(A, 0, "another patch");
    assert_refused(site.try_backup(), "the patch has SHA-256");
}

#[test]
fn a_manifest_that_agrees_does_not_make_an_archive_good() {
    let good = members(&Site::with(A).backup());
    let stranger = members(&Site::with(B).backup());
    let patch = format!("heals/{A}/{PATCH}");
    for (name, content, words) in [
        (&*patch, Some(b"other".to_vec()), "was altered"),
        (&patch, None, "is lost"),
        (
            "keys/host.pem",
            Some(stranger["keys/host.pem"].clone()),
            "does not match",
        ),
        (
            "ledger.db",
            Some(stranger["ledger.db"].clone()),
            "not a trusted one",
        ),
        ("ledger.db", Some(vec![7; 4096]), "not a database"),
        ("ledger.db", None, "no ledger"),
        ("ledger.db-wal", Some(Vec::new()), "no place"),
        ("mirrors/a/config", Some(Vec::new()), "no place"),
    ] {
        let mut changed = good.clone();
        changed.remove(name);
        changed.extend(content.map(|content| (name.to_owned(), content)));
        assert_bad(&pack(&changed), words);
    }
}

#[test]
fn a_member_that_could_reach_outside_is_refused() {
    use tar::EntryType::{GNULongName, Link, Regular, Symlink};
    let start = &pack(&Members::new())[..1024];
    for (name, kind, words) in [
        ("../../../../outside", Regular, "no place"),
        ("heals/../../outside", Regular, "no place"),
        ("heals/a/..", Regular, "no place"),
        ("keys/host.pem", Symlink, "not a regular file"),
        ("ledger.db", Link, "not a regular file"),
        ("ledger.db", GNULongName, "not a regular file"),
    ] {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        assert_bad(&[start, header.as_bytes()].concat(), words);
    }
    let mut newer = start.to_vec();
    newer[512 + "healhost backup ".len()] = b'2';
    assert_bad(&newer, "format 2");
    assert_bad(b"", "not a healhost backup");
}

#[test]
fn a_signed_ledger_that_names_a_path_outside_is_refused() {
    let site = Site::empty();
    admit(&site.open(), "../mirrors");
    assert_refused(site.try_backup(), "no heal's file");

    let site = Site::with(A);
    let candidate = json!({"file": "../outside"}).to_string();
    site.open().ledger.note(A, "candidate", &candidate).unwrap();
    assert_refused(site.try_backup(), "no heal's file");
}

#[test]
fn a_key_or_head_from_elsewhere_tells_a_strangers_backup_from_the_hosts() {
    let (ours, theirs) = (Site::with(A), Site::with(A));
    let (keys, head) = (
        Keyring::of_host(&ours.root).ok(),
        ours.open().ledger.head().ok(),
    );
    for (trust, words) in [
        (Trust { keys, head: None }, "not a trusted one"),
        (Trust { keys: None, head }, "given head"),
    ] {
        let terms = Terms {
            trust,
            is_dry_run: true,
            ..Terms::default()
        };
        let nowhere = Site::empty();
        restore(&nowhere.root, &ours.backup()[..], &terms).unwrap();
        assert_refused(restore(&nowhere.root, &theirs.backup()[..], &terms), words);
        assert!(!nowhere.root.exists());
    }
}

#[test]
fn a_file_that_appears_during_a_backup_is_not_replaced() {
    let site = Site::with(A);
    let path = site.directory.path().join("backup.tar");
    let output = Output::create(&path, false, true).unwrap();
    fs::write(&path, "theirs").unwrap();
    assert_refused(back_up(&site.root, Target::File(output), ""), "exists");
    assert_eq!(fs::read(&path).unwrap(), b"theirs");
    assert_eq!(fs::read_dir(site.directory.path()).unwrap().count(), 2);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_archive_is_refused_or_unpacks_as_it_was(
        content in prop::collection::vec(any::<u8>(), 0..1500),
        (place, change, is_cut) in any::<(prop::sample::Index, u8, bool)>(),
    ) {
        let names = ["ledger.db", "heals/a/a-1-fix.log"];
        let mut archive = pack(&names.map(|name| (name.to_owned(), content.clone())).into());
        let place = place.index(archive.len());
        archive[place] ^= change;
        archive.truncate(if is_cut { place } else { usize::MAX });
        let root = tempfile::tempdir().unwrap();
        match unpack(&archive[..], root.path(), true) {
            Ok(_) => prop_assert!(names.iter().all(|name| fs::read(root.path().join(name)).unwrap() == content)),
            Err(why) => prop_assert!(matches!(why, healhost_base::Error::InvalidInput(_)), "{why}"),
        }
    }
}
