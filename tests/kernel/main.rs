//! The minimal kernel: how it is built, and what runs on it.
//!
//! The first run compiles it, so `cargo test` leaves these to `make test-kernel`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod building;
mod guest;
#[path = "../harness/mod.rs"]
pub mod harness;

use harness::{HEALHOST, Host, shell};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const IMAGE: &str = "default+minimal-kernel";

/// A state directory with [`IMAGE`], which is built again when what it is made from changes.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let recipe = [
        include_str!("../../rootfs/default.toml"),
        include_str!("../../rootfs/bootstrap.sh"),
        include_str!("../../rootfs/build.sh"),
        include_str!("../../kernel-config/build.sh"),
        include_str!("../../kernel-config/minimal.config"),
    ];
    let shared = Host::bare().state.ancestors().nth(2).unwrap().to_owned();
    let (state, recipe) = (shared.join("kernel-template"), recipe.concat());
    let stamp = state.join("recipe");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        // The harness would not wait for as long as a compile takes.
        let mut build = Command::new(HEALHOST);
        build.arg("--state-dir").arg(&state);
        let built = build.args(["image", "build", IMAGE]).status().unwrap();
        assert!(built.success());
        fs::write(stamp, recipe).unwrap();
    }
    state
});

/// Gives `host` one of the template's directories.
fn lend(host: &Host, directory: &str) {
    let from = TEMPLATE.join(directory);
    let link = format!("mkdir -p state; cp -al '{}' state", from.display());
    shell(&host.path(""), &link);
}
