//! Which commits and patches a layer is right for.

use crate::inputs::inputs;
use crate::properties::seeded;
use healhost_gate::Mode;
use healhost_gate::layer::Kind::{self, Added, Edited, Link, Removed};
use healhost_gate::layer::{Difference, Footprint, Install, Reads, Repeat, Setup, differences};
use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::sample::select;
use std::collections::{BTreeMap, BTreeSet};

/// Words that end in a slash are directories.
fn reads(paths: &str) -> Reads {
    let mut reads = Reads::default();
    for path in paths.split_whitespace() {
        match path.strip_suffix('/') {
            Some(directory) => reads.directories.insert(directory.to_owned()),
            None => reads.files.insert(path.to_owned()),
        };
    }
    reads
}

fn offline(paths: &str) -> Footprint {
    Footprint::new(Some(reads(paths)), false, None)
}

fn pip(install: Install, paths: &str) -> Footprint {
    Footprint::new(Some(reads(paths)), true, Some(install))
}

fn one(path: &str, kind: Kind) -> [Difference; 1] {
    let path = path.to_owned();
    [Difference { path, kind }]
}

fn with_setup<T>(commands: &[(&str, Footprint)], ask: impl FnOnce(Setup) -> T) -> T {
    let (scripts, footprints): (Vec<_>, Vec<_>) = commands.iter().cloned().unzip();
    let (inputs, footprints) = (&inputs(&scripts, &[]), &footprints);
    ask(Setup { inputs, footprints })
}

#[test]
fn a_layer_serves_a_commit_that_differs_in_nothing_that_setup_read_listed_or_named() {
    let commands = [("generate extra", offline("schema models/"))];
    with_setup(&commands, |setup| {
        for (path, kind, serves) in [
            ("schema", Edited, false),
            ("schema", Removed, false),
            ("models/new", Added, false),
            ("extra/deep/new", Added, false),
            ("any", Link, false),
            ("models/unread", Edited, true),
            ("models/deep/new", Added, true),
            ("README.md", Added, true),
        ] {
            assert_eq!(setup.serves(&one(path, kind)), serves, "{path} {kind:?}");
        }
    });
}

#[test]
fn a_layer_serves_its_own_commit_alone_if_setup_asked_git_or_was_not_traced() {
    let used_git = Reads {
        used_git: true,
        ..Reads::default()
    };
    for reads in [None, Some(used_git)] {
        let commands = [("x", Footprint::new(reads, false, None))];
        assert!(!with_setup(&commands, |setup| setup.serves(&[])));
    }
}

#[test]
fn only_a_layer_with_downloads_expires() {
    for (downloaded, age, has_expired) in [
        (true, 3600, false),
        (true, 3601, true),
        (true, -5, true),
        (false, 1 << 30, false),
    ] {
        let commands = [("x", Footprint::new(None, downloaded, None))];
        assert_eq!(with_setup(&commands, |it| it.has_expired(age)), has_expired);
    }
}

#[test]
fn a_copy_by_pip_depends_on_its_requirements_and_not_on_the_source() {
    let footprint = pip(Install::Copy, "/ app/ app/a.py ci/base.txt");
    with_setup(&[("pip install ./app", footprint)], |setup| {
        for change in [one("app/a.py", Edited), one("app/b.py", Added)] {
            assert!(setup.serves(&change) && setup.to_repeat(&change).is_empty());
        }
        assert!(!setup.serves(&one("ci/base.txt", Edited)));
    });
}

#[test]
fn an_editable_install_is_repeated_only_for_what_it_built_from() {
    let footprint = pip(
        Install::Editable,
        "a/ a/__init__.py a/fast.c hatch_build.py",
    );
    with_setup(&[("pip install -e .", footprint)], |setup| {
        for (path, kind, repeats) in [
            ("a/__init__.py", Edited, 0),
            ("a/data.json", Added, 0),
            ("a/fast.c", Edited, 1),
            ("hatch_build.py", Edited, 1),
        ] {
            assert_eq!(setup.to_repeat(&one(path, kind)).len(), repeats, "{path}");
        }
    });
}

#[test]
fn the_commands_after_an_outdated_one_are_repeated_too() {
    let commands = [
        ("fetch", offline("list")),
        ("generate", offline("schema")),
        ("pip install .", pip(Install::Copy, "")),
        ("compile", offline("")),
    ];
    let repeated = with_setup(&commands, |it| it.to_repeat(&one("schema", Edited)));
    assert_eq!(repeated, [1, 3]);
}

#[test]
fn a_changed_manifest_is_stale_and_repeats_nothing() {
    with_setup(&[("npm ci", offline("package.json"))], |setup| {
        let patch = one("package.json", Edited);
        assert!(setup.to_repeat(&patch).is_empty());
        let stale = setup.stale_path(&patch, &BTreeMap::new());
        assert_eq!(stale, Some("package.json"));
    });
}

#[test]
fn a_change_is_stale_unless_the_repeated_command_makes_up_for_it() {
    let all = "schema a.rs tools.txt";
    let footprint = Footprint::new(Some(reads(all)), true, None);
    let passed = |paths| Repeat::Passed(Some(reads(paths)));
    with_setup(&[("get -r tools.txt; make", footprint)], |setup| {
        for (path, kind, repeat, is_stale) in [
            ("schema", Edited, passed(all), false),
            ("schema", Edited, Repeat::Failed, true),
            ("schema", Edited, passed(""), true),
            ("schema", Removed, passed(all), true),
            ("a.rs", Removed, passed(all), false),
            ("tools.txt", Edited, passed(all), true),
            ("unread", Edited, Repeat::Failed, false),
        ] {
            let (patch, repeats) = (one(path, kind), BTreeMap::from([(0, repeat)]));
            let stale = setup.stale_path(&patch, &repeats);
            assert_eq!(stale.is_some(), is_stale, "{path} {kind:?} {repeats:?}");
        }
    });
}

#[test]
fn a_later_command_that_cannot_be_repeated_matters_only_if_it_used_the_checkout() {
    let repeats = [Repeat::Passed(Some(reads("schema"))), Repeat::Failed];
    let repeats = repeats.into_iter().enumerate().collect();
    for used_untracked in [false, true] {
        let later = Reads {
            used_untracked,
            ..Reads::default()
        };
        let later = Footprint::new(Some(later), false, None);
        let commands = [("generate", offline("schema")), ("initdb", later)];
        let patch = one("schema", Edited);
        let stale = with_setup(&commands, |it| it.stale_path(&patch, &repeats));
        assert_eq!(stale.is_some(), used_untracked);
    }
}

type Files = BTreeMap<&'static str, u8>;

fn trees() -> impl Strategy<Value = Files> {
    let paths = vec!["f", "a-g", "a/f", "a/g", "a/b/f", "a/b/c/f", "ab/f"];
    btree_map(select(paths), 0..2u8, 0..6)
}

/// The names in a directory.
fn listing<'a>(tree: &'a Files, directory: &str) -> BTreeSet<&'a str> {
    let inside = |path: &&'a str| path.strip_prefix(directory.trim_start_matches('/'));
    let names = tree.keys().filter_map(inside);
    names.filter_map(|rest| rest.split('/').next()).collect()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_layer_serves_a_commit_exactly_if_setup_would_see_the_same_there(
        old in trees(),
        new in trees(),
        file in select(vec!["f", "a/f", "a/b/c/f"]),
        directory in select(vec!["/", "a/", "a/b/", "ab/"]),
    ) {
        let mode = |tree: &Files, path| tree.get(path).map(|_| Mode::File);
        let all: BTreeSet<_> = old.keys().chain(new.keys()).copied().collect();
        let changed = all.into_iter().filter(|path| old.get(path) != new.get(path));
        let changes = changed.map(|path| (path.as_bytes(), mode(&old, path), mode(&new, path)));
        let paths: Vec<_> = old.keys().map(|path| path.as_bytes().to_vec()).collect();
        let found = differences(&paths, changes);

        let is_same = old.get(file) == new.get(file)
            && listing(&old, directory) == listing(&new, directory);
        let commands = [("x", offline(&format!("{file} {directory}")))];
        let answers = with_setup(&commands, |it| (it.serves(&found), it.to_repeat(&found).is_empty()));
        prop_assert_eq!(answers, (is_same, is_same));
    }
}
