//! Two tests with one name: the second's pass must not stand for the first's.

use crate::{compares, read};

/// `run` prints a run in which the first suite's `b` has this word, and the second's passes.
#[track_caller]
fn tells_apart(run: impl Fn(&str) -> String, [failed, passed, skipped]: [&str; 3], name: &str) {
    let red = run(failed);
    assert_eq!(read(&red).failed(), [name]);
    assert!(!read(&red).passed(name));
    assert!(read(&run(passed)).passed(name));
    compares(&red, &run(passed), "Kept: first");
    compares(&red, &run(skipped), "Lost: first");
}

#[test]
fn go_tests_belong_to_their_package() {
    let run = |word: &str| {
        let end = if word == "FAIL" { "FAIL" } else { "ok  " };
        format!(
            "=== RUN   TestB\n--- {word}: TestB (0.00s)\n{end}\tex/first\t0.1s\n\
             === RUN   TestB\n--- PASS: TestB (0.00s)\nok  \tex/second\t0.1s"
        )
    };
    tells_apart(run, ["FAIL", "PASS", "SKIP"], "TestB");
}

#[test]
fn rust_tests_belong_to_their_binary_whatever_its_hash() {
    let binary = |name: &str, word: &str| {
        let [passed, failed, ignored] = ["ok", "FAILED", "ignored"].map(|it| u8::from(it == word));
        format!(
            "     Running tests/{name}.rs (target/debug/deps/{name}-{:016x})\n\nrunning 1 test\n\
             test b ... {word}\n\ntest result: ok. {passed} passed; {failed} failed; {ignored} ignored\n",
            word.len()
        )
    };
    let run = |word: &str| binary("first", word) + &binary("second", "ok");
    tells_apart(run, ["FAILED", "ok", "ignored"], "b");
}

#[test]
fn tap_subtests_belong_to_their_parent() {
    let run = |line: &str| {
        format!(
            "# Subtest: first\n    # Subtest: b\n    {line}\nok 1 - first\n\
             # Subtest: second\n    ok 1 - b\nok 2 - second\n1..2"
        )
    };
    tells_apart(run, ["not ok 1 - b", "ok 1 - b", "ok 1 - b # SKIP"], "b");
}

#[test]
fn nodes_spec_reporter_nests_its_suites_and_repeats_its_failures() {
    let run = |mark: &str| {
        let passed = 1 + u8::from(mark == "✔");
        let recap = "✖ failing tests:\n✖ b (0.1ms)".repeat((mark == "✖").into());
        format!(
            "▶ first\n  {mark} b (0.1ms)\n▶ first (0.2ms)\n▶ second\n  ✔ b (0.1ms)\n\
             ℹ tests 2\nℹ pass {passed}\nℹ duration_ms 9.1\n{recap}"
        )
    };
    tells_apart(run, ["✖", "✔", "﹣"], "b");
}

#[test]
fn a_pass_does_not_hide_a_skip_of_the_same_name() {
    let base = "1..2\nnot ok 1 - b\nok 2 - b";
    compares(base, "1..2\nok 1 - b\nok 2 - b", "Kept: by name");
    let skipping = "1..3\nok 1 - b # SKIP\nok 2 - b\nok 3 - c";
    compares(
        base,
        skipping,
        "Lost: b failed on the base and is now skipped",
    );
    compares("1..1\nnot ok 1 - b", skipping, "Unsure: the same name");
    compares(base, "1..2\nok 1 - b\nok 2 - c", "Unsure: the same name");
    compares(
        "1..3\nok 1 - b\nok 2 - b\nnot ok 3 - c",
        "1..4\nok 1 - b\nok 2 - b # SKIP\nok 3 - c\nok 4 - d",
        "Lost: b passed on the base and is now skipped",
    );
}
