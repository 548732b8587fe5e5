//! Images that are built once, and shared by every test that names them.

use super::{HEALHOST, Host, shell, vmm};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

/// A host that has the image `name`, and VMs of the default size. Heal with `--image name`.
///
/// `name` is spelt as `image list` shows it, such as `default+postgresql`.
pub fn host_with(name: &str) -> Host {
    let host = Host::bare();
    let config = format!("[sandbox]\nvmm = '{}'\nbaselines = 1\n", vmm());
    fs::write(host.path("config.toml"), config).unwrap();
    link_image(&host, name);
    host
}

/// Gives a host one more image.
pub fn link_image(host: &Host, name: &str) {
    let shared = host.state.ancestors().nth(2).unwrap();
    let template = shared.join("real-template");
    build_if_stale(&template, name);
    let link = format!(
        "mkdir -p state/images; cp -al '{}/images/{name}' state/images",
        template.display()
    );
    shell(&host.path(""), &link);
}

/// An image is stale once the build script or a recipe that it is made from has changed.
fn build_if_stale(template: &Path, name: &str) {
    let rootfs = Path::new(env!("CARGO_MANIFEST_DIR")).join("rootfs");
    let read = |file: String| fs::read_to_string(rootfs.join(file)).unwrap_or_default();
    let mut recipe = read("build.sh".into()) + &read("bootstrap.sh".into());
    for part in name.split('+').chain(["minimal", "default"]) {
        recipe += &read(format!("{part}.toml"));
        recipe += &read(format!("addons/{part}.toml"));
    }
    fs::create_dir_all(template).unwrap();
    let turn = File::create(template.join(format!("{name}.lock"))).unwrap();
    turn.lock().unwrap();
    let stamp = template.join(format!("{name}.recipe"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        let mut build = Command::new(HEALHOST);
        build.arg("--state-dir").arg(template);
        let built = build.args(["image", "build", name]).output().unwrap();
        let complaint = String::from_utf8_lossy(&built.stderr);
        assert!(built.status.success(), "{complaint}");
        fs::write(stamp, recipe).unwrap();
    }
}
