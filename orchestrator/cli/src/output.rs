//! A command's result on standard output, for a person or as JSON.

use healhost_base::{Context, Result};
use healhost_pipeline::progress::Progress;
use serde::Serialize;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub json: bool,
    pub progress: &'a Progress,
}

impl Output<'_> {
    pub fn print(self, value: &impl Serialize, text: String) -> Result<()> {
        self.progress.clear();
        if self.json {
            write_json(value)
        } else {
            write_result(&text)
        }
    }
}

pub fn write_json(value: &impl Serialize) -> Result<()> {
    write_result(&(serde_json::to_string(value).context("encode the result")? + "\n"))
}

/// A reader that has gone, such as `head`, is no error.
pub fn write_result(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("write the result"),
    }
}
