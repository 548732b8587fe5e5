//! The skips that a suite had all along, although a base that failed to load never reached them.

use std::collections::BTreeMap;

use super::shapes::split_id;
use crate::results::words::clean;

const MOST: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::results) struct Skips {
    /// For each test file, the reasons that it is said to give, and for how many tests.
    stated: BTreeMap<String, Vec<(String, u64)>>,
    lines: usize,
    /// How many are known to be the choice of the base's tests, or of the command.
    pub confirmed: u64,
}

impl Skips {
    /// `SKIPPED [2] test_a.py:13: reason`, or `XFAIL test_a.py::test - reason`
    pub fn read(&mut self, word: &str, rest: &str) -> Option<()> {
        let (place, reason, count) = if word == "XFAIL" {
            let (id, reason) = split_id(rest, " - ");
            (id, reason, 1)
        } else {
            let (count, rest) = rest.strip_prefix('[')?.split_once("] ")?;
            let (place, reason) = rest.split_once(": ")?;
            (place, reason, count.parse().ok()?)
        };
        let file = place.split(':').next()?;
        let name = file.rsplit('/').next()?;
        let is_test = name.starts_with("test") || name.ends_with("_test.py");
        (is_test && self.lines < MOST).then(|| {
            self.lines += 1;
            let reasons = self.stated.entry(clean(file).into_owned()).or_default();
            reasons.push((clean(reason).into_owned(), count));
        })
    }

    pub fn confirm(&mut self, mut base: impl FnMut(&str) -> Option<String>) {
        for (file, reasons) in std::mem::take(&mut self.stated) {
            let source = base(&file).unwrap_or_default();
            for (_, count) in reasons.iter().filter(|(why, _)| gives(&source, why)) {
                self.confirmed = self.confirmed.saturating_add(*count);
            }
        }
    }
}

fn gives(source: &str, reason: &str) -> bool {
    let quotes = |before: &str, text: &str| {
        (['"', '\''].iter()).any(|quote| source.contains(&format!("{before}{quote}{text}{quote}")))
    };
    let missing = reason.strip_prefix("could not import '");
    match missing.and_then(|rest| rest.split_once('\'')) {
        Some((module, _)) => quotes("importorskip(", module),
        None if reason.is_empty() => false,
        None if reason == "unconditional skip" => source.contains("mark.skip"),
        None => quotes("", reason),
    }
}
