//! Recognises skips that a suite always had, which a base that failed to load never got to report.

use std::collections::BTreeMap;

use super::words::clean;

const MAX_FILES: usize = 1000;
const MAX_REASONS: usize = 50;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Skips {
    /// For each test file, the reasons that it is said to give, and for how many tests.
    stated: BTreeMap<String, BTreeMap<String, u64>>,
    /// How many are known to be the choice of the base's tests.
    pub confirmed: u64,
}

impl Skips {
    pub fn add(&mut self, file: &str, reason: &str) {
        let name = file.rsplit('/').next().unwrap_or(file);
        let is_test = name.starts_with("test") || name.ends_with("_test.py");
        if is_test && self.stated.len() < MAX_FILES {
            let reasons = self.stated.entry(clean(file)).or_default();
            if reasons.len() < MAX_REASONS {
                *reasons.entry(clean(reason)).or_default() += 1;
            }
        }
    }

    pub fn confirm(&mut self, mut base: impl FnMut(&str) -> Option<String>) {
        for (file, reasons) in std::mem::take(&mut self.stated) {
            let source = base(&file).unwrap_or_default();
            let given = reasons.iter().filter(|(why, _)| gives(&source, why));
            self.confirmed += given.map(|(_, count)| count).sum::<u64>();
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
        None if reason == "expectedFailure" => source.contains(reason),
        None => quotes("", reason),
    }
}
