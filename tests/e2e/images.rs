//! Images: whole, or not there.

use crate::harness::{Host, Started, names_in, shell, wait_for};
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
