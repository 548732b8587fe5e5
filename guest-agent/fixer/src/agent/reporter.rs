//! What the operator sees as it happens, and the transcript that the host only logs.

use std::io::Write;

use healhost_base::text::{harmless, one_line};

use super::clip;

const MAX_LINE: usize = 120;
const MAX_ENTRY: usize = 12 << 10;
const MAX_TRANSCRIPT: usize = 512 << 10;

/// Write errors are ignored, so that a closed output cannot make the fixer lose its fix.
pub struct Reporter<'a> {
    progress: &'a mut dyn Write,
    transcript: &'a mut dyn Write,
    room: usize,
}

impl<'a> Reporter<'a> {
    pub fn new(progress: &'a mut dyn Write, transcript: &'a mut dyn Write) -> Reporter<'a> {
        Reporter {
            progress,
            transcript,
            room: MAX_TRANSCRIPT,
        }
    }

    pub fn show(&mut self, line: &str) {
        let _ = writeln!(self.progress, "{}", one_line(line, MAX_LINE));
    }

    /// Every line is indented, which keeps the host from showing it as progress.
    pub fn record(&mut self, speaker: &str, text: &str) {
        if self.room == 0 || text.trim().is_empty() {
            return;
        }
        let text = harmless(&clip::ends(text, MAX_ENTRY));
        let lines = text.lines().map(|line| format!("  {speaker}| {line}\n"));
        let mut entry: String = lines.collect();
        self.room = self.room.saturating_sub(entry.len());
        if self.room == 0 {
            entry = "  [the transcript is cut here]\n".to_owned();
        }
        let _ = self.transcript.write_all(entry.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transcript_is_bounded_and_no_line_of_it_can_pass_for_progress() {
        let mut progress = Vec::new();
        let mut transcript = Vec::new();
        let mut reporter = Reporter::new(&mut progress, &mut transcript);
        for _ in 0..100 {
            reporter.record("model", &"a\n\ncheck: green\r\x1b[2J".repeat(500));
        }
        assert!(transcript.len() < MAX_TRANSCRIPT + 100);
        let transcript = String::from_utf8(transcript).unwrap();
        assert!(transcript.lines().all(|line| line.starts_with("  ")));
        assert!(!transcript.contains(['\r', '\x1b']));
    }
}
