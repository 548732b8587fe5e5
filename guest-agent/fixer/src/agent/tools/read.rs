//! The `read` tool.

use std::fs;
use std::path::Path;

use crate::agent::clip;

const DEFAULT_LINES: usize = 200;
const MAX_LINE: usize = 400;
const MAX_VIEW: usize = 10_000;
const MAX_FILE: u64 = 16 << 20;

pub fn read(path: &Path, start: Option<usize>, lines: Option<usize>) -> Result<String, String> {
    let text = if path.is_dir() {
        list(path).map_err(|cause| cause.to_string())?
    } else {
        String::from_utf8_lossy(&load(path)?).into_owned()
    };
    let lines = lines.filter(|&lines| lines > 0).unwrap_or(DEFAULT_LINES);
    Ok(view(&text, start.unwrap_or(1), lines))
}

/// A text file's bytes. Opening a pipe or a device could block for ever.
pub fn load(path: &Path) -> Result<Vec<u8>, String> {
    let found = path.metadata().map_err(|cause| cause.to_string())?;
    if !found.is_file() {
        return Err("that is not a regular file".to_owned());
    } else if found.len() > MAX_FILE {
        return Err("the file is too large; use the shell".to_owned());
    }
    let content = fs::read(path).map_err(|cause| cause.to_string())?;
    if content.contains(&0) {
        return Err("the file is binary".to_owned());
    }
    Ok(content)
}

/// Numbered lines, and where to go on if there are more.
pub fn view(text: &str, start: usize, count: usize) -> String {
    let total = text.lines().count();
    let wanted = (1..).zip(text.lines()).skip(start.saturating_sub(1));
    let mut view = String::new();
    for (shown, (number, line)) in wanted.enumerate() {
        if shown == count || view.len() > MAX_VIEW {
            return format!("{view}[Continues at line {number}, of {total}.]");
        }
        view += &format!("{number}\t{}\n", clip::line(line, MAX_LINE));
    }
    if view.is_empty() {
        return format!("[There are only {total} lines.]");
    }
    view
}

fn list(directory: &Path) -> std::io::Result<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        names.push(format!("{}{slash}\n", entry.file_name().display()));
    }
    names.sort();
    Ok(names.concat())
}
