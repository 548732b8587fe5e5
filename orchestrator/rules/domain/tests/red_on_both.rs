//! Another check that is red with the patch and without it.

use healhost_ci_logs::digest::Digest;
use healhost_domain::red_on_both::{Failure, Finding, compare};
use healhost_domain::verdict::{Purpose, Run};
use healhost_protocol::{Exit, Limit};

fn red(output: &str) -> Run {
    Run {
        purpose: Purpose::Check,
        exit: Exit {
            code: Some(1),
            limit: None,
        },
        timeout_secs: 9,
        duration_ms: 1,
        output: output.to_owned(),
    }
}

/// A run of `cargo test`, in which the tests with a capital fail.
fn tests(names: &str) -> Run {
    let fails = |name: &&str| name.starts_with(char::is_uppercase);
    let (failed, passed): (Vec<_>, Vec<_>) = names.split(' ').partition(fails);
    let mut output = format!("running {} tests\n", failed.len() + passed.len());
    output.extend(passed.iter().map(|name| format!("test {name} ... ok\n")));
    output.extend(
        failed
            .iter()
            .map(|name| format!("test {name} ... FAILED\n")),
    );
    let counts = format!("{} passed; {} failed", passed.len(), failed.len());
    red(&format!(
        "{output}\ntest result: FAILED. {counts}; 0 ignored; 0 measured; 0 filtered out\n"
    ))
}

fn judge(base: &Run, patched: &Run) -> Finding {
    let digests = [base, patched].map(|run| Digest::of(run.output.as_bytes(), 4000));
    let failure = |run, digest| Failure { run, digest };
    compare(failure(base, &digests[0]), failure(patched, &digests[1]))
}

const BROKEN: &str = "error[E0425]: cannot find function `pad` in this scope
error: could not compile `view` (lib) due to 1 previous error\n";

#[test]
fn the_same_failures_or_fewer_are_excused() {
    for (base, patched) in [
        (red(""), red("")),
        (red(BROKEN), red(BROKEN)),
        (red("a:1: long\nb:2: long\n"), red("b:3: long\n")),
        (tests("A B c"), tests("A b c")),
    ] {
        assert_eq!(judge(&base, &patched), Finding::NoWorse, "{patched:?}");
    }
}

#[test]
fn a_test_that_now_fails_or_a_build_that_now_breaks_is_worse() {
    let build = Run {
        purpose: Purpose::Build,
        ..red("")
    };
    for (base, patched) in [
        (tests("A b c"), tests("A B c")),
        (tests("A B c"), tests("A b C")),
        (tests("A b"), red(BROKEN)),
        (red(""), build),
    ] {
        let finding = judge(&base, &patched);
        assert!(matches!(finding, Finding::Worse(_)), "{patched:?}");
    }
}

#[test]
fn another_failure_that_may_not_be_worse_is_a_doubt() {
    let mut other_status = red("");
    other_status.exit.code = Some(2);
    for (base, patched) in [
        (red("a: long\n"), red("a: long\nb: long\n")),
        (red(BROKEN), tests("A b")),
        (tests("A b c"), tests("A b")),
        (red(""), other_status),
    ] {
        let finding = judge(&base, &patched);
        assert!(matches!(finding, Finding::Unsure(_)), "{patched:?}");
    }
}

#[test]
fn a_check_that_cannot_run_is_a_doubt_that_names_the_cause() {
    let mut slow = red("");
    slow.exit.limit = Some(Limit::Time);
    let offline = "curl: (6) Could not resolve host: example.org\n";
    for (run, cause) in [
        (slow, "timed out"),
        (red("/usr/bin/python3: No module named ruff\n"), "ruff"),
        (red("make: ruff: command not found\n"), "ruff"),
        (red(offline), "network"),
    ] {
        let finding = judge(&run, &run);
        let names_it = matches!(&finding, Finding::Unsure(why) if why.contains(cause));
        assert!(names_it, "{finding:?}");
    }
}
