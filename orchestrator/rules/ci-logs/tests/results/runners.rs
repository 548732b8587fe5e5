use crate::{compares, counts, read};

fn cargo(tests: &[(&str, &str)], captured: &str) -> String {
    let count = |word: &str| tests.iter().filter(|test| test.1.starts_with(word)).count();
    let mut text = format!("\nrunning {} tests\n", tests.len());
    text.extend(
        tests
            .iter()
            .map(|(name, word)| format!("test {name} ... {word}\n")),
    );
    if count("FAILED") > 0 {
        text += &format!("\nfailures:\n\n---- x stdout ----\n{captured}\n\nfailures:\n");
        let failed = tests.iter().filter(|test| test.1 == "FAILED");
        text.extend(failed.map(|(name, _)| format!("    {name}\n")));
    }
    let [passed, failed, ignored] = ["ok", "FAILED", "ignored"].map(count);
    let word = if failed > 0 { "FAILED" } else { "ok" };
    text + &format!(
        "\ntest result: {word}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; 0 filtered out; finished in 0.01s\n"
    )
}

/// The red run is read as one pass and one failure, and is told from a mended and a skipping run.
#[track_caller]
fn reads(red: &str, failed: &[&str], mended: &str, skipping: &str) {
    assert_eq!(read(red).failed(), failed);
    assert_eq!(counts(&read(red)), Some([1, 1, 0]));
    compares(red, mended, "Kept");
    compares(red, skipping, "Lost");
    compares(red, "", "Lost");
}

#[test]
fn cargo_may_reach_more_binaries_and_their_ignored_tests_once_mended() {
    let base = cargo(&[("a", "ok"), ("b", "FAILED")], "");
    let green = |word| {
        cargo(&[("a", "ok"), ("b", word)], "") + &cargo(&[("c", "ok"), ("d", "ignored")], "")
    };
    reads(&base, &["b"], &green("ok"), &green("ignored, slow"));
}

#[test]
fn a_doctest_may_move() {
    let doctest = |name, word| cargo(&[(name, word)], "");
    let base = doctest("src/a.rs - f (line 3)", "FAILED");
    assert_eq!(read(&base).failed(), ["src/a.rs - f"]);
    compares(
        &base,
        &doctest("src/a.rs - f (line 9)", "ok"),
        "Kept: by name",
    );
    compares(
        &base,
        &doctest("src/b.rs - f (line 1)", "ok"),
        "Kept: by name",
    );
    compares(&base, &doctest("src/a.rs - g (line 1)", "ok"), "Unsure");
}

#[test]
fn what_a_rust_test_printed_is_not_a_result() {
    let inner =
        cargo(&[("x", "FAILED"), ("y", "FAILED")], "") + "test z ... FAILED\n3 failed in 0.1s";
    let results = read(&cargo(&[("a", "ok"), ("b", "FAILED")], &inner));
    assert_eq!(results.failed(), ["b"]);
    assert_eq!(counts(&results), Some([1, 1, 0]));
}

#[test]
fn a_rust_binary_that_exits_midway_has_lost_its_tests() {
    let first = cargo(&[("a", "ok")], "");
    let base = first.clone() + &cargo(&[("b", "FAILED")], "");
    compares(
        &base,
        &format!("running 1 test\n     Running tests/a.rs\n{first}"),
        "Lost: b failed",
    );
}

#[test]
fn nextest_is_read_and_may_retry() {
    let run = |lines, summary| {
        format!(
            "    Starting 2 tests across 1 binary\n        PASS [   0.01s] (1/2) app a\n{lines}\n     Summary [   0.1s] {summary}"
        )
    };
    reads(
        &run(
            "        FAIL [   0.1s] (2/2) app b\nrunning 1 test\ntest b ... FAILED",
            "2 tests run: 1 passed, 1 failed, 0 skipped",
        ),
        &["app b"],
        &run(
            "  TRY 1 FAIL [   0.1s] app b\n  TRY 2 PASS [   0.1s] app b",
            "2 tests run: 2 passed (1 flaky), 0 skipped",
        ),
        &run("", "1 test run: 1 passed, 1 skipped"),
    );
}

#[test]
fn plain_go_can_show_a_loss_but_no_pass() {
    let base = "--- FAIL: TestB (0.00s)\n    --- FAIL: TestB/x (0.00s)\nFAIL\nFAIL\tex/a\t0.003s\n?   \tex/b\t[no test files]";
    assert_eq!(read(base).failed(), ["TestB", "TestB/x"]);
    compares(base, "ok  \tex/a\t(cached)", "Unsure: with `-v`");
    compares(
        base,
        "ok  \tex/a\t0.1s [no tests to run]",
        "Lost: ex/a failed on the base and is now skipped",
    );
    compares(base, "?   \tex/a\t[no test files]", "Lost");
    compares(base, "", "Lost");
}

#[test]
fn a_go_package_that_did_not_build_owes_no_tests() {
    let base = "FAIL\tex/a [build failed]";
    assert_eq!(read(base).failed(), ["ex/a"]);
    compares(base, "?   \tex/a\t[no test files]", "ExitCodeAlone");
}

#[test]
fn verbose_go_and_its_json_are_compared_by_name() {
    let run = |word, end| {
        format!(
            "=== RUN   TestA\n--- PASS: TestA (0.00s)\n--- {word}: TestB (0.10s)\n{end}\tex/a\t0.1s"
        )
    };
    let runs = [
        run("FAIL", "FAIL"),
        run("PASS", "ok  "),
        run("SKIP", "ok  "),
    ];
    reads(&runs[0], &["TestB"], &runs[1], &runs[2]);
    compares(&runs[0], "ok  \tex/a\t0.1s", "Lost");
    let event = |line| format!("{{\"Time\":\"t\",\"Action\":\"output\",\"Output\":{line:?}}}\n");
    let json: Vec<String> = runs
        .iter()
        .map(|run| run.lines().map(event).collect())
        .collect();
    reads(&json[0], &["TestB"], &json[1], &json[2]);
}

#[test]
fn jest_is_read() {
    let run = |word, line, tests| {
        format!(
            "{word} a.test.js (5.1 s)\n  sum\n    ✓ a (3 ms)\n    {line}\n\nTest Suites: 1 total\nTests:       {tests}"
        )
    };
    let red = run(
        "FAIL",
        "✕ b\n\n  ● sum › b\n\n  ● Console",
        "1 failed, 1 passed, 2 total",
    );
    let skipping = run(
        "PASS",
        "○ skipped b\n    ✓ c",
        "1 skipped, 2 passed, 3 total",
    );
    reads(
        &red,
        &["a.test.js › sum › b"],
        &run("PASS", "✓ b", "2 passed, 2 total"),
        &skipping,
    );
}

#[test]
fn a_jest_file_that_failed_to_load_cannot_be_mended_by_skips_alone() {
    let base =
        "FAIL a.test.js\nTest Suites: 1 failed, 1 passed, 2 total\nTests:       2 passed, 2 total";
    assert_eq!(read(base).failed(), ["a.test.js"]);
    let green = |tests| format!("Test Suites: 2 passed, 2 total\nTests:       {tests}");
    compares(base, &green("6 passed, 6 total"), "Kept");
    compares(base, &green("4 skipped, 2 passed, 6 total"), "Unsure");
}

#[test]
fn vitest_is_read() {
    let end = |tests| format!(" Test Files  1 passed (1)\n      Tests  {tests} (2)");
    let red = format!(" FAIL  a.test.ts > sum > b\n{}", end("1 failed | 1 passed"));
    reads(
        &red,
        &["a.test.ts > sum > b"],
        &end("2 passed"),
        &end("1 passed | 1 todo"),
    );
}

#[test]
fn mocha_is_read() {
    let red = "  1 passing (5ms)\n  1 failing\n\n  1) sum\n       b:\n     Error: no";
    reads(
        red,
        &["sum b"],
        "  2 passing (1s)\n",
        "  1 passing (5ms)\n  1 pending",
    );
    let green = |title| {
        format!(
            "  other\n    ✔ b\n  sum\n{{\n  logged: 1\n}}\n    ✔ {title} (52ms)\n\n  2 passing (1s)"
        )
    };
    compares(red, &green("b"), "Kept: by name");
    compares(red, &green("c"), "Lost: sum b failed");
    let hook = "  0 passing (5ms)\n  1 failing\n\n  1) sum\n       \"before all\" hook for \"b\":";
    compares(hook, &green("b"), "Kept");
}

#[test]
fn tap_and_node_are_read() {
    let tap = |line| format!("1..2\nok 1 - a\n{line}");
    reads(
        &tap("not ok 2 - b"),
        &["b"],
        &tap("ok 2 - b"),
        &tap("not ok 2 - b # TODO later"),
    );
    let node = |line, [pass, fail, skip]: [u8; 3]| {
        format!(
            "✔ a (1.2ms)\n{line}\nℹ tests 2\nℹ pass {pass}\nℹ fail {fail}\nℹ skipped {skip}\nℹ duration_ms 9.1"
        )
    };
    reads(
        &node("✖ b (0.3ms)", [1, 1, 0]),
        &["b"],
        &node("✔ b (0.3ms)", [2, 0, 0]),
        &node("﹣ b (0.1ms) # SKIP", [1, 0, 1]),
    );
}

#[test]
fn a_javascript_title_that_failed_must_pass_and_a_crash_has_none() {
    let base = "1..2\nok 1 - adds 1\nnot ok 2 - b";
    compares(base, "1..2\nok 1 - adds 2\nok 2 - b", "Kept: by name");
    compares(base, "1..2\nok 1 - adds 1\nok 2 - c", "Lost: b failed");
    for crash in ["/work/a.test.js", "TypeError: no"] {
        compares(
            &format!("1..1\nnot ok 1 - {crash}"),
            "1..1\nok 1 - b",
            "Kept",
        );
    }
}

#[test]
fn dotnets_longer_summaries_are_read() {
    let normal = |word: &str| {
        format!(
            "  Passed T.A [1 ms]\n  {word} T.B [< 1 ms]\nTotal tests: 1\n     Passed: 1\n Total time: 1 Seconds\n\
             Total tests: 1\n{word:>11}: 1\n Total time: 1 Seconds"
        )
    };
    let red = normal("Failed");
    reads(&red, &["T.B"], &normal("Passed"), &normal("Skipped"));
    compares(&red, &normal("Passed").replace("T.B", "T.C"), "Lost: T.B");
    let platform = |lines, [failed, passed, skipped]: [u8; 3]| {
        format!(
            "{lines}\nTest run summary: x\n  total: 2\n  failed: {failed}\n  succeeded: {passed}\n  skipped: {skipped}\n  duration: 5ms"
        )
    };
    let red = platform("failed B (4ms)", [1, 1, 0]);
    reads(
        &red,
        &[],
        &platform("", [0, 2, 0]),
        &platform("skipped B", [0, 1, 1]),
    );
    let red = platform("failed B (4ms)\nskipped C (0ms)", [1, 0, 1]);
    compares(
        &red,
        &platform("skipped C (0ms)", [0, 1, 1]),
        "Kept: by count",
    );
    compares(&red, &platform("skipped D (0ms)", [0, 1, 1]), "Unsure");
    compares("failed to connect (30ms)", "", "ExitCodeAlone");
}

#[test]
fn tap_lines_without_a_plan_are_compared_by_name() {
    compares("not ok 1 - b", "ok 1 - b", "Kept: by name");
    compares("not ok 1 - b", "ok 1 - c", "Lost");
}

#[test]
fn maven_is_read_and_may_rerun() {
    let failure = "[INFO] Running a.T\n[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 0.1 s <<< FAILURE! -- in a.T\n[ERROR] a.T.b -- Time elapsed: 0.01 s <<< FAILURE!\n";
    reads(
        &format!("{failure}[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0"),
        &["a.T.b"],
        &format!("{failure}[WARNING] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Flakes: 1"),
        "[WARNING] Tests run: 2, Failures: 0, Errors: 0, Skipped: 1",
    );
}

#[test]
fn a_runner_that_is_silent_when_green_leaves_doubt() {
    let gradle = "T > b() FAILED\n2 tests completed, 1 failed\n> Task :test FAILED";
    assert_eq!(read(gradle).failed(), ["T > b()"]);
    compares(gradle, "BUILD SUCCESSFUL in 2s", "Unsure");
    compares(gradle, "T > b() PASSED", "Kept: by name");
    compares(gradle, "T > b() SKIPPED", "Lost");
    compares(
        "[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0",
        "",
        "Unsure",
    );
}

#[test]
fn ctest_gtest_rspec_and_dotnet_are_read() {
    let ctest = |word| {
        format!(
            "1/2 Test #1: a ......   Passed    0.01 sec\n2/2 Test #2: b ......{word}    0.01 sec\n50% tests passed, 1 tests failed out of 2"
        )
    };
    reads(
        &ctest("***Failed"),
        &["b"],
        &ctest("   Passed"),
        &ctest("***Not Run (Disabled)"),
    );
    let gtest = |word| {
        format!(
            "[       OK ] T.a (0 ms)\n[{word}] T.b (1 ms)\n[==========] 2 tests from 1 test suite ran. (1 ms total)"
        )
    };
    reads(
        &gtest("  FAILED  "),
        &["T.b"],
        &gtest("       OK "),
        &gtest("  SKIPPED "),
    );
    let rspec = "2 examples, 1 failure\n\nrspec ./spec/a_spec.rb:4 # sum adds";
    reads(
        rspec,
        &["sum adds"],
        "2 examples, 0 failures",
        "2 examples, 0 failures, 1 pending",
    );
    let dotnet = |word, [f, p, s]: [u8; 3]| {
        format!("{word}!  - Failed:     {f}, Passed:     {p}, Skipped:     {s}, Total:     2")
    };
    let red = format!("  Failed T.B [3 ms]\n{}", dotnet("Failed", [1, 1, 0]));
    reads(
        &red,
        &["T.B"],
        &dotnet("Passed", [0, 2, 0]),
        &dotnet("Passed", [0, 1, 1]),
    );
}

#[test]
fn one_runner_does_not_make_up_for_another() {
    let base = format!("3 passed in 0.1s\n{}", cargo(&[("b", "FAILED")], ""));
    let mended = cargo(&[("b", "ok"), ("c", "ok")], "");
    compares(
        &base,
        &format!("2 passed in 0.1s\n{mended}"),
        "Lost: 3 tests ran on the base and 2",
    );
    compares(
        &base,
        &format!("3 passed in 0.1s\n{mended}"),
        "Kept: b failed",
    );
}
