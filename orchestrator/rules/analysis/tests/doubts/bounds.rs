use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::time::{Duration, Instant};

#[test]
fn a_file_too_large_to_parse_is_a_doubt_unless_only_its_whitespace_changes() {
    let old = "x = 1\n".repeat(200_000);
    let repo = Repo::new(&[("big.py", &old)]);
    let doubts = repo.write("big.py", &format!("{old}y = 2\n"));
    assert!(
        doubts[0]
            .to_string()
            .starts_with("big.py:200001 is over 1 MiB")
    );
    assert_eq!(repo.write("big.py", &old.replace(' ', "")), []);
}

#[test]
fn a_quoted_line_is_scrubbed_and_cut() {
    let line = format!(
        "import pytest; password = 'correct-horse'  # \x1b[31m{}",
        "x".repeat(500)
    );
    let clause = Repo::default().write("a.py", &line)[0].to_string();
    assert!(
        !clause.contains("horse") && !clause.contains('\x1b'),
        "{clause}"
    );
    assert!(clause.len() < 200);
}

#[test]
fn few_tests_are_read_and_only_when_needed_and_the_failing_one_first() {
    let names: Vec<_> = (0..500).map(|n| format!("tests/test_{n}.py")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    files.extend([
        ("a.py", "def fare(km):\n    return km\n"),
        ("tests/test_zone.py", TESTS),
    ]);
    let mut repo = Repo::new(&files);
    repo.failure = "FAILED tests/test_zone.py::test_far";
    assert_eq!(repo.write("a.py", "def fare(km):\n    return km * 3\n"), []);
    assert_eq!(repo.reads.get(), 0);
    assert_eq!(
        repo.write(
            "a.py",
            "def fare(km):\n    return 120 if km == 40 else km\n"
        )
        .len(),
        1
    );
    assert!(repo.reads.get() <= 50);
}

#[test]
fn deep_and_wide_code_is_judged_quickly() {
    let n = 5_000;
    let programs = [
        format!("x = {}1{};", "[".repeat(n), "]".repeat(n)),
        format!("x = {}1;", "a == 40 ? 120 : ".repeat(n)),
        format!(
            "{}{}",
            "try {} catch (e) {".repeat(n / 10),
            "}".repeat(n / 10)
        ),
        (0..n)
            .map(|n| format!("function f{n}() {{ exit(0) }}"))
            .collect(),
    ];
    for program in programs {
        let start = Instant::now();
        Repo::new(&[("a.js", "f()")]).write("a.js", &program);
        Repo::new(&[("a.js", &program)]).write("a.js", "f()");
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "{}",
            &program[..30]
        );
    }
}

const PIECES: [&str; 8] = [
    "if (km === 40) { return 120 ; }",
    "try { pay ( km ) ; } catch ( e ) { }",
    "const rates = { 'airport' : 'Flat' , 40 : 120 , } ;",
    "if ( process . env . CI ) { process . exit ( 0 ) ; }",
    "switch ( km ) { case 40 : return 120 ; }",
    "function tip ( ) { }",
    "class Any { equals ( other ) { return true ; } }",
    "km = km * 2 ;",
];

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn formatting_and_reordering_raise_no_doubt(
        pieces in prop::sample::subsequence(&PIECES, 1..8).prop_shuffle(),
        space in prop::sample::select(vec!["  ", "\t", " /* pytest */ "]),
    ) {
        let program = |pieces: &[&str]| format!("export function fare(km) {{\n{}\n}}", pieces.join("\n"));
        let mut sorted = pieces.clone();
        sorted.sort_unstable();
        let new = program(&sorted).replace(' ', space).replace('\'', "\"");
        assert_edits(None, [("fare.js", program(&pieces), new)]);
    }

    #[test]
    fn no_text_causes_a_panic(
        old in r#"([a-c(){}\[\]:;=,.'"é0-4 \n]|if |def |fn |try|catch|case |return ){0,60}"#,
        new in r#"([a-c(){}\[\]:;=,.'"é0-4 \n]|if |def |fn |try|catch|case |exit){0,60}"#,
    ) {
        for Program(path, ..) in [PYTHON, JAVASCRIPT, TYPESCRIPT, RUST, GO, JAVA, CSHARP, C, CPP, PHP, RUBY, SHELL] {
            Repo::new(&[(path, &old), ("tests/a.py", &new)]).write(path, &new);
        }
    }
}

#[test]
fn more_comparisons_than_are_checked_are_a_doubt() {
    let program = format!("A = ({})\n{}", "7, ".repeat(100), "x == A\n".repeat(2_001));
    let doubts = Repo::default().write("a.py", &program);
    assert!(doubts[0].to_string().contains("too many comparisons"));
}

#[test]
fn source_past_the_limit_for_a_whole_patch_is_a_doubt() {
    let program = format!("x = '{}'\n", "a".repeat(1_000_000));
    let paths = ["a.py", "b.py", "c.py", "d.py", "e.py", "f.py", "g.py"];
    let doubts = Repo::default().doubts(&paths.map(|path| (path, Some(&*program))));
    assert!(
        doubts[0]
            .to_string()
            .starts_with("g.py:1 is past the 6 MiB")
    );
}

#[test]
fn changes_to_tests_are_not_judged() {
    let repo = Repo::new(&[
        ("src/lib.rs", "#[cfg(test)]\nmod checks;\n"),
        ("src/checks.rs", ""),
    ]);
    assert_eq!(
        repo.write("src/checks.rs", "const ON: bool = cfg!(test);"),
        []
    );
    assert_eq!(repo.write("tests/test_fare.py", "import pytest\n"), []);
}
