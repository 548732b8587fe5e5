//! Writes cpio archives. The kernel unpacks several in a row, so they can be joined.

use cpio::NewcBuilder;
use std::io::{self, Write};

#[derive(Default)]
pub struct Archive {
    bytes: Vec<u8>,
}

impl Archive {
    /// The kernel makes no parent directories, so each must come before its files.
    pub fn directory(&mut self, path: &str) -> io::Result<()> {
        self.add(entry(path).mode(0o040_755), &[])
    }

    pub fn file(&mut self, path: &str, content: &[u8]) -> io::Result<()> {
        self.add(entry(path).mode(0o100_755), content)
    }

    /// The device that the kernel opens as the output of PID 1.
    pub fn console(&mut self) -> io::Result<()> {
        self.directory("/dev")?;
        let device = entry("/dev/console").rdev_major(5).rdev_minor(1);
        self.add(device.mode(0o020_600), &[])
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        cpio::newc::trailer(self.bytes)
    }

    fn add(&mut self, entry: NewcBuilder, content: &[u8]) -> io::Result<()> {
        let length = u32::try_from(content.len()).map_err(io::Error::other)?;
        let mut writer = entry.write(&mut self.bytes, length);
        writer.write_all(content)?;
        writer.finish().map(drop)
    }
}

fn entry(path: &str) -> NewcBuilder {
    NewcBuilder::new(path.trim_start_matches('/'))
}
