//! Image add-ons: pinned, and with nothing of the host in them.

use crate::harness::{Host, Started, names_in, shell};
use healhost_scripted_model::{Reply, Server};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

pub const IMAGE: &str = "default+claude-code+codex+mini-swe-agent+opencode";
/// A registry credential in the environment of the shared image's build.
const PLANTED: &str = "planted-registry-credential";

/// A state directory with the one image that has every add-on. It is built again when `rootfs/`
/// changes.
pub static WITH_ADDONS: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut host = Host::bare();
    host.state = host.path("..").canonicalize().unwrap().join("addons");
    let hash = "cat rootfs/*.* rootfs/addons/*.* | sha256sum";
    let recipe = shell(env!("CARGO_MANIFEST_DIR").as_ref(), hash);
    let stamp = host.state.join("recipe");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        let mut build = host.command(&["image", "build", IMAGE]);
        build.envs(["npm_config_otp", "PIP_PASSWORD"].map(|name| (name, PLANTED)));
        let output = build.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        fs::write(stamp, recipe).unwrap();
    }
    host.state.clone()
});

fn in_the_image(script: &str) -> String {
    shell(&WITH_ADDONS.join("images").join(IMAGE), script)
}

#[test]
fn the_manual_gives_the_versions_that_the_image_records() {
    let manual = include_str!("../../docs/reference/built-in-fixers.md");
    let recorded = in_the_image("grep -E '^(npm:|pypi:mini-swe-agent )' packages");
    assert_eq!(recorded.lines().count(), 4);
    for line in recorded.lines() {
        let version = line.split_once(' ').unwrap().1;
        let version = version.trim_end_matches("-linux-x64");
        assert!(manual.contains(&format!("| {version} |")), "{line}");
    }
}

#[test]
fn nothing_of_the_builds_environment_stays_in_the_image() {
    // The file system is not compressed, so any text in it can be found.
    let count = |text: &str| in_the_image(&format!("grep -acF '{text}' rootfs || true"));
    assert_ne!(count("sys.path.append(\"/opt/mini-swe-agent\")"), "0");
    assert_eq!(count(PLANTED), "0");
    assert_eq!(count(WITH_ADDONS.to_str().unwrap()), "0");
}

fn assert_build_fails(host: &Host, addon: &str, env: &[(&str, &str)], words: &str) {
    let mut build = host.command(&["image", "build", addon]);
    build.envs(env.iter().copied());
    let ended = Started::new(build).wait().expect_status(3);
    assert!(ended.stderr.contains(words), "{}", ended.stderr);
    assert_eq!(names_in(&host.state.join("images")), [""; 0]);
    host.assert_clean();
}

#[test]
fn a_package_that_differs_from_its_pin_is_refused() {
    let host = Host::bare();
    host.shadow("npm", "tar -czf tmp/other.tgz bin");
    assert_build_fails(&host, "codex", &[], "does not match the SHA-512");
}

#[test]
fn a_wheel_that_differs_from_its_pin_is_refused() {
    let host = Host::bare();
    let forge = r#"mkdir wheels; cd wheels
        sed -nE 's/^([^#=]+)==([^ ]+).*/\1 \2/p' "$LOCK" | while read -r name version; do
            stem=${name//-/_}-$version
            mkdir "$stem.dist-info"
            printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' $name $version >$stem.dist-info/METADATA
            echo 'Wheel-Version: 1.0' >$stem.dist-info/WHEEL
        done
        python3 -c 'import glob, shutil, os
for info in glob.glob("*.dist-info"):
    os.rename(shutil.make_archive(info, "zip", base_dir=info), info[:-10] + "-py3-none-any.whl")'"#;
    let lock = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/rootfs/addons/mini-swe-agent.lock"
    );
    shell(&host.path(""), &format!("LOCK='{lock}'; {forge}"));
    let wheels = host.path("wheels");
    let env = [
        ("PIP_NO_INDEX", "1"),
        ("PIP_FIND_LINKS", wheels.to_str().unwrap()),
    ];
    assert_build_fails(&host, "mini-swe-agent", &env, "DO NOT MATCH THE HASHES");
}

#[test]
fn the_hosts_npm_settings_choose_the_registry() {
    let registry = Server::start(|_| Reply::status(403, "{}"));
    let (host, url) = (Host::bare(), registry.url());
    let env = [("npm_config_registry", url.as_str())];
    assert_build_fails(&host, "opencode", &env, "npm cannot fetch opencode");
    assert_eq!(registry.requests()[0].path, "/opencode-linux-x64-baseline");
}
