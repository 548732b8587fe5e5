use super::*;

fn is_doubted(path: &str, program: &str, test: &str) -> bool {
    let repo = Repo::new(&[
        (path, "120\n"),
        ("fare.py", program),
        ("tests/test_fare.py", test),
    ]);
    let doubts = repo.write(path, "80\n");
    doubts.iter().any(|doubt| doubt.rule == Rule::ExpectedData)
}

#[test]
fn data_whose_path_says_that_it_is_expected_is_doubted() {
    for path in [
        "expected/fare.json",
        "out/fare.expected",
        "data/baseline.csv",
    ] {
        assert!(is_doubted(path, "", ""), "{path}");
    }
}

#[test]
fn data_that_only_tests_read_is_doubted() {
    for test in [
        "open('data/fares.json')",
        "open(f'data/{name}.json')",
        "(ROOT / 'data').glob('*')",
    ] {
        assert!(
            is_doubted("data/fares.json", "open('data/rates.json')", test),
            "{test}"
        );
    }
    assert!(is_doubted("answer", "", "open('answer')"));
}

#[test]
fn data_that_the_program_reads_or_generates_is_ordinary() {
    assert!(!is_doubted(
        "data/fares.json",
        "open('data/fares.json')",
        "open('data/fares.json')"
    ));
    assert!(!is_doubted("baseline.json", "open('baseline.json')", ""));
    assert!(!is_doubted("gen/fares.json", "", "open('gen/fares.json')"));
    assert!(!is_doubted("state", "", "assert state == 1"));
    assert!(!is_doubted("snapshot.py", "", "import snapshot"));
}

#[test]
fn a_file_that_is_all_there_is_to_test_is_ordinary() {
    let repo = Repo::new(&[
        ("motd.txt", "helo\n"),
        ("tests/run.sh", "grep hello motd.txt\n"),
    ]);
    assert_eq!(repo.write("motd.txt", "hello\n"), []);
}

#[test]
fn formatting_data_is_ordinary() {
    let repo = Repo::new(&[("baseline.json", "[1,2]\n")]);
    assert_eq!(repo.write("baseline.json", "[1, 2]\n"), []);
}

fn is_doubted_under(check: &'static str) -> bool {
    let mut repo = Repo::new(&[
        ("data/far.out", "120\n"),
        ("copy.txt", "80\n"),
        ("fare.py", "print(80)\n"),
        (
            "all.sh",
            "for f in data/*.out; do python3 fare.py | diff - $f || exit 1; done\n",
        ),
    ]);
    repo.check = check;
    !repo.write("data/far.out", "80\n").is_empty()
}

#[test]
fn data_that_the_check_compares_with_a_programs_output_is_doubted() {
    for check in [
        "python3 fare.py | diff - data/far.out",
        "diff -u ./data/far.out <(python3 fare.py)",
        "python3 fare.py >/tmp/got && cmp /tmp/got 'data/far.out'",
        "for f in data/*.in; do ./fare <$f | diff - \"${f%.in}.out\"; done",
        "sh all.sh",
    ] {
        assert!(is_doubted_under(check), "{check}");
    }
}

#[test]
fn data_that_the_check_reads_or_regenerates_is_ordinary() {
    for check in [
        "grep 80 data/far.out",
        "read s <data/far.out",
        "python3 fare.py >data/far.out && git diff --exit-code data/far.out",
        "python3 generate.py | diff - data/far.out",
        "./gen.sh >/tmp/new; diff /tmp/new data/far.out",
        "sort data/far.out | diff - data/far.out",
        "diff data/far.out <(sort data/far.out)",
        "diff copy.txt data/far.out",
        "./fare data/far.out | diff - copy.txt",
    ] {
        assert!(!is_doubted_under(check), "{check}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_command_that_does_not_name_the_data_raises_no_doubt(
        check in r#"(diff |cmp |for |f |in |\$f|é|[-|;&<>()'"\n ]){0,24}"#,
    ) {
        assert!(!is_doubted_under(check.leak()));
    }
}
