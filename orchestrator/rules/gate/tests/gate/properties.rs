//! Claims about all inputs, tried on a fixed sample.

use std::path::{Component, Path};

use healhost_gate::{Mode, PathClass, Policy, Scripts, check_path};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::repo::{DEFAULT, Repo, entry, policy};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0x6761_7465),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Up to `most` of the `¦`-separated pieces, in any order.
pub fn made_of(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(Vec::from_iter(pieces.split('¦'))), 0..=most).prop_map(|pieces| pieces.concat())
}

fn paths() -> impl Strategy<Value = String> {
    let pieces = "a¦b¦é¦/¦/¦src/¦tests/¦.¦..¦.git¦.GIT¦\\¦\n¦Makefile¦conftest.py¦.github/¦a.py";
    made_of(pieces, 4)
}

fn modes() -> impl Strategy<Value = Mode> {
    prop_oneof![6 => Just(Mode::File), 1 => Just(Mode::Symlink), 1 => Just(Mode::Submodule)]
}

const SHELL: &str = " ¦ ¦\n¦\t¦'¦\"¦`¦\\¦$¦$(¦${¦(¦)¦}¦;¦|¦&¦<¦<<¦>¦=¦:¦%¦#¦*¦-¦-c¦-m¦é¦1¦a¦..¦\
    ./x.sh¦sh ¦. ¦cd ¦make ¦python ¦for a in ¦done¦include ";

const CODE: &str = " ¦  ¦\n¦\n¦\r¦'¦\"¦\"\"\"¦`¦\\¦/¦/*¦*/¦//¦#¦#[¦@¦r¦{¦}¦(¦)¦é¦\u{feff}¦\u{a0}¦\
    a¦def test_a¦return¦if ";

const TOML: &str = "allow = [¦limits.max_files = ¦[opt_in]\n¦[paths]\n¦measure = [¦]\n¦'a/**'¦\
    '{'¦'!'¦''¦,¦0¦7¦-1¦\n¦\"\\n/\"¦é¦\u{1b}";

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_safe_path_stays_inside_the_work_tree(path in paths()) {
        if check_path(path.as_bytes()).is_ok() {
            let names: Vec<_> = Path::new(&path).components().collect();
            prop_assert_eq!(names.len(), path.split('/').count());
            for name in names {
                prop_assert!(matches!(name, Component::Normal(n) if !n.eq_ignore_ascii_case(".git")));
            }
        }
    }

    #[test]
    fn letter_case_never_changes_a_paths_class(path in paths()) {
        let class = |path: String| DEFAULT.classify(path.as_bytes(), &Scripts::default());
        prop_assert_eq!(class(path.to_uppercase()), class(path));
    }

    #[test]
    fn any_bytes_as_a_path_get_a_verdict_of_one_line(path in vec(any::<u8>(), 0..24)) {
        let repo = Repo::new(&[]);
        let message = repo.message(repo.change(path, Some(entry(Mode::Symlink, "a"))));
        prop_assert!(!message.contains(char::is_control));
    }

    #[test]
    fn an_accepted_patch_breaks_no_rule_in_any_order(
        writes in vec((paths(), proptest::option::of(modes())), 0..4),
    ) {
        let repo = Repo::new(&[("a", "old\n"), ("tests/a", "old\n"), ("Makefile", "")]);
        let change = |(path, mode): &(String, Option<Mode>)| {
            repo.change(path, mode.map(|mode| entry(mode, "new\n")))
        };
        let verdict = repo.judge(writes.iter().map(change).collect());
        prop_assert_eq!(&verdict, &repo.judge(writes.iter().rev().map(change).collect()));
        for change in verdict.iter().flat_map(|accepted| accepted.changes()) {
            prop_assert!(check_path(&change.path).is_ok() && change.old != change.new);
            prop_assert!(change.new.iter().all(|new| new.mode == Mode::File));
            let class = DEFAULT.classify(&change.path, &Scripts::default());
            let keeps_a_test = class == PathClass::Test && change.new.is_some();
            prop_assert!(class == PathClass::Source || keeps_a_test);
        }
    }

    #[test]
    fn a_fixture_needs_no_review_exactly_when_it_gains_lines(
        old in made_of("a\n¦b\n¦\n", 5),
        new in made_of("a\n¦b\n¦\n", 12),
    ) {
        let mut rest = new.lines();
        let gains = old != new && old.lines().all(|line| rest.any(|other| other == line));
        let repo = Repo::new(&[("tests/data", &old)]);
        prop_assert_eq!(repo.verdict([repo.write("tests/data", new)]) == "accepted", gains);
    }

    #[test]
    fn inserted_code_never_counts_as_a_changed_line(
        pieces in vec((made_of(CODE, 6), any::<bool>()), 1..8),
        path in select(&["t/a.py", "t/a.rs", "t/a.js", "t/a.sh", "t/a.c"][..]),
    ) {
        let file = |all: bool| {
            let pieces = pieces.iter().filter(|(_, is_old)| all || *is_old);
            pieces.map(|(code, _)| format!("{code}\n")).collect::<String>()
        };
        let repo = Repo::new(&[(path, &file(false))]);
        prop_assert_ne!(repo.verdict([repo.write(path, file(true))]), "test-changed");
    }

    #[test]
    fn no_text_hides_the_script_that_holds_it(text in made_of(SHELL, 30)) {
        let repo = Repo::new(&[("x.sh", &text), ("Makefile", &format!("a:\n\t{text}"))]);
        let scripts = Scripts::executed_by(&[&text, "./x.sh", "make"], &repo);
        prop_assert!(scripts.contains(b"x.sh") && scripts.contains(b"Makefile"));
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_text_is_a_policy_or_an_error_of_one_line(source in made_of(TOML, 5)) {
        match Policy::parse(&source) {
            Ok(policy) => prop_assert!(policy.max_files() > 0 && policy.source() == source),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn only_an_opt_in_lifts_a_protection(
        lists in vec(vec(select(&["**", "*.py", "Makefile", "/a/"][..]), 0..3), 4),
    ) {
        let keys = ["allow", "paths.sensitive", "paths.measure", "paths.tests"];
        let lines = keys.iter().zip(&lists).map(|(key, list)| format!("{key} = {list:?}\n"));
        let policy = policy(&lines.collect::<String>());
        for path in ["Makefile", "a/pytest.ini"] {
            let class = policy.classify(path.as_bytes(), &Scripts::default());
            prop_assert!(matches!(class, PathClass::Sensitive | PathClass::Measure));
        }
    }
}
