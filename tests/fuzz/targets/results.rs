//! The readers of test results: names are safe to print, and neither silence nor an unreadable
//! report ever shows that a failed test now passes.
//!
//! The input is a red run and a green run, with a line of `~~~~` between them. Each is read as a
//! runner's output, as a JUnit report and as the report of healhost's hooks.
#![no_main]

use healhost_ci_logs::results::{Comparison, Reader, Results};

const SEPARATOR: &[u8] = b"\n~~~~\n";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let at = (input.windows(SEPARATOR.len())).position(|window| window == SEPARATOR);
    let (red, green) = match at {
        Some(at) => (&input[..at], &input[at + SEPARATOR.len()..]),
        None => (input, input),
    };
    for read in [output, junit, hooks] {
        check(&read(red), read(green));
    }
});

fn output(bytes: &[u8]) -> Results {
    let mut reader = Reader::default();
    (String::from_utf8_lossy(bytes).lines()).for_each(|line| reader.line(line));
    reader.finish()
}

fn junit(bytes: &[u8]) -> Results {
    let mut results = Results::default();
    results.add_junit("report.xml", bytes);
    results
}

fn hooks(bytes: &[u8]) -> Results {
    let mut results = Results::default();
    results.add_hook_report("report.json", bytes);
    results
}

fn check(red: &Results, mut green: Results) {
    let failed = red.failed();
    assert!(failed.is_sorted());
    for name in &failed {
        assert!(!name.contains(char::is_control), "{name:?}");
    }
    if let Comparison::Kept(why) | Comparison::Unsure(why) | Comparison::Lost(why) =
        green.compare_with_base(red)
    {
        assert!(!why.contains(char::is_control), "{why:?}");
    }

    let is_kept = |green: &Results| matches!(green.compare_with_base(red), Comparison::Kept(_));
    assert!(failed.is_empty() || !is_kept(&Results::default()));
    green.add_unreadable("other.xml", "it is cut off");
    assert!(!is_kept(&green));
}
