//! Layers add up as they do in a container, and the sum is fit for a guest.

use super::*;

#[test]
#[ignore = "needs root"]
fn a_whiteout_hides_older_files_and_never_those_of_its_own_layer() {
    let bench = Bench::new();
    let lower = ["a/old", "a/sub/old", "b/old", "c", "kept"].map(|name| file(name, "1"));
    let upper = [
        "a/sub/new",
        "a/.wh..wh..opq",
        ".wh.b",
        "c",
        ".wh.c",
        "absent/.wh.x",
    ];
    bench
        .layers(&[&lower, &upper.map(|name| file(name, "2"))])
        .unwrap();
    for gone in ["a/old", "a/sub/old", "b", ".wh.b", "a/.wh..wh..opq"] {
        assert!(!bench.path(gone).exists(), "{gone}");
    }
    let left = ["a/sub/new", "c", "kept"].map(|name| bench.read(name).unwrap());
    assert_eq!(left, ["2", "2", "1"]);
}

#[test]
#[ignore = "needs root"]
fn an_opaque_directory_in_place_of_a_link_leaves_the_target_whole() {
    let bench = Bench::new();
    let lower = [file("usr/lib/x", "1"), symlink("lib", "usr/lib")];
    bench
        .layers(&[&lower, &[directory("lib"), file("lib/.wh..wh..opq", "")]])
        .unwrap();
    assert_eq!(
        (bench.read("usr/lib/x"), bench.read("lib/x")),
        (Some("1".into()), None)
    );
}

#[test]
#[ignore = "needs root"]
fn links_and_times_are_kept_and_a_replaced_file_leaves_its_twin_alone() {
    let bench = Bench::new();
    let lower = [
        directory("./"),
        file("./real/a", "1"),
        symlink("alias", "/real"),
    ];
    let twins = [hard_link("b", "alias/a"), hard_link("alias/c", "/real/a")];
    bench
        .layers(&[&lower, &twins, &[file("real/a", "2")]])
        .unwrap();
    let twin = bench.path("real/c").metadata().unwrap();
    assert_eq!((twin.nlink(), twin.mtime(), twin.uid()), (2, 86400, 1000));
    assert_eq!(
        ["b", "real/a"].map(|name| bench.read(name).unwrap()),
        ["1", "2"]
    );
}

#[test]
#[ignore = "needs root"]
fn an_image_without_the_programs_of_a_guest_is_refused() {
    let bench = Bench::new();
    let without = [file("bin/.wh.git", ""), file("bin/.wh.bash", "")];
    assert_refused(bench.layers(&[&without]), "needs bash and git on its PATH");
    let alpine = [file("bin/busybox", ""), symlink("bin/comm", "/bin/busybox")];
    assert_refused(bench.layers(&[&alpine]), "needs GNU coreutils");
}

#[test]
#[ignore = "needs root"]
fn the_environment_and_accounts_are_kept_and_the_toolchain_is_the_workers() {
    let bench = Bench::new();
    let layers = [
        programs(),
        tar(&["go/pkg/x", "srv/x", "etc/group"].map(|name| file(name, "node\n"))),
    ];
    let env = ["PATH=/bin", "GOPATH=/go", "A=b=c", "HOME=/root"];
    let env = bench.unpack(&tar(&saved(&env, &layers))).unwrap().env;
    let expected = json!({"PATH": "/home/heal/.local/bin:/bin", "GOPATH": "/go", "A": "b=c"});
    assert_eq!(json!(env), expected);
    assert_eq!(bench.read("etc/group").unwrap(), "heal:x:1000:\nnode\n");
    let owner = |name| bench.path(name).metadata().unwrap().uid();
    assert_eq!(
        ["go/pkg", "home/heal", "srv"].map(owner),
        [1000, 1000, owner("")]
    );
    assert_refused(bench.unpack(&tar(&saved(&["A"], &layers))), "no NAME=VALUE");
}
