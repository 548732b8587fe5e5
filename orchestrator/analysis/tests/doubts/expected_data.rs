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
