//! Archives made by the tests, unpacked beside a canary that must never change.

mod escapes;
mod exports;
mod formats;
mod layers;

use super::*;
use healhost_base::sha256;
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use tar::EntryType;
use tempfile::TempDir;

/// A member's type and name, then its content or its link's target.
type Item = (EntryType, String, Vec<u8>);

fn item(kind: EntryType, name: &str, content: impl AsRef<[u8]>) -> Item {
    (kind, name.to_owned(), content.as_ref().to_vec())
}

fn file(name: &str, content: impl AsRef<[u8]>) -> Item {
    item(EntryType::Regular, name, content)
}

fn directory(name: &str) -> Item {
    item(EntryType::Directory, name, "")
}

fn symlink(name: &str, target: &str) -> Item {
    item(EntryType::Symlink, name, target)
}

fn hard_link(name: &str, target: &str) -> Item {
    item(EntryType::Link, name, target)
}

/// Names go in PAX records, which the tar crate writes without judging them.
fn tar(items: &[Item]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, content) in items {
        let (target, content) = match kind.is_symlink() || kind.is_hard_link() {
            true => (Some(("linkpath", &content[..])), &[][..]),
            false => (None, &content[..]),
        };
        let records = [("path", name.as_bytes())].into_iter().chain(target);
        builder.append_pax_extensions(records).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o4751);
        header.set_uid(1000);
        header.set_gid(1000);
        header.set_mtime(86400);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn programs() -> Vec<u8> {
    tar(&["bin/bash", "bin/git", "bin/comm"].map(|name| file(name, "")))
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

fn configuration(architecture: &str, env: &[&str], layers: &[Vec<u8>]) -> String {
    let diff_ids: Vec<_> = layers.iter().map(|layer| digest(layer)).collect();
    let config = json!({"Env": env});
    let rootfs = json!({"diff_ids": diff_ids});
    json!({"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs})
        .to_string()
}

/// The members that `docker save` wrote before version 25.
fn saved(env: &[&str], layers: &[Vec<u8>]) -> Vec<Item> {
    let config = configuration("amd64", env, layers);
    let config_name = format!("{}.json", sha256(config.as_bytes()));
    let names: Vec<_> = (0..layers.len())
        .map(|n| format!("{n}/layer.tar"))
        .collect();
    let listing: Value = json!([{"Config": config_name, "Layers": names}]);
    let mut members = vec![
        file("manifest.json", listing.to_string()),
        file(&config_name, config),
    ];
    members.extend(
        names
            .iter()
            .zip(layers)
            .map(|(name, layer)| file(name, layer)),
    );
    members
}

struct Bench {
    directory: TempDir,
}

impl Bench {
    fn new() -> Self {
        let bench = Self {
            directory: tempfile::tempdir().unwrap(),
        };
        fs::create_dir(bench.canary()).unwrap();
        fs::write(bench.canary() + "/passwd", "canary").unwrap();
        bench
    }

    /// A directory that is `../../canary` from the root.
    fn canary(&self) -> String {
        format!("{}/canary", self.directory.path().display())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join("scratch/root").join(name)
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    fn layers(&self, layers: &[&[Item]]) -> io::Result<Unpacked> {
        let mut tars = vec![programs()];
        tars.extend(layers.iter().map(|items| tar(items)));
        self.unpack(&tar(&saved(&[], &tars)))
    }

    /// Has a budget of 8 MiB.
    fn unpack(&self, archive: &[u8]) -> io::Result<Unpacked> {
        let [path, scratch] = ["archive", "scratch"].map(|name| self.directory.path().join(name));
        fs::write(&path, archive).unwrap();
        root::remove(&scratch).unwrap();
        fs::create_dir(&scratch).unwrap();
        let before = self.outside();
        let wanted = Arc::new(());
        let unpacked = unpack(&path, &scratch, &Budget::new(8, Arc::downgrade(&wanted)));
        assert_eq!(self.outside(), before, "the canary changed");
        unpacked
    }

    fn outside(&self) -> [String; 2] {
        [self.canary(), self.canary() + "/passwd"].map(|path| {
            let file = fs::symlink_metadata(&path).unwrap();
            let state = (
                file.ino(),
                file.mode(),
                file.uid(),
                file.nlink(),
                file.ctime_nsec(),
            );
            let names = fs::read_dir(&path).map(Iterator::count).ok();
            format!("{state:?} {names:?} {:?}", fs::read(&path).ok())
        })
    }
}

#[track_caller]
fn assert_refused(result: io::Result<Unpacked>, words: &str) {
    let why = result.err().expect("it was not refused").to_string();
    assert!(why.contains(words), "{why}");
}
