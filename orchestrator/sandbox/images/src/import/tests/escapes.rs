//! No archive changes, reads or links a file outside its folder, or takes unbounded room.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
#[ignore = "needs root"]
fn a_path_that_climbs_is_refused_and_an_absolute_one_stays_inside() {
    let bench = Bench::new();
    let climbing = file("../../canary/passwd", "x");
    assert_refused(bench.layers(&[&[climbing]]), "cannot hold `..`");
    let absolute = bench.canary() + "/passwd";
    bench.layers(&[&[file(&absolute, "x")]]).unwrap();
    assert_eq!(bench.read(&absolute[1..]).unwrap(), "x");
}

#[test]
fn nothing_is_written_linked_or_deleted_through_a_link_to_outside() {
    let bench = Bench::new();
    for outside in [&bench.canary(), "../../canary"] {
        let passwd = format!("{outside}/passwd");
        let links = [symlink("out", outside), symlink("one", &passwd)];
        for attack in [
            vec![file("out/passwd", "x")],
            vec![file("out/new/file", "x")],
            vec![directory("out")],
            vec![file("one", "x")],
            vec![file("out/.wh.passwd", "")],
            vec![file("out/.wh..wh..opq", "")],
            vec![file(".wh.out", "")],
            vec![hard_link("copy", &passwd)],
            vec![hard_link("copy", "out/passwd")],
            vec![hard_link("copy", "one"), file("copy", "x")],
        ] {
            let _ = bench.layers(&[&links, &attack]);
            let _ = bench.layers(&[&[&links[..], &attack].concat()]);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_whiteout_cannot_name_its_directory_or_the_one_above() {
    for name in [".wh.", ".wh..", ".wh..."] {
        assert_refused(Bench::new().layers(&[&[file(name, "")]]), "names no file");
    }
}

#[test]
#[ignore = "needs root"]
fn what_a_guest_needs_is_added_inside_whatever_links_are_there() {
    let bench = Bench::new();
    let outside = bench.canary();
    let passwd = bench.canary() + "/passwd";
    let directories = [
        "etc",
        "tmp",
        "home",
        "opt",
        "root",
        "usr/local",
        "usr/local/x",
    ];
    let links = directories.map(|name| symlink(name, &outside));
    for link in links.into_iter().chain([symlink("etc/passwd", &passwd)]) {
        let layers = [programs(), tar(&[link])];
        let env = format!("CARGO_HOME={outside}");
        bench.unpack(&tar(&saved(&[&env], &layers))).unwrap();
        let accounts = bench.read("etc/passwd").unwrap();
        assert_eq!(accounts, "heal:x:1000:1000::/home/heal:/bin/bash\n");
    }
}

#[test]
#[ignore = "needs root"]
fn no_device_pipe_or_set_user_id_program_is_made() {
    let bench = Bench::new();
    for kind in [EntryType::Char, EntryType::Block, EntryType::Fifo] {
        bench.layers(&[&[item(kind, "node", "")]]).unwrap();
        assert!(bench.path("node").symlink_metadata().is_err());
    }
    assert_eq!(bench.path("bin/git").metadata().unwrap().mode(), 0o100_751);
}

#[test]
#[ignore = "needs root"]
fn size_depth_and_headers_are_bounded() {
    let bench = Bench::new();
    let large = file("large", vec![0; 5 << 20]);
    assert_refused(bench.layers(&[&[large]]), "more than 8 MiB");
    let many: Vec<_> = (0..20)
        .map(|n| file(&format!("{n}/").repeat(150), ""))
        .collect();
    assert_refused(bench.layers(&[&many]), "more than 8 MiB");
    let way = "d/".repeat(150);
    let deep = [
        directory(&way),
        symlink("far", &way),
        directory(&format!("far/{way}")),
    ];
    assert_refused(bench.layers(&[&deep]), "over 200 directories deep");
    let long = file(&"x".repeat(2 << 20), "");
    assert_refused(bench.layers(&[&[long]]), "over 1 MiB long");
    let index = file("index.json", vec![b' '; 5 << 20]);
    assert_refused(bench.unpack(&tar(&[index])), "over 4 MiB long");
    let member = file(&"x".repeat(5000), "");
    assert_refused(bench.unpack(&tar(&[member])), "so long a name");
    let env = format!("A={}", "x".repeat(70_000));
    assert_refused(bench.unpack(&tar(&saved(&[&env], &[]))), "over 64 KiB");
}

fn any_item() -> impl Strategy<Value = Item> {
    let name = r"((a|b|etc)/){0,2}(a|b|etc|passwd|\.wh\.a|\.wh\.passwd|\.wh\.\.wh\.\.opq)";
    let target = r"(a|b|\.\./\.\./canary)(/passwd)?";
    let kinds = [
        EntryType::Regular,
        EntryType::Directory,
        EntryType::Symlink,
        EntryType::Link,
    ];
    (prop::sample::select(kinds.to_vec()), name, target)
        .prop_map(|(kind, name, target)| item(kind, &name, target))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(4), ..Default::default() })]

    #[test]
    fn no_mix_of_links_and_whiteouts_reaches_outside(
        lower in prop::collection::vec(any_item(), 0..4),
        upper in prop::collection::vec(any_item(), 0..4),
    ) {
        let _ = Bench::new().layers(&[&lower, &upper]);
    }

    #[test]
    fn a_damaged_archive_causes_no_panic(place: prop::sample::Index, byte: u8, is_cut: bool) {
        let mut archive = tar(&saved(&[], &[programs()]));
        let place = place.index(archive.len());
        archive[place] = byte;
        archive.truncate(if is_cut { place } else { usize::MAX });
        let _ = Bench::new().unpack(&archive);
    }
}
