//! Exported images, as they were written and as someone might alter them.

use super::*;
use crate::export;
use crate::import::exported::MANIFEST;
use healhost_sandbox_host::image::ARTEFACTS;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each artefact holds its own name.
fn manifest() -> Value {
    let pin = |name: &str| json!({"sha256": sha256(name.as_bytes()), "bytes": name.len()});
    let artefacts: serde_json::Map<_, _> = ARTEFACTS
        .map(|one| (one.into(), pin(one)))
        .into_iter()
        .collect();
    json!({"format": 1, "name": "a", "built_at": 7, "env": {"A": "b"}, "artefacts": artefacts})
}

fn members(manifest: &Value) -> Vec<Item> {
    let first = file(MANIFEST, manifest.to_string());
    [&[first][..], &ARTEFACTS.map(|name| file(name, name))].concat()
}

fn read(archive: &[u8], room_mib: u64) -> io::Result<(Manifest, String)> {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("tar");
    let out = scratch.path().join("out");
    fs::write(&path, archive).unwrap();
    let wanted = Arc::new(());
    let budget = Budget::new(1, Arc::downgrade(&wanted));
    let read = exported::unpack(&path, &out, room_mib, &budget);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
    read.inspect(|(manifest, _)| manifest.verify(&out).unwrap())
}

#[track_caller]
fn assert_refused(items: &[Item], words: &str) {
    let why = read(&tar(items), 1).unwrap_err().to_string();
    assert!(why.contains(words), "{why}");
}

fn written() -> (Vec<u8>, String) {
    let scratch = tempfile::tempdir().unwrap();
    let files = ARTEFACTS.map(|name| {
        fs::write(scratch.path().join(name), name).unwrap();
        scratch.path().join(name)
    });
    let manifest = serde_json::from_value(manifest()).unwrap();
    let wanted = Arc::new(());
    let path = scratch.path().join("tar");
    let out = fs::File::create(&path).unwrap();
    let digest = export::write(&manifest, &files, &out, Arc::downgrade(&wanted)).unwrap();
    (fs::read(path).unwrap(), digest)
}

#[test]
fn an_export_reads_back_whole_and_is_the_same_each_time() {
    let (archive, digest) = written();
    assert_eq!((&digest, &archive), (&sha256(&archive), &written().0));
    let (found, seen) = read(&archive, 1).unwrap();
    assert_eq!(
        (json!(found), seen),
        (manifest(), format!("sha256:{digest}"))
    );
}

#[test]
fn a_member_that_is_not_just_as_the_manifest_says_is_refused() {
    for (last, words) in [
        (symlink("rootfs", "../tar"), "not a regular file"),
        (hard_link("rootfs", "kernel"), "not a regular file"),
        (directory("rootfs"), "not a regular file"),
        (file("../rootfs", "rootfs"), "no part of an image"),
        (file("/rootfs", "rootfs"), "no part of an image"),
        (file("kernel", "kernel"), "twice"),
        (file(MANIFEST, manifest().to_string()), "twice"),
        (file("rootfs", "rootfs and more"), "its size"),
        (file("rootfs", "ROOTFS"), "does not match"),
    ] {
        assert_refused(&[&members(&manifest())[..4], &[last]].concat(), words);
    }
    assert_refused(&members(&manifest())[..4], "ends before its rootfs");
}

#[test]
fn a_manifest_is_judged_before_anything_is_stored() {
    for (field, value, words) in [
        ("/format", json!(2), "a newer healhost"),
        ("/artefacts", json!({}), "its artefacts must be"),
        ("/artefacts/rootfs/bytes", json!(u64::MAX), "over 65536 MiB"),
        ("/artefacts/initramfs/bytes", json!(1 << 30), "over 256 MiB"),
        (
            "/artefacts/rootfs/bytes",
            json!(5 << 20),
            "needs 6 MiB, but only 1",
        ),
        ("/env", json!({"A=B": "c"}), "no environment variable"),
        ("/env/A", json!("x".repeat(256 << 10)), "over 256 KiB"),
    ] {
        let mut manifest = manifest();
        *manifest.pointer_mut(field).unwrap() = value;
        assert_refused(&members(&manifest)[..1], words);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    /// `read` checks that whatever is accepted matches its manifest.
    #[test]
    fn damage_is_refused_or_shows_in_the_digest(at: prop::sample::Index, flip in 0..=255u8) {
        let (mut archive, digest) = written();
        let at = at.index(archive.len());
        let last_content = archive.len() - 1536;
        match flip % 2 {
            0 => archive.truncate(at),
            _ => archive[at] ^= flip,
        }
        if let Ok((_, seen)) = read(&archive, 1) {
            prop_assert!(!seen.ends_with(&digest) && archive.len() > last_content);
        }
    }
}
