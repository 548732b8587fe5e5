//! Cuts a stream into clean lines of bounded length.

use super::clean::{clean, first_odd, without_timestamp};
use super::signal::may_matter;
use healhost_secrets::scrub;
use memchr::{memchr, memchr2_iter, memrchr};

/// How many bytes of each end of a line are read.
const END: usize = 16 << 10;
/// A secret that a cut has halved has lost its shape, so this much beside the cut goes too.
const MARGIN: usize = 4 << 10;

#[derive(Debug, Default)]
pub(super) struct Splitter {
    pub secrets: Vec<String>,
    /// The line so far: its start, then its latest bytes.
    partial: Vec<u8>,
    is_cut: bool,
    line: String,
    /// What stood on the line at the last carriage return.
    drawn: String,
}

impl Splitter {
    pub fn push(&mut self, bytes: &[u8], take: &mut impl FnMut(&str)) {
        // The first and the last line may lack part of a character, which the rest need not pay for.
        let start = memchr(b'\n', bytes).map_or(0, |end| end + 1);
        let end = memrchr(b'\n', bytes).map_or(0, |end| end + 1);
        self.push_any(&bytes[..start], take);
        match str::from_utf8(&bytes[start..end]) {
            Ok(lines) => self.push_whole_lines(lines, take),
            Err(_) => self.push_any(&bytes[start..end], take),
        }
        self.push_any(&bytes[end..], take);
    }

    /// Most lines have nothing to take out, and are passed on where they lie.
    fn push_whole_lines(&mut self, mut lines: &str, take: &mut impl FnMut(&str)) {
        while let Some(odd) = first_odd(lines.as_bytes()) {
            let rest = &lines.as_bytes()[odd..];
            let ending = match rest {
                [b'\n', ..] => 1,
                _ => memchr(b'\n', rest).map_or(rest.len(), |end| end + 1),
            };
            match &rest[..ending] {
                b"\n" | b"\r\n" if odd <= 2 * END => {
                    take(without_timestamp(lines[..odd].trim_ascii_end()));
                }
                _ => self.push_any(&lines.as_bytes()[..odd + ending], take),
            }
            lines = &lines[odd + ending..];
        }
    }

    fn push_any(&mut self, bytes: &[u8], take: &mut impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr2_iter(b'\n', b'\r', bytes) {
            self.read(&bytes[start..end]);
            self.draw(take);
            if bytes[end] == b'\n' {
                take(without_timestamp(&self.drawn));
                self.drawn.clear();
            }
            start = end + 1;
        }
        self.hold(&bytes[start..]);
    }

    pub fn finish(&mut self, take: &mut impl FnMut(&str)) {
        if !(self.partial.is_empty() && self.drawn.is_empty()) {
            self.push(b"\n", take);
        }
    }

    /// A progress bar leaves only its last state, but an error that was drawn over still counts.
    fn draw(&mut self, take: &mut impl FnMut(&str)) {
        if self.line.is_empty() {
            return;
        }
        if !self.drawn.is_empty() && may_matter(&self.drawn) {
            take(without_timestamp(&self.drawn));
        }
        std::mem::swap(&mut self.line, &mut self.drawn);
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.partial.extend_from_slice(bytes);
        if self.partial.len() > 2 * END {
            self.partial.drain(END..self.partial.len() - END);
            self.is_cut = true;
        }
    }

    /// Makes `line` of what is held and `last`.
    fn read(&mut self, last: &[u8]) {
        self.line.clear();
        if self.partial.is_empty() && last.len() <= 2 * END {
            return clean(last, &mut self.line);
        }
        self.hold(last);
        if std::mem::take(&mut self.is_cut) {
            let [head, tail] = [&self.partial[..END], &self.partial[END..]].map(|end| {
                let mut text = String::new();
                clean(end, &mut text);
                scrub(&text, &self.secrets)
            });
            let head = &head[..head.floor_char_boundary(head.len().saturating_sub(MARGIN))];
            let tail = &tail[tail.ceil_char_boundary(MARGIN)..];
            self.line.extend([head, " […] ", tail]);
        } else {
            clean(&self.partial, &mut self.line);
        }
        self.partial.clear();
    }
}
