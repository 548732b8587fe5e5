//! Turns bytes into lines that are fit to keep, and tallies the tests in them.

use super::clean::KeyBlock;
use super::encoding::Decoder;
use super::lines::Splitter;
use crate::results;

#[derive(Debug, Default)]
pub struct Front {
    decoder: Decoder,
    pub splitter: Splitter,
    key: KeyBlock,
    pub tests: results::Reader,
}

impl Front {
    pub fn push(&mut self, chunk: &[u8], mut keep: impl FnMut(&str)) {
        let mut take = |line: &str| keep(admit(line, &mut self.key, &mut self.tests));
        (self.decoder).push(chunk, |text| self.splitter.push(text, &mut take));
    }

    pub fn flush(&mut self, mut keep: impl FnMut(&str)) {
        let mut take = |line: &str| keep(admit(line, &mut self.key, &mut self.tests));
        (self.decoder).flush(|text| self.splitter.push(text, &mut take));
        self.splitter.finish(&mut take);
    }
}

fn admit<'a>(line: &'a str, key: &mut KeyBlock, tests: &mut results::Reader) -> &'a str {
    let line = if key.hides(line) { "[redacted]" } else { line };
    tests.line(said_in(line));
    line
}

pub fn said_in(line: &str) -> &str {
    line.strip_prefix("##[error]").unwrap_or(line)
}
