use healhost_ci_logs::results::{Comparison, Reader, Results};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{read, says};

/// A pytest run in which test `i` has the fate `fates[i]`: `P`, `F` or `S`.
fn pytest(fates: &[u8], padding: &str) -> Results {
    let mut reader = Reader::default();
    reader.line("= short test summary info =");
    for (fate, word) in [(b'P', "PASSED"), (b'F', "FAILED")] {
        for (index, _) in fates.iter().enumerate().filter(|(_, own)| **own == fate) {
            reader.line(&format!("{word} t.py::t{index}{padding}"));
        }
    }
    let [passed, failed, skipped] =
        b"PFS".map(|fate| fates.iter().filter(|own| **own == fate).count());
    reader.line(&format!(
        "{failed} failed, {passed} passed, {skipped} skipped in 0.1s"
    ));
    reader.finish()
}

#[test]
fn beyond_the_room_for_names_failures_are_still_named_and_counts_decide() {
    let (mut fates, padding) = (vec![b'P'; 40_000], "x".repeat(280));
    let green = pytest(&fates, &padding);
    fates[39_999] = b'F';
    let base = pytest(&fates, &padding);
    assert_eq!(base.failed().len(), 1);
    says(&green.compare_with_base(&base), "Kept: by count");
    fates[39_999] = b'S';
    says(
        &pytest(&fates, &padding).compare_with_base(&base),
        "Lost: 40000 tests ran",
    );
}

#[test]
fn a_clause_names_three_tests_briefly_and_cannot_steer_a_terminal() {
    let base = pytest(b"FFFFF", &format!("\u{1b}]0;\u{202e}{}", "x".repeat(5000)));
    assert!(
        base.failed()
            .iter()
            .all(|name| name.chars().count() <= 300 && !name.contains('\u{1b}'))
    );
    let Comparison::Lost(clause) = pytest(b"S", "").compare_with_base(&base) else {
        panic!("five tests were lost");
    };
    assert!(
        clause.contains(" and 2 more failed") && clause.len() < 500,
        "{clause}"
    );
}

const PIECES: &str = "\n|\n|\n|\n| |  |\t|é|✔ |✓ |  ● |[|]|(|)|::| - | ... |0x|1|4294967295|99999999999999999999|\
    = FAILURES =|= test session starts =|= short test summary info =|___ |SUBFAILED|FAILED |PASSED | passed| failed|\
    , | in 0.1s|[100%]|[gw0] |test|Ran 1 test in |OK|running 1 test|test result: ok. |failures:|--- FAIL: | (0.1s)|\
    FAIL|ok |not ok |1..1|# tests 1|Test Suites: |Tests: |  1 passing (|  1 failing|  1) |Tests run: |Errors: |\
    Total tests: 1|Test run summary: |  failed: 1|  duration: 1|# Subtest: |▶ |     Running |\
    <testsuite>|</testsuite>|<testcase name='|'>|</testcase>|<failure/>|    Starting 1 test across |     Summary [] ";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn a_run_is_lost_exactly_when_a_test_that_ran_no_longer_passes(tests in prop::collection::vec("[PFS][PPPS]", 1..8), added in "[PS]{0,3}") {
        let base: Vec<u8> = tests.iter().map(|test| test.as_bytes()[0]).collect();
        let green: Vec<u8> = tests.iter().map(|test| test.as_bytes()[1]).chain(added.bytes()).collect();
        let lost = tests.iter().any(|test| test == "PS" || test == "FS");
        let comparison = pytest(&green, "").compare_with_base(&pytest(&base, ""));
        prop_assert_eq!(matches!(comparison, Comparison::Lost(_)), lost);
        prop_assert!(!matches!(comparison, Comparison::Unsure(_)));
    }

    #[test]
    fn any_text_gives_sorted_clean_names_and_silence_never_keeps_them(pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..200)) {
        let text = pieces.concat();
        let mut results = read(&text);
        results.add_junit("r.xml", text.as_bytes());
        results.add_hook_report("r.jsonl", text.as_bytes());
        let failed = results.failed();
        prop_assert!(failed.is_sorted_by(|a, b| a < b));
        prop_assert!(failed.iter().all(|name| !name.is_empty() && !name.contains(char::is_control)));
        let silence = Results::default().compare_with_base(&results);
        prop_assert!(!matches!(silence, Comparison::Kept(_)));
    }
}
