//! `image build` with the minimal kernel. These need Debian's archive.

use crate::harness::{Host, Started, names_in, processes_naming, wait_for};
use crate::{IMAGE, TEMPLATE, lend};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Each `make` in this host's chroot. Other builds have the same command line.
fn makes_of(host: &Host) -> Vec<i32> {
    let chroot = fs::metadata(host.state.join("run/kernel.claim/root")).unwrap();
    let mut pids = processes_naming("/tmp/linux-source-6.12");
    pids.retain(|pid| {
        fs::metadata(format!("/proc/{pid}/root")).is_ok_and(|root| root.ino() == chroot.ino())
    });
    pids
}

#[test]
fn the_image_names_its_kernels_source_and_has_no_other_kernel() {
    let image = TEMPLATE.join("images").join(IMAGE);
    let packages = fs::read_to_string(image.join("packages")).unwrap();
    assert!(
        packages.starts_with("linux-source-6.12 6.12."),
        "{packages}"
    );
    assert!(!packages.contains("linux-image-"), "{packages}");
    // Without modules, it holds only a few directories and the console.
    assert!(image.join("initramfs").metadata().unwrap().len() < 1024);
}

#[test]
fn an_own_recipe_on_another_suite_gets_the_same_kernel_without_a_compile() {
    let host = Host::bare();
    lend(&host, "kernels");
    let recipe = "extends = 'minimal'\nkernel = 'minimal'";
    fs::write(host.path("own.toml"), recipe).unwrap();
    let build = host.run(&["image", "build", "own", "--recipe", "own.toml"]);
    let stderr = build.expect_status(0).stderr;
    assert!(
        stderr.contains("reusing the kernel") && !stderr.contains("compiling"),
        "if Debian has a newer source, delete {:?}: {stderr}",
        *TEMPLATE
    );
    let first = fs::read(TEMPLATE.join("images").join(IMAGE).join("kernel")).unwrap();
    assert!(first == fs::read(host.state.join("images/own/kernel")).unwrap());
}

#[test]
fn a_second_build_waits_for_a_compile_and_an_interrupt_leaves_nothing_of_either() {
    let host = Host::bare();
    let first = Started::new(host.command(&["image", "build", IMAGE]));
    first.await_progress("compiling the kernel");
    let second = Started::new(host.command(&["image", "build", "minimal+minimal-kernel"]));
    second.await_progress("waiting for the kernel of another build");
    let makes = wait_for("make", || {
        Some(makes_of(&host)).filter(|pids| !pids.is_empty())
    });
    for build in [second, first] {
        build.signal(Signal::INT);
        build.wait().expect_status(3);
    }
    assert!(
        !makes
            .iter()
            .any(|pid| fs::exists(format!("/proc/{pid}")).unwrap())
    );
    for directory in ["images", "kernels", "run"] {
        assert_eq!(names_in(&host.state.join(directory)), [""; 0]);
    }
}
