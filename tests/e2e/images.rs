//! Images: whole, or not there.

use crate::harness::{FIX, Host, Started, names_in, shell, wait_for};
use rustix::process::Signal;

#[test]
fn an_altered_artefact_is_refused() {
    let host = Host::new();
    // The file is shared with other tests, so a copy is altered.
    let alter = "cd images/default; cp kernel k; printf x | dd of=k bs=1 seek=9000 conv=notrunc; mv k kernel";
    shell(&host.state, alter);
    let ended = host
        .heal("true", &[])
        .expect("error")
        .because("kernel does not match");
    assert_eq!(ended.each("vms", "id"), [""; 0]);
}

#[test]
fn the_manifest_pins_each_artefact() {
    let host = Host::new();
    let listed = host.run(&["image", "list"]).expect_status(0);
    for name in ["kernel", "initramfs", "rootfs"] {
        let sum = shell(&host.state, &format!("sha256sum <images/default/{name}"));
        assert_eq!(listed.json[0]["artefacts"][name]["sha256"], sum[..64]);
    }
}

#[test]
fn an_interrupted_build_leaves_no_half_image() {
    for signal in [Signal::INT, Signal::KILL] {
        let host = Host::bare();
        let build = Started::new(host.command(&["image", "build"]));
        build.await_progress("extracting archives");
        build.signal(signal);
        build.wait();
        assert_eq!(host.run(&["image", "list"]).json, serde_json::json!([]));
        wait_for("the next start to clear up", || {
            host.run(&["image", "build", "unknown"])
                .expect_refusal("no image");
            names_in(&host.state.join("run")).is_empty().then_some(())
        });
        let mounts = std::fs::read_to_string("/proc/mounts").unwrap();
        assert!(!mounts.contains("/run/healhost/build"));
    }
}

/// An archive as `docker save` writes it: the default image's files, then a layer with a toolchain.
const SAVE: &str = r#"
fsck.erofs --extract=root state/images/default/rootfs
mkdir -p top/cargo top/etc top/usr/bin
echo 'node:x:1000:1000::/home/node:/bin/sh' >top/etc/passwd
touch top/usr/bin/.wh.make
tar -cf 1.tar -C root --exclude='*python*' --exclude='*perl*' --exclude=gconv .
tar -cf 2.tar -C top .
printf '{"os": "linux", "architecture": "amd64", "config": {"Env": ["CARGO_HOME=/cargo"]},
  "rootfs": {"diff_ids": ["sha256:%.64s", "sha256:%.64s"]}}' \
  "$(sha256sum 1.tar)" "$(sha256sum 2.tar)" >config.json
gzip 2.tar
echo '[{"Config": "config.json", "Layers": ["1.tar", "2.tar.gz"]}]' >manifest.json
tar -cf saved.tar manifest.json config.json 1.tar 2.tar.gz
"#;

#[test]
fn an_imported_archive_boots_with_its_environment_and_a_bad_one_changes_nothing() {
    let host = Host::new();
    shell(&host.path(""), SAVE);
    let import = |archive| host.run(&["image", "import", "ci-1.2", archive]);
    import("saved.tar").expect_status(0);
    import("2.tar.gz").expect_status(2);
    let check = r#"touch "$CARGO_HOME/registry" ~/x /tmp/x
        [ "$(id -un)" = heal ]
        [ ! -e /usr/bin/make ]
        bash check.sh"#;
    host.heal(check, &["--image", "ci-1.2", "--fixer-cmd", FIX])
        .expect("healed");

    shell(&host.state, "rm images/ci-1.2/packages");
    host.heal("true", &["--image", "ci-1.2"])
        .expect("error")
        .because("make it again from its recipe file or archive");
}

#[test]
fn an_exported_image_keeps_its_digest_on_a_host_that_has_no_other() {
    let (here, there) = (Host::new(), Host::bare());
    let file = there.path("default.tar");
    let export = ["image", "export", "default", file.to_str().unwrap()];
    there.run(&export).expect_refusal("is not built");
    let exported = here.run(&export).expect_status(0);
    here.run(&export).expect_refusal("it exists");

    there.shadow("unshare", "echo nothing may be built; exit 1");
    let pin = exported.field("sha256");
    let imported = there.run(&["image", "import", "default", "default.tar", "--sha256", pin]);
    assert_eq!(
        imported.expect_status(0).json,
        here.run(&["image", "list"]).json[0]
    );
    let modes = "cd images/default; stat -c '%n %u %a %s' *; cat manifest.json";
    assert_eq!(shell(&there.state, modes), shell(&here.state, modes));
    there.assert_clean();
}

/// An exported image whose artefacts are one word each, and copies of it.
const EXPORT: &str = r#"
for name in initramfs kernel packages rootfs; do
  printf word >$name
  pins=${pins:+$pins,}$(printf '"%s": {"bytes": 4, "sha256": "%.64s"}' $name "$(sha256sum $name)")
done
echo "{\"format\": 1, \"name\": \"../a\", \"built_at\": 0, \"env\": {}, \"artefacts\": {$pins}}" >healhost-image.json
pack() { tar -cf $1 healhost-image.json initramfs kernel packages rootfs; }
pack good.tar; gzip -k good.tar; head -c 3000 good.tar >cut.tar; head -c 100 good.tar >stub.tar
tar -cf container.tar kernel
printf ward >rootfs; pack altered.tar
sha256sum good.tar | cut -c-64
"#;

#[test]
fn an_export_takes_a_built_in_name_and_a_failed_import_leaves_the_old_image() {
    let host = Host::bare();
    host.shadow("unshare", "echo nothing may be built; exit 1");
    let (pin, wrong) = (shell(&host.path(""), EXPORT), "0".repeat(64));
    let import = |name, file, pin| host.run(&["image", "import", name, file, "--sha256", pin]);
    let imported = import("codex", "good.tar.gz", &pin).expect_status(0);
    assert_eq!(imported.field("name"), "default+codex");

    let look = "ls -i images/*; cat images/*/*";
    let before = shell(&host.state, look);
    import("codex", "good.tar", &wrong).expect_refusal("its SHA-256 is");
    import("codex", "altered.tar", &pin).expect_refusal("does not match");
    import("codex", "cut.tar", &pin).expect_refusal("cannot import");
    import("ci", "stub.tar", &pin).expect_refusal("no whole tar file");
    import("../ci", "good.tar", &pin).expect_refusal("cannot call an image");
    import("codex", "container.tar", &pin).expect_refusal("a built-in recipe has that name");
    import("ci", "container.tar", &pin).expect_refusal("its SHA-256 is");
    assert_eq!(shell(&host.state, look), before);
    host.assert_clean();
}
