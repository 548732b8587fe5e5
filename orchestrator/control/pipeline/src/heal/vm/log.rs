//! A VM's log. It keeps an excerpt of each command's output, and can be read while one runs.

use healhost_base::{Context, Result};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The latest output of a running command takes no more room than this, and one chunk.
const MAX_LIVE_BYTES: u64 = 256 << 10;

pub struct Log {
    file: File,
    /// What it keeps for good, and the running command's output after that.
    kept_bytes: u64,
    live_bytes: u64,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            file: File::create(path).context("create a VM's log")?,
            kept_bytes: 0,
            live_bytes: 0,
        })
    }

    /// Shows output until the next [`Log::keep`], which also reports a disk that is full.
    pub fn show(&mut self, output: &[u8]) {
        if self.live_bytes > MAX_LIVE_BYTES {
            let _ = self.drop_live();
        }
        let _ = (self.file).write_all_at(output, self.kept_bytes + self.live_bytes);
        self.live_bytes += output.len() as u64;
    }

    /// Writes `text` in place of what has been shown.
    pub fn keep(&mut self, text: &str) -> Result<()> {
        self.drop_live()
            .and_then(|()| self.file.write_all_at(text.as_bytes(), self.kept_bytes))
            .context("write a VM's log")?;
        self.kept_bytes += text.len() as u64;
        Ok(())
    }

    fn drop_live(&mut self) -> std::io::Result<()> {
        self.live_bytes = 0;
        self.file.set_len(self.kept_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_shown_at_once_in_bounded_room_and_then_gives_way_to_its_excerpt() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = || std::fs::read_to_string(file.path()).unwrap();
        let mut log = Log::create(file.path()).unwrap();
        log.keep("$ yes\n").unwrap();
        (0..1000).for_each(|_| log.show(&[b'y'; 4096]));
        log.show(b"latest");
        assert!(text().starts_with("$ yes\n") && text().ends_with("latest"));
        assert!(text().len() < 300_000);
        log.keep("excerpt").unwrap();
        assert_eq!(text(), "$ yes\nexcerpt");
    }
}
